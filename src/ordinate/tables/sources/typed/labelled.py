"""Reads Stata and SPSS files, whose numbers may carry labels."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from ordinate.errors import DataError
from ordinate.tables.sources.files.endings import ending_of
from ordinate.tables.sources.reader import Reader, readable
from ordinate.text import how_to_install, quoted


class Labelled(Reader):
    """The file is read whole. A column in which every value has a label is a category."""

    def __init__(self, path: Path, name: str, wanted: Collection[str], rows: int | None) -> None:
        ending = ending_of(path)
        kind = "a Stata file" if ending == ".dta" else "an SPSS file"
        try:
            import pyreadstat
        except ImportError:
            advice = how_to_install("readstat")
            raise DataError(f"{name} is {kind}, which needs pyreadstat. {advice}") from None
        by_ending: dict[str, Any] = {".dta": pyreadstat.read_dta, ".por": pyreadstat.read_por}
        read = by_ending.get(ending, pyreadstat.read_sav)
        with readable(name, kind, pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError):
            self.table, about = read(str(path), output_format="polars", row_limit=rows or 0)
        self.name, self.path, self.header = name, path, self.table.columns
        self.codes: dict[str, dict[str, float]] = {}
        for column, labels in about.variable_value_labels.items():
            if column in self.header and self.table[column].dtype.is_numeric():
                note = self._apply_labels(column, labels)
                self.notes = (*self.notes, note) if note and column in wanted else self.notes

    def _apply_labels(self, column: str, labels: Mapping[Any, str]) -> str | None:
        values = self.table[column].cast(pl.Float64).fill_nan(None)
        present = values.drop_nulls().unique().sort().to_list()
        named = [code for code in present if code in labels]
        if not named:
            return None
        if len(named) < len(present):
            return (
                f"Only some values of {quoted(column)} have labels, such as {named[0]:.15g} for "
                f"{quoted(labels[named[0]])}, so it is read as numbers. Name any that mean missing with --na."
            )
        texts = {code: labels[code].strip() for code in present}
        uses = Counter(texts.values())
        levels = [text if text and uses[text] == 1 else f"{text} ({code:g})" for code, text in texts.items()]
        self.codes[column] = dict(zip(levels, present))
        category = values.replace_strict(present, levels, return_dtype=pl.Enum(levels))
        self.table = self.table.with_columns(category)
        return None

    def frames(self, columns: Sequence[int], numeric: Collection[int]) -> Iterator[pl.DataFrame]:
        yield self.table.select(pl.nth(columns))
