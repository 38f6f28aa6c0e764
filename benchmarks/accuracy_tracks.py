"""Accuracy on simulated and real tracks."""

import collections
import functools
import itertools
import subprocess
import tempfile
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
from scipy import sparse, stats

import vss_sc as vs
from tests.helpers import true_moments
from vss_sc._data.bins import regions_of
from vss_sc._data.design import is_control
from vss_sc.tl._holdout import training_masks

from . import inputs
from .pages import publish, rounded

KEY = {"experiment_key": "experiment"}
TUNED_ON = ("rat_heart", "rat_liver", "genome_wide", "huvec", "p300_cbp")
UNSEEN = ("er_tamoxifen", "er_spikein_bins")
METHODS = {name: name for name in ("log1p", "asinh", "anscombe_poisson", "bayat", "curve")}
METHODS["curve, equalized"] = vs.methods.Curve(equalize=True)


@functools.cache
def experiments(names=TUNED_ON):
    """The replicated experiments that are not controls."""
    found = {}
    for name in names:
        tracks = inputs.real(name)
        for label, rows in tracks.obs[~is_control(tracks.obs)].groupby("experiment", observed=True):
            if len(rows) > 1:
                found[f"{name} {label}"] = tracks[rows.index].copy()
    return found


def held_out(data, methods, **options):
    """Each metric and method (the columns) for each experiment."""
    tables = {name: vs.tl.compare(tracks, methods, **KEY, **options) for name, tracks in data.items()}
    return pd.concat(tables, names=["experiment"]).drop(columns="recommended").unstack(sort=False)


def with_median(table):
    return pd.concat([table, table.median().to_frame("**median**").T]).rename_axis("experiment")


def simulated():
    rows = {}
    for name, depths in {"2": [1] * 2, "5": [1] * 5, "20": [1] * 20, "2, at depths 1 and 5": [1, 5]}.items():
        sds, gaps = {"curve": [], "bayat": []}, []
        for background, phi, method in itertools.product((0.5, 3, 20), (0.01, 0.02, 0.05), sds):
            tracks = vs.datasets.simulate_tracks(
                100_000, len(depths), background=background, dispersion=phi, depths=depths, rng=7
            )
            vs.pp.vss(tracks, method, size_factors="total", **KEY)
            model, size = vs.get.model(tracks), tracks.obs["vss_size_factor"].to_numpy()
            for mean in np.geomspace(2, np.quantile(tracks.var["true_mean"], 0.999), 20):
                centre, sd = true_moments(model, mean, phi, size_factor=size[0])
                sds[method].append(sd)
                if method == "curve":
                    gaps.append(abs(true_moments(model, depths[-1] * mean, phi, size_factor=size[-1])[0] - centre))
        rows[name] = {f"{m}: true SD": f"{min(v):.2f} to {max(v):.2f}" for m, v in sds.items()} | {
            "curve: gap in mean": f"{max(gaps):.3f}"
        }
    publish("accuracy.md", "simulated", pd.DataFrame(rows).T.rename_axis("replicates"))


def tracks():
    scores = held_out(experiments(), METHODS)
    publish("accuracy.md", "tracks", rounded(with_median(scores["sd_spread"])))
    others = {
        metric: scores[metric].median().drop("curve, equalized")
        for metric in ("variance_instability", "log_likelihood", "log_likelihood_rescaled")
    }
    publish("accuracy.md", "tracks-paper-metrics", rounded(pd.DataFrame(others).T.rename_axis("median"), 3))
    publish("accuracy.md", "unseen", rounded(with_median(held_out(experiments(UNSEEN), METHODS)["sd_spread"])))


def halves(tracks):
    return training_masks(regions_of(tracks.var), tracks.n_vars)


def largest_gap(level_by, means, least=200):
    """The largest range of some rows' means, over signal levels an octave wide."""
    level = np.log2(1 + level_by).astype(int)
    n = np.bincount(level)
    return np.ptp([np.bincount(level, row)[n >= least] / n[n >= least] for row in means], axis=0).max()


def equalizing():
    rows = {}
    for name, full in experiments().items():
        runs = []
        for train in halves(full):
            plain, equal = (vs.pp.vss(full, mask_var=train, equalize=e, copy=True, **KEY) for e in (False, True))
            pooled = full.X[:, ~train].sum(axis=0) / plain.obs["vss_size_factor"].sum()
            values = [fitted.layers["vss"][:, ~train] for fitted in (plain, equal)]
            before, after = (np.quantile(v.mean(axis=0), 0.999) for v in values)
            runs.append([*(largest_gap(pooled, v) for v in values), after / before])
        rows[name] = np.mean(runs, axis=0)
    table = pd.DataFrame(rows, index=["gap, SD", "gap when equalized, SD", "height of peaks, times"]).T
    publish("accuracy.md", "equalizing", rounded(with_median(table)))


def single():
    rows = {}
    for name, full in experiments().items():
        pair = full[:2].copy()
        equal = vs.pp.vss(pair, equalize=True, copy=True, **KEY)
        model, size = vs.get.model(equal), equal.obs[["vss_size_factor"]].to_numpy()
        maps = [model.learned.equalizers[track] for track in pair.obs_names]
        equal_counts = size * np.array([to(row) for to, row in zip(maps, pair.X / size, strict=True)])
        spreads = collections.defaultdict(list)
        for train, (i, label) in itertools.product(halves(full), enumerate(("first", "second"))):
            lone = vs.pp.vss_fit(pair[i], "curve", mask_var=train)
            vs.pp.vss_apply(pair, lone)
            own_size = pair.obs[["vss_size_factor"]].to_numpy()
            spreads[f"from the {label}"].append(vs.metrics.sd_spread(pair, mask_var=~train, **KEY).item())
            pair.layers["vss"] = lone.transform(equal_counts, size_factor=own_size)
            spreads[f"equalized: {label}"].append(vs.metrics.sd_spread(pair, mask_var=~train, **KEY).item())
        for label, counts in (("log1p", pair.X), ("equalized: log1p", equal_counts)):
            equal.layers["vss"] = np.log1p(counts / size)
            spreads[label] = [vs.metrics.sd_spread(equal, mask_var=~train).item() for train in halves(full)]
        rows[name] = {label: np.mean(values) for label, values in spreads.items()}
    order = ["from the first", "from the second", "log1p", "equalized: first", "equalized: second", "equalized: log1p"]
    publish("accuracy.md", "single", rounded(with_median(pd.DataFrame(rows).T[order])))


def thinned_condition(full):
    """The largest gap in mean, in SDs, between an experiment and a copy with a third of its reads."""
    counts = np.asarray(full.X.toarray() if sparse.issparse(full.X) else full.X, np.int64)
    both = ad.AnnData(np.vstack([counts, np.random.default_rng(0).binomial(counts, 1 / 3)]), var=full.var)
    both.obs["experiment"] = np.repeat(["full", "thinned"], len(counts))
    vs.pp.vss(both, **KEY)
    return largest_gap(counts.mean(axis=0), [half.mean(axis=0) for half in np.split(both.layers["vss"], 2)])


def scales():
    pasilla = inputs.real("bulk_pasilla")
    kinds = {
        "bins": experiments().values(),
        "peaks": experiments(("er_tamoxifen",)).values(),
        "genes": [pasilla[rows.index] for _, rows in pasilla.obs.groupby("label", observed=True)],
    }
    gaps = {kind: pd.Series([*map(thinned_condition, found)]) for kind, found in kinds.items()}
    rows = {
        kind: {"experiments": str(len(gap)), "median gap, SD": gap.median(), "largest gap, SD": gap.max()}
        for kind, gap in gaps.items()
    }
    publish("accuracy.md", "thinned", rounded(pd.DataFrame(rows).T.rename_axis("columns"), 3))

    settings = {"shared=False": {"shared": False}, "default": {}, "default, equalized": {"equalize": True}}
    columns = {label: {} for label in settings}
    for name, (label, options) in itertools.product(
        ("rat_heart", "genome_wide", "p300_cbp", *UNSEEN), settings.items()
    ):
        whole, runs = inputs.real(name), []
        for train in halves(whole):
            vs.pp.vss(whole, mask_var=train, **options, **KEY)
            runs.append(vs.metrics.sd_spread(whole, mask_var=~train))
        columns[label] |= pd.concat(runs, axis=1).mean(axis=1).add_prefix(f"{name} ").to_dict()
    publish("accuracy.md", "sharing", rounded(with_median(pd.DataFrame(columns))))


def spike_ins():
    peaks = inputs.real("er_spikein_peaks")
    is_treated, factor = (peaks.obs["experiment"] == "fulvestrant").to_numpy(), 1e5 / peaks.obs["spike_in"].to_numpy()
    scaled = ad.AnnData(peaks.X * factor[:, None], obs=peaks.obs, var=peaks.var)
    bins = inputs.real("er_spikein_bins")
    background = vs.pp.vss(bins, size_factors="background", copy=True, **KEY).obs["vss_size_factor"]
    ways = {
        "spike-in reads": (peaks, {"size_factors": "spike_in"}),
        "multipliers": (peaks, {"multipliers": factor}),
        "values that are scaled already": (scaled, {"size_factors": None}),
        "background bins, without the spike-in": (peaks, {"size_factors": background}),
        "the peaks' totals, without the spike-in": (peaks, {}),
    }
    left = {}
    for way, (data, options) in ways.items():
        fitted = vs.pp.vss(data, copy=True, **options, **KEY)
        model = vs.get.model(fitted)
        signal = model.inverse(fitted.layers["vss"], size_factor=fitted.obs["vss_size_factor"].min())
        left[way] = signal[is_treated].mean() / signal[~is_treated].mean()
    publish("accuracy.md", "spike-ins", rounded(pd.Series(left).to_frame("share left").rename_axis("scaled by")))


def macs_inputs(work):
    """For each case its track, its control, and MACS's options for them."""
    folder = inputs.real_folder() / "files" / "cebpb"
    for i in (1, 2):
        files = [folder / f"{kind}{i}.tagAlign.gz" for kind in ("rep", "ctl")]
        yield f"rep{i}", files, "-f BED --nomodel --extsize 150"
    # cebpb has neither pairs nor duplicates, so its reads become fragments of 100 to 200 bp, and a fifth are repeated.
    rng, paired = np.random.default_rng(0), [work / "rep.bedpe", work / "ctl.bedpe"]
    for source, path in zip(files, paired, strict=True):
        reads = pd.read_csv(source, sep="\t", header=None)
        length = rng.integers(100, 201, len(reads))
        start = np.where(reads[5] == "+", reads[1], reads[2] - length).clip(0)
        pairs = pd.DataFrame({"chrom": reads[0], "start": start, "end": start + length})
        pd.concat([pairs, pairs.sample(frac=0.2, random_state=0)]).to_csv(path, sep="\t", header=False, index=False)
    yield "rep2 as pairs", paired, "-f BEDPE"


def macs():
    """Compare our enrichment with that of macs3, which must be on the PATH."""
    rows, genome_size, size = {}, 50_000_000, 58_617_616
    recipe = {"count": "coverage", "fragment_length": 150, "duplicates": "position", "chrom_sizes": {"chr19": size}}
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        run = functools.partial(subprocess.run, cwd=work, check=True, capture_output=True)
        for case, files, options in macs_inputs(work):
            run(["macs3", "callpeak", "-t", files[0], "-c", files[1], *f"{options} -g {genome_size} -B -n m".split()])
            compared = "-t m_treat_pileup.bdg -c m_control_lambda.bdg -m FE ppois -o fold.bdg pvalue.bdg"
            run(["macs3", "bdgcmp", *compared.split()])
            sheet = pd.DataFrame({"path": files, "experiment": ["CEBPB", "input"], "control": ["input", None]})
            for bin_size in (25, 200, 1000):
                tracks, row = vs.io.read_tracks(sheet, bin_size=bin_size, **recipe), {}
                for kind in ("fold", "pvalue"):
                    ours = vs.pp.enrichment(tracks, kind=kind, genome_size=genome_size).X[0]
                    theirs = vs.io.read_tracks(work / f"{kind}.bdg", bin_size=bin_size, chrom_sizes={"chr19": size}).X[
                        0
                    ]
                    row[f"{kind}: r"] = np.corrcoef(ours, theirs)[0, 1]
                    row[f"{kind}: slope"] = stats.linregress(theirs, ours).slope
                rows[f"{case}, {bin_size} bp"] = row
    publish("accuracy.md", "macs", rounded(pd.DataFrame(rows).T.rename_axis("track"), 3))


SECTIONS = {
    "simulated": simulated,
    "tracks": tracks,
    "equalizing": equalizing,
    "single": single,
    "scales": scales,
    "spike-ins": spike_ins,
    "macs": macs,
}
