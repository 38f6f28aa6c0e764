"""The slots that ``pp.vss`` writes, and what they may not replace."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from .._blocks import copied
from .._data.data import Data
from .._data.design import experiment_key_of
from .._model.apply import Stabilizer, require_room
from .._model.record import to_record
from .._utils.annotated import layer_names, make_actual
from .._utils.log import info, warn
from .._utils.types import SIGNALS, Array
from ..methods import Method
from ..methods._table import MOST_REPLICATES
from . import write
from .contents import are_equal, holds_counts, look_equal
from .find import columns_in_raw, matrix_of, result_keys
from .names import COUNTS_LAYER, IN_X, RAW, names_of
from .x import InX, in_x, mirrors


def check_key(adata: AnnData, data: Data, key: str) -> None:
    """Refuse, before any work, a key that would overwrite what cannot be made again."""
    write.check_key(key)
    if data.layer == RAW:
        columns_in_raw(adata)
    taken = key in layer_names(adata) or key in adata.uns
    if key != "vss":  # whose columns can only be ours, as in a copy of var
        columns = ((axis, name) for axis, names in names_of(key).by_axis.items() for name in names)
        taken |= any(column in getattr(adata, axis).columns for axis, column in columns)
    if (taken and names_of(key).model not in data.obs) or key == data.layer:
        raise ValueError(
            f"key_added={key!r} would overwrite a layer, column or uns entry that is not an earlier result. Choose "
            "another key."
        )


class Plan(NamedTuple):
    """Where a result goes: whether to ``X`` too, and whether what is there must first be kept as the counts' layer."""

    key: str
    set_x: bool
    keep_x: bool
    copy: bool


def plan(
    adata: AnnData, data: Data, method: Method, experiment_key: str | None, key: str, *, set_x: bool | None, copy: bool
) -> Plan:
    """Settle ``set_x``, and refuse before any work if that would lose counts or cannot fit in memory."""
    check_key(adata, data, key)
    is_fixed, is_mirrored = adata.isbacked and not copy, mirrors(adata, key)
    if set_x is None:
        is_usual = key == "vss" and _are_cells(data, method, experiment_key)
        set_x = not is_fixed and (is_usual or is_mirrored)
    if set_x and is_fixed:
        raise ValueError("set_x=True would overwrite the counts in the backed file. Pass copy=True, or leave it out.")
    require_room(data, method, copies=1 + set_x)
    keep_x = set_x and adata.X is not None and _x_is_needed(adata, data)
    if keep_x and (key == COUNTS_LAYER or (COUNTS_LAYER in layer_names(adata) and _differs(adata, COUNTS_LAYER))):
        raise ValueError(
            f"The result goes to X, whose counts would be kept as layers[{COUNTS_LAYER!r}], but different data has "
            "that name. Copy X to a layer of its own, and name the counts to use with layer=. To leave X alone, pass "
            "set_x=False."
        )
    return Plan(key, set_x, keep_x, copy)


def _are_cells(data: Data, method: Method, experiment_key: str | None) -> bool:
    """Tracks, pseudo-bulks and bulk samples keep their counts in ``X``, where the tools for them look."""
    if experiment_key_of(data, experiment_key) is not None or method.name == "deseq2":
        return False
    if "signal" in data.obs and data.obs["signal"].isin(SIGNALS).all():  # concat drops uns, but not this
        return False
    return method.learns_from != "replicates" and not (
        len(data.obs) <= MOST_REPLICATES and data.bins is not None and data.bins.tiled
    )


def _x_is_needed(adata: AnnData, data: Data) -> bool:
    """Whether ``X`` is the input, or else holds other counts of which there is no copy."""
    if data.layer is None:
        return True
    x, results = matrix_of(adata, None), result_keys(adata)
    if any(look_equal(x, matrix_of(adata, key)) for key in results) or not holds_counts(x):
        return False
    return all(_differs(adata, name) for name in layer_names(adata))


def _differs(adata: AnnData, layer: str) -> bool:
    x, other = matrix_of(adata, None), matrix_of(adata, layer)
    return not (look_equal(x, other) and are_equal(x, other, read_all=True))


def store(adata: AnnData, data: Data, stabilizer: Stabilizer, where: Plan) -> AnnData | None:
    """Compute the layer, and write it with the Model. Return the copy, if one was asked for."""
    result, model, key = stabilizer.layer(data.matrix), stabilizer.model, where.key
    if data.layer == RAW and (own := columns_in_raw(adata)) is not None:
        result, stabilizer = result[:, own], stabilizer.of_columns(own)
    if where.copy:
        adata = adata.to_memory(copy=True) if adata.isbacked else adata.copy()
    make_actual(adata)  # or X would be kept as a view of the parent's
    source = data.layer or (COUNTS_LAYER if where.set_x else None)
    record = to_record(model) | {"set_x": where.set_x} | ({} if source is None else {"layer": source})
    slots = {**_columns(stabilizer, key), "uns": {key: record}, "layers": {key: result}}
    if where.keep_x:
        slots["layers"][COUNTS_LAYER] = adata.X
    if source == COUNTS_LAYER:  # a store that the AnnData came from still has them in X
        record["counts_were_x"] = data.layer is None or bool(adata.uns.get(key, {}).get("counts_were_x"))
    if where.set_x:
        slots["obs"][IN_X] = InX(model.fingerprint, str(source)).column(adata.n_obs)
        # This entry tells scanpy not to take the logarithm again, and how to undo it for fold changes.
        slots["uns"]["log1p"] = None if model.method == "none" else {"base": model.recipe.log_base}
    elif data.layer is None:  # X holds counts, whatever it was given before
        slots["obs"][IN_X] = None
    elif earlier := in_x(adata):
        slots["obs"].setdefault(IN_X, adata.obs.get(IN_X, earlier[0].column(adata.n_obs)))
        if mirrors(adata, key) and earlier[0].fingerprint != model.fingerprint:
            warn(f"adata.X keeps the earlier result of {key!r}, and scanpy's steps read X. Leave out set_x=False.")
    write.write(adata, slots, copied(result) if where.set_x else None)
    info(f"added layers[{key!r}]{' and X' * where.set_x}, with {model}")
    return adata if where.copy else None


def _columns(stabilizer: Stabilizer, key: str) -> dict[str, dict[str, Any]]:
    """The columns of ``obs`` and ``var``. Genes that the Model never saw have no mean, and the typical dispersion."""

    def categories(codes: Array, names: list[str]) -> pd.Categorical:
        return pd.Categorical.from_codes(codes, pd.Index(names, dtype=object))

    model, names, learned = stabilizer.model, names_of(key), stabilizer.learned.columns
    obs = {
        names.size_factor: stabilizer.size.copy(),
        names.model: categories(np.zeros(len(stabilizer.size), np.int8), [model.fingerprint]),
        names.curve: categories(stabilizer.group, [*stabilizer.groups]) if len(model.groups) > 1 else None,
    }
    return {
        "obs": obs,
        "var": {names.mean: learned.get("mean"), names.dispersion: learned.get("dispersion", model.dispersion)},
    }
