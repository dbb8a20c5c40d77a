"""Dates, times of day and durations, as Stata, SPSS, spreadsheets and DuckDB hold them."""

import json
from datetime import date, datetime, timedelta

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyreadstat
import pytest
import xlsxwriter
from helpers import ROOT, run

import ordinate as od
from ordinate.tables.table import Table

pytestmark = pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")
SPSS_DAY = (datetime(2020, 4, 1) - datetime(1582, 10, 14)).total_seconds()
STATA_2020 = (datetime(2020, 1, 1) - datetime(1960, 1, 1)).total_seconds() * 1000


def read(data, need="any"):
    table = Table(data, ["x"])
    table.select({"x": need})
    values = pl.concat([batch.frame for batch in table.batches()])["x"].fill_nan(None)
    return table.column_types["x"].kind, values.to_list()


def expected(*values):
    """What reading gives: dates as days since 1970, and durations as days."""
    is_date = isinstance(values[0], date)
    spans = [pd.Timestamp(each) - pd.Timestamp(0) if is_date and each else each for each in values]
    days = [each / timedelta(1) if isinstance(each, timedelta) else each for each in spans]
    return "date" if is_date else "number", pytest.approx(days, abs=1e-10)


def labelled(path, values, display, **options):
    name = "X" if path.suffix == ".por" else "x"
    frame = pd.DataFrame({"y": np.sin(np.arange(len(values))), name: np.array(values, dtype=float)})
    write = getattr(pyreadstat, f"write_{path.suffix[1:]}")
    write(frame, str(path), variable_format={name: display}, **options)
    return path


@pytest.mark.parametrize("ending", ["sav", "por"])
@pytest.mark.parametrize("display", ["TIME8", "TIME11.2", "DTIME12", "MTIME8"])
def test_an_spss_duration_does_not_wrap(tmp_path, ending, display):
    path = labelled(tmp_path / f"a.{ending}", [60 * 3600, -5400, 0.25, None], display)
    assert read(path) == expected(2.5, -1 / 16, 0.25 / 86_400, None)


def test_the_slope_of_an_spss_duration_is_for_a_day(tmp_path):
    hours = np.arange(1.0, 61.0)
    frame = pd.DataFrame({"y": hours, "x": hours * 3600})
    pyreadstat.write_sav(frame, str(tmp_path / "a.sav"), variable_format={"x": "TIME8"})
    assert list(od.fit(tmp_path / "a.sav", "y ~ x").estimates.values()) == pytest.approx([0, 24], abs=1e-6)


@pytest.mark.parametrize(
    ("ending", "displays", "value", "meant"),
    [
        ("sav", "DATE11 ADATE8 EDATE10 JDATE7 SDATE10 QYR8 MOYR8 WKYR10", SPSS_DAY, date(2020, 4, 1)),
        ("sav", "DATETIME23.2 YMDHMS19", SPSS_DAY + 3600.25, datetime(2020, 4, 1, 1, 0, 0, 250_000)),
        ("sav", "WKDAY9 MONTH9 F8.2 DOLLAR8", 3, 3),
        ("dta", "%td %d %-td %tdDD/NN/CCYY %tdMon_dd,_CCYY %dD_m_Y %-dN/D/Y", 21_915, date(2020, 1, 1)),
        ("dta", "%tdDD/NN/CCYY", -1, date(1959, 12, 31)),
        (
            "dta",
            "%tc %tcCCYY-NN-DD_HH:MM %tcHH:MM:SS",
            STATA_2020 + 500,
            datetime(2020, 1, 1, 0, 0, 0, 500_000),
        ),
        ("dta", "%tC %tCDDmonCCYY", STATA_2020 + 27_000, datetime(2020, 1, 1)),  # 27 leap seconds by then
        ("dta", "%tcHH:MM %tcHH:MM:SS.sss %tchh:MM_am %tcMM:SS", 30 * 3_600_000, 1.25),
        ("dta", "%tc %tcDDmonCCYY_HH:MM %tcMon_dd", 3_600_000, datetime(1960, 1, 1, 1)),
        ("dta", "%tw %twCCYY!www", 60 * 52 + 1, date(2020, 1, 8)),
        ("dta", "%tw", -1, date(1959, 12, 24)),
        ("dta", "%tm %tmCCYY!mNN %-tmMon_CCYY", 723, date(2020, 4, 1)),
        ("dta", "%tm", -1, date(1959, 12, 1)),
        ("dta", "%tq %tqCCYY!qq", 241, date(2020, 4, 1)),
        ("dta", "%th %thCCYY!hh", 121, date(2020, 7, 1)),
        ("dta", "%ty %tyCCYY %tg %tbtrading %9.0g %12.2fc", 2020, 2020),
    ],
)
def test_display_formats(tmp_path, ending, displays, value, meant):
    for display in displays.split():
        assert read(labelled(tmp_path / f"a.{ending}", [value, None], display)) == expected(meant, None), (
            display
        )


def test_calendar_terms_of_stata_dates(tmp_path):
    path = labelled(tmp_path / "a.dta", 21_915 + 9 * np.arange(60), "%tdDD/NN/CCYY")
    assert od.fit(path, "y ~ C(month(x))").rank == 12
    path = labelled(tmp_path / "a.dta", 1990 + np.arange(30), "%ty")
    by_number, by_calendar = (od.fit(path, formula).estimates for formula in ("y ~ x", "y ~ year(x)"))
    assert list(by_calendar.values()) == pytest.approx(list(by_number.values()))


def test_a_labelled_code_among_dates(tmp_path):
    labels = {"x": {-99: "unknown"}}
    path = labelled(
        tmp_path / "a.dta", [21_915, -99, 21_920, 21_930], "%tdD/N/Y", variable_value_labels=labels
    )
    assert "-99 for 'unknown'" in " ".join(od.fit(path, "y ~ x").notes)
    assert od.fit(od.Source(path, na=[-99]), "y ~ x").n == 3


@pytest.mark.parametrize(
    ("labels", "levels"),
    [
        (
            {1234567: "Springfield", 1234568: "Springfield"},
            ["Springfield (1234567)", "Springfield (1234568)"],
        ),
        ({1: "a", 2: "a", 3: "a (1)"}, ["a (1)", "a (2)", "a (1) (3)"]),
    ],
)
def test_one_label_for_two_codes(tmp_path, labels, levels):
    path = labelled(tmp_path / "a.dta", [*labels] * 5, "%12.0g", variable_value_labels={"x": labels})
    assert list(od.fit(path, "y ~ 0 + x").estimates) == [f"x[{level}]" for level in levels]


def sheet(path, values, style, top=0):
    with xlsxwriter.Workbook(path) as book:
        cells, shown = book.add_worksheet(), book.add_format({"num_format": style})
        day = book.add_format({"num_format": "yyyy-mm-dd"})
        cells.write_row(top, top, ["y", "d", "x"])
        for row, value in enumerate(values, top + 1):
            cells.write(row, top, np.sin(row))
            cells.write(row, top + 1, 45_000 + row**2, day)
            cells.write(row, top + 2, value, shown)
    return path


@pytest.mark.parametrize(
    ("style", "days"),
    [
        ("[h]:mm:ss", [0.25, 1.5, 59.5, 60.5, 100, -0.5, None]),  # Excel has a 29 February 1900
        ("[h]:mm", [1, 2, 400, 5000]),
        ("[mm]:ss", [2, 3]),
        ("h:mm", [0, 0.25, 0.75, None]),
        ("h:mm AM/PM", [0.5, 1.25]),
        ("mm:ss.0", [1.5 / 86_400, 0.01]),
        ("d hh:mm", [1.5, 20.25]),
    ],
)
@pytest.mark.parametrize("top", [0, 2])
def test_an_excel_duration_is_its_days(tmp_path, style, days, top):
    assert read(sheet(tmp_path / "a.xlsx", days, style, top)) == expected(*days)


def test_excel_times_beside_dates_and_words(tmp_path):
    path = sheet(tmp_path / "a.xlsx", np.arange(24) / 24, "h:mm")
    assert od.fit(path, "y ~ weekday(d) + hour(x)").estimates["hour(x)"] == pytest.approx(
        od.fit(path, "y ~ weekday(d) + x").estimates["x"] / 24
    )
    od.fit(path, "y ~ x").predict(path, keep=["x"], output=tmp_path / "out.csv")
    assert pl.read_csv(tmp_path / "out.csv")["x"].to_list() == pytest.approx(np.arange(24) / 24)
    path = sheet(tmp_path / "a.xlsx", [0.5, "-", 30.25, "DNF"], "[h]:mm")
    assert read(od.Source(path, na="DNF")) == expected(0.5, None, 30.25, None)
    with pytest.raises(od.DataError, match="row 3: '12:00:00' is not a date"):
        read(sheet(tmp_path / "a.xlsx", [45_000.5, 45_001, 0.5, 45_002], "yyyy-mm-dd hh:mm"))


@pytest.mark.parametrize("top", [0, 2])
def test_early_excel_dates_stay_dates(tmp_path, top):
    for last, meant in (
        (61, date(1900, 3, 1)),
        (3654.5, datetime(1910, 1, 1, 12)),
        (43_831, date(2020, 1, 1)),
    ):
        path = sheet(tmp_path / "a.xlsx", [1, last], "yyyy-mm-dd", top)
        assert read(path) == expected(date(1900, 1, 1), meant)


def test_times_in_an_opendocument_sheet(tmp_path):
    from odf import opendocument, table, text

    book, cells = opendocument.OpenDocumentSpreadsheet(), table.Table(name="a")
    cells.addElement(header := table.TableRow())
    for name in "xd":
        header.addElement(cell := table.TableCell(valuetype="string"))
        cell.addElement(text.P(text=name))
    for value in ("PT06H00M00S", "PT36H00M00S", "-PT12H00M00S", "PT00H00M01.5S", "P2DT6H"):
        cells.addElement(row := table.TableRow())
        row.addElement(table.TableCell(valuetype="time", timevalue=value))
        row.addElement(table.TableCell(valuetype="date", datevalue="2020-01-02"))
    book.spreadsheet.addElement(cells)
    book.save(tmp_path / "a.ods")
    assert read(tmp_path / "a.ods") == expected(0.25, 1.5, -0.5, 1.5 / 86_400, 2.25)
    (tmp_path / "a.ods").write_bytes((tmp_path / "a.ods").read_bytes()[:300])
    assert "Cannot read" in run("fit", tmp_path / "a.ods", "x ~ 1").err


@pytest.mark.parametrize("form", [lambda relation: relation, pa.table, pa.RecordBatchReader.from_stream])
def test_intervals_and_other_types_that_polars_lacks(form):
    def relation():
        return duckdb.sql("""
            SELECT x::INTERVAL AS x, [to_days(1)] AS "a "" list", union_value(n := 1) AS u, sin(i) AS y,
                'INTERVAL'::ENUM('INTERVAL') AS e, i
            FROM (VALUES (1, '36 hours'), (2, '14 months 1 day'), (3, '-14 months'), (4, NULL)) t(i, x)""")

    assert od.fit(form(relation()), "y ~ i").n == 4
    days = [each for (each,) in relation().project("epoch(x) / 86400").fetchall()]
    assert read(form(relation())) == expected(*days) == ("number", [1.5, 426.25, -425.25, None])


def test_a_relation_with_a_repeated_name():
    with pytest.raises(od.DataError, match=r"named 'x'\. Rename them with AS"):
        read(duckdb.sql("SELECT 1 AS x, to_days(1) AS x"))


def test_an_interval_in_parquet_gets_advice_that_works(tmp_path):
    path = str(tmp_path / "a.parquet")
    duckdb.sql("SELECT to_hours(36) AS x").write_parquet(path)
    with pytest.raises(od.DataError, match=r"duckdb\.read_parquet"):
        read(path)
    assert read(duckdb.read_parquet(path)) == expected(1.5)


@pytest.mark.parametrize("ending", ["sav", "dta", "xlsx"])
def test_a_model_of_format_2_keeps_its_reading(tmp_path, ending):
    """The files and their numbers come from the last release of that format."""
    folder = ROOT / "tests" / "model_files" / "v2-typed"
    data, then = folder / f"a.{ending}", json.loads((folder / "expected.json").read_text())[ending]
    od.load(folder / f"{ending}.model.json").save(tmp_path / "again.json")
    model, more = od.load(tmp_path / "again.json"), od.Source(data, rows=8)
    assert model.predict(data)["prediction"].to_list() == pytest.approx(then["predictions"], rel=1e-10)
    for updated in (od.update(model, more), od.merge(model, od.fit(more, model.formula, like=model))):
        assert list(updated.estimates.values()) == pytest.approx(then["updated"], rel=1e-10)
    assert od.fit(data, model.formula).estimates != pytest.approx(model.estimates)


@pytest.mark.parametrize(
    ("display", "day"), [("%tq", "1990-01-01"), ("%tm", "1970-01-01"), ("%td", "1960-04-30")]
)
def test_a_stata_date_is_not_compared_with_a_bare_number(tmp_path, display, day):
    path = labelled(tmp_path / "a.dta", range(100, 150), display)
    for formula, where in [("y ~ 1", "x >= 120"), ("y ~ I(120 <= X)", None), ("y ~ 1", "x %in% c(120, 121)")]:
        with pytest.raises(od.FormulaError, match=f'120, write "{day}"'):
            od.fit(path, formula, where=where)
    with pytest.raises(od.FormulaError, match="bare number"):
        od.fit(path, "y ~ 1", where="x > 4 * 30")
    model = od.fit(path, "y ~ month(x)", where=f'x >= "{day}" & year(x) > 1900')
    assert model.n == 30
    assert "counts days" not in str(model.notes)
    assert ("counts days" in str(od.fit(path, "y ~ x").notes)) == (display != "%td")


def test_a_time_of_day_serves_a_model_of_the_hour(tmp_path):
    path = sheet(tmp_path / "a.xlsx", [i / 48 for i in range(48)], "h:mm")
    model, frame = od.fit(path, "y ~ hour(x)"), pd.read_excel(path)
    for later in (frame, pl.DataFrame({"x": list(frame["x"])})):
        assert list(model.predict(later)["prediction"]) == list(model.predict(path)["prediction"])
    assert od.update(model, frame).estimates == od.update(model, path).estimates
    with pytest.raises(od.DataError, match="is not a date"):
        od.fit(path, "y ~ hour(d) + weekday(d)").predict({"d": list(frame["x"])})
