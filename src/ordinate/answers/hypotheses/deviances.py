"""Analysis of deviance between nested fits of a family, as in R's `anova` of several `glm`s."""

import math
from collections.abc import Sequence

import polars as pl

from ordinate.answers.hypotheses.nesting import check_nested, robust_f
from ordinate.errors import OptionError, warn
from ordinate.fitted.fit import Fit
from ordinate.fitted.likelihoods.family import family_of
from ordinate.fitted.robust import why_no_errors
from ordinate.fitted.statistics import f_p_value
from ordinate.text import as_typed, counted, number


def deviances(fits: Sequence[Fit]) -> pl.DataFrame:
    """Each model against the one before it. F is the fall in deviance for each df, over the dispersion.

    Where that is one, F has no second df and is the likelihood ratio's χ² over its first. The deviance
    cannot allow for robust errors, and is only approximate after an update. The test is then Wald's.
    """
    largest, rows = fits[-1], []
    for fit in fits:
        _check_comparable(fit, largest)
    for before, fit in zip([None, *fits], fits):
        deviance, df, fall, f = family_of(fit.likelihood).deviance, math.nan, math.nan, math.nan
        df_tests = math.inf if largest.likelihood.has_known_variance else largest.df_resid
        if before:
            earlier = family_of(before.likelihood).deviance
            check_nested(before, fit)
            df, fall = before.df_resid - fit.df_resid, max(earlier - deviance, 0.0)
            if df and (fit.robust or any(family_of(each.likelihood).drift for each in (before, fit))):
                f, df_tests = robust_f(before, fit)
            elif df:
                f = fall / df / largest.sigma**2 if largest.sigma else math.inf
        test = {"df": df, "deviance_drop": fall, "statistic": f, "p_value": float(f_p_value(f, df, df_tests))}
        rows.append(
            {"formula": fit.design.formula.text, "df_resid": int(fit.df_resid), "deviance": deviance, **test}
        )
    family = family_of(largest.likelihood)
    by_chance = 1 + 4 * math.sqrt(2 / max(largest.df_resid, 1))
    if family.has_known_variance and (family.dispersion or 0) > by_chance:
        warn(
            f"The rows vary {number(family.dispersion, 3)} times as much as the family allows, so these "
            f"p-values are too small. Fit the models with {as_typed('--se HC1', 'se=' + repr('HC1'))}."
        )
    return pl.DataFrame(rows).fill_nan(None).cast({"df": pl.Int64})


def _check_comparable(fit: Fit, largest: Fit) -> None:
    text = fit.design.formula.text
    if fit.likelihood.kind != largest.likelihood.kind:
        raise OptionError(
            f"A test needs models of one family, and these are fits by {fit.method} and by {largest.method}. "
            "Compare them by their log loss on held-out rows, with evaluate."
        )
    if fit.offers.lost_errors:
        raise OptionError(
            f"A test needs standard errors, and {text!r} has none: {why_no_errors(fit.design)}."
        )
    if not fit.offers.tests or fit.solution.unit_errors is None:
        tests = "Test its terms with wald or anova, or compare" if fit.offers.free_tests else "Compare"
        raise OptionError(
            f"A test between models is for fits without a penalty, constraints, smooths or random effects, "
            f"and {text!r} is not one. {tests} such models with evaluate."
        )
    if (left_out := largest.likelihood.separated_rows) != fit.likelihood.separated_rows:
        raise OptionError(
            f"{largest.design.formula.text!r} left out {counted(left_out, 'row')} that it would predict "
            f"exactly, and {text!r} did not leave out the same. Fit both without the rows that its notes "
            f"name, as with {as_typed('--where', 'where=')}."
        )
