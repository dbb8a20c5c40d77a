"""A model's path over its penalty: the one that tuning kept, or one worked out from the moments."""

from ordinate.errors import OptionError
from ordinate.estimators.penalised import coordinate_descent
from ordinate.fitted.fit import Fit
from ordinate.kernels.pair import Floats
from ordinate.model.record import Record
from ordinate.solvers.level_ridges import ridges_of
from ordinate.solvers.penalty import penalty_scales, penalty_ties
from ordinate.solvers.problem import Problem
from ordinate.solvers.reduced import Reduced
from ordinate.solvers.solution import Trace


def scales_of(fit: Fit, record: Record, problem: Problem) -> Floats:
    return penalty_scales(fit.layout, problem.deviations(), getattr(record.penalty, "standardize", True))


def path_of(fit: Fit, record: Record) -> Trace:
    if fit.solution.path is not None:
        return fit.solution.path
    if fit.likelihood.link_name:
        raise OptionError(
            "A family has no path, since each strength takes a fit. Compare some with evaluate."
        )
    if fit.offers.path is None:
        raise OptionError(
            "A path needs a penalty, and no bounds or monotone columns. Fit with --ridge, --lasso or --bayes."
        )
    problem = fit.problem("The path of a penalty that was not tuned")
    reduced = Reduced.of(problem, scales_of(fit, record, problem)).tied(penalty_ties(fit.layout))
    if fit.offers.path == "lasso":
        return coordinate_descent.path(reduced, coordinate_descent.grid(reduced), fit.solution.ridge)
    ridges = ridges_of(reduced)
    return ridges.path(ridges.grid())
