"""The first pass over cells, or over any rows that are all on one scale."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from .._blocks import Block, Matrix, as_matrix
from .._data.data import Data
from .._data.design import Design
from .._stats.summaries.columns import ColumnTotals, column_sums
from .._stats.summaries.rows import RowStats
from .._stats.summaries.size_factors import empty_droplets
from .._utils.types import Array
from ..methods import Method
from ..methods._base import Drawn, Sample
from . import checks
from .columns import counted_columns, share_present, true_columns, with_columns
from .model import Model
from .size_factors import RATIOS

# One dispersion for all genes is known to about 1% from this many cells. Narrow panels need more, and deep cells fewer.
_ROWS_DRAWN, _VALUES_DRAWN = 3000, 30_000_000
_FEWEST_ROWS_DRAWN, _MOLECULES_DRAWN = 500, 10_000_000


class Survey(NamedTuple):
    """What one pass found. The last two are only for a fit; ``kept`` has some rows' places, and their values."""

    rows: RowStats
    columns: ColumnTotals | None
    kept: list[tuple[Array, Block]]


def prepare(model: Model, data: Data, design: Design, mask_var: Array | None) -> tuple[Model, Sample]:
    """Read and check the cells to learn from, and add what they are like to a Model in the making."""
    kind, used = model.size_factor_kind, design.mask(len(data.obs))
    counted, mask_var = true_columns(data, mask_var)

    def read() -> Survey:
        share = 0 if _is_quick_to_index(data.matrix) else _share_to_draw(model.recipe, data.matrix, used)
        return _survey(data, counted, used, share=share, logs=kind in RATIOS)

    found = read()
    _check(data, model.recipe, found.rows)
    total, notes = found.rows.total, []
    used = checks.nonempty(data, used, total)
    is_droplet = empty_droplets(total * used)
    if is_droplet.sum() > used.sum() / 2:  # fewer hold too few counts to sway the columns' sums
        used = used & ~is_droplet
        found = read()
        notes.append(
            f"{is_droplet.sum():,} of the {len(used):,} rows look like empty droplets, with "
            f"{total[is_droplet].max():,.0f} counts at most, and were not learned from. Filter them out before PCA."
        )
    if model.recipe.learns_from == "counts" and not data.checked:
        checks.report_insertions(data)
    assert found.columns is not None
    model = with_columns(model.with_notes(notes), data, found.columns, int(used.sum()))
    cells = design.within(used & ~is_droplet)
    drawn = _drawn(data.matrix, found, used, _share_to_draw(model.recipe, data.matrix, used))
    return model, Sample(data, cells, found.rows, total, used, mask_var, found.columns.total, drawn=drawn)


def measure(model: Model, data: Data, groups: Mapping[str, Array], column: Array, *, exactly: bool) -> Array:
    """Read and check new cells. Return the total that each would have over all the Model's columns."""
    rows = _survey(data, counted_columns(model, data, column)).rows
    _check(data, model.recipe, rows)
    return rows.total / share_present(model, data, column)


def _check(data: Data, method: Method, rows: RowStats) -> None:
    if not data.checked:
        checks.check_counts(data, rows)
        if method.learns_from == "counts" or method.is_dense:
            checks.check_complete(data, rows, method.name)


def _survey(
    data: Data, counted: Array | None, used: Array | None = None, *, share: float = 0, logs: bool = False
) -> Survey:
    """Summarize all rows. Of those ``used`` in a fit, sum the columns, and keep about this ``share``."""
    n_rows, n_columns = data.matrix.shape

    def summarize(block: Block) -> tuple[list[tuple[slice, RowStats]], Any, list[tuple[Array, Block]]]:
        rows, columns, kept = RowStats.of(block, counted), None, []
        if used is not None:
            columns = ColumnTotals.of(block, used[block.rows], n_columns, has_nan=rows.any_nan, logs=logs)
            if share:
                chosen = used[block.rows] & (rows.lottery() < share)
                kept.append((block.rows.start + np.flatnonzero(chosen), block.of_rows(chosen).compressed()))
        return [(block.rows, rows)], columns, kept

    size = 0 if used is None else 32 * n_columns
    pieces, columns, kept = data.matrix.reduce(summarize, whole="rows" if share else "any", size=size)
    return Survey(RowStats.joined(pieces, n_rows), columns, kept)


def _drawn(matrix: Matrix, found: Survey, used: Array, most: float) -> Drawn | None:
    """Enough rows to learn from, in memory; or ``None`` if the matrix itself should be read."""
    enough = max(_FEWEST_ROWS_DRAWN / used.sum(), _MOLECULES_DRAWN / found.rows.total[used].sum())
    share = min(most, enough)
    if not share or (share == 1 and _is_quick_to_index(matrix)):
        return None
    is_drawn = used & (found.rows.lottery() < share)
    if is_drawn.sum() <= share * used.sum() / 2:  # rows that are all alike draw the same lot
        return None
    index = np.flatnonzero(is_drawn)
    if _is_quick_to_index(matrix):
        drawn = as_matrix(matrix.rows(index))
    else:
        drawn = as_matrix(Block.stacked([block.of_rows(is_drawn[rows]) for rows, block in found.kept]).to_scipy())
    return Drawn(index, drawn, drawn.reduce(lambda block: column_sums(block, np.ones(block.shape[0]))[0]))


def _is_quick_to_index(matrix: Matrix) -> bool:
    """Whether rows can be drawn after the first pass. If not, it must keep aside those that may be."""
    return matrix.in_memory and matrix.is_sparse


def _share_to_draw(method: Method, matrix: Matrix, used: Array) -> float:
    """What share of the used rows to draw, unless they turn out to be deep."""
    share = float(max(_ROWS_DRAWN, _VALUES_DRAWN / matrix.shape[1]) / used.sum())
    return min(share, 1) if method.learns_from_few_rows else 0
