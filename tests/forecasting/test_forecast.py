"""Forecasts from written formulas, against the recursion done by hand and against a simulated truth."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import run

import ordinate as od

TIME = {"time": "t", "series": "shop"}


def panel(series=3, periods=60, seed=0, persistence=0.7, sizes=1.0):
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=(2, series, periods))
    y = y + 0.5 * x
    for t in range(1, periods):
        y[:, t] += persistence * y[:, t - 1]
    keys = {"shop": np.arange(series).repeat(periods), "t": np.tile(np.arange(periods), series)}
    return pl.DataFrame({**keys, "x": x.ravel(), "y": (y * sizes).ravel()})


def parts(data, steps):
    is_past = pl.col("t") <= data["t"].max() - steps
    return data.filter(is_past), data.filter(~is_past)


def test_a_forecast_feeds_on_itself_in_any_order_and_after_loading(tmp_path):
    past, later = parts(panel(), 5)
    model = od.fit(past, "y ~ lag(y, 1:2) + diff(x) | shop", **TIME, cluster="shop")
    model.save(tmp_path / "m.json")
    shuffled = past.sample(fraction=1, shuffle=True, seed=0)
    found = od.load(tmp_path / "m.json").forecast(shuffled, 5, future=later.reverse())
    (a, b, c), expected = model.estimates.values(), []
    for shop, level in enumerate(model.effects["effect"]):
        y = past.filter(shop=shop)["y"].to_list()
        for change in np.diff(panel().filter(shop=shop)["x"])[-5:]:
            y.append(level + a * y[-1] + b * y[-2] + c * change)
        expected += y[-5:]
    assert found.columns == ["shop", "t", "prediction", "lower", "upper", "note"]
    assert found.select("shop", "t").equals(later.select("shop", "t"))
    np.testing.assert_allclose(found["prediction"], expected, rtol=1e-10)


def test_a_differenced_log_gives_the_lognormal_mean():
    y = np.exp(np.cumsum(np.random.default_rng(0).normal(0.02, 0.15, 80)))
    data, changes = {"t": np.arange(80), "y": y}, np.diff(np.log(y))
    found = od.fit(data, "diff(log(y)) ~ 1", time="t").forecast(data, 8)
    expected = y[-1] * np.exp(np.arange(1, 9) * (changes.mean() + changes.var(ddof=1) / 2))
    np.testing.assert_allclose(found["prediction"], expected, rtol=3e-3)  # the median is 9% lower


def test_a_chance_follows_its_markov_chain():
    data = panel(1, 300).with_columns(y=(pl.col("y") > 0).cast(int))
    model = od.fit(data, "y ~ lag(y)", time="t", family="binomial")
    after = model.predict({"lag(y)": [0, 1]})["prediction"].to_numpy()
    chances = [data["y"][-1]]
    for _ in range(5):
        chances.append(after @ [1 - chances[-1], chances[-1]])
    found = model.forecast(data, 5)
    np.testing.assert_allclose(found["prediction"], chances[1:], atol=0.03)
    assert found["lower"].is_null().all() and "chance" in found["note"][0]


@pytest.mark.parametrize(
    ("formula", "persistence", "response", "options"),
    [
        ("y ~ lag(y) + x", 0.7, pl.col("y"), {}),
        ("diff(y) ~ 1", 1.0, pl.col("y") * 10.0 ** (pl.col("shop") % 2), {}),
        ("log(y) ~ lag(log(y))", 0.7, (pl.col("y") / 3).exp(), {}),
        ("y ~ x", 0.0, (pl.col("y") / 5).exp(), {"family": "gamma"}),
    ],
)
def test_intervals_cover_at_each_distance(formula, persistence, response, options):
    past, later = parts(panel(300, 60, persistence=persistence).with_columns(y=response), 8)
    found = od.fit(past, formula, **TIME, **options).forecast(past, 8, future=later, level=0.8)
    inside = later["y"].is_between(found["lower"], found["upper"]).to_numpy().reshape(-1, 8)
    assert [inside[:, :2].mean(), inside[:, -2:].mean()] == pytest.approx([0.8, 0.8], abs=0.06)


def test_intervals_level_off_only_where_shocks_die_away():
    def growth(persistence):
        data = panel(20, 40, persistence=persistence)
        found = od.fit(data, "y ~ lag(y)", **TIME).forecast(data, 60).filter(shop=0)
        assert "extrapolated" in found["note"][-1] and found["note"][0] is None
        widths = found["upper"] - found["lower"]
        return widths[-1] / widths[14]

    assert growth(0.3) < 1.15 and growth(1.0) > 1.7


def test_pandas_gets_pandas_with_its_own_kind_of_time():
    days = pd.date_range("2022-03-01", periods=26, tz="Europe/Paris")
    data = pd.DataFrame({"day": days, "y": np.sin(np.arange(26))})
    model = od.fit(data, "y ~ day", time="day")
    found = model.forecast(data)
    later = pd.DataFrame({"day": pd.date_range("2022-03-27", periods=7, tz="Europe/Paris")})
    assert found["day"].tolist() == later["day"].tolist()
    with pytest.warns(od.OrdinateWarning):
        np.testing.assert_allclose(found["prediction"], model.predict(later)["prediction"])


def test_future_values_are_asked_for_only_as_they_are_needed():
    past, later = parts(panel(), 4)
    model = od.fit(past, "y ~ lag(y) + lag(x, 2)", **TIME)
    assert model.forecast(past, 2)["prediction"].null_count() == 0
    with pytest.raises(od.DataError, match=r"future values of 'x'.*t 56"):
        model.forecast(past, 3)
    whole = model.forecast(past, 4, future=later)
    assert model.forecast(pl.concat([past, later.drop("y")], how="diagonal"), 4).equals(whole)
    with pytest.warns(od.OrdinateWarning, match="2 of 12"):
        found = model.forecast(past, 4, future=later.filter(pl.col("shop") > 0))
    assert found["note"].drop_nulls().to_list() == ["lag(x, 2) is missing"] * 2


def test_a_gap_is_filled_by_the_model():
    data = panel(1)
    model = od.fit(data, "y ~ lag(y, 1:2)", time="t")
    (c, a, b), y = model.estimates.values(), data["y"]
    found = model.forecast(data.filter(pl.col("t") != 58), 1)
    assert found["prediction"][0] == pytest.approx(c + a * y[59] + b * (c + a * y[57] + b * y[56]))
    assert "gap" in found["note"][0]


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        ("y ~ x", {}, "knows no time"),
        ("y ~ diff(y)", TIME, "very time"),
        ("I(y / x) ~ t", TIME, "no column can be recovered"),
        ("y ~ lag(y)", {**TIME, "loss": od.Quantile(0.5)}, "is a mean"),
        ("y ~ lag(y) | t", TIME, "unseen level of t"),
    ],
)
def test_what_has_no_answer_is_refused(formula, options, words):
    model = od.fit(panel(), formula, **options)
    with pytest.raises(od.OrdinateError, match=words):
        model.forecast(panel(), 2)


def test_the_command_writes_what_python_gives(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    past, later = parts(panel(), 3)
    past.write_csv("past.csv"), later.write_csv("later.csv")
    model = od.fit(past, "y ~ lag(y) + x", **TIME, by="shop")
    model.save("m.json")
    words = "forecast m.json past.csv --steps 3 --level 0.8"
    assert "--future" in run(*words.split()).err
    assert run(*words.split(), "--future", "later.csv", "-o", "next.csv").code == 0
    expected = model.forecast(past, 3, future=later, level=0.8).drop("note")
    np.testing.assert_allclose(pl.read_csv("next.csv").drop("note"), expected)


def test_a_packed_month_may_be_a_term():
    months = [year * 100 + month for year in (2018, 2019) for month in range(1, 13)]
    rows = {"t": months, "y": [2.0 * month + (-1) ** month for month in months]}
    model = od.fit(rows, "y ~ t", time="t")
    later = model.forecast(rows, 2)
    assert later["t"].to_list() == [202001, 202002]
    assert later["prediction"].to_list() == pytest.approx([404002, 404004], abs=1)
