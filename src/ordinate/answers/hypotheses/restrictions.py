"""Questions about coefficients that are written as text: estimates, and Wald tests."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

import numpy as np
import polars as pl

from ordinate.answers.contrasts import Contrasts, answers
from ordinate.answers.hypotheses.anova import directions_of
from ordinate.answers.hypotheses.coefficient_text import TICKED, CoefficientText, Tangent, split, ticked
from ordinate.answers.hypotheses.level_ranges import ranges_in
from ordinate.answers.hypotheses.smooth_tests import as_tested, smooth_directions
from ordinate.covariance.wald import wald_test
from ordinate.errors import FormulaError, warn
from ordinate.fitted.fit import Fit
from ordinate.fitted.statistics import f_p_value, t_quantile
from ordinate.text import listed, quoted

_EXAMPLE = "Write equations such as 'a = b, c = 0'."


def estimate(fit: Fit, text: str) -> pl.DataFrame:
    """A product or a ratio gets its error from its gradient, which is the delta method."""
    reader = CoefficientText(fit)
    parts = reader.parts(text)
    if not all(parts):
        raise FormulaError(
            "Some part is empty. Write sums, products or ratios between commas, such as 'a + b, a / b'."
        )
    labels = [re.sub(TICKED, lambda name: name[0][1:-1].replace("``", "`"), part) for part in parts]
    tangents = [reader.tangent(part) for part in parts]
    table = answers(
        fit, _contrasts(fit, tangents, "The expression", "estimated"), pl.DataFrame({"term": labels})
    )
    unbounded = [label for label, tangent in zip(labels, tangents) if _may_divide_by_zero(fit, tangent)]
    if not unbounded:
        return table
    warn(
        f"{listed(unbounded)} has no error or interval: its divisor may be zero, so it could be of any size."
    )
    return table.with_columns(pl.when(~pl.col("term").is_in(unbounded)).then(pl.exclude("term", "estimate")))


def _may_divide_by_zero(fit: Fit, tangent: Tangent) -> bool:
    """Whether a divisor's own 95% interval holds zero. Fieller's set for the ratio is then unbounded."""
    if not tangent.divisors:
        return False
    gradients, constants = zip(*((divisor.gradient, divisor.constant) for divisor in tangent.divisors))
    divisors = Contrasts(np.array(gradients), np.array(constants))
    reach = t_quantile(divisors.df(fit), 0.95) * divisors.errors(fit)
    return bool(((np.abs(divisors.values(fit)) < reach) | divisors.unmeasured(fit)).any())


def wald(fit: Fit, hypothesis: str) -> pl.DataFrame:
    triangle = fit.triangle("A Wald test", least_squares=not fit.offers.free_tests)
    terms, equations = _restrictions(fit, hypothesis)
    contrasts = _contrasts(fit, equations, "The hypothesis", "tested")
    whole = np.isin(fit.layout.terms, terms)
    if not fit.offers.free_tests:
        of_terms = directions_of(fit, whole)
    else:
        smooths = smooth_directions(fit, terms)
        fit = as_tested(fit, smooths) if smooths else fit
        whole &= ~np.isin(fit.layout.terms, list(smooths))
        if not np.all(contrasts.tested(fit)) or fit.layout.penalised[whole].any():
            raise FormulaError(
                "Random effects and a smooth's own coefficients have no tests, since a prior shrinks them. "
                "Use estimate for an interval. To test a category, write C(g) in place of (1 | g)."
            )
        of_terms = np.vstack([triangle.inverse()[whole & triangle.kept], *smooths.values()])
    directions = np.vstack([triangle.whitened(contrasts.weights), of_terms])
    lengths = np.abs(directions).max(axis=1, initial=0.0)
    is_empty = not (len(lengths) and lengths.all())
    if is_empty or np.linalg.matrix_rank(directions / lengths[:, None], tol=1e-12) < len(lengths):
        raise FormulaError(
            "Some part of the hypothesis is empty, or follows from the others. Leave it out. "
            "A reference level's coefficient is zero already."
        )
    gaps = np.append(contrasts.values(fit), of_terms @ fit.whitened_estimates())
    (statistic, df_resid), df = wald_test(fit, directions, gaps), len(gaps)
    row = {"hypothesis": hypothesis, "statistic": statistic, "df": df, "df_resid": df_resid}
    return pl.DataFrame([row | {"p_value": float(f_p_value(statistic, df, df_resid))}]).fill_nan(None)


def _restrictions(fit: Fit, text: str) -> tuple[list[int], list[Tangent]]:
    """The whole terms that are to be zero, and the expressions that are."""
    if not isinstance(text, str):
        raise FormulaError(f"The hypothesis must be one piece of text. {_EXAMPLE}")
    reader, ranges = CoefficientText(fit), ranges_in(fit.layout, text)
    terms, equations = [], []
    for equation in _spelled_out(reader.parts(text, ranges), ranges):
        sides = list(split(equation, "[<>!=]?="))
        if re.search("[<>!]", re.sub(TICKED, "", equation)):
            raise FormulaError(f"A hypothesis is made of linear equations, not inequalities. {_EXAMPLE}")
        if not all(sides):
            raise FormulaError(f"Some part of the hypothesis is empty. {_EXAMPLE}")
        if sides[1:] in ([], ["0"]) and (term := reader.whole_term(sides[0])) is not None:
            terms.append(term)
            continue
        values = [reader.tangent(side) for side in sides]
        if not all(value.is_linear for value in values):
            raise FormulaError(
                "A hypothesis must be a linear equation, such as 2*a + b = 1. "
                "For a product or a ratio, use estimate."
            )
        differences = [Tangent(a.gradient - b.gradient, a.constant - b.constant) for a, b in pairwise(values)]
        equations += differences or values
    return terms, equations


def _spelled_out(equations: list[str], ranges: Mapping[str, Sequence[str]]) -> Iterator[str]:
    """An equation with a range of levels stands for one with each coefficient in that range."""
    for equation in equations:
        held = [name for name in ranges if ticked(name) in equation]
        if held[1:]:
            raise FormulaError("An equation takes one range of levels. Put a comma between two ranges.")
        if held:
            yield from (equation.replace(ticked(held[0]), ticked(name)) for name in ranges[held[0]])
        else:
            yield equation


def _contrasts(fit: Fit, tangents: list[Tangent], what: str, verb: str) -> Contrasts:
    shape = len(tangents), len(fit.layout.keys)
    weights = np.array([tangent.gradient for tangent in tangents]).reshape(shape)
    contrasts = Contrasts(weights, np.array([tangent.constant for tangent in tangents], dtype=np.float64))
    if not (np.isfinite(weights).all() and np.isfinite(contrasts.constants).all()):
        raise FormulaError(
            f"{what} has a number that is not finite. Is it a division by zero? "
            "A reference level's coefficient is zero."
        )
    for j in contrasts.unsettled(fit):
        raise FormulaError(
            f"{what} cannot be {verb}, because it depends on the aliased term {quoted(fit.layout.names[j])}. "
            "Remove that term from the formula."
        )
    return contrasts
