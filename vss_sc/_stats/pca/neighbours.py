"""Nearest neighbours, and what they are worth."""

import numpy as np

from ..._blocks import Block
from ..._utils.jit import kernel
from ..._utils.types import Array
from ..summaries.columns import column_sums
from ..summaries.rows import RowStats

_BAND = 48  # points whose distances stay in the cache
_WEIGHTS = np.linspace(0.05, 0.95, 10)


def nearest(points: Array, k: int) -> Array:
    """The exact ``k`` nearest other points of each, in no order."""
    points, k = (points - points.mean(axis=0)).astype(np.float32), min(k, len(points) - 1)
    halves = np.einsum("ij,ij->i", points, points) / 2
    # The product of these two is half of each squared distance, less a constant for each row.
    left, right = np.column_stack([-points, np.ones_like(halves)]), np.vstack([points.T, halves])
    found = np.empty((len(points), k), np.intp)
    for start in range(0, len(points), _BAND):
        distance = left[start : start + _BAND] @ right
        np.fill_diagonal(distance[:, start:], np.inf)
        found[start : start + _BAND] = np.argpartition(distance, k - 1)[:, :k]
    return found


def overlap(a: Array, b: Array) -> float:
    """The share of neighbours that two graphs have in common."""
    both = np.sort(np.hstack([a, b]), axis=1)
    return float((both[:, 1:] == both[:, :-1]).sum() / a.size)


def predictive_gain(seen: Block, unseen: Block, neighbours: Array) -> float:
    """The gain of neighbours' pooled counts over the global profile in predicting unseen counts.

    It is in nats per 1,000 molecules. The pooled profile is shrunk towards the global one by the weight
    that predicts best. Both blocks are sparse.
    """
    overall = column_sums(seen, np.ones(seen.shape[0]))[0] + 0.5
    pooled_total = np.maximum(RowStats.of(seen).total[neighbours].sum(axis=1), 1e-9)
    counts, columns, starts = unseen.nonzeros()
    lift = _lifts(*seen.nonzeros(), neighbours, pooled_total, overall / overall.sum(), columns, starts)
    step = max(len(lift) // 50_000, 1)
    weight = _WEIGHTS[np.argmax(np.log1p(np.outer(_WEIGHTS, lift[::step])) @ counts[::step])]
    return float(1000 * (counts @ np.log1p(weight * lift)) / counts.sum(dtype=np.float64))


@kernel
def _lifts(
    data: Array,
    indices: Array,
    indptr: Array,
    neighbours: Array,
    total: Array,
    overall: Array,
    columns: Array,
    starts: Array,
) -> Array:
    """At each row's own ``columns``: its neighbours' share of their ``total``, over the ``overall`` share, less 1."""
    found, pool = np.empty(len(columns)), np.zeros(len(overall), np.float32)
    for i in range(len(neighbours)):
        for j in neighbours[i]:
            for k in range(np.uint64(indptr[j]), np.uint64(indptr[j + 1])):
                pool[np.uint64(indices[k])] += data[k]
        for k in range(starts[i], starts[i + 1]):
            found[k] = pool[columns[k]] / (total[i] * overall[columns[k]]) - 1
        pool[:] = 0
    return found
