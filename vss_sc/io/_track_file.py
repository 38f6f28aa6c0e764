"""One file of signal or reads, binned."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeAlias, get_args

import numpy as np

from .._log import listing
from .._types import Array
from . import _bam, _bed, _bigwig, _wig
from ._binner import Binner
from ._chroms import styled
from ._intervals import MOST_BASES, Intervals
from ._layout import Found, Layout
from ._stream import suffix_of

ReadCount: TypeAlias = Literal["midpoint", "overlap", "coverage"]
Duplicates: TypeAlias = Literal["flagged", "position", "keep"]
_BIGWIG = (".bw", ".bigwig")
_SIGNAL_TEXT = {
    ".bedgraph": _bed.read_bedgraph,
    ".bdg": _bed.read_bedgraph,
    ".bg": _bed.read_bedgraph,
    ".wig": _wig.read_wig,
}
FRAGMENTS = "fragments.tsv"
_READ_TEXT = {".bed": _bed.read_bed, ".tagalign": _bed.read_bed, ".bedpe": _bed.read_bedpe, FRAGMENTS: _bed.read_spans}
SUFFIXES = (*_BIGWIG, *_SIGNAL_TEXT, *_READ_TEXT, ".bam")


def format_of(path: Path) -> str:
    """The extension that stands for a file's format. 10x's fragments are known by that word in a .tsv's name."""
    suffix = suffix_of(path)
    return FRAGMENTS if suffix == ".tsv" and "fragments" in path.name.lower() else suffix


@dataclass(frozen=True)
class ReadOptions:
    """How reads are filtered and counted."""

    count: ReadCount = "midpoint"
    min_mapq: int = 0
    duplicates: Duplicates = "flagged"

    def __post_init__(self) -> None:
        for option, choices in (("count", get_args(ReadCount)), ("duplicates", get_args(Duplicates))):
            if getattr(self, option) not in choices:
                raise ValueError(f"{option} must be one of {listing(choices)}, not {getattr(self, option)!r}.")


@dataclass(frozen=True)
class TrackFile:
    """A file, whose extension gives its format. Single reads are extended to ``fragment_length``, unless that is 0."""

    path: Path
    fragment_length: int
    options: ReadOptions
    is_control: bool = False

    def __post_init__(self) -> None:
        if self._format in (".sam", ".cram"):
            raise ValueError(f"{self.path} must be converted to BAM first, as with samtools view -b.")
        if self._format not in SUFFIXES:
            raise ValueError(
                f"The format of {self.path} is not known from its name. Use one of {listing(SUFFIXES, 99)}; text may "
                "be gzipped."
            )

    @property
    def _format(self) -> str:
        return format_of(self.path)

    @property
    def holds_reads(self) -> bool:
        return self._format in (*_READ_TEXT, ".bam")

    @property
    def by_base(self) -> bool:
        """Whether sums are over bases, and so are to be divided by a bin's width."""
        return not self.holds_reads or self.options.count == "coverage"

    @property
    def signal(self) -> str:
        return "counts" if self.holds_reads and self.options.count == "midpoint" else "coverage"

    def sizes(self) -> dict[str, int]:
        """The chromosomes' lengths, if the format has them."""
        if self._format in _BIGWIG:
            return _bigwig.bigwig_sizes(self.path)
        return _bam.bam_sizes(self.path) if self._format == ".bam" else {}

    def read(self, layout: Layout, keep: Callable[[str, Array], None]) -> Found:
        """Pass each chromosome's sums, as one row, to ``keep``."""
        if self._format in _BIGWIG:
            return self._read_bigwig(layout, keep)
        binner = Binner(layout, np.float64 if self.by_base else np.int32)
        if self.holds_reads:
            for reads in self._reads(binner):
                binner.add_reads(self._extended(reads), self.options.count)
        else:
            last_end: dict[str, tuple[int, int]] = {}
            for signal in binner.wanted(_SIGNAL_TEXT[self._format](self.path), self.path, is_signal=True):
                self._check_signal(signal, last_end)
                binner.add_signal(signal)
        while binner.sums:
            keep(*binner.sums.popitem())
        return Found(binner.extents, binner.seen)

    def _reads(self, binner: Binner) -> Iterator[Intervals]:
        if self._format == ".bam":
            batches = _bam.read_bam(self.path, self.options.min_mapq, keep_duplicates=self.options.duplicates == "keep")
        else:
            batches = _READ_TEXT[self._format](self.path)
        batches = binner.wanted(batches, self.path, is_signal=False)
        return _distinct(batches) if self.options.duplicates == "position" else batches

    def _extended(self, reads: Intervals) -> Intervals:
        if not (length := self.fragment_length):
            return reads
        _, start, end, direction = reads
        if self.is_control:  # as in MACS: a control's reads show the background about them, so they are centred
            start, end = (edge - direction.astype(np.int64) * (length // 2) for edge in (start, end))
        return reads._replace(
            start=np.where(direction < 0, end - length, start), end=np.where(direction > 0, start + length, end)
        )

    def _check_signal(self, signal: Intervals, last: dict[str, tuple[int, int]]) -> None:
        self._check_range(np.fmin.reduce(signal.value), np.fmax.reduce(signal.value))
        last_start, last_end = last.get(signal.chrom, (-1, -1))
        start, end = np.append(last_start, signal.start), np.append(last_end, signal.end)
        last[signal.chrom] = start[-1], end[-1]
        order = np.argsort(start, kind="stable")
        if (overlap := start[order[1:]] < end[order[:-1]]).any():
            raise ValueError(
                f"{self.path} gives two values to {signal.chrom}:{start[order[1:]][overlap][0]:,}. Remove overlapping "
                "or repeated lines."
            )

    def _check_range(self, smallest: float, largest: float) -> None:
        if smallest < 0:
            raise ValueError(
                f"{self.path} holds negative signal (down to {smallest:.4g}), as log ratios and subtracted tracks do. "
                "Use read counts, coverage, fold enrichment or −log10 p-values."
            )
        if largest > np.finfo(np.float32).max:
            raise ValueError(f"{self.path} holds the value {largest:.4g}, which no signal reaches. Remove it.")

    def _read_bigwig(self, layout: Layout, keep: Callable[[str, Array], None]) -> Found:
        found = Found({}, set())
        with _bigwig.opened(self.path) as bigwig:
            summary = bigwig.info()["summary"]
            self._check_range(summary["min"], summary["max"])
            for name, size in bigwig.chroms().items():
                found.seen.add(chrom := styled(name, layout.style))
                if not layout.wants(chrom) or next(bigwig.records(name), None) is None:
                    continue
                found.extents[chrom] = size
                if layout.regions is None:
                    sums = _bigwig.grid_sums(bigwig, name, size, layout.bin_size)
                else:
                    regions = layout.regions.window(layout.regions.columns_of(chrom))
                    sums = _bigwig.region_sums(bigwig, name, size, regions.start, regions.end)
                keep(chrom, sums[None])
        return found


def _distinct(batches: Iterable[Intervals]) -> Iterator[Intervals]:
    """One read for each 5′ end and strand, and one fragment for each pair of ends."""
    gathered: dict[str, list[Intervals]] = {}
    for batch in batches:
        gathered.setdefault(batch.chrom, []).append(batch)
    for chrom, parts in gathered.items():
        start, end, direction = (np.concatenate([part[i] for part in parts]) for i in (1, 2, 3))
        left = np.where(direction < 0, MOST_BASES, start).astype(np.uint64)
        right = np.where(direction > 0, 0, end).astype(np.uint64)
        first = np.unique(left << np.uint64(32) | right, return_index=True)[1]
        yield Intervals(chrom, start[first], end[first], direction[first])
