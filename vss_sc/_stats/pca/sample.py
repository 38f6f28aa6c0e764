"""Hold some of an operand's rows in memory, in blocks that suit many products."""

from dataclasses import replace

import numpy as np

from ..._blocks import Block
from ..._utils.types import Array
from ..summaries.columns import column_sums
from ..transforms.residuals import Split
from .operand import Operand
from .solver import require_complete


def survey(operand: Operand, counted: Array, chosen: Array) -> tuple[Array, Operand]:
    """In one pass, the column means over the rows in the mask ``counted``, and the rows in the mask ``chosen``."""

    def summarize(part: Split) -> tuple[Array, Array, list[Split]]:
        own = counted[part.sparse.rows]
        return column_sums(part.sparse, own)[0], own @ part.left, _rows_of(part, chosen[part.sparse.rows])

    total, left, parts = operand.reduce(summarize, 128 * len(operand.right))
    mean = (total + operand.right @ left) / counted.sum()
    require_complete(mean[None])
    return mean, replace(operand, parts=_joined(parts, 32 * len(operand.right)))


def _rows_of(part: Split, chosen: Array) -> list[Split]:
    block = part.sparse
    if not chosen.any():
        return []
    block = block.of_rows(chosen)
    if block.indices is None and np.count_nonzero(block.data) < len(block.data) / 4:
        block = block.compressed()  # which is quicker to multiply
    return [Split(block, part.left[chosen])]


def _joined(parts: list[Split], n_values: int) -> list[Split]:
    """The same rows numbered from 0, in blocks of at least ``n_values``: each block costs a product a line a column."""
    joined: list[Split] = []
    run: list[Split] = []
    first_row = n_waiting = 0
    while parts:  # emptied as it goes, so that no row is held twice for long
        run.append(parts.pop(0))
        n_waiting += len(run[-1].sparse.data)
        if n_waiting >= n_values or not parts:
            block = Block.stacked([part.sparse for part in run], first_row)
            joined.append(Split(block, np.vstack([part.left for part in run])))
            run, first_row, n_waiting = [], block.rows.stop, 0
    return joined
