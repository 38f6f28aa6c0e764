"""Genomic files in, stabilized tracks out."""

from ._read_fragments import read_fragments
from ._read_tracks import read_tracks
from ._write_counts import add_to_zarr
from ._write_tracks import write_segmentation, write_tracks

__all__ = ["add_to_zarr", "read_fragments", "read_tracks", "write_segmentation", "write_tracks"]
