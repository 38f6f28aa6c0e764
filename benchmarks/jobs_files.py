"""Timed jobs on files: the readers, the command line, and first use."""

import compileall
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import pandas as pd

import vss_sc as vs

from . import inputs, peers
from .measure import Cost, Job, command

PBMC = Path(__file__).parents[1] / "data" / "pbmc3k.h5ad"


def binning(make, program, bin_size):
    files = [make(1), make(2)]
    if make is inputs.bam:
        import pysam

        for path in files:
            pysam.index(str(path))  # for deepTools alone
    return Job(
        partial(vs.io.read_tracks, files, bin_size=bin_size),
        partial(peers.deeptools, program, files, bin_size),
        program,
    )


def text_tracks(n_bins):
    paths = vs.io.write_tracks(
        vs.datasets.simulate_tracks(n_bins), inputs.SCRATCH / "text", key=None, format="bedgraph", overwrite=True
    )
    return Job(partial(vs.io.read_tracks, [*paths.values()], bin_size=1000))


def cells():
    return pd.DataFrame({"type": [f"t{i % 10}" for i in range(10_000)]}, "sample#" + pd.Index(inputs.barcodes()) + "-1")


def cells_file():
    cells().rename_axis("barcode").to_csv(path := inputs.SCRATCH / "cells.csv")
    return path


def fragments(n_lines):
    return Job(partial(vs.io.read_fragments, inputs.fragments(n_lines), cells(), "type", bin_size=5000))


def streamed(**options):
    files = sheet(2)

    def ours():
        with vs.io.stream_tracks(files, bin_size=200, scratch=inputs.SCRATCH, **options) as stream:
            stream.vss().write(inputs.SCRATCH / "streamed", overwrite=True)

    return Job(ours)


def cli(*arguments, output="out"):
    """Arguments that are functions are called now, to make their files."""
    arguments = [argument() if callable(argument) else argument for argument in arguments]
    return Job(
        partial(command, Path(sys.executable).with_name("vss-sc"), *arguments, "--force", "-o", inputs.SCRATCH / output)
    )


def sheet(n_tracks):
    rows = [(inputs.bigwig(i % 2 + 1), f"e{i // 2}", "counts") for i in range(n_tracks)]
    pd.DataFrame(rows, columns=["path", "experiment", "signal"]).to_csv(
        path := inputs.SCRATCH / "sheet.csv", index=False
    )
    return path


def conditions_sheet(n_bins):
    tracks, folder = inputs.two_conditions(n_bins), inputs.SCRATCH / "conditions"
    paths = vs.io.write_tracks(tracks, folder, key=None, overwrite=True)
    tracks.obs.assign(path=[*paths.values()], signal="counts").to_csv(folder / "sheet.csv", index=False)
    return folder / "sheet.csv"


def first_use(timed, *, compiled):
    code = f"import time, scanpy\n{timed}\nprint(time.perf_counter() - start)"

    compileall.compile_dir(Path(vs.__file__).parent, quiet=1)  # as pip does on installing

    def run():
        with tempfile.TemporaryDirectory() as empty:
            environment = os.environ | ({} if compiled else {"NUMBA_CACHE_DIR": empty})
            return Cost(float(subprocess.check_output([sys.executable, "-c", code], env=environment)))

    return Job(run)


IMPORT = "start = time.perf_counter(); import vss_sc"
CALL = "import vss_sc as vs; adata = vs.datasets.pbmc3k(); start = time.perf_counter(); vs.pp.vss(adata)"
ON_CHR21 = partial(sheet, 2), "--chroms", "chr21"
SECTIONS = {
    "files": {
        "two bigWigs, 200 bp": partial(binning, inputs.bigwig, "multiBigwigSummary", 200),
        "two bigWigs, 1 kb": partial(binning, inputs.bigwig, "multiBigwigSummary", 1000),
        "two BAMs, 200 bp": partial(binning, inputs.bam, "multiBamSummary", 200),
        "two bedGraphs of 4 million lines": partial(text_tracks, 5_000_000),
        "`io.stream_tracks` to bigWigs, chr21 at 200 bp": partial(streamed, chroms=["chr21"]),
        "`io.stream_tracks` to bigWigs, two genomes at 200 bp": streamed,
        "100,000 fragments": partial(fragments, 100_000),
        "20 million fragments": partial(fragments, 20_000_000),
    },
    "commands": {
        "`counts`, PBMC 3k": partial(cli, "counts", PBMC, output="out.h5ad"),
        "`counts`, 100,000 cells": partial(cli, "counts", partial(inputs.cells_file, 100_000), output="out.h5ad"),
        "`counts`, 1,000,000 cells in zarr": partial(cli, "counts", partial(inputs.atlas, 10**6), output="out.zarr"),
        "`compare`, PBMC 3k": partial(cli, "compare", PBMC, output="out.html"),
        "`compare`, two genomes at 200 bp": partial(cli, "compare", partial(sheet, 2), output="out.html"),
        "`fit`, chr21 at 200 bp": partial(cli, "fit", *ON_CHR21, output="model.json"),
        "`fit`, two genomes at 200 bp": partial(cli, "fit", partial(sheet, 2), output="model.json"),
        "`apply`, chr21 at 200 bp": partial(cli, "apply", inputs.SCRATCH / "model.json", *ON_CHR21),
        "`apply`, two genomes at 200 bp": partial(cli, "apply", inputs.SCRATCH / "model.json", partial(sheet, 2)),
        "`qc`, chr21 at 200 bp": partial(cli, "qc", *ON_CHR21, output="qc.tsv"),
        "`qc`, two genomes at 200 bp": partial(cli, "qc", partial(sheet, 2), output="qc.tsv"),
        **{
            f"`fragments`, {n:,} lines": partial(
                cli,
                "fragments",
                partial(inputs.fragments, n),
                "--cells",
                cells_file,
                "--groupby",
                "type",
                output="clusters",
            )
            for n in (100_000, 20_000_000)
        },
        **{
            f"`diff`, four tracks of {n:,} bins": partial(
                cli, "diff", partial(conditions_sheet, n), "--group", "a", "--reference", "b", output="differences"
            )
            for n in (1_500_000, 15_000_000)
        },
        "`tracks`, two genomes at 25 bp": partial(cli, "tracks", partial(sheet, 2), "--bin-size", 25),
        **{
            f"`tracks`, {n} tracks of chr1 at 25 bp": partial(
                cli, "tracks", partial(sheet, n), "--bin-size", 25, "--chroms", "chr1"
            )
            for n in (2, 24)
        },
    },
    "first-use": {
        "`import vss_sc`, after scanpy": partial(first_use, IMPORT, compiled=True),
        "first `pp.vss` on PBMC 3k, compiling": partial(first_use, CALL, compiled=False),
        "first `pp.vss` in a later process": partial(first_use, CALL, compiled=True),
    },
}
