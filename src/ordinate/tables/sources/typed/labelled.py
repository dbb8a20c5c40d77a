"""Reads Stata and SPSS files, whose numbers may carry labels or stand for dates."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from ordinate.errors import DataError
from ordinate.tables.sources.files.endings import ending_of
from ordinate.tables.sources.reader import Reader, readable
from ordinate.tables.sources.series import without_missing_codes
from ordinate.tables.sources.source import Source
from ordinate.tables.sources.typed import date_formats
from ordinate.text import how_to_install, quoted


class Labelled(Reader):
    """The file is read whole. A column in which every value has a label is a category."""

    def __init__(self, path: Path, name: str, wanted: Collection[str], source: Source) -> None:
        self.name, self.path = name, path
        self.table, about = _read(path, name, source, disable_datetime_conversion=not source._in_format_2)
        self.header = self.table.columns
        self.codes: dict[str, dict[str, float]] = {}
        self.stata_dates: dict[str, str] = {}
        displays = {column: about.original_variable_types.get(column) or "" for column in self.header}
        years = [column for column, display in displays.items() if date_formats.is_stata_year(display)]
        self.as_dates = dict.fromkeys(years, date_formats.year_start)
        conversion = date_formats.of_stata if ending_of(path) == ".dta" else date_formats.of_spss
        for column in self.table.select(pl.selectors.numeric()).columns:
            labels = about.variable_value_labels.get(column, {})
            convert = None if source._in_format_2 else conversion(displays[column])
            if not (labels or convert):
                if about.readstat_variable_types[column] == "float" and not source._in_format_2:
                    self.table = self.table.with_columns(self.table[column].cast(pl.Float32))  # as stored
                continue
            values = self.table[column].cast(pl.Float64).fill_nan(None)
            if convert:
                values = without_missing_codes(values, source.na)
                self.table = self.table.with_columns(convert(values).alias(column))
                if conversion is date_formats.of_stata and self.table[column].dtype != pl.Duration:
                    self.stata_dates[column] = displays[column]
            present = values.drop_nulls().unique().sort().to_list() if labels else []
            named = [code for code in present if code in labels]
            if named and len(named) == len(present) and not convert:
                self._make_category(values, {code: labels[code].strip() for code in present}, source)
            elif 0 < len(named) < len(present) and column in wanted:
                note = (
                    f"Only some values of {quoted(column)} have labels, such as {named[0]:.15g} for "
                    f"{quoted(labels[named[0]])}, so it is read as {'times' if convert else 'numbers'}. "
                    "Name any that mean missing with --na."
                )
                self.notes = (*self.notes, note)

    def _make_category(self, values: pl.Series, texts: Mapping[float, str], source: Source) -> None:
        """A label that is empty, or that several codes share, is followed by its code."""
        uses = Counter(texts.values())
        spelled = {code: repr(code).removesuffix(".0") for code in texts}
        if source._in_format_2:  # a code had six digits, which serve where they tell the levels apart
            short = {code: f"{code:g}" for code in texts}
            spelled = short if len({(texts[c], short[c]) for c in texts}) == len(texts) else spelled
        levels = [text if text and uses[text] == 1 else f"{text} ({spelled[c]})" for c, text in texts.items()]
        if len(set(levels)) < len(levels):  # a label itself reads like that
            levels = [f"{text} ({spelled[code]})" for code, text in texts.items()]
        self.codes[values.name] = dict(zip(levels, texts))
        category = values.replace_strict(list(texts), levels, return_dtype=pl.Enum(levels))
        self.table = self.table.with_columns(category)

    def frames(self, columns: Sequence[int], numeric: Collection[int]) -> Iterator[pl.DataFrame]:
        yield self.table.select(pl.nth(columns))


def _read(path: Path, name: str, source: Source, **options: bool) -> tuple[pl.DataFrame, Any]:
    ending = ending_of(path)
    kind = "a Stata file" if ending == ".dta" else "an SPSS file"
    try:
        import pyreadstat
    except ImportError:
        raise DataError(f"{name} is {kind}, which needs pyreadstat. {how_to_install('readstat')}") from None
    by_ending: dict[str, Any] = {".dta": pyreadstat.read_dta, ".por": pyreadstat.read_por}
    read = by_ending.get(ending, pyreadstat.read_sav)
    with readable(name, kind, pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError):
        table, about = read(str(path), output_format="polars", row_limit=source.rows or 0, **options)
    return table, about
