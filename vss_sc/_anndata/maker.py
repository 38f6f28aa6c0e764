"""The Model behind stabilized values, from which their noise is known."""

from dataclasses import replace

import numpy as np
from anndata import AnnData

from .._data.design import ALL
from .._model.apply import Stabilizer
from .._stats.summaries.size_factors import empty_droplets
from .._utils.annotated import frame
from .._utils.types import Array
from .names import names_of
from .stored import stored_fingerprint, stored_model, stored_sizes
from .values import Values, applied_groups


def maker_of(adata: AnnData, key: str, values: Values) -> Stabilizer | None:
    """The Model that gave these values, bound to their rows and columns; ``None`` if the data no longer tell."""
    if values.stabilizer is not None or key not in adata.uns or stored_fingerprint(adata, key) is None:
        return values.stabilizer
    model, obs, var, names = stored_model(adata, key), frame(adata.obs), frame(adata.var), names_of(key)
    # The columns' means are in var as well, where they have followed any cutting and renaming.
    columns = {"mean": var[names.mean].to_numpy(np.float64)} if names.mean in var else {}
    if names.size_factor not in obs or (model.recipe.is_dense and "mean" in model.learned.columns and not columns):
        return None
    learned = replace(model.learned, columns=columns)
    return Stabilizer(model, stored_sizes(obs, key), applied_groups(obs, key, model), learned, obs.index)


def sizes_of_cells(maker: Stabilizer) -> Array:
    """The size factors, with 0 for empty droplets where those are most of the rows, as in the fit."""
    if maker.model.size_factor_kind != "total" or ALL not in maker.model.reference:
        return maker.size
    is_droplet = empty_droplets(maker.size * maker.model.reference[ALL])
    return np.where(is_droplet, 0, maker.size) if is_droplet.mean() > 0.5 else maker.size
