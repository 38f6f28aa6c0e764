"""Plots with a point for each gene."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes

from .. import get, metrics
from .._anndata.names import names_of
from .._anndata.stored import stored_sizes
from .._anndata.values import input_of
from .._stats.summaries.columns import power_sums
from .._utils.annotated import frame
from .._utils.types import Array
from ._common import ACCENT, GREY, POINTS, comparison_of, finish, literal, panels
from ._tracks import draw_pooled_variance


def mean_variance(
    adata: AnnData, key: str = "vss", *, experiment: str | None = None, ax: Axes | None = None, show: bool | None = None
) -> Any:
    """Mean against variance before the transform, with the fitted curve.

    Parameters
    ----------
    adata
        Data after :func:`vss_sc.pp.vss`. A point is a gene; for tracks, a level of the signal.
    key
        The stabilized layer.
    experiment
        For tracks, which to draw; by default the first with replicates.
    ax
        Where to draw; a list, for plots of several panels.
    show
        Whether to show the figure, or else return its axes. By default, as scanpy is set to.
    """
    model, (axes,) = get.model(adata, key), panels(ax, 1, size=(4.4, 3.6))
    if model.signal:
        draw_pooled_variance(axes, adata, key, experiment)
    else:
        data = input_of(adata, key)
        size = stored_sizes(data.obs, key)
        n = np.count_nonzero(size)
        mean, square = power_sums(data.matrix, size) / n
        variance = (square - mean**2) * n / max(n - 1, 1)
        axes.scatter(mean[variance > 0], variance[variance > 0], color=GREY, **POINTS)
        x = np.geomspace(mean[mean > 0].min(), mean.max(), 100)
        poisson = x * np.mean(1 / size[size > 0])
        axes.plot(x, poisson, "k--", linewidth=1, label="Poisson")
        if (phi := model.dispersion) is not None:
            extra = model.learned.numbers.get("extra_poisson", 0) * x
            axes.plot(x, poisson + extra + phi * x**2, color=ACCENT, label=f"fitted, φ = {phi:.2g}")
        axes.set(xlabel="mean of depth-scaled counts", ylabel="variance")
    axes.set(xscale="log", yscale="log")
    axes.legend(frameon=False)
    return finish([axes], show)


def mean_sd(
    adata: AnnData,
    key: str | Sequence[str] | None = None,
    *,
    ax: Axes | Sequence[Axes] | None = None,
    show: bool | None = None,
) -> Any:
    """Each gene's mean against its SD after the transform, with their running median. Flat is stable.

    ``key`` names one or more layers. By default there is a panel for each method of :func:`vss_sc.tl.compare`,
    or without a comparison, one for ``"vss"``. The other parameters are as for :func:`mean_variance`.
    """
    key = key or ("vss_compare" if adata.uns.get("vss_compare", {}).get("kind") == "cells" else "vss")
    if isinstance(key, str) and "table" in adata.uns.get(key, {}):
        return finish(draw_compared_mean_sd(comparison_of(adata, key, "cells"), ax), show)
    tables = {name: metrics.mean_sd(adata, name) for name in ([key] if isinstance(key, str) else key)}
    moments = {name: (table["mean"].to_numpy(), table["sd"].to_numpy()) for name, table in tables.items()}
    return finish(_draw_mean_sd(moments, ax), show)


def draw_compared_mean_sd(record: dict[str, Any], ax: Axes | Sequence[Axes] | None = None) -> list[Axes]:
    """A panel for each method of a comparison."""
    pairs = zip(np.asarray(record["gene_mean"]), np.asarray(record["gene_sd"]), strict=True)
    return _draw_mean_sd(dict(zip(record["table"].index, pairs, strict=True)), ax)


def _draw_mean_sd(moments: dict[str, tuple[Array, Array]], ax: Axes | Sequence[Axes] | None) -> list[Axes]:
    all_axes = panels(ax, len(moments), size=(3.4, 2.7))
    for axes, (name, (mean, sd)) in zip(all_axes, moments.items(), strict=True):
        mean, sd = mean[sd > 0], sd[sd > 0]
        axes.scatter(mean, sd, color=GREY, **POINTS)
        level = np.floor((mean - mean.min()) / (np.ptp(mean) or 1) * 24.99) if len(mean) else mean
        filled = [level == i for i in np.unique(level) if (level == i).sum() >= 5]
        axes.plot([np.median(mean[own]) for own in filled], [np.median(sd[own]) for own in filled], color=ACCENT)
        axes.set(title=literal(name), xlabel="mean after the transform", ylabel="SD", ylim=(0, None))
    return all_axes


def dispersions(adata: AnnData, key: str = "vss", *, ax: Axes | None = None, show: bool | None = None) -> Any:
    """Each gene's dispersion against its mean, with those of 0 along the bottom.

    The parameters are as for :func:`mean_variance`.
    """
    model, var = get.model(adata, key), frame(adata.var)
    if model.dispersion is None:
        raise ValueError(
            f"{model.method!r} has no dispersion. For each gene's, run vs.pp.vss(adata, 'nb_asinh', dispersion='gene')."
        )
    (axes,), var = panels(ax, 1, size=(4.4, 3.6)), var[var[names_of(key).mean] > 0]
    axes.scatter(var[names_of(key).mean], var[names_of(key).dispersion].clip(lower=1e-4), color=GREY, **POINTS)
    axes.axhline(max(model.dispersion, 1e-4), color=ACCENT, label=f"typical φ = {model.dispersion:.2g}")
    axes.set(xscale="log", yscale="log", xlabel="mean of depth-scaled counts", ylabel="dispersion φ")
    axes.legend(frameon=False)
    return finish([axes], show)
