"""Timed jobs on tracks in memory."""

from functools import partial

import numpy as np
import pandas as pd

import vss_sc as vs

from . import inputs
from .jobs_cells import drawn
from .measure import Cost, Job
from .samples import accuracy as differences


def stabilize(make, method):
    tracks = make()

    def ours():
        tracks.layers.pop("vss", None), tracks.uns.pop("vss", None)
        vs.pp.vss(tracks, method, experiment_key="experiment")

    return Job(ours, lambda: np.log1p(tracks.X), "np.log1p")


def against_r(n_bins, peer):
    """Two tracks against two. R times both peers at once, and the result is kept."""
    tracks = inputs.two_conditions(n_bins)

    def theirs():
        (stem,) = differences.in_r([tracks], "timed")
        return Cost(pd.read_csv(stem.with_suffix(".seconds"), index_col=0)["elapsed"][peer])

    return Job(partial(differences.ours, tracks), theirs, peer)


def genome_wide_pair():
    return inputs.real("genome_wide")[:2].copy()


def function(n_bins, call, *, compared=False):
    tracks = vs.datasets.simulate_states(n_bins, 4)
    tracks.obs["control"] = ["mark4"] * 6 + [""] * 2
    vs.pp.vss(tracks, experiment_key="experiment", shared=True)
    tracks.var["state"] = tracks.var["true_state"]
    if compared:
        vs.tl.compare(tracks, experiment_key="experiment")
    return Job(lambda: call(tracks))


def on_genes(metric, tracks):
    metric(tracks, tracks.var[::50].assign(strand="+", expression=lambda var: var["true_state"]))


def difference(tracks):
    return vs.tl.difference(tracks, "experiment", "mark1", "mark2")


FUNCTIONS = {
    "`pp.enrichment`, fold": vs.pp.enrichment,
    "`pp.enrichment`, p-value": partial(vs.pp.enrichment, kind="pvalue"),
    "`tl.pca`": vs.tl.pca,
    "`tl.compare`": partial(vs.tl.compare, experiment_key="experiment"),
    "`tl.replicate_qc`": vs.tl.replicate_qc,
    "`tl.difference`": difference,
    "`tl.difference` and `pl.difference`": lambda t: drawn(vs.pl.difference)(difference(t)),
    "`tl.segment`, 10 states": partial(vs.tl.segment, n_states=10),
    **{
        f"`metrics.{name}`": getattr(vs.metrics, name)
        for name in ("sd_spread", "variance_instability", "log_likelihood")
    },
    **{f"`metrics.{name}`": partial(on_genes, getattr(vs.metrics, name)) for name in ("gene_states", "expression_r2")},
    "`io.write_tracks`, bigWig": lambda t: vs.io.write_tracks(t, inputs.SCRATCH / "out", overwrite=True),
    "`io.write_tracks`, bedGraph": lambda t: vs.io.write_tracks(
        t, inputs.SCRATCH / "out", format="bedgraph", overwrite=True
    ),
    "`io.write_table`": lambda t: vs.io.write_table(t, inputs.SCRATCH / "table.tsv", overwrite=True),
    "`io.write_segmentation`": lambda t: vs.io.write_segmentation(t, inputs.SCRATCH / "states.bed", overwrite=True),
    **{f"`pl.{name}`": drawn(getattr(vs.pl, name)) for name in ("curves", "replicates", "instability", "agreement")},
    "`pl.region`": drawn(vs.pl.region, "chr1:0-200000"),
}
SECTIONS = {
    "tracks": {
        "bayat, a real pair of 880,603 bins": partial(stabilize, genome_wide_pair, "bayat"),
        "curve, the same pair": partial(stabilize, genome_wide_pair, "curve"),
        "curve, 2 × 15 million bins": partial(stabilize, partial(vs.datasets.simulate_tracks, 15_000_000), "curve"),
        "curve, 1 × 15 million bins": partial(stabilize, partial(vs.datasets.simulate_tracks, 15_000_000, 1), "curve"),
        "curve, 6 × 50 tracks of 200,000 bins": partial(
            stabilize, partial(inputs.many_tracks, 6, 50, 200_000), "curve"
        ),
        "curve, 60 × 2 tracks of 200,000 bins": partial(
            stabilize, partial(inputs.many_tracks, 60, 2, 200_000), "curve"
        ),
    },
    "differences": {
        **{
            f"differences, 500,000 bins, beside {peer}": partial(against_r, 500_000, peer)
            for peer in ("DESeq2", "edgeR")
        },
        "differences, 15 million bins": lambda: Job(partial(differences.ours, inputs.two_conditions(15_000_000))),
    },
    "track-functions": {
        **{
            f"{name}, {n:,} bins": partial(function, n, call)
            for name, call in FUNCTIONS.items()
            for n in (50_000, 10**6)
        },
        "`pl.noise_levels`, 50,000 bins": partial(function, 50_000, drawn(vs.pl.noise_levels), compared=True),
        "`datasets.rat_heart`": lambda: Job(vs.datasets.rat_heart),
        "`datasets.simulate_tracks`": lambda: Job(vs.datasets.simulate_tracks),
        "`datasets.simulate_states`": lambda: Job(vs.datasets.simulate_states),
    },
}
