"""Tables and formulas that are easy to misread."""

import json
import os
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from fault_helpers import estimates, least_squares, run, table, told

import ordinate as od

pytestmark = pytest.mark.filterwarnings("ignore")
DATA = table()
LINE = pytest.approx(least_squares(DATA.y, DATA.x))


def test_folds_of_a_query_whose_order_changes():
    """The columns are noise, so held-out R² must be negative. If rows changed folds, it would be 0.2."""
    rng = np.random.default_rng(0)
    noise = (
        pl.DataFrame(rng.normal(size=(300, 101)))
        .rename({"column_0": "y"})
        .with_columns(id=rng.permutation(300))
    )
    for _ in range(3):
        assert (
            od.evaluate(noise.lazy().unique("id"), "y ~ . - id", folds=5).to_dict()["cv"]["r_squared"] < -0.3
        )


def test_number_cells_stay_numbers(tmp_path):
    """One typed cell, 3,5, must not turn the true number 1.125 into 1125."""
    book, x = openpyxl.Workbook(), 1.125 + np.arange(12)
    for row in [("y", "x"), *((2 * v, "3,5" if i == 3 else v) for i, v in enumerate(x))]:
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    model, words = told(lambda: od.fit(tmp_path / "a.xlsx", "y ~ x"))
    assert model.estimates["x"] == pytest.approx(2, rel=0.05) if model else "3,5" in words


def test_a_delta_table_has_only_its_current_rows(tmp_path):
    from deltalake import write_deltalake

    write_deltalake(tmp_path, DATA.assign(y=-DATA.y))
    write_deltalake(tmp_path, DATA, mode="overwrite")
    assert estimates(od.fit(tmp_path, "y ~ x")) == LINE


def test_a_folder_loses_no_file_quietly(tmp_path):
    DATA[:30].to_csv(tmp_path / "a.csv", index=False)
    DATA[30:].to_csv(tmp_path / "b.csv.bz2", index=False)
    model, words = told(lambda: od.fit(tmp_path, "y ~ x"))
    assert (model and model.n == 60) or "b.csv.bz2" in words


def test_partition_values_get_one_type(tmp_path):
    for start, version in enumerate(["1.1", "1.10", "2.0-rc"]):
        (tmp_path / f"v={version}").mkdir()
        DATA[start::3].to_parquet(tmp_path / f"v={version}" / "a.parquet", index=False)
    assert od.fit(tmp_path, "y ~ C(v)").rank == 3


def test_a_saved_index_is_no_predictor(tmp_path):
    DATA[["y", "x"]].sort_values("y").to_parquet(tmp_path / "a.parquet")
    assert estimates(od.fit(tmp_path / "a.parquet", "y ~ .")) == LINE


def test_a_date_is_compared_in_the_columns_zone():
    days = pd.date_range("2023-03-01", periods=12, tz="Europe/Berlin")
    data = pd.DataFrame({"day": days, "y": np.tile([9.0, 10, 11], 4) + 10 * (days.day >= 7)})
    assert estimates(od.fit(data, 'y ~ I(day >= "2023-03-07")')) == pytest.approx([10, 10])


def test_decimals_are_numbers():
    model = od.fit({"y": [1.0, 2, 3], "x": [1.0, 2, 3]}, "y ~ x")
    assert model.predict({"x": [Decimal(1) / 3, Decimal(10**11)]})["prediction"].to_list() == pytest.approx(
        [1 / 3, 1e11]
    )


def test_pandas_bins():
    data = DATA.assign(band=pd.cut(DATA.x, [0, 4, 7, 10]))
    means = data.groupby("band").y.mean().to_numpy()
    assert estimates(od.fit(data, "y ~ band")) == pytest.approx([means[0], *(means[1:] - means[0])])


def test_a_stata_file(tmp_path):
    DATA.to_stata(tmp_path / "a.dta", write_index=False)
    assert estimates(od.fit(tmp_path / "a.dta", "y ~ x")) == LINE


def test_a_file_without_a_header(tmp_path):
    DATA[["x", "y"]].to_csv(tmp_path / "a.txt", index=False, header=False)
    assert "--no-header" in run("fit", tmp_path / "a.txt", "y ~ x", text=True).stderr
    fitted = json.loads(run("fit", tmp_path / "a.txt", "V2 ~ V1", "--no-header", "--json").stdout)
    assert [row["estimate"] for row in fitted["coefficients"]] == LINE


def test_row_names_without_a_heading(tmp_path):
    DATA[["y", "x"]].to_csv(tmp_path / "a.txt", sep=" ", index_label=False)
    assert estimates(od.fit(tmp_path / "a.txt", "y ~ x")) == LINE


def test_a_footer_can_be_left_out(tmp_path):
    (tmp_path / "a.csv").write_text(DATA.to_csv(index=False) + "\nSource: a survey\n")
    model, words = told(lambda: od.fit(tmp_path / "a.csv", "y ~ x"))
    assert model or "--rows" in words
    assert estimates(od.fit(od.Source(tmp_path / "a.csv", rows=60), "y ~ x")) == LINE


def test_a_rare_flag_is_no_total(tmp_path):
    table(5000).assign(flag=lambda t: t.index.isin([100, 4999]) * 1).to_csv(tmp_path / "a.csv", index=False)
    assert od.fit(tmp_path / "a.csv", "y ~ x + flag").n == 5000


@pytest.mark.parametrize(
    ("formula", "change", "word"),
    [
        ("y ~ x + soil", lambda t: t.assign(soil=t.soil.mask(t.index % 7 == 0, "NA")), "--na"),
        ("y ~ x | soil", lambda t: t.assign(soil=t.soil.mask(t.index % 7 == 0, "NA")), "--na"),
        ("y ~ x + soil", lambda t: t.assign(soil=t.soil.mask(t.index == 0, "clay.")), "clay."),
        ("y ~ x:wet", lambda t: t.assign(wet=t.soil == "clay"), "C(wet)"),
        ("y ~ day", lambda t: t.assign(day=[f"2022-{1 + i % 9:02}" for i in t.index]), "--date-format"),
        ("y ~ x", lambda t: t.assign(x=t.x.mask(t.index % 9 == 0, -999)), "-999"),
    ],
)
def test_a_doubtful_reading_is_named(tmp_path, formula, change, word):
    change(DATA).to_csv(tmp_path / "a.csv", index=False)
    assert word in told(lambda: od.fit(tmp_path / "a.csv", formula))[1]


@pytest.mark.parametrize(
    ("terms", "columns"),
    [
        ("log(x, 2)", [np.log2(DATA.x)]),
        ("sin(2*pi*x/12)", [np.sin(np.pi * DATA.x / 6)]),
        ("asinh(x)", [np.arcsinh(DATA.x)]),
        ("poly(x, 2, raw=T)", [DATA.x, DATA.x**2]),
        ("pmax(x, 5)", [np.maximum(DATA.x, 5)]),
        ("ifelse(x > 5, x, 0)", [np.where(DATA.x > 5, DATA.x, 0)]),
        ("as.factor(year)", [DATA.year == year for year in (2021, 2022, 2023)]),
        (
            "soil/x",
            [
                DATA.soil == "loam",
                DATA.soil == "sand",
                *(DATA.x * (DATA.soil == s) for s in ("clay", "loam", "sand")),
            ],
        ),
    ],
)
def test_spellings_from_r(terms, columns):
    assert estimates(od.fit(DATA, f"y ~ {terms}")) == pytest.approx(least_squares(DATA.y, *columns))


def test_exported_sql_keeps_its_letters(tmp_path):
    """A Windows pipe has this encoding. In it the level would be '?ód?', and its rows NULL."""
    od.fit(DATA.assign(soil=DATA.soil.replace("sand", "Łódź")), "y ~ soil").save(tmp_path / "m.json")
    done = run(
        "export",
        tmp_path / "m.json",
        "--sql",
        "sqlite",
        "--table",
        "t",
        env=os.environ | {"PYTHONIOENCODING": "cp1252"},
    )
    assert "Łódź".encode() in done.stdout


def test_a_file_is_what_its_ending_says(tmp_path):
    od.fit(DATA, "y ~ x").save(tmp_path / "m.json")
    done = run("table", tmp_path / "m.json", "-o", tmp_path / "t.xlsx")
    assert done.returncode == 2 or (tmp_path / "t.xlsx").read_bytes()[:2] == b"PK"
