"""Results written to h5ad and zarr, whole or not at all."""

import warnings
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import anndata
import numpy as np
from anndata import AnnData

from ... import get
from ..._anndata.names import RAW, names_of
from ..._utils.atomic import move, require_new, unfinished
from .._formats.stream import PathLike
from .elements import write_element
from .guard import Guard
from .read import is_zarr, lazy_matrix


def write_counts(adata: AnnData, path: Path, *, as_zarr: bool) -> None:
    """Write a new h5ad file or zarr store."""
    import h5py

    adata.strings_to_categoricals()
    if as_zarr:
        _write_zarr(path, {"/": adata}, version=3)
        _consolidate(path)
        return
    guard = Guard()

    def write() -> None:
        with guard.file(path) as stream, h5py.File(stream, "w") as file:
            write_element(file, "/", adata, guard.check)

    guard.run(write)


def _write_zarr(path: Path, elements: dict[str, Any], version: Any) -> None:
    import zarr

    guard = Guard()

    def write() -> None:
        group = zarr.open_group(guard.store(path), mode="a", zarr_format=version)
        for name, element in elements.items():
            write_element(group, name, element, guard.check)

    guard.run(write)


def _consolidate(path: Path) -> None:
    import zarr

    with warnings.catch_warnings(action="ignore"):  # that zarr's format 3 has not standardized it
        zarr.consolidate_metadata(path)


def add_to_zarr(adata: AnnData, path: PathLike, *, key: str = "vss", overwrite: bool = True) -> None:
    """Add the result of :func:`vss_sc.pp.vss` to the zarr store that ``adata`` came from.

    Everything is written beside the store first, and then moved in. The layer goes last, so a store that
    has it has the rest. A lazy layer is read from the store from then on, instead of being computed again.
    The store's ``X`` is left as it is. An earlier result is replaced, unless ``overwrite`` is false.
    """
    import zarr

    path = Path(path)
    get.model(adata, key)
    if not is_zarr(path):
        raise ValueError(f"{path} is not a zarr store. To write a new one, use adata.write_zarr.")
    store: Any = zarr.open_group(path, mode="r+", use_consolidated=False)
    record = _as_stored(adata.uns[key])
    _check_store(store, path, adata, key, record.get("layer"))
    consolidated = zarr.open_group(path, mode="r").metadata.consolidated_metadata is not None
    ours = names_of(key).by_axis
    ours |= {"uns": [key], "layers": [key]}
    elements = {}
    for axis, names in ours.items():
        slot = getattr(adata, axis)
        elements[axis] = {n: slot[n].values if axis in ("obs", "var") else slot[n] for n in names if n in slot}
    elements["uns"] = {key: record}
    with unfinished(path.resolve().parent) as folder:
        _write_zarr(folder, elements, store.metadata.zarr_format)
        require_new([path / "layers" / key], overwrite=overwrite)
        try:
            _move_in(store, path, folder, ours)
        finally:
            if consolidated:
                _consolidate(path)
    if hasattr(layer := adata.layers[key], "dask"):
        adata.layers[key] = lazy_matrix(zarr.open_group(path.resolve(), mode="r")[f"layers/{key}"])
        if getattr(adata.X, "name", None) == layer.name:
            adata.X = adata.layers[key].copy()


def _as_stored(record: Mapping[str, Any]) -> dict[str, Any]:
    """The entry of ``uns`` for a store whose ``X`` stays as it is."""
    moved = ("layer", "counts_were_x") if record.get("counts_were_x") else ()
    return {name: value for name, value in record.items() if name not in moved} | {"set_x": False}


def _check_store(store: Any, path: Path, adata: AnnData, key: str, source: str | None) -> None:
    for axis, names in (("obs", adata.obs_names), ("var", adata.var_names)):
        if not np.array_equal(anndata.io.read_elem(store[axis][store[axis].attrs["_index"]]), names):
            raise ValueError(
                f"The {axis}_names of {path} are not those of adata. To write a new store, use adata.write_zarr."
            )
    if (path / "layers" / key).exists() and names_of(key).model not in store["obs"]:
        raise ValueError(f"{path} has a layer {key!r} that is not an earlier result. Choose another key.")
    if source is not None and (RAW if source == RAW else f"layers/{source}") not in store:
        raise ValueError(f"{path} lacks the layer {source!r} that the result was made from. Use adata.write_zarr.")


def _move_in(store: Any, path: Path, draft: Path, ours: dict[str, list[str]]) -> None:
    """Replace the entries ``ours`` by those of them in ``draft``. The store is readable at every step."""
    written = {axis: [name for name in names if (draft / axis / name).exists()] for axis, names in ours.items()}
    listed = {axis: list(store[axis].attrs["column-order"]) for axis in ("obs", "var")}

    with ExitStack() as undo:

        def list_columns(axis: str, names: list[str]) -> None:
            undo.callback(store[axis].attrs.__setitem__, "column-order", store[axis].attrs["column-order"])
            store[axis].attrs["column-order"] = [name for name in listed[axis] if name not in ours[axis]] + names

        # Readers trust consolidated metadata, so it must not outlive what it describes.
        (path / ".zmetadata").unlink(missing_ok=True)
        store.update_attributes({})
        for axis in reversed(ours):
            if axis not in store:
                anndata.io.write_elem(store, axis, {})
            if axis in listed:
                list_columns(axis, [])
            for name in ours[axis]:
                if (earlier := path / axis / name).exists():
                    move(earlier, draft / f"earlier-{axis}-{name}", undo)
        for axis, names in written.items():
            for name in names:
                move(draft / axis / name, path / axis / name, undo)
            if axis in listed:
                list_columns(axis, names)
        undo.pop_all()
