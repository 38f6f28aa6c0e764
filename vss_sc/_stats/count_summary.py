"""Everything that the negative-binomial likelihood needs, from one pass over the non-zeros.

The likelihood depends on a cell only through smooth functions of its size factor and of its count.
Both are spread over Chebyshev nodes, so the solver never sees a cell and zeros cost nothing.
"""

import math
from typing import NamedTuple

import numpy as np

from .._blocks import Block, Matrix
from .._jit import kernel
from .._types import Array
from . import chebyshev
from .chebyshev import ORDER
from .columns import scaled_powers
from .simd import add_scaled, aligned_zeros, load, store

_EXACT_COUNTS, _EXACT_POOLED_COUNTS = 16, 1024  # integers below this are tallied one by one
_POOLS = 8  # with only one, each addition to a tally would wait for the last
_USUAL_OCTAVES = 6
_LOWEST_OCTAVE = -12  # smaller fractions of a count are too slight to tally


class CountSummary(NamedTuple):
    """Weights on nodes. Arrays of three axes are octave × column × node."""

    size: Array  # the depth nodes
    cells: Array  # cells at each depth node
    counts: Array  # counts at each depth node
    tally: Array  # cells with each small integer count: count × column
    value: Array  # the nodes for large or fractional counts
    frequency: Array  # cells at each of those
    squares: Array  # Σ(y/s)² of each column, if it was asked for


class Sums(NamedTuple):
    """What adds across blocks. The dicts are by octave, so a block need not know which ones the others have."""

    cells: dict[int, Array]
    counts: dict[int, Array]
    tally: Array
    moments: dict[int, Array]
    squares: Array


class CountSummarizer:
    """Summarizes some of a matrix's columns, in the order given.

    The likelihood of one φ for all genes does not ask which gene had which count. A ``pooled`` summary serves only
    that: it credits all counts to the tallies of the first gene, and leaves out empty columns.
    """

    def __init__(self, n_columns: int, columns: Array, *, pooled: bool, squares: bool = False) -> None:
        self.columns, self.pooled, self.powers = columns, pooled, [2] if squares else []
        self.n_exact = _EXACT_POOLED_COUNTS if pooled else _EXACT_COUNTS
        self.n_tallies = (_POOLS if pooled else len(columns)) + 1
        # A spare slot takes all other columns, which saves the kernel a branch.
        spare = [len(columns), self.n_tallies - 1]
        self.slots = np.full((n_columns, 2), spare, np.uint32)
        self.slots[columns] = np.arange(len(columns))[:, None] % spare
        self.n_bytes = 64 * _USUAL_OCTAVES * (len(columns) + self.n_tallies) + 8 * self.n_exact * self.n_tallies

    def __call__(self, block: Block, size: Array, largest: float, fractional: bool) -> Sums:
        """The sums over a block's rows whose ``size`` is positive. Its values must lie between 0 and ``largest``."""
        octaves = np.unique(chebyshev.octave_of(size[size > 0]))
        octave = np.where(size > 0, np.searchsorted(octaves, chebyshev.octave_of(size)), -1)
        lowest = _LOWEST_OCTAVE if fractional else int(math.log2(self.n_exact))
        cells = np.zeros((len(octaves), ORDER))
        counts = aligned_zeros((len(octaves), len(self.columns) + 1, ORDER), np.float64)
        tally = np.zeros((self.n_exact, self.n_tallies), np.int64)
        moments = np.zeros((max(math.frexp(largest)[1] - lowest, 0), self.n_tallies, ORDER))
        weights = chebyshev.octave_weights(size)
        _spread(*block.nonzeros(), self.slots, octave, weights, lowest, cells, counts, tally, moments)
        return Sums(
            dict(zip(octaves.tolist(), cells, strict=True)),
            dict(zip(octaves.tolist(), counts, strict=True)),
            tally,
            dict(enumerate(moments, lowest)),
            scaled_powers(block, size, self.powers),
        )

    def finish(self, sums: Sums) -> CountSummary:
        """The summary, from the sums over all blocks."""
        (size, cells), (_, counts) = _stacked(sums.cells, ORDER), _stacked(sums.counts, len(self.columns) + 1, ORDER)
        tally, (value, frequency) = sums.tally, _stacked(sums.moments, self.n_tallies, ORDER)
        if self.pooled:
            counts = counts.compress(np.append(counts[:, :-1].any(axis=(0, 2)), True), axis=1)
            tally, frequency = (np.add.reduceat(pools, [0, _POOLS], axis=1) for pools in (tally, frequency))
        _to_weights(frequency, chebyshev.moments_to_weights(ORDER))
        return CountSummary(size, cells, counts, tally, value, frequency, sums.squares[:, self.columns].ravel())

    def summarize(self, matrix: Matrix, size: Array, largest: float, fractional: bool) -> CountSummary:
        """The summary, from a pass of its own."""
        sums = matrix.reduce(lambda block: self(block, size[block.rows], largest, fractional), size=2 * self.n_bytes)
        return self.finish(sums)


def _stacked(by_octave: dict[int, Array], *shape: int) -> tuple[Array, Array]:
    """The octaves' nodes, and their arrays as one."""
    octaves = sorted(by_octave)
    return chebyshev.octave_nodes(np.array(octaves, int)), np.reshape([by_octave[o] for o in octaves], (-1, *shape))


@kernel
def _spread(
    data: Array,
    indices: Array,
    indptr: Array,
    slots: Array,
    octave: Array,
    weights: Array,
    lowest: int,
    cells: Array,
    counts: Array,
    tally: Array,
    moments: Array,
) -> None:
    large = np.empty(len(slots), np.uint64)
    for o in range(len(counts)):  # an octave at a time, so that its slab stays in the cache
        for i in range(len(octave)):
            if octave[i] == o:
                store(cells, o, add_scaled(load(cells, o), 1.0, load(weights, i)))
                row = slice(indptr[i], indptr[i + 1])
                if len(data[row]) > len(large):  # repeated entries
                    large = np.empty(len(data[row]), np.uint64)
                n_large = _spread_row(data[row], indices[row], slots, weights[i], counts[o], tally, large)
                _spread_values(data[row], indices[row], slots, large[:n_large], lowest, moments)


@kernel
def _spread_row(
    data: Array, indices: Array, slots: Array, weights: Array, counts: Array, tally: Array, large: Array
) -> int:
    """Add a cell's counts to the depth nodes, tally the small integers, and list the others in ``large``."""
    line, n_large = load(weights, 0), 0
    for k in range(len(data)):
        y, column = np.float64(data[k]), np.uint64(indices[k])
        j = slots[column, 0]
        store(counts, j, add_scaled(load(counts, j), y, line))
        whole = np.int32(min(y, len(tally) - 1))
        tally[np.uint32(whole * (whole == y)), slots[column, 1]] += 1  # the others land on 0, which is never read
        large[np.uint64(n_large)] = k
        n_large += whole != y
    return n_large


@kernel
def _spread_values(data: Array, indices: Array, slots: Array, which: Array, lowest: int, moments: Array) -> None:
    """Add the Chebyshev polynomials of each count's place within its octave."""
    for k in which:
        bits = np.float64(data[k]).view(np.int64)
        octave = (bits >> 52) - 1023 - lowest
        if octave >= 0:
            u, o, j = (bits & (2**52 - 1)) / 2**51 - 1, np.uint64(octave), slots[np.uint64(indices[k]), 1]
            term, following = 1.0, u
            for degree in range(ORDER):
                moments[o, j, degree] += term
                term, following = following, 2 * u * following - term


@kernel
def _to_weights(moments: Array, conversion: Array) -> None:
    lines = moments.reshape(-1, ORDER)
    for i in range(len(lines)):
        if lines[i, 0] != 0:
            first = load(conversion, 0)
            total = add_scaled(first, lines[i, 0] - 1, first)
            for degree in range(1, ORDER):
                total = add_scaled(total, lines[i, degree], load(conversion, degree))
            store(lines, i, total)
