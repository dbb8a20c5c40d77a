"""`Model.details`: the figures of a fit that have no attribute of their own. They are for the user alone."""

from ordinate.fitted.fit import Fit
from ordinate.fitted.statistics import Statistics
from ordinate.model.record import Record


def details_of(fit: Fit, record: Record, statistics: Statistics) -> dict[str, float]:
    solution, weighting = fit.solution, fit.design.weighting
    found = {
        "lasso": solution.lasso or None,
        "ridge": solution.ridge or None,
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
        found[f"spread[{category.name}]"] = category.spreads(fit.sigma)[0]
        found[f"levels[{category.name}]"] = len(category.labels)
    if fit.levels.are_free and not fit.likelihood.link_name:
        found["within_r_squared"] = statistics.within_r_squared
    if record.held_out:
        found |= record.held_out.details
    return {name: v if isinstance(v, int) else float(v) for name, v in found.items() if v is not None}
