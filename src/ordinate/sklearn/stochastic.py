"""Stochastic gradient descent."""

from numbers import Integral
from typing import Any, Literal, Self

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from ordinate.errors import OptionError
from ordinate.kernels.pair import Floats
from ordinate.options import SGD, Ridge, check_choice, check_count, check_number
from ordinate.sklearn._fitting.arrays import TrainingArrays
from ordinate.sklearn._fitting.partial_descent import DescentState, descended, each_target, stepped
from ordinate.sklearn.base import Linear, by_target, warn_unfinished
from ordinate.sklearn.ignored_parameters import check_count_or_switch, check_share, optional
from ordinate.tables.arrays import is_sparse
from ordinate.training.request.request import Request
from ordinate.training.results import members

_RATES = "auto", "constant", "invscaling", "optimal", "adaptive"


class SGDRegressor(Linear):
    """Minimises Σw·(y − xθ)² / 2n + `alpha`·Σθ² / 2, a row at a time. The columns need no scaling.

    The parameters that are not listed steer scikit-learn's descent or belong to its other losses and
    penalties, and change nothing here.

    Args:
        loss: Only `"squared_error"`.
        penalty: `"l2"` or `None`.
        alpha: The penalty.
        fit_intercept: Whether to fit an intercept, which is never penalised.
        max_iter: The most epochs of `fit`.
        tol: Stop when the loss is within this share of its least. `None` runs every epoch.
        shuffle: Visit the rows in a new order each epoch.
        random_state: For the shuffling.
        learning_rate: `"constant"` is the plain rule with `eta0`. Any other takes the steps from the data.
        eta0: The constant rate; by default 0.01.
        warm_start: Start `fit` from `coef_` and `intercept_`.
        average: Report a mean of the iterates rather than the last.

    >>> from ordinate.sklearn import SGDRegressor
    >>> SGDRegressor(random_state=0).fit([[0.0], [100], [200], [300]], [1.0, 3.1, 4.9, 7.2]).coef_.round(2)
    array([0.02])
    """

    def __init__(
        self,
        loss: Literal["squared_error"] = "squared_error",
        *,
        penalty: Literal["l2"] | None = "l2",
        alpha: float = 1e-4,
        l1_ratio: float | None = 0.15,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = 1e-3,
        shuffle: bool = True,
        verbose: int = 0,
        epsilon: float = 0.1,
        random_state: Any = None,
        learning_rate: Literal["auto", "constant", "invscaling", "optimal", "adaptive"] = "auto",
        eta0: float | None = None,
        power_t: float = 0.25,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        warm_start: bool = False,
        average: bool | int = True,
    ) -> None:
        self.loss, self.penalty, self.alpha, self.fit_intercept = loss, penalty, alpha, fit_intercept
        self.max_iter, self.tol, self.shuffle, self.random_state = max_iter, tol, shuffle, random_state
        self.learning_rate, self.eta0, self.power_t = learning_rate, eta0, power_t
        self.warm_start, self.average, self.early_stopping = warm_start, average, early_stopping
        self.validation_fraction, self.n_iter_no_change = validation_fraction, n_iter_no_change
        self.l1_ratio, self.epsilon, self.verbose = l1_ratio, epsilon, verbose

    def _request(self, arrays: TrainingArrays) -> Request:
        self._check_switches("shuffle")
        if self.loss != "squared_error":
            raise OptionError(
                f"loss is {self.loss!r}. Give 'squared_error', or use HuberRegressor or QuantileRegressor."
            )
        if self.penalty not in ("l2", None):
            raise OptionError(
                f"penalty is {self.penalty!r}. Give 'l2' or None, or use Lasso or ElasticNet, which have "
                "partial_fit too."
            )
        check_choice("learning_rate", self.learning_rate, _RATES)
        check_count_or_switch("average", self.average)
        optional(check_share)("l1_ratio", self.l1_ratio)
        for name in ("alpha", "epsilon") if self.eta0 is None else ("alpha", "epsilon", "eta0"):
            check_number(name, getattr(self, name), 0)
        check_count("max_iter", self.max_iter, 1)
        automatic, seed = self.learning_rate != "constant", self.random_state
        solver = SGD(
            learning_rate=None if automatic else 0.01 if self.eta0 is None else self.eta0,
            epochs=self.max_iter,
            shuffle=self.shuffle,
            average=bool(self.average),
            tol=0.0 if self.tol is None else self.tol,
            precondition=automatic,
        )
        return Request.of(
            solver=solver,
            penalty=Ridge(self.alpha * len(arrays.y), standardize=False) if self.penalty else None,
            seed=int(seed if isinstance(seed, Integral) else check_random_state(seed).randint(2**31 - 1)),
        )

    def fit(
        self, X: Any, y: Any, coef_init: Any = None, intercept_init: Any = None, sample_weight: Any = None
    ) -> Self:
        """Run epochs over these rows until the loss settles, from any `coef_init` and `intercept_init`."""
        earlier = getattr(self, "_descents_", None) if self.warm_start else None
        given = self._held() if self.warm_start else {}
        given |= {"coef_init": coef_init, "intercept_init": intercept_init}
        arrays = self._arrays(X, y, sample_weight, reset=earlier is None)
        request, targets = self._request(arrays), each_target(arrays, earlier)
        starts = self._starts(given, len(targets))
        descents = [descended(rows, request, start) for (rows, _), start in zip(targets, starts)]
        self._finish(descents, arrays, 1.0)
        if self.tol is not None and not all(model.converged for model in members(self.model_)):
            warn_unfinished(f"SGD did not converge in {self.max_iter:,} epochs. Raise max_iter or tol.")
        return self

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Carry the descent on from `coef_` and `intercept_` through these rows, once."""
        earlier, given = getattr(self, "_descents_", None), self._held()
        arrays = self._arrays(X, y, sample_weight, reset=earlier is None)
        request, targets = self._request(arrays), each_target(arrays, earlier)
        starts = self._starts(given, len(targets))
        descents = [stepped(rows, request, before, start) for (rows, before), start in zip(targets, starts)]
        return self._finish(descents, arrays, getattr(self, "t_", 1.0))

    def _held(self) -> dict[str, Any]:
        """The coefficients, which the caller may have set, even before any fit."""
        return {name: getattr(self, name, None) for name in ("coef_", "intercept_")}

    def _starts(self, given: dict[str, Any], targets: int) -> list[Floats | None]:
        """θ for each target. A later entry of `given` overrides an earlier one."""
        given = {name: values for name, values in given.items() if values is not None}
        if not given:
            return [None] * targets
        slopes, firsts = np.zeros((targets, self.n_features_in_)), np.zeros((targets, 1))
        for name, each in given.items():
            part = slopes if name.startswith("coef") else firsts
            values = np.asarray(each.toarray() if is_sparse(each) else each, dtype=np.float64)
            if values.size != part.size or not np.isfinite(values).all():
                raise OptionError(f"{name} needs finite numbers, {part.size:,} in all.")
            part[:] = values.reshape(part.shape)
        return list(np.hstack([firsts, slopes]) if self.fit_intercept else slopes)

    def _finish(self, descents: list[DescentState], arrays: TrainingArrays, time: float) -> Self:
        self._descents_ = descents
        self._keep(by_target([descent.model for descent in descents]))
        self.intercept_ = np.full(len(descents), self.intercept_)
        runs = [descent.model._fit.solution.descent for descent in descents]
        self.n_iter_ = max(run.count for run in runs if run)
        self.t_ = time + self.n_iter_ * len(arrays.y)
        return self

    def _dense_coef(self) -> Any:
        return self._per_target(self.coef_.toarray()) if is_sparse(self.coef_) else self.coef_

    def sparsify(self) -> Self:
        """Hold `coef_` as a sparse matrix."""
        check_is_fitted(self)
        self.coef_ = csr_matrix(self.coef_)
        return self

    def densify(self) -> Self:
        """Hold `coef_` as an array again."""
        check_is_fitted(self)
        self.coef_ = self._dense_coef()
        return self
