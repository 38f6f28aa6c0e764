"""What differs between the supported versions of scanpy and anndata."""

from typing import Any

import pandas as pd
from anndata import AnnData


def layer_names(adata: AnnData) -> list[str]:
    """The named layers. From anndata 0.13, ``layers`` also lists ``X``, as ``None``."""
    return [name for name in adata.layers if name is not None]


def frame(table: Any) -> pd.DataFrame:
    """``obs`` or ``var`` as a DataFrame; ``read_lazy`` leaves them on disk."""
    return table if isinstance(table, pd.DataFrame) else table.to_memory()
