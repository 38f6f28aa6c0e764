"""Find the counts in an AnnData, among the results that earlier calls left in it."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from anndata import AnnData

from .._blocks import Matrix, as_matrix
from .._data.data import DESIGN_SLOT, Data
from .._utils.annotated import frame, layer_names
from .._utils.log import listing
from .._utils.types import Array
from .contents import holds_counts, holds_integers, look_equal
from .names import IN_X, RAW, names_of
from .x import in_x


def require_anndata(adata: object) -> None:
    """Refuse anything but an AnnData with rows and columns."""
    if hasattr(adata, "mod"):
        raise TypeError('A MuData holds several assays, each with its own noise. Pass one, such as mdata["rna"].')
    if not isinstance(adata, AnnData):
        raise TypeError(f"Expected an AnnData, not {type(adata).__name__}. Wrap a matrix with anndata.AnnData(X).")
    if 0 in adata.shape:
        raise ValueError(f"The AnnData is empty (shape {adata.shape}). Check the filters that made it.")


def data_of(adata: AnnData, layer: str | None) -> Data:
    """The counts or tracks in ``layer``; by default in ``X``, or wherever an earlier call left or found them."""
    require_anndata(adata)
    moved_to = _counts_moved_to(adata) if layer is None else None
    layer = moved_to or layer
    if layer == RAW or (layer is None and _counts_are_in_raw(adata)):
        return _own_columns_of_raw(adata)
    place = "adata.X" if layer is None else f"adata.layers[{layer!r}]"
    matrix, obs = matrix_of(adata, layer), frame(adata.obs)
    for key in result_keys(adata):
        if layer == key or (moved_to is None and _is_copy(matrix, adata, key)):
            raise ValueError(f"{place} is already stabilized (as {key!r}), and counts are needed. {_advice(adata)}")
    recorded = adata.uns.get(DESIGN_SLOT, {})
    var = frame(adata.var)
    return Data(matrix, obs, var, place, layer, recorded, was_moved=bool(moved_to), advice=lambda: _advice(adata))


def raw_data(adata: AnnData) -> Data:
    """The counts in ``adata.raw``, with all its columns."""
    require_anndata(adata)
    if adata.raw is None:
        raise ValueError(f"The counts were to be in adata.raw, but there is none. {_advice(adata)}")
    matrix, recorded = as_matrix(adata.raw.X), adata.uns.get(DESIGN_SLOT, {})
    obs, var = frame(adata.obs), frame(adata.raw.var)
    return Data(matrix, obs, var, "adata.raw.X", RAW, recorded, advice=lambda: _advice(adata))


def columns_in_raw(adata: AnnData) -> Array | None:
    """Where each column of ``adata`` is in ``adata.raw``, unless the two have the same columns."""
    names, known = frame(adata.var).index, frame(adata.raw.var).index
    if names.equals(known):
        return None
    remedy = "Give both the same unique names, or start from adata.raw.to_adata()."
    if not known.is_unique:
        raise ValueError(f"Names such as {listing(known[known.duplicated()], 2)} repeat in adata.raw. {remedy}")
    if ((columns := known.get_indexer(names)) < 0).any():
        raise ValueError(f"adata.raw lacks {listing(names[columns < 0], 2)}; it has {listing(known, 2)}. {remedy}")
    return np.asarray(columns)


def _own_columns_of_raw(adata: AnnData) -> Data:
    data, columns = raw_data(adata), columns_in_raw(adata)
    return replace(data, matrix=data.matrix if columns is None else data.matrix.columns(columns), var=frame(adata.var))


def _counts_are_in_raw(adata: AnnData) -> bool:
    """Whether an earlier call took its counts from ``raw``, and ``X`` has not become counts since."""
    records = (adata.uns.get(key) for key in result_keys(adata))
    if adata.raw is None or not any(isinstance(record, Mapping) and record.get("layer") == RAW for record in records):
        return False
    return adata.X is None or not holds_counts(matrix_of(adata, None))


def matrix_of(adata: AnnData, layer: str | None) -> Matrix:
    """``X`` or a layer."""
    names = layer_names(adata)
    if layer is not None and layer not in names:
        raise KeyError(f"The data have no layer {layer!r}. Their layers are: {listing(names) or 'none'}.")
    if (x := adata.X if layer is None else adata.layers[layer]) is None:
        raw = "" if adata.raw is None else " For adata.raw, pass use_raw=True (--use-raw) to pp.vss."
        raise ValueError(f"adata.X is None. Pass layer=, one of: {listing(names) or '(there are none)'}.{raw}")
    return as_matrix(x)


def result_keys(adata: AnnData) -> list[str]:
    """The layers that a Model made."""
    return [name for name in layer_names(adata) if names_of(name).model in adata.obs.columns]


def result_columns(adata: AnnData) -> list[str]:
    """The columns of ``obs`` and ``var`` that describe those layers."""
    return [column for key in result_keys(adata) for column in names_of(key)] + [IN_X]


def _is_copy(matrix: Matrix, adata: AnnData, key: str) -> bool:
    # The result of "none" may rightly equal its input, and so may a matrix of zeros.
    is_none = adata.uns.get(key, {}).get("method") == "none"
    return not is_none and not holds_integers(matrix) and look_equal(matrix, matrix_of(adata, key))


def _counts_moved_to(adata: AnnData) -> str | None:
    """The layer with the counts, if a result was put in ``X`` and the user has not put counts there since."""
    sources = {record.source for record in in_x(adata)}
    if len(sources) != 1 or ((source := sources.pop()) not in layer_names(adata) and source != RAW):
        return None
    x = matrix_of(adata, None)
    if any(look_equal(x, matrix_of(adata, key)) for key in result_keys(adata)):
        return source
    if source != RAW and not holds_counts(counts := matrix_of(adata, source)) and not look_equal(x, counts):
        raise ValueError(
            f"adata.X is no longer the result that was put there, and may or may not be new signal. Pass "
            f"layer={source!r}; if X holds new signal, put that in the layer first."
        )
    return None if holds_counts(x) else source


def _advice(adata: AnnData) -> str:
    for name in layer_names(adata):
        if holds_integers(matrix_of(adata, name)):
            return f"The layer {name!r} holds integers: pass layer={name!r} (--layer)."
    if adata.X is not None and holds_integers(matrix_of(adata, None)):
        return "adata.X holds integers: leave out layer= (--layer) and use_raw= (--use-raw)."
    if adata.raw is not None and holds_integers(as_matrix(adata.raw.X)):
        return "adata.raw holds integers: pass use_raw=True (--use-raw) to pp.vss, or use adata.raw.to_adata()."
    return "Start from the raw counts."
