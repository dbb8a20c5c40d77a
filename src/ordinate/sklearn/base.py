"""What the estimators share: scikit-learn's conventions for input, attributes and prediction."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from joblib import effective_n_jobs  # type: ignore[import-untyped]
from sklearn import exceptions, get_config
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.metadata_routing import process_routing
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from ordinate import errors
from ordinate.errors import OptionError, warn
from ordinate.model.model import Model
from ordinate.sklearn._fitting.arrays import TrainingArrays
from ordinate.sklearn.ignored_parameters import check_parameters, check_switch
from ordinate.tables.arrays import ArrayTable
from ordinate.text import listed
from ordinate.training.results import members


class ConvergenceWarning(errors.ConvergenceWarning, exceptions.ConvergenceWarning):  # type: ignore[misc]
    """A filter on either library's warning catches it."""


def warn_unfinished(message: str) -> None:
    warn(message, ConvergenceWarning)


class Regressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    def __new__(cls, *args: Any, **parameters: Any) -> Self:
        # Someone who has changed only the import is told what to do about the rest of the line.
        taken = list(inspect.signature(cls.__init__).parameters.values())[1:] if parameters else []
        names = [each.name for each in taken]
        unknown = [name for name in parameters if name not in names]
        if unknown and not any(each.kind is each.VAR_KEYWORD for each in taken):
            raise OptionError(
                f"Ordinate's {cls.__name__} has no use for {listed(unknown)}, and will not ignore a "
                f"parameter. Leave it out. The parameters are {', '.join(names)}."
            )
        return object.__new__(cls)

    def _check_switches(self, *names: str) -> None:
        for name in names:
            check_switch(name, getattr(self, name, False))

    def _routed(self, sample_weight: Any, params: dict[str, Any]) -> Any:
        """The metadata for each of the estimator's parts, or None where routing is off."""
        if get_config()["enable_metadata_routing"]:
            return process_routing(self, "fit", sample_weight=sample_weight, **params)
        if params:
            raise OptionError(
                f"fit takes {listed(list(params))} only as metadata to route. "
                "Call sklearn.set_config(enable_metadata_routing=True) first."
            )
        return None

    def _forget(self) -> None:
        """Delete the fitted attributes, so that a fit that fails leaves no part of an earlier one."""
        for name in [name for name in vars(self) if name.endswith("_") and not name.endswith("__")]:
            delattr(self, name)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")


def checked_weights(sample_weight: Any, rows: int) -> Any:
    """The core would drop a row whose weight is missing, where scikit-learn refuses it."""
    if sample_weight is None:
        return None
    given = np.full(rows, sample_weight) if np.isscalar(sample_weight) else sample_weight
    return check_array(given, ensure_2d=False, dtype=np.float64, input_name="sample_weight")


class Linear(Regressor):
    """An estimator of `coef_` and `intercept_` from a matrix."""

    fit_intercept: bool
    _keeps_column = False  # whether a y of one column gives results with an axis of targets
    _takes_targets = True  # whether y may have several columns

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.target_tags.multi_output = True, self._takes_targets
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")  # as in scikit-learn, coefficients that were set can predict

    def _arrays(self, X: Any, y: Any, sample_weight: Any, *, reset: bool) -> TrainingArrays:
        check_parameters(vars(self))
        if reset:
            self._forget()
        X, y = validate_data(
            self, X, y, reset=reset, accept_sparse="csr", multi_output=self._takes_targets, y_numeric=True
        )
        if reset:
            self._has_targets_ = y.ndim == 2 and (y.shape[1] > 1 or self._keeps_column)
        table = ArrayTable(X, y, checked_weights(sample_weight, X.shape[0]))
        jobs = getattr(self, "n_jobs", None)  # None and -1 are all that the process may use
        threads = None if jobs in (None, -1) else int(effective_n_jobs(jobs))
        arrays = TrainingArrays(table, getattr(self, "feature_names_in_", None), self.fit_intercept, threads)
        arrays.check_weights()
        return arrays

    def _per_target(self, values: Sequence[Any]) -> Any:
        return np.array(values) if self._has_targets_ else values[0]

    def _keep(self, fitted: Model | Mapping[str, Model]) -> Self:
        solutions = [model._fit.solution for model in members(fitted)]
        first = 1 if self.fit_intercept else 0  # the place of the first slope
        self.coef_ = self._per_target([each.estimates.hi[first:].copy() for each in solutions])
        self.intercept_ = self._per_target([each.estimates.hi[0] for each in solutions]) if first else 0.0
        self.model_ = fitted
        return self

    def _rows(self, X: Any) -> Any:
        check_is_fitted(self)
        return validate_data(self, X, reset=False, accept_sparse=("csr", "csc"))

    def predict(self, X: Any) -> Any:
        """Return `X @ coef_.T + intercept_`. For intervals, call `model_.predict`."""
        rows = self._rows(X)
        return rows @ self._dense_coef().T + self.intercept_

    def _dense_coef(self) -> Any:
        return self.coef_


def by_target(models: Sequence[Model]) -> Model | dict[str, Model]:
    """For targets that were fitted apart, and so share no moments or penalty as `Models` do."""
    return models[0] if len(models) == 1 else {f"y{i}": model for i, model in enumerate(models, 1)}
