"""Interpolation that lets a few nodes stand for many cells: Σ f(xᵢ) ≈ Σ weight·f(node) for any smooth f."""

from functools import cache

import numpy as np
from numpy.polynomial import chebyshev

from .._utils.jit import kernel
from .._utils.types import Array

ORDER = 8  # nodes an octave: one cache line, and an error near 10⁻⁶ for functions like 1/x


def nodes(order: int) -> Array:
    """The nodes on [−1, 1]."""
    return chebyshev.chebpts1(order)


@cache
def moments_to_weights(order: int) -> Array:
    """The matrix that turns sums of Chebyshev polynomials into weights on the nodes."""
    return np.linalg.inv(chebyshev.chebvander(nodes(order), order - 1))


def weights(position: Array, order: int) -> Array:
    """How each position in [−1, 1] is spread over the nodes."""
    spread: Array = np.einsum("ik,kj->ij", chebyshev.chebvander(position, order - 1), moments_to_weights(order))
    return np.ascontiguousarray(spread)


def octave_nodes(octaves: Array, order: int = ORDER) -> Array:
    """The nodes of each interval from 2ᵏ to 2ᵏ⁺¹."""
    return np.asarray(np.ldexp((nodes(order) + 3) / 2, octaves[:, None]))


def octave_of(x: Array) -> Array:
    """The k for which 2ᵏ ≤ x < 2ᵏ⁺¹."""
    return np.asarray(np.frexp(x)[1] - 1)


@kernel
def place_in_octave(x: float) -> tuple[int, float]:
    """The same for one positive number, and where it lies within the octave, from −1 to 1."""
    bits = np.float64(x).view(np.int64)
    return int(bits >> 52) - 1023, float(bits & (2**52 - 1)) / 2**51 - 1


def octave_weights(x: Array) -> Array:
    """How each x is spread over its octave's nodes. Exact for powers of x, which keeps the Poisson limit exact."""
    return weights(4 * np.frexp(x)[0] - 3, ORDER)
