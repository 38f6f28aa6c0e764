"""Metrics of a method on single-cell counts."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._anndata.find import data_of
from .._anndata.values import values_of
from .._blocks import single_threaded_blas
from .._model.model import Model
from .._stats.pca.neighbours import overlap
from .._utils.annotated import frame
from .._utils.types import Seed
from ..methods import Method
from ._trials import Cells, Route, Trial, graph, route_of


def _prepare(
    adata: AnnData,
    method: str | Method,
    options: dict[str, Any],
    layer: str | None,
    size_factors: str | None,
    rng: Seed,
) -> tuple[Trial, Route]:
    data, rng = data_of(adata, layer), np.random.default_rng(rng)
    chosen = route_of(method, options, data)
    return Trial(Cells.sample(data, size_factors, rng), rng), chosen


def depth_leakage(
    adata: AnnData,
    method: str | Method = "auto",
    *,
    layer: str | None = None,
    size_factors: str | None = "auto",
    rng: Seed = 0,
    **options: Any,
) -> float:
    """How much sequencing depth shows in the PCs, from 0.5 (not at all) to 1.

    A random half of the cells is thinned to a third of its counts. The result is the cross-validated
    AUC of a logistic regression that tells the halves apart from the standardized PCs.

    Like the other cell metrics, it fits the method afresh to a seeded sample of at most 5,000 cells,
    and uses the PCs that :func:`vss_sc.tl.pca` would give, and 30 neighbours.

    Parameters
    ----------
    adata
        Raw counts.
    method, layer, **options
        As for :func:`vss_sc.pp.vss`. The method ``"scanpy"`` is scanpy's usual path instead: ``normalize_total``,
        ``log1p``, 2,000 highly variable genes and 50 plain PCs.
    size_factors
        A kind that can be measured on altered counts, or ``None``.
    rng
        The seed of the sample and of the thinning.
    """
    trial, chosen = _prepare(adata, method, options, layer, size_factors, rng)
    return trial.depth_leakage(trial.mixed_embedding(chosen))


def heldout_gain(
    adata: AnnData,
    method: str | Method = "auto",
    *,
    layer: str | None = None,
    size_factors: str | None = "auto",
    rng: Seed = 0,
    **options: Any,
) -> float:
    """How well neighbours predict counts that they have not seen. Higher is better.

    Every count is split binomially in two. Neighbours are found in one half, and their pooled, shrunken
    profile predicts the cell's other half. The result is the multinomial gain over the global profile, in
    nats per 1,000 molecules. It needs no labels, and favours no transform's scale.
    The parameters are those of :func:`depth_leakage`.
    """
    trial, chosen = _prepare(adata, method, options, layer, size_factors, rng)
    return trial.heldout_gain(chosen)


def neighbor_consistency(
    adata: AnnData,
    method: str | Method = "auto",
    *,
    layer: str | None = None,
    size_factors: str | None = "auto",
    rng: Seed = 0,
    **options: Any,
) -> float:
    """The share of neighbours on which two disjoint halves of the genes agree (Ahlmann-Eltze and Huber 2023).

    Leaked depth raises it, so read it beside :func:`depth_leakage`, whose parameters it takes.
    """
    trial, chosen = _prepare(adata, method, options, layer, size_factors, rng)
    return trial.neighbor_consistency(chosen)


def label_purity(
    adata: AnnData,
    method: str | Method = "auto",
    *,
    label_key: str,
    mixed_depth: bool = False,
    layer: str | None = None,
    size_factors: str | None = "auto",
    rng: Seed = 0,
    **options: Any,
) -> float:
    """The share of a cell's neighbours that have its label in ``obs[label_key]``.

    With ``mixed_depth``, half of the cells are first thinned as in :func:`depth_leakage`, whose other
    parameters it takes. Unlabelled cells are left out.
    """
    trial, chosen = _prepare(adata, method, options, layer, size_factors, rng)
    return trial.cells.purity(trial.mixed_embedding(chosen) if mixed_depth else trial.cells.embed(chosen), label_key)


def embedding_agreement(
    adata: AnnData,
    first: str | Method,
    second: str | Method,
    *,
    layer: str | None = None,
    size_factors: str | None = "auto",
    rng: Seed = 0,
) -> float:
    """The share of neighbours that two methods have in common. The parameters are as for :func:`depth_leakage`."""
    data = data_of(adata, layer)
    methods = [route_of(method, {}, data) for method in (first, second)]
    cells = Cells.sample(data, size_factors, np.random.default_rng(rng))
    return overlap(*(graph(cells.embed(method)) for method in methods))


def mean_sd(adata: AnnData, key: str = "vss", *, model: Model | None = None, layer: str | None = None) -> pd.DataFrame:
    """Each gene's ``mean`` and ``sd`` after the transform: the table behind Svensson's plots.

    It reads the layer ``key``; or with ``model``, the counts in ``layer``.
    """
    with single_threaded_blas():
        moments = values_of(adata, key, model, layer).operand().moments()
    return pd.DataFrame({"mean": moments.mean[0], "sd": np.sqrt(moments.variance[0])}, index=frame(adata.var).index)
