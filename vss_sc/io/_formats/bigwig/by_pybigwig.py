"""bigWig files through pyBigWig, whose own sums over bins are too slow to use."""

import pickle
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from subprocess import PIPE, Popen
from typing import Any

import numpy as np

from ...._stats.genome.binning import add_to_grid, add_to_regions
from ...._utils.types import Array
from ..intervals import MOST_BASES, Intervals
from . import pybigwig_writer

_BASES_A_READ = 2**18  # each record arrives as a tuple, and this many stay in the cache


@contextmanager
def failing_as(failure: Exception) -> Iterator[None]:
    """Raise ``failure`` in place of the library's own errors."""
    try:
        yield
    except RuntimeError as error:
        raise failure from error


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    """An open bigWig."""
    import pyBigWig

    with pyBigWig.open(str(path.resolve())) as bigwig:
        yield bigwig


def _stretches(bigwig: Any, chrom: str, first: int, last: int) -> Iterator[tuple[int, int, Array, Array, Array]]:
    """The bounds of each stretch that has records, and the starts, ends and values of all that overlap it."""
    for left in range(first, last, _BASES_A_READ):
        right = min(left + _BASES_A_READ, last)
        if records := bigwig.intervals(chrom, left, right):
            table = np.fromiter(chain.from_iterable(records), float, 3 * len(records)).reshape(-1, 3).T
            start, end = table[:2].astype(np.int64) & MOST_BASES  # pyBigWig gives those past 2³¹ as negative
            yield left, right, start, end, table[2].copy()


def _records(bigwig: Any, chrom: str, first: int, last: int) -> Iterator[tuple[Array, Array, Array]]:
    """The starts, ends and values between two positions, cut so that no base comes twice."""
    for left, right, start, end, value in _stretches(bigwig, chrom, first, last):
        yield start.clip(left), end.clip(max=right), value


def starts(bigwig: Any, chrom: str, size: int) -> Iterator[int]:
    """Where a chromosome's records start."""
    for left, _, start, _, _ in _stretches(bigwig, chrom, 0, size):
        yield from start[start >= left].tolist()


def chromosomes(bigwig: Any, path: Path) -> Iterator[tuple[Any, str, int]]:
    """Each chromosome's name and length, after its reader."""
    return ((bigwig, name, size) for name, size in bigwig.chroms().items())


def has_records(bigwig: Any, chrom: str, size: int) -> bool:
    """Whether any base has a value."""
    return any(not np.isnan(value).all() for _, _, value in _records(bigwig, chrom, 0, size))


def grid_sums(bigwig: Any, chrom: str, size: int, bin_size: int) -> Array:
    """The exact sum over bases in each bin."""
    sums = np.zeros((1, -(-size // bin_size)))
    for start, end, value in _records(bigwig, chrom, 0, size):
        zeros = np.zeros_like(start)
        add_to_grid(start, end, zeros, zeros, value, True, bin_size, sums)
    return sums.ravel()


def region_sums(bigwig: Any, chrom: str, size: int, start: Array, end: Array) -> Array:
    """The exact sum over bases in each region. They are sorted by start."""
    sums, reach = np.zeros((1, len(start))), np.maximum.accumulate(end)
    for left, right, value in _records(bigwig, chrom, int(start.min(initial=size)), min(int(end.max(initial=0)), size)):
        zeros = np.zeros_like(left)
        add_to_regions(left, right, zeros, zeros, value, True, start, end, reach, sums)
    return sums.ravel()


def write(path: Path, sizes: Mapping[str, int], batches: Iterable[Intervals]) -> None:
    """Write sorted intervals, by way of a process that may crash without harm."""
    messages = chain([(str(path), [*sizes.items()])], (tuple(batch) for batch in batches if len(batch.start)), [None])
    command = [sys.executable, "-P", pybigwig_writer.__file__]
    with Popen(command, stdin=PIPE, stderr=PIPE) as writer:
        assert writer.stdin is not None
        with suppress(BrokenPipeError):
            for message in messages:
                pickle.dump(message, writer.stdin)
        _, complaint = writer.communicate()
    if writer.returncode:
        raise RuntimeError(complaint.decode(errors="replace"))
