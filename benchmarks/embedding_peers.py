"""Other tools' ways from counts to an embedding of cells.

The heavy ones need an environment of their own, so this file is also a script, and imports nothing of vss_sc:

    python embedding_peers.py PEER FILE.npz ...

writes FILE.npy beside each sparse matrix, removes the matrix, and prints the seconds that the peer took.
"""

import importlib
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import scanpy as sc
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.utils.extmath import randomized_svd


def _pca(values, n_comps):
    solver = "arpack" if sparse.issparse(values) else "randomized"
    n_comps = min(n_comps, min(values.shape) - 1)
    return PCA(n_comps, svd_solver=solver, iterated_power=7, random_state=0).fit_transform(values)


def _log1p(counts):
    adata = sc.AnnData(counts.copy())
    sc.pp.normalize_total(adata)
    sc.pp.log1p(adata)
    return adata


def scanpy(counts):
    """The clustering tutorial: log1p, 2,000 genes and 50 PCs."""
    adata = _log1p(counts)
    sc.pp.highly_variable_genes(adata, n_top_genes=min(2000, adata.n_vars))
    sc.pp.pca(adata)
    return adata.obsm["X_pca"]


def tuned_log1p(counts):
    return _pca(_log1p(counts).X, 20)


def pearson(counts):
    """The residuals that scanpy gives, of the 2,000 genes in which they vary most, and 50 PCs."""
    adata = sc.AnnData(counts.copy())
    sc.experimental.pp.normalize_pearson_residuals(adata)
    return _pca(adata.X[:, np.argsort(-adata.X.var(axis=0))[:2000]], 50)


def pflog(counts):
    """log(1 + 4αy) less the cell's mean, as scanpy documents `normalize_shifted_clr`; all genes and 20 PCs."""
    counts = counts.astype(np.float64)
    mean = counts.mean(axis=0).A1
    variance = counts.power(2).mean(axis=0).A1 - mean**2
    alpha = max((variance - mean) @ mean**2 / np.sum(mean**4), 1e-3)
    logs = (4 * alpha * counts).log1p().astype(np.float32).toarray()
    return _pca(logs - logs.mean(axis=1, keepdims=True), 20)


def lsi(counts):
    """Signac's TF-IDF, and components 2 to 30 at unit variance."""
    frequency = sparse.diags(1 / counts.sum(axis=1).A1) @ counts
    values = (1e4 * frequency @ sparse.diags(counts.shape[0] / counts.sum(axis=0).A1)).log1p()
    vectors = randomized_svd(values, 30, n_iter=10, random_state=0)[0][:, 1:]
    return (vectors - vectors.mean(axis=0)) / vectors.std(axis=0)


def scranpy(counts):
    """The package's defaults: 4,000 genes by their residual from a trend, and 25 PCs."""
    import scranpy as scran

    genes_by_cells = counts.T.astype(np.float64)
    logs = scran.normalize_counts(genes_by_cells, scran.center_size_factors(counts.sum(axis=1).A1.astype(np.float64)))
    residuals = scran.model_gene_variances(logs)["statistics"]["residual"]
    return scran.run_pca(logs[scran.choose_highly_variable_genes(residuals), :])["components"].T


def bipca(counts):
    """The PCs of the denoised matrix. The search for the variance is shortened from 51 steps on 5 samples."""
    from bipca import BiPCA

    counts = counts[:, counts.getnnz(axis=0) >= 10]
    model = BiPCA(qits=11, n_subsamples=1, subsample_size=1000, n_components=100, oversample_factor=1, verbose=0)
    denoised = np.nan_to_num(np.asarray(model.fit_transform(counts.toarray().astype(np.float64))))
    vectors, singular, _ = randomized_svd(denoised, max(int(model.mp_rank), 2), n_iter=7, random_state=0)
    return vectors * singular


def snapatac2(counts):
    import snapatac2 as snap

    return snap.tl.spectral(sc.AnnData(counts.copy()), features=None, inplace=False)[1]


def scvi(counts):
    """The default model, on scanpy's 2,000 genes."""
    import scvi as tools

    tools.settings.seed = 0
    genes = sc.pp.highly_variable_genes(_log1p(counts), n_top_genes=2000, inplace=False)["highly_variable"]
    adata = sc.AnnData(counts[:, genes.to_numpy()])
    tools.model.SCVI.setup_anndata(adata)
    model = tools.model.SCVI(adata)
    model.train(accelerator="cpu", enable_progress_bar=False)
    return model.get_latent_representation()


PEERS = {
    "scanpy": scanpy,
    "tuned log1p": tuned_log1p,
    "Pearson": pearson,
    "PFlog": pflog,
    "scranpy": scranpy,
    "BiPCA": bipca,
    "scVI": scvi,
    "LSI": lsi,
    "SnapATAC2": snapatac2,
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    peer = PEERS[sys.argv[1]]
    if peer in (scranpy, bipca, scvi, snapatac2):
        importlib.import_module(peer.__name__)  # so that the import is not timed
    for path in map(Path, sys.argv[2:]):
        counts = sparse.load_npz(path).astype(np.float32)
        counts, start = counts[:, counts.getnnz(axis=0) > 0], time.perf_counter()
        embedding = peer(counts)
        print(time.perf_counter() - start)
        np.save(path.with_suffix(".npy"), np.asarray(embedding, np.float32))
        path.unlink()
