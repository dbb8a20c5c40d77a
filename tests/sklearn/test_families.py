"""The Poisson and gamma estimators against scikit-learn's."""

import numpy as np
import pytest
from scipy import sparse
from sklearn import linear_model as theirs
from sklearn.exceptions import ConvergenceWarning

from ordinate import sklearn as ours

TIGHT = {"solver": "newton-cholesky", "tol": 1e-13}
NAMES = ["PoissonRegressor", "GammaRegressor"]


def problem(name, rows=120, columns=5):
    rng = np.random.default_rng(2)
    x = rng.normal(1, 1, (rows, columns)) * (rng.random((rows, columns)) < 0.6) * np.geomspace(1, 50, columns)
    mean = np.exp(0.5 + 0.5 * x[:, 0] - 0.01 * x[:, -1])
    y = rng.poisson(mean) if name == "PoissonRegressor" else rng.gamma(2, mean / 2)
    return x, y, rng.uniform(0, 4, rows).round(1)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    ("parameters", "shape"),
    [
        ({}, (120, 5)),
        ({"alpha": 0}, (120, 5)),
        ({"alpha": 0.02, "fit_intercept": False}, (120, 5)),
        ({}, (9, 30)),
    ],
)
def test_the_answers_are_scikit_learns(name, parameters, shape):
    x, y, w = problem(name, *shape)
    for matrix, weights in [(x, None), (sparse.csc_array(x), w)]:
        found = getattr(ours, name)(**parameters).fit(matrix, y, weights)
        expected = getattr(theirs, name)(**parameters, **TIGHT).fit(matrix, y, weights)
        assert found.coef_ == pytest.approx(expected.coef_, abs=1e-8)
        assert found.intercept_ == pytest.approx(expected.intercept_, abs=1e-8)
        assert found.predict(matrix) == pytest.approx(expected.predict(matrix), rel=1e-7)
        assert found.score(matrix, y, weights) == pytest.approx(expected.score(matrix, y, weights), abs=1e-8)
    assert found.model_.predict(x) == pytest.approx(found.predict(x), rel=1e-12)


def test_separated_rows_are_predicted_to_be_zero():
    dummies, y = np.repeat(np.eye(3), 3, axis=0), [0, 0, 0, 2, 1, 3, 3, 6, 6]
    with pytest.warns(ConvergenceWarning, match="predicted exactly"):
        fitted = ours.PoissonRegressor(alpha=0).fit(dummies, y)
    assert fitted.predict(np.eye(3)) == pytest.approx([0, 2, 5], abs=1e-6)


@pytest.mark.parametrize(("name", "value"), [("PoissonRegressor", -1), ("GammaRegressor", 0)])
def test_a_response_out_of_range_is_named(name, value):
    with pytest.raises(ValueError, match=f"row 1.* is {value}, but"):
        getattr(ours, name)().fit([[1.0], [2], [3]], [1, value, 2])
