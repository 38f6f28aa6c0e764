"""Many files onto one set of bins."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData

from .._bins import Bins, Grid
from .._data import DESIGN_SLOT, binned_anndata
from .._log import listing, warn
from .._memory import require_memory
from .._processes import in_processes
from .._types import Array
from . import _sheet
from ._binner import fitted
from ._count_tables import is_count_table, read_count_table
from ._genome import ChromSizes, ChromStyle, Found, Layout, RegionsLike, sizes_entry
from ._stream import PathLike, existing, suffix_of
from ._track_file import Duplicates, ReadCount, ReadOptions, TrackFile

Files: TypeAlias = PathLike | Sequence[PathLike] | pd.DataFrame
RECORDED = {"experiment_key": "experiment"}
_TABLES = (".csv", ".tsv", ".txt", ".tab", ".counts", ".featurecounts")
_VAR_BYTES = 150  # for a bin's name and coordinates


def read_tracks(
    files: Files,
    *,
    bin_size: int | None = None,
    regions: RegionsLike = None,
    experiment: _sheet.Experiments = None,
    count: ReadCount = "midpoint",
    fragment_length: int | None = None,
    min_mapq: int = 0,
    duplicates: Duplicates = "flagged",
    chroms: str | Sequence[str] | None = None,
    chrom_sizes: ChromSizes = None,
    chrom_style: ChromStyle = None,
    blacklist: RegionsLike = None,
) -> AnnData:
    """Read bigWig, bedGraph, wig, BED, tagAlign, BEDPE and BAM files onto one set of bins.

    Signal becomes each bin's exact mean, where bases without a value count as 0. Reads are counted.

    Parameters
    ----------
    files
        A list of paths; a sample sheet (a CSV or TSV file, or a table) with the columns ``path``,
        ``experiment`` and optionally ``name``, ``control``, ``signal`` and ``fragment_length``; or a count
        table from featureCounts or deepTools, which needs no other argument but ``experiment``.
    bin_size, regions
        The columns: bins of this many bases, or the intervals of a BED file or table.
    experiment
        For files without a sheet, one label or a label for each. By default all are replicates.
    count
        ``"midpoint"`` counts each read or fragment once. ``"overlap"`` counts it in every bin that it
        touches and ``"coverage"`` gives the mean depth; both tie neighbouring bins together.
    fragment_length
        Extend single reads to this length from their 5′ ends; a control's, about them, as MACS does.
        A proper pair always counts as its own fragment.
    min_mapq
        The least mapping quality, for BAM.
    duplicates
        ``"flagged"`` drops the duplicates that a BAM marks; ``"position"`` also drops repeats of a
        position, in any format; ``"keep"`` keeps all.
    chroms
        The chromosomes to read; by default all.
    chrom_sizes
        A chrom.sizes file or a mapping, for formats that carry no lengths. Other contigs are left out.
        Without it, such a chromosome ends with the last record.
    chrom_style
        Rename chromosomes as ``"ucsc"`` (chr1) or ``"ensembl"`` (1) does, for files that differ in this.
    blacklist
        A BED file or table. Bins that overlap it are NaN.

    Returns
    -------
    Tracks × bins in float32, ready for :func:`vss_sc.pp.vss`. ``obs`` has the sheet's columns, ``signal`` and
    ``is_control``. Where one file lacks a chromosome that another has, it is NaN, with a warning.
    """

    def allocate(shape: tuple[int, int]) -> Array:
        _require_room(*shape)
        return np.empty(shape, np.float32)

    where = {
        "bin_size": bin_size,
        "regions": regions,
        "chroms": chroms,
        "chrom_sizes": chrom_sizes,
        "style": chrom_style,
        "blacklist": blacklist,
    }
    if (table := table_path(files)) is not None and is_count_table(table):
        return read_count_table(table, experiment, where)
    plan = Plan.of(files, experiment, fragment_length, ReadOptions(count, min_mapq, duplicates), where)
    _require_room(len(plan.obs), plan.known_bins)
    with tempfile.TemporaryDirectory() as folder:
        values, bins, sizes = plan.read(Path(folder), allocate)
    uns = {DESIGN_SLOT: dict(RECORDED)} | ({"chrom_sizes": sizes_entry(sizes)} if sizes else {})
    return binned_anndata(values, plan.obs, bins, uns)


def _require_room(n_rows: int, n_bins: int) -> None:
    remedy = "Use a larger bin_size or fewer chroms, or the vss-sc command, which streams."
    require_memory(n_bins * (4 * n_rows + _VAR_BYTES), f"A matrix of {n_rows} tracks by {n_bins:,} bins", remedy)


def table_path(files: Files) -> Path | None:
    """The path, if it is that of one sheet or count table."""
    if not isinstance(files, str | os.PathLike | pd.DataFrame) and len(files) == 1:
        files = files[0]
    if not isinstance(files, str | os.PathLike):
        return None
    path = existing(files)
    return (
        path
        if suffix_of(path) in _TABLES and not (suffix_of(path) == ".tsv" and "fragments" in path.name.lower())
        else None
    )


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
        return len(
            layout.regions or Grid({c: size for c, size in layout.sizes.items() if layout.wants(c)}, layout.bin_size)
        )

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

        results = in_processes(
            read_one, len(files), "reading files", worthwhile=sum(f.path.stat().st_size for f in files) > 2**23
        )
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
        sizes = (
            dict(zip(bins.chroms, bins.sizes.tolist(), strict=True)) if isinstance(bins, Grid) else dict(layout.sizes)
        )
        return values, bins, sizes

    def _assemble(self, values: Any, bins: Bins, pieces: list[dict[str, Path]], extents: dict[str, int]) -> None:
        lacking: dict[str, list[str]] = {}
        for chrom in bins.chroms:
            columns = bins.columns_of(chrom)
            if not len(window := bins.window(columns)):
                continue
            width, masked = (window.end - window.start, self.layout.blacklisted(chrom, window.start, window.end))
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
