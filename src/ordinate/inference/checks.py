"""Checks of the model's assumptions. One fires only if its effect is both real and large enough to matter."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
import polars as pl

from ordinate.formula.nodes import written
from ordinate.inference.anova import inflation_between_columns
from ordinate.inference.fit import Fit
from ordinate.inference.statistics import f_p_value
from ordinate.inference.survey import Survey, probes_of
from ordinate.kernels.pair import Floats
from ordinate.text import counted, listed, number

REAL = 1e-3  # the p-value below which an effect is not put down to chance
SPREAD = 0.15  # how much the typical error varies along a probe, as a share of its mean
BEND = 0.02  # the share of the unexplained variation that a curve would remove
SKEW, KURTOSIS, CORRELATION, INFLATION, COOKS = 0.5, 1.0, 0.15, 10.0, 0.5


@dataclass(frozen=True)
class Check:
    name: str
    test: str  # the classical test whose statistic is given
    statistic: float
    p_value: float
    effect: float
    finding: str | None


def run_checks(fit: Fit, survey: Survey) -> list[Check]:
    """Checks that cannot be made for this model are left out."""
    checks: list[Check | None] = []
    if fit.sigma > 0 and fit.df_resid >= 4:
        # One wild row can set off all the others, so influence is read first.
        checks = [_influence(fit, survey), _variance(fit, survey), _curvature(fit, survey)]
        checks += [_normality(survey), _serial(fit, survey)]
    checks += [_collinearity(fit), _leverage(survey)]
    return [check for check in checks if check]


def _chi_square_p(statistic: float, df: float) -> float:
    from scipy.special import chdtrc

    return float(chdtrc(df, statistic))


def _probe_name(fit: Fit, index: int) -> str:
    return ["the fitted value", *probes_of(fit)][index]


def _variance(fit: Fit, survey: Survey) -> Check:
    """Glejser's regression of |e| on each probe; and Breusch and Pagan's of e², which sees levels too."""
    results = []
    for index, products in enumerate(survey.spread):
        n, size = products[0, 0], products[0, 3]
        explained, df = _explained(products[:3, :3], products[:3, 3])
        explained = max(explained - size**2 / n, 0)
        statistic = n * explained / max(products[3, 3] - size**2 / n, 1e-300) if df > 1 else 0.0
        p_value = _chi_square_p(statistic, max(df - 1, 1))
        effect = math.sqrt(explained * n) / size
        results.append((statistic, p_value, effect, _probe_name(fit, index)))
    test = "Glejser"
    statistic, p_value, _, _ = results[0]
    # Under precision weights the projection is a weighted one, and the statistic would not be χ².
    plain = _is_projection(fit) and (fit.design.weights is None or fit.design.frequency)
    df = int(fit.solution.df_model) - 1
    if plain and fit.design.has_intercept_column and df:
        mean_part = survey.extras[1, 2] ** 2 / survey.extras[2, 2]
        total = max(survey.extras[1, 1] - mean_part, 1e-12 * mean_part)
        explained = max(survey.explained[:, 1] @ survey.explained[:, 1] - mean_part, 0)
        test = "Breusch–Pagan"
        statistic = fit.n * explained / total
        p_value = _chi_square_p(statistic, df)
        if fit.layout.levels and not any(p * len(results) < REAL and e > SPREAD for _, p, e, _ in results):
            beyond_chance = max(explained - df * total / fit.n, 0)
            results.append((statistic, p_value, math.sqrt(beyond_chance / mean_part) / 2, "the terms"))
    real, effect, along = max((p * len(results) < REAL, e, name) for _, p, e, name in results)
    finding = None
    if real and effect > SPREAD:
        done = "the standard errors already allow for it, but" if fit.robust else "use --se HC3, and"
        done = done + " " if fit.offers.robust_errors else ""
        finding = (
            f"The size of the errors changes with {along}, typically by {effect:.0%}; "
            f"{done}for honest prediction intervals use --conformal, weights or a log of the response."
        )
    return Check("constant variance", test, float(statistic), p_value, effect, finding)


def _explained(products: Floats, sums: Floats) -> tuple[float, int]:
    """The sum of squares that a regression explains, and its rank."""
    sizes = np.sqrt(np.where(products.diagonal() > 0, products.diagonal(), 1))
    slopes, _, rank, _ = np.linalg.lstsq(products / np.outer(sizes, sizes), sums / sizes, rcond=1e-11)
    return float(sums / sizes @ slopes), int(rank)


def _is_projection(fit: Fit) -> bool:
    return fit.solution.triangle is not None and fit.offers.tests and not fit.absorbed


def _curvature(fit: Fit, survey: Survey) -> Check:
    """Would powers of the fitted values (RESET), or the square of one column, explain the residuals?"""
    extras = survey.extras
    if _is_projection(fit):
        left = extras - survey.explained.T @ survey.explained
    else:  # taking out the mean alone understates what a curve would add
        left = extras - np.outer(extras[2], extras[2]) / extras[2, 2]
    results = []
    for columns in ([3, 4], *([j] for j in range(5, len(extras)))):
        new = [j for j in columns if left[j, j] > 1e-9 * extras[j, j]]
        explained, rank = _explained(left[np.ix_(new, new)], left[new, 0]) if new else (0.0, 0)
        share = min(explained / extras[0, 0], 1 - 1e-15)
        df = fit.df_resid - rank
        statistic = share / (1 - share) * df / rank if rank else math.nan
        results.append((share, statistic, float(f_p_value(statistic, rank, df))))
    real = [share if p * len(results) < REAL else 0.0 for share, _, p in results]
    # A column is the more useful thing to name, if it does nearly as well as the fitted values.
    best = int(np.argmax([0.7 * real[0], *real[1:]]))
    finding = None
    if max(real) > BEND:
        cure = "try a log of the response, smooth() or an interaction"
        if best:
            cure = f"try smooth({written(probes_of(fit)[best - 1])}) or its log"
        finding = (
            f"The residuals bend along {_probe_name(fit, best)}, "
            f"and a curve would remove {real[best]:.0%} of the squared error; {cure}."
        )
    return Check("curvature", "Ramsey RESET", *results[0][1:], max(share for share, _, _ in results), finding)


def _normality(survey: Survey) -> Check | None:
    n = survey.powers[0]
    m1, m2, m3, m4 = (survey.powers[1:] / n).tolist()
    variance = m2 - m1**2
    if variance <= 1e-12:
        return None
    skew = (m3 - 3 * m1 * m2 + 2 * m1**3) / variance**1.5
    excess = (m4 - 4 * m1 * m3 + 6 * m1**2 * m2 - 3 * m1**4) / variance**2 - 3
    statistic = n / 6 * (skew**2 + excess**2 / 4)
    p_value = _chi_square_p(statistic, 2)
    effect = max(abs(skew) / SKEW, abs(excess) / KURTOSIS)
    finding = None
    if p_value < REAL / 100 and effect > 1:  # this test's p-values are too small in small samples
        if abs(skew) / SKEW > abs(excess) / KURTOSIS:
            shape = f"are skewed (skewness {skew:.2g})"
        else:
            shape = f"have {'heavy' if excess > 0 else 'light'} tails (excess kurtosis {excess:.3g})"
        finding = (
            f"The errors {shape}, so normal prediction intervals will be off; "
            "use --conformal, or transform the response."
        )
    largest = float(max(abs(skew), abs(excess)))
    return Check("normal errors", "Jarque–Bera", float(statistic), p_value, largest, finding)


def _serial(fit: Fit, survey: Survey) -> Check | None:
    if fit.design.frequency:
        return None
    ends, squares = survey.ends, survey.powers[2]
    correlation = ends.products / squares
    statistic = (2 * squares - ends.first**2 - ends.last**2 - 2 * ends.products) / squares
    p_value = _chi_square_p(fit.n * correlation**2, 1)
    finding = None
    if p_value < REAL and abs(correlation) > CORRELATION:
        cure = "use --se HAC for rows in time order, or --cluster for rows in groups"
        if fit.robust and not fit.robust.label.startswith("HC"):
            cure = "check that the lags or clusters of the standard errors cover them"
        finding = f"Neighbouring rows have correlated errors (r = {correlation:.2f}); {cure}."
    return Check(
        "serial correlation", "Durbin–Watson", float(statistic), p_value, float(correlation), finding
    )


def _collinearity(fit: Fit) -> Check | None:
    terms = fit.design.formula.terms
    if fit.moments is None or fit.offers.shrinks or len(terms) < 2:
        return None
    table = inflation_between_columns(fit).sort("vif_per_df", descending=True, maintain_order=True)
    table = table.filter(table["df"] > 0)
    worst = float(table["vif_per_df"][0]) if len(table) else 1.0
    finding = None
    if worst > INFLATION:
        names = listed(table.filter(table["vif_per_df"] > INFLATION)["term"], 4)
        finding = (
            f"Other terms nearly determine {names}, making standard errors up to {number(worst**0.5, 2)} "
            "times as large; drop or combine them, or use --ridge auto."
        )
    return Check("collinearity", "largest VIF", worst, math.nan, worst, finding)


def _influence(fit: Fit, survey: Survey) -> Check | None:
    top = survey.kept["cooks"]
    if not len(top.scores):
        return None
    worst = float(top.scores[0])
    bar = max(COOKS, 20 / fit.n)
    finding = None
    if worst > bar:
        rows = top.frame["row"].filter(top.scores > bar)
        finding = (
            f"Data {_rows(rows)} can move the fit alone (Cook's distance up to {number(worst, 2)}); "
            "check for mistakes there, and compare a fit without."
        )
    return Check("influence", "largest Cook's distance", worst, math.nan, worst, finding)


def _leverage(survey: Survey) -> Check | None:
    if not survey.n_leverage_one:
        return None
    named = _rows(survey.kept["alone"].frame["row"])
    finding = (
        f"Leverage is one in {counted(survey.n_leverage_one, 'row')} (data {named}), "
        "so some coefficient rests on "
        "one row with nothing to check it; merge rare levels, or use --ridge auto."
    )
    return Check(
        "leverage one", "rows fitted exactly", survey.n_leverage_one, math.nan, survey.n_leverage_one, finding
    )


def _rows(numbers: pl.Series) -> str:
    named = [str(row) for row in numbers.head(5)]
    if len(numbers) > 5:
        named.append("others")
    return f"{'row' if len(numbers) == 1 else 'rows'} {listed(named)}"
