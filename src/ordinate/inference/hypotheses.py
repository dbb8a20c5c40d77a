"""Wald tests of linear hypotheses written as text, such as `a = b, c = 0`."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
import polars as pl

from ordinate.errors import FormulaError
from ordinate.formula.nodes import Call, Chain, Constant, Name, Node, error_at
from ordinate.formula.parser import parse_expression
from ordinate.inference.fit import Fit
from ordinate.inference.statistics import f_p_value, wald_statistic
from ordinate.kernels.pair import Floats
from ordinate.text import quoted, suggestion

_TICKED = r"`(?:[^`]|``)+`"
_EXAMPLE = "Write equations such as 'a = b, c = 0'."


def wald(fit: Fit, hypothesis: str) -> pl.DataFrame:
    triangle = fit.triangle("A Wald test", least_squares=True)
    names = fit.layout.names
    restrictions = _restrictions(hypothesis, names)
    weights, wanted = restrictions[:, :-1], -restrictions[:, -1]
    for j, relation in fit.solution.relations.items():
        slack = 1e-9 * (np.abs(weights) @ np.abs(relation))
        if (np.abs(weights[:, j] - weights @ relation) > slack).any():
            raise FormulaError(
                f"The hypothesis cannot be tested, because it depends on the aliased term "
                f"{quoted(names[j])}. Remove that term from the formula."
            )
    directions = triangle.whitened(weights)
    lengths = np.abs(directions).max(axis=1, initial=0.0)
    if not lengths.all() or np.linalg.matrix_rank(directions / lengths[:, None], tol=1e-12) < len(directions):
        raise FormulaError("Some part of the hypothesis is empty, or follows from the others. Leave it out.")
    gaps = ((fit.solution.estimates * weights).sum(axis=1) - wanted).hi
    statistic = wald_statistic(fit, directions, gaps)
    p_value = float(f_p_value(statistic, len(gaps), fit.df_tests))
    row = {"statistic": statistic, "df": len(gaps), "df_resid": fit.df_tests, "p_value": p_value}
    return pl.DataFrame([{"hypothesis": hypothesis, **row}]).fill_nan(None)


def _restrictions(text: str, names: Sequence[str]) -> Floats:
    """One row for each equation: the weight of each coefficient, then the constant."""
    if not isinstance(text, str):
        raise FormulaError(f"The hypothesis must be one piece of text. {_EXAMPLE}")
    places = {name: place for place, name in enumerate(names)}
    rows = []
    for equation in _split(_ticked(text, names), ","):
        sides = list(_split(equation, "[<>!=]?="))
        if re.search("[<>!]", re.sub(_TICKED, "", equation)):
            raise FormulaError(f"A hypothesis is made of linear equations, not inequalities. {_EXAMPLE}")
        if not all(sides):
            raise FormulaError(f"Some part of the hypothesis is empty. {_EXAMPLE}")
        with np.errstate(all="ignore"):
            values = [_linear(parse_expression(side), places, side) for side in sides]
            rows += [left - right for left, right in pairwise(values)] or values
    if not np.isfinite(rows).all():
        raise FormulaError("The hypothesis has a number that is not finite. Use smaller ones.")
    return np.array(rows)


def _ticked(text: str, names: Sequence[str]) -> str:
    """Put the coefficients' names in backticks, as they may hold any sign. A number is left as a number."""
    present = (name for name in names if name in text and not re.fullmatch(r"[\d.]+", name))
    known = [*map(re.escape, sorted(present, key=len, reverse=True)), r"[\w.:]+\[[^\]]*\]"]
    return re.sub(
        rf"{_TICKED}|(?<![\w.:])({'|'.join(known)})(?![\w.\[:])",
        lambda match: "`" + match[1].replace("`", "``") + "`" if match[1] else match[0],
        text,
    )


def _split(text: str, sign: str) -> Iterator[str]:
    """Cut at a sign, except within backticks or brackets."""
    start = depth = 0
    for match in re.finditer(rf"{_TICKED}|[()]|({sign})", text):
        depth += {"(": 1, ")": -1}.get(match[0], 0)
        if match[1] and not depth:
            yield text[start : match.start()].strip()
            start = match.end()
    yield text[start:].strip()


def _linear(node: Node, places: dict[str, int], text: str) -> Floats:
    values = np.zeros(len(places) + 1)
    if isinstance(node, Name):
        if node.name not in places:
            hint = suggestion(node.name, list(places)) or "Spell it as the summary does."
            raise FormulaError(f"The model has no coefficient {quoted(node.name)}. {hint}")
        values[places[node.name]] = 1
        return values
    if isinstance(node, Constant) and not isinstance(node.value, str):
        values[-1] = node.value
        return values
    if isinstance(node, Call) and node.function == "-":
        return -_linear(node.arguments[0], places, text)
    if not isinstance(node, Chain):
        raise error_at(
            text, node.span, "This is not a coefficient of the model. Spell it as the summary does."
        )
    values = _linear(node.first, places, text)
    for sign, operand in node.rest:
        other = _linear(operand, places, text)
        if sign in ("+", "-"):
            values = values + (other if sign == "+" else -other)
        elif sign == "*" and not (values[:-1].any() and other[:-1].any()):
            values = values * other[-1] if values[:-1].any() else other * values[-1]
        elif sign == "/" and other[-1] and not other[:-1].any():
            values = values / other[-1]
        else:
            raise error_at(text, node.span, "A hypothesis must be a linear equation, such as 2*a + b = 1.")
    return values
