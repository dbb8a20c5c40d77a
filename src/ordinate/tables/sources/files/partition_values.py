"""Turns folders named `column=value` into values that have one type for all the files."""

from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote

import polars as pl

Files = Sequence[tuple[Path, Path | None]]  # each with the folder that it was found in
_MISSING = ("NA", "<NA>", "nan", "NaN", "null", "NULL", "None")  # as programs write a missing number


def partition_values(files: Files, na: Sequence[str]) -> list[dict[str, pl.Series]]:
    """For each file, a series of one value for each column that its folders name."""
    texts = [_named_by_folders(path, root) for path, root in files]
    names = dict.fromkeys(name for own in texts for name in own)
    columns = {name: _typed([own.get(name) for own in texts], na) for name in names}
    return [{name: columns[name].slice(i, 1) for name in own} for i, own in enumerate(texts)]


def _named_by_folders(path: Path, root: Path | None) -> dict[str, str | None]:
    folders = path.absolute().parts[len(root.absolute().parts) : -1] if root else ()
    named = (map(unquote, folder.split("=", 1)) for folder in folders if "=" in folder)
    return {name: None if value in ("", "__HIVE_DEFAULT_PARTITION__") else value for name, value in named}


def _typed(values: list[str | None], na: Sequence[str]) -> pl.Series:
    texts = pl.Series(values, dtype=pl.String)
    known = texts.set(texts.is_in([*_MISSING, *na]).fill_null(False), None)
    numbers = known.cast(pl.Int64, strict=False)
    if numbers.null_count() > known.null_count():
        numbers = known.cast(pl.Float64, strict=False)
    if numbers.is_null().all():
        return texts
    # Numbers among words are names, and so are 1.1 and 1.10, which would otherwise become one.
    if numbers.null_count() > known.null_count() or numbers.n_unique() < known.n_unique():
        return texts.cast(pl.Categorical)
    return known if known.str.contains(r"^0\d").any() else numbers
