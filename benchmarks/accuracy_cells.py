"""Accuracy on single cells and pseudo-bulks."""

import numpy as np
import pandas as pd
import scanpy as sc
from scipy import stats
from sklearn.metrics import adjusted_rand_score

import vss_sc as vs
from vss_sc.methods import NBMatched

from . import inputs, peers
from .pages import publish, rounded

SETS = ("pbmc3k", "zheng_sorted_pbmc", "mixology_rnamix")
METRICS = ["depth_leakage", "heldout_gain", "neighbor_consistency", "label_purity"]


def compared(data, methods):
    tables = {name: vs.tl.compare(adata, methods, label_key="label")[METRICS] for name, adata in data.items()}
    return rounded(pd.concat(tables, names=["data"]), 3)


def counts():
    methods = ["log1p", "anscombe", "nb_asinh", "pearson", "nb_matched"]
    publish("accuracy.md", "counts", compared({name: inputs.real(name) for name in SETS}, methods))


def shallow():
    data = {name: inputs.real(name) for name in SETS}
    data = {
        name: inputs.thinned(a, 300 / np.median(a.X.sum(axis=1).A1), np.random.default_rng(0))
        for name, a in data.items()
    }
    methods = ["log1p", "pearson", "nb_matched", NBMatched(dispersion=4), NBMatched(match_depth=1.0)]
    publish("accuracy.md", "shallow", compared(data, methods))


def best_ari(adata):
    sc.pp.neighbors(adata)

    def ari(resolution, seed):
        sc.tl.leiden(adata, resolution=resolution, random_state=seed, flavor="igraph", n_iterations=2)
        return adjusted_rand_score(adata.obs["label"], adata.obs["leiden"])

    return max(
        np.mean([ari(resolution, seed) for seed in range(5)]) for resolution in (0.2, 0.3, 0.5, 0.8, 1, 1.3, 1.6, 2)
    )


def clusters():
    rows = {}
    for name in SETS:
        standard = peers.log1p(adata := inputs.real(name))
        sc.pp.highly_variable_genes(standard, n_top_genes=2000)
        sc.pp.pca(standard)
        vs.pp.vss(adata)
        vs.pp.variable_features(adata)
        vs.tl.pca(adata)
        rows[name] = {"scanpy's path": best_ari(standard), "default path": best_ari(adata)}
    publish("accuracy.md", "clusters", rounded(pd.DataFrame(rows).T.rename_axis("data"), 3))

    vs.pp.vss(control := inputs.real("control_rnamix"))
    vs.pp.variable_features(control)
    genes = control.var[control.var["vss_mean"] > 0]
    share = genes["highly_variable"].groupby(pd.qcut(genes["vss_mean"], 5, labels=[*"12345"]), observed=True).mean()
    share = share.set_axis([f"fifth {i}" for i in share.index])
    share["rank correlation"] = stats.spearmanr(genes["vss_mean"], genes["highly_variable"]).statistic
    publish("accuracy.md", "features", rounded(share.to_frame("control_rnamix").T.rename_axis("data"), 3))


def explained(scores, *designs):
    """The share of the scores' variance that the last design explains beyond those before it."""

    def residual(parts):
        x = np.column_stack([np.ones(len(scores)), *parts]).astype(float)
        return np.square(scores - x @ np.linalg.lstsq(x, scores, rcond=None)[0]).sum()

    return 100 * (residual(designs[:-1]) - residual(designs)) / residual([])


def pseudobulk_scores(bulk):
    rows, types, depth = {}, pd.get_dummies(bulk.obs["label"]), np.log(bulk.obs["depth"])
    cpm = vs.methods.Log1p(scale=1e6 / bulk.obs["depth"].median())
    for name, method in {"log1p": "log1p", "log CPM": cpm, "default (curve)": "auto"}.items():
        result = vs.pp.vss(bulk, method, copy=True)
        vs.tl.pca(result, n_comps=8)
        scores = result.obsm["X_pca"].astype(float)
        rows[name] = {
            "depth, %": explained(scores, depth),
            "depth beyond type, %": explained(scores, types, depth),
            "cell type, %": explained(scores, types),
            "sd_spread": vs.metrics.sd_spread(result).median(),
        }
    return pd.DataFrame(rows).T


def scatac():
    cells = inputs.real("scatac_marrow")
    order = cells.obs.sample(frac=1, random_state=0).groupby("label", observed=True).cumcount().reindex(cells.obs_names)
    enough = cells.obs.groupby("label", observed=True)["label"].transform("size") >= 300
    cells.obs["size"] = np.where(order < 40, "40 cells", "260 cells")
    designs = {
        "40 and 260 cells": vs.pp.pseudobulk(cells[enough & (order < 300)], "label", sample_key="size"),
        "type by donor": vs.pp.pseudobulk(cells, "label", sample_key="sample"),
    }
    tables = {
        f"{name} ({b.n_obs} rows, {b.obs['depth'].max() / b.obs['depth'].min():.0f}-fold)": pseudobulk_scores(b)
        for name, b in designs.items()
    }
    publish("accuracy.md", "scatac", rounded(pd.concat(tables, names=["groups", "method"])))


SECTIONS = {"counts": counts, "shallow": shallow, "clusters": clusters, "scatac": scatac}
