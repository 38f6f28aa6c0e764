"""Gather a file's intervals into bins, on chromosomes whose lengths may not be known yet."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ..._stats.genome.binning import add_to_grid, add_to_regions
from ..._utils.memory import require_memory
from ..._utils.types import Array
from .._formats.chroms import past_the_end, styled
from .._formats.intervals import Intervals
from .layout import Layout

type Count = Literal["midpoint", "overlap", "coverage", "insertions"]
_MOST_OVERHANG = 1000


class Binner:
    """By chromosome, ``sums`` holds rows × bins and ``extents`` how far intervals reach. ``seen`` is every name."""

    def __init__(self, layout: Layout, dtype: Any, n_rows: int = 1) -> None:
        self.layout, self.dtype, self.n_rows = layout, np.dtype(dtype), n_rows
        self.sums: dict[str, Array] = {}
        self.extents: dict[str, int] = {}
        self.seen: set[str] = set()
        self.n_spike_in = 0

    def wanted(self, batches: Iterable[Intervals], path: Path, *, is_signal: bool) -> Iterator[Intervals]:
        """The batches on chosen chromosomes, renamed, and those of the spike-in.

        A read may hang over a chromosome's end. So may the signal that MACS piles up from it, which is cut there.
        """
        for batch in batches:
            if self.layout.is_spike_in(batch.chrom):
                yield batch
                continue
            chrom = styled(batch.chrom, self.layout.style)
            self.seen.add(chrom)
            batch = batch.where(batch.end > batch.start)._replace(chrom=chrom)
            if not self.layout.wants(chrom) or not len(batch.start):
                continue
            reach = int(batch.end.max() if is_signal else batch.start.max() + 1)
            if reach > (size := self.layout.sizes.get(chrom, reach)):
                if not is_signal or reach > size + min(_MOST_OVERHANG, size // 25):
                    raise past_the_end(path, chrom, reach, size)
                batch = batch._replace(end=np.minimum(batch.end, size)).where(batch.start < size)
            if len(batch.start):
                yield batch

    def add_reads(self, reads: Intervals, count: Count, row: Array | int = 0, since: Array | int = 0) -> None:
        """Count reads or fragments in ``row``. For a block of a spliced read, ``since`` is where the last one ended."""
        chrom, start, end, _ = reads
        if self.layout.is_spike_in(chrom):
            self.n_spike_in += int(np.sum(np.broadcast_to(since, start.shape) == 0))
            return
        size = self.layout.sizes.get(chrom, int(end.max()))
        self.extents[chrom] = max(self.extents.get(chrom, 0), size)
        points = {"midpoint": [(start + end) // 2], "insertions": [start, end - 1]}.get(count)
        spans = [(start, end)] if points is None else [(point, point + 1) for point in points]
        for a, b in spans:
            ones = np.ones(len(a), self.dtype)
            self._add(chrom, a.clip(0, size - 1), b.clip(1, size), since, row, ones, count == "coverage")

    def add_signal(self, signal: Intervals) -> None:
        """Add values, base by base."""
        self.extents[signal.chrom] = max(self.extents.get(signal.chrom, 0), int(signal.end.max()))
        self._add(signal.chrom, signal.start, signal.end, 0, 0, signal.value, by_base=True)

    def _add(
        self, chrom: str, start: Array, end: Array, since: Array | int, row: Array | int, weight: Array, by_base: bool
    ) -> None:
        layout = self.layout
        # Writable copies, so that one compiled kernel serves every reader.
        since, row = (np.full(len(start), each, np.int64) for each in (since, row))
        arguments = np.array(start), np.array(end), since, row, np.array(weight), by_base
        if layout.regions is None:
            add_to_grid(*arguments, layout.bin_size, self._room(chrom, -(-self.extents[chrom] // layout.bin_size)))
        else:
            regions = layout.regions.window(layout.regions.columns_of(chrom))
            reach = np.maximum.accumulate(regions.end)
            add_to_regions(*arguments, regions.start, regions.end, reach, self._room(chrom, len(regions)))

    def _room(self, chrom: str, n_bins: int) -> Array:
        held = self.sums.get(chrom, np.empty((self.n_rows, 0)))
        if n_bins > held.shape[1]:
            n_bins = max(n_bins, held.shape[1] * 3 // 2)
            require_memory(self.n_rows * n_bins * self.dtype.itemsize, f"Binning {chrom}", "Use a larger bin_size.")
            self.sums[chrom] = np.zeros((self.n_rows, n_bins), self.dtype)
            self.sums[chrom][:, : held.shape[1]] = held
        return self.sums[chrom]


def fitted(sums: Array, n_bins: int) -> Array:
    """A chromosome's sums, cut or padded with zeros to its final number of bins."""
    return sums[:, :n_bins] if sums.shape[1] >= n_bins else np.pad(sums, ((0, 0), (0, n_bins - sums.shape[1])))
