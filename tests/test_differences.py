"""Differences between conditions, in Python and from the command."""

import runpy
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pyBigWig
import pytest
from helpers import quietly
from scipy import stats

import vss_sc as vs
from vss_sc._stats.differences.moderation import normal_deviate

KEY = {"experiment_key": "experiment"}
# The better power of DESeq2 1.38 and edgeR 3.40 in %, at the given and at unequal depths, from docs/accuracy.md.
# That page also gives the three sets on which the test falls short.
PEERS = {
    "rat_liver H3K27me3, 1 kb": (16.7, 0.9),
    "rat_liver H3K27me3, 5 kb": (57.8, 47.8),
    "er_spikein untreated, 15 kb": (65.5, 19.8),
    "er_spikein fulvestrant, 15 kb": (39.2, 7.7),
    "rat_heart H3K27me3, 5 kb": (53.2, 40.6),
    "pasilla untreated, genes": (43.4, 40.6),
    "rat_liver H3K4me1, 5 kb, 2 against 1": (28.1, 9.9),
    "rat_liver H4K20me1, 5 kb, 2 against 1": (34.5, 21.8),
}


def conditions(depths=(1, 1, 1, 1), n_first=2, n_bins=20_000, background=30, fold=1 / 3, seed=0):
    """Replicates of ``a`` and ``b``. In ``a``, three bins of every hundred are multiplied by ``fold``."""
    tracks = vs.datasets.simulate_tracks(n_bins, len(depths), background=background, rng=seed)
    rng, in_first = np.random.default_rng(seed), np.arange(len(depths)) < n_first
    tracks.var["differs"] = (np.arange(n_bins) % 100 < 3) & (fold != 1)
    mean = np.outer(depths, tracks.var["true_mean"]) * np.where(np.outer(in_first, tracks.var["differs"]), fold, 1)
    tracks.X = rng.poisson(mean * rng.gamma(100, 0.01, mean.shape)).astype(np.float32)
    tracks.obs["experiment"] = np.where(in_first, "a", "b")
    return tracks


def compared(tracks, method="auto", **options):
    vs.pp.vss(tracks, method, **KEY | options)
    return vs.tl.difference(tracks, "experiment", "a", "b")


@pytest.mark.parametrize(
    ("depths", "n_first"),
    [((1, 1, 1, 1), 2), ((1, 1, 4, 4), 2), ((1, 3, 1, 3), 2), ((3, 3, 1), 2), ((1, 1, 1, 1, 1, 3, 3), 5)],
)
@pytest.mark.parametrize("background", [4, 60])
def test_p_values_are_uniform_where_nothing_differs(depths, n_first, background):
    table = compared(conditions(depths, n_first, 40_000, background, fold=1))
    p = table["pvals"][table["pvals_adj"].notna()]
    assert len(p) > 10_000
    assert 0.038 < (p < 0.05).mean() < 0.06
    assert (p < 0.001).mean() < 0.0018
    assert (table["pvals_adj"] < 0.05).sum() <= 3


@pytest.mark.parametrize(("depths", "n_first"), [((4, 4, 4, 1), 3), ((1, 1, 4, 4, 4, 4, 4), 2), ((1, 1, 4, 4), 2)])
def test_scaled_coverage_of_unequal_depths_keeps_the_rate(depths, n_first):
    tracks = conditions(depths, n_first, 40_000, fold=0.15)
    tracks.X = tracks.X / np.array(depths, np.float32)[:, None] / 7
    called, differs = compared(tracks)["pvals_adj"] <= 0.05, tracks.var["differs"]
    assert (~differs[called]).mean() < 0.075
    assert called[differs].mean() > 0.5


def test_true_changes_are_found_with_their_size_and_sign():
    tracks = conditions((1, 2, 1, 3))
    table, differs = compared(tracks), tracks.var["differs"]
    called = table["pvals_adj"] <= 0.05
    assert called[differs].mean() > 0.7
    assert (~differs[called]).mean() < 0.075
    assert table["logfoldchanges"][differs].median() == pytest.approx(np.log2(1 / 3), abs=0.1)
    assert (table["scores"][called & differs] < 0).all()
    reverse = vs.tl.difference(tracks, "experiment", "b", "a")
    np.testing.assert_allclose(reverse["scores"], -table["scores"], atol=1e-4)


def test_the_columns_are_what_the_manual_says():
    tracks = conditions()
    table = compared(tracks, size_factors=None)
    values, tested = tracks.layers["vss"], table["pvals_adj"].notna()
    np.testing.assert_allclose(table["difference"], values[:2].mean(axis=0) - values[2:].mean(axis=0), atol=1e-4)
    np.testing.assert_allclose(table["mean"], tracks.X.mean(axis=0), rtol=1e-6)
    np.testing.assert_allclose(table["pvals"], 2 * stats.norm.sf(table["scores"].abs().astype(float)), rtol=1e-4)
    np.testing.assert_allclose(
        table["pvals_adj"][tested], stats.false_discovery_control(table["pvals"][tested]), rtol=0.02
    )
    assert table.index.equals(tracks.var_names)


@pytest.mark.parametrize("freedom", [4, 10, 200])
def test_the_series_for_students_t_is_close_far_into_the_tail(freedom):
    for p in (0.3, 1e-2, 1e-4, 1e-7):
        assert stats.norm.sf(normal_deviate(stats.t.isf(p, freedom) ** 2, freedom)) == pytest.approx(p, rel=0.05)


def test_a_column_on_which_replicates_disagree_is_not_called():
    tracks = conditions(fold=1)
    tracks.X[0, 5000] *= 20
    tracks.X[:2, 6000] *= 5
    adjusted = compared(tracks)["pvals_adj"]
    assert adjusted.iloc[5000] > 0.5 > 1e-3 > adjusted.iloc[6000]


def test_a_chance_gap_in_enrichment_is_not_called_but_a_global_loss_is():
    def share_of_peaks_called(heights, **options):
        tracks = conditions(fold=1)
        peak = np.arange(tracks.n_vars) // 100 % 10 == 0
        mean = np.where(peak, 200 * np.array(heights)[:, None], 20)
        tracks.X = np.random.default_rng(0).poisson(mean).astype(np.float32)
        return (compared(tracks, size_factors=None, **options)["pvals_adj"][peak] <= 0.05).mean()

    assert share_of_peaks_called([1.0, 1.1, 1.15, 1.3]) < 0.002
    assert share_of_peaks_called([1.0, 1.1, 1.15, 1.3], equalize=True) < 0.002
    assert share_of_peaks_called([0.3, 0.33, 1.15, 1.3]) > 0.98


@pytest.mark.parametrize("name", PEERS)
@pytest.mark.parametrize("unequal", [False, True])
def test_real_replicates_keep_the_rate_and_the_peers_power(real_data, splits, name, unequal):
    replicates, ways = splits["sets"][name]
    scores = []
    for split in ways:
        tracks = splits["planted"](replicates, split, name, unequal=unequal)
        with quietly():
            scores.append(splits["scored"](compared(tracks)["pvals_adj"], tracks.var["differs"]))
    fdr, power = 100 * np.mean(scores, axis=0)
    assert fdr <= 1.5 * 5
    assert power >= PEERS[name][unequal] - 5


@pytest.fixture(scope="module")
def splits(real_data):
    module = runpy.run_path(Path(__file__).parents[1] / "benchmarks" / "samples" / "splits.py")
    return module | {
        "sets": module["replicate_sets"](lambda name: ad.read_h5ad(next(real_data.glob(f"*/{name}.h5ad"))))
    }


def test_the_loss_under_fulvestrant_is_found(real_data):
    peaks = ad.read_h5ad(real_data / "tracks" / "er_spikein_peaks.h5ad")
    with quietly():
        vs.pp.vss(peaks, size_factors="spike_in", **KEY)
        table = vs.tl.difference(peaks, "experiment", "fulvestrant", "untreated")
    assert 2 ** table["logfoldchanges"].median() == pytest.approx(0.23, rel=0.3)
    assert (table["difference"] < 0).all()
    assert (table["pvals_adj"] <= 0.05).mean() > 0.5


def test_without_replicates_there_are_scores_but_no_p_values():
    tracks = conditions((1, 2), 1)
    with quietly():
        vs.pp.vss(tracks, **KEY)
    with pytest.warns(UserWarning, match="no p-values"):
        table = vs.tl.difference(tracks, "experiment", "a", "b")
    assert table[["pvals", "pvals_adj"]].isna().all(axis=None)
    assert table["scores"][~tracks.var["differs"]].std() == pytest.approx(1, abs=0.2)
    assert table["scores"][tracks.var["differs"]].median() < -2.5


def test_cells_and_their_random_halves_are_no_replicates():
    cells = vs.datasets.simulate_counts(400, 300, mean=2, n_types=2)
    cells.obs["group"] = ["a", "b"] * 200
    with quietly():
        halves = vs.pp.pseudobulk(cells, "group")
        vs.pp.vss(halves)
    with pytest.warns(UserWarning, match="no p-values"):
        table = vs.tl.difference(halves, "group", "a", "b")
    assert table["pvals"].isna().all()
    assert "random halves" in vs.tl.replicate_qc(halves).attrs["summary"]
    assert table["scores"].std() == pytest.approx(1, abs=0.3)
    vs.pp.vss(cells)
    with pytest.raises(ValueError, match="pseudobulk"):
        vs.tl.difference(cells, "group", "a", "b")


def test_missing_and_empty_columns_controls_order_and_containers(container):
    tracks = conditions((1, 2, 1, 1, 1), n_bins=6000)
    tracks.obs["is_control"] = [False] * 4 + [True]
    tracks.X[0, :50], tracks.X[:, 50:100] = np.nan, 0
    with quietly():
        expected, table = compared(tracks[:4].copy()), compared(container(tracks[[2, 0, 4, 3, 1]]))
    pd.testing.assert_frame_equal(table, expected, atol=2e-3, rtol=2e-3)
    assert table[:50].isna().all(axis=None)
    assert table[50:100].fillna(-1).drop_duplicates().to_numpy().tolist() == [[0, 0, 0, 0, 1, -1]]


def test_what_cannot_be_compared_is_refused_or_warned_of():
    tracks = conditions((1, 1, 3, 3), n_bins=5000)
    with pytest.raises(ValueError, match=r"different scales.*shared=True"):
        compared(tracks, shared=False)
    with pytest.warns(UserWarning, match="3.1 times as deep"):
        compared(tracks, match_depth=False)
    with pytest.raises(KeyError, match=r"No track has 'c'.*'a', 'b'"):
        vs.tl.difference(tracks, "experiment", "c", "b")
    with pytest.raises(KeyError, match="columns are 'experiment'"):
        vs.tl.difference(tracks, "condition", "a", "b")
    with pytest.raises(ValueError, match="both 'a'"):
        vs.tl.difference(tracks, "experiment", "a", "a")


def test_a_group_of_several_experiments_is_warned_of():
    tracks = conditions([1] * 6, n_bins=5000)
    tracks.obs["experiment"], tracks.obs["condition"] = list("aabbcc"), list("xxxxyy")
    vs.pp.vss(tracks, **KEY)
    with pytest.warns(UserWarning, match=r"several experiments \('a', 'b'\)"):
        vs.tl.difference(tracks, "condition", "x", "y")


def with_sheet(tracks):
    paths = vs.io.write_tracks(tracks, ".", key=None)
    tracks.obs[["experiment"]].assign(path=[*paths.values()], signal="counts").to_csv("sheet.csv", index=False)


DIFF = "diff sheet.csv --group a --reference b -o out"


def test_the_command_writes_the_librarys_scores_and_the_true_regions(run, monkeypatch):
    tracks = conditions(background=100, fold=0.1, n_bins=40_000)
    with_sheet(tracks)
    table = compared(tracks)
    monkeypatch.setattr("vss_sc.io._tracks.write._BINS_A_BATCH", 1001)  # so that batches cut regions
    monkeypatch.setattr("vss_sc.tl._samples.contrasts._VALUES_A_BATCH", 1)
    assert (
        f"{((table['pvals_adj'] <= 0.001) & (table['scores'] < 0)).sum():,} are lower"
        in run(f"{DIFF} --fdr 0.001").stdout
    )
    assert {path.name for path in Path("out").iterdir()} == {f"a_vs_b.{kind}" for kind in ("bw", "bed", "tsv", "png")}
    with pyBigWig.open("out/a_vs_b.bw") as file:
        np.testing.assert_allclose(file.values("chr1", 0, -1)[::200], table["scores"][:20_000], atol=1e-3)
    bed, regions = pd.read_csv("out/a_vs_b.bed", sep="\t", header=None), pd.read_csv("out/a_vs_b.tsv", sep="\t")
    assert bed.iloc[:, :4].to_numpy().tolist() == regions.iloc[:, :4].to_numpy().tolist()
    is_true = (regions["start"] % 20_000 == 0) & (regions["end"] - regions["start"] == 600)
    assert is_true.sum() >= 395 >= len(regions) - 12
    assert set(regions["direction"][is_true]) == {"loss"}
    assert regions["pvals_adj"][0] == pytest.approx(table["pvals_adj"][:3].min(), rel=0.02)
    run(DIFF, 1)
    run(f"{DIFF} --gap 20000 --fdr 1e-6 --force")
    assert len(Path("out/a_vs_b.bed").read_text().splitlines()) == 2


def test_the_command_with_nothing_to_find_and_without_replicates(run):
    with_sheet(conditions(fold=1, n_bins=5000))
    run(DIFF)
    assert Path("out/a_vs_b.bed").read_text() == ""
    assert pd.read_csv("out/a_vs_b.tsv", sep="\t").empty
    pd.read_csv("sheet.csv")[1:3].to_csv("sheet.csv", index=False)
    with quietly():
        assert "no p-values" in run(f"{DIFF} --force").stdout
    assert "No track has 'c'" in run("diff sheet.csv --group c --reference b -o new", 1).stderr
    assert not Path("new").exists()


def test_the_command_lists_every_peak_even_if_they_overlap(run):
    with_sheet(conditions(n_bins=5000))
    run(DIFF)
    starts = [*range(0, 500_000, 1000), 200]
    Path("peaks.bed").write_text("".join(f"chr1\t{start}\t{start + 600}\n" for start in starts))
    with quietly():
        run(f"{DIFF} --regions peaks.bed --force")
    table = pd.read_csv("out/a_vs_b.tsv", sep="\t")
    assert sorted(table["start"]) == sorted(starts)
    assert not Path("out/a_vs_b.bw").exists()


def test_the_ma_plot_counts_every_call_but_draws_a_sample(monkeypatch):
    monkeypatch.setattr("vss_sc.pl._samples.MOST_POINTS", 1000)
    table = compared(conditions())
    axes = vs.pl.difference(table, show=False)
    lower = table[(table["pvals_adj"] <= 0.05) & (table["scores"] < 0)]
    assert axes.get_legend().get_texts()[1].get_text() == f"{len(lower)} lower"
    np.testing.assert_array_equal(axes.collections[2].get_offsets(), lower[["mean", "logfoldchanges"]])
    assert 500 < len(axes.collections[0].get_offsets()) <= 1000
