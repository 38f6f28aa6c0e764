import anndata as ad
import numpy as np
import pytest
from helpers import chunked, dense, direct_dispersion, layer, peak_bytes, stabilized
from scipy import optimize, sparse, special

import vss_sc as vs
from vss_sc._stats.dispersion import count_summary
from vss_sc.methods import _dispersion


def gene_dispersions(adata, choice="gene", **options):
    result = stabilized(adata, "nb_asinh", dispersion=choice, **options)
    return result.var["vss_dispersion"].to_numpy(), result.obs["vss_size_factor"].to_numpy()


@pytest.mark.parametrize(("mean", "scale"), [(1, 1), (3e4, 1), (5, 0.37)], ids=["umis", "reads", "fractional"])
def test_gene_dispersion_maximizes_the_direct_likelihood(mean, scale):
    truth = np.geomspace(1e-3, 5, 25)
    adata = vs.datasets.simulate_counts(150, 25, mean=mean, dispersion=truth, depth_sd=0.8)
    x = dense(adata.X).astype(float)
    adata.X = x if scale == 1 else x * np.random.default_rng(0).uniform(scale, 1, x.shape)
    ours, size = gene_dispersions(adata, size_factors="true_size_factor")
    direct = np.array([direct_dispersion(y, size) for y in adata.X.T])
    assert (np.abs(ours - direct) <= 1e-3 * np.maximum(direct, 0.01)).all()


@pytest.mark.parametrize(("mean", "scale"), [(1, 1), (2000, 1), (5, 0.37)], ids=["umis", "reads", "fractional"])
def test_global_dispersion_maximizes_the_direct_cox_reid_likelihood(mean, scale):
    x = dense(vs.datasets.simulate_counts(40, 30, mean=mean, dispersion=0.3).X).astype(float)
    x *= np.random.default_rng(0).uniform(scale, 1, x.shape)
    y, mu = x[:, :20], x[:, :20].mean(axis=0)

    def loss(phi):
        direct = special.gammaln(y + 1 / phi) - special.gammaln(1 / phi) + y * np.log(phi * mu)
        return (np.log(mu / (1 + phi * mu)) / 2).sum() - (direct - (y + 1 / phi) * np.log1p(phi * mu)).sum()

    best = optimize.minimize_scalar(loss, bounds=(0.01, 5), method="bounded", options={"xatol": 1e-9}).x
    model = vs.pp.vss_fit(ad.AnnData(x), size_factors=None, mask_var=np.arange(30) < 20)
    assert model.dispersion == pytest.approx(best, rel=1e-4)


def direct_global(genes, size):
    """The φ that maximizes the genes' summed Cox-Reid likelihood, cell by cell."""

    def gene_loss(y, phi):
        m = size * optimize.brentq(lambda mu: ((y - mu * size) / (1 + phi * mu * size)).sum(), 1e-9, 1, xtol=1e-15)
        direct = special.gammaln(y + 1 / phi) - special.gammaln(1 / phi) + y * np.log(phi * m)
        return np.log((m / (1 + phi * m)).sum()) / 2 - (direct - (y + 1 / phi) * np.log1p(phi * m)).sum()

    return optimize.minimize_scalar(
        lambda phi: sum(gene_loss(y, phi) for y in genes), bounds=(0.01, 5), method="bounded", options={"xatol": 1e-9}
    ).x


@pytest.mark.parametrize("n_chunks", [1, 4])
def test_global_dispersion_from_the_pass_that_measures_depth(n_chunks):
    """The chunks differ in their depths, their largest counts, and whether they hold fractions."""
    x = dense(vs.datasets.simulate_counts(40, 30, mean=20, dispersion=0.3).X).astype(float)
    x[:10] *= 100
    x[10:20] *= np.random.default_rng(0).uniform(0.4, 1, (10, 30))
    x[:, :10] = 0
    rows, columns = np.arange(40) % 7 > 0, np.arange(30) < 25
    model = vs.pp.vss_fit(ad.AnnData(chunked(x, n_chunks, 1)), mask_obs=rows, mask_var=columns)
    assert model.dispersion == pytest.approx(direct_global(x[rows, 10:25].T, x[rows].sum(axis=1)), rel=1e-4)


def test_counts_of_ten_million():
    y = np.random.default_rng(0).negative_binomial(50, 50 / (50 + 7e6), (12, 5))
    ours, size = gene_dispersions(ad.AnnData(y), size_factors=None)
    np.testing.assert_allclose(ours, [direct_dispersion(column.astype(float), size) for column in y.T], rtol=1e-3)


def test_gene_dispersion_agrees_with_statsmodels():
    from statsmodels.discrete.discrete_model import NegativeBinomial

    adata = vs.datasets.simulate_counts(500, 8, mean=10, dispersion=0.4)
    ours, size = gene_dispersions(adata, size_factors="true_size_factor")
    fits = [NegativeBinomial(y, np.ones(500), exposure=size).fit(disp=0, maxiter=200) for y in dense(adata.X).T]
    np.testing.assert_allclose(ours, [fit.params[1] for fit in fits], rtol=1e-3)


def test_varying_depth_is_not_taken_for_dispersion():
    assert vs.pp.vss_fit(vs.datasets.simulate_counts(dispersion=0, depth_sd=0.5)).dispersion < 0.005


@pytest.mark.parametrize("truth", [0.02, 0.1, 1.0])
@pytest.mark.parametrize(("n_cells", "n_genes", "mean"), [(1000, 2000, 0.5), (6, 10_000, 100)], ids=["cells", "bulk"])
def test_global_dispersion_is_within_three_percent(truth, n_cells, n_genes, mean):
    adata = vs.datasets.simulate_counts(n_cells, n_genes, mean=mean, dispersion=truth)
    assert vs.pp.vss_fit(adata, "nb_asinh").dispersion == pytest.approx(truth, rel=0.03)


def test_moments_without_size_factors_is_svenssons_polynomial_fit(cells):
    from scipy.optimize import curve_fit

    x = dense(cells.X)
    (expected,), _ = curve_fit(lambda mu, phi: mu + phi * mu**2, x.mean(axis=0), x.var(axis=0, ddof=1))
    model = vs.pp.vss_fit(cells, "nb_asinh", dispersion="moments", size_factors=None)
    assert model.dispersion == pytest.approx(expected, rel=1e-5)


def test_trend_follows_the_truth_and_shrinking_beats_both_extremes():
    mean = vs.datasets.simulate_counts(8, 5000, mean=50).var["true_mean"].to_numpy()
    centre = 0.05 + 2 / mean
    truth = centre * np.random.default_rng(1).lognormal(-0.245, 0.7, 5000)
    adata, clear = vs.datasets.simulate_counts(8, 5000, mean=50, dispersion=truth), mean > 10
    found = {choice: gene_dispersions(adata, choice)[0][clear] for choice in ("gene", "trend", "shrunk")}
    assert np.median(np.abs(np.log(found["trend"] / centre[clear]))) < 0.15
    error = {choice: np.mean(np.log(np.maximum(phi, 1e-3) / truth[clear]) ** 2) for choice, phi in found.items()}
    assert error["shrunk"] < 0.6 * min(error["gene"], error["trend"])


def test_a_number_or_a_column_is_used_as_given(cells):
    cells.var["phi"] = np.linspace(0.01, 2, cells.n_vars)
    phi, x = cells.var["phi"].to_numpy(), dense(cells.X)
    expected = 2 * np.arcsinh(np.sqrt(phi * x)) / np.sqrt(phi)
    np.testing.assert_allclose(layer(cells, dispersion="phi", size_factors=None), expected, rtol=1e-6)
    assert vs.pp.vss_fit(cells, dispersion=0.3).dispersion == 0.3


@pytest.mark.parametrize("choice", ["trend", "shrunk"])
@pytest.mark.parametrize("shape", ["nearly empty", "30 genes", "two cells"])
def test_a_trend_that_cannot_be_fitted_falls_back_and_says_so(choice, shape, cells):
    sparse_counts = ad.AnnData(sparse.random(10, 1000, 0.001, "csr", rng=0, data_rvs=np.ones))
    adata = {"nearly empty": sparse_counts, "30 genes": cells[:, :30], "two cells": cells[:2]}[shape].copy()
    with pytest.warns(UserWarning, match=f"too few genes or rows for dispersion='{choice}'"):
        vs.pp.vss(adata, "nb_asinh", dispersion=choice)
    model = vs.get.model(adata)
    assert model.params == {"dispersion": "global"}
    assert choice in model.notes[0]
    assert np.isfinite(dense(vs.pp.vss_apply(adata, model, copy=True).layers["vss"])).all()


@pytest.mark.parametrize("choice", ["global", "moments", "gene"])
def test_a_constant_matrix_takes_the_poisson_limit(choice):
    np.testing.assert_allclose(layer(ad.AnnData(np.full((20, 5), 9)), "nb_asinh", dispersion=choice), 6, rtol=1e-6)


def test_the_transform_is_continuous_as_dispersion_vanishes(cells):
    np.testing.assert_allclose(*(layer(cells, dispersion=phi) for phi in (0, 1e-12)), rtol=1e-6)


def test_one_odd_fractional_gene_stops_nothing(cells):
    x = dense(cells.X).astype(float)
    x[:, 0] = 0.1 * (np.arange(len(x)) < 5)
    cells.X = x
    values = layer(cells, "nb_asinh", dispersion="gene", size_factors=None)
    np.testing.assert_allclose(values[:, 0], 2 * np.sqrt(x[:, 0]))


def test_masks_choose_what_is_learned_from():
    adata = vs.datasets.simulate_counts(400, 600, mean=3, dispersion=np.repeat([0.05, 1.0], 300))
    first = np.arange(600) < 300
    assert vs.pp.vss_fit(adata, mask_var=first, size_factors="true_size_factor").dispersion == pytest.approx(
        0.05, rel=0.05
    )
    rows = np.arange(400) % 2 == 0
    assert vs.pp.vss_fit(adata, mask_obs=rows).dispersion == pytest.approx(vs.pp.vss_fit(adata[rows]).dispersion)
    assert layer(adata, mask_obs=rows).shape == adata.shape


def test_column_panels_change_no_gene_and_ignore_column_order(cells, monkeypatch):
    whole = gene_dispersions(cells)[0]
    monkeypatch.setattr(_dispersion, "_PANEL", 70)
    np.testing.assert_allclose(gene_dispersions(cells)[0], whole, rtol=1e-9)
    assert vs.pp.vss_fit(cells[:, ::-1]).dispersion == pytest.approx(vs.pp.vss_fit(cells).dispersion, rel=1e-9)


def test_gene_dispersions_take_under_half_the_memory_of_their_input():
    small = vs.datasets.simulate_counts(200, 4000, mean=0.5)
    x = sparse.vstack([sparse.csr_matrix(small.X, dtype=np.float32)] * 50, format="csr")
    x.resize(x.shape[0], 4001)  # an empty gene, which the summary leaves out
    adata = ad.AnnData(x)
    vs.pp.vss_fit(adata[:200].copy(), dispersion="gene")
    assert peak_bytes(lambda: vs.pp.vss_fit(adata, dispersion="gene")) < (x.data.nbytes + x.indices.nbytes) / 2


@pytest.mark.parametrize("choice", ["global", "gene"])
def test_dispersions_do_not_depend_on_the_bands_of_a_block(choice, monkeypatch):
    adata = vs.datasets.simulate_counts(120, 60, mean=400, depth_sd=1)
    adata.X = sparse.csr_matrix(dense(adata.X) * (np.arange(120) % 7 > 0)[:, None])
    whole = vs.pp.vss_fit(adata, "nb_asinh", dispersion=choice)
    monkeypatch.setattr(count_summary, "_BAND_VALUES", 50)
    np.testing.assert_allclose(vs.pp.vss_fit(adata, "nb_asinh", dispersion=choice).dispersion, whole.dispersion, 1e-6)


def test_many_cells_learn_one_dispersion_from_a_sample_that_order_and_container_do_not_change(monkeypatch):
    cells = vs.datasets.simulate_counts(3000, 400, mean=2, dispersion=0.2)
    from_all = vs.pp.vss_fit(cells).dispersion
    monkeypatch.setattr("vss_sc._model.cells._ROWS_DRAWN", 500)
    monkeypatch.setattr("vss_sc._model.cells._VALUES_DRAWN", 0)
    sampled, rng = vs.pp.vss_fit(cells).dispersion, np.random.default_rng(0)
    assert sampled != from_all
    assert sampled == pytest.approx(0.2, rel=0.05)
    shuffled = dense(cells.X)[rng.permutation(3000)][:, rng.permutation(400)]
    for x in (shuffled, chunked(shuffled, 4, 2)):
        assert vs.pp.vss_fit(ad.AnnData(x)).dispersion == pytest.approx(sampled, rel=1e-6)
    assert vs.pp.vss_fit(ad.AnnData(np.full((3000, 5), 9))).dispersion == 0


def test_cells_that_share_their_totals_get_the_values_that_the_model_gives():
    counts = np.tile(dense(vs.datasets.simulate_counts(200, 60, mean=10).X), (6, 1))
    vs.pp.vss(adata := ad.AnnData(counts))
    expected = vs.get.model(adata).transform(counts, size_factor=adata.obs[["vss_size_factor"]].to_numpy())
    np.testing.assert_array_equal(adata.X, expected.astype(np.float32))


def test_rare_genes_that_are_fitted_together_give_the_dispersion_of_a_direct_fit():
    x = dense(vs.datasets.simulate_counts(600, 300, mean=0.3, dispersion=0.5).X).astype(float)
    x = x[x.sum(axis=1) > 0][:, x.sum(axis=0) > 0]
    assert len(np.unique(rare := x.sum(axis=0)[x.sum(axis=0) < 100])) < 0.75 * len(rare)
    assert vs.pp.vss_fit(ad.AnnData(x)).dispersion == pytest.approx(direct_global(x.T, x.sum(axis=1)), rel=1e-3)


def test_deep_cells_learn_from_fewer_rows_whatever_their_container():
    counts = dense(vs.datasets.simulate_counts(1500, 300, mean=200, dispersion=0.2).X)
    sampled = vs.pp.vss_fit(ad.AnnData(counts)).dispersion
    assert sampled == pytest.approx(0.2, rel=0.03)
    for x in (sparse.csr_matrix(counts[::-1]), sparse.csc_matrix(counts), chunked(counts, 4, 1)):
        assert vs.pp.vss_fit(ad.AnnData(x)).dispersion == pytest.approx(sampled, rel=1e-6)
