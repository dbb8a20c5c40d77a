"""Names of series and times, as people and spreadsheets write them."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

import ordinate as od

DAYS = [date(2024, 2, 1) + timedelta(i) for i in range(20)]
X, Y = np.random.default_rng(0).normal(size=(2, 40))
ROWS = pl.DataFrame({"day": DAYS * 2, "shop": ["North"] * 20 + ["South"] * 20, "x": X, "y": Y})
ORDER = {"time": "day", "series": "shop"}


@pytest.mark.parametrize(
    "asked", [{"formula": "y ~ lag(y)"}, {"formula": "y ~ x", "se": "HAC"}, {"target": "y"}]
)
def test_a_misspelt_series_gets_a_note(asked):
    rows = ROWS.with_columns(ROWS["shop"].scatter(7, "north."))
    assert sum("'North' beside 'north.'" in note for note in od.fit(rows, **asked, **ORDER).notes) == 1


def test_rolling_warns_of_a_misspelt_series():
    with pytest.warns(od.OrdinateWarning, match="'NORTH' beside 'North'"):
        od.rolling(ROWS.with_columns(ROWS["shop"].scatter(7, "NORTH")), "y ~ x", window=5, **ORDER)


def test_a_spreadsheets_day_count_is_named(tmp_path):
    (tmp_path / "future.csv").write_text("day,x\n45343,1\n")
    with pytest.raises(od.DataError, match=r"'45343' is not a date.*format it as dates"):
        od.fit(ROWS, "y ~ lag(y) + x", **ORDER).forecast(ROWS, 1, future=tmp_path / "future.csv")


def test_an_infinite_cell_in_a_history_or_a_future_is_named():
    model, future = od.fit(ROWS, "y ~ lag(y) + x", **ORDER), {"day": [date(2024, 2, 21)], "x": [np.inf]}
    with pytest.raises(od.DataError, match="row 1: 'x' is infinite"):
        model.forecast(ROWS, 1, future=future)
    with pytest.raises(od.DataError, match="row 4: 'y' is infinite"):
        model.forecast(ROWS.with_columns(ROWS["y"].scatter(3, np.inf)), 1, future=future | {"x": [1.0]})
