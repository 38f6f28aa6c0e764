"""Matrices in memory or in an open file, worked through on this process's threads."""

from abc import abstractmethod
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from .._utils.log import progress
from .._utils.types import Array
from .block import Block, computable, row_edges
from .matrix import Fill, Matrix, Whole, reduce_items
from .threads import in_threads
from .transpose import Transposition
from .whole import copied

BLOCK_VALUES = 2**20
Place = tuple[slice, slice]


class Local(Matrix):
    """A matrix that can cut itself into blocks. The cuts never depend on the number of threads."""

    @abstractmethod
    def _cut(self, whole: Whole, n_values: int) -> list[Place]: ...

    @abstractmethod
    def _read(self, place: Place) -> Block: ...

    def reduce[S](self, summarize: Callable[[Block], S], *, whole: Whole = "rows", size: int = 0) -> S:
        places = self._cut(whole, max(BLOCK_VALUES, size // 2))
        return reduce_items(lambda place: summarize(self._read(place)), places)

    def _each(self, work: Callable[[Place], None], places: list[Place]) -> None:
        for _ in progress(in_threads(work, places), "transforming", len(places)):
            pass

    def _map_to_dense(self, fill: Fill, dtype: Any, places: list[Place]) -> Array:
        result = np.empty(self.shape, dtype)
        self._each(lambda place: fill(self._read(place), result[place].reshape(-1)), places)
        return result

    def above(self, other: Matrix) -> Matrix:
        if other.is_lazy:
            return type(other)(self.source).above(other)  # type: ignore[call-arg]
        return Strided(_Stacked(self, other))


class Strided(Local):
    """A NumPy array, or anything that is sliced like one, such as an HDF5 dataset."""

    is_sparse = False

    def __init__(self, x: Any) -> None:
        self.in_memory = isinstance(x, np.ndarray)
        self.source = np.asarray(x) if self.in_memory else x
        self.shape, self.dtype = x.shape, np.dtype(x.dtype)
        self.n_stored = x.shape[0] * x.shape[1]

    def _cut(self, whole: Whole, n_values: int) -> list[Place]:
        n_rows, n_columns = self.shape
        if whole == "columns":
            return [(slice(0, n_rows), columns) for columns in _steps(n_columns, n_values // n_rows)]
        width = n_columns if whole == "rows" else n_values
        bands = _steps(n_rows, n_values // n_columns)
        return [(rows, columns) for rows in bands for columns in _steps(n_columns, width)]

    def _read(self, place: Place) -> Block:
        return Block.of(self.source[place], place[0].start, place[1].start)

    def map(self, fill: Fill, dtype: Any, *, dense: bool = False, whole: Whole = "any") -> Array:
        return self._map_to_dense(fill, dtype, self._cut(whole, BLOCK_VALUES))

    def rows(self, index: Array) -> Array:
        return np.asarray(self.source[index, :])

    def window(self, rows: Array, columns: slice | Array) -> Array:
        if not isinstance(columns, slice) and not self.in_memory:
            return super().window(rows, columns)
        return np.vstack([self.source[row : row + 1, columns] for row in rows], dtype=np.float64)

    def columns(self, index: Array) -> Matrix:
        if self.in_memory:
            return Strided(self.source.take(index, axis=1))
        increasing, undo = np.unique(index, return_inverse=True)  # HDF5 reads in increasing order only
        return Strided(self.source[:, increasing][:, undo])


class Compressed(Local):
    """A SciPy sparse matrix, or anndata's backed one. Formats other than CSR are converted."""

    is_sparse = True

    def __init__(self, x: Any) -> None:
        self.shape, self.dtype = x.shape, np.dtype(x.dtype)
        if not sparse.issparse(x) and x.format != "csr":
            x = x.to_memory()
        self.in_memory = sparse.issparse(x)
        self._container = sparse.csr_array if isinstance(x, sparse.sparray) else sparse.csr_matrix
        self._transposition = Transposition(x) if x.format == "csc" else None
        if self._transposition is not None:
            x = self._container(self._transposition.to_csr(), shape=x.shape)
        self.source = x = x.tocsr() if self.in_memory else x
        self._data, self._indices, indptr = (
            getattr(x, part) if self.in_memory else x.group[part] for part in ("data", "indices", "indptr")
        )
        self._indptr = np.asarray(indptr[:], np.int64)
        self.n_stored = int(self._indptr[-1])
        self._plain = np.zeros(self.shape[0], bool)  # rows known to repeat no column

    def reduce[S](self, summarize: Callable[[Block], S], *, whole: Whole = "rows", size: int = 0) -> S:
        if whole == "columns":
            return Strided(_Stacked(self)).reduce(summarize, whole=whole, size=size)
        return super().reduce(summarize, whole=whole, size=size)

    def _cut(self, whole: Whole, n_values: int) -> list[Place]:
        # An even number, so that no thread waits for an odd one out.
        n_blocks = max(2 * round(self.n_stored / n_values / 2 + 1 / 4), 1)
        return [(slice(a, b), slice(0, self.shape[1])) for a, b in pairwise(row_edges(self._indptr, n_blocks))]

    def _stored(self, rows: slice) -> slice:
        return slice(self._indptr[rows.start], self._indptr[rows.stop])

    def _read(self, place: Place) -> Block:
        rows, stored = place[0], self._stored(place[0])
        indptr = self._indptr[rows.start : rows.stop + 1] - stored.start
        block = Block(computable(self._data[stored]), self._indices[stored], indptr, *place)
        if self._plain[rows].all():
            return block
        merged = block.merged()
        self._plain[rows] = merged is block
        return merged

    def map(self, fill: Fill, dtype: Any, *, dense: bool = False, whole: Whole = "any") -> Any:
        if dense:
            bands = _steps(self.shape[0], BLOCK_VALUES // self.shape[1])
            return self._map_to_dense(fill, dtype, [(rows, slice(0, self.shape[1])) for rows in bands])
        data, places = np.empty(self.n_stored, dtype), self._cut(whole, BLOCK_VALUES)
        if self._transposition is not None:
            self._each(lambda place: fill(self._read(place), data[self._stored(place[0])]), places)
            csc = self._transposition.csc
            arrays = self._transposition.back(data), copied(csc.indices[: self.n_stored]), csc.indptr.copy()
            return self._container(arrays, shape=self.shape[::-1]).T
        indices = np.empty(self.n_stored, np.int32 if max(self.n_stored, *self.shape) < 2**31 else np.int64)

        def work(place: Place) -> None:
            block, stored = self._read(place), self._stored(place[0])
            indices[stored] = block.column_of_values()
            fill(block, data[stored])

        self._each(work, places)
        return self._container((data, indices, self._indptr.astype(indices.dtype)), shape=self.shape)

    def rows(self, index: Array) -> Any:
        return sparse.csr_matrix(self.source[index])

    def columns(self, index: Array) -> Matrix:
        return Compressed(self.loaded()[:, index])

    def loaded(self) -> Any:
        """The whole matrix as SciPy's."""
        return self.source if self.in_memory else self.source.to_memory()


class _Stacked:
    """Matrices one above the other, read as dense bands of whole columns."""

    def __init__(self, *matrices: Matrix) -> None:
        self.parts = [m.loaded().tocsc() if isinstance(m, Compressed) else m.source for m in matrices]
        self.shape = sum(m.shape[0] for m in matrices), matrices[0].shape[1]
        self.dtype = np.result_type(*(m.dtype for m in matrices))

    def __getitem__(self, place: Place) -> Array:
        bands = (part[:, place[1]] for part in self.parts)
        return np.vstack([Block.of(band).dense() for band in bands])[place[0]]


def _steps(length: int, step: int) -> list[slice]:
    step = max(step, 1)
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]
