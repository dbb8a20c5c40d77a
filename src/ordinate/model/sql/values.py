"""A design's columns and expressions in SQL: the twin of `design.expressions.Evaluator`."""

import math
import unicodedata
from collections.abc import Mapping

import numpy as np
from sqlglot import exp

from ordinate.design.design import MISSING_LEVEL, Design
from ordinate.design.expressions import compared_number, spline_of
from ordinate.formula.functions import BASES, CALENDAR, CHOICES, ELEMENTWISE, equalities, option
from ordinate.formula.nodes import COMPARISONS, Call, Chain, Constant, Name, Node, canonical, columns_in
from ordinate.model.sql.calendar import part_of
from ordinate.model.sql.functions import (
    by_interval,
    chosen,
    curve,
    function,
    not_negative,
    orthogonal,
    power,
    quotient,
    remainder,
    truth,
)
from ordinate.model.sql.hats import Axis, position
from ordinate.model.sql.stages import Sql, Stages, cast, is_null, source, text

_BLANKS = (32, 9, 10, 13, 160)  # space, tab, the two line ends and the no-break space
_TRUTHS = {"true": 1, "false": 0, "1": 1, "0": 0, "1.0": 1, "0.0": 0}
_FLOATS = ("DOUBLE", "FLOAT", "real", "double precision")  # as the three databases name them
_DURATIONS = ("INTERVAL", "TIME", "interval", "time without time zone")
_JULIAN_1970 = 2440587.5
_CHAIN = 12  # operators applied before the result is given a name, to keep the tree shallow


class Values:
    """What is missing or undefined is NULL, and so is all that is computed from it."""

    def __init__(self, stages: Stages, design: Design) -> None:
        self.s, self.design = stages, design
        self._cells: dict[str, Sql] = {}
        self._values: dict[Node, Sql] = {}

    def cell(self, column: str) -> Sql:
        """Trimmed text or a double, before any imputation."""
        if column not in self._cells:
            self._cells[column] = self.s.let(self._read(column))
        return self._cells[column].copy()

    def _has_type(self, column: str, names: tuple[str, ...]) -> Sql:
        found = self.s.call("PG_TYPEOF" if self.s.dialect == "postgres" else "TYPEOF", source(column))
        return exp.In(this=cast(found, "text"), expressions=list(map(text, names)))

    def _as_text(self, column: str) -> Sql:
        """A whole float is a code such as 1, not 1.0, and NaN is missing."""
        s, spelled = self.s, cast(source(column), "text")
        code = s.call("REPLACE", s.apply(spelled, "||", text(" ")), text(".0 "), text(""))
        code = s.call("NULLIF", s.call("LOWER", code), text("nan "))
        return s.case([(self._has_type(column, _FLOATS), code)], spelled)

    def _number(self, column: str) -> Sql:
        """A duration is its days. Every branch must be valid for every type, so they go by way of text."""
        s, raw = self.s, source(column)
        spelled = cast(raw, "text")
        seconds = cast(s.call("DATE_PART", text("epoch"), cast(spelled, "interval")), "double")
        branches = [(self._has_type(column, _DURATIONS), s.apply(seconds, "/", 86_400))]
        if s.dialect == "duckdb":
            return s.case(branches, exp.TryCast(this=raw, to=exp.DataType.build("double")))
        # PostgreSQL hands a `real` to its clients as the shortest decimal, 0.1 rather than 0.10000000149.
        if column in self.design.singles:
            branches.append((self._has_type(column, ("real",)), cast(cast(spelled, "float"), "double")))
        return s.case(branches, cast(s.call("NULLIF", s.call("BTRIM", spelled), text("")), "double"))

    def _read(self, column: str) -> Sql:
        s, raw, kind = self.s, source(column), self.design.kinds[column]
        if kind == "text":
            spelling = "CHAR" if s.dialect == "sqlite" else "CHR"
            blanks = s.joined("||", [s.call(spelling, exp.Literal.number(code)) for code in _BLANKS])
            trimmed = s.call("BTRIM" if s.dialect == "postgres" else "TRIM", self._as_text(column), blanks)
            return s.call("NULLIF", trimmed, text(""))
        if kind == "boolean":  # the only reading that suits booleans, integers and text alike
            words = s.call("LOWER", s.call("TRIM", cast(raw, "text")))
            return s.case(((text(word), value) for word, value in _TRUTHS.items()), of=words)
        if kind == "date" and s.dialect == "sqlite":  # it counts whole milliseconds
            days = s.apply(s.call("JULIANDAY", raw), "-", _JULIAN_1970)
            return s.apply(s.call("ROUND", s.apply(days, "*", 86_400_000)), "/", 86_400_000)
        if kind == "date":
            return s.apply(cast(s.call("DATE_PART", text("epoch"), raw), "double"), "/", 86_400)
        if s.dialect == "sqlite":  # it casts text that is no number, even empty text, to zero
            number = cast(raw, "double")
            whole = s.apply(s.call("TYPEOF", raw), "==", text("integer"))
            return s.case([(s.apply(s.apply(number, "==", raw), "|", whole), number)])
        return s.call("NULLIF", self._number(column), math.nan)

    def lookup(
        self,
        column: str,
        results: Mapping[str, Sql],
        otherwise: Sql = None,
        *,
        fill: bool,
        local: bool = True,
    ) -> Sql:
        """Choose by level. With `fill`, a missing value is a level of its own.

        A term's levels are `local` times. Groups and absorbed levels are labelled in UTC.
        """
        s = self.s
        if call := self.design.derived.get(column):
            if call.function in CALENDAR:
                each_level = ((float(label), result) for label, result in results.items())
                return s.case(each_level, otherwise, of=self.value(call))
            intervals, unseen = self.design.intervals(column), exp.Null() if otherwise is None else otherwise
            each = [results.get(label, unseen) for label in intervals.labels]
            return by_interval(s, intervals, self._unbounded(call.arguments[0]), each)
        cell = self.cell(column)
        if self.design.kinds[column] == "text":
            key = s.call("COALESCE", cell, text(MISSING_LEVEL)) if fill else cell
            # SQLite cannot normalise, so both common spellings of an accent are listed.
            spellings = (
                (text(spelling), result)
                for label, result in results.items()
                for spelling in dict.fromkeys([label, unicodedata.normalize("NFD", label)])
            )
            return s.case(spellings, otherwise, of=key)
        known = [
            (self._level(column, label, local), v) for label, v in results.items() if label != MISSING_LEVEL
        ]
        found = s.case(known, otherwise, of=cell) if known else s.double(otherwise)
        if fill and MISSING_LEVEL in results:
            return s.case([(is_null(cell), results[MISSING_LEVEL])], found)
        return found

    def _level(self, column: str, label: str, local: bool) -> float:
        try:
            return float(label)
        except ValueError:
            return compared_number(label, column, self.design, local=local)

    def axis(self, call: Call) -> Axis:
        """Of a factor that is made of hats."""
        hats = self.design.hats(call)
        return hats, position(self.s, hats, self.value(call.arguments[0]))

    def columns(self, node: Node) -> list[Sql]:
        """The numeric columns of any other factor."""
        if not isinstance(node, Call) or node.function not in BASES:
            return [self.value(node)]
        s = self.s
        x = self.value(node.arguments[0])
        if node.function != "poly":
            basis = spline_of(node, self.design)
            return [s.let(curve(s, basis, axis, x)) for axis in np.eye(basis.coefficients.shape[2])]
        if not option(node, "raw"):
            return orthogonal(s, x, self.design.state[canonical(node)])
        return [s.joined("*", [x] * degree) for degree in range(1, int(option(node, "degree")) + 1)]

    def value(self, node: Node) -> Sql:
        """Always a name or a number, so that it can be used again at no cost."""
        if isinstance(node, Constant):
            return self.s.double(node.value)
        if node not in self._values:
            self._values[node] = self.s.let(self._computed(node))
        return self._values[node].copy()

    def _filled(self, column: str) -> Sql:
        fill = (self.design.fills or {}).get(column)
        return self.cell(column) if fill is None else self.s.call("COALESCE", self.cell(column), fill)

    def _unbounded(self, node: Node) -> Sql:
        """An infinite cell can still be compared."""
        return self._filled(node.name) if isinstance(node, Name) else self.value(node)

    def _computed(self, node: Node) -> Sql:
        if isinstance(node, Name):
            return self.s.finite(self._filled(node.name))
        if isinstance(node, Call):
            return self._call(node)
        assert isinstance(node, Chain)
        sign, second = node.rest[0]
        if sign == "%in%":
            matches = [self.s.call("COALESCE", self._computed(test), 0) for test in equalities(node)]
            return truth(self.s, self.s.apply(self.s.joined("+", matches), ">", 0))
        if sign in COMPARISONS and len(node.rest) == 1:
            return self._comparison((node.first, second), sign)
        value = self.value(node.first)
        for count, (sign, operand) in enumerate(node.rest, 1):
            value = self._applied(value, sign, self.value(operand))
            value = value if count % _CHAIN else self.s.let(value)
        return value

    def _applied(self, left: Sql, sign: str, right: Sql) -> Sql:
        s = self.s
        if sign in ("+", "-", "*"):
            return s.apply(left, sign, right)
        if sign == "%%":
            return remainder(s, left, right)
        if sign in ("/", "^"):
            return (quotient if sign == "/" else power)(s, left, right)
        if sign in ("&", "|"):  # by arithmetic, since in SQL `NULL AND FALSE` is not NULL
            left, right = (truth(s, s.apply(side, "!=", 0)) for side in (left, right))
            return s.let(truth(s, s.apply(s.apply(left, "+", right), ">", int(sign == "&"))))
        return truth(s, s.apply(left, sign, right))

    def _comparison(self, sides: tuple[Node, Node], sign: str) -> Sql:
        operands = []
        for side, other in (sides, sides[::-1]):
            if isinstance(side, Constant) and isinstance(side.value, str):
                column = columns_in(other)[0]
                if self.design.kinds[column] == "text":
                    same = float(sign == "==")
                    fill = column in self.design.imputed
                    return self.lookup(column, {side.value: same}, 1 - same, fill=fill)
                operands.append(self.s.double(compared_number(side.value, column, self.design)))
            else:
                operands.append(self._unbounded(side))
        return truth(self.s, self.s.apply(operands[0], sign, operands[1]))

    def _call(self, call: Call) -> Sql:
        s = self.s
        if call.function == "missing":
            return truth(s, is_null(self.cell(columns_in(call)[0])))
        if call.function in CHOICES:
            return s.finite(chosen(s, call.function, list(map(self._unbounded, call.arguments))))
        x = self.value(call.arguments[0])
        if call.function in CALENDAR:
            return part_of(s, call.function, x, self.design.zones.get(columns_in(call)[0]))
        if base := option(call, "base"):
            return s.apply(function(s, "log", x), "/", math.log(base))
        if call.function in ("I", "offset"):
            return x
        if call.function == "-":
            return s.apply(0, "-", x)
        if call.function == "!":
            return truth(s, s.apply(x, "==", 0))
        if call.function in ELEMENTWISE:
            return function(s, call.function, x)
        mean, deviation = self.design.state[canonical(call)]
        return s.apply(s.apply(x, "-", mean), "/", deviation)

    def undone(self, node: Node, value: Sql) -> Sql:
        """Back to the response's own units, for a left side that `inverse_of` accepts."""
        if isinstance(node, Call):
            return self.undone(node.arguments[0], self._inverse(node, value))
        if not isinstance(node, Chain):
            return value
        s = self.s
        inner, rest = node.first, node.rest
        if isinstance(inner, Constant):
            inner, rest = rest[0][1], ((rest[0][0], inner),)
        for sign, operand in reversed(rest):
            assert isinstance(operand, Constant) and isinstance(operand.value, float)
            if sign == "^":
                value = power(s, not_negative(s, value), 1 / operand.value)
            else:
                value = s.let(s.apply(value, {"+": "-", "-": "+", "*": "/", "/": "*"}[sign], operand.value))
        return self.undone(inner, value)

    def _inverse(self, call: Call, value: Sql) -> Sql:
        s, called = self.s, call.function
        if called in ("scale", "center"):
            mean, deviation = self.design.state[canonical(call)]
            return s.apply(s.apply(value, "*", deviation), "+", mean)
        if base := option(call, "base"):
            return function(s, "exp", s.apply(value, "*", math.log(base)))
        if called in ("log2", "log10"):
            return function(s, "exp", s.apply(value, "*", math.log(int(called[3:]))))
        if called == "sqrt":
            return s.joined("*", [s.let(not_negative(s, value))] * 2)
        if called in ("I", "-"):
            return value if called == "I" else s.apply(0, "-", value)
        return function(s, {"log": "exp", "log1p": "expm1", "exp": "log", "asinh": "sinh"}[called], value)
