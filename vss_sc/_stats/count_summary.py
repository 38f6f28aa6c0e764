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


def summarize_counts(
    matrix: Matrix, size: Array, columns: Array, largest: float, *, fractional: bool, pooled: bool, squares: bool
) -> CountSummary:
    """Summarize some columns, in the order given, over the rows whose size factor is positive.

    The likelihood of one φ for all genes does not ask which gene had which count. A ``pooled`` summary serves only
    that: it credits all counts to the tallies of the first few genes, which then stay in the cache.
    """
    used = size > 0
    octaves = np.unique(chebyshev.octave_of(size[used]))
    n_exact = _EXACT_POOLED_COUNTS if pooled else _EXACT_COUNTS
    lowest = _LOWEST_OCTAVE if fractional else int(math.log2(n_exact))
    value_octaves = np.arange(lowest, math.frexp(largest)[1])
    n = len(columns) + 1  # the spare slot takes all other columns, which saves the kernel a branch
    n_tallies = min(n, _POOLS + 1) if pooled else n
    slots = np.full((matrix.shape[1], 2), [n - 1, n_tallies - 1], np.uint32)
    slots[columns] = np.arange(n - 1)[:, None] % [n - 1, n_tallies - 1]

    def summarize(block: Block) -> tuple[Array, ...]:
        s = size[block.rows]
        octave = np.where(s > 0, np.searchsorted(octaves, chebyshev.octave_of(s)), -1)
        weights = chebyshev.octave_weights(s)
        cells = np.zeros((len(octaves), ORDER))
        counts = aligned_zeros((len(octaves), n, ORDER), np.float64)
        tally = np.zeros((n_exact, n_tallies), np.int64)
        moments = np.zeros((len(value_octaves), n_tallies, ORDER))
        _spread(*block.nonzeros(), slots, octave, weights, lowest, cells, counts, tally, moments)
        return cells, counts, tally, moments, scaled_powers(block, s, [2] if squares else [])

    n_bytes = 64 * n * len(octaves) + n_tallies * (64 * len(value_octaves) + 8 * n_exact)
    cells, counts, tally, frequency, sums = matrix.reduce(summarize, size=2 * n_bytes)
    _to_weights(frequency, chebyshev.moments_to_weights(ORDER))
    nodes = chebyshev.octave_nodes
    return CountSummary(nodes(octaves), cells, counts, tally, nodes(value_octaves), frequency, sums[:, columns].ravel())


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
