"""Draw the README's figure, from the bundled cells and simulated tracks: python -m benchmarks.readme_figure."""

import numpy as np
from matplotlib import pyplot as plt

import vss_sc as vs

from .pages import DOCS

if __name__ == "__main__":
    figure, axes = plt.subplots(1, 3, figsize=(12, 3.7), layout="constrained")
    cells, rng = vs.datasets.pbmc3k(), np.random.default_rng(0)
    cells = cells[cells.obs["label"] == "CD4 T"].copy()
    thinned = rng.random(cells.n_obs) < 0.5
    cells.X.data = rng.binomial(cells.X.data, np.repeat(np.where(thinned, 1 / 3, 1), np.diff(cells.X.indptr)))
    for panel, (title, method) in zip(axes, {"log1p": "log1p", "pp.vss": "auto"}.items(), strict=False):
        vs.pp.vss(cells, method)
        vs.tl.pca(cells, n_comps=2)
        for rows, colour, label in (
            (~thinned, "#1f77b4", "as sequenced"),
            (thinned, "#ff7f0e", "a third of the counts"),
        ):
            panel.scatter(*cells.obsm["X_pca"][rows].T, s=7, color=colour, linewidths=0, label=label)
        panel.set(title=f"CD4 T cells after {title}", xlabel="PC1", ylabel="PC2", xticks=[], yticks=[])
    axes[1].legend(frameon=False, markerscale=2, handletextpad=0)

    tracks = vs.datasets.simulate_tracks(400_000)
    vs.tl.compare(tracks, {"raw": "none", "log1p": "log1p", "pp.vss": "auto"}, experiment_key="experiment")
    for (name, level), colour in zip(
        tracks.uns["vss_compare"]["levels"].groupby("method", observed=True), ("0.6", "0.1", "#2ca02c"), strict=True
    ):
        axes[2].loglog(level["mean"], level["sd"], "o-", color=colour, markersize=4, label=name)
    axes[2].set(title="Simulated ChIP-seq replicates", xlabel="mean reads in a bin", ylabel="SD between replicates")
    axes[2].legend(frameon=False)
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "figures" / "readme.png", dpi=110)
