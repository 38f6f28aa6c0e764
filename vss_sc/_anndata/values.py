"""Stabilized values for later steps: from a stored layer, or from counts and a Model with no layer at all."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from anndata import AnnData

from .._blocks import Block, Matrix, are_copies, as_matrix, selector
from .._data.data import Data, is_tally
from .._data.design import labels, rows_by
from .._model import checks
from .._model.apply import Stabilizer, bind
from .._model.columns import columns_of
from .._model.model import Model, require_model
from .._model.size_factors import GIVEN, SizeFactors, is_auto
from .._stats.pca.operand import Operand
from .._stats.summaries.rows import row_stats
from .._stats.transforms.residuals import DenseTransform, Split
from .._utils.annotated import frame, layer_names
from .._utils.log import listing, warn
from .._utils.types import Array
from .contents import are_equal, holds_counts, look_equal
from .find import data_of, matrix_of
from .names import names_of
from .stored import are_own_size_factors, stored_fingerprint, stored_model, stored_sizes, was_applied
from .x import in_x, mirrors

_LIKE_SIZES = 1.1  # experiments whose libraries differ by less are on one scale under a fixed transform


@dataclass(frozen=True)
class Values:
    """A matrix that is stabilized already, or is so once ``stabilizer`` has been through each block."""

    matrix: Matrix
    stabilizer: Stabilizer | None = None

    def operand(self, mask: Array | None = None) -> Operand:
        """The columns in ``mask``, by default all."""
        mask = np.ones(self.matrix.shape[1], bool) if mask is None else mask
        if self.stabilizer is not None and isinstance(dense := self.stabilizer.transforms[0], DenseTransform):
            size = dense.usable(self.stabilizer.size)
            split, right = dense.splitter(size, mask)
            return Operand(self.matrix, lambda block: split(block, size[block.rows]), right)
        # Columns are chosen first, so that only those are transformed.
        select, stabilizer = selector(mask), self.stabilizer and self.stabilizer.of_columns(np.flatnonzero(mask))

        def plain(block: Block) -> Split:
            block = select(block)
            return Split(block if stabilizer is None else stabilizer.block(block), np.empty((block.shape[0], 0)))

        return Operand(self.matrix, plain, np.empty((mask.sum(), 0)))


def stored(adata: AnnData, key: str) -> Matrix:
    """A layer of stabilized values, all of one fit."""
    stored_fingerprint(adata, key)
    if key not in layer_names(adata):
        raise KeyError(f"adata.layers has no {key!r}. Run vs.pp.vss(adata) first, or pass the key= that you gave it.")
    return matrix_of(adata, key)


def input_of(adata: AnnData, key: str, layer: str | None = None) -> Data:
    """The counts or tracks from which the layer ``key`` was made, unless they have moved to ``layer``."""
    layer = layer or adata.uns.get(key, {}).get("layer")
    return data_of(adata, None if layer is None else str(layer))


def values_of(
    adata: AnnData, key: str, model: Model | None, layer: str | None = None, size_factors: SizeFactors = "auto"
) -> Values:
    """The layer ``key``; or with a Model, the counts in ``layer`` transformed on the fly."""
    automatic = is_auto(size_factors)
    if model is None:
        if layer is not None or not automatic:
            raise ValueError("layer= and size_factors= go with model=. To use a stored result, pass its name as key=.")
        return Values(stored(adata, key))
    model, data = require_model(model), data_of(adata, layer)
    # The counts may have changed, so they are measured afresh unless size factors were given, or columns were cut.
    if (
        automatic
        and was_applied(data.obs, key, model)
        and (model.size_factor_kind in GIVEN or adata.n_vars < model.n_columns)
    ):
        return Values(data.matrix, _as_applied(model, data, key))
    own = are_own_size_factors(data.obs, model, size_factors)
    return Values(data.matrix, bind(model, data, size_factors=size_factors, are_its_own=own))


def counts_and_stabilizer(adata: AnnData, key: str, layer: str | None) -> tuple[Data, Stabilizer, Array]:
    """The counts behind the result ``key``, checked, with the Model bound to them as it was, and their totals."""
    model, data = stored_model(adata, key), input_of(adata, key, layer)
    rows = row_stats(data.matrix)
    (checks.check_range if model.signal else checks.check_counts)(data, rows)
    stabilizer = _as_applied(model, data, key)
    is_whole = data.names.equals(model.names) and not is_tally(data.names).any()
    if is_whole and model.size_factor_kind == "total" and not model.signal:
        expected = stabilizer.size * model.reference[model.groups[0]]
        if not np.allclose(rows.total, expected, rtol=0.01):
            raise ValueError(f"The counts in {data.place} have changed since vs.pp.vss. Run it again.")
    return data, stabilizer, rows.total


def _as_applied(model: Model, data: Data, key: str) -> Stabilizer:
    size, groups = stored_sizes(data.obs, key), applied_groups(data.obs, key, model)
    # What was learned of the columns is in var as well, where it has followed any cutting and renaming.
    in_var = {name: getattr(names_of(key), name, None) for name in model.learned.columns}
    if data.var is not None and all(column in data.var for column in in_var.values()):
        learned = replace(model.learned, columns={name: data.var[in_var[name]].to_numpy(float) for name in in_var})
    else:
        learned = model.learned.at(columns_of(model, data))
    return Stabilizer(model, size, groups, learned, data.obs.index)


def x_was_edited(adata: AnnData, key: str) -> bool:
    """Whether the user has changed the copy of the result ``key`` in ``X``, as ``regress_out`` and ``scale`` do."""
    if not mirrors(adata, key) or key not in layer_names(adata) or are_copies(adata.X, adata.layers[key]):
        return False
    x, layer = matrix_of(adata, None), matrix_of(adata, key)
    if are_equal(x, layer):
        return False
    if key in adata.uns:  # if X is still what the Model makes of the counts, it is the layer that was changed
        data = input_of(adata, key)
        if are_equal(x, as_matrix(_as_applied(stored_model(adata, key), data, key).layer(data.matrix))):
            return False
    if not holds_counts(x):
        return True
    if look_equal(x, input_of(adata, key).matrix):  # the user has put the counts back
        return False
    raise ValueError(
        f"adata.X holds other counts than layers[{key!r}] was made from. Put them in a layer, and run "
        "vs.pp.vss again with that layer=."
    )


def report_ignored_edit(adata: AnnData, key: str, results: str) -> None:
    """Say so, if a step that works from the counts cannot take the user's change to ``X`` into account."""
    if x_was_edited(adata, key):
        warn(
            f"adata.X has changed since pp.vss. {results} come from the counts, so they do not reflect that change. To "
            f"go on from X, use scanpy's own function. To confirm the counts, pass layer={in_x(adata)[0].source!r}."
        )


def applied_groups(obs: pd.DataFrame, key: str, model: Model) -> dict[str, Array]:
    """The rows that took each curve when the layer ``key`` was made."""
    if len(groups := model.groups) == 1:
        return {groups[0]: np.arange(len(obs))}
    return rows_by(labels(obs, names_of(key).curve, "key"))


def require_one_scale(adata: AnnData, key: str, model: Model | None = None, values: Values | None = None) -> None:
    """Refuse to compare rows that took different curves, or that were scaled to different depths."""
    if values is not None and values.stabilizer is not None:
        groups = [*values.stabilizer.groups]
    else:
        groups = [*map(str, frame(adata.obs).get(names_of(key).curve, pd.Series()).unique())]
    if len(groups) < 2:
        return
    if model is not None or key in adata.uns:
        model = model or stored_model(adata, key)
        sizes = [model.reference.get(group, 1.0) for group in groups]
        if not model.learned.curves and max(sizes) <= _LIKE_SIZES * min(sizes):
            return
    raise ValueError(
        f"The rows are on different scales: {listing(groups)} each have a curve or a depth of their own. "
        "Fit with shared=True (or shared='mark', and then take one mark), and leave controls out."
    )
