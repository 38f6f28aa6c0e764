"""Count matrices in h5ad, zarr and 10x files, and results written back to them whole or not at all."""

import importlib.util
import tempfile
import warnings
from pathlib import Path
from typing import Any

import anndata
import numpy as np
from anndata import AnnData
from anndata.experimental import read_dispatched, read_elem_lazy, write_dispatched

from .. import get
from .._atomic import replacing
from .._blocks import in_threads
from .._compat import scanpy_readers, writable_strings, zarr_format
from .._log import listing, progress, warn
from ._stream import PathLike

_VALUES_A_CHUNK = 2**23
_GENES = "Gene Expression"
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
            return _read_10x(path)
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


def _read_10x(path: Path) -> AnnData:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Variable names are not unique")
        readers = scanpy_readers()
        adata: AnnData = (readers.read_10x_mtx if path.is_dir() else readers.read_10x_h5)(path, gex_only=False)
    adata.var_names_make_unique()
    if "feature_types" in adata.var and len(kinds := set(adata.var["feature_types"])) > 1 and _GENES in kinds:
        warn(
            f"{path} also holds {listing(sorted(kinds - {_GENES}))}, which cannot share the genes' depth. Only the "
            "genes are kept."
        )
        adata = adata[:, adata.var["feature_types"] == _GENES].copy()
    return adata


def _lazy_matrix(element: Any) -> Any:
    """A stored matrix as a dask array, in chunks of whole rows that are worth a task."""
    if (encoding := element.attrs["encoding-type"]) == "csc_matrix":
        return read_elem_lazy(element)
    n_rows, n_columns = element.shape if encoding == "array" else element.attrs["shape"]
    a_row = n_columns if encoding == "array" else element["data"].shape[0] / max(n_rows, 1)
    return read_elem_lazy(element, chunks=(int(min(max(_VALUES_A_CHUNK // max(a_row, 1), 1), n_rows)), int(n_columns)))


def _read_lazily(path: Path) -> AnnData:
    import h5py
    import zarr

    def read(read_element: Any, name: str, element: Any, *, iospec: Any) -> Any:
        is_matrix = name in ("/X", "/raw/X") or name.startswith("/layers/")
        return _lazy_matrix(element) if is_matrix and iospec.encoding_type != "null" else read_element(element)

    path = path.resolve()  # workers may run in another folder
    adata: AnnData = read_dispatched(zarr.open_group(path, mode="r") if path.is_dir() else h5py.File(path), read)
    return adata


def write_counts(adata: AnnData, path: Path) -> None:
    """Write h5ad, or zarr if the name says so."""
    import h5py
    import zarr

    adata.strings_to_categoricals()
    with replacing(path) as draft:
        if path.suffix.lower() == ".zarr":
            _write(zarr.open_group(draft, mode="w", zarr_format=zarr_format()), "/", adata)
            _consolidate(draft)
        else:
            with h5py.File(draft, "w") as file:
                _write(file, "/", adata)


def _write(group: Any, name: str, element: Any) -> None:
    """As anndata's ``write_elem``, but the next chunks of a lazy CSR matrix are computed while one is written."""

    def write(write_element: Any, store: Any, key: str, value: Any, *, iospec: Any, dataset_kwargs: Any) -> None:
        if iospec.encoding_type != "csr_matrix" or not hasattr(value, "dask") or value.numblocks[1] > 1:
            write_element(store, key, value, dataset_kwargs=dataset_kwargs)
            return
        chunks = in_threads(lambda chunk: chunk.compute(), value.to_delayed()[:, 0])
        anndata.io.write_elem(store, key, next(chunks), dataset_kwargs={"indptr_dtype": "int64", "chunks": (2**20,)})
        written = anndata.io.sparse_dataset(store[key])
        for chunk in progress(chunks, "writing", value.numblocks[0] - 1):
            written.append(chunk)

    with writable_strings():
        write_dispatched(group, name, element, write)


def _consolidate(path: Path) -> None:
    import zarr

    with warnings.catch_warnings(action="ignore"):  # that zarr's format 3 has not standardized it
        zarr.consolidate_metadata(path)


def add_to_zarr(adata: AnnData, path: PathLike, *, key: str = "vss") -> None:
    """Add the result of :func:`vss_sc.pp.vss` to the zarr store that ``adata`` came from, replacing any earlier one.

    Everything is written beside the store first, and then moved in. The layer goes last, so a store that
    has it has the rest. A lazy layer is read from the store from then on, instead of being computed again.
    """
    import zarr

    path = Path(path)
    get.model(adata, key)
    if not is_zarr(path):
        raise ValueError(f"{path} is not a zarr store. To write a new one, use adata.write_zarr.")
    store: Any = zarr.open_group(path, mode="r+", use_consolidated=False)
    for axis, names in (("obs", adata.obs_names), ("var", adata.var_names)):
        if not np.array_equal(anndata.io.read_elem(store[axis][store[axis].attrs["_index"]]), names):
            raise ValueError(
                f"The {axis}_names of {path} are not those of adata. To write a new store, use adata.write_zarr."
            )
    if (path / "layers" / key).exists() and f"{key}_model" not in store["obs"]:
        raise ValueError(f"{path} has a layer {key!r} that is not an earlier result. Choose another key.")
    if (source := adata.uns[key].get("layer")) is not None and f"layers/{source}" not in store:
        raise ValueError(
            f"{path} lacks the layer {source!r} that the result was made from. Leave out set_x, or use "
            "adata.write_zarr."
        )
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

    with tempfile.TemporaryDirectory(prefix=".unfinished-", dir=path.resolve().parent) as folder:
        draft = Path(folder)
        group = zarr.open_group(draft, mode="a", zarr_format=store.metadata.zarr_format)
        for axis, entries in values.items():
            _write(group, axis, entries)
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
        _consolidate(path)
    if hasattr(adata.layers[key], "dask"):
        adata.layers[key] = _lazy_matrix(zarr.open_group(path.resolve(), mode="r")[f"layers/{key}"])
