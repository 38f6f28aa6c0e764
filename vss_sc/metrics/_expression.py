"""How well a segmentation predicts gene expression (Bayat and Libbrecht, section 2.8)."""

import numpy as np
import pandas as pd
from anndata import AnnData
from threadpoolctl import threadpool_limits

from .._data.bins import require_regions
from .._data.data import column_of
from .._stats.genome.binning import integral
from .._utils.annotated import frame
from .._utils.log import listing
from .._utils.types import Seed
from ..io._formats import bed
from ..io._formats.stream import PathLike, existing
from ..io._formats.tables import numbers, read_table

_N_FLANK, _FLANK_BASES, _N_BODY = 5, 1000, 10
_PARTS = {"upstream": _N_FLANK, "body": _N_BODY, "downstream": _N_FLANK}
_BIN_NAMES = [f"{part}{i + 1}" for part, n in _PARTS.items() for i in range(n)]
_GENE_COLUMNS = ("chrom", "start", "end", "strand")
_FEWEST_GENES = 50


def expression_r2(
    segmentation: AnnData | pd.DataFrame | PathLike,
    genes: pd.DataFrame | PathLike,
    *,
    expression_key: str = "expression",
    key: str = "state",
    rng: Seed = 0,
) -> float:
    """The five-fold cross-validated r² with which boosted trees predict asinh expression from :func:`gene_states`.

    Parameters
    ----------
    segmentation
        Tracks after :func:`vss_sc.tl.segment`; any tool's BED file, with the state in its fourth column; or
        a table with ``chrom``, ``start``, ``end`` and the column ``key``.
    genes
        A table, or a CSV or TSV file, with ``chrom``, ``start``, ``end`` (0-based, half-open), ``strand``
        and the expression. Genes off the segmented chromosomes, or without expression, are left out.
    expression_key
        The column with the expression, such as TPM.
    key
        The column with the states.
    rng
        The seed of the folds.
    """
    from sklearn.ensemble import HistGradientBoostingRegressor
    from sklearn.metrics import r2_score
    from sklearn.model_selection import KFold, cross_val_predict

    table = _genes(genes, expression_key)
    states = gene_states(segmentation, table, key=key)
    expression = table[expression_key].to_numpy(np.float64)
    usable = states.notna().any(axis=1).to_numpy() & ~np.isnan(expression)
    if usable.sum() < _FEWEST_GENES:
        raise ValueError(
            f"Only {usable.sum()} genes with expression lie in the segmentation, and {_FEWEST_GENES} are needed. "
            f"Check that it names chromosomes as the genes do ({listing(table['chrom'].unique(), 3)})."
        )
    if np.ptp(expression[usable]) == 0:
        raise ValueError(
            f"{expression_key!r} is the same for every gene, so there is nothing to predict. Check expression_key."
        )
    features = pd.get_dummies(states[usable]).to_numpy(np.float32)
    target = np.arcsinh(expression[usable])
    seed = int(np.random.default_rng(rng).integers(2**31))
    trees = HistGradientBoostingRegressor(learning_rate=0.05, max_depth=3, early_stopping=False, random_state=seed)
    with threadpool_limits(1, "openmp"):  # on a table this small threads only wait, and on a busy machine for long
        predicted = cross_val_predict(trees, features, target, cv=KFold(5, shuffle=True, random_state=seed))
    return float(r2_score(target, predicted))


def gene_states(
    segmentation: AnnData | pd.DataFrame | PathLike, genes: pd.DataFrame | PathLike, *, key: str = "state"
) -> pd.DataFrame:
    """The commonest state in each of a gene's 20 bins, from 5′ to 3′.

    They are five of 1 kb upstream, ten across the gene, and five of 1 kb downstream. A bin with no state,
    as past a chromosome's end, is missing. The parameters are those of :func:`expression_r2`.
    """
    segments, table = _segments(segmentation, key), _genes(genes)
    bins, state = require_regions(segments, "expression_r2"), segments[key].astype("category").array
    if not table["chrom"].astype(str).isin(bins.chroms).any():
        raise ValueError(
            f"The genes' chromosomes ({listing(table['chrom'].unique(), 3)}) are not the segmentation's "
            f"({listing(bins.chroms, 3)}). Name them alike."
        )
    start, end = (table[edge].to_numpy(np.float64)[:, None] for edge in ("start", "end"))
    flank = _FLANK_BASES * np.arange(1, _N_FLANK + 1)
    edges = np.hstack([start - flank[::-1], start + (end - start) * np.linspace(0, 1, _N_BODY + 1), end + flank])
    code = np.full((len(table), edges.shape[1] - 1), -1)
    for chrom in bins.chroms:
        here, columns = (table["chrom"].astype(str) == chrom).to_numpy(), bins.columns_of(chrom)
        if here.any():
            by_state = (bins.window(columns[state.codes[columns] == i]) for i in range(len(state.categories)))
            covered = np.array([np.diff(integral(edges[here], own.start, own.end)) for own in by_state])
            code[here] = np.where(covered.max(axis=0) > 1e-6, covered.round(3).argmax(axis=0), -1)
    code = np.where((table["strand"] == "-").to_numpy()[:, None], code[:, ::-1], code)
    states = (pd.Categorical.from_codes(column, state.categories) for column in code.T)
    return pd.DataFrame(dict(zip(_BIN_NAMES, states, strict=True)), table.index)


def _segments(segmentation: AnnData | pd.DataFrame | PathLike, key: str) -> pd.DataFrame:
    if isinstance(segmentation, AnnData | pd.DataFrame):
        table = frame(segmentation.var) if isinstance(segmentation, AnnData) else segmentation
        column_of(table, key, "var", "key")
        return table
    if key not in (table := bed.read_frame(existing(segmentation), key)):
        raise ValueError(
            f"{segmentation} has no states. A segmentation's BED file names each segment's state in its fourth column."
        )
    return table


def _genes(genes: pd.DataFrame | PathLike, *more: str) -> pd.DataFrame:
    if isinstance(genes, pd.DataFrame):
        table, place = genes.copy(), "genes"
    else:
        table, place = read_table(existing(genes), [*_GENE_COLUMNS, *more]), str(genes)
    if absent := [column for column in (*_GENE_COLUMNS, *more) if column not in table]:
        raise KeyError(f"genes lacks the columns {listing(absent)}. It has {listing(table.columns, 12)}.")
    for column in ("start", "end", *more):
        table[column] = numbers(table, column, place, whole=column not in more, complete=column not in more)
    if (table["end"] <= table["start"]).any():
        raise ValueError(f"{place} has genes that end before they start. Give start < end on both strands.")
    if len(odd := table["strand"][~table["strand"].isin(["+", "-"])]):
        raise ValueError(f"{place} has the strand {odd.iloc[0]!r}. Use '+' or '-'.")
    return table
