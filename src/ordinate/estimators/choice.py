"""From option objects to the estimator."""

from collections.abc import Callable

from ordinate.estimators.base import Estimator
from ordinate.estimators.bayes import Posterior
from ordinate.estimators.descent import BatchDescent
from ordinate.estimators.lasso import LassoRegression
from ordinate.estimators.least_norm import LeastNorm
from ordinate.estimators.least_squares import LeastSquares
from ordinate.estimators.ridge import RidgeRegression
from ordinate.estimators.sgd import StochasticDescent
from ordinate.options import SGD, Bayes, Bounds, GradientDescent, Lasso, MinNorm, Penalty, Ridge, Solver

DEFAULT_PENALTY = Ridge()  # for --auto and for smooth terms, where they cannot have a prior each

_BY_OPTION: dict[type, Callable[..., Estimator]] = {
    type(None): LeastSquares,
    Ridge: RidgeRegression,
    Lasso: LassoRegression,
    Bayes: Posterior,
    MinNorm: LeastNorm,
    GradientDescent: BatchDescent,
    SGD: StochasticDescent,
}


def estimator_for(
    penalty: Penalty | None, bounds: Bounds, solver: Solver | None = None, *, smooths_only: bool = False
) -> Estimator:
    """A descent seeks the optimum that the exact estimator defines."""
    exact = _BY_OPTION[type(penalty)](penalty=penalty, bounds=bounds, smooths_only=smooths_only)
    if solver is None:
        return exact
    return _BY_OPTION[type(solver)](options=solver, exact=exact, penalty=penalty, smooths_only=smooths_only)
