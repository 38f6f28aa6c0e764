"""The list of tracks to read, from paths or from a sample sheet."""

import os
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from ..._data.controls import rows_named
from ..._data.grouping import unique_names
from ..._utils.log import listing
from ..._utils.types import SIGNALS
from .._formats.stream import FRAGMENTS, PathLike, existing, format_of, stem_of
from .._formats.tables import has_columns, numbers, plain_name, read_table

type Files = PathLike | Sequence[PathLike] | pd.DataFrame
type Experiments = str | Sequence[str] | None
RECORDED = {"experiment_key": "experiment"}  # how the rows of a sheet relate, for uns
_TABLES = (".csv", ".tsv", ".txt", ".tab", ".counts", ".featurecounts")
_REQUIRED = ("path", "experiment")
_OPTIONAL = ("name", "control", "signal", "fragment_length", "is_control")
_COLUMN_NAMERS = ("sample", "sample_id", "sampleid", "sample_name")  # in a sheet with neither name nor path
_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False, "": False}
_PLAIN_NUMBER = r"[+-]?(0|[1-9]\d{0,14}|(?=\.\d))(\.\d*)?([eE][+-]\d+)?"  # "007" and the well "1E5" are labels
_NO_CONTROL = ("na", "n/a", "nan", "none", "-")


def table_path(files: Files) -> Path | None:
    """The path, if it is that of one sheet or count table."""
    if not isinstance(files, str | os.PathLike | pd.DataFrame) and len(files) == 1:
        files = files[0]
    if not isinstance(files, str | os.PathLike):
        return None
    format = format_of(path := existing(files))
    return path if format in _TABLES or (format == FRAGMENTS and has_columns(path, _REQUIRED)) else None


def sheet_of(files: Files, experiment: Experiments) -> pd.DataFrame:
    """The checked sheet, from a table, a file or a list of paths."""
    table = table_path(files)
    if (table is not None or isinstance(files, pd.DataFrame)) and experiment is not None:
        raise ValueError("A sample sheet names the experiments itself. Leave out experiment= (--experiment).")
    if isinstance(files, pd.DataFrame):
        return _checked(files, Path(), "The sample sheet")
    if table is not None:
        return _checked(_read(table), table.parent, str(table))
    if not len(paths := [files] if isinstance(files, str | os.PathLike) else files):
        raise ValueError("No files were given.")
    sheet = pd.DataFrame({"path": [*map(str, paths)], "experiment": experiments_for(experiment, len(paths))})
    return _checked(sheet, Path(), "the list of files")


def storable(obs: pd.DataFrame) -> pd.DataFrame:
    """The same table, with categories for strings that have gaps, which h5ad cannot hold."""
    return obs.astype({name: "category" for name in obs.columns[obs.dtypes == "object"] if obs[name].hasnans})


def experiments_for(experiment: Experiments, n_tracks: int) -> list[str]:
    """Each track's experiment. By default all are replicates of one."""
    if experiment is None or isinstance(experiment, str):
        return [experiment or "experiment"] * n_tracks
    if len(experiment) != n_tracks:
        raise ValueError(
            f"experiment has {len(experiment)} labels for {n_tracks} tracks. Give one for all, or one for each."
        )
    return [*map(str, experiment)]


def sheet_of_columns(sheet: PathLike | pd.DataFrame) -> pd.DataFrame:
    """The checked sheet of a count table. Its ``path`` names a column of that table, and need be no file."""
    place = "The sample sheet" if isinstance(sheet, pd.DataFrame) else str(sheet)
    table = (
        sheet.rename(columns=_column_name)
        if isinstance(sheet, pd.DataFrame)
        else _read(existing(sheet), ["experiment"])
    )
    if "path" not in table:
        found = (column for column in table if plain_name(column) in _COLUMN_NAMERS)
        if (key := "name" if "name" in table else next(found, None)) is None:
            raise ValueError(
                f"{place} does not say which column of the table each row is for. Add a column called name or path."
            )
        table = table.assign(path=table[key], name=table[key])
    if table["path"].hasnans:
        raise ValueError(
            f"Row {table['path'].isna().argmax() + 1} of {place} names no column of the table. Fill it in."
        )
    return _checked(table.astype({"path": str}), None, place)


def _read(path: Path, required: Sequence[str] = _REQUIRED) -> pd.DataFrame:
    sheet = read_table(path, required, [*_REQUIRED, *_OPTIONAL])
    sheet = sheet.mask(sheet == "NA")  # as R writes a gap
    for column in sheet.columns.difference([*_REQUIRED, *_OPTIONAL]):
        if sheet[column].str.fullmatch(_PLAIN_NUMBER, na=True).all():
            values = pd.to_numeric(sheet[column])
            is_label = values.nunique() < sheet[column].str.removesuffix(".0").nunique()  # such as 1.1 and 1.10
            sheet[column] = sheet[column] if is_label else values
    return sheet


def _checked(sheet: pd.DataFrame, folder: Path | None, place: str) -> pd.DataFrame:
    """Check a sheet, name its rows, and mark its controls. With a ``folder``, its paths are files in that."""
    sheet = sheet.rename(columns=_column_name).reset_index(drop=True)
    for column in _REQUIRED:
        if column not in sheet or sheet[column].hasnans:
            row = f" in row {sheet[column].isna().argmax() + 1}" if column in sheet else ""
            raise ValueError(f"{place} has no {column}{row}. Every track needs a path and an experiment.")
    paths = [Path(path) if folder is None else existing(folder / Path(path).expanduser()) for path in sheet["path"]]
    names = sheet.pop("name") if "name" in sheet else pd.Series(None, sheet.index, dtype=object)
    if (repeated := names.dropna()[names.dropna().duplicated()]).size:
        raise ValueError(f"{place} uses the name {repeated.iloc[0]!r} twice. Give each track its own.")
    sheet.index = unique_names(
        [stem_of(paths[i]) if pd.isna(name) else str(name) for i, name in enumerate(names)], own=names.notna()
    )
    sheet["experiment"] = sheet["experiment"].astype(str)
    spellings = sheet["experiment"].drop_duplicates()
    if (alike := spellings.str.casefold().duplicated(keep=False)).any():
        raise ValueError(
            f"{place} has the experiments {listing(spellings[alike])}, which differ only in case. Spell them alike, or "
            "rename one."
        )
    if "signal" in sheet:
        sheet["signal"] = sheet["signal"].astype(object).str.lower().str.replace(r"[-_ ]", "", regex=True)
        if unknown := set(sheet["signal"].dropna()) - set(SIGNALS):
            raise ValueError(f"{place} has the signal {listing(unknown)}. Use one of {listing(SIGNALS)}.")
    if "fragment_length" in sheet:
        sheet["fragment_length"] = numbers(sheet, "fragment_length", place, whole=True, complete=False)
    flags = sheet.get("is_control", pd.Series("", sheet.index)).astype(object)
    flags = flags.map(lambda flag: "" if pd.isna(flag) else str(flag).lower().removesuffix(".0"))
    if unknown := set(flags) - set(_TRUTH):
        raise ValueError(f"{place} has {listing(unknown)} under is_control. Use true or false.")
    sheet["is_control"], sheet["path"] = flags.map(_TRUTH).astype(bool), [*map(str, paths)]
    return _with_controls(sheet, folder or Path(), place) if "control" in sheet else sheet


def _column_name(name: object) -> str:
    """Our own columns in their one spelling; others without the slash that h5ad cannot hold."""
    return plain_name(name) if plain_name(name) in (*_REQUIRED, *_OPTIONAL) else str(name).replace("/", "_")


def _with_controls(sheet: pd.DataFrame, folder: Path, place: str) -> pd.DataFrame:
    """Rewrite ``control`` as names of rows. An entry may also be a flag, or a path, which gets a row if it has none."""
    controls: dict[str, list[str]] = {}
    for row, entry in sheet["control"].dropna().astype(str).items():
        if entry.lower() in _NO_CONTROL:
            continue
        if entry.lower() in _TRUTH and entry not in {*sheet.index, *sheet["experiment"]}:
            sheet.loc[row, "is_control"] = _TRUTH[entry.lower()]
            continue
        for name, rows in rows_named(entry, sheet).items():
            path = folder / Path(name).expanduser()
            is_listed = sheet["path"].map(os.path.realpath) == os.path.realpath(path)
            if not (found := [*sheet.index[rows]] or [*sheet.index[is_listed]]):
                if not path.is_file():
                    raise ValueError(
                        f"{place} gives {row!r} the control {name!r}, which is no name or experiment in it, and no "
                        "file."
                    )
                found = [unique_names([*sheet.index, stem_of(path)])[-1]]
                added = pd.DataFrame({"path": str(path), "experiment": found, "is_control": True}, index=found)
                sheet = pd.concat([sheet, added])
                if "fragment_length" in sheet:
                    sheet.loc[found, "fragment_length"] = sheet.loc[row, "fragment_length"]
            sheet.loc[found, "is_control"] = True
            controls.setdefault(row, []).extend(found)
    sheet["control"] = [",".join(controls.get(row, [])) for row in sheet.index]
    return sheet
