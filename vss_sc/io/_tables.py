"""Tables with a header, as people save them: any of three separators, any letter case, a title above, blank rows."""

import csv
import io
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from .._log import listing
from ._stream import chunks, decoded

_SEPARATORS = "\t,;"
_MOST_LINES_ABOVE = 50


def plain_name(name: object) -> str:
    """A column's name, whatever its case, quotes and spaces."""
    return "_".join(str(name).strip().strip("#'\"").lower().replace("-", " ").split())


def find_header(path: Path, required: Collection[str]) -> tuple[int, str] | None:
    """The first line that names all the ``required`` columns, and its separator."""
    lines = decoded(next(chunks(path), b""), path).split("\n", _MOST_LINES_ABOVE)[:_MOST_LINES_ABOVE]
    for number, line in enumerate(lines):
        for separator in sorted(_SEPARATORS, key=line.count, reverse=True):
            if {*map(plain_name, required)} <= {plain_name(field) for field in line.split(separator)}:
                return number, separator
    return None


def read_table(
    path: Path, required: Sequence[str], optional: Sequence[str] = (), *, numeric: bool = False
) -> pd.DataFrame:
    """Read a table. Known columns take the spelling given here. Values are strings, unless most are ``numeric``."""
    if (header := find_header(path, required)) is None:
        raise ValueError(
            f"{path} has no header with the columns {listing(required)}. Add one, with tabs, commas or semicolons "
            "between the names."
        )
    text = "".join(decoded(chunk, path) for chunk in chunks(path)).split("\n", header[0])[-1]
    known = {plain_name(name): name for name in (*required, *optional)}
    fields = next(csv.reader([text[: text.index("\n")]], delimiter=header[1], skipinitialspace=True))
    names = [known.get(plain_name(field), field.strip()) for field in fields]
    names = [name or f"Unnamed: {i}" for i, name in enumerate(names)]
    if repeated := {name for name in names if names.count(name) > 1}:
        raise ValueError(f"{path} has several columns named {listing(repeated)}. Rename or remove the extra ones.")
    types: Any = dict.fromkeys(required, str) if numeric else str
    try:
        # The header is read as a row, or pandas would drop the extra fields of a longer line without a word.
        pd.read_csv(io.StringIO(text), sep=header[1], header=None, dtype=str, nrows=2, skipinitialspace=True)
        table = pd.read_csv(
            io.StringIO(text),
            sep=header[1],
            header=0,
            names=names,
            dtype=types,
            skipinitialspace=True,
            keep_default_na=False,
            na_values=[""],
            low_memory=False,
        )
    except pd.errors.ParserError as error:
        raise ValueError(
            f"{path} has a malformed row below its header ({str(error).strip()}). Quote values that contain "
            f"{header[1]!r}."
        ) from error
    for name in table.columns[[not pd.api.types.is_numeric_dtype(dtype) for dtype in table.dtypes]]:
        stripped = table[name].str.strip()
        table[name] = stripped.where(stripped != "")
    unnamed = [name for name in table.columns if name.startswith("Unnamed: ") and table[name].isna().all()]
    table = table.drop(columns=unnamed).dropna(how="all")
    table = table[~table.iloc[:, 0].astype(str).str.startswith("#") | table.iloc[:, 1:].notna().any(axis=1)]
    if table.empty:
        raise ValueError(f"{path} has a header but no rows. Add them.")
    return table.reset_index(drop=True)


def numbers(
    table: pd.DataFrame, column: str, place: object, *, whole: bool = False, complete: bool = True
) -> "pd.Series[Any]":
    """A column as numbers."""
    values = pd.to_numeric(table[column], errors="coerce")
    bad = values.isna() & ((table[column].notna() & table[column].ne("NA")) | complete)
    if whole:
        bad |= values.fillna(0) % 1 != 0
    elif bad.any():
        # deepTools writes "nan" for no signal.
        bad &= table[column].astype(str).str.lower().ne("nan") | table[column].isna()
    if bad.any():
        kind = "whole numbers" if whole else "numbers, with a point for decimals"
        raise ValueError(
            f"{place} has {table[column][bad].iloc[0]!r} in row {bad.argmax() + 1} of the column {column!r}, which "
            f"must hold {kind}."
        )
    return values
