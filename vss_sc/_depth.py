"""Size factors: measured when a Model is fitted, and measured again on the same scale for new data."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
import pandas as pd

from ._data import Data, aligned, column_of
from ._design import RELATIVE_SIGNALS
from ._log import listing
from ._stats.scan import Scan
from ._stats.size_factors import log_geometric_means, median_ratios
from ._types import Array

SizeFactors: TypeAlias = "str | Array | pd.Series[float] | Sequence[float] | None"
RATIOS = ("ratio", "poscounts")
MEASURED = ("total", *RATIOS)


@dataclass(frozen=True)
class Depth:
    """What a Model freezes about depth.

    ``kind`` is ``"total"``, ``"ratio"``, ``"poscounts"``, ``"given"`` or ``"none"``. A size factor is a row's
    depth over its group's ``reference``; a group without one is not scaled. ``columns`` may hold each
    column's ``share`` of the counts and its ``log_mean``.
    """

    kind: str
    per_base: bool
    reference: Mapping[str, float] = field(default_factory=dict)
    columns: Mapping[str, Array] = field(default_factory=dict)

    def size_factors(self, depth: Array, groups: Mapping[str, Array]) -> Array:
        """Each row's depth over its group's reference."""
        size = np.ones(len(depth))
        for group, rows in groups.items():
            if group in self.reference:
                size[rows] = depth[rows] / self.reference[group]
        return size


def is_auto(size_factors: SizeFactors) -> bool:
    """Whether the argument, which may be an array, leaves the choice to us."""
    return isinstance(size_factors, str) and size_factors == "auto"


def kind_of(size_factors: SizeFactors, default: str | None) -> str:
    """What the argument asks for."""
    if is_auto(size_factors):
        size_factors = default
    if size_factors is None:
        return "none"
    return size_factors if isinstance(size_factors, str) and size_factors in MEASURED else "given"


def given(data: Data, size_factors: SizeFactors, empty: Array) -> Array:
    """The user's own size factors, checked."""
    if isinstance(size_factors, str):
        size_factors = column_of(data.obs, size_factors, "obs", "size_factors")
    values = np.asarray(aligned(size_factors, data.obs))
    if values.shape != (len(data.obs),) or values.dtype.kind not in "uif":
        raise ValueError(
            f"size_factors must be {len(data.obs):,} numbers, one for each row, not {values.dtype} of shape "
            f"{values.shape}."
        )
    if (bad := ~(np.isfinite(values) & ((values > 0) | ((values == 0) & empty)))).any():
        raise ValueError(
            f"size_factors must be positive and finite, but those of {listing(data.obs.index[bad])} are not."
        )
    return values.astype(np.float64)


def by_ratio(data: Data, log_mean: Array, empty: Array) -> Array:
    """Each row's median ratio to the geometric means."""
    depth = median_ratios(data.matrix, log_mean)
    if (lost := (depth == 0) & ~empty).any():
        raise ValueError(
            f"The rows {listing(data.obs.index[lost])} have no counts in the reference genes. Use size_factors='total'."
        )
    return depth


def fit_depth(
    data: Data,
    found: Scan,
    size_factors: SizeFactors,
    kind: str,
    groups: Mapping[str, Array],
    signal: Mapping[str, str],
    *,
    per_base: bool,
    empty: Array,
) -> tuple[Depth, Array]:
    """Freeze the reference depths, from the non-empty rows of ``groups``. Also return every row's depth."""
    columns, depth = {}, found.depth
    groups = {group: rows[~empty[rows]] for group, rows in groups.items()}
    if found.column_total is not None:
        columns["share"] = found.column_total / found.column_total.sum()
    if kind == "given":
        depth = given(data, size_factors, empty)
    elif kind in RATIOS:
        assert found.column_log_total is not None and found.column_nonzeros is not None
        n_rows = sum(map(len, groups.values()))
        columns["log_mean"] = log_geometric_means(
            found.column_log_total, found.column_nonzeros, n_rows, allow_zeros=kind == "poscounts"
        )
        if np.isnan(columns["log_mean"]).all():
            raise ValueError(
                "Every gene has a zero in some row, so size_factors='ratio' is undefined. Use size_factors='poscounts'."
            )
        depth = by_ratio(data, columns["log_mean"], empty)
    reference = {}
    for group, rows in groups.items():
        if kind == "none" or not len(rows) or (is_auto(size_factors) and signal.get(group) in RELATIVE_SIGNALS):
            continue
        if kind in RATIOS and len(groups) == 1:  # DESeq2's own scales
            reference[group] = 1.0 if kind == "ratio" else float(np.exp(np.log(depth[rows]).mean()))
        else:
            reference[group] = float(np.median(depth[rows]))
    return Depth(kind, per_base, reference, columns), depth
