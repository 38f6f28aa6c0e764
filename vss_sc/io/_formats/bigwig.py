"""bigWig files, through pybigtools."""

import errno
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain, islice, repeat
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from ..._utils.types import Array
from . import scaffolds
from .intervals import Intervals

_BINS_A_READ = 2**18
_CHROMS_SEARCHED = 30  # each search takes time in proportion to the number of scaffolds
_MOST_CHROMS = 2**16 - 1  # pybigtools writes their number in 16 bits, and a reader then finds only the overflow


@contextmanager
def _failing_as(failure: type[Exception], message: str) -> Iterator[None]:
    import pybigtools

    try:
        yield
    except BaseException as error:
        unreadable = isinstance(error, OSError) and error.errno != errno.ENOSPC
        # A Rust panic arrives as a BaseException, of a class that cannot be imported.
        if isinstance(error, pybigtools.BBIReadError) or unreadable or type(error).__name__ == "PanicException":
            raise failure(message) from error
        raise


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    """An open bigWig."""
    import pybigtools

    damaged = f"{path} is truncated or is not a bigWig. Copy or download it again."
    with path.open("rb") as file:
        signature = file.read(4)
        file.seek(max(path.stat().st_size - 4, 0))
        ends_with_signature = file.read() == signature  # as version 4 of the format must
        file.seek(0)
        with _failing_as(ValueError, damaged), pybigtools.open(file) as bigwig:
            if not bigwig.is_bigwig or (bigwig.info()["version"] >= 4 and not ends_with_signature):
                raise ValueError(damaged)
            yield bigwig


def bigwig_sizes(path: Path) -> dict[str, int]:
    """The lengths in the header."""
    with opened(path) as bigwig:
        return dict(bigwig.chroms())


def first_starts(path: Path, n: int) -> Array:
    """Where up to ``n`` records start, on the longest chromosomes."""
    with opened(path) as bigwig:
        sizes = bigwig.chroms()
        longest = sorted(sizes, key=sizes.get, reverse=True)[:_CHROMS_SEARCHED]
        records = chain.from_iterable(map(bigwig.records, longest))
        return np.array([record[0] for record in islice(records, n)], np.int64)


def chromosomes(bigwig: Any, path: Path) -> Iterator[tuple[Any, str, int]]:
    """Each chromosome's name and length, after a reader that is quick to find it."""
    import pybigtools

    are_few = len(bigwig.chroms()) <= scaffolds.CHROMS_A_VIEW
    for reader in [bigwig] if are_few else map(pybigtools.open, scaffolds.views(path)):
        yield from ((reader, name, size) for name, size in reader.chroms().items())


def has_records(bigwig: Any, chrom: str, size: int) -> bool:
    """Whether any base has a value. Asking for the records would copy the list of all chromosomes each time."""
    return not np.isnan(bigwig.values(chrom, 0, size, bins=1, summary="max", exact=True, fillna=None)[0])


def _sums(bigwig: Any, chrom: str, start: int, end: int, n_bins: int) -> Array:
    return np.asarray(
        bigwig.values(chrom, start, end, bins=n_bins, summary="sum", exact=True, uncovered=0.0, fillna=None)
    )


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


def write_bigwig(path: Path, sizes: Mapping[str, int], batches: Iterable[Intervals]) -> None:
    """Write sorted intervals, and read the file's summary back: pybigtools does not raise when a write fails."""
    import pybigtools

    if len(sizes) > _MOST_CHROMS:
        raise ValueError(
            f"The bins are on {len(sizes):,} scaffolds, and a bigWig can be written with {_MOST_CHROMS:,} at most. "
            "Pass format='bedgraph' (--format bedgraph), or leave out the smallest."
        )
    n_bases, failures = 0, []

    def records() -> Iterator[Iterable[tuple[str, int, int, float]]]:
        nonlocal n_bases
        try:
            for chrom, start, end, value in batches:
                n_bases += int((end - start).sum())
                yield zip(repeat(chrom), start.data, end.data, value.data, strict=False)
        except BaseException as error:  # it would be swallowed, too
            failures.append(error)

    named = path.with_suffix(".bw")  # the format is chosen by the extension
    unfinished = f"{path.stem} could not be written in full. Check that the disk has room."
    with _failing_as(OSError, unfinished):
        pybigtools.open(_unlike_a_url(named.resolve()), "w").write(dict(sizes), chain.from_iterable(records()))
    if failures:
        raise failures[0]
    if not n_bases:
        raise ValueError("A track is NaN in every bin, and a bigWig cannot be empty. Drop that row.")
    try:
        with opened(named) as bigwig:
            complete = bigwig.info()["summary"]["basesCovered"] == n_bases
    except ValueError:
        complete = False
    if not complete:
        raise OSError(unfinished)
    named.replace(path)
