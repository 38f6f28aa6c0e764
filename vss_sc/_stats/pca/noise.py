"""How much of each column's variance is noise, and the weight that it earns."""

from typing import NamedTuple

import numpy as np

from ..._blocks import column_at
from ..._utils.jit import kernel
from ..._utils.types import Array
from ..transforms.residuals import PearsonResiduals, Split
from ..transforms.transform import Transform
from .operand import Operand

_RUNGS = np.array([1.0, 2, 3, 5, 10, 30, 300, 30_000])  # the counts between which a value's noise is interpolated
_N_RUNGS = len(_RUNGS)
_DEPTH_STEPS = 128  # in an octave; rows of one step share their table of noise
# Of the variance that a well-expressed gene usually has beyond counting, none is shared with other genes in
# negative-binomial simulations, and most is in real cells.
_UNSHARED = 0.5
# No column counts for more than about three, since the noise of a very deep count is not all from counting.
_LEAST_NOISE = 0.3
# A hundred counts measure a gene's level to a tenth, about the size of the changes that make up a weak component.
_ENOUGH_COUNTS = 100
# Chance puts two counts of a rare gene in one cell once or twice. Variance worth more suggests a marker.
_CHANCE_REPEATS = 2


class Counting(NamedTuple):
    """For each column: the variance that counting adds, the square of one count's value, and two kinds of mean.

    ``level`` is the mean value, in values of one count. ``mean_count`` is the count that the mean value stands for.
    """

    variance: Array
    one_count: Array
    level: Array
    mean_count: Array


class ColumnNoise(NamedTuple):
    """For each column: its weight, and the variance that counting adds.

    ``least`` and ``usual`` are shares of its variance that are noise. Dividing by a row's total hides some of a large
    column's noise, which still shows in its contrast with the others: that is ``unhidden`` times as large.
    """

    weight: Array
    counting: Array
    least: Array
    usual: Array
    unhidden: Array


def column_noise(operand: Operand, variance: Array, transform: Transform | None, size: Array) -> ColumnNoise:
    """Weigh columns of this ``variance``, whose values ``transform`` gave to rows with these size factors.

    A column's weight is one over its noise and a floor. Its own variance beyond the usual does not count as noise.
    """
    n_rows, varies = operand.shape[0], variance > 0
    counting = _counting(operand, transform, size)
    if counting is None:
        # All the variance is then taken for noise. One count lies about two SDs of a well-expressed gene from zero,
        # and the floor must stay well under such a gene's noise however few the rows.
        floor = min(4 * _ENOUGH_COUNTS / n_rows, 0.2) * (variance @ variance) / (variance.sum() or 1)
        weight = np.divide(1, variance + floor, out=np.zeros(len(variance)), where=varies)
        ones = np.ones(len(variance))
        return ColumnNoise(weight, variance, _LEAST_NOISE * ones, ones, ones)

    counted = np.minimum(counting.variance, variance)
    excess = _usual_excess(variance - counted, counting.level * varies)
    noise = np.clip(counted + _UNSHARED * excess, _LEAST_NOISE * variance, variance)
    repeats = np.maximum(variance - counted - excess, 0) * n_rows / counting.one_count
    # The floor holds rare columns back for the sake of common ones, so it falls where all are rare, as peaks are.
    enough = min(_ENOUGH_COUNTS, _median_by_count(counting.level) * n_rows / 10)
    floor = enough * counting.one_count / n_rows / (1 + repeats / _CHANCE_REPEATS)
    weight, least, usual = (
        np.divide(above, below, out=np.zeros(len(variance)), where=varies)
        for above, below in ((1, noise + floor), (counted, variance), (counted + excess, variance))
    )
    # Past a tenth of the counts, allowing for one column's hidden noise would hide real components of the others.
    share = np.minimum(counting.mean_count / (counting.mean_count.sum() or 1), 0.1)
    return ColumnNoise(weight, counted, least, np.minimum(usual, 1), 1 / (1 - share) ** 2)


def _counting(operand: Operand, transform: Transform | None, size: Array) -> Counting | None:
    """What counting does to each column, if the transform tells.

    For a Poisson count y, the mean of y·(t(y) − t(y − 1))² is close to the variance of t(y). It is 0 at 0, and needs no
    model of the mean. Each row's table of it is looked up by value, so the counts themselves are not needed.
    """
    if isinstance(transform, PearsonResiduals):
        mean = np.nan_to_num(transform.mean)
        variance = 1 / (1 + transform.dispersion * mean)
        return Counting(variance, variance / np.where(mean > 0, mean, 1), mean, mean)
    if transform is None or transform.is_dense:
        return None
    n_rows, n_columns = operand.shape

    steps, depth_of = np.unique(np.round(_DEPTH_STEPS * np.log2(size)), return_inverse=True)
    depth = 2 ** (steps[:, None] / _DEPTH_STEPS)
    value = transform(_RUNGS, depth)
    noise = _RUNGS * (value - transform(_RUNGS - 1, depth)) ** 2
    slope = np.diff(noise) / np.maximum(np.diff(value), 1e-30)

    def summarize(part: Split) -> Array:
        block, sums = part.sparse, np.zeros((n_columns, 2))
        _add_noise(block.data, block.indices, block.indptr, depth_of[block.rows], value, noise[:, 0], slope, sums)
        return sums

    sums = operand.reduce(summarize)
    # A count falls in a row with a chance that is in proportion to its size factor.
    one_count = size @ noise[depth_of, 0] / size.sum()
    mean = np.clip(sums[:, 1] / n_rows, 0, transform.shape(_RUNGS[-1:]))
    level = mean / np.sqrt(one_count)
    count = np.maximum(transform.shape.inverse(mean), level)  # the inverse is far too low for a rare gene
    return Counting(sums[:, 0] / n_rows, np.full(n_columns, one_count), level, count)


@kernel
def _add_noise(
    data: Array,
    indices: Array | None,
    indptr: Array,
    depth: Array,
    value: Array,
    least: Array,
    slope: Array,
    out: Array,
) -> None:
    """Add each value's noise, and the value itself, to its column's row of ``out``."""
    noise, rungs, slopes = np.empty(np.diff(indptr).max()), np.empty(_N_RUNGS), np.empty(_N_RUNGS - 1)
    for i in range(len(depth)):
        first, n, lowest = np.uint64(indptr[i]), np.uint64(indptr[i + 1] - indptr[i]), least[depth[i]]
        rungs[:], slopes[:] = value[depth[i]], slope[depth[i]]
        for k in range(n):  # a loop of its own, with no search for the rung, so that it vectorizes
            t, between = np.float64(data[first + k]), lowest
            for rung in range(_N_RUNGS - 1):
                between += slopes[rung] * (min(max(t, rungs[rung]), rungs[rung + 1]) - rungs[rung])
            noise[k] = min(between, t * t)  # below one count it is t²
        for k in range(n):
            j = column_at(indices, first + k, first)
            out[j, 0] += noise[k]
            out[j, 1] += data[first + k]


def _usual_excess(excess: Array, level: Array) -> Array:
    """The variance beyond counting that is usual for columns of each one's level.

    It is a median, so markers do not raise it. The groups are smallest at the top, where levels lie furthest apart.
    """
    order = np.argsort(-level, kind="stable")[: np.count_nonzero(level)]
    if not len(order):
        return np.zeros(len(level))
    edges = np.linspace(0, 1, int(np.sqrt(len(order) / 10)) + 2) ** 2 * len(order)
    groups = [group for group in np.split(order, edges[1:-1].astype(int))[::-1] if len(group)]
    centres = [level[group[len(group) // 2]] for group in groups]
    medians = [np.median(excess[group] / level[group]) for group in groups]
    return np.asarray(np.interp(level, centres, medians) * level)


def _median_by_count(level: Array) -> float:
    """The level of the column that the median count belongs to."""
    ordered = np.sort(level)
    return float(np.interp(ordered.sum() / 2, np.cumsum(ordered), ordered))
