"""Time jobs beside their peers.

python -m benchmarks.speed [--only TEXT]            the jobs of docs/performance.md, whose table it rewrites
python -m benchmarks.speed SECTION... [--only TEXT]   every job of those sections
"""

import argparse
import re

import pandas as pd

from . import jobs_cells, jobs_files, jobs_tracks
from .measure import measure
from .pages import publish

SECTIONS = jobs_cells.SECTIONS | jobs_tracks.SECTIONS | jobs_files.SECTIONS
JOBS = {name: prepare for section in SECTIONS.values() for name, prepare in section.items()}
IN_THE_MANUAL = [
    "`pp.vss`, 100,000 cells",
    "`pp.vss(set_x=False)`, 100,000 cells",
    "`pp.vss`, 3,000 cells",
    "`pp.vss`, 1,984 cells of Smart-seq2 reads",
    "per-gene φ, 10,000 cells",
    "counts to PCs, 3,000 cells",
    "counts to PCs, 100,000 cells",
    "counts to PCs on dask, 1,000,000 cells",
    "counts to PCs, zheng_sorted_pbmc, beside BiPCA",
    "counts to PCs, zheng_sorted_pbmc, beside scVI",
    "counts to PCs, 50,000 cells × 500,000 peaks",
    "plain PCA, 2,000 genes, 100,000 cells",
    "`tl.rank_genes_groups`, 100,000 cells",
    "`tl.rank_genes_groups`, Wilcoxon, 100,000 cells",
    "`pp.pseudobulk`, 100,000 cells",
    "`tl.compare`, PBMC 3k",
    "differences, 500,000 bins, beside edgeR",
    "two bigWigs, 200 bp",
    "two BAMs, 200 bp",
    "`tracks`, two genomes at 25 bp",
]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sections", nargs="*", help=f"of {', '.join(SECTIONS)}")
    parser.add_argument("--only", help="time the jobs that match this pattern, and leave the docs alone")
    arguments = parser.parse_args()
    rows = {}
    for name in [name for section in arguments.sections for name in SECTIONS[section]] or IN_THE_MANUAL:
        if re.search(arguments.only or "", name):
            rows[name] = measure(JOBS[name])
            print(name, *rows[name].values(), sep=" | ", flush=True)
    if not arguments.sections and arguments.only is None:
        table = pd.DataFrame.from_dict(rows, orient="index").drop(columns=["first, s", "peer, MB"])
        publish("performance.md", "jobs", table.rename_axis("job"))
