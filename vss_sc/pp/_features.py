"""Feature selection on the stabilized scale."""

from dataclasses import replace

import numpy as np
import pandas as pd
from anndata import AnnData

from .. import get
from .._anndata import write
from .._anndata.names import names_of
from .._anndata.stored import stored_sizes
from .._anndata.values import Values, input_of, report_ignored_edit, require_one_scale, values_of
from .._blocks import single_threaded_blas
from .._data.data import is_tally
from .._data.design import labels
from .._model.model import Model
from .._model.size_factors import SizeFactors
from .._stats.pca import variability
from .._stats.transforms.residuals import PearsonResiduals
from .._stats.transforms.shapes import Tabulated
from .._stats.transforms.transform import Transform
from .._utils.annotated import frame
from .._utils.types import Array


def variable_features(
    adata: AnnData,
    *,
    key: str = "vss",
    model: Model | None = None,
    layer: str | None = None,
    size_factors: SizeFactors = "auto",
    n_top: int = 2000,
    batch_key: str | None = None,
) -> None:
    """Choose the genes or peaks that vary most, beyond what noise would explain.

    A gene's noise is how much it would vary by chance at your cells' depths. That is judged from other genes of similar
    expression, so that a marker cannot hide its own variation. For tracks, the noise is 1.

    Parameters
    ----------
    adata, key, model, layer, size_factors
        As for :func:`vss_sc.tl.pca`. ``layer`` alone says where the counts of the stored Model are now.
    n_top
        How many to choose. Columns that do not vary are never chosen.
    batch_key
        A column of ``obs``. Variance is then measured within batches, and their scores are averaged.

    Returns
    -------
    Nothing. Writes ``var["highly_variable"]``, and with the prefix ``key``: ``var["vss_variance"]``,
    ``var["vss_noise"]`` and the score, ``var["vss_excess"]``. For ``sc.pl.highly_variable_genes`` it also writes
    ``uns["hvg"]``, the mean value as ``var["means"]``, the variance over the noise as ``var["dispersions"]``, and the
    score again as ``var["dispersions_norm"]``.
    """
    if not isinstance(n_top, int | np.integer) or n_top < 1:
        raise ValueError(f"n_top must be a positive integer, not {n_top!r}.")
    if model is None and layer is not None:
        model = get.model(adata, key)
    if model is None:
        report_ignored_edit(adata, key, "Features")
    values = values_of(adata, key, model, layer, size_factors)
    require_one_scale(adata, key, model, values)
    values, transform, size = _with_common_noise(adata, key, model or get.model(adata, key), values)
    batch = np.zeros(adata.n_obs, np.intp)
    if batch_key is not None:
        batch = pd.factorize(labels(frame(adata.obs), batch_key, "batch_key"))[0]
    n = np.bincount(batch, size > 0)
    if n.max() < 2:
        raise ValueError(
            "A variance needs two non-empty rows" + (f" in a batch of obs[{batch_key!r}]." if batch_key else ".")
        )
    with single_threaded_blas():
        # Empty rows go to a batch of their own, which is not scored.
        moments = values.operand().moments(np.where(size > 0, batch, len(n)))
    totals = np.zeros((4, adata.n_vars))
    for b in np.flatnonzero(n >= 2):
        scores = _scores(transform, moments.mean[b], moments.variance[b], size[(batch == b) & (size > 0)])
        totals += n[b] / n[n >= 2].sum() * np.array([moments.mean[b], moments.variance[b], *scores])
    mean, variance, score, noise = totals
    varies = np.flatnonzero((variance > 0) & ~is_tally(adata.var_names))
    chosen = np.zeros(adata.n_vars, bool)
    chosen[varies[np.argsort(-score[varies].astype(np.float32), kind="stable")[:n_top]]] = True
    names = names_of(key)
    columns = {"highly_variable": chosen, names.variance: variance, names.noise: noise, names.excess: score}
    relative = np.divide(variance, noise, out=np.zeros(len(noise)), where=noise > 0)
    columns |= {"means": mean, "dispersions": relative, "dispersions_norm": score}
    write.write(adata, {"var": columns, "uns": {"hvg": {"flavor": "vss"}}})


def _with_common_noise(adata: AnnData, key: str, model: Model, values: Values) -> tuple[Values, Transform, Array]:
    """The values, their transform and their size factors, with no gene's own dispersion to absorb its variation."""
    if model.varies_by_column:
        stabilizer = values.stabilizer
        if stabilizer is None:
            stabilizer = (values := values_of(adata, key, model, input_of(adata, key).layer)).stabilizer
        assert stabilizer is not None
        if model.params.get("dispersion") != "trend" or not model.recipe.is_dense:
            values = Values(values.matrix, replace(stabilizer, learned=stabilizer.learned.with_one_dispersion()))
    if values.stabilizer is None:
        return values, model.recipe.transform(model.learned, model.groups[0]), stored_sizes(frame(adata.obs), key)
    return values, values.stabilizer.transforms[0], values.stabilizer.size


def _scores(transform: Transform, mean: Array, variance: Array, size: Array) -> tuple[Array, Array]:
    """One batch's scores and noise."""
    score, noise, varies = np.zeros(len(mean)), np.zeros(len(mean)), variance > 0
    if isinstance(transform.shape, Tabulated):
        return np.nan_to_num((variance - 1) * np.sqrt((len(size) - 1) / 2)), noise + 1
    if not varies.any():
        return score, noise
    if isinstance(transform, PearsonResiduals):  # residuals are centred, so their mean does not tell the gene's level
        level = transform.mean[varies]
        known, _, expected, fourth = variability.noise_moments(transform, size, level.max())
    else:
        level = mean[varies] - (mean.min() if transform.is_dense else 0)
        largest = 4 * float(transform.shape.inverse(level.max())) + 1
        _, known, expected, fourth = variability.noise_moments(transform, size, largest)
    expected, fourth = (
        np.exp(np.interp(np.log(np.maximum(level, known[0])), np.log(known), np.log(m))) for m in (expected, fourth)
    )
    score[varies], noise[varies] = variability.excess(level, variance[varies], expected, fourth, len(size))
    return score, noise
