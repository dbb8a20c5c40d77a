"""The exported query, run on real databases, against `predict`."""

import contextlib
import io
import math
import sqlite3
import unicodedata
from datetime import UTC, date, datetime, time, timedelta
from functools import cache
from zoneinfo import ZoneInfo

import duckdb
import numpy as np
import polars as pl
import psycopg
import pytest
from databases import OPENERS, Database
from helpers import AMES, SHARED, needs_shared

import ordinate as od

pytestmark = pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")


@pytest.fixture(scope="module", params=list(OPENERS))
def database(request):
    with OPENERS[request.param]() as connection:
        yield Database(request.param, connection)


@cache
def training():
    rng, n = np.random.default_rng(0), 240
    x, k = rng.uniform(0.5, 9, n), rng.integers(1, 5, n)
    frame = pl.DataFrame(
        {
            "x": x,
            "z": rng.uniform(1, 3, n),
            "k": k,
            "m": rng.integers(2, 9, n),
            "g": rng.choice(["a", "b", "café"], n),
            "h": rng.choice(["u", "v"], n),
            "flag": rng.random(n) < 0.5,
            "day": [date(2020, 1, 1) + timedelta(int(d)) for d in rng.integers(0, 6, n)],
            "time": [datetime(2020, 1, 1) + timedelta(seconds=int(s)) for s in rng.integers(0, 10**6, n)],
            "y": 20 + x + k + rng.normal(size=n),
            "y2": 9 + np.sin(x) + rng.normal(size=n),
        }
    )
    gaps = (pl.int_range(n) % 31 != i for i in range(9))
    return frame.with_columns(pl.when(kept).then(name) for name, kept in zip(frame.columns, gaps))


@cache
def awkward():
    """Some training rows, and one good row with each of its cells made awkward in turn."""
    changes = {
        "x": [0.0, -1.0, -0.5, 1e-20, 30.0, math.nan, math.inf, -math.inf],
        "z": [0.0, -2.0, math.nan],
        "k": [0, -1, 99],
        "m": [0],
        "g": ["new", "", "  ", " b\t", "a\u00a0", "A", "NA", unicodedata.normalize("NFD", "café")],
        "h": ["new"],
        "day": [date(2021, 3, 4)],
    }
    good = training().drop_nulls().head(1)
    rows = [
        good.with_columns(pl.lit(value, good[name].dtype).alias(name))
        for name, values in changes.items()
        for value in values
    ]
    return pl.concat([training().head(40), *rows])


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("k ~ x * g + offset(log(m))", {"family": "poisson"}),
        ("y ~ log(x) + z | g", {"family": "gamma", "by": "h"}),
        ("h ~ x + z + (1 | g)", {"family": "binomial"}),
    ],
)
def test_a_family_gives_its_mean(database, formula, options):
    database.check(od.fit(training(), formula, **options), awkward())


@pytest.mark.parametrize(("family", "ends"), [("poisson", [0, None]), ("binomial", [0, 1])])
def test_a_link_does_not_overflow(database, family, ends):
    model = od.fit({"x": [1.0, 2, 3, 4, 5], "y": [0, 1, 0, 1, 1]}, "y ~ x", family=family)
    found = database.check(model, pl.DataFrame({"x": [-1e6, 1e6, -300.0, 300.0]}))
    assert found["prediction"].head(2).to_list() == ends


@pytest.mark.parametrize("formula", ["y ~ x + g", "y ~ x + alone", "y ~ x + alone | h", "y ~ x | g"])
def test_rows_like_the_separated_ones_get_null(database, formula):
    is_alone = pl.col("g") == "a"
    data = training().drop_nulls().with_columns(y=pl.col("k") * ~is_alone, alone=is_alone * pl.col("z"))
    found = database.check(od.fit(data, formula, family="poisson"), data)
    assert found["prediction"].is_null().to_list() == (data["g"] == "a").to_list()


@pytest.mark.parametrize("by", [None, "h"])
@pytest.mark.parametrize("form", ["line", "count"])
def test_a_target_keeps_within_its_limits(database, form, by):
    rng, x = np.random.default_rng(0), np.linspace(0, 3, 200)
    y = 4 * x + rng.random(200) if form == "line" else rng.poisson(np.exp(x)).astype(float)
    data = pl.DataFrame({"x": x, "h": ["u", "v"] * 100, "y": y})
    new = pl.DataFrame({"x": [-1e6, -5.0, 1, 9, 1e6, None] * 2, "h": ["u"] * 6 + ["v"] * 5 + ["new"]})
    found = database.check(od.fit(data, target="y", by=by), new)["prediction"]
    assert found.min() >= 0


RIDGE, IMPUTE = {"penalty": od.Ridge(2.0)}, {"missing": "impute"}
CASES = [
    ("y ~ 1", {}),
    ("y ~ 0 + g + x", {}),
    ("y ~ log(x) + log2(z) + log10(m) + sqrt(k)", {}),
    ("y ~ log1p(x) + abs(z - 2) + sin(x) + cos(z) + exp(-x^2) + scale(k) + center(m)", {}),
    ("y ~ I(k / m) + I(1 / x) + I(x - (z - k) * -2)", {}),
    ("y ~ I(x^0.5) + I(z^-2) + I(z^k) + I(2^-m)", {}),
    ("y ~ I(x > 3) + I(k == 2 | z < 2) + I(!flag & m >= 4) + I(g == 'café') + I('u' != h)", {}),
    ("y ~ poly(x, 4) + poly(z, 3, raw=True)", {}),
    ("y ~ bs(x, df=6) + ns(z, df=3)", {}),
    ("y ~ ns(x, df=3) * h + poly(z, 2):poly(m, 2)", {}),
    ("y ~ g * h * x + C(k, ref=3)", {}),
    ("y ~ flag + day + time + I(day > '2020-01-03')", {}),
    ("y ~ C(flag) + C(day)", {}),
    ("y ~ x + I(2 * x) + offset(log(z)) + offset(k)", {}),
    ("y ~ x + h | g", {}),
    ("y ~ x | k", {}),
    ("y ~ smooth(x) + g * h + z:g + C(k)", RIDGE),
    ("y ~ x + z + g", {"penalty": od.Lasso(150.0)}),
    ("y ~ log(x) + g + C(k) + flag + day + I(h == 'u')", IMPUTE),
    ("y ~ smooth(x) + g * h + C(k) + offset(z)", IMPUTE | RIDGE),
    ("log(y) ~ ns(x, df=2) + h", {"by": "g"}),
    ("y ~ x", {"by": "k"}),
    ("y ~ x:C(k):C(flag):C(day):g", {"by": "h"} | IMPUTE | RIDGE),
    ("y ~ x + h", {"by": "flag"} | IMPUTE),
    ("cbind(log(y), y2) ~ x + g", {}),
    ("cbind(log1p(y), sqrt(y), log2(y), log10(y), exp(y / 10), scale(y), I(2 * y + 1), I(y^0.5)) ~ x", {}),
    ("y ~ I(x %% 0.1) + I(-k %% m) + I(m %% -0.1) + I(k %in% c(1, 3)) + I(g %in% c('a', 'café'))", {}),
    ("cbind(asinh(y), log(y, 3)) ~ asinh(pi * z) + log(m, 3) + pmin(x, 5, k) + pmax(z, 2)", {}),
    ("y ~ relevel(g, 'b')/z + ifelse(k > 2, log(k - 2), F)", {}),
    ("y ~ cut(x, 3) * h + cut(k, c(1, 2, 4), include.lowest=T) + cut(m, c(-Inf, 4, Inf), right=F)", {}),
    ("y ~ cut(x, c(-1, 0, 4, 9)):g + cut(k, c(1, 2, 4), right=F, include.lowest=T)", IMPUTE | RIDGE),
    ("y ~ smooth(x, z, df=4) + smooth(g, log(m), df=4) + smooth(h, C(k)) + smooth(x, period=2.5, df=4)", {}),
    (
        "y ~ smooth(hour(time), C(weekday(time)), df=4) + smooth(cut(x, 3), g) + (1 | k) + (1 | h)",
        IMPUTE,
    ),
    ("y ~ smooth(hour(time), df=4):g:poly(z, 2) + smooth(x, h, df=4):C(flag) + (1 | m)", {}),
    ("y ~ x + (log(x) + g | m) + (0 + poly(z, 2) | k:h)", {}),
    ("y ~ x + (x + h || g) + (1 | weekday(time))", IMPUTE),
    ("y ~ g + smooth(log(x), z, g, day, flag, df=12)", {}),
    ("y ~ g + smooth(x, k, g, df=8)", {"by": "h"} | IMPUTE | RIDGE),
]


@cache
def fitted(case):
    formula, options = CASES[case]
    return od.fit(training(), formula, **options)


@pytest.mark.parametrize("case", range(len(CASES)), ids=[formula for formula, _ in CASES])
def test_query_matches_predict_on_awkward_rows(database, case):
    database.check(fitted(case), awkward())


def repeated(values, dtype=None):
    x = pl.concat([pl.Series(values, dtype=dtype)] * 4)
    return pl.DataFrame({"x": x, "z": np.sin(np.arange(len(x))), "y": 9 + np.cos(np.arange(len(x)))})


USES = [("y ~ C(x)", {}), ("y ~ z | x", {}), ("y ~ z", {"by": "x"})]


def test_times_in_a_zone(database):
    frame = repeated([datetime(2023, 3, day) for day in (6, 7, 8)])
    frame = frame.with_columns(pl.col("x").dt.replace_time_zone("Europe/Berlin"))
    for formula, options in [*USES, ("y ~ I(x >= '2023-03-07')", {})]:
        database.check(od.fit(frame, formula, **options), frame)


@pytest.mark.parametrize(
    ("zone", "formula", "options"),
    [
        ("UTC", "y ~ year(d) + month(d) + weekday(d) + hour(d) + dayofyear(d)", {"missing": "impute"}),
        ("America/New_York", "y ~ C(hour(d), ref=6)", {"where": "hour(d) != 8"}),
        ("CET", "y ~ hour(d)", {}),
    ],
)
def test_calendar_terms(database, zone, formula, options):
    rng = np.random.default_rng(0)
    hours = np.append(rng.integers(-(10**6), 10**6, 150), 466_272 + np.arange(0, 500, 3))  # and a March
    edges = [datetime(year, month, 1) for year in (1900, 1969, 2000, 2024, 2099) for month in (1, 3)]
    times = [*(datetime(1970, 1, 1) + timedelta(hours=int(hour)) for hour in hours), *edges]
    times += [None, *(time - timedelta(milliseconds=1) for time in times)]
    frame = pl.DataFrame({"d": times, "y": rng.normal(9, 1, len(times))})
    zoned = frame.with_columns(pl.col("d").dt.replace_time_zone("UTC").dt.convert_time_zone(zone))
    database.check(od.fit(zoned, formula, **options), frame)


def test_real_columns(database):
    frame = repeated([0.1, 0.3, 0.7], pl.Float32)
    for formula, options in [*USES, ("y ~ x + I(x > 0.1)", {})]:
        database.check(od.fit(frame, formula, **options), frame)
        if database.dialect == "postgres":  # its clients get decimals
            fetched = repeated([0.1, 0.3, 0.7])
            assert (
                database.connection.execute("SELECT x FROM houses").fetchall() == fetched.select("x").rows()
            )
            model = od.fit(fetched, formula, **options)
            found = database.score(model, "houses")["prediction"]
            np.testing.assert_allclose(found, model.predict(fetched)["prediction"], rtol=1e-10)


def test_real_columns_keep_their_boundaries(database):
    doubles = repeated([0.1, 0.2, 0.3, 0.7, 0.9]).with_columns(limit=pl.lit(0.3))
    singles = doubles.cast({"x": pl.Float32})
    terms = ["I(x <= 0.2) + I(0.7 <= x) + I(x == limit)", "I(x %in% c(0.1, 0.7)) + I(-x < -0.2)"]
    for formula in [*terms, "cut(x, c(0.1, 0.3, 0.9), include.lowest=TRUE)"]:
        wanted = od.fit(doubles, f"y ~ {formula}").predict(doubles)["prediction"]
        cases = [(singles, singles), (singles, doubles), (doubles, singles)]
        for fitted, scored in cases[: 2 if database.dialect == "sqlite" else 3]:  # it has no 32-bit type
            found = database.check(od.fit(fitted, f"y ~ {formula}"), scored)["prediction"]
            np.testing.assert_allclose(found, wanted, rtol=1e-10)


def test_codes_of_another_type(database):
    codes, numbers = repeated(["1", "10", "2.5"], pl.Categorical), repeated([1.0, 10.0, 2.5])
    for formula, options in USES:
        assert database.check(od.fit(codes, formula, **options), numbers)["prediction"].count() == 12
        database.check(od.fit(numbers, formula, **options), repeated(["1", "10.0", " 2.5", ""]))


def test_durations(database):
    if database.dialect == "sqlite":
        pytest.skip("SQLite has no type for durations")
    frame = repeated([timedelta(days=400, hours=5), timedelta(minutes=-90), timedelta(seconds=1.5)])
    for formula in ("y ~ x", "y ~ C(x)"):
        database.check(od.fit(frame, formula), frame)


def test_times_of_day(database):
    if database.dialect == "sqlite":
        pytest.skip("SQLite has no type for times of day")
    frame = repeated([time(0), time(9, 30), time(23, 59, 59, 100_001), time(0, 0, 0, 7)])
    cells = [f"{each}" for each in frame["x"]]
    for kind in ["TIME", "TIMETZ", *["TIME_NS"] * (database.dialect == "duckdb")]:
        database.load(pl.DataFrame({"x": cells}), "spelled")
        value = "x || '+02'" if kind == "TIMETZ" else "x"
        database.connection.execute(f"CREATE TABLE a_{kind} AS SELECT ({value})::{kind} AS x FROM spelled")
        for formula in ("y ~ x", "y ~ C(x)"):
            model = od.fit(frame, formula)
            found = database.score(model, f"a_{kind.lower()}")["prediction"].to_list()
            assert found == pytest.approx(model.predict(frame)["prediction"].to_list(), rel=1e-10)


def test_every_space_that_predict_trims_and_no_other(database):
    spaces = [chr(code) for code in range(0x110000) if chr(code).isspace()]
    others = ["\u200b", "\ufeff", "\u180e", "\x1b", "\x08", "\x0e", "!", "\u1fff", "u", "x", "\\", "é"]
    cells = [form.format(space) for space in spaces + others for form in ("{0}a b{0} ", "a{}b", "{}")]
    found = database.check(od.fit(repeated(["a b", "c"]), "y ~ x"), pl.DataFrame({"x": cells}))
    assert found["prediction"].count() == len(spaces) + 1
    spaces = [
        space for space in spaces if not "\x1c" <= space <= "\x1f"
    ]  # around a number, these are refused
    spelled = {"2.5": [1.0, 3.0], "true": [True, False], "2020-03-01": [date(2020, 1, 1), date(2021, 1, 1)]}
    for cell, values in list(spelled.items())[: 3 if database.dialect == "sqlite" else 2]:
        padded = pl.DataFrame({"x": [*(f"{space}{cell}{space}" for space in spaces), "\u3000"]})
        assert database.check(od.fit(repeated(values), "y ~ x"), padded)["prediction"].count() == len(spaces)


@cache
def ames(path, formula, auto):
    return od.fit(path, formula, auto=auto), pl.read_csv(path, infer_schema_length=None)


def test_plain_ames_model(database):
    model, frame = ames(AMES, "log(Sale_Price) ~ log(Gr_Liv_Area) + Year_Built + Neighborhood", False)
    assert database.check(model, frame)["prediction"].count() == 2930


@needs_shared
def test_automatic_ames_model(database):
    columns = "Gr.Liv.Area + Overall.Qual + Lot.Frontage + Garage.Type + Bldg.Type"
    model, frame = ames(SHARED / "ames.csv", f"log(SalePrice) ~ {columns}", True)
    assert any(len(term) == 2 for term in model._fit.design.formula.terms)
    assert database.check(model, frame)["prediction"].count() == 2930


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
def test_postgres_has_no_more_operators_to_compile_for_more_knots_or_levels(database):
    """Its planner's cost counts them, and its compiler takes milliseconds for each."""
    frame, costs = pl.read_csv(AMES).head(600), []
    for size, category in ((4, "Bldg_Type"), (9, "Neighborhood")):
        terms = f"smooth(Lot_Area, Year_Built, df={size}) + smooth(Gr_Liv_Area, {category}, df={size})"
        model = od.fit(frame, f"Sale_Price ~ {terms} + bs(First_Flr_SF, df={size}) + {category}")
        database.check(model, frame)
        [[[plan]]] = database.connection.execute(
            f"EXPLAIN (FORMAT JSON) {model.to_sql('houses', 'postgres')}"
        )
        costs.append(plan["Plan"]["Total Cost"])
    assert costs[1] < 1.05 * costs[0]


def test_a_group_places_a_level_that_only_another_group_had(database):
    frame = training().drop_nulls().filter((pl.col("h") == "u") | (pl.col("g") != "a"))
    model = od.fit(frame, "y ~ g + smooth(x, z, g, df=10)", by="h", **RIDGE)
    assert database.check(model, training().drop_nulls())["prediction"].null_count() == 0


@cache
def many_pooled_levels():
    rng = np.random.default_rng(0)
    frame = pl.DataFrame({"g": [f"g{i // 2}" for i in range(4_200)], "x": rng.normal(size=4_200)})
    frame = frame.with_columns(y=9 + pl.col("x") + rng.normal(size=2_100).repeat(2) + rng.normal(size=4_200))
    return od.fit(frame, "y ~ x + (1 | g)")


def test_more_pooled_levels_than_a_query_may_have_columns(database):
    found = database.check(many_pooled_levels(), pl.DataFrame({"g": ["g0", "g2099", "new", None], "x": 0.5}))
    assert found["prediction"].count() == 4 and found["prediction"][2] == found["prediction"][3]


def test_values_are_those_worked_by_hand(database):
    model = od.fit({"y": [1.5, 2.0, 3.0], "a": [1, 1, 2], "b": [2, 1, 1]}, "y ~ I(a / b)")
    database.load(pl.DataFrame({"a": [7, 1, None], "b": [2, 0, 1]}), "houses")
    assert database.score(model, "houses")["prediction"].to_list() == [pytest.approx(4.5), None, None]


def test_names_and_levels_stay_text(database):
    column, table = 'a"; DROP TABLE b; --', "step1\"; /* 'x"
    levels = ["O'Hare", "'); DROP TABLE b; --", "back\\", "\\'", 'say "x"', "two\n  lines", "%s ? $1 :a"]
    frame = pl.DataFrame({column: levels * 3, "v1": np.arange(21.0), "y": 9 + np.cos(np.arange(21))})
    assert database.check(od.fit(frame, "y ~ ."), frame, table)["prediction"].count() == 21


@pytest.mark.parametrize("table", ["step1", "STEP2", "steps", "source"])
def test_table_may_share_a_name_with_a_step(database, table):
    database.check(fitted(1), training(), table)


def test_table_in_a_schema(database):
    database.load(training(), "my houses")
    schema = "public" if database.dialect == "postgres" else "main"
    assert len(database.score(fitted(1), f'{schema}."my houses"')) == 240


def test_absent_column_is_an_error_and_not_text(database):
    database.load(training().drop("g"), "houses")
    with pytest.raises((duckdb.Error, sqlite3.Error, psycopg.Error), match="g"):
        database.score(fitted(1), "houses")


def test_long_sums_and_deep_formulas(database):
    rng = np.random.default_rng(1)
    frame = pl.DataFrame(rng.uniform(1, 2, (60, 47)), [f"x{j}" for j in range(46)] + ["y"])
    database.check(od.fit(frame, "y ~ .^2", **RIDGE), frame)  # 1,082 terms
    nested = "log(0.1 + exp(" * 8 + "x1" + "))" * 8
    database.check(od.fit(frame, f"y ~ {nested} + poly(x2, 20) + I({' + '.join(['x3'] * 1100)})"), frame)


def test_sqlite_text_that_is_no_number_is_missing():
    model = od.fit({"y": [1.0, 3.0, 5.0], "x": [0, 1, 2]}, "y ~ x")
    with contextlib.closing(sqlite3.connect(":memory:")) as connection:
        database = Database("sqlite", connection)
        database.load(pl.DataFrame({"x": ["2.5", "", "NA", "0"]}), "imported")
        assert database.score(model, "imported")["prediction"].to_list() == [6.0, None, None, 1.0]


def test_saved_slim_model_gives_the_same_query(tmp_path):
    fitted(19).save(tmp_path / "m.json", slim=True)
    assert od.load(tmp_path / "m.json").to_sql("houses") == fitted(19).to_sql("houses")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"table": "t", "dialect": "oracle"}, "dialect"),
        ({"table": ""}, "name of the table"),
        ({"table": "a\0b"}, "null character"),
        ({"table": "t", "keep": ["prediction"]}, "prediction"),
    ],
)
def test_wrong_requests_are_refused(arguments, message):
    with pytest.raises(od.OrdinateError, match=message):
        fitted(1).to_sql(**arguments)


@pytest.mark.parametrize("kind", ["tuples", "dicts", "on the server"])
def test_a_cursor_of_the_database_is_a_table(database, kind):
    query = (
        "SELECT CAST(x AS DECIMAL(9, 2)) AS x, 2 * x + 1 AS y FROM (SELECT 1 AS x UNION SELECT 2 UNION "
        "SELECT 4) t"
    )
    options = {
        "dicts": {"row_factory": psycopg.rows.dict_row},
        "on the server": {"name": "c", "withhold": True},
    }
    cursor = database.connection.cursor(**(options.get(kind, {}) if database.dialect == "postgres" else {}))
    cursor.execute(query)
    assert od.fit(cursor, "y ~ x").estimates == pytest.approx({"Intercept": 1, "x": 2})
    cursor.close()


def test_packed_dates_are_read_as_in_training(database, tmp_path):
    dates = training().select("day", "y")
    spelled = dates.with_columns(pl.col("day").dt.strftime("%Y%m%d"))
    od.fit(spelled, target="y", penalty=od.Ridge(1.0)).save(tmp_path / "m.json")
    model = od.load(tmp_path / "m.json")
    assert model.predict(dates).equals(model.predict(spelled))
    for frame in (dates, spelled, spelled.cast({"day": pl.Int64}), spelled.cast({"day": pl.Float64})):
        database.check(model, frame)


@pytest.mark.parametrize(
    "labels", [["1.1", "1.10", "2.50", "3"], ["1.1", "3"], ["042", "003"], ["1.10", "2.50", "3.00"]]
)
@pytest.mark.parametrize("formula", ["y ~ C(k)", "y ~ I(k == '3.0') + (1 | k)"])
def test_labels_that_are_equal_as_numbers(database, labels, formula):
    rows = "".join(f"{i % len(labels) + i % 5 / 9},{k}\n" for i, k in enumerate(labels * 6))
    model = od.fit(io.StringIO("y,k\n" + rows), formula)
    tables = [["1.10", "2.50", "042", "3.0"], ["1.100", "2.50", "0042", "03"], ["1.1", "2.5", "42", "3"]]
    if {"1.1", "1.10"} <= set(labels):  # SQL cannot see twins that only the later table has
        tables.append(["1.10", "1.100", "2.50", "042", "0042", "3.0", "3.00", "03", "3E0"])
    else:
        tables.append(["3E0"])
    for cells in tables:
        database.check(model, pl.DataFrame({"k": [*cells, None]}))
    database.check(model, pl.DataFrame({"k": [1.1, 2.5, 42, 3, None]}))


@pytest.mark.parametrize(
    "zones", [["Asia/Kolkata"], ["America/New_York"], ["Asia/Kolkata", "Etc/GMT+3", "UTC"]]
)
def test_times_with_their_own_offsets(database, zones):
    moments = [datetime(2023, 10, 20, i % 3 * 11, tzinfo=ZoneInfo(zones[i % len(zones)])) for i in range(30)]
    moments = [moment + timedelta(i) for i, moment in enumerate(moments)]
    data = pl.DataFrame({"t": list(map(str, moments)), "y": np.sin(np.arange(30))})
    spelled = [f"{t:%Y-%m-%dT%H:%M:%S%z}".replace("+0000", "Z").replace("-0300", "-03") for t in moments]
    for formula in ("y ~ t + C(weekday(t)) + hour(t) + I(t >= '2023-11-01')", "y ~ C(t)", "y ~ 1 | t"):
        model = od.fit(pl.concat([data] * 2), formula)
        database.check(model, pl.DataFrame({"t": [*data["t"], *spelled, "2023-10-20", None]}))
        instants = pl.DataFrame({"t": [moment.astimezone(UTC) for moment in moments]})
        if database.dialect == "sqlite":  # it has no type for an instant
            continue
        if len(zones) == 1 or "|" in formula:
            database.check(model, instants)
        else:
            database.load(instants, "t")
            assert database.score(model, "t")["prediction"].count() == 0
