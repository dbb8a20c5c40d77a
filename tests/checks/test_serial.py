"""Serial correlation by time and series, and beside a lagged response."""

import json

import numpy as np
import polars as pl
import pytest
from helpers import ROOT
from panels import reloaded
from scipy import stats
from scipy.linalg import block_diag
from scipy.signal import lfilter

import ordinate as od

pytestmark = pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")

R = json.loads((ROOT / "tests/r/time_errors.json").read_text())["breusch_godfrey"]
ONE = pl.read_csv(ROOT / "tests/r/time_errors.csv").filter(shop="a").with_columns(season=pl.col("t") % 4)
BY_TIME = {"time": "t", "series": "shop"}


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
        serial(od.Source(shuffled(ONE), chunk_rows=7), "y ~ x + lag(y)", time="t"),
        serial(od.Source(by_hand, chunk_rows=7), "y ~ x + before"),
        serial(shuffled(by_hand), "y ~ x + before", time="t"),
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
    assert "add lag(y, 2), and a lag of each other" in serial(data, "y ~ x + lag(y)", time="t")["finding"]
    assert serial(data, "y ~ x + lag(x) + lag(y, 1:2)", time="t")["verdict"] == "fine"


@pytest.mark.parametrize(
    ("formula", "options"), [("y ~ x + lag(y) | shop", BY_TIME), ("y ~ x + before | shop", {})]
)
def test_the_bias_of_short_series_is_no_finding(formula, options):
    assert serial(dynamic(500, 6, 0.7, 0), formula, **options)["verdict"] == "unclear"
    assert serial(dynamic(100, 30, 0.5, 0.5), formula, **options)["finding"]


def test_instruments_beside_a_lagged_response_leave_no_test():
    assert serial(ONE, "y ~ lag(y) | x ~ near", time="t")["verdict"] == "no valid test"


def test_a_rare_event_is_not_taken_for_the_lag_of_another():
    events = np.random.default_rng(0).random((2, 600)) < 0.05
    assert serial({"y": events[0] * 1.0, "x": events[1] * 1.0}, "y ~ x")["test"] == "Durbin–Watson"


def test_durbin_watson_takes_no_difference_between_series():
    data = dynamic(12, 5, 0, 0).with_columns(y=pl.col("y") - pl.col("y").mean().over("shop") / 2)
    x = np.column_stack([np.ones(60), data["x"]])
    m, steps = np.eye(60) - x @ np.linalg.pinv(x), block_diag(*[np.diff(np.eye(5), axis=0)] * 12)
    e, ma = m @ data["y"].to_numpy(), m @ steps.T @ steps
    d, mean = np.square(steps @ e).sum() / (e @ e), np.trace(ma) / 58
    size = mean * (4 - mean) / (2 * (np.trace(ma @ ma) - np.trace(ma) * mean) / (58 * 60)) - 1
    tail = stats.beta.cdf(d / 4, size * mean / 4, size * (1 - mean / 4))
    found = serial(od.Source(shuffled(data), chunk_rows=7), "y ~ x", **BY_TIME)
    assert [found["statistic"], found["p_value"]] == pytest.approx([d, 2 * min(tail, 1 - tail)])


@pytest.mark.parametrize("formula", ["y ~ x | shop", "y ~ x | shop + t"])
@pytest.mark.usefixtures("with_flags")
def test_a_shuffled_panel_shows_its_correlation(formula):
    assert "use --se HAC" in serial(shuffled(dynamic(10, 40, 0, 0.5)), formula, **BY_TIME)["finding"]
    assert "cluster the errors by shop" in serial(dynamic(40, 20, 0, 0.5), formula, **BY_TIME)["finding"]
    assert serial(dynamic(100, 8, 0, 0), formula, **BY_TIME)["verdict"] == "fine"
    assert serial(dynamic(10, 40, 0, 0.5), formula, time="t")["verdict"] == "needs --series"


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x + lag(y)"])
def test_shocks_that_all_series_share_are_no_serial_correlation(formula):
    """Those of twelve periods are correlated by chance, and 2,400 rows would make that look real."""
    (shop, t), rng = np.indices((200, 12)).reshape(2, -1), np.random.default_rng(0)
    for _ in range(4):
        x, noise = rng.normal(size=(2, len(t)))
        data = {"shop": shop, "t": t, "x": x, "y": x + noise + 2 * rng.normal(size=12)[t]}
        assert not serial(data, formula, **BY_TIME)["finding"]


def test_a_saved_model_finds_a_lag_made_by_hand_in_a_shuffled_panel(tmp_path):
    data = shuffled(dynamic(20, 40, 0.5, 0.5)).with_columns(w=1 + pl.col("t") % 3)[20:]
    model = reloaded(od.fit(data, "y ~ x + before | shop + t", weights="w", **BY_TIME), tmp_path)
    assert any("one step further back" in finding for finding in model.diagnose(data).findings)
