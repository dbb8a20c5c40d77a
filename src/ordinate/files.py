"""Writes a file whole or not at all."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from ordinate.errors import OptionError

PathLike = str | os.PathLike[str]


@contextmanager
def atomic(path: PathLike, *, durable: bool = True) -> Iterator[BinaryIO]:
    """Open a file that replaces `path` only if the block ends well."""
    given = Path(path).expanduser()
    target = given.resolve()
    draft = target.with_name(f".{target.name[:100]}.{os.urandom(6).hex()}.tmp")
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
        raise OptionError(
            f"Cannot write {os.fspath(path)}: {error.strerror or error}. Any earlier file there is untouched."
        ) from error
    finally:
        if os.path.lexists(draft):
            draft.unlink()


def write_text(path: PathLike, text: str) -> None:
    with atomic(path) as file:
        file.write(text.encode())


def refuse_overwrite(output: PathLike, inputs: Iterable[PathLike]) -> None:
    target = Path(output).expanduser()
    if target.is_file() and any(os.path.exists(path) and target.samefile(path) for path in inputs):
        raise OptionError(f"The output {os.fspath(output)} is also an input. Choose another name for it.")
