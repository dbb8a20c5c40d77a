"""How well a fit does as a whole, by the conventions of R's `lm`. Its likelihood keeps what applies."""

import math
from dataclasses import replace

import numpy as np

from ordinate.fitted.fit import Fit
from ordinate.fitted.statistics import Statistics


def statistics_of(fit: Fit) -> Statistics:
    solution, n, df = fit.solution, fit.training.remembered, fit.df_resid
    residual, tested = solution.residual_norm, solution.df_model - int(fit.design.has_intercept_column)
    within = _explained(residual, solution.total_norm)
    if solution.explained_norm is not None and solution.total_norm and fit.likelihood.is_least_squares:
        within = (solution.explained_norm / solution.total_norm) ** 2
    r_squared = _explained(residual, fit.levels.total_norm) if fit.levels.are_free else within
    has_f = tested > 0 and df > 0 and solution.unit_errors is not None and fit.offers.tests
    sigma_ml = residual / math.sqrt(n)
    log_sigma = math.log(sigma_ml) if residual else -math.inf
    adjusted = 1 - (1 - r_squared) * (n - fit.design.formula.intercept) / df if df > 1e-9 else math.nan
    log_weights = fit.training.log_weights * (n / fit.n)
    gaussian = Statistics(
        n=n,
        df_resid=df,
        sigma=fit.sigma,
        sigma_ml=sigma_ml,
        r_squared=r_squared,
        adj_r_squared=adjusted,
        within_r_squared=within,
        f_statistic=_overall_f(fit, within, tested) if has_f else math.nan,
        f_df=(tested, fit.robust.f_df if fit.robust and fit.robust.f_df is not None else fit.df_tests),
        log_lik=log_weights / 2 - n / 2 * (math.log(2 * math.pi) + 1) - n * log_sigma,
        parameters=_mixed_parameters(fit) if fit.random_effects else fit.df_model + 1,
        log_evidence=math.nan if solution.log_evidence is None else solution.log_evidence,
    )
    found = fit.likelihood.statistics(gaussian)
    if fit.design.weighting.has_likelihood:
        return found
    return replace(found, sigma_ml=math.nan, log_lik=math.nan, log_evidence=math.nan)


def _mixed_parameters(fit: Fit) -> int:
    """As in lme4: the free coefficients, a variance for each pooled category or smooth, and σ."""
    layout = fit.layout
    free = int((~layout.penalised & ~fit.solution.aliased).sum())
    variances = len(np.unique(layout.terms[layout.penalised]))
    of_levels = sum(category.parameters for category in fit.pooled if category.columns is None)
    return free + variances + (fit.levels.rank if fit.levels.are_free else of_levels) + 1


def _explained(residual: float, total: float) -> float:
    return (1 - residual / total) * (1 + residual / total) if total else math.nan


def _overall_f(fit: Fit, r_squared: float, tested: float) -> float:
    solution = fit.solution
    if not solution.residual_norm:
        return math.inf if solution.total_norm else math.nan
    if fit.robust:
        return fit.robust.f_statistic
    if not fit.likelihood.is_least_squares:  # Wald's test: the explained norm is that of the whitened slopes
        ratio = (solution.explained_norm or 0.0) / fit.sigma if fit.sigma else math.nan
        return ratio * ratio / tested
    ratio = solution.total_norm / solution.residual_norm  # its ** 2 would raise where this is infinite
    return float(max(r_squared, 0) * (ratio * ratio) * fit.df_resid / tested)
