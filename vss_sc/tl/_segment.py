"""Genome segmentation from stabilized tracks."""

import numpy as np
import pandas as pd
from anndata import AnnData

from .._anndata import write
from .._anndata.find import data_of
from .._anndata.values import stored
from .._blocks import Matrix
from .._data.bins import require_regions
from .._data.data import DESIGN_SLOT
from .._data.design import is_control, labels, rows_by
from .._stats.genome import hmm
from .._stats.summaries.columns import mean_of_rows
from .._utils.annotated import frame
from .._utils.log import listing, progress, warn
from .._utils.types import Array, Seed

_TRAINING_BINS, _BLOCK_BINS, _DECODED_BINS = 200_000, 2_000, 2_000_000


def segment(
    tracks: AnnData,
    *,
    n_states: int,
    key: str | None = "vss",
    groupby: str | None = None,
    min_variance: float = 0.05,
    key_added: str = "state",
    rng: Seed = 0,
) -> None:
    """Label each bin with a state of a Gaussian hidden Markov model.

    The model stands in for Segway, which Bayat and Libbrecht used. It is trained to convergence on at most
    200,000 bins, in random blocks, and then decodes each chromosome.

    Parameters
    ----------
    tracks
        One sample's tracks after :func:`vss_sc.pp.vss`. Controls are left out.
    n_states
        The number of states.
    key
        The layer to segment; ``None`` takes ``X``.
    groupby
        Rows that have the same value in this column of ``obs`` are averaged into one mark. By default, the replicates
        of each experiment are.
    min_variance
        The least variance of a mark in a state, as a share of the mark's own. It keeps a state from
        collapsing onto the zeros.
    key_added
        The name of the two slots below.
    rng
        The seed of the blocks and of the start.

    Returns
    -------
    Nothing. Each bin's state goes to ``var["state"]``, which :func:`vss_sc.io.write_segmentation` writes as a BED file.
    States are numbered from the lowest signal to the highest. A bin in which a mark is missing has no state.

    ``uns["state"]`` has the states' ``means`` and ``variances``, with a column for each of its ``marks``. It also has
    the ``transitions``, and says how training ended.
    """
    matrix = data_of(tracks, None).matrix if key is None else stored(tracks, key)
    write.check_free(tracks, key_added)
    if key_added in ("chrom", "start", "end"):
        raise ValueError(f"key_added={key_added!r} would overwrite the bins' coordinates. Choose another key.")
    if not isinstance(n_states, int | np.integer) or not 2 <= n_states <= 100:
        raise ValueError(f"n_states must be an integer from 2 to 100, not {n_states!r}.")
    bins, marks = require_regions(frame(tracks.var), "Segmentation"), _marks(tracks, key, groupby)
    values = _mark_values(matrix, marks)
    complete = np.asarray(~np.isnan(values).any(axis=1))
    chroms = [columns[complete[columns]] for columns in map(bins.columns_of, bins.chroms)]
    if complete.sum() < 10 * n_states * (n_states + len(marks)):
        raise ValueError(
            f"{complete.sum():,} bins without NaN are too few to learn {n_states} states. Ask for fewer states."
        )
    centre = values[complete].mean(axis=0, dtype=np.float64)
    scale = values[complete].std(axis=0, dtype=np.float64)
    if not scale.all():
        raise ValueError(f"The marks {listing(np.array([*marks])[scale == 0])} are constant. Drop them.")

    rng = np.random.default_rng(rng)
    blocks = [block for columns in chroms for block in _pieces(columns, _BLOCK_BINS)]
    blocks = [blocks[i] for i in rng.permutation(len(blocks))]
    blocks = blocks[: np.searchsorted(np.cumsum([len(block) for block in blocks]), _TRAINING_BINS) + 1]
    training = (values[np.concatenate(blocks)] - centre) / scale
    trained = hmm.train(training, [len(block) for block in blocks], n_states, min_variance, int(rng.integers(2**31)))
    if not trained.converged:
        warn(f"Training had not converged after {trained.n_iterations} iterations. Try fewer states.")

    state, model = np.full(tracks.n_vars, -1), trained.model
    for piece in progress([piece for columns in chroms for piece in _pieces(columns, _DECODED_BINS)], "decoding"):
        state[piece] = model.predict((values[piece] - centre) / scale)
    names = [str(i) for i in range(n_states)]
    summary = {
        "marks": np.array([*marks], dtype=object),
        "means": model.means_ * scale + centre,
        "variances": np.diagonal(model.covars_, axis1=1, axis2=2) * scale**2,
        "transitions": model.transmat_,
        "log_likelihood": trained.log_likelihood - float(np.log(scale).sum()),
        "n_iterations": trained.n_iterations,
        "converged": trained.converged,
    }
    write.write(tracks, {"var": {key_added: pd.Categorical.from_codes(state, names)}, "uns": {key_added: summary}})


def _marks(tracks: AnnData, key: str | None, groupby: str | None) -> dict[str, Array]:
    obs = frame(tracks.obs)
    recorded = (tracks.uns.get(slot, {}).get("experiment_key") for slot in (key, DESIGN_SLOT))
    groupby = groupby or next(filter(None, recorded), "experiment" if "experiment" in obs else None)
    label = np.array(obs.index, dtype=object) if groupby is None else labels(obs, groupby, "groupby")
    if not len(rows := np.flatnonzero(~is_control(obs))):
        raise ValueError("Every row is a control, and controls are left out. Add the tracks of some marks.")
    return {name: rows[members] for name, members in rows_by(label[rows]).items()}


def _mark_values(matrix: Matrix, marks: dict[str, Array]) -> Array:
    """Bins by marks: the mean of each mark's observed replicates."""
    pieces = matrix.reduce(
        lambda block: [np.column_stack([mean_of_rows(block.dense()[rows]) for rows in marks.values()])], whole="columns"
    )
    return np.concatenate(pieces, dtype=np.float32)


def _pieces(columns: Array, most: int) -> list[Array]:
    return np.array_split(columns, -(-len(columns) // most)) if len(columns) else []
