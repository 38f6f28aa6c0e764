"""Sums and means down the columns."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._blocks import Block, Matrix, column_at
from ..._utils.jit import kernel
from ..._utils.types import Array


def column_sums(block: Block, weight: Array, *, squares: bool = False) -> Array:
    """Each column's Σwy, and with ``squares`` its Σ(wy)² below that. Rows whose weight is 0 are not read."""
    weight = np.asarray(weight, np.float64)
    if block.indices is None:
        _add_dense_rows(block.dense(), weight, sums := np.zeros((1 + squares, block.shape[1])))
        return sums
    _add_sparse_rows(block.data, block.indices, block.indptr, weight, sums := np.zeros((block.shape[1], 1 + squares)))
    return sums.T


class ColumnTotals(NamedTuple):
    """Each column's total; and for median ratios, the sum of its non-zeros' logarithms and their number."""

    total: Array
    log_total: Array
    n_nonzero: Array

    @classmethod
    def of(cls, block: Block, rows: Array, n_columns: int, *, has_nan: bool, logs: bool) -> ColumnTotals:
        """The totals over the masked ``rows`` of a block, as part of a matrix. NaN counts as 0."""

        def summed(values: Array) -> Array:
            sums = np.zeros(n_columns)
            sums[block.columns] = column_sums(replace(block, data=values), rows)[0]
            return sums

        total = summed(np.where(np.isnan(block.data), 0, block.data) if has_nan else block.data)
        if not logs:
            return cls(total, np.empty(0), np.empty(0))
        is_positive = block.data > 0
        log = np.log(block.data, out=np.zeros(len(block.data)), where=is_positive, dtype=np.float64)
        return cls(total, summed(log), summed(is_positive.astype(np.float64)))


def mean_of_rows(values: Array) -> Array:
    """Each column's mean over the rows in which it is not NaN."""
    if len(values) == 1:
        return np.asarray(values[0])
    with np.errstate(invalid="ignore"):
        return np.asarray(np.nansum(values, axis=0, dtype=np.float64) / (~np.isnan(values)).sum(axis=0))


def power_sums(matrix: Matrix, size: Array) -> Array:
    """Σ(y/s) and Σ(y/s)² of each column, over the rows whose size factor s is positive."""
    weight = reciprocal(size)
    return matrix.reduce(lambda block: column_sums(block, weight[block.rows], squares=True), size=16 * matrix.shape[1])


def sums_by_group(block: Block, group: Array, weight: Array, *, squares: bool = False) -> dict[int, Array]:
    """:func:`column_sums` for each number in ``group``. Both arrays have an entry for each of the block's rows."""
    numbers = np.unique(group[weight > 0]).tolist()
    return {number: column_sums(block, weight * (group == number), squares=squares) for number in numbers}


def add_changes(old: Block, rows: Array, new: Block, group: Array, sums: Array) -> None:
    """Add to ``sums``, group × column × 2, what Σy and Σy² gain if some ``rows`` of a block become those of another."""
    _add_changes(old.data, old.indices, old.indptr, rows, new.data, new.indptr, group, sums)


def group_sums(matrix: Matrix, group: Array, weight: Array) -> dict[int, Array]:
    """For each number in ``group``, each column's weighted sum over its rows."""
    # Each block has its own sums for every group, so up to a limit, larger blocks save much of the work.
    size = 8 * matrix.shape[1] * (int(group.max()) + 1)
    size = max(size, min(4 * size, 2**24))
    sums = matrix.reduce(lambda block: sums_by_group(block, group[block.rows], weight[block.rows]), size=size)
    return {number: own[0] for number, own in sums.items()}


def reciprocal(size: Array) -> Array:
    """1/s, and 0 for an empty row."""
    return np.divide(1, size, out=np.zeros(len(size)), where=size > 0)


@kernel
def _add_dense_rows(values: Array, weight: Array, out: Array) -> None:
    for i in np.flatnonzero(weight):
        for j in range(values.shape[1]):
            out[0, j] += weight[i] * values[i, j]
        if len(out) > 1:
            for j in range(values.shape[1]):
                out[1, j] += (weight[i] * values[i, j]) ** 2


@kernel
def _add_sparse_rows(data: Array, indices: Array, indptr: Array, weight: Array, out: Array) -> None:
    """A column's two sums lie side by side, so that one cache line has both."""
    flat, two = out.ravel(), np.uint64(2)
    for i in np.flatnonzero(weight):
        own, first, last = weight[i], np.uint64(indptr[i]), np.uint64(indptr[i + 1])
        if out.shape[1] == 1:
            for k in range(first, last):
                flat[np.uint64(indices[k])] += own * data[k]
        else:
            for k in range(first, last):
                x, j = own * data[k], two * np.uint64(indices[k])
                flat[j] += x
                flat[j + np.uint64(1)] += x * x


@kernel
def _add_changes(
    old: Array, indices: Array | None, indptr: Array, rows: Array, new: Array, starts: Array, group: Array, out: Array
) -> None:
    for place, i in enumerate(rows):
        first, start, sums = np.uint64(indptr[i]), np.uint64(starts[place]), out[group[i]].ravel()
        for k in range(np.uint64(indptr[i + 1] - indptr[i])):
            before, after = np.float64(old[first + k]), np.float64(new[start + k])
            j = np.uint64(2) * column_at(indices, first + k, first)
            sums[j] += after - before
            sums[j + np.uint64(1)] += after * after - before * before
