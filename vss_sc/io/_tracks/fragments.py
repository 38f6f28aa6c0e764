"""10x fragments files, streamed straight to pseudo-bulk rows."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._data.bins import Bins
from ..._data.data import DESIGN_SLOT, binned_anndata, column_of
from ..._data.grouping import Grouping, group_cells, unique_names, with_depth
from ..._utils.annotated import frame
from ..._utils.log import info, listing, progress, warn
from ..._utils.memory import require_memory
from ..._utils.processes import in_processes
from ..._utils.types import Array, Seed
from .._formats import bed
from .._formats.chroms import ChromSizes, ChromStyle, sizes_entry
from .._formats.intervals import Intervals
from .._formats.stream import PathLike, are_large, existing, stem_of
from .._formats.tables import read_table
from .barcodes import BarcodeMatcher
from .binner import Binner, fitted
from .layout import Found, Layout, RegionsLike, overlapping


class _Sample(NamedTuple):
    """A file, the rows that it adds to, and its cells (if it has several rows) with their places among those."""

    path: Path
    rows: Array
    barcodes: Array | None
    place: Array


def read_fragments(
    files: PathLike | Sequence[PathLike] | Mapping[str, PathLike],
    cells: AnnData | pd.DataFrame | PathLike | None = None,
    groupby: str | Sequence[str] | None = None,
    *,
    sample_key: str | None = None,
    barcode_key: str | None = None,
    bin_size: int | None = None,
    regions: RegionsLike = None,
    count: Literal["fragments", "insertions"] = "fragments",
    min_cells: int = 10,
    chroms: str | Sequence[str] | None = None,
    chrom_sizes: ChromSizes = None,
    chrom_style: ChromStyle = None,
    blacklist: RegionsLike = None,
    rng: Seed = 0,
) -> AnnData:
    """Sum scATAC fragments into pseudo-bulk tracks, without building a matrix of cells.

    Parameters
    ----------
    files
        A fragments file, or a mapping from each sample to its file. In a list, files are matched to
        samples by their names or folders. Without ``cells``, each file is one group, and a mapping names them.
    cells
        The cells and their labels: an AnnData, a table, or a CSV or TSV file. Barcodes may carry a prefix
        or suffix, as in ``Sample#AAAC-1``. The share that was found is logged, and warned of if under 90%.
    groupby, sample_key, min_cells, rng
        As for :func:`vss_sc.pp.pseudobulk`.
    barcode_key
        The column with the barcodes. By default it is the one named ``barcode``. Without that, it is the table's index,
        or the file's first column.
    count
        ``"fragments"`` counts each once, at its midpoint. ``"insertions"`` counts both its ends.
    bin_size, regions, chroms, chrom_sizes, chrom_style, blacklist
        As for :func:`read_tracks`.

    Returns
    -------
    A row for each group in each sample, as from :func:`vss_sc.pp.pseudobulk`.
    """
    if count not in ("fragments", "insertions"):
        raise ValueError(f"count must be 'fragments' or 'insertions', not {count!r}.")
    layout = Layout.of(bin_size, regions, chroms, chrom_sizes, chrom_style, blacklist, {})
    paths = _named(files)
    if cells is None:
        if groupby is not None:
            raise ValueError(
                "groupby needs cells=, the table that has that column. Leave both out for files that are split by "
                "group."
            )
        obs = pd.DataFrame({"group": [*paths], "signal": "counts"}, index=pd.Index([*paths]))
        recorded = {"experiment_key": "group", "shared": True}
        samples = [_Sample(path, np.array([i]), None, np.zeros(1, np.intp)) for i, path in enumerate(paths.values())]
    else:
        table, barcodes, sample_key = _cells(cells, groupby, sample_key, barcode_key, len(paths))
        grouping = group_cells(table, groupby or [], sample_key, min_cells, rng)
        obs, recorded = grouping.obs, grouping.recorded
        samples = _samples(paths, table, barcodes, sample_key, grouping, named=isinstance(files, Mapping))

    def read_one(i: int) -> tuple[Binner, Array]:
        return _read(samples[i], layout, "midpoint" if count == "fragments" else "insertions")

    results = in_processes(read_one, len(samples), "reading files", worthwhile=are_large(paths.values()))
    pairs = [*zip(samples, results, strict=True)]
    extents = layout.joined([(sample.path, Found(binner.extents, binner.seen)) for sample, (binner, _) in pairs])
    for sample, (_, matched) in pairs:
        if sample.barcodes is not None:
            report = warn if matched.mean() < 0.9 else info
            report(f"{matched.mean():.1%} of {len(matched):,} cells were found in {sample.path}.")
    bins = layout.bins(extents)
    values, obs = _assemble([(sample.rows, binner) for sample, (binner, _) in pairs], obs, bins, layout)
    return binned_anndata(values, obs, bins, {DESIGN_SLOT: recorded, **sizes_entry(layout.sizes)})


def _assemble(
    parts: list[tuple[Array, Binner]], obs: pd.DataFrame, bins: Bins, layout: Layout
) -> tuple[Array, pd.DataFrame]:
    """Add each file's sums to its rows. Blacklisted bins are NaN, and count towards no depth."""
    what = f"A matrix of {len(obs)} groups by {len(bins):,} bins"
    require_memory(4 * len(obs) * len(bins), what, "Use a larger bin_size.")
    values, masked = np.zeros((len(obs), len(bins)), np.float32), np.zeros(len(bins), bool)
    for chrom in bins.chroms:
        window = bins.window(columns := bins.columns_of(chrom))
        masked[columns] = overlapping(layout.blacklist, chrom, window)
        for rows, binner in parts:
            if chrom in binner.sums:
                for row, sums in zip(rows, fitted(binner.sums.pop(chrom), len(window)), strict=True):
                    values[row, columns] += sums
    values[:, masked] = 0
    values, obs = with_depth(values, obs)
    values[:, masked] = np.nan
    return values, obs


def _read(sample: _Sample, layout: Layout, count: Literal["midpoint", "insertions"]) -> tuple[Binner, Array]:
    binner, matched = Binner(layout, np.int32, len(sample.rows)), np.zeros(len(sample.place), bool)
    example = ["nothing"]

    def fragments() -> Iterator[Intervals]:
        if sample.barcodes is None:
            yield from progress(bed.read_spans(sample.path), sample.path.name)
            return
        matcher = BarcodeMatcher(sample.barcodes)
        for table in progress(bed.tables(sample.path, {3: "label"}), sample.path.name):
            if 3 not in table:
                raise ValueError(
                    f"{sample.path} has no barcodes in a fourth column. If it holds one group, leave out cells and "
                    "groupby."
                )
            cell, example[0] = matcher(table[3].dictionary), table[3].dictionary[0].as_py()
            matched[cell[cell >= 0]] = True
            row = np.append(sample.place, -1)[cell][table[3].indices.to_numpy()]
            yield from bed.intervals_of(sample.path, table, row, row >= 0)

    for batch in binner.wanted(fragments(), sample.path, is_signal=False):
        binner.add_reads(batch, count, batch.value)
    if sample.barcodes is not None and not matched.any():
        raise ValueError(
            f"No barcode in {sample.path} (such as {example[0]!r}) matches a cell (such as {sample.barcodes[0]!r}). "
            "Check barcode_key (--barcode-key), and that each sample has its own file."
        )
    return binner, matched


def _named(files: PathLike | Sequence[PathLike] | Mapping[str, PathLike]) -> dict[str, Path]:
    if isinstance(files, Mapping):
        return {str(name): existing(path) for name, path in files.items()}
    paths = [*map(existing, [files] if isinstance(files, str | os.PathLike) else files)]
    stems = (re.sub(r"(?i)[._-]?(atac[._-])?fragments$", "", stem_of(path)) for path in paths)
    # Cell Ranger calls every file fragments.tsv.gz, in <sample>/outs.
    folders = (path.resolve().parents[path.parent.name == "outs"].name for path in paths)
    names = unique_names(stem or folder for stem, folder in zip(stems, folders, strict=True))
    return dict(zip(names, paths, strict=True))


def _cells(
    cells: AnnData | pd.DataFrame | PathLike,
    groupby: str | Sequence[str] | None,
    sample_key: str | None,
    barcode_key: str | None,
    n_files: int,
) -> tuple[pd.DataFrame, Array, str | None]:
    """The table, its barcodes, and the column of samples, which ArchR's ``Sample#`` prefixes can stand for."""
    if groupby is None:
        raise ValueError("Pass groupby=, the column of cells with the groups to sum, such as the cell type.")
    if isinstance(cells, AnnData | pd.DataFrame):
        table = frame(cells.obs) if isinstance(cells, AnnData) else cells
    else:
        required = [*([groupby] if isinstance(groupby, str) else groupby), *filter(None, (sample_key, barcode_key))]
        table = read_table(existing(cells), required, ["barcode"])
        table = table.set_index(table.columns[0], drop=False)
        table = table.replace(dict.fromkeys(required, "NA"), np.nan)  # as R writes no label
    barcode_key = barcode_key or next((name for name in table if str(name).lower() == "barcode"), None)
    names = table.index if barcode_key is None else column_of(table, barcode_key, "obs", "barcode_key").array
    barcodes = pd.Series(names).astype(str)
    if sample_key is None and n_files > 1:
        if not barcodes.str.contains("#").all():
            raise ValueError(
                "With several files, pass sample_key= (--sample-key), the column that says which file each cell is in."
            )
        table, sample_key = table.assign(sample=barcodes.str.rpartition("#")[0].array), "sample"
    return table, barcodes.to_numpy(object), sample_key


def _samples(
    paths: dict[str, Path],
    table: pd.DataFrame,
    barcodes: Array,
    sample_key: str | None,
    grouping: Grouping,
    *,
    named: bool,
) -> list[_Sample]:
    members = dict.fromkeys(paths, np.ones(len(table), bool))
    if sample_key is not None and (named or len(paths) > 1):
        label = table[sample_key].astype(str).to_numpy()
        members = {name: label == name for name in paths}
        if unknown := [name for name in paths if name not in label]:
            raise ValueError(
                f"No cell has the sample {listing(unknown)}; there are {listing(pd.unique(label))}. Pass files as "
                "{sample: path}, or name their samples with --samples."
            )
        if without := sorted(set(label[grouping.row >= 0]) - set(paths)):
            raise ValueError(f"The samples {listing(without)} have no file. Add theirs, or drop their cells.")
    samples = []
    for name, member in members.items():
        row = grouping.row[member]
        rows = np.unique(row[row >= 0])
        samples.append(_Sample(paths[name], rows, barcodes[member], np.where(row >= 0, np.searchsorted(rows, row), -1)))
    return samples
