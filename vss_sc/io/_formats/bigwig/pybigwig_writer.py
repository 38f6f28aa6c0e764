"""A script that writes one bigWig with pyBigWig, which aborts its whole process when the disk is full.

Its input is a series of pickles: the path and the chromosomes' lengths, each batch of intervals, and then None.
It imports nothing of vss_sc, so that it starts at once.
"""

import pickle
import sys
from functools import partial

if __name__ == "__main__":
    import pyBigWig

    receive = partial(pickle.load, sys.stdin.buffer)
    path, sizes = receive()
    bigwig = pyBigWig.open(path, "w")
    bigwig.addHeader(sizes)
    for chrom, start, end, value in iter(receive, None):
        # It takes lists faster than arrays, and its check of their order searches all chromosomes for each record.
        bigwig.addEntries([chrom] * len(start), start.tolist(), end.tolist(), value.tolist(), validate=False)
    bigwig.close()
