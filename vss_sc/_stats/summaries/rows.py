"""What each row holds: its total, its range, and whether it has fractions or gaps."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd

from ..._blocks import Block, Matrix
from ..._utils.jit import summing_kernel
from ..._utils.types import Array


class RowStats(NamedTuple):
    """A value for each row. The range is that of its stored values, and leaves out NaN."""

    total: Array
    has_fractions: Array
    has_nan: Array
    smallest: Array
    largest: Array

    @classmethod
    def of(cls, block: Block, counted: Array | None = None) -> RowStats:
        """The rows of a block. If a mask is given, only the ``counted`` columns enter the total."""
        # From 0 up, floats are in the order of their bits, and a search among integers vectorizes.
        sums, ranges = _row_sums(block.data, block.data.view(f"i{block.data.itemsize}"), block.indptr)
        (total, has_fractions, has_nan), (smallest, largest) = sums, ranges.view(block.data.dtype)
        if counted is not None:
            total = weighted_row_sums(*block.nonzeros(), counted[block.columns])
        if has_nan.any() or np.signbit(smallest).any():
            starts, is_filled = block.indptr[:-1], np.diff(block.indptr) > 0
            smallest[is_filled] = np.fmin.reduceat(block.data, starts[is_filled])
            largest[is_filled] = np.fmax.reduceat(block.data, starts[is_filled])
        return cls(total, has_fractions > 0, has_nan > 0, smallest, largest)

    @classmethod
    def joined(cls, pieces: list[tuple[slice, RowStats]], n_rows: int) -> RowStats:
        """The rows of a matrix, from those of its blocks."""
        total, smallest, largest = np.zeros(n_rows), np.full(n_rows, np.inf), np.zeros(n_rows)
        has_fractions, has_nan = np.zeros((2, n_rows), bool)
        for rows, piece in pieces:
            total[rows] += piece.total
            has_fractions[rows] |= piece.has_fractions
            has_nan[rows] |= piece.has_nan
            smallest[rows] = np.fmin(smallest[rows], piece.smallest)
            largest[rows] = np.fmax(largest[rows], piece.largest)
        return cls(total, has_fractions, has_nan, smallest, largest)

    @property
    def any_nan(self) -> bool:
        return bool(self.has_nan.any())

    def lottery(self) -> Array:
        """A number from 0 to 1 for each row, as good as random, that comes from its content and not from its place."""
        content = np.column_stack([self.total, self.largest]).astype(np.float32).view(np.uint64).ravel()
        return np.asarray(pd.util.hash_array(content) / 2.0**64)


def row_stats(matrix: Matrix) -> RowStats:
    """The rows of a matrix, in a pass of their own."""
    pieces = matrix.reduce(lambda block: [(block.rows, RowStats.of(block))], whole="any")
    return RowStats.joined(pieces, matrix.shape[0])


@summing_kernel
def _row_sums(data: Array, bits: Array, indptr: Array) -> tuple[Array, Array]:
    """Each row's total, and whether it has fractions and NaN; and the least and greatest of its ``bits``."""
    sums, ranges = np.zeros((3, len(indptr) - 1)), np.zeros((2, len(indptr) - 1), bits.dtype)
    for i in range(len(indptr) - 1):
        first, last = np.uint64(indptr[i]), np.uint64(indptr[i + 1])
        if first < last:
            total, has_fractions, has_nan, smallest, largest = 0.0, False, False, bits[first], bits[first]
            for k in range(first, last):
                y = data[k]
                total += y if y == y else data.dtype.type(0)
                has_fractions |= y > np.floor(y)
                has_nan |= y != y
                smallest, largest = min(smallest, bits[k]), max(largest, bits[k])
            sums[0, i], sums[1, i], sums[2, i] = total, has_fractions, has_nan
            ranges[0, i], ranges[1, i] = smallest, largest
    return sums, ranges


@summing_kernel
def weighted_row_sums(data: Array, indices: Array, indptr: Array, weight: Array) -> Array:
    """Each row's sum, with a weight for each column. NaN counts as 0."""
    sums = np.zeros(len(indptr) - 1)
    for i in range(len(sums)):
        total = 0.0
        for k in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
            total += data[k] * weight[np.uint64(indices[k])] if data[k] == data[k] else 0.0
        sums[i] = total
    return sums
