"""Fits of a sparse matrix, whose coefficients come before their model."""

import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn import linear_model as theirs
from sklearn.preprocessing import OneHotEncoder

import ordinate as od
from ordinate.sklearn import ElasticNet, Lasso, LinearRegression, Ridge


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
    assert "_deferred_" not in vars(found)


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


def dummies():
    """With a column that comes twice, an empty one and a constant."""
    x, y, w = problem()
    x = sparse.hstack([x[:, :-1], x[:, :1], np.zeros((1500, 1)), np.ones((1500, 1))], format="csr")
    return x, y, w


def scattered():
    rng = np.random.default_rng(1)
    x = sparse.random_array((2000, 600), density=0.01, format="csr", rng=rng)
    return x, x @ rng.standard_normal(600) + rng.standard_normal(2000) + 5, rng.integers(0, 4, 2000) * 1.0


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("rows", [dummies, scattered])
def test_least_squares_has_the_least_norm(rows, intercept):
    x, y, w = rows()
    found = LinearRegression(fit_intercept=intercept).fit(x, y, w)
    assert "model_" not in vars(found)
    expected = theirs.LinearRegression(fit_intercept=intercept).fit(x.toarray(), y, w)
    assert_close(found, expected)
    assert found.rank_ == expected.rank_ and found.singular_ == pytest.approx(expected.singular_, abs=1e-9)
    assert list(found.model_.estimates.values())[intercept:] == pytest.approx(found.coef_, abs=1e-9)


@pytest.mark.parametrize("gap", [1e-4, 1e-7, 1e-10])
def test_nearly_dependent_columns_go_to_the_exact_solver(gap):
    x, y, _ = scattered()
    x = sparse.hstack([x, x[:, :1] + gap * x[:, 1:2].power(2)], format="csr")
    found = LinearRegression().fit(x, y)
    assert "model_" in vars(found) and found.rank_ == 601


@pytest.mark.parametrize("options", [{}, {"positive": True}, {"fit_intercept": False}])
@pytest.mark.parametrize("kind", [Lasso, ElasticNet])
def test_the_lasso_is_at_its_optimum(kind, options):
    x, y, w = scattered()
    found = kind(1e-3, **options).fit(x, y, w)
    assert "model_" not in vars(found) and found.n_iter_ > 1 and 0 <= found.dual_gap_ < 1e-11
    expected = getattr(theirs, kind.__name__)(1e-3, tol=1e-14, **options).fit(x.toarray(), y, w)
    assert_close(found, expected)
    assert ((found.coef_ == 0) == (expected.coef_ == 0)).all()
    assert list(found.model_.estimates.values())[-600:] == pytest.approx(found.coef_, abs=1e-10)


def test_a_pickle_holds_moments_in_place_of_the_rows():
    x, y, _ = scattered()
    fitted = Lasso(1e-3).fit(x[:1500], y[:1500])
    pickled = pickle.dumps(fitted)
    assert y[:4].tobytes() not in pickled and x.data[:4].tobytes() not in pickled
    found = pickle.loads(pickled).partial_fit(x[1500:], y[1500:])  # noqa: S301
    assert_close(found, theirs.Lasso(1e-3, tol=1e-14).fit(x.toarray(), y))
    assert found.model_.n == 2000 and "model_" not in vars(fitted)
