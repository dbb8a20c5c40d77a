"""Ridge regression that chooses its own penalty."""

from typing import Any, Self

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import check_scoring, get_scorer
from sklearn.model_selection import GridSearchCV
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping

from ordinate import options
from ordinate.errors import DataError, OptionError
from ordinate.sklearn._fitting.array_tuning import left_out_residuals
from ordinate.sklearn._fitting.arrays import TrainingArrays
from ordinate.sklearn.base import Linear, by_target
from ordinate.sklearn.exact import Ridge
from ordinate.training.request.request import Request
from ordinate.training.results import members


class _Given(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Lets a scorer judge predictions that are already made."""

    def predict(self, predictions: Any) -> Any:
        return predictions


class RidgeCV(Linear):
    """Ridge regression, with the penalty chosen by exact leave-one-out error or by `cv`.

    Args:
        alphas: The penalties to try, or `"auto"` for a range that suits the data.
        fit_intercept: Whether to fit an intercept, which is never penalised.
        scoring: As in `GridSearchCV`. By default the squared error, or R² with `cv`.
        cv: As in `GridSearchCV`, in place of leave-one-out.
        gcv_mode: It only steers scikit-learn's solver, and changes nothing here.
        store_cv_results: Keep each row's leave-one-out squared error, or with `scoring` its prediction.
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
        gcv_mode: str | None = None,
        store_cv_results: bool = False,
        alpha_per_target: bool = False,
    ) -> None:
        self.gcv_mode, self.store_cv_results = gcv_mode, store_cv_results
        self.alphas, self.fit_intercept, self.scoring = alphas, fit_intercept, scoring
        self.cv, self.alpha_per_target = cv, alpha_per_target

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Choose `alpha_`, and fit to all the rows with it. `params` are routed to `cv` and `scoring`."""
        self._check_switches("alpha_per_target", "store_cv_results")
        arrays = self._arrays(X, y, sample_weight, reset=True)
        alphas = self.alphas if isinstance(self.alphas, str) else np.atleast_1d(self.alphas).tolist()
        weights = {} if arrays.weights is None else {"sample_weight": arrays.weights}
        routed = self._routed(arrays.weights, params)
        if self.cv is None:
            for_scorer = routed.scorer.score if routed else weights
            return self._keep(self._by_leaving_out(arrays, alphas, for_scorer))
        if self.alpha_per_target or self.store_cv_results or isinstance(alphas, str):
            raise OptionError(
                "alpha_per_target, store_cv_results and alphas='auto' go with leave-one-out. Leave cv out."
            )
        inner = Ridge(fit_intercept=self.fit_intercept)
        if get_config()["enable_metadata_routing"]:
            inner.set_fit_request(sample_weight=True)
        grid, scorer = {"alpha": alphas}, self._scorer()
        search = GridSearchCV(inner, grid, cv=self.cv, scoring=scorer, refit=False, error_score="raise")
        search.fit(arrays.x, self._per_target(list(arrays.y.T)).T, **weights, **params)
        self.alpha_, self.best_score_ = search.best_params_["alpha"], search.best_score_
        return self._keep(self._fitted(arrays, self.alpha_))

    def _scorer(self) -> Any:
        if self.scoring is None and get_config()["enable_metadata_routing"]:
            return get_scorer("r2").set_score_request(sample_weight=True)
        return None if self.scoring is None else check_scoring(self, self.scoring)

    def get_metadata_routing(self) -> Any:
        """Metadata go to `scoring`, and to the `split` of `cv`."""
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        router.add(scorer=self._scorer(), method_mapping=MethodMapping().add(caller="fit", callee="score"))
        return router.add(splitter=self.cv, method_mapping=MethodMapping().add(caller="fit", callee="split"))

    def _fitted(self, arrays: TrainingArrays, strength: Any) -> Any:
        penalty = options.Ridge(strength, standardize=False) if strength else options.MinNorm()
        return arrays.fitted(Request.of(penalty=penalty))[1]

    def _by_leaving_out(self, arrays: TrainingArrays, alphas: Any, for_scorer: Any) -> Any:
        if len(arrays.y) < 2:
            raise DataError("Leave-one-out needs more than 1 sample.")
        fitted = self._fitted(arrays, options.Ridge(alphas).strength)
        paths = [model._fit.solution.path.measures for model in members(fitted)]  # type: ignore[union-attr]
        # scikit-learn divides the weighted squares by the number of rows.
        share, strengths = arrays.total_weight / len(arrays.y), paths[0]["ridge"]
        scores = -share * np.array([path["loo_rmse"] for path in paths]) ** 2
        apart = self.alpha_per_target and len(paths) > 1
        if self.scoring is not None or self.store_cv_results:
            in_order = strengths if isinstance(alphas, str) else np.array(alphas, dtype=np.float64)
            results = self._row_results(arrays, in_order)
            if self.store_cv_results:
                self.cv_results_ = results if self._has_targets_ else results[:, 0]
            if self.scoring is not None:
                strengths, scores = in_order, self._scores(arrays, results, apart, for_scorer)
        if apart:
            self.alpha_, self.best_score_ = strengths[scores.argmax(axis=1)], scores.max(axis=1)
            if self.scoring is None:
                return fitted
            return by_target([self._fitted(own, alpha) for own, alpha in zip(arrays.targets(), self.alpha_)])
        pooled = scores.mean(axis=0)
        self.alpha_, self.best_score_ = float(strengths[pooled.argmax()]), float(pooled.max())
        return fitted if len(paths) == 1 and self.scoring is None else self._fitted(arrays, self.alpha_)

    def _row_results(self, arrays: TrainingArrays, strengths: Any) -> Any:
        """For each row, target and penalty: the prediction for a scorer, or else the weighted square."""
        residuals = left_out_residuals(arrays, strengths)
        if self.scoring is not None:
            return arrays.y[:, :, None] - residuals
        return residuals**2 if arrays.weights is None else residuals**2 * arrays.weights[:, None, None]

    def _scores(self, arrays: TrainingArrays, predictions: Any, apart: bool, for_scorer: Any) -> Any:
        """A row of scores for each target, or one for them all."""
        scorer, y, each = self._scorer(), arrays.y, np.moveaxis(predictions, 2, 0)
        targets: Any = range(y.shape[1]) if apart or not self._has_targets_ else [slice(None)]
        return np.array([[scorer(_Given(), p[:, i], y[:, i], **for_scorer) for p in each] for i in targets])
