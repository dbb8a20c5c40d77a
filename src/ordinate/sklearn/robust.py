"""The estimators that resist outliers."""

from typing import Any, Self

import numpy as np

from ordinate.fitted.likelihoods.huber import HuberLikelihood
from ordinate.fitted.likelihoods.quantile import QuantileLikelihood
from ordinate.options import check_choice, check_number
from ordinate.sklearn._fitting.array_losses import JointHuber, PenalisedQuantile
from ordinate.sklearn.base import Linear
from ordinate.training.request.spec import Spec

_SOLVERS = "highs", "highs-ds", "highs-ipm", "interior-point", "revised simplex"


class HuberRegressor(Linear):
    """Minimises Σw·(σ + σ·H(r/σ)) + `alpha`·Σθ² over θ and σ, where H is Huber's loss.

    It differs from `ordinate.Huber`, whose scale comes from the median absolute residual. `max_iter`, `tol`
    and `warm_start` only steer scikit-learn's solver, and change nothing here.

    Args:
        epsilon: The loss is squared up to this many scales from the fit, and absolute beyond. One or more.
        alpha: The penalty.
        fit_intercept: Whether to fit an intercept, which is never penalised.

    >>> from ordinate.sklearn import HuberRegressor
    >>> X, y = [[1.0], [2], [3], [4], [5], [6], [7]], [1.0, 2.1, 2.9, 400, 5.1, 5.9, 7]
    >>> fitted = HuberRegressor().fit(X, y)
    >>> fitted.coef_.round(1), bool(fitted.outliers_[3])
    (array([1.]), True)
    """

    _takes_targets = False

    def __init__(
        self,
        *,
        epsilon: float = 1.35,
        max_iter: int = 100,
        alpha: float = 1e-4,
        warm_start: bool = False,
        fit_intercept: bool = True,
        tol: float = 1e-5,
    ) -> None:
        self.epsilon, self.alpha, self.fit_intercept = epsilon, alpha, fit_intercept
        self.max_iter, self.warm_start, self.tol = max_iter, warm_start, tol

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Find the coefficients and `scale_`, and mark as `outliers_` the rows beyond `epsilon` scales."""
        arrays = self._arrays(X, y, sample_weight, reset=True)
        check_number("epsilon", self.epsilon, 1)
        check_number("alpha", self.alpha, 0)
        likelihood = HuberLikelihood(threshold=float(self.epsilon), alpha=float(self.alpha))
        _, model = arrays.fitted(Spec(estimator=JointHuber(likelihood=likelihood)))
        self._keep(model)
        self.scale_, self.n_iter_ = model._fit.likelihood.scale, model._fit.likelihood.iterations
        residuals = arrays.y[:, 0] - arrays.x @ self.coef_ - self.intercept_
        self.outliers_ = np.abs(residuals) > self.epsilon * self.scale_
        return self


class QuantileRegressor(Linear):
    """Minimises the mean pinball loss + `alpha`·Σ|θ|, exactly.

    `solver` and `solver_options` only steer scikit-learn's solver, and change nothing here.

    Args:
        quantile: The share of the rows that lie below the fit.
        alpha: The penalty. As in scikit-learn the default is one, which is strong; give zero for none.
        fit_intercept: Whether to fit an intercept, which is never penalised.

    >>> from ordinate.sklearn import QuantileRegressor
    >>> QuantileRegressor(alpha=0).fit([[1.0], [2], [3], [4], [5]], [2.0, 4, 600, 8, 10]).coef_
    array([2.])
    """

    _takes_targets = False

    def __init__(
        self,
        *,
        quantile: float = 0.5,
        alpha: float = 1.0,
        fit_intercept: bool = True,
        solver: str = "highs",
        solver_options: Any = None,
    ) -> None:
        self.quantile, self.alpha, self.fit_intercept = quantile, alpha, fit_intercept
        self.solver, self.solver_options = solver, solver_options

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to these rows."""
        arrays = self._arrays(X, y, sample_weight, reset=True)
        check_number("quantile", self.quantile, 0, 1, strict=True)
        check_number("alpha", self.alpha, 0)
        check_choice("solver", self.solver, _SOLVERS)
        likelihood = QuantileLikelihood(q=float(self.quantile), alpha=float(self.alpha))
        _, model = arrays.fitted(Spec(estimator=PenalisedQuantile(likelihood=likelihood)))
        self.n_iter_ = model._fit.likelihood.iterations
        return self._keep(model)
