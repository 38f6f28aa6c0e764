"""Counts that featureCounts or deepTools made already."""

from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from .._bins import require_regions
from .._data import DESIGN_SLOT
from .._grouping import unique_names
from ._sheet import Experiments, experiments_for
from ._stream import stem_of
from ._tables import find_header, numbers, read_table
from ._track_file import SUFFIXES

_FEATURECOUNTS = ("Geneid", "Chr", "Start", "End", "Strand", "Length")
_DEEPTOOLS = ("chr", "start", "end")


def is_count_table(path: Path) -> bool:
    """Whether the file has either tool's header."""
    return find_header(path, _DEEPTOOLS) is not None


def read_count_table(path: Path, experiment: Experiments) -> AnnData:
    """A row for each column of counts."""
    by_feature = find_header(path, _FEATURECOUNTS) is not None
    annotation = _FEATURECOUNTS if by_feature else _DEEPTOOLS
    table = read_table(path, annotation, numeric=True)
    if not len(samples := table.columns.drop(list(annotation))):
        raise ValueError(f"{path} has no columns of counts after {annotation[-1]!r}. Check the file.")
    values = np.array([numbers(table, name, path) for name in samples])
    chrom, start, end = _FEATURECOUNTS[1:4] if by_feature else _DEEPTOOLS
    if by_feature and table[chrom].str.contains(";").any():  # genes of several exons have no one interval
        var = pd.DataFrame(index=pd.Index(table["Geneid"].to_numpy()))
    else:
        edges = (
            numbers(table, start, path, whole=True) - by_feature,
            numbers(table, end, path, whole=True),
        )  # featureCounts counts from 1
        var = require_regions(
            pd.DataFrame({"chrom": table[chrom], "start": edges[0], "end": edges[1]}), str(path)
        ).to_var()
        var.index = pd.Index(table["Geneid"].to_numpy()) if by_feature else var.index
    files = [Path(name.strip("'")) for name in samples]
    names = unique_names(stem_of(file) if file.suffix.lower() in SUFFIXES else str(file) for file in files)
    obs = pd.DataFrame({"experiment": experiments_for(experiment, len(names))}, index=names)
    return AnnData(
        values.astype(np.float32 if np.nanmax(values) < 2**24 else np.float64),
        obs=obs,
        var=var,
        uns={DESIGN_SLOT: {"experiment_key": "experiment"}},
    )
