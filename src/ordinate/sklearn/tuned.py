"""Ridge regression that chooses its own penalty."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from sklearn.model_selection import GridSearchCV

from ordinate import options
from ordinate.errors import DataError, OptionError
from ordinate.sklearn.base import Linear, members
from ordinate.sklearn.exact import Ridge
from ordinate.tables.arrays import ArrayTable
from ordinate.training.partial_moments import fitted_at_once, total_weight
from ordinate.training.request import Request


class RidgeCV(Linear):
    """Ridge regression, with the penalty chosen by exact leave-one-out error or by `cv`.

    Args:
        alphas: The penalties to try, or `"auto"` for a range that suits the data.
        fit_intercept: Whether to fit an intercept, which is never penalised.
        scoring: As in `GridSearchCV`. It needs `cv`: leave-one-out always uses the squared error.
        cv: As in `GridSearchCV`, in place of leave-one-out.
        alpha_per_target: Choose a penalty for each target, by leave-one-out.

    >>> from ordinate.sklearn import RidgeCV
    >>> RidgeCV(alphas=[0.01, 1, 100]).fit([[1.0], [2], [3], [4]], [1.0, 2.1, 2.9, 4]).alpha_
    0.01
    """

    def __init__(
        self,
        alphas: Any = (0.1, 1.0, 10.0),
        *,
        fit_intercept: bool = True,
        scoring: Any = None,
        cv: Any = None,
        alpha_per_target: bool = False,
    ) -> None:
        self.alphas, self.fit_intercept, self.scoring = alphas, fit_intercept, scoring
        self.cv, self.alpha_per_target = cv, alpha_per_target

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Choose `alpha_`, and fit to all the rows with it."""
        self._check_switches("alpha_per_target")
        table = self._table(X, y, sample_weight, reset=True)
        alphas = self.alphas if isinstance(self.alphas, str) else np.atleast_1d(self.alphas).tolist()
        if self.cv is None:
            return self._keep(self._by_leaving_out(table, alphas))
        if self.alpha_per_target or isinstance(alphas, str):
            raise OptionError("alpha_per_target and alphas='auto' go with leave-one-out. Leave cv out.")
        rows, inner = table.whole, Ridge(fit_intercept=self.fit_intercept)
        search = GridSearchCV(
            inner, {"alpha": alphas}, cv=self.cv, scoring=self.scoring, refit=False, error_score="raise"
        )
        weights = {} if rows.weights is None else {"sample_weight": rows.weights}
        search.fit(rows.predictors, rows.responses, **weights)
        self.alpha_, self.best_score_ = search.best_params_["alpha"], search.best_score_
        return self._keep(self._fitted(table, self.alpha_))

    def _fitted(self, table: ArrayTable, strength: Any) -> Any:
        penalty = options.Ridge(strength, standardize=False) if strength else options.MinNorm()
        return fitted_at_once(table, self._names, self.fit_intercept, Request.of(penalty=penalty))[1]

    def _by_leaving_out(self, table: ArrayTable, alphas: Any) -> Any:
        if self.scoring not in (None, "neg_mean_squared_error"):
            raise OptionError(f"scoring={self.scoring!r} needs cv. Leave-one-out uses the squared error.")
        if table.whole.count < 2:
            raise DataError("Leave-one-out needs more than 1 sample.")
        fitted = self._fitted(table, options.Ridge(alphas).strength)
        paths = [model._fit.solution.path.measures for model in members(fitted)]  # type: ignore[union-attr]
        # scikit-learn divides the weighted squares by the number of rows.
        share, strengths = total_weight(table) / table.whole.count, paths[0]["ridge"]
        scores = -share * np.array([path["loo_rmse"] for path in paths]) ** 2
        if self.alpha_per_target and len(paths) > 1:
            self.alpha_, self.best_score_ = strengths[scores.argmax(axis=1)], scores.max(axis=1)
            return fitted
        pooled = scores.mean(axis=0)
        self.alpha_, self.best_score_ = float(strengths[pooled.argmax()]), float(pooled.max())
        return fitted if len(paths) == 1 else self._fitted(table, self.alpha_)
