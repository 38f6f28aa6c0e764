"""Marker genes that sequencing depth cannot fake, in scanpy's slots."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import stats

from .._anndata import write
from .._anndata.values import counts_and_stabilizer, report_ignored_edit, require_one_scale
from .._blocks import Block, Matrix, in_threads
from .._data.data import Mask, column_of, is_tally, mask_of
from .._model.thinner import Thinner
from .._stats.summaries.columns import reciprocal, sums_by_group
from .._utils.log import listing, warn
from .._utils.types import Array, Seed
from ._marker_tests import Scores, Tester

Test = Literal["t-test", "t-test_overestim_var", "wilcoxon", "logreg"]
_TYPES = {"names": "O", "scores": "f4", "logfoldchanges": "f4", "pvals": "f8", "pvals_adj": "f8"}


def rank_genes_groups(
    adata: AnnData,
    groupby: str,
    *,
    method: Test | None = "t-test",
    groups: str | Iterable[str] = "all",
    reference: str = "rest",
    key: str = "vss",
    layer: str | None = None,
    mask_var: Mask = None,
    n_genes: int | None = None,
    rankby_abs: bool = False,
    pts: bool = False,
    corr_method: Literal["benjamini-hochberg", "bonferroni"] = "benjamini-hochberg",
    tie_correct: bool = False,
    key_added: str = "rank_genes_groups",
    rng: Seed = 0,
    **options: Any,
) -> None:
    """Find each group's marker genes, as :func:`scanpy.tl.rank_genes_groups` does, but free of sequencing depth.

    Deeper cells have fewer zeros, which a test takes for higher expression. So in each comparison the deeper cells
    are first thinned at random to the depths of the other side, and then stabilized again. For the t-tests, a side
    of under 1,000 cells is thinned up to eight times, and the results are averaged.

    ``logfoldchanges`` is the log₂ ratio of the two sides' mean depth-scaled counts. Half a molecule in the smaller
    side is added to both, so that a gene that one side lacks gets a large ratio, but not an absurd one.

    Parameters
    ----------
    adata
        Data after :func:`vss_sc.pp.vss`, with its counts still in place.
    groupby
        The column of ``obs`` with the groups. A group of one cell gets no markers, but counts among the rest.
    method, groups, reference, mask_var, n_genes, rankby_abs, pts, corr_method, tie_correct, key_added
        As in scanpy.
    key
        The result whose Model is used.
    layer
        Where the counts are, if they have moved since.
    rng
        The seed of the thinning.
    **options
        For ``"logreg"``, the options of scikit-learn's ``LogisticRegression``.

    Returns
    -------
    Nothing. Writes ``uns["rank_genes_groups"]``, for ``sc.get.rank_genes_groups_df`` and scanpy's plots.
    """
    method = method or "t-test"
    options = {name: value for name, value in options.items() if value or name not in ("use_raw", "copy")}
    _check_arguments(method, corr_method, options)
    require_one_scale(adata, key)
    write.check_free(adata, key_added)
    data, stabilizer, total = counts_and_stabilizer(adata, key, layer)
    if layer is None:
        report_ignored_edit(adata, key, "Markers")
    if not data.names.is_unique:
        raise ValueError("Markers are listed by name, but some names repeat. Call adata.var_names_make_unique().")
    mask = mask_of(mask_var, data.var, "var")
    genes = np.flatnonzero(~is_tally(data.names) if mask is None else mask)
    group, names = _numbered(column_of(data.obs, groupby, "obs", "groupby"))
    tested, baseline = _choose(names, np.bincount(group, minlength=len(names) + 1), groups, str(reference))
    # The last group holds the cells without a label, which count among the rest.
    numbers = np.arange(len(names) + 1)
    is_baseline = np.ones(len(numbers), bool) if baseline is None else numbers == baseline
    comparisons = [np.where(numbers == g, 1, np.where(is_baseline, 0, -1)) for g in tested]

    can_thin = set(stabilizer.model.signal.values()) <= {"counts"}
    tester = Tester(data.matrix, Thinner.of(data, stabilizer, total, rng), group, can_thin)
    if method == "logreg":
        results = tester.regressions(tested if baseline is None else [*tested, baseline], **options)
    elif method == "wilcoxon":
        results = tester.rank_sums(comparisons, tie_correct=tie_correct)
    else:
        results = tester.t_tests(comparisons, overestimate=method == "t-test_overestim_var")
    scaled, detected = _group_sums(data.matrix, group, tester.thinner.size, len(numbers), detected=pts)

    def ranked(tested_as: tuple[Array, Scores]) -> pd.DataFrame:
        fold = _log_fold_change(scaled, tested_as[0], group, tester.thinner.size)
        table = _table(data.names, genes, tested_as[1], fold, corr_method)
        order = np.argsort(-(table["scores"].abs() if rankby_abs else table["scores"]).to_numpy(), kind="stable")
        return table.iloc[order[:n_genes]]

    rankings = in_threads(ranked, [*zip(comparisons, results, strict=False)])
    tables = dict(zip([names[g] for g in tested], rankings, strict=True))

    params = {"groupby": groupby, "reference": str(reference), "method": method, "use_raw": False, "layer": key}
    result: dict[str, Any] = {"params": params | {"corr_method": corr_method}}
    for column in next(iter(tables.values())):
        fields = [(name, _TYPES[column]) for name in tables]
        result[column] = np.rec.fromarrays([table[column].to_numpy() for table in tables.values()], np.dtype(fields))
    if pts:
        n, shown = np.bincount(group, minlength=len(numbers)), tested if baseline is None else [*tested, baseline]
        result["pts"] = pd.DataFrame({names[g]: detected[g] / n[g] for g in shown}, data.names).iloc[genes]
        if baseline is None:
            rest = {names[g]: (detected.sum(axis=0) - detected[g]) / (n.sum() - n[g]) for g in tested}
            result["pts_rest"] = pd.DataFrame(rest, data.names).iloc[genes]
    write.write(adata, {"uns": {key_added: result}})


def _check_arguments(method: str, corr_method: str, options: dict[str, Any]) -> None:
    if method not in get_args(Test):
        raise ValueError(f"method must be one of {listing(get_args(Test))}, not {method!r}.")
    if corr_method not in ("benjamini-hochberg", "bonferroni"):
        raise ValueError(f"corr_method must be 'benjamini-hochberg' or 'bonferroni', not {corr_method!r}.")
    if refused := [name for name in options if method != "logreg" or name in ("use_raw", "copy")]:
        raise TypeError(f"{listing(refused)} cannot be passed: the test runs in place, on the counts of pp.vss.")


def _numbered(column: pd.Series[Any]) -> tuple[Array, list[str]]:
    """Each cell's group as a number, and the groups' names. Cells without a label get the number after the last."""
    if not isinstance(column.dtype, pd.CategoricalDtype):
        from natsort import natsorted

        column = column.astype(str).where(column.notna())
        column = column.astype(pd.CategoricalDtype(natsorted(column.dropna().unique())))
    names = [*map(str, column.cat.categories)]
    return np.where(column.isna(), len(names), column.cat.codes.astype(np.intp)), names


def _choose(names: list[str], n: Array, groups: str | Iterable[str], reference: str) -> tuple[list[int], int | None]:
    """The groups that are large enough to test, and the one to test them against, if not the rest."""
    asked = names if isinstance(groups, str) and groups == "all" else [groups] if isinstance(groups, str) else groups
    asked = [*map(str, asked)]
    if unknown := {*asked, *([] if reference == "rest" else [reference])} - {*names}:
        raise ValueError(f"There is no group {listing(unknown)}. The groups are {listing(names, 12)}.")
    baseline = None if reference == "rest" else names.index(reference)
    wanted = [g for g in map(names.index, dict.fromkeys(asked)) if g != baseline]
    tested = [g for g in wanted if n[g] >= 2 and (n.sum() - n[g] if baseline is None else n[baseline]) >= 2]
    if not tested:
        raise ValueError(f"A test needs two cells on each side, but {listing(asked)} have fewer. Use another groupby.")
    if single := [names[g] for g in wanted if n[g] == 1]:
        warn(f"The groups {listing(single)} have only one cell, and so get no markers.")
    return tested, baseline


def _group_sums(matrix: Matrix, group: Array, size: Array, n_groups: int, *, detected: bool) -> Array:
    """For each group and gene: the sum of the depth-scaled counts, and if asked the number of cells that have any."""
    weight = reciprocal(size)

    def summarize(block: Block) -> tuple[dict[int, Array], dict[int, Array]]:
        own, is_seen = group[block.rows], block.with_values((block.data > 0).astype(np.float32)) if detected else None
        seen = {} if is_seen is None else sums_by_group(is_seen, own, np.ones(len(own)))
        return sums_by_group(block, own, weight[block.rows]), seen

    sums = np.zeros((2, n_groups, matrix.shape[1]))
    for table, by_group in zip(sums, matrix.reduce(summarize, size=32 * sums[0].size), strict=True):
        for g, values in by_group.items():
            table[g] = values[0]
    return sums


def _log_fold_change(scaled: Array, comparison: Array, group: Array, size: Array) -> Array:
    sizes = [size[(comparison[group] == side) & (size > 0)] for side in (1, 0)]
    means = [scaled[comparison == side].sum(axis=0) / max(len(own), 1) for side, own in zip((1, 0), sizes, strict=True)]
    half_molecule = 0.5 / (min(own.sum() for own in sizes) or 1)
    return np.asarray(np.log2((means[0] + half_molecule) / (means[1] + half_molecule)))


def _table(names: pd.Index[Any], genes: Array, scores: Scores, fold: Array, corr_method: str) -> pd.DataFrame:
    table = pd.DataFrame({"names": names[genes], "scores": scores.score[genes], "logfoldchanges": fold[genes]})
    if scores.pvalue is None:
        return table
    p = scores.pvalue[genes]
    adjusted = np.minimum(p * len(p), 1) if corr_method == "bonferroni" else stats.false_discovery_control(p)
    return table.assign(pvals=p, pvals_adj=adjusted)
