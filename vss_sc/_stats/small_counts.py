"""Most counts are small integers, and can index a table."""

import numpy as np

from .._utils.jit import kernel
from .._utils.types import Array


def small_counts(data: Array, limit: int) -> Array:
    """Each value that is an integer from 0 to below ``limit``, and ``limit`` in the place of any other.

    A loop of its own vectorizes. Within the loop that uses the index, it would hold up every store.
    """
    out = np.empty(len(data), np.uint16)  # NumPy's large arrays are quicker to touch than numba's
    _small_counts(data, limit, out)
    return out


@kernel
def _small_counts(data: Array, limit: int, out: Array) -> None:
    top = data.dtype.type(limit)
    for k in range(len(data)):
        y = data[k]
        whole = np.int32(y if 0 <= y < top else top)
        out[k] = whole if data.dtype.type(whole) == y else limit


def others(small: Array, limit: int, indptr: Array) -> tuple[Array, Array]:
    """The positions that :func:`small_counts` left out, and how many each row has."""
    rest = np.flatnonzero(small == limit)
    return rest, np.diff(np.searchsorted(rest, indptr))
