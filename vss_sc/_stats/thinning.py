"""Throwing molecules away at random, so that a deep row becomes what it would have been at a lower depth."""

import numpy as np

from .._blocks import Block, column_at
from .._utils.jit import kernel
from .._utils.types import Array

_EXACT_BELOW = 100  # expected molecules of the rarer outcome; beyond that the binomial is as good as normal
# Each molecule has its own luck, up to this count. The first few are drawn for many counts side by side.
_ONE_BY_ONE, _FIRST_FEW, _SIDE_BY_SIDE = 1024, 4, 16


def thinned(block: Block, keep: Array, row_seed: Array, column_seed: Array, *, whole: bool = False) -> Block:
    """Keep each molecule with its row's chance. A fraction is kept or lost as one, or with ``whole`` rounded at random.

    A value's luck comes from the seeds of its row and column alone, so it cannot depend on order or blocks.
    """
    seeds, out = (row_seed.astype(np.uint32), column_seed[block.columns].astype(np.uint32)), np.empty_like(block.data)
    _thin(block.data, block.indices, block.indptr, keep, *seeds, whole, out)
    return block.with_values(out)


def shallower(size: Array, others: list[Array]) -> Array:
    """For each of some size factors, the least that any of the ``others`` has at the same quantile, if it is lower.

    Thinning adds noise, so a difference too small for samples of these sizes to show is largely left alone. What is
    left moves no gene's z-score by more than about a half.
    """
    distinct, which, n = np.unique(size, return_inverse=True, return_counts=True)
    place, gap = (np.cumsum(n) - n / 2) / len(size), np.zeros(len(distinct))
    for other in map(np.sort, map(np.log, others)):
        theirs = np.interp(place, (np.arange(len(other)) + 0.5) / len(other), other)
        precision = np.sqrt(1 / len(size) + 1 / len(other))
        difference = np.maximum(np.log(distinct) - theirs, 0)
        gap = np.maximum(gap, difference * (1 - np.exp(-((difference / (2 * precision)) ** 2))))
    return np.asarray(size * np.exp(-gap)[which])


@kernel
def _luck(seed: np.uint32, draw: int) -> np.uint32:
    """A seed's random number for one of many draws, by the finishing step of MurmurHash3."""
    z = np.uint32(seed + np.uint32(draw) * np.uint32(0x9E3779B9))
    z = np.uint32((z ^ (z >> np.uint32(16))) * np.uint32(0x85EBCA6B))
    z = np.uint32((z ^ (z >> np.uint32(13))) * np.uint32(0xC2B2AE35))
    return np.uint32(z ^ (z >> np.uint32(16)))


@kernel
def _uniform(seed: np.uint32, draw: int) -> float:
    return (float(_luck(seed, draw)) + 0.5) / 2.0**32


@kernel
def _n_lucky(seed: np.uint32, n: np.int32, limit: np.uint32, n_draws: int) -> np.int32:
    """How many of ``n`` molecules are kept. A round number of draws, at least as many, lets the loop vectorize."""
    n_kept = np.int32(0)
    for draw in range(n_draws):
        n_kept = np.int32(n_kept + ((np.int32(draw) < n) & (_luck(seed, draw) < limit)))
    return n_kept


@kernel
def _binomial(n: float, p: float, seed: np.uint32) -> float:
    rare, u = min(p, 1 - p), _uniform(seed, 0)
    if n * rare < _EXACT_BELOW:
        k, chance = 0.0, (1 - rare) ** np.int64(n)
        while u > chance and k < n:
            u -= chance
            chance *= (n - k) / (k + 1) * rare / (1 - rare)
            k += 1
    else:
        normal = np.sqrt(-2 * np.log(u)) * np.cos(2 * np.pi * _uniform(seed, 1))
        k = min(max(np.round(n * rare + normal * np.sqrt(n * rare * (1 - rare))), 0.0), n)
    return k if p < 0.5 else n - k


@kernel
def _any_value(y: float, p: float, limit: np.uint32, seed: np.uint32, whole: bool) -> float:
    n = np.floor(y)
    if p >= 1:
        kept = n
    elif n <= _ONE_BY_ONE:
        kept = float(_n_lucky(seed, np.int32(n), limit, (int(n) + _SIDE_BY_SIDE - 1) & -_SIDE_BY_SIDE))
    else:
        kept = _binomial(n, p, seed)
    if y != n:
        luck = _uniform(seed, _ONE_BY_ONE)
        kept += (luck < p * (y - n)) if whole else (y - n) * (luck < p)
    return float(kept)


@kernel
def _thin(
    data: Array,
    indices: Array | None,
    indptr: Array,
    keep: Array,
    row_seed: Array,
    column_seed: Array,
    whole: bool,
    out: Array,
) -> None:
    longest, number = np.diff(indptr).max() if len(keep) else 0, data.dtype.type
    seed, is_other, others = np.empty(longest, np.uint32), np.empty(longest, np.bool_), np.empty(longest, np.uint64)
    for i in range(len(keep)):
        first, n = np.uint64(indptr[i]), np.uint64(indptr[i + 1] - indptr[i])
        if keep[i] >= 1:
            for k in range(first, first + n):
                out[k] = data[k]
                if whole and data[k] != np.floor(data[k]):
                    seed[0] = row_seed[i] ^ column_seed[column_at(indices, k, first)]
                    out[k] = _any_value(np.float64(data[k]), 1.0, np.uint32(0), seed[0], whole)
            continue
        own, limit, n_others = row_seed[i], np.uint32(keep[i] * 2.0**32), np.uint64(0)
        for k in range(n):
            seed[k] = own ^ column_seed[column_at(indices, first + k, first)]
        for k in range(n):
            y = data[first + k]
            few = np.int32(y if 0 <= y <= number(_FIRST_FEW) else number(0))
            out[first + k], is_other[k] = _n_lucky(seed[k], few, limit, _FIRST_FEW), number(few) != y
        for k in range(n):
            others[n_others] = k  # written regardless, since a branch here is unpredictable
            n_others += np.uint64(is_other[k])
        for k in others[:n_others]:
            out[first + k] = _any_value(np.float64(data[first + k]), keep[i], limit, seed[k], whole)
