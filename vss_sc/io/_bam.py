"""Alignments, through pysam. No index is needed."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from .._log import warn
from ._intervals import Intervals, by_chrom

_PAIRED, _PROPER, _UNMAPPED, _REVERSE, _FIRST = 0x1, 0x2, 0x4, 0x10, 0x40
_SECONDARY, _FAILED, _DUPLICATE, _SUPPLEMENTARY = 0x100, 0x200, 0x400, 0x800
_BATCH = 2**17


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        import pysam
    except ImportError as error:
        raise ImportError(
            'Reading BAM needs pysam: run pip install pysam, or pip install ".[bam]" in the vss_sc checkout.'
        ) from error
    verbosity = pysam.set_verbosity(0)  # htslib would print that there is no index
    try:
        with pysam.AlignmentFile(str(path), "rb") as bam:
            yield bam
    except (OSError, ValueError) as error:
        raise ValueError(f"{path} is truncated or is not a BAM file ({error}). Copy or download it again.") from error
    finally:
        pysam.set_verbosity(verbosity)


def bam_sizes(path: Path) -> dict[str, int]:
    """The lengths in the header."""
    with _opened(path) as bam:
        return dict(zip(bam.references, bam.lengths, strict=True))


def read_bam(path: Path, min_mapq: int, *, keep_duplicates: bool) -> Iterator[Intervals]:
    """Primary alignments: single reads with their direction, and each proper pair once, as its fragment."""
    unwanted = _UNMAPPED | _SECONDARY | _FAILED | _SUPPLEMENTARY | (0 if keep_duplicates else _DUPLICATE)
    with _opened(path) as bam:
        reads = bam.fetch(until_eof=True)
        n_kept = n_improper = 0
        while True:
            fields = chain.from_iterable(map(_fields, islice(reads, _BATCH)))
            flag, quality, code, start, length = np.fromiter(fields, np.int64).reshape(-1, 5).T
            if not len(flag):
                break
            paired = flag & _PAIRED > 0
            keep = (flag & unwanted == 0) & (quality >= min_mapq) & (length > 0) & (code >= 0) & (start >= 0)
            keep &= ~paired | (flag & (_PROPER | _FIRST) == _PROPER | _FIRST)
            n_kept += keep.sum()
            n_improper += (flag & (unwanted | _PAIRED | _PROPER | _FIRST) == _PAIRED | _FIRST).sum()
            direction = np.where(paired, 0, np.where(flag & _REVERSE, -1, 1)).astype(np.int8)
            yield from by_chrom(bam.references, code[keep], start[keep], (start + length)[keep], direction[keep])
    if n_improper > n_kept:
        warn(
            f"{path}: {n_improper:,} pairs are not marked as proper and were dropped, leaving {n_kept:,}. Check the "
            "alignment."
        )


def _fields(read: Any) -> tuple[int, int, int, int, int]:
    """Flag, quality, chromosome, start and length: of the read, or of its pair's fragment."""
    flag, start = read.flag, read.reference_start
    if flag & _PAIRED:  # aligners disagree on the length's sign when mates start together
        start, length = min(start, read.next_reference_start), abs(read.template_length)
        return flag, read.mapping_quality, read.reference_id, start, length
    return flag, read.mapping_quality, read.reference_id, start, read.reference_length or 0
