"""Counts that featureCounts or deepTools made already."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._bins import require_regions
from .._data import DESIGN_SLOT
from .._grouping import unique_names
from .._log import listing
from ._sheet import RECORDED, Experiments, experiments_for
from ._stream import chunks, decoded, stem_of
from ._tables import UNNAMED, find_header, numbers, plain_name, read_table
from ._track_file import SUFFIXES

_PLACE = ("chr", "start", "end")
_OF_FEATURECOUNTS = ("Geneid", "Strand", "Length")
_NOT_SAMPLES = {"level", "score", "width", "length", "strand"}
_EXTRA_ATTRIBUTES = re.compile(r'--extraAttributes"? "?([^"\s]+)')  # in the command that heads the file


def is_count_table(path: Path) -> bool:
    """Whether the file has either tool's header."""
    return find_header(path, _PLACE) is not None


def read_count_table(path: Path, experiment: Experiments, where: Mapping[str, object]) -> AnnData:
    """A row for each column of counts. ``where`` holds the arguments for binning, none of which can apply."""
    if given := [name for name, value in where.items() if value is not None]:
        raise ValueError(f"{path} is a count table, which is taken as it is. Leave out {listing(given)}.")
    by_feature = find_header(path, (*_PLACE, "Geneid")) is not None
    annotation = ["Geneid", *_PLACE] if by_feature else [*_PLACE]
    table = read_table(path, annotation, _OF_FEATURECOUNTS, numeric=True)
    if table[annotation].isna().any(axis=None):
        raise ValueError(f"{path} has a row without its {listing(annotation)}, such as a total. Remove that row.")
    samples = _samples(table, [*_PLACE, *(_OF_FEATURECOUNTS if by_feature else ())], path)
    values = np.array([numbers(table, name, path) for name in samples])
    if len(values) > 2 and values[-1].any() and np.array_equal(values[-1], values[:-1].sum(axis=0)):
        raise ValueError(f"The column {samples[-1]!r} of {path} is the sum of the others, not a sample. Remove it.")
    if by_feature and table["chr"].str.contains(";").any():  # genes of several exons have no one interval
        var = pd.DataFrame(index=pd.Index(table["Geneid"].to_numpy()))
    else:
        starts = numbers(table, "start", path, whole=True) - by_feature  # featureCounts counts from 1
        regions = pd.DataFrame({"chrom": table["chr"], "start": starts, "end": numbers(table, "end", path, whole=True)})
        var = require_regions(regions, str(path)).to_var()
        var.index = pd.Index(table["Geneid"].to_numpy()) if by_feature else var.index
    files = [Path(name.strip("'")) for name in samples]
    names = unique_names(stem_of(file) if file.suffix.lower() in SUFFIXES else str(file) for file in files)
    obs = pd.DataFrame({"experiment": experiments_for(experiment, len(names))}, index=names)
    values = values.astype(np.float32 if np.nanmax(values) < 2**24 else np.float64)
    return AnnData(values, obs=obs, var=var, uns={DESIGN_SLOT: dict(RECORDED)})


def _samples(table: pd.DataFrame, annotation: list[str], path: Path) -> list[str]:
    """The columns of counts: not row numbers, nor remarks, nor what featureCounts' ``--extraAttributes`` added."""
    attributes = _EXTRA_ATTRIBUTES.search(decoded(next(chunks(path)).partition(b"\n")[0], path))
    known = [*annotation, *(attributes[1].split(",") if attributes else ())]
    others = [name for name in table.columns if name not in known and not name.startswith(UNNAMED)]
    if not (samples := [name for name in others if not _holds_words(table[name])]):
        raise ValueError(f"{path} has no columns of counts. Check the file.")
    before = [name for name in table.columns[: list(table.columns).index("chr")] if name in samples]
    doubtful = [name for name in samples if plain_name(name) in _NOT_SAMPLES]
    if doubtful := doubtful or (before if before != samples else []):
        raise ValueError(
            f"{path} has numbers under {listing(doubtful)}, which may not be counts. Remove such columns, or give "
            "them a sample's name and put them beside the other samples."
        )
    return samples


def _holds_words(column: "pd.Series[Any]") -> bool:
    if pd.api.types.is_numeric_dtype(column):
        return False
    is_number = column.dropna().head(1000).str.fullmatch(r"(?i)-?\d[\d.,' e+-]*|nan?")
    return bool(column.eq("NA").all()) or not is_number.mean() > 0.5
