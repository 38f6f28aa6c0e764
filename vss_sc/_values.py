"""Stabilized values for later steps: from a stored layer, or from counts and a Model with no layer at all."""

from __future__ import annotations

from copy import copy
from dataclasses import dataclass

import numpy as np
from anndata import AnnData

from . import get
from ._apply import Stabilizer, bind, columns_of, groups_of
from ._blocks import Block, Matrix
from ._compat import layer_names
from ._data import Data, data_of, matrix_of
from ._model import Model
from ._stats.operand import Operand
from ._stats.residuals import DenseTransform, Split
from ._types import Array


@dataclass(frozen=True)
class Values:
    """A matrix that is stabilized already, or is so once ``stabilizer`` has been through each block."""

    matrix: Matrix
    stabilizer: Stabilizer | None = None

    def operand(self, mask: Array | None = None) -> Operand:
        """The columns in ``mask``, by default all."""
        stabilizer, n_columns, position = self.stabilizer, self.matrix.shape[1], None
        if mask is not None and not mask.all():
            position, n_columns = np.where(mask, np.cumsum(mask) - 1, -1).astype(np.int32), int(mask.sum())
        if stabilizer is not None and isinstance(dense := stabilizer.transforms[0], DenseTransform):
            size = dense.usable(stabilizer.size)
            split, right = dense.splitter(size, stabilizer.column, position)
            return Operand(self.matrix, lambda block: split(block, size[block.rows]), right)

        if stabilizer is not None and position is not None:  # so that only the chosen columns are transformed
            stabilizer = copy(stabilizer)
            stabilizer.column = stabilizer.column[position >= 0] if len(stabilizer.column) else stabilizer.column

        def plain(block: Block) -> Split:
            block = block.take(position, n_columns)
            return Split(block if stabilizer is None else stabilizer.block(block), np.empty((block.shape[0], 0)))

        return Operand(self.matrix, plain, np.empty((n_columns, 0)))


def stored(adata: AnnData, key: str) -> Matrix:
    """A layer of stabilized values, all of one fit."""
    get.stored_fingerprint(adata, key)
    if key not in layer_names(adata):
        raise KeyError(f"adata.layers has no {key!r}. Run vs.pp.vss(adata) first, or pass the key= that you gave it.")
    return matrix_of(adata, key)


def input_of(adata: AnnData, key: str) -> Data:
    """The counts or tracks from which the layer ``key`` was made."""
    layer = adata.uns.get(key, {}).get("layer")
    return data_of(adata, None if layer is None else str(layer))


def values_of(adata: AnnData, key: str, model: Model | None, layer: str | None = None) -> Values:
    """The layer ``key``; or with a Model, the counts in ``layer`` transformed on the fly."""
    if model is None:
        if layer is not None:
            raise ValueError(
                "layer= says where the counts for model= are. To use a stored result, pass its name as key=."
            )
        return Values(stored(adata, key))
    state, data = Model.state_of(model), data_of(adata, layer)
    column = f"{key}_model"
    if column in data.obs and (data.obs[column] == model.fingerprint).all():
        # These depths were measured before any genes were cut.
        size = data.obs[f"{key}_size_factor"].to_numpy(np.float64)
        return Values(
            data.matrix,
            Stabilizer(state, size, applied_groups(adata, key, model, data), columns_of(state, data)),
        )
    return Values(data.matrix, bind(state, data))


def applied_groups(adata: AnnData, key: str, model: Model, data: Data) -> dict[str, Array]:
    """The rows that took each curve when the layer ``key`` was made."""
    applied = np.asarray(adata.uns.get(key, {}).get("applied", []))
    return groups_of(Model.state_of(model), data, experiment=str(applied[0]) if len(applied) == 1 else None)
