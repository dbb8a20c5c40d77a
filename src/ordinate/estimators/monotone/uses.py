"""How a formula uses a monotone column, and the refusal of any use that no constraint could hold.

A term may have one factor that reads the column: a line or a curve in some expression that itself only rises
or only falls. Its other factors must be bounded, or their product with it could take any slope.
"""

from collections.abc import Iterator
from typing import NamedTuple

from ordinate.design.bases.smooth import CubicSmooth, HatSmooth
from ordinate.design.bases.splines import NaturalSpline
from ordinate.design.design import Design
from ordinate.design.functions.choices import Extreme, Missing, Not
from ordinate.design.functions.elementwise import AsIs, Elementwise, Negative
from ordinate.design.functions.scale import Center
from ordinate.errors import OptionError
from ordinate.formula.functions import Function
from ordinate.formula.literals import literal
from ordinate.formula.nodes import Chain, Name, Node, columns_in, written
from ordinate.formula.parser import COMPARISONS
from ordinate.formula.terms import Factor, term_label
from ordinate.options import SIGNS, Bounds, Directions
from ordinate.text import as_typed, quoted, suggestion

CURVES = (HatSmooth, CubicSmooth, NaturalSpline)
_STEPS = {">": 1, ">=": 1, "<": -1, "<=": -1}


class Use(NamedTuple):
    term: int
    place: int  # of the factor that reads the column
    argument: Node  # what that factor is a line or a curve in
    sign: int  # that the slope in the argument must have


def check_uses(design: Design, monotone: Directions, by: str | None) -> None:
    for column, direction in monotone.items():
        if column not in design.predictors:
            hint = suggestion(column, design.predictors) or "Name a column that the model predicts from."
            raise _refusal(column, direction, f"no term uses that column. {hint}")
        if column in (*design.formula.grouping_columns, by) or design.kinds[column] == "text":
            advice = "Give it as numbers, in a term of its own."
            raise _refusal(column, direction, f"it is a category, whose levels have no slope. {advice}")
        for grouping in design.formula.groupings:
            if column in grouping.used_columns:
                why = f"each level of {grouping.label} has a slope of its own, which may go either way."
                raise _refusal(column, direction, f"{why} Give the column one slope, in a term of its own.")
        for offset in design.formula.offsets:
            if column in columns_in(offset.node) and trend_of(offset.node, column) != SIGNS[direction]:
                why = f"{offset.source} may go the other way, and has no coefficient. Make it a term."
                raise _refusal(column, direction, why)
        list(uses_of(design, column, direction))


def check_bounded_smooths(design: Design, bounds: Bounds) -> None:
    """A bound of zero on a cubic smooth gives it one direction, which a pair with its column would undo."""
    terms = design.formula.terms
    for factor, *others in terms:
        if others or not isinstance(factor.node, CubicSmooth) or factor.label not in bounds:
            continue
        for column in columns_in(factor.node):
            if pair := next((t for t in terms if t[1:] and any(_reads(each, column) for each in t)), None):
                way = "falling" if bounds[factor.label][0] is None else "rising"
                raise OptionError(
                    f"The bound on {factor.label} cannot hold its curve, since {term_label(pair)} uses "
                    f"{quoted(column)} too. To keep the prediction {way}, give "
                    f"{as_typed(f'--{way} {column}', f'monotone={ {column: way} }')} in place of the bounds."
                )


def uses_of(design: Design, column: str, direction: str) -> Iterator[Use]:
    name = written(column)
    for index, term in enumerate(design.formula.terms):
        if not (own := [factor for factor in term if _reads(factor, column)]):
            continue
        node, label = own[0].node, term_label(term)
        argument = node.argument if isinstance(node, CURVES) else node
        trend = trend_of(argument, column)
        if own[1:] or not trend or design.category(own[0]) or (isinstance(node, HatSmooth) and node.period):
            advice = f"In its place write smooth({name}), or smooth({name}, z) for a pair with a column z."
            raise _refusal(column, direction, f"{label} cannot be held to one direction. {advice}")
        for other in term:
            if other is not own[0] and not _is_bounded(design, other):
                why = f"in {label}, an extreme {other.source} could reverse the slope"
                pair = f"smooth({name}, {written(columns_in(other.node)[0])})"
                raise _refusal(column, direction, f"{why}. In its place write {pair}.")
        yield Use(index, term.index(own[0]), argument, trend * SIGNS[direction])


def typed(direction: str) -> str:
    return as_typed(f"--{direction}", "monotone=")


def _refusal(column: str, direction: str, why: str) -> OptionError:
    return OptionError(
        f"{typed(direction)} cannot keep the prediction {direction} in {quoted(column)}: {why}"
    )


def _reads(factor: Factor, column: str) -> bool:
    """Whether its value changes with the column's. The flag of a gap does not."""
    return column in columns_in(factor.node) and not isinstance(factor.bare, Missing)


def _is_bounded(design: Design, factor: Factor) -> bool:
    node = factor.node
    if design.category(factor) or isinstance(node, HatSmooth | CubicSmooth | Missing | Not):
        return True
    if isinstance(node, Name):
        return design.kinds[node.name] == "boolean"
    test = node.argument if isinstance(node, AsIs) else node
    return isinstance(test, Chain) and test.rest[0][0] in (*COMPARISONS, "&", "|", "%in%")


def trend_of(node: Node, column: str) -> int:
    """1 if the expression never falls as the column rises, wherever it is defined; −1 if it never rises.

    It is 0 if neither is sure, or if it reads another column.
    """
    if columns_in(node) != [column]:
        return 0
    if isinstance(node, Name):
        return 1
    if isinstance(node, Chain):
        return _trend_of_chain(node, column)
    if isinstance(node, Extreme):
        trends = {trend_of(each, column) for each in node.arguments if columns_in(each)}
        return trends.pop() if len(trends) == 1 else 0
    return _own_trend(node) * trend_of(node.argument, column) if isinstance(node, Function) else 0


def _own_trend(call: Function) -> int:
    if isinstance(call, Elementwise) and call.rule.inverse:
        return -1 if (call.option("base") or 2) < 1 else 1
    return -1 if isinstance(call, Negative) else int(isinstance(call, AsIs | Center))


def _trend_of_chain(chain: Chain, column: str) -> int:
    *earlier, (sign, right) = chain.rest
    if sign in ("+", "-"):
        signed = [(each, x) for each, x in (("+", chain.first), *chain.rest) if columns_in(x)]
        trends = {trend_of(x, column) * (1 if each == "+" else -1) for each, x in signed}
        return trends.pop() if len(trends) == 1 else 0
    left = Chain(chain.first, tuple(earlier)) if earlier else chain.first
    is_left = bool(columns_in(left))
    trend, other = (trend_of(left, column), right) if is_left else (trend_of(right, column), left)
    if sign in _STEPS and not columns_in(other):
        return trend * _STEPS[sign] * (1 if is_left else -1)
    if columns_in(other) or not isinstance(value := literal(other), float) or not value:
        return 0
    if sign == "*" or (sign == "/" and is_left):
        return trend if value > 0 else -trend
    # A fractional power is defined only from zero up.
    return trend if sign == "^" and is_left and value > 0 and value % 2 else 0
