"""Serial correlation by time and series, and beside a lagged response."""

import json

import numpy as np
import polars as pl
import pytest
from helpers import ROOT
from scipy.signal import lfilter

import ordinate as od

pytestmark = pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")

R = json.loads((ROOT / "tests/r/time_errors.json").read_text())["breusch_godfrey"]
ONE = pl.read_csv(ROOT / "tests/r/time_errors.csv").filter(shop="a").with_columns(season=pl.col("t") % 4)


def serial(data, formula, **options):
    checks = od.fit(data, formula, **options).diagnose(data).checks
    return checks.filter(check="serial correlation").row(0, named=True)


def shuffled(data):
    return data.sample(fraction=1, shuffle=True, seed=0)


def dynamic(shops, periods, memory, correlation):
    """y keeps some of its past, and its noise keeps some of its own."""
    rng, shape = np.random.default_rng(0), (shops, periods + 30)
    x, noise = rng.normal(size=shape), lfilter([1], [1, -correlation], rng.normal(size=shape))
    y = lfilter([1], [1, -memory], x / 2 + noise + rng.normal(size=(shops, 1)))
    shop, t = np.indices(shape)
    columns = {"shop": shop, "t": t, "x": x, "y": y, "before": np.roll(y, 1, axis=1)}
    return pl.DataFrame({name: values[:, 30:].ravel() for name, values in columns.items()})


def test_breusch_godfrey_matches_lmtest():
    by_hand = ONE.with_columns(before=pl.col("y").shift())
    logged = by_hand.with_columns(pl.col("y", "before").exp())
    for found in (
        serial(od.Source(by_hand, chunk_rows=7), "y ~ x + before"),
        serial(logged, "log(y) ~ x + log(before)"),
    ):
        assert found["test"] == "Breusch–Godfrey"
        assert [found["statistic"], found["p_value"]] == pytest.approx(R["plain"], rel=1e-9)
    assert serial(by_hand, "y ~ x + before | season")["statistic"] == pytest.approx(
        R["absorbed"][0], rel=1e-9
    )


def test_a_lagged_response_hides_no_correlation_and_more_lags_cure_it():
    data = dynamic(1, 2000, 0.5, 0.25)
    assert "one step further back" in serial(data, "y ~ x + before", se="HAC")["finding"]


@pytest.mark.parametrize(("formula", "options"), [("y ~ x + before | shop", {})])
def test_the_bias_of_short_series_is_no_finding(formula, options):
    assert serial(dynamic(500, 6, 0.7, 0), formula, **options)["verdict"] == "unclear"
    assert serial(dynamic(100, 30, 0.5, 0.5), formula, **options)["finding"]


def test_a_rare_event_is_not_taken_for_the_lag_of_another():
    events = np.random.default_rng(0).random((2, 600)) < 0.05
    assert serial({"y": events[0] * 1.0, "x": events[1] * 1.0}, "y ~ x")["test"] == "Durbin–Watson"
