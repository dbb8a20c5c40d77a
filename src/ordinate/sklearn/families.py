"""The generalised linear models, which have the log link."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.metrics import d2_tweedie_score

from ordinate import options
from ordinate.estimators.reweighted.separation import NoFiniteFit
from ordinate.model.model import Model
from ordinate.sklearn._fitting.arrays import TrainingArrays
from ordinate.sklearn.base import Linear, warn_unfinished
from ordinate.training.request.request import Request

_SOLVERS = "lbfgs", "newton-cholesky"
_FAINT = 1e-10  # a penalty, over the mean response, that keeps the coefficients of separated rows finite


class _LogLinear(Linear):
    _takes_targets = False
    _family: ClassVar[str]
    _power: ClassVar[int]  # of the mean, in the variance

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        fit_intercept: bool = True,
        solver: str = "lbfgs",
        max_iter: int = 100,
        tol: float = 1e-4,
        warm_start: bool = False,
        verbose: int = 0,
    ) -> None:
        self.alpha, self.fit_intercept, self.solver, self.max_iter = alpha, fit_intercept, solver, max_iter
        self.tol, self.warm_start, self.verbose = tol, warm_start, verbose

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to these rows."""
        arrays = self._arrays(X, y, sample_weight, reset=True)
        options.check_number("alpha", self.alpha, 0)
        options.check_choice("solver", self.solver, _SOLVERS)
        model = self._fitted(arrays, float(self.alpha)) if self.alpha else self._unpenalised(arrays)
        self.n_iter_ = model.details["iterations"]
        return self._keep(model)

    def _fitted(self, arrays: TrainingArrays, alpha: float) -> Model:
        penalty = options.Ridge(alpha * arrays.total_weight, standardize=False) if alpha else None
        model: Model = arrays.fitted(Request.of(family=self._family, penalty=penalty))[1]
        return model

    def _unpenalised(self, arrays: TrainingArrays) -> Model:
        """`predict` must serve separated rows too, so they cannot be left out."""
        try:
            if not (model := self._fitted(arrays, 0.0))._fit.likelihood.separated_rows:
                return model
        except NoFiniteFit:
            if not arrays.y.any():
                raise
        alpha = _FAINT * float(np.average(arrays.y[:, 0], weights=arrays.weights))
        warn_unfinished(
            "Some zeros in y are predicted exactly, so the best coefficients are infinite. "
            f"These are the ones for alpha={alpha:.2g}. Give an alpha above zero."
        )
        return self._fitted(arrays, alpha)

    def predict(self, X: Any) -> Any:
        """Return the mean, `exp(X @ coef_ + intercept_)`. For intervals, call `model_.predict`."""
        return np.exp(super().predict(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return D², the share of the null model's deviance that is explained."""
        return float(d2_tweedie_score(y, self.predict(X), sample_weight=sample_weight, power=self._power))


class PoissonRegressor(_LogLinear):
    """Minimises the mean Poisson deviance + `alpha`·Σθ², for counts and amounts from zero up.

    `solver`, `max_iter`, `tol`, `warm_start` and `verbose` only steer scikit-learn's solver, and change
    nothing here.

    Args:
        alpha: The penalty. As in scikit-learn the default is one, which is strong; give zero for none.
        fit_intercept: Whether to fit an intercept, which is never penalised.

    >>> from ordinate.sklearn import PoissonRegressor
    >>> PoissonRegressor(alpha=0).fit([[0.0], [0], [1], [1]], [0, 2, 3, 5]).predict([[0.0], [1]]).round(6)
    array([1., 4.])
    """

    _family, _power = "poisson", 1


class GammaRegressor(_LogLinear):
    """Minimises the mean gamma deviance + `alpha`·Σθ², for amounts above zero.

    The parameters are those of `PoissonRegressor`.

    >>> from ordinate.sklearn import GammaRegressor
    >>> GammaRegressor(alpha=0).fit([[0.0], [0], [1], [1]], [1, 3, 3, 5]).predict([[0.0], [1]]).round(6)
    array([2., 4.])
    """

    _family, _power = "gamma", 2
