"""Ordinary lines of scikit-learn, run with each library's import."""

import inspect

import numpy as np
import pytest
import sklearn
from scipy import sparse
from sklearn import linear_model as theirs
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import mean_pinball_loss
from sklearn.model_selection import GridSearchCV, GroupKFold, TimeSeriesSplit, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import ordinate as od
from ordinate import sklearn as ours

TIGHT = {"tol": 1e-13, "max_iter": 100_000}


def problem(rows=60, columns=5, targets=()):
    rng = np.random.default_rng(1)
    x = rng.normal(1, 1, (rows, columns)) * (rng.random((rows, columns)) < 0.7)
    y = 3 + x[:, :3] @ rng.normal(size=(3, *targets)) + rng.standard_t(3, size=(rows, *targets))
    return x, y, rng.uniform(0.2, 4, rows)


def assert_same(found, expected, *names, tolerance=1e-8):
    for name in ("coef_", "intercept_", *names):
        a, b = getattr(found, name), getattr(expected, name)
        assert np.shape(a) == np.shape(b), name
        np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance, err_msg=name)


def both(name, *data, **parameters):
    return [getattr(library, name)(**parameters).fit(*data) for library in (ours, theirs)]


@pytest.mark.parametrize("name", sorted(set(ours.__all__) - {"FormulaRegressor"}))
def test_scikit_learns_defaults_are_taken_and_its_attributes_are_there(name):
    x, y, _ = problem()
    y = np.abs(y)  # as the families need
    expected = getattr(theirs, name)().fit(x, y)
    given = {
        key: value for key, value in expected.get_params().items() if value not in ("warn", "deprecated")
    }
    found = getattr(ours, name)(**given).fit(x, y)
    assert given.items() <= found.get_params().items()
    assert {each for each in dir(expected) if each[0] != "_" and not hasattr(found, each)} <= {
        "loss_functions"
    }
    assert list(inspect.signature(found.fit).parameters) == list(inspect.signature(expected.fit).parameters)


@pytest.mark.parametrize(
    ("name", "steering"),
    [
        ("LinearRegression", {"n_jobs": -2, "tol": 0.1}),
        ("Ridge", {"random_state": 42, "solver": "sag", "max_iter": 1, "tol": 1}),
        ("Lasso", {"max_iter": 1, "selection": "random", "precompute": True, "warm_start": True}),
        ("ElasticNet", {"tol": 1, "random_state": np.random.RandomState(0)}),
        ("RidgeCV", {"gcv_mode": "eigen"}),
        ("LassoCV", {"max_iter": 1, "n_jobs": -1, "verbose": 2, "n_alphas": 100}),
        ("HuberRegressor", {"max_iter": 1, "tol": 1, "warm_start": True}),
        ("QuantileRegressor", {"solver": "highs-ipm", "solver_options": {"presolve": False}}),
    ],
)
def test_steering_changes_nothing(name, steering):
    x, y, _ = problem()
    assert_same(getattr(ours, name)(**steering).fit(x, y), getattr(ours, name)().fit(x, y), tolerance=0)


@pytest.mark.parametrize("shape", [(60, 5), (20, 600)])
def test_an_alpha_for_each_target(shape):
    x, y, w = problem(*shape, (2,))
    found, expected = both("Ridge", x, y, w, alpha=np.array([0.5, 30]))
    assert_same(found, expected)
    assert list(found.n_iter_) == [1, 1] and found.solver_ == ("cholesky" if shape[1] == 5 else "svd")
    chunked = ours.Ridge([0.5, 30]).partial_fit(x[:9], y[:9], w[:9]).partial_fit(x[9:], y[9:], w[9:])
    assert_same(chunked, expected)


@pytest.mark.parametrize(("shape", "targets"), [((60, 5), ()), ((60, 5), (2,)), ((20, 600), ())])
@pytest.mark.parametrize("scoring", [None, "neg_mean_absolute_error"])
def test_leave_one_out_results_and_scoring(shape, targets, scoring):
    x, y, w = problem(*shape, targets)
    options = {"alphas": [10, 0.1, 300, 1], "scoring": scoring, "store_cv_results": True}
    for apart in {False, bool(targets)}:
        found, expected = both("RidgeCV", x, y, w, **options, alpha_per_target=apart)
        assert_same(found, expected, "alpha_", "best_score_", "cv_results_", tolerance=1e-7)


@pytest.mark.parametrize("shape", [(60, 5), (12, 30)])
def test_bayesian_scores(shape):
    found, expected = both("BayesianRidge", *problem(*shape), compute_score=True)
    # scikit-learn's last score mixes the coefficients of two rounds.
    assert found.scores_[:-1] == pytest.approx(expected.scores_[:-1], rel=1e-10)
    assert found.scores_[-1] >= found.scores_[-2] - 1e-9


def test_sgd_starts_where_it_is_told_and_counts_its_steps():
    x, y, w = problem()
    plain = {"learning_rate": "constant", "eta0": 0.005, "penalty": None, "shuffle": False, "average": False}
    found, expected = (
        each.SGDRegressor(**plain, max_iter=2, tol=None).fit(x, y, np.arange(5.0), np.array([2.0]), w)
        for each in (ours, theirs)
    )
    assert_same(found, expected, "t_")
    assert_same(found.partial_fit(x[:9], y[:9]), expected.partial_fit(x[:9], y[:9]), "t_")
    assert found.sparsify().predict(x) == pytest.approx(expected.predict(x))
    assert sparse.issparse(found.coef_)
    assert_same(found.densify(), expected)
    with pytest.warns(ConvergenceWarning):
        ours.SGDRegressor(max_iter=1, tol=1e-12, early_stopping=True, average=10, eta0=0.1).fit(x, y)


@pytest.mark.parametrize("l1_ratio", [0.4, 1])
def test_the_path_and_its_gaps(l1_ratio):
    x, y, _ = problem()
    alphas = np.geomspace(3, 0.01, 7)
    found, expected = (
        e.ElasticNet.path(x, y, l1_ratio=l1_ratio, alphas=alphas, **TIGHT) for e in (ours, theirs)
    )
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_allclose(a, b, atol=1e-8)
    fitted = ours.ElasticNet(0.1, l1_ratio=l1_ratio).fit(x, y, check_input=False)
    assert 0 <= fitted.dual_gap_ < 1e-12 and fitted.n_iter_ > 1


@pytest.mark.parametrize(
    ("name", "shape", "form", "parameters"),
    [
        ("LassoCV", (60, 5), np.asarray, {}),
        ("LassoCV", (60, 5), sparse.csr_array, {"alphas": 9, "eps": 0.01, "fit_intercept": False}),
        (
            "LassoCV",
            (60, 5),
            np.asarray,
            {"alphas": [0.01, 1, 0.1], "cv": TimeSeriesSplit(3), "positive": True},
        ),
        ("ElasticNetCV", (60, 5), np.asarray, {"alphas": 12, "l1_ratio": [0.1, 0.9, 1], "cv": 3}),
        ("ElasticNetCV", (24, 520), np.asarray, {"alphas": 4, "eps": 0.2, "cv": 3}),
    ],
)
@pytest.mark.parametrize("weighted", [False, True])
def test_folds_choose_as_scikit_learn_does(name, shape, form, parameters, weighted):
    x, y, w = problem(*shape)
    w = w if weighted else None
    found = getattr(ours, name)(**parameters).fit(form(x), y, w)
    expected = getattr(theirs, name)(**parameters, **TIGHT).fit(x, y, w)
    assert_same(found, expected, "alpha_", "alphas_", "mse_path_", *({"l1_ratio_"} & set(vars(expected))))


def huber_gradient(fitted, x, y, w):
    """Of the objective in scikit-learn's manual, by the intercept, the coefficients and the scale."""
    z = np.clip((y - fitted.predict(x)) / fitted.scale_, -fitted.epsilon, fitted.epsilon)
    by_coef = 2 * fitted.alpha * fitted.coef_ - 2 * (w * z) @ x
    return np.r_[-2 * w @ z * fitted.fit_intercept, by_coef, w @ (1 - z**2)]


@pytest.mark.parametrize(
    "parameters", [{}, {"alpha": 9, "epsilon": 1.1}, {"alpha": 0, "fit_intercept": False}]
)
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_huber_reaches_scikit_learns_optimum(parameters, form):
    x, y, w = problem()
    found = ours.HuberRegressor(**parameters).fit(form(x), y, w)
    assert np.abs(huber_gradient(found, x, y, w)).max() < 1e-9
    # L-BFGS stops when its loss changes by 2e-9, whatever tol is, and that leaves about four digits.
    assert_same(found, theirs.HuberRegressor(**parameters, **TIGHT).fit(x, y, w), "scale_", tolerance=5e-4)
    assert (found.outliers_ == (np.abs(y - found.predict(x)) > found.epsilon * found.scale_)).all()


@pytest.mark.parametrize("seed", range(6))
def test_huber_converges_on_awkward_columns_and_wild_rows(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(200, 3))
    y, units = x.sum(axis=1) + rng.standard_cauchy(200), np.array([1e-4, 1, 1e5])
    y[0] = 1e12
    plain = ours.HuberRegressor(alpha=0).fit(x, y)
    assert np.abs(huber_gradient(plain, x, y, np.ones(200))).max() < 1e-8
    awkward = np.c_[(x + 1e3) * units, np.ones(200)]
    assert ours.HuberRegressor(alpha=0).fit(awkward, y).coef_[:3] * units == pytest.approx(plain.coef_)


def test_huber_with_a_scale_of_zero():
    x, y, _ = problem()
    least_absolute = theirs.QuantileRegressor(alpha=0).fit(x, y)
    assert_same(ours.HuberRegressor(epsilon=1, alpha=0).fit(x, y), least_absolute, tolerance=1e-7)
    fitted = ours.HuberRegressor().fit(x, x.sum(axis=1) + 50 * (np.arange(60) < 4))
    assert fitted.coef_ == pytest.approx(np.ones(5)) and fitted.outliers_.sum() == 4
    assert "scale is zero" in str(fitted.model_.notes)


@pytest.mark.parametrize("shape", [(60, 5), (15, 40)])
@pytest.mark.parametrize(
    "parameters",
    [{"alpha": 0.03}, {"alpha": 0.01, "quantile": 0.9, "fit_intercept": False}, {"quantile": 0.2}],
)
def test_quantiles_are_scikit_learns(shape, parameters):
    x, y, w = problem(*shape)
    found, expected = both("QuantileRegressor", sparse.csc_array(x), y, w, **parameters)
    assert_same(found, expected)
    assert ((found.coef_ == 0) == (np.abs(expected.coef_) < 1e-12)).all()
    loss = mean_pinball_loss(y, expected.predict(x), sample_weight=w, alpha=found.quantile)
    assert found.model_.details["pinball_loss"] == pytest.approx(loss, abs=1e-10)


@pytest.mark.parametrize("name", ["LassoCV", "ElasticNetCV", "HuberRegressor", "QuantileRegressor"])
def test_the_model_predicts_prints_and_saves(name, tmp_path):
    x, y, w = problem()
    fitted = getattr(ours, name)().fit(x, y, w)
    fitted.model_.save(tmp_path / "model.json")
    loaded = od.load(tmp_path / "model.json")
    assert loaded.predict(x) == pytest.approx(fitted.predict(x))
    assert "no standard" in " ".join(str(loaded).split())


def test_a_formula_passes_its_loss_on():
    x, y, _ = problem()
    found = ours.FormulaRegressor(loss=od.Quantile(0.8)).fit(x, y)
    assert_same(found, theirs.QuantileRegressor(quantile=0.8, alpha=0).fit(x, y))


def test_metadata_are_routed():
    x, y, w = problem()
    groups = np.arange(60) % 7

    def run(library):
        scaler = StandardScaler().set_fit_request(sample_weight=True)
        lasso = (
            library.Lasso(**TIGHT).set_fit_request(sample_weight="mass").set_score_request(sample_weight=True)
        )
        search = GridSearchCV(make_pipeline(scaler, lasso), {"lasso__alpha": [0.01, 0.3]}, cv=GroupKFold(2))
        scores = [
            *search.fit(x, y, sample_weight=w, mass=1 / w, groups=groups).cv_results_["mean_test_score"]
        ]
        for tuned in (
            library.LassoCV(alphas=5, cv=GroupKFold(2), **TIGHT),
            library.RidgeCV(cv=GroupKFold(2)),
        ):
            tuned.set_fit_request(sample_weight=True).set_score_request(sample_weight=False)
            params = {"sample_weight": w, "groups": groups}
            found = cross_validate(
                tuned, x, y, params=params, cv=2, return_estimator=True, error_score="raise"
            )
            first = found["estimator"][0]
            scores += [
                *found["test_score"],
                np.sum(getattr(first, "mse_path_", 0)),
                getattr(first, "best_score_", 0),
            ]
        return [*scores, library.RidgeCV().fit(x, y, w).best_score_]

    with sklearn.config_context(enable_metadata_routing=True):
        assert run(ours) == pytest.approx(run(theirs), rel=1e-8)
    with pytest.raises(od.OptionError, match="enable_metadata_routing"):
        ours.LassoCV(cv=GroupKFold(2)).fit(x, y, groups=groups)


PLAIN_DESCENT = {"learning_rate": "constant", "average": False, "shuffle": False}


@pytest.mark.parametrize("history", ["none", "set", "changed in place"])
@pytest.mark.parametrize("method", ["partial_fit", "fit"])
def test_a_descent_goes_on_from_coefficients_that_were_set(history, method):
    x, y, _ = problem()

    def after(library):
        fitted = library.SGDRegressor(**PLAIN_DESCENT, penalty=None, warm_start=True, max_iter=1, tol=None)
        if history != "none":
            fitted.partial_fit(x, y)
        if history == "changed in place":
            fitted.coef_ += 10
        else:
            fitted.coef_, fitted.intercept_ = np.arange(10.0, 15), np.array([-3.0])
        return getattr(fitted, method)(x[:9], y[:9])

    assert_same(after(ours), after(theirs))


def test_an_averaged_descent_forgets_its_mean_only_if_coefficients_were_changed():
    x, y, _ = problem()
    left, copied, moved = (
        ours.SGDRegressor(random_state=0).partial_fit(x, y).partial_fit(x, y) for _ in "abc"
    )
    copied.coef_, moved.coef_ = copied.coef_.copy(), np.full(5, 100.0)
    assert np.array_equal(left.partial_fit(x, y).coef_, copied.partial_fit(x, y).coef_)
    assert moved.partial_fit(x[:1], y[:1]).coef_ == pytest.approx(np.full(5, 100), rel=0.05)
    moved.coef_ = np.ones(4)
    with pytest.raises(od.OptionError, match="coef_ needs finite numbers, 5 in all"):
        moved.partial_fit(x, y)


@pytest.mark.parametrize("name", ["LinearRegression", "Lasso", "RidgeCV", "BayesianRidge", "SGDRegressor"])
def test_predict_uses_coefficients_that_were_set(name):
    x, y, _ = problem()
    for estimator in (getattr(ours, name)(), getattr(ours, name)().fit(x, y)):
        estimator.coef_, estimator.intercept_ = np.arange(5.0), 2.0
        assert estimator.predict(x) == pytest.approx(x @ np.arange(5) + 2)
