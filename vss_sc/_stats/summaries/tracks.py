"""Summaries of tracks: their reads on the bins where they can be compared, their pile-ups, and a sketch."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..._blocks import Block
from ..._utils.types import Array

# A pile-up is a bin that towers over a track's own highest peaks, which are those that fill this many bases.
_PEAK_BASES = 50_000
_LEAST_LIMIT, _MOST_LIMIT = 5, 50  # times their height: where replicates have nothing, and whatever they have
_FEWEST_LEVELS = 5
_SKETCH_VALUES, _SKETCH_COLUMNS = 20_000_000, 200_000


class Totals(NamedTuple):
    """Rows by chromosomes: the sum of the values, and the bases (or columns) that it was taken over."""

    reads: Array
    extent: Array

    @property
    def per_base(self) -> Array:
        return np.asarray(self.reads.sum(axis=1) / np.maximum(self.extent.sum(axis=1), 1))


class PileUps(NamedTuple):
    """The row and column of each, its value, and the part of that which does not count towards a library size."""

    row: Array
    column: Array
    value: Array
    excess: Array


@dataclass(frozen=True)
class Highest:
    """The ``n`` highest values of each row, and their columns."""

    n: int
    values: Array
    columns: Array

    @classmethod
    def of(cls, n: int, values: Array, columns: Array) -> Highest:
        kept = np.array([_highest(row, n) for row in values])
        return cls(n, np.take_along_axis(values, kept, 1), np.take_along_axis(columns, kept, 1))

    def __add__(self, other: Highest) -> Highest:
        return Highest.of(self.n, np.hstack([self.values, other.values]), np.hstack([self.columns, other.columns]))

    def pile_ups(self, groups: Sequence[Array]) -> PileUps:
        """The bins that tower over their row's own peaks.

        How far they must do so depends on the other rows of the group: a peak that those have too may be ten times as
        high as theirs. A bin counts in full up to the limit, and ever less beyond it, so that no small change moves a
        total much.
        """
        peak = self.values.min(axis=1, keepdims=True, initial=self.values.max(initial=0)).astype(np.float64)
        height = self.values / np.where(peak > 0, peak, np.inf)
        limit = np.full(height.shape, np.inf)
        # A row so shallow that its highest bins hold only a few reads each cannot tell where it has no peak.
        can_tell = np.array([len(np.unique(own)) >= _FEWEST_LEVELS for own in self.values])
        for rows in groups:
            for i, place in np.argwhere(height[rows] > _LEAST_LIMIT):
                others = rows[can_tell[rows] & (rows != rows[i])]
                there = height[others][self.columns[others] == self.columns[rows[i], place]]
                limit[rows[i], place] = np.clip(
                    10 * there.max(initial=0 if len(others) else np.inf), _LEAST_LIMIT, _MOST_LIMIT
                )
        row, place = piled = np.nonzero(height > limit)
        value = self.values[piled].astype(np.float64)
        return PileUps(row, self.columns[row, place], value, value * (1 - (limit[piled] / height[piled]) ** 3))


def _highest(values: Array, n: int) -> Array:
    """The places of the ``n`` highest values. Among as many ties as counts have, ``argpartition`` alone is slow."""
    if not 0 < n < len(values):
        return np.arange(min(n, len(values)))
    bound = values[: len(values) // n * n].reshape(-1, n).max(axis=0).min()  # at least n values reach this
    above = np.flatnonzero(values > bound)
    if len(above) < n:
        return np.append(above, np.flatnonzero(values == bound)[: n - len(above)])
    return above[np.argpartition(values[above], -n)[-n:]]


def n_peak_bins(n_bins: int, width: int) -> int:
    """How many of the highest bins stand for a track's peaks. It is 0 where pile-ups cannot be told."""
    return min(max(_PEAK_BASES // max(width, 1), 20), n_bins // 100) if n_bins >= 2000 else 0


def comparable(
    values: Array, groups: Sequence[Array], width: Array, chrom: Array, n_chroms: int, *, has_nan: bool
) -> tuple[Array, Totals]:
    """Whole columns and their totals, with 0 for those that have no width or that some row of the group lacks."""
    starts = np.flatnonzero(np.append(True, chrom[1:] != chrom[:-1]))

    def by_chrom(numbers: Array) -> Array:
        return np.bincount(chrom[starts], np.add.reduceat(numbers, starts, dtype=np.float64), n_chroms)

    extent = np.tile(by_chrom(width), (len(values), 1))
    if has_nan or not width.all():
        usable = (width > 0) & ~np.isnan(values)
        for rows in groups:
            usable[rows] = in_all = usable[rows].all(axis=0)
            extent[rows] = by_chrom(width * in_all)
        values = np.where(usable, values, 0)
    return values, Totals(np.array([*map(by_chrom, values)]), extent)


def stretches(shape: tuple[int, int], length: int) -> Array:
    """The columns of a sketch: evenly spaced stretches × adjacent columns."""
    length = length if length <= shape[1] else 1
    step = length * -(-shape[1] // min(_SKETCH_COLUMNS, max(_SKETCH_VALUES // shape[0], 1000)))
    return np.add.outer(np.arange(0, shape[1] - length + 1, step), np.arange(length))


def sketch(block: Block, columns: Array) -> Array:
    """A block's values at those of the sketch's columns that it has."""
    first, last = np.searchsorted(columns.ravel(), [block.columns.start, block.columns.stop])
    return block.dense()[:, columns.ravel()[first:last] - block.columns.start]


class Chromosomes(NamedTuple):
    """How reads lay along the genome. For each group and chromosome: the bases observed and their coverage."""

    names: tuple[str, ...]
    extent: Mapping[str, Array]
    density: Mapping[str, Array]

    @classmethod
    def of(cls, names: tuple[str, ...], totals: Totals, groups: Mapping[str, Array]) -> Chromosomes:
        """From the totals of each group's rows."""
        extents, densities = {}, {}
        for group, rows in groups.items():
            extents[group] = extent = totals.extent[rows].mean(axis=0) if len(rows) else np.zeros(len(names))
            reads = totals.reads[rows].sum(axis=0)
            densities[group] = reads / (reads.sum() or 1) * extent.sum() / np.maximum(extent, 1)
        return cls(names, extents, densities)

    def per_base(self, names: tuple[str, ...], totals: Totals, group: str, rows: Array) -> Array | None:
        """The reads a base that rows would have on the fitted genome, or ``None`` if they share too little of it."""
        known = {name.removeprefix("chr"): i for i, name in enumerate(self.names)}
        known |= {name: i for i, name in enumerate(self.names)}
        place = np.array([known.get(name, known.get(name.removeprefix("chr"), -1)) for name in names])
        extent, fitted = totals.extent[rows[0]], self.extent[group]
        alike = (place >= 0) & about_equal(extent, fitted[place])
        expected = extent[alike] @ self.density[group][place[alike]]
        if not expected or extent[alike].sum() < min(extent.sum(), fitted.sum()) / 2:
            return None
        return np.asarray(totals.reads[rows][:, alike].sum(axis=1) / expected)


def about_equal(a: Any, b: Any) -> Any:
    """Whether two extents could be one chromosome's or genome's, give or take a blacklist or an assembly."""
    return (a >= 0.8 * b) & (b >= 0.8 * a)
