"""Alignments, through pysam. No index is needed."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np

from .._types import Array
from ._intervals import Intervals, by_chrom, report_dropped_pairs

_PAIRED, _PROPER, _UNMAPPED, _REVERSE, _FIRST = 0x1, 0x2, 0x4, 0x10, 0x40
_SECONDARY, _FAILED, _DUPLICATE, _SUPPLEMENTARY = 0x100, 0x200, 0x400, 0x800
_BATCH, _HANDFUL = 2**17, 256  # so few reads at a time do not set off the garbage collector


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
        n_kept = n_improper = 0
        for flag, quality, code, start, length in _batches(bam.fetch(until_eof=True), with_quality=min_mapq > 0):
            paired = flag & _PAIRED > 0
            keep = (flag & unwanted == 0) & (quality >= min_mapq) & (length > 0) & (code >= 0) & (start >= 0)
            keep &= ~paired | (flag & (_PROPER | _FIRST) == _PROPER | _FIRST)
            n_kept += keep.sum()
            n_improper += (~keep & (quality >= min_mapq) & (flag & (unwanted | _FIRST) == _FIRST)).sum()
            direction = np.where(paired, 0, np.where(flag & _REVERSE, -1, 1)).astype(np.int8)
            yield from by_chrom(bam.references, code[keep], start[keep], (start + length)[keep], direction[keep])
    report_dropped_pairs(path, n_improper, n_kept, "are not marked as proper, or have no length,")


def _batches(reads: Iterator[Any], *, with_quality: bool) -> Iterator[Array]:
    """Rows of flag, quality, chromosome, start and length: of each read, or of its pair's fragment."""
    handfuls = map(partial(_fields, with_quality=with_quality), iter(lambda: list(islice(reads, _HANDFUL)), []))
    while parts := list(islice(handfuls, _BATCH // _HANDFUL)):
        yield np.hstack(parts)


def _fields(reads: list[Any], *, with_quality: bool) -> Array:
    """Each attribute costs a call for each read, so only those that are needed are asked for."""
    fields = np.zeros((5, len(reads)), np.int64)
    flag, quality, code, start, length = fields
    flag[:], code[:], start[:] = (_each(name, reads) for name in ("flag", "reference_id", "reference_start"))
    if with_quality:
        quality[:] = _each("mapping_quality", reads)
    if not (paired := flag & _PAIRED).all():
        length[:] = np.fromiter([read.reference_length or 0 for read in reads], np.int64)
    if paired.any():
        first = np.flatnonzero(paired * (flag & _FIRST))
        mates = [reads[i] for i in first.tolist()]
        start[first] = np.minimum(start[first], _each("next_reference_start", mates))
        length[first] = np.abs(_each("template_length", mates))  # its sign is in doubt when mates start together
    return fields


def _each(attribute: str, reads: list[Any]) -> Array:
    return np.fromiter(map(attrgetter(attribute), reads), np.int64, len(reads))
