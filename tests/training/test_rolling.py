"""Rolling fits against a fit of each window, and against simulated truth."""

import io
from datetime import date, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import run
from matplotlib.figure import Figure

import ordinate as od
from ordinate import plots

pytestmark = pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")


def awkward(count=240, seed=0):
    """Shuffled, with large means, repeated and missing times, gaps, and a level that comes and goes."""
    rng = np.random.default_rng(seed)
    days, x = rng.integers(0, 150, count), rng.normal(size=count)
    table = pl.DataFrame(
        {
            "shop": rng.choice(["b", "a"], count),
            "day": [date(2020, 1, 1) + timedelta(int(day)) for day in days],
            "x": x + 1e8,
            "z": rng.normal(size=count),
            "kind": np.where(abs(days - 70) < 12, "rare", rng.choice(["p", "q"], count)),
            "w": rng.integers(0, 5, count),
            "y": 1e9 + 2 * x + days / 20 + rng.normal(size=count),
        }
    )
    row = pl.int_range(count)
    return table.with_columns(
        pl.when(row % n != 5).then(pl.col(name)).alias(name)
        for name, n in {"x": 17, "day": 41, "shop": 53}.items()
    )


def window_of(table, row, window):
    own = table.filter(pl.col("shop") == row["shop"], pl.col("day") <= row["day"])
    if isinstance(window, str):
        return own.filter(pl.col("day") > pl.lit(row["day"]).dt.offset_by("-" + window))
    if window and len(own) < window:
        return None
    return own.filter(pl.col("day") >= own["day"].sort()[-window]) if window else own


@pytest.mark.parametrize(
    ("formula", "window", "options"),
    [
        ("y ~ x + day", 25, {}),
        ("y ~ x * z + kind", "70d", {"weights": "w"}),
        ("y ~ z + I(z^2) + offset(x)", "2mo", {"frequency_weights": "w"}),
        ("y ~ x + kind:z", None, {}),
        ("z ~ 0 + x + w", 30, {}),
    ],
)
@pytest.mark.parametrize("chunk_rows", [None, 23])
def test_each_row_is_a_fit_of_its_window(formula, window, options, chunk_rows):
    table, compared = awkward(), 0
    source = od.Source(table, chunk_rows=chunk_rows)
    found = od.rolling(source, formula, time="day", series="shop", window=window, **options)
    assert found.select("shop", "day").equals(table.select("shop", "day"))
    assert found.filter(pl.col("day").is_null() | pl.col("shop").is_null())["n"].is_null().all()
    for row in found.drop_nulls(["shop", "day"]).gather_every(13).iter_rows(named=True):
        if (own := window_of(table, row, window)) is None:
            assert row["sigma"] is None
        elif len(own) > 20:
            model, compared = od.fit(own, formula, **options), compared + 1
            expected = {"n": model.n, "sigma": model.sigma, "r_squared": model.r_squared}
            for term, estimate, error in model.coefficients.select("term", "estimate", "std_error").rows():
                expected |= {
                    "estimate[day]" if term == "day" else term: estimate,
                    f"std_error[{term}]": error,
                }
            known = {name: value for name, value in [*row.items()][2:] if value is not None}
            assert known == pytest.approx(expected, rel=1e-10)
    assert compared > 8


def line(count=200, seed=0):
    x, noise = np.random.default_rng(seed).normal(size=(2, count))
    return {"t": np.arange(count), "x": x, "y": 1 + 2 * x + noise}


@pytest.mark.parametrize(("column", "wild"), [("x", 1e15), ("y", 1e200)])
def test_a_wild_value_leaves_no_trace(kernel, column, wild):
    for place in (58, 59):
        clean, spoilt = line(), line()
        spoilt[column][place] = wild
        a, b = (od.rolling(data, "y ~ x", time="t", window=20).to_numpy() for data in (clean, spoilt))
        outside = np.r_[19:place, place + 20 : 200]
        assert b[outside] == pytest.approx(a[outside], rel=1e-13)


def test_singular_windows_get_nulls(kernel):
    data = line()
    data["x"][50:80] = 0.1
    found = od.rolling(data, "y ~ x", time="t", window=10)
    assert found["x"].is_null().arg_true().to_list() == [*range(9), *range(59, 80)]
    assert found["n"].to_list() == [*range(1, 10), *[10] * 191]
    with pytest.warns(od.OrdinateWarning, match="No window"):
        assert od.rolling(data, "y ~ x + I(3*x + 1)", time="t", window=10)["Intercept"].is_null().all()


@pytest.mark.parametrize(("half_life", "window"), [(3, None), ("6i", 25)])
def test_errors_of_fading_fits_are_true(half_life, window):
    rng, count, length = np.random.default_rng(1), 4000, 40
    x, w = (np.tile(rng.uniform(1, 5, length), count) for _ in range(2))
    t, series = np.tile(np.arange(length) * 2, count), np.arange(count).repeat(length)
    data = {"t": t, "s": series, "x": x, "w": w, "y": 1 + 2 * x + 3 * rng.normal(size=len(x)) / w**0.5}
    found = od.rolling(data, "y ~ x", time="t", series="s", half_life=half_life, window=window, weights="w")
    last = found.filter(pl.col("t") == t[-1])
    assert (last["sigma"] ** 2).mean() == pytest.approx(9, rel=0.03)
    for term in ("Intercept", "x"):
        assert (last[f"std_error[{term}]"] ** 2).mean() == pytest.approx(last[term].var(), rel=0.08)
    faded = {**{name: values[:length] for name, values in data.items()}}
    faded["w"] = (
        w[:length] * 0.5 ** (np.arange(length)[::-1] / 3) * (np.arange(length) >= length - (window or 99))
    )
    assert last["x"][0] == pytest.approx(od.fit(faded, "y ~ x", weights="w").estimates["x"], rel=1e-10)


def test_filtered_rows_take_no_place_and_pandas_gives_pandas():
    table = pd.DataFrame(line(), index=np.arange(200) + 7)
    found = od.rolling(table, "y ~ x", time="t", window=10, where="x > 0", keep="y")
    alone = od.rolling(table[table.x > 0], "y ~ x", time="t", window=10, keep="y")
    pd.testing.assert_frame_equal(found[table.x > 0], alone, check_dtype=False)
    assert found.x[table.x <= 0].isna().all() and alone.x.notna().sum() > 50


def test_lags_are_those_of_the_whole_series():
    table = pl.DataFrame(line()).with_columns(a=pl.col("t") % 2, b=pl.col("t") // 2 % 2, t=pl.col("t") // 4)
    table = table.with_columns(
        before=pl.col("y").shift().over("a", "b"), rise=pl.col("x").diff().over("a", "b")
    )
    table, options = table.sample(fraction=1, shuffle=True, seed=0), {"time": "t", "window": 12}
    found = od.rolling(table, "y ~ lag(y) + diff(x)", series=["a", "b"], **options)
    own = table.with_columns(s=2 * pl.col("a") + pl.col("b"))
    expected = od.rolling(own, "y ~ before + rise", series="s", **options)
    assert found.columns[:6] == ["a", "b", "t", "n", "Intercept", "lag(y)"]
    assert found[:, 3:].to_numpy() == pytest.approx(expected[:, 2:].to_numpy(), rel=1e-12, nan_ok=True)
    assert len(plots.coefficient_over_time(found, ax=Figure().add_subplot()).get_legend().texts) == 4


def test_times_that_doubles_would_merge_are_refused():
    with pytest.raises(od.DataError, match="too large"):
        od.rolling({**line(), "t": 17 * 10**17 + np.arange(200)}, "y ~ x", time="t")


def test_gaps_are_reported():
    with pytest.warns(od.OrdinateWarning, match=r"x \(14\)"):
        od.rolling(awkward(), "y ~ x", time="day")


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ poly(x, 2)", {}, "learns from all the rows"),
        ("y ~ smooth(x)", {}, "learns from all the rows"),
        ("scale(y) ~ x", {}, "learns from all the rows"),
        ("y ~ x | shop", {}, "no absorbed or random"),
        ("y ~ x + (1 | shop)", {}, "no absorbed or random"),
        ("y, z ~ x", {}, "one response"),
        ("y ~ x", {"window": 2.5}, "whole number of rows"),
        ("y ~ x", {"window": "90 days"}, "such as 90d"),
        ("y ~ x", {"half_life": 0}, "above zero"),
        ("y ~ x", {"window": "5i"}, "holds dates"),
        ("y ~ x", {"window": "5d", "time": "z"}, "holds numbers"),
        ("y ~ x + z", {"window": 2}, "3 coefficients"),
        ("y ~ x", {"series": "day"}, "both"),
        ("y ~ log(z)", {}, "data row"),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises(od.OrdinateError, match=message):
        od.rolling(awkward(), formula, **{"time": "day", **options})


def test_the_command_and_the_picture(tmp_path):
    awkward().write_csv(path := tmp_path / "sales.csv")
    words = ["rolling", str(path), "y ~ z", "--time", "day", "--series", "shop", "--window", "30"]
    expected = od.rolling(awkward(), "y ~ z", time="day", series="shop", window=30)
    assert pl.read_csv(io.StringIO(run(*words).out), try_parse_dates=True).equals(expected)
    assert run(*words, "--plot", str(tmp_path / "z.svg")).code == 0
    assert "Coefficient of z" in (tmp_path / "z.svg").read_text()
    drawn = plots.coefficient_over_time(expected, ax=Figure().add_subplot()).lines[0].get_ydata()
    own = expected.filter(shop="a").drop_nulls("day").unique("day").sort("day")
    assert np.array_equal(drawn, own["z"].to_numpy(), equal_nan=True)


@pytest.mark.parametrize("late", [None, 0, 50, 150])
def test_rows_that_are_in_order_until_late(late):
    table = pl.DataFrame(line()).with_columns(s=pl.col("t") // 100)
    expected = od.rolling(table, "y ~ x", time="t", series="s", window=9)
    order = np.arange(200) if late is None else np.r_[:late, late + 25 : 200, late : late + 25]
    source = od.Source(table[order], chunk_rows=25)
    found = od.rolling(source, "y ~ x", time="t", series="s", window=9).sort("t")
    assert found.to_numpy() == pytest.approx(expected.to_numpy(), rel=1e-12, nan_ok=True)
