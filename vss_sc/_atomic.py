"""Files that appear whole or not at all."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ._log import listing


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path, for a file or a folder, that takes the place of ``path`` on success."""
    target = Path(path)
    require_folder(target)
    with tempfile.TemporaryDirectory(prefix=".unfinished-", dir=target.parent) as folder:
        draft = Path(folder) / f"{target.name[-200:]}.part"
        yield draft
        if draft.is_dir() and target.exists():  # a folder cannot be renamed over another
            target.rename(Path(folder) / "replaced")
        draft.replace(target)


def require_folder(path: Path) -> None:
    """Refuse a path whose folder is not there."""
    if not path.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: create the folder {path.parent} first.")


def require_new(paths: Iterable[Path], *, overwrite: bool) -> None:
    """Refuse to replace files unasked."""
    if not overwrite and (present := [path for path in paths if path.exists()]):
        raise FileExistsError(
            f"Not replacing {listing(present, 3)}. Write elsewhere, or pass overwrite=True (--force)."
        )
