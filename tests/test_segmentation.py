import numpy as np
import pandas as pd
import pytest
from helpers import stabilized, write
from sklearn.metrics import adjusted_rand_score

import vss_sc as vs


@pytest.fixture(scope="module")
def segmented():
    tracks = stabilized(vs.datasets.simulate_states(40_000), "curve")
    vs.tl.segment(tracks, n_states=4)
    return tracks


def test_states_are_recovered_better_than_from_raw_values(segmented):
    tracks = segmented.copy()
    vs.tl.segment(tracks, n_states=4, key=None, key_added="raw")
    ours, raw = (adjusted_rand_score(tracks.var["true_state"], tracks.var[key]) for key in ("state", "raw"))
    assert ours > max(raw, 0.9)
    assert tracks.uns["state"]["converged"]
    assert list(tracks.uns["state"]["marks"]) == ["mark1", "mark2", "mark3"]


def test_controls_nan_zeros_and_outliers_do_no_harm():
    tracks = vs.datasets.simulate_states(10_000)
    tracks.X = np.where(tracks.X < 4, 0, tracks.X).astype(float)
    tracks.X[:2, 50:60], tracks.X[2, 7] = np.nan, 1e7
    tracks.obs["is_control"] = tracks.obs["experiment"] == "mark3"
    vs.tl.segment(tracks, n_states=5, key=None)
    assert np.flatnonzero(tracks.var["state"].isna()).tolist() == [*range(50, 60)]
    assert list(tracks.uns["state"]["marks"]) == ["mark1", "mark2"]
    assert tracks.uns["state"]["variances"][:, 0].min() >= 0.0499 * np.nanvar(tracks.X[:2].mean(axis=0))


@pytest.fixture(scope="module")
def genes(segmented):
    chosen = segmented.var.iloc[::50]
    expression = np.random.default_rng(0).lognormal(3 * (chosen["true_state"] == 1), 0.3)
    return chosen.assign(strand="+", end=chosen["start"] + 400, expression=expression)


def test_r2_is_high_for_true_states_from_an_object_or_a_bed_and_zero_when_shuffled(segmented, genes, tmp_path):
    r2 = vs.metrics.expression_r2(segmented, genes)
    assert r2 > 0.7
    vs.io.write_segmentation(segmented, tmp_path / "states.bed")
    genes.to_csv(tmp_path / "genes.csv", sep=";")
    assert vs.metrics.expression_r2(tmp_path / "states.bed", tmp_path / "genes.csv") == pytest.approx(r2)
    bed = pd.read_csv(tmp_path / "states.bed", sep="\t", header=None)
    np.testing.assert_array_equal(np.repeat(bed[3], (bed[2] - bed[1]) // 200), segmented.var["state"].astype(int))
    shuffled = segmented.var.assign(state=np.random.default_rng(0).permutation(segmented.var["state"]))
    assert abs(vs.metrics.expression_r2(shuffled, genes)) < 0.1


def test_gene_bins_follow_the_strand_and_stop_at_the_chromosomes_edge(tmp_path):
    bed = 'track name="x"\nchr1\t0\t10000\tA\t0\t.\nchr1\t10000\t10360\tB\t0\t.\nchr1\t10360\t13000\tC\t0\t.\n'
    genes = pd.DataFrame(
        {"chrom": "chr1", "start": [10_000, 10_000, 2000], "end": [11_000, 11_000, 3000], "strand": [*"+-+"]}
    )
    states = vs.metrics.gene_states(write(tmp_path, "segway.bed", bed), genes)
    rows = ["".join(state if isinstance(state, str) else "." for state in row) for row in states.to_numpy()]
    assert rows == ["AAAAA" + "BBBBCCCCCC" + "CC...", "...CC" + "CCCCCCBBBB" + "AAAAA", "...AA" + "A" * 15]
