"""Tools that work on stabilized values."""

from ._compare import compare
from ._markers import rank_genes_groups
from ._pca import pca, project
from ._segment import segment

__all__ = ["compare", "pca", "project", "rank_genes_groups", "segment"]
