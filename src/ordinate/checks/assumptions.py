"""Checks of the model's assumptions. One fires only if its effect is both real and large enough to matter."""

import math
from dataclasses import replace

import numpy as np
import polars as pl

from ordinate.checks import remedies
from ordinate.checks.check import (
    BEND,
    COOKS,
    FITTED,
    GROSS,
    INFLATION,
    KURTOSIS,
    OUTLIER,
    RARE,
    REAL,
    SKEW,
    SPREAD,
    UNCLEAR,
    UNDERSTATED,
    Check,
    hinted,
    least_df,
)
from ordinate.checks.family_advice import suitable_family
from ordinate.checks.family_checks import family_checks
from ordinate.checks.inflation import inflation_between_columns
from ordinate.checks.residual_pass import ResidualSums, probes_of
from ordinate.checks.serial import serial_check
from ordinate.checks.varying_slopes import varying_slopes
from ordinate.design.rows.sample import Sample
from ordinate.fitted.fit import Fit
from ordinate.fitted.likelihoods.family import Family
from ordinate.fitted.statistics import chi_square_p, f_p_value
from ordinate.kernels.pair import Floats
from ordinate.scan.plans import Plan
from ordinate.text import counted, listed, number

_MOST_ADVISED = 3  # columns for the noise


def run_checks(fit: Fit, sample: Sample, sums: ResidualSums) -> Plan[list[Check]]:
    """Checks that do not apply to this kind of model are left out, as are those of a perfect fit."""
    if not fit.design.weighting.has_likelihood:
        return _without_tests(fit, sums)
    checks: list[Check | None] = []
    if fit.sigma > 0 and fit.df_resid >= 2:  # one wild row can set off all the others, so it is read first
        checks = [_outlier(fit, sums), _influence(fit, sums)]
    if fit.sigma > 0 and fit.df_resid >= 4:
        if isinstance(family := fit.likelihood, Family):
            checks += family_checks(fit, family, sums)
        else:
            checks += [check(fit, sums) for check in (_range, _variance, _curvature, _slopes, _normality)]
        checks.append((yield from serial_check(fit, sample, sums)))
    elif fit.df_resid < 4:
        made = {check.name for check in checks if check}
        unmade = [name for name, least in least_df(fit).items() if name not in made and fit.df_resid < least]
        checks += [Check(name, "none") for name in unmade]
    checks += [_collinearity(fit), _leverage(fit, sums)]
    return [check for check in checks if check]


def _without_tests(fit: Fit, sums: ResidualSums) -> list[Check]:
    """Under sampling weights. Every test of residuals takes the rows for draws from the model."""
    influence = _influence(fit, sums) if fit.sigma > 0 and fit.df_resid >= 2 else None
    checks = [influence and replace(influence, p_value=math.nan)]
    checks += [Check(name, "none") for name in least_df(fit) if name != "influence"]
    return [check for check in (*checks, _collinearity(fit), _leverage(fit, sums)) if check]


def _range(fit: Fit, sums: ResidualSums) -> Check | None:
    """For least squares on yes or no."""
    count = sums.responses.impossible
    if not count or suitable_family(fit, sums.responses) != "binomial":
        return None
    finding = (
        f"The response is yes or no, and {counted(count, 'row is', 'rows are')} fitted below 0 or above 1; "
        f"{remedies.for_its_kind(fit, sums)}."
    )
    return Check("range", "impossible fitted values", count, math.nan, count, finding)


def _variance(fit: Fit, sums: ResidualSums) -> Check:
    """Glejser's regression of |e| on each probe; and Breusch and Pagan's of e², which sees levels too."""
    results = []
    for name, products in zip([FITTED, *probes_of(fit)], sums.spread):
        n, size = products[0, 0], products[0, 3]
        explained, df = _explained(products[:3, :3], products[:3, 3])
        explained = max(explained - size**2 / n, 0)
        statistic = n * explained / max(products[3, 3] - size**2 / n, 1e-300) if df > 1 else 0.0
        p_value = chi_square_p(statistic, max(df - 1, 1))
        effect = math.sqrt(explained * n) / size
        results.append((statistic, p_value, effect, name))
    test = "Glejser"
    statistic, p_value, _, _ = results[0]
    # Under precision weights the projection is a weighted one, and the statistic would not be χ².
    plain = fit.is_projection and not fit.has_precisions
    df = int(fit.solution.df_model) - 1
    if plain and fit.design.has_intercept_column and df:
        mean_part = sums.extras[1, 2] ** 2 / sums.extras[2, 2]
        total = max(sums.extras[1, 1] - mean_part, 1e-12 * mean_part)
        explained = max(sums.explained[:, 1] @ sums.explained[:, 1] - mean_part, 0)
        test = "Breusch–Pagan"
        statistic = fit.n * explained / total
        p_value = chi_square_p(statistic, df)
        if fit.layout.levels and not any(p * len(results) < REAL and e > SPREAD for _, p, e, _ in results):
            beyond_chance = max(explained - df * total / fit.n, 0)
            results.append((statistic, p_value, math.sqrt(beyond_chance / mean_part) / 2, "the terms"))
    real, effect, along = max((p * len(results) < REAL, e, name) for _, p, e, name in results)
    finding, is_uneven = None, real and effect > SPREAD
    if is_uneven:
        ranked = sorted((-e, name) for _, p, e, name in results if p * len(results) < REAL and e > SPREAD)
        columns = [name for _, name in ranked if name in fit.training.ranges]
        categories = [] if sums.n_leverage_one else list(fit.layout.levels)  # a lone row has no spread
        cure = remedies.for_uneven_variance(fit, sums, (columns or categories)[:_MOST_ADVISED])
        finding = cure and f"The size of the errors changes with {along}, typically by {effect:.0%}; {cure}."
    doubt = hinted(p_value, effect > SPREAD)
    return Check("constant variance", test, float(statistic), p_value, effect, finding, is_uneven, doubt)


def _explained(products: Floats, cross: Floats) -> tuple[float, int]:
    """The sum of squares that a regression explains, and its rank."""
    sizes = np.sqrt(np.where(products.diagonal() > 0, products.diagonal(), 1))
    slopes, _, rank, _ = np.linalg.lstsq(products / np.outer(sizes, sizes), cross / sizes, rcond=1e-11)
    return float(cross / sizes @ slopes), int(rank)


def _curvature(fit: Fit, sums: ResidualSums) -> Check | None:
    """Would powers of the fitted values (RESET), or the square of one column, explain the residuals?"""
    if fit.design.formula.instruments:  # the residuals are meant to vary with an endogenous column
        return None
    extras = sums.extras
    if fit.is_projection:
        left = extras - sums.explained.T @ sums.explained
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
        column = probes_of(fit)[best - 1] if best else None
        finding = (
            f"The residuals bend along {column or FITTED}, and a curve would remove {real[best]:.0%} of the "
            f"squared error; {remedies.for_bend(fit, sums, column)}."
        )
        if row := _row_that_holds(real[best], fit, sums):
            finding = (
                f"The residuals seem to bend along {column or FITTED}, but data row {row} alone could "
                "explain that; check it first."
            )
    (share, statistic, p_value), largest = results[0], max(share for share, _, _ in results)
    doubt = hinted(p_value, share > BEND)
    return Check("curvature", "Ramsey RESET", statistic, p_value, largest, finding, doubt=doubt)


def _row_that_holds(share: float, fit: Fit, sums: ResidualSums) -> int | None:
    """The most influential row, if it can move the fit and has this share of the squared error or more."""
    top = sums.kept["cooks"]
    if not len(top.scores) or top.scores[0] <= COOKS:
        return None
    row, residual = top.frame.select("row", "standardized_residual").row(0)
    return int(row) if residual**2 >= share * fit.df_resid else None


def _slopes(fit: Fit, sums: ResidualSums) -> Check | None:
    if not (tests := varying_slopes(fit, sums.slopes) if sums.slopes else []):
        return None
    real = [test for test in tests if test.p_value * len(tests) < REAL and test.understated > UNDERSTATED]
    varying = [test for test in real if test.robust_p_value < RARE]
    worst, finding = min(varying or real or tests, key=lambda test: (test.p_value, -test.f)), None
    if varying and (cure := remedies.for_varying_slope(fit, worst)):
        finding = (
            f"The slope of {worst.column} differs between the levels of {worst.grouping.name}, with a "
            f"standard deviation of about {number(worst.spread, 2)}; {cure}."
        )
    figures, doubt = (worst.f, worst.p_value, worst.understated), UNCLEAR if real else None
    return Check("common slopes", "F of slope by level", *figures, finding, bool(varying), doubt)


def _normality(fit: Fit, sums: ResidualSums) -> Check | None:
    """Jarque and Bera's test, from the skewness and the excess kurtosis of the residuals."""
    if not fit.likelihood.has_gaussian_noise:
        return None
    n = sums.powers[0]
    m1, m2, m3, m4 = (sums.powers[1:] / n).tolist()
    variance = m2 - m1**2
    if variance <= 1e-12:
        return None
    skew = (m3 - 3 * m1 * m2 + 2 * m1**3) / variance**1.5
    excess = (m4 - 4 * m1 * m3 + 6 * m1**2 * m2 - 3 * m1**4) / variance**2 - 3
    statistic = n / 6 * (skew**2 + excess**2 / 4)
    p_value = chi_square_p(statistic, 2)
    effect = max(abs(skew) / SKEW, abs(excess) / KURTOSIS)
    finding = None
    is_odd = p_value < REAL / 100 and effect > 1  # this test's p-values are too small in small samples
    if is_odd:
        if abs(skew) / SKEW > abs(excess) / KURTOSIS:
            shape = f"are skewed (skewness {skew:.2g})"
        else:
            shape = f"have {'heavy' if excess > 0 else 'light'} tails (excess kurtosis {excess:.3g})"
        cure = remedies.for_odd_shape(fit, sums, is_skewed=skew > SKEW, is_heavy=excess > KURTOSIS)
        finding = cure and f"The errors {shape}, so normal prediction intervals will be off; {cure}."
    largest = float(max(abs(skew), abs(excess)))
    return Check("normal errors", "Jarque–Bera", float(statistic), p_value, largest, finding, is_odd)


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


def _outlier(fit: Fit, sums: ResidualSums) -> Check | None:
    """Bonferroni's test: the chance that any of n rows has a studentised residual as large."""
    from scipy.special import stdtr

    top = sums.kept["outlier"]
    if not len(top.scores):
        return None
    chances = np.minimum(2 * stdtr(fit.df_resid - 1, -top.scores) * (fit.n - sums.n_leverage_one), 1)
    worst, finding = float(top.scores[0]), None
    # Among very many rows, one that carries under 1% of the squared error matters only if it is gross.
    bar = float(np.clip(math.sqrt(fit.df_resid / 100), OUTLIER, GROSS))
    if (wild := (chances < RARE) & (top.scores > bar)).any():
        times = f"up to {number(worst, 3)} times the usual error"
        size = times if worst < 1e6 else "where all the others lie on it"
        finding = (
            f"The fit misses data {_rows(top.frame['row'].filter(wild))} by more than chance allows, {size}; "
            f"check for mistakes there{remedies.for_wild_rows(fit, sums)}."
        )
    return Check("outlier", "Bonferroni", worst, float(chances[0]), worst, finding)


def _influence(fit: Fit, sums: ResidualSums) -> Check | None:
    """Among few rows, or unequal weights, some row often has a large distance by chance alone."""
    top = sums.kept["cooks"]
    if not len(top.scores):
        return None
    worst, finding = float(top.scores[0]), None
    p_value = _chance_of_distance(fit, sums.kept["leverage"].scores, worst)
    is_unusual = p_value < RARE or (fit.n >= 40 and not fit.has_precisions)
    bar = 2 * COOKS if fit.likelihood.link_name else COOKS  # a family's residuals are skewed
    if worst > bar and is_unusual:
        rows = top.frame["row"].filter(top.scores > max(bar, worst / 10))
        finding = (
            f"Data {_rows(rows)} can move the fit alone (Cook's distance up to {number(worst, 2)}); "
            "check for mistakes there, and compare a fit without."
        )
    return Check("influence", "largest Cook's distance", worst, p_value, worst, finding)


def _chance_of_distance(fit: Fit, leverages: Floats, distance: float) -> float:
    """A bound on the chance that any row has this Cook's distance, from the largest leverages, falling.

    A squared standardised residual over its degrees of freedom has a beta distribution.
    """
    from scipy.special import betaincc

    df, size = fit.df_resid, fit.solution.df_model + fit.levels.rank
    needed = distance * size * (1 - leverages) / np.maximum(leverages, 1e-300)
    chances = betaincc(0.5, (df - 1) / 2, np.minimum(needed / df, 1))
    return min(float(chances.sum() + chances[-1] * max(fit.n - len(chances), 0)), 1.0)


def _leverage(fit: Fit, sums: ResidualSums) -> Check | None:
    count = sums.n_leverage_one
    if not count:
        return None
    finding = (
        f"Leverage is one in {counted(count, 'row')} (data {_rows(sums.kept['alone'].frame['row'])}), so "
        f"some coefficient rests on one row with nothing to check it; {remedies.for_leverage_one(fit)}."
    )
    return Check("leverage one", "rows fitted exactly", count, math.nan, count, finding)


def _rows(numbers: pl.Series) -> str:
    named = [str(row) for row in numbers.head(5)]
    if len(numbers) > 5:
        named.append("others")
    return f"{'row' if len(numbers) == 1 else 'rows'} {listed(named)}"
