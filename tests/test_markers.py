from itertools import combinations

import anndata as ad
import numpy as np
import pytest
import scanpy as sc
from helpers import chunked, dense, quietly, stabilized
from scipy import sparse, stats

import vss_sc as vs

TESTS = ["t-test", "t-test_overestim_var", "wilcoxon"]


def table(adata, group, **options):
    return sc.get.rank_genes_groups_df(adata, group, **options).set_index("names")


def significant(adata, group, **options):
    found = table(adata, group, **options)
    return set(found.index[found["pvals_adj"] < 0.05])


def some_thinned(adata, share, keep):
    rng = np.random.default_rng(0)
    is_thinned, x = rng.random(adata.n_obs) < share, sparse.csr_matrix(adata.X, dtype=np.int64, copy=True)
    x.data = rng.binomial(x.data, np.repeat(np.where(is_thinned, keep, 1), np.diff(x.indptr)))
    return ad.AnnData(x, obs=adata.obs.assign(half=np.where(is_thinned, "thinned", "whole")), var=adata.var)


@pytest.mark.parametrize("method", ["nb_matched", "pearson"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"method": "t-test_overestim_var"},
        {"reference": "type1", "corr_method": "bonferroni"},
        {"method": "wilcoxon", "pts": True},
        {"method": "wilcoxon", "reference": "type1", "groups": ["type0"], "tie_correct": True},
        {"method": "wilcoxon", "rankby_abs": True, "n_genes": 20},
    ],
)
def test_at_one_depth_the_tests_are_scanpys(cells, method, options):
    vs.pp.vss(cells, method, size_factors=None)
    vs.tl.rank_genes_groups(cells, "label", **options)
    with quietly(), np.errstate(all="ignore"):
        sc.tl.rank_genes_groups(cells, "label", key_added="scanpy", **options)
    ours, theirs = (
        table(cells, "type0", key=key).drop(columns="logfoldchanges") for key in ("rank_genes_groups", "scanpy")
    )
    assert list(ours.columns) == list(theirs.columns)
    if method == "pearson":  # we give the share of cells with counts, but no residual is 0
        ours, theirs = (found.filter(regex="score|pval") for found in (ours, theirs))
    np.testing.assert_allclose(ours["scores"], theirs["scores"], atol=1e-3)
    np.testing.assert_allclose(ours.loc[theirs.index], theirs, atol=1e-3)


@pytest.mark.parametrize("reference", ["rest", "type1"])
def test_fold_changes_are_those_of_the_counts_and_stay_bounded(cells, reference):
    cells.X, own = dense(cells.X), (cells.obs["label"] == "type0").to_numpy()
    cells.X[:, 0], cells.X[:, 1] = 3 * own, 0
    adata = stabilized(cells)
    vs.tl.rank_genes_groups(adata, "label", reference=reference)
    fold = table(adata, "type0")["logfoldchanges"][adata.var_names].to_numpy()
    other = ~own if reference == "rest" else (adata.obs["label"] == reference).to_numpy()
    x = cells.X / adata.obs[["vss_size_factor"]].to_numpy()
    seen = (x[own].mean(axis=0) > 1) & (x[other].mean(axis=0) > 1)
    np.testing.assert_allclose(
        fold[seen], np.log2(x[own][:, seen].mean(axis=0) / x[other][:, seen].mean(axis=0)), atol=0.01
    )
    assert 7 < fold[0] < 10
    assert fold[1] == 0


@pytest.mark.parametrize(("share", "keep"), [(0.5, 0.4), (0.05, 0.1), (0.9, 0.2), (0.5, 0.1)])
@pytest.mark.parametrize("method", ["nb_matched", "log1p", "pearson"])
@pytest.mark.filterwarnings("ignore:.*empty droplets")
def test_depth_alone_makes_no_markers(share, keep, method):
    adata = stabilized(some_thinned(vs.datasets.simulate_counts(2000, 500, n_types=3), share, keep), method)
    # At any depth, Welch's test trusts the variance of 0 in a small group that happens to have no count of a gene.
    for test in TESTS if share > 0.1 else ["wilcoxon"]:
        vs.tl.rank_genes_groups(adata, "half", method=test)
        assert len(significant(adata, "whole")) <= 5, test
    with quietly(), np.errstate(all="ignore"):
        sc.tl.rank_genes_groups(adata, "half", method="wilcoxon")
    assert len(significant(adata, "whole")) > 50


def test_a_small_deep_group_gets_no_markers_whatever_the_seed():
    adata = stabilized(some_thinned(vs.datasets.simulate_counts(2000, 500, n_types=3), 0.9, 0.2))
    for seed in range(20):
        vs.tl.rank_genes_groups(adata, "half", rng=seed)
        assert len(significant(adata, "whole")) <= 2, seed


@pytest.mark.parametrize("test", ["t-test", "wilcoxon"])
def test_depth_makes_no_markers_of_rare_genes_or_of_antibodies(test):
    genes, tags = (
        some_thinned(vs.datasets.pbmc3k(), 0.5, 0.1),
        some_thinned(vs.datasets.simulate_counts(600, 50, mean=5), 0.5, 0.4),
    )
    for adata in (stabilized(genes), stabilized(tags, "clr", size_factors="auto")):
        vs.tl.rank_genes_groups(adata, "half", method=test)
        assert len(significant(adata, "whole")) <= 2
        assert abs(table(adata, "whole")["logfoldchanges"].median()) < 0.1


@pytest.mark.parametrize("options", [{}, {"dispersion": "gene"}, {"method": "pearson"}])
def test_genes_may_be_renamed_and_cut_before_the_test(cells, options):
    adata = stabilized(cells, size_factors=None, **options)
    renamed = adata[:, ::2].copy()
    renamed.var_names = "new_" + renamed.var_names
    for each in (adata, renamed):
        vs.tl.rank_genes_groups(each, "label")
    expected = table(adata, "type0")["scores"].add_prefix("new_")[renamed.var_names]
    np.testing.assert_allclose(table(renamed, "type0")["scores"][renamed.var_names], expected, atol=1e-4)


def test_depth_does_not_tilt_the_logistic_regression():
    adata = stabilized(some_thinned(vs.datasets.simulate_counts(1500, 100, mean=1), 0.5, 0.2), "log1p")
    vs.tl.rank_genes_groups(adata, "half", method="logreg", max_iter=500)
    assert abs(stats.ttest_1samp(table(adata, "whole")["scores"], 0).statistic) < 2
    sc.tl.rank_genes_groups(adata, "half", method="logreg", max_iter=500)
    assert abs(stats.ttest_1samp(adata.uns["rank_genes_groups"]["scores"].tolist(), 0).statistic) > 2


@pytest.mark.parametrize("test", [*TESTS, "logreg"])
def test_true_markers_lead_whatever_the_depths(test):
    cells = vs.datasets.simulate_counts(600, 300, mean=2, n_types=2)
    cells.X, is_first = dense(cells.X), (cells.obs["label"] == "type0").to_numpy()
    cells.X[is_first] = np.random.default_rng(0).binomial(cells.X[is_first], 0.3)
    vs.pp.vss(cells)
    vs.tl.rank_genes_groups(cells, "label", method=test)
    leading = [cells.uns["rank_genes_groups"]["names"][group][:4] for group in ("type0", "type1")]
    assert cells.var["is_marker"][np.concatenate(leading)].all()
    assert not set(leading[0]) & set(leading[1])


@pytest.mark.parametrize("test", TESTS)
def test_real_cells_thinned_to_two_fifths_get_no_markers(real_data, test):
    adata = stabilized(some_thinned(ad.read_h5ad(real_data / "counts" / "zheng_sorted_pbmc.h5ad"), 0.5, 0.4))
    vs.tl.rank_genes_groups(adata, "half", method=test)
    assert len(significant(adata, "whole") | significant(adata, "thinned")) <= 10


@pytest.mark.parametrize("test", ["t-test", "wilcoxon"])
def test_real_types_of_like_depth_keep_their_markers(test):
    adata = stabilized(vs.datasets.pbmc3k())
    types = adata.obs.groupby("label", observed=True)["vss_size_factor"]
    depths = {label: np.log(np.quantile(size, [0.1, 0.5, 0.9])) for label, size in types if len(size) > 100}
    first, second = min(combinations(depths, 2), key=lambda pair: np.abs(depths[pair[0]] - depths[pair[1]]).sum())
    options = {"groups": [first], "reference": second, "method": test}
    vs.tl.rank_genes_groups(adata, "label", **options)
    sc.tl.rank_genes_groups(adata, "label", key_added="scanpy", **options)
    before = significant(adata, first, key="scanpy")
    assert len(significant(adata, first) & before) >= 0.95 * len(before) > 100


@pytest.mark.parametrize("test", ["t-test", "wilcoxon"])
def test_markers_do_not_depend_on_order_or_container(cells, container, test):
    cells = some_thinned(cells, 0.5, 0.3)
    rng = np.random.default_rng(0)
    expected, held = stabilized(cells), container(cells[rng.permutation(200)][:, rng.permutation(300)])
    vs.pp.vss(held)
    if test == "wilcoxon" and hasattr(held.X, "dask"):
        return
    for adata in (expected, held):
        vs.tl.rank_genes_groups(adata, "half", method=test)
    np.testing.assert_allclose(table(held, "whole").sort_index(), table(expected, "whole").sort_index(), atol=1e-3)


def test_matched_counts_are_binomial_draws_at_the_common_depth(container):
    cells = vs.datasets.simulate_counts(300, 200, mean=20)
    counts, held = dense(cells.X), container(cells)
    vs.pp.vss(held)
    matched = dense(vs.get.matched_counts(held))
    assert matched.dtype == np.int32
    keep = np.minimum(
        vs.get.model(held).experiments["matched_depth"].item() / held.obs[["vss_size_factor"]].to_numpy(), 1
    )
    np.testing.assert_array_equal(matched[keep[:, 0] == 1], counts[keep[:, 0] == 1])
    variance = counts * keep * (1 - keep)
    for band in ((variance > 0.1) & (variance < 5), variance > 100):
        z = (matched - counts * keep)[band] / np.sqrt(variance[band])
        assert abs(z.mean()) < 4 / np.sqrt(len(z))
        assert z.std() == pytest.approx(1, abs=0.06)


def test_matched_counts_are_seeded_and_round_fractions_without_bias(cells):
    cells.X = dense(cells.X) * np.random.default_rng(0).uniform(0.7, 1, cells.shape)
    adata = stabilized(cells)
    first, again, other = (vs.get.matched_counts(adata, rng=seed) for seed in (0, 0, 1))
    assert (first == again).all() and (first != other).any()
    total = cells.X.sum(axis=1)
    common = vs.get.model(adata).experiments["matched_depth"].item() * np.median(total)
    assert first.sum() == pytest.approx(np.minimum(total, common).sum(), rel=0.005)


def test_markers_on_dask_are_those_in_memory_or_name_the_remedy(cells):
    expected, cells.X = stabilized(cells), chunked(cells.X, convert=sparse.csr_matrix)
    vs.pp.vss(cells)
    with pytest.raises(ValueError, match="to_memory"):
        vs.tl.rank_genes_groups(cells, "label", method="wilcoxon")
    for adata in (cells, expected):
        vs.tl.rank_genes_groups(adata, "label")
    ours, theirs = (adata.uns["rank_genes_groups"]["scores"]["type0"] for adata in (cells, expected))
    np.testing.assert_allclose(ours, theirs, atol=1e-3)


@pytest.mark.parametrize("method", ["t-test", "wilcoxon"])
def test_a_group_of_one_cell_does_not_cost_the_others_their_markers(cells, method):
    vs.pp.vss(cells)
    label = cells.obs["label"].cat.add_categories(["lone", "absent"])
    label.iloc[np.flatnonzero(label == "type1")[0]] = "lone"
    cells.obs["finer"] = label
    with pytest.warns(UserWarning, match="'lone' have only one cell"):
        vs.tl.rank_genes_groups(cells, "finer", method=method, key_added="finer")
    assert cells.uns["finer"]["names"].dtype.names == ("type0", "type1", "type2")
    vs.tl.rank_genes_groups(cells, "label", method=method)
    ours, expected = (
        sc.get.rank_genes_groups_df(cells, "type0", key=key).set_index("names").sort_index()
        for key in ("finer", "rank_genes_groups")
    )
    assert not ours.isna().any(axis=None)
    np.testing.assert_allclose(ours, expected, rtol=1e-4, atol=1e-5)
    with pytest.raises(ValueError, match="two cells"):
        vs.tl.rank_genes_groups(cells, "finer", groups=["lone"])
