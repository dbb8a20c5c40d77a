"""Decides how to read a column of text from the cells seen so far, or says why it cannot be read."""

import re
from dataclasses import dataclass, replace
from functools import cached_property, partial

import polars as pl

from ordinate.errors import DataError
from ordinate.tables.columns import spellings
from ordinate.tables.columns.column_type import EXACT_INTEGERS, PACKED_DATE, ColumnType, Need, parse, tidied
from ordinate.tables.sources.reader import Reader
from ordinate.tables.sources.source import Source
from ordinate.text import listed, quoted

FEW_CODES = 12  # whole numbers that may stand among words as levels
MOST_COMPARED = 2000  # levels; more are names or codes, and would take long to compare
FEW_TYPED_CODES = 50  # whole numbers, stored as text, that are taken for levels
_FEW_NOTES = 3  # rows under a header, such as units or a survey's questions
_WITH_MARK = r"^\D{0,5}[\d.,' ]*\d[.,]\d+\D{0,5}$"
_GROUPED = r"^\D*[1-9]\d{0,2}[.,]\d{3}\D*$"


class Ambiguous(DataError):
    """The cells so far allow two readings. Later ones may settle it."""


def cells_of(raw: pl.Series, source: Source, where: str, first_row: int) -> pl.DataFrame:
    """The evidence in a stretch of a column: each distinct cell, its count and its first and last rows."""
    rows = pl.DataFrame({"cell": tidied(raw, source.na)}).with_row_index("row", first_row + 1).drop_nulls()
    distinct = rows.group_by("cell", maintain_order=True).agg(
        pl.col("row").first(), last=pl.col("row").last(), count=pl.len()
    )
    return distinct.with_columns(where=pl.lit(where))


def _date_format(order: str, date: re.Match[str]) -> str:
    return f"%{order[0]}{date[1]}%{order[1]}{date[2]}%{'Y' if len(date[3]) > 2 else 'y'} "


@dataclass
class Decision:
    column: str
    need: Need
    source: Source
    reader: Reader
    has_formula: bool = True  # whether the user has one in which to write C() or I()

    def reading(self, seen: pl.DataFrame) -> ColumnType:
        """`seen` comes from `cells_of`. It may be asked again with more of it."""
        self.evidence = seen.filter(~spellings.is_missing_word(seen["cell"]))
        self.cells = cells = self.evidence["cell"]
        if cells.is_empty():
            if self.need in ("any", "label") and seen["cell"].is_in(["None", "none"]).any():
                return ColumnType("text")
            return ColumnType(self.need if self.need in ("date", "boolean") else "number")
        if self.need != "date" and spellings.booleans(cells).is_not_null().all():
            return ColumnType("boolean")
        if self.need in ("any", "label") and not cells.str.contains(r"\d|^(?i:true|false)$").any():
            return ColumnType("text")
        options = self._options(cells)
        fitting = [(reading, values) for reading, values in options if values.is_not_null().all()]
        if fitting and fitting[0][0].kind == "number":
            return self._as_codes(fitting[0][1], len(seen) > len(cells)) or self._number(fitting)
        if fitting:
            return self._date(fitting)
        return self._mixed(*max(options, key=lambda option: self._share(option[1].is_not_null())))

    def _options(self, cells: pl.Series) -> list[tuple[ColumnType, pl.Series]]:
        readings = []
        if self.need != "date":
            sign = spellings.signs(cells).replace("", None).drop_nulls().mode().sort()
            marks = [self.source.decimal] if self.source.decimal else [".", ","]
            if self.reader.has_number_cells(self.column):
                marks = ["."]
            if "." in marks and cells.cast(pl.Float64, strict=False).is_not_null().all():
                readings.append(ColumnType("number"))
            usual = sign[0] if len(sign) else ""
            signs = [usual, ""] if usual == "%" else [usual]  # a percent sign must be on all cells or on none
            readings += [ColumnType("number", mark, each) for each in signs for mark in marks]
        if self.need not in ("number", "boolean"):
            if self.source.date_format:
                readings.insert(0, ColumnType("date", self.source.date_format))
            if self.need == "date" or cells.str.contains(spellings.DATE_SHAPE).any():
                orders = [] if self.source.date_format else [spellings.DAY_FIRST, spellings.MONTH_FIRST]
                readings += [ColumnType("date", order) for order in (None, *orders)]
            if self.need == "date":
                readings.append(ColumnType("date", PACKED_DATE))
            if self.need in ("date", "numeric"):  # where a category would do, 2024-01 is one
                readings.append(ColumnType("date", spellings.PERIODS))
        if self.need != "date":
            readings.append(ColumnType("boolean"))
        return [(reading, parse(cells, reading)) for reading in readings]

    def _as_codes(self, values: pl.Series, has_gaps: bool) -> ColumnType | None:
        """Numbers that were meant as names: too long for a double, or stored as text on purpose."""
        if self.need == "label" and (values.abs() >= EXACT_INTEGERS).any():
            return ColumnType("text")
        if self.need in ("any", "label") and self.reader.typed and self.cells.str.contains(r"^\d+$").all():
            if self.need == "label":
                return ColumnType("text")
            has_leading_zero = self.cells.str.contains(r"^0\d").any()
            if has_leading_zero or (self._are_codes(self.cells, FEW_TYPED_CODES) and not has_gaps):
                note = f"{quoted(self.column)} holds whole numbers stored as text, so it is a category."
                how = f"Write I({self._written()})" if self.has_formula else "Store it as numbers"
                return ColumnType("text", note=f"{note} {how} to use it as a number.")
        return None

    def _number(self, fitting: list[tuple[ColumnType, pl.Series]]) -> ColumnType:
        by_mark = {option[0].spelling: option for option in fitting if option[0].kind == "number"}
        chosen = fitting[0][0]
        notes = []
        if not self.source.decimal and self.reader.has_number_cells(self.column):
            doubtful = self.cells.str.contains(r"^\D*[1-9]\d{0,2},\d{3}\D*$")
            if doubtful.any():
                raise DataError(
                    f"{self._cited(doubtful.arg_true()[0])} is text among number cells, and its comma could "
                    "mark thousands or decimals. Name the decimal mark: --decimal . or --decimal ,"
                )
        if "." in by_mark and "," in by_mark:
            chosen = self._by_doubtful_mark(chosen, by_mark["."][1], *by_mark[","])
        if self.reader.typed and self.need == "any":
            notes.append(f"{quoted(self.column)} holds numbers stored as text, and is used as a number.")
            notes += [f"C({self._written()}) makes it a category."] if self.has_formula else []
        if chosen.sign == "%":
            notes.append(f"{quoted(self.column)} is in percent: 12% is read as 12.")
        return replace(chosen, note=" ".join(notes) or None)

    def _by_doubtful_mark(
        self, plain: ColumnType, with_point: pl.Series, comma: ColumnType, with_comma: pl.Series
    ) -> ColumnType:
        """Every cell can be read with either decimal mark, so the rest of the file has a say."""
        differ = with_point != with_comma
        # Among commas or spaces, or in a format with types, a bare 1.234 is what a program wrote.
        usual = plain.spelling is None and self.reader.separator not in (";", "\t", "|")
        if usual and not differ.any():
            return plain
        mark = self._file_decimal
        if mark == "." or (mark is None and (usual or not differ.any())):
            return plain
        if mark == "," and not usual:
            return comma
        at = differ.arg_true()[0]
        raise Ambiguous(
            f"{self._cited(at)} could be {with_point[at]:g} or {with_comma[at]:g}, and no other cell "
            "settles it. Name the decimal mark: --decimal . or --decimal ,"
        )

    @cached_property
    def _file_decimal(self) -> str | None:
        """The decimal mark that the first cells of all the columns prove, if they agree."""
        sample = self.reader.sample([j for j, title in enumerate(self.reader.header) if title])
        texts = [] if sample is None else [c.head(1000) for c in sample if c.dtype == pl.String]
        if not texts:
            return None
        cells = pl.concat(texts).drop_nulls().str.strip_chars()
        telling = cells.filter(cells.str.contains(_WITH_MARK) & ~cells.str.contains(_GROUPED))
        proven = [mark for mark in ".," if spellings.numbers(telling, mark).is_not_null().any()]
        return proven[0] if len(proven) == 1 else None

    def _date(self, fitting: list[tuple[ColumnType, pl.Series]]) -> ColumnType:
        reading, values = fitting[0]
        if reading.spelling == spellings.DAY_FIRST and len(fitting) > 1 and (values != fitting[1][1]).any():
            at = (values != fitting[1][1]).arg_true()[0]
            cell = self.cells[at]
            first, second = (
                re.sub(r"^\d+(\D)\d+(\D)(\d+)", partial(_date_format, order), cell) for order in ("dm", "md")
            )
            raise Ambiguous(
                f"{self._cited(at)} could have the day or the month first, and no other cell settles it. "
                f"Pass --date-format {first.split()[0]} or --date-format {second.split()[0]}"
            )
        return reading

    def _mixed(self, reading: ColumnType, values: pl.Series) -> ColumnType:
        """Some cells fit the best reading and some do not: a category, or a number with stray words."""
        if self.need == "label":
            return ColumnType("text")
        fits = values.is_not_null()
        dated = self.cells.str.contains(spellings.DATE_SHAPE)
        if not self.source.date_format:  # 1.2.10 is no date
            dated &= self.cells.str.contains(r"\b(?:19|20)\d\d\b")
        is_preamble = fits.any() and (self.evidence["last"].filter(~fits) <= self.reader.preamble.rows).all()
        if self.need in ("any", "numeric") and self._share(dated) >= 0.5:
            reading = ColumnType("date")
        elif self.need == "any" and not is_preamble and (category := self._as_category(reading, fits)):
            return category
        at = (~fits).arg_true()[0]
        cell = self.cells[at]
        what = {"number": "a number", "date": "a date", "boolean": "true or false"}[reading.kind]
        advice = "Mend"
        if self.evidence["row"][at] == 1 and not self.source.header:
            advice = "If that row is a header, leave --no-header out; otherwise mend"
        elif skip := self._skip_advice(fits):
            advice = f"{skip}; otherwise mend"
        elif at and "total" in cell.lower():
            advice = "If that is a row of totals, leave it out with --last-row drop; otherwise mend"
        remedy = f"{advice} {', or '.join(self._ways(cell, reading))}.{self._footer(fits)}"
        raise DataError(f"{self._cited(at)} is not {what}. {remedy}")

    def _ways(self, cell: str, reading: ColumnType) -> list[str]:
        """What to mend, and then what else would settle a cell that does not fit."""
        ways = ["the cell"]
        if spellings.may_mean_missing(cell):
            ways.append(f"pass --na {quoted(cell)} if it means missing")
        if reading.kind == "date" and re.fullmatch(r"[1-5]\d{4}(\.\d+)?", cell):
            ways[0] = "the column: if it holds a spreadsheet's counts of days, format it as dates there"
        elif reading.kind == "date":
            ways.append("give the spelling with --date-format")
        elif cell.startswith(("<", ">", "≤", "≥")):
            ways[0] = "each such bound by putting a number in its place"
        elif self._has_units():
            ways[0] = "the column by taking the units out"
        elif any(spellings.numbers(pl.Series([cell]), mark, reading.sign).count() for mark in ".,"):
            ways.append("name the decimal mark with --decimal if all the cells share it")
        elif len(ways) == 1 and reading.kind == "number":
            ways[0] = "each such cell so that it holds one number and no more"
        if self.need == "any" and self.has_formula:
            ways.append(f"write C({self._written()}) if the column is a category")
        return ways

    def _skip_advice(self, fits: pl.Series) -> str:
        """For where the first cells do not fit, and are not seen again among the data."""
        start = self.evidence.filter(fits).select(pl.min("row")).item() or 0
        early = self.evidence.filter(~fits, pl.col("row") < start)
        if early.is_empty() or (early["last"] > start).any():
            return ""
        preamble, last = self.reader.preamble, early.select(pl.max("last")).item()
        if self.reader.typed and last <= _FEW_NOTES and spellings.may_mean_missing(early["cell"][0]):
            what = "that is a row of notes" if last == 1 else f"the first {last} rows are notes"
            return f"If {what} under the header, drop {'it' if last == 1 else 'them'} from the table"
        beside_data = early.filter(pl.col("last") > preamble.rows)["cell"]
        has_values = not all(map(spellings.may_mean_missing, beside_data))
        return "" if has_values else preamble.advice(last)

    def _footer(self, fits: pl.Series) -> str:
        """Advice for where no cell fits after the first that does not."""
        first = self.evidence.filter(~fits).row(0, named=True)
        fitting = self.evidence.filter(fits)
        if fitting.is_empty() or (fitting["last"] > first["row"]).any():
            return ""
        return self.reader.footer_advice(first["row"] - 1)

    def _as_category(self, reading: ColumnType, fits: pl.Series) -> ColumnType | None:
        fitting, words = self.cells.filter(fits), self.cells.filter(~fits)
        if reading.kind == "boolean" and len(words) > 1:
            return ColumnType("text")
        if reading.kind == "number" and len(fitting) and self._are_codes(fitting, FEW_CODES):
            if words.str.contains(r"^[+-]?\d*[.,]\d+$").any() or self._has_units():
                return None
            note = (
                f"{quoted(self.column)} mixes whole numbers with words such as "
                f"{listed(map(quoted, words.head(3)))}, so it is a category."
            )
            if all(map(spellings.may_mean_missing, words)):
                note += " If they mean a missing number, name them with --na."
            else:
                note += " To use it as a number, put a number in place of each."
            return ColumnType("text", note=note + self._footer(fits))
        mostly_words = self._share(fits) < 0.5 and len(fitting) <= max(2, len(words))
        return ColumnType("text") if mostly_words and not self._has_units() else None

    def _has_units(self) -> bool:
        """Whether most cells are many different numbers with words, such as `12.5 kg` or `kr 12.50`."""
        after = self.cells.str.extract(r"^[<>~≈]?[+-]?\d[\d.,]*\s*([^\d.,]\D{0,11}[23]?)$")
        units = after.fill_null(self.cells.str.extract(r"^([^\d+-]{1,5})[+-]?[\d.,]*\d[.,]\d+\D?$"))
        if units.drop_nulls().n_unique() > 3 or self._share(units.is_not_null()) < 0.5:
            return False
        amounts = self.cells.filter(units.is_not_null())
        return amounts.n_unique() > 3 and not self._are_few(amounts, FEW_CODES)

    def _are_codes(self, cells: pl.Series, most: int) -> bool:
        return self._are_few(cells, most) and bool(cells.str.contains(r"^[+-]?\d+$").all())

    def _are_few(self, cells: pl.Series, most: int) -> bool:
        """Whether these are a few values that repeat."""
        rows = self.evidence.filter(pl.col("cell").is_in(cells.to_list()))["count"].sum()
        return cells.n_unique() <= min(most, max(float(rows) / 2, 2))

    def _share(self, chosen: pl.Series) -> float:
        return float(self.evidence["count"].filter(chosen).sum()) / float(self.evidence["count"].sum())

    def _cited(self, at: int) -> str:
        where, row = self.evidence["where"][at], self.evidence["row"][at]
        return f"{where}, column {quoted(self.column)}, data row {row}: {quoted(self.cells[at])}"

    def _written(self) -> str:
        return self.column if self.column.replace(".", "_").isidentifier() else f"`{self.column}`"
