"""Which pseudo-bulk row each cell goes to, for matrices and for fragments alike."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._utils.log import listing, warn
from .._utils.types import Array, Seed
from .data import column_of

_OF_REPLICATES = re.compile("donor|patient|individual|subject|animal|mouse|replicate|batch|sample|library", re.I)


class Grouping(NamedTuple):
    """Each cell's ``row`` (-1 if it is left out), the rows' ``obs``, and the entry for ``uns``."""

    row: Array
    obs: pd.DataFrame
    recorded: dict[str, Any]


def group_cells(
    cells: pd.DataFrame,
    groupby: str | Sequence[str],
    sample_key: str | None,
    min_cells: int,
    rng: Seed,
    ignored: Sequence[str] = (),
) -> Grouping:
    """One row for each group and sample that has ``min_cells``. Without samples, groups are halved at random.

    Columns that are the same for all cells of a row are kept, but for the ``ignored`` ones.
    """
    by = [groupby] if isinstance(groupby, str) else list(groupby)
    if not by or sample_key in by:
        raise ValueError(
            "groupby must name at least one column, and sample_key another: the samples are a group's replicates."
        )
    columns = {key: column_of(cells, key, "obs", "groupby") for key in by}
    if sample_key is not None:
        columns[sample_key] = column_of(cells, sample_key, "obs", "sample_key")
    table = pd.DataFrame({key: column.array for key, column in columns.items()})
    labelled = table.notna().all(axis=1).to_numpy()
    if not labelled.all():
        warn(f"{(~labelled).sum():,} of {len(table):,} cells lack a label in {listing(columns)} and are left out.")
    table = table[labelled]
    if sample_key is None:
        shuffled = table.sample(frac=1, random_state=np.random.default_rng(rng))
        half = shuffled.groupby(by, observed=True).cumcount().loc[table.index] % 2
        table = table.assign(pseudo_replicate=pd.Categorical.from_codes(half, ["pseudo1", "pseudo2"]))
        warn(
            "Without sample_key, each group's cells are split at random into two pseudo-replicates. These understate "
            "biological noise: pass sample_key= (--sample-key) if you have several samples."
        )
    groups = table.groupby(list(table.columns), observed=True)
    obs = groups.size().rename("n_cells").reset_index()
    large = (obs["n_cells"] >= min_cells).to_numpy()
    if not large.any():
        raise ValueError(
            f"No group has {min_cells} cells in a sample. Lower min_cells (--min-cells), or use a coarser groupby."
        )
    obs.index = unique_names(_joined(obs, table.columns, "_"))
    if not large.all():
        warn(
            f"{(~large).sum()} groups have fewer than {min_cells} cells and are left out: "
            f"{listing(obs.index[~large])}. To keep them, lower min_cells (--min-cells)."
        )
    row = np.full(len(cells), -1)
    row[labelled] = np.where(large, np.cumsum(large) - 1, -1)[groups.ngroup()]
    obs, key = obs[large].assign(signal="counts"), by[0]
    kept = _constant_columns(cells.drop(columns=[*obs.columns, "depth", *ignored], errors="ignore"), row, obs.index)
    obs = obs.join(kept)
    if len(by) > 1:
        key = "_".join(by)
        obs[key] = _joined(obs, by, " | ")
    recorded = {"experiment_key": key, "shared": True, "artificial": sample_key is None}
    if sample_key is not None and (unparted := _possible_conditions(obs, kept.columns, by)):
        recorded["advice"] = (
            f"Rows with the same {key!r} are taken for replicates, though they differ in {listing(unparted)}. If one "
            f"of those is a condition, its effect counts as noise: part them with groupby={[*by, unparted[0]]} in the "
            f"pseudo-bulk, or with experiment_key={unparted[0]!r} in the fit of one {key!r}. If not, "
            f"confirm with experiment_key={key!r}."
        )
    return Grouping(row, obs, recorded)


def _joined(table: pd.DataFrame, columns: Iterable[str], separator: str) -> list[str]:
    """Each row's values in some columns, as one text."""
    return [separator.join(row) for row in zip(*(table[column].astype(str) for column in columns), strict=True)]


def _constant_columns(cells: pd.DataFrame, row: Array, names: "pd.Index[str]") -> pd.DataFrame:
    """The columns in which all cells of each row agree, with a value for each row."""
    used = np.flatnonzero(row >= 0)
    first = used[np.unique(row[used], return_index=True)[1]]

    def is_constant(column: "pd.Series[Any]", among: Array) -> bool:
        return bool(column.array.take(among).equals(column.array.take(first[row[among]])))

    # A few cells rule out most columns, which spares comparing every barcode.
    constant = [is_constant(column, used[:1000]) and is_constant(column, used) for _, column in cells.items()]
    return cells.iloc[first, np.flatnonzero(constant)].set_axis(names)


def _possible_conditions(obs: pd.DataFrame, columns: Iterable[str], by: list[str]) -> list[str]:
    """The columns in which replicates differ, but for those whose names say that replicates do."""
    labels = [name for name in columns if not _OF_REPLICATES.search(str(name))]
    differing = [name for name in labels if (obs.groupby(by, observed=True)[name].nunique() > 1).any()]
    return sorted(differing, key=lambda name: obs[name].nunique())


def unique_names(names: Iterable[str], *, own: Iterable[bool] | None = None) -> "pd.Index[str]":
    """The names, with a number after any that repeats another, in any letter case. No number makes another's name.

    Of those that are alike, the first stays as it is; or the first that is marked as its row's ``own``.
    """
    result = list(names)
    is_own = [True] * len(result) if own is None else list(own)
    keeper: dict[str, int] = {}
    for i in sorted(range(len(result)), key=lambda i: not is_own[i]):
        keeper.setdefault(result[i].casefold(), i)
    n_repeats: Counter[str] = Counter()
    for i, name in enumerate(result):
        while keeper.setdefault(result[i].casefold(), i) != i:
            n_repeats[name.casefold()] += 1
            result[i] = f"{name}-{n_repeats[name.casefold()] + 1}"
    return pd.Index(result)


def with_depth(values: Array, obs: pd.DataFrame) -> tuple[Array, pd.DataFrame]:
    """Add ``obs["depth"]``, and drop the rows that are empty."""
    depth = values.sum(axis=1, dtype=np.float64 if values.dtype.kind == "f" else np.int64)
    if not depth.any():
        raise ValueError("The grouped cells have no counts at all. Check the labels, and the regions if any.")
    if depth.all():
        return values, obs.assign(depth=depth)
    warn(f"The groups {listing(obs.index[depth == 0])} have no counts and are left out.")
    return values[depth > 0], obs.assign(depth=depth)[depth > 0]
