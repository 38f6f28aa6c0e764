"""Plots of what ``tl.compare`` stored. They compute nothing anew."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from .._data.data import column_of
from .._utils.annotated import frame
from ._common import GREY, POINTS, comparison_of, finish, literal, palette, panels

TITLES = {
    "depth_leakage": "depth leakage\n(0.5 is none)",
    "heldout_gain": "held-out gain\n(higher is better)",
    "neighbor_consistency": "neighbour consistency\n(higher is better)",
    "label_purity": "label purity at mixed depth\n(higher is better)",
    "sd_spread": "SD spread\n(1 is flat)",
    "variance_instability": "variance instability\n(lower is better)",
    "log_likelihood": "log-likelihood\n(higher is better)",
    "log_likelihood_rescaled": "rescaled log-likelihood\n(higher is better)",
}
_IDEAL = {"depth_leakage": 0.5, "sd_spread": 1}
_MOST_PANELS = 12


def comparison(
    adata: AnnData, key: str = "vss_compare", *, ax: Sequence[Axes] | None = None, show: bool | None = None
) -> Any:
    """The table of :func:`vss_sc.tl.compare`: a panel for each metric, with its SD, and recommended methods in blue.

    The other parameters are as for :func:`mean_variance`.
    """
    return finish(draw_table(comparison_of(adata, key), ax), show)


def draw_table(record: dict[str, Any], ax: Sequence[Axes] | None = None) -> list[Axes]:
    """A dot and an error bar for each method and metric."""
    table = record["table"].replace([np.inf, -np.inf], np.nan)
    metrics, y = [name for name in TITLES if name in table], np.arange(len(table))
    all_axes = panels(ax, len(metrics), columns=4, size=(2.7, 1.1 + 0.28 * len(table)), sharey=True)
    for axes, metric in zip(all_axes, metrics, strict=True):
        axes.errorbar(table[metric], y, xerr=table[f"{metric}_sd"].fillna(0), fmt="none", color=GREY)
        axes.scatter(table[metric], y, color=np.where(table["recommended"], "#1f77b4", "#8c8c8c"), zorder=3)
        if metric in _IDEAL:
            axes.axvline(_IDEAL[metric], color="k", linewidth=0.6, linestyle="--")
        axes.set_xlabel(TITLES[metric])
        axes.set_yticks(y, [literal(name) for name in table.index])
        axes.set_ylim(len(table) - 0.5, -0.5)
        axes.grid(True, axis="y", color="0.92")
        axes.locator_params("x", nbins=4)
    return all_axes


def pca(
    adata: AnnData,
    color: str | None = None,
    key: str = "vss_compare",
    *,
    ax: Sequence[Axes] | None = None,
    show: bool | None = None,
) -> Any:
    """The first two PCs under each method of :func:`vss_sc.tl.compare`.

    ``color`` is ``"depth"`` or a column of ``obs``; by default the comparison's labels, if it had any.
    The other parameters are as for :func:`mean_variance`.
    """
    record = comparison_of(adata, key, "cells")
    color = color or str(record.get("label_key", "depth"))
    values = None if color == "depth" else colouring(adata, record, color)
    return finish(draw_pca(record, values, adata.uns.get(f"{color}_colors"), ax), show)


def colouring(adata: AnnData, record: dict[str, Any], color: str) -> pd.Series[Any]:
    """A column of ``obs`` for the compared cells; missing for any that have been dropped since."""
    column = column_of(frame(adata.obs), color, "obs", "color")
    cells = np.asarray(record["cells"])
    rows = np.asarray(record["rows"])
    unmoved = rows.max() < len(column) and (column.index[rows] == cells).all()
    return column.iloc[rows] if unmoved else column[~column.index.duplicated()].reindex(cells)


def draw_pca(
    record: dict[str, Any], values: pd.Series[Any] | None, colours: Any = None, ax: Sequence[Axes] | None = None
) -> list[Axes]:
    """A panel for each method, coloured by ``values`` or else by depth."""
    names, handles = record["table"].index, []
    style: dict[str, Any] = {
        "c": np.asarray(record["depth"]),
        "norm": LogNorm(*np.quantile(record["depth"], [0.01, 0.99]) * [1, 1.001]),
    }
    if values is not None and values.dtype.kind in "fiu":
        style = {"c": values.to_numpy(np.float64)}
    elif values is not None:
        labels = values.astype("category").array
        if colours is None or len(colours) != len(labels.categories):
            colours = palette(len(labels.categories))
        style = {"c": [[*colours, "lightgray"][code] for code in labels.codes]}
        handles = [
            Line2D([], [], marker="o", linestyle="", color=c, label=literal(name))
            for name, c in zip(labels.categories, colours, strict=True)
        ]
    all_axes = panels(ax, len(names), size=(3.3, 2.8))
    for axes, name, embedding in zip(all_axes, names, np.asarray(record["embeddings"]), strict=True):
        points = axes.scatter(embedding[:, 0], embedding[:, 1], **style, **POINTS)
        axes.set(title=literal(name), xlabel="PC1", ylabel="PC2", xticks=[], yticks=[])
    figure = all_axes[0].figure
    if not handles:
        figure.colorbar(
            points, ax=all_axes, shrink=0.6, label="counts in the cell" if values is None else literal(values.name)
        )
    elif len(handles) <= 40:
        place: dict[str, Any] = (
            {"loc": "outside right center"} if ax is None else {"loc": "center left", "bbox_to_anchor": (1, 0.5)}
        )
        (figure if ax is None else all_axes[-1]).legend(
            handles=handles, frameon=False, fontsize="small", ncols=-(-len(handles) // 20), **place
        )
    return all_axes


def noise_levels(
    adata: AnnData, key: str = "vss_compare", *, ax: Sequence[Axes] | None = None, show: bool | None = None
) -> Any:
    """For a comparison of tracks: the held-out noise at each signal level, over its geometric mean. Flat is stable.

    There is a panel for each experiment with enough signal, up to the 12 worst.
    The parameters are as for :func:`mean_variance`.
    """
    return finish(draw_levels(comparison_of(adata, key, "tracks"), ax), show)


def draw_levels(record: dict[str, Any], ax: Sequence[Axes] | None = None) -> list[Axes]:
    """A line for each method."""
    levels, names = frame(record["levels"]), record["table"].index
    # Fewer than three levels show no trend. If there is not room for all, the least even experiments come first.
    spread = frame(record["by_experiment"]).groupby("experiment", observed=True)["sd_spread"].min().dropna()
    experiments = spread.index[spread.index.isin(spread.nlargest(_MOST_PANELS).index)]
    all_axes = panels(ax, max(len(experiments), 1), size=(3.6, 2.8) if len(experiments) > 1 else (6, 3.6))
    for axes, experiment in zip(all_axes, experiments, strict=False):
        for name, colour in zip(names, palette(len(names)), strict=True):
            own = levels[(levels["experiment"] == experiment) & (levels["method"] == name) & (levels["sd"] > 0)]
            width = 2.4 if record["table"].loc[name, "recommended"] else 1
            relative = own["sd"] / np.exp(np.log(own["sd"]).mean())
            axes.plot(own["mean"], relative, ".-", color=colour, linewidth=width, label=literal(name))
        axes.set(
            title=literal(experiment), xscale="log", yscale="log", xlabel="mean signal", ylabel="relative noise SD"
        )
        for axis in (axes.xaxis, axes.yaxis):
            axis.set(
                major_locator=LogLocator(subs=(1, 2, 5)),
                major_formatter=StrMethodFormatter("{x:g}"),
                minor_formatter=NullFormatter(),
            )
    if len(experiments) and ax is None:
        all_axes[0].figure.legend(*all_axes[0].get_legend_handles_labels(), frameon=False, loc="outside right upper")
    elif len(experiments):
        all_axes[0].legend(frameon=False, fontsize="small")
    return all_axes
