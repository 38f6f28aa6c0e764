"""With a result in X, the counts are neither lost nor stabilized twice."""

from functools import partial

import anndata as ad
import numpy as np
import pytest
import scanpy as sc
from helpers import dense, layer, quietly, stabilized
from scipy import sparse

import vss_sc as vs


@pytest.fixture
def fold(tracks):
    tracks.X = (tracks.X + np.random.default_rng(0).random(tracks.shape)) / 100
    tracks.obs["signal"] = "fold"
    tracks.uns["vss_design"] = {"experiment_key": "experiment"}
    return tracks


def test_set_x_keeps_the_counts_and_later_calls_find_them(cells):
    counts, expected = dense(cells.X), layer(cells, "log1p")
    vs.pp.vss(cells, set_x=True)
    np.testing.assert_array_equal(dense(cells.X), dense(cells.layers["vss"]))
    assert not np.shares_memory(cells.X.data, cells.layers["vss"].data)
    with pytest.warns(UserWarning, match="X keeps the earlier result"):
        np.testing.assert_array_equal(layer(ad.concat([cells[:99], cells[99:]]), "log1p"), expected)
    cells.X = dense(cells.X) - 1
    for _ in range(2):
        vs.pp.vss(cells, "log1p")
        np.testing.assert_array_equal(dense(cells.layers["vss"]), expected)
    np.testing.assert_array_equal(dense(cells.layers["counts"]), counts)


def test_set_x_loses_no_counts(cells):
    cells.layers["spliced"] = dense(cells.X) // 2
    with pytest.raises(ValueError, match="no layer holds"):
        vs.pp.vss(cells, layer="spliced", set_x=True)
    vs.pp.vss(cells, set_x=True)
    cells.X = dense(cells.layers["counts"]) * np.random.default_rng(0).uniform(0.9, 1, cells.shape)
    np.testing.assert_allclose(layer(cells, "none", size_factors=None), cells.X)
    with pytest.raises(ValueError, match="different data has that name"):
        vs.pp.vss(cells, set_x=True)


def test_fractional_counts_in_x_are_kept_but_normalized_ones_are_not(cells):
    cells.layers["raw"] = dense(cells.X)
    cells.X = cells.layers["raw"] * np.random.default_rng(0).uniform(0.9, 1, cells.shape)
    with pytest.raises(ValueError, match="no layer holds"):
        vs.pp.vss(cells, layer="raw", set_x=True)
    for step in (sc.pp.normalize_total, sc.pp.log1p, partial(sc.pp.scale, zero_center=False)):
        step(cells)
        np.testing.assert_array_equal(stabilized(cells, layer="raw", set_x=True).X, layer(cells, layer="raw"))


@pytest.mark.parametrize("then", ["another method", "the layer is deleted", "concat"])
def test_signal_is_never_stabilized_twice(fold, then):
    signal = fold.X.copy()
    vs.pp.vss(fold, set_x=True)
    if then == "the layer is deleted":
        del fold.layers["vss"]
    elif then == "concat":
        fold = ad.concat([fold[:1], fold[1:]], merge="same")
    for method, t in (("log1p", np.log1p), ("asinh", np.arcsinh), ("none", np.array)):
        with quietly():
            vs.pp.vss(fold, method, experiment_key="experiment")
        np.testing.assert_allclose(fold.layers["vss"], t(signal))


def test_much_reduced_counts_are_new_counts_and_a_doubtful_x_is_refused(cells):
    counts, noise = dense(cells.X), np.random.default_rng(0).uniform(0.3, 0.45, cells.shape)
    vs.pp.vss(cells, set_x=True)
    for cells.X in (counts * noise, counts * 0.45):
        np.testing.assert_allclose(layer(cells, "none", size_factors=None), cells.X)
    cells.X = counts * (1 + noise)
    with pytest.raises(ValueError, match="may or may not be counts"):
        vs.pp.vss(cells)


@pytest.mark.parametrize("kind", [np.array, sparse.csr_matrix])
@pytest.mark.parametrize("rows", [slice(100), np.arange(200) % 2 == 0], ids=["slice", "mask"])
def test_the_counts_of_a_view_are_its_own(cells, kind, rows):
    counts = dense(cells.X)
    cells.X = kind(counts.astype(np.float32))
    view = cells[rows]
    vs.pp.vss(view, set_x=True)
    sc.pp.log1p(view.layers["counts"])  # in place
    np.testing.assert_allclose(dense(view.layers["counts"]), np.log1p(counts[rows]), rtol=1e-6)
    np.testing.assert_array_equal(dense(cells.X), counts)
    np.testing.assert_array_equal(dense(view.X), dense(view.layers["vss"]))
