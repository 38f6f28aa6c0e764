"""Copy or compare whole arrays. Memory is slow to touch, so all threads share that work."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from .._utils.types import Array
from .threads import in_threads

_PART_BYTES = 2**22


def _parts(a: Array, b: Array) -> list[tuple[Array, Array]]:
    n_parts = a.nbytes // _PART_BYTES + 1
    return [*zip(np.array_split(a, n_parts), np.array_split(b, n_parts), strict=True)]


def _copies(arrays: Sequence[Array]) -> list[Array]:
    copies = [np.empty_like(array) for array in arrays]
    parts = [part for pair in zip(copies, arrays, strict=True) for part in _parts(*pair)]
    list(in_threads(lambda pair: np.copyto(*pair), parts))
    return copies


def copied(x: Any) -> Any:
    """A copy of an array in memory or in dask."""
    if sparse.issparse(x):
        return type(x)(tuple(_copies([x.data, x.indices, x.indptr])), shape=x.shape)
    return _copies([x])[0] if isinstance(x, np.ndarray) else x.copy()


def are_copies(a: Any, b: Any) -> bool:
    """Whether two arrays are in memory, and store the same values in the same way."""
    if sparse.issparse(a) and sparse.issparse(b) and a.format == b.format and a.format in ("csr", "csc"):
        return all(are_copies(getattr(a, part), getattr(b, part)) for part in ("indptr", "data", "indices"))
    if not (isinstance(a, np.ndarray) and isinstance(b, np.ndarray) and a.shape == b.shape):
        return False
    return all(in_threads(lambda pair: np.array_equal(*pair), _parts(a, b)))
