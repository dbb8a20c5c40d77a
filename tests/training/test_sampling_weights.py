"""Sampling weights, against R's `survey` and `sandwich`, and against a known population."""

import json

import numpy as np
import polars as pl
import pytest
from helpers import ROOT, errors, estimates, run
from panels import reloaded

import ordinate as od

PATH = ROOT / "tests" / "r" / "survey.csv"
DATA, R = pl.read_csv(PATH), json.loads(PATH.with_suffix(".json").read_text())
N, W = len(DATA), DATA["w"].to_numpy()
UNEVEN = DATA.with_columns(w=W * np.where(np.arange(N) < 100, 1, 3))
FAMILIES = {"y": None, "count": "poisson", "yes": "binomial", "amount": "gamma"}


def fit(formula, data=DATA, **options):
    return od.fit(data, formula, sampling_weights="w", **options)


def drawn(n, seed):
    """Rows of the population y = 1 + x + N(0, 1), x ~ N(0, 1), with large errors and large x oversampled."""
    rng = np.random.default_rng(seed)
    x, noise = rng.normal(size=(2, 3 * n))
    chances = np.where(np.abs(noise) > 1, 0.9, 0.2) * np.where(x > 0, 1, 0.5)
    rows = pl.DataFrame({"x": x, "y": 1 + x + noise, "w": 1e4 / chances})
    return rows.filter(rng.random(3 * n) < chances)


@pytest.mark.parametrize("case", R["fits"], ids=lambda case: f"{case['response']}, {case['design']}")
def test_svyglm(case):
    """Its errors lack the factor (n − 1)/(n − p) of Stata's."""
    cluster = "unit" if case["design"] == "units" else None
    model = fit(f"{case['response']} ~ x + arm", family=FAMILIES[case["response"]], cluster=cluster)
    assert estimates(model) == pytest.approx(case["estimate"], rel=1e-6)
    assert errors(model) * np.sqrt((N - 4) / (N - 1)) == pytest.approx(case["std_error"], rel=1e-6)
    assert model.details.get("deviance", model.sigma**2 * (N - 4)) == pytest.approx(case["deviance"])
    assert np.isnan([model.log_lik, model.aic]).all() and "AIC" not in str(model)


def test_sandwich_from_a_table_arrays_and_the_command():
    model = fit("y ~ x + arm")
    assert errors(model) == pytest.approx(R["hc1"]) and model.r_squared == pytest.approx(R["r_squared"])
    assert errors(fit("y ~ x + arm", cluster="unit")) == pytest.approx(R["clustered"])
    x = np.column_stack([DATA["x"], DATA["arm"] == "b", DATA["arm"] == "c"])
    assert errors(od.fit_arrays(x, DATA["y"].to_numpy(), sampling_weights=W)) == pytest.approx(R["hc1"])
    printed = json.loads(run("fit", PATH, "y ~ x + arm", "--sampling-weights", "w", "--json").out)
    assert [row["std_error"] for row in printed["coefficients"]] == pytest.approx(R["hc1"])
    assert estimates(fit("y ~ x + arm", loss=od.Quantile(0.5))) == pytest.approx(R["median"])


def test_means_slopes_and_tests_are_the_populations(tmp_path):
    model, factor = reloaded(fit("y ~ x * arm"), tmp_path), np.sqrt((N - 1) / (N - 6))
    slope, means = model.slopes(DATA, "x"), model.means(DATA, "arm")
    assert [slope["estimate"][0], slope["std_error"][0] / factor] == pytest.approx(R["slope"])
    assert means["estimate"].to_list() == pytest.approx(R["means"]["estimate"])
    assert means["std_error"].to_numpy() / factor == pytest.approx(R["means"]["std_error"])
    tests = model.anova()["statistic"][2], od.compare(fit("y ~ x + arm"), model)["statistic"][1]
    assert np.array(tests) * factor**2 == pytest.approx([R["interaction_f"]] * 2)
    with pytest.warns(od.OrdinateWarning, match="lack the sampling weights w"):
        model.slopes(DATA.drop("w"), "x")


def test_scores_are_svymeans():
    model = fit("y ~ x + arm")
    score, (squares, of_squares) = model.score(od.Source(DATA, chunk_rows=40)), R["squared_error"]
    assert (score.n, score.rmse**2, score.total_ratio) == pytest.approx((N, squares, 1))
    assert score.rmse_std_error == pytest.approx(of_squares / (2 * squares**0.5))
    assert [score.mae, score.mae_std_error] == pytest.approx(R["absolute_error"])
    assert score.baseline_mae == pytest.approx(np.average(np.abs(DATA["y"] - R["mean"]), weights=W))
    gapped = model.score(DATA.with_columns(w=pl.when(pl.int_range(N) > 1).then("w")))
    assert gapped.rmse == model.score(DATA[2:]).rmse and "weight is missing in 2 rows" in str(gapped)
    with pytest.raises(od.DataError, match="not negative"):
        model.score(DATA.with_columns(-pl.col("w")))


@pytest.mark.filterwarnings("ignore:.*outside the training range")
def test_leaving_one_out_is_refitting():
    few = DATA[:12]
    misses = [
        few["y"][i] - fit("y ~ x", few[:i].vstack(few[i + 1 :])).predict(few[i])["prediction"][0]
        for i in range(12)
    ]
    expected = np.average(np.square(misses), weights=W[:12]) ** 0.5
    assert od.evaluate(few, "y ~ x", folds="loo", sampling_weights="w").cv.rmse == pytest.approx(expected)
    assert fit("y ~ x", few).diagnose(few).loo_rmse == pytest.approx(expected)


@pytest.mark.parametrize(
    ("options", "interval"),
    [
        ({}, "prediction"),
        ({"noise": "auto"}, "prediction"),
        ({"conformal": True}, "conformal"),
        ({"conformal": True, "loss": od.Huber()}, "conformal"),
    ],
)
def test_intervals_are_the_populations_and_need_no_weight(options, interval):
    """Those of the rows as they were drawn are a quarter wider."""
    model = fit("y ~ x", drawn(3000, 0), **options)
    found = model.predict({"x": [-1.0, 1.0]}, interval=interval, level=0.8)
    assert (found["upper"] - found["lower"]).to_numpy() / 2 == pytest.approx([1.2816] * 2, rel=0.1)
    assert model.sigma == pytest.approx(1, abs=0.06)


def test_a_familys_spread_is_the_populations():
    data = drawn(3000, 1).with_columns(amount=(pl.col("y") / 4).exp())
    found = fit("amount ~ x", data, family="gamma").predict({"x": [0.0]}, interval="prediction", level=0.8)
    assert np.log(found["upper"][0] / found["lower"][0]) * 2 == pytest.approx(1.2816, rel=0.05)


def test_uneven_weights_do_not_pass_for_a_curve():
    """Taken as precisions, a few heavy rows would seem sure enough to bend the line."""
    found = []
    for seed in range(8):
        x, y, logs = np.random.default_rng(seed).normal(size=(3, 400))
        found.append(fit("y ~ smooth(x)", {"x": x, "y": y, "w": np.exp(1.3 * logs)}).df_model)
    assert np.mean(found) < 3


@pytest.mark.parametrize(("formula", "options"), [("y ~ x | unit", {}), ("y ~ smooth(x)", {"by": "arm"})])
def test_parts_whose_weights_differ_in_size_add_up(formula, options, tmp_path):
    whole = fit(formula, UNEVEN, **options)
    first, second = (fit(formula, part, like=whole, **options) for part in (UNEVEN[:100], UNEVEN[100:]))
    for joined in od.update(reloaded(first, tmp_path), UNEVEN[100:]), od.merge(first, second):
        expected = whole.predict(DATA)["prediction"].to_numpy()
        assert joined.predict(DATA)["prediction"].to_numpy() == pytest.approx(expected)
        found, right = (each["b"] if "by" in options else each for each in (joined, whole))
        assert found.details["effective_n"] == pytest.approx(right.details["effective_n"])
        assert joined.score(DATA).baseline_rmse == pytest.approx(whole.score(DATA).baseline_rmse)
        assert np.isnan(errors(found)).all() and "classical" not in str(joined)


def test_a_familys_update_has_the_estimates_of_precision_weights():
    firsts = (
        od.fit(UNEVEN[:100], "count ~ x", family="poisson", **{key: "w"})
        for key in ("sampling_weights", "weights")
    )
    found, expected = (estimates(od.update(first, UNEVEN[100:], forget=0.9)) for first in firsts)
    assert found == pytest.approx(expected)


def test_nothing_classical_is_given():
    model = fit("y ~ x")
    with pytest.raises(od.OptionError, match="Leave the kind of errors out"):
        fit("y ~ x", se="classical")
    with pytest.raises(od.OptionError, match="need all the rows"):
        od.update(model, DATA, se="classical")
    with pytest.raises(od.OptionError, match=r"weights differ: w \(sampling\) and w\."):
        od.merge(model, od.fit(DATA, "y ~ x", weights="w"))
    checks = model.diagnose(DATA).checks
    assert checks["p_value"].null_count() == len(checks) and "no valid test" in checks["verdict"]


def test_auto_takes_no_informative_weights_for_a_pattern():
    """Times √w, these residuals would have a mean, which bumps could fit."""
    x, z, v, noise = np.random.default_rng(0).normal(size=(4, 500))
    data = {"x": x, "z": z, "v": v, "y": x + noise + 0.8, "w": np.exp(-0.8 * noise)}
    assert fit("y ~ x + z + v", data, auto=True).chosen_formula.count("smooth") == 3
