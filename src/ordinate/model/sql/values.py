"""A design's levels and expressions in SQL: the twin of `design.expressions.Evaluator`."""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from sqlglot import exp

from ordinate.design.bases.polynomial import Polynomial
from ordinate.design.bases.smooth import HatSmooth
from ordinate.design.bases.splines import Spline
from ordinate.design.crossing import parts_of
from ordinate.design.design import MISSING_LEVEL, Design
from ordinate.design.expressions import clock_seconds, compared_label, compared_number
from ordinate.design.float32 import SIZES, cell_column, nearest_float32
from ordinate.design.functions.calendar import CALENDAR, DAY, DatePart
from ordinate.design.functions.choices import Extreme
from ordinate.design.functions.cut import Cut
from ordinate.design.functions.kinds import Basis
from ordinate.design.functions.scale import Center
from ordinate.design.questions.inverse import InverseStep
from ordinate.formula.functions import Function
from ordinate.formula.nodes import Call, Chain, Constant, Name, Node, columns_in, equalities
from ordinate.formula.parser import COMPARISONS
from ordinate.formula.terms import Factor, Grouping
from ordinate.model.sql import functions
from ordinate.model.sql.calendar import part_of
from ordinate.model.sql.cell_text import is_name
from ordinate.model.sql.functions import power, quotient, remainder, truth
from ordinate.model.sql.hats import Axis, position
from ordinate.model.sql.reading import TEXTS, ColumnReader
from ordinate.model.sql.stages import Sql, Stages, is_null, text

ByLevel = Mapping[str, Sql]

_CHAIN = 12  # operators applied before the result is given a name, to keep the tree shallow


class Values(ColumnReader):
    """What is missing or undefined is NULL, and so is all that is computed from it."""

    def __init__(self, stages: Stages, design: Design) -> None:
        super().__init__(stages, design)
        self._values: dict[Node, Sql] = {}

    def lookup(
        self, column: str, results: ByLevel, otherwise: Sql = None, *, fill: bool, local: bool = True
    ) -> Sql:
        """Choose by level. With `fill`, a missing value is a level of its own.

        A term's levels are `local` times. Groups and absorbed levels are labelled in UTC.
        """
        s = self.s
        if (grouping := self.design.crossings.get(column)) and not (local and column in self.design.derived):
            return self.by_label(grouping, results, otherwise)
        if call := self.design.derived.get(column):
            return LEVELS[call.function](self, call, results, otherwise)
        cell = self.cell(column)
        if self.design.kinds[column] == "text" and column not in self.design.paddings:
            key = s.call("COALESCE", cell, text(MISSING_LEVEL)) if fill else cell
            # SQLite cannot normalise, so both common spellings of an accent are listed.
            spellings = (
                (text(spelling), result)
                for label, result in results.items()
                for spelling in dict.fromkeys([label, unicodedata.normalize("NFD", label)])
            )
            return s.case(spellings, otherwise, of=key)
        rest = {label: result for label, result in results.items() if label != MISSING_LEVEL}
        if self.design.kinds[column] == "text":
            found = self._by_padded_label(column, rest, otherwise)
        else:
            found = otherwise
            if local and column in self.design.own_clocks:
                times = {label: clock_seconds(label) for label in rest}
                known = [(time / DAY, rest.pop(label)) for label, time in times.items() if time is not None]
                found = self._chosen(self._by_clock(column), known, found)
            found = self._chosen(cell, [(self._level(column, x, local), rest[x]) for x in rest], found)
        if fill and MISSING_LEVEL in results:
            return s.case([(is_null(cell), results[MISSING_LEVEL])], found)
        return found

    def by_label(self, grouping: Grouping, results: ByLevel, otherwise: Sql) -> Sql:
        """The twin of `Evaluator.levels_of`: it chooses by one part after another."""

        def chosen(factors: Sequence[Factor], cells: Sequence[tuple[list[str], Sql]]) -> Sql:
            if not factors:
                return cells[0][1]
            by_part = defaultdict(list)
            for (part, *rest), result in cells:
                by_part[part].append((rest, result))
            each = {part: chosen(factors[1:], own) for part, own in by_part.items()}
            node, (column,) = factors[0].node, columns_in(factors[0].node)
            is_imputed = column in self.design.imputed
            if not isinstance(node, DatePart):
                return self.lookup(column, each, otherwise, fill=is_imputed, local=False)
            for_gap = each.pop(MISSING_LEVEL, otherwise)
            found = _by_value(self, node, each, otherwise) if each else self.s.double(otherwise)
            return self.s.case([(is_null(self.cell(column)), for_gap)], found) if is_imputed else found

        is_crossed = len(grouping.factors) > 1
        return chosen(grouping.factors, [(parts_of(x) if is_crossed else [x], results[x]) for x in results])

    def _chosen(self, key: Sql, known: Sequence[tuple[Sql, Sql]], otherwise: Sql) -> Sql:
        return self.s.case(known, otherwise, of=key) if known else self.s.double(otherwise)

    def _by_padded_label(self, column: str, results: ByLevel, otherwise: Sql) -> Sql:
        """Text that is a name is looked up as it is spelled, and any other cell by its value."""
        s, padding, cell = self.s, self.design.paddings[column], self.cell(column)
        is_text = s.apply(s.let(truth(s, self._has_type(column, TEXTS))), "==", 1)
        spelled = self._trimmed(column)
        labels = pl.Series(list(results), dtype=pl.String)
        is_word = labels.cast(pl.Float64, strict=False).is_null()  # a formula may compare with one
        names = dict.fromkeys(labels.filter(padding.are_names(labels) | is_word))
        by_name = [(text(name), results[name]) for name in names]
        by_value = [(float(label), result) for label, result in results.items() if label not in names]
        name = s.let(s.case([(s.apply(is_text, "&", is_name(s, spelled, padding)), spelled)]))
        if padding.lone:
            typed = s.case(((float(lone), text(lone)) for lone in padding.lone), of=cell)
            name = s.let(s.case([(is_text, name)], typed))
        value = s.let(s.case([(is_null(name), cell)]))
        return self._chosen(name, by_name, self._chosen(value, by_value, otherwise))

    def _level(self, column: str, label: str, local: bool) -> float:
        try:
            return float(label)
        except ValueError:
            return compared_number(label, column, self.design, local=local)

    def axis(self, call: HatSmooth) -> Axis:
        hats = self.design.hats_of(call).unfolded
        return hats, position(self.s, hats, self.argument(call))

    def columns(self, node: Node) -> list[Sql]:
        """The numeric columns of a factor that is not made of hats."""
        return BASES[node.function](self, node) if isinstance(node, Basis) else [self.value(node)]

    def argument(self, call: Function) -> Sql:
        return self.value(call.argument)

    def value(self, node: Node) -> Sql:
        """Always a name or a number, so that it can be used again at no cost."""
        if isinstance(node, Constant):
            return self.s.double(node.value)
        if node not in self._values:
            self._values[node] = self.s.let(self._computed(node))
        return self._values[node].copy()

    def unbounded(self, node: Node) -> Sql:
        """An infinite cell can still be compared."""
        return self._filled(node.name) if isinstance(node, Name) else self.value(node)

    def _computed(self, node: Node) -> Sql:
        if isinstance(node, Name):
            return self.s.finite(self._filled(node.name))
        if isinstance(node, Call):
            return TRANSFORMS[node.function](self, node)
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
        operands: list[Sql | float] = []
        for side, other in (sides, sides[::-1]):
            if isinstance(side, Constant) and isinstance(side.value, str):
                column = columns_in(other)[0]
                if self.design.kinds[column] == "text":
                    same = float(sign == "==")
                    fill = column in self.design.imputed
                    label = compared_label(side.value, self.design.paddings.get(column))
                    return self.lookup(column, {label: same}, 1 - same, fill=fill)
                if column in self.design.own_clocks and (seconds := clock_seconds(side.value)) is not None:
                    operands.append(self._when_clock_shows(column, seconds))
                    continue
                operands.append(compared_number(side.value, column, self.design))
            else:
                operands.append(side.value if isinstance(side, Constant) else self.unbounded(side))
        left = self.against(sides[0], operands[0], operands[1:])
        return truth(self.s, self.s.apply(left, sign, self.against(sides[1], operands[1], [left])))

    def against(self, node: Node, value: Sql | float, boundaries: Sequence[Sql | float]) -> Sql | float:
        """Of the columns that were not 32-bit floats at the fit, only DuckDB hands any over as such."""
        s, column = self.s, cell_column(node)
        was_float32 = column in self.design.float32_columns
        if column is None or self.design.kinds[column] != "number" or self.design.reads_as_format_2:
            return value
        inexact = [x for x in boundaries if not isinstance(x, float) or nearest_float32(x) != x]
        if not inexact or not (was_float32 or s.dialect == "duckdb"):
            return value
        ties = s.case(((self._nearest_float32(x), s.let(x)) for x in inexact), s.let(value), of=s.let(value))
        if was_float32:
            return s.let(ties)
        return s.let(s.case([(s.let(self._has_type(column, ("FLOAT",))), ties)], s.let(value)))

    def _nearest_float32(self, x: Sql | float) -> Sql | float:
        """By Veltkamp's splitting, since SQLite has no such type."""
        if isinstance(x, float):
            return float(nearest_float32(x))
        s = self.s
        size = s.let(s.call("ABS", s.let(x)))
        is_held = s.apply(s.apply(size, ">", SIZES[0]), "&", s.apply(size.copy(), "<", SIZES[1]))
        scaled = s.let(s.apply(s.case([(is_held, s.let(x))]), "*", 2**29 + 1))
        return s.apply(scaled, "-", s.apply(scaled.copy(), "-", s.let(x)))

    def undone(self, steps: Sequence[InverseStep], value: Sql) -> Sql:
        """Back to the response's own units."""
        s = self.s
        for step in steps:
            if not isinstance(step, tuple):
                value = INVERSES[step.function](self, step, value)
            elif step[0] == "^":
                value = power(s, functions.not_negative(s, value), step[1])
            else:
                value = s.let(s.apply(value, *step))
        return value


def _scaled(v: Values, call: Center) -> Sql:
    mean, deviation = v.design.state_of(call)
    return v.s.apply(v.s.apply(v.argument(call), "-", mean), "/", deviation)


def _unscaled(v: Values, call: Center, y: Sql) -> Sql:
    mean, deviation = v.design.state_of(call)
    return v.s.apply(v.s.apply(y, "*", deviation), "+", mean)


def _built_in(v: Values, call: Function) -> Sql:
    return v.s.call(call.function.upper(), v.s.finite(v.argument(call)))


def _date_part(v: Values, call: DatePart) -> Sql:
    term = partial(part_of, v.s, call.function, v.argument(call), v.design.zones.get(call.column))
    return term(v.offset(call.column, term))


def _extreme(v: Values, call: Extreme) -> Sql:
    return v.s.finite(functions.extreme(v.s, list(map(v.unbounded, call.arguments)), least=call.is_least))


def _polynomial(v: Values, call: Polynomial) -> list[Sql]:
    x = v.argument(call)
    if call.learns:
        return functions.orthogonal(v.s, x, v.design.state_of(call))
    return [v.s.joined("*", [x] * degree) for degree in range(1, call.degree + 1)]


def _spline(v: Values, call: Spline) -> list[Sql]:
    x, basis = v.argument(call), call.pieces(v.design.state_of(call))
    return [v.s.let(functions.curve(v.s, basis, axis, x)) for axis in np.eye(basis.coefficients.shape[2])]


def _by_value(v: Values, call: Function, results: ByLevel, otherwise: Sql) -> Sql:
    return v.s.case(((float(label), x) for label, x in results.items()), otherwise, of=v.value(call))


def _by_interval(v: Values, call: Cut, results: ByLevel, otherwise: Sql) -> Sql:
    intervals = call.intervals(v.design.state_of(call))
    unseen = exp.Null() if otherwise is None else otherwise
    each = [results.get(label, unseen) for label in intervals.labels]
    value = v.against(call.argument, v.unbounded(call.argument), intervals.breaks)
    return functions.by_interval(v.s, intervals, value, each)


# The twins of `design.function_table.FUNCTIONS`, by what each gives.
TRANSFORMS: dict[str, Callable[[Values, Any], Sql]] = {
    "log": lambda v, call: functions.logarithm(v.s, v.argument(call), call.option("base")),
    "log1p": lambda v, call: functions.log1p(v.s, v.argument(call)),
    "log2": lambda v, call: functions.logarithm(v.s, v.argument(call), 2),
    "log10": lambda v, call: functions.logarithm(v.s, v.argument(call), 10),
    "exp": lambda v, call: functions.exponential(v.s, v.argument(call)),
    "sqrt": lambda v, call: functions.root(v.s, v.argument(call)),
    "abs": lambda v, call: v.s.call("ABS", v.argument(call)),
    **dict.fromkeys(("sin", "cos", "asinh"), _built_in),
    **dict.fromkeys(("I", "offset"), Values.argument),
    "-": lambda v, call: v.s.apply(0, "-", v.argument(call)),
    "!": lambda v, call: truth(v.s, v.s.apply(v.argument(call), "==", 0)),
    **dict.fromkeys(("scale", "center"), _scaled),
    "missing": lambda v, call: truth(v.s, is_null(v.cell(call.argument.name))),
    **dict.fromkeys(CALENDAR, _date_part),
    "ifelse": lambda v, call: v.s.finite(functions.if_else(v.s, list(map(v.unbounded, call.arguments)))),
    **dict.fromkeys(("pmin", "pmax"), _extreme),
}
INVERSES: dict[str, Callable[[Values, Any, Sql], Sql]] = {
    "log": lambda v, call, y: functions.exponential(v.s, y, call.option("base")),
    "log1p": lambda v, call, y: functions.expm1(v.s, y),
    "log2": lambda v, call, y: functions.exponential(v.s, y, 2),
    "log10": lambda v, call, y: functions.exponential(v.s, y, 10),
    "exp": lambda v, call, y: functions.logarithm(v.s, y),
    "sqrt": lambda v, call, y: v.s.joined("*", [v.s.let(functions.not_negative(v.s, y))] * 2),
    "asinh": lambda v, call, y: functions.sinh(v.s, y),
    "I": lambda v, call, y: y,
    "-": lambda v, call, y: v.s.apply(0, "-", y),
    **dict.fromkeys(("scale", "center"), _unscaled),
}
BASES: dict[str, Callable[[Values, Any], list[Sql]]] = {
    "poly": _polynomial,
    **dict.fromkeys(("bs", "ns", "smooth"), _spline),
}
LEVELS: dict[str, Callable[[Values, Any, ByLevel, Sql], Sql]] = {
    **dict.fromkeys(CALENDAR, _by_value),
    "cut": _by_interval,
}
