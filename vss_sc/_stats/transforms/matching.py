"""Depth matching, for any t: the expected transform of a count thinned to a common depth s₀.

    matched(y, s) = E[t(J/s₀)],  J ~ Binomial(y, s₀/s)

A thinned Poisson count is Poisson, so the result's expectation does not depend on s.
"""

from collections.abc import Callable, Sequence

import numpy as np

from ..._utils.jit import kernel
from ..._utils.types import Array

_SUMMED_BELOW = 24  # up to this expected count the binomial sum is taken term by term
_REACH = 36  # the sum itself is good this far, so that tables can run across that limit
_N_TERMS = 100  # the chance of more than this is then under 10⁻¹⁸
_TILE = 64
NOTICEABLE = 1.5  # a row this many times shallower than s₀ is about a tenth of an SD too low


def depth_for_cells(size: Array) -> float:
    """Choose s₀: about the 10th percentile of the size factors.

    The 5th to the 15th are averaged, so that s₀ does not leap as a shallow sample grows past a tenth of the cells.
    """
    ordered = np.sort(size[size > 0])
    low = ordered[(np.linspace(0.05, 0.15, 21) * (len(ordered) - 1)).astype(np.intp)]
    return float(low[0] * np.exp(np.log(low / low[0]).mean()))


def depth_for_tracks(experiments: Sequence[Array]) -> float:
    """Choose s₀ for the size factors of some experiments: the least, unless that costs the deep rows too much.

    A row far deeper than s₀ comes out nearly linear, and much quieter, at low counts. That price is paid to compare
    experiments, down to a fifth of the median, where the median row's noise has about halved. It is not paid for a
    straggler among deeper replicates, which adds little to them: its pull on s₀ is whole at half of their depth, and
    fades to nothing at an eighth. With other experiments to compare, it fades at a sixteenth, because an unmatched
    straggler lowers its own experiment's mean.
    """
    wanted, fading = [], 2 if len(experiments) == 1 else 3
    for size in experiments:
        usual = np.quantile(size, 0.5, method="lower")
        halvings = np.log2(usual / size)
        pull = (1 + np.cos(np.pi * np.clip((halvings - 1) / fading, 0, 1))) / 2
        wanted.append(usual / 2 ** (halvings * pull).max())
    return float(max(min(wanted), np.median(np.concatenate(experiments)) / 5))


def matched(t: Callable[[Array], Array], y: Array, size: Array, matched_depth: float) -> Array:
    """The matched value of counts ``y`` (flat) from rows deeper than ``matched_depth``; linear between integers."""
    whole = np.floor(y)
    value = _expected(t, whole, matched_depth / size, matched_depth)
    if (between := y > whole).any():
        above = _expected(t, whole[between] + 1, matched_depth / size[between], matched_depth)
        value[between] += (y - whole)[between] * (above - value[between])
    return value


def n_summed(p: Array) -> Array:
    """The least count that is too large for :func:`by_sum`, where each molecule is kept with the chance ``p``."""
    return np.asarray(np.ceil(_SUMMED_BELOW / p))


def by_sum(t: Callable[[Array], Array], n: Array, p: Array, matched_depth: float) -> Array:
    """The expectation for small counts (flat), term by term."""
    return _binomial_sums(n, p, t(np.arange(_N_TERMS) / matched_depth))


def by_three_points(t: Callable[[Array], Array], n: Array, p: Array, matched_depth: float) -> Array:
    """The same for large counts, from points with the binomial's first four moments. The error falls as (np)^-2.5."""
    mean = n * p
    variance, skew = mean * (1 - p), (1 - 2 * p) / 2
    reach = np.sqrt(skew**2 + 3 * variance - 2 * p * (1 - p))
    up, down, centre = skew + reach, skew - reach, t(mean / matched_depth)
    rise, fall = ((t((mean + offset) / matched_depth) - centre) / offset for offset in (up, down))
    return np.asarray(centre + variance * (rise - fall) / (2 * reach))


def _expected(t: Callable[[Array], Array], n: Array, p: Array, matched_depth: float) -> Array:
    is_small = n < n_summed(p)
    value = by_sum(t, np.where(is_small, n, 0), p, matched_depth)
    if (large := ~is_small).any():
        value[large] = by_three_points(t, n[large], p[large], matched_depth)
    return value


@kernel
def _binomial_sums(n: Array, p: Array, t: Array) -> Array:
    """Each term is added for a tile of counts at once, so that the inner loop vectorizes."""
    out, chance, odds = np.zeros(len(n)), np.empty(_TILE), np.empty(_TILE)
    count, total = np.empty(_TILE), np.empty(_TILE)
    last, log_miss = -1.0, 0.0
    for start in range(0, len(n), _TILE):
        size, most = min(_TILE, len(n) - start), 0.0
        for i in range(size):
            if p[start + i] != last:
                last, log_miss = p[start + i], np.log1p(-p[start + i])
            count[i] = n[start + i] if n[start + i] * last < _REACH else 0
            chance[i], odds[i], total[i], most = np.exp(count[i] * log_miss), last / (1 - last), 0, max(most, count[i])
        for j in range(int(min(most, _N_TERMS - 1))):
            reciprocal, value = 1 / (j + 1), t[j + 1]
            for i in range(size):
                chance[i] *= odds[i] * (count[i] - j) * reciprocal
                total[i] += chance[i] * value
        for i in range(size):
            out[start + i] = total[i]
    return out
