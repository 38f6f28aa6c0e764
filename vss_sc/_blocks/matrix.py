"""What every container offers: add up a summary over blocks, or map blocks to a new matrix."""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from .._utils.log import progress
from .._utils.types import Array
from .block import Block
from .threads import in_threads

type Whole = Literal["rows", "columns", "any"]
type Fill = Callable[[Block, Array], None]


class Matrix(ABC):
    """A matrix that is read a block at a time."""

    source: Any
    shape: tuple[int, int]
    dtype: np.dtype[Any]
    n_stored: int  # an upper bound, for lazy matrices
    is_sparse: bool
    in_memory: bool
    is_lazy: bool = False

    @abstractmethod
    def reduce[S](self, summarize: Callable[[Block], S], *, whole: Whole = "rows", size: int = 0) -> S:
        """Read the matrix once and :func:`add` up the blocks' summaries.

        ``whole`` says what a block must not cut. ``size`` is a summary's bytes: blocks are made large
        enough to be worth one.
        """

    @abstractmethod
    def map(self, fill: Fill, dtype: Any, *, dense: bool = False, whole: Whole = "any") -> Any:
        """A new matrix in the same kind of container, sharing no buffer with this one.

        ``fill(block, out)`` writes a value for each stored one into the flat ``out``, or for each
        row and column if ``dense``.
        """

    @abstractmethod
    def rows(self, index: Array) -> Any:
        """Load some rows, given in increasing order, as an array or a ``csr_matrix``."""

    @abstractmethod
    def columns(self, index: Array) -> Matrix:
        """Some columns, in any order."""

    @abstractmethod
    def above(self, other: Matrix) -> Matrix:
        """The rows of this matrix, followed by another's."""

    def window(self, rows: Array, columns: slice | Array) -> Array:
        """Load some columns of a few rows, as dense float64."""
        index = np.arange(*columns.indices(self.shape[1])) if isinstance(columns, slice) else columns
        return Block.of(self.columns(index).rows(rows)).dense().astype(np.float64)

    @property
    def float_type(self) -> type[np.floating[Any]]:
        """The type of values computed from this matrix."""
        return np.float64 if self.dtype == np.float64 else np.float32


def add(a: Any, b: Any) -> Any:
    """Combine two summaries: numbers and arrays add, lists join, tuples and dicts do so item by item.

    ``None`` stands for a summary that was not made.
    """
    if a is None or b is None:
        return None
    if isinstance(a, tuple):
        items = map(add, a, b)
        return a._make(items) if hasattr(a, "_make") else tuple(items)
    if isinstance(a, dict):
        return a | {key: add(a[key], value) if key in a else value for key, value in b.items()}
    return a + b


def reduce_items[T, S](summarize: Callable[[T], S], items: Sequence[T]) -> S:
    """Summarize items on threads, and add up the summaries in order."""
    total: S = functools.reduce(add, progress(in_threads(summarize, items), "reading", len(items)))
    return total


def by_row(pieces: list[tuple[slice, Array]], n_rows: int) -> Array:
    """Assemble per-row results, each listed with its block's rows. Pieces of the same rows add."""
    first = pieces[0][1]
    total = np.zeros((n_rows, *first.shape[1:]), first.dtype)
    for rows, values in pieces:
        total[rows] += values
    return total
