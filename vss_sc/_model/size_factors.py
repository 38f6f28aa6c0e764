"""From library sizes to size factors, by the same route when a Model is fitted and when it is applied."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from .._data.data import Data, aligned, column_of
from .._data.design import RELATIVE_SIGNALS, is_control
from .._stats.summaries.size_factors import median_ratios
from .._utils.log import listing, warn
from .._utils.types import Array
from .model import Model
from .scales.background import background_sizes

type Numbers = str | Array | pd.Series[float] | Sequence[float] | None
type SizeFactors = Numbers | Multipliers
RATIOS = ("ratio", "poscounts")
MEASURED = ("total", "background", *RATIOS)
GIVEN = {"given": "size_factors", "multipliers": "multipliers"}  # each kind, and the argument that it comes by
_NAMED_AS = {"given": r"size.?fac|spike.?in.?(read|count)|^spike.?in$", "multipliers": r"scal(e|ing).?fac|multipl"}


@dataclass(frozen=True)
class Multipliers:
    """Factors to multiply rows by, in the place of size factors."""

    values: Numbers


def one_of(size_factors: SizeFactors, multipliers: Numbers) -> SizeFactors:
    """The two arguments as one."""
    if multipliers is None:
        return size_factors
    if not is_auto(size_factors):
        raise ValueError(
            "Give size_factors (--size-factors), which tracks are divided by, or multipliers (--multipliers); not both."
        )
    return Multipliers(multipliers)


def or_recorded(data: Data, size_factors: SizeFactors) -> SizeFactors:
    """The argument; but if that leaves the choice to us, the spike-in reads that a reader counted."""
    column = data.recorded.get("size_factors")
    if column is None or not is_auto(size_factors) or column not in data.obs:
        return size_factors
    return size_factors if "signal" in data.obs and data.obs["signal"].isin(RELATIVE_SIGNALS).any() else str(column)


def is_auto(argument: object) -> bool:
    """Whether an argument, which may be an array, leaves the choice to us."""
    return isinstance(argument, str) and argument == "auto"


def kind_of(size_factors: SizeFactors, default: str | None) -> str:
    """What the argument asks for: one of ``MEASURED``, one of ``GIVEN``, or ``"none"``."""
    if is_auto(size_factors):
        size_factors = default
    if size_factors is None:
        return "none"
    if isinstance(size_factors, Multipliers):
        return "multipliers"
    return size_factors if isinstance(size_factors, str) and size_factors in MEASURED else "given"


def given(model: Model, data: Data, size_factors: SizeFactors, total: Array) -> Array:
    """The user's own size factors, checked. Only a row whose ``total`` is 0 may have one of 0.

    Control tracks often have no spike-in. They share no scale with the others, so their totals can stand in.
    """
    kind = kind_of(size_factors, None)
    numbers, argument = size_factors.values if isinstance(size_factors, Multipliers) else size_factors, GIVEN[kind]
    if isinstance(numbers, str):
        _check_name(data, numbers, kind)
        numbers = column_of(data.obs, numbers, "obs", argument)
    values = np.asarray(aligned(numbers, data.obs))
    if values.shape != (len(data.obs),) or values.dtype.kind not in "uif":
        raise ValueError(
            f"{argument} must be {len(data.obs):,} numbers, one for each row, not {values.dtype} of shape "
            f"{values.shape}."
        )
    values, control = values.astype(np.float64), is_control(data.obs) if model.signal else np.zeros(len(values), bool)
    by_total = control & (np.nan_to_num(values[control]) == 0).any()
    if (bad := ~(np.isfinite(values) & ((values > 0) | ((values == 0) & (total == 0)))) & ~by_total).any():
        raise ValueError(
            f"{argument} must be positive and finite, but those of {listing(data.obs.index[bad])} are not."
        )
    if kind == "multipliers":
        values = np.divide(1, values, out=np.zeros(len(values)), where=values > 0)
    return np.where(by_total, total, values)


def _check_name(data: Data, column: str, kind: str) -> None:
    """Divisors that are taken for multipliers, or the reverse, turn a loss into a gain."""
    (other,) = GIVEN.keys() - {kind}
    if not data.checked and re.search(_NAMED_AS[other], column, re.IGNORECASE):
        done, meant = ("divided", "multiplied") if kind == "given" else ("multiplied", "divided")
        warn(
            f"The rows are {done} by {column!r}, but by its name they should be {meant}. If so, pass it as "
            f"{GIVEN[other]}= (--{GIVEN[other].replace('_', '-')}); if not, rename it."
        )


def library_sizes(
    model: Model, data: Data, groups: Mapping[str, Array], column: Array, total: Array, size_factors: SizeFactors
) -> Array:
    """Each row's size by the Model's kind of measure: as given, as a ratio to a reference, or its ``total``."""
    if model.size_factor_kind in GIVEN:
        return given(model, data, size_factors, total)
    if model.background is not None:
        return background_sizes(model.background, data, groups, total)
    if model.log_mean is None:
        return total
    ratios = median_ratios(data.matrix, np.where(column >= 0, model.log_mean[column], np.nan))
    if (lost := (ratios == 0) & (total > 0)).any():
        raise ValueError(
            f"The rows {listing(data.obs.index[lost])} have no counts in the reference genes. "
            "Use size_factors='total' (--size-factors total)."
        )
    return ratios


def references(model: Model, library_size: Array, groups: Mapping[str, Array], *, asked: bool) -> dict[str, float]:
    """The typical library size of each group's rows. Relative signals are scaled only if the user ``asked``."""
    kind, reference = model.size_factor_kind, {}
    for group, rows in groups.items():
        if kind == "none" or not len(rows) or (model.signal.get(group) in RELATIVE_SIGNALS and not asked):
            continue
        if kind in RATIOS and len(groups) == 1:  # DESeq2's own scales
            reference[group] = 1.0 if kind == "ratio" else float(np.exp(np.log(library_size[rows]).mean()))
        else:
            reference[group] = float(np.median(library_size[rows]))
    return reference


def relative(library_size: Array, reference: Mapping[str, float], groups: Mapping[str, Array]) -> Array:
    """The size factors: each row's library size over its group's reference, or 1 if that has none."""
    size = np.ones(len(library_size))
    for group in groups.keys() & reference.keys():
        size[groups[group]] = library_size[groups[group]] / reference[group]
    return size
