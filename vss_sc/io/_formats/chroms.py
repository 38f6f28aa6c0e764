"""Chromosomes: their names and their lengths."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np

from . import bed
from .header import fields_of, find_start
from .intervals import MOST_BASES
from .stream import PathLike, decoded, existing

type ChromSizes = Mapping[str, int] | PathLike | None
type ChromStyle = Literal["ucsc", "ensembl"] | None
_NUMBERED = re.compile(r"(?:chr)?(\d+|[XYZW]|[IVX]+|\d[LR]|MT?)", re.IGNORECASE)


def natural(chrom: str) -> list[Any]:
    """A sort key that puts chr2 before chr10."""
    return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", chrom)]


def styled(chrom: str, style: ChromStyle) -> str:
    """A chromosome's name as ``chr1`` and ``chrM``, or as ``1`` and ``MT``. Other contigs keep theirs."""
    if style is None or (match := _NUMBERED.fullmatch(chrom)) is None:
        return chrom
    name = match[1].upper()
    if name in ("M", "MT"):
        return "chrM" if style == "ucsc" else "MT"
    return f"chr{name}" if style == "ucsc" else name


def require_one_style(names: Mapping[str, Iterable[str]]) -> None:
    """Refuse sources, given by their descriptions, that spell one chromosome in two ways."""
    spelling: dict[str, tuple[str, str]] = {}
    for source, chroms in names.items():
        for chrom in chroms:
            other, where = spelling.setdefault(styled(chrom, "ucsc"), (chrom, source))
            if other != chrom:
                raise ValueError(
                    f"{where} has {other!r} where {source} has {chrom!r}. If they are one assembly, "
                    "pass chrom_style='ucsc' or 'ensembl' (--chrom-style)."
                )


def past_the_end(place: object, chrom: str, position: int, size: int) -> ValueError:
    """The error for a coordinate that its chromosome does not have."""
    return ValueError(
        f"{place} reaches {chrom}:{position:,}, but {chrom} is {size:,} bp long. Check that the assemblies match."
    )


def read_sizes(chrom_sizes: ChromSizes) -> dict[str, int]:
    """Lengths from a mapping, or from a chrom.sizes or .fai file."""
    if chrom_sizes is None:
        return {}
    if hasattr(chrom_sizes, "items"):
        pairs, place = [(str(name), str(size).removesuffix(".0")) for name, size in chrom_sizes.items()], "chrom_sizes"
    else:
        pairs, place = _size_lines(existing(chrom_sizes)), str(chrom_sizes)
    if not pairs or len(dict(pairs)) < len(set(pairs)):
        raise ValueError(f"{place} must give each chromosome one length, as in the line 'chr1 248956422'.")
    for name, size in pairs:
        if not size.isdecimal() or not 0 < int(size[:12]) <= MOST_BASES:
            raise ValueError(
                f"{place} gives {name!r} the length {size!r}. Each chromosome needs a whole number from 1 to "
                f"{MOST_BASES:,}."
            )
    return {name: int(size) for name, size in pairs}


def _size_lines(path: Path) -> list[tuple[str, str]]:
    def pair(fields: list[str]) -> tuple[str, str]:
        name, *rest = fields
        has_more = len(rest) > 3 or "/" in "".join(rest[1:])  # as a .fai file has, and UCSC's chromInfo
        return name, rest[0] if has_more else " ".join(rest).strip()

    def is_record(fields: list[str]) -> bool:
        name, size = pair(fields)
        return (size[:1].isdigit() and " " not in name) or _NUMBERED.fullmatch(name) is not None

    text = "".join(decoded(bed.written_out(text), path) for text in bed.without_remarks(path))
    if (first := find_start(text, is_record)) is None:
        return []
    lines = filter(str.strip, text.split("\n")[len(first.above) :])
    return [pair(fields_of(line, first.separator if first.separator in line else " ")) for line in lines]


def sizes_entry(sizes: Mapping[str, int]) -> dict[str, Any]:
    """The entry of ``uns`` for some lengths, if there are any. Contigs' names cannot be keys there."""
    table = {"chrom": np.array([*sizes], dtype=object), "size": np.array([*sizes.values()], np.int64)}
    return {"chrom_sizes": table} if sizes else {}


def stored_sizes(uns: Mapping[str, Any]) -> dict[str, int]:
    """The lengths that :func:`sizes_entry` left."""
    table = uns.get("chrom_sizes", {"chrom": [], "size": []})
    return dict(zip(map(str, np.asarray(table["chrom"])), np.asarray(table["size"]).tolist(), strict=True))
