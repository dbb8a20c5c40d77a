"""Evaluates a formula's expressions on a batch. Arithmetic is done in pairs, so powers lose nothing."""

import operator
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, datetime
from functools import reduce
from typing import Any

import numpy as np
import polars as pl

from ordinate.design.bases.bumps import Joint, bumps_of, level_numbers
from ordinate.design.bases.hats import HatEntries, Hats
from ordinate.design.crossing import crossed_levels
from ordinate.design.design import MISSING_LEVEL, Design
from ordinate.design.float32 import cell_column, snapped
from ordinate.design.functions.calendar import DAY, HOUR, DatePart, local_label, offsets_in, zone_named
from ordinate.design.functions.kinds import Basis, State, Transform, Value, rounded
from ordinate.errors import DataError, FormulaError
from ordinate.formula.functions import Function
from ordinate.formula.nodes import Chain, Constant, Name, Node, columns_in, equalities, written
from ordinate.formula.parser import COMPARISONS
from ordinate.formula.terms import Factor, Grouping
from ordinate.kernels.labels import Labels
from ordinate.kernels.pair import Floats, Pair
from ordinate.kernels.rows import Codes
from ordinate.tables.batch import MISSING, Batch, coded_numbers
from ordinate.tables.columns.clocks import SEVERAL_ZONES, Season
from ordinate.tables.columns.column_type import label_of
from ordinate.tables.columns.padding import Padding
from ordinate.text import quoted

_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
_TESTS: dict[str, Callable[[Any, Any], Any]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "&": np.logical_and,
    "|": np.logical_or,
}
_EXACT_POWERS = 64


def compared_number(text: str, column: str, design: Design, *, local: bool = True) -> float:
    """The number that quoted text stands for, beside a column that is not text.

    A time without an offset is in the column's zone if `local`, and else in UTC.
    """
    kind = design.kinds[column]
    try:
        if kind == "date":
            moment = datetime.fromisoformat(text)
            zone = zone_named(design.zones.get(column) if local else None)
            return moment.replace(tzinfo=moment.tzinfo or zone).timestamp() / DAY
        return float({"true": "1", "false": "0"}.get(text.lower(), text))
    except ValueError:
        problem = f"{quoted(column)} is a {kind} column, so it cannot be compared with {quoted(text)}."
        like = "2020-12-31" if kind == "date" else "12"
        raise FormulaError(f"{problem} Write a value such as {like!r}.") from None


def clock_seconds(text: str) -> float | None:
    """The seconds since 1970 of quoted text that is a clock's time, and so has no offset of its own."""
    with suppress(ValueError):
        if not (moment := datetime.fromisoformat(text)).tzinfo:
            return moment.replace(tzinfo=UTC).timestamp()
    return None


def compared_label(text: str, padding: Padding | None) -> str:
    """The level that quoted text stands for, beside a column of text."""
    with suppress(ValueError):
        if padding and not padding.is_name(text):
            return label_of(float(text), "number")
    return text


def many_levels(batch: Batch, column: str) -> Codes[str]:
    """The levels in use of a category that gets no columns, and so may have millions."""
    codes, labels = batch.coded(column)
    every: Codes[str] = Codes(codes, Labels(labels))
    return every if batch.chosen is None else every.take(np.arange(batch.count))


class Evaluator:
    """Callers silence NumPy's warnings, and check that the results are finite."""

    def __init__(self, design: Design, batch: Batch) -> None:
        self.design, self.batch = design, batch
        self._touched: dict[tuple[Node, Hats], HatEntries] = {}  # a column's pairs share its side

    def levels(self, column: str) -> Codes[str]:
        """For any name that `Design.category` gives."""
        if call := self.design.derived.get(column):
            return call.levels(self)
        if (grouping := self.design.crossings.get(column)) and column not in self.batch.frame:
            found = self.levels_of(grouping)
            return Codes(found.codes, tuple(found.labels))
        codes, labels = self.batch.levels(column)
        zone, offsets = self.design.zones.get(column), self.offsets(column)
        if offsets is not None and (zone or offsets.any()):
            pairs, codes = np.unique(np.column_stack([codes, offsets]), axis=0, return_inverse=True)
            local = [local_label(labels[int(code)], zone, offset) for code, offset in pairs.tolist()]
            distinct, places = np.unique(local, return_inverse=True)
            codes, labels = places[codes.ravel()], tuple(distinct.tolist())
        elif zone:
            labels = tuple(local_label(label, zone) for label in labels)
        if self.design.fills is not None and MISSING in labels and self._has_missing_level(column):
            labels = tuple(label or MISSING_LEVEL for label in labels)
        return Codes(codes, labels)

    def _has_missing_level(self, column: str) -> bool:
        """A table that lacks a grouping asks about the population, not about the rows that had a gap."""
        return column in self.design.imputed and not self.batch.lacks(column)

    def levels_of(self, grouping: Grouping) -> Codes[str]:
        """Those in use, of which there may be millions. A time is labelled in UTC."""
        each = [self._levels_of_part(factor) for factor in grouping.factors]
        return crossed_levels(each) if each[1:] else each[0]

    def _levels_of_part(self, factor: Factor) -> Codes[str]:
        (column,) = columns_in(factor.node)
        if isinstance(factor.node, DatePart):  # a date that was filled in tells no level
            numbers = np.where(self.batch.missing(column), np.nan, self.numbers(factor.node))
            codes, values = coded_numbers(numbers)
            levels: Codes[str] = Codes(codes, Labels(values))
        else:
            levels = many_levels(self.batch, column)
        if self._has_missing_level(column) and self.batch.missing(column).any():
            labels = Labels.of(levels.labels).values.cast(pl.String).fill_null(MISSING)
            return Codes(levels.codes, Labels(labels.set(labels == MISSING, MISSING_LEVEL)))
        return levels

    def state(self, call: Function) -> State:
        return self.design.state_of(call)

    def zone(self, call: Function) -> str | None:
        """That of a calendar function's column, which must be a date."""
        design, column, name = self.design, columns_in(call)[0], call.label
        if (kind := design.kinds[column]) != "date":
            advice = f"If it is the {call.function} already, write {written(column)} or C({written(column)})."
            raise FormulaError(
                f"{name} needs a date, but {quoted(column)} is a {kind} column. "
                f"If it holds dates as text, give their pattern with --date-format. {advice}"
            )
        if name in design.kinds and name not in (*design.parts, *design.label_columns):
            raise FormulaError(
                f"{name} is both a column and a function of {quoted(column)}. Rename the column."
            ).about(name)
        return design.zones.get(column)

    def offsets(self, column: str, term: Callable[[Floats], Floats] | None = None) -> Floats | None:
        """Of times that have their own clocks. One that has lost its offset gets its zone's.

        Outside the season of training that may be an hour out, which must not change `term` of the offsets.
        """
        offsets, zone = self.batch.offsets(column), self.design.zones.get(column)
        if offsets is None or not (lost := np.isnan(offsets)).any():
            return offsets
        if zone == SEVERAL_ZONES and (lost & ~self.batch.missing(column)).any():
            raise DataError(
                f"{self.batch.source}, column {quoted(column)}: its times are in UTC, but the model goes by "
                "the clocks of several places. Give them as text with their offsets, or in their own zone."
            )
        days = self.numbers(Name(column))
        offsets = np.where(lost, offsets_in(zone, days), offsets)
        if not (season := Season.named(zone)):
            return offsets
        doubtful = lost & ~self.batch.missing(column) & (offsets_in(season.zone, days) != offsets)
        if season.midnights:
            late = (np.rint(days * DAY) + offsets + HOUR) % DAY - HOUR
            is_midnight = doubtful & np.isin(late, (-HOUR, 0, HOUR))
            offsets, doubtful = np.where(is_midnight, offsets - late, offsets), doubtful & ~is_midnight
        if term and (doubtful := doubtful & (term(offsets - HOUR) != term(offsets + HOUR))).any():
            raise DataError(
                f"{self.batch.place(int(doubtful.argmax()))}: {quoted(column)} is in UTC, and its clock is "
                f"not known, since the model saw only {season.offset}, in another season. "
                "Give the times as text with their offsets, or in their own zone."
            )
        return offsets

    def hats(self, call: Function, hats: Hats) -> HatEntries:
        if (key := (call.argument, hats)) not in self._touched:
            self._touched[key] = hats(self.numbers(call.argument))
        return self._touched[key]

    def columns(self, node: Node) -> list[Value]:
        """Of any numeric factor that is not made of hats. Those of a `Joint` come as one matrix."""
        if isinstance(node, Joint):
            return [bumps_of(self.state(node))(list(map(self.coordinate, node.arguments)))]
        if isinstance(node, Basis):
            return node.columns(self.column(node.argument), self.state(node))
        return [self.column(node)]

    def numbers(self, node: Node) -> Floats:
        return rounded(self.column(node))

    def coordinate(self, node: Node) -> Floats:
        """One argument of a `Joint`."""
        if not (isinstance(node, Name) and self.design.kinds[node.name] == "text"):
            return self.numbers(node)
        levels = self.levels(node.name)
        return level_numbers(levels.labels)[levels.codes]

    def against(self, node: Node, values: Floats, boundaries: Iterable[Floats | float]) -> Floats:
        """Its values as they are to be compared with these: 32-bit cells keep the boundaries."""
        column = cell_column(node)
        is_float32 = column in self.batch.float32_columns or column in self.design.float32_columns
        if self.design.reads_as_format_2 or not is_float32:
            return values
        return reduce(snapped, boundaries, values)

    def column(self, node: Node) -> Value:
        value = self.value(node)
        return value if value.shape else np.full(self.batch.count, rounded(value))

    def value(self, node: Node) -> Value:
        """A constant has no dimension, where `column` would repeat it."""
        if isinstance(node, Name):
            if node.name in self.design.events:
                return self._events(node.name)
            values, fill = self.batch.numbers(node.name), (self.design.fills or {}).get(node.name)
            if fill is None or self.batch.is_finite(node.name):
                return values
            return np.where(np.isnan(values), fill, values)
        if isinstance(node, Constant):
            return np.array(node.value, dtype=np.float64)
        if isinstance(node, Transform):
            return node.value(self)
        assert isinstance(node, Chain)
        if node.rest[0][0] == "%in%":  # as in R, a missing value is not among them
            matches = (rounded(self.value(test)) == 1 for test in equalities(node))
            return np.asarray(reduce(np.logical_or, matches), dtype=np.float64)
        for side in (node.first, node.rest[0][1]):
            if isinstance(side, Constant) and isinstance(side.value, str):
                return self._compared_with_text(node, side.value, side is node.first)
        if node.rest[0][0] in COMPARISONS:
            return self._compared(node.first, *node.rest[0])
        value = self.value(node.first)
        for sign, operand in node.rest:
            value = _applied(sign, value, self.value(operand))
        return value

    def _events(self, column: str) -> Floats:
        levels, known = self.levels(column), self.design.events[column]
        values = {MISSING: np.nan, known[0]: 0.0, known[1]: 1.0}
        found = np.array([values.get(label, -1.0) for label in levels.labels])[levels.codes]
        if (is_other := found < 0).any():
            row = int(is_other.argmax())
            label = levels.labels[levels.codes[row]]
            raise DataError(
                f"{self.batch.place(row)}: {quoted(column)} is {quoted(label)}, but "
                f"the model knows only {quoted(known[0])} and {quoted(known[1])}. Mend or remove such rows."
            )
        return np.asarray(found)

    def _compared(self, left: Node, sign: str, right: Node) -> Value:
        a, b = rounded(self.value(left)), rounded(self.value(right))
        a = self.against(left, a, [b])
        return _applied(sign, a, self.against(right, b, [a]))

    def _compared_with_text(self, node: Chain, text: str, text_first: bool) -> Value:
        column, sign = columns_in(node)[0], node.rest[0][0]
        if not self.batch.is_text(column):
            if (seconds := clock_seconds(text)) is not None and (offsets := self.offsets(column)) is not None:
                days = self.numbers(Name(column))
                self.offsets(column, lambda shifted: np.sign(days - (seconds - shifted) / DAY))
                sides = self.value(Name(column)), (seconds - offsets) / DAY
                return _applied(sign, *(sides[::-1] if text_first else sides))
            name, number = Name(column), Constant(compared_number(text, column, self.design))
            return self._compared(number, sign, name) if text_first else self._compared(name, sign, number)
        if sign not in ("==", "!="):
            raise FormulaError(f"{quoted(column)} is text, so it can be compared only with == or !=.")
        levels, text = self.levels(column), compared_label(text, self.batch.column_types[column].padding)
        truths = [np.nan if label == MISSING else _TESTS[sign](label, text) for label in levels.labels]
        return np.array(truths, dtype=np.float64)[levels.codes]


def _applied(sign: str, left: Value, right: Value) -> Value:
    """One operator. Arithmetic and small whole powers are in double-doubles, and a test of NaN is NaN."""
    if sign in _ARITHMETIC:
        result: Pair = _ARITHMETIC[sign](Pair.of(left), right)
        return result
    a, b = rounded(left), rounded(right)
    if sign == "%%":
        return np.asarray(np.mod(a, b))
    if sign != "^":
        return np.where(np.isnan(a) | np.isnan(b), np.nan, _TESTS[sign](a, b))
    if b.shape or not float(b).is_integer() or not 1 <= abs(b) <= _EXACT_POWERS:
        return np.asarray(np.power(a, b))
    power = left
    for _ in range(int(abs(b)) - 1):
        power = Pair.of(power) * left
    return power if b > 0 else Pair.of(1.0) / power
