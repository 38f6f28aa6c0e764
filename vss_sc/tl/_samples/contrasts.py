"""Two groups of tracks compared a stretch of columns at a time, so that memory does not grow with the genome."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from ..._blocks import in_threads
from ..._blocks.matrix import add
from ..._data.data import Data
from ..._data.design import experiment_key_of, is_control, labels
from ..._model.apply import Stabilizer
from ..._stats.differences import discoveries
from ..._stats.differences.contrast import LEVELS, Contrast, LevelSums, contrast, level_sums, relative_variance
from ..._stats.differences.moderation import Noise
from ..._stats.loggrid import weighted_quantile
from ..._stats.transforms.matching import NOTICEABLE
from ..._utils.log import listing, progress, warn
from ..._utils.types import Array
from ...io._tracks.streaming import stabilized_window
from ...io._tracks.write import Window

_VALUES_A_BATCH = 2**19
_N_STRETCHES, _STRETCH = 50, 2000
_LIKE_DEPTHS = 1.25


class Differences(NamedTuple):
    """The result for some columns."""

    mean: Array
    difference: Array
    logfoldchanges: Array
    scores: Array
    pvals: Array
    pvals_adj: Array


def rows_to_compare(data: Data, groupby: str, group: object, reference: object) -> tuple[Array, Array]:
    """The rows of both groups. A control belongs to a group only if that has nothing else."""
    if groupby not in data.obs:
        raise KeyError(
            f"groupby (--groupby) is {groupby!r}, but the tracks' columns are {listing(data.obs.columns, 12)}."
        )
    if str(group) == str(reference):
        raise ValueError(f"The group and the reference are both {str(group)!r}. Name two different ones.")
    labelled = np.flatnonzero(data.obs[groupby].notna())
    label, control = labels(data.obs.iloc[labelled], groupby, "groupby"), is_control(data.obs)

    def rows_of(name: object) -> Array:
        # A column of whole numbers with a gap, as for a control, is held as floats.
        if not len(rows := labelled[(label == str(name)) | (label == f"{name}.0")]):
            raise KeyError(
                f"No track has {str(name)!r} under {groupby!r}. There are {listing(sorted(set(label)), 12)}."
            )
        return np.asarray(rows if control[rows].all() else rows[~control[rows]])

    return rows_of(group), rows_of(reference)


@dataclass(frozen=True, eq=False)
class Comparison:
    """The rows ``first`` against the rows ``second``. ``values`` reads their stabilized values."""

    data: Data
    values: Window
    stabilizer: Stabilizer
    first: Array
    second: Array

    def __post_init__(self) -> None:
        model, names = self.stabilizer.model, self.data.obs.index
        if model.recipe.is_dense:
            raise ValueError(f"The values of {model.method!r} are residuals, which cannot be tested. Use 'curve'.")
        scales = [name for name, rows in self.stabilizer.groups.items() if np.isin(rows, self.rows).any()]
        if len(scales) > 1:
            raise ValueError(
                f"The tracks to compare are on different scales: {listing(scales)}. "
                "If they are conditions of one mark, fit with shared=True (--shared all). If the groups mix several "
                "marks, take the tracks of one, or group by their experiment."
            )
        if (empty := self._size == 0).any():
            raise ValueError(f"The tracks {listing(names[self.rows[empty]])} are empty. Leave them out.")
        self._report_mixed_groups()
        if self._matched_depth is None:
            depths = [np.log(self.stabilizer.size[rows]).mean() for rows in (self.first, self.second)]
            if np.ptp(depths) > np.log(_LIKE_DEPTHS) and model.signal.get(self._scale, "counts") in (
                "counts",
                "coverage",
            ):
                warn(
                    f"One group is {np.exp(np.ptp(depths)):.1f} times as deep as the other, and their values are not "
                    "matched for depth, so weak signal may seem to differ. Give read counts to the default method."
                )
        elif (shallow := self._size < self._matched_depth / NOTICEABLE).any():
            warn(
                f"{listing(names[self.rows[shallow]])} have too few reads for the other tracks to be matched to them, "
                "so weak signal may seem to differ. Leave them out, or lower match_depth."
            )

    def _report_mixed_groups(self) -> None:
        """Samples of several cell types or cell lines are no independent replicates of one another."""
        if (key := experiment_key_of(self.data, self.stabilizer.model.experiment_key)) not in self.data.obs:
            return
        for rows in (self.first, self.second):
            if 1 < len(experiments := self.data.obs[key].iloc[rows].unique()) < len(rows):
                warn(
                    f"One group holds several experiments ({listing(experiments, 3)}), and all their rows are taken "
                    "for independent replicates. If they are cell types or marks, compare one at a time."
                )
                return

    @cached_property
    def rows(self) -> Array:
        return np.concatenate([self.first, self.second])

    @property
    def has_replicates(self) -> bool:
        """Whether the rows show the noise between samples. Random halves of one sample's cells do not."""
        return len(self.rows) > 2 and not self.data.recorded.get("artificial", False)

    def at(self, columns: slice | Array) -> Differences:
        """The result for some columns."""
        found, scores, is_tested = self._scored(columns)
        pvals, adjusted = np.full((2, len(scores)), np.nan)
        if self.has_replicates:
            pvals = discoveries.two_sided(scores)
            adjusted[is_tested] = self._adjusted[discoveries.steps(scores[is_tested])]
        a, b = found.means
        change = np.log2((a + self._offset) / (b + self._offset))
        single = (np.asarray(part, np.float32) for part in ((a + b) / 2, found.difference, change, scores))
        return Differences(*single, pvals, adjusted)  # type: ignore[call-arg]

    def scores_at(self, columns: slice | Array) -> Array:
        """Only the z-scores."""
        return self._scored(columns)[1]

    def in_batches[T](self, work: Callable[[slice], T]) -> Iterable[T]:
        """Do some work on every stretch of columns."""
        n_columns, step = self.data.matrix.shape[1], max(_VALUES_A_BATCH // len(self.rows), 2**14)
        batches = [slice(start, min(start + step, n_columns)) for start in range(0, n_columns, step)]
        return progress(in_threads(work, batches), "comparing", len(batches))

    def prepare(self) -> None:
        """Make the passes that learn the noise and adjust the p-values, which threads and processes then share."""
        _ = self._values, self._noise, self._offset, self._adjusted if self.has_replicates else None

    @cached_property
    def _values(self) -> Window:
        """Equalizing hides how far samples differ in enrichment, but not the gap that this leaves between groups."""
        if not (learned := self.stabilizer.learned).equalizers:
            return self.values
        return stabilized_window(replace(self.stabilizer, learned=replace(learned, equalizers={})), self.data.matrix)

    @cached_property
    def _size(self) -> Array:
        return np.asarray(self.stabilizer.size[self.rows], np.float64)

    @property
    def _scale(self) -> str:
        return [*self.stabilizer.groups][int(self.stabilizer.group[self.rows[0]])]

    @property
    def _matched_depth(self) -> float | None:
        return self.stabilizer.model.learned.matched_depths.get(self._scale)

    @cached_property
    def _weights(self) -> Array:
        """At each level, the variance of a row at the matched depth over each row's own."""
        if (depth := self._matched_depth) is None:
            return np.tile(self._weights_by_group(), (LEVELS.n_cells, 1))
        # Of a variance m/s + φm², only the counting noise falls with depth. Below one read, it is all there is.
        mean, shape = LEVELS.edges(), self.stabilizer.model.typical_shape(self._scale)
        gain = getattr(shape, "gain", 1.0)
        extra = np.where(mean * depth > 1, np.maximum((gain * shape.sd(mean)) ** 2 / mean - 1 / depth, 0), 0)[:, None]
        return np.asarray((1 / depth + extra) / (1 / self._size + extra))

    def _weights_by_group(self) -> Array:
        """Where depth is unknown, as in scaled coverage, a sample of the columns shows which group is noisier."""
        weights, n_first, n_columns = np.ones(len(self.rows)), len(self.first), self.data.matrix.shape[1]
        if n_first == len(self.second):  # the pooled variance is then right for their difference as it is
            return weights
        starts = range(0, n_columns, max(n_columns // _N_STRETCHES, _STRETCH))
        values = np.hstack([_in_order(self._values, self.rows, slice(i, min(i + _STRETCH, n_columns))) for i in starts])
        in_smaller = (np.arange(len(weights)) < n_first) == (n_first < len(self.second))
        weights[in_smaller] /= relative_variance(values[in_smaller], values[~in_smaller])
        return weights

    def _contrast(self, columns: slice | Array) -> tuple[Contrast, Array]:
        values = _in_order(self._values, self.rows, columns)
        signal = _in_order(self.data.matrix.window, self.rows, columns)
        return contrast(signal, values, self._size, len(self.first), self._weights), values

    @cached_property
    def _sums(self) -> LevelSums:
        def summarize(columns: slice) -> LevelSums:
            found, values = self._contrast(columns)
            # Two lone tracks have only their differences to show the noise, most of which are taken for chance.
            variance = found.variance if len(self.rows) > 2 else found.difference**2 / error[found.level]
            return level_sums(found.level, variance, values)

        error = Noise.assumed(self._weights, len(self.first)).error
        sums: LevelSums = reduce(add, self.in_batches(summarize))
        if not sums.variance.any():
            raise ValueError(
                f"The tracks {listing(self.data.obs.index[self.rows])} show no noise where all of them have values. "
                "Check that one file was not given twice."
            )
        return sums

    @cached_property
    def _noise(self) -> Noise:
        if len(self.rows) == 2 and self.stabilizer.model.method == "curve":  # its values have a noise of 1
            return Noise.assumed(self._weights, len(self.first))
        return Noise.learned(self._sums, self._weights, len(self.first))

    @cached_property
    def _offset(self) -> float:
        """What keeps a fold change finite: half a read in the shallower group, or a twentieth of the usual signal."""
        if self.stabilizer.model.signal.get(self._scale, "counts") == "counts":
            return 0.5 / min(float(self.stabilizer.size[rows].sum()) for rows in (self.first, self.second))
        return weighted_quantile(LEVELS.edges(), self._sums.histogram.sum(axis=1), 0.5) / 20

    def _scored(self, columns: slice | Array) -> tuple[Contrast, Array, Array]:
        found, _ = self._contrast(columns)
        scores = self._noise.scores(found, len(self.rows) - 2)
        return found, scores, (found.level >= 0) & self._noise.is_testable[found.level] & ~np.isnan(scores)

    @cached_property
    def _adjusted(self) -> Array:
        def count(columns: slice) -> Array:
            _, scores, is_tested = self._scored(columns)
            return discoveries.score_histogram(scores[is_tested])

        return discoveries.adjusted_by_step(reduce(add, self.in_batches(count)))


def _in_order(window: Window, rows: Array, columns: slice | Array) -> Array:
    """Rows in any order, from a container that reads them in increasing order only."""
    order = np.argsort(rows)
    values = window(rows[order], columns)
    return values if (order[1:] > order[:-1]).all() else values[np.argsort(order)]


def chunks_of(comparison: Comparison) -> Iterator[tuple[slice, Differences]]:
    """The result for every stretch of columns, in order."""
    comparison.prepare()
    yield from comparison.in_batches(lambda columns: (columns, comparison.at(columns)))
