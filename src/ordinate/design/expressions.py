"""Evaluates a formula's expressions on a batch. Arithmetic is done in pairs, so powers lose nothing."""

import math
import operator
from collections.abc import Callable
from datetime import datetime
from functools import reduce
from typing import Any

import numpy as np

from ordinate.design.calendar import part_of
from ordinate.design.design import MISSING_LEVEL, Design
from ordinate.design.hats import Hats, Touched
from ordinate.design.intervals import OUTSIDE
from ordinate.design.splines import Piecewise, b_spline_basis, natural_basis, smooth_basis
from ordinate.design.zones import local_label, zone_named
from ordinate.errors import FormulaError
from ordinate.formula.functions import CALENDAR, CHOICES, ELEMENTWISE, equalities, option, part_name
from ordinate.formula.nodes import Call, Chain, Constant, Name, Node, canonical, columns_in, written
from ordinate.kernels.pair import Floats, Pair
from ordinate.kernels.rows import Codes
from ordinate.tables.batch import MISSING, Batch, whole_levels
from ordinate.text import quoted

Value = Floats | Pair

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


def rounded(value: Value) -> Floats:
    return value.hi if isinstance(value, Pair) else value


def spline_of(call: Call, design: Design) -> Piecewise:
    state = design.state[canonical(call)]
    if call.function == "bs":
        return b_spline_basis(state, int(option(call, "degree")))
    return natural_basis(state) if call.function == "ns" else smooth_basis(state)


def compared_number(text: str, column: str, design: Design, *, local: bool = True) -> float:
    """The number that quoted text stands for, beside a column that is not text.

    A time without an offset is in the column's zone if `local`, and else in UTC.
    """
    try:
        if design.kinds[column] == "date":
            moment = datetime.fromisoformat(text)
            zone = zone_named(design.zones.get(column) if local else None)
            return moment.replace(tzinfo=moment.tzinfo or zone).timestamp() / 86400
        return float({"true": "1", "false": "0"}.get(text.lower(), text))
    except ValueError:
        like = "2020-12-31" if design.kinds[column] == "date" else "12"
        raise FormulaError(
            f"{quoted(column)} is a {design.kinds[column]} column, "
            f"so it cannot be compared with {quoted(text)}. "
            f"Write a value such as {like!r}."
        ) from None


def check_part(call: Call, design: Design) -> None:
    column, name = columns_in(call)[0], part_name(call)
    if (kind := design.kinds[column]) != "date":
        advice = f"If it is the {call.function} already, write {written(column)} or C({written(column)})."
        raise FormulaError(
            f"{name} needs a date, but {quoted(column)} is a {kind} column. "
            f"If it holds dates as text, give their pattern with --date-format. {advice}"
        )
    if name in design.kinds and name not in design.parts:
        raise FormulaError(f"{name} is both a column and a function of {quoted(column)}. Rename the column.")


class Evaluator:
    """Callers silence NumPy's warnings, and check that the results are finite."""

    def __init__(self, design: Design, batch: Batch) -> None:
        self.design, self.batch = design, batch

    def levels(self, column: str) -> Codes[str]:
        """For any name that `Design.category` gives."""
        if call := self.design.derived.get(column):
            if call.function in CALENDAR:
                return Codes(*whole_levels(self._part(call)))
            intervals = self.design.intervals(column)
            places = intervals.places(rounded(self.column(call.arguments[0])))
            return Codes(places, (*intervals.labels, OUTSIDE))
        codes, labels = self.batch.levels(column)
        if zone := self.design.zones.get(column):
            labels = tuple(local_label(label, zone) for label in labels)
        if self.design.fills is not None and MISSING in labels and column in self.design.imputed:
            labels = tuple(label or MISSING_LEVEL for label in labels)
        return Codes(codes, labels)

    def hats(self, call: Call, hats: Hats) -> Touched:
        return hats(rounded(self.column(call.arguments[0])))

    def columns(self, node: Node) -> list[Value]:
        """Of any numeric factor that is not made of hats."""
        if not isinstance(node, Call) or node.function not in ("poly", "bs", "ns", "smooth"):
            return [self.column(node)]
        x = self.column(node.arguments[0])
        if node.function != "poly":
            return list(spline_of(node, self.design)(rounded(x)))
        if not option(node, "raw"):
            return list(_orthogonal(rounded(x), self.design.state[canonical(node)]))
        powers = [x]
        while len(powers) < option(node, "degree"):
            powers.append(Pair.of(powers[-1]) * x)
        return powers

    def column(self, node: Node) -> Value:
        value = self._value(node)
        return value if value.shape else np.full(self.batch.count, rounded(value))

    def _value(self, node: Node) -> Value:
        if isinstance(node, Name):
            values, fill = self.batch.numbers(node.name), (self.design.fills or {}).get(node.name)
            return (
                values
                if fill is None or self.batch.is_finite(node.name)
                else np.where(np.isnan(values), fill, values)
            )
        if isinstance(node, Constant):
            return np.array(node.value, dtype=np.float64)
        if isinstance(node, Call):
            return self._call(node)
        assert isinstance(node, Chain)
        if node.rest[0][0] == "%in%":  # as in R, a missing value is not among them
            matches = (rounded(self._value(test)) == 1 for test in equalities(node))
            return np.asarray(reduce(np.logical_or, matches), dtype=np.float64)
        for side in (node.first, node.rest[0][1]):
            if isinstance(side, Constant) and isinstance(side.value, str):
                return self._compared_with_text(node, side.value, side is node.first)
        value = self._value(node.first)
        for sign, operand in node.rest:
            value = _applied(sign, value, self._value(operand))
        return value

    def _call(self, call: Call) -> Value:
        if call.function == "missing":
            return self.batch.missing(columns_in(call)[0]).astype(np.float64)
        if call.function in CALENDAR:
            return self._part(call)
        if call.function in CHOICES:
            return _chosen(call.function, [self._value(argument) for argument in call.arguments])
        x = self._value(call.arguments[0])
        if call.function in ("I", "offset"):
            return x
        if call.function == "-":
            return -x
        if call.function == "!":
            return _applied("==", x, np.array(0.0))
        if base := option(call, "base"):
            return np.asarray(np.log(rounded(x)) / math.log(base))
        if call.function in ELEMENTWISE:
            return np.asarray(getattr(np, call.function.replace("asinh", "arcsinh"))(rounded(x)))
        mean, deviation = self.design.state[canonical(call)]
        return np.asarray((rounded(x) - mean) / deviation)

    def _part(self, call: Call) -> Floats:
        check_part(call, self.design)
        column = columns_in(call)[0]
        return part_of(call.function, rounded(self._value(Name(column))), self.design.zones.get(column))

    def _compared_with_text(self, node: Chain, text: str, text_first: bool) -> Value:
        column, sign = columns_in(node)[0], node.rest[0][0]
        if not self.batch.is_text(column):
            sides = self._value(Name(column)), np.array(compared_number(text, column, self.design))
            return _applied(sign, *(sides[::-1] if text_first else sides))
        if sign not in ("==", "!="):
            raise FormulaError(f"{quoted(column)} is text, so it can be compared only with == or !=.")
        levels = self.levels(column)
        truths = [np.nan if label == MISSING else _TESTS[sign](label, text) for label in levels.labels]
        return np.array(truths, dtype=np.float64)[levels.codes]


def _chosen(function: str, arguments: list[Value]) -> Floats:
    values = list(map(rounded, arguments))
    if function == "ifelse":
        test, yes, no = values
        return np.where(np.isnan(test), np.nan, np.where(test != 0, yes, no))
    return np.asarray(reduce(np.minimum if function == "pmin" else np.maximum, values))


def _applied(sign: str, left: Value, right: Value) -> Value:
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


def _orthogonal(x: Floats, state: tuple[float, ...]) -> list[Floats]:
    """p[k+1] = ((x − centre[k])·p[k] − norm[k]·p[k−1]) / norm[k+1], from p[0] = 1 / norm[0]."""
    degree = len(state) // 2
    centres, norms = state[:degree], state[degree:]
    values = [np.zeros(len(x)), np.full(len(x), 1 / norms[0])]
    for k in range(degree):
        values.append(((x - centres[k]) * values[-1] - norms[k] * values[-2]) / norms[k + 1])
    return values[2:]
