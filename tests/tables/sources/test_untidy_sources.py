"""Workbooks, folders, other programs' files, footers, and readings that deserve a note."""

import csv
import gzip
import io
import json
import re
import sys
from datetime import date
from itertools import cycle
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from helpers import run

import ordinate as od
from ordinate import limits

pytestmark = pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")
RNG = np.random.default_rng(0)
X = RNG.uniform(1, 9, 60).round(2)
DATA = pl.DataFrame(
    {"y": (5 + 2 * X + RNG.normal(size=60)).round(2), "x": X, "soil": ["clay", "loam", "sand"] * 20}
)
ROW = pl.int_range(pl.len())


def assert_line(data, formula="y ~ x", rows=60):
    model = od.fit(data, formula)
    assert model.n == rows
    assert list(model.estimates.values()) == pytest.approx(np.polyfit(X[:rows], DATA["y"][:rows], 1)[::-1])
    return model


def notes(data, formula, **options):
    return " ".join(od.fit(data, formula, **options).notes)


def text(content, **options):
    return od.Source(io.BytesIO(content if isinstance(content, bytes) else content.encode()), **options)


def workbook(path, rows):
    with xlsxwriter.Workbook(path) as book:
        hidden, shown = book.add_worksheet("Old"), book.add_worksheet("New")
        hidden.write_row(0, 0, ["y", "x"])
        for i, row in enumerate(rows):
            shown.write_row(i, 0, row)
        shown.activate()
        hidden.hide()
    return path


@pytest.mark.parametrize(("cell", "value"), [("3,5", 3.5), ("3,500", 3.5)])
@pytest.mark.usefixtures("with_flags")
def test_number_cells_stay_numbers(tmp_path, cell, value):
    path = workbook(
        tmp_path / "a.xlsx", [("y", "x"), (2 * value, cell), *((2 * v, v) for v in 1.125 + np.arange(9))]
    )
    with pytest.raises(od.DataError, match=f"{cell}.*--decimal"):
        od.fit(path, "y ~ x")
    assert od.fit(od.Source(path, decimal=","), "y ~ x").estimates["x"] == pytest.approx(2)


@pytest.mark.usefixtures("with_flags")
def test_a_sheet_without_a_header_and_with_a_footer(tmp_path):
    path = workbook(tmp_path / "a.xlsx", [*DATA[:, :2].rows(), (), ("Source: a survey",)])
    with pytest.raises(od.OrdinateError, match="--no-header"):
        od.fit(path, "y ~ x")
    with pytest.raises(od.DataError, match=r"--rows 60\."):
        od.fit(od.Source(path, header=False), "V1 ~ V2")
    assert_line(od.Source(path, header=False, rows=60), "V1 ~ V2")


def test_a_folder_says_what_it_passed_over(tmp_path):
    DATA.write_csv(tmp_path / "a.csv")
    for name in ("b.csv.bz2", "_c.csv", "_SUCCESS"):
        (tmp_path / name).write_text("?")
    assert "2 entries" in (said := " ".join(assert_line(tmp_path).notes))
    assert "_c.csv and b.csv.bz2" in said


@pytest.mark.parametrize("ending", ["", ".csv", ".json", ".snappy.parquet"])
def test_output_of_spark(tmp_path, ending):
    write = {".json": pl.DataFrame.write_ndjson, ".snappy.parquet": pl.DataFrame.write_parquet}
    for i, part in enumerate([DATA[:0], DATA[:20], DATA[20:]]):
        write.get(ending, pl.DataFrame.write_csv)(part, tmp_path / f"part-0000{i}{ending}")
    for name in ("_SUCCESS", ".part-00000.crc", f"part-00003{ending}"):
        (tmp_path / name).touch()
    (tmp_path / "part-00004.csv.gz").write_bytes(gzip.compress(b""))
    assert not assert_line(tmp_path).notes
    assert_line(str(tmp_path / "*"))
    assert_line(od.Source(tmp_path, rows=25), rows=25)


@pytest.mark.parametrize(
    "values", [("1.1", "1.10", "2.0-rc"), ("1.1", "1.10", "2"), ("01", "1", "2"), ("1", "2", "2.5")]
)
@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_partition_values_get_one_type(tmp_path, values, form):
    for start, value in enumerate(values):
        (tmp_path / f"v={value}").mkdir()
        getattr(DATA[start::3], f"write_{form}")(tmp_path / f"v={value}" / f"a.{form}")
    assert od.fit(tmp_path, "y ~ C(v)").rank == 3


def test_a_delta_table_has_only_its_current_rows(tmp_path, monkeypatch):
    DATA.with_columns(y=-pl.col("y")).write_delta(tmp_path / "t")
    DATA.write_delta(tmp_path / "t", mode="overwrite")
    assert_line(tmp_path / "t")
    assert_line(tmp_path)
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(od.DataError, match=r"pip install '\.\[delta\]'"):
        od.fit(tmp_path, "y ~ x")


@pytest.mark.parametrize("ending", ["dta", "sav"])
def test_stata_and_spss(tmp_path, ending):
    import pyreadstat

    path = tmp_path / f"a.{ending}"
    data = DATA.with_columns(k=ROW % 3 + 1, day=pl.date(2020, 1, ROW % 20 + 1))
    labels = {"k": {1: "low", 2: "mid", 3: "high"}}
    getattr(pyreadstat, f"write_{ending}")(data, str(path), variable_value_labels=labels)
    assert_line(path)
    means = data.group_by("k").agg(pl.col("y").mean()).sort("k")["y"]
    assert list(od.fit(path, "y ~ 0 + k").estimates.values()) == pytest.approx(means.to_list())
    for formula in ("k ~ x", "y ~ I(k)", "y ~ day"):
        assert od.fit(path, formula).estimates == pytest.approx(od.fit(data, formula).estimates)
    assert od.fit(path, "y ~ x").predict(path, keep="day")["day"][0] == date(2020, 1, 1)


@pytest.mark.parametrize(
    ("name", "word"), [("a.RData", "write.csv"), ("a.csv.xz", "Unpack"), (".hoodie/a", "Hudi")]
)
def test_other_formats_are_named(tmp_path, name, word):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_bytes(b"\0")
    with pytest.raises(od.DataError, match=word):
        od.fit(tmp_path, "y ~ x")


@pytest.mark.parametrize("options", [{}, {"separator": " "}, {"separator": ";", "decimal_comma": True}])
@pytest.mark.usefixtures("with_flags")
def test_no_header(options):
    content = DATA[:, :2].write_csv(include_header=False, **options)
    with pytest.raises(od.OrdinateError, match="--no-header"):
        od.fit(text(content), "y ~ x")
    model = assert_line(text(content, header=False), "V1 ~ V2")
    printed = run("fit", "-", "V1 ~ V2", "--no-header", "--json", stdin=content).json()
    assert [row["estimate"] for row in printed["coefficients"]] == list(model.estimates.values())


@pytest.mark.parametrize("footer", ["\nSource: a survey\n", "Source: a survey,,\nNotes,,\n"])
@pytest.mark.usefixtures("with_flags")
def test_a_footer_can_be_left_out(footer):
    with pytest.raises(od.DataError, match=r"--rows 60\."):
        od.fit(text(DATA.write_csv() + footer), "y ~ x")
    assert_line(text((DATA.write_csv() + footer).encode() + b'"\xff', rows=60))


def test_rows_of_every_kind_of_source():
    import dask.dataframe as dd

    sources = [DATA, DATA.lazy(), DATA.to_pandas(), DATA.to_dicts(), DATA.iter_slices(7)]
    sources += [dd.from_pandas(DATA.to_pandas(), 4), io.StringIO(DATA.write_ndjson() + "The end")]
    for data in sources:
        assert_line(od.Source(data, rows=25), rows=25)


@pytest.mark.parametrize("separator", [" ", "\t", ","])
def test_row_names_without_a_heading(separator):
    assert_line(text(DATA.to_pandas().to_csv(sep=separator, index_label=False)))


@pytest.mark.parametrize("header", ["y\tx", "y x"])
def test_spaces_mixed_with_tabs(header):
    gaps = ["\t", "\t", " ", " \t ", "\t"] * 12
    assert_line(text("\n".join([header, *(f"{y}{gap}{x}" for (y, x, _), gap in zip(DATA.rows(), gaps))])))


def test_a_rare_flag_is_no_total():
    data = pl.concat([DATA] * 50).with_columns(flag=ROW.is_in([100, 2999]).cast(int))
    assert od.fit(text(data.write_csv()), "y ~ x + flag").n == 3000


def changed(column, value, rows=ROW >= 57):
    return DATA.with_columns(pl.when(rows).then(pl.lit(value)).otherwise(column).alias(column))


@pytest.mark.parametrize(
    ("formula", "cluster"), [("y ~ soil", None), ("y ~ x | soil", None), ("y ~ x", "soil")]
)
@pytest.mark.usefixtures("with_flags")
def test_a_level_spelled_na(formula, cluster):
    data = changed("soil", "NA")
    assert notes(od.Source(data, chunk_rows=20), formula, cluster=cluster).count("--na NA") == 1
    assert "--na" not in notes(od.Source(data, na="NA"), formula, cluster=cluster)


def test_near_twins():
    assert "'clay' beside 'clay.'" in notes(changed("soil", "clay."), "y ~ soil")
    assert not notes(
        DATA.with_columns(soil=pl.Series(["A1", "A2", "AB+", "AB-", "AB", "None"] * 10)), "y ~ soil"
    )


@pytest.mark.parametrize(
    ("spelling", "pattern"), [("%Y-%m", "%Y-%m"), ("%m/%Y", "%m/%Y"), ("%b-%y", "%B-%y")]
)
@pytest.mark.usefixtures("with_flags")
def test_dates_read_as_levels(spelling, pattern):
    data = DATA.with_columns(day=pl.date(2022, ROW % 9 + 1, 1).dt.strftime(spelling))
    assert f"--date-format {pattern}." in notes(data, "y ~ day")
    assert od.fit(od.Source(data, date_format=pattern), "y ~ day").rank == 2


@pytest.mark.parametrize(("column", "code"), [("x", -999), ("x", 9999), ("y", -99)])
@pytest.mark.usefixtures("with_flags")
def test_a_repeated_far_off_value(column, code):
    data = changed(column, code)
    assert f"--na {code}." in notes(od.Source(data, chunk_rows=20), "y ~ x")
    assert_line(od.Source(data, na=[code]), rows=57)


@pytest.mark.usefixtures("with_flags")
def test_ordinary_data_raise_no_doubt():
    for x in ((pl.col("x") * 15).clip(0, 99), (ROW % 2) * (pl.col("x") + 900), ROW % 5 + 95):
        assert not notes(DATA.with_columns(x=x), "y ~ x")
    said = notes(Path(__file__).parents[3] / "examples/ames.csv", "log(Sale_Price) ~ .")
    assert not any(phrase in said for phrase in ("--na", "--date-format", "nearly alike"))


QUESTIONS = ("Rate the course", "How old are you?", "Which soil?")
IDS = tuple(json.dumps({"ImportId": f"QID{i}"}) for i in range(3))


@pytest.mark.parametrize("form", ["csv", "xlsx"])
@pytest.mark.parametrize(
    ("top", "skip"),
    [
        ([DATA.columns, QUESTIONS, IDS], 2),
        ([DATA.columns, QUESTIONS, QUESTIONS, IDS, ("kg", "m2", "")], 4),
        ([DATA.columns, ("kg", "", ""), ("", "years", "")], 2),
        ([DATA.columns, ("", "years", ""), ("kg", "", "")], 2),
        ([("Survey",), DATA.columns, QUESTIONS, (), IDS], 4),
        ([DATA.columns, ("In thousands",), QUESTIONS], 2),
    ],
)
@pytest.mark.usefixtures("with_flags")
def test_rows_under_the_header(tmp_path, top, skip, form):
    path, rows = tmp_path / f"a.{form}", [*top, *DATA.rows()]
    if form == "xlsx":
        workbook(path, rows)
    else:
        with path.open("w", newline="") as file:
            csv.writer(file).writerows(rows)
    with pytest.raises(od.DataError, match=rf"--skip {skip}\b"):
        od.fit(path, "y ~ x")
    assert_line(od.Source(path, skip=skip))


@pytest.mark.usefixtures("with_flags")
def test_questions_above_a_scale_do_not_make_it_a_category():
    rows = "".join(f"{y},{i % 5}\n" for i, y in enumerate(DATA["y"]))
    with pytest.raises(od.DataError, match=r"--skip 2\b"):
        od.fit(text("y,x\n,Rate the course\n,QID1\n" + rows), "y ~ x")
    assert od.fit(text("y,x\n3.5,many\n" + rows), "y ~ x").rank == 6


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("packed", [bytes, gzip.compress])
def test_a_json_array_of_records(tmp_path, indent, packed):
    content = packed(("\ufeff" + json.dumps(DATA.to_dicts(), indent=indent)).encode())
    (path := tmp_path / ("a.json" if packed is bytes else "a.json.gz")).write_bytes(content)
    model = assert_line(path)
    assert_line(text(content))
    assert_line(od.Source(path, rows=25), rows=25)
    assert model.predict(path, keep="soil").equals(model.predict(DATA, keep="soil"))


def test_records_may_differ():
    records = [{"y": 1, "tags": [1, "a"]}, {"y": None, "x": 2}, {"x": float("nan"), "y": 3}, *DATA.to_dicts()]
    records[5]["x"] = str(X[2])
    assert assert_line(text(json.dumps(records))).n_dropped == 3
    assert run("fit", "-", "y ~ x", "--json", stdin=json.dumps(records)).json()["n"] == 60


@pytest.mark.parametrize(
    ("content", "phrase"),
    [
        ("[]", "is empty"),
        ('[{"y": 1}, [1, 2]]', "data row 2: '[1, 2]' is not a record"),
        ('[{"y": 1},\n{"y":', "line 2"),
        ("[" * 400 + " " * 700, "jq -c"),
    ],
)
def test_json_that_is_no_table(tmp_path, monkeypatch, content, phrase):
    monkeypatch.setattr(limits, "JSON_ARRAY_BYTES", 1000)
    (tmp_path / "a.json").write_text(content)
    with pytest.raises(od.OrdinateError, match=re.escape(phrase)):
        od.fit(tmp_path / "a.json", "y ~ 1")


def as_r_writes(soils, separator=",", corner='"",'):
    rows = (
        f'"{i}"{separator}{y}{separator}{soil}' for i, (y, soil) in enumerate(zip(cycle(DATA["y"]), soils))
    )
    content = "\n".join([f'{corner}"y"{separator}"soil"', *rows])
    return content.replace(".", ",") if separator == ";" else content


@pytest.mark.parametrize("dialect", [(), (";", '"";'), (" ", "")], ids=["csv", "csv2", "table"])
def test_a_bare_na_among_quoted_text_is_missing(dialect):
    data = text(as_r_writes(["NA", '"clay"', '"NA"', '"say ""NA"", or"'] * 15, *dialect))
    model = od.fit(data, "y ~ 0 + soil")
    assert (model.n, list(model.estimates)) == (45, ["soil[NA]", "soil[clay]", 'soil[say "NA", or]'])
    assert model.predict(data)["prediction"].is_null().to_list() == [True, False, False, False] * 15


@pytest.mark.parametrize(("formula", "cluster"), [("y ~ soil", None), ("y ~ 1", "soil")])
@pytest.mark.parametrize(("other", "is_doubtful"), [("NA", False), ('"an NA, too"', True)])
@pytest.mark.usefixtures("with_flags")
def test_a_quoted_na_beside_a_bare_one_is_not_doubted(formula, cluster, other, is_doubtful):
    data = text(as_r_writes([other, '"clay"', '"NA"'] * 20), rows=50)
    assert ("--na NA" in notes(data, formula, cluster=cluster)) == is_doubtful


def test_a_late_or_early_bare_na():
    levels = ['"clay"', '"sand"'] * 50_000
    assert od.fit(text(as_r_writes([*levels, "NA"])), "y ~ soil").n_dropped == 1
    assert od.fit(text(as_r_writes(["NA"] * 20_000 + levels)), "y ~ C(soil)").rank == 2


@pytest.mark.parametrize(
    ("header", "others"), [("y,soil", "clay"), ('"y","soil"', "clay"), ("y,soil", '"Korea, Rep."')]
)
def test_na_is_a_level_where_quotes_say_nothing(header, others):
    content = "\n".join([header, *(f"{y},{soil}" for y, soil in zip(DATA["y"], cycle(["NA", others])))])
    assert od.fit(text(content), "y ~ soil").n == 60
