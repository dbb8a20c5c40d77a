"""A target with a time column: what it finds, what it claims, and what it refuses."""

import io
import json

import numpy as np
import polars as pl
import pytest

import ordinate as od
from ordinate.estimators.autoregression.equations import LagEquations, Settings
from ordinate.estimators.autoregression.season import find_seasons
from ordinate.fitted.autoregression.coefficients import stabilised
from ordinate.fitted.autoregression.panel import Form, Panel
from ordinate.training.series import survey

WEEK = np.array([0.7, 0.8, 0.9, 1.0, 1.2, 1.6, 0.8])
OPTIONS = {"target": "y", "time": "t", "series": "shop"}


def table(values, **columns):
    count, length = np.shape(values)
    keys = {"shop": np.repeat(np.arange(count), length), "t": np.tile(np.arange(length), count)}
    return pl.DataFrame(keys | {name: np.ravel(own) for name, own in {"y": values, **columns}.items()})


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


@pytest.fixture(scope="module")
def shops():
    """The truth, the rows with a week to spare, and the model."""
    truth = np.arange(10, 410, 10)[:, None] * np.tile(WEEK, 10)
    rows = table(truth * np.exp(0.05 * noise(40, 70) - 0.05**2 / 2))
    return truth, rows, od.fit(rows, **OPTIONS, where="t < 63")


def test_it_finds_the_week_and_its_claims_hold_on_the_next_one(shops):
    truth, rows, model = shops
    found = model.forecast(rows.filter(pl.col("t") < 63), level=0.9).join(rows, on=["shop", "t"])
    assert (model.season, model.horizon, model.n, len(found)) == (7, 7, 40 * 63, 280)
    assert np.abs(found["prediction"].to_numpy() / truth[:, 63:].ravel() - 1).mean() < 0.025
    assert 0.85 < found["y"].is_between(found["lower"], found["upper"]).mean() < 0.97
    rmse = np.sqrt(((found["y"] - found["prediction"]) ** 2).mean())
    assert rmse == pytest.approx(model.details["held_out_rmse"], rel=0.2)
    assert model.details["held_out_rmse"] < model.details["held_out_last_season_rmse"]


@pytest.mark.parametrize("days", [1, 3, 7])
def test_a_new_shop_borrows_the_week_of_the_others(shops, days):
    truth, rows, model = shops
    found = model.forecast(rows.filter(pl.col("t").is_between(60 - days, 59)), 7).join(rows, on=["shop", "t"])
    assert np.abs(found["prediction"].to_numpy() / truth[:, 60:67].ravel() - 1).mean() < 0.06
    assert found["y"].is_between(found["lower"], found["upper"]).mean() > 0.9
    assert "borrows" in found["note"][0]


def test_a_saved_model_forecasts_the_same_and_a_damaged_one_is_refused(shops, tmp_path):
    _, rows, model = shops
    model.save(path := tmp_path / "m.json")
    loaded = od.load(path)
    assert loaded.forecast(rows, 20).equals(model.forecast(rows.sample(fraction=1, shuffle=True, seed=0), 20))
    assert (repr(loaded), loaded.to_dict()) == (repr(model), model.to_dict())
    document = json.loads(path.read_text())
    document["series"]["variance"] += 1
    path.write_text(json.dumps(document))
    with pytest.raises(od.ModelFileError, match="damaged"):
        od.load(path)


def test_other_answers_are_refused_with_advice(shops):
    _, rows, model = shops
    for ask in (lambda: model.predict(rows), lambda: model.to_sql("t"), lambda: od.update(model, rows)):
        with pytest.raises(od.OptionError, match="forecast"):
            ask()


def test_a_forecast_of_skewed_values_is_a_mean():
    """The median of these values is 12% below their mean."""
    means = np.exp(0.15 * np.arange(41) + noise(60, 1))
    values = means[:, :40] * np.exp(0.5 * noise(60, 40, seed=1) - 0.5**2 / 2)
    model = od.fit(rows := table(values), **OPTIONS)
    assert (model.forecast(rows)["prediction"] / means[:, 40]).mean() == pytest.approx(1, abs=0.06)


def test_a_logged_path_is_a_mean():
    """A later value of these walks has the last as its median, and each step adds 0.045 to its log mean."""
    panel, rows = Panel(Form(1, 99, logged=True), np.exp(0.3 * noise(200, 99).cumsum(axis=1))), np.arange(200)
    coefficients = LagEquations.of(panel.history, np.array([0]), 0, 99).solved(Settings(panel.form, (0,)))
    growth = panel.paths(coefficients, rows, 0 * rows + 98, 3, 99).mean / panel.values[:, -1:]
    assert growth.mean(axis=0) == pytest.approx(np.exp(0.045 * np.arange(1, 4)), rel=0.03)


def test_the_stated_error_of_a_walk_is_for_the_horizon():
    model = od.fit(table(noise(60, 50).cumsum(axis=1)), **OPTIONS, horizon=5)
    assert model.season == 1
    assert model.details["held_out_rmse"] == pytest.approx(np.sqrt(3), rel=0.1)
    assert model.details["held_out_last_step_rmse"] == pytest.approx(np.sqrt(5), rel=0.12)


def test_columns_are_used_where_they_help():
    price, junk, kind = (
        noise(4, 64, seed=1),
        noise(4, 64, seed=2),
        np.where(noise(4, 64, seed=3) > 0, "b", "a"),
    )
    rows = table(
        noise(4, 64).cumsum(axis=1) - 6 * price + 9 * (kind == "b"), price=price, junk=junk, kind=kind
    )
    past, future = rows.filter(pl.col("t") < 62), rows.filter(pl.col("t") >= 62)
    model = od.fit(past, **OPTIONS)
    assert [model.estimates["price"], model.estimates["kind[b]"]] == pytest.approx([-6, 9], abs=0.3)
    assert "junk" not in model.estimates
    found = model.forecast(past, 2, future=future.drop("y", "junk"))
    assert (found["prediction"] - future["y"]).abs().mean() < 2
    with pytest.raises(od.DataError, match="future values of 'price' and 'kind'"):
        model.forecast(past, 2)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([0.0] * 12, [0, 0]),
        (-np.arange(12.0), [-12, -13]),
        (1e200 * np.array([1.0, 3, 2] * 5), [1e200, 3e200]),
        ([5.0, 7] * 5 + [np.nan, 7] + [5, 7] * 6, [5, 7]),
    ],
)
def test_exact_series_are_continued(values, expected):
    rows = table([values]).drop("shop")
    found = od.fit(rows, target="y", time="t").forecast(rows, 2)
    assert found["prediction"].to_list() == pytest.approx(expected, rel=0.01)


def test_a_wild_value_does_not_echo():
    rows = table(10 + noise(1, 60) + 1e6 * (np.arange(60) == 55))
    model = od.fit(rows, **OPTIONS)
    assert model.forecast(rows, 10).select(pl.col("lower", "upper").is_between(4, 16).all()).row(0) == (1, 1)
    assert "far from both neighbours" in model.notes[0]


def test_repeated_times_get_no_lags_even_from_a_stream():
    text = table(noise(3, 10)).write_csv()
    model = od.fit(io.StringIO(text), target="y", time="t")
    assert isinstance(model, od.Model) and model.n == 30
    assert any("No lags were chosen, because times repeat" in note for note in model.notes)


def test_a_large_table_is_sampled_whatever_its_order(monkeypatch):
    for name, value in {"_MOST_SERIES": 5, "_MOST_CELLS": 1, "_LEAST_DEPTH": 10}.items():
        monkeypatch.setattr(survey, name, value)
    rows = table(noise(30, 20))
    model, other = (od.fit(od.Source(each, chunk_rows=70), **OPTIONS) for each in (rows, rows.reverse()))
    assert (model.n, model.estimates) == (50, other.estimates)
    assert "a sample of 5 series" in model.notes[0] and len(model.forecast(rows, 1)) == 30


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"where": "t < 5"}, "backtests need 6"),
        ({"family": "poisson"}, "take no family"),
        ({"weights": "t"}, "take no weights"),
        ({"time": "y"}, "different columns"),
        ({"horizon": 0}, "1 or more"),
        ({"horizon": 2, "time": None, "series": None}, "needs target= and time="),
    ],
)
def test_refusals(options, words):
    with pytest.raises(od.OrdinateError, match=words):
        od.fit(table(noise(2, 12)), **OPTIONS | options)


def test_seasons_are_found_and_seldom_invented():
    for season in (4, 7, 12, 24, 52):
        pattern = np.tile(2 * noise(season, seed=season), 6)
        assert find_seasons(pattern + noise(1, 6 * season).cumsum(axis=1)).short == season
    assert sum(find_seasons(noise(1, 100, seed=seed)).short > 1 for seed in range(40)) <= 3


def test_a_smooth_day_is_found_in_steps_of_five_minutes():
    hours = np.arange(288 * 12) % 288 / 12
    calls = np.where((hours >= 7) & (hours <= 21), 200 - 3 * (hours - 13) ** 2, np.nan)
    for seed in range(3):
        assert find_seasons(calls + 12 * noise(1, len(calls), seed=seed), (12, 288, 2016)).short == 288
        assert find_seasons(calls * 0 + noise(1, len(calls), seed=seed), (12, 288, 2016)).short != 288


def test_sales_that_are_mostly_zero_are_set_beside_their_average():
    """Poisson counts are missed by √λ by their mean, and by √(2λ) by the last one."""
    model = od.fit(table(np.random.default_rng(0).poisson(0.25, (30, 60))), **OPTIONS)
    assert model.details["held_out_average_rmse"] == pytest.approx(0.5, rel=0.1)
    assert "Guessing the series' average" in str(model)


def test_runaway_growth_is_noted_and_decimal_months_do_not_drift():
    rows = {"t": np.round(2000 + np.arange(20) / 12, 3), "y": 1.3 ** np.arange(20) * (1 + noise(20) / 100)}
    later = od.fit(rows, target="y", time="t").forecast(rows, 17)
    noted = later["note"].fill_null("").str.contains("over ten times")
    assert noted.any() and noted.to_list() == (later["prediction"] > 10 * rows["y"].max()).to_list()
    assert later["t"][[4, 10, 16]].to_list() == [2002, 2002.5, 2003]


def test_the_advice_for_a_quantile_and_for_a_split_leads_to_forecasts():
    rows = table(noise(2, 30))
    with pytest.raises(od.OptionError, match="bounds of a forecast"):
        od.fit(rows, **OPTIONS, loss=od.Quantile(0.9))
    assert "add horizon=" in od.evaluate(rows, **OPTIONS).notes[0]


def test_no_coefficients_explode():
    theta = np.pad(0.3 * noise(20, 12), ((0, 0), (3, 0)))
    before, after = (
        [np.abs(np.roots([1, *-row[3:]])).max() for row in own] for own in (theta, stabilised(theta))
    )
    assert max(before) > 1.1 and max(after) < 1.006
