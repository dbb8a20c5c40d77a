"""`smooth`: a curve that has a prior. It is a cubic spline or is made of hats, and two of them may cross."""

import math
from dataclasses import replace
from functools import lru_cache
from typing import ClassVar

import numpy as np

from ordinate import limits
from ordinate.design.bases.hats import Hats, knots_for
from ordinate.design.bases.splines import Piecewise, Spline, b_splines
from ordinate.design.functions.calendar import DatePart
from ordinate.design.functions.kinds import Basis, State, count_option
from ordinate.design.quantiles import Quantiles
from ordinate.formula.functions import Categorical, Check, Function, Misuse, Option, Wrapper
from ordinate.formula.literals import literal, node_of
from ordinate.formula.nodes import Call, Constant, Node, columns_in
from ordinate.formula.terms import Factor, Term
from ordinate.kernels.pair import Floats
from ordinate.text import quoted

_CUBIC_COLUMNS, _HAT_COLUMNS = 8, 12
# How large the prior expects a smooth's parts to be, beside the effect of a level. Model files rely on these.
_TREND, _BEND = 2.0, 10.4
_PERIOD = Option(
    0,
    lambda value: isinstance(value, float) and 0 <= value < math.inf,
    "a positive number, as in smooth(hour, period=24)",
)
_DF_OR_HATS = "Give either df or hats, since both say how many columns the smooth has."


class Smooth(Basis):
    """The state is the knots. Outside them the curve is flat, unless it has a period."""

    takes: ClassVar = {
        "df": count_option(None, limits.SPLINE_COLUMNS, least=4),
        "period": _PERIOD,
        "hats": count_option(None, limits.HATS, least=2),
    }
    is_standardised = False

    @classmethod
    def of(cls, name: str, call: Call, check: Check) -> Function:
        if columns_in(*call.arguments[1:2]):
            return Surface.of(name, call, check)
        curve = super().of(name, call, check)
        curve = curve.with_options(_own_period(curve.argument) | dict(curve.options))
        return _as(HatSmooth, curve) if curve.option("period") or curve.option("hats") else curve

    def check_together(self) -> None:
        if self.option("df") and self.option("hats"):
            raise Misuse(self, _DF_OR_HATS)

    @property
    def count(self) -> int:
        """The columns that were asked for, or zero."""
        return int(self.option("hats") or self.option("df") or 0)

    @property
    def period(self) -> float:
        return self.option("period") or 0.0

    @property
    def title(self) -> str:
        """For a side, that of the whole surface."""
        return self.option("of") or self.key


class CubicSmooth(Smooth, Spline):
    """Its first column is a straight line, and the others are its bends."""

    def learn(self, summary: Quantiles) -> State:
        """Knots at quantiles of the distinct values, so that a pile of equal ones does not draw them all."""
        counts = np.where(summary.lows == summary.highs, 1.0, summary.counts)
        knots = np.unique(replace(summary, counts=counts).at(np.linspace(0, 1, self.width(()) - 2))).tolist()
        return tuple(knots) if len(knots) > 1 else (knots[0], knots[0] + max(1.0, abs(knots[0])))

    def width(self, state: State) -> int:
        return len(state) + 2 if state else int(self.option("df") or _CUBIC_COLUMNS)

    def pieces(self, state: State) -> Piecewise:
        return _line_and_steps(state)

    def derivatives(self, x: Floats, state: State) -> list[Floats]:
        """A row at the last knot has the slope that leads up to it, and not that of the flat beyond."""
        return super().derivatives(np.where(x == state[-1], np.nextafter(x, -np.inf), x), state)


class TrendSmooth(CubicSmooth):
    """For a prior on its first column too, which rises with the ranks so that a long tail cannot sway it."""

    def pieces(self, state: State) -> Piecewise:
        return _trend_and_steps(state)


@lru_cache(maxsize=512)
def _trend_and_steps(knots: State) -> Piecewise:
    """A trend through all the knots, then one cubic step for each; all flat outside the knots.

    A ridge penalty on steps is Eilers and Marx's penalty on differences of B-spline coefficients.
    """
    splines = b_splines(knots, 3)
    steps = np.cumsum(splines.coefficients[:, :, :0:-1], axis=2)[:, :, ::-1]
    trend = steps.mean(axis=2, keepdims=True)
    coefficients = np.concatenate([_TREND * trend, _BEND / steps.shape[2] * steps], axis=2)
    coefficients[[0, -1], 1:] = 0
    return Piecewise(splines.breaks, coefficients)


@lru_cache(maxsize=512)
def _line_and_steps(knots: State) -> Piecewise:
    """The same with a straight line for the trend."""
    pieces, span = _trend_and_steps(knots), knots[-1] - knots[0]
    coefficients = pieces.coefficients.copy()
    coefficients[:, :, 0] = 0
    coefficients[:, 0, 0] = _TREND * (pieces.origins - knots[0]) / span
    coefficients[1:-1, 1, 0] = _TREND * pieces.widths[1:-1] / span
    return Piecewise(pieces.breaks, coefficients)


class HatSmooth(Smooth):
    """Its columns, their derivatives and their prior all come from its `Hats`."""

    def summary(self, x: Floats, counts: Floats | None) -> Quantiles:
        if period := self.period:
            x = np.mod(np.mod(x, period), period)  # once may round up to the period itself
        return Quantiles.of(x, counts)

    def learn(self, summary: Quantiles) -> State:
        return knots_for(summary, self.width(()), self.period)

    def accepts(self, state: State) -> bool:
        return len(state) > 1 and bool((np.diff(self.hats(state).edges) > 0).all())

    def width(self, state: State) -> int:
        return len(state) or self.count or _HAT_COLUMNS

    def hats(self, state: State) -> Hats:
        return Hats(state, self.period)


class Side(HatSmooth, Wrapper):
    """One number or category of a `Surface`. No formula spells it."""

    degree = 0


class Surface(Function):
    """`smooth(a, b)`: the tensor product of its sides, which take its place in a term."""

    stands_alone = True

    @classmethod
    def of(cls, name: str, call: Call, check: Check) -> Function:
        first, second, *rest = call.arguments
        sides = tuple(check(each, whole_factor=True) for each in (first, second))
        calls = (side for side in sides if isinstance(side, Function) and not isinstance(side, Categorical))
        if len(rest) > 1 or any(side.stands_alone for side in calls):
            raise Misuse(call, "smooth() takes numbers or categories, and then df: smooth(a, b, 8).")
        if sides[0] == sides[1] or not columns_in(first):
            raise Misuse(call, "The two sides of smooth(a, b) must be different columns.")
        options = [*(("df", value) for value in rest), *call.options]
        for option, node in options:
            if option not in Smooth.takes or len(dict(options)) < len(options):
                message = (
                    f"smooth() cannot take {quoted(option)} here. It takes df, period and hats, once each."
                )
                raise Misuse(node, message)
            is_for_each = isinstance(given := literal(node), tuple) and len(given) == len(sides)
            if option == "period" and not is_for_each:
                raise Misuse(node, "Give a period for each side, or 0, as in period=c(24, 0).")
            for value in [Constant(each, span=node.span) for each in given] if is_for_each else [node]:
                Smooth.takes[option].checked(name, option, value)
        if {"df", "hats"} <= dict(options).keys():
            raise Misuse(call, _DF_OR_HATS)
        return cls(name, sides, tuple(sorted(options)), span=call.span)

    def parts(self) -> tuple[Function, ...]:
        sides = []
        for place, argument in enumerate(self.arguments):
            options: dict[str, Node] = {"of": Constant(self.key), **_own_period(argument)}
            for name, node in self.options:
                value = literal(node)
                options[name] = node_of(value[place] if isinstance(value, tuple) else value)
            sides.append(Side("side", (argument,), span=self.span).with_options(options))
        return tuple(sides)


def _own_period(argument: Node) -> dict[str, Node]:
    """A smooth of the hour, say, wraps around without being asked."""
    period = argument.period if isinstance(argument, DatePart) else 0
    return {"period": Constant(float(period))} if period else {}


def _as(basis: type[Smooth], call: Call) -> Smooth:
    return basis(call.function, call.arguments, call.options, span=call.span)


def with_basis(basis: type[Smooth], term: Term) -> Term:
    """With this basis in place of each cubic smooth, as `--auto` and older model files have them."""
    return tuple(Factor(_as(basis, f.node), f.source) if isinstance(f.node, CubicSmooth) else f for f in term)
