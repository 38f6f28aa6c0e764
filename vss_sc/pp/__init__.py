"""Preprocessing: stabilization, and the steps just before and after it."""

from ._enrichment import enrichment
from ._features import variable_features
from ._pseudobulk import count_fragments, pseudobulk
from ._vss import vss, vss_apply, vss_fit

__all__ = ["count_fragments", "enrichment", "pseudobulk", "variable_features", "vss", "vss_apply", "vss_fit"]
