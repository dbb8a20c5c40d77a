"""A design's columns and expressions in SQL: the twin of `design.expressions.Evaluator`."""

import math
import unicodedata
from collections.abc import Mapping

import numpy as np
from sqlglot import exp

from ordinate.design.design import MISSING_LEVEL, Design
from ordinate.design.expressions import compared_number, spline_of
from ordinate.formula.functions import BASES, ELEMENTWISE, option
from ordinate.formula.nodes import Call, Chain, Constant, Name, Node, canonical, columns_in
from ordinate.model.sql.functions import curve, function, not_negative, orthogonal, power, quotient, truth
from ordinate.model.sql.stages import Sql, Stages, cast, is_null, source, text

_BLANKS = (32, 9, 10, 13, 160)  # space, tab, the two line ends and the no-break space
_TRUTHS = {"true": 1, "false": 0, "1": 1, "0": 0, "1.0": 1, "0.0": 0}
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
            self._cells[column] = self.s.let(self._read(source(column), self.design.kinds[column]))
        return self._cells[column].copy()

    def _read(self, raw: Sql, kind: str) -> Sql:
        s = self.s
        if kind == "text":
            spelling = "CHAR" if s.dialect == "sqlite" else "CHR"
            blanks = s.joined("||", [s.call(spelling, exp.Literal.number(code)) for code in _BLANKS])
            trimmed = s.call("BTRIM" if s.dialect == "postgres" else "TRIM", cast(raw, "text"), blanks)
            return s.call("NULLIF", trimmed, text(""))
        if kind == "boolean":  # the only reading that suits booleans, integers and text alike
            words = s.call("LOWER", s.call("TRIM", cast(raw, "text")))
            return s.case(((text(word), value) for word, value in _TRUTHS.items()), of=words)
        if kind == "date" and s.dialect == "sqlite":  # it counts whole milliseconds
            days = s.apply(s.call("JULIANDAY", raw), "-", _JULIAN_1970)
            return s.apply(s.call("ROUND", s.apply(days, "*", 86_400_000)), "/", 86_400_000)
        if kind == "date":
            return s.apply(cast(s.call("DATE_PART", text("epoch"), raw), "double"), "/", 86_400)
        number = cast(raw, "double")
        if s.dialect == "sqlite":  # it casts text that is no number, even empty text, to zero
            whole = s.apply(s.call("TYPEOF", raw), "==", text("integer"))
            return s.case([(s.apply(s.apply(number, "==", raw), "|", whole), number)])
        if s.dialect == "duckdb":
            number = exp.TryCast(this=raw, to=number.to)
        return s.call("NULLIF", number, math.nan)

    def lookup(self, column: str, results: Mapping[str, Sql], otherwise: Sql = None, *, fill: bool) -> Sql:
        """Choose by level. With `fill`, a missing value is a level of its own."""
        s = self.s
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
        known = [(self._level(column, label), v) for label, v in results.items() if label != MISSING_LEVEL]
        chosen = s.case(known, otherwise, of=cell) if known else s.double(otherwise)
        if fill and MISSING_LEVEL in results:
            return s.case([(is_null(cell), results[MISSING_LEVEL])], chosen)
        return chosen

    def _level(self, column: str, label: str) -> float:
        try:
            return float(label)
        except ValueError:
            return compared_number(label, column, self.design)

    def columns(self, node: Node) -> list[Sql]:
        """The numeric columns of one factor."""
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

    def _computed(self, node: Node) -> Sql:
        if isinstance(node, Name):
            return self.s.finite(self._filled(node.name))
        if isinstance(node, Call):
            return self._call(node)
        assert isinstance(node, Chain)
        sign, second = node.rest[0]
        if sign in ("==", "!=", "<", "<=", ">", ">=") and len(node.rest) == 1:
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
            else:  # an infinite cell can still be compared
                operands.append(self._filled(side.name) if isinstance(side, Name) else self.value(side))
        return truth(self.s, self.s.apply(operands[0], sign, operands[1]))

    def _call(self, call: Call) -> Sql:
        s = self.s
        if call.function == "missing":
            return truth(s, is_null(self.cell(columns_in(call)[0])))
        x = self.value(call.arguments[0])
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
        if called in ("log2", "log10"):
            return function(s, "exp", s.apply(value, "*", math.log(int(called[3:]))))
        if called == "sqrt":
            return s.joined("*", [s.let(not_negative(s, value))] * 2)
        if called in ("I", "-"):
            return value if called == "I" else s.apply(0, "-", value)
        return function(s, {"log": "exp", "log1p": "expm1", "exp": "log"}[called], value)
