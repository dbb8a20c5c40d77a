"""Look-ups in PostgreSQL's arrays, in place of a long CASE.

PostgreSQL compiles a query over many rows, which takes milliseconds for each operator in it, whether or not
any row reaches that branch. An array is one constant however long it is.
"""

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

from sqlglot import exp

Sql: TypeAlias = Any  # a SQLGlot expression; the name of their base class differs between its releases


def _cast(value: Sql, to: str) -> Sql:
    return exp.Cast(this=value, to=exp.DataType.build(to, dialect="postgres"))


def _doubles(values: Iterable[float], bounds: str = "") -> Sql:
    digits = ",".join(repr(float(value)) for value in values).replace("inf", "Infinity")
    return _cast(exp.Literal.string(f"{bounds}{{{digits}}}"), "double precision[]")


def element(values: Sequence[float], index: Sql) -> Sql:
    """The index is an integer, from zero."""
    array = exp.Paren(this=_doubles(values, f"[0:{len(values) - 1}]="))
    return exp.Bracket(this=array, expressions=[index.copy()], offset=1)  # or SQLGlot would add one


def bucket(value: Sql, breaks: Sequence[float]) -> Sql:
    """How many of the rising breaks are at most the value."""
    return exp.Anonymous(this="WIDTH_BUCKET", expressions=[value, _doubles(breaks)])


def looked_up(key: Sql, branches: Sequence[tuple[Any, Any]], otherwise: Any) -> Sql | None:
    """As `CASE key WHEN … END`, or None unless it takes constants to numbers."""
    labels, results = zip(*branches)
    if not all(
        isinstance(result, int | float) for result in (*results, 0 if otherwise is None else otherwise)
    ):
        return None
    if all(isinstance(label, int | float) for label in labels):
        arguments = [_doubles(labels), _cast(key, "double precision")]
    elif all(isinstance(label, exp.Literal) and label.is_string for label in labels):
        arguments = [exp.Array(expressions=list(labels)), key]
    else:
        return None
    place = exp.Anonymous(this="ARRAY_POSITION", expressions=arguments)
    if otherwise is not None:
        place = exp.Anonymous(this="COALESCE", expressions=[place, exp.Literal.number(0)])
    return element([otherwise or 0, *results], place)
