"""The record of what a call put in ``X``.

It is a column of ``obs``, so that it lasts through subsetting and ``concat``. It names the Model whose values went
there, and the layer that has the counts.
"""

from collections.abc import Mapping
from typing import NamedTuple

import pandas as pd
from anndata import AnnData

from .._utils.annotated import frame
from .._utils.log import listing
from .names import COUNTS_LAYER, IN_X, key_of, names_of


class InX(NamedTuple):
    """A Model's fingerprint, and the layer of the counts that it transformed."""

    fingerprint: str
    source: str

    def column(self, n_rows: int) -> pd.Categorical:
        """The record, for ``obs``."""
        return pd.Categorical.from_codes([0], pd.Index([f"{self.fingerprint} from {self.source}"], object)).repeat(
            n_rows
        )


def in_x(adata: AnnData) -> list[InX]:
    """What was put in ``X``: nothing, one thing, or several if the rows were stabilized apart."""
    if adata.X is None:
        return []
    if IN_X in adata.obs.columns:
        column = frame(adata.obs)[IN_X]
        if len(entries := column.dropna().unique()) and column.hasnans:
            raise ValueError(
                f"adata.X is stabilized in some rows, but not in {listing(column.index[column.isna()], 2)}. "
                "Concatenate the raw counts of all samples first, and then run vs.pp.vss."
            )
        return [InX(*str(entry).split(" from ", 1)) for entry in entries]
    # Format 1 kept the record in uns.
    records = (adata.uns.get(key) for key in map(key_of, adata.obs.columns) if key)
    earlier = (record for record in records if isinstance(record, Mapping) and record.get("set_x"))
    return [InX(str(record["fingerprint"]), str(record.get("layer", COUNTS_LAYER))) for record in earlier][:1]


def mirrors(adata: AnnData, key: str) -> bool:
    """Whether the result that is now under ``key`` was put in ``X`` too."""
    if not (records := in_x(adata)) or names_of(key).model not in adata.obs.columns:
        return False
    return {record.fingerprint for record in records} == {*map(str, frame(adata.obs)[names_of(key).model].unique())}
