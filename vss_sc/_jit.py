"""How every kernel is compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Compile to serial code that releases the GIL, cached on disk.

    Threads come from the caller: a ``parallel=True`` kernel called from dask's threads aborts the
    process under numba's workqueue layer.
    """
    compiled = numba.njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # raised if neither the package nor the user's cache folder is writable
        compiled.enable_caching()
    return cast("F", compiled)
