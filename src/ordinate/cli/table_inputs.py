"""What `ordinate table` is given: models or a printed answer, and the names of terms."""

import csv
import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import ordinate as od
from ordinate.cli.options import each_once, names_in
from ordinate.errors import OptionError
from ordinate.text import printable, quoted

_MASK = "\uffff"  # Unicode keeps it out of all text
_BEFORE_JSON = b"\xef\xbb\xbf\xff\xfe\0 \t\r\n"  # spaces and byte-order marks, as PowerShell's > writes


def _masked(text: str, mark: str) -> str:
    """Hide each mark that stands in brackets, as in `ns(x, df=4)`."""
    depth, letters = 0, []
    for letter in text:
        if letter in "([":
            depth += 1
        elif letter in ")]":
            depth = max(depth - 1, 0)
        letters.append(_MASK if depth and letter == mark else letter)
    return "".join(letters)


def terms_in(values: Sequence[str] | None) -> list[str] | None:
    if not values:
        return None
    return [name.replace(_MASK, ",") for name in names_in([_masked(value, ",") for value in values])]


def _settings(option: str, given: Sequence[str] | None, form: str) -> dict[str, str]:
    """Brackets protect an equals sign in a name."""
    found = []
    for setting in given or ():
        if (place := _masked(setting, "=").find("=")) < 1:
            raise OptionError(f"{option} is {quoted(setting)}. Write {form}.")
        found.append((setting[:place].strip(), setting[place + 1 :]))
    return each_once(option, found)


def rows_in(given: Sequence[str] | None) -> dict[str, list[str | None]]:
    """Double quotes protect a comma in a cell."""
    rows = _settings("--row", given, "TITLE=CELLS, such as 'Controls=No,Yes'")
    cells = (next(csv.reader([printable(text)], skipinitialspace=True)) or [""] for text in rows.values())
    return {title: [cell.strip() or None for cell in own] for title, own in zip(rows, cells)}


def labels_in(given: Sequence[str] | None) -> dict[str, str]:
    labels = _settings("--label", given, "NAME=TEXT, such as 'educ=Schooling'")
    return {name: text.strip() for name, text in labels.items()}


def _holds_answer(path: str) -> bool:
    """An answer is a JSON list, and a model is an object. A file that cannot be read is left to `load`."""
    if path == "-":
        return True
    place = os.path.expanduser(path)
    if not (os.path.isfile(place) and os.access(place, os.R_OK)):
        return False
    with open(place, "rb") as file:
        return file.read(64).lstrip(_BEFORE_JSON).startswith(b"[")


def _read_answer(path: str) -> Any:
    import polars as pl

    data = sys.stdin.buffer.read() if path == "-" else Path(path).expanduser().read_bytes()
    try:
        rows = json.loads(data)
        if isinstance(rows, list) and rows and all(isinstance(row, dict) for row in rows):
            return pl.DataFrame(rows, infer_schema_length=None)
    except (ValueError, TypeError, OverflowError, RecursionError, pl.exceptions.PolarsError):
        pass
    raise OptionError(
        f"{'Standard input' if path == '-' else path} holds no table. "
        "Give what means, slopes, compare or a table of show prints with --json, or name a saved model."
    )


def file_headings(paths: Sequence[str]) -> Sequence[str]:
    names = [Path(path).stem for path in paths]
    return names if len(set(names)) == len(names) else paths


def read_tables(paths: Sequence[str]) -> Any:
    """One answer or model, or several under the names of their files."""
    if len(kinds := set(map(_holds_answer, paths))) > 1:
        for path in paths:  # a file that is missing is neither
            if not _holds_answer(path):
                od.load(path)
        raise OptionError("Models stand beside models, and answers beside answers. Give each kind by itself.")
    several = dict(zip(file_headings(paths), map(_read_answer if kinds.pop() else od.load, paths)))
    return several if len(several) > 1 else next(iter(several.values()))
