"""Every kind of source gives the exact fit of the same rows, and the same predictions."""

import gzip
import io
import sqlite3

import duckdb
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from helpers import run
from samples import FORMULA, TABLE, THETA, assert_reads_clean, assert_refused, saved, text

import ordinate as od
from ordinate.tables.sources.replay import Replay
from ordinate.tables.sources.text.delimited import Delimited

WRITERS = {
    "a.csv": TABLE.write_csv,
    "a.tsv": lambda path: TABLE.write_csv(path, separator="\t"),
    "a.csv.gz": lambda path: path.write_bytes(gzip.compress(text().encode())),
    "a.parquet": TABLE.write_parquet,
    "a.arrow": TABLE.write_ipc,
    "a.arrows": TABLE.write_ipc_stream,
    "a.jsonl": TABLE.write_ndjson,
    "a.jsonl.gz": lambda path: path.write_bytes(gzip.compress(TABLE.write_ndjson().encode())),
    "a.xlsx": TABLE.write_excel,
    "a.ods": lambda path: TABLE.to_pandas().to_excel(path, engine="odf", index=False),
    "a[1].parquet": TABLE.write_parquet,
}


def cursor():
    database = sqlite3.connect(":memory:", check_same_thread=False)
    database.execute(f"create table t ({', '.join(TABLE.columns)})")
    database.executemany("insert into t values (?, ?, ?, ?, ?, ?)", TABLE.cast({"sold": str}).rows())
    return database.execute("select * from t")


HELD = {
    "polars": lambda: TABLE,
    "lazy": TABLE.lazy,
    "pandas": TABLE.to_pandas,
    "pandas objects": lambda: TABLE.to_pandas().astype(object),
    "pandas on arrow": lambda: TABLE.to_pandas(use_pyarrow_extension_array=True),
    "arrow": TABLE.to_arrow,
    "dict": lambda: TABLE.to_dict(as_series=False),
    "records": TABLE.to_dicts,
    "all text": lambda: TABLE.cast(pl.String),
    "arrow stream": lambda: TABLE.to_arrow().to_reader(5),
    "duckdb": lambda: duckdb.connect().from_arrow(TABLE.to_arrow()),
    "cursor": cursor,
    "frames": lambda: iter([TABLE[:7], TABLE[7:9].to_pandas(), TABLE[9:, ::-1].to_arrow()]),
    "bytes": lambda: io.BytesIO(text().encode()),
    "text": lambda: io.StringIO(text()),
    "gzip stream": lambda: io.BytesIO(gzip.compress(TABLE.write_ndjson().encode())),
}


@pytest.mark.parametrize("name", WRITERS)
def test_file(tmp_path, name):
    WRITERS[name](tmp_path / name)
    assert_reads_clean(tmp_path / name)


@pytest.mark.parametrize("name", WRITERS)
def test_empty_and_cut_off_files(tmp_path, name):
    WRITERS[name](tmp_path / name)
    content = (tmp_path / name).read_bytes()
    assert_refused(saved(tmp_path, content[:-25], name), name)
    assert_refused(saved(tmp_path, b"", name), name, "is empty")


@pytest.mark.parametrize("kind", HELD)
def test_one_source_serves_fit_and_predict(kind):
    assert_reads_clean(od.Source(HELD[kind]()))


def test_several_files_are_matched_by_name(tmp_path):
    TABLE[:10].write_csv(tmp_path / "1.csv")
    TABLE[10:, ::-1].write_csv(tmp_path / "2.csv", separator=";")
    saved(tmp_path, "not data", "_SUCCESS")
    for data in (tmp_path, str(tmp_path / "*.csv"), [tmp_path / "1.csv", tmp_path / "2.csv"]):
        assert_reads_clean(data)
    TABLE.drop("rate").write_csv(tmp_path / "3.csv")
    assert_refused(tmp_path, "3.csv has no column 'rate'")


def test_partitioned_parquet(tmp_path):
    TABLE.to_pandas().to_parquet(tmp_path, partition_cols=["town", "pool"])
    model = od.fit(tmp_path, FORMULA)
    assert list(model.estimates.values()) == pytest.approx(THETA, rel=1e-12)
    assert model.predict(tmp_path)["prediction"].sum() == pytest.approx(TABLE["price"].sum())


@pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")
def test_json_lines_as_python_writes_them(tmp_path):
    rows = '{"y": 2, "x": 1, "k": "NaN"}\n{"x": NaN, "y": 3}\n{"y": 8, "x": 4.0}\n{"y": 6, "x": 3}\n'
    model = od.fit(saved(tmp_path, rows, "a.jsonl"), "y ~ x")
    assert (model.n_dropped, model.estimates["x"]) == (1, 2)
    assert model.predict(tmp_path / "a.jsonl", keep="k")["k"][0] == "NaN"
    assert_refused(saved(tmp_path, rows + '{"y": 1,}\n', "a.jsonl"), "line 5", "not a whole JSON object")


def test_sheets(tmp_path):
    path = tmp_path / "a.xlsx"
    with xlsxwriter.Workbook(path) as book:
        book.add_worksheet("Cover").write(0, 0, "Sales, 2020")
        TABLE.write_excel(book, "Sales", position="B3")
        TABLE.head(12).write_excel(book, "Early")
    assert "Read the sheet 'Sales'" in " ".join(assert_reads_clean(path).notes)
    assert od.fit(od.Source(path, sheet="Early"), FORMULA).n == 12
    assert run("fit", path, FORMULA, "--sheet", 3, "--json").json()["n"] == 12
    assert_refused(od.Source(path, sheet="Late"), "no sheet 'Late'", "'Early'")


def test_a_workbook_keeps_every_digit(tmp_path):
    x = [1e-12 / 3, 2e-12 / 3, 4e-12 / 3]
    pl.DataFrame({"x": x, "y": [1, 2, 4]}).write_excel(tmp_path / "a.xlsx")
    assert od.fit(tmp_path / "a.xlsx", "y ~ 0 + x").estimates["x"] == pytest.approx(3e12, rel=1e-14)


def test_standard_input_serves_several_passes(tmp_path):
    arguments = "price ~ scale(area)", "--se", "HC3", "--json"
    piped = run("fit", "-", *arguments, "--save", tmp_path / "m.json", stdin=text()).json()
    assert piped["coefficients"] == run("fit", saved(tmp_path, text()), *arguments).json()["coefficients"]
    assert len(run("predict", tmp_path / "m.json", "-", stdin=text(";")).out.splitlines()) == 25
    assert "standard input is empty" in run("fit", "-", FORMULA).err


def test_passes_over_a_stream_may_overlap():
    replay = Replay(iter([b"a", b"b", b"c"]), "it")
    first = iter(replay)
    assert next(first) == b"a"
    assert list(replay) == [b"a", b"b", b"c"]
    assert list(first) == [b"b", b"c"]


def test_a_stream_too_large_to_spool_serves_one_pass():
    replay = Replay(iter([b"aa", b"bb", b"cc"]), "it")
    replay._spool._room = 3
    assert list(replay) == [b"aa", b"bb", b"cc"]
    with pytest.raises(od.DataError, match="can be read only once"):
        list(replay)


def test_a_stream_that_broke_off_does_not_pass_for_the_whole():
    def frames():
        yield TABLE
        raise ConnectionError

    source = od.Source(frames())
    with pytest.raises(ConnectionError):
        od.fit(source, FORMULA)
    with pytest.raises(od.DataError, match="broke off"):
        od.fit(source, FORMULA)


def test_every_kind_of_gap_in_a_list():
    model = od.fit({"y": [2, 4, 8, 1, 1, 1, 1], "x": [1, 2.0, 4, None, float("nan"), pd.NA, "n/a"]}, "y ~ x")
    assert (model.n_dropped, model.estimates["x"]) == (4, 2)


def test_predictions_keep_a_pandas_index():
    frame = TABLE.to_pandas().set_axis(pd.RangeIndex(100, 124))
    assert od.fit(frame, FORMULA).predict(frame).index.equals(frame.index)


@pytest.mark.parametrize("options", [{}, {"quote_style": "non_numeric"}, {"line_terminator": "\r\n"}])
def test_a_clean_file_stays_on_the_fast_path(tmp_path, monkeypatch, options):
    monkeypatch.setattr(Delimited, "_parse_with_care", lambda *_: pytest.fail("the slow parser ran"))
    assert_reads_clean(saved(tmp_path, TABLE.write_csv(**options)))
