"""`Model.details`: the figures of a fit that have no attribute of their own. They are for the user alone."""

from ordinate.fitted.fit import Fit
from ordinate.fitted.levels.categories import PooledCategory
from ordinate.fitted.statistics import Statistics
from ordinate.fitted.variance_shares import VarianceShares
from ordinate.model.record import Record


def details_of(fit: Fit, record: Record, statistics: Statistics) -> dict[str, float]:
    solution, weighting = fit.solution, fit.design.weighting
    found = {
        "lasso": solution.lasso or None,
        "ridge": None if fit.likelihood.has_random_effects else solution.ridge or None,
        "log_evidence": solution.log_evidence if weighting.has_likelihood else None,
        "effective_n": None if weighting.has_likelihood else fit.effective_n,
        "loo_rmse": solution.loo_rmse,
        "lsqr_steps": solution.lsqr_steps,
    }
    if descent := solution.descent:
        found[f"{descent.unit}s"], found["learning_rate"] = descent.count, descent.learning_rate
        found["momentum"], found["distance"] = descent.momentum or None, descent.distance
    found |= fit.likelihood.details()
    for category in fit.pooled:
        found |= _of_category(category, fit.sigma)
    if shares := VarianceShares.of(fit):
        found |= _of_shares(shares)
    if fit.levels.are_free and not fit.likelihood.link_name:
        found["within_r_squared"] = statistics.within_r_squared
    if record.held_out:
        found |= record.held_out.details
    return {name: v if isinstance(v, int) else float(v) for name, v in found.items() if v is not None}


def _of_category(category: PooledCategory, sigma: float) -> dict[str, float]:
    name, found = category.name, {}
    for slope, spread in zip(category.slopes, category.spreads(sigma)):
        found[f"spread[{name}]" if slope == "Intercept" else f"spread[{slope} | {name}]"] = spread
    found |= {f"correlation[{a}, {b} | {name}]": r for a, b, r in category.correlations()}
    return found | {f"levels[{name}]": len(category.labels)}


def _of_shares(shares: VarianceShares) -> dict[str, float]:
    found = {"icc": shares.icc}
    if len(shares.iccs) > 1:
        found |= {f"icc[{name}]": icc for name, icc in shares.iccs.items()}
    if shares.has_r_squared:
        found["marginal_r_squared"] = shares.marginal_r_squared
        found["conditional_r_squared"] = shares.conditional_r_squared
    return found
