"""Steps are found from times that pandas made, and continue them as pandas does."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from ordinate.tables.time.step import Step

TIME = pl.col("t")


@pytest.mark.parametrize(
    ("frequency", "zone", "words", "seasons"),
    [
        ("15s", None, "15 seconds", (4, 240, 5760)),
        ("h", "Europe/Paris", "1 hour", (24, 168)),
        ("36h", None, "36 hours", ()),
        ("D", "Europe/Paris", "1 day", (7, 365)),
        ("D", "date", "1 day", (7, 365)),
        ("B", "date", "1 business day", (5, 261)),
        ("W", "America/New_York", "1 week", (52,)),
        ("28D", None, "4 weeks", (13,)),
        ("MS", "date", "1 month", (12,)),
        ("ME", "Europe/Paris", "1 month", (12,)),
        ("QE", None, "1 quarter", (4,)),
        ("YS", None, "1 year", ()),
    ],
)
def test_a_step_numbers_times_with_gaps_and_continues_them(frequency, zone, words, seasons):
    whole = pd.date_range("2021-03-27", periods=40, freq=frequency, tz=None if zone == "date" else zone)
    expected = pl.from_pandas(pd.DataFrame({"t": whole})).select(TIME.dt.cast_time_unit("ms"))
    frame = expected.cast(pl.Date) if zone == "date" else expected
    step = Step.of(frame["t"].gather([20, 0, 1, 2, 2, 4, 5, 6, 9, 10, 17]))
    assert (str(step), step.seasons) == (words, seasons)
    periods = frame.select(step.period(TIME))
    assert (np.diff(periods["t"]) == 1).all()
    assert periods.select(step.time(TIME)).to_series().to_list() == expected["t"].to_list()
    assert frame.select(step.after(TIME, 3)).to_series()[:-3].to_list() == expected["t"][3:].to_list()


def test_numbers_have_their_common_step():
    assert Step.of(pl.Series([1993.0, 2003, 1988, None])) == Step("number", 5, 3)
    assert Step.of(pl.Series([1949.0, 1949.083, 1949.167])).seasons == (12,)
    assert Step.of(pl.Series([0.1, 0.37])) is None
    assert Step.of(pl.Series([3, 3])) is None


def test_series_may_fall_on_different_days():
    days = pl.Series([0, 7, 14, 3, 10, 24], dtype=pl.Int32).cast(pl.Date)
    assert str(Step.of(days, pl.Series(list("aaabbb")))) == "1 week"


def test_a_local_clock_keeps_its_step_across_daylight_saving():
    times = pl.from_pandas(pd.Series(pd.date_range("2021-03-27", periods=9, freq="6h").tz_localize("CET")))
    assert str(Step.of(times)) == "6 hours"


def test_the_last_working_days_of_months_are_monthly():
    assert str(Step.of(pl.from_pandas(pd.Series(pd.date_range("2021", periods=30, freq="BME"))))) == "1 month"
