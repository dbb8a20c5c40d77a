"""Tests beside pooled categories or smooths. The hypotheses are lmerTest's, and car's for type II."""

import math

import numpy as np
import polars as pl

from ordinate.answers.hypotheses.anova import relatives_of, sum_coded_rows
from ordinate.answers.hypotheses.smooth_tests import smooth_tests
from ordinate.covariance.wald import wald_test
from ordinate.fitted.fit import Fit
from ordinate.fitted.statistics import f_p_value
from ordinate.formula.terms import term_label
from ordinate.kernels.pair import Floats, Mask
from ordinate.solvers.exact import Factored

_NUMBERS = "df_resid", "sum_sq", "mean_sq", "statistic", "p_value"
_SCHEMA = {"term": pl.String, "df": pl.Int64} | dict.fromkeys(_NUMBERS, pl.Float64)


def mixed_anova(fit: Fit, kind: str) -> pl.DataFrame:
    """Each test has its own denominator, so there is no row for the residuals.

    Every kind tests a smooth after all the other terms, and a free term after all the smooths.
    """
    layout, triangle = fit.layout, fit.triangle("ANOVA")
    free, tests, rows = triangle.kept & ~layout.penalised, smooth_tests(fit), []
    plain = Factored.of(fit.problem("ANOVA").only(np.flatnonzero(free))).lower()[:-1]
    for index in np.unique(layout.terms[free & (layout.terms >= 0)]).tolist():
        own, relatives = layout.terms == index, relatives_of(fit, index)
        if kind == "drop-one" and relatives.any():
            continue
        if kind == "III":
            weights = sum_coded_rows(fit, index)
        elif kind == "sequential":
            weights = _adjusted(plain, free, own, layout.terms > index)
        else:
            weights = _uncorrelated(fit, own & free, relatives & free)
        directions = triangle.whitened(weights)
        tests[index] = len(weights), *wald_test(fit, directions, weights @ fit.solution.estimates.hi)
    for index, (df, statistic, df_resid) in sorted(tests.items()):
        has_squares = fit.likelihood.is_least_squares and not fit.robust
        mean_square = statistic * fit.sigma**2 if has_squares else math.nan
        p_value = float(f_p_value(statistic, df, df_resid))
        label = term_label(fit.design.formula.terms[index])
        rows.append((label, df, df_resid, df * mean_square, mean_square, statistic, p_value))
    return pl.DataFrame(rows, schema=_SCHEMA, orient="row").fill_nan(None)


def _uncorrelated(fit: Fit, own: Mask, relatives: Mask) -> Floats:
    """The `own` coefficients, less their regression on those of the interactions that contain them.

    A number's origin adds only multiples of the latter to the former, so it does not move this hypothesis.
    """
    weights = np.eye(len(own))[own]
    if relatives.any():
        inverse = fit.triangle("ANOVA").inverse()
        axes, upper = np.linalg.qr(inverse[relatives].T)
        weighed = axes if fit.meat is None else fit.meat @ axes
        shares = np.linalg.lstsq(axes.T @ weighed, (inverse[own] @ weighed).T, rcond=1e-11)[0]
        weights[:, relatives] = -np.linalg.solve(upper, shares).T
    return weights


def _adjusted(plain: Floats, free: Mask, own: Mask, later: Mask) -> Floats:
    """The hypothesis that least squares would test of the `own` columns, before the `later` ones enter.

    `plain` is the factor of the free columns, without regard to the pooled levels.
    """
    columns = np.flatnonzero(free)
    order = np.argsort((own + 2 * later)[columns], kind="stable")
    upper = np.asarray(np.linalg.qr(plain[order].T, mode="r"))
    weights = np.zeros((len(columns), len(free)))
    weights[:, columns[order]] = upper / upper.diagonal()[:, None]
    return np.asarray(weights[own[columns[order]]])
