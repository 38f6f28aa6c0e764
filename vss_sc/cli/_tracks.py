"""The commands for genomic tracks."""

from pathlib import Path
from typing import Any

import click
import numpy as np

from .. import _fit
from .._apply import Stabilizer, bind
from .._design import Design
from .._log import listing
from .._model import Model, load_model
from ..pl._report import write_report
from ..tl._compare import compare_data
from . import _options
from ._streaming import Streamed, streamed

_files = click.argument("files", nargs=-1, required=True, type=_options.EXISTING)
_train = click.option("--train-chroms", callback=_options.comma_list, help="Learn from these chromosomes only.")


@click.command()
@_files
@_options.writing
@_options.method
@_train
@click.option("--report/--no-report", default=True, help="Compare methods, in report.html.")
@_options.reading
def tracks(
    files: tuple[Path, ...],
    output: Path,
    format: str,
    average: str | None,
    force: bool,
    method: str,
    options: dict[str, Any],
    size_factors: str | None,
    train_chroms: list[str] | None,
    report: bool,
    **reading: Any,
) -> None:
    """Turn files, or a sample sheet, into stabilized tracks.

    FILES are replicates in bigWig, bedGraph, wig, BED, tagAlign, BEDPE or BAM; or one sheet with the
    columns path and experiment. The folder also gets model.json and report.html.

    \b
    Examples:
      vss-sc tracks rep1.bam rep2.bam --fragment-length 150 -o stabilized
      vss-sc tracks samples.csv --bin-size 500 -O shared=mark --average experiment -o stabilized
    """  # noqa: D301
    model_path, report_path = output / "model.json", output / "report.html"
    _options.require_outputs([model_path, report_path][: 1 + report], files, force=force, make_folder=True)
    with streamed(files, output, reading) as source:
        paths, groups = source.destinations(output, format, average, force=force)
        model, stabilizer = _learn(source, method, options, size_factors, train_chroms)
        record = None
        if report and Design.of_tracks(source.data.obs, "experiment").replicated:
            record = compare_data(source.data, None, None, None, "auto", 2, 0)[1]
        source.write(stabilizer, paths, groups, format)
    model.save(model_path)
    if report:
        write_report(report_path, record, model=model)
    click.echo(model if record is None else f"{model}\n{record['recommendation']}")
    click.echo(f"Wrote {len(paths)} tracks to {output}.")


@click.command()
@_files
@click.option("-o", "--output", type=_options.NEW, required=True, help="The Model file to write.")
@_options.force
@_options.method
@_train
@_options.reading
def fit(
    files: tuple[Path, ...],
    output: Path,
    force: bool,
    method: str,
    options: dict[str, Any],
    size_factors: str | None,
    train_chroms: list[str] | None,
    **reading: Any,
) -> None:
    """Learn a Model from tracks, and write only that.

    \b
    Example:
      vss-sc fit rep1.bw rep2.bw --bin-size 200 --train-chroms chr22 -o model.json
    """  # noqa: D301
    _options.require_outputs([output], files, force=force)
    with streamed(files, output, reading) as source:
        model, _ = _learn(source, method, options, size_factors, train_chroms)
    model.save(output)
    click.echo(f"{model}\nWrote {output}.")


@click.command()
@click.argument("model", type=_options.EXISTING)
@_files
@_options.writing
@click.option("--curve", help="The experiment whose curve all tracks take.")
@_options.size_factors
@_options.reading
def apply(
    model: Path,
    files: tuple[Path, ...],
    output: Path,
    format: str,
    average: str | None,
    force: bool,
    curve: str | None,
    size_factors: str | None,
    **reading: Any,
) -> None:
    """Stabilize tracks with a Model that was fitted before.

    \b
    Examples:
      vss-sc apply model.json rep3.bw -o stabilized
      vss-sc apply model.json new.bam --curve H3K4me3 -o stabilized
    """  # noqa: D301
    state = Model.state_of(load_model(model))
    if reading["bin_size"] is None and reading["regions"] is None:
        reading["bin_size"] = state.bin_width or None
    with streamed(files, output, reading) as source:
        paths, groups = source.destinations(output, format, average, force=force)
        unnamed = curve is None and len(state.groups) == 1 and set(source.data.obs["experiment"]) == {"experiment"}
        curve = state.groups[0] if unnamed else curve
        stabilizer = bind(state, source.data, experiment=curve, size_factors=size_factors)
        source.write(stabilizer, paths, groups, format)
    click.echo(f"Wrote {len(paths)} tracks to {output}.")


def _learn(
    source: Streamed, method: str, options: dict[str, Any], size_factors: str | None, chroms: list[str] | None
) -> tuple[Model, Stabilizer]:
    mask = None
    if chroms is not None:
        if absent := [chrom for chrom in chroms if chrom not in source.bins.chroms]:
            raise ValueError(
                f"--train-chroms names {listing(absent)}, but the tracks have {listing(source.bins.chroms)}."
            )
        mask = np.zeros(len(source.bins), bool)
        for chrom in chroms:
            mask[source.bins.columns_of(chrom)] = True
    state, stabilizer = _fit.fit(source.data, method, options, size_factors=size_factors, mask_var=mask)
    assert stabilizer is not None
    return Model(state), stabilizer
