"""Data to try things on: one real set, and simulations whose true noise is known."""

from ._pbmc import pbmc3k
from ._simulate import simulate_counts, simulate_states, simulate_tracks

__all__ = ["pbmc3k", "simulate_counts", "simulate_states", "simulate_tracks"]
