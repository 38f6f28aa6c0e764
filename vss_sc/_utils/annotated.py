"""The quirks of an AnnData: its layers, its lazy tables and its views."""

from typing import Any

import pandas as pd
from anndata import AnnData


def layer_names(adata: AnnData) -> list[str]:
    """The named layers. ``layers`` also lists ``X``, as ``None``."""
    return [name for name in adata.layers if name is not None]


def frame(table: Any) -> pd.DataFrame:
    """``obs`` or ``var`` as a DataFrame; ``read_lazy`` leaves them on disk."""
    return table if isinstance(table, pd.DataFrame) else table.to_memory()


def make_actual(adata: AnnData) -> None:
    """Give a view its own data, so that nothing written reaches its parent."""
    if adata.is_view:
        if adata.isbacked:
            raise ValueError("A view of a backed AnnData cannot be written to. Call .to_memory(), or pass copy=True.")
        adata.uns = dict(adata.uns)  # anndata copies a view when a whole attribute is assigned
    # The tables of read_lazy cannot drop a column or hold every type.
    for axis in ("obs", "var"):
        if not isinstance(table := getattr(adata, axis), pd.DataFrame):
            setattr(adata, axis, frame(table))
