"""The table behind ``curve``: the variance between replicates, against their pooled mean.

    m = Σy/Σs,    v = Σ s·(y/s − m)² / ((M − 1)·sₑ),    sₑ = (Σs − Σs²/Σs)/(M − 1)

For negative-binomial counts at any depths, v estimates μ/sₑ + φμ².
"""

from typing import NamedTuple

import numpy as np

from .._jit import kernel
from .._types import Array
from .loggrid import LogGrid, cell

_SPREAD = LogGrid.spanning(2.0**-32, 2.0**8, 1)  # of v/m², which has no units


class Pooled(NamedTuple):
    """The occupied cells of a table: degrees of freedom, and the averages of m, v and 1/sₑ."""

    n: Array
    mean: Array
    variance: Array
    inverse_depth: Array

    @classmethod
    def of(cls, *tables: Array) -> "Pooled":
        """Gather the cells of tables from :func:`pooled_table`."""
        n, m, v, m_over_depth = np.concatenate([table[table[..., 0] > 0] for table in tables]).T
        return cls(n, m / n, v / n, m_over_depth / m)


def mean_grid(largest: float) -> LogGrid:
    """A grid for pooled means up to ``largest``."""
    largest = largest if largest > 0 else 1.0
    return LogGrid.spanning(largest / 2.0**28, largest, 3)


def table_bytes(grid: LogGrid) -> int:
    """The size of a table."""
    return grid.n_cells * _SPREAD.n_cells * 32


def pooled_table(values: Array, rows: Array, size: Array, used: Array, grid: LogGrid) -> Array:
    """Tabulate some rows at the ``used`` columns. Positions that are all zero, or seen in one row only, say nothing."""
    table = np.zeros((grid.n_cells, _SPREAD.n_cells, 4))
    _tabulate(values, rows, size, used, grid, _SPREAD, table)
    return table


@kernel
def _tabulate(
    values: Array, rows: Array, size: Array, used: Array, grid: LogGrid, spread: LogGrid, table: Array
) -> None:
    inverse = 1 / size
    for j in range(values.shape[1]):
        n, total, depth, depth_squared = 0, 0.0, 0.0, 0.0
        for r in range(len(rows)):
            i = np.uint64(rows[r])
            y = values[i, j]
            if y == y:
                n, total, depth, depth_squared = n + 1, total + y, depth + size[i], depth_squared + size[i] ** 2
        if n < 2 or total == 0 or not used[j]:
            continue
        m, squares = total / depth, 0.0
        for r in range(len(rows)):
            i = np.uint64(rows[r])
            y = values[i, j]
            if y == y:
                squares += (y - m * size[i]) ** 2 * inverse[i]
        per_depth = depth / (depth * depth - depth_squared)  # 1/((M − 1)·sₑ)
        v, freedom = squares * per_depth, n - 1
        a, b = np.uint64(cell(m, grid)), np.uint64(cell(v / (m * m), spread))
        table[a, b, 0] += freedom
        table[a, b, 1] += freedom * m
        table[a, b, 2] += freedom * v
        table[a, b, 3] += freedom * freedom * m * per_depth
