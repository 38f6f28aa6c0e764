"""With a result in X, the counts are neither lost nor stabilized twice."""

import io
import warnings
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


def test_cells_get_the_result_in_x_and_keep_their_counts(cells, container):
    held = container(cells)
    vs.pp.vss(held)
    if held.isbacked:
        np.testing.assert_array_equal(dense(held.X), dense(cells.X))
        return
    np.testing.assert_array_equal(dense(held.X), dense(held.layers["vss"]))
    np.testing.assert_array_equal(dense(held.layers["counts"]), dense(cells.X))
    assert held.uns["log1p"] == {"base": None}


def test_x_is_left_alone_when_told_or_when_the_rows_are_no_cells(cells, tracks):
    cells.obs["donor"] = np.arange(200) % 2
    bulk = vs.pp.pseudobulk(cells, "label", sample_key="donor")
    for adata, options in [
        (cells, {"set_x": False}),
        (cells, {"key_added": "other"}),
        (cells[:6], {"method": "deseq2"}),
        (tracks, {"experiment_key": "experiment"}),
        (tracks, {"method": "log1p"}),
        (bulk, {"method": "nb_matched"}),
        (ad.concat([bulk[:2], bulk[2:]]), {}),
    ]:
        with quietly():
            result = vs.pp.vss(adata, copy=True, **options)
        np.testing.assert_array_equal(dense(result.X), dense(adata.X))
        assert "counts" not in result.layers and "log1p" not in result.uns


def test_a_stray_log1p_gets_scanpys_own_warning(cells):
    vs.pp.vss(cells)
    before, sc.settings.logfile = sc.settings.logfile, (log := io.StringIO())
    try:
        sc.pp.log1p(cells)
    finally:
        sc.settings.logfile = before
    assert "already log-transformed" in log.getvalue()


def test_the_default_is_in_natural_log_units_even_for_poisson_counts(cells):
    model = vs.pp.vss_fit(cells, match_depth=False)
    assert model.transform(1e6) == pytest.approx(np.log(4 * model.dispersion * 1e6), abs=1e-4)
    assert vs.pp.vss_fit(cells, dispersion=0, match_depth=False).transform(100) == pytest.approx(2)


def scaled(adata):
    adata.X = dense(adata.X)
    sc.pp.scale(adata, max_value=10)


def regressed(adata):
    adata.obs["covariate"] = np.asarray(adata.X[:, :20].sum(axis=1)).ravel()
    with warnings.catch_warnings(action="ignore"):  # numba's, on the layout of scanpy's arrays
        sc.pp.regress_out(adata, "covariate")


def restored(adata):
    adata.X = adata.layers["counts"].copy()


EDITS = {
    "none": lambda adata: None,
    "scaled": scaled,
    "scaled, sparse": partial(sc.pp.scale, zero_center=False),
    "regressed": regressed,
    "logged": sc.pp.log1p,
    "counts put back": restored,
    "layer deleted": lambda adata: adata.layers.pop("vss"),
}


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("then", ["nothing", "subset", "concat", "saved"])
def test_another_call_starts_from_the_counts(cells, edit, then, tmp_path):
    adata = stabilized(cells)
    EDITS[edit](adata)
    if then == "subset":
        adata, cells = (part[50:, ::2].copy() for part in (adata, cells))
    elif then == "concat":
        adata = ad.concat([adata[:99], adata[99:]])
    elif then == "saved":
        with quietly():
            adata.write_h5ad(tmp_path / "a.h5ad")
        adata = ad.read_h5ad(tmp_path / "a.h5ad")
    for method in ("pearson", "auto"):
        vs.pp.vss(adata, method)
        np.testing.assert_allclose(dense(adata.X), layer(cells, method), rtol=1e-6)
        np.testing.assert_array_equal(dense(adata.layers["counts"]), dense(cells.X))


def test_format_1s_record_of_x_is_understood(cells):
    adata = stabilized(cells)
    del adata.obs["vss_in_x"]
    np.testing.assert_array_equal(layer(adata, "log1p"), layer(cells, "log1p"))


def test_x_that_is_told_to_stay_behind_is_not_taken_for_an_edit(cells):
    vs.pp.vss(cells)
    with pytest.warns(UserWarning, match="X keeps the earlier result"):
        vs.pp.vss(cells, "log1p", set_x=False)
    vs.pp.variable_features(cells)
    vs.pp.vss(cells, "log1p")
    np.testing.assert_array_equal(dense(cells.X), dense(cells.layers["vss"]))


@pytest.mark.parametrize("kept", [(0.9, 1), (0.3, 0.45)])
def test_new_counts_in_x_are_never_lost_or_ignored(cells, kept):
    vs.pp.vss(cells)
    cells.X = corrected = dense(cells.layers["counts"]) * np.random.default_rng(0).uniform(*kept, cells.shape)
    np.testing.assert_allclose(layer(cells, "none", size_factors=None, set_x=False), corrected)
    with pytest.raises(ValueError, match="other counts"):
        vs.tl.rank_genes_groups(cells, "label")
    with pytest.raises(ValueError, match="different data has that name"):
        vs.pp.vss(cells)
    cells.layers["corrected"] = cells.X
    vs.pp.vss(cells, layer="corrected")
    np.testing.assert_allclose(layer(cells, "none", size_factors=None), corrected)


def test_other_counts_in_x_are_kept_but_normalized_values_are_not(cells):
    counts = dense(cells.X)
    cells.layers["spliced"] = counts // 2
    np.testing.assert_array_equal(dense(stabilized(cells, layer="spliced").layers["counts"]), counts)
    cells.X = counts.astype(float)
    for step in (sc.pp.normalize_total, sc.pp.log1p, partial(sc.pp.scale, zero_center=False)):
        step(cells)
        result = stabilized(cells, layer="spliced")
        np.testing.assert_array_equal(result.X, result.layers["vss"])
        assert "counts" not in result.layers


@pytest.mark.parametrize("step", [vs.pp.variable_features, partial(vs.tl.rank_genes_groups, groupby="label")])
def test_steps_that_work_from_the_counts_say_that_they_pass_over_an_edit(cells, step):
    vs.pp.vss(cells)
    cells.layers["vss"] = 2 * cells.layers["vss"]  # the layer is the user's to change
    step(cells)
    cells.X = dense(cells.X)
    cells.X[120] += 1
    with pytest.warns(UserWarning, match="X has changed.*layer='counts'"):
        step(cells)
    step(cells, layer="counts")


@pytest.mark.parametrize("edit", [scaled, regressed])
def test_pca_is_of_x_as_the_user_left_it(cells, edit):
    vs.pp.vss(cells)
    vs.tl.pca(cells, key_added="before")
    edit(cells)
    vs.tl.pca(cells, n_comps=5)
    centred = np.nan_to_num(cells.X - cells.X.mean(axis=0))
    expected = np.linalg.svd(centred, compute_uv=False)[:5] ** 2 / (cells.n_obs - 1)
    np.testing.assert_allclose(cells.uns["pca"]["variance"], expected, rtol=1e-3)
    with pytest.raises(ValueError, match="not made from this Model"):
        vs.tl.project(cells.copy(), cells)
    with pytest.raises(ValueError, match=r"X has changed.*layer='vss'"):
        vs.tl.pca(cells, weighted=True)
    vs.tl.pca(cells, layer="vss")
    np.testing.assert_array_equal(cells.obsm["X_pca"], cells.obsm["before"])


def test_pca_warns_if_scanpy_would_find_neighbours_in_the_counts(cells):
    panel = stabilized(cells[:, :50].copy(), set_x=False)
    with pytest.warns(UserWarning, match="use='obsm.X_pca'"):
        vs.tl.pca(panel)


@pytest.mark.parametrize("then", ["another method", "the layer is deleted", "concat"])
def test_signal_is_never_stabilized_twice(fold, then):
    signal = fold.X.copy()
    vs.pp.vss(fold, set_x=True)
    if then == "the layer is deleted":
        del fold.layers["vss"]
        with pytest.raises(ValueError, match="Pass layer='counts'"):
            vs.pp.vss(fold)
        vs.pp.vss(fold, layer="counts")
    elif then == "concat":
        fold = ad.concat([fold[:1], fold[1:]], merge="same")
    for method, t in (("log1p", np.log1p), ("asinh", np.arcsinh), ("none", np.array)):
        vs.pp.vss(fold, method, experiment_key="experiment")
        np.testing.assert_allclose(fold.layers["vss"], t(signal))
        np.testing.assert_allclose(fold.X, t(signal))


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


def test_raw_rows_joined_to_stabilized_ones_are_refused_and_keep_their_counts(cells):
    joined = ad.concat([stabilized(cells[:90]), cells[90:110], stabilized(cells[110:])], join="outer")
    for options in ({}, {"layer": "counts"}):
        with pytest.raises(ValueError, match=r"'cell90'.*Concatenate the raw counts"):
            vs.pp.vss(joined, **options)
    np.testing.assert_array_equal(dense(joined.X[90:110]), dense(cells.X[90:110]))


def test_counts_that_were_changed_in_their_layer_need_a_new_fit(cells):
    vs.pp.vss(cells)
    cells.layers["counts"] = cells.layers["counts"] * 2
    with pytest.raises(ValueError, match="have changed since"):
        vs.get.matched_counts(cells)


def test_counts_in_x_are_kept_though_raw_has_them_too(cells):
    counts, cells.raw = dense(cells.X), cells.copy()
    vs.pp.vss(cells, use_raw=True)
    np.testing.assert_array_equal(dense(cells.layers["counts"]), counts)
