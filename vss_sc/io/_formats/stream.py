"""Text files, gzipped or not, as bytes."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

type PathLike = str | os.PathLike[str]
FRAGMENTS = "fragments.tsv"
CHUNK_BYTES = 2**23  # also the limit on a line's length
_BGZF_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"


def existing(path: PathLike) -> Path:
    """The path of a file that is there."""
    path = Path(path).expanduser()
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {path}. Check the path.")
    return path


def are_large(paths: Iterable[Path]) -> bool:
    """Whether reading some files takes long enough to start processes for."""
    return sum(path.stat().st_size for path in paths) > 2**23


def format_of(path: Path) -> str:
    """The extension that names the format, in lower case. 10x's fragments are known by that word in a .tsv's name."""
    suffix = Path(path.name.lower().removesuffix(".gz").removesuffix(".bgz")).suffix
    return FRAGMENTS if suffix == ".tsv" and "fragments" in path.name.lower() else suffix


def stem_of(path: Path) -> str:
    """The file's name without its format or compression."""
    return Path(path.stem).stem if path.suffix.lower() in (".gz", ".bgz") else path.stem


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    """A stream of the file's uncompressed bytes. A truncated file is an error."""
    import pyarrow as pa

    with path.open("rb") as raw:
        head = raw.read(16)
        if head[:4] == _BGZF_END[:4] and head[12:] == _BGZF_END[12:16]:  # cut between blocks, it would still decompress
            raw.seek(max(path.stat().st_size - len(_BGZF_END), 0))
            if raw.read() != _BGZF_END:
                raise ValueError(f"{path} is truncated: it lacks bgzip's end-of-file block. Copy or download it again.")
    try:
        with pa.input_stream(str(path), compression="gzip" if head[:2] == _BGZF_END[:2] else None) as stream:
            yield stream
    except OSError as error:
        raise ValueError(f"{path} is truncated or damaged ({error}). Copy or download it again.") from error


def chunks(path: Path) -> Iterator[bytes]:
    """The file in pieces of whole lines, each line ending in a line feed."""
    with opened(path) as stream:
        text = stream.read(CHUNK_BYTES).removeprefix(_BYTE_ORDER_MARK)
        if b"\0" in text[:4096]:
            raise ValueError(f"{path} is not UTF-8 text. Save it as that, or give it its format's usual extension.")
        while text:
            more = stream.read(CHUNK_BYTES)
            text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text
            if not more:
                yield text if text.endswith(b"\n") else text + b"\n"
                return
            if not (cut := text.rfind(b"\n") + 1) or len(text) - cut > CHUNK_BYTES // 2:
                raise ValueError(
                    f"{path} has a line of over {CHUNK_BYTES // 2**21} MB, so it is not a table. Check that it is the "
                    "right file."
                )
            yield text[:cut]
            text = text[cut:] + more


def decoded(text: bytes, path: Path) -> str:
    """Some of a file's bytes, as text."""
    try:
        return text.decode()
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text ({error}). Save it as UTF-8.") from error
