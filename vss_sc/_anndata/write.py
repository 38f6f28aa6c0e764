"""Write to an AnnData all at once or not at all."""

from collections.abc import Mapping
from typing import Any

from anndata import AnnData

from .._utils.annotated import make_actual
from .names import names_of

Slots = Mapping[str, Mapping[str, Any]]


def write(adata: AnnData, slots: Slots, x: Any = None) -> None:
    """Set ``slots[attribute][key]``, where ``None`` removes the key, and ``X``. Undo it all on any failure."""
    make_actual(adata)
    before = {
        name: {key: getattr(adata, name)[key] if key in _keys(adata, name) else None for key in entries}
        for name, entries in slots.items()
    }
    columns = {axis: list(getattr(adata, axis).columns) for axis in ("obs", "var")}
    old_x = None if x is None else adata.X
    try:
        _assign(adata, slots)
        if x is not None:
            adata.X = x
    except BaseException:
        _assign(adata, before)
        for axis, names in columns.items():
            if list(getattr(adata, axis).columns) != names:  # one that was removed has come back last
                setattr(adata, axis, getattr(adata, axis)[names].copy())
        if x is not None:
            adata.X = old_x
        raise


def _keys(adata: AnnData, name: str) -> Any:
    container = getattr(adata, name)
    return container.columns if name in ("obs", "var") else container


def _assign(adata: AnnData, slots: Slots) -> None:
    for name, entries in slots.items():
        for key, value in entries.items():
            if value is not None:
                getattr(adata, name)[key] = value
            elif key in _keys(adata, name):
                del getattr(adata, name)[key]


def check_key(key: str, argument: str = "key_added") -> None:
    """Refuse a name that could not be written to h5ad or zarr later."""
    if not isinstance(key, str) or not key or "/" in key or key in (".", ".."):
        raise ValueError(f"{argument}={key!r} cannot name a slot. Use a non-empty string without '/'.")


def check_free(adata: AnnData, key: str) -> None:
    """As :func:`check_key`, for steps after ``pp.vss``, which must not take a Model's place."""
    check_key(key)
    if names_of(key).model in adata.obs.columns:
        raise ValueError(f"key_added={key!r} would overwrite the Model of that name. Choose another key.")
