"""Chromosomes and regions: their names, their lengths, and whether files agree on them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from .._bins import Bins, Grid, Regions, require_regions
from .._log import listing
from .._types import Array
from . import _bed
from ._intervals import MOST_BASES
from ._stream import PathLike, decoded, existing

ChromSizes: TypeAlias = Mapping[str, int] | PathLike | None
ChromStyle: TypeAlias = Literal["ucsc", "ensembl"] | None
RegionsLike: TypeAlias = pd.DataFrame | PathLike | None
MOST_BINS = 2**30
_NUMBERED = re.compile(r"(?:chr)?(\d+|[XYZW]|[IVX]+|\d[LR]|MT?)", re.IGNORECASE)


def styled(chrom: str, style: ChromStyle) -> str:
    """A chromosome's name as ``chr1`` and ``chrM``, or as ``1`` and ``MT``. Other contigs keep theirs."""
    if style is None or (match := _NUMBERED.fullmatch(chrom)) is None:
        return chrom
    name = match[1].upper()
    if name in ("M", "MT"):
        return "chrM" if style == "ucsc" else "MT"
    return f"chr{name}" if style == "ucsc" else name


def require_one_style(names: Mapping[str, Iterable[str]]) -> None:
    """Refuse sources, given by their descriptions, that spell one chromosome in two ways."""
    spelling: dict[str, tuple[str, str]] = {}
    for source, chroms in names.items():
        for chrom in chroms:
            other, where = spelling.setdefault(styled(chrom, "ucsc"), (chrom, source))
            if other != chrom:
                raise ValueError(
                    f"{where} has {other!r} where {source} has {chrom!r}. If they are one assembly, "
                    "pass chrom_style='ucsc' or 'ensembl' (--chrom-style)."
                )


def read_sizes(chrom_sizes: ChromSizes) -> dict[str, int]:
    """Lengths from a mapping, or from a chrom.sizes or .fai file."""
    if chrom_sizes is None:
        return {}
    if hasattr(chrom_sizes, "items"):
        pairs, place = [(str(name), str(size)) for name, size in chrom_sizes.items()], "chrom_sizes"
    else:
        pairs, place = _size_lines(existing(chrom_sizes)), str(chrom_sizes)
    if not pairs or len(dict(pairs)) < len(set(pairs)):
        raise ValueError(f"{place} must give each chromosome one length, as in the line 'chr1 248956422'.")
    for name, size in pairs:
        if not size.isdecimal() or not 0 < int(size[:12]) <= MOST_BASES:
            raise ValueError(
                f"{place} gives {name!r} the length {size!r}. Each chromosome needs a whole number from 1 to "
                f"{MOST_BASES:,}."
            )
    return {name: int(size) for name, size in pairs}


def _size_lines(path: Path) -> list[tuple[str, str]]:
    pairs: list[tuple[str, str]] = []
    for line in (
        line for text in _bed.without_remarks(path) for line in decoded(text, path).splitlines() if line.strip()
    ):
        separator = next((sign for sign in "\t;," if sign in line), None)
        name, *rest = (field.strip(' "') for field in line.split(separator))
        size = rest[0] if len(rest) > 3 else " ".join(rest).strip()  # a .fai file has five columns
        if pairs or (size[:1].isdigit() and " " not in name) or _NUMBERED.fullmatch(name):  # else a title or a header
            pairs.append((name, size))
    return pairs


def read_regions(regions: pd.DataFrame | PathLike, style: ChromStyle) -> Regions:
    """Regions from a BED file or a table, in their own order."""
    place = "regions"
    if not isinstance(regions, pd.DataFrame):
        path = existing(regions)
        parts = [
            pd.DataFrame({"chrom": _bed.strings(t[0]), "start": t[1].to_numpy(), "end": t[2].to_numpy()})
            for t in _bed.tables(path, {})
        ]
        if not parts:
            raise ValueError(f"{path} holds no regions. Check the file.")
        regions, place = pd.concat(parts), str(path)
    found = require_regions(regions, "regions=")
    if (bad := (found.start < 0) | (found.end <= found.start) | (found.end > MOST_BASES)).any():
        raise ValueError(
            f"{place} has a region from {found.start[bad][0]} to {found.end[bad][0]}. Each must start before it ends, "
            f"within 0 to {MOST_BASES:,}."
        )
    code, chroms = pd.factorize(np.array([styled(chrom, style) for chrom in found.chroms], dtype=object)[found.code])
    return Regions(tuple(chroms), code, found.start, found.end)


def natural(chrom: str) -> list[Any]:
    """A sort key that puts chr2 before chr10."""
    return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", chrom)]


class Found(NamedTuple):
    """What reading a file showed: how far it reaches on each chosen chromosome, and every chromosome that it names."""

    extents: dict[str, int]
    seen: set[str]


@dataclass(frozen=True)
class Layout:
    """Where signal is to be gathered: bins of ``bin_size`` or else ``regions``, on the chosen chromosomes.

    ``sizes`` holds the lengths that are known before the files are read.
    """

    bin_size: int
    regions: Regions | None
    chroms: tuple[str, ...] | None
    sizes: Mapping[str, int]
    style: ChromStyle
    is_complete: bool  # the user gave the lengths, so other contigs are not wanted
    blacklist: Regions | None

    @classmethod
    def of(
        cls,
        bin_size: int | None,
        regions: RegionsLike,
        chroms: str | Sequence[str] | None,
        chrom_sizes: ChromSizes,
        style: ChromStyle,
        blacklist: RegionsLike,
        headers: Mapping[Path, Mapping[str, int]],
    ) -> Layout:
        """Check the readers' shared arguments against each other and against the files' ``headers``."""
        if (bin_size is None) == (regions is None):
            raise ValueError("Give either bin_size=, such as 200, or regions=, a BED file; not both.")
        if bin_size is not None and (not isinstance(bin_size, int | np.integer) or not 1 <= bin_size <= MOST_BASES):
            raise ValueError(f"bin_size must be a whole number of bases from 1 up, not {bin_size!r}.")
        if style not in (None, "ucsc", "ensembl"):
            raise ValueError(f"chrom_style must be 'ucsc', 'ensembl' or None, not {style!r}.")
        given = read_sizes(chrom_sizes)
        sizes: dict[str, int] = {}
        giver: dict[str, str] = {}
        for source, lengths in {
            "chrom_sizes": given,
            **{str(path): lengths for path, lengths in headers.items()},
        }.items():
            for name, size in lengths.items():
                name = styled(name, style)
                if sizes.setdefault(name, size) != size:
                    raise ValueError(
                        f"{name} is {sizes[name]:,} bp in {giver[name]} but {size:,} bp in {source}, so these are "
                        "different assemblies. Align all files to one."
                    )
                giver.setdefault(name, source)
        if given:
            sizes = {name: size for name, size in sizes.items() if giver[name] == "chrom_sizes"}
        chosen = (
            None
            if chroms is None
            else tuple(styled(str(c), style) for c in ([chroms] if isinstance(chroms, str) else chroms))
        )
        where, masked = (None if r is None else read_regions(r, style) for r in (regions, blacklist))
        layout = cls(int(bin_size or 0), where, chosen, sizes, style, bool(given), masked)
        require_one_style(
            layout.named() | {str(path): [styled(c, style) for c in lengths] for path, lengths in headers.items()}
        )
        return layout

    def named(self) -> dict[str, Iterable[str]]:
        """The chromosomes that each argument names."""
        lists = {
            "regions": self.regions and self.regions.chroms,
            "the blacklist": self.blacklist and self.blacklist.chroms,
            "chroms": self.chroms,
        }
        return {"chrom_sizes": self.sizes if self.is_complete else ()} | {
            key: names for key, names in lists.items() if names
        }

    def joined(self, findings: Sequence[tuple[Path, Found]]) -> dict[str, int]:
        """Check that the files name their chromosomes alike, and return how far any reaches on each."""
        require_one_style(self.named() | {str(path): found.seen for path, found in findings})
        extents: dict[str, int] = {}
        for _, found in findings:
            extents |= {chrom: max(end, extents.get(chrom, 0)) for chrom, end in found.extents.items()}
        return extents

    def wants(self, chrom: str) -> bool:
        """Whether a chromosome, in the chosen style, is to be read."""
        if self.chroms is not None and chrom not in self.chroms:
            return False
        return chrom in self.regions.chroms if self.regions is not None else chrom in self.sizes or not self.is_complete

    def bins(self, extents: Mapping[str, int]) -> Bins:
        """The columns, given how far the files reach on each chromosome. Unknown lengths end there."""
        if self.chroms is not None and (absent := [c for c in self.chroms if c not in self.sizes and c not in extents]):
            raise ValueError(f"No file has the chromosomes {listing(absent)}. Correct chroms=.")
        if self.regions is not None:
            return self.regions.window(
                np.flatnonzero(np.array([*map(self.wants, self.regions.chroms)])[self.regions.code])
            )
        sizes = {**extents, **self.sizes}
        order = self.chroms or (self.sizes if self.is_complete else sorted(sizes, key=natural))
        grid = Grid({chrom: sizes[chrom] for chrom in order if self.wants(chrom)}, self.bin_size)
        if len(grid) > MOST_BINS:
            raise ValueError(
                f"{len(grid):,} bins are over the limit of {MOST_BINS:,}. Use a larger bin_size, or choose chroms."
            )
        return grid

    def blacklisted(self, chrom: str, start: Array, end: Array) -> Array:
        """Which of a chromosome's bins overlap the blacklist."""
        if self.blacklist is None or chrom not in self.blacklist.chroms:
            return np.zeros(len(start), bool)
        listed = self.blacklist.window(self.blacklist.columns_of(chrom))
        return np.asarray(
            np.searchsorted(listed.start, end) > np.searchsorted(np.sort(listed.end), start, side="right")
        )


def sizes_entry(sizes: Mapping[str, int]) -> dict[str, Array]:
    """Lengths for ``uns["chrom_sizes"]``. Contigs' names cannot be keys there."""
    return {"chrom": np.array([*sizes], dtype=object), "size": np.array([*sizes.values()], np.int64)}
