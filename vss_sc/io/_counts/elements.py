"""Elements of an AnnData, written to an open h5ad file or zarr store.

CSR matrices are encoded here. Through anndata's writer, ``vss-sc counts`` on 300,000 cells took 1.4 times as long to
write a zarr store, and the store was a quarter larger.
"""

from collections.abc import Callable, Iterable
from typing import Any

import anndata
import numpy as np
from anndata.experimental import write_dispatched
from scipy import sparse

from ..._blocks import in_threads
from ..._utils.log import progress
from ..._utils.types import Array

_MOST_FOR_INT32 = 2**31 - 2


def write_element(group: Any, name: str, element: Any, check: Callable[[], None]) -> None:
    """As anndata's ``write_elem``, with a quicker way for CSR matrices that are lazy or go to zarr.

    ``check`` is called between writes, and raises to end them.
    """
    import zarr

    def write(default: Any, store: Any, key: str, value: Any, *, iospec: Any, dataset_kwargs: Any) -> None:
        check()
        is_ours = (
            value.numblocks[1] == 1 if hasattr(value, "dask") and value.ndim == 2 else isinstance(store, zarr.Group)
        )
        if iospec.encoding_type == "csr_matrix" and is_ours:
            if not _write_csr(store, key, value, np.int32, check):
                _write_csr(store, key, value, np.int64, check)
        elif hasattr(value, "dask"):
            from dask.callbacks import Callback

            with Callback(pretask=lambda *_: check()):
                default(store, key, value, dataset_kwargs=dataset_kwargs)
        else:
            default(store, key, value, dataset_kwargs=dataset_kwargs)

    # Unless told, zarr searches each chunk for a non-zero before it writes it.
    with zarr.config.set({"array.write_empty_chunks": True}):
        write_dispatched(group, name, element, write)


def _write_csr(store: Any, key: str, matrix: Any, index_type: Any, check: Callable[[], None]) -> bool:
    """Write a matrix, or give up as soon as its first rows show that ``index_type`` will not do."""
    chunks: Iterable[Any] = [matrix]
    if hasattr(matrix, "dask"):  # the next chunks are computed while one is written
        computed = in_threads(lambda chunk: chunk.compute(), matrix.to_delayed()[:, 0])
        chunks = progress(computed, "writing", matrix.numblocks[0])
    group, row_ends, n_rows, n_stored = _empty_csr(store, key, matrix, index_type), [], 0, 0
    data, indices = group["data"], group["indices"]
    for chunk in chunks:
        check()
        row_ends.append(chunk.indptr[1:] + np.int64(n_stored))
        n_rows, n_stored = n_rows + chunk.shape[0], n_stored + chunk.nnz
        if index_type is np.int32 and n_stored * matrix.shape[0] > _MOST_FOR_INT32 * n_rows:
            return False
        _append((data, chunk.data[: chunk.nnz]), (indices, chunk.indices[: chunk.nnz]))
    _append((group["indptr"], np.concatenate(row_ends)))
    group.attrs["shape"] = matrix.shape
    return True


def _append(*pairs: tuple[Any, Array]) -> None:
    """Extend stored arrays by values, side by side. anndata's own append opens every array again for each chunk."""

    def extend(pair: tuple[Any, Array]) -> None:
        stored, values = pair
        stored.resize(((start := stored.shape[0]) + len(values),))
        stored[start:] = values

    list(in_threads(extend, pairs))


def _empty_csr(store: Any, key: str, like: Any, index_type: Any) -> Any:
    """The group of a matrix without rows. SciPy fails on one whose two arrays of indices differ in type."""
    import zarr

    empty = sparse.csr_matrix((0, like.shape[1]), dtype=like.dtype)
    empty.indices, empty.indptr = empty.indices.astype(index_type), empty.indptr.astype(index_type)
    anndata.io.write_elem(store, key, empty, dataset_kwargs={"chunks": (2**14,)})
    if isinstance(group := store[key], zarr.Group):
        # A row has few distinct values, and LZ4 finds those repeats quickly if the bytes are not shuffled.
        for name, dtype, shuffle in (("data", like.dtype, False), ("indices", index_type, True)):
            codec = _lz4(group.metadata.zarr_format, shuffle=shuffle)
            group.create_array(name, shape=0, dtype=dtype, chunks=(2**20,), compressors=codec, overwrite=True)
    return group


def _lz4(zarr_format: int, *, shuffle: bool) -> Any:
    from numcodecs import Blosc
    from zarr.codecs import BloscCodec

    if zarr_format == 2:
        return Blosc("lz4", 9, int(shuffle))
    return BloscCodec(cname="lz4", clevel=9, shuffle="shuffle" if shuffle else "noshuffle")
