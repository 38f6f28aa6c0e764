"""Dask arrays: the same kernels, scheduled by dask and added up in a tree."""

import functools
import uuid
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.callbacks import Callback
from scipy import sparse

from .._utils.log import progress
from .._utils.types import Array
from .block import Block
from .local import BLOCK_VALUES, Compressed
from .matrix import Fill, Matrix, Whole, add

_FAN_IN = 4


class Chunked(Matrix):
    """A dask array of NumPy or SciPy chunks."""

    in_memory = False
    is_lazy = True

    def __init__(self, x: Any) -> None:
        self.source = x if isinstance(x, da.Array) else da.from_array(x, name=False, asarray=False)
        self.shape, self.dtype = x.shape, np.dtype(x.dtype)
        self.n_stored = x.shape[0] * x.shape[1]
        self.is_sparse = sparse.issparse(self.source._meta)

    def _chunked(self, whole: Whole) -> Any:
        """The array with no cut through ``whole``, in chunks about as large as its own."""
        x, axis = self.source, 1 if whole == "rows" else 0
        if whole == "any" or x.numblocks[axis] == 1:
            return x
        # Only joining within a band of chunks, or splitting one, keeps each chunk to a single read.
        limit = max(16 * BLOCK_VALUES // x.shape[axis], 1)
        bands = x.chunks[1 - axis]
        if not self.is_sparse:
            bands = tuple(min(limit, band - start) for band in bands for start in range(0, band, limit))
        return x.rechunk({axis: -1, 1 - axis: bands})

    def reduce[S](self, summarize: Callable[[Block], S], *, whole: Whole = "rows", size: int = 0) -> S:
        x = self._chunked(whole)
        chunks, (rows, columns) = x.to_delayed(), _corners(x)
        work = _shared(summarize)
        level = [
            dask.delayed(_summarize)(work, chunks[i, j], rows[i], columns[j])
            for i, j in np.ndindex(chunks.shape)
            if x.chunks[0][i] and x.chunks[1][j]
        ]
        n_chunks = len(level)
        while len(level) > 1:
            level = [dask.delayed(_add_all)(*level[i : i + _FAN_IN]) for i in range(0, len(level), _FAN_IN)]
        with _bar(n_chunks):
            total: S = level[0].compute()
        return total

    def map(self, fill: Fill, dtype: Any, *, dense: bool = False, whole: Whole = "any") -> Any:
        # scanpy's dask functions take sparse chunks only as csr_matrix, cut between rows.
        x = self._chunked("rows" if self.is_sparse else whole)
        empty = np.empty((0, 0), dtype)
        meta = sparse.csr_matrix(empty) if self.is_sparse and not dense else empty
        name = f"vss-{uuid.uuid4().hex}"
        return da.map_blocks(_fill, x, _shared(fill), _corners(x), np.dtype(dtype), dense, meta=meta, name=name)

    def rows(self, index: Array) -> Any:
        edges = np.cumsum([0, *self.source.chunks[0]])
        within = np.split(index, np.searchsorted(index, edges[1:-1]))
        chunks = self._whole_rows().to_delayed()[:, 0]
        picks = [
            dask.delayed(_pick)(chunk, rows - first)
            for chunk, rows, first in zip(chunks, within, edges[:-1], strict=True)
            if len(rows)
        ]
        parts = dask.compute(*picks)
        return sparse.vstack(parts, format="csr") if self.is_sparse else np.vstack(parts)

    def _whole_rows(self) -> Any:
        return self.source.rechunk({1: -1})

    def columns(self, index: Array) -> Matrix:
        return Chunked(self.source[:, index])

    def above(self, other: Matrix) -> Matrix:
        parts = [m.source if isinstance(m, Chunked) else Chunked(_sliceable(m)).source for m in (self, other)]
        dense = [part.map_blocks(_densify, dtype=part.dtype, meta=np.empty((0, 0))) for part in parts]
        return Chunked(da.concatenate(dense))


@contextmanager
def _bar(n_chunks: int) -> Iterator[None]:
    """Advance a progress bar as local schedulers finish chunks. A cluster has its own dashboard."""
    steps = (step for step in progress(range(n_chunks), "reading"))

    def advance(key: Any, *_: Any) -> None:
        if _summarize.__name__ in str(key):
            next(steps, None)

    with closing(steps), Callback(posttask=advance):
        next(steps, None)
        yield


def _shared(function: Callable[..., Any]) -> Any:
    """One node of the graph, so that the arrays bound to a function travel once."""
    return dask.delayed([function], name=f"vss-kernel-{uuid.uuid4().hex}", traverse=False)


def _corners(x: Any) -> list[list[int]]:
    return [np.cumsum([0, *sizes[:-1]]).tolist() for sizes in x.chunks]


def _sliceable(matrix: Matrix) -> Any:
    return matrix.loaded() if isinstance(matrix, Compressed) else matrix.source


def _densify(chunk: Any) -> Array:
    return Block.of(chunk).dense()


def _pick(chunk: Any, rows: Array) -> Any:
    return sparse.csr_matrix(chunk)[rows] if sparse.issparse(chunk) else chunk[rows]


def _add_all[S](*summaries: S) -> S:
    total: S = functools.reduce(add, summaries)
    return total


def _summarize[S](work: list[Callable[[Block], S]], chunk: Any, row: int, column: int) -> S:
    return work[0](Block.of(chunk, row, column))


def _fill(
    chunk: Any, fill: list[Fill], corners: list[list[int]], dtype: Any, dense: bool, block_id: tuple[int, int] = (0, 0)
) -> Any:
    block = Block.of(chunk, corners[0][block_id[0]], corners[1][block_id[1]])
    dense = dense or block.indices is None
    out = np.empty(block.shape if dense else len(block.data), dtype)
    fill[0](block, out.reshape(-1))
    return out if dense else sparse.csr_matrix((out, np.array(block.indices), block.indptr), shape=block.shape)
