"""The analyses of Bayat and Libbrecht (2021), rerun on other data."""

import functools
import itertools

import numpy as np
import pandas as pd
from matplotlib import pyplot as plt
from scipy import stats

import vss_sc as vs
from vss_sc.methods import Bayat, Log1p

from . import inputs
from .accuracy_tracks import KEY, experiments, held_out
from .pages import DOCS, publish, rounded

METHODS = ["none", "log1p", "asinh", "bayat", "curve"]


@functools.cache
def signals():
    """Each signal's experiments: all for raw counts, and those with a control for the other two."""
    found = {"raw": experiments(), "fold": {}, "pvalue": {}}
    for name, kind in itertools.product(("genome_wide", "huvec"), ("fold", "pvalue")):
        enriched = vs.pp.enrichment(inputs.real(name), "is_control", kind=kind)
        for label, rows in enriched.obs.groupby("experiment", observed=True):
            found[kind][f"{name} {label}"] = enriched[rows.index].copy()
    return found


def save(figure, name):
    figure.savefig(DOCS / "figures" / name, dpi=80)
    plt.close(figure)


def figure_1():
    figure, axes = plt.subplots(4, 2, figsize=(11, 15), layout="constrained")
    example = vs.pp.vss(experiments()["rat_heart H3K4me3_BN"], "bayat", copy=True, **KEY)
    vs.pl.replicates(example, ax=axes[0], show=False)
    for (signal, data), (noise, transform) in zip(signals().items(), axes[1:], strict=True):
        for (name, tracks), colour in zip(data.items(), plt.colormaps["tab20"].colors, strict=False):
            model = vs.pp.vss_fit(tracks, "bayat", **KEY)
            x = np.geomspace(0.1, np.quantile(tracks.X, 0.9999), 100)
            noise.plot(x, model.sd(x), color=colour)
            transform.plot(x, model.transform(x), color=colour, label=name)
        x = np.geomspace(*noise.dataLim.intervalx)
        for name, sd, t, style in (
            ("log1p", x + 1, np.log1p(x), "k--"),
            ("asinh", np.hypot(x, 1), np.arcsinh(x), "k:"),
        ):
            noise.plot(x, sd, style)
            transform.plot(x, t, style, label=name)
        noise.set(xscale="log", yscale="log", xlabel=f"mean ({signal})", ylabel="σ")
        transform.set(xscale="log", xlabel=f"signal ({signal})", ylabel="t")
        transform.legend(fontsize=8, frameon=False)
    save(figure, "paper_curves.png")


def figures_2_and_3():
    scores = {signal: held_out(data, METHODS, size_factors=None) for signal, data in signals().items()}
    figure, axes = plt.subplots(2, 3, figsize=(13, 8), layout="constrained")
    for row, metric in zip(axes, ("log_likelihood", "variance_instability"), strict=True):
        for panel, (signal, table) in zip(row, scores.items(), strict=True):
            sign = -1 if metric == "log_likelihood" else 1
            panel.plot(METHODS, sign * table[metric][METHODS].T, "o-", color="0.5", linewidth=0.6, markersize=4)
            panel.set(
                title=signal, yscale="log", ylabel="negative log-likelihood" if sign < 0 else "variance instability"
            )
    save(figure, "paper_metrics.png")
    metrics = ("log_likelihood", "log_likelihood_rescaled", "variance_instability", "sd_spread")
    means = {(metric, signal): table[metric].mean() for metric in metrics for signal, table in scores.items()}
    publish("accuracy.md", "paper-metrics", rounded(pd.DataFrame(means).T.rename_axis(["mean of", "signal"])))

    tracks = experiments()["rat_heart H3K4me3_BN"].copy()
    for method in METHODS:
        vs.pp.vss(tracks, method, size_factors=None, key_added=method, **KEY)
    save(vs.pl.instability(tracks, METHODS, show=False).figure, "paper_instability.png")


def summary(scores):
    return {"log-likelihood": scores["log_likelihood"].mean(), "instability": scores["variance_instability"].mean()}


def searches():
    rows = {}
    for signal, b, beta in itertools.product(("raw", "pvalue"), (1e4, 1e5, 1e6), (1e3, 1e5, 1e7)):
        scores = [
            held_out(
                {name: tracks},
                {"m": Bayat(group_size=max(int(b / width), 2), bandwidth=beta / width)},
                size_factors=None,
            )
            for name, tracks in signals()[signal].items()
            for width in [(tracks.var["end"] - tracks.var["start"]).median()]
        ]
        rows[signal, f"{b:,.0f}", f"{beta:,.0f}"] = {
            metric: value.item() for metric, value in summary(pd.concat(scores)).items()
        }
    publish("accuracy.md", "search-bayat", rounded(pd.DataFrame(rows).T.rename_axis(["signal", "b, bp", "β, bp"]), 3))
    methods = {f"{scale:g}": Log1p(scale=scale) for scale in (0.01, 0.03, 0.1, 0.3, 1, 3, 10)}
    scores = held_out(experiments(), methods, size_factors=None)
    table = pd.DataFrame(
        summary(scores)
        | {"rescaled log-likelihood": scores["log_likelihood_rescaled"].mean(), "sd_spread": scores["sd_spread"].mean()}
    )
    publish("accuracy.md", "search-log", rounded(table.rename_axis("a/b"), 3))


def figure_4():
    heart = inputs.real("rat_heart")
    genes = pd.read_csv(inputs.real_folder() / "tracks" / "rat_heart_genes.tsv", sep="\t")
    r2 = {}
    for strain, method in itertools.product(("BN", "SHR"), METHODS):
        tracks = vs.pp.vss(heart[heart.obs["strain"] == strain], method, size_factors="total", copy=True, **KEY)
        for n_states, seed in itertools.product((3, 5, 10, 15), range(3)):
            vs.tl.segment(tracks, n_states=n_states, rng=seed)
            r2[method, strain, n_states, seed] = vs.metrics.expression_r2(
                tracks, genes, expression_key=f"expression_{strain}"
            )
    r2 = pd.Series(r2).unstack(0)[METHODS]
    table = pd.concat([r2.groupby(level=1).mean().rename(index="{} states".format), r2.mean().to_frame("mean").T])
    table = rounded(table, 3)
    for ours in ("bayat", "curve"):
        table.loc[f"p, {ours} is better"] = [
            "" if other == ours else f"{stats.wilcoxon(r2[ours], r2[other], alternative='greater').pvalue:.2g}"
            for other in METHODS
        ]
    publish("accuracy.md", "segmentation", table.rename_axis("r²"))


SECTIONS = {"figure1": figure_1, "figures2-3": figures_2_and_3, "searches": searches, "figure4": figure_4}
