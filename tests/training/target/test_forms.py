"""What a target promises in every form: totals, no negative number, and intervals that cover."""

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import expit

import ordinate as od

pytestmark = pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")


def spending(n, seed, zeros=0.0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 3, n)
    return pl.DataFrame({"x": x, "y": np.exp(x + 1.4 * rng.normal(size=n)) * (rng.random(n) >= zeros)})


def clipped(n=90, seed=0):
    """Half of the rows are zero, so that a sum of effects goes far below it."""
    a, b, noise = np.random.default_rng(seed).normal(size=(3, n))
    return pl.DataFrame({"a": a, "b": b, "y": np.maximum(a + b + 0.2 * noise, 0)})


def is_covered(model, rows):
    found = model.predict(rows, interval="prediction", level=0.9)
    return rows["y"].is_between(found["lower"], found["upper"]).to_numpy()


def in_sql(model, rows):
    with duckdb.connect() as database:
        database.register("new", rows)
        return database.sql(model.to_sql("new")).pl()["prediction"]


def total_ratio(model, rows, weights=1.0):
    return (model.predict(rows)["prediction"] * weights).sum() / (rows["y"] * weights).sum()


@pytest.mark.parametrize(("seed", "family"), [*enumerate([None, None, "gaussian", "poisson", "gamma"])])
def test_predictions_add_up_to_the_total(seed, family):
    data = spending(400, seed)
    model = od.fit(data, target="y", family=family, seed=seed)
    assert total_ratio(model, data) == pytest.approx(1, abs=0.01)
    assert family in (None, "gaussian") or model.method.lower() == f"{family} regression"


@pytest.mark.parametrize("option", ["weights", "frequency_weights", "by"])
def test_a_gamma_fit_misses_the_total_until_its_intercept_is_moved(option):
    data = spending(60, 3).with_columns(w=pl.int_range(60) % 2 + 1)
    options = {option: "w", "family": "gamma", "penalty": od.Ridge(30)}
    weights = (data["w"] == 1).cast(float) if option == "by" else data["w"]
    assert abs(total_ratio(od.fit(data, "y ~ x", auto=True, **options), data, weights) - 1) > 0.02
    assert total_ratio(od.fit(data, target="y", **options), data, weights) == pytest.approx(1, abs=0.01)


@pytest.fixture(scope="module")
def floored():
    return od.fit(clipped(), target="y", family="gaussian", penalty=od.Ridge(1), conformal=True)


def test_a_gaussian_form_has_a_floor_everywhere(floored, tmp_path):
    floored.save(tmp_path / "m.json")
    new = clipped(200, 1)
    for model in floored, od.load(tmp_path / "m.json"), od.update(floored, clipped(20, 2)):
        found, parts = model.predict(new)["prediction"], model.explain(new)
        assert found.min() == 0 and parts["baseline"].n_unique() == 1
        for same in (
            in_sql(model, new),
            parts["prediction"],
            parts.drop("prediction", "note").sum_horizontal(),
        ):
            np.testing.assert_allclose(same, found, atol=1e-12)
        for interval in "confidence", "prediction":
            assert model.predict(new, interval=interval)["lower"].min() == 0
        assert model.distribution(new).quantile(0.01).min() == 0
        assert total_ratio(model, clipped()) == pytest.approx(1, abs=0.02)
    assert floored.predict(new, interval="conformal")["lower"].min() == 0
    assert total_ratio(floored, clipped()) == pytest.approx(1, abs=0.01)


def test_the_floor_goes_once_training_has_a_negative_value(floored):
    updated = od.update(floored, {"a": [-2.0], "b": [-2.0], "y": [-0.1]})
    assert updated.predict(clipped())["prediction"].min() < 0


def test_a_near_tie_on_a_very_skewed_amount_goes_to_the_log_link():
    data = spending(200, 0, zeros=0.25).with_columns(pl.col("x") > 1.5)  # every form fits the two means
    assert od.fit(data, target="y", penalty=od.Ridge(1e-6)).method == "Poisson regression"
    assert (
        "deviance"
        not in od.fit(data.with_columns(pl.col("y") + 1000), target="y", penalty=od.Ridge(1e-6)).details
    )


def test_a_log_link_gives_no_wild_prediction():
    data = spending(100, 0).with_columns(big=pl.col("y").gt(8).cast(float))
    model = od.fit(data, target="y", family="poisson")
    new = pl.DataFrame({"x": [3.0, 3.0], "big": [30.0, 1e6]})  # a column of two values stays a straight line
    found = model.predict(new, interval="prediction")
    for each in found["prediction"], in_sql(model, new), model.explain(new)["prediction_original"]:
        np.testing.assert_allclose(each, 1.5 * data["y"].max())
    assert "was cut to" in found["note"][0]


def test_an_amount_with_zeros_stays_at_or_above_zero_and_is_covered():
    model, new = od.fit(spending(2000, 0, zeros=0.25), target="y"), spending(4000, 1, zeros=0.25)
    found, covered = model.predict(new, interval="prediction", level=0.9), is_covered(model, new)
    assert found["lower"].min() >= 0 and found["prediction"].min() > 0
    assert covered[new["x"] > 2.5].mean() > 0.85 and covered[new["x"] < 0.5].mean() < 0.99


def test_intervals_follow_a_column_that_moves_only_the_spread():
    (x, noise), is_wild = np.random.default_rng(0).normal(size=(2, 6000)), np.arange(6000) % 5 == 0
    site, y = np.where(is_wild, "wild", "calm"), x + np.where(is_wild, 5, 1) * noise
    data = pl.DataFrame({"x": x, "site": site, "y": y})
    covered = is_covered(od.fit(data[:2000], target="y"), data[2000:])
    for rows in is_wild[2000:], ~is_wild[2000:]:
        assert covered[rows].mean() == pytest.approx(0.9, abs=0.04)


def test_the_interval_of_an_imputed_row_allows_for_the_gap():
    x, noise = np.random.default_rng(0).normal(size=(2, 1300))
    data = pl.DataFrame({"x": x, "y": 10 * x + noise})
    assert is_covered(od.fit(data[:300], target="y"), data[300:].with_columns(x=np.nan)).mean() > 0.85


def test_a_yes_or_no_gives_the_same_probabilities_however_it_is_written(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=4000)
    left = rng.random(4000) < expit(2 * x)
    pl.DataFrame({"x": x, "left": np.where(left, "Yes", "No")}).write_csv(tmp_path / "left.csv")
    sources = tmp_path / "left.csv", {"x": x, "left": left}, {"x": x, "left": left * 1}
    first, *others = (od.fit(source, target="left").predict({"x": x})["prediction"] for source in sources)
    assert first.is_between(0, 1).all() and (first - expit(2 * x)).abs().mean() < 0.02
    np.testing.assert_allclose(others, [first, first], rtol=1e-9)


@pytest.mark.parametrize(
    "options", [{}, {"penalty": od.Ridge(1)}, {"by": "g"}, {"penalty": od.Bayes()}], ids=str
)
def test_a_separated_yes_or_no_is_predicted_in_every_row(options):
    x = np.linspace(-1, 1, 40)
    data = pl.DataFrame({"x": x, "g": np.where(x < -0.6, "low", "other"), "y": np.where(x > 0, "yes", "no")})
    found = od.fit(data, target="y", **options).predict(data)["prediction"]
    assert found.is_between(0, 1).sum() == 40 and ((found > 0.5) == (x > 0)).mean() > 0.9
    assert found.sum() == pytest.approx(20, rel=0.01)


def test_an_ordered_category_names_its_own_event():
    x = np.linspace(-1, 1, 16)
    data = pd.DataFrame(
        {"x": x, "y": pd.Categorical(np.where(x > 0.5, "no", "yes"), ["yes", "no"], ordered=True)}
    )
    assert od.fit(data, target="y").predict(data)["prediction"].sum() == pytest.approx(4)


def test_a_group_of_zeros_keeps_its_model():
    data = spending(80, 0).with_columns(g=pl.int_range(80) % 2)
    data = data.with_columns(y=pl.col("g") * (3 * pl.col("x")).exp())
    found = od.fit(data, target="y", by="g").predict(data)["prediction"]
    assert found.filter(data["g"] == 0).to_list() == [0] * 40


def test_the_stated_error_does_not_depend_on_whether_a_wild_row_was_held_out():
    rng = np.random.default_rng(0)
    x = rng.normal(size=140)
    y = x + rng.normal(size=140)
    assert od.fit({"x": x, "y": y}, target="y").details["held_out_rows"] < 40
    y[7] = 100
    for seed in (0, 1):
        details = od.fit({"x": x, "y": y}, target="y", seed=seed).details
        assert details["held_out_rows"] == 140
        assert details["held_out_baseline_rmse"] == pytest.approx(y.std(), rel=0.02)
