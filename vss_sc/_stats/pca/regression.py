"""Weighted least squares of every column of an operand on a few covariates, and the sizes of its residuals.

A design is a sparse matrix with a row for each of the operand's rows. All sums are in float64.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..._blocks import column_at
from ..._utils.jit import kernel, summing_kernel
from ..._utils.types import Array
from ..transforms.residuals import Split
from .operand import Operand

_BAND = 4096  # rows whose temporary arrays stay in the cache


class Regression(NamedTuple):
    """The coefficients, as terms × columns, and each column's mean squared residual."""

    coefficients: Array
    variance: Array


def _solve(design: Any, weight: Array, cross: Any) -> Array:
    """The coefficients, given ``cross`` = designᵀ·weight·values. Terms that repeat each other share their effect."""
    gram = (design.T @ design.multiply(weight[:, None])).toarray()
    return np.asarray(np.linalg.pinv(gram, rcond=1e-10, hermitian=True) @ cross)


def take_out(design: Any, weight: Array, values: Array) -> Array:
    """Fit the columns of a dense matrix, subtract the fit in place, and return the coefficients."""
    bands = [slice(start, start + _BAND) for start in range(0, len(values), _BAND)]
    coefficients = _solve(design, weight, sum(design[b].T @ (values[b] * weight[b, None]) for b in bands))
    for band in bands:
        values[band] -= design[band] @ coefficients
    return coefficients


def regress(operand: Operand, design: Any, weight: Array) -> Regression:
    """Fit every column in one pass."""
    right, n_terms = operand.right, design.shape[1]

    def summarize(part: Split) -> tuple[Array, Array]:
        block = part.sparse
        terms = np.column_stack([design[block.rows].toarray(), part.left])
        weighted = terms * weight[block.rows, None]
        sums = np.zeros((len(right), 1 + terms.shape[1]))
        _column_sums(block.data, block.indices, block.indptr, weighted, weight[block.rows], sums)
        return sums, weighted.T @ part.left

    sums, with_left = operand.reduce(summarize, 16 * len(right) * (n_terms + right.shape[1]))
    squares, cross = sums[:, 0], sums[:, 1:].T
    low_rank = with_left @ right.T
    squares = squares + np.einsum("kj,jk->j", 2 * cross[n_terms:] + low_rank[n_terms:], right)
    cross = cross[:n_terms] + low_rank[:n_terms]
    coefficients = _solve(design, weight, cross)
    residual = squares - np.einsum("kj,kj->j", coefficients, cross)
    # What is left of a constant column is rounding, which weighting by its inverse would make look real.
    return Regression(coefficients, np.where(residual <= 1e-11 * squares, 0, residual) / weight.sum())


def row_squares(right: Array, column_weight: Array, rows: Array | None = None) -> Callable[[Split], Array]:
    """A function from a block of an operand to its rows' weighted sums of squares, if they are in the mask ``rows``."""
    factors = np.column_stack([column_weight, 2 * right * column_weight[:, None]])
    gram = factors[:, 1:].T @ right / 2

    def of_block(part: Split) -> Array:
        block, left = part.sparse, part.left.astype(np.float64)
        squares = np.einsum("ik,ik->i", left @ gram, left)
        chosen = np.arange(len(left)) if rows is None else np.flatnonzero(rows[block.rows])
        _row_sums(block.data, block.indices, block.indptr, chosen, left, factors, squares)
        return np.asarray(squares)

    return of_block


@kernel
def _column_sums(data: Array, indices: Array | None, indptr: Array, terms: Array, weight: Array, out: Array) -> None:
    """Add to each column's row of ``out``: its weighted squares, and then its products with the terms."""
    for i in range(len(weight)):
        first, last, own, factor = np.uint64(indptr[i]), np.uint64(indptr[i + 1]), weight[i], terms[i, 0]
        for k in range(first, last):
            j, x = column_at(indices, k, first), data[k]
            out[j, 0], out[j, 1] = out[j, 0] + own * x * x, out[j, 1] + factor * x
        others = np.flatnonzero(terms[i, 1:]).astype(np.uint64)  # of a category's many terms, a row has one
        for k in range(first, last if len(others) else first):
            j, x = column_at(indices, k, first), data[k]
            for term in others:
                out[j, term + np.uint64(2)] += terms[i, term + np.uint64(1)] * x


@summing_kernel
def _row_sums(
    data: Array, indices: Array | None, indptr: Array, rows: Array, terms: Array, factors: Array, out: Array
) -> None:
    """Add each value's square and its products with the terms, each times the column's factor for that."""
    for i in rows:
        first, last, squares, products = np.uint64(indptr[i]), np.uint64(indptr[i + 1]), 0.0, 0.0
        for k in range(first, last):
            j, x = column_at(indices, k, first), np.float64(data[k])
            squares, products = squares + factors[j, 0] * x * x, products + factors[j, 1] * x
        total = squares + terms[i, 0] * products
        for term in range(1, terms.shape[1]):
            if terms[i, term] != 0:
                products = 0.0
                for k in range(first, last):
                    products += factors[column_at(indices, k, first), term + 1] * data[k]
                total += terms[i, term] * products
        out[i] += total
