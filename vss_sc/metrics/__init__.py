"""Measures of how well a transform suits the data."""

from ._cells import depth_leakage, embedding_agreement, heldout_gain, label_purity, mean_sd, neighbor_consistency
from ._expression import expression_r2, gene_states
from ._replicates import log_likelihood, sd_spread, variance_instability

__all__ = [
    "depth_leakage",
    "embedding_agreement",
    "expression_r2",
    "gene_states",
    "heldout_gain",
    "label_purity",
    "log_likelihood",
    "mean_sd",
    "neighbor_consistency",
    "sd_spread",
    "variance_instability",
]
