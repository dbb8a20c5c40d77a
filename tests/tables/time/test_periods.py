from datetime import date

import numpy as np
import polars as pl
import pytest

import ordinate as od

Y = np.random.default_rng(0).normal(size=40).cumsum()
SLOPE = np.polyfit(Y[:-1], Y[1:], 1)[0]


def starts(every):
    return pl.date_range(date(2001, 1, 1), date(2020, 1, 1), every, eager=True)[: len(Y)]


@pytest.mark.parametrize(
    "pattern", ["%Y%m", "%Y-%m", "%YM%m", "%b %Y", "%Y %B", "%Y Q%q", "%YQ%q", "%Y-q%q", "Q%q %Y"]
)
def test_lags_cross_the_new_year_however_periods_are_written(pattern, tmp_path):
    path, times = tmp_path / "periods.csv", starts("1q" if "%q" in pattern else "1mo")
    pl.DataFrame({"t": times.dt.strftime(pattern), "y": Y}).reverse().write_csv(path)
    model = od.fit(path, "y ~ lag(y)", time="t")
    assert model.n == len(Y) - 1
    assert model.coefficients["estimate"][1] == pytest.approx(SLOPE, rel=1e-12)
    model.save(tmp_path / "model.json")
    assert od.load(tmp_path / "model.json").score(path).n == len(Y) - 1


@pytest.mark.parametrize("pattern", ["%G-W%V", "%G W%V", "%GW%-V"])
def test_iso_weeks_are_their_mondays_through_a_year_of_53(pattern):
    mondays = pl.date_range(date(2020, 9, 7), date(2022, 1, 1), "1w", eager=True)
    rows = {"t": mondays[: len(Y)].dt.strftime(pattern), "y": Y}
    model = od.fit(rows, "y ~ lag(y)", time="t")
    assert model.coefficients["estimate"][1] == pytest.approx(SLOPE, rel=1e-12)
    assert model.forecast(rows, 1)["t"][0] == mondays[len(Y)]


def test_packed_months_have_the_errors_and_the_future_of_dates():
    dated = pl.DataFrame({"t": starts("1mo"), "y": Y})[:35]
    packed = dated.with_columns(t=pl.col("t").dt.strftime("%Y%m").cast(pl.Int64))
    one, other = (od.fit(rows, "y ~ lag(y)", time="t", se="HAC") for rows in (dated, packed))
    assert other.coefficients.equals(one.coefficients)
    assert other.forecast(packed, steps=3)["t"].to_list() == [200312, 200401, 200402]


def test_a_counter_that_passes_twelve_is_no_month():
    assert od.fit(pl.DataFrame({"t": 200_001 + np.arange(40), "y": Y}), "y ~ lag(y)", time="t").n == 39


def test_the_advice_on_holidays_is_given_and_works():
    days = pl.date_range(date(2024, 1, 1), date(2024, 3, 1), eager=True)
    days = days.filter((days.dt.weekday() <= 5) & (days != date(2024, 1, 15)))[: len(Y)]
    rows = pl.DataFrame({"date": days, "y": Y})
    assert "A holiday is a gap" in " ".join(od.fit(rows, "y ~ lag(y)", time="date").notes)
    with pytest.warns(od.OrdinateWarning, match="A holiday is a gap"):
        od.rolling(rows, "y ~ lag(y)", time="date", window=10)
    model = od.fit(rows.with_columns(day=pl.col("date").rank("dense")), "y ~ lag(y)", time="day")
    assert model.coefficients["estimate"][1] == pytest.approx(SLOPE, rel=1e-12)


@pytest.mark.parametrize("pattern", ["%Y-%m", "%Y Q%q"])
def test_a_target_takes_written_periods(pattern):
    rows = pl.DataFrame({"t": starts("1q").dt.strftime(pattern), "y": Y})
    assert od.fit(rows, target="y", time="t").forecast(rows, steps=1)["t"].to_list() == [date(2011, 1, 1)]
