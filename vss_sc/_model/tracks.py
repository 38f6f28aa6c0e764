"""The first pass over tracks, or over any replicated rows: whole genomes in bins, or tables of peaks or genes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._blocks import Block, Matrix
from .._data.bins import Bins
from .._data.data import Data
from .._data.design import Design, signal_of
from .._stats.summaries import tracks
from .._stats.summaries.columns import ColumnTotals
from .._stats.summaries.count_likeness import unlike_counts
from .._stats.summaries.rows import RowStats
from .._stats.summaries.tracks import Chromosomes, PileUps, Totals
from .._utils.log import listing
from .._utils.types import Array
from ..methods._base import Sample
from ..methods._curve import Curve
from . import checks
from .columns import counted_columns, share_present, true_columns, with_columns
from .model import Model
from .scales.background import background_of
from .size_factors import RATIOS
from .vetting import pile_up_notes, vet_replicates

_MOST_NAMED_BINS = 10**6
_HALF_STRETCH = 1000  # bases: well over a fragment's length, so that the halves of a stretch share few reads


class Survey(NamedTuple):
    """What one pass found. ``sketch`` is evenly spaced stretches of all rows, as rows × stretches × columns."""

    rows: RowStats
    totals: Totals
    pile_ups: PileUps
    sketch: Array
    columns: ColumnTotals | None

    def complete_sketch(self, rows: Array) -> Array:
        """Some rows, at the sketched columns that all of them observe."""
        values = self.sketch[rows].reshape(len(rows), -1)
        return np.asarray(values[:, ~np.isnan(values).any(axis=0)])


def survey(
    matrix: Matrix,
    bins: Bins | None,
    groups: Sequence[Array],
    *,
    counted: Array | None = None,
    n_highest: int = 0,
    stretch: int = 1,
    used: Array | None = None,
) -> Survey:
    """Summarize all rows, those of a group on the columns that they all observe; and the columns over those ``used``.

    Pile-ups are sought among each row's ``n_highest`` bins. The sketch takes ``stretch`` adjacent columns at a time.
    """
    (n_rows, n_columns), n_chroms = matrix.shape, 1 if bins is None else len(bins.chroms)
    sketched = tracks.stretches(matrix.shape, stretch)

    def summarize(block: Block) -> tuple[Any, ...]:
        rows, (width, chrom) = RowStats.of(block), _places(bins, block.columns)
        width = width if counted is None else width * counted[block.columns]
        values, totals = tracks.comparable(block.dense(), groups, width, chrom, n_chroms, has_nan=rows.any_nan)
        highest = tracks.Highest.of(n_highest, values, np.arange(block.columns.start, block.columns.stop)[None])
        columns = None if used is None else ColumnTotals.of(block, used, n_columns, has_nan=True, logs=True)
        return [(block.rows, rows)], totals, highest, [tracks.sketch(block, sketched)], columns

    size = 0 if used is None else 32 * n_columns
    pieces, totals, highest, sketches, columns = matrix.reduce(summarize, whole="columns", size=size)
    with np.errstate(invalid="ignore"):  # infinities are refused later
        pile_ups = highest.pile_ups(groups)
        np.subtract.at(totals.reads, (pile_ups.row, _places(bins, pile_ups.column)[1]), pile_ups.excess)
    sketch = np.hstack(sketches).reshape(n_rows, *sketched.shape)
    return Survey(RowStats.joined(pieces, n_rows), totals, pile_ups, sketch, columns)


def _places(bins: Bins | None, columns: slice | Array) -> tuple[Array, Array]:
    """Each column's width, which is 0 if it is mitochondrial, and its chromosome."""
    if bins is None:
        n = columns.stop - columns.start if isinstance(columns, slice) else len(columns)
        return np.ones(n), np.zeros(n, np.intp)
    window = bins.window(columns)
    return (window.end - window.start) * window.nuclear, window.code


def prepare(model: Model, data: Data, design: Design, mask_var: Array | None) -> tuple[Model, Sample]:
    """Read and check the tracks to learn from, and add what they are like to a Model in the making."""
    is_whole = model.size_factor_kind not in RATIOS and are_whole(data)
    counted, mask_var = (None, mask_var) if is_whole else true_columns(data, mask_var)
    width = data.bins.width if is_whole and data.bins is not None else 0
    model = replace(model, discounts_pile_ups=data.bins is not None, bin_width=width)
    used, groups = design.mask(len(data.obs)), design.groups

    def read() -> Survey:
        return _read(model, data, groups, counted, None if is_whole else used, is_whole=is_whole)

    found = read()
    signal = {group: _true_signal(data, found, rows) for group, rows in groups.items()}
    _check_unlogged(data, found, design.experiments, {name: signal[group] for name, group in design.group_of.items()})
    total = found.totals.per_base if is_whole else found.totals.reads.sum(axis=1)
    used, discordant, notes = checks.nonempty(data, used, total), list[str](), list[str]()
    if model.recipe.learns_from == "replicates":
        left_out, discordant, notes = vet_replicates(data, design, found.rows, total, found.sketch, found.pile_ups)
        used = used & ~left_out
        found = read() if left_out.any() and not is_whole else found
    if data.bins is not None and len(found.pile_ups.row):
        notes += pile_up_notes(data.obs.index, data.bins, found.pile_ups, found.totals)
        mask_var = np.ones(model.n_columns, bool) if mask_var is None else mask_var.copy()
        # One that is barely over the limit may be the top of a true peak, which the curve must see.
        mask_var[found.pile_ups.column[found.pile_ups.excess > 0.9 * found.pile_ups.value]] = False
    model, design = replace(model.with_notes(notes), signal=signal), design.within(used)
    kept = {group: rows[used[rows]] for group, rows in groups.items()}
    if found.columns is not None:
        model = with_columns(model, data, found.columns, int(used.sum()))
    elif model.size_factor_kind == "background":
        counts = [rows for group, rows in kept.items() if signal[group] == "counts"]
        fewest = min((total[rows].min(initial=np.inf) for rows in counts), default=np.inf)
        model = replace(model, background=background_of(data, kept, total, fewest))
    elif data.bins is not None and model.size_factor_kind == "total":
        model = replace(model, chromosomes=Chromosomes.of(data.bins.chroms, found.totals, kept))
    return model, Sample(data, design, found.rows, total, used, mask_var, signal=signal, discordant=discordant)


def measure(model: Model, data: Data, groups: Mapping[str, Array], column: Array, *, exactly: bool) -> Array:
    """Read and check new tracks. Return the total that each would have on the Model's genome or columns.

    Unless it is needed ``exactly``, tracks from elsewhere in the genome get a rough one instead of an error.
    """
    is_whole = model.names is None
    width = data.bins.width if is_whole and data.bins is not None else 0
    if abs(width - model.bin_width) > 0.02 * model.bin_width:
        have, want = (f"{w:,} bp wide" if w else "without coordinates" for w in (width, model.bin_width))
        raise ValueError(
            f"The bins are {have}, but the Model's were {want}. Noise depends on width: bin the tracks alike, or "
            "fit again."
        )
    found = _read(model, data, groups, counted_columns(model, data, column), None, is_whole=is_whole)
    for group, rows in groups.items():
        signal = signal_of(data.obs, rows, found.rows.has_fractions)
        if model.signal[group] not in (signal, _true_signal(data, found, rows)):
            raise ValueError(
                f"The rows {listing(data.obs.index[rows])} hold {signal!r}, but the curve {group!r} was learned on "
                f"{model.signal[group]!r}. Read the tracks as for the fit, or correct their signal (--signal)."
            )
    _check_unlogged(data, found, groups, model.signal)
    if not is_whole:
        return np.asarray(found.totals.reads.sum(axis=1) / share_present(model, data, column))
    total = found.totals.per_base
    for group in groups.keys() & model.reference.keys() if exactly else ():
        total[groups[group]] = _on_fitted_genome(model, data, found.totals, group, groups[group])
    return total


def overview(data: Data, design: Design) -> Survey:
    """What a fit would first see of the tracks."""
    is_whole = are_whole(data)
    width = data.bins.width if is_whole and data.bins is not None else 0
    model = Model(recipe=Curve(), size_factor_kind="total", n_columns=0, discounts_pile_ups=True, bin_width=width)
    return _read(model, data, design.groups, None if is_whole else true_columns(data, None)[0], None, is_whole=is_whole)


def _read(
    model: Model, data: Data, groups: Mapping[str, Array], counted: Array | None, used: Array | None, *, is_whole: bool
) -> Survey:
    bins = data.bins
    n_highest = tracks.n_peak_bins(len(bins), bins.width) if model.discounts_pile_ups and bins is not None else 0
    stretch = _stretch(model.bin_width) if is_whole else 1
    found = survey(
        data.matrix, bins, [*groups.values()], counted=counted, n_highest=n_highest, stretch=stretch, used=used
    )
    checks.check_range(data, found.rows)
    return found


def _stretch(bin_width: int) -> int:
    return 2 * max(round(_HALF_STRETCH / (bin_width or 200)), 1)


def sketch_of(data: Data) -> Array:
    """The sketch of whole tracks alone, for when their groups are not known yet."""
    columns = tracks.stretches(data.matrix.shape, _stretch(0 if data.bins is None else data.bins.width))
    pieces = data.matrix.reduce(lambda block: [tracks.sketch(block, columns)], whole="columns")
    return np.hstack(pieces).reshape(len(data.obs), *columns.shape)


def are_whole(data: Data) -> bool:
    """Whether columns are interchangeable bins. If not, they are genes or peaks, to be matched by name."""
    n_columns = data.matrix.shape[1]
    if data.bins is not None:
        return n_columns > _MOST_NAMED_BINS or data.bins.tiled
    return n_columns > _MOST_NAMED_BINS or data.names[-1] == str(n_columns - 1)


def _true_signal(data: Data, found: Survey, rows: Array) -> str:
    """What rows hold. Counts that have been scaled, or averaged over wider bins, are coverage whatever their label."""
    signal = signal_of(data.obs, rows, found.rows.has_fractions)
    if signal == "counts" and found.rows.has_fractions[rows].any() and unlike_counts(found.complete_sketch(rows)):
        return "coverage"
    return signal


def _check_unlogged(data: Data, found: Survey, groups: Mapping[str, Array], signal: Mapping[str, str]) -> None:
    for group, rows in groups.items():
        if signal[group] in ("counts", "coverage") and found.rows.has_fractions[rows].any():
            checks.refuse_for(data, unlike_counts(found.complete_sketch(rows), any_unit=True))


def _on_fitted_genome(model: Model, data: Data, totals: Totals, group: str, rows: Array) -> Array:
    """Reads a base, measured on the chromosomes that the fit saw: they differ too much to stand for one another."""
    known, total = model.chromosomes, None
    if known is not None and data.bins is not None:
        total = known.per_base(data.bins.chroms, totals, group, rows)
    elif tracks.about_equal(data.matrix.shape[1], model.n_columns):
        total = totals.per_base[rows]
    if total is None:
        where = f"{model.n_columns:,} bins" + ("" if known is None else f" of {listing(known.names, 3)}")
        raise ValueError(
            f"The Model measures depth on {where}, but these tracks cover another part of the genome. Read those "
            "chromosomes too, or give size factors. To learn from a part of the genome, fit on all of it with "
            "mask_var= (--train-chroms)."
        )
    return total
