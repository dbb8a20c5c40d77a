"""A formula as an estimator, so that a raw frame needs no pipeline."""

from collections.abc import Mapping
from typing import Any, Literal, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from ordinate.design.questions.inverse import inverse_of
from ordinate.errors import DataError, FormulaError, OptionError
from ordinate.formula.nodes import columns_in
from ordinate.formula.parser import parse_formula
from ordinate.model.model import Model
from ordinate.options import Loss, Penalty
from ordinate.sklearn.base import Regressor, checked_weights
from ordinate.text import quoted
from ordinate.training.fit import Errors, Ranges, fit
from ordinate.training.request.array_design import unused_name


class FormulaRegressor(Regressor):
    """Fits a formula to a frame, with its text columns and gaps. It predicts in the units of `y`.

    Args:
        formula: The right side alone, such as `"log(area) + town"`; or with a left side, such as
            `"log(price) ~ ."`, whose column stands for `y`. A plain array's columns are `x1`, `x2`, …
        penalty: As in `ordinate.fit`, like all that follow.
        bounds: `"positive"`, or a range for each of some terms.
        se: The kind of standard errors in `model_`.
        missing: Whether to `"drop"` incomplete rows (the default) or `"impute"` them.
        auto: Impute, smooth, leave out identifiers and choose a ridge penalty.
        conformal: Calibrate the intervals of `model_` on held-out errors.
        loss: `Huber()` or `Quantile(0.9)`, in place of the squared error.

    >>> import polars as pl
    >>> from ordinate.sklearn import FormulaRegressor
    >>> X = pl.DataFrame({"area": [1.0, 2, 4, 1, 3], "town": list("aaabb")})
    >>> fitted = FormulaRegressor("log(price) ~ log(area) + town").fit(X, [10.0, 20, 40, 30, 90])
    >>> fitted.predict(pl.DataFrame({"area": [2.0], "town": ["b"]})).round(9)
    array([60.])
    """

    def __init__(
        self,
        formula: str = ".",
        *,
        penalty: Penalty | None = None,
        bounds: Ranges | None = None,
        se: Errors = "classical",
        missing: Literal["drop", "impute"] | None = None,
        auto: bool = False,
        conformal: bool = False,
        loss: Loss | None = None,
    ) -> None:
        self.formula, self.penalty, self.bounds, self.se = formula, penalty, bounds, se
        self.missing, self.auto, self.conformal, self.loss = missing, auto, conformal, loss

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _columns(self, X: Any, *, reset: bool) -> dict[str, Any]:
        names = list(X) if isinstance(X, Mapping) else getattr(X, "column_names", getattr(X, "columns", ()))
        if len(names) and all(isinstance(name, str) for name in names):
            if len(set(names)) < len(names):
                raise DataError("X has two columns of the same name. Rename one.")
            if reset:
                self.feature_names_in_, self.n_features_in_ = np.array(names, dtype=object), len(names)
            return {name: X[name] for name in names}
        matrix = validate_data(self, X, reset=reset, ensure_all_finite="allow-nan")
        known = getattr(self, "feature_names_in_", [f"x{j + 1}" for j in range(self.n_features_in_)])
        return dict(zip(known, matrix.T))

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to `y`; or, without it, to the column of `X` that the formula's left side names."""
        self._forget()
        self._check_switches("auto", "conformal")
        if not isinstance(self.formula, str):
            raise OptionError(f"formula is {self.formula!r}. Give text, such as 'log(area) + town'.")
        if isinstance(self.loss, Loss) and self.loss.several:
            raise OptionError("An estimator predicts one quantile. Give one number, as in Quantile(0.9).")
        columns = self._columns(X, reset=True)
        formula = self.formula.strip().removeprefix("~")
        if not any("~" in part for part in formula.split("`")[::2]):
            formula = f"{unused_name('y', columns)} ~ {formula}"
        responses = parse_formula(formula).responses
        response, *others = columns_in(*responses) or [""]
        if others or not response or len(responses) > 1:
            raise FormulaError(f"The left side of {quoted(formula)} must use one column, which stands for y.")
        if y is not None:
            columns[response] = column_or_1d(y, warn=True)
        elif response not in columns:
            raise DataError("This formula requires y to be passed, but the target y is None.")
        weights = None if sample_weight is None else unused_name("sample_weight", columns)
        if weights:
            columns[weights] = checked_weights(sample_weight, len(columns[response]))
        passed_on = ("penalty", "bounds", "se", "missing", "auto", "conformal", "loss")
        model = fit(columns, formula, weights=weights, **{name: getattr(self, name) for name in passed_on})
        design = model._fit.design
        if design.formula.responses[0].label != response and not inverse_of(design):
            raise FormulaError(
                f"The left side of {quoted(formula)} cannot be undone, so predictions would not be in the "
                "units of y. Transform y beforehand, or use TransformedTargetRegressor."
            )
        estimates = list(model.estimates.values())
        self.intercept_ = estimates.pop(0) if design.has_intercept_column else 0.0
        self.coef_ = np.array(estimates)
        self.model_: Model = model
        return self

    def predict(self, X: Any) -> Any:
        """Predict each row, reading columns by name. One that cannot be is NaN, with a warning."""
        check_is_fitted(self)
        table = self.model_.predict(self._columns(X, reset=False))
        column = "prediction_original" if "prediction_original" in table.columns else "prediction"
        return table[column].to_numpy(writable=True)
