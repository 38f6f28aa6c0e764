"""The quality of tracks: their depth and enrichment, and how well replicates agree."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._anndata.names import names_of
from ..._anndata.stored import stored_model, stored_sizes
from ..._anndata.values import input_of
from ..._data.data import Data
from ..._data.design import Design, experiment_key_of, is_control, signal_of
from ..._model import vetting
from ..._model.model import Model
from ..._model.tracks import Survey, overview
from ..._stats.curves import strength
from ..._stats.loggrid import weighted_quantile
from ..._utils.annotated import frame
from ..._utils.types import Array
from .findings import Finding, findings_of, headline

_MOST_PLACES = 50_000  # at which experiments are compared with each other
_ENOUGH_READS = 2  # in the average bin: below this, metrics.sd_spread judges no bin
_COLUMNS = ["experiment", "status", "depth", "size_factor", "enrichment", "agreement", "noise", "steady_gap", "finding"]


@dataclass(frozen=True)
class Quality:
    """A row for each track, the agreement of every two in ``order``, and a ``bin_size`` if theirs is too small."""

    table: pd.DataFrame
    order: Array
    agreement: Array
    findings: list[Finding]
    headline: str
    bin_size: int

    def __str__(self) -> str:
        return "\n".join([self.headline, *map(str, self.findings)])

    def to_record(self) -> dict[str, Any]:
        """Plain data that ``uns`` can hold."""
        words = self.table.select_dtypes(exclude="number")
        table = self.table.assign(**{name: _labels(words[name]) for name in words})
        record = {
            "table": table.set_axis(pd.Index(table.index, dtype=object, name="track")),
            "agreement": self.agreement,
            "order": self.order,
            "findings": {str(i): finding._asdict() for i, finding in enumerate(self.findings)},
        }
        return record | {"headline": self.headline, "bin_size": self.bin_size}

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Quality:
        """Undo :meth:`to_record`."""
        order, agreement, found = np.asarray(record["order"]), np.asarray(record["agreement"]), record["findings"]
        findings = [Finding(**found[str(i)]) for i in range(len(found))]
        return cls(frame(record["table"]), order, agreement, findings, str(record["headline"]), int(record["bin_size"]))


def _labels(column: pd.Series[Any]) -> Any:
    return pd.Categorical(column, pd.Index(column.unique(), dtype=object))


def replicate_qc(tracks: AnnData, key: str = "vss", *, experiment_key: str | None = None) -> pd.DataFrame:
    """Check each track against its replicates, and name those that failed, were swapped or are weakly enriched.

    It reads the tracks as they were before :func:`vss_sc.pp.vss`, and can be run before or after it. It stores nothing.

    Parameters
    ----------
    tracks
        Tracks, or a table of peaks or genes, with a row for each sample.
    key
        The result of :func:`vss_sc.pp.vss` whose size factors are shown. Without one, depth is shown over the
        median of the track's experiment.
    experiment_key
        The column of ``obs`` that replicates share; by default the one that the fit or the reader used.

    Returns
    -------
    A row for each track, with its ``experiment``, ``status``, ``depth``, ``size_factor``, ``enrichment``,
    ``agreement``, ``noise``, ``steady_gap`` and any ``finding`` in words. :doc:`/quality` explains each.
    ``table.attrs["summary"]`` says what was found and what to do.
    """
    quality = quality_of(tracks, key, experiment_key)
    quality.table.attrs["summary"] = str(quality)
    return quality.table


def quality_of(tracks: AnnData, key: str, experiment_key: str | None) -> Quality:
    """:func:`assess` for an AnnData."""
    data = input_of(tracks, key)
    if key not in tracks.uns or names_of(key).size_factor not in data.obs:
        return assess(data, experiment_key)
    return assess(data, experiment_key, stored_model(tracks, key), stored_sizes(data.obs, key))


def assess(data: Data, experiment_key: str | None, model: Model | None = None, size: Array | None = None) -> Quality:
    """Measure tracks in one pass, and put what stands out into words."""
    if experiment_key is None and model is not None and model.experiment_key in data.obs:
        experiment_key = model.experiment_key
    if (key := experiment_key_of(data, experiment_key)) is None and len(data.obs) > 1:
        raise ValueError("Say which rows are replicates: pass experiment_key=, the column of obs that they share.")
    design = Design.of_tracks(data.obs, key)
    found = overview(data, design)
    alike, order, agreement = _between_experiments(data, design, found)
    parts = [_measure(data, design, name, found, alike) for name in design.experiments]
    measures = pd.concat(parts).sort_index()
    if size is not None:
        measures["size_factor"] = size
    is_equalized = model is not None and bool(model.params.get("equalize"))
    findings, status, text = findings_of(measures, data.obs, design, is_equalized=is_equalized)
    table = measures.assign(status=status, finding=text)[_COLUMNS].set_axis(data.obs.index.rename("track"))
    said = headline(table, is_control(data.obs))
    if data.recorded.get("artificial", False):
        said += " The replicates are random halves of one sample's cells, so they cannot show that a sample failed."
    return Quality(table, order, agreement, findings, said, _better_bin_size(data, design, found))


def _between_experiments(data: Data, design: Design, found: Survey) -> tuple[Array, Array, Array]:
    """Each row's look-alike in another experiment, or -1; the rows by experiment; and the agreement of every two."""
    alike = np.full(len(data.obs), -1)
    if len(alike) > vetting.MOST_COMPARED:
        return alike, np.empty(0, np.intp), np.empty((0, 0))
    rows, concordance = vetting.across_experiments(design, found.sketch, found.pile_ups, _MOST_PLACES)
    alike[rows] = np.append(rows, -1)[vetting.look_alikes(design, concordance)]
    return alike, rows, concordance.correlation


def _measure(data: Data, design: Design, name: str, found: Survey, alike: Array) -> pd.DataFrame:
    """The numbers and the verdicts on one experiment's rows, indexed by their positions."""
    rows, depth = design.experiments[name], found.totals.reads.sum(axis=1)
    values = vetting.without_pile_ups(found.sketch, found.pile_ups, rows)
    concordance, blank, odd, _ = vetting.agreement_of(data.obs, design, name, found.sketch, found.pile_ups)
    concordance = concordance or vetting.concordance_of(values[: vetting.MOST_COMPARED])
    control, is_whole = is_control(data.obs)[rows], values.shape[2] > 1
    are_counts = _are_counts(data, rows, found)
    table = pd.DataFrame({"experiment": name, "depth": depth[rows].round(2), "blank": blank, "odd": odd}, index=rows)
    table["size_factor"] = depth[rows] / (np.median(depth[rows]) or 1)
    # Controls are all background, so they resemble each other whatever their labels.
    table["alike"] = np.where(control & is_control(data.obs)[alike[rows]], -1, alike[rows])
    table["flat"] = found.rows.smallest[rows] >= found.rows.largest[rows]
    table["even"] = ~control & [is_whole and are_counts and strength.is_even(row) for row in values]
    twin_of = {b: a for a, b in vetting.twins(rows, depth, found.sketch)}
    table["twin"] = [twin_of.get(row, -1) for row in rows]

    is_sound = ~(blank | odd | table["flat"].to_numpy()) & (table["alike"].to_numpy() < 0)
    sound, others = np.flatnonzero(is_sound), np.flatnonzero(~is_sound)
    table["is_sound"], table["agreement"] = is_sound, _agreement(concordance.correlation, is_sound, len(rows))
    fold, weak = np.full(len(rows), np.nan), np.zeros(len(rows), bool)
    for together in filter(len, [sound, *others[:, None]]) if is_whole else ():
        fold[together], weak[together] = strength.enrichment(values[together])
    noise, unsteady = np.full((2, len(rows)), np.nan)
    if len(sound) > 1:
        noise[sound], unsteady[sound] = strength.noise_at_peaks(values[sound].reshape(len(sound), -1))
    gap = np.clip(1 - (unsteady / np.where(noise > 0, noise, np.nan)) ** 2, 0, 1)
    return table.assign(enrichment=fold, weak=weak & ~control, noise=noise if are_counts else np.nan, steady_gap=gap)


def _are_counts(data: Data, rows: Array, found: Survey) -> bool:
    """Whether rows hold whole reads. Counts that were scaled or averaged no longer show how many there were."""
    has_fractions = found.rows.has_fractions
    return signal_of(data.obs, rows, has_fractions) == "counts" and not has_fractions[rows].any()


def _agreement(correlation: Array, is_sound: Array, n_rows: int) -> Array:
    """Each row's mean correlation with its sound replicates, or with all of them if none is sound."""
    if len(correlation) < n_rows:
        return np.full(n_rows, np.nan)
    fellows = ~np.eye(n_rows, dtype=bool) & ~np.isnan(correlation)
    fellows &= is_sound | ~(fellows & is_sound).any(axis=1, keepdims=True)
    n = fellows.sum(axis=1)
    return np.asarray(np.where(fellows, correlation, 0).sum(axis=1) / np.where(n > 0, n, np.nan))


def _better_bin_size(data: Data, design: Design, found: Survey) -> int:
    """A round width at which the shallowest experiment's bins would hold enough reads, or 0 if they do."""
    if data.bins is None or not data.bins.tiled:
        return 0
    width, needed = data.bins.width, 0.0
    for rows in design.replicated.values():
        reads, extent = found.totals.reads[rows].mean(axis=0), found.totals.extent[rows].mean(axis=0)
        if reads.any() and _are_counts(data, rows, found):
            # Chromosomes count by their reads, since a file may list many that it does not cover.
            needed = max(needed, _ENOUGH_READS / weighted_quantile(reads / np.maximum(extent, 1), reads, 0.5))
    if needed <= width:
        return 0
    decade = 10 ** int(np.log10(needed))
    return int(next(step * decade for step in (1, 2, 5, 10) if step * decade >= needed))
