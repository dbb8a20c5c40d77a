"""Columns that only `.` brought: none stops `--auto`, and packed dates are dates."""

from datetime import date, timedelta

import duckdb
import numpy as np
import polars as pl
import pytest

import ordinate as od
from ordinate.tables.sources import reader

pytestmark = pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")
N = 60
RNG = np.random.default_rng(0)
X = RNG.uniform(1, 9, N).round(2)
DATA = pl.DataFrame({"x": X, "y": 2 * X + RNG.normal(size=N) - 9})
QUICK = {"target": "y", "penalty": od.Ridge(1.0)}
NUMBERS = [f"{value:.2f}" for value in RNG.uniform(1, 9, N)]


def with_cell(cell, row=7):
    return [*NUMBERS[:row], cell, *NUMBERS[row + 1 :]]


def written(path, data):
    data.write_csv(path, separator=";")
    return path


def reloaded(model, folder):
    model.save(folder / "m.json")
    return od.load(folder / "m.json")


def said(model):
    text = " ".join(model.notes)
    assert not any(words in text for words in ("C(odd", "I(odd", "formula"))
    return text


@pytest.mark.parametrize(
    ("cells", "advice", "option"),
    [
        ([f"0{1 + i % 9}/0{1 + i % 7}/2024" for i in range(N)], "--date-format", {"date_format": "%d/%m/%Y"}),
        (with_cell("refused"), "--na 'refused'", {"na": ["refused"]}),
        (with_cell("inf"), "--na inf", {"na": ["inf"]}),
        ([f"{cell} kg" for cell in NUMBERS], "units", None),
        ([f"2024/03/{1 + i % 28:02} {1 + i % 11}:{i:02}:07 PM GMT+5:30" for i in range(N)], "date", None),
    ],
)
@pytest.mark.usefixtures("with_flags")
def test_a_hard_column_is_left_out_and_the_advice_brings_it_back(cells, advice, option, tmp_path):
    path = written(tmp_path / "a.csv", DATA.with_columns(odd=pl.Series(cells)))
    model, without = od.fit(path, **QUICK), od.fit(DATA, **QUICK)
    assert "'odd' is left out" in said(model) and advice in said(model)
    assert model.predict(DATA).equals(without.predict(DATA)) and od.update(model, path).n == 2 * N
    assert model.details["held_out_rmse"] == without.details["held_out_rmse"]
    if option:
        assert "smooth(odd)[1]" in od.fit(od.Source(path, **option), **QUICK).estimates
    with pytest.raises(od.DataError, match="odd"):
        od.fit(path, "y ~ . + odd", auto=True)
    with pytest.raises(od.DataError, match="odd"):
        od.fit(path, "y ~ .")


def test_nested_repeated_and_absent_columns(tmp_path):
    assert "its type is List" in said(od.fit(DATA.with_columns(odd=pl.concat_list("x", "x")), **QUICK))
    assert "2 dimensions" in said(od.fit(DATA.to_dict() | {"odd": np.ones((N, 2))}, **QUICK))
    path = written(tmp_path / "a.csv", DATA.with_columns(odd=X[::-1], twin=X**2))
    path.write_text(path.read_text(encoding="utf-8").replace("twin", "odd"), encoding="utf-8")
    assert "'odd' is repeated" in said(od.fit(path, **QUICK))
    paths = [written(path, DATA.with_columns(odd=X[::-1])), written(tmp_path / "b.csv", DATA)]
    model = od.fit(paths, **QUICK)
    assert model.n == 2 * N and "b.csv has no column 'odd'" in said(model)


def test_trouble_that_shows_late(tmp_path):
    many = pl.concat([DATA] * (reader.SAMPLE_ROWS // N + 2)).with_row_index("row")
    is_last = pl.col("row") == len(many) - 1
    many = many.with_columns(
        y=pl.col("y") + RNG.normal(size=len(many)),
        odd=pl.when(is_last).then(pl.lit("<5")).otherwise((pl.col("row") % 97 / 4).cast(pl.String)),
        code=pl.when(is_last).then(20221350).otherwise(20220101 + pl.col("row") % 28),
    )
    path = written(tmp_path / "a.csv", many.drop("row"))
    for model in (od.fit(path, **QUICK), od.evaluate(path, folds=2, **QUICK).model):
        assert f"data row {len(many)}: '<5'" in said(model) and "dates" not in said(model)
        assert model.n == len(many) and model.predict({"x": [1], "code": [5]})["prediction"][0] < 0


def test_trouble_in_the_target_or_in_every_other_column_stops():
    for data in (
        DATA.with_columns(y=pl.Series(with_cell("?!"))),
        DATA.with_columns(x=pl.Series(with_cell("?!"))),
    ):
        with pytest.raises(od.DataError, match="data row 8"):
            od.fit(data, **QUICK)
    with pytest.raises(od.DataError, match="infinite"):
        od.fit(DATA.with_columns(y=np.where(X[3] == X, np.inf, X)), **QUICK)


@pytest.mark.parametrize("levels", [("Clay", "clay", "sand"), ("m", "M", "F")])
def test_twin_levels_stay_apart_with_a_note(levels):
    model = od.fit(DATA.with_columns(odd=pl.Series(levels * 20)), **QUICK)
    assert model.n == N and "nearly alike" in said(model)
    assert all(f"odd[{level}]" in model.estimates for level in levels)


def test_a_formula_can_still_make_the_column_a_category():
    model = od.fit(DATA.with_columns(odd=pl.Series(with_cell("refused"))), "y ~ . + C(odd)", auto=True)
    assert "C(odd)[refused]" in model.estimates and not any("left out" in note for note in model.notes)


DAYS = [date(2023, 12, 1) + timedelta(i) for i in range(100)]
DATED = pl.DataFrame({"day": DAYS, "y": [12 * (day.isoweekday() > 5) for day in DAYS] + RNG.normal(size=100)})
SPELLED = DATED.with_columns(pl.col("day").dt.strftime("%Y%m%d"))
PACKED = SPELLED.cast({"day": pl.Int64})


@pytest.fixture(scope="module")
def dated():
    return od.fit(DATED, target="y")


@pytest.fixture(scope="module")
def packed(tmp_path_factory):
    return reloaded(od.fit(PACKED, target="y"), tmp_path_factory.mktemp("packed"))


def test_packed_dates_are_dates_from_any_source(dated, tmp_path):
    PACKED.write_parquet(tmp_path / "a.parquet")
    floats = written(tmp_path / "b.csv", PACKED.cast({"day": pl.Float64}))
    for data in (SPELLED, tmp_path / "a.parquet", written(tmp_path / "a.csv", PACKED), floats):
        model = od.fit(data, target="y")
        assert model.estimates == dated.estimates and model.details["held_out_rmse"] < 1.5


@pytest.mark.parametrize("data", [PACKED, SPELLED, DATED, PACKED.cast({"day": pl.Float64})])
def test_later_rows_are_read_as_training_read_them(packed, dated, data):
    expected = dated.predict(DATED)["prediction"].to_numpy()
    np.testing.assert_array_equal(packed.predict(data)["prediction"], expected)
    assert packed.predict({"day": [data["day"][3]]})["prediction"][0] == expected[3]
    assert od.update(packed, data).estimates == od.update(dated, DATED).estimates


@pytest.mark.parametrize("kind", [pl.Int64, pl.Float64, pl.String])
def test_a_later_packed_date_of_zeros_or_nines_is_missing(packed, kind, tmp_path):
    later = pl.DataFrame({"day": [20240101, 0, 99999999], "y": 1.0}).cast({"day": kind})
    gaps = pl.DataFrame({"day": [20240101, None, None], "y": 1.0})
    wanted = packed.predict(gaps)
    assert wanted["note"][1] and wanted["prediction"].count() == 3
    for data in (later, written(tmp_path / "a.csv", later)):
        assert packed.predict(data).equals(wanted)
    assert od.update(packed, later).estimates == od.update(packed, gaps).estimates
    found = duckdb.sql(packed.to_sql(table="later", dialect="duckdb")).pl()
    np.testing.assert_allclose(found["prediction"], wanted["prediction"])


@pytest.mark.parametrize("cell", [20240231, 2024011])
def test_a_later_number_that_is_no_date_is_refused(packed, cell):
    with pytest.raises(od.DataError, match="is not a date"):
        packed.predict({"day": [20240101, cell]})


@pytest.mark.parametrize(
    "where", ["day >= 20240101", "day >= '2024-01-01'", "day %% 10000 < 1200", "year(day) == 2024"]
)
def test_a_filter_sees_the_number_as_written_and_the_date(where, tmp_path):
    model = reloaded(od.fit(PACKED, target="y", where=where), tmp_path)
    assert model.n == 69 and od.update(model, DATED).n == 138 and "weekday(day)" in " ".join(model.estimates)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("people", 20_000_000 + 997 * np.arange(N)),
        ("code", 20220101 + np.arange(N)),  # January has no 32nd
        ("store_id", 20220101 + np.arange(N) % 20),
    ],
)
def test_other_numbers_of_eight_digits_stay_numbers(name, values):
    model = od.fit(DATA.with_columns(pl.Series(name, values)), **QUICK)
    assert "dates" not in said(model) and model.predict({"x": [1.0], name: [7]})["prediction"][0] < 0


@pytest.mark.usefixtures("with_flags")
def test_monthly_text_that_is_left_out_gets_advice_that_works():
    data = DATA.with_columns(odd=pl.Series([f"{2000 + i // 12}-{1 + i % 12:02}" for i in range(N)]))
    assert "pass --date-format %Y-%m." in said(od.fit(data, **QUICK))
    assert "smooth(odd)[1]" in od.fit(od.Source(data, date_format="%Y-%m"), **QUICK).estimates


@pytest.mark.parametrize("options", [{"loss": od.Huber()}, {"penalty": od.Ridge()}])
def test_a_category_too_large_for_the_estimator_is_left_out(options):
    x, noise = np.random.default_rng(0).normal(size=(2, 9000))
    data = {"x": x, "odd": [f"k{i % 4500}" for i in range(9000)], "y": x + noise}
    model = od.fit(data, target="y", **options)
    assert "'odd' is left out" in said(model) and "absorb" not in said(model)
    assert model.details["held_out_rmse"] == pytest.approx(1, rel=0.1)
