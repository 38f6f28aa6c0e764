"""How every kernel is compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

import numba


def kernel[F: Callable[..., Any]](function: F, **options: Any) -> F:
    """Compile to serial code that releases the GIL, cached on disk.

    Threads come from the caller: a ``parallel=True`` kernel called from dask's threads aborts the
    process under numba's workqueue layer. Hot loops index with unsigned integers, which spares them
    the test for a negative index.
    """
    compiled = numba.njit(nogil=True, error_model="numpy", **options)(function)
    with suppress(RuntimeError):  # raised if neither the package nor the user's cache folder is writable
        compiled.enable_caching()
    return cast("F", compiled)


def summing_kernel[F: Callable[..., Any]](function: F) -> F:
    """A kernel whose sums may be taken in any order, so that they vectorize. NaN keeps its meaning."""
    return kernel(function, fastmath={"reassoc", "contract"})
