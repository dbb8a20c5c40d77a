"""Calendar terms, against Python's own calendar and against columns that Polars makes by hand."""

from datetime import UTC, date, datetime, timedelta
from functools import cache

import numpy as np
import polars as pl
import pytest
from drawing import sentence
from polars.testing import assert_frame_equal

import ordinate as od
from ordinate import plots
from ordinate.design.functions.calendar import CALENDAR, part_of, zone_named
from ordinate.display.plots.profiles import Profiler
from ordinate.tables.columns.spellings import in_days

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
ZONES = [None, "America/New_York", "Australia/Lord_Howe", "Asia/Kathmandu", "Pacific/Apia", "-03:30"]
FORMULA = "y ~ d + C(month(d), ref=6) + x:factor(weekday(d)) + ns(hour(d), df=3) + I(dayofyear(d) > 100)"


def by_hand(text):
    """The same, with the columns that Polars made."""
    for function in CALENDAR:
        text = text.replace(f"{function}(d)", function)
    return text


@cache
def table():
    rng, n = np.random.default_rng(0), 600
    hours = np.sort(rng.integers(0, 3 * 8760, n))
    times = [datetime(2020, 2, 1, tzinfo=UTC) + timedelta(hours=int(hour)) for hour in hours]
    d = pl.col("d").dt
    frame = pl.DataFrame({"d": times, "x": rng.normal(size=n), "g": rng.choice(["a", "b"], n)})
    frame = frame.with_columns(d.convert_time_zone("America/New_York"), w=rng.uniform(1, 2, n))
    frame = frame.with_columns(
        year=d.year(), month=d.month(), weekday=d.weekday(), hour=d.hour(), dayofyear=d.ordinal_day()
    )
    return frame.with_columns(y=pl.col("month").sin() + 5 * (pl.col("weekday") == 6) + rng.normal(size=n))


def assert_same(model, other):
    np.testing.assert_allclose(list(model.estimates.values()), list(other.estimates.values()), rtol=1e-9)


@pytest.mark.parametrize("zone", ZONES)
def test_parts_agree_with_python(zone):
    rng = np.random.default_rng(1)
    quarters = [rng.integers(a, b, 300) for a, b in ((-3_000_000, -2_700_000), (-50_000, 50_000))]
    quarters += [start * 96 + np.arange(200) for start in (15_337, 19_428, 19_448, 19_666)]  # clocks change
    times = [EPOCH + timedelta(minutes=15 * int(quarter)) for quarter in np.concatenate(quarters)]
    times += [time - timedelta(microseconds=1) for time in times]
    times += [datetime(year, 3, 1, 13, tzinfo=UTC) for year in (2, 1600, 2000, 2100, 2400, 9998)]
    local = [time.astimezone(zone_named(zone)) for time in times]
    wanted = [(t.year, t.month, t.isoweekday(), t.hour, t.timetuple().tm_yday) for t in local]
    days = in_days(pl.Series([*times, None])).to_numpy()
    found = np.column_stack([part_of(function, days, zone) for function in CALENDAR])
    np.testing.assert_array_equal(found, [*wanted, [np.nan] * 5])


def test_cycles_hold_their_values():
    for function, first in {"month": 1, "weekday": 1, "hour": 0, "dayofyear": 1}.items():
        period = CALENDAR[function]
        assert set(part_of(function, np.arange(0, 1500, 1 / 16 + 1 / 64), None)) == set(
            range(first, first + period)
        )


@pytest.mark.parametrize(
    "options", [{}, {"weights": "w", "se": "HC1"}, {"penalty": od.Ridge(0.1)}, {"where": "year(d) > 2020"}]
)
def test_fits_match_columns_made_by_hand(options, tmp_path):
    formula = FORMULA + ("" if "penalty" in options else " | g")
    plain = {name: by_hand(value) if name == "where" else value for name, value in options.items()}
    model, other = od.fit(table(), formula, **options), od.fit(table(), by_hand(formula), **plain)
    assert list(map(by_hand, model.estimates)) == list(other.estimates)
    assert_same(model, other)
    model.save(tmp_path / "model.json")
    new = table().tail(20)
    found = od.load(tmp_path / "model.json").explain(
        new.with_columns(pl.col("d").dt.convert_time_zone("UTC"))
    )
    np.testing.assert_allclose(found.drop("note"), other.explain(new).drop("note"), rtol=1e-8, atol=1e-9)


def test_levels_are_named_and_ordered():
    names = list(od.fit(table(), "y ~ C(month( d ), ref=6) + month:g").estimates)
    assert names[1:12] == [f"C(month(d))[{month}]" for month in range(1, 13) if month != 6]
    first = od.fit(table(), "y ~ 0 + relevel(weekday(d), ref='7')").estimates
    assert list(first)[:2] == ["C(weekday(d))[7]", "C(weekday(d))[1]"]


def test_updates_merges_and_groups():
    formula, early, late = "y ~ C(month(d)) + hour(d)", table().head(100), table().tail(500)
    whole, first = od.fit(table(), formula), od.fit(early, formula)
    assert len(first.estimates) < len(whole.estimates)
    assert_same(od.update(first, late), whole)
    assert_same(od.merge(first, od.fit(late, formula)), whole)
    assert_same(od.fit(table(), formula, by="g")["a"], od.fit(table().filter(g="a"), by_hand(formula)))


def test_missing_dates():
    gaps = table().with_columns(pl.when(pl.int_range(600) % 40 > 0).then("d"))
    assert_same(od.fit(gaps, "y ~ C(month(d))"), od.fit(gaps.drop_nulls(), "y ~ C(month)"))
    filled = gaps.with_columns(
        gap=pl.col("d").is_null(), month=pl.col("d").fill_null(pl.col("d").median()).dt.month()
    )
    model = od.fit(gaps, "y ~ C(month(d))", missing="impute")
    assert_same(model, od.fit(filled, "y ~ C(month) + gap"))
    assert list(Profiler(model.diagnose(gaps)).terms) == ["month(d)", "C(month(d))"]


@pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")
def test_notes_on_later_dates():
    new = {"d": [datetime(2023, 12, 31, 12), datetime(2024, 1, 1, 4), datetime(2024, 1, 1, 5)]}

    def notes(formula, **options):
        return od.fit(table(), formula, **options).predict(new)["note"].to_list()

    outside = "d is outside the training range"
    assert notes("y ~ C(month(d)) + hour(d) + smooth(weekday(d))") == [None] * 3
    assert notes("y ~ year(d) + hour(d)") == [None, None, outside]  # New York is five hours behind
    assert notes("y ~ d + hour(d)") == [outside] * 3
    assert notes("y ~ C(month(d))", where="month < 12") == ["unseen level of month(d): 12"] * 2 + [None]


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ month(x)", {}, "month.x. needs a date, but 'x' is a number column"),
        ("y ~ C(hour(g))", {}, "needs a date, but 'g' is a text column"),
        ("y ~ x", {"where": "year(year) > 2020"}, "write year or C.year."),
        ("y ~ month(d + 1)", {}, "takes the name of a column"),
        ("y ~ wday(d)", {}, "Write weekday"),
        ("y ~ C(month(d), ref=13)", {}, "has no level '13'"),
        ("y ~ C(month(d)) + `month(d)`", {}, "Rename the column"),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises(od.FormulaError, match=message):
        od.fit(table().with_columns(pl.col("x").alias("month(d)")), formula, **options)


@pytest.mark.parametrize(
    ("ask", "column", "options"),
    [
        ("means", "month(d)", {}),
        ("means", "weekday(d)", {"at": {"hour(d)": [3, 9]}}),
        ("slopes", "month(d)", {}),
        ("slopes", "hour(d)", {}),
        ("slopes", "x", {"by": "weekday(d)"}),
    ],
)
def test_questions_take_parts_for_columns(ask, column, options):
    found = getattr(od.fit(table(), FORMULA), ask)(table(), column, **options)
    plain = {
        name: by_hand(given) if name == "by" else {by_hand(key): value for key, value in given.items()}
        for name, given in options.items()
    }
    wanted = getattr(od.fit(table(), by_hand(FORMULA)), ask)(table(), by_hand(column), **plain)
    assert_frame_equal(found.rename(by_hand).drop("term", strict=False), wanted.drop("term", strict=False))


def test_quarters():
    found = od.fit(table(), "y ~ cut(month(d), c(0, 3, 6, 9, 12))").means(table(), "month(d)")
    wanted = table().group_by(quarter=pl.col("d").dt.quarter()).agg(pl.col("y").mean()).sort("quarter")
    np.testing.assert_allclose(found["estimate"], wanted["y"])


def test_questions_about_the_date_itself():
    model = od.fit(table(), "y ~ d + C(month(d)) + hour(d)", where="month < 12")
    found = model.means(table(), "d", at={"d": "2021-07-04 13:00"})["estimate"]
    assert found[0] == pytest.approx(model.predict({"d": [datetime(2021, 7, 4, 17)]})["prediction"][0])
    with pytest.warns(od.OrdinateWarning, match=r"jumps.*also ask about 'month.d.' and 'hour.d.'"):
        assert model.slopes(table(), "d")["estimate"][0] == pytest.approx(model.estimates["d"])
    with pytest.raises(od.OptionError, match=r"month.d. is 12, a level that the model has not seen"):
        model.means(table(), "d", at={"d": date(2021, 12, 4)})


def test_pictures_run_over_one_cycle():
    model = od.fit(table(), "y ~ d + C(weekday(d)) + month(d)")
    found = model.diagnose(table())
    ax = plots.effect(found, term="C(weekday(d))")
    assert [label.get_text() for label in ax.get_yticklabels()][::6] == ["Monday", "Sunday"]
    x, y = plots.effect(found, term="month(d)").lines[-1].get_data()
    assert list(x) == list(range(1, 13))
    np.testing.assert_allclose(np.diff(y), model.estimates["month(d)"], rtol=1e-6)  # the other parts are held
    assert "highest where weekday(d) is Saturday" in sentence(found, "weekday(d)")
    assert "from January to December" in sentence(found, "month(d)")


def test_means_of_a_part_that_the_filter_uses_too():
    days = pl.date_range(date(2020, 1, 1), date(2020, 4, 9), eager=True)
    data = pl.DataFrame({"d": days, "y": np.random.default_rng(0).normal(size=len(days))})
    model = od.fit(data, "y ~ C(weekday(d))", where="weekday(d) < 6")
    by_hand = data.group_by(pl.col("d").dt.weekday()).agg(pl.col("y").mean()).sort("d").head(5)
    assert model.means(data, "weekday(d)")["estimate"].to_list() == pytest.approx(by_hand["y"].to_list())
