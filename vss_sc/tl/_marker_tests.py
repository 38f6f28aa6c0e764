"""Tests between groups of cells, made after thinning whichever side is deeper to the depths of the other."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse, stats

from .._blocks import Block, Matrix, add, in_threads
from .._model.thinner import Thinner
from .._stats import ranks
from .._stats.summaries.columns import add_changes, sums_by_group
from .._stats.thinning import shallower
from .._utils.log import progress
from .._utils.memory import require_memory
from .._utils.types import Array

# By chance, one thinning can leave a small group without a rare gene, and Welch's test then trusts its variance of 0.
_ROWS_THINNED, _MOST_DRAWS = 1000, 8
_BAND_VALUES = 2**20  # a block is large enough to be worth its sums; its temporary arrays need not be


class Scores(NamedTuple):
    """A test's statistic for each column, and its p-value if it has one."""

    score: Array
    pvalue: Array | None


@dataclass(frozen=True)
class Tester:
    """Counts, and each row's group. A comparison gives each group's side, 1 or 0, or -1 if it is left out."""

    matrix: Matrix
    thinner: Thinner
    group: Array
    can_thin: bool  # coverage and ratios are no molecules

    def _targets(self, side: Array) -> Array:
        """For rows on numbered sides, the size factors that give all sides the same distribution of depth."""
        size = self.thinner.size
        target, members = size.copy(), [(side == i) & (size > 0) for i in range(side.max() + 1)]
        members = [own for own in members if own.any()]
        for own in members if self.can_thin else ():
            target[own] = shallower(size[own], [size[other] for other in members if other is not own])
        return target

    def _values(self, block: Block, chosen: Array, target: Array, draw: int = 0) -> Block:
        rows = block.rows.start + np.flatnonzero(chosen[block.rows])
        thinner = self.thinner.afresh(draw) if draw else self.thinner
        return thinner.values(block.of_rows(chosen[block.rows]), rows, target[rows])

    def t_tests(self, comparisons: list[Array], *, overestimate: bool) -> Iterator[Scores]:
        """Welch's test, for all comparisons in one pass.

        It compares means, which depth matching has made equal already. So a row is thinned only if its counterpart lies
        below the matched depth, or has under half of its depth, which skews the values of rare genes differently. The
        change is added to the groups' sums. For a small side it is the mean of several draws.
        """
        stabilizer, sides = self.thinner.stabilizer, [side[self.group] for side in comparisons]
        matched = min(stabilizer.learned.matched_depths.values(), default=np.inf)
        targets = [*in_threads(self._targets, sides)]
        size = self.thinner.size
        n_rows = np.array([np.bincount(side + 1, minlength=3)[1:] for side in sides])
        n_draws = np.minimum(-(-_ROWS_THINNED // n_rows), _MOST_DRAWS)
        draws = [  # for each comparison and draw, the rows to thin
            [(target < np.clip(matched, size / 2, size) * 0.99) & (n[side] > draw) for draw in range(n.max())]
            for side, target, n in zip(sides, targets, n_draws, strict=True)
        ]

        def summarize(block: Block) -> tuple[dict[int, Array], Array]:
            by_group: dict[int, Array] = {}
            changes = np.zeros((len(comparisons), 2, block.shape[1], 2))
            for band in block.bands(_BAND_VALUES):
                values = stabilizer.block(band)
                for side, target, own, sums in zip(sides, targets, draws, changes, strict=True):
                    for draw, rows in enumerate(own):
                        if len(here := np.flatnonzero(rows[band.rows])):
                            add_changes(values, here, self._values(band, rows, target, draw), side[band.rows], sums)
                by_group = add(
                    by_group, sums_by_group(values, self.group[band.rows], np.ones(band.shape[0]), squares=True)
                )
            return by_group, changes

        n_bytes = 16 * self.matrix.shape[1] * (3 * len(comparisons) + 1)
        by_group, changes = self.matrix.reduce(summarize, size=2 * n_bytes)

        def test(i: int) -> Scores:
            side, moments = comparisons[i], []
            for own in (1, 0):
                parts = [sums for g, sums in by_group.items() if side[g] == own]
                total, squares = np.sum(parts, axis=0) + changes[i, own].T / n_draws[i, own]
                n = n_rows[i, own]
                moments += [total / n, np.sqrt(np.maximum(squares - total**2 / n, 0) / max(n - 1, 1)), n]
            if overestimate:  # scanpy takes the group's size even if that is the larger, which makes false markers
                moments[5] = min(moments[2], moments[5])
            with np.errstate(invalid="ignore", divide="ignore"):
                score, pvalue = stats.ttest_ind_from_stats(*moments, equal_var=False)
            return Scores(np.where(np.isnan(score), 0, score), np.nan_to_num(pvalue, nan=1))

        return in_threads(test, range(len(comparisons)))

    def rank_sums(self, comparisons: list[Array], *, tie_correct: bool) -> Iterator[Scores]:
        """Wilcoxon's test, with a pass for each comparison. It compares distributions, so any row may be thinned."""
        for comparison in progress(comparisons, "testing"):
            side = comparison[self.group]
            n = int((side == 0).sum()), int((side == 1).sum())
            score = ranks.rank_sum_scores(self._keys(side), self.matrix.shape[1], n, tie_correct=tie_correct)
            yield Scores(score, 2 * stats.norm.sf(np.abs(score)))

    def _keys(self, side: Array) -> list[list[Array]]:
        target, is_tested = self._targets(side), side >= 0

        def summarize(block: Block) -> list[list[Array]]:
            own = side[block.rows]
            return [ranks.sort_keys(self._values(block, is_tested, target), own[own >= 0])]

        self._require_room("Wilcoxon's test")
        return self.matrix.reduce(summarize)

    def regressions(self, groups: list[int], **options: Any) -> Iterator[Scores]:
        """The coefficients of one logistic regression that tells all the groups apart."""
        from sklearn.linear_model import LogisticRegression

        if len(groups) < 2:
            raise ValueError("A logistic regression needs two groups. Name more, or a reference.")
        self._require_room("A logistic regression")
        side = np.select([self.group == g for g in groups], list(range(len(groups))), -1)
        target = self._targets(side)
        parts = self.matrix.reduce(lambda block: [self._values(block, side >= 0, target).to_scipy()])
        weights = LogisticRegression(**options).fit(sparse.vstack(parts), side[side >= 0]).coef_
        for score in [-weights[0], weights[0]] if len(groups) == 2 else weights:
            yield Scores(score, None)

    def _require_room(self, test: str) -> None:
        if self.matrix.is_lazy:
            raise ValueError(f"{test} holds all values at once. On a dask array use a t-test, or call .to_memory().")
        is_dense = self.thinner.stabilizer.model.recipe.is_dense
        n_values = self.matrix.shape[0] * self.matrix.shape[1] if is_dense else self.matrix.n_stored
        require_memory(16 * n_values, test, "Use a t-test, or fewer cells.")
