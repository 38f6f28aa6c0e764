"""Track files checked against each other, then binned side by side into one matrix."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..._blocks import in_threads
from ..._data.bins import Bins, Grid
from ..._utils.log import listing, warn
from ..._utils.processes import in_processes
from ..._utils.types import Array
from .._formats.stream import are_large
from .binner import fitted
from .layout import Found, Layout, overlapping
from .sheet import RECORDED, Files, sheet_of, storable
from .track_file import Reading, TrackFile

_SPIKE_IN = "spike_in"


@dataclass(frozen=True)
class Plan:
    """Checked files and arguments. Nothing but their beginnings has been read yet."""

    obs: pd.DataFrame
    files: list[TrackFile]
    layout: Layout
    summed_bins: list[int | None]  # for each file of counts in narrower bins, their width

    @classmethod
    def of(cls, files: Files, reading: Reading) -> Plan:
        obs = sheet_of(files, reading.experiment)
        if reading.spike_in_prefix and _SPIKE_IN in obs:
            raise ValueError(
                f"The sheet has a column {_SPIKE_IN!r}, which spike_in_prefix would replace. Rename it; or to scale by "
                f"it, pass size_factors={_SPIKE_IN!r} (--size-factors) and no prefix."
            )
        lengths = obs.get("fragment_length", pd.Series(np.nan, obs.index)).fillna(reading.fragment_length or 0)
        if not lengths.between(0, 10**6).all():
            raise ValueError(
                "fragment_length (--fragment-length) must be from 1 to 1,000,000 bases, not "
                f"{lengths[~lengths.between(0, 10**6)].iloc[0]:g}."
            )
        if lengths.any() or "fragment_length" in obs:
            obs["fragment_length"] = lengths.astype(int)
        columns = zip(obs["path"], lengths, obs["is_control"], strict=True)
        tracks = [TrackFile(Path(path), int(length), reading, control) for path, length, control in columns]
        declared = obs.get("signal", [None] * len(obs))
        obs["signal"] = [
            (None if track.holds_reads else reading.signal) or (track.signal if pd.isna(kind) else kind)
            for kind, track in zip(declared, tracks, strict=True)
        ]
        headers = {track.path: track.sizes() for track in tracks}
        layout = Layout.of(**reading.where, headers=headers)
        summed = [_summed_bins(track, kind, layout) for track, kind in zip(tracks, obs["signal"], strict=True)]
        return cls(storable(obs), tracks, layout, summed)

    @property
    def recorded(self) -> dict[str, str]:
        """How the rows relate, for the fit."""
        return RECORDED | ({"size_factors": _SPIKE_IN} if self.layout.spike_in_prefix else {})

    @property
    def known_bins(self) -> int:
        """How many bins there will be at least."""
        layout = self.layout
        sizes = {chrom: size for chrom, size in layout.sizes.items() if layout.wants(chrom)}
        return len(layout.regions or Grid(sizes, layout.bin_size))

    def read(self, folder: Path, allocate: Callable[[tuple[int, int]], Any]) -> tuple[Any, Bins, dict[str, int]]:
        """Bin the files, by way of ``folder``, into a matrix from ``allocate``. Also return its bins and lengths.

        Spike-in reads go to a column of ``obs``.
        """
        layout, files = self.layout, self.files
        if layout.regions is None:
            layout.bins(dict.fromkeys(layout.chroms or (), 1))  # refuses too many bins now

        def read_one(i: int) -> tuple[Found, dict[str, slice]]:
            pieces: dict[str, slice] = {}
            with (folder / f"{i}.sums").open("wb") as file:

                def keep(chrom: str, sums: Array) -> None:
                    first = file.tell()
                    file.write(np.ascontiguousarray(sums, files[i].sum_type).data)
                    pieces[chrom] = slice(first, file.tell())

                return files[i].read(layout, keep), pieces

        results = in_processes(read_one, len(files), "reading files", worthwhile=are_large(f.path for f in files))
        findings = [(file.path, found) for file, (found, _) in zip(files, results, strict=True)]
        extents = layout.joined(findings)
        for path, found in findings:
            if not found.extents:
                named = f" It has {listing(sorted(found.seen))}." if found.seen else ""
                raise ValueError(
                    f"{path} has no records on the chosen chromosomes that pass the filters.{named} Check the "
                    "file and the options."
                )
        if layout.spike_in_prefix:
            self.obs[_SPIKE_IN] = self._spike_in_reads([found for _, found in findings])
        bins = layout.bins(extents)
        values = allocate((len(files), len(bins)))
        filled = in_threads(
            lambda i: self._fill_row(values, i, bins, folder / f"{i}.sums", results[i][1], extents), range(len(files))
        )
        for name, lacking in zip(self.obs.index, [*filled], strict=True):
            if lacking:
                warn(f"{name!r} has nothing on {listing(lacking)}, which other files cover. It is missing (NaN) there.")
        sizes = zip(bins.chroms, bins.sizes.tolist(), strict=True) if isinstance(bins, Grid) else layout.sizes.items()
        return values, bins, dict(sizes)

    def _spike_in_reads(self, findings: list[Found]) -> list[int]:
        for file, found in zip(self.files, findings, strict=True):
            if not found.n_spike_in and not file.is_control:
                raise ValueError(
                    f"{file.path} has no reads on chromosomes that start with {self.layout.spike_in_prefix!r}. It has "
                    f"some on {listing(sorted(found.seen), 40)}. Correct spike_in_prefix (--spike-in-prefix)."
                )
        return [int(found.n_spike_in) for found in findings]

    def _fill_row(
        self, values: Any, i: int, bins: Bins, path: Path, pieces: dict[str, slice], extents: dict[str, int]
    ) -> list[str]:
        """Move a file's sums, each chromosome's from its piece of ``path``, into row ``i``. Return those it lacks."""
        file, own, layout, lacking = self.files[i], self.summed_bins[i], self.layout, []
        masks = [mask for mask in (layout.blacklist, file.missing(layout.style)) if mask is not None]
        with path.open("rb") as stored:
            for chrom in bins.chroms:
                if not len(window := bins.window(columns := bins.columns_of(chrom))):
                    continue
                if (piece := pieces.get(chrom)) is not None:
                    stored.seek(piece.start)
                    sums = np.frombuffer(stored.read(piece.stop - piece.start), file.sum_type)
                    row = fitted(sums[None], len(window))[0] / (
                        own or (window.end - window.start if file.by_base else 1)
                    )
                    if own:  # the file's last bin may be short
                        row[-1] = np.round(row[-1])
                else:
                    is_empty_in_all = chrom in layout.sizes and chrom not in extents
                    row = np.full(len(window), 0 if is_empty_in_all else np.nan, float)
                    lacking += [chrom] if chrom in extents else []
                for mask in masks:
                    row[overlapping(mask, chrom, window)] = np.nan
                values[i, columns] = row
        path.unlink()
        return lacking


def _summed_bins(file: TrackFile, signal: str, layout: Layout) -> int | None:
    """Counts stay counts if whole bins of them are added up. They cannot be cut into narrower ones."""
    if file.holds_reads or signal != "counts" or layout.regions is not None or not (own := file.own_bin_size()):
        return None
    if layout.bin_size % own:
        raise ValueError(
            f"{file.path} holds counts in bins of {own:,} bases, which cannot be shared out among bins of "
            f"{layout.bin_size:,}. Pass bin_size={own} (--bin-size {own}), or a multiple of it."
        )
    return own if own < layout.bin_size else None
