"""Writes a file whole or not at all, and only in the format that its ending names."""

import errno
import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, Literal

from ordinate.errors import OptionError
from ordinate.text import listed

PathLike = str | os.PathLike[str]
Content = Literal["rows", "a table", "a model", "a report", "a query"]

_WRITTEN: dict[Content, list[str]] = {
    "rows": [".csv", ".tsv", ".parquet", ".pq", ".xlsx"],
    "a table": [".md", ".markdown", ".tex", ".latex", ".csv", ".html", ".htm", ".xlsx"],
    "a model": [".json"],
    "a report": [".html", ".htm"],
    "a query": [".sql"],
}
_SHORT_FOR = {".pq": "parquet", ".md": "markdown", ".tex": "latex", ".htm": "html"}
_NEVER_WRITTEN = (
    ".xls .xlsm .xlsb .ods .numbers .dta .sav .zsav .por .sas7bdat .xpt .rds .rda .rdata .mat .dbf "
    ".arrow .arrows .feather .ipc .orc .avro .h5 .hdf5 .nc .npy .npz .db .sqlite .sqlite3 .duckdb "
    ".jsonl .ndjson .xml .yaml .yml .toml .pkl .pickle .joblib .onnx .pmml .pt .pth .safetensors "
    ".pdf .doc .docx .odt .rtf .ppt .pptx .odp .epub .ipynb .ps .eps "
    ".png .svg .jpg .jpeg .gif .tif .tiff .bmp .webp .gz .bz2 .xz .zst .lz4 .zip .7z .tar .tgz"
)
_KNOWN = set(_NEVER_WRITTEN.split()).union(*_WRITTEN.values())


def format_for(content: Content, path: PathLike) -> str | None:
    """The format that the ending names, or None if it names none. One that we do not write is refused."""
    ending, written = Path(path).suffix.lower(), _WRITTEN[content]
    if ending in _KNOWN and ending not in written:
        endings = listed(written, len(written), "or")
        raise OptionError(f"Cannot write a {ending} file for {content}. Give a name that ends in {endings}.")
    return _SHORT_FOR.get(ending, ending[1:]) if ending in written else None


def _hidden_beside(target: Path, ending: str) -> Path:
    """A name may have 255 bytes, and a letter may take four."""
    return target.with_name(f".{target.name[:50]}.{ending}")


@contextmanager
def atomic(path: PathLike, *, durable: bool = True) -> Iterator[BinaryIO]:
    """Open a file that replaces `path` only if the block ends well."""
    given = Path(path).expanduser()
    target = given.resolve()
    draft = _hidden_beside(target, f"{os.urandom(6).hex()}.tmp")
    try:
        if given.exists() and not given.is_file():  # a device or a pipe cannot be replaced
            with given.open("wb") as file:
                yield file
            return
        with draft.open("xb") as file:
            yield file
            file.flush()
            if durable:
                os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise OptionError(f"{_failure(path, error)}. Any earlier file there is untouched.") from error
    finally:
        if os.path.lexists(draft):
            draft.unlink()


def _failure(path: PathLike, error: OSError) -> str:
    return f"Cannot write {os.fspath(path)}: {error.strerror or error}"


def write_text(path: PathLike, text: str) -> None:
    with atomic(path) as file:
        file.write(text.encode())


@contextmanager
def printing() -> Iterator[None]:
    """Flush what the block prints. If the reader has gone, raise `BrokenPipeError` on Windows too."""
    try:
        yield
        sys.stdout.flush()
    except OSError as error:
        if error.errno == errno.EINVAL:
            raise BrokenPipeError(errno.EPIPE, os.strerror(errno.EPIPE)) from error
        raise


@printing()
def print_utf8(data: bytes) -> None:
    """Write for another program to read: neither the locale nor the platform's line ends may change it."""
    sys.stdout.flush()
    if hasattr(sys.stdout, "buffer"):
        sys.stdout.buffer.write(data)
    else:  # a notebook takes only text
        sys.stdout.write(data.decode(errors="replace"))


@contextmanager
def locked(path: PathLike) -> Iterator[None]:
    """Wait until no other process is in such a block for this file, under any of its symbolic links."""
    from filelock import FileLock

    given = Path(path).expanduser()
    target = given.resolve()
    marker = _hidden_beside(target, "lock")
    if given.exists() and not given.is_file():  # a device or a pipe holds no rows to lose
        yield
        return
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(marker))
        except OSError as error:
            raise OptionError(f"{_failure(path, error)} for its lock, {marker.name}.") from error
        try:
            yield
        finally:
            # Removed while still held: filelock starts again if the file that it has locked is gone.
            with suppress(OSError):
                marker.unlink()


def refuse_overwrite(output: PathLike, inputs: Iterable[PathLike]) -> None:
    target = Path(output).expanduser()
    if target.is_file() and any(os.path.exists(path) and target.samefile(path) for path in inputs):
        raise OptionError(f"The output {os.fspath(output)} is also an input. Choose another name for it.")
