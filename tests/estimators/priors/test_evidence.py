"""A prior for each term, against the same Gaussian model written out over all the rows."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from helpers import errors, estimates
from scipy.optimize import minimize

import ordinate as od
from ordinate.estimators.priors.equations import Equations
from ordinate.estimators.priors.estimator import evidence_of
from ordinate.solvers.exact import Factored


def table(n=240, seed=0):
    rng = np.random.default_rng(seed)
    a, b, hour = rng.gamma(3, 1, n), rng.uniform(10, 20, n), rng.uniform(0, 24, n)
    g, shop = rng.choice(list("pqr"), n), rng.integers(0, 6, n)
    x = 1e6 + rng.normal(size=n)
    y = x - 1e6 + np.sin(a) * (b - 15) / 3 + (g == "p") * a / 2 + np.cos(hour / 12 * np.pi) + shop
    columns = {"a": a, "b": b, "hour": hour, "g": g, "shop": shop, "x": x, "w": rng.integers(1, 4, n)}
    return pl.DataFrame({"y": y + rng.normal(0, 0.3, n), **columns})


DATA = table()


def hats(model, name, x, period=None):
    """By interpolating each unit vector."""
    (knots,) = (state for call, state in model._fit.design.state.items() if call.startswith(name))
    return np.column_stack([np.interp(x, knots, unit, period=period) for unit in np.eye(len(knots))])


def crossed(fast, slow):
    return np.einsum("ij,ik->ijk", slow, fast).reshape(len(fast), -1)


def dummies(column):
    return DATA[column].to_dummies().to_numpy().astype(float)


def written_out(model, term):
    """The penalised columns."""
    if term.startswith("smooth(hour"):
        return hats(model, "smooth(hour", DATA["hour"], 24)
    other = dummies("g") if "g" in term else hats(model, "side(b", DATA["b"])
    return crossed(hats(model, "side(a", DATA["a"]), other)


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize(
    ("term", "bar"),
    [("smooth(hour, period=24)", ""), ("smooth(a, g, df=6)", " | shop"), ("smooth(a, b, 5)", "")],
)
def test_the_fit_is_the_posterior_at_the_greatest_evidence(term, bar, weights):
    model = od.fit(DATA, f"y ~ {term} + x{bar}", weights=weights)
    z, y, w = written_out(model, term), DATA["y"].to_numpy(), DATA[weights or "w"].to_numpy() ** bool(weights)
    free = np.column_stack([DATA["x"] - 1e6, dummies("shop") if bar else np.ones(len(y))])
    evidence = evidence_of(model._fit.moments, model._fit.layout, 0)
    (prior,) = evidence.priors
    free = np.column_stack([free, z @ prior.lines])
    spare = len(y) - free.shape[1]
    parts = [(z @ prior.root * shape) @ (z @ prior.root).T for shape in prior.shapes]

    def solved(variances):
        inverse = np.linalg.inv(np.diag(1 / w) + np.tensordot(variances, parts, 1))
        information = free.T @ inverse @ free
        beta = np.linalg.solve(information, free.T @ inverse @ y)
        rest = y - free @ beta
        noise = rest @ inverse @ rest / spare
        log_dets = np.linalg.slogdet(information)[1] - np.linalg.slogdet(inverse)[1]
        log_evidence = -(spare * (1 + np.log(2 * np.pi * noise)) + log_dets) / 2
        error = np.sqrt(noise * np.linalg.inv(information)[0, 0])
        return log_evidence, beta[0], error, noise**0.5, y - inverse @ rest / w

    variances, converged = evidence.settled()
    better = minimize(lambda logs: -solved(np.exp(logs))[0], np.log(variances), options={"maxiter": 2})
    assert converged and -better.fun < solved(variances)[0] + 1e-5
    *expected, fitted = solved(variances / model.details["ridge"])
    error = model.sigma * np.linalg.norm(model._fit.solution.triangle.inverse()[-1])  # without the doubt
    found = model.details["log_evidence"], model.estimates["x"], error, model.sigma
    assert found == pytest.approx(expected, rel=1e-7)
    assert model.predict(DATA)["prediction"].to_numpy() == pytest.approx(fitted, abs=1e-6)


@pytest.mark.parametrize("formula", ["y ~ x + smooth(a) + smooth(a, b, 5)", "y ~ smooth(a, g) + x | shop"])
@pytest.mark.parametrize("auto", [False, True])
def test_the_path_agrees_with_the_fit_and_its_leverages(formula, auto):
    model = od.fit(DATA, formula, weights="w", auto=auto)
    point = model.path.filter(ridge=model.details["ridge"]).row(0, named=True)
    assert [point[name] for name in model.estimates] == pytest.approx(estimates(model), rel=1e-6, abs=1e-8)
    rows, w = model.influence(DATA), DATA["w"]
    assert point["df"] == pytest.approx(model.df_model) == rows["leverage"].sum()
    assert point["rss"] == pytest.approx((w * rows["residual"] ** 2).sum())
    left_out = np.sqrt(np.average((rows["residual"] / (1 - rows["leverage"])) ** 2, weights=w))
    assert left_out == pytest.approx(model.details["loo_rmse"]) == point["loo_rmse"]
    assert point["loo_rmse"] == model.path["loo_rmse"].min() if auto else point["ridge"] == 1


def test_each_smooth_gets_its_own_strength():
    rng = np.random.default_rng(1)
    data = {name: rng.uniform(0, 1, 1500) for name in ("wavy", "idle")}
    data["y"] = np.sin(9 * data["wavy"]) + rng.normal(0, 0.1, 1500)
    wavy, idle = od.fit(data, "y ~ smooth(wavy) + smooth(idle)")._fit.solution.shrinkage.df
    assert wavy > 6 and idle < 2


def test_a_cycle_joins_up_and_has_no_range():
    model = od.fit(DATA, "y ~ x + smooth(hour, period=24) + smooth(a, b) | shop")
    rows = DATA[[0] * 5].with_columns(hour=np.array([0, 24 - 1e-9, 48, -12, 12]))
    predicted = model.predict(rows)
    *midnights, before, noon = predicted["prediction"]
    assert midnights == pytest.approx([midnights[0]] * 3) and before == pytest.approx(noon)
    assert midnights[0] - noon == pytest.approx(2, abs=0.25) and predicted["note"].is_null().all()


def test_pairs_are_named_and_a_number_in_second_place_is_df():
    model = od.fit(DATA, "y ~ smooth(a, b, df=c(4, 5)) + smooth(g, C(shop)) + smooth(hour, 6)")
    terms = ["smooth(a, b, df=c(4, 5))", "smooth(g, C(shop))", "smooth(hour, 6)"]
    assert sorted(model.importance()["term"]) == terms and all(term in str(model) for term in terms)
    assert len(model.estimates) == 1 + 20 + 18 + 6
    assert {"smooth(a, b, df=c(4, 5))[4, 5]", "smooth(g, C(shop))[q, 3]"} < model.estimates.keys()
    parts = model.explain(DATA)
    assert parts.select(pl.sum_horizontal("baseline", *terms)).to_series().to_numpy() == pytest.approx(
        model.predict(DATA)["prediction"].to_numpy(), abs=1e-10
    )


def test_an_unseen_level_in_a_pair_gets_the_average_curve():
    model = od.fit(DATA, "y ~ x + smooth(a, g)")
    with pytest.warns(od.OrdinateWarning, match="unseen level of g, given the average"):
        rows = model.predict(DATA[[0] * 4].with_columns(g=pl.Series(list("pqrz"))), interval="confidence")
    widths = rows["upper"] - rows["lower"]
    assert rows["prediction"][3] == pytest.approx(rows["prediction"][:3].mean()) and widths.arg_max() == 3


FORMULA = "y ~ x + smooth(a, b, 5) + smooth(hour, period=24):g"


def test_frequency_weights_are_repeated_rows_and_groups_are_fits_of_their_own():
    model = od.fit(DATA, FORMULA, frequency_weights="w")
    repeated = od.fit(DATA[np.repeat(np.arange(len(DATA)), DATA["w"])], FORMULA)
    assert estimates(model) == pytest.approx(estimates(repeated), rel=1e-5, abs=1e-7)
    assert errors(model) == pytest.approx(errors(repeated), rel=1e-5)
    groups = od.fit(DATA, "y ~ x + smooth(a, b, 5)", by="g", se="HC1")
    alone = od.fit(DATA.filter(g="q"), "y ~ x + smooth(a, b, 5)", like=groups, se="HC1")
    assert errors(groups["q"]) == pytest.approx(errors(alone), rel=1e-6)


def test_parts_that_can_stand_in_for_each_other_still_settle():
    fit = od.fit(DATA, "y ~ x + smooth(a, b, 5)", by="g")["q"]._fit
    evidence = evidence_of(fit.moments, fit.layout, 0)
    variances, converged = evidence.settled()
    found = evidence.round(variances, 0.0)
    assert converged and found.sizes == pytest.approx(found.determined, abs=1e-6)


@pytest.fixture(scope="module")
def wide():
    fit = od.fit(DATA, "y ~ x + g + smooth(a) + smooth(b) + smooth(a, b, 12)", auto=True)._fit
    return fit, evidence_of(fit.moments, fit.layout, 0)


def test_few_free_columns_are_taken_out_as_in_the_whole_matrix(wide):
    fit = wide[0]
    penalised = fit.layout.terms > 1
    free = Equations.of(fit.moments, fit.layout.keys, 0, penalised, False).free
    whole = Factored.of(free.problem)
    assert len(penalised) > 128 and free.steps.kept.sum() < free.problem.size <= 16  # some are aliased
    assert (free.steps.kept == whole.steps.kept).all()
    for name in "factor", "slopes", "residual":
        found, wanted = getattr(free.steps, name), getattr(whole.steps, name)
        assert np.abs((found - wanted).hi).max() <= 1e-24 * np.abs(wanted.hi).max()


@pytest.mark.parametrize(("factor", "is_single"), [(1, True), (1e9, False)])
def test_a_rough_round_is_in_singles_only_where_they_keep_some_digits(wide, factor, is_single):
    evidence = wide[1]
    variances = evidence.start() * factor
    full, rough = evidence.round(variances), replace(evidence, is_rough=True).round(variances)
    assert (rough.noise != full.noise) == is_single and rough.noise == pytest.approx(full.noise, rel=1e-4)
    assert evidence.gains(rough) == pytest.approx(evidence.gains(full), rel=1e-3, abs=1e-2)


def test_save_load_and_update(tmp_path):
    first = od.fit(DATA[:150], FORMULA)
    first.save(tmp_path / "m.json")
    loaded = od.load(tmp_path / "m.json")
    assert str(loaded) == str(first) and loaded.path.equals(first.path)
    updated, whole = od.update(loaded, DATA[150:]), od.fit(DATA, FORMULA, like=first)
    point = whole.path.filter(ridge=first.details["ridge"]).row(0, named=True)
    assert estimates(updated) == pytest.approx([point[name] for name in whole.estimates], rel=1e-5, abs=1e-7)


def test_a_descent_reaches_the_same_smooth():
    formula = "y ~ b + smooth(a) + smooth(hour)"
    exact, descended = (od.fit(DATA, formula, solver=solver) for solver in ("exact", "gd"))
    assert estimates(descended) == pytest.approx(estimates(exact), rel=1e-6, abs=1e-8)


@pytest.mark.parametrize(
    "options", [{"penalty": od.Lasso(1.0)}, {"bounds": {"x": (0, 0.5)}}, {"solver": "gd"}]
)
def test_a_pair_takes_other_estimators(options):
    plain, paired = (od.fit(DATA, f"y ~ x + a + b{more}", **options) for more in ("", " + smooth(a, b, 5)"))
    assert paired.r_squared > plain.r_squared + 0.02


@pytest.mark.parametrize("y", [np.full(240, 3.0), 2 * DATA["a"].to_numpy()])
def test_a_response_without_noise(y):
    model = od.fit(DATA.with_columns(y=y).drop("w"), "y ~ .", auto=True)
    assert model.predict(DATA)["prediction"].to_numpy() == pytest.approx(y, abs=1e-5)


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("smooth(a, a)", "different columns"),
        ("smooth(a, b, 5, 5)", "numbers or categories"),
        ("smooth(a, poly(b, 2))", "numbers or categories"),
        ("smooth(a, b, period=24)", "period for each side"),
        ("smooth(a, b, df=2)", "4 or more"),
        ("smooth(a, period=-1)", "positive number"),
        ("side(a)", "no function"),
    ],
)
def test_bad_smooths_are_refused(term, message):
    with pytest.raises(od.FormulaError, match=message):
        od.fit(DATA, f"y ~ {term}")


def test_a_part_with_no_variance_does_not_spoil_the_other():
    hour = np.arange(504) % 24
    data = {
        "hour": hour,
        "y": 5 * ((hour == 6) & (np.arange(504) // 24 % 7 == 2)) + np.sin(np.arange(504)) / 9,
    }
    model = od.fit(data, "y ~ smooth(hour, period=24)")
    assert model.sigma_ml == pytest.approx(model.score(data).rmse, rel=1e-7)
