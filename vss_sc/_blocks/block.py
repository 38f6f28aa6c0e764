"""A rectangle of a matrix, in memory, in the form that kernels take."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from .._utils.jit import kernel
from .._utils.types import Array


@dataclass(frozen=True, eq=False)
class Block:
    """Stored values row after row: row ``i`` is ``data[indptr[i]:indptr[i + 1]]``.

    ``indices`` holds each value's column within the block, and is ``None`` if every value is stored.
    ``rows`` and ``columns`` place the block in its matrix. The arrays may be the user's: never write to them.
    """

    data: Array
    indices: Array | None
    indptr: Array
    rows: slice
    columns: slice

    @classmethod
    def of(cls, values: Any, first_row: int = 0, first_column: int = 0) -> Block:
        """Make a block from a NumPy array or a SciPy sparse matrix."""
        n_rows, n_columns = values.shape
        place = slice(first_row, first_row + n_rows), slice(first_column, first_column + n_columns)
        if sparse.issparse(values):
            csr = values.tocsr()
            return cls(computable(csr.data), csr.indices, csr.indptr.astype(np.int64), *place).merged()
        return cls(computable(np.asarray(values)).ravel(), None, np.arange(n_rows + 1) * n_columns, *place)

    @classmethod
    def stacked(cls, blocks: Sequence[Block], first_row: int = 0) -> Block:
        """Blocks of the same columns, one below the other. It is dense only if they all are."""
        if any(block.indices is not None for block in blocks):
            blocks = [block.compressed() for block in blocks]
        indptr = np.cumsum(np.concatenate([[0], *(np.diff(block.indptr) for block in blocks)]))
        rows = slice(first_row, first_row + len(indptr) - 1)
        if len(blocks) == 1:
            return replace(blocks[0], rows=rows)
        indices = None if blocks[0].indices is None else np.concatenate([block.column_of_values() for block in blocks])
        return cls(np.concatenate([block.data for block in blocks]), indices, indptr, rows, blocks[0].columns)

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows.stop - self.rows.start, self.columns.stop - self.columns.start

    def dense(self) -> Array:
        """All values, as rows × columns."""
        dense: Array = self.data.reshape(self.shape) if self.indices is None else self.to_scipy().toarray()
        return dense

    def nonzeros(self) -> tuple[Array, Array, Array]:
        """CSR's ``data``, ``indices`` and ``indptr``. A sparse block's stored zeros stay."""
        if self.indices is None:
            return _compress(self.data.reshape(self.shape))
        return self.data, self.indices, self.indptr

    def rows_between(self, first: int, last: int) -> Block:
        """Some consecutive rows, counted within the block."""
        stored = slice(self.indptr[first], self.indptr[last])
        indices = None if self.indices is None else self.indices[stored]
        rows = slice(self.rows.start + first, self.rows.start + last)
        return Block(self.data[stored], indices, self.indptr[first : last + 1] - stored.start, rows, self.columns)

    def of_rows(self, mask: Array) -> Block:
        """The masked rows, as a block of their own."""
        if mask.all():
            return self
        rows = slice(0, np.count_nonzero(mask))
        if self.indices is None:
            return replace(Block.of(self.dense()[mask]), columns=self.columns)
        indptr = np.append(0, np.cumsum(np.diff(self.indptr)[mask]))
        data, indices = np.empty(indptr[-1], self.data.dtype), np.empty(indptr[-1], self.indices.dtype)
        for source, target in ((self.data, data), (self.indices, indices)):
            _copy_rows(source, self.indptr[:-1][mask], indptr, target)
        return Block(data, indices, indptr, rows, self.columns)

    def with_values(self, data: Array) -> Block:
        """Other values in the places of the stored ones."""
        return replace(self, data=data)

    def bands(self, n_values: int) -> list[Block]:
        """Runs of whole rows, with about ``n_values`` stored values in each."""
        edges = row_edges(self.indptr, max(len(self.data) // n_values, 1))
        return [self.rows_between(first, last) for first, last in pairwise(edges)]

    def compressed(self) -> Block:
        """The same values as a sparse block."""
        return Block(*self.nonzeros(), self.rows, self.columns)

    def to_scipy(self) -> Any:
        """The same values as a ``csr_matrix``."""
        return sparse.csr_matrix(self.nonzeros(), shape=self.shape)

    def row_of_values(self) -> Array:
        """The row, within the block, of each stored value."""
        return np.repeat(np.arange(self.shape[0]), np.diff(self.indptr))

    def column_of_values(self) -> Array:
        """The column, within the block, of each stored value."""
        return np.tile(np.arange(self.shape[1]), self.shape[0]) if self.indices is None else self.indices

    def merged(self) -> Block:
        """Sum repeated entries into the first, leaving stored zeros, so that the structure stays."""
        if self.indices is None or not _may_repeat(self.indices, self.indptr):
            return self
        data = self.data.astype(np.float64)
        return replace(self, data=data) if _merge(data, self.indices, self.indptr, self.shape[1]) else self


def selector(mask: Array) -> Callable[[Block], Block]:
    """A function that keeps the masked columns of a block of whole rows."""
    place, columns = np.where(mask, np.cumsum(mask) - 1, -1).astype(np.int32), slice(0, int(mask.sum()))

    def select(block: Block) -> Block:
        if columns.stop == len(mask):
            return block
        if block.indices is None:
            return Block.of(block.dense().compress(mask, axis=1), block.rows.start)
        data, indices = np.empty_like(block.data), np.empty(len(block.data), np.int32)  # untouched pages cost nothing
        indptr = _take(block.data, block.indices, block.indptr, place, data, indices)
        for array in (data, indices):
            array.resize(indptr[-1], refcheck=False)
        return Block(data, indices, indptr, block.rows, columns)

    return select


def row_edges(indptr: Array, n_parts: int) -> list[int]:
    """Where to cut between rows, for parts with about as many stored values each."""
    inner = np.searchsorted(indptr, np.arange(1, n_parts) * (indptr[-1] / n_parts))
    return sorted({0, *inner.tolist(), len(indptr) - 1})


def computable(values: Array) -> Array:
    """Widen to one of four types, so that nothing overflows and few kernels are compiled."""
    if values.dtype in (np.float32, np.float64, np.int32, np.int64):
        return values
    narrow = values.dtype.itemsize < 4
    return values.astype(np.float32 if narrow else np.float64)


@kernel
def column_at(indices: Array | None, k: Any, first: Any) -> Any:
    """For kernels: the column of stored value ``k``, whose row starts at ``first``, in a sparse or dense block."""
    if indices is None:
        return k - first
    return np.uint64(indices[k])


@kernel
def _compress(dense: Array) -> tuple[Array, Array, Array]:
    flat, n = dense.ravel(), 0
    for k in range(len(flat)):
        n += flat[k] != 0
    data, indices = np.empty(n + 1, dense.dtype), np.empty(n + 1, np.int32)
    indptr = np.zeros(len(dense) + 1, np.int64)
    n = 0
    for i in range(dense.shape[0]):
        for j in range(dense.shape[1]):
            # Written regardless, since a branch here is unpredictable.
            data[np.uint64(n)], indices[np.uint64(n)] = dense[i, j], j
            n += dense[i, j] != 0
        indptr[i + 1] = n
    return data[:n], indices[:n], indptr


@kernel
def _take(data: Array, indices: Array, indptr: Array, position: Array, kept: Array, columns: Array) -> Array:
    starts = np.zeros(len(indptr), np.int64)
    n = 0
    for i in range(len(indptr) - 1):
        for k in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
            to = position[np.uint64(indices[k])]
            kept[np.uint64(n)], columns[np.uint64(n)] = data[k], to
            n += to >= 0
        starts[i + 1] = n
    return starts


@kernel
def _copy_rows(values: Array, first: Array, indptr: Array, out: Array) -> None:
    for i in range(len(first)):
        source, target = np.uint64(first[i]), np.uint64(indptr[i])
        for k in range(np.uint64(indptr[i + 1] - indptr[i])):
            out[target + k] = values[source + k]


@kernel
def _may_repeat(indices: Array, indptr: Array) -> bool:
    for i in range(len(indptr) - 1):
        row = indices[indptr[i] : indptr[i + 1]]
        descents = 0
        for k in range(len(row) - 1):
            descents += row[k + 1] <= row[k]
        if descents:
            return True
    return False


@kernel
def _merge(data: Array, indices: Array, indptr: Array, n_columns: int) -> bool:
    first = np.full(n_columns, -1, np.int64)
    found = False
    for i in range(len(indptr) - 1):
        for k in range(indptr[i], indptr[i + 1]):
            if first[indices[k]] >= indptr[i]:
                data[first[indices[k]]] += data[k]
                data[k], found = 0, True
            else:
                first[indices[k]] = k
    return found
