"""Transform whole counts by table, which is many times quicker than the formula.

Each row has its own depth, and so its own table. It has three parts: the small counts by the binomial sum, the same by
the formula for larger counts, and a polynomial for each octave beyond them. Each part is smooth in depth, and is
interpolated between a few depths. The error is under 10⁻⁹ and mostly 10⁻¹³, which float32 does not show.
"""

from __future__ import annotations

from functools import partial
from threading import Lock
from typing import NamedTuple

import numpy as np
from numpy.polynomial.chebyshev import cheb2poly

from ..._blocks import Block
from ..._utils.jit import kernel
from ..._utils.types import Array
from .. import chebyshev
from ..chebyshev import ORDER
from ..simd import add_scaled, load, store
from ..small_counts import small_counts
from . import matching
from .shapes import Shape

_FIRST_OCTAVE, _LAST_OCTAVE, _N_POWERS = 7, 18, 16  # of the polynomials
_N_SMALL = 2**_FIRST_OCTAVE
_LARGE = chebyshev.octave_nodes(np.arange(_FIRST_OCTAVE, _LAST_OCTAVE), _N_POWERS)
_TO_POWERS = np.array([np.pad(cheb2poly([0] * n + [1]), (0, _N_POWERS - 1 - n)) for n in range(_N_POWERS)])
_STEPS = 3  # intervals of depth in an octave
_LINE = 8  # entries that are worked out together
_TILE = 4096
_EXTENDING = Lock()  # so that threads do not all work out the same series


class Tables(NamedTuple):
    """Row ``i``'s table is the Chebyshev series ``series[which[i]]``, term × entry, at ``position[i]``.

    Its first part answers the counts below ``n_summed[i]``.
    """

    series: Array
    which: Array
    position: Array
    n_summed: Array
    n_small: int

    @classmethod
    def exact(cls, values: Array) -> Tables:
        """Tables of only a first part, from each row's values of the counts from 0 up."""
        n_rows, n_small = values.shape
        series = np.pad(values[:, None], ((0, 0), (0, 0), (0, -n_small % _LINE)))
        return cls(series, np.arange(n_rows), np.zeros(n_rows), np.full(n_rows, float(n_small)), n_small)

    def look_up(self, block: Block, out: Array) -> bool:
        """Write a block's values to ``out``. Return whether some are in no table, and have become NaN."""
        return _look_up(small_counts(block.data, self.n_small), block.data, block.indptr, *self, out)


class Interpolator:
    """The tables of t(y/s), matched to a depth or not, at any depth."""

    def __init__(self, t: Shape, matched_depth: float | None) -> None:
        self._t, self._is_matching, self._origin = t, matched_depth is not None, matched_depth or 1.0
        self._known = 0, self._series_of(0, 0)  # the first interval that has a series, and the series from there on

    def tables(self, size: Array) -> Tables:
        """The tables of rows with these size factors."""
        steps = _STEPS * np.log2(size / self._origin)
        interval = np.floor(steps).astype(np.intp)
        first, series = self._covering(int(interval.min()), int(interval.max()) + 1)
        n_summed = matching.n_summed(self._origin / size) * ((interval >= 0) & self._is_matching)
        return Tables(series, interval - first, 2 * (steps - interval) - 1, n_summed, _N_SMALL)

    def _covering(self, low: int, high: int) -> tuple[int, Array]:
        with _EXTENDING:
            first, series = self._known
            if low < first or high > first + len(series):
                below, above = self._series_of(low, first), self._series_of(first + len(series), high)
                self._known = min(low, first), np.concatenate([below, series, above])
            return self._known

    def _series_of(self, start: int, stop: int) -> Array:
        t, origin, counts = self._t, self._origin, np.append(np.arange(_N_SMALL), _LARGE)
        if not len(intervals := np.arange(start, stop)):
            return np.empty((0, ORDER, _N_SMALL + len(counts)))
        depth = 2 ** ((intervals[:, None, None] + (chebyshev.nodes(ORDER)[:, None] + 1) / 2) / _STEPS)
        values, deep = np.zeros((len(intervals), ORDER, _N_SMALL + len(counts))), (intervals >= 0) & self._is_matching
        values[~deep, :, _N_SMALL:] = t(counts / (origin * depth[~deep]))
        n, keep = np.broadcast_arrays(counts[:_N_SMALL], 1 / depth[deep])
        with np.errstate(all="ignore"):  # each formula is also worked out for counts that only the other answers
            values[deep, :, :_N_SMALL] = matching.by_sum(t, n.flatten(), keep.flatten(), origin).reshape(n.shape)
            values[deep, :, _N_SMALL:] = matching.by_three_points(t, counts, 1 / depth[deep], origin)
            large = values[..., 2 * _N_SMALL :].reshape(
                -1, *_LARGE.shape
            )  # many small products, which wake no BLAS threads
            powers = large @ chebyshev.moments_to_weights(_N_POWERS).T @ _TO_POWERS
            values[..., 2 * _N_SMALL :] = powers.reshape(len(intervals), ORDER, -1)
            return np.asarray(chebyshev.moments_to_weights(ORDER) @ values)


@kernel
def _sum_series(series: Array, which: int, x: float, first: int, last: int, table: Array) -> None:
    """Work out the entries from ``first`` to before ``last`` of a row's table."""
    n_terms, n_lines = series.shape[1], series.shape[2] // _LINE
    for line in range(first // _LINE, min(-(-last // _LINE), n_lines)):
        at = which * n_terms * n_lines + line
        total, term, following = load(series, at), x, 2 * x * x - 1
        for degree in range(1, n_terms):
            total = add_scaled(total, term, load(series, at + degree * n_lines))
            term, following = following, 2 * x * following - term
        store(table, line, total)


@kernel
def _look_up(
    index: Array,
    data: Array,
    indptr: Array,
    series: Array,
    which: Array,
    position: Array,
    n_summed: Array,
    n_small: int,
    out: Array,
) -> bool:
    table, small = np.empty(series.shape[2]), np.full(n_small + 1, np.nan, out.dtype)
    places, has_missed = np.empty(_TILE, np.uint64), False
    for i in range(len(which)):
        split = int(min(n_summed[i], n_small))
        _sum_series(series, which[i], position[i], 0, split, table)
        _sum_series(series, which[i], position[i], n_small + split, 2 * n_small, table)
        for j in range(np.uint64(split)):
            small[j] = table[j]
        for j in range(np.uint64(split), np.uint64(n_small)):
            small[j] = table[np.uint64(n_small) + j]
        bound = np.uint64(0)  # on the indices: quicker to keep than their maximum
        for k in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
            out[k], bound = small[index[k]], bound | index[k]
        if bound >= n_small:
            _sum_series(series, which[i], position[i], 2 * n_small, len(table), table)
            for start in range(indptr[i], indptr[i + 1], _TILE):
                n = np.uint64(0)
                for k in range(np.uint64(start), np.uint64(min(start + _TILE, indptr[i + 1]))):
                    places[n] = k  # written regardless, since a branch here is unpredictable
                    n += np.uint64(index[k] == n_small)
                has_missed |= _by_polynomial(data, places[:n], table[2 * n_small :], n_summed[i], out)
    return has_missed


@partial(kernel, fastmath={"contract"})
def _by_polynomial(data: Array, places: Array, polynomials: Array, least: float, out: Array) -> bool:
    """Transform the counts at some places, and return whether any is not whole, or is out of range."""
    has_missed, two = False, np.uint64(2)
    for k in places:
        y = np.float64(data[k])
        octave, x = chebyshev.place_in_octave(y)
        first = np.uint64(_N_POWERS * (octave - _FIRST_OCTAVE))
        if first < len(polynomials) and y >= least and y == np.floor(y):
            odd, even = 0.0, 0.0  # two sums, so that each step need not wait for the last
            for power in range(_N_POWERS // 2 - 1, -1, -1):
                at = first + two * np.uint64(power)
                even, odd = even * (x * x) + polynomials[at], odd * (x * x) + polynomials[at + np.uint64(1)]
            out[k] = even + x * odd
        else:
            has_missed = True
    return has_missed
