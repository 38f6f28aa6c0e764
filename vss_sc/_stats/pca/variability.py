"""Which genes vary more than noise alone would make them."""

import numpy as np
import pandas as pd
from scipy import special

from ..._utils.types import Array
from ..transforms.shapes import RootAsinh
from ..transforms.transform import Transform

_NULL_DISPERSION = 0.01
_N_MEANS, _N_DEPTHS, _GENES_PER_LEVEL = 48, 12, 200


def noise_moments(transform: Transform, size: Array, largest_mean: float) -> tuple[Array, Array, Array, Array]:
    """Imagine genes that differ between these cells by noise alone.

    Return their mean counts, and the mean, variance and fourth central moment of their stabilized values.
    """
    mean = np.geomspace(min(0.5 / size.sum(), largest_mean / 100), largest_mean, _N_MEANS)
    level = np.floor(np.log(size / size.min()) / (np.log(size.max() / size.min()) + 1e-9) * _N_DEPTHS).astype(np.intp)
    n = np.bincount(level)
    depth, share = np.bincount(level, size)[n > 0] / n[n > 0], n[n > 0] / n.sum()
    # Counts that lie evenly on the stabilized scale integrate any of these distributions well.
    shape, r = RootAsinh(_NULL_DISPERSION), 1 / _NULL_DISPERSION
    y = np.unique(np.round(shape.inverse(np.arange(0, shape(largest_mean * depth).max() + 8, 0.25))))
    mu = (mean[:, None] * depth)[..., None]
    log_chance = special.gammaln(y + r) - special.gammaln(y + 1) + y * np.log(mu / (mu + r))
    chance = special.softmax(log_chance + np.log(np.gradient(y)), axis=2) * share[:, None]
    value = transform.for_noise(mean[:, None, None])(y, depth[:, None])
    centre = (chance * value).sum(axis=(1, 2))
    squares = (value - centre[:, None, None]) ** 2
    return mean, centre, (chance * squares).sum(axis=(1, 2)), (chance * squares**2).sum(axis=(1, 2))


def excess(level: Array, variance: Array, expected: Array, fourth: Array, n_cells: int) -> tuple[Array, Array]:
    """Each gene's variance above the noise, in units of its scatter by chance; and that noise.

    The noise is the ``expected`` variance, raised by the factor that the median gene at that ``level``
    shows. This is a trend in φ, which no gene's own variation sets. The scatter is read from the genes
    below that median, which are not the variable ones.
    """
    ratio, sampling_error = variance / expected, np.sqrt(np.maximum(fourth / expected**2 - 1, 1e-3) / n_cells)
    if len(level) < 2 * _GENES_PER_LEVEL:
        return (ratio - 1) / sampling_error, expected
    # Edges by value, not by rank, so that tied genes stay together whatever their order.
    level = level.astype(np.float32)
    lower = np.linspace(0, 1, min(len(level) // _GENES_PER_LEVEL, 50), endpoint=False)
    top = 1 - np.array([100, 50, 20]) / len(level)  # the few highest genes span a wide range
    edges = np.unique(np.quantile(level, [*lower, *top], method="lower"))
    part = np.searchsorted(edges, level, side="right") - 1
    centres = pd.Series(level).groupby(part).median()
    trend = np.interp(level, centres, np.maximum(pd.Series(ratio).groupby(part).median(), 1))
    relative = pd.Series(ratio / trend).groupby(part)
    scatter = np.interp(level, centres, relative.median() - relative.quantile(0.16))
    # A rare gene's variance follows its own mean closely, so it scatters less than the sampling error.
    return (ratio / trend - 1) / np.maximum(scatter, 0.6 * sampling_error), expected * trend
