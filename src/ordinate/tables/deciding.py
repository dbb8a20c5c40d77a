"""Decides how to read a column of text from the cells seen so far, or says why it cannot be read."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import polars as pl

from ordinate.errors import DataError
from ordinate.tables import spellings
from ordinate.tables.readings import EXACT_INTEGERS, Need, Reading, parse, tidied
from ordinate.tables.source import Source
from ordinate.text import listed, quoted

FEW_CODES = 12  # whole numbers that may stand among words as levels
FEW_TYPED_CODES = 50  # whole numbers, stored as text, that are taken for levels
_GROUPED = r"^\D*[1-9]\d{0,2}[.,]\d{3}\D*$"


class Ambiguous(DataError):
    """The cells so far allow two readings. Later ones may settle it."""


def cells_of(raw: pl.Series, source: Source, where: str, first_row: int) -> pl.DataFrame:
    """The evidence that a stretch of a column gives: each distinct cell, its count and its first row."""
    rows = pl.DataFrame({"cell": tidied(raw, source.na)}).with_row_index("row", first_row + 1).drop_nulls()
    distinct = rows.group_by("cell", maintain_order=True).agg(pl.col("row").first(), count=pl.len())
    return distinct.with_columns(where=pl.lit(where))


def decimal_mark_of(cells: pl.Series) -> str | None:
    """The decimal mark that some cells prove, if they agree."""
    marked = cells.filter(
        cells.str.contains(r"^\D{0,5}[\d.,' ]*\d[.,]\d+\D{0,5}$") & ~cells.str.contains(_GROUPED)
    )
    point, comma = (spellings.numbers(marked, mark).is_not_null().any() for mark in ".,")
    return None if point == comma else "." if point else ","


@dataclass
class Decision:
    column: str
    need: Need
    evidence: pl.DataFrame
    source: Source
    typed: bool
    separator: str | None
    file_decimal: Callable[[], str | None]  # the mark that the other columns prove

    def reading(self) -> Reading:
        seen = self.evidence
        self.evidence = seen.filter(~spellings.is_missing_word(seen["cell"]))
        cells = self.evidence["cell"]
        if cells.is_empty():
            if self.need in ("any", "label") and seen["cell"].is_in(["None", "none"]).any():
                return Reading("text")
            return Reading(self.need if self.need in ("date", "boolean") else "number")
        if self.need != "date" and spellings.booleans(cells).is_not_null().all():
            return Reading("boolean")
        if self.need in ("any", "label") and not cells.str.contains(r"\d|^(?i:true|false)$").any():
            return Reading("text")
        options = self._options(cells)
        fitting = [(reading, values) for reading, values in options if values.is_not_null().all()]
        if fitting and fitting[0][0].kind == "number":
            return self._as_codes(fitting[0][1], len(seen) > len(cells)) or self._number(fitting)
        if fitting:
            return self._date(fitting)
        return self._mixed(*max(options, key=lambda option: self._share(option[1].is_not_null())))

    def _options(self, cells: pl.Series) -> list[tuple[Reading, pl.Series]]:
        readings = []
        if self.need != "date":
            sign = spellings.signs(cells).replace("", None).drop_nulls().mode().sort()
            marks = [self.source.decimal] if self.source.decimal else [".", ","]
            if "." in marks and cells.cast(pl.Float64, strict=False).is_not_null().all():
                readings.append(Reading("number"))
            readings += [Reading("number", mark, sign[0] if len(sign) else "") for mark in marks]
        if self.need not in ("number", "boolean"):
            if self.source.date_format:
                readings.insert(0, Reading("date", self.source.date_format))
            if self.need == "date" or cells.str.contains(spellings.DATE_SHAPE).any():
                orders = (
                    [None] if self.source.date_format else [None, spellings.DAY_FIRST, spellings.MONTH_FIRST]
                )
                readings += [Reading("date", order) for order in orders]
        if self.need != "date":
            readings.append(Reading("boolean"))
        return [(reading, parse(cells, reading)) for reading in readings]

    def _as_codes(self, values: pl.Series, has_gaps: bool) -> Reading | None:
        """Numbers that were meant as names: too long for a double, or stored as text on purpose."""
        cells = self.evidence["cell"]
        if self.need == "label" and (values.abs() >= EXACT_INTEGERS).any():
            return Reading("text")
        if self.need in ("any", "label") and self.typed and cells.str.contains(r"^\d+$").all():
            if self.need == "label":
                return Reading("text")
            if cells.str.contains(r"^0\d").any() or (
                self._are_codes(cells, FEW_TYPED_CODES) and not has_gaps
            ):
                note = f"{quoted(self.column)} holds whole numbers stored as text, so it is a category."
                return Reading("text", note=f"{note} Write I({self._written()}) to use it as a number.")
        return None

    def _number(self, fitting: list[tuple[Reading, pl.Series]]) -> Reading:
        by_mark = {
            reading.spelling: (reading, values) for reading, values in fitting if reading.kind == "number"
        }
        chosen = fitting[0][0]
        if "." in by_mark and "," in by_mark:
            differ = by_mark["."][1] != by_mark[","][1]
            # Among commas, or where there are no separators, a plain 1.234 is what a program wrote.
            settled = chosen.spelling is None and self.separator in (None, ",")
            mark = None if settled else self.file_decimal()
            if mark == ",":
                chosen = by_mark[","][0]
            elif mark is None and not settled and differ.any() and self._could_be_grouped(chosen):
                at = differ.arg_true()[0]
                raise Ambiguous(
                    f"{self._place(at)} could be {by_mark['.'][1][at]:g} or {by_mark[','][1][at]:g}, and no "
                    "other cell settles it. Name the decimal mark: --decimal . or --decimal ,"
                )
        if self.typed and self.need == "any":
            note = f"{quoted(self.column)} holds numbers stored as text, and is used as a number."
            return Reading(
                "number",
                chosen.spelling,
                chosen.sign,
                note=f"{note} C({self._written()}) makes it a category.",
            )
        if chosen.sign == "%":
            return Reading(
                "number",
                chosen.spelling,
                "%",
                note=f"{quoted(self.column)} is in percent: 12% is read as 12.",
            )
        return chosen

    def _could_be_grouped(self, reading: Reading) -> bool:
        if reading.spelling or self.separator == ";":
            return True
        return bool(self.evidence["cell"].str.contains(r"^-?\d{3}$").any())

    def _date(self, fitting: list[tuple[Reading, pl.Series]]) -> Reading:
        reading, values = fitting[0]
        if reading.spelling == spellings.DAY_FIRST and len(fitting) > 1 and (values != fitting[1][1]).any():
            at = (values != fitting[1][1]).arg_true()[0]
            cell = self.evidence["cell"][at]
            mark = next(c for c in cell if c in "/.-")
            year = "%Y" if cell.split(mark)[2][:4].isdigit() and len(cell.split(mark)[2]) >= 4 else "%y"
            raise Ambiguous(
                f"{self._place(at)} could have the day or the month first, and no other cell settles it. "
                f"Pass --date-format {mark.join(['%d', '%m', year])} or --date-format {mark.join(['%m', '%d', year])}"
            )
        return reading

    def _mixed(self, reading: Reading, values: pl.Series) -> Reading:
        """Some cells fit the best reading and some do not: a category, or a number with stray words."""
        fits, cells = values.is_not_null(), self.evidence["cell"]
        if self.need == "label":
            return Reading("text")
        if self.need == "any":
            if reading.kind == "number" and fits.any() and self._are_codes(cells.filter(fits), FEW_CODES):
                if not cells.str.contains(r"^[+-]?\d*[.,]\d").any():
                    words = listed(map(quoted, cells.filter(~fits).head(10)), 3)
                    note = f"{quoted(self.column)} mixes whole numbers with words such as {words}, so it is a category."
                    return Reading("text", note=f"{note} If they mean a missing number, name them with --na.")
            elif (self._share(fits) < 0.5 and fits.sum() <= 20 and not self._has_units()) or (
                reading.kind == "boolean" and (~fits).sum() > 1
            ):
                return Reading("text")
        at = (~fits).arg_true()[0]
        what = {"number": "a number", "date": "a date", "boolean": "true or false"}[reading.kind]
        if (
            self.evidence["row"][at] == 1
            and (~fits).sum() == 1 == self.evidence["count"][at]
            and not self.typed
        ):
            advice = "If that is a row of units under the header, leave it out with --skip 1 (more if rows stand above the header); otherwise mend"
        elif "total" in cells[at].lower():
            advice = "If that is a row of totals, leave it out with --last-row drop; otherwise mend"
        else:
            advice = "Mend"
        ways = ["the cell", f"pass --na {quoted(cells[at])} if it means missing"]
        if reading.kind == "date":
            ways.append("give the spelling with --date-format")
        elif self._has_units():
            ways[0] = "the column by taking the units out"
        elif any(mark in cells[at] for mark in ".,") and any(c.isdigit() for c in cells[at]):
            ways.append("name the decimal mark with --decimal")
        if self.need == "any":
            ways.append(f"write C({self._written()}) if the column is a category")
        raise DataError(f"{self._place(at)} is not {what}. {advice} {', or '.join(ways)}.")

    def _has_units(self) -> bool:
        """Whether most cells are many different numbers followed by words, such as `12.5 kg`."""
        cells = self.evidence["cell"]
        units = cells.str.extract(r"^[<>~≈]?[+-]?\d[\d.,]*\s*(\D\D{0,11}[23]?)$")
        if units.is_null().all() or units.drop_nulls().n_unique() > 3:
            return False
        amounts = cells.filter(units.is_not_null())
        return (
            self._share(units.is_not_null()) >= 0.5
            and amounts.n_unique() > 3
            and not self._are_codes(amounts, FEW_CODES, whole=False)
        )

    def _are_codes(self, cells: pl.Series, most: int, whole: bool = True) -> bool:
        """Whether these are a few values that repeat."""
        rows = self.evidence.filter(pl.col("cell").is_in(cells.to_list()))["count"].sum()
        few = cells.n_unique() <= min(most, max(rows / 2, 2))
        return bool(few and (not whole or cells.str.contains(r"^[+-]?\d+$").all()))

    def _share(self, chosen: pl.Series) -> float:
        return float(self.evidence["count"].filter(chosen).sum()) / float(self.evidence["count"].sum())

    def _place(self, at: int) -> str:
        found: dict[str, Any] = self.evidence.row(at, named=True)
        return f"{found['where']}, column {quoted(self.column)}, data row {found['row']}: {quoted(found['cell'])}"

    def _written(self) -> str:
        return self.column if self.column.replace(".", "_").isidentifier() else f"`{self.column}`"
