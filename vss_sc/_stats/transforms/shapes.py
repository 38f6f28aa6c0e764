"""The functions t. Each maps 0 to 0, and stabilizes noise whose SD is ``sd(x)`` = 1/t′(x)."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ..._utils.jit import kernel
from ..._utils.types import Array
from ..loggrid import LogGrid, cell


class Shape(ABC):
    """An increasing function, its inverse, and the noise that it assumes."""

    is_interpolated: ClassVar[bool] = True  # whether polynomials may stand for it

    @abstractmethod
    def __call__(self, x: Array) -> Any: ...

    @abstractmethod
    def inverse(self, t: Array) -> Any: ...

    @abstractmethod
    def sd(self, x: Array) -> Any: ...


@dataclass(frozen=True)
class Parametric(Shape):
    """A shape with one parameter, or with one for each column."""

    a: Any


class Identity(Shape):
    """x."""

    is_interpolated = False  # counts must come out exactly as they went in

    def __call__(self, x: Array) -> Any:
        return x

    def inverse(self, t: Array) -> Any:
        return t

    def sd(self, x: Array) -> Any:
        return np.ones_like(x)


class Log1p(Parametric):
    """log(1 + ax)."""

    def __call__(self, x: Array) -> Any:
        return np.log1p(self.a * x)

    def inverse(self, t: Array) -> Any:
        return np.expm1(t) / self.a

    def sd(self, x: Array) -> Any:
        return x + 1 / self.a


class Asinh(Shape):
    """asinh(x)."""

    def __call__(self, x: Array) -> Any:
        return np.arcsinh(x)

    def inverse(self, t: Array) -> Any:
        return np.sinh(t)

    def sd(self, x: Array) -> Any:
        return np.hypot(x, 1)


class AnscombeRoot(Shape):
    """2√(x + 3/8), less its value at 0."""

    def __call__(self, x: Array) -> Any:
        return 2 * x / (np.sqrt(x + 3 / 8) + np.sqrt(3 / 8))  # the difference of roots, without cancellation

    def inverse(self, t: Array) -> Any:
        return t * (t / 4 + np.sqrt(3 / 8))

    def sd(self, x: Array) -> Any:
        return np.sqrt(x + 3 / 8)


@dataclass(frozen=True)
class RootAsinh(Parametric):
    """2·asinh(√(φx))/√φ, for variance μ + φμ², times ``gain``. The parameter ``a`` is φ."""

    gain: float = 1.0

    @property
    def _root(self) -> Any:
        return np.sqrt(np.maximum(self.a, 1e-40))  # at φ = 0 the form is 0/0; this near, it is the limit 2√x

    def __call__(self, x: Array) -> Any:
        root = self._root
        return np.arcsinh(root * np.sqrt(x)) * (2 * self.gain / root)

    def inverse(self, t: Array) -> Any:
        return (np.sinh(self._root * t / (2 * self.gain)) / self._root) ** 2

    def sd(self, x: Array) -> Any:
        return np.sqrt(x + self.a * x**2) / self.gain


@dataclass(frozen=True, eq=False)
class Tabulated(Shape):
    """A learned curve: t is linear between the ``mean``s, and logarithmic past the last.

    The means are 0 and then the edges of a :class:`LogGrid`, so that a value's place needs no search.
    """

    mean: Array
    sigma: Array
    value: Array

    is_interpolated = False  # it has corners
    BITS, HEADROOM = 5, 64  # the table goes on to HEADROOM times the largest mean seen

    @classmethod
    def means(cls, low: float, high: float) -> Array:
        """Where to evaluate a σ that is constant below ``low`` and was seen up to ``high``."""
        return np.append(0.0, LogGrid.spanning(low, cls.HEADROOM * max(low, high), cls.BITS).edges())

    @classmethod
    def integrating(cls, mean: Array, sigma: Array) -> Tabulated:
        """t(x) = ∫₀ˣ du/σ(u)."""
        return cls(mean, sigma, np.append(0.0, np.cumsum(2 * np.diff(mean) / (sigma[1:] + sigma[:-1]))))

    def __call__(self, x: Array) -> Any:
        grid = LogGrid.spanning(self.mean[1], self.mean[-1], self.BITS)
        slope = np.append(np.diff(self.value) / np.diff(self.mean), 1 / self.sigma[-1])
        return _interpolate(np.ravel(x), grid, self.mean, self.value, slope).reshape(np.shape(x))

    def inverse(self, t: Array) -> Any:
        beyond = np.maximum(t - self.value[-1], 0)
        return np.interp(t, self.value, self.mean) * np.exp(beyond * self.sigma[-1] / self.mean[-1])

    def sd(self, x: Array) -> Any:
        return np.interp(x, self.mean, self.sigma) * np.maximum(x / self.mean[-1], 1)


@kernel
def _interpolate(x: Array, grid: LogGrid, mean: Array, value: Array, slope: Array) -> Array:
    out = np.empty(len(x))
    for i in range(len(x)):
        k = np.uint64(cell(x[i], grid) + (x[i] >= mean[1]))
        if x[i] > mean[-1]:
            out[i] = value[-1] + slope[-1] * mean[-1] * np.log(x[i] / mean[-1])
        else:
            out[i] = value[k] + slope[k] * (x[i] - mean[k])
    return out
