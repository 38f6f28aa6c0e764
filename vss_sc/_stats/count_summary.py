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

EXACT_COUNTS = 16  # integers below this are tallied one by one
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
    matrix: Matrix, size: Array, columns: Array, largest: float, *, fractional: bool, squares: bool = False
) -> CountSummary:
    """Summarize some columns, in the order given, over the rows whose size factor is positive."""
    used = size > 0
    octaves = np.unique(chebyshev.octave_of(size[used]))
    lowest = _LOWEST_OCTAVE if fractional else int(math.log2(EXACT_COUNTS))
    value_octaves = np.arange(lowest, math.frexp(largest)[1])
    n = len(columns) + 1  # the spare slot takes all other columns, which saves the kernel a branch
    slot = np.full(matrix.shape[1], n - 1, np.uint32)
    slot[columns] = np.arange(n - 1)

    def summarize(block: Block) -> tuple[Array, ...]:
        s = size[block.rows]
        octave = np.where(s > 0, np.searchsorted(octaves, chebyshev.octave_of(s)), -1)
        weights = chebyshev.octave_weights(s)
        cells = np.zeros((len(octaves), ORDER))
        counts = aligned_zeros((len(octaves), n, ORDER), np.float64)
        tally = np.zeros((EXACT_COUNTS, n), np.int32)
        moments = np.zeros((len(value_octaves), n, ORDER))
        _spread(*block.nonzeros(), slot, octave, weights, lowest, cells, counts, tally, moments)
        return cells, counts, tally, moments, scaled_powers(block, s, [2] if squares else [])

    n_bytes = 64 * n * (len(octaves) + len(value_octaves) + 1)
    cells, counts, tally, frequency, sums = matrix.reduce(summarize, size=2 * n_bytes)
    _to_weights(frequency, chebyshev.moments_to_weights(ORDER))
    nodes = chebyshev.octave_nodes
    return CountSummary(nodes(octaves), cells, counts, tally, nodes(value_octaves), frequency, sums[:, columns].ravel())


@kernel
def _spread(
    data: Array,
    indices: Array,
    indptr: Array,
    slot: Array,
    octave: Array,
    weights: Array,
    lowest: int,
    cells: Array,
    counts: Array,
    tally: Array,
    moments: Array,
) -> None:
    large = np.empty(len(slot), np.uint64)
    for o in range(len(counts)):  # an octave at a time, so that its slab stays in the cache
        for i in range(len(octave)):
            if octave[i] == o:
                store(cells, o, add_scaled(load(cells, o), 1.0, load(weights, i)))
                row = slice(indptr[i], indptr[i + 1])
                if len(data[row]) > len(large):  # repeated entries
                    large = np.empty(len(data[row]), np.uint64)
                n_large = _spread_row(data[row], indices[row], slot, weights[i], counts[o], tally, large)
                _spread_values(data[row], indices[row], slot, large[:n_large], lowest, moments)


@kernel
def _spread_row(
    data: Array, indices: Array, slot: Array, weights: Array, counts: Array, tally: Array, large: Array
) -> int:
    """Add a cell's counts to the depth nodes, tally the small integers, and list the others in ``large``."""
    line, n_large = load(weights, 0), 0
    for k in range(len(data)):
        y, j = np.float64(data[k]), slot[np.uint64(indices[k])]
        store(counts, j, add_scaled(load(counts, j), y, line))
        whole = np.int32(min(y, EXACT_COUNTS - 1))
        tally[np.uint32(whole * (whole == y)), j] += 1  # the others land on 0, which is never read
        large[np.uint64(n_large)] = k
        n_large += whole != y
    return n_large


@kernel
def _spread_values(data: Array, indices: Array, slot: Array, which: Array, lowest: int, moments: Array) -> None:
    """Add the Chebyshev polynomials of each count's place within its octave."""
    for k in which:
        bits = np.float64(data[k]).view(np.int64)
        octave = (bits >> 52) - 1023 - lowest
        if octave >= 0:
            u, o, j = (bits & (2**52 - 1)) / 2**51 - 1, np.uint64(octave), slot[np.uint64(indices[k])]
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
