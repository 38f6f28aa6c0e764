"""Fitting: scan, validate, measure depth, and let the method learn."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from . import _checks
from ._apply import Stabilizer, require_room
from ._data import Data
from ._depth import MEASURED, RATIOS, SizeFactors, fit_depth, kind_of
from ._design import Design, experiment_key_of, signal_of
from ._log import info, listing
from ._state import State
from ._stats.scan import Scan, scan
from ._types import Array
from .methods import Method
from .methods._base import Sample, Sharing
from .methods._table import resolve

_MOST_NAMED_BINS = 10**6


def fit(
    data: Data,
    method: str | Method = "auto",
    options: Mapping[str, Any] | None = None,
    *,
    experiment_key: str | None = None,
    size_factors: SizeFactors = "auto",
    mask_obs: Array | None = None,
    mask_var: Array | None = None,
    for_layer: bool = False,
    alike: bool = False,
) -> tuple[State, Stabilizer | None]:
    """Fit a method. Also return it bound to ``data``, unless rows were masked and so need their own scan.

    ``for_layer`` checks first that the result will fit in memory. ``alike`` makes ``size_factors="auto"`` mean
    the same for every method.
    """
    key, options = experiment_key_of(data, experiment_key), options or {}
    method = resolve(method, options, data, key)
    if for_layer:
        require_room(data, method)
    method, design, are_tracks = _design(data, method, key)
    design, kind = design.within(mask_obs), kind_of(size_factors, "total" if alike else method.size_factors)
    if kind in MEASURED:
        _checks.check_one_assay(data)
    per_base = are_tracks and kind not in RATIOS and _is_whole_track(data)
    groups, learn = design.groups, np.ones(len(data.obs), bool) if mask_obs is None else mask_obs

    found = scan(
        data.matrix,
        groups=[*groups.values()] if are_tracks else None,
        bins=data.bins if are_tracks else None,
        per_base=per_base,
        total_of=None if per_base else learn,
        logs=kind in RATIOS,
        summarizer=method.early_summarizer(data, mask_var) if kind == "total" else None,
    )
    track_groups = groups if are_tracks else {}
    signal = {group: signal_of(data.obs, rows, found.fractional) for group, rows in track_groups.items()}
    if not data.checked:
        _validate(data, method, design, found, signal)
    empty = found.depth == 0
    if (empty | ~learn).all():
        raise ValueError(f"{data.place} has nothing to learn from: its rows are all zero, or share no observed column.")
    depth, row_depth = fit_depth(data, found, size_factors, kind, groups, signal, per_base=per_base, empty=empty)
    size = depth.size_factors(row_depth, groups)
    learned = method.fit(Sample(data, design, found, np.where(learn & ~empty, size, 0), mask_var, signal))

    width = data.bins.width if per_base and data.bins is not None else 0
    names = None if per_base else data.names
    method = learned.fallback or method
    state = State(method, learned, depth, names, design.key, design.group_of, signal, width, data.matrix.shape[1])
    info(f"fitted {method}" + (f" to {listing(groups)}" if design.key else ""))
    if mask_obs is not None:
        return state, None
    return state, Stabilizer(state, size, groups, np.arange(0 if names is None else len(names)))


def _design(data: Data, method: Method, key: str | None) -> tuple[Method, Design, bool]:
    """Settle ``shared``, group the rows, and say whether they are tracks."""
    if method.learns_from == "counts" or method.is_dense or (method.learns_from == "nothing" and key is None):
        if key is not None:
            Design.of_tracks(data.obs, key)  # it plays no part, but a wrong key should not pass unseen
        return method, Design.of_cells(len(data.obs)), False
    if key is None and len(data.obs) > 1:
        raise ValueError(
            f"{method.name!r} needs to know which rows are replicates: pass experiment_key=, a column of obs."
        )
    shared: bool | str = False
    if isinstance(method, Sharing):
        shared = bool(data.recorded.get("shared", False)) if method.shared is None else method.shared
        method = replace(method, shared=shared)
    return method, Design.of_tracks(data.obs, key, shared), True


def _is_whole_track(data: Data) -> bool:
    """Whether columns are interchangeable bins. If not, they are genes or peaks, to be matched by name."""
    n_columns = data.matrix.shape[1]
    if data.bins is not None:
        return n_columns > _MOST_NAMED_BINS or data.bins.tiled
    return n_columns > _MOST_NAMED_BINS or data.names[-1] == str(n_columns - 1)


def _validate(data: Data, method: Method, design: Design, found: Scan, signal: Mapping[str, str]) -> None:
    _checks.check_values(data, found, are_counts=set(signal.values()) <= {"counts"})
    if method.learns_from == "counts" or method.is_dense:
        _checks.check_complete(data, found, method.name)
    if method.learns_from == "counts":
        _checks.report_insertions(data, found.examples)
    if method.learns_from == "replicates":
        _checks.check_replicates(data, design, found)
        if (blank := (found.depth == 0) & (found.largest > 0))[np.concatenate([*design.groups.values()])].any():
            raise ValueError(
                f"The tracks {listing(data.obs.index[blank])} have no signal in the nuclear bins that their replicates "
                "cover. Drop them."
            )
