"""SQL arithmetic on doubles, and the chain of subqueries in which shared values get their names."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from sqlglot import exp

from ordinate.errors import LimitError, OptionError
from ordinate.model.sql import arrays
from ordinate.text import quoted

Sql: TypeAlias = arrays.Sql

SOURCE = "source"
_MOST_COLUMNS = {"duckdb": math.inf, "sqlite": 2_000, "postgres": 1_664}
_ARITHMETIC = {"+": exp.Add, "-": exp.Sub, "*": exp.Mul, "/": exp.Div}
_COMPARISONS = {"==": exp.EQ, "!=": exp.NEQ, "<": exp.LT, "<=": exp.LTE, ">": exp.GT, ">=": exp.GTE}
_OPERATORS = {**_ARITHMETIC, **_COMPARISONS, "&": exp.And, "|": exp.Or, "||": exp.DPipe}
_FEW_BRANCHES = 3
_RUN = 30  # operands side by side: SQLite refuses a tree deeper than 1,000, and a flat sum is a deep tree


def _checked(value: str) -> str:
    if "\0" in value:
        raise OptionError(f"SQL cannot spell {quoted(value)}, which holds a null character. Rename it.")
    return value


def name(value: str) -> Sql:
    return exp.Identifier(this=_checked(value), quoted=True)


def text(value: str) -> Sql:
    return exp.Literal.string(_checked(value))


def double_digits(value: float) -> str:
    digits = repr(float(value)).replace("inf", "9e999")
    return digits if "e" in digits else f"{digits}e0"


def source(column: str) -> Sql:
    """Qualified, because SQLite takes a bare quoted name that it does not know for a piece of text."""
    return exp.Column(this=name(column), table=exp.to_identifier(SOURCE))


def cast(value: Sql, to: str) -> Sql:
    return exp.Cast(this=value, to=exp.DataType.build(to))


def try_cast(value: Sql, to: str) -> Sql:
    return exp.TryCast(this=value, to=exp.DataType.build(to))


def is_null(value: Sql) -> Sql:
    return exp.Is(this=value, expression=exp.Null())


@dataclass(frozen=True)
class _Named:
    value: Sql
    stage: int
    uses: frozenset[str]


class Stages:
    """Builds expressions for one dialect. Wherever an expression is wanted, a Python number will do."""

    def __init__(self, dialect: str) -> None:
        self.dialect, self.has_arrays = dialect, dialect == "postgres"
        self._named: dict[str, _Named] = {}
        self._aliases: dict[str, str] = {}

    def double(self, value: Sql | float) -> Sql:
        """DuckDB reads 0.1 as a decimal but 0.1e0 as a double; PostgreSQL reads both as decimals."""
        if not isinstance(value, int | float):
            return value
        if self.dialect == "postgres" or (self.dialect == "duckdb" and not math.isfinite(value)):
            return cast(text(repr(float(value)).replace("inf", "Infinity").replace("nan", "NaN")), "double")
        return exp.Null() if math.isnan(value) else exp.Literal(this=double_digits(value), is_string=False)

    def apply(self, left: Sql | float, sign: str, right: Sql | float) -> Sql:
        kind = _OPERATORS[sign]
        a, b = self.double(left), self.double(right)
        a_binds_first = isinstance(a, exp.Mul | exp.Div) or (type(a) is kind and sign in ("+", "&", "||"))
        if isinstance(a, exp.Binary) and not a_binds_first:
            a = exp.Paren(this=a)
        if isinstance(b, exp.Binary) and not (sign == "+" and isinstance(b, exp.Mul)):
            b = exp.Paren(this=b)
        result = kind(this=a, expression=b)
        if sign == "/":  # both sides are doubles already, and the caller has seen to zeros
            result.set("typed", True)
        return result

    def joined(self, sign: str, operands: Sequence[Sql | float]) -> Sql:
        if len(operands) > _RUN:
            runs = [operands[start : start + _RUN] for start in range(0, len(operands), _RUN)]
            return self.joined(sign, [exp.Paren(this=self.joined(sign, run)) for run in runs])
        result = self.double(operands[0])
        for operand in operands[1:]:
            result = self.apply(result, sign, operand)
        return result

    def call(self, function: str, *arguments: Sql | float) -> Sql:
        return exp.Anonymous(this=function, expressions=[self.double(each) for each in arguments])

    def case(
        self, branches: Iterable[tuple[Any, Any]], otherwise: Sql | float | None = None, *, of: Sql = None
    ) -> Sql:
        branches = list(branches)
        is_look_up = self.has_arrays and of is not None and len(branches) > _FEW_BRANCHES
        if is_look_up and (found := arrays.looked_up(of, branches, otherwise)) is not None:
            return found
        return exp.Case(
            this=of,
            ifs=[exp.If(this=self.double(when), true=self.double(then)) for when, then in branches],
            default=self.double(otherwise),
        )

    def finite(self, value: Sql) -> Sql:
        """NULL for an infinity, and for NaN, which these databases hold to be greater still."""
        value = self.let(value)
        return self.let(self.case([(self.apply(self.call("ABS", value), "<", math.inf), value)]))

    def let(self, value: Sql | float) -> Sql:
        """Compute a value once, in a subquery, and return its name."""
        value = self.double(value)
        if isinstance(value, exp.Literal) or (isinstance(value, exp.Column) and not value.table):
            return value.copy()
        alias = self._aliases.setdefault(value.sql(self.dialect), f"v{len(self._aliases) + 1}")
        if alias not in self._named:
            uses = _uses(value)
            stage = 1 + max((self._named[other].stage for other in uses), default=0)
            self._named[alias] = _Named(value, stage, uses)
        return exp.column(alias)

    def select(self, outputs: Mapping[str, Sql], table: Sql) -> str:
        """The outputs may use the table's own columns only through `let`."""
        needed = _uses(*outputs.values())
        stages = []
        for stage in range(max((self._named[alias].stage for alias in needed), default=1), 0, -1):
            self._check_width(len(needed))
            own = {alias: self._named[alias] for alias in needed if self._named[alias].stage == stage}
            in_order = sorted(needed, key=lambda alias: int(alias[1:]))
            selected: dict[str, Sql] = {alias: exp.column(alias) for alias in in_order}
            for alias, named in own.items():
                selected[alias] = exp.Alias(this=named.value, alias=exp.to_identifier(alias))
            stages.append(list(selected.values()))
            needed = needed.difference(own).union(*(named.uses for named in own.values()))
        # Steps are listed rather than nested, which would overflow SQLite's parser. None may hide the table.
        prefix = "stage" if table.name.lower().startswith("step") else "step"
        steps = exp.Select(expressions=[exp.Star()])
        before = table.copy()
        before.set("alias", exp.TableAlias(this=exp.to_identifier(SOURCE)))
        for number, columns in enumerate(reversed(stages), 1):
            step = exp.Select(expressions=columns or [exp.Literal.number(1)]).from_(before, copy=False)
            steps = steps.with_(f"{prefix}{number}", self._fenced(step), copy=False)
            before = exp.table_(f"{prefix}{number}")
        last = steps.from_(before, copy=False).subquery("steps", copy=False)
        labelled = [exp.Alias(this=value, alias=name(label)) for label, value in outputs.items()]
        final = exp.Select(expressions=labelled).from_(last, copy=False)
        return str(final.sql(self.dialect, pretty=True, max_text_width=110))

    def _fenced(self, step: Sql) -> Sql:
        """Add an offset, or SQLite and PostgreSQL paste each value into every use and grow exponentially."""
        if self.dialect == "sqlite":
            step = step.limit(-1, copy=False)
        return step if self.dialect == "duckdb" else step.offset(0, copy=False)

    def _check_width(self, count: int) -> None:
        most = _MOST_COLUMNS[self.dialect]
        if count > most:
            raise LimitError(
                f"The query needs {count:,} columns at once; {self.dialect} allows {most:,}. "
                "Use fewer terms, or DuckDB."
            )


def _uses(*values: Sql) -> frozenset[str]:
    columns = (column for value in values for column in value.find_all(exp.Column))
    return frozenset(column.name for column in columns if not column.table)
