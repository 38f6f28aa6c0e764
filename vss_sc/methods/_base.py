"""What a method is: options, a way to learn from a sample, and a way to turn what it learned into a transform."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, fields, replace
from numbers import Real
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from .._blocks import Matrix
from .._data.data import Data
from .._data.design import Design
from .._stats.curves.equalizing import Equalizer
from .._stats.summaries.rows import RowStats
from .._stats.transforms.shapes import Tabulated
from .._stats.transforms.transform import Transform
from .._utils.types import Array

METHODS: dict[str, type[Method]] = {}


class Drawn(NamedTuple):
    """Some rows of the data: which they are, their values, and each column's sum over them."""

    rows: Array
    matrix: Matrix
    column_total: Array


@dataclass(frozen=True)
class Sample:
    """Validated data to learn from: the ``used`` rows, at the columns in ``mask_var``.

    ``design`` holds those rows, less any empty droplets. ``total`` is each row's sum over
    the columns that count, and ``size`` its size factor, or 0 if it is not used.
    """

    data: Data
    design: Design
    rows: RowStats
    total: Array
    used: Array
    mask_var: Array | None
    # For cells: each column's sum over the used rows, and a random few of those rows.
    column_total: Array = field(default_factory=lambda: np.empty(0))
    drawn: Drawn | None = None
    # For tracks: each group's kind of signal, and the experiments whose rows disagree too much to be replicates.
    signal: Mapping[str, str] = field(default_factory=dict)
    discordant: Collection[str] = ()
    size: Array = field(default_factory=lambda: np.empty(0))


@dataclass(frozen=True)
class Learned:
    """What a method learned about the noise, as plain data.

    ``numbers`` hold for all the data and ``columns`` have an entry for each column. The next three are by group: its
    curve, the size factor s₀ that it is matched to, and what its curve was learned from. ``equalizers`` are by track.
    ``fallback`` is the method really used, if the one asked for could not be fitted, and ``notes`` tell the user of
    such things.
    """

    numbers: Mapping[str, float] = field(default_factory=dict)
    columns: Mapping[str, Array] = field(default_factory=dict)
    curves: Mapping[str, Tabulated] = field(default_factory=dict)
    matched_depths: Mapping[str, float] = field(default_factory=dict)
    sources: Mapping[str, str] = field(default_factory=dict)
    equalizers: Mapping[str, Equalizer] = field(default_factory=dict)
    fallback: Method | None = None
    notes: tuple[str, ...] = ()

    def at(self, column: Array) -> Learned:
        """The same for the columns at these places. One that was not found gets the overall number, or else NaN."""
        taken = {
            name: np.where(column >= 0, values[column], self.numbers.get(name, np.nan))
            for name, values in self.columns.items()
        }
        return replace(self, columns=taken)

    def of_track(self, track: str | None, group: str) -> Learned:
        """The same for one track of a group, whose curve first equalizes it if the fit did."""
        if track is None or track not in self.equalizers:
            return self
        return replace(self, curves={group: self.equalizers[track].before(self.curves[group])})

    def with_one_dispersion(self) -> Learned:
        """The same, as if every column had the typical dispersion."""
        return replace(self, columns={name: values for name, values in self.columns.items() if name != "dispersion"})


@dataclass(frozen=True, kw_only=True)
class Method(ABC):
    """A transform with its options, which are the class's fields."""

    name: ClassVar[str]
    learns_from: ClassVar[Literal["nothing", "counts", "replicates"]]
    size_factors: ClassVar[str | None] = "total"
    is_dense: ClassVar[bool] = False
    log_base: ClassVar[int | None] = None  # as in scanpy, where None means the natural one

    def __init_subclass__(cls) -> None:
        """Enter each class that has a name in the table, where every caller and every stored Model looks it up."""
        if "name" in vars(cls):
            if METHODS.get(cls.name, cls).__module__.startswith("vss_sc.") and cls.name in METHODS:
                raise ValueError(f"{cls.name!r} is one of vss_sc's own methods. Give yours another name.")
            METHODS[cls.name] = cls

    @property
    def learns_from_few_rows(self) -> bool:
        """Whether :meth:`fit` wants ``sample.drawn``, which spares it a pass over many cells."""
        return False

    def fit(self, sample: Sample) -> Learned:
        """Learn the noise."""
        return Learned()

    @abstractmethod
    def transform(self, learned: Learned, group: str) -> Transform:
        """The transform of one group of rows."""

    @property
    def params(self) -> dict[str, Any]:
        """The options that are set, as Python's own types."""
        values = {option.name: getattr(self, option.name) for option in fields(self)}
        return {name: np.asarray(value).item() for name, value in values.items() if value is not None}

    def _require(self, option: str, valid: bool, wanted: str) -> None:
        if not valid:
            raise ValueError(f"{option}={getattr(self, option)!r} is not valid for {self.name!r}: give {wanted}.")


def is_flag(value: object) -> bool:
    """Whether a value is ``True`` or ``False``."""
    return isinstance(value, bool | np.bool_)


def is_positive(value: Any) -> bool:
    """Whether a value is a finite number above 0."""
    return isinstance(value, Real) and not is_flag(value) and 0 < float(value) < math.inf


@dataclass(frozen=True, kw_only=True)
class Sharing(Method):
    """A method under which experiments can share a scale. With ``shared=None`` the fit chooses which do."""

    shared: bool | str | None = None

    def __post_init__(self) -> None:
        valid = self.shared is None or is_flag(self.shared) or isinstance(self.shared, str)
        self._require("shared", valid, "True, False, or a column of obs")


@dataclass(frozen=True, kw_only=True)
class Matching(Method):
    """A method that can match depths."""

    match_depth: bool | float = True

    def __post_init__(self) -> None:
        valid = is_flag(self.match_depth) or is_positive(self.match_depth)
        self._require("match_depth", valid, "True, False, or the size factor to match to")

    def _matched_depth(self, choose: Callable[[], float]) -> float | None:
        """The size factor s₀ to match to, which may be ours to ``choose``, or ``None`` for no matching."""
        if not self.match_depth:
            return None
        return choose() if is_flag(self.match_depth) else float(self.match_depth)
