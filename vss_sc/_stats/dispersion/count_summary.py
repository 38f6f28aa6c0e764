"""Everything that the negative-binomial likelihood needs, from one pass over the non-zeros.

The likelihood depends on a cell only through smooth functions of its size factor and of its count.
Both are spread over Chebyshev nodes, so the solver never sees a cell and zeros cost nothing.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..._blocks import Block, Matrix, selector
from ..._utils.jit import kernel
from ..._utils.types import Array
from .. import chebyshev
from ..chebyshev import ORDER
from ..simd import add_scaled, aligned_zeros, load, store
from ..small_counts import others, small_counts
from ..summaries.columns import column_sums, reciprocal
from ..summaries.rows import RowStats

_EXACT_COUNTS, _EXACT_POOLED_COUNTS = 16, 1024  # integers below this are tallied one by one
_POOLS = 8  # with only one, each addition to a tally would wait for the last
_USUAL_OCTAVES = 6
_BAND_VALUES = 2**18  # a block is large enough to be worth its sums; its temporary arrays need not be
_RARE, _FEW_CELLS = 0.25, 100
_LOWEST_OCTAVE = -12  # smaller fractions of a count are too slight to tally


class CountSummary(NamedTuple):
    """Weights on nodes. Arrays of three axes are octave × column × node."""

    size: Array  # the depth nodes
    cells: Array  # cells at each depth node
    counts: Array  # counts at each depth node
    tally: Array  # cells with each small integer count: count × column
    value: Array  # the nodes for large or fractional counts
    frequency: Array  # cells at each of those
    n_genes: Array  # how many genes each column stands for
    squares: Array  # Σ(y/s)² of each column, if it was asked for


@dataclass(frozen=True)
class ByOctave:
    """Sums for each of some ``octaves``. A block need not know which ones the others have."""

    octaves: Array
    values: Array

    def __add__(self, other: ByOctave) -> ByOctave:
        octaves = np.union1d(self.octaves, other.octaves)
        total = np.zeros((len(octaves), *self.values.shape[1:]))
        for part in (self, other):
            for place, values in zip(np.searchsorted(octaves, part.octaves), part.values, strict=True):
                total[place] += values
        return ByOctave(octaves, total)


class Sums(NamedTuple):
    """What adds across blocks."""

    cells: ByOctave
    counts: ByOctave
    tally: Array
    moments: ByOctave
    squares: Array


def kinds_of_genes(total: Array, n_cells: int) -> Array:
    """Number the genes, with one number for all rare genes of the same total.

    Those have very nearly the same fitted mean, whatever φ is, and so can be fitted as one. That lowers φ slightly,
    and more so the fewer the cells, so it is not done for few.
    """
    is_rare = total < _RARE * (n_cells - _FEW_CELLS)
    kind = np.empty(len(total), np.uint32)
    kind[is_rare], totals = pd.factorize(total[is_rare].astype(np.float32).view(np.int32))
    kind[~is_rare] = np.arange(np.count_nonzero(~is_rare)) + len(totals)
    return kind


class CountSummarizer:
    """Summarizes some of a matrix's columns, given in increasing order.

    The likelihood of one φ for all genes does not ask which gene had which count. A summary that is ``pooled``
    serves only that: it credits all counts to the tallies of the first gene, and has one column for each of the
    kinds that :func:`kinds_of_genes` numbered.
    """

    def __init__(self, n_columns: int, columns: Array, *, pooled: Array | None = None, squares: bool = False) -> None:
        self.kind, self.squares = pooled, squares
        self.n_genes = np.ones(len(columns)) if pooled is None else np.bincount(pooled).astype(np.float64)
        self.n_columns = len(self.n_genes)
        self.n_exact, self.n_tallies = (
            (_EXACT_COUNTS, len(columns)) if pooled is None else (_EXACT_POOLED_COUNTS, _POOLS)
        )
        self.n_bytes = 64 * _USUAL_OCTAVES * (self.n_columns + self.n_tallies) + 8 * self.n_exact * self.n_tallies
        self.select = selector(np.bincount(columns, minlength=n_columns) > 0)

    def __call__(self, block: Block, size: Array, rows: RowStats) -> Sums:
        """The sums over a block's rows whose ``size`` is positive. ``rows`` bounds its values."""
        used = size > 0
        octaves = np.unique(chebyshev.octave_of(size[used]))
        octave, weights = np.searchsorted(octaves, chebyshev.octave_of(size)), chebyshev.octave_weights(size)
        lowest = _LOWEST_OCTAVE if rows.has_fractions.any() else int(math.log2(self.n_exact))
        cells = np.zeros((len(octaves), ORDER))
        counts = aligned_zeros((len(octaves), self.n_columns, ORDER), np.float64)
        tally = np.zeros((self.n_exact + 1, self.n_tallies), np.int64)
        moments = np.zeros((max(math.frexp(rows.largest.max())[1] - lowest, 0), self.n_tallies, ORDER))
        squares = np.zeros(self.n_columns * self.squares)
        for band in block.bands(_BAND_VALUES):
            own = slice(band.rows.start - block.rows.start, band.rows.stop - block.rows.start)
            part = self.select(band.compressed())
            depths = np.flatnonzero(used[own]), octave[own], weights[own]
            _spread_depths(*part.nonzeros(), self.kind, *depths, cells, counts)
            self._add_values(part, used[own], lowest, tally, moments)
            if self.squares:
                squares += column_sums(part, reciprocal(size[own]), squares=True)[1]
        by_value = ByOctave(lowest + np.arange(len(moments)), moments)
        return Sums(ByOctave(octaves, cells), ByOctave(octaves, counts), tally[:-1], by_value, squares)

    def _add_values(self, block: Block, used: Array, lowest: int, tally: Array, moments: Array) -> None:
        """Tally the small integers of the ``used`` rows, and spread their other values over nodes."""
        small = small_counts(block.data, self.n_exact)
        columns = block.indices if self.kind is None else None
        _tally(small, columns, block.indptr, np.flatnonzero(used), tally)
        if small.max(initial=0) == self.n_exact:
            rest, n_in_row = others(small, self.n_exact, block.indptr)
            rest = rest[np.repeat(used, n_in_row)]
            tallies = rest % _POOLS if columns is None else columns[rest].astype(np.intp)
            _spread_values(block.data[rest].astype(np.float64), tallies, lowest, moments)

    def finish(self, sums: Sums) -> CountSummary:
        """The summary, from the sums over all blocks, which it uses up."""
        size, value = chebyshev.octave_nodes(sums.cells.octaves), chebyshev.octave_nodes(sums.moments.octaves)
        counts, tally, frequency, n_genes = sums.counts.values, sums.tally, sums.moments.values, self.n_genes
        if self.kind is not None:
            is_seen = counts.any(axis=(0, 2))
            counts, n_genes = counts.compress(is_seen, axis=1) / n_genes[is_seen, None], n_genes[is_seen]
            tally, frequency = tally.sum(axis=1, keepdims=True), frequency.sum(axis=1, keepdims=True)
        _to_weights(frequency, chebyshev.moments_to_weights(ORDER))
        return CountSummary(size, sums.cells.values, counts, tally, value, frequency, n_genes, sums.squares)

    def summarize(self, matrix: Matrix, size: Array, rows: RowStats) -> CountSummary:
        """The summary, from a pass of its own."""
        sums = matrix.reduce(lambda block: self(block, size[block.rows], rows), size=self.n_bytes)
        return self.finish(sums)


@kernel
def _spread_depths(
    data: Array,
    indices: Array,
    indptr: Array,
    kind: Array | None,
    rows: Array,
    octave: Array,
    weights: Array,
    cells: Array,
    counts: Array,
) -> None:
    """Add some cells, and their counts, to the depth nodes."""
    for i in rows:
        line, slab = load(weights, i), counts[octave[i]]
        store(cells, octave[i], add_scaled(load(cells, octave[i]), 1.0, line))
        for k in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
            j = np.uint64(indices[k]) if kind is None else np.uint64(kind[np.uint64(indices[k])])
            store(slab, j, add_scaled(load(slab, j), np.float64(data[k]), line))


@kernel
def _tally(small: Array, indices: Array | None, indptr: Array, rows: Array, tally: Array) -> None:
    for i in rows:
        for k in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
            tally[small[k], k % np.uint64(_POOLS) if indices is None else np.uint64(indices[k])] += 1


@kernel
def _spread_values(values: Array, columns: Array, lowest: int, moments: Array) -> None:
    """Add the Chebyshev polynomials of each count's place within its octave."""
    for k in range(len(values)):
        octave, u = chebyshev.place_in_octave(values[k])
        if octave >= lowest:
            o, j = np.uint64(octave - lowest), np.uint64(columns[k])
            term, following = 1.0, u
            for degree in range(ORDER):
                moments[o, j, degree] += term
                term, following = following, 2 * u * following - term


@kernel
def _to_weights(moments: Array, conversion: Array) -> None:
    lines, zeros = moments.reshape(-1, ORDER), load(np.zeros(ORDER), 0)
    for i in range(len(lines)):
        if lines[i, 0] != 0:
            total = zeros
            for degree in range(ORDER):
                total = add_scaled(total, lines[i, degree], load(conversion, degree))
            store(lines, i, total)
