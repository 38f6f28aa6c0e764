"""Timed jobs on single-cell counts. Each is a function that prepares its input and returns a Job."""

from functools import partial

import anndata as ad
import numpy as np
import scanpy as sc
import zarr
from matplotlib import pyplot as plt

import vss_sc as vs
from vss_sc.io._counts.read import read_counts

from . import inputs, peers
from .measure import Job


def fresh(adata):
    """The same counts with nothing computed, so that an earlier result's memory is not counted."""
    obs, var = (table.filter(regex="^(?!vss_)") for table in (adata.obs, adata.var))
    return ad.AnnData(adata.layers.get("counts", adata.X), obs=obs.copy(), var=var.copy())


def counts_to_pcs(adata):
    vs.pp.vss(adata := fresh(adata))
    vs.tl.pca(adata)


def pearson_pcs(adata, *, features):
    model = vs.pp.vss_fit(adata := fresh(adata), "pearson")
    if features:
        vs.pp.variable_features(adata, model=model)
    vs.tl.pca(adata, model=model, weighted=False)


def dispersions(n):
    adata = inputs.cells(n)
    return Job(lambda: vs.pp.vss_fit(adata, dispersion="gene"), lambda: peers.glmgampoi(adata.X), "glmGamPoi")


def default(make, **options):
    adata = make()
    return Job(lambda: vs.pp.vss(fresh(adata), **options), lambda: peers.log1p(adata), "scanpy log1p")


def apply(n):
    model = vs.pp.vss_fit(adata := inputs.cells(n))
    return Job(lambda: vs.pp.vss_apply(fresh(adata), model), lambda: peers.log1p(adata), "scanpy log1p")


def against_sctransform(n):
    adata = inputs.cells(n)
    return Job(lambda: vs.pp.vss(fresh(adata)), lambda: peers.sctransform(adata.X), "sctransform v2")


def pca(n, *, features):
    vs.pp.vss(adata := inputs.cells(n))
    if features:
        vs.pp.variable_features(adata)
    return Job(lambda: vs.tl.pca(adata, weighted=False), lambda: sc.pp.pca(adata), "sc.pp.pca")


def whole_path(make):
    adata = make()
    return Job(lambda: counts_to_pcs(adata), lambda: peers.counts_to_pcs(adata), "scanpy")


def pearson(n, *, features):
    adata = inputs.cells(n)
    adata = adata[:, adata.X.getnnz(axis=0) > 0].copy()  # the peers cannot take empty genes
    ours = partial(pearson_pcs, adata, features=features)
    if features:
        recipe = sc.experimental.pp.recipe_pearson_residuals
        return Job(ours, lambda: recipe(adata.copy(), n_top_genes=2000), "scanpy's recipe")
    from sparse_count_pca import residual_pca

    options = {"model": "scaled_nb", "alpha": 0.01, "clip": float(np.sqrt(n))}
    return Job(ours, lambda: residual_pca(fresh(adata), **options), "sparse-count-pca")


def converted(n, convert):
    adata = inputs.cells(n)
    adata.X = convert(adata.X)
    return adata


def wide_indices(x):
    x.indices, x.indptr = x.indices.astype(np.int64), x.indptr.astype(np.int64)
    return x


def read_counts_of(n):
    source, rng = inputs.real("smartseq2_goolam"), np.random.default_rng(0)
    return ad.concat([inputs.thinned(source, 0.8, rng) for _ in range(n // source.n_obs)], index_unique="-")


def peaks(n):
    return ad.read_h5ad(inputs.peaks_file(n))


def against_embedding(make, peer):
    adata = make()
    return Job(lambda: counts_to_pcs(adata), lambda: peers.embedding(peer, adata.X), peer)


def function(n, call, peer=None, *, compared=False):
    """A call on stabilized cells. A peer is a name, and a call on the counts and their log1p."""
    vs.pp.vss(adata := inputs.cells(n))
    vs.tl.pca(adata, mask_var=np.arange(adata.n_vars) % 8 == 0)
    if compared:
        vs.tl.compare(adata, ["log1p", "auto"], n_seeds=2)
    if peer is None:
        return Job(lambda: call(adata))
    logged = peers.log1p(counts := fresh(adata))
    return Job(lambda: call(adata), lambda: peer[1](counts, logged), peer[0])


def drawn(plot, *arguments):
    def draw(adata):
        np.ravel(plot(adata, *arguments, show=False))[0].figure.canvas.draw()
        plt.close("all")

    return draw


def saved_and_loaded(adata):
    vs.get.model(adata).save(inputs.SCRATCH / "model.json")
    vs.load_model(inputs.SCRATCH / "model.json")


def as_insertions(adata):
    adata = fresh(adata)
    adata.X = adata.X * 2
    vs.pp.count_fragments(adata)


def added_to_store(n):
    (adata := inputs.cells(n)).write_zarr(store := inputs.SCRATCH / "cells.zarr")
    vs.pp.vss(adata, set_x=False)

    def peer():
        group = zarr.open_group(store, mode="r+", use_consolidated=False)
        slots = {"obs": adata.obs, "var": adata.var, "uns/vss": adata.uns["vss"], "layers/vss": adata.layers["vss"]}
        for name, slot in slots.items():
            ad.io.write_elem(group, name, slot)
        zarr.consolidate_metadata(store)

    return Job(lambda: vs.io.add_to_zarr(adata, store, overwrite=True), peer, "anndata")


def atlas(n):
    store, output = inputs.atlas(n), inputs.SCRATCH / "layer.zarr"

    def ours():
        vs.pp.vss(adata := ad.AnnData(read_counts(store, lazy=True).X), set_x=False)
        vs.io.add_to_zarr(adata, store, overwrite=True)
        vs.tl.pca(adata)

    def peer():
        sc.pp.normalize_total(adata := ad.AnnData(read_counts(store, lazy=True).X))
        sc.pp.log1p(adata)
        ad.io.write_elem(zarr.open_group(output, mode="w"), "layer", adata.X)
        sc.pp.highly_variable_genes(adata, n_top_genes=2000)
        sc.pp.pca(adata)
        adata.obsm["X_pca"].compute()

    return Job(ours, peer, "scanpy on dask")


FUNCTIONS = {
    **{
        f"`pp.vss`, {name}": partial(lambda a, name: vs.pp.vss(fresh(a), name), name=name)
        for name in ("log1p", "anscombe")
    },
    "`pp.vss`, per-gene φ": lambda a: vs.pp.vss(fresh(a), dispersion="gene"),
    "`pp.vss_fit`, shrunk φ": lambda a: vs.pp.vss_fit(a, dispersion="shrunk"),
    "`pp.vss_fit`, deseq2": lambda a: vs.pp.vss_fit(a, "deseq2", size_factors="poscounts"),
    "`pp.variable_features`": vs.pp.variable_features,
    "`pp.pseudobulk`": lambda a: vs.pp.pseudobulk(a, "label", sample_key="donor"),
    "`pp.count_fragments`": as_insertions,
    "`tl.project`": lambda a: vs.tl.project(fresh(a), a),
    "`tl.rank_genes_groups`": lambda a: vs.tl.rank_genes_groups(a, "label"),
    "`tl.rank_genes_groups`, Wilcoxon": lambda a: vs.tl.rank_genes_groups(a, "label", method="wilcoxon"),
    "`get.matched_counts`": vs.get.matched_counts,
    "`get.model`, save and load": saved_and_loaded,
    **{
        f"`metrics.{name}`": getattr(vs.metrics, name)
        for name in ("depth_leakage", "heldout_gain", "neighbor_consistency", "mean_sd")
    },
    "`metrics.label_purity`": lambda a: vs.metrics.label_purity(a, label_key="label"),
    "`metrics.embedding_agreement`": lambda a: vs.metrics.embedding_agreement(a, "log1p", "auto"),
    **{f"`pl.{name}`": drawn(getattr(vs.pl, name)) for name in ("mean_variance", "mean_sd", "dispersions", "spectrum")},
}
PEERS = {
    **{
        f"`pp.vss`, {name}": ("scanpy log1p", lambda counts, _: peers.log1p(fresh(counts)))
        for name in ("log1p", "anscombe", "per-gene φ")
    },
    "`pp.variable_features`": ("scanpy", lambda _, logged: sc.pp.highly_variable_genes(logged, n_top_genes=2000)),
    "`pp.pseudobulk`": ("sc.get.aggregate", lambda counts, _: sc.get.aggregate(counts, ["label", "donor"], "sum")),
    "`tl.rank_genes_groups`": ("scanpy", lambda _, logged: sc.tl.rank_genes_groups(logged, "label")),
    "`tl.rank_genes_groups`, Wilcoxon": (
        "scanpy",
        lambda _, logged: sc.tl.rank_genes_groups(logged, "label", method="wilcoxon"),
    ),
}
OF_COMPARISONS = {
    "`pl.pca`": drawn(vs.pl.pca),
    "`pl.comparison`": drawn(vs.pl.comparison),
    "`pl.report`": lambda a: vs.pl.report(a, inputs.SCRATCH / "report.html"),
}
SHAPES = {
    "200 cells": partial(inputs.cells, 200),
    "3,000 cells": partial(inputs.cells, 3000),
    "10,000 cells, dense": partial(converted, 10_000, lambda x: x.toarray()),
    "30,000 cells, CSC": partial(converted, 30_000, lambda x: x.tocsc()),
    "30,000 cells, int64 indices": partial(converted, 30_000, wide_indices),
    "1,984 cells of Smart-seq2 reads": partial(read_counts_of, 2000),
}
SECTIONS = {
    "cells": {
        "per-gene φ, 10,000 cells": partial(dispersions, 10_000),
        "per-gene φ, 100,000 cells": partial(dispersions, 100_000),
        "`pp.vss`, 10,000 cells": partial(against_sctransform, 10_000),
        "`pp.vss`, 100,000 cells": partial(default, partial(inputs.cells, 100_000)),
        "`pp.vss(set_x=False)`, 100,000 cells": partial(default, partial(inputs.cells, 100_000), set_x=False),
        "`pp.vss_apply`, 100,000 cells": partial(apply, 100_000),
        **{f"plain PCA, all genes, {n:,} cells": partial(pca, n, features=False) for n in (3000, 100_000)},
        **{f"plain PCA, 2,000 genes, {n:,} cells": partial(pca, n, features=True) for n in (3000, 100_000)},
        "counts to PCs, 100,000 cells": partial(whole_path, partial(inputs.cells, 100_000)),
        "pearson PCA, all genes, 100,000 cells": partial(pearson, 100_000, features=False),
        "pearson features and PCA, 100,000 cells": partial(pearson, 100_000, features=True),
        "`tl.compare`, PBMC 3k": lambda: Job(partial(vs.tl.compare, vs.datasets.pbmc3k())),
        "`tl.compare`, 100,000 cells": lambda: Job(partial(vs.tl.compare, inputs.cells(100_000))),
    },
    "shapes": {
        **{f"`pp.vss`, {name}": partial(default, make) for name, make in SHAPES.items()},
        **{f"counts to PCs, {name}": partial(whole_path, make) for name, make in SHAPES.items()},
    },
    "embeddings": {
        **{
            f"counts to PCs, zheng_sorted_pbmc, beside {peer}": partial(
                against_embedding, partial(inputs.real, "zheng_sorted_pbmc"), peer
            )
            for peer in ("BiPCA", "scVI")
        },
        "counts to PCs, 50,000 cells × 500,000 peaks": partial(against_embedding, partial(peaks, 50_000), "SnapATAC2"),
    },
    "atlas": {f"counts to PCs on dask, {n:,} cells": partial(atlas, n) for n in (100_000, 1_000_000)},
    "cell-functions": {
        **{
            f"{name}, {n:,} cells": partial(function, n, call, PEERS.get(name))
            for name, call in FUNCTIONS.items()
            for n in (3000, 100_000)
        },
        **{
            f"{name}, 3,000 cells": partial(function, 3000, call, compared=True)
            for name, call in OF_COMPARISONS.items()
        },
        **{f"`io.add_to_zarr`, {n:,} cells": partial(added_to_store, n) for n in (3000, 100_000)},
        **{
            f"`datasets.{name}`": partial(Job, getattr(vs.datasets, name))
            for name in ("pbmc3k", "ifn_samples", "scatac_marrow", "simulate_counts")
        },
    },
}
