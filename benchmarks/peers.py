"""The same jobs, done by other tools."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import scanpy as sc
from scipy import sparse

from .embedding_cache import run_peer
from .inputs import GENOME
from .measure import Cost, command

_READ = """
suppressMessages(library(Matrix))
part <- function(name) readBin(name, "integer", file.size(name) / 4)
y <- new("dgCMatrix", i = part("indices"), p = part("indptr"), x = as.numeric(part("data")), Dim = rev(part("shape")))
dimnames(y) <- list(paste0("g", seq_len(nrow(y))), paste0("c", seq_len(ncol(y))))
size <- colSums(y) / median(colSums(y))
y <- y[rowSums(y) > 0, ]
"""


def _in_r(x, code):
    """Run code that prints its own seconds, so that starting R and loading the data do not count."""
    with tempfile.TemporaryDirectory() as folder:
        for name in ("data", "indices", "indptr", "shape"):
            np.asarray(getattr(x, name), np.int32).tofile(Path(folder) / name)
        (Path(folder) / "job.R").write_text(_READ + code)
        done = subprocess.run(["Rscript", "job.R"], cwd=folder, check=True, capture_output=True, text=True)
    return Cost(float(done.stdout.split()[-1]))


def glmgampoi(x):
    code = """
    suppressMessages(library(glmGamPoi)); set.seed(0)
    some <- as.matrix(y[sample(nrow(y), 300), ])
    took <- system.time(glm_gp(some, size_factors = size,
                               overdispersion_shrinkage = FALSE, do_cox_reid_adjustment = FALSE))
    cat(took[["elapsed"]] * nrow(y) / 300)
    """
    return _in_r(x, code)


def sctransform(x):
    code = """
    suppressMessages({library(sctransform); library(glmGamPoi)})
    cat(system.time(vst(y, vst.flavor = "v2", verbosity = 0))[["elapsed"]])
    """
    return _in_r(x, code)


def log1p(adata):
    adata = adata.copy()
    sc.pp.normalize_total(adata)
    sc.pp.log1p(adata)
    return adata


def counts_to_pcs(adata):
    adata = log1p(adata)
    sc.pp.highly_variable_genes(adata, n_top_genes=2000)
    sc.pp.pca(adata)


def embedding(peer, x):
    """From counts to an embedding, by one of the tools in ``embedding_peers``."""
    with tempfile.TemporaryDirectory() as folder:
        sparse.save_npz(path := Path(folder) / "counts.npz", sparse.csr_matrix(x), compressed=False)
        return Cost(run_peer(peer, [path]))


def deeptools(program, files, bin_size):
    """The program's time, less that of starting it. multiBigwigSummary is timed on one chromosome, and scaled."""
    region, scale = [], 1
    if program == "multiBigwigSummary":
        region, scale = ["--region", "chr18"], sum(GENOME.values()) / GENOME["chr18"]
    with tempfile.TemporaryDirectory() as folder:
        run = command(program, "bins", "-b", *files, "-bs", bin_size, "-p", 2, *region, "-o", Path(folder) / "out.npz")
    seconds = run.seconds - command(program, "--version").seconds
    return Cost(seconds * scale) if region else Cost(seconds, run.megabytes)
