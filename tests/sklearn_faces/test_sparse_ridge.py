"""Sparse ridge, whose coefficients come before its model."""

import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn import linear_model as theirs
from sklearn.preprocessing import OneHotEncoder

import ordinate as od
from ordinate.sklearn import Ridge


def problem(targets=()):
    """Dummies that add up to the intercept, beside a year."""
    rng = np.random.default_rng(0)
    dummies = OneHotEncoder().fit_transform(rng.integers(0, [480, 40, 2], (1500, 3)))
    x = sparse.hstack([dummies, rng.normal(1970, 30, (1500, 1))], format="csr")
    y = x @ rng.standard_normal((x.shape[1], *targets)) + rng.standard_normal((1500, *targets))
    return x, y, rng.integers(0, 4, 1500).astype(float)


def assert_close(found, expected):
    assert found.coef_ == pytest.approx(expected.coef_, abs=1e-9)
    assert found.intercept_ == pytest.approx(expected.intercept_, abs=1e-8)


@pytest.mark.parametrize(("alpha", "intercept", "targets"), [(1, True, ()), ([3, 20], False, (2,))])
def test_coefficients_are_those_of_a_direct_solve(alpha, intercept, targets):
    x, y, w = problem(targets)
    found = Ridge(alpha, fit_intercept=intercept).fit(x, y, w)
    expected = theirs.Ridge(np.array(alpha, ndmin=1), fit_intercept=intercept, solver="svd")
    assert_close(found, expected.fit(x.toarray(), y, w))
    assert found.predict(x) == pytest.approx(expected.predict(x), abs=1e-8)
    assert found.solver_ == "sparse_cg" and "model_" not in vars(found)


def test_the_model_is_that_of_the_rows_and_parameters_at_the_time_of_the_fit():
    x, y, w = problem()
    found, expected = Ridge().fit(x, y, w), Ridge().fit(x.toarray(), y, w)
    x.data[:], y[:], w[:] = 1, 2, 3
    found = pickle.loads(pickle.dumps(found.set_params(alpha=9, fit_intercept=False)))  # noqa: S301
    assert found.model_.estimates == pytest.approx(expected.model_.estimates, abs=1e-11)
    assert found.model_.std_errors == pytest.approx(expected.model_.std_errors, rel=1e-9)
    assert "_put_off_" not in vars(found)


def test_partial_fit_follows_and_fit_starts_afresh():
    x, y, _ = problem()
    found = Ridge().fit(x[:1200], y[:1200])
    assert found.solver_ == "sparse_cg"
    assert_close(found.partial_fit(x[1200:], y[1200:]), theirs.Ridge(solver="svd").fit(x.toarray(), y))
    assert found.fit(x, y).fit(x[:50, :3], y[:50]).partial_fit(x[:5, :3], y[:5]).model_.n == 55
    assert not hasattr(Ridge(), "model_")


def test_what_is_in_doubt_goes_to_the_exact_solver():
    x, y, w = problem()
    assert Ridge(1e-11).fit(x, y).solver_ == "cholesky"
    w[7] = -1
    with pytest.raises(od.DataError, match="row 7"):
        Ridge().fit(x, y, w)
