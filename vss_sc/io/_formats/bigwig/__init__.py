"""bigWig files.

pybigtools reads and writes them wherever it is installed. It has no build for Python 3.14, where the slower pyBigWig
stands in. The two modules named after them offer the same functions, and the rest of the work is done here.
"""

import struct
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...._utils.types import Array
from ..intervals import MOST_BASES, Intervals
from . import by_pybigtools, by_pybigwig

library = by_pybigtools if find_spec("pybigtools") else by_pybigwig

_CHROMS_SEARCHED = 30  # each search takes time in proportion to the number of scaffolds
_MOST_CHROMS = 2**16 - 1  # pybigtools writes their number in 16 bits, and a reader then finds only the overflow
_SIGNATURE = 0x888FFC26


class Summary(NamedTuple):
    """What a file's header says of all its values."""

    n_bases: int = 0
    smallest: float = 0.0
    largest: float = 0.0


def summary_of(path: Path) -> Summary:
    """Check that a file is a whole bigWig, and read its summary, which pyBigWig would cut to integers."""
    with path.open("rb") as file:
        header = file.read(64)
        order = "<" if header.startswith(_SIGNATURE.to_bytes(4, "little")) else ">"
        try:
            signature, version, offset = struct.unpack_from(f"{order}IH38xQ", header)
            file.seek(offset)
            summary = Summary(*struct.unpack(f"{order}Qdd", file.read(24))) if offset else Summary()
        except (struct.error, ValueError, OSError) as error:
            raise _damaged(path) from error
        file.seek(-4, 2)
        if signature != _SIGNATURE or (version >= 4 and file.read() != header[:4]):  # version 4 ends as it begins
            raise _damaged(path)
    return summary


def _damaged(path: Path) -> ValueError:
    return ValueError(f"{path} is truncated or is not a bigWig. Copy or download it again.")


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    """An open bigWig, for the functions of ``library``."""
    summary_of(path)
    with library.failing_as(_damaged(path)), library.opened(path) as bigwig:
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
        starts = chain.from_iterable(library.starts(bigwig, chrom, sizes[chrom]) for chrom in longest)
        return np.fromiter(islice(starts, n), np.int64)


def write_bigwig(path: Path, sizes: Mapping[str, int], batches: Iterable[Intervals]) -> None:
    """Write sorted intervals, and read the file's summary back: neither library always raises when a write fails."""
    if len(sizes) > _MOST_CHROMS:
        raise ValueError(
            f"The bins are on {len(sizes):,} scaffolds, and a bigWig can be written with {_MOST_CHROMS:,} at most. "
            "Pass format='bedgraph' (--format bedgraph), or leave out the smallest."
        )
    if too_long := [chrom for chrom, size in sizes.items() if size > MOST_BASES]:
        raise ValueError(f"{too_long[0]} is longer than the {MOST_BASES:,} bases that a bigWig can hold. Split it.")
    n_bases, failures = 0, []

    def counted() -> Iterator[Intervals]:
        nonlocal n_bases
        try:
            for batch in batches:
                n_bases += int((batch.end - batch.start).sum())
                yield batch
        except BaseException as error:  # the library would swallow it, or it would pass for a failure to write
            failures.append(error)

    named = path.with_suffix(".bw")  # the format is chosen by the extension
    unfinished = OSError(f"{path.stem} could not be written in full. Check that the disk has room.")
    with library.failing_as(unfinished):
        library.write(named.resolve(), sizes, counted())
    if failures:
        raise failures[0]
    if not n_bases:
        raise ValueError("A track is NaN in every bin, and a bigWig cannot be empty. Drop that row.")
    try:
        with opened(named):
            complete = summary_of(named).n_bases == n_bases
    except ValueError:
        complete = False
    if not complete:
        raise unfinished
    named.replace(path)
