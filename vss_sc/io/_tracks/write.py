"""Tracks and segmentations to files for genome browsers."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._anndata.find import matrix_of, require_anndata
from ..._anndata.values import stored
from ..._data.bins import Bins, require_regions
from ..._data.data import column_of
from ..._data.design import labels, rows_by
from ..._data.grouping import unique_names
from ..._stats.summaries.columns import mean_of_rows
from ..._utils.annotated import frame
from ..._utils.atomic import making, missing_beside, replacing, replacing_all, require_apart, require_new
from ..._utils.log import listing, warn
from ..._utils.processes import in_processes
from ..._utils.types import Array
from .._formats.bigwig import write_bigwig
from .._formats.chroms import ChromSizes, read_sizes, stored_sizes
from .._formats.intervals import Intervals
from .._formats.stream import PathLike

type Format = Literal["bigwig", "bedgraph"]
type Window = Callable[[Array, slice | Array], Array]
type Writer = Callable[[Mapping[Path, Array], str], None]
_SUFFIX = {"bigwig": ".bw", "bedgraph": ".bedGraph"}
_SIGNS = str.maketrans("\N{MINUS SIGN}\N{EN DASH}⁻⁺", "---+")  # they tell a knockout from its wild type
_BINS_A_BATCH = 2**18
_RESERVED = re.compile(r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\..*)?")  # names that Windows keeps for devices


def write_tracks(
    tracks: AnnData,
    folder: PathLike,
    *,
    key: str | None = "vss",
    format: Format = "bigwig",
    groupby: str | None = None,
    chrom_sizes: ChromSizes = None,
    overwrite: bool = False,
) -> dict[str, Path]:
    """Write a bigWig or bedGraph for each row. If one cannot be written, none are.

    Bins are sorted, runs of one value are merged, and bins that overlap are refused. NaN is left out,
    and listed beside the track in ``<file>.missing.bed``, where :func:`read_tracks` finds it.

    Parameters
    ----------
    tracks
        Tracks after :func:`vss_sc.pp.vss`.
    folder
        Where to write; it is made if need be. Files are named after the rows. A name that has to change
        to be safe never takes that of another row, and a warning lists it.
    key
        The layer to write; ``None`` takes ``X``.
    format
        ``"bigwig"`` or ``"bedgraph"``.
    groupby
        A column of ``obs``. Rows that have the same value in it are averaged into one file.
    chrom_sizes
        The chromosomes' lengths, as a chrom.sizes file or a mapping. By default they are those that the reader found.
        If it found none, each chromosome ends with its last bin.
    overwrite
        Whether existing files may be replaced. Those that the tracks were read from never are.

    Returns
    -------
    The path for each row or group.
    """
    require_anndata(tracks)
    matrix, obs = matrix_of(tracks, None) if key is None else stored(tracks, key), frame(tracks.obs)
    bins = require_regions(frame(tracks.var), "Writing tracks")
    sizes = read_sizes(chrom_sizes) or stored_sizes(tracks.uns)
    if chrom_sizes is not None and (absent := [c for c in bins.chroms if c not in sizes and len(bins.columns_of(c))]):
        raise ValueError(
            f"chrom_sizes lacks {listing(absent)}; it has {listing(sizes)}. Use the sizes of the bins' assembly."
        )
    write = partial(write_all, window=matrix.window, bins=bins, sizes=sizes, forkable=matrix.in_memory)
    return write_folder(write, obs, Path(folder), format, groupby, overwrite=overwrite)


def write_folder(
    write: Writer, obs: pd.DataFrame, folder: Path, format: str, groupby: str | None, *, overwrite: bool
) -> dict[str, Path]:
    """Name a file for each row or group, and have ``write`` fill them, all or none."""
    groups = output_rows(obs, groupby, "groupby")
    paths = output_paths(groups, folder, format)
    require_free(paths.values(), obs, overwrite=overwrite)
    with making(folder), replacing_all([*paths.values()], overwrite=overwrite) as drafts:
        write(dict(zip(drafts, groups.values(), strict=True)), format)
    return paths


def require_free(paths: Collection[Path], obs: pd.DataFrame, *, overwrite: bool) -> None:
    """Refuse to replace the files that tracks were read from, or any file unasked."""
    require_apart(paths, [Path(path) for path in obs.get("path", []) if isinstance(path, str) and Path(path).is_file()])
    require_new(paths, overwrite=overwrite)


def output_rows(obs: pd.DataFrame, groupby: str | None, argument: str) -> dict[str, Array]:
    """The rows behind each file."""
    if groupby is not None:
        return rows_by(labels(obs, groupby, argument))
    names = obs.index if obs.index.is_unique else unique_names(obs.index)
    _report_changes(obs.index, names)
    return {name: np.array([i]) for i, name in enumerate(names)}


def output_paths(names: Collection[str], folder: Path, format: str) -> dict[str, Path]:
    """A safe, distinct path for each name. A name that is safe as it is has the first right to its file."""
    if format not in _SUFFIX:
        raise ValueError(f"format must be 'bigwig' or 'bedgraph', not {format!r}.")
    stems = unique_names(map(safe_stem, names), own=[safe_stem(name) == name for name in names])
    _report_changes(names, stems)
    return {name: folder / f"{stem}{_SUFFIX[format]}" for name, stem in zip(names, stems, strict=True)}


def safe_stem(name: str) -> str:
    """A name that any file system takes."""
    stem = re.sub(r"[^\w.+-]+", "_", name.translate(_SIGNS)).strip("._")
    stem = stem.encode()[:150].decode(errors="ignore") or "track"
    return f"_{stem}" if stem.startswith("-") or _RESERVED.fullmatch(stem) else stem


def _report_changes(names: Iterable[str], stems: Iterable[str]) -> None:
    if changes := [f"{name!r} as {stem!r}" for name, stem in zip(names, stems, strict=True) if name != stem]:
        warn(f"File names must be safe and distinct, so these tracks are written under others: {', '.join(changes)}.")


def write_all(
    files: Mapping[Path, Array], format: str, window: Window, bins: Bins, sizes: Mapping[str, int], *, forkable: bool
) -> None:
    """Write to each path the mean of ``window(rows, columns)`` over its rows."""
    sizes, paths, members = _checked_sizes(bins, sizes), [*files], [*files.values()]

    def write_one(i: int) -> None:
        gaps: list[Intervals] = []
        batches = _runs(bins, sizes, lambda at: mean_of_rows(window(members[i], at)).astype(np.float32), gaps)
        if format == "bigwig":
            write_bigwig(paths[i], sizes, batches)
        else:
            _write_text(paths[i], batches)
        if gaps:
            _write_text(
                missing_beside(paths[i]), (gap._replace(value=np.full(len(gap.end), "missing")) for gap in gaps)
            )

    in_processes(write_one, len(paths), "writing files", worthwhile=forkable and len(paths) * len(bins) > 10**6)


def write_segmentation(tracks: AnnData, path: PathLike, *, key: str = "state", overwrite: bool = False) -> None:
    """Write the states of :func:`vss_sc.tl.segment`, in ``var[key]``, as a BED file of named segments."""
    var = frame(tracks.var)
    bins = require_regions(var, "Writing a segmentation")
    state = column_of(var, key, "var", "key").astype("category").array
    require_free([Path(path)], frame(tracks.obs), overwrite=overwrite)
    code = np.where(state.codes < 0, np.nan, state.codes)
    names = np.array([re.sub(r'[\s"]+', "_", str(name)) for name in state.categories])
    batches = _runs(bins, _checked_sizes(bins, {}), lambda columns: code[columns])
    with replacing(path, overwrite=overwrite) as draft:
        _write_text(draft, (batch._replace(value=names[batch.value.astype(np.intp)]) for batch in batches))


def _checked_sizes(bins: Bins, known: Mapping[str, int]) -> dict[str, int]:
    """The length of each chromosome that has bins, in the order that bigWig wants."""
    sizes = {}
    for chrom in sorted(bins.chroms):
        if not len(window := bins.window(bins.columns_of(chrom))):
            continue
        if re.search(r'[\s"]', chrom) or window.start[0] < 0 or (window.end <= window.start).any():
            raise ValueError(
                f"The bins on {chrom!r} cannot be written: names need to be without spaces or quotes, and 0 ≤ start < "
                "end."
            )
        if (overlap := window.start[1:] < window.end[:-1]).any():
            raise ValueError(
                f"Bins overlap at {chrom}:{window.start[1:][overlap][0]:,}, but a track has one value a base. Merge or "
                "drop those regions."
            )
        sizes[chrom] = int(known.get(chrom, window.end[-1]))
        if window.end[-1] > sizes[chrom]:
            raise ValueError(
                f"The bins reach {chrom}:{window.end[-1]:,}, past its length of {sizes[chrom]:,}. Use the sizes of "
                "their assembly."
            )
    return sizes


def _runs(
    bins: Bins, chroms: Iterable[str], values_at: Callable[[slice | Array], Array], gaps: list[Intervals] | None = None
) -> Iterator[Intervals]:
    """Sorted intervals, with abutting bins of one value merged. Those of NaN go to ``gaps`` instead."""
    for chrom in chroms:
        parts, held = batches_of(bins.columns_of(chrom)), None
        for part in parts:
            window = bins.window(part)
            start, end, value = window.start, window.end, values_at(part)
            if np.isinf(value).any():
                raise ValueError(f"A track is infinite on {chrom}. Replace such values by NaN.")
            if held is not None:  # the last run may go on into this batch
                start, end, value = (
                    np.append(old, new) for old, new in zip(held[1:], (start, end, value), strict=True)
                )
            differs = (value[1:] != value[:-1]) & ~(np.isnan(value[1:]) & np.isnan(value[:-1]))
            first = np.flatnonzero(np.append(True, differs | (start[1:] != end[:-1])))
            runs = Intervals(chrom, start[first], end[np.append(first[1:], len(end)) - 1], value[first])
            is_last = np.arange(len(first)) == len(first) - 1
            held = runs.where(is_last)
            is_missing, is_complete = np.isnan(runs.value), ~is_last | (part is parts[-1])
            if gaps is not None and (is_missing & is_complete).any():
                gaps.append(runs.where(is_missing & is_complete))
            yield runs.where(~is_missing & is_complete)


def batches_of(columns: slice | Array) -> list[slice] | list[Array]:
    """Some columns, in parts that are small enough to hold."""
    if isinstance(columns, slice):
        starts = range(columns.start, columns.stop, _BINS_A_BATCH)
        return [slice(start, min(start + _BINS_A_BATCH, columns.stop)) for start in starts]
    return np.array_split(columns, -(-len(columns) // _BINS_A_BATCH)) if len(columns) else []


def _write_text(path: Path, batches: Iterable[Intervals]) -> None:
    import pyarrow as pa
    from pyarrow import csv

    options = csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")
    with path.open("wb") as file:
        for chrom, start, end, value in batches:
            table = pa.table({"chrom": pa.repeat(chrom, len(start)), "start": start, "end": end, "value": value})
            csv.write_csv(table, file, options)
