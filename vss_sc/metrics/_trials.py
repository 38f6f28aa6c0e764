"""A sample of cells, altered in known ways, on which a method is fitted afresh and judged."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Final, Literal

import numpy as np
import pandas as pd
from scipy import stats

from .._anndata.maker import sizes_of_cells
from .._anndata.values import Values
from .._blocks import Block, as_matrix
from .._data.data import Data, column_of
from .._model import checks
from .._model.fit import Request, fit_and_bind
from .._model.size_factors import MEASURED
from .._stats.pca import neighbours, solver
from .._stats.pca.operand import intercept
from .._stats.pca.weighted import Rows, weighted_pca
from .._stats.summaries.rows import row_stats
from .._stats.thinning import thinned
from .._utils.types import Array
from ..methods import Method
from ..methods._table import MOST_REPLICATES, resolve
from ._scanpy import most_dispersed

type Route = Method | Literal["scanpy"]  # from counts to PCs
SCANPY: Final = "scanpy"
N_CELLS, N_NEIGHBOURS = 5000, 30
_AS_SCANPY = Request("log1p", size_factors="total")
_FEWEST_CELLS = 20


def route_of(method: str | Method, options: Mapping[str, Any], data: Data) -> Route:
    """A method, to be followed by ``tl.pca``; or scanpy's usual steps."""
    if not (isinstance(method, str) and method == SCANPY):
        return resolve(method, options, data, None)
    if options:
        raise TypeError("'scanpy' stands for scanpy's usual steps, and has no options.")
    return SCANPY


@dataclass(frozen=True)
class Cells:
    """A seeded sample of non-empty cells, with the genes that they express."""

    rows: Array
    counts: Any
    obs: pd.DataFrame
    var: pd.DataFrame
    size_factors: str | None

    @classmethod
    def sample(cls, data: Data, size_factors: str | None, rng: np.random.Generator) -> Cells:
        """Load at most ``N_CELLS`` cells, and check that they hold counts."""
        if size_factors is not None and not (isinstance(size_factors, str) and size_factors in ("auto", *MEASURED)):
            raise ValueError(
                f"The metrics alter the counts, so size_factors must be measured anew: use None or one of {MEASURED}."
            )
        assert data.var is not None
        n = data.matrix.shape[0]
        rows = np.sort(rng.choice(n, min(n, N_CELLS), replace=False))
        counts = Block.of(data.matrix.rows(rows)).to_scipy()
        found, drawn = row_stats(as_matrix(counts)), replace(data, matrix=as_matrix(counts), obs=data.obs.iloc[rows])
        checks.check_counts(drawn, found)
        checks.check_complete(drawn, found, "the cell metrics")
        checks.check_one_assay(data)
        expressed = np.asarray(counts.sum(axis=0)).ravel() > 0
        rows, counts = rows[found.total > 0], counts[found.total > 0][:, expressed].astype(np.float32)
        if len(rows) < _FEWEST_CELLS or counts.shape[1] < 4:
            raise ValueError(
                f"The cell metrics need {_FEWEST_CELLS} non-empty cells and 4 expressed genes, but there are "
                f"{len(rows)} and {counts.shape[1]}. For replicated samples or tracks, pass experiment_key= to "
                "vs.tl.compare."
            )
        return cls(rows, counts, data.obs.iloc[rows], data.var[expressed], size_factors)

    def values(self, route: Route, counts: Any = None, genes: Array | None = None) -> Values:
        """Fit the route's method to these counts, or to altered ones."""
        counts = self.counts if counts is None else counts
        var = self.var if genes is None else self.var[genes]
        data = Data(as_matrix(counts), self.obs, var, "the sampled counts", checked=True)
        request = Request(route, size_factors=self.size_factors) if isinstance(route, Method) else _AS_SCANPY
        return Values(data.matrix, fit_and_bind(data, request))

    def embed(self, route: Route, counts: Any = None, genes: Array | None = None) -> Array:
        """The PCs that a user would get: from ``pp.vss`` and ``tl.pca``, or from scanpy's usual steps."""
        values, rng = self.values(route, counts, genes), np.random.default_rng(0)
        stabilizer, (n_rows, n_genes), design = values.stabilizer, values.matrix.shape, intercept(len(self.rows))
        assert stabilizer is not None
        if isinstance(route, Method) and n_rows > MOST_REPLICATES:
            rows = Rows(self.obs.index, sizes_of_cells(stabilizer), design)
            n_comps = min(solver.N_COMPS, int(np.count_nonzero(rows.size)) - 1, n_genes)
            return weighted_pca(values.operand(), n_comps, rng, rows, stabilizer.typical_transform())[0].scores
        chosen = None if isinstance(route, Method) else most_dispersed(values.matrix, stabilizer.size)
        operand = values.operand(chosen)
        n_comps = min(solver.N_COMPS, n_rows - 1, operand.shape[1])
        return solver.pca(operand, n_comps, rng, design, tolerance=2e-3).scores

    def purity(self, embedding: Array, label_key: str) -> float:
        """The share of labelled cells' neighbours that have their label."""
        known = column_of(self.obs, label_key, "obs", "label_key").notna().to_numpy()
        if known.sum() < 2:
            raise ValueError(f"obs[{label_key!r}] labels fewer than two of the sampled cells.")
        code = pd.factorize(self.obs[label_key][known])[0]
        return float((code[graph(embedding[known])] == code[:, None]).mean())


def graph(embedding: Array) -> Array:
    """Each cell's neighbours: 30, or a quarter of the cells if they are few."""
    return neighbours.nearest(embedding, min(N_NEIGHBOURS, max(len(embedding) // 4, 1)))


class Trial:
    """One seed's alterations of a sample. Every method meets the same ones."""

    def __init__(self, cells: Cells, rng: np.random.Generator) -> None:
        self.cells = cells
        self._for_depth, self._for_counts, self._for_genes = rng.spawn(3)

    @cached_property
    def mixed(self) -> tuple[Any, Array]:
        """The counts with a random half of the cells thinned to a third, and which cells those are."""
        counts = self.cells.counts
        is_thinned = self._for_depth.permutation(counts.shape[0]) % 2 == 0
        return _thin(counts, np.where(is_thinned, 1 / 3, 1), self._for_depth), is_thinned

    @cached_property
    def halves(self) -> tuple[Any, Any]:
        """Every count split at random in two."""
        seen = _thin(self.cells.counts, np.full(len(self.cells.rows), 0.5), self._for_counts)
        return seen, self.cells.counts - seen

    @cached_property
    def gene_halves(self) -> list[tuple[Any, Array]]:
        """The counts of two disjoint halves of the genes, and their masks."""
        first = self._for_genes.permutation(self.cells.counts.shape[1]) % 2 == 0
        return [(self.cells.counts[:, genes], genes) for genes in (first, ~first)]

    def prepared(self) -> Trial:
        """Make all the alterations now, so that threads can share them."""
        _ = self.mixed, self.halves, self.gene_halves
        return self

    def mixed_embedding(self, route: Route) -> Array:
        """The PCs at mixed depth."""
        return self.cells.embed(route, self.mixed[0])

    def depth_leakage(self, mixed_embedding: Array) -> float:
        """The cross-validated AUC with which the PCs tell thinned cells from the rest."""
        from sklearn.linear_model import LogisticRegression
        from sklearn.model_selection import StratifiedKFold

        standardized = mixed_embedding / np.maximum(mixed_embedding.std(axis=0), 1e-20)
        is_thinned, areas = self.mixed[1], []
        for train, test in StratifiedKFold().split(
            standardized, is_thinned
        ):  # cross_val_score takes three times as long
            weights = LogisticRegression().fit(standardized[train], is_thinned[train]).coef_[0]
            ranks = stats.rankdata(standardized[test] @ weights)
            areas.append(0.5 + (ranks[is_thinned[test]].mean() - ranks[~is_thinned[test]].mean()) / len(test))
        return float(np.mean(areas))

    def heldout_gain(self, route: Route) -> float:
        """How well neighbours in one half of the counts predict the other half."""
        seen, unseen = self.halves
        return neighbours.predictive_gain(Block.of(seen), Block.of(unseen), graph(self.cells.embed(route, seen)))

    def neighbor_consistency(self, route: Route) -> float:
        """The share of neighbours on which two halves of the genes agree."""
        return neighbours.overlap(*(graph(self.cells.embed(route, *half)) for half in self.gene_halves))


def _thin(counts: Any, keep: Array, rng: np.random.Generator) -> Any:
    """Keep each molecule with its row's chance."""
    seeds = (rng.integers(2**64, size=n, dtype=np.uint64) for n in counts.shape)
    result = thinned(Block.of(counts.copy()), keep, *seeds).to_scipy()
    result.eliminate_zeros()
    return result
