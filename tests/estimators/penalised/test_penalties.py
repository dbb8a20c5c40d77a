"""Ridge, lasso, least norm and the posterior, against scikit-learn, brute force and high precision."""

import mpmath
import numpy as np
import pytest
from helpers import AMES, errors, estimates, run
from scipy import stats
from sklearn import linear_model

import ordinate as od


def problem(count=80, width=6, seed=0):
    rng = np.random.default_rng(seed)
    x = (rng.normal(size=(count, width)) + rng.normal(size=(count, 1)) + 3) * 10 ** rng.uniform(-1, 1, width)
    return x, x[:, :3] @ (1 / x[:, :3].std(axis=0)) + rng.normal(size=count), rng.uniform(0.5, 2, count)


def deviations(x, w):
    return np.sqrt(np.average((x - np.average(x, axis=0, weights=w)) ** 2, axis=0, weights=w))


SHAPES = pytest.mark.parametrize("shape", [(80, 6), (30, 50), (40, 700)], ids=["tall", "singular", "wide"])


@SHAPES
@pytest.mark.parametrize("standardize", [False, True])
def test_ridge_matches_scikit_learn(shape, standardize):
    x, y, w = problem(*shape)
    scales = deviations(x, w) if standardize else 1
    peer = linear_model.Ridge(3.0, solver="svd").fit(x / scales, y, sample_weight=w)
    model = od.fit_arrays(x, y, weights=w, penalty=od.Ridge(3.0, standardize=standardize))
    assert estimates(model) == pytest.approx([peer.intercept_, *(peer.coef_ / scales)], rel=1e-8)
    design = np.column_stack([np.ones(len(y)), x])
    inverse = np.linalg.inv(
        design.T * w @ design + 3.0 * np.diag(np.append(0, np.ones(shape[1]) * scales**2))
    )
    assert model.df_model == pytest.approx(np.trace(design @ inverse @ design.T * w), rel=1e-7)
    assert errors(model) == pytest.approx(model.sigma * np.sqrt(np.diag(inverse)), rel=1e-6)
    assert model.coefficients["p_value"].is_null().all() and "Posterior SD" in str(model)


@SHAPES
@pytest.mark.parametrize("ridge", [0.0, 4.0])
def test_lasso_matches_scikit_learn_and_meets_the_kkt_conditions(shape, ridge, kernel):
    (x, y, w), strength = problem(*shape), 12.0
    scales, alpha = deviations(x, w), (strength / 2 + ridge) / w.sum()
    peer = linear_model.ElasticNet(
        alpha, l1_ratio=strength / 2 / w.sum() / alpha, tol=1e-14, max_iter=10**6
    ).fit(x / scales, y, sample_weight=w)
    model = od.fit_arrays(x, y, weights=w, penalty=od.Lasso(strength, ridge=ridge))
    theta = estimates(model)
    assert model.converged and theta == pytest.approx(
        [peer.intercept_, *(peer.coef_ / scales)], rel=1e-6, abs=1e-10
    )
    u = theta[1:] * scales
    pull = 2 * (w * (y - theta[0] - x @ theta[1:])) @ (x / scales) - 2 * ridge * u
    assert pull[u != 0] == pytest.approx(strength * np.sign(u[u != 0]), rel=1e-9)
    assert (np.abs(pull[u == 0]) <= strength).all() and (ridge or model.df_model == 1 + np.count_nonzero(u))


@SHAPES
def test_least_norm_matches_scikit_learn(shape):
    x, y, _ = problem(*shape)
    x[:, -1] = x[:, 0] * 2
    peer = linear_model.LinearRegression(tol=1e-12).fit(x, y)
    assert estimates(od.fit_arrays(x, y, penalty=od.MinNorm())) == pytest.approx(
        [peer.intercept_, *peer.coef_], rel=1e-8, abs=1e-12
    )


@pytest.mark.parametrize("penalty", [od.Ridge(), od.Lasso(20.0), od.MinNorm()])
def test_twenty_thousand_columns_need_no_square_matrix(penalty):
    import tracemalloc

    rng = np.random.default_rng(0)
    x = rng.normal(size=(50, 20_000))
    tracemalloc.start()
    model = od.fit_arrays(x, 5 * x[:, 0] + rng.normal(size=50), penalty=penalty)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.abs(estimates(model)[1:]).argmax() == 0 and peak < 20_000**2 * 8 / 10


@SHAPES
def test_leave_one_out_equals_refits(shape):
    x, y, w = problem(*shape)
    model, z = od.fit_arrays(x, y, weights=w, penalty=od.Ridge([0.1, 3, 100])), x / deviations(x, w)
    for strength, found in model.path.select("ridge", "loo_rmse").rows():
        others = [np.arange(len(y)) != i for i in range(len(y))]
        misses = [
            linear_model.Ridge(strength).fit(z[k], y[k], w[k]).predict(z[~k])[0] - y[~k][0] for k in others
        ]
        assert found == pytest.approx(np.sqrt(np.average(np.square(misses), weights=w)), rel=1e-8)
    assert model.details["ridge"] == model.path.sort("loo_rmse")["ridge"][0]


def test_lasso_folds_equal_refits():
    from ordinate.scan.partitions import Shuffled
    from ordinate.tables.arrays import ArrayBatch

    x, y, _ = problem()
    model, z = od.fit_arrays(x, y, penalty=od.Lasso([1, 10, 50], folds=4)), x / x.std(axis=0)
    fold = Shuffled(tuple(range(4)), 1)(ArrayBatch(x, None, None))
    for strength, found in model.path.select("lasso", "cv_rmse").rows():
        peer = linear_model.Lasso(strength / 2 / len(y), tol=1e-12)
        misses = [peer.fit(z[fold != k], y[fold != k]).predict(z[fold == k]) - y[fold == k] for k in range(4)]
        assert found == pytest.approx(np.sqrt(np.mean(np.square(misses))), rel=1e-5)


@pytest.mark.parametrize("kind", [od.Ridge, od.Lasso])
def test_a_path_holds_the_fit_at_each_penalty(kind):
    x, y, _ = problem()
    path = od.fit_arrays(x, y, penalty=kind(1.0)).path
    for row in (path.row(10), path.row(60)):
        assert row[3:] == pytest.approx(
            estimates(od.fit_arrays(x, y, penalty=kind(row[0]))), rel=1e-4, abs=1e-9
        )


def test_a_choice_at_the_edge_is_noted():
    x, y, _ = problem()
    assert "edge of the range" in " ".join(od.fit_arrays(x, y, penalty=od.Ridge([1e4, 1e5])).notes)
    assert "edge of the range" not in " ".join(od.fit_arrays(x, y, penalty=od.Ridge()).notes)


def test_levels_and_booleans_are_penalised_as_they_are():
    rng = np.random.default_rng(0)
    table = {
        "y": rng.normal(size=40),
        "x": 100 * rng.normal(size=40),
        "b": rng.random(40) < 0.3,
        "g": rng.choice(list("pqr"), 40),
    }
    levels = np.column_stack([table["g"] == level for level in "pqr"])
    crossed = levels * table["x"][:, None]
    scales = np.concatenate([[table["x"].std()], np.ones(4), crossed.std(axis=0)])
    peer = linear_model.Ridge(2.0).fit(
        np.column_stack([table["x"], table["b"], levels, crossed]) / scales, table["y"]
    )
    model = od.fit(table, "y ~ x + b + g + x:g", penalty=od.Ridge(2.0))
    assert estimates(model) == pytest.approx([peer.intercept_, *(peer.coef_ / scales)], rel=1e-8)


@pytest.mark.parametrize(("shape", "scale"), [(0, 0), (2, 3)])
def test_posterior_and_evidence_in_high_precision(shape, scale):
    """The flat intercept is the limit of a very wide Gaussian one; y is then multivariate t."""
    x, y, w = problem(14, 3)
    model = od.fit_arrays(
        x, y, weights=w, penalty=od.Bayes(2.0, standardize=False, noise_shape=shape, noise_scale=scale)
    )
    with mpmath.workdps(80):
        design, target, wide = (
            mpmath.matrix(np.column_stack([np.ones(14), x])),
            mpmath.matrix(y),
            mpmath.mpf(10) ** 30,
        )
        prior = mpmath.diag([wide, 0.5, 0.5, 0.5])
        marginal = design * prior * design.T + mpmath.diag([1 / mpmath.mpf(each) for each in w])
        gain = prior * design.T * marginal**-1
        half, df = (target.T * marginal**-1 * target)[0] / 2 + scale, 13 + 2 * shape
        variances = (prior - gain * design * prior) * 2 * half / df
        evidence = (
            mpmath.loggamma(df / 2)
            - df / 2 * mpmath.log(half)
            - 6.5 * mpmath.log(2 * mpmath.pi)
            - mpmath.log(mpmath.det(marginal) / wide) / 2
        )
        evidence += shape * mpmath.log(scale) - mpmath.loggamma(shape) if shape else 0
        mean, scales = (
            np.array(gain * target, dtype=float),
            np.sqrt([float(variances[j, j]) for j in range(4)]),
        )
    assert estimates(model) == pytest.approx(mean.reshape(-1), rel=1e-13)
    assert model.coefficients["conf_high"].to_list() == pytest.approx(
        stats.t.ppf(0.975, df, mean.reshape(-1), scales), rel=1e-11
    )
    assert model.details["log_evidence"] == pytest.approx(float(evidence), rel=1e-12)


def test_the_chosen_prior_has_the_greatest_evidence_and_draws_follow_the_posterior():
    x, y, _ = problem()
    model = od.fit_arrays(x, y, penalty=od.Bayes())
    for factor in (0.99, 1.01):
        assert (
            od.fit_arrays(x, y, penalty=od.Bayes(factor * model.details["ridge"])).details["log_evidence"]
            < model.details["log_evidence"]
        )
    draws = model.sample(40_000, seed=1)
    assert draws.equals(model.sample(40_000, seed=1))
    assert draws["x1"].quantile(0.975) == pytest.approx(
        model.coefficients["conf_high"][1], abs=0.05 * errors(model)[1]
    )


@pytest.mark.parametrize(
    "penalty", [None, od.Ridge(4.0, standardize=False), od.Bayes(4.0, standardize=False)]
)
def test_intervals_cover(penalty):
    rng, hits = np.random.default_rng(0), []
    for _ in range(500):
        x, theta = rng.normal(size=(30, 4)), rng.normal(size=4) / 2
        y = 1 + x @ theta + rng.normal(size=30)
        model = od.fit_arrays(x[:20], y[:20], penalty=penalty)
        table, new = model.coefficients[1:], model.distribution(x[20:]).cdf(y[20:])
        hits.append(
            [
                np.mean((table["conf_low"].to_numpy() < theta) & (theta < table["conf_high"].to_numpy())),
                np.mean(np.abs(new - 0.5) < 0.475),
            ]
        )
    assert np.mean(hits, axis=0) == pytest.approx(0.95, abs=0.015)  # three standard errors


def test_the_predictive_distribution_matches_statsmodels():
    import statsmodels.api as sm

    x, y, _ = problem()
    peer = sm.OLS(y, sm.add_constant(x)).fit().get_prediction(sm.add_constant(x)[:5])
    expected, found = stats.t(73, peer.predicted_mean, peer.se_obs), od.fit_arrays(x, y).distribution(x[:5])
    assert found.mean == pytest.approx(expected.mean()) and found.std == pytest.approx(expected.std())
    assert found.quantile([0.1, 0.9])[:, 1] == pytest.approx(expected.ppf(0.9))
    assert found.log_density(y[:5]) == pytest.approx(expected.logpdf(y[:5]))


@pytest.mark.parametrize(
    "flags",
    [
        "--ridge auto",
        "--lasso auto",
        "--lasso 5 --ridge 2",
        "--lasso auto --ridge auto",
        "--bayes",
        "--min-norm",
        "--solver gd",
        "--solver sgd",
    ],
)
def test_every_method_saves_shows_and_predicts(flags, tmp_path):
    saved = tmp_path / "m.json"
    fitted = run(
        "fit", AMES, "log(Sale_Price) ~ Gr_Liv_Area + Year_Built + Bldg_Type", *flags.split(), "--save", saved
    )
    assert fitted.code == 0 and fitted.out == run("show", saved).out
    assert max(map(len, fitted.out.splitlines())) <= 80
    assert run("score", saved, AMES, "--json").json()["r_squared"] == pytest.approx(
        run("show", saved, "--json").json()["r_squared"]
    )


def test_a_distribution_refuses_what_it_cannot_rate():
    rows = {"x": [1.0, 2, 3, 4], "y": [2.0, 4, 6, 8], "noisy": [2.0, 5, 6, 9]}
    with pytest.raises(od.DataError, match="2 values for 4 rows"):
        od.fit(rows, "noisy ~ x").distribution(rows).cdf([1, 2])
    with pytest.raises(od.OptionError, match="perfect"):
        od.fit(rows, "y ~ x").distribution(rows).log_density(2.0)


def test_the_lasso_leaves_no_rounding_dust_on_the_twin_of_a_column():
    for seed in range(10):
        x, z, noise = np.random.default_rng(seed).normal(size=(3, 50))
        data = {"z": z + x, "flag": x > 0, "twin": np.where(x > 0, "a", "b"), "y": 2 * x + z + noise}
        sizes = np.abs(list(od.fit(data, "y ~ .", penalty=od.Lasso(5)).estimates.values()))
        assert not ((sizes > 0) & (sizes < 1e-15)).any()
