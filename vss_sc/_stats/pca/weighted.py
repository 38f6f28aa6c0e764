"""Noise-weighted PCA: weigh columns and rows by their noise, and components by their reliability.

docs/pca.md gives the reasons. Nothing here depends on the values' units, or on the order of rows, columns or blocks.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..._blocks import single_threaded_blas
from ..._utils.hashing import salted
from ..._utils.types import Array
from ..transforms.residuals import Split
from ..transforms.transform import Transform
from . import lanczos, spikes
from .noise import ColumnNoise, column_noise
from .operand import Operand
from .products import WIDTH, scaled_less_outer
from .regression import regress, row_squares, take_out
from .sample import survey
from .solver import N_COMPS, Components, orient

SAMPLE_ROWS = 50_000  # the axes of a larger matrix are found in this many rows, and then refined on all
_QUIETEST = 0.1  # rows quieter than this quantile gain no more weight, or a nearly empty one could steer the axes
_TOLERANCE = 0.05  # the slowest eigenvalues are those of noise; when they move this little, the signal's have settled
_FEW_COLUMNS = 3
_N_ROUNDS = 4  # of estimating the noise from the signal, and the signal from the noise


class Rows(NamedTuple):
    """What is known of the rows: their names, their size factors (0 if empty), and a design, intercept first."""

    names: pd.Index[Any]
    size: Array
    design: Any


def weighted_pca(
    operand: Operand, n_comps: int, rng: np.random.Generator, rows: Rows, transform: Transform | None
) -> tuple[Components, spikes.Spectrum]:
    """The components of values that ``transform`` made, if that is known. It reads the operand at most three times."""
    counted, lot = rows.size > 0, salted(rows.names, rng.integers(2**63, dtype=np.uint64))
    chosen = np.zeros(len(lot), bool)
    chosen[np.flatnonzero(counted)[np.argsort(lot[counted])[:SAMPLE_ROWS]]] = True
    with single_threaded_blas():
        operand = operand.held()
        mean, sample = survey(operand, counted, chosen)
        weights = _Weights.of(sample, rows.design[chosen], transform, rows.size[chosen])
        # The noise is what the signal leaves, so the signal is sought even if fewer components are asked for.
        k = max(n_comps, min(N_COMPS, sample.shape[0] - 1, sample.shape[1]))
        eigenvalues, axes = _axes(sample.less(rows.design[chosen], weights.coefficients), weights, k, lot[chosen], rng)
        if (rest := counted & ~chosen).any():
            residuals = operand.less(rows.design, weights.coefficients)
            eigenvalues, axes = _refined(residuals, rest, weights, eigenvalues, axes)
        spectrum = weights.judge(eigenvalues, axes, max(int(counted.sum()) - rows.design.shape[1], 1))
        least = _least_scale(spectrum)
        spectrum = spikes.Spectrum(eigenvalues[:n_comps], spectrum.edge, spectrum.reliability[:n_comps])

        # Rows' weights shape the axes, but never a row's scores, or depth would return.
        loadings = orient(weights.to_loadings(axes[:, :n_comps]))
        scores = (sample if chosen.all() else operand).centred(mean).times(loadings)
        effects = take_out(rows.design, counted * 1.0, scores)

    variance = spectrum.eigenvalues * np.maximum(spectrum.reliability, least) ** 2
    found = np.einsum("ik,ik,i->k", scores, scores, counted, dtype=np.float64) / (counted.sum() - 1)
    scale = np.sqrt(np.divide(variance, found, out=np.zeros(n_comps), where=found > 0)).astype(np.float32)
    scores *= scale
    total = float(weights.variance.sum())
    return Components(scores, loadings * scale, mean, effects[1:] * scale, variance, total), spectrum


def _least_scale(spectrum: spikes.Spectrum) -> float:
    """The scale of a component that is within the noise.

    Real data have faint signals there, and other tools expect no column of zeros. A full set of such components may add
    a third as much noise as the reliable ones carry anyway, which is one unit each before they are scaled.
    """
    affordable = np.square(spectrum.reliability).sum() / 3
    unscaled = N_COMPS * max(spectrum.eigenvalues[:N_COMPS][-1], 1e-9)
    return float(np.clip(np.sqrt(affordable / unscaled), 0.03, 0.25))


@dataclass(frozen=True)
class _Weights:
    """What a sample tells about the noise.

    ``coefficients`` are those of the design under the rows' weights, and ``variance`` is each column's under both
    weights. ``shallow`` is the direction in which a row moves when it is sequenced less deeply.
    """

    columns: ColumnNoise
    rows: Array
    quietest: float
    coefficients: Array
    variance: Array
    shallow: Array

    @classmethod
    def of(cls, sample: Operand, design: Any, transform: Transform | None, size: Array) -> _Weights:
        plain = regress(sample, design, np.ones(len(size)))
        columns = column_noise(sample, plain.variance, transform, size)
        residuals = sample.less(design, plain.coefficients)
        row_noise = residuals.by_row(row_squares(residuals.right, columns.weight))
        quietest = max(float(np.quantile(row_noise, _QUIETEST)), 0.01 * float(row_noise.mean()), 1e-30)
        rows = 1 / np.maximum(row_noise, quietest)
        weighted = regress(sample, design, rows)
        # A concave transform lowers the mean of a noisier count, in proportion to its noise (Jensen's inequality).
        shallow = columns.counting * np.sqrt(columns.weight)
        shallow /= np.linalg.norm(shallow) or 1
        variance = weighted.variance * columns.weight
        return cls(columns, rows / rows.mean(), quietest, weighted.coefficients, variance, shallow.astype(np.float32))

    @cached_property
    def _factors(self) -> tuple[Array, Array]:
        """The root of each column's weight, and how much of the direction of depth is taken away.

        That direction, which all p columns share, shrinks by √p: it then counts as one column would.
        """
        lost = 1 - max(int(np.count_nonzero(self.variance)), 1) ** -0.5
        return np.sqrt(self.columns.weight, dtype=np.float32), lost * self.shallow

    def to_loadings(self, axes: Array) -> Array:
        """From axes among the weighted columns to coefficients of the values."""
        root, lost = self._factors
        return scaled_less_outer(axes, root, root * lost, self.shallow @ axes)

    def to_axes(self, products: Array) -> Array:
        """The transpose of :meth:`to_loadings`."""
        root, lost = self._factors
        return scaled_less_outer(products, root, lost, (root * self.shallow) @ products)

    def judge(self, eigenvalues: Array, axes: Array, n_rows: int) -> spikes.Spectrum:
        """Find the edge, taking all the variance for noise at first, and then what the reliable components leave.

        A column with more left over than is usual for any is a signal by itself, and must not hide the others.
        """
        least, most = self.variance * self.columns.least, (self.variance * self.columns.usual).max()
        squares, signal = np.square(axes), np.zeros(len(eigenvalues), np.float32)
        # A component of only two or three columns may be their own noise, so it must not lower the estimate of that.
        shared = np.maximum(1 - _FEW_COLUMNS * np.einsum("jk,jk->k", squares, squares), 0)
        for _ in range(_N_ROUNDS):
            noise = np.minimum(np.maximum(self.variance - squares @ signal, least), most)
            spectrum = spikes.judge(eigenvalues, noise * self.columns.unhidden, n_rows)
            signal[:] = eigenvalues * spectrum.reliability * shared
        return spectrum


def _axes(residuals: Operand, weights: _Weights, k: int, lot: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """The leading eigenvalues and eigenvectors of the weighted covariance of rows that are in memory."""
    n_rows, n_columns = residuals.shape
    root = np.sqrt(weights.rows, dtype=np.float32)[:, None]

    def times(axes: Array) -> Array:
        return np.asarray(root * residuals.times(weights.to_loadings(axes)))

    def transposed_times(thin: Array) -> Array:
        return weights.to_axes(residuals.transposed_times(root * thin))

    # The noise's components do not converge, so they would follow the rows' order if the start did.
    first = np.empty((n_rows, WIDTH), np.float32)
    first[np.argsort(lot)] = rng.standard_normal(first.shape, np.float32)
    squares, axes = lanczos.right_vectors(times, transposed_times, first, n_columns, k, rng, _TOLERANCE)
    return squares / (n_rows - 1), axes


def _refined(
    residuals: Operand, rest: Array, weights: _Weights, eigenvalues: Array, axes: Array
) -> tuple[Array, Array]:
    """Better axes from one pass over the ``rest`` of the rows, by Nyström's method.

    Without it the sample's rows would lie further out than the rest, since their own noise shaped the axes.
    """
    noise_of = row_squares(residuals.right, weights.columns.weight, rest)

    def weight_of(part: Split) -> Array:
        return np.asarray(weights.rows.max() * weights.quietest / np.maximum(noise_of(part), weights.quietest))

    from_rest = weights.to_axes(residuals.gram_times(weights.to_loadings(axes), weight_of, rest))
    degrees = len(weights.rows) - 1
    from_sample = axes * (eigenvalues * degrees)  # which needs no product, since the axes are its eigenvectors
    image = (from_sample + from_rest) / (degrees + rest.sum())
    within, turn = np.linalg.eigh(axes.T @ image)
    kept = within > 1e-7 * within.max()
    root = image @ (turn * kept / np.sqrt(np.where(kept, within, 1)))
    squares, turn = np.linalg.eigh(root.T @ root)
    squares, turn = np.maximum(squares[::-1], 0), turn[:, ::-1]
    return squares, (root @ (turn / np.sqrt(np.maximum(squares, 1e-12 * squares[0] or 1)))).astype(np.float32)
