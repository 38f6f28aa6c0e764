"""PCA of stabilized values, and the projection of new data onto it."""

from __future__ import annotations

from collections.abc import Sequence
from types import EllipsisType
from typing import Any, Literal

import numpy as np
from anndata import AnnData

from .. import get
from .._anndata import write
from .._anndata.find import data_of, matrix_of, require_anndata
from .._anndata.maker import maker_of, sizes_of_cells
from .._anndata.stored import stored_fingerprint
from .._anndata.values import Values, require_one_scale, values_of, x_was_edited
from .._anndata.x import mirrors
from .._blocks import single_threaded_blas
from .._data.covariates import Covariates, shift_of
from .._data.data import DESIGN_SLOT, Mask, is_tally, mask_of, positions
from .._model.apply import Stabilizer
from .._model.model import Model
from .._model.size_factors import SizeFactors
from .._stats.pca import solver
from .._stats.pca.spikes import Spectrum
from .._stats.pca.weighted import Rows, weighted_pca
from .._utils.annotated import frame
from .._utils.log import info, listing, say, warn
from .._utils.types import Array, Seed
from ..methods._table import MOST_REPLICATES

_MOST_READ_FROM_X = 50  # columns, up to which scanpy finds neighbours in X


def pca(
    adata: AnnData,
    *,
    weighted: bool | Literal["auto"] = "auto",
    covariates: str | Sequence[str] | None = None,
    key: str = "vss",
    model: Model | None = None,
    layer: str | None = None,
    size_factors: SizeFactors = "auto",
    n_comps: int | None = None,
    mask_var: Mask | EllipsisType = ...,
    key_added: str | None = None,
    rng: Seed = 0,
) -> None:
    """Find the principal components of the stabilized values, without making sparse input dense.

    For cells, genes and cells are weighted by their noise, and each component by its reliability, so there are no
    features or number of components to choose. :doc:`/pca` explains how.

    Parameters
    ----------
    adata
        Data after :func:`vss_sc.pp.vss`; or raw counts, with ``model``.
    weighted
        ``False`` is the plain PCA, equal to scanpy's. ``"auto"`` is plain for tracks, pseudo-bulks and any data of
        at most 50 rows, which are taken for bulk samples, and otherwise weighted.
    covariates
        Columns of ``obs`` to take out of every gene: a straight line in each numeric one, and the mean of each
        level of any other.
    key
        The stabilized layer. If you have changed its copy in ``X``, as ``sc.pp.regress_out`` does, the result is the
        plain PCA of ``X``; ``layer=key`` takes the layer even so.
    model
        Transform the counts on the fly instead, with no layer. This is the way for ``"pearson"`` and ``"clr"``.
    layer, size_factors
        With ``model``, as in :func:`vss_sc.pp.vss_apply`.
    n_comps
        The number of components. By default it is 50, or as many as the data allow.
    mask_var
        The columns to use: by default ``var["highly_variable"]`` if it exists. ``None`` means all.
        Columns with NaN are left out.
    key_added
        Store the result under this name instead of in scanpy's usual slots.
    rng
        The seed of the iteration's start, and of the sample that the weighted PCA takes of over 50,000 rows.

    Returns
    -------
    Nothing. Writes scanpy's slots, ``obsm["X_pca"]``, ``varm["PCs"]`` and ``uns["pca"]``, and for
    :func:`project` the column means in ``var["pca_mean"]``. After a weighted PCA, ``uns["pca"]`` also has
    ``n_signal``, each component's ``reliability``, the ``eigenvalues`` and the ``noise_edge``, and
    ``varm["PCs"]`` includes the weights.
    """
    if not isinstance(weighted, bool | np.bool_) and weighted != "auto":
        raise ValueError(f"weighted must be True, False or 'auto', not {weighted!r}.")
    values = values_of(adata, key, model, None if model is None and layer == key else layer, size_factors)
    if is_of_x := (model is None and layer is None and x_was_edited(adata, key)):
        values, weighted = _edited_x(adata, key, weighted), False
    require_one_scale(adata, key, model, values)
    scores_key, loadings_key, uns_key = ("X_pca", "PCs", "pca") if key_added is None else (key_added,) * 3
    write.check_free(adata, uns_key)
    if isinstance(mask_var, EllipsisType):
        mask_var = "highly_variable" if "highly_variable" in adata.var.columns else None
    mask = mask_of(mask_var, frame(adata.var), "var")
    used = ~is_tally(adata.var_names) if mask is None else mask.copy()
    maker = maker_of(adata, key, values) if weighted else None
    is_weighted = _are_cells(adata, maker) if weighted == "auto" else bool(weighted)
    size = sizes_of_cells(maker) if is_weighted and maker is not None else np.ones(adata.n_obs)
    if is_weighted and maker is None:
        say(
            f"adata holds no Model of layers[{key!r}], so genes are weighted by their variance, which is a little less "
            "sharp than by their noise. Pass model=, or keep the Model with concat's uns_merge='first'."
        )
    n_rows = int(np.count_nonzero(size))
    _n_components(n_comps, n_rows, used)
    terms = Covariates.of(frame(adata.obs), covariates, size > 0)

    def solve() -> tuple[solver.Components, Spectrum | None]:
        arguments = values.operand(used), _n_components(n_comps, n_rows, used), np.random.default_rng(rng)
        if not is_weighted:
            return solver.pca(*arguments, terms.design), None
        transform = None if maker is None else maker.of_columns(np.flatnonzero(used)).typical_transform()
        return weighted_pca(*arguments, Rows(adata.obs_names, size, terms.design), transform)

    try:
        found, spectrum = solve()
    except solver.MissingValuesError as error:
        info(f"{error.columns.sum():,} columns with NaN are left out of the PCA")
        used[used] = ~error.columns
        found, spectrum = solve()

    loadings = np.zeros((adata.n_vars, found.scores.shape[1]), np.float32)
    mean = np.full(adata.n_vars, np.nan)
    loadings[used], mean[used] = found.loadings, found.mean
    params: dict[str, Any] = {"zero_center": True, "vss_n_columns": int(used.sum()), "weighted": is_weighted}
    if (chosen := mask_var if isinstance(mask_var, str) else mask) is not None:
        params["mask_var"] = chosen  # sc.tl.ingest reads it
    if not is_of_x and (fingerprint := stored_fingerprint(adata, key) if model is None else model.fingerprint):
        params["vss_model"] = fingerprint
    summary = {"params": params} | _summary(found, spectrum, terms)
    slots = {"obsm": {scores_key: found.scores}, "varm": {loadings_key: loadings}, "var": {f"{uns_key}_mean": mean}}
    write.write(adata, {**slots, "uns": {uns_key: summary}})
    if adata.n_vars <= _MOST_READ_FROM_X and adata.n_obs > MOST_REPLICATES:
        notify = say if mirrors(adata, key) else warn  # without the result in X, scanpy would read the counts
        notify(
            f"With only {adata.n_vars} columns, sc.pp.neighbors reads X instead of the components. "
            f"Pass it use='obsm.{scores_key}'."
        )


def _edited_x(adata: AnnData, key: str, weighted: bool | Literal["auto"]) -> Values:
    """``X`` as the user left it. Its noise is no longer the Model's, so it cannot be weighted."""
    remedy = f"For a weighted PCA of the values as pp.vss left them, pass layer={key!r}, and covariates= if need be."
    if weighted and weighted != "auto":
        raise ValueError(f"adata.X has changed since pp.vss, so its noise is not known. {remedy}")
    if weighted:
        say(f"adata.X has changed since pp.vss, so this is the plain PCA of X. {remedy}")
    return Values(matrix_of(adata, None))


def _are_cells(adata: AnnData, maker: Stabilizer | None) -> bool:
    """Whether the rows are cells or spots, and not tracks, pseudo-bulks or the few samples of a bulk experiment."""
    are_tracks = DESIGN_SLOT in adata.uns or (maker is not None and bool(maker.model.signal))
    return adata.n_obs > MOST_REPLICATES and not are_tracks


def _n_components(asked: int | None, n_rows: int, used: Array) -> int:
    n_columns = int(used.sum())
    most = min(n_rows - 1, n_columns)
    if most < 1:
        raise ValueError(f"PCA needs two rows, and a column without NaN, but there are {n_rows} and {n_columns}.")
    if asked is not None and not 1 <= asked <= most:
        raise ValueError(
            f"n_comps={asked} is not possible: {n_rows:,} rows by {n_columns:,} columns allow 1 to {most}."
        )
    return asked or min(most, solver.N_COMPS)


def _summary(found: solver.Components, spectrum: Spectrum | None, covariates: Covariates) -> dict[str, Any]:
    summary: dict[str, Any] = {
        "variance": found.variance,
        "variance_ratio": found.variance / (found.total_variance or 1),
    }
    if len(covariates.terms):
        summary["covariates"] = covariates.record(found.effects)
    if spectrum is None:
        return summary
    remedy = "; a larger n_comps may find more" if spectrum.n_signal == len(found.variance) else ""
    info(f"{spectrum.n_signal} of {len(found.variance)} components stand out of the noise{remedy}")
    return summary | {
        "n_signal": spectrum.n_signal,
        "reliability": spectrum.reliability,
        "eigenvalues": spectrum.eigenvalues,
        "noise_edge": spectrum.edge,
    }


def project(
    query: AnnData,
    reference: AnnData,
    *,
    key: str = "vss",
    model: Model | None = None,
    layer: str | None = None,
    size_factors: SizeFactors = "auto",
) -> None:
    """Place new counts in a reference's principal components, through its frozen Model and weights.

    Parameters
    ----------
    query
        Raw counts. Genes match by name; a missing one is taken to lie at the reference's mean. The
        reference's covariates are taken out too, as far as the query has their columns and levels.
    reference
        Data after :func:`pca`.
    key
        The reference's stabilized layer.
    model
        The Model, if :func:`pca` was given one.
    layer, size_factors
        For the query, as in :func:`vss_sc.pp.vss_apply`.

    Returns
    -------
    Nothing. Writes ``query.obsm["X_pca"]``.
    """
    require_anndata(reference)
    model = model or get.model(reference, key)
    params, var = reference.uns.get("pca", {}).get("params", {}), frame(reference.var)
    if params.get("vss_model") != model.fingerprint or "pca_mean" not in var:
        raise ValueError("The reference's PCA was not made from this Model. Run vs.tl.pca(reference) first.")
    in_pca = var["pca_mean"].notna().to_numpy()
    if in_pca.sum() != params["vss_n_columns"]:
        raise ValueError("The reference has lost columns since its PCA. Run vs.tl.pca(reference) again.")

    data = data_of(query, layer)
    position = positions(var.index, data.names)
    shared = (position >= 0) & in_pca[position]
    if not shared.any():
        raise ValueError(
            f"The query has none of the PCA's columns ({listing(var.index[in_pca], 3)}). Use the same var_names."
        )
    if shared.sum() < in_pca.sum():
        warn(
            f"The query lacks {in_pca.sum() - shared.sum():,} of the PCA's {in_pca.sum():,} columns; they are taken at "
            "the reference's mean."
        )
    values = values_of(query, key, model, layer, size_factors)
    centred = values.operand(shared).centred(var["pca_mean"].to_numpy()[position[shared]])
    with single_threaded_blas():
        scores = centred.times(np.asarray(reference.varm["PCs"], np.float32)[position[shared]])
    if np.isnan(scores).any():
        raise ValueError("The query has NaN in columns of the reference's PCA. Drop those columns from the query.")
    if "covariates" in reference.uns["pca"]:
        scores -= shift_of(frame(query.obs), reference.uns["pca"]["covariates"])
    write.write(query, {"obsm": {"X_pca": scores}})
