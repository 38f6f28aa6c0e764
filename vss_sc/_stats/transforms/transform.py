"""From a count and its row's size factor to a stabilized value, one value or one block at a time."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from ..._blocks import Block
from ..._utils.types import Array
from .lookup import Interpolator, Tables
from .matching import matched
from .shapes import Parametric, Shape

_IN_CACHE = 2**15  # values whose temporary arrays are never written to memory
_WORTH_INTERPOLATING = 2**17  # values: for fewer, exact tables are quicker to make
_VALUES_PER_ENTRY = 48  # in a row, for each entry of an exact table: more would cost more than they save
_SAMPLING_STRIDE = 61  # a prime, so that it does not keep to the same few columns


class Transform(ABC):
    """What a fitted method does to counts. Parameters that differ by column lie along the last axis."""

    is_dense: ClassVar[bool] = False

    @property
    @abstractmethod
    def shape(self) -> Shape:
        """The function t, before depth matching or centring."""

    @abstractmethod
    def __call__(self, y: Array, size: Array) -> Array: ...

    @abstractmethod
    def inverse(self, t: Array, size: Array) -> Array: ...

    @abstractmethod
    def fill(self, block: Block, size: Array, out: Array) -> None:
        """Write a block's values to ``out``, given its rows' size factors."""

    def sd(self, mean: Array, size: Array) -> Array:
        """The noise that is assumed at a mean count."""
        return np.asarray(self.shape.sd(mean / size) * size)

    def for_noise(self, mean: Array) -> Transform:
        """The transform of imagined genes with these means."""
        return self

    @property
    def varies_by_column(self) -> bool:
        return isinstance(self.shape, Parametric) and np.ndim(self.shape.a) > 0

    def usable(self, size: Array) -> Array:
        """Size factors that are safe to pass: an empty row's 0 becomes 1 wherever it would divide."""
        return np.where(size > 0, size, 1.0)


@dataclass(frozen=True)
class Scaled(Transform):
    """t(y/s), matched to the size factor s₀ in rows deeper than that, if one is given."""

    t: Shape
    matched_depth: float | None = None

    @property
    def shape(self) -> Shape:
        return self.t

    def __call__(self, y: Array, size: Array) -> Array:
        deep = self._is_matched(size)
        if self.matched_depth is None or not deep.any():
            return np.asarray(self.t(y / size))
        y, size, deep = np.broadcast_arrays(y, size, deep)
        value = np.empty(y.shape)
        value[~deep] = self.t(y[~deep] / size[~deep])
        value[deep] = matched(self.t, y[deep], size[deep], self.matched_depth)
        return value

    def _is_matched(self, size: Array) -> Array:
        return np.asarray(size > (np.inf if self.matched_depth is None else self.matched_depth * (1 + 1e-9)))

    def inverse(self, t: Array, size: Array) -> Array:
        y = np.array(self.t.inverse(t) * size)
        t, size = (np.broadcast_to(a, y.shape) for a in (t, size))
        if (deep := self._is_matched(size) & (t > 0) & np.isfinite(y)).any():
            y[deep] = self._unmatch(t[deep], size[deep], y[deep])
        return y

    def _unmatch(self, t: Array, size: Array, guess: Array) -> Any:
        from scipy.optimize import elementwise

        def gap(y: Array, t: Array, size: Array) -> Array:
            return self(y, size) - t

        high = 1.01 * guess + size / self.matched_depth
        while (short := gap(high, t, size) < 0).any():
            high[short] *= 2
        return elementwise.find_root(gap, (0.0, high), args=(t, size), tolerances={"xrtol": 1e-12}).x

    @cached_property
    def _interpolator(self) -> Interpolator:
        return Interpolator(self.t, self.matched_depth)

    def _tables(self, block: Block, size: Array) -> Tables:
        if self.t.is_interpolated and len(block.data) >= _WORTH_INTERPOLATING:
            return self._interpolator.tables(size)
        n_nonzeros = len(block.data)
        if block.indices is None:
            n_nonzeros = _SAMPLING_STRIDE * int(np.count_nonzero(block.data[::_SAMPLING_STRIDE]))
        n_small = np.clip(n_nonzeros // (_VALUES_PER_ENTRY * len(size)), 4, 4096)
        return Tables.exact(self(np.arange(float(n_small)), size[:, None]))

    def fill(self, block: Block, size: Array, out: Array) -> None:
        if isinstance(self.t, Parametric) and self.varies_by_column:
            size, columns = np.repeat(size, np.diff(block.indptr)), block.column_of_values()
            for start in range(0, len(out), _IN_CACHE):
                part = slice(start, start + _IN_CACHE)
                out[part] = replace(self.t, a=self.t.a[block.columns].take(columns[part]))(
                    block.data[part] / size[part]
                )
            return
        if len(out) and self._tables(block, size).look_up(block, out):
            rest = np.flatnonzero(np.isnan(out))
            n_in_row = np.diff(np.searchsorted(rest, block.indptr))
            out[rest] = self(block.data[rest].astype(np.float64), np.repeat(size, n_in_row))
