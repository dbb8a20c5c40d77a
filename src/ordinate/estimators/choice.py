"""From option objects to the estimator."""

from collections.abc import Callable
from dataclasses import replace

from ordinate import limits
from ordinate.design.bases.smooth import HatSmooth
from ordinate.design.design import Design
from ordinate.estimators.base import Estimator
from ordinate.estimators.descent.batch import BatchDescent
from ordinate.estimators.descent.sgd import StochasticDescent
from ordinate.estimators.instruments.estimator import TwoStage
from ordinate.estimators.least_norm import LeastNorm
from ordinate.estimators.least_squares import LeastSquares
from ordinate.estimators.mixed.estimator import MixedModel
from ordinate.estimators.noise.estimator import NoiseRegression
from ordinate.estimators.penalised.bayes import Posterior
from ordinate.estimators.penalised.lasso import LassoRegression
from ordinate.estimators.priors.estimator import PriorForEachTerm
from ordinate.estimators.priors.ridge import RidgeWithDoubt
from ordinate.estimators.quantile.estimator import QuantileRegression
from ordinate.estimators.reweighted.family import FamilyRegression
from ordinate.estimators.reweighted.resistant import ResistantRegression
from ordinate.fitted.likelihoods.base import Likelihood
from ordinate.fitted.likelihoods.family import Family
from ordinate.fitted.likelihoods.quantile import QuantileLikelihood
from ordinate.fitted.likelihoods.varying import VaryingLikelihood
from ordinate.formula.terms import has
from ordinate.options import SGD, Bayes, Bounds, GradientDescent, Lasso, MinNorm, Penalty, Ridge, Solver

_BY_OPTION: dict[type, Callable[..., Estimator]] = {
    type(None): LeastSquares,
    Ridge: RidgeWithDoubt,
    Lasso: LassoRegression,
    Bayes: Posterior,
    MinNorm: LeastNorm,
    GradientDescent: BatchDescent,
    SGD: StochasticDescent,
}
_REWEIGHTED: dict[type, Callable[..., Estimator]] = {
    Family: FamilyRegression,
    VaryingLikelihood: NoiseRegression,
    Likelihood: ResistantRegression,
}


def estimator_for(
    penalty: Penalty | None, bounds: Bounds, solver: Solver | None = None, *, smooths_only: bool = False
) -> Estimator:
    """A descent seeks the optimum that the exact estimator defines."""
    exact = _BY_OPTION[type(penalty)](penalty=penalty, bounds=bounds, smooths_only=smooths_only)
    return _reached_by(solver, exact, penalty)


def under(likelihood: Likelihood, squares: Estimator) -> Estimator:
    """`squares` is what the same options would give under Gaussian noise."""
    if likelihood.has_sufficient_moments:
        return squares
    if isinstance(likelihood, QuantileLikelihood):
        return QuantileRegression(likelihood=likelihood)
    shared = {"penalty": squares.penalty, "bounds": squares.bounds, "smooths_only": squares.smooths_only}
    reweighted = next(own for kind, own in _REWEIGHTED.items() if isinstance(likelihood, kind))
    return reweighted(likelihood=likelihood, squares=squares, monotone=squares.monotone, **shared)


def _reached_by(solver: Solver | None, exact: Estimator, penalty: Penalty | None) -> Estimator:
    if solver is None:
        return exact
    descent = _BY_OPTION[type(solver)]
    return descent(options=solver, exact=exact, penalty=penalty, smooths_only=exact.smooths_only)


def without_a_penalty(design: Design, bounds: Bounds, solver: Solver | None, *, auto: bool) -> Estimator:
    """Smooths, pooled categories and `--auto` get a prior for each term.

    Bounds and descents cannot leave the lines of hats free, as a formula without `--auto` has them, and very
    many terms need an estimator that can do without moments. Then one penalty serves.
    """
    formula = design.formula
    if formula.instruments:
        return TwoStage()
    pools = design.has_pooled
    if not (auto or pools or design.has_smooth):
        return estimator_for(None, bounds, solver)
    frees_lines_of_hats = not auto and has(design.factors, HatSmooth)
    is_too_wide = auto and len(formula.terms) > limits.AUTO_TERMS
    if not pools and (is_too_wide or (frees_lines_of_hats and (bounds or solver))):
        return estimator_for(Ridge(), bounds, solver, smooths_only=not auto)
    if pools and not auto:
        return MixedModel(shrinks_trends=design.shrinks_trends)
    exact = PriorForEachTerm(bounds=bounds, smooths_only=not auto, shrinks_trends=design.shrinks_trends)
    return _reached_by(solver, replace(exact, guides_descent=solver is not None), Ridge())
