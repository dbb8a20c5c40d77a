"""Stochastic gradient descent."""

from __future__ import annotations

from numbers import Integral
from typing import Any, Literal, Self

import numpy as np
from sklearn.utils import check_random_state

from ordinate.errors import ConvergenceWarning, OptionError, warn
from ordinate.options import SGD, Ridge, check_choice, check_count, check_number
from ordinate.sklearn.base import Linear, by_target, members
from ordinate.tables.arrays import ArrayTable
from ordinate.training.partial_descent import Descent, descended, each_target, stepped
from ordinate.training.request import Request


class SGDRegressor(Linear):
    """Minimises Σw·(y − xθ)² / 2n + `alpha`·Σθ² / 2, a row at a time. The columns need no scaling.

    Args:
        loss: Only `"squared_error"`.
        penalty: `"l2"` or `None`.
        alpha: The penalty.
        fit_intercept: Whether to fit an intercept, which is never penalised.
        max_iter: The most epochs of `fit`.
        tol: Stop when the loss is within this share of its least. `None` runs every epoch.
        shuffle: Visit the rows in a new order each epoch.
        random_state: For the shuffling.
        learning_rate: `"auto"` takes the steps from the data. `"constant"` is the plain rule with `eta0`.
        eta0: The constant rate; by default 0.01.
        warm_start: Start `fit` from the last coefficients.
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
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = 1e-3,
        shuffle: bool = True,
        random_state: Any = None,
        learning_rate: Literal["auto", "constant"] = "auto",
        eta0: float | None = None,
        warm_start: bool = False,
        average: bool = True,
    ) -> None:
        self.loss, self.penalty, self.alpha, self.fit_intercept = loss, penalty, alpha, fit_intercept
        self.max_iter, self.tol, self.shuffle, self.random_state = max_iter, tol, shuffle, random_state
        self.learning_rate, self.eta0, self.warm_start, self.average = (
            learning_rate,
            eta0,
            warm_start,
            average,
        )

    def _request(self, table: ArrayTable) -> Request:
        self._check_switches("shuffle", "warm_start", "average")
        check_choice("loss", self.loss, ("squared_error",))
        check_choice("penalty", self.penalty, ("l2", None))
        check_choice("learning_rate", self.learning_rate, ("auto", "constant"))
        check_number("alpha", self.alpha, 0)
        check_count("max_iter", self.max_iter, 1)
        automatic, seed = self.learning_rate == "auto", self.random_state
        if automatic and self.eta0 is not None:
            raise OptionError("eta0 goes with learning_rate='constant'. Give that too, or leave eta0 out.")
        solver = SGD(
            learning_rate=None if automatic else 0.01 if self.eta0 is None else self.eta0,
            epochs=self.max_iter,
            shuffle=self.shuffle,
            average=self.average,
            tol=0.0 if self.tol is None else self.tol,
            precondition=automatic,
        )
        return Request.of(
            solver=solver,
            penalty=Ridge(self.alpha * table.whole.count, standardize=False) if self.penalty else None,
            seed=int(seed if isinstance(seed, Integral) else check_random_state(seed).randint(2**31 - 1)),
        )

    def fit(self, X: Any, y: Any, *, sample_weight: Any = None) -> Self:
        """Run epochs over these rows until the loss settles."""
        # The weights go by name, because scikit-learn's third argument here is coef_init.
        earlier = getattr(self, "_descents_", None) if self.warm_start else None
        self._advance(descended, earlier, X, y, sample_weight)
        if self.tol is not None and not all(model.converged for model in members(self.model_)):
            warn(
                f"SGD did not converge in {self.max_iter:,} epochs. Raise max_iter or tol.",
                ConvergenceWarning,
            )
        return self

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Carry the descent on through these rows, once."""
        return self._advance(stepped, getattr(self, "_descents_", None), X, y, sample_weight)

    def _advance(self, step: Any, earlier: list[Descent] | None, X: Any, y: Any, sample_weight: Any) -> Self:
        table = self._table(X, y, sample_weight, reset=earlier is None)
        request = self._request(table)
        self._descents_ = [
            step(rows, self._names, self.fit_intercept, request, before)
            for rows, before in each_target(table, earlier)
        ]
        self._keep(by_target([descent.model for descent in self._descents_]))
        self.intercept_ = np.full(len(self._descents_), self.intercept_)
        self.n_iter_ = max(int(model.details["epochs"]) for model in members(self.model_))
        return self
