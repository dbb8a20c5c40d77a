"""No cell of a CSV starts a formula, and every other cell is as it came."""

import csv
import io

import numpy as np
import polars as pl
import pytest
from helpers import run

import ordinate as od

FORMULAS = [
    "=1+1",
    "+A1",
    "-2+3",
    "@SUM(A1)",
    "  =1",
    "\t=1",
    "\rx",
    "\n=1",
    "\u3000=1",
    "-",
    "-5\n=1",
    "+1 555 0100",
]
PLAIN = [
    "-5",
    "+5",
    "-.5",
    "-1.5e-3",
    "-1,5",
    "-1,234.5",
    "-5%",
    "-$5",
    " -5 ",
    "-inf",
    "a=b",
    "'=1",
    "a\nb",
    "é",
]
X = np.arange(12.0)
DATA = pl.DataFrame({"=x": X, "y": np.sin(X) - X, "g": ["=a", "b", "-5"] * 4})


def cells(text, separator=","):
    return list(csv.reader(io.StringIO(text, newline=""), delimiter=separator))


@pytest.fixture(scope="module")
def model():
    return od.fit(DATA, "y ~ `=x`")


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical, pl.Enum(FORMULAS + PLAIN)])
@pytest.mark.parametrize(("name", "separator"), [("p.csv", ","), ("p.tsv", "\t"), ("p", ",")])
def test_kept_text_and_headers_are_guarded_and_counted(model, tmp_path, dtype, name, separator):
    rows = pl.DataFrame({"@who": pl.Series([*FORMULAS, *PLAIN, None], dtype=dtype), "=x": 5.0, "'@who": -1})
    before = rows.write_csv()
    with pytest.warns(od.OrdinateWarning, match=f"^{len(FORMULAS) + 1} cells") as caught:
        model.predict(od.Source(rows, chunk_rows=5), keep=["@who", "'@who"], output=tmp_path / name)
    header, *lines = cells((tmp_path / name).read_bytes().decode(), separator)
    assert header == ["'@who", "'@who", "prediction", "note"] and len(caught) == 1
    assert [line[0] for line in lines] == [*(f"'{text}" for text in FORMULAS), *PLAIN, ""]
    assert {(line[1], float(line[2])) for line in lines} == {("-1", model.predict(rows)["prediction"][0])}
    assert rows.write_csv() == before


def test_a_table_changes_the_same_cells():
    with pytest.warns(od.OrdinateWarning, match=f"^{len(FORMULAS)} cells"):
        _, *lines = cells(od.table(pl.DataFrame({"who": FORMULAS + PLAIN, "estimate": -1.0}), "csv"))
    assert [line[0][0] == "'" for line in lines] == [True] * len(FORMULAS) + [text == "'=1" for text in PLAIN]


def test_no_cell_of_a_written_csv_is_a_formula(model, tmp_path):
    with pytest.warns(od.OrdinateWarning):
        model.explain({"=x": [None, -1.0], "who": ["=1+1", "-5"]}, keep=["who"], output=tmp_path / "e.csv")
    written = [cell for line in cells((tmp_path / "e.csv").read_text("utf-8")) for cell in line]
    assert not [cell for cell in written if cell.startswith("=")] and "-5" in written


def test_parquet_and_frames_keep_their_text(model, tmp_path):
    model.predict(DATA, keep="g", output=tmp_path / "p.parquet")
    assert pl.read_parquet(tmp_path / "p.parquet")["g"].equals(DATA["g"])
    assert model.predict(DATA, keep="g")["g"].equals(DATA["g"])


@pytest.mark.parametrize(
    "words",
    [
        "predict m.json d.csv --explain",
        "influence m.json d.csv --keep g",
        "show m.json --effects",
        "show m.json --covariance",
        "table m.json --format csv",
    ],
)
def test_what_the_command_prints_is_guarded(words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    DATA.write_csv("d.csv")
    od.fit(DATA, "y ~ `=x` | g").save("m.json")
    done = run(*words.split())
    written = [cell for line in cells(done.out) for cell in line]
    changed = sum(cell.startswith("'") for cell in written)
    assert changed and f"Warning: {changed} cell" in done.err
    assert not [cell for cell in written if cell.startswith(("=", "'-5"))]
