"""Questions to models with hats, against differences and averages of `predict`."""

from functools import cache

import numpy as np
import polars as pl
import pytest

import ordinate as od
from ordinate.checks.remedies import for_bend

FORMULA = (
    "y ~ smooth(x, log(z), df=4) + smooth(g, x, df=4) + smooth(z, period=1.5, df=4)"
    " + smooth(hour(d), C(weekday(d)), df=4)"
)


def rows(seed, n=300):
    rng = np.random.default_rng(seed)
    x, z, g = rng.uniform(0, 4, n), rng.uniform(1, 3, n), rng.choice(["a", "b"], n)
    hours = rng.integers(0, 999, n)
    y = x * z + (g == "a") * x**2 + np.sin(4.2 * z) + np.sin(hours / 3.82) * (hours // 24 % 7)
    d = pl.from_epoch(pl.Series(hours * 3600))
    return pl.DataFrame({"x": x, "z": z, "g": g, "d": d, "y": y + rng.normal(0, 0.3, n)})


@cache
def model():
    return od.fit(rows(0), FORMULA)


def average(data):
    return model().predict(data)["prediction"].mean()


@pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")
@pytest.mark.parametrize("column", ["x", "z"])
def test_slopes_are_finite_differences(column):
    data = rows(1).with_columns(pl.col(column) * 1.2)  # none at a knot, and some beyond them
    after, before = (average(data.with_columns(pl.col(column) + step)) for step in (1e-6, -1e-6))
    assert model().slopes(data, column)["estimate"][0] == pytest.approx((after - before) / 2e-6, rel=1e-7)


def test_means_of_the_calendar_parts_in_a_pair():
    data = rows(0)
    found = model().means(data, "weekday(d)", at={"hour(d)": 5})
    days = pl.DataFrame({"d": pl.from_epoch(pl.Series((np.arange(4, 11) * 24 + 5) * 3600))})  # from a Monday
    grid = days.with_columns(x=data["x"].mean(), z=data["z"].mean())
    each = [model().predict(grid.with_columns(g=pl.lit(g)))["prediction"].to_numpy() for g in "ab"]
    np.testing.assert_allclose(found["estimate"], np.mean(each, axis=0), rtol=1e-10)


def test_a_pair_does_not_inflate_the_terms_on_its_sides():
    data = rows(0).with_columns(z=pl.col("z") + pl.col("x"))
    found = od.fit(data, "y ~ x + z + smooth(x, g, df=4)").vif()
    expected = 1 / (1 - np.corrcoef(data["x"], data["z"])[0, 1] ** 2)
    assert found["vif"].to_list() == [pytest.approx(expected), pytest.approx(expected), None]


def test_the_remedy_for_a_bend_knows_that_a_side_is_smooth():
    found = model().diagnose(rows(0))
    assert for_bend(found._fit, found._sums, "x").startswith("give the smooth of x a larger df")
