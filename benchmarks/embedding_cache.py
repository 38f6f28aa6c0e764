"""Peers' embeddings, each computed once and kept in VSS_SC_SCRATCH under a digest of its counts.

VSS_SC_PEERS_PYTHON is an interpreter that has scranpy, bipca, snapatac2 and scvi-tools. By default it is this one.
"""

import hashlib
import os
import subprocess
import sys

import numpy as np
from scipy import sparse

from . import embedding_peers
from .inputs import SCRATCH


def _digest(counts):
    parts = counts.shape, counts.indptr, counts.indices, counts.data
    return hashlib.sha256(b"".join(np.asarray(part).astype(np.int32).tobytes() for part in parts)).hexdigest()[:20]


def run_peer(peer, paths):
    """Have a peer embed some stored matrices, and return the seconds that it took for the last."""
    python = os.environ.get("VSS_SC_PEERS_PYTHON", sys.executable)
    return float(subprocess.check_output([python, "-P", embedding_peers.__file__, peer, *paths]).split()[-1])


def embeddings(peer, matrices):
    """A peer's embedding of each matrix of counts. One process computes all that are missing."""
    folder = SCRATCH / "embeddings" / peer.replace(" ", "_")
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{_digest(counts)}.npy" for counts in matrices]
    missing = {
        path.with_suffix(".npz"): counts for path, counts in zip(paths, matrices, strict=True) if not path.exists()
    }
    for path, counts in missing.items():
        sparse.save_npz(path, counts, compressed=False)
    if missing:
        run_peer(peer, missing)
    return [np.load(path) for path in paths]
