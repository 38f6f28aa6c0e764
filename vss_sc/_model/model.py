"""The Model: everything a fit learned, fixed for good."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .._data.data import positions
from .._data.design import ALL
from .._stats.summaries.background import Background
from .._stats.summaries.tracks import Chromosomes
from .._stats.transforms.shapes import Shape
from .._stats.transforms.transform import Transform
from .._utils.log import listing
from .._utils.types import Array
from ..methods._base import Learned, Method
from . import record
from .scales.statement import statement


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Model:
    """A fitted transform. The same count at the same depth maps to the same value in any data set.

    Get one from :func:`vss_sc.pp.vss_fit`, :func:`vss_sc.get.model` or :func:`vss_sc.load_model`.
    """

    recipe: Method
    learned: Learned = field(default_factory=Learned)
    #: What the fit did of its own accord, such as leaving rows out or falling back to a simpler estimate.
    notes: tuple[str, ...] = ()

    # The rows. Experiments fall into groups, each with one curve; cells are all in one. A size factor is a row's
    # library size over its group's reference, and a group without a reference is not scaled.
    experiment_key: str | None = None
    group_of: Mapping[str, str] = field(default_factory=lambda: {ALL: ALL})
    scale_reason: str = ""
    size_factor_kind: str
    reference: Mapping[str, float] = field(default_factory=dict)

    # Genes and peaks are known by name, with their shares of the counts and, for median ratios, their mean logarithms.
    n_columns: int
    names: pd.Index[Any] | None = None
    share: Array | None = None
    log_mean: Array | None = None

    # Tracks have a kind of signal for each group. Bins that tile the genome are known by their width, not by name.
    signal: Mapping[str, str] = field(default_factory=dict)
    discounts_pile_ups: bool = False
    bin_width: int = 0
    chromosomes: Chromosomes | None = None
    background: Background | None = None

    @property
    def method(self) -> str:
        """The name of the method that was used."""
        return self.recipe.name

    @property
    def params(self) -> dict[str, Any]:
        """The method's options."""
        return self.recipe.params

    @cached_property
    def fingerprint(self) -> str:
        """A short digest of all that was learned, as in ``obs["vss_model"]``."""
        return record.fingerprint(self)

    @cached_property
    def _name_array(self) -> Array:
        """``names`` as they are stored, which pandas is slow to make."""
        return record.strings(self.names)

    @property
    def dispersion(self) -> float | None:
        """The fitted φ; the median, if each gene has its own."""
        return self.learned.numbers.get("dispersion")

    @property
    def curves(self) -> pd.DataFrame:
        """σ and t at a range of means, in the columns ``experiment``, ``mean``, ``sd`` and ``value``."""
        return record.curves_table(self)

    @property
    def experiments(self) -> pd.DataFrame:
        """For each curve: its ``signal``, ``reference`` depth, ``matched_depth`` and ``source``."""
        return pd.DataFrame(record.groups_table(self)).set_index("name").rename_axis("experiment")

    @property
    def scales(self) -> dict[str, list[str]]:
        """The experiments on each scale. Only values on one scale can be compared."""
        members: dict[str, list[str]] = {group: [] for group in self.groups}
        for name, group in self.group_of.items():
            members[group].append(name)
        return members

    @property
    def comparable(self) -> str:
        """In words: which experiments can be compared, why, and in what units."""
        return statement(self, self.scales)

    def transform(
        self,
        y: ArrayLike,
        *,
        size_factor: ArrayLike = 1.0,
        experiment: str | None = None,
        gene: str | Sequence[str] | None = None,
        track: str | None = None,
    ) -> Any:
        """Stabilize counts, to the values that a layer would hold.

        Parameters
        ----------
        y
            Counts or signal, of any shape. ``"clr"`` takes whole rows.
        size_factor
            The depth they were seen at, as in ``obs["vss_size_factor"]``; broadcast against ``y``.
        experiment
            Whose curve to use, if there are several.
        gene
            The gene, or one for each entry along the last axis, if the transform differs by gene.
        track
            The row's name, if the fit equalized it. Without one, the signal is taken to have the average enrichment.
        """
        transform, arguments = self._call(y, size_factor, experiment, gene, track)
        if (arguments[0] < 0).any() or np.isinf(arguments[0]).any():
            raise ValueError("Only finite, non-negative values (or NaN) can be transformed.")
        return transform(*arguments)[()]

    def inverse(
        self,
        t: ArrayLike,
        *,
        size_factor: ArrayLike = 1.0,
        experiment: str | None = None,
        gene: str | Sequence[str] | None = None,
        track: str | None = None,
    ) -> Any:
        """The counts that :meth:`transform` maps to ``t``. Clipped residuals cannot be undone, nor can ``"clr"``."""
        transform, arguments = self._call(t, size_factor, experiment, gene, track)
        if not transform.is_dense and (arguments[0] < 0).any():
            raise ValueError(f"{self.method!r} gives no negative values, so they have no inverse.")
        return transform.inverse(*arguments)[()]

    def sd(
        self,
        mean: ArrayLike,
        *,
        size_factor: ArrayLike = 1.0,
        experiment: str | None = None,
        gene: str | Sequence[str] | None = None,
        track: str | None = None,
    ) -> Any:
        """The standard deviation that the transform assumes at a mean count, before depth matching."""
        transform, arguments = self._call(mean, size_factor, experiment, gene, track)
        return transform.sd(*arguments)[()]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the Model as JSON, for :func:`vss_sc.load_model`."""
        record.write(self, path)

    @cached_property
    def groups(self) -> list[str]:
        return sorted(set(self.group_of.values()))

    @property
    def varies_by_column(self) -> bool:
        return self.recipe.transform(self.learned, self.groups[0]).varies_by_column

    def with_notes(self, notes: Sequence[str]) -> Model:
        return replace(self, notes=(*self.notes, *notes))

    def typical_shape(self, group: str) -> Shape:
        # The function t of a typical column, before depth matching or centring.
        return self.recipe.transform(self.learned.with_one_dispersion(), group).shape

    def group_named(self, experiment: str | None) -> str:
        # The group that has this name, or that the experiment of this name is in.
        groups = self.groups
        if experiment is None:
            if len(groups) > 1 and ALL not in groups and self.recipe.learns_from != "nothing":
                raise ValueError(f"The Model has several curves: pass experiment=, one of {listing(groups)}.")
            return ALL if ALL in groups else groups[0]
        if (name := str(experiment)) in groups:
            return name
        if name not in self.group_of:
            raise KeyError(
                f"The Model has no curve for {name!r}. Borrow one with experiment= (--curve), one of {listing(groups)}."
            )
        return self.group_of[name]

    def _call(
        self,
        values: ArrayLike,
        size_factor: ArrayLike,
        experiment: str | None,
        gene: str | Sequence[str] | None,
        track: str | None,
    ) -> tuple[Transform, tuple[Array, Array]]:
        learned, size = self.learned, np.asarray(size_factor, np.float64)
        if not (np.isfinite(size) & (size >= 0)).all():
            raise ValueError("size_factor must be positive and finite, or 0 for an empty row.")
        if self.varies_by_column:
            if gene is None:
                raise ValueError(f"This {self.method!r} Model differs from gene to gene: pass gene=.")
            column = positions(pd.Index(self.names), pd.Index(np.atleast_1d(gene)))
            if (column < 0).any():
                raise KeyError(f"The Model was not fitted on {listing(np.atleast_1d(gene)[column < 0])}.")
            learned = learned.at(column.reshape(np.shape(gene)))
        group = self.group_named(experiment)
        transform = self.recipe.transform(learned.of_track(track, group), group)
        return transform, (np.asarray(values, np.float64), transform.usable(size))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Model) and self.fingerprint == other.fingerprint

    def __hash__(self) -> int:
        return hash(self.fingerprint)

    def __repr__(self) -> str:
        facts = [repr(self.method), f"size_factors={self.size_factor_kind!r}"]
        if self.dispersion is not None:
            facts.append(f"dispersion={self.dispersion:.3g}")
        if self.groups != [ALL]:
            facts.append(f"experiments=[{listing(self.groups)}]")
        elif ALL in self.learned.matched_depths:
            facts.append(f"matched_depth={self.learned.matched_depths[ALL]:.3g}")
        return f"Model({', '.join(facts)})"


def require_model(model: object) -> Model:
    """Refuse anything else in the place of a Model."""
    if not isinstance(model, Model):
        raise TypeError(
            f"model must be a Model, not {type(model).__name__}. Get one from vs.pp.vss_fit or vs.load_model."
        )
    return model
