"""Reading the latest periods of each series."""

import numpy as np
import polars as pl

from ordinate.forecasting import histories
from ordinate.forecasting.histories import TimeAxis, read_histories
from ordinate.tables.table import Table
from ordinate.tables.time.step import Step

AXIS = TimeAxis("t", ("shop",), Step("number", 1))
NAN = np.nan


def opened(data, batch_rows=1000):
    table = Table(data, [])
    table.select({name: "label" if name == "shop" else "number" for name in data.columns})
    table.batch_rows = batch_rows
    return table


def test_series_are_lined_up_at_their_own_last_response():
    data = pl.DataFrame(
        {
            "shop": list("bbbaaaa"),
            "t": [1, 2, 4, 7, 8, 9, 10],
            "y": [1, 2, 4, 7, 8, None, None],
            "x": range(7),
        }
    )
    future = opened(pl.DataFrame({"t": [5, 10], "x": [50, 100]}))
    found = read_histories(opened(data), AXIS, "y", 3, steps=2, future=future)
    assert found.labels == ("a", "b") and found.ends.tolist() == [8, 4]
    np.testing.assert_array_equal(found.values, [[NAN, 7, 8], [2, NAN, 4]])
    np.testing.assert_array_equal(found.numbers("x")[:, 3:], [[5, 100], [50, NAN]])
    assert found.rows([-1, 2]).frame.select("shop", "t").rows() == [("a", 7), ("a", 10), ("b", 3), ("b", 6)]


def test_old_rows_are_let_go_in_any_order(monkeypatch):
    monkeypatch.setattr(histories, "_SPARE_CELLS", 50)
    data = pl.DataFrame({"shop": [1, 2] * 500, "t": np.arange(1000) // 2, "y": np.arange(1000)})
    found = read_histories(opened(data.sample(fraction=1, shuffle=True, seed=0), 100), AXIS, "y", 2)
    assert found.values.tolist() == [[996, 998], [997, 999]]
    assert found._batch.count == 5
