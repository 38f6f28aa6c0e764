"""Wilcoxon's rank-sum test on every column at once. Zeros are tied with each other, so only the rest is sorted."""

import numpy as np

from .._blocks import Block, in_threads
from .._utils.jit import kernel
from .._utils.types import Array

_ZERO = 2**31  # what 0.0 becomes among the ordered bits of float32
_N_PILES = 64  # columns are dealt out to piles, which are sorted side by side


def sort_keys(block: Block, side: Array) -> list[Array]:
    """For each pile: an integer for each non-zero, which sorts by column, then value, then its row's side, 0 or 1."""
    data, indices, indptr = block.nonzeros()
    keys = np.empty(len(data), np.int64)
    starts, stops = _keys(data.astype(np.float32, copy=False).view(np.uint32), indices, indptr, side, keys)
    return [keys[start:stop] for start, stop in zip(starts, stops, strict=True)]


def rank_sum_scores(keys: list[list[Array]], n_columns: int, n: tuple[int, int], *, tie_correct: bool) -> Array:
    """The z-score of side 1 against side 0 in each column, from each block's keys. ``n`` counts the sides' rows."""
    wins, ties = np.zeros((2, n_columns))

    def tally(pile: int) -> None:
        own = np.concatenate([of_block[pile] for of_block in keys])
        own.sort()
        _wins(own, pile, *n, wins, ties)

    list(in_threads(tally, range(_N_PILES)))
    total = float(sum(n))
    variance = n[0] * n[1] * (total + 1) / 12 * (1 - tie_correct * ties / (total**3 - total))
    return np.asarray((wins - n[0] * n[1] / 2) / np.sqrt(np.where(variance > 0, variance, np.inf)))


@kernel
def _keys(bits: Array, indices: Array, indptr: Array, side: Array, keys: Array) -> tuple[Array, Array]:
    """Fill ``keys``, and return where each pile starts and stops in it."""
    room = np.zeros(_N_PILES, np.int64)
    for j in indices:
        room[np.uint64(j) % np.uint64(_N_PILES)] += 1
    starts = np.cumsum(room) - room
    stops = starts.copy()
    for i in range(len(side)):
        own = side[i]
        for k in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
            magnitude, pile = np.int64(bits[k]) % _ZERO, np.uint64(indices[k]) % np.uint64(_N_PILES)
            ordered = _ZERO - magnitude if bits[k] >= _ZERO else _ZERO + magnitude
            keys[np.uint64(stops[pile])] = np.int64(indices[k]) << 33 | ordered << 1 | own
            stops[pile] += magnitude > 0
    return starts, stops


@kernel
def _wins(keys: Array, pile: int, n0: int, n1: int, wins: Array, ties: Array) -> None:
    """For a pile's columns: the pairs that side 1 wins, with a tie as a half; and Σ(t³ − t) over runs of t ties."""
    k = 0
    for j in range(pile, len(wins), _N_PILES):
        seen0, seen1, negative0, negative1 = 0.0, 0.0, 0.0, 0.0
        while k < len(keys) and keys[k] >> 33 == j:
            value, tied0, tied1 = keys[k] >> 1, 0.0, 0.0
            while k < len(keys) and keys[k] >> 1 == value:
                tied0, tied1, k = tied0 + 1 - (keys[k] & 1), tied1 + (keys[k] & 1), k + 1
            wins[j] += tied1 * (seen0 + tied0 / 2)
            ties[j] += (tied0 + tied1) ** 3 - (tied0 + tied1)
            seen0, seen1 = seen0 + tied0, seen1 + tied1
            if value % (2 * _ZERO) < _ZERO:
                negative0, negative1 = seen0, seen1
        zeros0, zeros1 = n0 - seen0, n1 - seen1
        wins[j] += (seen1 - negative1) * zeros0 + zeros1 * (negative0 + zeros0 / 2)
        ties[j] += (zeros0 + zeros1) ** 3 - (zeros0 + zeros1)
