"""Stabilized values as PCA and feature ranking see them: sparse or dense blocks, plus a part of low rank."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..._blocks import Block, Matrix, by_row, reduce_items
from ..._utils.types import Array
from ..summaries.columns import sums_by_group
from ..transforms.residuals import Split
from . import products

_SMALL_VALUES = 2**26  # a lazy matrix of up to this many values is simply loaded


class Moments(NamedTuple):
    """Per batch and column, the mean and the variance; and the low-rank part's ``left`` factor."""

    mean: Array
    variance: Array
    left: Array


@dataclass(frozen=True, eq=False)
class Operand:
    """The matrix ``sparse + left @ right.T``, where ``split`` gives the first two for each block of ``matrix``."""

    matrix: Matrix
    split: Callable[[Block], Split]
    right: Array
    parts: list[Split] | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.shape[0] if self.parts is None else self.parts[-1].sparse.rows.stop, len(self.right)

    def reduce[S](self, summarize: Callable[[Split], S], size: int = 0) -> S:
        """Add up a summary over the blocks."""
        if self.parts is not None:
            return reduce_items(summarize, self.parts)
        split = self.split
        return self.matrix.reduce(lambda block: summarize(split(block)), size=size)

    def held(self) -> Operand:
        """The same operand with its blocks kept in memory, if the matrix is there already or is small."""
        if self.parts is not None or not (self.matrix.in_memory or self.shape[0] * self.shape[1] <= _SMALL_VALUES):
            return self
        # Each block of a product fills a cache line for every column, so there must not be many.
        n_values = math.isqrt(self.matrix.n_stored * 64 * self.matrix.shape[1])
        return replace(self, parts=self.reduce(lambda part: [part], 2 * n_values))

    def less(self, design: Any, coefficients: Array) -> Operand:
        """The operand less ``design @ coefficients``, where the design is sparse and has few columns.

        From dense blocks that is subtracted outright, which is exact. For sparse ones it joins the low-rank part.
        """
        split, right = self.split, np.column_stack([self.right, -coefficients.T])

        def subtract(part: Split) -> Split:
            block, terms = part.sparse, design[part.sparse.rows].toarray()
            if block.indices is not None:
                return Split(block, np.column_stack([part.left, terms]).astype(np.float32))
            values = np.empty(block.shape, np.float32)
            np.subtract(block.dense(), terms @ coefficients, out=values, casting="same_kind")
            return Split(replace(block, data=values.ravel()), np.zeros((len(values), right.shape[1]), np.float32))

        parts = None if self.parts is None else self.reduce(lambda part: [subtract(part)])
        return Operand(self.matrix, lambda block: subtract(split(block)), right, parts)

    def centred(self, mean: Array) -> Operand:
        """The operand less a value for each column."""
        return self.less(intercept(self.shape[0]), mean[None])

    def by_row(self, of_block: Callable[[Split], Array]) -> Array:
        """Assemble a result that each block gives for its own rows."""
        return by_row(self.reduce(lambda part: [(part.sparse.rows, of_block(part))]), self.shape[0])

    def _multiplier(self, thin: Array, rows: Array | None = None) -> Callable[[Split], Array]:
        lines, low_rank, k = products.panels(thin), self._short_right.T @ thin, thin.shape[1]

        def multiply(part: Split) -> Array:
            product = products.times(part.sparse, lines, k, _own(rows, part))
            return np.asarray(product + part.left.dot(low_rank))  # for one term, dot is far quicker than @

        return multiply

    def times(self, thin: Array) -> Array:
        """The product with a matrix that has a row for each column."""
        return self.by_row(self._multiplier(thin))

    def transposed_times(self, thin: Array) -> Array:
        """The transpose's product with a matrix that has a row for each row."""
        return self._transposed_times(lambda part: thin[part.sparse.rows])

    def gram_times(self, thin: Array, weight_of: Callable[[Split], Array], rows: Array) -> Array:
        """In one pass, Aᵀ·weight·A @ thin, where A is the rows in a mask, and a function weighs a block's rows."""
        multiply = self._multiplier(thin, rows)

        def weighted(part: Split) -> Array:
            return np.asarray(multiply(part) * (weight_of(part) * rows[part.sparse.rows]).astype(np.float32)[:, None])

        return self._transposed_times(weighted, rows)

    def _transposed_times(self, thin_of: Callable[[Split], Array], rows: Array | None = None) -> Array:
        def multiply(part: Split) -> tuple[Array, Array]:
            thin = thin_of(part)
            return products.transposed_times(part.sparse, thin, _own(rows, part)), part.left.T @ thin

        product, low_rank = self.reduce(multiply, 256 * len(self.right))
        product += self._short_right.dot(low_rank)
        return np.asarray(product)

    @cached_property
    def _short_right(self) -> Array:
        return self.right.astype(np.float32)

    def moments(self, batch: Array | None = None) -> Moments:
        """Column moments, summed in float64, within each batch (numbered from 0)."""
        batch = np.zeros(self.shape[0], np.intp) if batch is None else batch
        right, n = self.right, np.bincount(batch)[:, None]
        sums, left = self.reduce(lambda part: part_sums(part, batch, right), 32 * len(right))
        return moments_of(sums, by_row(left, len(batch)), right, batch, n)


def _own(rows: Array | None, part: Split) -> Array | None:
    return None if rows is None else rows[part.sparse.rows]


def intercept(n_rows: int) -> Any:
    """The design whose only coefficient is the mean."""
    return sparse.csr_matrix((np.ones(n_rows), np.zeros(n_rows, np.int32), np.arange(n_rows + 1)), (n_rows, 1))


def part_sums(part: Split, batch: Array, right: Array) -> tuple[dict[int, Array], list[tuple[slice, Array]]]:
    """For each batch in a block: Σ sparse, and Σ sparse² + 2·sparse·low-rank."""
    block, own = part.sparse, batch[part.sparse.rows]
    sums = sums_by_group(block, own, np.ones(len(own)), squares=True)
    for b, (_, squares) in sums.items() if right.shape[1] else ():
        cross = products.transposed_times(block, part.left * (own == b)[:, None])
        squares += 2 * np.einsum("jk,jk->j", cross, right)
    return sums, [(block.rows, part.left)]


def moments_of(sums: dict[int, Array], left: Array, right: Array, batch: Array, n: Any) -> Moments:
    """Finish the sums of :func:`part_sums`."""
    total, squares = np.stack([sums.get(b, np.zeros((2, len(right)))) for b in range(len(n))], axis=1)
    n = np.maximum(n, 1)
    for b in range(len(n) if right.shape[1] else 0):
        own = left[batch == b]
        total[b] += right @ own.sum(axis=0)
        squares[b] += np.einsum("jk,jk->j", right @ (own.T @ own), right)
    return Moments(total / n, np.maximum(squares - total**2 / n, 0) / np.maximum(n - 1, 1), left)
