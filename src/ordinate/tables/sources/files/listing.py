"""Lists the files that a path, folder or glob names, and says which it passed over."""

import glob
import gzip
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ordinate.errors import DataError
from ordinate.tables.sources.files import endings
from ordinate.tables.sources.files.logged_tables import check_not_inside, check_readable, is_delta
from ordinate.tables.sources.reader import readable
from ordinate.text import counted, listed, printable, suggestion

_JOB_MARKERS = ("_SUCCESS", "_metadata", "_common_metadata", "_committed_", "_started_")
_DESKTOP_LITTER = (".DS_Store", "~$", "._")
_DATA = (*endings.BINARY, *endings.DELIMITED, ".jsonl", ".ndjson")


@dataclass
class Listing:
    """Each file or Delta table, with the folder that it was found in."""

    files: list[tuple[Path, Path | None]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def listing_of(data: Any) -> Listing | None:
    """None if `data` names no files."""
    if isinstance(data, list | tuple) and data and all(isinstance(item, str | os.PathLike) for item in data):
        each = list(filter(None, map(listing_of, data)))
        files = [file for found in each for file in found.files]
        return Listing(files, [note for found in each for note in found.notes]) if each else None
    if not isinstance(data, str | os.PathLike) or data == "-":
        return None
    found = _of_path(os.path.expanduser(data))
    check_not_inside([path for path, _ in found.files])
    return found


def _of_path(text: str) -> Listing:
    if os.path.isdir(text):
        return _of_folders([Path(text)], Path(text), f"The folder {printable(text)}")
    if os.path.exists(text):
        return Listing([(Path(text), None)])
    if matches := sorted(glob.glob(text, recursive=True)):
        return _of_glob(list(map(Path, matches)), text)
    folder, name = os.path.split(text)
    near = suggestion(name, os.listdir(folder or ".")) if os.path.isdir(folder or ".") else ""
    raise DataError(f"There is no file {printable(text[:300])}. {near or 'Check the path.'}")


def is_spark_part(path: Path) -> bool:
    """Whether the file is named as Spark and Hadoop name the parts of their output."""
    return path.name.startswith("part-")


def _of_glob(matches: list[Path], pattern: str) -> Listing:
    root, name = Path(pattern.partition("*")[0] + "_").parent, f"The pattern {printable(pattern)}"
    files = [path for path in matches if path.is_file() and not _is_bookkeeping(path)]
    parents = {parent for path in files for parent in path.parents}
    folders = [path for path in matches if path.is_dir() and path not in parents]
    if not files:
        return _of_folders([path for path in folders if path.parent not in folders], root, name)
    found = Listing([(path, root) for path in files if not _is_empty_part(path)], _passed_over(folders, root))
    if not found.files:
        raise DataError(f"{name} matches only empty files.")
    return found


def _of_folders(folders: list[Path], root: Path, name: str) -> Listing:
    entries = [path for folder in folders for path in _entries(folder) if not _is_bookkeeping(path)]
    entries = [path for path in entries if not _is_empty_part(path)]
    files = [path for path in entries if path in folders or _is_data(path)]
    others = sorted(set(entries) - set(files))
    if not files:
        refusals = (endings.refusal(path, printable(str(path))) for path in others)
        reason = next(filter(None, refusals), " ".join(_passed_over(others, root)))
        raise DataError(f"{name} holds no data files, such as .csv or .parquet. {reason}".strip())
    return Listing([(path, root) for path in files], _passed_over(others, root))


def _entries(folder: Path) -> Iterator[Path]:
    """The files at any depth. A Delta table, a hidden folder and a link to a folder are not entered."""
    name = printable(str(folder))
    if is_delta(folder):
        yield folder
        return
    check_readable(folder)
    with readable(name, "a folder"):
        paths = sorted(folder.iterdir())
    for path in paths:
        if path.is_dir() and not path.is_symlink() and not _is_hidden(path):
            yield from _entries(path)
        else:
            yield path


def _is_hidden(path: Path) -> bool:
    return path.name.startswith((".", "_")) and "=" not in path.name


def _is_bookkeeping(path: Path) -> bool:
    is_marker = path.name.startswith(_JOB_MARKERS) and endings.ending_of(path) not in _DATA
    return is_marker or path.suffix == ".crc" or path.name.startswith(_DESKTOP_LITTER)


def _is_data(path: Path) -> bool:
    ending = endings.ending_of(path)
    known = ending in _DATA or (is_spark_part(path) and ending in ("", ".json"))
    return not _is_hidden(path) and ((known and path.is_file()) or is_delta(path))


def _is_empty_part(path: Path) -> bool:
    if not (is_spark_part(path) and path.is_file()):
        return False
    opened = gzip.open if path.suffix == ".gz" else open
    with readable(printable(str(path)), "a table"), opened(path, "rb") as file:
        return not file.read(1)


def _passed_over(paths: list[Path], root: Path) -> list[str]:
    if not paths:
        return []
    names = listed((printable(os.path.relpath(path, root)) for path in paths), 8)
    return [
        f"Passed over {counted(len(paths), 'entry', 'entries')} in {printable(str(root))}: {names}. "
        "To read one that holds rows, give its path, or save it there as .csv or .parquet."
    ]
