"""Messages, warnings and progress bars, at scanpy's verbosity."""

import inspect
import sys
import warnings
from collections.abc import Collection, Iterable
from itertools import islice
from pathlib import Path

import scanpy as sc
from tqdm import tqdm

_PATIENCE = 2  # seconds
_PACKAGE = str(Path(__file__).parents[1])


def info(message: str) -> None:
    """Say what was done; shown from ``sc.settings.verbosity = 2``."""
    sc.logging.info(message)


def say(message: str) -> None:
    """Tell the user what they need to read a sound result, on stderr, unless the verbosity is 0."""
    if sc.settings.verbosity != sc.Verbosity.error:
        print(message, file=sys.stderr)


def warn(message: str) -> None:
    """Raise a ``UserWarning`` that points at the user's own line."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, UserWarning, stacklevel=level)


def progress[T](steps: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
    """Show a bar on stderr once a loop has run for two seconds, unless the verbosity is 0."""
    quiet = sc.settings.verbosity == sc.Verbosity.error
    bar: Iterable[T] = tqdm(steps, description, total, leave=False, delay=_PATIENCE, disable=quiet)
    return bar


def listing(names: Collection[object], limit: int = 6) -> str:
    """Quote the first few names for a message."""
    rest = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(repr(str(name)) for name in islice(names, limit)) + rest
