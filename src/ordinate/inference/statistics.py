"""The Gaussian model's statistics, by the conventions of R's `lm`."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ordinate.inference.fit import Fit
from ordinate.kernels.pair import Floats, Mask
from ordinate.options import check_number


def t_quantile(df: Any, level: float) -> Any:
    """The half-width, in scale units, of a central interval."""
    from scipy.special import stdtrit

    check_number("The level", level, 0, 1, strict=True)
    return -stdtrit(df, (1 - level) / 2)


@np.errstate(all="ignore")
def coefficient_columns(
    estimates: Floats, errors: Floats, df: Any, level: float, tests: Mask | bool
) -> dict[str, Floats]:
    from scipy.special import stdtr

    statistic = np.where(tests, estimates / errors, np.nan)
    reach = t_quantile(df, level) * errors
    return {
        "estimate": estimates,
        "std_error": errors,
        "statistic": statistic,
        "p_value": 2 * stdtr(df, -np.abs(statistic)),
        "conf_low": estimates - reach,
        "conf_high": estimates + reach,
    }


def f_p_value(statistic: Any, df1: Any, df2: Any) -> Any:
    from scipy.special import fdtrc

    return fdtrc(df1, df2, statistic)


def wald_statistic(fit: Fit, directions: Floats, gaps: Floats) -> float:
    """F for contrasts whose estimates miss by `gaps`, and which are these rows in whitened coordinates."""
    if not fit.sigma > 0:
        return math.inf if fit.sigma == 0 else math.nan
    q, r = np.linalg.qr(directions.T)
    shares = np.linalg.solve(r.T, gaps / fit.sigma)
    if fit.robust is None or fit.robust.meat is None:
        return float(shares @ shares) / len(gaps)
    factor = fit.robust.cluster_df.joint(directions)[0] if fit.robust.cluster_df else 1.0
    return factor * mean_square(shares, q.T @ fit.robust.meat @ q)


def mean_square(shares: Floats, covariance: Floats) -> float:
    """shares'·covariance⁻¹·shares, over their number. NaN if it is singular, as with too few clusters."""
    from scipy.linalg.lapack import dpocon, dpotrf, dtrtrs

    lower, failed = dpotrf(covariance.T, lower=1)
    least = 1e-11 / len(shares) ** 0.5  # the condition is estimated in the 1-norm, which grows with the size
    if failed or not dpocon(lower, np.linalg.norm(covariance, 1), uplo="L")[0] > least:
        return math.nan
    return float(np.square(dtrtrs(lower, shares, lower=1)[0]).mean())


@dataclass(frozen=True)
class Statistics:
    sigma: float
    sigma_ml: float
    r_squared: float
    adj_r_squared: float
    within_r_squared: float
    f_statistic: float
    f_df: float
    f_p_value: float
    log_lik: float
    aic: float
    bic: float

    @staticmethod
    def of(fit: Fit) -> Statistics:
        solution, n, df = fit.solution, fit.n, fit.df_resid
        residual, first = solution.residual_norm, int(fit.design.has_intercept_column)
        within = _explained(residual, solution.total_norm)
        if solution.explained_norm is not None and solution.total_norm and fit.offers.squares:
            within = (solution.explained_norm / solution.total_norm) ** 2
        r_squared = within
        if fit.absorbed and not fit.design.formula.pools:
            r_squared = _explained(residual, fit.absorbed.total_norm)
        tested = solution.df_model - first
        if fit.loss:  # squared error is not what it made small
            within = r_squared = tested = math.nan
        f_statistic = math.nan
        if tested > 0 and df > 0 and solution.unit_errors is not None and fit.offers.tests:
            f_statistic = _overall_f(fit, within, tested)
        sigma_ml = residual / math.sqrt(n)
        log_lik = (
            fit.log_weights / 2
            - n / 2 * (math.log(2 * math.pi) + 1)
            - n * (math.log(sigma_ml) if residual else -math.inf)
        )
        parameters = fit.df_model + 1
        if not fit.offers.squares:
            sigma_ml = log_lik = math.nan
        if fit.offers.mixed:
            log_lik, parameters = solution.details.get("log_evidence", log_lik), _mixed_parameters(fit)
        return Statistics(
            solution.details.get("scale", math.nan) if fit.loss else fit.sigma,
            sigma_ml,
            r_squared,
            1 - (1 - r_squared) * (n - fit.design.formula.intercept) / df if df > 1e-9 else math.nan,
            within,
            f_statistic,
            tested,
            float(f_p_value(f_statistic, tested, fit.df_overall_f)),
            log_lik,
            2 * parameters - 2 * log_lik,
            math.log(n) * parameters - 2 * log_lik,
        )


def _mixed_parameters(fit: Fit) -> int:
    """As in lme4: the free coefficients, a variance for each pooled category or smooth, and σ."""
    layout = fit.layout
    free = int((~layout.penalised & ~fit.solution.aliased).sum())
    variances = len(np.unique(layout.terms[layout.penalised]))
    return free + variances + (1 if fit.design.formula.pools else fit.n_absorbed) + 1


def _explained(residual: float, total: float) -> float:
    return (1 - residual / total) * (1 + residual / total) if total else math.nan


def _overall_f(fit: Fit, r_squared: float, tested: float) -> float:
    solution = fit.solution
    if not solution.residual_norm:
        return math.inf if solution.total_norm else math.nan
    if fit.robust:
        return fit.robust.f_statistic
    if not fit.offers.squares:  # Wald's test, where the explained norm is that of the whitened slopes
        ratio = (solution.explained_norm or 0.0) / fit.sigma if fit.sigma else math.nan
        return ratio * ratio / tested
    ratio = solution.total_norm / solution.residual_norm  # its ** 2 would raise where this is infinite
    return float(max(r_squared, 0) * (ratio * ratio) * fit.df_resid / tested)
