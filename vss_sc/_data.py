"""What a fit reads: a matrix with its annotations, taken from an AnnData or streamed from files."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias

import anndata
import numpy as np
import pandas as pd
from anndata import AnnData

from ._bins import Bins, Grid, regions_of
from ._blocks import Block, Matrix, as_matrix
from ._compat import frame, layer_names
from ._log import listing
from ._stats.scan import N_EXAMPLES, examples
from ._types import Array

Mask: TypeAlias = "str | Array | pd.Series[bool] | list[bool] | None"
COUNTS_LAYER = "counts"
RESULT_COLUMNS = {"obs": ("size_factor", "model", "curve"), "var": ("mean", "dispersion")}  # after the key and "_"
DESIGN_SLOT = "vss_design"  # where readers and pseudobulk record how their rows relate


@dataclass(eq=False)
class Data:
    """A matrix to fit or transform. ``place`` names it in messages; ``var`` is ``None`` for a streamed grid."""

    matrix: Matrix
    obs: pd.DataFrame
    var: pd.DataFrame | None
    place: str
    layer: str | None = None
    recorded: Mapping[str, Any] = field(default_factory=dict)
    grid: Bins | None = None
    checked: bool = False  # made by us from values that passed validation
    advice: Callable[[], str] = lambda: "Start from the raw counts."

    @cached_property
    def bins(self) -> Bins | None:
        """The columns' coordinates, if they have any."""
        return self.grid if self.grid is not None or self.var is None else regions_of(self.var)

    @property
    def names(self) -> pd.Index[Any]:
        """The columns' names."""
        if self.var is None:
            raise ValueError("This method or size factor needs named columns, which streamed tracks lack: use 'curve'.")
        return self.var.index


def binned_anndata(values: Array, obs: pd.DataFrame, bins: Bins, uns: dict[str, Any]) -> AnnData:
    """Rows by bins. A grid's names cannot repeat, and for a genome checking that takes longer than reading it."""
    with anndata.settings.override(check_uniqueness=not isinstance(bins, Grid)):
        return AnnData(values, obs=obs, var=bins.to_var(), uns=uns)


def require_anndata(adata: object) -> None:
    """Refuse anything but an AnnData with rows and columns."""
    if hasattr(adata, "mod"):
        raise TypeError('A MuData holds several assays, each with its own noise. Pass one, such as mdata["rna"].')
    if not isinstance(adata, AnnData):
        raise TypeError(f"Expected an AnnData, not {type(adata).__name__}. Wrap a matrix with anndata.AnnData(X).")
    if 0 in adata.shape:
        raise ValueError(f"The AnnData is empty (shape {adata.shape}). Check the filters that made it.")


def data_of(adata: AnnData, layer: str | None) -> Data:
    """The counts or tracks in ``layer``; by default in ``X``, or wherever ``set_x`` moved them."""
    require_anndata(adata)
    layer = _replaced_by(adata) if layer is None else layer
    place = "adata.X" if layer is None else f"adata.layers[{layer!r}]"
    matrix, obs = matrix_of(adata, layer), frame(adata.obs)
    for key in result_keys(adata):
        if layer == key or (matrix.in_memory and not is_whole(matrix) and _is_copy(matrix, adata, key)):
            raise ValueError(f"{place} is already stabilized (as {key!r}), and counts are needed. {_advice(adata)}")
    recorded = adata.uns.get(DESIGN_SLOT, {})
    return Data(matrix, obs, frame(adata.var), place, layer, recorded, advice=lambda: _advice(adata))


def matrix_of(adata: AnnData, layer: str | None) -> Matrix:
    """``X`` or a layer."""
    names = layer_names(adata)
    if layer is not None and layer not in names:
        raise KeyError(f"adata.layers has no {layer!r}. It has: {listing(names) or 'nothing'}.")
    if (x := adata.X if layer is None else adata.layers[layer]) is None:
        raise ValueError(f"adata.X is None. Pass layer=, one of: {listing(names) or '(there are none)'}.")
    return as_matrix(x)


def column_of(table: pd.DataFrame, key: str, axis: str, purpose: str) -> pd.Series[Any]:
    """A column of ``obs`` or ``var``, named by the argument ``purpose``."""
    if key not in table.columns:
        raise KeyError(
            f"{purpose}={key!r} is not a column of adata.{axis}, which has: {listing(table.columns, 12) or 'none'}."
        )
    return table[key]


def aligned(values: Any, table: pd.DataFrame) -> Any:
    """A Series that is indexed by the table's names, in the table's order. Anything else as it is."""
    if isinstance(values, pd.Series) and values.index.is_unique and table.index.isin(values.index).all():
        return values.reindex(table.index)
    return values


def mask_of(mask: Mask, table: pd.DataFrame | None, axis: str) -> Array | None:
    """A mask given as booleans, or as the name of a boolean column."""
    if mask is None or table is None:
        return None
    values = np.asarray(column_of(table, mask, axis, f"mask_{axis}") if isinstance(mask, str) else aligned(mask, table))
    if values.dtype != bool or values.shape != (len(table),):
        raise ValueError(f"mask_{axis} must hold {len(table):,} booleans, not {values.dtype} of shape {values.shape}.")
    if not values.any():
        raise ValueError(f"mask_{axis} selects nothing. Set at least one entry to True.")
    return values


def positions(known: pd.Index[Any], names: pd.Index[Any]) -> Array:
    """Where each of ``names`` is among the ``known`` columns, or -1."""
    if known.equals(names):
        return np.arange(len(names))
    if not known.is_unique:
        raise ValueError(
            f"Columns match by name, but names such as {known[known.duplicated()][0]!r} repeat in the fitted data. "
            "Call adata.var_names_make_unique() and fit again."
        )
    return np.asarray(known.get_indexer(names))


def first_rows(matrix: Matrix) -> Block:
    """A few rows, as evidence of what a matrix holds. Rows of a whole genome are cut short."""
    if matrix.shape[1] > 10**6:
        matrix = matrix.columns(np.arange(0, matrix.shape[1], matrix.shape[1] // 10**5))
    return Block.of(matrix.rows(np.arange(min(N_EXAMPLES, matrix.shape[0]))))


def result_keys(adata: AnnData) -> list[str]:
    """The layers that a Model made."""
    return [name for name in layer_names(adata) if f"{name}_model" in adata.obs.columns]


def result_columns(adata: AnnData) -> list[str]:
    """The columns of ``obs`` and ``var`` that describe those layers."""
    suffixes = *RESULT_COLUMNS["obs"], *RESULT_COLUMNS["var"], "variance", "noise", "excess"
    return [f"{key}_{suffix}" for key in result_keys(adata) for suffix in suffixes]


def is_whole(matrix: Matrix) -> bool:
    """Whether the first rows hold only non-negative integers."""
    return matrix.dtype.kind != "f" or all(
        (row >= 0).all() and (row % 1 == 0).all() for row in examples(first_rows(matrix))
    )


def _is_copy(matrix: Matrix, adata: AnnData, key: str) -> bool:
    # The result of "none" may rightly equal its input.
    return adata.uns.get(key, {}).get("method") != "none" and _first_rows_match(matrix, matrix_of(adata, key))


def _first_rows_match(a: Matrix, b: Matrix) -> bool:
    return np.array_equal(first_rows(a).dense(), first_rows(b).dense(), equal_nan=True)


def _replaced_by(adata: AnnData) -> str | None:
    """The layer with the counts, if ``set_x`` put a result in ``X`` and ``X`` has not become counts again."""
    for key in result_keys(adata) if adata.X is not None else []:
        record = adata.uns.get(key, {"set_x": True})  # concat drops uns
        source = str(record.get("layer", COUNTS_LAYER))
        if not record.get("set_x") or source not in layer_names(adata) or is_whole(x := matrix_of(adata, None)):
            continue
        if key in adata.uns:
            # X may since have been scaled, or its layer made again. New counts, as from SoupX, would not be compressed.
            values, counts = first_rows(x).data, first_rows(matrix_of(adata, source)).data
            if np.nanmin(values, initial=0) < 0 or np.nanmax(values, initial=0) < np.nanmax(counts, initial=0) / 2:
                return source
        if _first_rows_match(x, matrix_of(adata, key)):
            return source
    return None


def _advice(adata: AnnData) -> str:
    for name in layer_names(adata):
        if is_whole(matrix_of(adata, name)):
            return f"adata.layers[{name!r}] holds integers: pass layer={name!r}."
    if adata.X is not None and is_whole(matrix_of(adata, None)):
        return "adata.X holds integers: leave out layer=."
    if adata.raw is not None and is_whole(as_matrix(adata.raw.X)):
        return "adata.raw holds integers: use adata.raw.to_adata()."
    return "Start from the raw counts."
