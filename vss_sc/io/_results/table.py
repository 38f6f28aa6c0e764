"""Stabilized values as one table, with a row for each gene, peak or bin."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._anndata.find import matrix_of, require_anndata
from ..._anndata.values import stored
from ..._data.data import Data
from ..._data.design import labels, rows_by
from ..._data.grouping import unique_names
from ..._stats.summaries.columns import mean_of_rows
from ..._utils.annotated import frame
from ..._utils.atomic import replacing
from ..._utils.types import Array
from .._formats.stream import PathLike
from .._tracks.write import Window, require_free
from .text import write_tsv

_VALUES_A_BATCH = 2**21


def write_table(
    tracks: AnnData, path: PathLike, *, key: str | None = "vss", groupby: str | None = None, overwrite: bool = False
) -> None:
    """Write a tab-separated table with a row for each gene, peak or bin, and a column for each sample.

    The first column is ``name``. Then come ``chrom``, ``start`` and ``end`` as in a BED file, if they are known.

    Parameters
    ----------
    tracks
        Tracks, or a table of peaks or genes, after :func:`vss_sc.pp.vss`.
    path
        The file to write.
    key, groupby, overwrite
        As for :func:`write_tracks`.
    """
    require_anndata(tracks)
    matrix = matrix_of(tracks, None) if key is None else stored(tracks, key)
    data = Data(matrix, frame(tracks.obs), frame(tracks.var), "tracks")
    write_table_of(data, matrix.window, Path(path), groupby, overwrite=overwrite)


def write_table_of(data: Data, window: Window, path: Path, groupby: str | None, *, overwrite: bool) -> None:
    """Write ``window(rows, columns)``, whole or not at all."""
    groups = table_columns(data.obs, groupby, "groupby")
    require_free([path], data.obs, overwrite=overwrite)
    with replacing(path, overwrite=overwrite) as draft:
        write_values(draft, data, window, groups)


def table_columns(obs: pd.DataFrame, groupby: str | None, argument: str) -> dict[str, Array]:
    """The rows behind each column of the table."""
    if groupby is not None:
        return rows_by(labels(obs, groupby, argument))
    names = obs.index if obs.index.is_unique else unique_names(obs.index)
    return {name: np.array([i]) for i, name in enumerate(names)}


def write_values(path: Path, data: Data, window: Window, groups: Mapping[str, Array]) -> None:
    """Write the mean of each group's rows."""
    n_rows, n_columns = data.matrix.shape
    step = max(_VALUES_A_BATCH // max(n_rows, 16), 1)

    def parts() -> Iterator[pd.DataFrame]:
        for start in range(0, n_columns, step):
            columns = slice(start, min(start + step, n_columns))
            values = window(np.arange(n_rows), columns)
            means = {name: mean_of_rows(values[rows]).astype(np.float32) for name, rows in groups.items()}
            yield pd.concat([described(data, columns), pd.DataFrame(means)], axis=1)

    write_tsv(path, parts())


def described(data: Data, columns: slice) -> pd.DataFrame:
    """The ``name`` of some columns, and their coordinates if they have any."""
    table = pd.DataFrame(index=data.names[columns]) if data.bins is None else data.bins.window(columns).to_var()
    table.insert(0, "name", table.index if data.var is None else data.names[columns])
    return table.reset_index(drop=True)
