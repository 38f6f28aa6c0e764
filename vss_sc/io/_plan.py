"""Track files checked against each other, then binned side by side into one matrix."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from .._bins import Bins, Grid
from .._log import listing, warn
from .._processes import in_processes
from .._types import Array
from . import _sheet
from ._binner import fitted
from ._layout import Found, Layout
from ._stream import PathLike, are_large, existing, suffix_of
from ._track_file import FRAGMENTS, ReadOptions, TrackFile, format_of

Files: TypeAlias = PathLike | Sequence[PathLike] | pd.DataFrame
_TABLES = (".csv", ".tsv", ".txt", ".tab", ".counts", ".featurecounts")


def table_path(files: Files) -> Path | None:
    """The path, if it is that of one sheet or count table."""
    if not isinstance(files, str | os.PathLike | pd.DataFrame) and len(files) == 1:
        files = files[0]
    if not isinstance(files, str | os.PathLike):
        return None
    path = existing(files)
    is_table = suffix_of(path) in _TABLES and (format_of(path) != FRAGMENTS or _sheet.is_sheet(path))
    return path if is_table else None


@dataclass(frozen=True)
class Plan:
    """Checked files and arguments. Nothing but headers has been read yet."""

    obs: pd.DataFrame
    files: list[TrackFile]
    layout: Layout

    @classmethod
    def of(
        cls,
        files: Files,
        experiment: _sheet.Experiments,
        fragment_length: int | None,
        options: ReadOptions,
        where: dict[str, Any],
    ) -> Plan:
        """``where`` holds the arguments of :meth:`Layout.of`."""
        table = table_path(files)
        if (table is not None or isinstance(files, pd.DataFrame)) and experiment is not None:
            raise ValueError("A sample sheet names the experiments itself. Leave out experiment=.")
        if isinstance(files, pd.DataFrame):
            obs = _sheet.of_table(files, Path(), "The sample sheet")
        elif table is not None:
            obs = _sheet.of_file(table)
        else:
            obs = _sheet.of_paths([files] if isinstance(files, str | os.PathLike) else files, experiment)
        lengths = obs.get("fragment_length", pd.Series(np.nan, obs.index)).fillna(fragment_length or 0)
        if not lengths.between(0, 10**6).all():
            raise ValueError(
                "fragment_length must be from 1 to 1,000,000 bases, not "
                f"{lengths[~lengths.between(0, 10**6)].iloc[0]:g}."
            )
        if lengths.any() or "fragment_length" in obs:
            obs["fragment_length"] = lengths.astype(int)
        columns = zip(obs["path"], lengths, obs["is_control"], strict=True)
        tracks = [TrackFile(Path(path), int(length), options, control) for path, length, control in columns]
        declared = obs.get("signal", [None] * len(obs))
        obs["signal"] = [track.signal if pd.isna(kind) else kind for kind, track in zip(declared, tracks, strict=True)]
        for column in obs.columns[obs.dtypes == "object"]:  # h5ad cannot hold strings with gaps
            obs[column] = obs[column].astype("category") if obs[column].hasnans else obs[column]
        headers = {track.path: track.sizes() for track in tracks}
        return cls(obs, tracks, Layout.of(**where, headers=headers))

    @property
    def known_bins(self) -> int:
        """How many bins there will be at least."""
        layout = self.layout
        sizes = {chrom: size for chrom, size in layout.sizes.items() if layout.wants(chrom)}
        return len(layout.regions or Grid(sizes, layout.bin_size))

    def read(self, folder: Path, allocate: Callable[[tuple[int, int]], Any]) -> tuple[Any, Bins, dict[str, int]]:
        """Bin the files, by way of ``folder``, into a matrix from ``allocate``. Also return its bins and lengths."""
        layout, files = self.layout, self.files
        if layout.regions is None:
            layout.bins(dict.fromkeys(layout.chroms or (), 1))  # refuses too many bins now

        def read_one(i: int) -> tuple[Found, dict[str, Path]]:
            pieces: dict[str, Path] = {}

            def keep(chrom: str, sums: Array) -> None:
                pieces[chrom] = folder / f"{i}-{len(pieces)}.npy"
                np.save(pieces[chrom], sums)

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
        bins = layout.bins(extents)
        values = allocate((len(files), len(bins)))
        self._assemble(values, bins, [pieces for _, pieces in results], extents)
        sizes = zip(bins.chroms, bins.sizes.tolist(), strict=True) if isinstance(bins, Grid) else layout.sizes.items()
        return values, bins, dict(sizes)

    def _assemble(self, values: Any, bins: Bins, pieces: list[dict[str, Path]], extents: dict[str, int]) -> None:
        lacking: dict[str, list[str]] = {}
        for chrom in bins.chroms:
            columns = bins.columns_of(chrom)
            if not len(window := bins.window(columns)):
                continue
            width, masked = window.end - window.start, self.layout.blacklisted(chrom, window.start, window.end)
            for i, file in enumerate(self.files):
                if (piece := pieces[i].get(chrom)) is not None:
                    row = fitted(np.load(piece), len(window))[0] / (width if file.by_base else 1)
                    piece.unlink()
                elif chrom in extents:
                    row = np.full(len(window), np.nan)
                    lacking.setdefault(self.obs.index[i], []).append(chrom)
                else:
                    row = np.zeros(len(window))
                row[masked] = np.nan
                values[i, columns] = row
        for name, absent in lacking.items():
            warn(f"{name!r} has nothing on {listing(absent)}, which other files cover. It is missing (NaN) there.")
