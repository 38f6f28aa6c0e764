"""``pp.vss``, and its two halves."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .. import _record, _slots
from .._apply import Stabilizer, bind, require_room
from .._compat import layer_names
from .._data import COUNTS_LAYER, Data, Mask, data_of, is_whole, mask_of, matrix_of
from .._depth import SizeFactors
from .._fit import fit
from .._log import info
from .._model import Model
from .._types import Array
from ..methods import Method


def vss(
    adata: AnnData,
    method: str | Method = "auto",
    *,
    experiment_key: str | None = None,
    size_factors: SizeFactors = "auto",
    layer: str | None = None,
    mask_obs: Mask = None,
    mask_var: Mask = None,
    key_added: str = "vss",
    set_x: bool = False,
    copy: bool = False,
    **options: Any,
) -> AnnData | None:
    """Stabilize the variance of counts or tracks: :func:`vss_fit`, then :func:`vss_apply`.

    Parameters
    ----------
    adata
        Raw counts, or tracks, with a row for each cell, sample or track.
    method
        A name, or an object from :mod:`vss_sc.methods`. ``"auto"`` is ``"curve"`` for tracks and
        pseudo-bulks, and ``"nb_matched"`` for cells.
    experiment_key
        A column of ``obs``; rows that share a value are replicates. Cells need none.
    size_factors
        ``"total"``, ``"ratio"``, ``"poscounts"``, a column of ``obs``, an array, or ``None`` for raw
        values. ``"auto"`` is ``"total"``, but ``"ratio"`` for ``"deseq2"`` and ``None`` for ``"bayat"``,
        fold enrichment and p-values.
    layer
        Where the input is, if not in ``X``.
    mask_obs, mask_var
        The rows and columns to learn from, as booleans or the name of a column of them. All are
        transformed, and depth comes from all columns.
    key_added
        The name of the result, and the prefix of its columns.
    set_x
        Also put a copy of the result in ``X``, for scanpy's own steps. Input from ``X`` moves to ``layers["counts"]``.
    copy
        Return a copy, and leave ``adata`` alone.
    **options
        The fields of the method's class, such as ``dispersion`` or ``shared``.

    Returns
    -------
    The copy, or ``None``. These slots are written, all or none:

    ``layers["vss"]``
        The stabilized values.
    ``uns["vss"]``
        The Model, for :func:`vss_sc.get.model`.
    ``obs["vss_size_factor"]``, ``obs["vss_model"]``
        The size factors, and the Model's fingerprint.
    ``obs["vss_curve"]``
        Each row's curve, if the Model has several.
    ``var["vss_mean"]``, ``var["vss_dispersion"]``
        For methods with a dispersion.
    """
    data = data_of(adata, layer)
    _check_destination(adata, data, key_added, set_x=set_x, copy=copy)
    masks = _masks(data, mask_obs, mask_var)
    state, stabilizer = fit(
        data, method, options, experiment_key=experiment_key, size_factors=size_factors, for_layer=True, **masks
    )
    stabilizer = stabilizer or bind(state, data, size_factors=size_factors)
    return _store(adata, data, Model(state), stabilizer, key_added, set_x=set_x, copy=copy)


def vss_fit(
    adata: AnnData,
    method: str | Method = "auto",
    *,
    experiment_key: str | None = None,
    size_factors: SizeFactors = "auto",
    layer: str | None = None,
    mask_obs: Mask = None,
    mask_var: Mask = None,
    **options: Any,
) -> Model:
    """Learn a transform, and write nothing. The parameters are those of :func:`vss`."""
    data = data_of(adata, layer)
    masks = _masks(data, mask_obs, mask_var)
    return Model(fit(data, method, options, experiment_key=experiment_key, size_factors=size_factors, **masks)[0])


def vss_apply(
    adata: AnnData,
    model: Model,
    *,
    experiment_key: str | None = None,
    experiment: str | None = None,
    size_factors: SizeFactors = "auto",
    layer: str | None = None,
    key_added: str = "vss",
    set_x: bool = False,
    copy: bool = False,
) -> AnnData | None:
    """Transform data with a fitted Model, and write the slots that :func:`vss` lists.

    Genes match by name, and depth allows for missing ones.

    Parameters
    ----------
    adata, layer, key_added, set_x, copy
        As for :func:`vss`.
    model
        From :func:`vss_fit`, :func:`vss_sc.get.model` or :func:`vss_sc.load_model`.
    experiment_key
        The column of ``obs`` that says which curve each row takes; by default the one used in the fit.
    experiment
        The name of one curve to use for all rows.
    size_factors
        ``"auto"`` measures depth as the fit did. If the fit was given size factors, give them again;
        otherwise numbers are used as they are.
    """
    state = Model.state_of(model)
    data = data_of(adata, layer)
    _check_destination(adata, data, key_added, set_x=set_x, copy=copy)
    require_room(data, state.method)
    stabilizer = bind(state, data, experiment_key=experiment_key, experiment=experiment, size_factors=size_factors)
    return _store(adata, data, model, stabilizer, key_added, set_x=set_x, copy=copy)


def _masks(data: Data, mask_obs: Mask, mask_var: Mask) -> dict[str, Any]:
    return {"mask_obs": mask_of(mask_obs, data.obs, "obs"), "mask_var": mask_of(mask_var, data.var, "var")}


def _check_destination(adata: AnnData, data: Data, key: str, *, set_x: bool, copy: bool) -> None:
    """Refuse, before any work, to overwrite what cannot be made again."""
    _slots.check_key(key)
    taken = (key in layer_names(adata) or key in adata.uns) and f"{key}_model" not in data.obs
    if taken or key == data.layer or (set_x and key == COUNTS_LAYER):
        raise ValueError(
            f"key_added={key!r} would overwrite a layer or uns entry that is not an earlier result. Choose another key."
        )
    if set_x and adata.isbacked and not copy:
        raise ValueError(
            "set_x=True would overwrite the counts in the backed file. Pass copy=True, or leave set_x out."
        )
    if not set_x or adata.X is None:
        return
    if data.layer is None:
        if COUNTS_LAYER in layer_names(adata) and not data.matrix.equals(matrix_of(adata, COUNTS_LAYER)):
            raise ValueError(
                f"set_x=True keeps X as layers[{COUNTS_LAYER!r}], but different data has that name. Rename it, or pass "
                f"layer={COUNTS_LAYER!r}."
            )
        return
    x, layers = matrix_of(adata, None), (matrix_of(adata, name) for name in layer_names(adata))
    if is_whole(x) and not any(map(x.equals, layers)):
        raise ValueError("set_x=True would overwrite the counts in X, which no layer holds. Keep them in one first.")


def _store(
    adata: AnnData, data: Data, model: Model, stabilizer: Stabilizer, key: str, *, set_x: bool, copy: bool
) -> AnnData | None:
    result = stabilizer.layer(data.matrix)
    if copy:
        adata = adata.to_memory(copy=True) if adata.isbacked else adata.copy()
    layers, source = {key: result}, data.layer
    if set_x and source is None:
        layers[COUNTS_LAYER], source = adata.X, COUNTS_LAYER
    record = _record.to_record(Model.state_of(model), model.fingerprint)
    earlier = adata.uns.get(key, {})
    record["set_x"] = set_x or bool(earlier.get("set_x", False) and earlier.get("layer") == source)
    if source is not None:
        record["layer"] = source
    obs, var = _obs_columns(model, stabilizer, key), _var_columns(model, stabilizer, key)
    slots: _slots.Slots = {"obs": obs, "var": var, "uns": {key: record}, "layers": layers}
    _slots.write(adata, slots, result.copy() if set_x else None)
    info(f"added layers[{key!r}], with {model}")
    return adata if copy else None


def _obs_columns(model: Model, stabilizer: Stabilizer, key: str) -> dict[str, Any]:
    def categories(codes: Array, names: list[str]) -> pd.Categorical:
        return pd.Categorical.from_codes(codes, pd.Index(names, dtype=object))

    has_several = len(Model.state_of(model).groups) > 1
    return {
        f"{key}_size_factor": stabilizer.size.copy(),
        f"{key}_model": categories(np.zeros(len(stabilizer.size), np.int8), [model.fingerprint]),
        f"{key}_curve": categories(stabilizer.group, stabilizer.group_names) if has_several else None,
    }


def _var_columns(model: Model, stabilizer: Stabilizer, key: str) -> dict[str, Any]:
    """Columns that the Model never saw have no mean, and the typical dispersion."""
    if (typical := model.dispersion) is None:
        return {f"{key}_mean": None, f"{key}_dispersion": None}
    fitted = Model.state_of(model).fit.columns
    dispersion = fitted.get("dispersion", np.full(len(fitted["mean"]), typical))
    return {
        f"{key}_mean": np.append(fitted["mean"], np.nan)[stabilizer.column],
        f"{key}_dispersion": np.append(dispersion, typical)[stabilizer.column],
    }
