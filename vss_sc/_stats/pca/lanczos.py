"""The leading eigenvectors of a symmetric operator, by block Lanczos with full reorthogonalization."""

from collections.abc import Callable

import numpy as np

from ..._utils.log import progress
from ..._utils.types import Array
from .products import WIDTH


def leading(
    multiply: Callable[[Array], Array], first: Array, k: int, rng: np.random.Generator, tolerance: float
) -> tuple[Array, Array]:
    """``k`` eigenvalues and their vectors, found when a step moves no eigenvalue by more than ``tolerance`` of itself.

    The search starts from the 16 random columns of ``first``.
    """
    dimension, fresh = len(first), first.T
    basis = np.empty((min(dimension, 8 * k + 8 * WIDTH), dimension), np.float32)
    projected, previous = np.zeros((0, 0)), np.zeros(k)
    for start in progress(iter(range(0, dimension, WIDTH)), "PCA"):
        stop = min(start + WIDTH, dimension)
        if stop > len(basis):
            basis = np.concatenate([basis, np.empty((min(len(basis), dimension - len(basis)), dimension), np.float32)])
        basis[start:stop] = _orthonormal(fresh[: stop - start], basis[:start], rng)
        image = np.ascontiguousarray(multiply(basis[start:stop].T).T, np.float32)
        overlap = image @ basis[:stop].T
        projected = np.pad(projected, (0, stop - start))
        projected[start:] = overlap  # the lower triangle is all that eigh reads
        near = slice(max(start - WIDTH, 0), stop)  # in exact arithmetic the image overlaps no earlier block
        fresh = image - overlap[:, near] @ basis[near]
        if stop >= 2 * k + WIDTH:
            values = np.linalg.eigvalsh(projected)[-k:]
            if (np.abs(values - previous) <= tolerance * values + 1e-7 * values[-1]).all():
                break
            previous[:] = values
    values, vectors = np.linalg.eigh(projected)
    largest = slice(None, -k - 1, -1)
    return np.maximum(values[largest], 0), basis[: len(projected)].T @ vectors[:, largest].astype(np.float32)


def right_vectors(
    times: Callable[[Array], Array],
    transposed_times: Callable[[Array], Array],
    first: Array,
    n_columns: int,
    k: int,
    rng: np.random.Generator,
    tolerance: float,
) -> tuple[Array, Array]:
    """A matrix's ``k`` largest squared singular values and their right vectors, from its two products.

    ``first`` has a row for each of its rows. The basis is kept on the shorter side.
    """
    if n_columns <= len(first):
        return leading(lambda v: transposed_times(times(v)), transposed_times(first), k, rng, tolerance)
    values, left = leading(lambda u: times(transposed_times(u)), first, k, rng, tolerance)
    vectors = transposed_times(left)
    vectors /= np.maximum(np.sqrt(np.einsum("jk,jk->k", vectors, vectors, dtype=np.float64)), 1e-30)
    return values, vectors


def _orthonormal(rows: Array, basis: Array, rng: np.random.Generator) -> Array:
    """Orthonormal rows that span ``rows`` less their part in ``basis``. Lost directions are replaced by random ones."""
    while True:
        before = max(float(np.square(rows, dtype=np.float64).sum(axis=1).max()), 1e-60)
        rows = rows - (rows @ basis.T) @ basis
        precise = rows.astype(np.float64)
        squares, directions = np.linalg.eigh(precise @ precise.T)
        lost = squares <= 1e-12 * before
        rows = ((directions / np.sqrt(np.where(lost, 1, squares))).T @ precise).astype(np.float32)
        rows[lost] = rng.standard_normal((lost.sum(), rows.shape[1])) / np.sqrt(rows.shape[1])
        if squares[0] > 1e-3 * before:  # little cancelled, so rounding did little harm
            return np.asarray(rows)
