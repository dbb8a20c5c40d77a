"""Likelihood-ratio tests between nested models whose noise a formula gives, as in nlme's `anova`."""

import math
from collections.abc import Sequence

import polars as pl

from ordinate.answers.hypotheses.nesting import check_nested, nested, shows_nesting
from ordinate.errors import OptionError, warn
from ordinate.fitted.fit import Fit
from ordinate.fitted.goodness import statistics_of
from ordinate.fitted.statistics import chi_square_p
from ordinate.text import number

_HEAVY = 2.0  # standard errors by which the kurtosis must exceed that of Gaussian noise


def noise_ratios(fits: Sequence[Fit]) -> pl.DataFrame:
    """Each model against the next smaller. Under robust errors and one noise formula, the test is Wald's."""
    fits = sorted(fits, key=lambda fit: statistics_of(fit).parameters)
    if fits[-1].robust and len(set(map(_terms, fits))) == 1:
        return nested(fits)
    rows = []
    for before, fit in zip([None, *fits], fits):
        _check_likelihood(fit, fits[0])
        own, df, ratio, p_value = statistics_of(fit), math.nan, math.nan, math.nan
        if before:
            _check_nested(before, fit)
            earlier = statistics_of(before)
            df, ratio = own.parameters - earlier.parameters, max(2 * (own.log_lik - earlier.log_lik), 0.0)
            p_value = chi_square_p(ratio / _inflation(before, fit), df) if df else math.nan
        test = {"log_lik": own.log_lik, "df": df, "statistic": ratio, "p_value": p_value}
        rows.append({"formula": fit.design.formula.text, "noise": _terms(fit), **test})
    return pl.DataFrame(rows).fill_nan(None).cast({"df": pl.Int64})


def _terms(fit: Fit) -> str:
    return fit.design.noise.formula.text if fit.design.noise else "1"


def _check_likelihood(fit: Fit, smallest: Fit) -> None:
    design, text = fit.design, fit.design.formula.text
    has_smooth = design.has_smooth or (design.noise and design.noise.has_smooth)
    is_plain = fit.likelihood.is_least_squares and (fit.offers.tests or fit.offers.free_tests)
    if has_smooth or not is_plain:
        raise OptionError(
            f"A likelihood ratio is for Gaussian fits with no penalty, constraint or smooth, which {text!r} "
            f"with the noise {_terms(fit)!r} is not. Compare such models with evaluate."
        )
    if (fit.random_effects or smallest.random_effects) and design.formula != smallest.design.formula:
        raise OptionError(
            "A likelihood ratio between REML fits holds only if they differ in their noise alone. "
            "Test the terms of the formula with wald or anova."
        )


def _check_nested(small: Fit, large: Fit) -> None:
    a, b, names = small.design.noise, large.design.noise, f"{_terms(small)!r} and {_terms(large)!r}"
    if a and not set(a.predictors) <= set(b.predictors if b else ()):
        raise OptionError(f"The noises {names} are not nested. Compare the models by AIC, or with evaluate.")
    if large.robust and (large.robust.ties_rows or small.design.formula != large.design.formula):
        raise OptionError(
            f"A likelihood ratio cannot allow for these errors ({large.robust.label}). The tests in the "
            "noise's own table do. To test terms of the formula, give both models the same noise."
        )
    check_nested(small, large)
    if a and b and not shows_nesting(a, b):
        warn(f"The noises {names} do not show that they are nested. The test holds only if they are.")


def _inflation(small: Fit, large: Fit) -> float:
    """Under noise of kurtosis κ, a ratio that tests the spread is (κ − 1) / 2 times a χ² (Box, 1953)."""
    joint = large.noise and large.noise.joint
    if not joint or _terms(small) == _terms(large) or joint.kurtosis < 3 + _HEAVY * math.sqrt(24 / large.n):
        return 1.0
    factor = (joint.kurtosis - 1) / 2
    warn(
        f"The noise has heavy tails (kurtosis {number(joint.kurtosis, 3)}), so the p-value of "
        f"{_terms(large)!r} is that of its statistic divided by {number(factor, 3)}."
    )
    return factor
