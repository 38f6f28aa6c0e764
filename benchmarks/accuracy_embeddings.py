"""Accuracy of the path from counts to PCs, beside other tools' paths."""

from contextlib import nullcontext
from functools import reduce
from unittest import mock

import numpy as np
import pandas as pd
from matplotlib import pyplot as plt
from matplotlib import ticker

import vss_sc as vs
from vss_sc._stats.pca import noise, weighted
from vss_sc._stats.pca.neighbours import nearest

from . import cell_inputs as cells
from . import cell_scores as scores
from .cell_inputs import SEEDS
from .cell_scores import OURS, analysed, embeddings
from .pages import DOCS, publish, rounded

ZHENG, PBMC, RNAMIX, CELLMIX = "zheng_sorted_pbmc", "pbmc3k", "mixology_rnamix", "mixology_cellmix"
ATAC, CITESEQ = "scatac_marrow", "citeseq_pbmc"
LABELLED = (ZHENG, PBMC, RNAMIX, CELLMIX, ATAC)
THINNED = {ZHENG: 300, PBMC: 300, RNAMIX: 2000}
AT_DEPTHS = [(name, depth) for name in LABELLED for depth in dict.fromkeys([None, THINNED.get(name)])]
TOOLS = (OURS, "scanpy", "tuned log1p", "Pearson", "PFlog", "scranpy", "BiPCA")
FRACTIONS = np.array([1 / 20, 1 / 10, 1 / 5, 1 / 3, 1 / 2, 1])


def tools_for(name):
    return (*TOOLS, "SnapATAC2", "LSI") if name == ATAC else TOOLS


def title(name, depth):
    return name if depth is None else f"{name} at {depth:,} counts"


def draws(name, depth):
    """The whole set once, or three thinnings of it."""
    return [cells.at_depth(name, depth, seed) for seed in (SEEDS if depth else SEEDS[:1])]


def mean_score(tool, matrices, score, *answers):
    return np.mean([score(*case) for case in zip(embeddings(tool, matrices), *answers, strict=True)])


def score_in(name):
    return scores.protein_r2 if name == CITESEQ else lambda embedding: scores.purity_in(name, embedding)


def show(section, rows, axis="data", digits=1, bold=True):
    """Publish a column for each tool, with the highest of each row in bold. Those of few rows share a column."""
    table = pd.DataFrame(rows).T.rename_axis(axis)
    text = rounded(table, digits)
    if bold:
        text = text.mask(table.round(digits).eq(table.max(axis=1).round(digits), axis=0), "**" + text + "**")
    if rare := [tool for tool in ("scVI", "SnapATAC2", "LSI") if tool in text]:
        others = [", ".join(f"{tool} {row[tool]}" for tool in rare if row[tool]) for _, row in text.iterrows()]
        text = text.drop(columns=rare).assign(others=others)
    publish("accuracy.md", section, text)


def reads():
    figure, panels = plt.subplots(2, 3, figsize=(9.5, 5.6), layout="constrained")
    rows = {}
    for name, axes in zip((*LABELLED, CITESEQ), panels.flat, strict=True):
        depths = FRACTIONS * cells.median_depth(name)
        matrices = [draws(name, depth) for depth in [*depths[:-1], None]]
        embeddings("scanpy", [counts for some in matrices for counts in some])  # in one process
        ours, theirs = ([mean_score(tool, some, score_in(name)) for some in matrices] for tool in (OURS, "scanpy"))
        match = np.exp(np.interp(theirs[-1], np.maximum.accumulate(ours), np.log(FRACTIONS), left=np.nan, right=np.inf))
        rows[name] = {
            "median counts": f"{depths[-1]:,.0f}",
            "scanpy, all": f"{theirs[-1]:.1f}",
            f"{OURS}, a third": f"{ours[FRACTIONS.tolist().index(1 / 3)]:.1f}",
            f"{OURS} matches scanpy at": "under 5%"
            if np.isnan(match)
            else "no depth"
            if np.isinf(match)
            else f"{match:.0%}, or {match * depths[-1]:,.0f} counts",
        }
        axes.axhline(theirs[-1], color="0.55", linewidth=0.8, linestyle=":")
        axes.plot(depths, ours, "o-", color="#1f77b4", markersize=4, label=OURS)
        axes.plot(depths, theirs, "o-", color="0.55", markersize=4, label="scanpy")
        axes.set(title=name, xscale="log", xlabel="median counts in a cell")
        axes.set_ylabel("protein variance predicted, %" if name == CITESEQ else "label purity, %")
        axes.xaxis.set(
            major_locator=ticker.LogLocator(subs=(1, 3)),
            major_formatter=ticker.StrMethodFormatter("{x:,.0f}"),
            minor_formatter=ticker.NullFormatter(),
        )
        axes.spines[["top", "right"]].set_visible(False)
    panels[0, 0].legend(frameon=False, loc="lower right")
    figure.savefig(DOCS / "figures" / "purity_by_depth.png", dpi=110)
    publish("accuracy.md", "reads", pd.DataFrame(rows).T.rename_axis("data"))


def purity():
    rows = {}
    for name, depth in [*AT_DEPTHS, ("ifn_samples", None), (CITESEQ, None)]:
        tools = (*tools_for(name), "scVI") if name in (ZHENG, PBMC) and depth is None else tools_for(name)
        matrices = draws(name, depth)
        label = f"{name}, proteins" if name == CITESEQ else title(name, depth)
        rows[label] = {tool: mean_score(tool, matrices, score_in(name)) for tool in tools}
    show("purity", rows)


def gain():
    rows = {}
    for name in LABELLED:
        seen, unseen = zip(*(cells.count_halves(cells.real(name).X, seed) for seed in SEEDS), strict=True)
        rows[name] = {tool: mean_score(tool, seen, scores.heldout_gain, seen, unseen) for tool in tools_for(name)}
    show("gain", rows)


def leakage():
    rows = {}
    for name in LABELLED:
        mixed, shallow = zip(*(cells.mixed_depth(cells.real(name).X, seed) for seed in SEEDS), strict=True)
        rows[name] = {tool: mean_score(tool, mixed, scores.depth_auc, shallow) for tool in tools_for(name)}
    show("leakage", rows, digits=2, bold=False)


def consistency():
    rows = {}
    for name in THINNED:
        first, second = zip(*(cells.gene_halves(cells.real(name).X, seed) for seed in SEEDS), strict=True)
        rows[name] = {
            tool: mean_score(tool, first, scores.shared_neighbours, embeddings(tool, second)) for tool in TOOLS
        }
    show("consistency", rows)


def downsampling():
    rows = {}
    for name, depth in THINNED.items():
        graphs = [nearest(embeddings(tool, draws(name, None))[0], 50) for tool in TOOLS]
        agreed = [reduce(np.intersect1d, lists) for lists in zip(*graphs, strict=True)]

        def recovered(embedding, agreed=agreed):
            found = [np.isin(sure, own).sum() for sure, own in zip(agreed, nearest(embedding, 50), strict=True)]
            return 100 * sum(found) / sum(map(len, agreed))

        rows[title(name, depth)] = {tool: mean_score(tool, draws(name, depth), recovered) for tool in TOOLS}
    show("downsampling", rows)


def simulation():
    makers = {
        f"{n} {word} dimensions": lambda seed, n=n, strength=strength: cells.latent(n, strength, seed)
        for word, strength in (("weak", 0.2), ("strong", 0.4))
        for n in (3, 10, 30)
    } | {f"{kind} walk": lambda seed, kind=kind: cells.walk(kind, seed) for kind in ("linear", "random")}
    rows, ranks = {}, {}
    for name, make in makers.items():
        counts, truth = zip(*((adata.X, adata.obsm["truth"]) for adata in map(make, SEEDS)), strict=True)
        rows[name] = {tool: mean_score(tool, counts, scores.shared_neighbours, truth) for tool in TOOLS}
        if "walk" not in name:
            ranks[name] = counts
    show("simulation", rows, "truth")
    ranks |= {f"noise in {n:,} cells": (cells.noise(n, seed) for seed in SEEDS) for n in (300, 30_000)}
    found = {name: ", ".join(str(analysed(x).uns["pca"]["n_signal"]) for x in some) for name, some in ranks.items()}
    publish("accuracy.md", "ranks", pd.Series(found).rename_axis("truth").to_frame("`n_signal` in three draws"))


def rare_and_panels():
    def together(embedding, is_rare):
        return 100 * is_rare[nearest(embedding, 14)[is_rare]].mean()

    tools, rows = TOOLS[:3], {}
    for count in (0.5, 1, 2):
        counts, is_rare = zip(*(cells.rare_type(count, seed) for seed in SEEDS), strict=True)
        rows[f"rare cells, markers at {count}"] = {tool: mean_score(tool, counts, together, is_rare) for tool in tools}
    for name in (ZHENG, PBMC):
        for n_genes in (100, 300):
            counts, labels = zip(
                *((a.X, a.obs["label"]) for a in (cells.panel(name, n_genes, s) for s in SEEDS)), strict=True
            )
            seen, unseen = zip(*map(cells.count_halves, counts, SEEDS), strict=True)
            rows[f"{name}, {n_genes} genes: purity"] = {t: mean_score(t, counts, scores.purity, labels) for t in tools}
            rows[f"{name}, {n_genes} genes: gain"] = {
                tool: mean_score(tool, seen, scores.heldout_gain, seen, unseen) for tool in tools
            }
    show("rare_and_panels", rows, "test")


def _with_features(counts):
    adata = analysed(counts, weighted=False, n_comps=2)
    vs.pp.variable_features(adata)
    vs.tl.pca(adata, weighted=False)
    return adata


def _equal_columns(*arguments):
    found = noise.column_noise(*arguments)
    return found._replace(weight=(found.weight > 0) * 1.0)


def _undamped(weights):
    return np.sqrt(weights.columns.weight, dtype=np.float32), np.zeros_like(weights.shallow)


def ablation():
    as_it_is = nullcontext()
    variants = {
        "plain PCA of log1p": (as_it_is, lambda x: analysed(x, "log1p", weighted=False)),
        "plain PCA of the default": (as_it_is, lambda x: analysed(x, weighted=False)),
        "the same, of 2,000 features": (as_it_is, _with_features),
        "weighted PCA of log1p": (as_it_is, lambda x: analysed(x, "log1p")),
        "weighted PCA of `pearson`": (as_it_is, lambda x: analysed(x, "pearson")),
        "**weighted PCA of the default**": (as_it_is, analysed),
        "without the genes' weights": (mock.patch.object(weighted, "column_noise", _equal_columns), analysed),
        "without the cells' weights": (mock.patch.object(weighted, "_QUIETEST", 1), analysed),
        "without the damping of depth": (
            mock.patch.object(weighted._Weights, "_factors", property(_undamped)),
            analysed,
        ),
        "without the components' weights": (mock.patch.object(weighted, "_least_scale", return_value=1), analysed),
    }
    matrices = {case: draws(*case) for case in AT_DEPTHS}
    mixed, rows = [cells.mixed_depth(cells.real(PBMC).X, seed) for seed in SEEDS], {}
    for label, (change, run) in variants.items():
        with change:
            rows[label] = {
                title(name.removeprefix("mixology_").split("_")[0], depth).removesuffix(" counts"): (
                    f"{np.mean([scores.purity_in(name, run(x).obsm['X_pca']) for x in some]):.1f}"
                )
                for (name, depth), some in matrices.items()
            }
            auc = np.mean([scores.depth_auc(run(x).obsm["X_pca"], shallow) for x, shallow in mixed])
            rows[label]["depth's AUC"] = f"{auc:.2f}"
    publish("accuracy.md", "ablation", pd.DataFrame(rows).T.rename_axis("path"))


def covariates():
    rows = {}
    for name, column in {CELLMIX: "batch", RNAMIX: "batch", "ifn_samples": "sample", ATAC: "sample"}.items():
        adata = cells.real(name)
        rows[f"{name}, by `{column}`"] = {
            label: scores.purity_in(name, analysed(adata.X, obs=adata.obs, covariates=chosen).obsm["X_pca"])
            for label, chosen in {"without": None, "with `covariates`": column}.items()
        }
    show("covariates", rows, bold=False)


def spectrum():
    axes = vs.pl.spectrum(analysed(cells.real(PBMC).X), show=False)
    axes.figure.savefig(DOCS / "figures" / "spectrum.png", dpi=110)


SECTIONS = {
    section.__name__: section
    for section in (
        *(reads, purity, gain, leakage, consistency, downsampling),
        *(simulation, rare_and_panels, ablation, covariates, spectrum),
    )
}
