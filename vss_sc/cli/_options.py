"""Options that several commands take."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, get_args

import click

from .._model.size_factors import SizeFactors, one_of
from .._utils.types import SIGNALS
from ..io import TrackStream, stream_tracks
from ..io._tracks.count_tables import count_table
from ..io._tracks.track_file import Duplicates, ReadCount
from ..methods import METHODS

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
EXISTING = click.Path(exists=True, path_type=Path)
NEW = click.Path(path_type=Path)


def _together(*options: Decorator) -> Decorator:
    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _method_options(context: click.Context) -> dict[str, Any]:
    """The method's options, which several of a command's own options fill in."""
    options: dict[str, Any] = context.meta.setdefault("vss_sc.options", {})
    return options


def _shared(context: click.Context, _: click.Parameter, text: str | None) -> None:
    if text is not None:
        words = {"all": True, "true": True, "none": False, "false": False}
        _method_options(context)["shared"] = words.get(text.lower(), text)


def _equalize(context: click.Context, _: click.Parameter, wanted: bool) -> None:
    if wanted:
        _method_options(context)["equalize"] = True


def _multipliers(context: click.Context, _: click.Parameter, column: str | None) -> None:
    context.meta["vss_sc.multipliers"] = column


def _size_factors(context: click.Context, _: click.Parameter, text: str) -> SizeFactors:
    """One value for this option and ``--multipliers``, which is read first."""
    try:
        return one_of(None if text.lower() == "none" else text, context.meta.get("vss_sc.multipliers"))
    except ValueError as error:
        raise click.UsageError(str(error)) from error


def _parsed_options(context: click.Context, _: click.Parameter, pairs: tuple[str, ...]) -> dict[str, Any]:
    options = _method_options(context)
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not equals:
            raise click.BadParameter(f"{pair!r} is not NAME=VALUE.")
        try:
            value: Any = int(text) if text.isdecimal() else float(text)
        except ValueError:
            value = {"true": True, "false": False}.get(text.lower(), text)
        options[name.replace("-", "_")] = value
    return options


def comma_list(_: click.Context, __: click.Parameter, text: str | None) -> list[str] | None:
    """Split an option's value at commas."""
    return None if text is None else [item.strip() for item in text.split(",")]


@contextmanager
def streamed(
    files: tuple[Path, ...], output: Path, reading: dict[str, Any], bin_size: int | None = 200
) -> Iterator[TrackStream]:
    """The tracks that the ``reading`` options ask for, kept on the disk of ``output``."""
    kind, genome_size = reading.pop("enrichment"), reading.pop("genome_size")
    if genome_size is not None and kind is None:
        raise ValueError("--genome-size sets the background of --enrichment. Add that, or leave it out.")
    if (table := count_table(files, reading["sheet"])) is not None and (kind or reading["fragment_length"]):
        raise ValueError(f"{table} is a count table, taken as it is. Leave out --enrichment and --fragment-length.")
    if table is None and reading["bin_size"] is None and reading["regions"] is None:
        reading["bin_size"] = bin_size
    scratch = next(folder for folder in (output, *output.resolve().parents) if folder.is_dir())
    with stream_tracks(files, scratch=scratch, **reading) as tracks:
        yield tracks if kind is None else tracks.enrichment(kind=kind, genome_size=genome_size)


force = click.option("--force", is_flag=True, help="Replace the output of an earlier run.")
size_factors = _together(
    click.option(
        "--size-factors",
        default="auto",
        callback=_size_factors,
        metavar="KIND|COLUMN",
        help="How to measure the depth that each cell or sample is divided by: total, ratio, poscounts or background. "
        "Give none for files that are scaled already. You can also name a column, such as one of spike-in reads.",
    ),
    click.option(
        "--multipliers",
        metavar="COLUMN",
        is_eager=True,
        callback=_multipliers,
        expose_value=False,
        help="Use this instead of --size-factors to multiply each sample by a column, as bamCoverage --scaleFactor "
        "does.",
    ),
)
method = _together(
    click.option(
        "-m",
        "--method",
        type=click.Choice(["auto", *METHODS]),
        default="auto",
        metavar="NAME",
        help=f"The transform. auto chooses one to suit your data. The others are {', '.join(METHODS)}.",
    ),
    click.option(
        "-O",
        "--option",
        "options",
        multiple=True,
        callback=_parsed_options,
        metavar="NAME=VALUE",
        help="Set an option of the method. You can give this more than once.",
    ),
    click.option(
        "--shared",
        metavar="all|none|COLUMN",
        callback=_shared,
        expose_value=False,
        help="Which experiments share a scale, so that they can be compared.  [default: the conditions of a mark]",
    ),
    click.option(
        "--equalize",
        is_flag=True,
        callback=_equalize,
        expose_value=False,
        help="Bring the replicates of each experiment to their average enrichment.",
    ),
    size_factors,
)
genome = _together(
    click.option("--chroms", callback=comma_list, help="Read only these chromosomes, as in chr1,chr2."),
    click.option(
        "--chrom-sizes", type=EXISTING, help="A file with the chromosomes' lengths, for formats that lack them."
    ),
    click.option(
        "--chrom-style",
        type=click.Choice(["ucsc", "ensembl"]),
        help="Name all chromosomes like chr1 (ucsc) or like 1 (ensembl).",
    ),
    click.option("--blacklist", type=EXISTING, help="A BED file of regions to leave out."),
)
reading = _together(
    click.option("--bin-size", type=int, help="The width of a bin, in bases.  [default: 200, or the Model's]"),
    click.option("--regions", type=EXISTING, help="Use the regions of this BED file, such as peaks, instead of bins."),
    click.option("--sheet", type=EXISTING, help="The sample sheet of a count table."),
    click.option("--experiment", help="Without a sheet, take all files for replicates of an experiment of this name."),
    click.option(
        "--count",
        type=click.Choice(get_args(ReadCount.__value__)),
        default="midpoint",
        help="Count a read once at its midpoint, once in every bin that it overlaps, or as mean coverage.",
    ),
    click.option("--fragment-length", type=int, help="Extend single reads to this length."),
    click.option("--min-mapq", default=0, help="Drop reads of a BAM file whose mapping quality is below this."),
    click.option(
        "--duplicates",
        type=click.Choice(get_args(Duplicates.__value__)),
        default="flagged",
        help="Drop the duplicates that a BAM file flags, drop all repeats of a position, or keep all reads.",
    ),
    click.option(
        "--signal",
        type=click.Choice(SIGNALS),
        help="Say what the bigWig, bedGraph or wig files hold.  [default: what their names say, or coverage]",
    ),
    click.option(
        "--enrichment",
        type=click.Choice(["fold", "pvalue"]),
        help="First compare each track with the control that the sheet names.",
    ),
    click.option(
        "--genome-size",
        type=float,
        help="The number of mappable bases, for --enrichment.  [default: those in the bins]",
    ),
    genome,
    click.option(
        "--spike-in-prefix",
        metavar="PREFIX",
        help="Scale by spike-in reads. Their chromosomes' names start with this, such as `dm6_`.",
    ),
)
writing = _together(
    click.option("-o", "--output", type=NEW, required=True, help="The folder to write to."),
    click.option(
        "--format",
        type=click.Choice(["bigwig", "bedgraph", "table"]),
        help="Write a file for each track, or one table.  [default: bigwig; but table for genes or with --sheet]",
    ),
    click.option(
        "--average",
        metavar="COLUMN",
        help="Average the tracks that have the same value in this column of the sheet, such as experiment.",
    ),
    force,
)
