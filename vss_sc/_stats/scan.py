"""The first pass over a matrix: depths, column totals, and what validation needs to know."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._bins import Bins
from .._blocks import Block, Matrix, Whole, by_row
from .._jit import summing_kernel
from .._types import Array
from .columns import column_sums
from .count_summary import CountSummarizer, CountSummary

N_EXAMPLES = 20
_LONGEST_EXAMPLE = 10**6
_SKETCH_COLUMNS = 10_000


@dataclass(frozen=True)
class Scan:
    """Per row: ``depth``, ``largest``, and whether it is ``fractional`` or ``incomplete`` (has NaN).

    ``examples`` are the non-zero values of the first few rows, fractional ones if there are any. For
    tracks ``sketch`` is evenly spaced columns of all rows.
    The per-column fields and ``counts`` are ``None`` unless they were asked for.
    """

    depth: Array
    largest: Array
    fractional: Array
    incomplete: Array
    smallest: float
    examples: list[Array]
    sketch: Array
    column_total: Array | None
    column_log_total: Array | None
    column_nonzeros: Array | None
    counts: CountSummary | None


def scan(
    matrix: Matrix,
    *,
    groups: Sequence[Array] | None = None,
    bins: Bins | None = None,
    per_base: bool = False,
    counted: Array | None = None,
    total_of: Array | None = None,
    logs: bool = False,
    summarizer: CountSummarizer | None = None,
) -> Scan:
    """Read the matrix once.

    A row's depth is its sum over the ``counted`` columns. Rows in one of ``groups`` are compared on
    the columns observed in all of them, less mitochondrial ``bins``; ``per_base`` divides by those columns' extent.
    Column totals (and with ``logs`` those of the logarithms) are taken over the rows ``total_of``. So is the
    summary of ``counts``, which takes depths for size factors, and means nothing if a value is negative or not finite.
    """
    n_rows, n_columns = matrix.shape
    stride = -(-n_columns // _SKETCH_COLUMNS)

    def summarize(block: Block) -> dict[str, Any]:
        sums = _row_sums(block.data, block.indptr)
        smallest, largest = _extremes(block, by_rows=groups is not None)
        if groups is not None:
            sums[:, [0, 3]] = _comparable_depth(block, groups, bins, counted, sums)
        elif counted is not None:
            sums[:, 0] = _weighted_row_sums(*block.nonzeros(), counted[block.columns])
        summary: dict[str, Any] = {"rows": [(block.rows, sums)], "range": [(block.rows, smallest, largest)]}
        if block.shape[1] == n_columns and sums[:, 1].any():  # normalized rows may come after raw ones
            summary["suspects"] = _rows(block, np.flatnonzero(sums[:, 1]))
        is_first = block.rows.start == 0 and (block.columns.start == 0 or n_columns <= _LONGEST_EXAMPLE)
        if is_first and (groups is None or (groups and sums[:, 1].any())):  # long tracks only if they are in doubt
            summary["examples"] = _rows(block, np.arange(block.shape[0]))
        if groups is not None:
            summary["sketch"] = [block.dense()[:, -block.columns.start % stride :: stride].astype(np.float64)]
        if total_of is not None:
            summary["columns"] = column_sums(block, total_of[block.rows], n_columns, logs)
            if summarizer is not None and smallest >= 0 and np.isfinite(sums[:, 0]).all() and not sums[:, 2].any():
                depth = sums[:, 0] * total_of[block.rows]
                summary["counts"] = summarizer(block, depth, largest, bool(sums[:, 1].any()))
        return summary

    size = (0 if total_of is None else 8 * n_columns * 4) + (0 if summarizer is None else 2 * summarizer.n_bytes)
    whole: Whole = "columns" if groups is not None else "any" if summarizer is None else "rows"
    summary = matrix.reduce(summarize, whole=whole, size=size)
    total, fractional, missing, extent = by_row(summary["rows"], n_rows).T
    largest = np.zeros(n_rows)
    for rows, _, high in summary["range"]:
        largest[rows] = np.fmax(largest[rows], high)
    column_total, column_log_total, column_nonzeros = [*summary.get("columns", []), None, None, None][:3]
    return Scan(
        total / np.maximum(extent, 1) if per_base else total.copy(),
        largest,
        fractional > 0,
        missing > 0,
        float(np.fmin.reduce([low for _, low, _ in summary["range"]])),
        _joined(summary.get("suspects", summary.get("examples", {}))),
        np.hstack(summary.get("sketch", [np.empty((n_rows, 0))])),
        column_total,
        column_log_total,
        column_nonzeros,
        summarizer.finish(summary["counts"]) if summarizer and "counts" in summary else None,
    )


def _rows(block: Block, rows: Array) -> dict[int, list[Array]]:
    stored = {block.rows.start + int(i): block.data[block.indptr[i] : block.indptr[i + 1]] for i in rows[:N_EXAMPLES]}
    return {i: [row[(row != 0) & (row == row)]] for i, row in stored.items()}


def _joined(pieces: dict[int, list[Array]]) -> list[Array]:
    return [row for parts in [*pieces.values()][:N_EXAMPLES] if len(row := np.concatenate(parts, dtype=np.float64))]


def _extremes(block: Block, *, by_rows: bool) -> tuple[float, Any]:
    """The least value, and the greatest: of each row for tracks, whose units may differ, or else of the block."""
    if not len(block.data):
        return 0.0, 0.0
    largest = np.fmax.reduce(block.dense(), axis=1) if by_rows else np.fmax.reduce(block.data)
    return float(np.fmin.reduce(block.data)), largest


def _comparable_depth(
    block: Block, groups: Sequence[Array], bins: Bins | None, counted: Array | None, sums: Array
) -> Array:
    """Each row's sum over the columns on which its group can be compared, and their extent."""
    values = block.dense()
    width = np.ones(block.shape[1]) if counted is None else counted[block.columns]
    if bins is not None:
        window = bins.window(block.columns)
        width = (window.end - window.start) * window.nuclear
    result = np.column_stack([sums[:, 0], np.full(len(values), width.sum())])
    everywhere = width.all()
    for rows in groups:
        if not everywhere or sums[rows, 2].any():
            usable = (width > 0) & ~np.isnan(values[rows]).any(axis=0)
            result[rows, 0] = values[rows].sum(axis=1, dtype=np.float64, where=usable)
            result[rows, 1] = width.sum(where=usable)
    return result


@summing_kernel
def _row_sums(data: Array, indptr: Array) -> Array:
    sums = np.zeros((len(indptr) - 1, 4))
    for i in range(len(sums)):
        row = data[indptr[i] : indptr[i + 1]]
        total, fractional, missing = 0.0, 0, 0
        for k in range(len(row)):
            y = np.float64(row[k])
            total += y if y == y else 0.0
            fractional += y > np.floor(y)
            missing += y != y
        sums[i, 0], sums[i, 1], sums[i, 2] = total, fractional, missing
    return sums


@summing_kernel
def _weighted_row_sums(data: Array, indices: Array, indptr: Array, weight: Array) -> Array:
    sums = np.zeros(len(indptr) - 1)
    for i in range(len(sums)):
        total = 0.0
        for k in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
            total += data[k] * weight[np.uint64(indices[k])] if data[k] == data[k] else 0.0
        sums[i] = total
    return sums
