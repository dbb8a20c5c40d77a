"""The estimators against scikit-learn's own checks and its own answers."""

import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from helpers import AMES
from scipy import sparse
from sklearn import linear_model as theirs
from sklearn.base import clone
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

import ordinate as od
from ordinate import sklearn as ours

EXEMPTIONS = {
    "SGDRegressor": dict.fromkeys(
        ["check_sample_weight_equivalence_on_dense_data", "check_sample_weight_equivalence_on_sparse_data"],
        "One step of double weight is not two steps. scikit-learn exempts its own SGDRegressor too.",
    )
}
TIGHT = {"tol": 1e-14, "max_iter": 100_000}
CASES = [
    ("LinearRegression", {}, {}),
    ("LinearRegression", {"positive": True}, {}),
    ("Ridge", {"alpha": 7.0}, {"solver": "svd"}),
    ("Lasso", {"alpha": 0.2}, TIGHT),
    ("Lasso", {"alpha": 0.05, "positive": True}, TIGHT),
    ("ElasticNet", {"alpha": 0.3, "l1_ratio": 0.3}, TIGHT),
    ("BayesianRidge", {}, {}),
]
EXACT = [getattr(ours, name)(**parameters) for name, parameters, _ in CASES]


def problem(rows=80, columns=6, targets=()):
    rng = np.random.default_rng(0)
    x = rng.normal(1, 1, (rows, columns)) * (rng.random((rows, columns)) < 0.6)
    y = 3 + x @ rng.normal(size=(columns, *targets)) + rng.normal(size=(rows, *targets))
    return x, y, rng.uniform(0.2, 4, rows)


def assert_same(found, expected, *names, tolerance=1e-9):
    for name in ("coef_", "intercept_", *names):
        a, b = getattr(found, name), getattr(expected, name)
        assert np.shape(a) == np.shape(b), name
        np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance, err_msg=name)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ours.__all__)
def test_check_estimator(name, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")  # or one check is skipped
    exempt = EXEMPTIONS.get(name, {})
    short_grid = {"alphas": 4} if name in ("LassoCV", "ElasticNetCV") else {}  # the checks fit some 100 times
    results = check_estimator(getattr(ours, name)(**short_grid), expected_failed_checks=exempt)
    assert {result["check_name"] for result in results if result["status"] != "passed"} == set(exempt)


@pytest.mark.parametrize("name", sorted(set(ours.__all__) - {"FormulaRegressor"}))
def test_feature_names_are_checked_and_reach_the_model(name):
    check_dataframe_column_names_consistency(name, getattr(ours, name)())
    x, y, _ = problem(columns=2)
    fitted = getattr(ours, name)().fit(pd.DataFrame(x, columns=["floor area", "y"]), np.abs(y))
    assert list(fitted.model_.estimates) == ["Intercept", "floor area", "y"]


@pytest.mark.parametrize(("name", "parameters", "tight"), CASES)
@pytest.mark.parametrize("form", [np.asarray, sparse.csc_matrix])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weighted", [True, False])
def test_same_answers_as_scikit_learn(name, parameters, tight, form, intercept, weighted):
    x, y, w = problem()
    w, parameters = w if weighted else None, parameters | {"fit_intercept": intercept}
    expected = getattr(theirs, name)(**parameters, **tight).fit(x, y, w)
    found = getattr(ours, name)(**parameters).fit(form(x), y, w)
    assert_same(found, expected)
    assert found.predict(form(x)) == pytest.approx(expected.predict(x), abs=1e-8)


@pytest.mark.parametrize(("name", "parameters", "tight"), CASES[:-1])
def test_several_targets_and_one_column_have_scikit_learns_shapes(name, parameters, tight):
    x, y, _ = problem(targets=(3,))
    ahead, behind = getattr(ours, name)(**parameters), getattr(theirs, name)(**parameters, **tight)
    assert_same(ahead.fit(x, y), behind.fit(x, y))
    assert list(ahead.model_) == ["y1", "y2", "y3"]
    assert ahead.fit(x, y[:, :1]).predict(x).shape == behind.fit(x, y[:, :1]).predict(x).shape


@pytest.mark.parametrize("estimator", [ours.BayesianRidge(), ours.SGDRegressor(random_state=0)])
def test_targets_fitted_apart(estimator):
    x, y, _ = problem(targets=(2,))
    together = clone(estimator).fit(x, y)
    for i in range(2):
        assert together.predict(x)[:, i] == pytest.approx(clone(estimator).fit(x, y[:, i]).predict(x))


@pytest.mark.parametrize(("rows", "columns"), [(80, 6), (10, 30), (20, 700)])
def test_least_norm_on_singular_designs(rows, columns):
    x, y, w = problem(rows, columns)
    x = np.c_[x, x[:, 0] - 2 * x[:, 1], np.full(rows, 5.0), np.zeros(rows)]
    expected = theirs.LinearRegression().fit(x, y, w)
    assert_same(ours.LinearRegression().fit(x, y, w), expected, "rank_")
    assert_same(ours.LinearRegression().partial_fit(x, y, w), expected, "rank_", "singular_")
    assert_same(ours.Ridge(alpha=0).fit(x, y, w), expected)


def test_least_norm_splits_an_effect_between_columns_of_very_different_units():
    x, y, _ = problem(columns=1)
    slope, ratio = np.polyfit(x[:, 0], y, 1)[0], 2.0**40
    found = ours.LinearRegression().fit(x * [1, ratio], y).coef_
    assert found == pytest.approx(slope * np.array([1, ratio]) / (1 + ratio**2), rel=1e-6, abs=0)


def test_the_model_has_the_errors_of_weighted_least_squares():
    x, y, w = problem()
    model, expected = ours.LinearRegression().fit(x, y, w).model_, sm.WLS(y, sm.add_constant(x), w).fit()
    assert list(model.std_errors.values()) == pytest.approx(expected.bse, rel=1e-10)
    lower = expected.get_prediction(sm.add_constant(x)).conf_int()[:, 0]
    assert model.predict(x, interval="confidence")["lower"].to_numpy() == pytest.approx(lower, rel=1e-9)


@pytest.mark.parametrize(("rows", "columns"), [(80, 6), (15, 40)])
def test_bayesian_attributes_and_deviations(rows, columns):
    x, y, w = problem(rows, columns)
    priors = {"alpha_1": 2.0, "alpha_2": 3.0, "lambda_1": 0.5, "lambda_2": 4.0, "lambda_init": 9.0}
    found, expected = (each.BayesianRidge(**priors).fit(x, y, w) for each in (ours, theirs))
    assert_same(found, expected, "alpha_", "lambda_", "sigma_", "n_iter_", "X_offset_")
    variances = ((x - expected.X_offset_) @ expected.sigma_ * (x - expected.X_offset_)).sum(axis=1)
    deviations = found.predict(sparse.csr_array(x), return_std=True)[1]
    assert deviations == pytest.approx(np.sqrt(variances + 1 / expected.alpha_), rel=1e-9)
    with pytest.warns(od.ConvergenceWarning, match="max_iter"):
        ours.BayesianRidge(max_iter=1).fit(x, y)


@pytest.mark.parametrize("targets", [(), (3,)])
@pytest.mark.parametrize("shape", [(40, 12), (20, 600)])
@pytest.mark.parametrize("parameters", [{}, {"alpha_per_target": True}, {"fit_intercept": False}, {"cv": 3}])
def test_ridge_cv_chooses_as_scikit_learn_does(parameters, shape, targets):
    x, y, w = problem(*shape, targets)
    alphas = np.geomspace(0.01, 1000, 3 if "cv" in parameters else 16)
    found, expected = (each.RidgeCV(alphas, **parameters).fit(x, y, w) for each in (ours, theirs))
    assert_same(found, expected, "alpha_", "best_score_", tolerance=1e-7)


@pytest.mark.parametrize("estimator", EXACT, ids=repr)
@pytest.mark.parametrize("targets", [(), (2,)])
def test_partial_fit_is_exact(estimator, targets):
    x, y, w = problem(targets=targets)
    w[:30], w[40:45] = 1, 0
    chunked = clone(estimator).fit(x[:1], y[:1]).partial_fit(sparse.csr_array(x[1:30]), y[1:30])
    chunked = pickle.loads(pickle.dumps(chunked))  # noqa: S301
    for part in (slice(30, 40), slice(40, 45), slice(45, 80)):
        chunked.partial_fit(x[part], y[part], w[part])
    assert_same(chunked, clone(estimator).fit(x, y, w), tolerance=1e-11)


def test_partial_fit_keeps_moments_of_a_wide_first_chunk():
    x, y, _ = problem(60, 520)
    chunked = ours.Lasso(0.5).partial_fit(x[:5], y[:5]).partial_fit(x[5:], y[5:])
    assert_same(chunked, theirs.Lasso(0.5, **TIGHT).fit(x, y))
    with pytest.raises(od.OptionError, match="kept no moments"):
        ours.Ridge().fit(x[:5], y[:5]).partial_fit(x[5:], y[5:])


@pytest.mark.parametrize("estimator", [ours.Ridge(), ours.SGDRegressor(random_state=0)])
def test_a_refused_chunk_changes_nothing(estimator):
    x, y, w = problem()
    first, second = (clone(estimator).partial_fit(x, y) for _ in range(2))
    for bad in ((x, np.c_[y, y]), (x, y, -w)):
        with pytest.raises(od.OrdinateError):
            first.partial_fit(*bad)
    assert_same(first.partial_fit(x, y), second.partial_fit(x, y), tolerance=0)


def test_constant_sgd_is_scikit_learns_rule():
    x, y, w = problem()
    plain = {"learning_rate": "constant", "eta0": 0.005, "penalty": None, "shuffle": False, "average": False}
    found, expected = (
        each.SGDRegressor(**plain, max_iter=3, tol=None).fit(x, y, sample_weight=w) for each in (ours, theirs)
    )
    assert_same(found, expected, "n_iter_")
    assert_same(found.partial_fit(x[:9], y[:9]), expected.partial_fit(x[:9], y[:9]))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_sgd_reaches_the_ridge_optimum_on_unscaled_columns(form):
    x, y, _ = problem(600)
    x *= np.geomspace(1, 1e4, 6)
    fitted, best = ours.SGDRegressor(alpha=0.1, random_state=0).fit(form(x), y), theirs.Ridge(60).fit(x, y)
    found, least = (((y - e.predict(x)) ** 2).sum() + 60 * e.coef_ @ e.coef_ for e in (fitted, best))
    assert found <= least * (1 + 1.01e-3)  # the default tol
    with pytest.warns(od.ConvergenceWarning, match="max_iter"):
        ours.SGDRegressor(max_iter=1, tol=1e-12).fit(form(x), y)
    assert fitted.set_params(warm_start=True, tol=0.1).fit(form(x), y).n_iter_ == 1


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("rows", "size"), [(400, 1), (4000, 50)])
def test_sgd_learns_from_one_pass_of_chunks(form, rows, size):
    x, y, _ = problem(rows, 3)
    x *= [1, 100, 1e4]
    fitted = ours.SGDRegressor(random_state=0)
    for start in range(0, rows, size):
        fitted.partial_fit(form(x[start : start + size]), y[start : start + size])
    found, least = (((y - e.predict(x)) ** 2).sum() for e in (fitted, theirs.LinearRegression().fit(x, y)))
    assert found <= least * (1 + 25 / rows)  # an efficient estimate from half the rows would cost 4 / rows
    assert list(fitted.model_.estimates.values()) == [*fitted.intercept_, *fitted.coef_]


@pytest.mark.parametrize(
    ("name", "parameters", "tight"),
    [
        ("LinearRegression", {}, {"tol": 1e-14}),
        ("Ridge", {}, {"tol": 1e-14}),
        ("Lasso", {"alpha": 0.002}, {"tol": 1e-11}),
    ],
)
@pytest.mark.parametrize("intercept", [True, False])
def test_a_wide_sparse_matrix_stays_sparse(name, parameters, tight, intercept):
    rng = np.random.default_rng(0)
    x = sparse.random_array((2000, 6000), density=1e-3, format="csr", rng=rng)
    y, w = (
        2 * intercept + x[:, :30] @ rng.normal(0, 9, 30) + rng.normal(0, 0.1, 2000),
        rng.uniform(1, 2, 2000),
    )
    parameters = parameters | {"fit_intercept": intercept}
    tracemalloc.start()
    try:
        found, peak = getattr(ours, name)(**parameters).fit(x, y, w), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert "rows" in repr(found.model_) and found.model_.converged
    assert peak < 2 * 2000 * 6000  # a quarter of a dense copy
    assert_same(found, getattr(theirs, name)(**parameters, **tight).fit(x, y, w), tolerance=1e-7)


def test_sparse_one_hot_pipeline_on_ames_reaches_least_squares():
    x = pd.read_csv(AMES)
    y, text = x.pop("Sale_Price"), ["Neighborhood", "Bldg_Type", "Overall_Cond", "Central_Air"]
    encoder = ColumnTransformer(
        [("levels", OneHotEncoder(), text)], remainder="passthrough", sparse_threshold=1
    )
    pipeline = make_pipeline(encoder, ours.LinearRegression()).fit(x, y)
    design = encoder.transform(x)
    assert sparse.issparse(design)
    dense = StandardScaler().fit_transform(design.toarray())
    least = y - y.mean() - dense @ np.linalg.lstsq(dense, y - y.mean(), rcond=1e-10)[0]
    assert ((y - pipeline.predict(x)) ** 2).sum() == pytest.approx((least**2).sum(), rel=1e-12)


@pytest.mark.filterwarnings("ignore:.*outside the training range")
def test_every_estimator_in_a_pipeline_a_parallel_search_and_a_transformed_target():
    x, y, _ = problem()
    y, candidates = np.exp((y - y.min() + 1) / 4), [getattr(ours, name)() for name in ours.__all__]
    for candidate in candidates:
        candidate.set_params(**{"random_state": 0} if "random_state" in candidate.get_params() else {})
    wrapped = TransformedTargetRegressor(ours.Ridge(), func=np.log, inverse_func=np.exp)
    pipeline, grid = (
        make_pipeline(StandardScaler(), wrapped),
        {"transformedtargetregressor__regressor": candidates},
    )
    parallel, serial = (
        GridSearchCV(pipeline, grid, cv=2, n_jobs=n, error_score="raise").fit(x, y) for n in (2, 1)
    )
    scores = parallel.cv_results_["mean_test_score"]
    assert scores == pytest.approx(serial.cv_results_["mean_test_score"], rel=1e-12)
    expected = np.exp(theirs.LinearRegression().fit(x, np.log(y)).predict(x))
    assert wrapped.set_params(regressor=ours.LinearRegression()).fit(x, y).predict(x) == pytest.approx(
        expected
    )


@pytest.mark.parametrize("form", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_a_formula_takes_a_raw_frame_and_predicts_in_the_units_of_y(form):
    ames = pd.read_csv(AMES)
    x, y, w = form(ames.drop(columns="Sale_Price")), ames["Sale_Price"], 1 / ames["Lot_Area"]
    expected = np.exp(
        smf.wls("np.log(Sale_Price) ~ np.log(Gr_Liv_Area) + Bldg_Type", ames, weights=w).fit().predict()
    )
    estimator = ours.FormulaRegressor("log(Sale_Price) ~ log(Gr_Liv_Area) + Bldg_Type")
    assert estimator.fit(x, y, w).predict(x) == pytest.approx(expected, rel=1e-10)
    assert estimator.fit(form(ames), sample_weight=w).predict(x) == pytest.approx(expected, rel=1e-10)


@pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")
def test_a_formula_cross_validates_and_never_sees_its_target_or_weights():
    x, y, w = problem(columns=2)
    frame = pd.DataFrame(x, columns=["y", "sample_weight"], index=np.arange(80)[::-1])
    found = cross_val_predict(ours.FormulaRegressor("."), frame, y, params={"sample_weight": w})
    assert found == pytest.approx(
        cross_val_predict(theirs.LinearRegression(), x, y, params={"sample_weight": w})
    )
    with pytest.raises(od.FormulaError, match="cannot be undone"):
        ours.FormulaRegressor("abs(z) ~ .").fit(frame, y)


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("Ridge", {"solver": "sage"}),
        ("Ridge", {"alpha": -1}),
        ("Ridge", {"alpha": "auto"}),
        ("Ridge", {"alpha": [1, 2]}),
        ("Ridge", {"positive": "no"}),
        ("Ridge", {"random_state": "x"}),
        ("Ridge", {"normalize": True}),
        ("LinearRegression", {"n_jobs": 0}),
        ("Lasso", {"max_iter": 1.5}),
        ("Lasso", {"selection": "best"}),
        ("ElasticNet", {"l1_ratio": 2}),
        ("ElasticNetCV", {"l1_ratio": 0}),
        ("LassoCV", {"alphas": [1, -1]}),
        ("RidgeCV", {"store_cv_results": True, "cv": 3}),
        ("HuberRegressor", {"epsilon": 0.5}),
        ("SGDRegressor", {"loss": "huber"}),
        ("SGDRegressor", {"penalty": "l1"}),
        ("SGDRegressor", {"learning_rate": "pa1"}),
    ],
)
def test_what_is_not_honoured_is_refused(name, parameters):
    with pytest.raises(od.OptionError, match=next(iter(parameters))):
        getattr(ours, name)(**parameters).fit(*problem()[:2])


def test_the_core_does_not_load_scikit_learn():
    code = "import sys, ordinate; ordinate.fit_arrays([1, 2], [1, 3]); sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize("name", ["LassoCV", "ElasticNetCV", "RidgeCV"])
def test_a_negative_weight_is_named_by_its_row_in_the_whole_table_and_not_in_a_fold(name):
    x, weights = np.random.default_rng(0).normal(size=(100, 3)), np.ones(100)
    weights[45] = -1
    with pytest.raises(od.DataError, match=r"row 45 \(from 0\): the weight weights is -1"):
        getattr(ours, name)(cv=5).fit(x, x.sum(axis=1), sample_weight=weights)
