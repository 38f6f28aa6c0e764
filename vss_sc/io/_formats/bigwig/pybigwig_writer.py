"""A script that writes one bigWig with pyBigWig, which aborts its whole process when the disk is full.

Its input is a series of pickles: the path and the chromosomes' lengths, each batch of intervals, and then None.
It imports nothing of vss_sc, so that it starts at once.
"""

import pickle
import sys
from functools import partial
from typing import Any

import numpy as np

_MOST_STEPS = 2  # for each interval. Up to this, values without coordinates are quicker to write, and far smaller.


def add(bigwig: Any, chrom: str, start: Any, end: Any, value: Any) -> None:
    """Add sorted intervals. pyBigWig takes lists faster than arrays, and is slow to check their order."""
    step = int(np.gcd.reduce(end - start))
    n_steps = (end - start) // step
    if (start[1:] == end[:-1]).all() and n_steps.mean() <= _MOST_STEPS:
        values = np.repeat(value, n_steps).tolist()
        bigwig.addEntries(chrom, int(start[0]), values=values, span=step, step=step, validate=False)
    else:
        bigwig.addEntries([chrom] * len(start), start.tolist(), end.tolist(), value.tolist(), validate=False)


if __name__ == "__main__":
    import pyBigWig

    receive = partial(pickle.load, sys.stdin.buffer)
    path, sizes = receive()
    bigwig = pyBigWig.open(path, "w")
    bigwig.addHeader(sizes)
    for batch in iter(receive, None):
        add(bigwig, *batch)
    bigwig.close()
