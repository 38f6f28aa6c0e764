"""The ``dispersion`` option: which estimate to make, from which columns."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from .._stats.dispersion import estimates as estimate
from .._stats.dispersion.count_summary import CountSummarizer, kinds_of_genes
from .._stats.dispersion.likelihood import Likelihood
from .._utils.hashing import hashed
from .._utils.types import Array
from ._base import Learned, Method, Sample, is_flag, is_positive

_PANEL = 100_000  # columns in one summary, which bounds its size
_SINGLE = ("global", "moments")
_BY_GENE = ("gene", "trend", "shrunk")


@dataclass(frozen=True, kw_only=True)
class Dispersed(Method):
    """A method built on variance = μ + φμ²."""

    learns_from = "counts"
    dispersion: float | str = "global"

    def __post_init__(self) -> None:
        phi = self.dispersion
        valid = isinstance(phi, str) or is_positive(phi) or (np.ndim(phi) == 0 and not is_flag(phi) and phi == 0)
        self._require("dispersion", valid, f"one of {_SINGLE + _BY_GENE}, a number from 0 up, or a column of var")

    @property
    def learns_from_few_rows(self) -> bool:
        return self.dispersion == "global"

    def fit(self, sample: Sample) -> Learned:
        mean, learned = mean_of(sample), learned_columns(sample)
        phi = self._estimate(sample, mean, learned)
        if phi is None:
            simpler = replace(self, dispersion="global" if np.count_nonzero(sample.size) > 1 else 0.0)
            note = (
                f"There are too few genes or rows for dispersion={self.dispersion!r}, so it is {simpler.dispersion!r}."
            )
            return replace(simpler.fit(sample), fallback=simpler, notes=(note,))
        if isinstance(phi, float):
            return Learned({"dispersion": phi}, {"mean": mean})
        typical = float(np.nanmedian(phi[learned]))
        phi = np.where(np.isnan(phi), typical, phi)
        return Learned({"dispersion": typical}, {"mean": mean, "dispersion": phi})

    def _estimate(self, sample: Sample, mean: Array, learned: Array) -> float | Array | None:
        """One φ, or one for each column (NaN where it is unknown), or ``None`` if the data do not allow it."""
        choice = self.dispersion
        if not isinstance(choice, str):
            return float(choice)
        if choice not in _SINGLE + _BY_GENE:
            return _from_column(sample, choice)
        if np.count_nonzero(sample.size) < 2:
            return None
        if choice == "moments":
            return estimate.by_moments(sample.data.matrix, sample.size, learned)
        if choice == "global":
            _, likelihood = next(panels(sample, learned, pooled=True))
            return float(estimate.pooled(likelihood)[0])
        phi, trend = np.full(len(mean), np.nan), None
        for columns, likelihood in panels(sample, learned):
            if choice == "gene":
                phi[columns] = estimate.per_gene(likelihood)
                continue
            if trend is None:
                if (trend := estimate.trend(likelihood)) is None:
                    return None
                phi = trend(mean)
            if choice == "trend":
                break
            phi[columns] = estimate.shrunk(likelihood, phi[columns])
        return phi


def varies_by_gene(dispersion: object) -> bool:
    """Whether a value of the option gives each gene its own φ."""
    return isinstance(dispersion, str) and dispersion not in _SINGLE


def dispersion_of(learned: Learned) -> Any:
    """Each column's φ, or the one for all."""
    return learned.columns.get("dispersion", learned.numbers["dispersion"])


def mean_of(sample: Sample) -> Array:
    """Each column's Σy/Σs."""
    return np.asarray(sample.column_total / sample.size.sum())


def learned_columns(sample: Sample) -> Array:
    """The columns to learn from: those in the mask that are not all zero."""
    learned = np.flatnonzero((sample.column_total > 0) & (True if sample.mask_var is None else sample.mask_var))
    if not len(learned):
        raise ValueError(f"The columns of {sample.data.place} to learn from are all zero. Widen mask_var.")
    return learned


def panels(
    sample: Sample, columns: Array, *, pooled: bool = False, squares: bool = False
) -> Iterator[tuple[Array, Likelihood]]:
    """Summarize the columns, a panel and a pass at a time.

    Columns are dealt out by a hash of their names, so the first panel is a random sample that does not
    depend on their order. It is ample for what columns have in common: a global φ or a trend.
    """
    rows, matrix, total = sample.drawn or (slice(None), sample.data.matrix, sample.column_total)
    n_panels = -(-len(columns) // _PANEL)
    if n_panels > 1:
        columns = columns[np.argsort(hashed(sample.data.names[columns]))]
    if pooled and sample.mask_var is None and matrix.shape[1] <= _PANEL:
        columns = np.arange(matrix.shape[1])  # it passes over empty columns itself, which spares a copy without them
    for panel in map(np.sort, np.array_split(columns, n_panels)):
        kinds = kinds_of_genes(total[panel], int(np.count_nonzero(sample.size[rows]))) if pooled else None
        summarizer = CountSummarizer(matrix.shape[1], panel, pooled=kinds, squares=squares)
        yield panel, Likelihood(summarizer.summarize(matrix, sample.size[rows], sample.rows))


def _from_column(sample: Sample, key: str) -> Array:
    var = sample.data.var
    if var is None or key not in var:
        raise KeyError(f"dispersion={key!r} is neither a column of adata.var nor one of {_SINGLE + _BY_GENE}.")
    phi: Array = pd.to_numeric(var[key], errors="coerce").to_numpy(np.float64)
    if (bad := ~np.isfinite(phi) | (phi < 0)).any():
        raise ValueError(
            f"var[{key!r}] must hold a dispersion from 0 up for every column, but has {var[key][bad].iloc[0]} for "
            f"{var.index[bad][0]!r}."
        )
    return phi
