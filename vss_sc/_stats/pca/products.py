"""A block times a thin matrix. Sparse blocks take 16 float32 columns, one cache line, or four such lines at a time."""

import numpy as np

from ..._blocks import Block
from ..._utils.jit import kernel
from ..._utils.types import Array
from ..simd import add_scaled, aligned_zeros, load, prefetch, store

WIDTH = 16
_RUN = 96  # values of a row that are worked through at a time
# A tile of rows meets the average column five times; and more often if the columns are too many for a near cache.
_REUSE, _NEAR_COLUMNS = 5, 20_000
_AHEAD = 3  # runs


def panels(thin: Array) -> Array:
    """A thin matrix's columns in aligned panels: panel × row × 16 or 64."""
    width = WIDTH if thin.shape[1] <= 2 * WIDTH else 4 * WIDTH
    out = aligned_zeros((-(-thin.shape[1] // width), len(thin), width), np.float32)
    for p, panel in enumerate(out):
        columns = thin[:, p * width : (p + 1) * width]
        panel[:, : columns.shape[1]] = columns
    return out


def _joined(out: Array, n_columns: int) -> Array:
    return (out[0] if len(out) == 1 else np.hstack(list(out)))[:, :n_columns]


def times(block: Block, thin: Array, n_columns: int, rows: Array | None = None) -> Array:
    """The product block @ V, where ``thin`` is ``panels(V)``. Rows outside the mask ``rows`` may come out as 0."""
    if block.indices is None:
        return _joined(block.dense() @ thin, n_columns)
    out, runs = aligned_zeros((len(thin), block.shape[0], thin.shape[2]), np.float32), _runs_of(block, rows)
    for panel, target in zip(thin, out, strict=True):
        (_gather if thin.shape[2] == WIDTH else _gather_four)(block.data, block.indices, runs, panel, target)
    return _joined(out, n_columns)


def transposed_times(block: Block, thin: Array, rows: Array | None = None) -> Array:
    """The product blockᵀ @ thin, which must be 0 outside the mask ``rows``."""
    if block.indices is None:
        return np.asarray(block.dense().T @ thin.astype(np.float32))
    lines, runs = panels(thin), _runs_of(block, rows)
    out = aligned_zeros((len(lines), block.shape[1], lines.shape[2]), np.float32)
    for panel, target in zip(lines, out, strict=True):
        (_scatter if lines.shape[2] == WIDTH else _scatter_four)(block.data, block.indices, runs, panel, target)
    return _joined(out, thin.shape[1])


@kernel
def scaled_less_outer(thin: Array, scale: Array, left: Array, right: Array) -> Array:
    """Each row of a thin matrix times its ``scale``, less the outer product of two vectors."""
    out = np.empty(thin.shape, np.float32)
    for j in range(thin.shape[0]):
        for k in range(thin.shape[1]):
            out[j, k] = scale[j] * thin[j, k] - left[j] * right[k]
    return out


def _runs_of(block: Block, rows: Array | None) -> Array:
    """The order in which to work through a block, as a row and a range of its values for each run.

    Within a tile of rows, the first part of each comes before the second part of any. Those parts have much the same
    columns, whose lines then stay in the cache.
    """
    usual, n_columns = max(len(block.data) // block.shape[0], 1), block.shape[1]
    tile = int(_REUSE * max(n_columns / _NEAR_COLUMNS, 1) * n_columns / usual) + 1
    chosen = np.arange(block.shape[0]) if rows is None else np.flatnonzero(rows)
    return _runs(block.indptr, chosen, max(usual // _RUN, 1), tile)


def gram(block: Block) -> Array:
    """A matrix G with G + Gᵀ = blockᵀ @ block, in float64."""
    if block.indices is None:
        values = block.dense().astype(np.float64)
        return np.asarray(values.T @ values / 2)
    out = np.zeros((block.shape[1], block.shape[1]))
    _half_gram(block.data, block.indices, block.indptr, out)
    return out


@kernel
def _runs(indptr: Array, rows: Array, n_parts: int, tile: int) -> Array:
    runs, n, share = np.empty((len(rows) * n_parts, 3), np.int64), 0, 1 / n_parts
    for first in range(0, len(rows), tile):
        for part in range(n_parts):
            for i in rows[first : first + tile]:
                start, length = indptr[i], indptr[i + 1] - indptr[i]
                stop = length if part + 1 == n_parts else int(length * (part + 1) * share)
                runs[n, 0], runs[n, 1], runs[n, 2] = i, start + int(length * part * share), start + stop
                n += 1
    return runs


@kernel
def _begin(runs: Array, run: int, data: Array, indices: Array) -> tuple[int, np.uint64, np.uint64]:
    """A run's row and range. A later run is fetched meanwhile, since the processor cannot foresee where that is."""
    later = min(run + _AHEAD, len(runs) - 1)
    for k in range(runs[later, 1], runs[later, 2] + WIDTH - 1, WIDTH):
        prefetch(data, k)
        prefetch(indices, k)
    return runs[run, 0], np.uint64(runs[run, 1]), np.uint64(runs[run, 2])


@kernel
def _gather(data: Array, indices: Array, runs: Array, thin: Array, out: Array) -> None:
    one, zeros = np.uint64(1), load(np.zeros(WIDTH, np.float32), 0)
    for run in range(len(runs)):
        i, k, stop = _begin(runs, run, data, indices)
        even, odd = zeros, load(out, i)
        while k + one < stop:  # two sums, so that each addition need not wait for the last
            even = add_scaled(even, np.float32(data[k]), load(thin, indices[k]))
            odd = add_scaled(odd, np.float32(data[k + one]), load(thin, indices[k + one]))
            k += one + one
        if k < stop:
            even = add_scaled(even, np.float32(data[k]), load(thin, indices[k]))
        store(out, i, add_scaled(even, np.float32(1), odd))


@kernel
def _gather_four(data: Array, indices: Array, runs: Array, thin: Array, out: Array) -> None:
    for run in range(len(runs)):
        i, first, stop = _begin(runs, run, data, indices)
        i *= 4
        a, b, c, d = load(out, i), load(out, i + 1), load(out, i + 2), load(out, i + 3)
        for k in range(first, stop):
            x, j = np.float32(data[k]), 4 * np.int64(indices[k])
            a, b = add_scaled(a, x, load(thin, j)), add_scaled(b, x, load(thin, j + 1))
            c, d = add_scaled(c, x, load(thin, j + 2)), add_scaled(d, x, load(thin, j + 3))
        store(out, i, a)
        store(out, i + 1, b)
        store(out, i + 2, c)
        store(out, i + 3, d)


@kernel
def _scatter(data: Array, indices: Array, runs: Array, thin: Array, out: Array) -> None:
    for run in range(len(runs)):
        i, first, stop = _begin(runs, run, data, indices)
        line = load(thin, i)
        for k in range(first, stop):
            j = np.int64(indices[k])
            store(out, j, add_scaled(load(out, j), np.float32(data[k]), line))


@kernel
def _scatter_four(data: Array, indices: Array, runs: Array, thin: Array, out: Array) -> None:
    for run in range(len(runs)):
        i, first, stop = _begin(runs, run, data, indices)
        i *= 4
        a, b, c, d = load(thin, i), load(thin, i + 1), load(thin, i + 2), load(thin, i + 3)
        for k in range(first, stop):
            x, j = np.float32(data[k]), 4 * np.int64(indices[k])
            store(out, j, add_scaled(load(out, j), x, a))
            store(out, j + 1, add_scaled(load(out, j + 1), x, b))
            store(out, j + 2, add_scaled(load(out, j + 2), x, c))
            store(out, j + 3, add_scaled(load(out, j + 3), x, d))


@kernel
def _half_gram(data: Array, indices: Array, indptr: Array, out: Array) -> None:
    """Pair each entry with those after it in its row. Going by column keeps one row of ``out`` in the cache."""
    band = 2048
    for first in range(0, len(indptr) - 1, band):
        last = min(first + band, len(indptr) - 1)
        place = np.zeros(len(out) + 1, np.int64)
        for k in range(indptr[first], indptr[last]):
            place[indices[k] + 1] += 1
        for j in range(len(out)):
            place[j + 1] += place[j]
        entries = np.empty((place[-1], 2), np.uint64)
        for i in range(first, last):
            for k in range(indptr[i], indptr[i + 1]):
                entries[place[indices[k]], 0], entries[place[indices[k]], 1] = k, indptr[i + 1]
                place[indices[k]] += 1
        for e in range(len(entries)):
            start = entries[e, 0]
            x, column = np.float64(data[start]), np.uint64(indices[start])
            out[column, column] += x * x / 2
            for later in range(start + np.uint64(1), entries[e, 1]):
                out[column, np.uint64(indices[later])] += x * data[later]
