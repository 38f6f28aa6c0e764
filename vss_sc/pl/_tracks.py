"""Plots of replicated tracks."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from .. import get
from .._anndata.values import applied_groups, input_of, stored
from .._data.bins import require_regions
from .._data.design import rows_by
from .._stats.curves import pooled
from .._utils.annotated import frame
from .._utils.log import listing
from .._utils.types import Array
from ..metrics._scores import Replicates
from ._common import ACCENT, GREY, POINTS, finish, literal, palette, panels

_MOST_POINTS = 200_000


def draw_pooled_variance(axes: Axes, adata: AnnData, key: str, experiment: str | None) -> None:
    """The variance between replicates at each pooled mean, and the Model's."""
    tracks, model = Replicates.of(adata, key, None, None).only(experiment), get.model(adata, key)
    ((name, rows),), size = tracks.experiments.items(), tracks.size
    grid = pooled.mean_grid((tracks.rows.largest / size)[rows].max())

    def tabulate(_: str, values: Array, rows: Array, used: Array) -> Array:
        return pooled.pooled_table(values, rows, size, used, grid)

    table = tracks.tabulate(tracks.data.matrix, tabulate)[name].sum(axis=1)
    cells, matched = pooled.Pooled.of(table[table[:, 0] >= 10]), model.learned.matched_depths
    group = next(group for group, members in applied_groups(tracks.data.obs, key, model).items() if rows[0] in members)
    gap = cells.mean * (1 / matched[group] - cells.inverse_size) if group in matched else 0
    axes.scatter(cells.mean, cells.variance + gap, color=GREY, label="between replicates", s=16, linewidths=0)
    axes.plot(cells.mean, model.typical_shape(group).sd(cells.mean) ** 2, color=ACCENT, label=model.method)
    axes.set(title=literal(name), xlabel="pooled mean of the replicates", ylabel="variance")


def replicates(
    adata: AnnData,
    key: str = "vss",
    *,
    experiment: str | None = None,
    ax: Sequence[Axes] | None = None,
    show: bool | None = None,
) -> Any:
    """An experiment's first two replicates against each other, before and after. A band of even width is stable.

    The parameters are as for :func:`mean_variance`.
    """
    tracks = Replicates.of(adata, key, None, None).only(experiment)
    rows = next(iter(tracks.experiments.values()))[:2]
    columns = np.arange(0, adata.n_vars, -(-adata.n_vars // _MOST_POINTS))
    before = tracks.data.matrix.window(rows, columns) / tracks.size[rows, None]
    after = tracks.layer.window(rows, columns)
    both = panels(ax, 2, size=(3.8, 3.8))
    names = [literal(name) for name in tracks.data.obs.index[rows]]
    for axes, values, title in zip(both, (before, after), ("before (depth-scaled)", "after"), strict=True):
        axes.scatter(*values, color="#1f77b4", alpha=0.25, **POINTS)
        axes.axline((0, 0), slope=1, color="k", linewidth=0.6)
        axes.set(title=title, xlabel=names[0], ylabel=names[1])
    return finish(both, show)


def instability(
    adata: AnnData,
    key: str | Sequence[str] = "vss",
    *,
    experiment: str | None = None,
    ax: Axes | None = None,
    show: bool | None = None,
) -> Any:
    """The squared difference between replicates, in groups of bins sorted by one replicate. Flat is stable.

    ``key`` names one or more layers. The other parameters are as for :func:`mean_variance`.
    """
    keys, (axes,) = [key] if isinstance(key, str) else key, panels(ax, 1, size=(5.4, 3.4))
    for layer, colour in zip(keys, palette(len(keys)), strict=True):
        ((name, v),) = Replicates.of(adata, layer, None, None).only(experiment).squared_differences().items()
        axes.plot(
            (np.arange(len(v)) + 0.5) / len(v), v, color=colour, linewidth=1, label=literal(layer), rasterized=True
        )
    axes.set(
        title=literal(name),
        yscale="log",
        xlabel="quantile of the signal in one replicate",
        ylabel="squared difference / variance",
    )
    axes.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return finish([axes], show)


def region(
    adata: AnnData, region: str, key: str = "vss", *, ax: Sequence[Axes] | None = None, show: bool | None = None
) -> Any:
    """All rows over a region such as ``"chr1:100,000-150,000"``, before and after.

    If there are several experiments, the replicates of each share a colour. The other parameters are as for
    :func:`mean_variance`.
    """
    bins = require_regions(frame(adata.var), "A region plot")
    match = re.fullmatch(r"(.+)[:-](\d+)-(\d+)", region.replace(",", "").strip())
    if match is None or match[1] not in bins.chroms:
        raise ValueError(f"{region!r} is not a region like 'chr1:100000-150000' on one of {listing(bins.chroms)}.")
    columns = bins.columns_of(match[1])
    columns = columns[(bins.end[columns] > int(match[2])) & (bins.start[columns] < int(match[3]))]
    if not len(columns):
        raise ValueError(f"No bin lies in {region}. Choose another region.")
    matrices = (input_of(adata, key).matrix, stored(adata, key))
    window = bins.window(columns)
    rows = np.arange(adata.n_obs)
    gap = np.where(np.append(window.abuts_next, True), window.end, np.nan)  # a line breaks where bins do not abut
    x = np.column_stack([window.start, window.end, gap]).ravel()
    both = panels(ax, 2, columns=1, size=(9, 2.1), sharex=True)
    groups = _coloured_alike(adata, key)
    for axes, matrix, title in zip(both, matrices, ("before", "after"), strict=True):
        values = np.repeat(matrix.window(rows, columns), 3, axis=1)
        for (name, own), colour in zip(groups.items(), palette(len(groups)), strict=True):
            axes.plot(x, values[own].T, color=colour, linewidth=0.8)[0].set_label(literal(name))
        axes.set(ylabel=title, xlim=(int(match[2]), int(match[3])))
        axes.xaxis.set(major_formatter=StrMethodFormatter("{x:,.0f}"), major_locator=MaxNLocator(4))
    both[1].set_xlabel(literal(match[1]))
    if len(groups) <= 12:
        both[0].legend(frameon=False, fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))
    return finish(both, show)


def _coloured_alike(adata: AnnData, key: str) -> dict[str, Array]:
    """The rows of each experiment; or if there is only one, each row by itself."""
    obs, column = frame(adata.obs), get.model(adata, key).experiment_key if key in adata.uns else None
    are_several = column in obs and obs[column].nunique() > 1
    return rows_by(obs[column].astype(str).to_numpy() if are_several else obs.index.to_numpy())
