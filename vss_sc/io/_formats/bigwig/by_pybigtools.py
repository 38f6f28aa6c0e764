"""bigWig files through pybigtools."""

import errno
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain, repeat
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from ...._utils.types import Array
from ..intervals import Intervals
from . import scaffolds

_BINS_A_READ = 2**18
_MOST_READ = 2**31 - 1


@contextmanager
def failing_as(failure: Exception) -> Iterator[None]:
    """Raise ``failure`` in place of the library's own errors."""
    import pybigtools

    try:
        yield
    except BaseException as error:
        unreadable = isinstance(error, OSError) and error.errno != errno.ENOSPC
        # A Rust panic arrives as a BaseException, of a class that cannot be imported.
        if isinstance(error, pybigtools.BBIReadError) or unreadable or type(error).__name__ == "PanicException":
            raise failure from error
        raise


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    """An open bigWig."""
    import pybigtools

    with path.open("rb") as file, pybigtools.open(file) as bigwig:
        yield bigwig


def starts(bigwig: Any, chrom: str, size: int) -> Iterator[int]:
    """Where a chromosome's records start."""
    return (record[0] for record in bigwig.records(chrom, 0, min(size, _MOST_READ)))


def chromosomes(bigwig: Any, path: Path) -> Iterator[tuple[Any, str, int]]:
    """Each chromosome's name and length, after a reader that is quick to find it."""
    import pybigtools

    are_few = len(bigwig.chroms()) <= scaffolds.CHROMS_A_VIEW
    for reader in [bigwig] if are_few else map(pybigtools.open, scaffolds.views(path)):
        yield from ((reader, name, size) for name, size in reader.chroms().items())


def _binned(bigwig: Any, chrom: str, start: int, end: int, n_bins: int, **options: Any) -> Array:
    if end > _MOST_READ:
        raise ValueError(
            f"{chrom} is longer than the {_MOST_READ:,} bases that can be read from a bigWig on Python 3.13. "
            "Use Python 3.14, or a bedGraph."
        )
    return np.asarray(bigwig.values(chrom, start, end, bins=n_bins, exact=True, fillna=None, **options))


def has_records(bigwig: Any, chrom: str, size: int) -> bool:
    """Whether any base has a value. Asking for the records would copy the list of all chromosomes each time."""
    return not np.isnan(_binned(bigwig, chrom, 0, size, 1, summary="max")[0])


def _sums(bigwig: Any, chrom: str, start: int, end: int, n_bins: int) -> Array:
    return _binned(bigwig, chrom, start, end, n_bins, summary="sum", uncovered=0.0)


def grid_sums(bigwig: Any, chrom: str, size: int, bin_size: int) -> Array:
    """The exact sum over bases in each bin. A short last bin is read by itself, or it would come back NaN."""
    n_whole, sums = size // bin_size, np.empty(-(-size // bin_size))
    for first in range(0, n_whole, _BINS_A_READ):
        last = min(first + _BINS_A_READ, n_whole)
        sums[first:last] = _sums(bigwig, chrom, first * bin_size, last * bin_size, last - first)
    if size % bin_size:
        sums[-1:] = _sums(bigwig, chrom, n_whole * bin_size, size, 1)
    return sums


def region_sums(bigwig: Any, chrom: str, size: int, start: Array, end: Array) -> Array:
    """The exact sum over bases in each region."""
    edges = zip(start.tolist(), np.minimum(end, size).tolist(), strict=True)
    return np.array([_sums(bigwig, chrom, a, b, 1)[0] if a < b else 0.0 for a, b in edges])


def _unlike_a_url(path: PurePath) -> str:
    """An absolute path as pybigtools needs it: it takes a drive's letter for a URL's scheme, and refuses to write."""
    return rf"\\?\{path}" if len(path.drive) == 2 else str(path)


def write(path: Path, sizes: Mapping[str, int], batches: Iterable[Intervals]) -> None:
    """Write sorted intervals."""
    import pybigtools

    records = (
        zip(repeat(chrom), start.data, end.data, value.data, strict=False) for chrom, start, end, value in batches
    )
    pybigtools.open(_unlike_a_url(path), "w").write(dict(sizes), chain.from_iterable(records))
