"""Counts and their stabilized values as they would be at a lower depth."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._blocks import Block
from .._data.data import Data
from .._stats.thinning import thinned
from .._utils.hashing import salted
from .._utils.types import Array, Seed
from .apply import Stabilizer


@dataclass(frozen=True)
class Thinner:
    """A bound Model, each row's size factor, and a seed for each row and column, which follows its name."""

    stabilizer: Stabilizer
    size: Array
    row_seed: Array
    column_seed: Array

    @classmethod
    def of(cls, data: Data, stabilizer: Stabilizer, total: Array, rng: Seed) -> Self:
        """Draw the seeds. The centred log-ratio takes no size factors, so its rows are thinned by their ``total``."""
        salts = np.random.default_rng(rng).integers(2**64, size=2, dtype=np.uint64)
        is_unscaled = stabilizer.model.method == "clr" and not stabilizer.model.reference
        size = total / np.median(total[total > 0]) if is_unscaled else stabilizer.size
        return cls(stabilizer, size, salted(data.obs.index, salts[0]), salted(data.names, salts[1]))

    def afresh(self, draw: int) -> Self:
        """The same with other luck for each ``draw`` after the first, which is 0."""
        return replace(self, row_seed=self.row_seed * np.uint64(2 * draw + 1))

    def counts(self, block: Block, rows: Array, size: Array, *, whole: bool = False) -> Block:
        """Thin a block, which holds these rows of the matrix, down to these size factors."""
        own = self.size[rows]
        keep = np.divide(size, own, out=np.ones(len(own)), where=own > size)
        return thinned(block, keep, self.row_seed[rows], self.column_seed, whole=whole)

    def values(self, block: Block, rows: Array, size: Array) -> Block:
        """The stabilized values of the same."""
        if (size < self.size[rows]).any():
            block = self.counts(block, rows, size)
        return self.stabilizer.block_at(
            block, rows, size if self.stabilizer.model.reference else self.stabilizer.size[rows]
        )
