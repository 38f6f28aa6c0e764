"""One file of signal or reads, binned."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd

from ..._data.bins import Regions
from ..._utils.atomic import missing_beside
from ..._utils.log import listing
from ..._utils.types import Array, Signal
from .._formats import bam, bed, wig
from .._formats import bigwig as _bigwig
from .._formats.chroms import ChromSizes, ChromStyle, styled
from .._formats.intervals import MOST_BASES, Intervals
from .._formats.stream import FRAGMENTS, PathLike, format_of, stem_of
from .binner import Binner
from .layout import Found, Layout, RegionsLike, read_regions

type ReadCount = Literal["midpoint", "overlap", "coverage"]
type Duplicates = Literal["flagged", "position", "keep"]
_BIGWIG = (".bw", ".bigwig")
_SIGNAL_TEXT = {
    ".bedgraph": bed.read_bedgraph,
    ".bdg": bed.read_bedgraph,
    ".bg": bed.read_bedgraph,
    ".wig": wig.read_wig,
}
_READ_TEXT = {".bed": bed.read_bed, ".tagalign": bed.read_bed, ".bedpe": bed.read_bedpe, FRAGMENTS: bed.read_spans}
_STARTS_READ, _FEWEST_STARTS = 1000, 20  # 20 starts share a larger divisor by chance once in a million times
SIGNAL_SUFFIXES = (*_BIGWIG, *_SIGNAL_TEXT)
SUFFIXES = (*SIGNAL_SUFFIXES, *_READ_TEXT, ".bam")
# As ENCODE's pipelines, Roadmap and MACS name their tracks. Each is matched as whole words.
_NAMED_SIGNALS = {
    "fold": r"(?i:fc signal|fold ?(change|enrich(ment)?))|FE$",
    "pvalue": r"(?i:[pq] ?val(ue)?s?|[pq]pois)",
}
_NAMED_UNCLEARLY = r"ENCFF\d{3}[A-Z]{3}|F[CE]"  # ENCODE's portal names every kind alike; FC may be frontal cortex


def signal_by_name(path: Path) -> str:
    """What a file of signal holds. Its values cannot tell: a fold enrichment looks like coverage scaled to 1."""
    words = re.sub(r"[\W_]+", " ", stem_of(path))
    kinds = [kind for kind, pattern in _NAMED_SIGNALS.items() if re.search(rf"\b({pattern})\b", words)]
    if len(kinds) > 1 or (not kinds and re.search(rf"\b({_NAMED_UNCLEARLY})\b", words)):
        raise ValueError(
            f"By its name, {path} may hold coverage, which is scaled by depth, or fold enrichment or p-values, which "
            "are not. Pass signal='coverage', 'fold' or 'pvalue' (--signal), or fill in a sheet's signal column."
        )
    return kinds[0] if kinds else "coverage"


@dataclass(frozen=True, eq=False)
class Reading:
    """The options of :func:`read_tracks`."""

    bin_size: int | None = None
    regions: RegionsLike = None
    experiment: str | Sequence[str] | None = None
    signal: Signal | None = None
    count: ReadCount = "midpoint"
    fragment_length: int | None = None
    min_mapq: int = 0
    duplicates: Duplicates = "flagged"
    chroms: str | Sequence[str] | None = None
    chrom_sizes: ChromSizes = None
    chrom_style: ChromStyle = None
    blacklist: RegionsLike = None
    sheet: PathLike | pd.DataFrame | None = None
    spike_in_prefix: str | None = None

    def __post_init__(self) -> None:
        for option, kind in {"signal": Signal, "count": ReadCount, "duplicates": Duplicates}.items():
            if (value := getattr(self, option)) not in (*get_args(kind.__value__), getattr(Reading, option)):
                raise ValueError(f"{option} must be one of {listing(get_args(kind.__value__))}, not {value!r}.")
        if self.spike_in_prefix is not None and not (isinstance(self.spike_in_prefix, str) and self.spike_in_prefix):
            raise ValueError(f"spike_in_prefix must be text such as 'dm6_', not {self.spike_in_prefix!r}.")

    @property
    def where(self) -> dict[str, Any]:
        """Those that lay out the bins."""
        names = "bin_size", "regions", "chroms", "chrom_sizes", "chrom_style", "blacklist", "spike_in_prefix"
        return {name: getattr(self, name) for name in names}


@dataclass(frozen=True)
class TrackFile:
    """A file, whose extension gives its format. Single reads are extended to ``fragment_length``, unless that is 0."""

    path: Path
    fragment_length: int
    options: Reading
    is_control: bool = False

    def __post_init__(self) -> None:
        if self._format in (".sam", ".cram"):
            raise ValueError(f"{self.path} must be converted to BAM first, as with samtools view -b.")
        if self._format not in SUFFIXES:
            raise ValueError(
                f"The format of {self.path} is not known from its name. Use one of {listing(SUFFIXES, 99)}; text may "
                "be gzipped."
            )
        if self.options.spike_in_prefix and not self.holds_reads:
            raise ValueError(
                f"{self.path} holds signal, so its spike-in reads cannot be counted. Give the BAM files, or put the "
                "counts in a column of the sheet and pass that as size_factors (--size-factors)."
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
    def sum_type(self) -> np.dtype[Any]:
        return np.dtype(np.float64 if self.by_base else np.int32)

    @property
    def signal(self) -> str:
        if not self.holds_reads:
            return signal_by_name(self.path)
        return "counts" if self.options.count == "midpoint" else "coverage"

    def missing(self, style: ChromStyle) -> Regions | None:
        """The gaps that are not zeros, if the file was written with a list of them."""
        return read_regions(path, style) if (path := missing_beside(self.path)).is_file() else None

    def sizes(self) -> dict[str, int]:
        """The chromosomes' lengths, if the format has them."""
        if self._format in _BIGWIG:
            return _bigwig.bigwig_sizes(self.path)
        return bam.bam_sizes(self.path) if self._format == ".bam" else {}

    def own_bin_size(self) -> int | None:
        """The width of the bins in which a file of signal was made, if the starts of its records show any."""
        if self._format in _BIGWIG:
            starts = _bigwig.first_starts(self.path, _STARTS_READ)
        else:
            batches = (batch.start.tolist() for batch in _SIGNAL_TEXT[self._format](self.path))
            starts = np.fromiter(islice(chain.from_iterable(batches), _STARTS_READ), np.int64)
        step = int(np.gcd.reduce(starts)) if len(starts) >= _FEWEST_STARTS else 1
        return step if step > 1 else None

    def read(self, layout: Layout, keep: Callable[[str, Array], None]) -> Found:
        """Pass each chromosome's sums, as one row, to ``keep``."""
        if self._format in _BIGWIG:
            return self._read_bigwig(layout, keep)
        binner = Binner(layout, self.sum_type)
        if self.holds_reads:
            for reads in self._reads(binner):
                is_spike_in = layout.is_spike_in(reads.chrom)
                binner.add_reads(reads if is_spike_in else self._extended(reads), self.options.count)
        else:
            self._add_signal(binner)
        while binner.sums:
            keep(*binner.sums.popitem())
        return Found(binner.extents, binner.seen, binner.n_spike_in)

    def _reads(self, binner: Binner) -> Iterator[Intervals]:
        options = self.options

        def add_blocks(batches: Iterable[Intervals]) -> None:
            for blocks in binner.wanted(batches, self.path, is_signal=False):
                binner.add_reads(blocks, options.count, since=blocks.value)

        if self._format == ".bam":
            midpoints = options.count == "midpoint"
            batches = bam.read_bam(self.path, options.min_mapq, options.duplicates, add_blocks, midpoints=midpoints)
        else:
            batches = _READ_TEXT[self._format](self.path)
        batches = binner.wanted(batches, self.path, is_signal=False)
        return _distinct(batches) if self.options.duplicates == "position" else batches

    def _extended(self, reads: Intervals) -> Intervals:
        if not (length := self.fragment_length):
            return reads
        chrom, start, end, direction = reads
        if self.is_control and self.options.count == "coverage" and (whole := direction == 0).any():
            # MACS takes each end of a control's fragment for a read.
            start, end = np.append(start, start[whole]), np.append(end, end[whole])
            direction = np.append(np.where(whole, 1, direction), np.full(whole.sum(), -1))
        if self.is_control:  # as in MACS: a control's reads show the background about them, so they are centred
            start, end = (edge - direction.astype(np.int64) * (length // 2) for edge in (start, end))
        start, end = np.where(direction < 0, end - length, start), np.where(direction > 0, start + length, end)
        return Intervals(chrom, start, end, direction)

    def _add_signal(self, binner: Binner) -> None:
        def batches() -> Iterator[Intervals]:
            return binner.wanted(_SIGNAL_TEXT[self._format](self.path), self.path, is_signal=True)

        smallest, largest, unsorted = 0.0, 0.0, set()
        for signal in batches():
            smallest = np.fmin.reduce(signal.value, initial=smallest)
            largest = np.fmax.reduce(signal.value, initial=largest)
            self._check_range(smallest, largest)
            self._check_apart(signal)
            if signal.start.min() < binner.extents.get(signal.chrom, 0):
                unsorted.add(signal.chrom)
            binner.add_signal(signal._replace(value=np.abs(signal.value)))
        if unsorted:  # only then can one batch overlap another, and a chromosome need to be held whole
            for signal in _by_whole_chrom(batch for batch in batches() if batch.chrom in unsorted):
                self._check_apart(signal)

    def _check_apart(self, signal: Intervals) -> None:
        order = np.argsort(signal.start, kind="stable")
        start, end = signal.start[order[1:]], signal.end[order[:-1]]
        if (overlap := start < end).any():
            raise ValueError(
                f"{self.path} gives two values to {signal.chrom}:{start[overlap][0]:,}. Remove overlapping or "
                "repeated lines; if it holds several tracks, save each in a file of its own."
            )

    def _check_range(self, smallest: float, largest: float) -> None:
        """A file with no positive value is a minus strand, negated for display, and is read without its sign."""
        if smallest < 0 < largest:
            raise ValueError(
                f"{self.path} holds both positive and negative signal (down to {smallest:.4g}), as log ratios and "
                "subtracted tracks do. Use read counts, coverage, fold enrichment or −log10 p-values, with a file "
                "for each strand."
            )
        if (largest := max(largest, -smallest)) > np.finfo(np.float32).max:
            raise ValueError(f"{self.path} holds the value {largest:.4g}, which no signal reaches. Remove it.")

    def _read_bigwig(self, layout: Layout, keep: Callable[[str, Array], None]) -> Found:
        found = Found({}, set())
        library, summary = _bigwig.library, _bigwig.summary_of(self.path)
        self._check_range(summary.smallest, round(summary.largest, 99))  # libBigWig's is never under 1e-308
        with _bigwig.opened(self.path) as bigwig:
            for reader, name, size in library.chromosomes(bigwig, self.path):
                found.seen.add(chrom := styled(name, layout.style))
                if not layout.wants(chrom):
                    continue
                if layout.regions is None:
                    sums = library.grid_sums(reader, name, size, layout.bin_size)
                else:
                    regions = layout.regions.window(layout.regions.columns_of(chrom))
                    sums = library.region_sums(reader, name, size, regions.start, regions.end)
                if summary.smallest < 0:  # libBigWig's maximum may also miss the first value
                    self._check_range(summary.smallest, np.fmax.reduce(sums))
                if sums.any() or library.has_records(reader, name, size):
                    found.extents[chrom] = size
                    keep(chrom, np.abs(sums, out=sums))
        return found


def _by_whole_chrom(batches: Iterable[Intervals]) -> Iterator[Intervals]:
    gathered: dict[str, list[Intervals]] = {}
    for batch in batches:
        gathered.setdefault(batch.chrom, []).append(batch)
    for chrom, parts in gathered.items():
        yield Intervals(chrom, *(np.concatenate([part[i] for part in parts]) for i in (1, 2, 3)))


def _distinct(batches: Iterable[Intervals]) -> Iterator[Intervals]:
    """One read for each 5′ end and strand, and one fragment for each pair of ends."""
    for chrom, start, end, direction in _by_whole_chrom(batches):
        left = np.where(direction < 0, MOST_BASES, start).astype(np.uint64)
        right = np.where(direction > 0, 0, end).astype(np.uint64)
        first = np.unique(left << np.uint64(32) | right, return_index=True)[1]
        yield Intervals(chrom, start[first], end[first], direction[first])
