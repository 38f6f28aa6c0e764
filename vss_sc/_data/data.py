"""What a fit reads: a matrix with its annotations, taken from an AnnData or streamed from files."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import anndata
import numpy as np
import pandas as pd
from anndata import AnnData

from .._blocks import Matrix
from .._utils.log import listing
from .._utils.types import Array
from .bins import Bins, Grid, regions_of

type Mask = str | Array | pd.Series[bool] | list[bool] | None
DESIGN_SLOT = "vss_design"  # where readers and pseudobulk record how their rows relate
# What HTSeq (old, new, and as R renames it), STAR and featureCounts list among the genes, and is no gene.
_UNASSIGNED = ("no_feature", "ambiguous", "too_low_aQual", "not_aligned", "alignment_not_unique")
_TALLIES = [prefix + name for prefix in ("", "__", "X__") for name in _UNASSIGNED]
_TALLIES += ["N_unmapped", "N_multimapping", "N_noFeature", "N_ambiguous", "unmapped", "Total", "total", "TOTAL"]
_TALLIES += [f"Unassigned_{name}" for name in ("Unmapped", "MultiMapping", "NoFeatures", "Ambiguity", "MappingQuality")]
_TALLY_INDEX = pd.Index(_TALLIES)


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
    was_moved: bool = False  # X was asked for, but its counts had moved to the layer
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


def is_tally(names: pd.Index[Any]) -> Array:
    """Which columns are a counting tool's summaries, and no genes."""
    if not names.is_unique:
        return np.asarray(names.isin(_TALLIES))
    found = names.get_indexer(_TALLY_INDEX)  # the index remembers its own names, so this is far quicker
    return np.bincount(found[found >= 0], minlength=len(names)) > 0


def binned_anndata(values: Array, obs: pd.DataFrame, bins: Bins, uns: dict[str, Any]) -> AnnData:
    """Rows by bins. A grid's names cannot repeat, and for a genome checking that takes longer than reading it."""
    with anndata.settings.override(check_uniqueness=not isinstance(bins, Grid)):
        return AnnData(values, obs=obs, var=bins.to_var(), uns=uns)


def column_of(table: pd.DataFrame, key: str, axis: str, purpose: str) -> pd.Series[Any]:
    """A column of ``obs`` or ``var``, named by the argument ``purpose``."""
    if key not in table.columns:
        place = "the table of cells or samples" if axis == "obs" else f"adata.{axis}"  # a command's user has no obs
        raise KeyError(
            f"{purpose}={key!r} is not a column of {place}, which has: {listing(table.columns, 12) or 'none'}."
        )
    return table[key]


def aligned(values: Any, table: pd.DataFrame) -> Any:
    """A Series that is indexed by names, in the table's order. Anything else as it is."""
    if not isinstance(values, pd.Series) or values.index.dtype.kind in "iu" or values.index.equals(table.index):
        return values
    if not values.index.is_unique or not table.index.isin(values.index).all():
        raise ValueError(
            f"A Series is matched by name, but its names ({listing(values.index, 2)}) repeat, or do not cover the "
            f"data's ({listing(table.index, 2)}). Rename them; or if the order is right, pass .to_numpy()."
        )
    return values.reindex(table.index)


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
