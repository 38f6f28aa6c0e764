"""Variance stabilization for single-cell counts and genomic tracks."""

from ._settings import settings

__all__ = ["settings"]
