"""Typed cells keep their types, and no pass depends on a source repeating its order."""

import sqlite3
import uuid
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ordinate as od
from ordinate.tables.sources.frames import cursors
from ordinate.tables.sources.frames.kept import in_kind_of
from ordinate.tables.table import Table

pytestmark = pytest.mark.filterwarnings("ignore")
ROWS = np.arange(24)
DATA = pd.DataFrame({"y": np.sin(ROWS) + ROWS, "x": ROWS % 12 + 0.5})
WORDS = np.array(["low", "mid", "high"])[ROWS % 3]
MONTHS = pd.period_range("2020-01", periods=24, freq="M")
TYPED = {
    "ordered": pd.Categorical(WORDS, ["low", "none", "mid", "high"], ordered=True),
    "unordered": pd.Categorical(WORDS, ["low", "mid", "high"]),
    "integers": pd.Categorical(ROWS % 3 * 5 + 2),
    "floats": pd.Categorical(ROWS % 3 / 2),
    "bins": pd.cut(DATA.x, [0, 2, 10, 12]),
    "intervals": pd.cut(DATA.x, [0, 2, 10, 12]).astype("interval[int64, right]"),
    "periods": MONTHS,
    "quarters": pd.Categorical(MONTHS.asfreq("Q")),
    "durations": pd.to_timedelta(ROWS, "h").as_unit("s"),
    "offset": pd.date_range("2020", periods=24, tz="+05:30"),
}


def read(data, name="v"):
    table = Table(data, [name])
    table.select({name: "any"})
    return table.column_types[name], [cell for batch in table.batches() for cell in batch.frame[name]]


@pytest.mark.parametrize("form", ["parquet", "feather", "arrow"])
@pytest.mark.parametrize("name", TYPED)
def test_a_file_gives_the_frames_model(tmp_path, name, form):
    if form == "parquet" and name in ("bins", "quarters"):
        pytest.skip("pandas cannot write it")
    frame, saved = DATA.assign(v=TYPED[name]).sort_values("y"), tmp_path / f"a.{form}"
    if form == "arrow":
        saved = pa.Table.from_pandas(frame, preserve_index=False)
    else:
        getattr(frame, f"to_{form}")(saved)
    assert read(saved) == read(frame)
    assert od.fit(saved, "y ~ .").estimates == od.fit(frame, "y ~ .").estimates


def test_a_saved_index_is_no_predictor(tmp_path):
    DATA.sort_values("x").to_parquet(tmp_path / "a.parquet")
    assert len(pq.read_schema(tmp_path / "a.parquet")) == 3
    assert list(od.fit(tmp_path / "a.parquet", "y ~ .").estimates) == ["Intercept", "x"]


def test_a_folder_of_files_with_their_own_categories(tmp_path):
    frame = DATA.assign(v=TYPED["ordered"], n=TYPED["integers"])
    frame[:2].apply(lambda c: c.cat.remove_unused_categories() if c.name in "vn" else c).to_parquet(
        tmp_path / "a.parquet"
    )
    frame[2:].to_parquet(tmp_path / "b.parquet")
    kept = od.fit(tmp_path, "y ~ x + n").predict(tmp_path, keep=["v", "n"])
    assert kept.select("v", "n").rows() == list(zip(frame.v, frame.n))


def test_bins_periods_and_durations():
    assert read({"v": TYPED["bins"]})[0].order == ("(0, 2]", "(2, 10]", "(10, 12]")
    means = DATA.y.groupby(TYPED["bins"], observed=True).mean().to_list()
    fitted = od.fit(DATA.assign(v=TYPED["bins"]), "y ~ 0 + v")
    assert list(fitted.estimates.values()) == pytest.approx(means)
    assert read({"v": list(MONTHS)})[1][:2] == [18262, 18293]
    assert read({"v": [timedelta(hours=36), None]})[1] == [1.5, None]


def test_a_declared_order_that_is_passed_over_is_noted():
    frame = DATA.assign(v=TYPED["unordered"])
    assert "as_ordered" in " ".join(od.fit(frame, "y ~ v").notes)
    assert read(frame.assign(v=frame.v.cat.as_ordered()))[0].order == ("low", "mid", "high")
    assert read({"v": pd.Categorical(WORDS)})[0].note is None


@pytest.mark.parametrize(("minutes", "zone"), [(120, "Etc/GMT-2"), (-210, "-03:30")])
def test_zones(minutes, zone):
    time = datetime(1970, 1, 2, tzinfo=timezone(timedelta(minutes=minutes)))
    frame = pd.DataFrame({"v": [time]})
    for data in ({"v": [time]}, frame, pa.table(frame), iter([{"v": [None]}, frame])):
        reading, days = read(data)
        assert (reading.zone, days[-1]) == (zone, pytest.approx(1 - minutes / 1440))


def test_decimals_are_numbers():
    for cells in ([Decimal(1) / 3, Decimal(10**11)], [Decimal("1.125"), 2], [Decimal("1e-60"), 0.5]):
        assert read({"v": cells})[1] == read(pd.DataFrame({"v": cells}))[1] == list(map(float, cells))


@pytest.mark.parametrize("store_schema", [True, False])
def test_int96_times(tmp_path, store_schema):
    times, path = [datetime(1500, 1, 1), datetime(9999, 1, 1)], tmp_path / "a.parquet"
    pq.write_table(
        pa.table({"v": times}), path, use_deprecated_int96_timestamps=True, store_schema=store_schema
    )
    assert read(path)[1] == [(time - datetime(1970, 1, 1)).days for time in times]


def test_nanoseconds_are_kept(tmp_path):
    frame = pl.DataFrame({"x": [1.0], "v": pl.Series([1]).cast(pl.Datetime("ns"))})
    frame.write_parquet(tmp_path / "a.parquet")
    assert od.fit(DATA, "y ~ x").predict(tmp_path / "a.parquet", keep=["v"])["v"].equals(frame["v"])


def test_kept_objects(tmp_path):
    ids, model = [uuid.UUID(int=i) for i in range(24)], od.fit(DATA, "y ~ x")
    frame = DATA.assign(id=ids, mixed=[1, "a", 2.5] * 8, **TYPED)
    kept = list(frame.columns[2:])
    pd.testing.assert_frame_equal(model.predict(frame, keep=kept)[kept], frame[kept])
    for output in (tmp_path / "a.parquet", tmp_path / "a.csv"):
        model.predict(frame, keep=["id", "offset", "unordered", "bins"], output=output)
        assert read(output, "id")[1] == list(map(str, ids))
    results = pl.DataFrame({"id": map(str, ids)})
    assert in_kind_of({"id": ids}, results, ["id"])["id"].to_list() == ids
    assert in_kind_of(frame, results, ["id"])["id"].to_list() == ids
    assert in_kind_of(pa.table({"id": ids}), results, ["id"]).equals(pa.table({"id": ids}))


@pytest.mark.parametrize("rows", ["Row", "dict", "result", "mappings"])
def test_cursors(rows, monkeypatch):
    monkeypatch.setattr(cursors, "CHUNK_ROWS", 1)
    query = "select null as v, 1 as w union all select '1970-01-03', 2"
    if rows in ("Row", "dict"):
        database = sqlite3.connect(":memory:", check_same_thread=False)
        database.row_factory = sqlite3.Row if rows == "Row" else lambda _, row: dict(zip("vw", row))
        cursor = database.execute(query)
    else:
        alchemy = pytest.importorskip("sqlalchemy")
        database = alchemy.create_engine("sqlite://").connect()
        cursor = database.execute(alchemy.text(query).columns(v=alchemy.Date))
        cursor = cursor.mappings() if rows == "mappings" else cursor
    assert read(cursor)[1] == read({"v": [None, date(1970, 1, 3)]})[1]
    database.close()


def test_folds_of_a_query_whose_order_changes():
    rng = np.random.default_rng(0)
    noise = pl.DataFrame(rng.normal(size=(300, 101))).rename({"column_0": "y"})
    query = noise.with_columns(id=rng.permutation(300)).lazy().unique("id")
    assert od.evaluate(query, "y ~ . - id", folds=5).to_dict()["cv"]["r_squared"] < -0.3


def test_a_source_repeats_its_order():
    dd = pytest.importorskip("dask.dataframe")
    frame = DATA.assign(v=ROWS)
    shuffled = dd.from_pandas(frame, npartitions=2).map_partitions(lambda part: part.sample(frac=1))
    for data in (shuffled, pl.LazyFrame(frame).select(pl.all().shuffle())):
        source = od.Source(data)
        assert read(source) == read(source)
    values = shuffled.to_dask_array(lengths=True)
    assert od.fit_arrays(values[:, 2], 2 * values[:, 2]).r_squared == pytest.approx(1)
    for cluster in (None, shuffled.v):
        model = od.fit_arrays(shuffled[["x", "v"]], shuffled.y, weights=shuffled.x, cluster=cluster)
        plain = od.fit_arrays(frame[["x", "v"]], frame.y, weights=frame.x)
        assert model.estimates == pytest.approx(plain.estimates)
