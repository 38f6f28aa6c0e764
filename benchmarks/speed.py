"""Time every public function and command, beside its peers, and rewrite the tables of docs/performance.md.

python -m benchmarks.speed [SECTION ...] [--only TEXT]
"""

import argparse
import re

import pandas as pd

from . import jobs_cells, jobs_files, jobs_tracks
from .measure import measure
from .pages import publish

SECTIONS = jobs_cells.SECTIONS | jobs_tracks.SECTIONS | jobs_files.SECTIONS

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"of {', '.join(SECTIONS)}; by default all")
    parser.add_argument("--only", help="print the jobs that match this pattern, and leave the docs alone")
    arguments = parser.parse_args()
    for section in arguments.sections or SECTIONS:
        rows = {}
        for name, prepare in SECTIONS[section].items():
            if re.search(arguments.only or "", name):
                rows[name] = measure(prepare)
                print(name, *rows[name].values(), sep=" | ", flush=True)
        if arguments.only is None:
            publish("performance.md", section, pd.DataFrame.from_dict(rows, orient="index").rename_axis("job"))
