"""The one place that knows dense from CSR from backed from dask."""

from typing import Any

import numpy as np
from scipy import sparse

from .block import Block, column_at, selector
from .local import Compressed, Strided
from .matrix import Matrix, Whole, add, by_row, reduce_items
from .threads import in_threads, single_threaded_blas
from .whole import are_copies, copied

__all__ = [
    "Block",
    "Matrix",
    "Whole",
    "add",
    "are_copies",
    "as_matrix",
    "by_row",
    "column_at",
    "copied",
    "in_threads",
    "reduce_items",
    "selector",
    "single_threaded_blas",
]


def as_matrix(x: Any) -> Matrix:
    """Wrap an array, a sparse matrix, a dataset on disk or a dask array. Nothing is read yet."""
    if np.dtype(x.dtype).kind not in "buif":
        raise TypeError(f"The matrix holds {x.dtype} values, but numbers are needed: convert it with astype.")
    if hasattr(x, "dask"):
        from .dask import Chunked

        return Chunked(x)
    if sparse.issparse(x) or hasattr(x, "to_memory"):
        return Compressed(x)
    return Strided(x)
