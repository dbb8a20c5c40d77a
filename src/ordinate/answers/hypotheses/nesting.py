"""F tests between nested models, and what can be told of their nesting without the rows."""

import math
from collections.abc import Sequence

import numpy as np
import polars as pl

from ordinate.answers.hypotheses.embedding import both_formulas, embedding
from ordinate.covariance.wald import wald_test
from ordinate.design.bases.polynomial import Polynomial
from ordinate.design.design import Design
from ordinate.design.functions.kinds import Basis
from ordinate.design.questions.date_parts import split
from ordinate.errors import OptionError, warn
from ordinate.fitted.fit import Fit
from ordinate.fitted.likelihoods.family import Family, family_of
from ordinate.fitted.robust import why_no_errors
from ordinate.fitted.statistics import f_p_value
from ordinate.formula.nodes import columns_in
from ordinate.formula.terms import Factor, Term


def nested(fits: Sequence[Fit]) -> pl.DataFrame:
    """Each model against the one before it: with the noise of the largest, or with its own robust errors."""
    largest, rows = fits[-1], []
    for before, fit in zip([None, *fits], fits):
        fit.require_squares("An F test between models", "Test the larger model's terms with wald.")
        text, rss = fit.design.formula.text, fit.solution.residual_norm**2
        if fit.offers.lost_errors:
            raise OptionError(
                f"An F test needs standard errors, and {text!r} has none: {why_no_errors(fit.design)}."
            )
        if not fit.offers.tests or fit.solution.unit_errors is None:
            raise OptionError(
                f"An F test is for plain least squares, with no penalty or constraint, and the {fit.method} "
                f"fit of {text!r} is not that. Compare such models with evaluate."
            )
        df = squares = f = math.nan
        df_tests = largest.df_resid
        if before:
            check_nested(before, fit)
            df = before.df_resid - fit.df_resid
            squares = max(before.solution.residual_norm**2 - rss, 0.0)
            if df and fit.robust:
                f, df_tests = robust_f(before, fit)
            elif df:
                f = squares / df / largest.sigma**2 if largest.sigma else math.inf
        test = {"df": df, "sum_sq": squares, "statistic": f, "p_value": float(f_p_value(f, df, df_tests))}
        rows.append({"formula": text, "df_resid": int(fit.df_resid), "rss": rss, **test})
    return pl.DataFrame(rows).fill_nan(None).cast({"df": pl.Int64})


def robust_f(small: Fit, large: Fit) -> tuple[float, float]:
    """The Wald test that the large model's fit is one that the small model can give."""
    from scipy.linalg import null_space

    triangle = large.triangle("A comparison with robust errors")
    spanned = triangle.lower.T @ embedding(small, large)
    directions = null_space((spanned / np.linalg.norm(spanned, axis=0)).T, rcond=1e-15).T
    return wald_test(large, directions, directions @ large.whitened_estimates())


def check_same_rows(small: Fit, large: Fit) -> None:
    a, b, names = small.design, large.design, both_formulas(small, large)
    same = a.formula.responses == b.formula.responses and (a.weights, a.weighting) == (b.weights, b.weighting)
    if not same:
        raise OptionError(f"{names} must have the same response and the same weights to be compared.")
    spread = small.solution.total_norm / small.n**0.5 if a.weights is None else 0.0
    same_mean = math.isclose(small.training.means[0], large.training.means[0], abs_tol=1e-9 * spread)
    if small.n != large.n or not same_mean:
        raise OptionError(
            f"{names} were not fitted to the same rows ({small.n:,.0f} and {large.n:,.0f} of them). "
            "Drop the incomplete rows first, so that both see the same."
        )


def check_nested(small: Fit, large: Fit) -> None:
    check_same_rows(small, large)
    a, b, names = small.design, large.design, both_formulas(small, large)
    spellings = {lag.meaning: name for name, lag in b.lags.items() if name in b.predictors}
    for name, lag in a.lags.items():
        if name not in b.predictors and name in a.predictors and (other := spellings.get(lag.meaning)):
            raise OptionError(f"{names} spell one lag in two ways. In the first, write {other} for {name}.")
    if _fits_worse(large, small) or not set(a.predictors) <= set(b.predictors):
        raise OptionError(f"{names} are not nested. Compare them by AIC, or with evaluate.")
    if small.error_kind != large.error_kind:
        kind = large.error_kind
        warn(f"The models {names} have different kinds of errors. The test uses the second's: {kind}.")
    if not (large.robust or shows_nesting(a, b) or shows_nesting(split(a), split(b))):
        warn_of_unshown_nesting(small, large)


def warn_of_unshown_nesting(small: Fit, large: Fit) -> None:
    warn(
        f"The formulas {both_formulas(small, large)} do not show that they are nested. "
        "The test holds only if the second can reproduce every fit of the first."
    )


def _fits_worse(large: Fit, small: Fit) -> bool:
    if isinstance(family := large.likelihood, Family):  # reweighting stops a little short of the least
        other = family_of(small.likelihood)
        is_exact = not (family.drift or other.drift)
        return is_exact and family.deviance > other.deviance + 1e-9 * family.null_deviance
    return large.solution.residual_norm > small.solution.residual_norm * (1 + 1e-12)


def shows_nesting(small: Design, large: Design) -> bool:
    """Whether the formulas alone show that each term of the small model is spanned by one of the large."""

    def terms(design: Design) -> list[Term]:
        absorbed = (grouping.factors for grouping in design.formula.groupings)
        return [*design.formula.terms, *absorbed]

    def spans(other: Factor, factor: Factor) -> bool:
        if column := large.category(other):
            return other == factor or columns_in(factor.node) == [column]
        node, basis = factor.node, other.node
        node, degree = (node.argument, node.degree) if isinstance(node, Polynomial) else (node, 1)
        is_in_basis = isinstance(basis, Basis) and basis.argument == node and degree <= basis.degree
        return is_in_basis or other == factor

    def is_within(term: Term, other: Term) -> bool:
        return len(term) == len(other) and all(any(spans(o, factor) for o in other) for factor in term)

    constant = large.formula.intercept or any(all(map(large.category, term)) for term in large.formula.terms)
    return (
        (constant or not small.formula.intercept)
        and set(small.formula.offsets) == set(large.formula.offsets)
        and all(any(is_within(term, other) for other in terms(large)) for term in terms(small))
    )
