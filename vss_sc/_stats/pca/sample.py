"""Hold some of an operand's rows in memory, in blocks that suit many products."""

from dataclasses import replace

import numpy as np

from ..._blocks import Block, by_row
from ..._utils.types import Array
from ..transforms.residuals import Split
from .operand import Operand, moments_of, part_sums
from .solver import require_complete


def survey(operand: Operand, counted: Array, chosen: Array) -> tuple[Array, Operand]:
    """In one pass, the column means over the rows in the mask ``counted``, and the rows in the mask ``chosen``."""
    right, batch = operand.right, (~counted).astype(np.intp)
    sums, left, parts = operand.reduce(
        lambda part: (*part_sums(part, batch, right), _rows_of(part, chosen[part.sparse.rows])), 128 * len(right)
    )
    mean = moments_of(sums, by_row(left, len(batch)), right, batch, np.bincount(batch)[:, None]).mean
    require_complete(mean)
    return mean[0], replace(operand, parts=_joined(parts, 32 * len(right)))


def _rows_of(part: Split, chosen: Array) -> list[Split]:
    block = part.sparse
    if not chosen.any():
        return []
    if not chosen.all():
        block = Block.of((block.dense() if block.indices is None else block.to_scipy())[chosen])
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
