"""Match the barcodes in a fragments file to a table's, which tools decorate in many ways."""

from typing import Any

import numpy as np

from .._types import Array

# The bases, and a 10x suffix such as -1, within names like "Sample#AAAC-1", "AAAC-1_2" or "donor_AAAC-1".
_PARTS = r"^(?P<prefix>(?:.*[^ACGTN])?)(?P<bases>[ACGTN]{4,})(?P<well>(?:-\d+)?)(?P<suffix>.*)$"


class BarcodeMatcher:
    """Finds file barcodes among one sample's cells, by the strictest reading that matches most in the first batch."""

    def __init__(self, cells: Array) -> None:
        import pyarrow as pa

        self.keys = _keys(pa.array(cells, pa.string()))
        self.reading: int | None = None
        self.decoration: set[str] = set()

    def __call__(self, barcodes: Any) -> Array:
        """For each of an Arrow array of distinct barcodes, its cell's position, or -1."""
        import pyarrow.compute as pc

        keys = [barcodes] if self.reading == 0 else _keys(barcodes)
        if self.reading != 0:
            self.decoration |= set(pc.unique(keys[3]).to_pylist())

        def find(reading: int) -> Array:
            return np.asarray(pc.index_in(keys[reading], self.keys[reading]).fill_null(-1))

        # A looser reading must not merge cells: not in the table, and not wells or samples within the file.
        if self.reading is None:
            safe = [
                len(pc.unique(k)) == len(k) and len(pc.unique(own)) == len(own)
                for k, own in zip(self.keys[:3], keys, strict=False)
            ]
            safe[2] &= len(self.decoration) == 1
            if not safe[0]:
                raise ValueError(
                    "Some barcodes occur twice in the table of cells. Pass sample_key=, the column that tells their "
                    "samples apart."
                )
            matches = [(find(reading) >= 0).sum() * safe[reading] for reading in range(3)]
            if not any(matches):
                return find(0)
            self.reading = int(np.argmax(matches))
        if self.reading == 2 and len(self.decoration) > 1:
            raise ValueError(
                "The fragments mix several wells or samples, which the table's barcodes do not name. Use the file's "
                "own barcodes."
            )
        return find(self.reading)


def _keys(barcodes: Any) -> list[Any]:
    """Each barcode as it is, as its bases and well, and as its bases alone; then all but its bases."""
    import pyarrow.compute as pc

    parts = pc.extract_regex(barcodes, _PARTS)
    prefix, bases, well, suffix = (pc.struct_field(parts, name) for name in ("prefix", "bases", "well", "suffix"))
    with_well = pc.coalesce(pc.binary_join_element_wise(bases, well, ""), barcodes)
    return [
        barcodes,
        with_well,
        pc.coalesce(bases, barcodes),
        pc.binary_join_element_wise(prefix, well, suffix, "|").fill_null(""),
    ]
