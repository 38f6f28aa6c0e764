from dataclasses import replace

import anndata as ad
import numpy as np
import pytest
import scanpy as sc
from helpers import COUNT_METHODS, dense, layer, stabilized
from scipy import stats

import vss_sc as vs
from vss_sc._anndata.find import data_of
from vss_sc._model.apply import bind


def test_import_extends_scanpy():
    assert (sc.pp.vss, sc.pp.vss_fit, sc.pp.vss_apply) == (vs.pp.vss, vs.pp.vss_fit, vs.pp.vss_apply)


@pytest.mark.parametrize(
    ("method", "options", "formula"),
    [
        ("none", {}, lambda x: x),
        ("log1p", {"scale": 3}, lambda x: np.log(1 + 3 * x)),
        ("asinh", {}, lambda x: np.log(x + np.sqrt(x**2 + 1))),
        ("anscombe_poisson", {}, lambda x: 2 * np.sqrt(x + 3 / 8) - 2 * np.sqrt(3 / 8)),
        ("nb_asinh", {"dispersion": 0.25}, lambda x: 4 * np.arcsinh(np.sqrt(x) / 2)),
        ("anscombe", {"dispersion": 0.25}, lambda x: np.log(x + 2) - np.log(2)),
        ("anscombe", {"dispersion": 0}, lambda x: np.log(x + 50) - np.log(50)),
        ("clr", {}, lambda x: np.log1p(x) - np.log1p(x).mean(axis=1, keepdims=True)),
    ],
)
def test_formulas(cells, method, options, formula):
    y = dense(cells.X)
    x = y / (y.sum(axis=1) / np.median(y.sum(axis=1)))[:, None]
    np.testing.assert_allclose(layer(cells, method, **options), formula(x), rtol=1e-6, atol=1e-7)


def test_log1p_is_scanpys(cells):
    ours = layer(cells, "log1p")
    sc.pp.normalize_total(cells)
    sc.pp.log1p(cells)
    np.testing.assert_allclose(ours, dense(cells.X), rtol=1e-5)


@pytest.mark.parametrize("n_cells", [20, 200])
def test_pearson_is_scanpys(cells, n_cells):
    adata = cells[:n_cells, dense(cells.X)[:n_cells].any(axis=0)].copy()
    ours = layer(adata, "pearson")
    sc.experimental.pp.normalize_pearson_residuals(adata)
    np.testing.assert_allclose(ours, adata.X, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("size", [0.3, 0.5, 0.50001, 0.6, 2, 50, 3000])
def test_matching_is_the_binomial_expectation(cells, size):
    model = vs.pp.vss_fit(cells, dispersion=0.1, match_depth=0.5)
    for y in [0, 1, 2, 7, 23, 24, 30, 95, 96, 500, 2400, 100_000]:
        j = np.arange(y + 1)
        t = 2 * np.arcsinh(np.sqrt(0.1 * j / min(size, 0.5)))
        expected = stats.binom.pmf(j, y, min(0.5 / size, 1)) @ t
        assert model.transform(y, size_factor=size) == pytest.approx(expected, rel=2e-5)


def test_matching_is_linear_between_integers(cells):
    low, between, high = vs.pp.vss_fit(cells).transform([3, 3.25, 4], size_factor=4)
    assert between == pytest.approx(0.75 * low + 0.25 * high)


@pytest.mark.parametrize("rate", [0.05, 1, 40])
def test_matched_mean_does_not_depend_on_depth(cells, rate):
    model, y = vs.pp.vss_fit(cells, match_depth=0.5), np.arange(3000)
    means = [stats.poisson.pmf(y, rate * size) @ model.transform(y, size_factor=size) for size in (0.5, 1, 7, 30)]
    np.testing.assert_allclose(means, means[0], rtol=2e-5)


def test_a_tail_of_near_empty_cells_does_not_set_the_common_depth(cells):
    x = dense(cells.X)
    x[:40] = np.random.default_rng(0).binomial(x[:40], 0.005)
    assert vs.pp.vss_fit(ad.AnnData(x)).experiments["matched_depth"].item() > 0.4


def test_matching_can_be_turned_off(cells):
    options = {"dispersion": 0.25}
    np.testing.assert_allclose(layer(cells, match_depth=False, **options), layer(cells, "nb_asinh", **options) / 2)


@pytest.mark.parametrize("method", COUNT_METHODS)
def test_empty_rows_and_columns_stay_out_of_the_fit(cells, method):
    padded = ad.AnnData(np.pad(dense(cells.X), ((0, 150), (0, 1))))
    values = layer(padded, method)
    assert np.isfinite(values).all()
    assert not values[200:].any()
    if method != "clr":  # whose row mean counts the extra column
        assert not values[:, -1].any()
        np.testing.assert_allclose(values[:200, :-1], layer(cells, method), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("method", COUNT_METHODS)
@pytest.mark.filterwarnings("ignore:There are too few", "ignore:The trend")
def test_one_row_with_counts(method):
    result = stabilized(ad.AnnData(np.array([[0, 0], [0, 0], [4, 6]])), method)
    assert result.obs["vss_size_factor"].tolist() == [0, 0, 1]
    assert np.isfinite(result.layers["vss"]).all()
    assert not result.layers["vss"][:2].any()


def test_ratio_and_poscounts_are_medians_of_ratios():
    y = dense(vs.datasets.simulate_counts(7, 500, mean=10).X).astype(float)
    logs = np.log(np.where(y > 0, y, np.nan))
    ratio = np.exp(np.nanmedian(logs - logs.mean(axis=0), axis=1))
    positive = np.exp(np.nanmedian(logs - np.nansum(logs, axis=0) / 7, axis=1))
    for kind, expected in {"ratio": ratio, "poscounts": positive / stats.gmean(positive)}.items():
        np.testing.assert_allclose(
            stabilized(ad.AnnData(y), "log1p", size_factors=kind).obs["vss_size_factor"], expected
        )


def test_deseq2_recovers_a_parametric_trend_and_doubles_at_high_counts():
    mean = vs.datasets.simulate_counts(12, 4000, mean=100).var["true_mean"].to_numpy()
    adata = vs.datasets.simulate_counts(12, 4000, mean=100, dispersion=0.05 + 3 / mean, depth_sd=0.1)
    model = vs.pp.vss_fit(adata, "deseq2")
    assert model.dispersion == pytest.approx(0.05, rel=0.1)
    assert np.diff(model.transform([1e6, 2e6])) == pytest.approx(1, abs=1e-3)


def test_auto_picks_by_the_data_and_records_it(cells, tracks):
    assert stabilized(cells).uns["vss"]["method"] == "nb_matched"
    assert vs.pp.vss_fit(cells, dispersion="gene").method == "nb_asinh"
    assert vs.pp.vss_fit(tracks, experiment_key="experiment").method == "curve"
    with pytest.warns(UserWarning, match="neighbouring bins"):
        assert vs.pp.vss_fit(tracks[:1]).method == "curve"
    with pytest.warns(UserWarning, match="no true replicates.*'nb_matched'"):
        assert vs.pp.vss_fit(cells[:6], experiment_key="true_size_factor").method == "nb_matched"
    with pytest.raises(ValueError, match="look like cells"):
        vs.pp.vss_fit(cells, experiment_key="label")


def test_a_spatial_panel_works_without_warnings():
    panel = vs.datasets.simulate_counts(500, 300, mean=0.03, n_types=2)
    panel.obs["area"] = 80 * panel.obs["true_size_factor"]
    vs.pp.vss(panel, size_factors="area")
    vs.pp.variable_features(panel, n_top=2000)
    vs.tl.pca(panel)
    np.testing.assert_array_equal(panel.var["highly_variable"], dense(panel.X).any(axis=0))
    assert panel.obs["vss_size_factor"].median() == pytest.approx(1, abs=0.01)


def test_nb_asinh_is_exact_from_the_smallest_counts_to_the_largest(cells):
    x = np.append([0, np.nan], np.geomspace(1e-200, 1e305, 5000))
    t = vs.pp.vss_fit(cells, "nb_asinh", dispersion=4).transform(x)
    np.testing.assert_allclose(t, np.arcsinh(2 * np.sqrt(x)), rtol=3e-15)


@pytest.mark.parametrize("method", ["nb_matched", "nb_asinh", "log1p", "asinh", "anscombe_poisson"])
def test_the_tables_of_a_large_matrix_agree_with_the_formula(cells, method):
    """The counts cross every limit between the tables' parts, and the depths lie on both sides of the matched one."""
    model = vs.pp.vss_fit(cells, method, size_factors=np.ones(cells.n_obs))
    counts = np.r_[np.arange(200), np.round(np.geomspace(200, 2e6, 97)), 0.5, 40.25, 300.5]
    size = np.append(np.geomspace(0.2, 200, 999), 1)
    adata = ad.AnnData(np.tile(counts, (len(size), 1)), var=cells.var[[]])
    data = replace(data_of(adata, None), checked=True)
    values = bind(model, data, size_factors=size).layer(data.matrix)
    np.testing.assert_allclose(values, model.transform(counts, size_factor=size[:, None]), rtol=1e-9)
