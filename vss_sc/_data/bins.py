"""Where the columns lie on the genome. Coordinates are 0-based and half-open."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from .._blocks import in_threads
from .._utils.types import Array

_NAMES_PER_TASK = 2**18
_BINS_TO_TELL_BY = 10_000
WIDTH_COLUMNS = ("width", "length")  # as GRanges and MACS name them
_MITOCHONDRIAL = {"chrm", "chrmt", "m", "mt", "mito", "mtdna", "mitochondrion_genome", "nc_012920.1"}
# Greedy on the left, so that contigs such as HLA-A*01:01 keep their own colons and dashes.
_BIN_NAME = r"^(?P<chrom>.+)[:-](?P<start>\d{1,15})-(?P<end>\d{1,15})$"


class Bins(ABC):
    """The coordinates of a matrix's columns, one window of columns at a time."""

    chroms: tuple[str, ...]

    @cached_property
    def code_of(self) -> dict[str, int]:
        """Each chromosome's place in ``chroms``, of which a draft assembly has too many to search."""
        return {chrom: code for code, chrom in enumerate(self.chroms)}

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def window(self, columns: slice | Array) -> Regions:
        """The coordinates of some columns."""

    @abstractmethod
    def columns_of(self, chrom: str) -> slice | Array:
        """A chromosome's columns, in order of their starts."""

    @abstractmethod
    def to_var(self) -> pd.DataFrame:
        """The ``var`` table of these bins, with names such as ``chr1:100-600``."""

    @property
    @abstractmethod
    def width(self) -> int:
        """The usual width of a bin."""

    @property
    @abstractmethod
    def tiled(self) -> bool:
        """Whether most bins abut another, as those of a track do and peaks or genes do not."""

    @property
    @abstractmethod
    def order(self) -> Array | None:
        """The columns sorted by position, or ``None`` if they already are."""


@dataclass(frozen=True, eq=False)
class Regions(Bins):
    """Any intervals, in any order. ``code`` indexes ``chroms``."""

    chroms: tuple[str, ...]
    code: Array
    start: Array
    end: Array

    def __len__(self) -> int:
        return len(self.code)

    def window(self, columns: slice | Array) -> Regions:
        return Regions(self.chroms, self.code[columns], self.start[columns], self.end[columns])

    def columns_of(self, chrom: str) -> Array:
        by_position, bounds = self._by_chrom
        code = self.code_of[chrom]
        return by_position[bounds[code] : bounds[code + 1]]

    @cached_property
    def _by_chrom(self) -> tuple[Array, Array]:
        by_position = np.lexsort((self.start, self.code))
        return by_position, np.searchsorted(self.code[by_position], np.arange(len(self.chroms) + 1))

    @cached_property
    def width(self) -> int:
        widths = self.end - self.start
        is_median = 2 * np.count_nonzero(widths == widths[0]) > len(widths)  # as in any track, which spares a sort
        return int(widths[0] if is_median else np.median(widths, overwrite_input=True))

    @cached_property
    def tiled(self) -> bool:
        ordered = self if self.order is None else self.window(self.order)
        return bool(2 * ordered.abuts_next.sum() >= len(self))

    @cached_property
    def order(self) -> Array | None:
        same = self.code[1:] == self.code[:-1]
        in_runs = (~same).sum() < len(self.chroms)
        return None if in_runs and not (same & (self.start[1:] < self.start[:-1])).any() else self._by_chrom[0]

    @property
    def abuts_next(self) -> Array:
        """For each bin but the last, whether the next column starts where it ends."""
        abuts: Array = (self.end[:-1] == self.start[1:]) & (self.code[:-1] == self.code[1:])
        return abuts

    @property
    def nuclear(self) -> Array:
        """Which bins are not mitochondrial."""
        first, last = (int(self.code.min()), int(self.code.max())) if len(self) else (0, 0)
        by_chrom = np.array([chrom.lower() not in _MITOCHONDRIAL for chrom in self.chroms[first : last + 1]])
        nuclear: Array = np.ones(len(self), bool) if by_chrom.all() else by_chrom[self.code - first]
        return nuclear

    def to_var(self) -> pd.DataFrame:
        parts = [self.window(slice(i, i + _NAMES_PER_TASK)) for i in range(0, max(len(self), 1), _NAMES_PER_TASK)]
        names = pd.concat(in_threads(Regions._names, parts), ignore_index=True)
        columns = {"chrom": pd.Categorical.from_codes(self.code, self.chroms), "start": self.start, "end": self.end}
        return pd.DataFrame(columns, index=pd.Index(names, names.dtype), copy=False)

    def _names(self) -> Any:
        import pyarrow as pa
        import pyarrow.compute as pc

        start, end = (pa.array(edge).cast(pa.string()) for edge in (self.start, self.end))
        chrom = pa.array([f"{name}:" for name in self.chroms], pa.string()).take(self.code)
        return pc.binary_join_element_wise(chrom, start, "-", end, "").to_pandas(deduplicate_objects=False)


class Grid(Bins):
    """Equal bins over whole chromosomes, each with a short last bin. It stores no coordinates."""

    def __init__(self, chrom_sizes: Mapping[str, int], bin_size: int) -> None:
        self.chroms = tuple(chrom_sizes)
        self.sizes = np.array(list(chrom_sizes.values()), np.int64)
        self.bin_size = bin_size
        self.offsets = np.concatenate([[0], np.cumsum(-(-self.sizes // bin_size))])

    def __len__(self) -> int:
        return int(self.offsets[-1])

    def window(self, columns: slice | Array) -> Regions:
        if isinstance(columns, slice):
            first, stop, step = columns.indices(len(self))
            chrom = int(np.searchsorted(self.offsets, first, side="right")) - 1
            if first < stop <= self.offsets[min(chrom + 1, len(self.chroms))] and step == 1:
                return self._stretch(chrom, first - self.offsets[chrom], stop - self.offsets[chrom])
            columns = np.arange(first, stop, step)
        code = np.searchsorted(self.offsets, columns, side="right") - 1
        start = (columns - self.offsets[code]) * self.bin_size
        return Regions(self.chroms, code, start, np.minimum(start + self.bin_size, self.sizes[code]))

    def _stretch(self, code: int, first: int, stop: int) -> Regions:
        """Consecutive bins of one chromosome, whose starts and ends are views of one array."""
        edges = np.arange(first * self.bin_size, (stop + 1) * self.bin_size, self.bin_size)
        edges[-1] = min(edges[-1], self.sizes[code])
        return Regions(self.chroms, np.broadcast_to(code, stop - first), edges[:-1], edges[1:])

    def columns_of(self, chrom: str) -> slice:
        code = self.code_of[chrom]
        return slice(int(self.offsets[code]), int(self.offsets[code + 1]))

    def to_var(self) -> pd.DataFrame:
        return self.window(np.arange(len(self))).to_var()

    @property
    def width(self) -> int:
        return self.bin_size

    @property
    def tiled(self) -> bool:
        return True

    @property
    def order(self) -> None:
        return None


def regions_of(var: pd.DataFrame) -> Regions | None:
    """Coordinates from the columns ``chrom``, ``start`` and ``end``, or else from the names, if either has them."""
    stated_widths = [var[column] for column in WIDTH_COLUMNS if column in var]
    if not {"chrom", "start", "end"} <= set(var.columns):
        if not all(re.match(_BIN_NAME, str(name)) for name in var.index[:10]):
            return None
        import pyarrow as pa
        import pyarrow.compute as pc

        parts = pc.extract_regex(pa.array(var.index.astype(str), pa.large_string()), _BIN_NAME)
        if parts.null_count:
            return None
        edges = {edge: pc.struct_field(parts, edge).cast(pa.int64()) for edge in ("start", "end")}
        var = pa.table({"chrom": pc.struct_field(parts, "chrom").dictionary_encode(), **edges}).to_pandas()
    if not len(var) or any(var[column].hasnans for column in ("chrom", "start", "end")):
        return None
    chrom = var["chrom"].astype("category").array
    start, end = (var[edge].to_numpy(np.int64) for edge in ("start", "end"))
    regions = Regions(tuple(map(str, chrom.categories)), chrom.codes, start, end)
    if start.min() > 0 and any(np.array_equal(width, end - start + 1) for width in stated_widths):
        return replace(regions, start=start - 1)
    return _half_open(regions)


def _half_open(bins: Regions) -> Regions:
    """Convert bins that include both their ends, as 1-5000, 5001-10000 do, or 0-4999, 5000-9999.

    Read as half-open, most such bins would stop one base short of the next. If too few are left to have neighbours,
    they still lie on a grid that is one base wider than they seem.
    """
    some = bins.window(slice(_BINS_TO_TELL_BY))
    some = some if some.order is None else some.window(some.order)
    step = int((some.end - some.start).max()) + 1
    if step < 10 or np.ptp(some.start) == 0:  # these could fit by chance
        return bins
    phase = some.start % step
    if not phase.any():
        return replace(bins, end=bins.end + 1)
    one_short = replace(some, end=some.end + 1).abuts_next
    counts_from_one = (phase == 1).all() or 2 * one_short.sum() > len(some)
    return replace(bins, start=bins.start - 1) if counts_from_one and bins.start.min() > 0 else bins


def require_regions(var: pd.DataFrame, needed_by: str) -> Regions:
    """As :func:`regions_of`, for callers that cannot do without."""
    if (regions := regions_of(var)) is None:
        raise ValueError(
            f"{needed_by} needs the bins' coordinates. Add var['chrom'], var['start'] and var['end'], "
            "or name the columns like 'chr1:100-600'."
        )
    return regions
