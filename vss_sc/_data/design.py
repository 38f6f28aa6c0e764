"""How rows relate: which are replicates, and which share a curve and a scale."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from .._utils.log import listing
from .._utils.types import SIGNALS, Array
from .data import Data, column_of

ALL = "all"  # the name of the one group of cells, and of a curve shared by every track
CONTROL = " (control)"
UNNAMED = "experiment"  # the label of files that came with none, and so are only assumed to be replicates
RELATIVE_SIGNALS = ("fold", "pvalue")  # already relative to depth


@dataclass(frozen=True)
class Design:
    """The rows of each experiment, and the group that each experiment is in."""

    key: str | None
    experiments: Mapping[str, Array]
    group_of: Mapping[str, str]

    @classmethod
    def of_cells(cls, n_rows: int) -> Design:
        """All rows together."""
        return cls(None, {ALL: np.arange(n_rows)}, {ALL: ALL})

    @classmethod
    def of_tracks(cls, obs: pd.DataFrame, key: str | None, shared: bool | str = False) -> Design:
        """Replicates by ``obs[key]``. Controls are replicates only of controls, and share no curve."""
        if key is None:
            return cls.of_cells(len(obs))
        label, control = labels(obs, key, "experiment_key"), is_control(obs)
        group = labels(obs[~control], shared, "shared") if isinstance(shared, str) else None
        taken = {ALL, *label[~control], *([] if group is None else group)}
        label[control] = [name + CONTROL if name in taken else name for name in label[control]]
        curve = label.copy()
        if shared:
            curve[~control] = ALL if group is None else group
        experiments = rows_by(label)
        for name, rows in experiments.items():
            if len(set(curve[rows])) > 1:
                raise ValueError(
                    f"The replicates of {name!r} differ in the column {shared!r}, so it cannot say which share a scale."
                )
        return cls(key, experiments, {name: curve[rows[0]] for name, rows in experiments.items()})

    @property
    def experiments_in(self) -> dict[str, list[str]]:
        """The experiments of each group."""
        members: dict[str, list[str]] = {group: [] for group in sorted(set(self.group_of.values()))}
        for name in self.experiments:
            members[self.group_of[name]].append(name)
        return members

    @cached_property
    def groups(self) -> dict[str, Array]:
        """The rows of each group."""
        return {
            group: np.sort(np.concatenate([self.experiments[name] for name in names]))
            for group, names in self.experiments_in.items()
        }

    @property
    def replicated(self) -> dict[str, Array]:
        """The experiments of two rows or more."""
        return {name: rows for name, rows in self.experiments.items() if len(rows) > 1}

    def mask(self, n_rows: int) -> Array:
        """Which rows are in the design."""
        mask = np.zeros(n_rows, bool)
        mask[np.concatenate([*self.experiments.values()])] = True
        return mask

    def within(self, mask: Array | None) -> Design:
        """The design of the rows in ``mask``."""
        if mask is None:
            return self
        kept = {name: rows[mask[rows]] for name, rows in self.experiments.items() if mask[rows].any()}
        return Design(self.key, kept, {name: self.group_of[name] for name in kept})


def experiment_key_of(data: Data, given: str | None) -> str | None:
    """The key given, or else the one that a reader or ``pseudobulk`` recorded."""
    recorded = data.recorded.get("experiment_key")
    return given if given is not None else None if recorded is None else str(recorded)


def labels(obs: pd.DataFrame, key: str, purpose: str) -> Array:
    """A column as strings, none missing."""
    column = column_of(obs, key, "obs", purpose)
    if column.hasnans:
        raise ValueError(
            f"The column {key!r} is empty for {listing(obs.index[column.isna()])}. Label or drop those rows."
        )
    return np.array(column.astype(str), dtype=object)


def rows_by(label: Array) -> dict[str, Array]:
    """The positions of each label, in the labels' sorted order."""
    found = pd.Series(label).groupby(label).indices
    return {str(name): np.asarray(found[name]) for name in sorted(found, key=str)}


def is_control(obs: pd.DataFrame) -> Array:
    """``obs["is_control"]``, where there is one. Pseudo-bulks may bring one from their cells, which means no input."""
    if "is_control" not in obs or "n_cells" in obs:
        return np.zeros(len(obs), bool)
    flags: Any = obs["is_control"].astype(object)
    if not flags.dropna().isin([True, False]).all():
        raise ValueError(f"The column 'is_control' must hold True or False, not {listing(flags.dropna().unique())}.")
    return np.asarray(flags.isin([True]))


def signal_of(obs: pd.DataFrame, rows: Array, has_fractions: Array) -> str:
    """What a group's rows hold: ``obs["signal"]``, or else counts if they are integers."""
    if "signal" not in obs:
        return "coverage" if has_fractions[rows].any() else "counts"
    kinds = set(obs["signal"].iloc[rows].astype(str))
    if unknown := kinds - set(SIGNALS):
        raise ValueError(f"The column 'signal' holds {listing(unknown)}. Use one of {listing(SIGNALS)}.")
    if len(kinds) > 1:
        raise ValueError(
            f"The rows {listing(obs.index[rows])} share a curve but hold different signals ({listing(sorted(kinds))}). "
            "Make them separate experiments."
        )
    return str(kinds.pop())
