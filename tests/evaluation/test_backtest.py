"""Backtests, against fits of the past made by hand."""

import json

import numpy as np
import polars as pl
import pytest
from helpers import ROOT, run
from matplotlib.figure import Figure

import ordinate as od
from ordinate import plots
from ordinate.display.report import forecasts as reported
from ordinate.display.report.gallery import Picture

AIRLINE = ROOT / "examples" / "airline.csv"
DATA = pl.read_csv(AIRLINE, try_parse_dates=True)
Y = DATA["passengers"].to_numpy().astype(float)


@pytest.fixture(scope="module")
def backtest():
    return od.evaluate(AIRLINE, "passengers ~ lag(passengers, 12)", time="month", horizon=6, folds=3)


def test_each_origin_is_fitted_on_its_past_alone(backtest):
    errors = {"This model": [], "Last value": [], "Last season": []}
    for end in (126, 132, 138):
        slope, intercept = np.polyfit(Y[: end - 12], Y[12:end], 1)
        season = Y[end - 12 : end - 6]
        for own, guess in zip(errors.values(), (intercept + slope * season, Y[end - 1], season)):
            own.append(np.abs(guess - Y[end : end + 6]))
    expected = {name: np.mean(own) for name, own in errors.items()}
    assert dict(backtest.scores.select("method", "mae").rows()) == pytest.approx(expected)
    np.testing.assert_allclose(backtest.steps["mae"], np.mean(errors["This model"], axis=0))
    scales = np.array([[np.abs(Y[12:end] - Y[: end - 12]).mean()] for end in (126, 132, 138)])
    assert backtest.scores["mase"][0] == pytest.approx(np.mean(errors["This model"] / scales))
    assert backtest.model.n == 132


def test_a_target_is_chosen_without_the_values_that_score_it():
    result = od.evaluate(DATA[:24], target="passengers", time="month", horizon=4, folds=1)
    past = od.fit(DATA[:20], target="passengers", time="month", horizon=4).forecast(DATA[:20])
    np.testing.assert_allclose(result.forecasts["prediction"], past["prediction"])
    np.testing.assert_allclose(result.forecasts["upper"], past["upper"])


def test_series_share_their_origins_and_a_filter_holds():
    ends = {"a": 100, "b": 120, "c": 144, "d": 144}
    data = pl.concat(DATA[:end].with_columns(line=pl.lit(name)) for name, end in ends.items())
    options = {"time": "month", "series": "line", "horizon": 3, "folds": 1, "where": "line != 'd'"}
    result = od.evaluate(data, ["passengers ~ 1", "passengers ~ lag(passengers, 12)"], **options)
    assert result.forecasts.select("line", "origin").unique().sort("line").rows() == [
        (line, DATA["month"][116]) for line in "bc"
    ]
    assert "2 of 3 series" in result.scheme and "lag" in result.model.formula


@pytest.mark.parametrize(
    ("options", "words"),
    [({"time": None}, "Name its column"), ({"split": "80/20"}, "Leave out split"), ({"horizon": 80}, "72")],
)
def test_refusals(options, words):
    with pytest.raises(od.OrdinateError, match=words):
        od.evaluate(DATA, "passengers ~ month", **{"time": "month", "horizon": 2, **options})


def test_the_command_prints_the_same(backtest):
    words = "--time month --horizon 6 --folds 3 --json"
    printed = run("evaluate", str(AIRLINE), "passengers ~ lag(passengers, 12)", *words.split()).out
    assert json.loads(printed)["steps"] == backtest.steps.to_dicts()


def test_the_pictures_show_the_numbers(backtest):
    left, middle, right = Figure().subplots(1, 3)
    history, line, _ = plots.forecast(backtest.model, DATA, 5, ax=left).lines
    assert history.get_ydata()[-1] == Y[-1] and line.get_xdata()[0] - history.get_xdata()[-1] == 31
    np.testing.assert_allclose(line.get_ydata(), backtest.model.forecast(DATA, 5)["prediction"])
    latest = plots.forecast(backtest, ax=middle).lines[1]
    np.testing.assert_allclose(latest.get_ydata(), backtest.forecasts["prediction"][-6:])
    np.testing.assert_allclose(
        plots.error_by_step(backtest, ax=right).lines[0].get_ydata(), backtest.steps["mae"]
    )


def test_the_report_has_a_forecast_even_without_the_future(backtest, monkeypatch):
    def titled(draw, caption):
        return [Picture("", draw(ax=Figure().subplots()).get_title("left"), caption, False)]

    monkeypatch.setattr(reported, "picture", titled)
    page = od.report(backtest, data=DATA).html
    assert all(f'alt="{title}"' in page for title in ("Forecast", "Backtests", "Error by step"))
    data = DATA[:24].with_columns(price=np.random.default_rng(0).normal(size=24))
    data = data.with_columns(pl.col("passengers") - 30 * pl.col("price"))
    page = od.report(od.fit(data, target="passengers", time="month"), data=data).html
    assert 'alt="Forecast"' in page and "future values of price" in page
