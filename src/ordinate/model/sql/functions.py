"""The formula's functions in SQL. Each gives NULL outside its domain, where a database might raise."""

import itertools
import math
import re
from collections.abc import Callable, Sequence

import numpy as np
from sqlglot import exp

from ordinate.design.bases.splines import Piecewise
from ordinate.design.functions.cut import Intervals
from ordinate.kernels.pair import Floats
from ordinate.model.sql import arrays
from ordinate.model.sql.stages import Sql, Stages, text
from ordinate.tables.batch import SPACES

_LARGEST = 709.78  # the logarithm of the largest double
# PostgreSQL raises on underflow, so this leaves room to be multiplied by a coefficient.
_SMALLEST = math.log(1e-280)
_SPACE_CLASS = r"[\t-\r\u001c- \u0085\u00a0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000]"  # `SPACES`


def logarithm(s: Stages, value: Sql, base: float | None = None) -> Sql:
    x = s.let(value)
    natural = s.case([(s.apply(x, ">", 0), s.call("LN", x))])
    return s.apply(natural, "/", math.log(base)) if base else natural


def log1p(s: Stages, value: Sql) -> Sql:
    """Kahan's form, which divides out the rounding of 1 + x."""
    x = s.let(value)
    u = s.let(s.apply(1, "+", x))
    mended = s.apply(s.call("LN", u), "*", s.apply(x, "/", s.apply(u, "-", 1)))
    return s.case([(s.apply(u, "==", 1), x), (s.apply(u, ">", 0), mended)])


def exponential(s: Stages, value: Sql, base: float | None = None) -> Sql:
    x = s.let(s.apply(value, "*", math.log(base)) if base else value)
    return s.case([(s.apply(x, "<", _SMALLEST), 0), (s.apply(x, "<", _LARGEST), s.call("EXP", x))])


def logistic(s: Stages, value: Sql) -> Sql:
    """By way of exp(−|x|), which cannot overflow."""
    x = s.let(value)
    small = s.let(exponential(s, s.apply(0, "-", s.call("ABS", x))))
    return s.apply(s.case([(s.apply(x, ">=", 0), 1)], small), "/", s.apply(1, "+", small.copy()))


def expm1(s: Stages, value: Sql) -> Sql:
    x = s.let(value)
    series = s.apply(x, "*", s.apply(1, "+", s.apply(x, "/", 2)))
    return s.case([(s.apply(s.call("ABS", x), "<", 1e-5), series)], s.apply(exponential(s, x), "-", 1))


def sinh(s: Stages, value: Sql) -> Sql:
    x = s.let(value)
    return s.case([(s.apply(s.call("ABS", x), "<", _LARGEST), s.call("SINH", x))])


def root(s: Stages, value: Sql) -> Sql:
    x = s.let(value)
    return s.case([(s.apply(x, ">=", 0), s.call("SQRT", x))])


def quotient(s: Stages, left: Sql, right: Sql) -> Sql:
    return s.apply(left, "/", s.call("NULLIF", right, 0))


def remainder(s: Stages, left: Sql, right: Sql) -> Sql:
    """a − q·b for q = floor(a / b), which has the sign of b.

    PostgreSQL has no remainder of doubles. Dekker's product gives the rounding of q·b, so that this is exact.
    """
    a, b = s.finite(left), s.finite(right)
    q = s.let(s.call("FLOOR", quotient(s, a, b)))
    q = s.let(s.case([(s.apply(s.call("ABS", q), "<", 2.0**53), q)]))
    product = s.let(s.apply(q, "*", b))
    highs, *lows = (s.apply(x, "*", y) for x, y in itertools.product(_halves(s, q), _halves(s, b)))
    rounding = s.joined("+", [s.apply(highs, "-", product), *lows])
    rest = s.let(s.apply(s.apply(a, "-", product), "-", rounding))
    overshot = s.apply(s.apply(rest, "*", s.call("SIGN", b)), "<", 0)  # a / b was rounded up to q
    return s.let(s.case([(overshot, s.apply(rest, "+", b))], rest))


def _halves(s: Stages, x: Sql) -> tuple[Sql, Sql]:
    spread = s.apply(x, "*", 2.0**27 + 1)
    high = s.let(s.apply(spread, "-", s.apply(spread, "-", x)))
    return high, s.let(s.apply(x, "-", high))


def if_else(s: Stages, arguments: list[Sql]) -> Sql:
    test, *others = map(s.let, arguments)
    return s.case(zip((s.apply(test, sign, 0) for sign in ("!=", "==")), others))


def extreme(s: Stages, arguments: list[Sql], *, least: bool) -> Sql:
    """LEAST and GREATEST would pass over a NULL."""
    value, *others = map(s.let, arguments)
    keeps, yields = ("<=", ">") if least else (">=", "<")
    for other in others:
        value = s.let(s.case([(s.apply(value, keeps, other), value), (s.apply(value, yields, other), other)]))
    return value


def by_interval(s: Stages, intervals: Intervals, value: Sql, results: list[Sql]) -> Sql:
    """One result for each interval, and NULL outside them."""
    x = s.let(value)
    signs = ["<=" if intervals.right else "<"] * len(intervals.breaks)
    if intervals.closed:
        signs[0], signs[-1] = "<", "<="
    tests = (s.apply(x, sign, end) for sign, end in zip(signs, intervals.breaks))
    return s.case(zip(tests, [exp.Null(), *results]))


def power(s: Stages, base: Sql | float, exponent: Sql | float) -> Sql:
    a, b = s.finite(base), s.finite(exponent)
    size = s.let(s.apply(b, "*", logarithm(s, s.call("ABS", a))))
    at_zero = s.case([(s.apply(b, ">", 0), 0), (s.apply(b, "==", 0), 1)])
    complex_ = s.apply(s.apply(a, "<", 0), "&", s.apply(b, "!=", s.call("FLOOR", b)))
    special = [(s.apply(a, "==", 0), at_zero), (complex_, exp.Null()), (s.apply(size, "<", _SMALLEST), 0)]
    return s.case([*special, (s.apply(size, "<", _LARGEST), s.call("POWER", a, b))])


def truth(s: Stages, condition: Sql) -> Sql:
    """A condition as a number: 1 if true, 0 if false, NULL if unknown."""
    return s.case([(exp.true(), 1), (exp.false(), 0)], of=exp.Paren(this=condition))


def not_negative(s: Stages, value: Sql) -> Sql:
    x = s.let(value)
    return s.case([(s.apply(x, "<", 0), 0)], x)


def piecewise(s: Stages, x: Sql, breaks: Floats, rows: Floats, formula: Callable[..., Sql]) -> Sql:
    """The formula of one row of numbers: the first below all the rising breaks, and the next from each on."""
    if s.has_arrays:
        piece = s.let(arrays.bucket(x, breaks.tolist()))
        return formula(*(arrays.element(column, piece) for column in rows.T.tolist()))
    tests = [*(s.apply(x, "<", limit) for limit in breaks.tolist()), s.apply(x, ">=", float(breaks[-1]))]
    return s.case(zip(tests, (formula(*row) for row in rows.tolist())))


def interpolated(s: Stages, value: Sql, knots: Floats, heights: Floats) -> Sql:
    """Straight between the knots, and flat beyond them."""
    x = s.let(value)
    slopes = np.diff(heights) / np.diff(knots)
    rows = np.column_stack([[heights[0], *heights], [knots[0], *knots], [0, *slopes, 0]])

    def line(height: Sql, start: Sql, slope: Sql) -> Sql:
        return height if slope == 0 else s.apply(height, "+", s.apply(s.apply(x, "-", start), "*", slope))

    return s.let(piecewise(s, x, knots, rows, line))


def curve(s: Stages, basis: Piecewise, weights: Floats, value: Sql) -> Sql:
    """A weighted sum of a spline's columns, which is one polynomial on each piece."""
    x, frames = s.let(value), np.column_stack([basis.origins, basis.widths])
    u = s.let(
        piecewise(s, x, basis.breaks, frames, lambda at, width: s.apply(s.apply(x, "-", at), "/", width))
    )
    return piecewise(s, x, basis.breaks, basis.coefficients @ weights, lambda *powers: _horner(s, powers, u))


def _horner(s: Stages, powers: Sequence[Sql | float], u: Sql) -> Sql:
    while len(powers) > 1 and powers[-1] == 0:
        powers = powers[:-1]
    value = s.double(powers[-1])
    for coefficient in powers[-2::-1]:
        value = s.apply(s.apply(value, "*", u), "+", coefficient)
    return value


def orthogonal(s: Stages, value: Sql, state: tuple[float, ...]) -> list[Sql]:
    """The three-term recurrence of `poly`."""
    x = s.let(value)
    degree = len(state) // 2
    centres, norms = state[:degree], state[degree:]
    values: list[Sql] = [0.0, 1 / norms[0]]
    for k in range(degree):
        raised = s.apply(s.apply(x, "-", centres[k]), "*", values[-1])
        raised = s.apply(raised, "-", s.apply(norms[k], "*", values[-2])) if k else raised
        values.append(s.let(s.apply(raised, "/", norms[k + 1])))
    return values[2:]


def trimmed(s: Stages, value: Sql) -> Sql:
    """Without the spaces that `str.strip` takes off. They are given by number, which suits any encoding."""
    if s.dialect == "sqlite":
        codes = ", ".join(str(ord(space)) for space in SPACES)
        return s.call("TRIM", value, exp.Var(this=f"CHAR({codes})"))  # SQLGlot would give each a line
    spaces = _SPACE_CLASS if s.dialect == "postgres" else re.sub(r"u(\w{4})", r"x{\1}", _SPACE_CLASS)
    return s.call("REGEXP_REPLACE", value, text(f"^{spaces}+|{spaces}+$"), text(""), text("g"))
