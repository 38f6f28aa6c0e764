"""DESeq2's size factors: the median ratio of a row's counts to each gene's geometric mean."""

from itertools import pairwise

import numpy as np

from ..._blocks import Block, Matrix, by_row
from ..._utils.jit import kernel
from ..._utils.types import Array
from ..runs import runs

_AMBIENT, _MOST_AMBIENT = 100, 1000  # counts in an empty droplet: as a rule, and at most


def empty_droplets(total: Array) -> Array:
    """Which rows are no cells: those both far below the rows that hold the molecules, and small in themselves.

    Either alone would be wrong, for a shallow sample beside a deep one, or for the cells of a small panel. Small is
    under 100 counts. Droplets outnumber cells manyfold and shallow samples do not, so the limit rises with that ratio.
    Where a valley parts the rows below from the cells, they are judged together, or their upper tail would be left.
    """
    filled = np.sort(total[total > 0])
    if not len(filled) or filled[0] >= _MOST_AMBIENT:
        return np.zeros(len(total), bool)
    anchor = filled[np.searchsorted(held := np.cumsum(filled), 0.75 * held[-1])]

    def small(edge: float) -> float:
        n_below = np.searchsorted(filled, edge)
        return float(_AMBIENT * max(n_below / (len(filled) - n_below), 1))

    limit = min(small(doubtful := min(anchor / 10, _MOST_AMBIENT)), doubtful)
    for low, valley in pairwise([0, *_valleys(filled)]):
        crowd = filled[(filled >= low) & (filled < valley)]
        if len(crowd) and valley <= _MOST_AMBIENT and np.median(crowd) < min(small(valley), anchor / 5):
            limit = max(limit, valley)
    return np.asarray((total > 0) & (total < limit))


def _valleys(total: Array) -> Array:
    """The totals at which rows are under half as common as on both sides, in steps of an eighth of an octave."""
    step = np.floor(8 * np.log2(total / total[0])).astype(np.intp)
    density = np.convolve(np.bincount(step), np.hanning(13))[6:-6] + 1e-9
    sides = np.minimum(np.maximum.accumulate(density), np.maximum.accumulate(density[::-1])[::-1])
    is_deep = density < sides / 2
    lowest = [a + np.argmin(density[a:b]) for a, b in runs(is_deep) if is_deep[a]]
    return np.asarray(total[0] * 2 ** ((np.array(lowest) + 0.5) / 8))


def log_geometric_means(log_total: Array, n_nonzeros: Array, n_rows: int, *, allow_zeros: bool) -> Array:
    """Each column's mean logarithm, or NaN if it takes no part.

    With ``allow_zeros`` ("poscounts") a zero counts as a one; without ("ratio") it rules its column out.
    """
    return np.where(n_nonzeros >= (1 if allow_zeros else n_rows), log_total / n_rows, np.nan)


def median_ratios(matrix: Matrix, log_means: Array) -> Array:
    """Each row's median ratio over its non-zero counts, or 0 if it has none."""

    def summarize(block: Block) -> list[tuple[slice, Array]]:
        return [(block.rows, _median_ratios(*block.nonzeros(), log_means))]

    return by_row(matrix.reduce(summarize), matrix.shape[0])


@kernel
def _median_ratios(data: Array, indices: Array, indptr: Array, log_means: Array) -> Array:
    medians = np.zeros(len(indptr) - 1)
    ratios = np.empty(len(log_means))
    for i in range(len(medians)):
        n = 0
        for k in range(indptr[i], indptr[i + 1]):
            if data[k] > 0 and not np.isnan(log_means[indices[k]]):
                ratios[n] = np.log(np.float64(data[k])) - log_means[indices[k]]
                n += 1
        if n:
            medians[i] = np.exp(np.median(ratios[:n]))
    return medians
