"""CSC to CSR, and values back, on all threads. SciPy's conversion uses one, and takes longer than the transform."""

from itertools import pairwise
from typing import Any

import numpy as np

from .._utils.jit import kernel
from .._utils.settings import settings
from .._utils.types import Array
from .block import row_edges
from .threads import in_threads

_BAND = 1024  # rows that are visited at a time, so that their ends stay in the cache
_RUN = 32  # but a band must be wide enough for about this many values of each column


class Transposition:
    """Where each stored value of a CSC matrix lies among those of the same matrix as CSR."""

    def __init__(self, csc: Any) -> None:
        self.csc, n_rows, indptr = csc, csc.shape[0], csc.indptr
        n_parts = min(settings.n_threads, max(csc.nnz // (16 * n_rows), 1))
        self._parts = list(pairwise(row_edges(indptr, n_parts)))
        counts = [*in_threads(lambda part: _count(csc.indices[indptr[part[0]] : indptr[part[1]]], n_rows), self._parts)]
        self._indptr = np.append(0, np.cumsum(np.sum(counts, axis=0)))
        self._places = self._indptr[:-1] + np.cumsum(counts, axis=0) - counts
        self._band = max(_BAND, _RUN * n_rows * csc.shape[1] // max(csc.nnz, 1))

    def to_csr(self) -> tuple[Array, Array, Array]:
        """The three arrays of CSR."""
        data, indices = np.empty(self.csc.nnz, self.csc.dtype), np.empty(self.csc.nnz, self.csc.indices.dtype)
        self._move(self.csc.data, data, indices)
        return data, indices, self._indptr.astype(indices.dtype)

    def back(self, values: Array) -> Array:
        """Values that are in CSR's order, in that of CSC."""
        result = np.empty_like(values)
        self._move(result, values, None)
        return result

    def _move(self, by_column: Array, by_row: Array, columns: Array | None) -> None:
        def work(i: int) -> None:
            layout = self.csc.indices, self.csc.indptr, *self._parts[i], self._places[i].copy(), self._band
            _move(*layout, by_column, by_row, columns)

        list(in_threads(work, range(len(self._parts))))


@kernel
def _count(indices: Array, n_rows: int) -> Array:
    counts = np.zeros(n_rows, np.int64)
    for k in range(len(indices)):
        counts[np.uint64(indices[k])] += 1
    return counts


@kernel
def _move(
    indices: Array,
    indptr: Array,
    first: int,
    last: int,
    place: Array,
    band: int,
    by_column: Array,
    by_row: Array,
    columns: Array | None,
) -> None:
    """Fill ``by_row`` and ``columns`` from ``by_column``; or without ``columns``, fill ``by_column``."""
    done = indptr[first:last].astype(np.uint64)
    for limit in range(band, len(place) + band, band):
        for j in range(first, last):
            k, stop = done[j - first], np.uint64(indptr[j + 1])
            while k < stop and indices[k] < limit:  # an index that is out of order waits for a later band
                row = np.uint64(indices[k])
                there = np.uint64(place[row])
                place[row] += 1
                if columns is None:
                    by_column[k] = by_row[there]
                else:
                    by_row[there], columns[there] = by_column[k], j
                k += np.uint64(1)
            done[j - first] = k
