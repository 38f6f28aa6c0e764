"""Counts that featureCounts or deepTools made already."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from .._bins import require_regions
from .._data import DESIGN_SLOT
from .._grouping import unique_names
from .._log import listing
from ._sheet import RECORDED, Experiments, experiments_for
from ._stream import stem_of
from ._tables import find_header, numbers, read_table
from ._track_file import SUFFIXES

_FEATURECOUNTS = ("Geneid", "Chr", "Start", "End", "Strand", "Length")
_DEEPTOOLS = ("chr", "start", "end")


def is_count_table(path: Path) -> bool:
    """Whether the file has either tool's header."""
    return find_header(path, _DEEPTOOLS) is not None


def read_count_table(path: Path, experiment: Experiments, where: Mapping[str, object]) -> AnnData:
    """A row for each column of counts. ``where`` holds the arguments for binning, none of which can apply."""
    if given := [name for name, value in where.items() if value is not None]:
        raise ValueError(f"{path} is a count table, which is taken as it is. Leave out {listing(given)}.")
    by_feature = find_header(path, _FEATURECOUNTS) is not None
    annotation = _FEATURECOUNTS if by_feature else _DEEPTOOLS
    table = read_table(path, annotation, numeric=True)
    samples = table.columns.drop(list(annotation))
    if by_feature:  # --extraAttributes adds columns of text before the counts
        samples = samples[[pd.to_numeric(table[name], errors="coerce").notna().any() for name in samples]]
    if table[list(annotation)].isna().any(axis=None):
        raise ValueError(f"{path} has a row without its {listing(annotation)}, such as a total. Remove that row.")
    if not len(samples):
        raise ValueError(f"{path} has no columns of counts after {annotation[-1]!r}. Check the file.")
    values = np.array([numbers(table, name, path) for name in samples])
    chrom, start, end = _FEATURECOUNTS[1:4] if by_feature else _DEEPTOOLS
    if by_feature and table[chrom].str.contains(";").any():  # genes of several exons have no one interval
        var = pd.DataFrame(index=pd.Index(table["Geneid"].to_numpy()))
    else:
        starts = numbers(table, start, path, whole=True) - by_feature  # featureCounts counts from 1
        regions = pd.DataFrame({"chrom": table[chrom], "start": starts, "end": numbers(table, end, path, whole=True)})
        var = require_regions(regions, str(path)).to_var()
        var.index = pd.Index(table["Geneid"].to_numpy()) if by_feature else var.index
    files = [Path(name.strip("'")) for name in samples]
    names = unique_names(stem_of(file) if file.suffix.lower() in SUFFIXES else str(file) for file in files)
    obs = pd.DataFrame({"experiment": experiments_for(experiment, len(names))}, index=names)
    values = values.astype(np.float32 if np.nanmax(values) < 2**24 else np.float64)
    return AnnData(values, obs=obs, var=var, uns={DESIGN_SLOT: dict(RECORDED)})
