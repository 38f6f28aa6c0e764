"""Applying: put new data on a Model's scale, and transform it a block at a time."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from .._blocks import Block, Matrix
from .._data.data import Data
from .._data.design import ALL, CONTROL, experiment_key_of, is_control, labels, rows_by
from .._stats.runs import runs
from .._stats.transforms.matching import NOTICEABLE
from .._stats.transforms.transform import Transform
from .._utils.log import listing, warn
from .._utils.memory import require_memory
from .._utils.types import Array
from ..methods._base import Learned, Method
from . import cells, checks, tracks
from .columns import columns_of
from .model import Model
from .scales.statement import statement
from .size_factors import GIVEN, MEASURED, SizeFactors, given, is_auto, kind_of, library_sizes, or_recorded, relative

_MOST_CORRECTION = 4  # other estimates of depth, and spike-ins, seldom differ from the total by more


@dataclass(frozen=True, eq=False)
class Stabilizer:
    """A Model bound to one matrix: its rows' size factors, groups and names, and what was learned of its columns."""

    model: Model
    size: Array
    groups: Mapping[str, Array]
    learned: Learned
    names: pd.Index[str]

    @cached_property
    def transforms(self) -> list[Transform]:
        """The transform of each group."""
        return [self.model.recipe.transform(self.learned, group) for group in self.groups]

    @cached_property
    def group(self) -> Array:
        """Each row's group, by number."""
        number = np.zeros(len(self.size), np.int32)
        for i, rows in enumerate(self.groups.values()):
            number[rows] = i
        return number

    @cached_property
    def _by_row(self) -> tuple[list[Transform], Array]:
        """The groups' transforms and then those of the equalized tracks, and which of them each row takes."""
        transforms, number = [*self.transforms], self.group.copy()
        for group, rows in self.groups.items() if self.learned.equalizers else ():
            for row in rows[self.names[rows].isin([*self.learned.equalizers])]:
                number[row] = len(transforms)
                transforms.append(self.model.recipe.transform(self.learned.of_track(self.names[row], group), group))
        return transforms, number

    @property
    def comparable(self) -> str:
        """In words: which of the rows can be compared, and in what units."""
        return statement(self.model, {group: self.names[rows] for group, rows in self.groups.items()})

    def of_columns(self, columns: Array) -> Stabilizer:
        """The same for a matrix of only these columns."""
        return replace(self, learned=self.learned.at(columns))

    def typical_transform(self) -> Transform:
        """The first group's transform, as if every column had the typical dispersion."""
        return replace(self, learned=self.learned.with_one_dispersion()).transforms[0]

    def fill(self, block: Block, out: Array) -> None:
        """Write a block's stabilized values to ``out``."""
        self._fill(block, block.rows, self.size[block.rows], out)

    def _fill(self, block: Block, rows: slice | Array, size: Array, out: Array) -> None:
        transforms, number = self._by_row[0], self._by_row[1][rows]
        for first, last in runs(number):
            transform, part = transforms[number[first]], block.rows_between(first, last)
            edges = np.array([first, last]) * block.shape[1] if transform.is_dense else block.indptr[[first, last]]
            transform.fill(part, transform.usable(size[first:last]), out[edges[0] : edges[1]])

    def block(self, block: Block) -> Block:
        """A block's stabilized values."""
        return self.block_at(block, block.rows, self.size[block.rows])

    def block_at(self, block: Block, rows: slice | Array, size: Array) -> Block:
        """The same for a block that holds these rows of the matrix, at these size factors."""
        if self.transforms[0].is_dense:
            result = replace(Block.of(np.empty(block.shape, np.float32)), rows=block.rows, columns=block.columns)
        else:
            result = block.with_values(np.empty(len(block.data), np.float32))
        self._fill(block, rows, size, result.data)
        return result

    def layer(self, matrix: Matrix) -> Any:
        """The whole result, in the matrix's kind of container."""
        dense = self.transforms[0].is_dense
        return matrix.map(self.fill, matrix.float_type, dense=dense, whole="rows" if dense else "any")


def require_room(data: Data, method: Method, copies: int = 1) -> None:
    """Refuse a dense layer that cannot fit in memory."""
    matrix = data.matrix
    if not matrix.is_lazy and (method.is_dense or not matrix.is_sparse):
        n_bytes = copies * matrix.shape[0] * matrix.shape[1] * np.dtype(matrix.float_type).itemsize
        remedy = f"vs.tl.pca(adata, model=vs.pp.vss_fit(adata, {method.name!r})) never builds it."
        require_memory(n_bytes, f"The dense {method.name!r} layer", remedy)


def bind(
    model: Model,
    data: Data,
    *,
    experiment_key: str | None = None,
    experiment: str | None = None,
    size_factors: SizeFactors = "auto",
    are_its_own: bool = False,
) -> Stabilizer:
    """Check data against a Model, and find its size factors. Those that the Model itself left are taken as they are."""
    groups, column = groups_of(model, data, experiment_key, experiment), columns_of(model, data)
    if model.size_factor_kind == "given":
        size_factors = or_recorded(data, size_factors)
    if (kind := "given" if are_its_own else _kind(model, size_factors)) in MEASURED:
        checks.check_one_assay(data)
    measure = tracks.measure if model.signal else cells.measure
    total = measure(model, data, groups, column, exactly=kind in MEASURED and model.background is None)
    if kind == "none":
        size = np.ones(len(total))
    elif are_its_own:
        size = given(model, data, size_factors, total)
    else:
        size = relative(library_sizes(model, data, groups, column, total, size_factors), model.reference, groups)
        if kind != model.size_factor_kind:
            size = _on_scale(given(model, data, size_factors, total), size)
    _report_shallow(model, size, groups)
    _report_unequalized(model, data)
    return Stabilizer(model, size, groups, model.learned.at(column), data.obs.index)


def groups_of(
    model: Model, data: Data, experiment_key: str | None = None, experiment: str | None = None
) -> dict[str, Array]:
    """The rows that take each of the Model's curves."""
    everything = np.arange(len(data.obs))
    if experiment is not None:
        return {model.group_named(experiment): everything}
    fitted_key = model.experiment_key if model.experiment_key in data.obs else None
    key = experiment_key_of(data, experiment_key or fitted_key)
    if model.groups == [ALL] or (key is None and len(model.groups) == 1):
        return {model.groups[0]: everything}
    if key is None:
        raise ValueError(
            f"The Model has several curves ({listing(model.groups)}). Name the column that says which each row takes "
            "with experiment_key= (--experiment-key), or one curve for all rows with experiment= (--curve)."
        )
    shared, control = model.params.get("shared"), is_control(data.obs)
    label = labels(data.obs, key, "experiment_key")
    label[control] = [name + CONTROL if name + CONTROL in model.group_of else name for name in label[control]]
    group = np.array([model.group_of.get(name) for name in label], dtype=object)
    if (new := np.equal(group, np.array(None)) & ~control).any():
        if ALL in model.groups:
            label[new] = ALL
        elif isinstance(shared, str) and shared in data.obs:
            label[new] = labels(data.obs[new], shared, "shared")
    group[:] = [known or model.group_named(name) for known, name in zip(group, label, strict=True)]
    return rows_by(group)


def _kind(model: Model, size_factors: SizeFactors) -> str:
    frozen = model.size_factor_kind
    kind = frozen if is_auto(size_factors) else kind_of(size_factors, None)
    if frozen in GIVEN and (is_auto(size_factors) or (kind in GIVEN and kind != frozen)):
        argument = GIVEN[frozen]
        raise ValueError(
            f"The Model was fitted with your own {argument.replace('_', ' ')}: pass {argument}= again "
            f"(--{argument.replace('_', '-')}), in the same units."
        )
    if kind in MEASURED and kind != frozen:
        raise ValueError(
            f"The Model froze size factors of the kind {frozen!r}, not {kind!r}. "
            "Leave out size_factors (--size-factors), or fit again."
        )
    return kind


def _on_scale(size: Array, measured: Array) -> Array:
    """The user's size factors, unless they are plainly in other units than the Model's."""
    ratio = np.median(size[measured > 0] / measured[measured > 0]) if measured.any() else 1
    if not 1 / _MOST_CORRECTION <= ratio <= _MOST_CORRECTION:
        raise ValueError(
            f"These size factors are {ratio:.3g} times those that the Model measures, so they are not on its scale. "
            f"Leave out size_factors (--size-factors), divide them by {ratio:.3g}, or fit a Model with size factors "
            "of this kind."
        )
    return size


def _report_shallow(model: Model, size: Array, groups: Mapping[str, Array]) -> None:
    matched_to = np.zeros(len(size))
    for group, rows in groups.items():
        matched_to[rows] = model.learned.matched_depths.get(group, 0)
    shallow = ((size > 0) & (size < matched_to / NOTICEABLE)).sum()
    if shallow > len(size) / 4 and (len(size) > 1 or model.signal):
        warn(
            f"{shallow:,} of {len(size):,} rows are shallower than the depth that the Model matches to, so depth will "
            "show in their values. Fit on both data sets together, or fit again with a lower match_depth."
        )


def _report_unequalized(model: Model, data: Data) -> None:
    if (known := [*model.learned.equalizers]) and (new := ~data.obs.index.isin(known) & ~is_control(data.obs)).any():
        warn(
            f"The Model equalizes only the replicates that it was fitted on, so {listing(data.obs.index[new])} keep "
            "their own enrichment. To equalize new replicates, fit again with them."
        )
