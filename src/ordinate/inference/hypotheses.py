"""Wald tests of linear hypotheses written as text, such as `a = b, c = 0`."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from ordinate.errors import FormulaError
from ordinate.formula.nodes import Call, Chain, Constant, Name, Node, error_at
from ordinate.formula.parser import parse_expression
from ordinate.inference.fit import Fit
from ordinate.inference.statistics import f_p_value, wald_statistic
from ordinate.kernels.pair import Floats
from ordinate.text import quoted, suggestion


def wald(fit: Fit, hypothesis: str) -> pl.DataFrame:
    triangle, names = fit.triangle("A Wald test", least_squares=True), fit.layout.names
    restrictions = _restrictions(hypothesis, names)
    weights, wanted = restrictions[:, :-1], -restrictions[:, -1]
    for j, relation in fit.solution.relations.items():
        if not np.allclose(
            weights[:, j], weights @ relation, atol=1e-9 * float((np.abs(weights) @ np.abs(relation)).max())
        ):
            raise FormulaError(
                f"The hypothesis cannot be tested, because it depends on the aliased term {quoted(names[j])}. Remove that term from the formula."
            )
    directions = triangle.whitened(weights)
    lengths = np.linalg.norm(directions, axis=1)
    if not lengths.all() or np.linalg.matrix_rank(directions / lengths[:, None], tol=1e-12) < len(directions):
        raise FormulaError("Some part of the hypothesis is empty, or follows from the others. Leave it out.")
    gaps = ((fit.solution.estimates * weights).sum(axis=1) - wanted).hi
    statistic, df = wald_statistic(fit, directions, gaps), len(gaps)
    row = {
        "statistic": statistic,
        "df": df,
        "df_resid": fit.df_tests,
        "p_value": float(f_p_value(statistic, df, fit.df_tests)),
    }
    return pl.DataFrame([{"hypothesis": hypothesis, **row}]).fill_nan(None)


def _restrictions(text: str, names: Sequence[str]) -> Floats:
    """One row for each equation: the weight of each coefficient, then the constant."""
    # Names hold any signs at all, so they are found first and put in backticks.
    known = (
        "|".join(re.escape(name) for name in sorted(names, key=len, reverse=True) if name in text) or "(?!)"
    )
    ticked = re.sub(rf"`(?:[^`]|``)+`|(?<![\w.])({known})(?![\w.\[:])|(==?)", _spelled, text)
    equations = parse_expression(f"c({ticked})")
    if not isinstance(equations, Call) or not equations.arguments:
        raise FormulaError("The hypothesis is empty. Write equations such as 'a = b, c = 0'.")
    places = {name: place for place, name in enumerate(names)}
    return np.array([_linear(equation, places, f"c({ticked})") for equation in equations.arguments])


def _spelled(match: re.Match[str]) -> str:
    return "`" + match[1].replace("`", "``") + "`" if match[1] else "==" if match[2] else match[0]


def _linear(node: Node, places: dict[str, int], text: str) -> Floats:
    values = np.zeros(len(places) + 1)
    if isinstance(node, Name):
        if node.name not in places:
            raise FormulaError(
                f"The model has no coefficient {quoted(node.name)}. {suggestion(node.name, list(places))}".strip()
            )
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
        if sign in ("+", "-", "=="):
            values = values + (other if sign == "+" else -other)
        elif sign == "*" and not (values[:-1].any() and other[:-1].any()):
            values = values * other[-1] if values[:-1].any() else other * values[-1]
        elif sign == "/" and other[-1] and not other[:-1].any():
            values = values / other[-1]
        else:
            raise error_at(text, node.span, "A hypothesis must be a linear equation, such as 2*a + b = 1.")
    return values
