"""10x's h5 files, and the folders that Cell Ranger, STARsolo and GEO hold."""

import warnings
from functools import partial
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import scanpy
from anndata import AnnData
from scipy import io, sparse

from ..._utils.log import listing, warn

_GENES = "Gene Expression"


def read_10x(path: Path) -> AnnData:
    """Cells by genes, under their symbols. Other kinds of feature are left out."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Variable names are not unique")
        adata = _read_folder(path) if path.is_dir() else _read_h5(path)
    adata.var_names_make_unique()
    if "feature_types" in adata.var and len(kinds := set(adata.var["feature_types"])) > 1 and _GENES in kinds:
        warn(
            f"{path} also holds {listing(sorted(kinds - {_GENES}))}, which cannot share the genes' depth. Only the "
            "genes are kept."
        )
        adata = adata[:, adata.var["feature_types"] == _GENES].copy()
    return adata


def _read_h5(path: Path) -> AnnData:
    """Cell Ranger 2 keeps a matrix for each genome. They are joined, as later versions join them."""
    import h5py

    with h5py.File(path) as file:
        genomes = [] if "matrix" in file else [name for name in file if f"{name}/barcodes" in file]
    read = partial(scanpy.io.read_10x_h5, path, gex_only=False)
    if len(genomes) < 2:
        adata: AnnData = read()
        return adata
    adata = anndata.concat({name: read(genome=name) for name in genomes}, axis="var", join="outer", label="genome")
    adata.X = sparse.csr_matrix(adata.X)
    return adata


def _read_folder(folder: Path) -> AnnData:
    """Scanpy's reader wants the files of version 2 plain, those of version 3 gzipped, and their prefix given."""
    barcodes, features = (
        pd.read_csv(_only(folder, *names), sep="\t", header=None, dtype=object, keep_default_na=False).to_numpy()
        for names in (["barcodes.tsv"], ["features.tsv", "genes.tsv"])
    )
    try:
        counts = sparse.csr_matrix(io.mmread(_only(folder, "matrix.mtx"), spmatrix=True).T, dtype=np.float32)
    except (EOFError, ValueError) as error:
        raise OSError(error) from error
    if counts.shape != (len(barcodes), len(features)):
        raise OSError(f"its matrix is {counts.shape[::-1]}, for {len(features)} features and {len(barcodes)} barcodes")
    var = pd.DataFrame({"gene_ids": features[:, 0]}, index=features[:, min(features.shape[1] - 1, 1)])
    if features.shape[1] > 2:
        var["feature_types"] = features[:, 2]
    return AnnData(counts, obs=pd.DataFrame(index=barcodes[:, 0]), var=var)


def _only(folder: Path, *names: str) -> Path:
    """The one file whose name ends so. An unpacked copy may lie beside a gzipped one."""
    files = (path for path in sorted(folder.iterdir()) if not path.name.startswith("."))
    found = {stem: path for path in files if (stem := path.name.removesuffix(".gz")).endswith(names)}
    if len(found) != 1:
        raise OSError(f"a 10x folder has one {' or '.join(names)}, and this has {listing(found) or 'none'}")
    return found.popitem()[1]
