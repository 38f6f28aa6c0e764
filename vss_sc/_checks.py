"""Recognize input that would give a wrong result, and say what it is."""

from itertools import combinations

import numpy as np
import pandas as pd

from ._data import Data
from ._design import Design
from ._log import listing, warn
from ._stats.scan import Scan
from ._types import Array


def check_values(data: Data, found: Scan, *, are_counts: bool) -> None:
    """Refuse infinities and negative values, and normalized values in the place of counts."""
    if np.isinf(found.largest).any() or np.isinf(found.smallest):
        raise ValueError(f"{data.place} holds infinite values. Remove them, or in tracks replace them by NaN.")
    if found.smallest < 0:
        raise ValueError(
            f"{data.place} holds negative values (down to {found.smallest:.4g}), as scaled data and log ratios do, "
            f"but counts or other non-negative signal are needed. {data.advice()}"
        )
    if found.fractional.any() and (evidence := _normalization(found.examples, are_counts=are_counts)):
        raise ValueError(f"{data.place} holds {evidence}, but counts are needed. {data.advice()}")


def _normalization(rows: list[Array], *, are_counts: bool) -> str | None:
    rows = [row for row in rows if (row % 1 != 0).mean() > 0.5]
    if not rows:
        return None
    if max(row.max() for row in rows) < 25:
        unlogged = [np.expm1(row) for row in rows]
        if total := _common_total(unlogged):
            return f"log-normalized values (every row's expm1 sums to {total:,.0f})"
        values = np.concatenate(unlogged)  # any large number is an integer to five digits
        if (values < 1000).sum() >= 10 and np.allclose(values, np.round(values), rtol=1e-5, atol=0):
            return "log1p of counts (expm1 gives integers)"
    if not are_counts:
        return None
    if total := _common_total(rows):
        return f"depth-normalized values (every row sums to {total:,.0f})"
    # Most counts are 1. Any transform of count over depth moves that tie to a fraction of the row's own.
    ties = [row.min() for row in rows if len(row) >= 10 and (row == row.min()).sum() >= max(3, len(row) / 50)]
    if len(set(ties)) >= max(2, len(rows) / 3):
        return f"normalized values (where counts would have 1, its rows have {ties[0]:.4g}, {ties[1]:.4g}, …)"
    return None


def _common_total(rows: list[Array]) -> float | None:
    """The rows' sum, if they differ and yet all have the same."""
    totals = np.array([row.sum() for row in rows])
    differ = any(not np.array_equal(np.sort(row), np.sort(rows[0])) for row in rows[1:])
    return float(totals[0]) if differ and np.ptp(totals) < 2e-6 * totals[0] else None


def check_complete(data: Data, found: Scan, method: str) -> None:
    """Refuse NaN, for methods that model counts."""
    if found.incomplete.any():
        raise ValueError(
            f"{data.place} holds NaN (rows {listing(data.obs.index[found.incomplete])}), which {method!r} cannot take. "
            "Drop those rows or columns; for tracks, use 'curve'."
        )


def check_one_assay(data: Data) -> None:
    """Refuse one depth over genes and antibodies together."""
    if (
        data.var is not None
        and "feature_types" in data.var
        and len(kinds := data.var["feature_types"].dropna().unique()) > 1
    ):
        raise ValueError(
            f"var['feature_types'] holds {listing(kinds)}, which were sequenced to different depths. Split them first: "
            f"adata[:, adata.var['feature_types'] == {str(kinds[0])!r}].copy()."
        )


def look_like_insertions(rows: list[Array]) -> bool:
    """Whether 2 is commoner than 1 and 3 together, as when both ends of each ATAC fragment were counted."""
    values = np.concatenate([np.empty(0), *rows])
    return len(values) >= 100 and (values == 2).sum() > np.isin(values, (1, 3)).sum()


def report_insertions(data: Data, rows: list[Array]) -> None:
    """Warn about peaks that hold insertion counts."""
    if look_like_insertions(rows) and data.bins is not None:
        warn(
            f"{data.place} has more 2s than 1s, so it counts both insertions of each ATAC fragment. Those are not "
            "independent, and depth is removed better from fragments: run vs.pp.count_fragments(adata) first."
        )


def check_replicates(data: Data, design: Design, found: Scan) -> None:
    """Refuse tracks that show no noise, and warn if the groups do not look like replicates."""
    names, sketch = data.obs.index, found.sketch
    rows = np.concatenate(list(design.experiments.values()))
    flat = ((sketch[rows] == found.largest[rows, None]) | np.isnan(sketch[rows])).all(axis=1)
    flat &= (found.largest[rows] == 0) | ~np.isnan(sketch[rows]).all(axis=1)
    if flat.any():
        raise ValueError(f"Constant tracks show no noise to learn from: remove {listing(names[rows[flat]])}.")
    for members in design.experiments.values():
        for a, b in combinations(members, 2):
            if found.depth[a] == found.depth[b] and np.array_equal(sketch[a], sketch[b], equal_nan=True):
                raise ValueError(
                    f"The replicates {names[a]!r} and {names[b]!r} are identical, so they show no noise. "
                    "Check that one file was not given twice."
                )
    if len(design.experiments) > 1 and len(rows) <= 1000:
        _check_grouping(names, design, sketch)


def _check_grouping(names: "pd.Index[str]", design: Design, sketch: Array) -> None:
    rows = np.concatenate(list(design.experiments.values()))
    group = np.repeat(np.arange(len(design.experiments)), [len(m) for m in design.experiments.values()])
    values = np.sqrt(sketch[rows][:, ~np.isnan(sketch[rows]).any(axis=0)])
    if values.shape[1] < 100 or not np.ptp(values, axis=1).all():
        return
    agreement = np.corrcoef(values) - 3 * np.eye(len(rows))
    same = group[:, None] == group
    within, across = (np.where(mask, agreement, -1).max(axis=1) for mask in (same, ~same))
    replicated = same.sum(axis=1) > 1
    if (odd := replicated & (across > within + 0.2)).sum() > replicated.sum() / 2:
        warn(
            f"The rows {listing(names[rows[odd]])} agree better across the groups of obs[{design.key!r}] than within "
            "them. experiment_key must name what replicates share (the mark and sample), not the replicate's number."
        )
