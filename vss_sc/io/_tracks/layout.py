"""The bins or regions that files are read onto, and whether the files agree on the genome."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..._data.bins import WIDTH_COLUMNS, Bins, Grid, Regions, require_regions
from ..._utils.log import listing, warn
from ..._utils.types import Array
from .._formats import bed
from .._formats.chroms import ChromSizes, ChromStyle, natural, past_the_end, read_sizes, require_one_style, styled
from .._formats.intervals import MOST_BASES
from .._formats.stream import PathLike, existing
from .._formats.tables import PLACE, coordinates, has_columns, plain_name, read_table

type RegionsLike = pd.DataFrame | PathLike | None
MOST_BINS = 2**30


def read_regions(regions: pd.DataFrame | PathLike, style: ChromStyle) -> Regions:
    """Regions from a BED file or a table, in their own order."""
    place = "regions"
    if not isinstance(regions, pd.DataFrame):
        path = existing(regions)
        has_widths = any(has_columns(path, (*PLACE, width)) for width in WIDTH_COLUMNS)  # as peaks.xls and GRanges do
        regions = coordinates(read_table(path, PLACE), path) if has_widths else bed.read_frame(path)
        if regions.empty:
            raise ValueError(f"{path} holds no regions. Check the file.")
        place = str(path)
    elif "chrom" not in regions and {*PLACE} <= {*map(plain_name, regions.columns)}:
        regions = coordinates(regions.rename(columns=plain_name), place)
    found = require_regions(regions, "regions=")
    if (bad := (found.start < 0) | (found.end <= found.start) | (found.end > MOST_BASES)).any():
        raise ValueError(
            f"{place} has a region from {found.start[bad][0]} to {found.end[bad][0]}. Each must start before it ends, "
            f"within 0 to {MOST_BASES:,}."
        )
    code, chroms = pd.factorize(np.array([styled(chrom, style) for chrom in found.chroms], dtype=object)[found.code])
    return Regions(tuple(chroms), code, found.start, found.end)


def _agreed_sizes(sources: Mapping[str, Mapping[str, int]], style: ChromStyle) -> dict[str, int]:
    """The lengths that any source gives, none of which may contradict another."""
    sizes: dict[str, int] = {}
    giver: dict[str, str] = {}
    for source, lengths in sources.items():
        for name, size in lengths.items():
            name = styled(name, style)
            if sizes.setdefault(name, size) != size:
                raise ValueError(
                    f"{name} is {sizes[name]:,} bp in {giver[name]} but {size:,} bp in {source}, so these are "
                    "different assemblies. Align all files to one; or if a bigWig was written without the true "
                    "lengths, write it again with chrom_sizes=."
                )
            giver.setdefault(name, source)
    return sizes


def _check_within(regions: Regions | None, place: str, sizes: Mapping[str, int]) -> None:
    """Refuse regions that begin past a chromosome's end. One that was widened may well hang over it."""
    if regions is None:
        return
    size = np.array([sizes.get(chrom, MOST_BASES) for chrom in regions.chroms])[regions.code]
    for i in np.flatnonzero(regions.start >= size)[:1]:
        raise past_the_end(place, regions.chroms[regions.code[i]], regions.start[i], size[i])


class Found(NamedTuple):
    """What a file showed: its reach on each chosen chromosome, the chromosomes it names, and its spike-in reads."""

    extents: dict[str, int]
    seen: set[str]
    n_spike_in: int = 0


@dataclass(frozen=True)
class Layout:
    """Where signal is to be gathered: bins of ``bin_size`` or else ``regions``, on the chosen chromosomes.

    ``sizes`` holds the lengths that are known before the files are read.
    """

    bin_size: int
    regions: Regions | None
    chroms: dict[str, None] | None  # in order, and quick to search
    sizes: Mapping[str, int]
    style: ChromStyle
    is_complete: bool  # the user gave the lengths, so other contigs are not wanted
    blacklist: Regions | None
    spike_in_prefix: str | None

    @classmethod
    def of(
        cls,
        bin_size: int | None,
        regions: RegionsLike,
        chroms: str | Sequence[str] | None,
        chrom_sizes: ChromSizes,
        chrom_style: ChromStyle,
        blacklist: RegionsLike,
        headers: Mapping[Path, Mapping[str, int]],
        spike_in_prefix: str | None = None,
    ) -> Layout:
        """Check the readers' shared arguments against each other and against the files' ``headers``."""
        if (bin_size is None) == (regions is None):
            raise ValueError(
                "Give either bin_size (--bin-size), such as 200, or a BED file as regions (--regions), but not both."
            )
        if bin_size is not None and (not isinstance(bin_size, int | np.integer) or not 1 <= bin_size <= MOST_BASES):
            raise ValueError(f"bin_size (--bin-size) must be a whole number of bases from 1 up, not {bin_size!r}.")
        if chrom_style not in (None, "ucsc", "ensembl"):
            raise ValueError(f"chrom_style must be 'ucsc', 'ensembl' or None, not {chrom_style!r}.")
        given = read_sizes(chrom_sizes)
        sizes = _agreed_sizes({"chrom_sizes": given} | {str(path): own for path, own in headers.items()}, chrom_style)
        if given:
            sizes = {name: sizes[name] for name in (styled(name, chrom_style) for name in given)}
        chroms = [chroms] if isinstance(chroms, str) else chroms
        chosen = None if chroms is None else dict.fromkeys(styled(str(chrom), chrom_style) for chrom in chroms)
        where, masked = (None if r is None else read_regions(r, chrom_style) for r in (regions, blacklist))
        layout = cls(int(bin_size or 0), where, chosen, sizes, chrom_style, bool(given), masked, spike_in_prefix)
        in_headers = {str(path): [styled(chrom, chrom_style) for chrom in own] for path, own in headers.items()}
        require_one_style(layout.named() | in_headers)
        _check_within(where, "regions", sizes)
        _check_within(masked, "The blacklist", sizes)
        return layout

    def named(self) -> dict[str, Iterable[str]]:
        """The chromosomes that each argument names."""
        lists = {
            "chrom_sizes": self.is_complete and self.sizes,
            "regions": self.regions and self.regions.chroms,
            "the blacklist": self.blacklist and self.blacklist.chroms,
            "chroms": self.chroms,
        }
        return {key: names for key, names in lists.items() if names}

    def joined(self, findings: Sequence[tuple[Path, Found]]) -> dict[str, int]:
        """Check that the files name their chromosomes alike, and return how far any reaches on each."""
        require_one_style(self.named() | {str(path): found.seen for path, found in findings})
        self._report_unknown({*self.sizes, *(chrom for _, found in findings for chrom in found.seen)})
        extents: dict[str, int] = {}
        for _, found in findings:
            extents |= {chrom: max(end, extents.get(chrom, 0)) for chrom, end in found.extents.items()}
        return extents

    def _report_unknown(self, known: set[str]) -> None:
        if self.regions is not None and (
            unknown := [c for c in self.regions.chroms if c not in known and self.wants(c)]
        ):
            warn(f"No file has the chromosomes {listing(unknown)}, so their regions have no data. Check their names.")
        if self.blacklist is not None and known and known.isdisjoint(self.blacklist.chroms):
            raise ValueError(
                f"The blacklist masks nothing: it has {listing(self.blacklist.chroms, 3)}, and the files have "
                f"{listing(sorted(known), 3)}. Use one for their assembly, or leave it out."
            )

    def is_spike_in(self, chrom: str) -> bool:
        """Whether a chromosome is the spike-in's, whose reads are only counted."""
        return self.spike_in_prefix is not None and chrom.startswith(self.spike_in_prefix)

    def wants(self, chrom: str) -> bool:
        """Whether a chromosome, in the chosen style, is to be binned."""
        if self.is_spike_in(chrom) or (self.chroms is not None and chrom not in self.chroms):
            return False
        return (
            chrom in self.regions.code_of if self.regions is not None else chrom in self.sizes or not self.is_complete
        )

    def bins(self, extents: Mapping[str, int]) -> Bins:
        """The columns, given how far the files reach on each chromosome. Unknown lengths end there."""
        if self.chroms is not None and (absent := [c for c in self.chroms if c not in self.sizes and c not in extents]):
            raise ValueError(f"No file has the chromosomes {listing(absent)}. Correct chroms (--chroms).")
        if self.regions is not None:
            wanted = np.array([*map(self.wants, self.regions.chroms)])
            return self.regions.window(np.flatnonzero(wanted[self.regions.code]))
        sizes = {**extents, **self.sizes}
        order = self.chroms or (self.sizes if self.is_complete else sorted(sizes, key=natural))
        grid = Grid({chrom: sizes[chrom] for chrom in order if self.wants(chrom)}, self.bin_size)
        if len(grid) > MOST_BINS:
            raise ValueError(
                f"{len(grid):,} bins are over the limit of {MOST_BINS:,}. Use a larger bin_size (--bin-size), or "
                "choose some chromosomes with chroms (--chroms)."
            )
        return grid


def overlapping(listed: Regions | None, chrom: str, bins: Regions) -> Array:
    """Which of a chromosome's bins overlap a listed region."""
    if listed is None or chrom not in listed.code_of:
        return np.zeros(len(bins), bool)
    here = listed.window(listed.columns_of(chrom))
    begun, ended = np.searchsorted(here.start, bins.end), np.searchsorted(np.sort(here.end), bins.start, side="right")
    return np.asarray(begun > ended)
