"""A time that is written with an offset goes by its own clock, and is still the true instant."""

import io
import sqlite3
from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import duckdb
import numpy as np
import polars as pl
import pytest

import ordinate as od
from ordinate.display.plots.profiles import Profiler

pytestmark = pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")
INDIA, YORK, SYDNEY = (
    timezone(timedelta(hours=5.5)),
    ZoneInfo("America/New_York"),
    ZoneInfo("Australia/Sydney"),
)
FORMULA = "y ~ t + C(weekday(t)) + hour(t) + I(t >= '2024-03-20') + I(t > '2024-04-01 00:00Z')"


def times(*zones, count=120):
    return [
        datetime(2024, 1, 1, i % 3 * 11, tzinfo=zones[i % len(zones)]) + timedelta(i) for i in range(count)
    ]


def frame(moments, spelled=datetime.isoformat):
    y = [50 * (t.isoweekday() == 1) + np.sin(t.timestamp()) for t in moments]
    return pl.DataFrame({"y": y, "t": list(map(spelled, moments))})


def csv(data):
    return od.Source(io.StringIO(data.write_csv()))


def by_python(moments):
    """The coefficients of FORMULA, and its fitted values."""
    x = np.array(
        [
            [
                *(1, t.timestamp() / 86_400, *(t.isoweekday() == day for day in range(2, 8)), t.hour),
                *((t.month, t.day) >= (3, 20), t > datetime(2024, 4, 1, tzinfo=UTC)),
            ]
            for t in moments
        ]
    )
    estimates = np.linalg.lstsq(x, frame(moments)["y"], rcond=None)[0]
    return estimates, x @ estimates


def assert_right(model, moments):
    np.testing.assert_allclose(list(model.estimates.values()), by_python(moments)[0], rtol=1e-6)


@pytest.mark.parametrize(
    ("zones", "spelled"),
    [
        ([INDIA], str),
        ([INDIA], "{:%Y-%m-%d %H:%M:%S %z}".format),
        ([YORK], "{:%d/%m/%Y %H:%M%z}".format),
        ([SYDNEY], lambda t: t.isoformat(timespec="milliseconds")[:-3]),
        ([UTC, INDIA, YORK, SYDNEY], lambda t: t.isoformat().replace("+00:00", "Z")),
    ],
)
def test_terms_go_by_each_cells_clock(tmp_path, zones, spelled):
    moments = times(*zones)
    data = csv(frame(moments, spelled))
    od.fit(data, FORMULA).save(tmp_path / "m.json")
    model = od.load(tmp_path / "m.json")
    assert_right(model, moments)
    np.testing.assert_allclose(model.predict(data)["prediction"], by_python(moments)[1], atol=1e-6)
    assert od.fit(data, "y ~ 1", where="weekday(t) == 1 & t >= '2024-01-08'").n == 17
    parts = Profiler(model.diagnose(data)).sample.sort("t")
    assert parts["hour(t)"].to_list() == [t.hour for t in sorted(moments, key=datetime.timestamp)]


def test_a_pattern_and_python_objects():
    moments = times(INDIA, YORK)
    spelled = frame(moments, "{:%a %b %d %H:%M:%S %z %Y}".format)
    assert_right(od.fit(od.Source(spelled, date_format="%a %b %d %H:%M:%S %z %Y"), FORMULA), moments)
    assert_right(od.fit({"y": spelled["y"], "t": moments}, FORMULA), moments)


@pytest.mark.parametrize("zone", [INDIA, YORK, SYDNEY])
def test_later_tables_with_types(zone):
    moments = times(zone)
    model, wanted = od.fit(frame(moments), FORMULA), by_python(moments)[1]
    for typed in (moments, [t.astimezone(UTC) for t in moments]):
        np.testing.assert_allclose(model.predict({"t": typed})["prediction"], wanted, atol=1e-6)
    model = od.fit(frame(moments), "y ~ C(weekday(t))")
    for typed in ([t.date() for t in moments], [t.replace(tzinfo=None) for t in moments]):
        assert model.predict({"t": typed}).equals(model.predict(frame(moments)))


def test_times_in_utc_are_refused_where_the_clock_is_unknown():
    data, later = frame(times(INDIA, YORK)), {"t": times(UTC)}
    with pytest.raises(od.DataError, match="clocks of several places"):
        od.fit(data, "y ~ hour(t)").predict(later)
    assert od.fit(data, "y ~ t").predict(later)["prediction"].count() == 120


def test_updates_merges_and_late_offsets():
    moments = times(UTC, count=30) + times(YORK)[30:]
    data = frame(moments)
    early, late = (od.fit(part, FORMULA) for part in (data[:30], data[30:]))
    assert_right(od.update(early, data[30:]), moments)
    assert_right(od.merge(early, late), moments)
    assert_right(od.merge(early, od.fit(data[30:], FORMULA, like=early)), moments)
    moments = times(UTC, count=100) * 101 + times(INDIA)
    assert_right(od.fit(frame(moments), FORMULA), moments)


def test_levels_are_labelled_by_the_clock():
    cells = [
        "2023-11-04 00:00-04:00",
        "2023-11-05 01:00-04:00",
        "2023-11-05 01:00-05:00",
        "2023-11-06 00:00-05:00",
    ]
    data = pl.DataFrame({"t": cells * 2, "y": range(8)})
    model = od.fit(data, "y ~ 0 + C(t)")
    labels = ["2023-11-04", "2023-11-05 01:00:00", "2023-11-05 01:00:00-05:00", "2023-11-06"]
    assert list(model.estimates) == [f"C(t)[{label}]" for label in labels]
    assert model.means(data, "t")["estimate"].to_list() == pytest.approx([2, 3, 4, 5])
    assert model.predict({"t": ["2023-11-06"]})["prediction"][0] == pytest.approx(5)


@pytest.mark.parametrize("zones", [[INDIA], [YORK], [INDIA, YORK]])
def test_auto_finds_the_written_weekday(zones):
    data = frame([t.replace(hour=0) for t in times(*zones)])
    model = od.fit(data, "y ~ t", auto=True)
    assert model.estimates["C(weekday(t))[1]"] > 40
    assert model.score(data).rmse < 1


def in_utc(moments):
    """As a typed column, and as pandas and DuckDB write it."""
    typed = [t.astimezone(UTC) for t in moments]
    spellings = "{:%Y-%m-%dT%H:%M:%S.000Z}", "{:%Y-%m-%d %H:%M:%S+00}"
    return [pl.DataFrame({"t": t}) for t in (typed, *(list(map(each.format, typed)) for each in spellings))]


def by_sql(model, later):
    found = duckdb.sql(model.to_sql(table="later", dialect="duckdb")).pl()["prediction"].to_numpy()
    if later["t"].dtype == pl.String:
        database = sqlite3.connect(":memory:")
        database.execute("CREATE TABLE later (t)")
        database.executemany("INSERT INTO later VALUES (?)", later.rows())
        rows = database.execute(model.to_sql(table="later", dialect="sqlite")).fetchall()
        database.close()
        np.testing.assert_allclose(np.array([row[-1] for row in rows], float), found)
    return found


def days_from(month, zone, hours=(0,)):
    return [datetime(2023, month, day, hour, tzinfo=zone) for day in range(2, 16) for hour in hours]


@pytest.mark.parametrize(
    ("zone", "first", "then", "hours"),
    [
        (YORK, 1, 7, [0]),
        (YORK, 7, 1, [0]),
        (timezone(timedelta(hours=-5)), 1, 7, [0]),
        (YORK, 1, 7, [9, 15]),
        (YORK, 1, 2, [0, 23]),
        (INDIA, 1, 7, [0, 23]),
    ],
)
def test_later_times_in_utc_keep_their_day(tmp_path, zone, first, then, hours):
    data, moments = frame(days_from(first, zone, hours)), days_from(then, zone, hours)
    od.fit(data, "y ~ weekday(t)").save(tmp_path / "m.json")
    model, written = od.load(tmp_path / "m.json"), frame(moments)
    wanted = np.polyval(list(model.estimates.values())[::-1], [t.isoweekday() for t in moments])
    for later in in_utc(moments):
        np.testing.assert_allclose(model.predict(later)["prediction"], wanted)
        np.testing.assert_allclose(by_sql(model, later), wanted)
        updated = od.update(model, later.with_columns(written["y"]))
        assert updated.estimates == od.update(model, written).estimates


@pytest.mark.parametrize("term", ["hour(t)", "weekday(t)", "I(t >= '2023-07-02')"])
def test_an_hour_of_doubt_that_changes_a_term_gives_no_prediction(term):
    model, moments = od.fit(frame(days_from(1, YORK, [0, 9])), f"y ~ {term}"), days_from(7, YORK)[:1]
    for later in in_utc(moments):
        with pytest.raises(od.DataError, match="in another season"):
            model.predict(later)
        assert np.isnan(by_sql(model, later)).all()
    assert model.predict({"t": moments}).equals(model.predict(frame(moments)))
