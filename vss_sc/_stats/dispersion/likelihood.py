"""The negative-binomial likelihood of a gene as a function of φ, with its mean at the best value for each φ.

With m = μs, a cell adds  h(y) + y·log(m) − (y + 1/φ)·log(1 + φm),  where h(y) = Σ_{j<y} log(1 + jφ).
"""

import math
from functools import partial

import numpy as np

from ..._blocks import in_threads
from ..._utils.jit import kernel, summing_kernel
from ..._utils.types import Array
from ..chebyshev import ORDER
from .count_summary import CountSummary

_GENES_PER_TASK = 4096
_TILE = 64  # genes that are worked on side by side, so that the inner loops vectorize


class Likelihood:
    """Slopes of the genes' profile likelihoods. ``mean`` holds each gene's latest fitted μ.

    With a positive ``least_mean`` it is DESeq2's likelihood instead: μ stays at the mean of y/s, and m
    is never below ``least_mean``.
    """

    def __init__(self, summary: CountSummary, least_mean: float = 0.0) -> None:
        self.summary, self.least_mean, self.n_cells = summary, least_mean, round(summary.cells.sum())
        weight = 1 / summary.size if least_mean else np.ones_like(summary.size)
        self.mean: Array = (
            np.einsum("ogk,ok->g", summary.counts, weight) / (weight * summary.size * summary.cells).sum()
        )

    def slope(self, genes: Array, dispersion: Array, *, cox_reid: bool) -> tuple[Array, Array]:
        """The derivative by φ, and roughly the information about φ, of each gene at its own ``dispersion``."""
        out, summary = np.empty((len(genes), 2)), self.summary
        depths = summary.size, summary.cells, summary.counts, summary.n_genes

        def work(start: int) -> None:
            part = slice(start, start + _GENES_PER_TASK)
            _depth_slopes(*depths, genes[part], dispersion[part], cox_reid, self.least_mean, self.mean, out[part])
            _add_count_slopes(summary.tally, summary.value, summary.frequency, genes[part], dispersion[part], out[part])

        for _ in in_threads(work, range(0, len(genes), _GENES_PER_TASK)):
            pass
        return out[:, 0], out[:, 1]


@partial(kernel, fastmath={"contract"})  # never reordered, even within a kernel that is
def curvature(z: float) -> float:
    """(z − log(1 + z))/z², without the cancellation near 0, and without a call that would stop loops vectorizing.

    With 1 + z = 2ᵉ(1 + w)/(1 − w) and w small, log(1 + z) is e·log 2 + 2·atanh(w), and atanh(w) = w + w³·series.
    """
    exponent = (np.float64(math.sqrt(2) * (1 + z)).view(np.int64) >> 52) - 1023
    power = np.int64((exponent + 1023) << 52).view(np.float64)
    inverse = 1 / (1 + power + z)
    w = (z - (power - 1)) * inverse
    v = w * w
    series = 1 / 3 + v * (1 / 5 + v * (1 / 7 + v * (1 / 9 + v * (1 / 11 + v * (1 / 13 + v * (1 / 15 + v / 17))))))
    far = (z - np.int32(exponent) * math.log(2) - 2 * w * (1 + v * series)) / (z * z)
    return inverse * (1 - 2 * w * inverse * series) if exponent == 0 else far


@kernel
def _count_slope(y: float, phi: float) -> float:
    """The derivative of h(y) by φ, for any real y: y/φ − (ψ(y + 1/φ) − ψ(1/φ))/φ²."""
    if phi < 1 / 16:  # Euler-Maclaurin, which is exact at φ = 0
        q = 1 / (1 + y * phi)
        return y * y * curvature(y * phi) - y * q / 2 - (1 - q * q) / 12 + phi * phi * (1 - q**4) / 120
    r, shifted = 1 / phi, 0.0
    while r < 16:
        shifted += 1 / r - 1 / (y + r)
        r += 1
    a, b = 1 / r, 1 / (y + r)
    digammas = shifted + math.log1p(y * a) + (a - b) / 2 + (a * a - b * b) / 12 - (a**4 - b**4) / 120
    return y / phi - digammas / (phi * phi)


@summing_kernel
def _fit_means(s: Array, cells: Array, counts: Array, phi: Array, mu: Array) -> None:
    """Solve Σ (y − μs)/(1 + φμs) = 0 for a tile of genes, by Newton's method. ``counts`` is node × gene."""
    residual, slope = np.empty(_TILE), np.empty(_TILE)
    for _ in range(100):
        residual[:], slope[:], largest = 0, 0, 0.0
        for k in range(len(s)):
            size, n = s[k], cells[k]
            for i in range(_TILE):
                m = mu[i] * size
                q = 1 / (1 + phi[i] * m)
                residual[i] += (counts[k, i] - n * m) * q
                slope[i] += (n + phi[i] * counts[k, i]) * m * q * q
        for i in range(_TILE):
            step = min(max(residual[i] / slope[i], -0.75), 3.0)
            mu[i] *= 1 + step
            largest = max(largest, abs(step))
        if largest < 1e-5:  # the error left is about the step's square
            break


@summing_kernel
def _depth_terms(
    s: Array, cells: Array, counts: Array, phi: Array, mu: Array, least_mean: float
) -> tuple[Array, Array, Array]:
    """For a tile of genes: the part of the slope that depends on depth, and the sums of m/(1 + φm) and its square."""
    slope, first, second = np.zeros(_TILE), np.zeros(_TILE), np.zeros(_TILE)
    for k in range(len(s)):
        size, n = s[k], cells[k]
        for i in range(_TILE):
            m = max(mu[i] * size, least_mean)
            damped = m / (1 + phi[i] * m)
            slope[i] += n * m * (damped - m * curvature(phi[i] * m)) - counts[k, i] * damped
            first[i] += n * damped
            second[i] += n * damped * damped
    return slope, first, second


@kernel
def _depth_slopes(
    size: Array,
    cells: Array,
    counts: Array,
    n_genes: Array,
    genes: Array,
    dispersion: Array,
    cox_reid: bool,
    least_mean: float,
    mean: Array,
    out: Array,
) -> None:
    """Fit the means, and write the information and the terms of the slope that involve them."""
    s, n = size.ravel(), cells.ravel()
    y, phi, mu = np.empty((len(s), _TILE)), np.empty(_TILE), np.empty(_TILE)
    for start in range(0, len(genes), _TILE):
        for i in range(_TILE):
            place = min(start + i, len(genes) - 1)  # the last gene fills up the last tile
            g = np.uint64(genes[place])
            phi[i], mu[i] = dispersion[place], mean[g]
            for o in range(len(size)):
                for k in range(ORDER):
                    y[np.uint64(o * ORDER + k), i] = counts[o, g, k]
        if not least_mean:
            _fit_means(s, n, y, phi, mu)
        slope, first, second = _depth_terms(s, n, y, phi, mu, least_mean)
        for i in range(min(_TILE, len(genes) - start)):
            g = genes[start + i]
            mean[g] = mu[i]
            out[start + i, 0] = n_genes[g] * (slope[i] + (second[i] / (2 * first[i]) if cox_reid else 0.0))
            out[start + i, 1] = n_genes[g] * second[i] / 2


@summing_kernel
def _add_count_slopes(
    tally: Array, value: Array, frequency: Array, genes: Array, dispersion: Array, out: Array
) -> None:
    """Add the derivative of Σh(y)."""
    # Genes often share a φ, and then each node's term is worked out once.
    node_slope, node_phi = np.empty(value.shape), np.full(value.shape, np.nan)
    for i in range(len(genes)):
        g, phi = genes[i], dispersion[i]
        if g >= tally.shape[1]:  # its counts are tallied with another gene's
            continue
        slope, above = 0.0, 0
        for j in range(len(tally) - 2, 0, -1):
            above += tally[j + 1, g]
            if above:
                slope += above * j / (1 + j * phi)
        for o in range(value.shape[0]):
            for k in range(value.shape[1]):
                if frequency[o, g, k] != 0:
                    if node_phi[o, k] != phi:
                        node_slope[o, k], node_phi[o, k] = _count_slope(value[o, k], phi), phi
                    slope += frequency[o, g, k] * node_slope[o, k]
        out[i, 0] += slope
