"""Files that appear whole or not at all."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path, for a file or a folder, that takes the place of ``path`` on success."""
    target = Path(path)
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {target}: create the folder {target.parent} first.")
    with tempfile.TemporaryDirectory(prefix=".unfinished-", dir=target.parent) as folder:
        draft = Path(folder) / f"{target.name[-200:]}.part"
        yield draft
        if draft.is_dir() and target.exists():  # a folder cannot be renamed over another
            target.rename(Path(folder) / "replaced")
        draft.replace(target)
