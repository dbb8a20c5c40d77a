"""Ridge and smooth terms with robust errors, and with bounds."""

import numpy as np
import polars as pl
import pytest
from helpers import errors, estimates
from panels import dummies, panel, reloaded, ridge
from scipy import optimize, stats

import ordinate as od

DATA = panel()
X = DATA.select(pl.lit(1.0), "a", "b", "c").to_numpy()
Y, W = DATA["y"].to_numpy(), DATA["w"].to_numpy()
SCALES = np.sqrt(np.cov(X.T, aweights=W, ddof=0).diagonal()) * [0, 1, 1, 1]


@pytest.mark.parametrize("kind", ["HC0", "HC1", "HC2", "HC3", "HAC", "firm"])
def test_a_ridges_sandwich(kind, tmp_path):
    theta, inverse, leverage = ridge(X, Y, W, 30 * SCALES**2)
    scores, df = X * (W * (Y - X @ theta))[:, None], 300 - leverage.sum()
    scores /= (1 - leverage[:, None]) ** {"HC2": 0.5, "HC3": 1}.get(kind, 0)
    meat, options = scores.T @ scores * (300 / df if kind == "HC1" else 1), {"se": kind}
    if kind == "HAC":
        lagged = scores[1:].T @ scores[:-1]
        meat, options = meat + (lagged + lagged.T) / 2, {"lags": 1}
    if kind == "firm":
        sums = dummies(DATA["firm"]).T @ scores
        meat, options, df = sums.T @ sums * 25 / 24 * 299 / df, {"cluster": "firm"}, 24
    covariance = inverse @ meat @ inverse
    model = reloaded(od.fit(DATA, "y ~ a + b + c", penalty=od.Ridge(30), weights="w", **options), tmp_path)
    assert errors(model) == pytest.approx(np.sqrt(covariance.diagonal()), rel=1e-8)
    upper = X @ theta + stats.t.ppf(0.975, df) * np.sqrt(np.einsum("ij,jk,ik->i", X, covariance, X))
    assert model.predict(DATA, interval="confidence")["upper"].to_numpy() == pytest.approx(upper, rel=1e-9)
    assert model.coefficients["p_value"].is_null().all()
    assert "Posterior" not in str(model) and model.to_dict()["std_error_kind"] != "posterior"


@pytest.mark.parametrize(
    "options", [{"formula": "y ~ a + smooth(c)"}, {"formula": "y ~ a + c + shop", "auto": True}]
)
def test_robust_errors_change_only_the_errors(options):
    plain, robust = od.fit(DATA, **options), od.fit(DATA, cluster="firm", **options)
    assert robust.estimates == plain.estimates and robust.details == plain.details
    is_bend = plain._fit.layout.bends  # c is straight, so these are shrunk away and have their prior's errors
    assert np.isfinite(errors(robust)).all() and (errors(robust) != errors(plain))[~is_bend].all()


def test_robust_intervals_beside_a_smooth_cover_under_uneven_noise():
    covered = np.zeros(2)
    for seed in range(150):
        rng = np.random.default_rng(seed)
        x, t = rng.normal(size=200), rng.uniform(0, 6, 200)
        data = {"x": x, "t": t, "y": x + np.sin(t) + rng.normal(size=200) * x**2 / 3}
        fits = [od.fit(data, "y ~ x + smooth(t)", se=se).coefficients.row(1) for se in ("HC3", "classical")]
        covered += [low < 1 < high for *_, low, high in fits]
    assert covered[0] / 150 > 0.89 and covered[1] / 150 < 0.8


def bounded_ridge(strength, weights):
    x = np.vstack([X * np.sqrt(weights)[:, None], np.diag(np.sqrt(strength) * SCALES)])
    y = np.append(Y * np.sqrt(weights), np.zeros(4))
    return optimize.lsq_linear(x, y, ([-np.inf, -np.inf, 0.2, -np.inf], np.inf), method="bvls").x


def test_a_bounded_ridge_is_tuned_by_its_own_left_out_error():
    """Here the bound holds with any one row left out, so the formula is exact."""
    strengths = [200.0, 5.0, 0.1]
    misses = [
        [Y[i] - X[i] @ bounded_ridge(s, W * (np.arange(300) != i)) for i in range(300)] for s in strengths
    ]
    expected = np.sqrt(np.square(misses) @ W / W.sum())
    model = od.fit(DATA, "y ~ a + b + c", penalty=od.Ridge(strengths), bounds={"b": (0.2, None)}, weights="w")
    assert model.path["loo_rmse"].to_numpy() == pytest.approx(expected, rel=1e-6)
    best = strengths[expected.argmin()]
    assert estimates(model) == pytest.approx(bounded_ridge(best, W), rel=1e-8)
    assert model.df_model == pytest.approx(
        ridge(X[:, [0, 1, 3]], Y, W, best * SCALES[[0, 1, 3]] ** 2)[2].sum()
    )


@pytest.mark.parametrize(
    "options", [{"formula": "y ~ a + smooth(c)"}, {"formula": "y ~ a + c", "penalty": od.Ridge()}]
)
def test_bounds_that_are_not_reached_change_nothing(options):
    free, bounded = od.fit(DATA, **options), od.fit(DATA, bounds={"a": (-50, 50)}, **options)
    assert bounded.details == pytest.approx(free.details, rel=1e-6)
    assert bounded.estimates == pytest.approx(free.estimates, rel=1e-6)
    assert bounded.df_model == pytest.approx(free.df_model)


def test_a_positive_smooth_only_rises():
    model = od.fit(DATA, "y ~ a + smooth(c) | shop", bounds={"smooth(c)": (0, None)})
    line = {"a": [60.0] * 50, "shop": ["s1"] * 50, "c": np.linspace(0.1, 5.9, 50)}
    assert (np.diff(model.predict(line)["prediction"]) >= -1e-12).all()


def test_auto_leaves_a_bounded_column_straight():
    model = od.fit(DATA, "y ~ a + b + c", auto=True, bounds={"b": (0.5, None)})
    assert model.estimates["b"] == 0.5 and "smooth(a)[1]" in model.estimates


def test_a_wide_design_is_tuned_within_bounds():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(40, 600))
    y = x[:, :5].sum(axis=1) + rng.normal(size=40)
    model = od.fit_arrays(x, y, penalty=od.Ridge([1.0, 100.0]), bounds="positive")
    given = od.fit_arrays(x, y, penalty=od.Ridge(model.details["ridge"]), bounds="positive")
    assert model.estimates == given.estimates and estimates(model)[1:].min() == 0
