"""Count matrices in h5ad, zarr and 10x files, and results written back to them whole or not at all."""

import importlib.util
import tempfile
import warnings
from pathlib import Path
from typing import Any

import anndata
import scanpy as sc
from anndata import AnnData
from anndata.experimental import read_dispatched, read_elem_lazy

from .._atomic import replacing
from .._compat import writable_strings

_VALUES_A_CHUNK = 2**23
_LAZY_FROM_BYTES = 2**28


def is_zarr(path: Path) -> bool:
    """Whether a folder is a zarr store."""
    return (path / "zarr.json").is_file() or (path / ".zgroup").is_file()


def holds_counts(path: Path) -> bool:
    """Whether a path is one that :func:`read_counts` takes."""
    return path.is_dir() or path.suffix.lower() in (".h5ad", ".h5")


def read_counts(path: Path, *, lazy: bool | None = None) -> AnnData:
    """Open h5ad, zarr, or 10x's h5 or folder. By default large matrices stay on disk, if dask is installed."""
    if not holds_counts(path):
        raise ValueError(
            f"{path} is not an .h5ad or 10x .h5 file, a zarr store or a 10x folder. For tracks, use 'vss-sc tracks'."
        )
    has_dask = importlib.util.find_spec("dask") is not None
    if lazy and not has_dask:
        raise ImportError('Working out of core needs dask: run pip install ".[dask]" in the vss_sc checkout.')
    try:
        if path.suffix.lower() != ".h5ad" and not is_zarr(path):
            adata: AnnData = sc.read_10x_mtx(path) if path.is_dir() else _read_10x_h5(path)
            return adata
        if lazy is None:
            lazy = (
                has_dask
                and sum(f.stat().st_size for f in (path.rglob("*") if path.is_dir() else [path])) > _LAZY_FROM_BYTES
            )
        return _read_lazily(path) if lazy else anndata.read_zarr(path) if path.is_dir() else anndata.read_h5ad(path)
    except (OSError, KeyError, TypeError) as error:
        raise ValueError(
            f"{path} could not be read ({error}). Check that it is complete, and of the format that its name says."
        ) from error


def _read_10x_h5(path: Path) -> AnnData:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Variable names are not unique")
        adata: AnnData = sc.read_10x_h5(path)
    adata.var_names_make_unique()
    return adata


def _read_lazily(path: Path) -> AnnData:
    import h5py
    import zarr

    def read(read_element: Any, name: str, element: Any, *, iospec: Any) -> Any:
        if not (name in ("/X", "/raw/X") or name.startswith("/layers/")) or iospec.encoding_type not in (
            "array",
            "csr_matrix",
            "csc_matrix",
        ):
            return read_element(element)
        if iospec.encoding_type == "csc_matrix":
            return read_elem_lazy(element)
        n_rows, n_columns = element.shape if iospec.encoding_type == "array" else element.attrs["shape"]
        a_row = n_columns if iospec.encoding_type == "array" else element["data"].shape[0] / max(n_rows, 1)
        return read_elem_lazy(
            element, chunks=(int(min(max(_VALUES_A_CHUNK // max(a_row, 1), 1), n_rows)), int(n_columns))
        )

    path = path.resolve()  # workers may run in another folder
    adata: AnnData = read_dispatched(zarr.open_group(path, mode="r") if path.is_dir() else h5py.File(path), read)
    return adata


def write_counts(adata: AnnData, path: Path) -> None:
    """Write h5ad, or zarr if the name says so."""
    with replacing(path) as draft, writable_strings():
        adata.write_zarr(draft) if path.suffix.lower() == ".zarr" else adata.write_h5ad(draft)


def add_to_zarr(adata: AnnData, path: Path, key: str) -> None:
    """Add the slots of ``pp.vss`` to the store that ``adata`` came from.

    Everything is written beside the store first, and then moved in. The layer goes last, so a store that
    has it has the rest; and nothing that was in the store is rewritten but lists of names.
    """
    import zarr

    store: Any = zarr.open_group(path, mode="r+", use_consolidated=False)
    consolidated = zarr.open_group(path, mode="r").metadata.consolidated_metadata is not None
    ours = {
        "obs": [f"{key}_size_factor", f"{key}_model"],
        "var": [f"{key}_mean", f"{key}_dispersion"],
        "uns": [key],
        "layers": [key],
    }
    values = {
        axis: {name: slot[name].values if axis in ("obs", "var") else slot[name] for name in names if name in slot}
        for axis, names in ours.items()
        for slot in [getattr(adata, axis)]
    }

    def list_columns(*, with_ours: bool) -> None:
        for axis in ("obs", "var"):
            others = [name for name in store[axis].attrs["column-order"] if name not in ours[axis]]
            store[axis].attrs["column-order"] = [*others, *values[axis]] if with_ours else others

    with (
        tempfile.TemporaryDirectory(prefix=".unfinished-", dir=path.resolve().parent) as folder,
        writable_strings(),
    ):
        draft = Path(folder)
        group = zarr.open_group(draft, mode="a", zarr_format=store.metadata.zarr_format)
        for axis, entries in values.items():
            anndata.io.write_elem(group, axis, entries)
        # Readers trust consolidated metadata, so it must not outlive what it describes.
        (path / ".zmetadata").unlink(missing_ok=True)
        store.update_attributes({})
        list_columns(with_ours=False)
        for axis in reversed(ours):
            if axis not in store:
                anndata.io.write_elem(store, axis, {})
            for name in ours[axis]:
                if (earlier := path / axis / name).exists():
                    earlier.rename(draft / f"earlier-{axis}-{name}")
        for axis, entries in values.items():
            if axis == "uns":
                list_columns(with_ours=True)
            for name in entries:
                (draft / axis / name).rename(path / axis / name)
    if consolidated:
        with warnings.catch_warnings(action="ignore"):  # that zarr's format 3 has not standardized it
            zarr.consolidate_metadata(path)
