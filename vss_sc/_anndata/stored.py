"""The Model and the size factors that a call left in an AnnData."""

import numpy as np
import pandas as pd
from anndata import AnnData

from .._data.data import column_of
from .._model.load import from_record
from .._model.model import Model
from .._utils.annotated import frame
from .._utils.log import listing
from .._utils.types import Array
from .find import require_anndata
from .names import key_of, names_of


def stored_model(adata: AnnData, key: str = "vss") -> Model:
    """The Model that :func:`vss_sc.pp.vss` stored under ``key``."""
    fingerprint = stored_fingerprint(adata, key)
    if key not in adata.uns:
        raise KeyError(
            f"adata.uns has no Model {key!r}. Run vs.pp.vss on this object first. If it comes from concat, which "
            "drops uns, apply the Model again, or pass uns_merge='first'."
        )
    stored = from_record(adata.uns[key], f"adata.uns[{key!r}]")
    if fingerprint not in (None, stored.fingerprint):
        raise ValueError(
            f"adata.uns[{key!r}] is not the Model that made these rows' values. Run vs.pp.vss or vss_apply again."
        )
    return stored


def stored_fingerprint(adata: AnnData, key: str) -> str | None:
    """The fingerprint of the one Model behind all rows, if a Model was applied."""
    require_anndata(adata)
    if names_of(key).model not in adata.obs.columns:
        return None
    found = frame(adata.obs)[names_of(key).model].unique()
    if len(found) > 1:
        raise ValueError(
            f"The rows of layers[{key!r}] come from different fits ({listing(found)}), whose values cannot be "
            "compared. Concatenate first and then run vs.pp.vss, or apply one Model to every sample with "
            "vs.pp.vss_apply."
        )
    return str(found[0])


def was_applied(obs: pd.DataFrame, key: str, model: Model) -> bool:
    """Whether this Model made the result ``key`` of all rows."""
    return names_of(key).model in obs and bool((obs[names_of(key).model] == model.fingerprint).all())


def stored_sizes(obs: pd.DataFrame, key: str) -> Array:
    """The size factors of the result ``key``."""
    return np.asarray(column_of(obs, names_of(key).size_factor, "obs", "key"), np.float64)


def are_own_size_factors(obs: pd.DataFrame, model: Model, size_factors: object) -> bool:
    """Whether the argument names the size factors that this Model left, which are on its scale already."""
    keys = filter(None, map(key_of, obs.columns)) if isinstance(size_factors, str) else ()
    return any(size_factors == names_of(key).size_factor and was_applied(obs, key, model) for key in keys)
