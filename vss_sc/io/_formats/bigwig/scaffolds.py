"""A bigWig of many scaffolds, shown to pybigtools a few at a time.

pybigtools searches its whole list of chromosomes in every query, so a draft assembly would take quadratic time.
The layout of the list, a B+ tree, is in the supplement to Kent et al. 2010.
"""

import mmap
import struct
from collections.abc import Iterator
from pathlib import Path

CHROMS_A_VIEW = 1000
_TREE_HEADER_BYTES = 32


def views(path: Path) -> Iterator[mmap.mmap]:
    """The file again and again, each time listing some other chromosomes. It is changed only in memory."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY) as view:
        order = "<" if view[0] == 0x26 else ">"
        (tree,) = struct.unpack_from(f"{order}Q", view, 8)
        (name_bytes,) = struct.unpack_from(f"{order}I", view, tree + 8)
        root, item_bytes = tree + _TREE_HEADER_BYTES, name_bytes + 8

        def items(node: int) -> Iterator[bytes]:
            is_leaf, count = struct.unpack_from(f"{order}?xH", view, node)
            for at in range(node + 4, node + 4 + count * item_bytes, item_bytes):
                if is_leaf:
                    yield view[at : at + item_bytes]
                else:
                    yield from items(*struct.unpack_from(f"{order}Q", view, at + name_bytes))

        chroms = [*items(root)]
        for first in range(0, len(chroms), CHROMS_A_VIEW):
            some = chroms[first : first + CHROMS_A_VIEW]
            leaf = struct.pack(f"{order}?xH", True, len(some)) + b"".join(some)
            view[root : root + len(leaf)] = leaf
            view.seek(0)
            yield view
