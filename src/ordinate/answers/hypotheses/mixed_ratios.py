"""Tests between nested models of which some have random effects, as in lme4's `anova`."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import polars as pl

from ordinate.answers.hypotheses.embedding import both_formulas
from ordinate.answers.hypotheses.nesting import (
    check_same_rows,
    robust_f,
    shows_nesting,
    warn_of_unshown_nesting,
)
from ordinate.design.design import Design
from ordinate.design.questions.date_parts import split
from ordinate.errors import OptionError, warn
from ordinate.fitted.fit import Fit
from ordinate.fitted.goodness import statistics_of
from ordinate.fitted.statistics import chi_square_p, f_p_value
from ordinate.text import number

_FEW_DF = 20  # with as many, a 5% test of a fixed term rejects about 6.5% of true nulls
_SLACK = 1e-5  # by which a search may stop short of the greatest log-likelihood

_Block = tuple[frozenset[str], frozenset[str]]  # the parts of a grouping's name, and the correlated effects


def mixed_ratios(fits: Sequence[Fit], maximised: Callable[[Fit], float]) -> pl.DataFrame:
    """Each model against the next smaller. `maximised` gives a mixed model's log-likelihood without REML."""
    for fit in fits:
        _check_likelihood(fit)
    fits = sorted(fits, key=lambda fit: statistics_of(fit).parameters)
    for small, large in pairwise(fits):
        _check_nested(small, large)
    if any(fit.robust for fit in fits[1:]):
        return _wald_tests(fits)
    each = [statistics_of(fit) for fit in fits]
    each = [
        replace(own, log_lik=maximised(fit)) if fit.random_effects else own for fit, own in zip(fits, each)
    ]
    rows = []
    for k, (fit, own) in enumerate(zip(fits, each)):
        df = ratio = math.nan
        if k:
            df, ratio = own.parameters - each[k - 1].parameters, 2 * (own.log_lik - each[k - 1].log_lik)
            if ratio < -_SLACK:
                raise _not_nested(fits[k - 1], fit)
            _warn_of_few_levels(fits[k - 1], fit)
            ratio = max(ratio, 0.0)
        figures = {"aic": own.aic, "bic": own.bic, "log_lik": own.log_lik, "df": df, "statistic": ratio}
        p_value = chi_square_p(ratio, df) if df else math.nan
        rows.append({"formula": fit.design.formula.text, **figures, "p_value": p_value})
    return pl.DataFrame(rows).fill_nan(None).cast({"df": pl.Int64})


def _wald_tests(fits: Sequence[Fit]) -> pl.DataFrame:
    """A likelihood cannot allow for robust errors. The larger model's serve for fixed terms alone."""
    rows = [(fits[0].design.formula.text, math.nan, math.nan, math.nan, math.nan)]
    for small, large in pairwise(fits):
        if _blocks(small) != _blocks(large):
            raise OptionError(
                f"{both_formulas(small, large)} differ in their random effects, and a likelihood ratio "
                "cannot allow for robust errors. Fit both with classical errors to compare them."
            )
        df = statistics_of(large).parameters - statistics_of(small).parameters
        f, df_resid = robust_f(small, large) if df else (math.nan, math.nan)
        rows.append((large.design.formula.text, df, df_resid, f, float(f_p_value(f, df, df_resid))))
    schema = {"formula": str} | dict.fromkeys(("df", "df_resid", "statistic", "p_value"), float)
    return pl.DataFrame(rows, schema, orient="row").fill_nan(None).cast({"df": pl.Int64})


def _check_likelihood(fit: Fit) -> None:
    is_plain = fit.likelihood.is_least_squares and (fit.offers.tests or fit.offers.free_tests)
    if fit.design.has_smooth or fit.training.memory or not is_plain:
        raise OptionError(
            "A likelihood ratio is for Gaussian fits with no penalty, constraint, smooth or forgetting, "
            f"which {fit.design.formula.text!r} is not. Test its terms with wald or anova, or compare such "
            "models with evaluate."
        )


def _fixed_part(design: Design) -> Design:
    formula = design.formula
    terms = tuple(term for term in formula.terms if term not in formula.pooled_terms.values())
    return replace(design, formula=replace(formula, terms=terms, pooled=()))


def _blocks(fit: Fit) -> set[_Block]:
    return {
        (frozenset(category.name.split(":")), frozenset(category.slopes[j] for j in block))
        for category in fit.random_effects
        for block in category.blocks
    }


def _check_nested(small: Fit, large: Fit) -> None:
    """The fixed parts must be nested, and so must the random ones."""
    check_same_rows(small, large)
    a, b, own, others = _fixed_part(small.design), _fixed_part(large.design), _blocks(small), _blocks(large)
    varying = {name for block in others for names in block for name in names}
    if not (set(a.predictors) <= set(b.predictors) and all(levels & varying for levels, _ in own)):
        raise _not_nested(small, large)
    is_shown = all(
        any(levels == each and slopes <= wider for each, wider in others) for levels, slopes in own
    )
    if not (is_shown and (shows_nesting(a, b) or shows_nesting(split(a), split(b)))):
        warn_of_unshown_nesting(small, large)


def _not_nested(small: Fit, large: Fit) -> OptionError:
    return OptionError(f"{both_formulas(small, large)} are not nested. Compare them with evaluate.")


def _warn_of_few_levels(small: Fit, large: Fit) -> None:
    if large.coefficient_df is None:
        return
    is_new = ~np.isin(large.layout.names, small.layout.names) & ~large.layout.pooled & ~large.solution.aliased
    if (df := large.coefficient_df[is_new].min(initial=np.inf)) < _FEW_DF:
        warn(
            f"A fixed term that {large.design.formula.text!r} adds has only {number(df, 2)} degrees of "
            "freedom, so the likelihood ratio's p-value is too small. Test it with anova or wald."
        )
