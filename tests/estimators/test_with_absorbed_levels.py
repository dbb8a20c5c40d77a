"""Each estimator with an absorbed category, against dummies that no penalty touches, or demeaned columns."""

import numpy as np
import polars as pl
import pytest
from helpers import errors, estimates
from panels import demeaned, dummies, panel, reloaded, ridge
from scipy import optimize, special, stats
from sklearn import linear_model

import ordinate as od
from ordinate.scan.partitions import Shuffled
from ordinate.tables.arrays import ArrayBatch

DATA = panel()
X, Y, D = DATA.select("a", "b", "c").to_numpy(), DATA["y"].to_numpy(), dummies(DATA["shop"])
FORMULA = "y ~ a + b + c | shop"
weighted = pytest.mark.parametrize("weights", [None, "w"])


def within(weights):
    w = np.ones(len(Y)) if weights is None else DATA[weights].to_numpy()
    x = demeaned(X, DATA["shop"], w)
    return x, demeaned(Y, DATA["shop"], w), w, np.sqrt(w @ x**2 / w.sum())


@weighted
def test_ridge_equals_dummies_without_a_penalty(weights, tmp_path):
    *_, w, spreads = within(weights)
    full = np.hstack([X, D])
    theta, inverse, leverage = ridge(full, Y, w, np.append(40 * spreads**2, np.zeros(12)))
    df = len(Y) - leverage.sum()
    sigma = np.sqrt(w @ (Y - full @ theta) ** 2 / df)
    model = reloaded(od.fit(DATA, FORMULA, penalty=od.Ridge(40), weights=weights), tmp_path)
    assert estimates(model) == pytest.approx(theta[:3], rel=1e-9)
    assert errors(model) == pytest.approx(sigma * np.sqrt(inverse.diagonal()[:3]), rel=1e-9)
    assert (model.df_resid, model.sigma) == pytest.approx((df, sigma), rel=1e-9)
    upper = full @ theta + stats.t.ppf(0.975, df) * sigma * np.sqrt(leverage / w)
    assert model.predict(DATA, interval="confidence")["upper"].to_numpy() == pytest.approx(upper, rel=1e-9)


@weighted
def test_tuning_equals_refits_that_each_lack_a_row(weights):
    *_, w, spreads = within(weights)
    full, expected = np.hstack([X, D]), []
    for strength in (300.0, 10.0, 0.1):
        penalty = np.append(strength * spreads**2, np.zeros(12))
        misses = [Y[i] - full[i] @ ridge(full, Y, w * (np.arange(300) != i), penalty)[0] for i in range(300)]
        expected.append(np.sqrt(w @ np.square(misses) / w.sum()))
    model = od.fit(DATA, FORMULA, penalty=od.Ridge([0.1, 10, 300]), weights=weights)
    assert model.path["loo_rmse"].to_list() == pytest.approx(expected, rel=1e-8)
    assert model.path.filter(pl.col("ridge") == model.details["ridge"])["df"][0] == pytest.approx(
        model.df_model
    )


def test_a_level_of_one_row_has_no_say_in_tuning():
    lone = DATA.head(40).with_columns(shop=pl.int_range(40).cast(str))
    tuned = [
        od.fit(data, FORMULA, penalty=od.Ridge([5.0, 500.0], standardize=False))
        for data in (DATA, DATA.vstack(lone))
    ]
    assert tuned[1].details == pytest.approx(tuned[0].details)


@weighted
def test_the_lasso_equals_scikit_learn_on_demeaned_columns(weights):
    x, y, w, spreads = within(weights)
    peer = linear_model.Lasso(700 / (2 * w.sum()), fit_intercept=False, tol=1e-14).fit(x / spreads, y, w)
    model = od.fit(DATA, FORMULA, penalty=od.Lasso(700), weights=weights)
    assert estimates(model) == pytest.approx(peer.coef_ / spreads, rel=1e-8)
    assert model.df_model == 12 + np.count_nonzero(peer.coef_) < 15


def test_the_lassos_folds_predict_with_the_training_effects():
    spreads, squares = within(None)[3], 0
    folds = Shuffled((0, 1, 2), 1)(ArrayBatch(X, None, None))
    for train in (folds != k for k in range(3)):
        x, y = (demeaned(values[train], DATA["shop"].filter(train), np.ones(200)) for values in (X, Y))
        theta = (
            linear_model.Lasso(60 / 600, fit_intercept=False, tol=1e-14).fit(x / spreads, y).coef_ / spreads
        )
        effects = np.linalg.lstsq(D[train], (Y - X @ theta)[train])[0]
        squares += ((Y - X @ theta - D @ effects)[~train] ** 2).sum()
    model = od.fit(DATA, FORMULA, penalty=od.Lasso([60.0], folds=3))
    assert model.path["cv_rmse"][0] == pytest.approx(np.sqrt(squares / 300), rel=1e-6)


@weighted
def test_bounds_equal_scipy_with_dummies(weights):
    root = np.sqrt(within(weights)[2])
    lower = np.append(np.zeros(3), np.full(12, -np.inf))
    peer = optimize.lsq_linear(np.hstack([X, D]) * root[:, None], Y * root, (lower, np.inf), method="bvls")
    model = od.fit(DATA, FORMULA, bounds="positive", weights=weights)
    assert estimates(model) == pytest.approx(peer.x[:3], rel=1e-8)
    assert model.predict(DATA)["prediction"].to_numpy() == pytest.approx(np.hstack([X, D]) @ peer.x)
    assert model.df_model == 13


@pytest.mark.parametrize("options", [{}, {"weights": "w"}, {"frequency_weights": "count"}, {"se": "HC1"}])
def test_a_smooth_equals_the_one_beside_dummies(options):
    model, peer = (od.fit(DATA, f"y ~ a + b + smooth(c) {shop}", **options) for shop in ("| shop", "+ shop"))
    at = list(peer.path["ridge"]).index(peer.details["ridge"])
    assert model.path["loo_rmse"][at] == pytest.approx(peer.details["loo_rmse"], rel=1e-8)
    assert (model.df_model, model.sigma) == pytest.approx((peer.df_model, peer.sigma), rel=1e-8)
    assert model.std_errors["a"] == pytest.approx(peer.std_errors["a"], rel=1e-8)
    assert model.predict(DATA)["prediction"].to_numpy() == pytest.approx(
        peer.predict(DATA)["prediction"].to_numpy()
    )


def test_the_evidence_integrates_the_levels_out():
    """A flat prior of density one on each level is the limit of a very wide Gaussian."""
    x, spreads, wide = X - X.mean(axis=0), within(None)[3], 1e7
    shape = np.eye(300) + (x / spreads) @ (x / spreads).T / 5 + wide * D @ D.T
    squares = Y @ np.linalg.solve(shape, Y)
    log_det = np.linalg.slogdet(shape)[1] - 12 * np.log(wide)
    expected = special.gammaln(144) - 144 * np.log(np.pi * squares) - log_det / 2
    model = od.fit(DATA, FORMULA, penalty=od.Bayes(5))
    assert model.details["log_evidence"] == pytest.approx(expected, abs=0.01)
    assert model.sigma == pytest.approx(np.sqrt(squares / 288), rel=1e-4)


@pytest.mark.parametrize("options", [{"solver": "gd"}, {"penalty": od.MinNorm()}])
def test_other_ways_to_least_squares(options):
    expected = np.linalg.lstsq(np.hstack([X, D]), Y)[0][:3]
    assert estimates(od.fit(DATA, FORMULA, **options)) == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize(
    "options", [{"penalty": od.Ridge()}, {"penalty": od.Lasso(1)}, {"bounds": "positive"}]
)
def test_a_column_that_the_levels_explain_gets_no_effect_and_a_note(options):
    data = DATA.with_columns(size=pl.col("shop").str.slice(1).cast(float) * 0.37 + 100.1)
    model, without = (
        od.fit(data, "y ~ size + a + c | shop", **options),
        od.fit(data, "y ~ a + c | shop", **options),
    )
    assert estimates(model) == pytest.approx([0, *estimates(without)], rel=1e-8, abs=0)
    assert any("size" in note for note in model.notes)


@pytest.mark.parametrize(
    "options", [{"penalty": od.Ridge(9)}, {"penalty": od.Lasso(90)}, {"bounds": "positive"}]
)
def test_update_equals_one_fit(options, tmp_path):
    first = reloaded(od.fit(DATA[:100], FORMULA, **options), tmp_path)
    assert od.update(first, DATA[100:]).estimates == pytest.approx(od.fit(DATA, FORMULA, **options).estimates)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"weights": "w"},
        {"cluster": "firm"},
        {"penalty": od.Ridge()},
        {"penalty": od.Lasso(9)},
        {"bounds": "positive"},
    ],
)
def test_groups_equal_a_loop(options, tmp_path):
    models = reloaded(od.fit(od.Source(DATA, chunk_rows=70), FORMULA, by="region", **options), tmp_path)
    predicted = DATA.with_columns(models.predict(DATA)["prediction"])
    for (region,), rows in predicted.group_by("region"):
        alone = od.fit(rows, FORMULA, **options)
        assert models[region].estimates == pytest.approx(alone.estimates, rel=1e-9)
        assert models[region].std_errors == pytest.approx(alone.std_errors, rel=1e-9, nan_ok=True)
        assert models[region].df_resid == pytest.approx(alone.df_resid)
        assert rows["prediction"].to_numpy() == pytest.approx(alone.predict(rows)["prediction"].to_numpy())


def test_groups_with_levels_update_and_merge(tmp_path):
    whole = od.fit(DATA, FORMULA, by="region")
    first, second = (
        reloaded(od.fit(DATA[:90], FORMULA, by="region"), tmp_path),
        od.fit(DATA[90:], FORMULA, by="region"),
    )
    for joined in (od.update(first, DATA[90:]), od.merge(first, second)):
        assert joined.predict(DATA)["prediction"].to_numpy() == pytest.approx(
            whole.predict(DATA)["prediction"].to_numpy()
        )
        assert joined.coefficients["std_error"].to_list() == pytest.approx(
            whole.coefficients["std_error"].to_list()
        )


@pytest.mark.parametrize(
    "options", [{"penalty": od.Lasso(20)}, {"penalty": od.Ridge()}, {"bounds": "positive"}]
)
def test_conformal_intervals_cover(options):
    data = panel(4000, seed=3)
    new = data[1500:]
    found = od.fit(data[:1500], FORMULA, conformal=True, **options).predict(
        new, interval="conformal", level=0.9
    )
    assert 0.87 < new["y"].is_between(found["lower"], found["upper"]).mean() < 0.93
