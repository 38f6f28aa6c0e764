"""Depth matching, for any t: the expected transform of a count thinned to a common depth s₀.

    matched(y, s) = E[t(J/s₀)],  J ~ Binomial(y, s₀/s)

A thinned Poisson count is Poisson, so the result's expectation does not depend on s.
"""

from collections.abc import Callable

import numpy as np

from .._jit import kernel
from .._types import Array

_SUMMED_BELOW = 24  # up to this expected count the binomial sum is taken term by term
_N_TERMS = 80  # the chance of more than this is then under 10⁻¹⁸


def common_depth(size: Array, quantile: float, reach: float) -> float:
    """Choose s₀: a low quantile of the size factors that are within ``reach`` times of the median.

    A row far deeper than s₀ comes out nearly linear at low counts, so a few tiny rows must not drag
    s₀ down. They stay unmatched instead.
    """
    size = size[size > 0]
    return float(np.quantile(size[size >= np.median(size) / reach], quantile, method="lower"))


def matched(t: Callable[[Array], Array], y: Array, size: Array, depth: float) -> Array:
    """The matched value of counts ``y`` (flat) from rows deeper than ``depth``; linear between integers."""
    whole = np.floor(y)
    value = _expected(t, whole, depth / size, depth)
    if (between := y > whole).any():
        above = _expected(t, whole[between] + 1, depth / size[between], depth)
        value[between] += (y - whole)[between] * (above - value[between])
    return value


def _expected(t: Callable[[Array], Array], n: Array, p: Array, depth: float) -> Array:
    value = _binomial_sums(n, p, t(np.arange(_N_TERMS) / depth))
    if (large := ~(n * p < _SUMMED_BELOW)).any():
        # Three points that share the binomial's first four moments: the error falls as (np)^-2.5.
        mean, p = n[large] * p[large], p[large]
        variance = mean * (1 - p)
        skew = (1 - 2 * p) / 2
        reach = np.sqrt(skew**2 + 3 * variance - 2 * p * (1 - p))
        up, down, centre = skew + reach, skew - reach, t(mean / depth)
        rise, fall = ((t((mean + offset) / depth) - centre) / offset for offset in (up, down))
        value[large] = centre + variance * (rise - fall) / (2 * reach)
    return value


@kernel
def _binomial_sums(n: Array, p: Array, t: Array) -> Array:
    out = np.zeros(len(n))
    reciprocal = 1 / np.arange(1, _N_TERMS + 1)
    last, log_miss, odds = -1.0, 0.0, 0.0
    for i in range(len(n)):
        if not n[i] * p[i] < _SUMMED_BELOW:
            continue
        if p[i] != last:
            last, log_miss, odds = p[i], np.log1p(-p[i]), p[i] / (1 - p[i])
        chance, total = np.exp(n[i] * log_miss), 0.0
        for j in range(int(min(n[i], _N_TERMS - 1))):
            chance *= odds * (n[i] - j) * reciprocal[j]
            total += chance * t[j + 1]
            if chance < 1e-17 and j > n[i] * p[i]:
                break
        out[i] = total
    return out
