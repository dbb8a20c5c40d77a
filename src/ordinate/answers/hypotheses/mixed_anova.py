"""Tests beside pooled categories or smooths. The hypotheses are lmerTest's, and car's for type II."""

import math

import numpy as np
import polars as pl

from ordinate.answers.hypotheses.anova import relatives_of, sum_coded_rows
from ordinate.answers.hypotheses.smooth_tests import smooth_tests
from ordinate.covariance.wald import wald_test
from ordinate.design.bases.smooth import Smooth
from ordinate.fitted.fit import Fit
from ordinate.fitted.statistics import f_p_value
from ordinate.formula.terms import term_label
from ordinate.kernels.pair import Floats, Mask
from ordinate.solvers.exact import Factored

_NUMBERS = "df_resid", "sum_sq", "mean_sq", "statistic", "p_value"
_SCHEMA = {"term": pl.String, "df": pl.Int64} | dict.fromkeys(_NUMBERS, pl.Float64)


def mixed_anova(fit: Fit, kind: str) -> pl.DataFrame:
    """Each test has its own denominator, so there is no row for the residuals.

    Every kind tests a smooth after all other terms, and a free term after the smooths that do not contain it.
    """
    layout, triangle = fit.layout, fit.triangle("ANOVA")
    free, tests, rows = triangle.kept & ~layout.penalised, smooth_tests(fit), []
    plain = Factored.of(fit.problem("ANOVA").only(np.flatnonzero(free))).lower()[:-1]
    for index in np.unique(layout.terms[free & (layout.terms >= 0)]).tolist():
        own, relatives = layout.terms == index, relatives_of(fit, index)
        if kind == "drop-one" and relatives.any():
            continue
        containing = np.eye(len(own))[relatives & free & (kind == "II")]
        if kind == "III":
            weights = sum_coded_rows(fit, index)
        elif kind == "sequential":
            weights = _adjusted(plain, free, own, layout.terms > index)
            for later in np.unique(layout.terms[free & (layout.terms > index)]):
                relatives |= relatives_of(fit, later)
        else:
            weights = np.eye(len(own))[own & free]
        weights = _uncorrelated(fit, weights, np.vstack([containing, _curves(fit, relatives)]))
        directions = triangle.whitened(weights)
        tests[index] = len(weights), *wald_test(fit, directions, weights @ fit.solution.estimates.hi)
    for index, (df, statistic, df_resid) in sorted(tests.items()):
        has_squares = fit.likelihood.is_least_squares and not fit.robust
        mean_square = statistic * fit.sigma**2 if has_squares else math.nan
        p_value = float(f_p_value(statistic, df, df_resid))
        label = term_label(fit.design.formula.terms[index])
        rows.append((label, df, df_resid, df * mean_square, mean_square, statistic, p_value))
    return pl.DataFrame(rows, schema=_SCHEMA, orient="row").fill_nan(None)


def _uncorrelated(fit: Fit, weights: Floats, relatives: Floats) -> Floats:
    """The contrasts in `weights`, less their regression on those of the interactions that contain them.

    A number's origin adds only multiples of the latter to the former, so it does not move this hypothesis.
    """
    if not len(relatives):
        return weights
    inverse = fit.triangle("ANOVA").inverse()
    axes, upper = np.linalg.qr((relatives @ inverse).T)
    weighed = axes if fit.meat is None else fit.meat @ axes
    shares = np.linalg.lstsq(axes.T @ weighed, (weights @ inverse @ weighed).T, rcond=1e-11)[0]
    return np.asarray(weights - np.linalg.solve(upper, shares).T @ relatives)


def _curves(fit: Fit, columns: Mask) -> Floats:
    """Contrasts that span the smooths among these columns.

    Where every level has its own curve, they span only the differences, so the common curve still adjusts.
    """
    layout, design, unit = fit.layout, fit.design, np.eye(len(columns))
    rows = [unit[:0]]
    for (index, _), places in layout.siblings.items():
        if columns[places[0]] and layout.smooth[places[0]]:
            term = design.formula.terms[index]
            others = [design.category(factor) for factor in term if not isinstance(factor.node, Smooth)]
            cells = math.prod(len(layout.levels[column]) if column else 0 for column in others)
            has_every_cell = design.formula.intercept and len(places) == cells
            rows.append(np.diff(unit[places], axis=0) if has_every_cell else unit[places])
    return np.vstack(rows)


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
