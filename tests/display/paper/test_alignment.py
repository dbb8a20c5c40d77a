"""Figures that share a row mean the same, or the table says how they differ."""

import csv
import io
import re

import numpy as np
import polars as pl
import pytest

import ordinate as od

X = np.arange(72.0)
DATA = pl.DataFrame(
    {
        "y": np.sin(9 * X),
        "x": np.cos(X),
        "year": 2020 + X // 3 % 4,
        "soil": ["clay", "loam", "sand"] * 24,
        "time": ["10:30"] * 24 + ["10:45"] * 24 + ["11:30"] * 24,
    }
)
FORMATS = ["markdown", "latex", "html", "csv"]


def fits(*sides, **options):
    return [od.fit(DATA, f"y ~ {side}", **options) for side in sides]


def rows(models, **options):
    return {row["term"]: row for row in csv.DictReader(io.StringIO(od.table(models, "csv", **options)))}


@pytest.mark.parametrize("form", FORMATS)
def test_a_table_names_references_that_differ(form):
    """soil[sand] is against clay in one column, and against loam in the other."""
    assert "clay" in od.table([*fits("soil"), *fits("soil", where="soil != 'clay'")], form)
    assert "eference" not in od.table(fits("soil", "x * soil", "x", "x | soil", "x + (1 | soil)"), form)


def test_each_model_has_its_own_reference():
    models = [*fits("soil", "0 + soil", "x"), *fits("soil", where="soil != 'clay'")]
    assert re.search(
        r"Reference of Soil \| +clay \| +\(none\) \| +\| +loam", od.table(models, labels={"soil": "Soil"})
    )
    row = rows(models)["soil[sand]"]
    assert [row[f"({i}) reference of soil"] for i in range(1, 5)] == ["clay", "(none)", "", "loam"]
    assert re.search(r"soil in x:soil \| +clay \| +\(none\)", od.table(fits("x * soil", "soil + soil:x")))


@pytest.mark.parametrize("form", FORMATS)
def test_a_table_names_the_quantile(form):
    models = [od.fit(DATA, "I(1000 * y) ~ x", loss=od.Quantile(q)) for q in (0.15, 0.85)]
    options = {} if form == "csv" else {"digits": 0}
    assert re.search(r"0\.15\b.*0\.85\b", od.table([*models, *fits("x")], form, **options))
    assert re.search(r"0\.15\b", od.table(models[0], form, **options))
    assert "uantile" not in od.table(fits("x"), form)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("x * year", "year * x"),
        ("soil * time * x", "x * time * soil"),
        ("poly(x, 2) * cut(year, c(0, 2021, 3000))", "cut(year, c(0, 2021, 3000)) * poly(x, 2)"),
    ],
)
def test_a_table_aligns_an_interaction(first, second):
    models = fits(first, second)
    found = rows(models)
    assert list(found) == list(models[0].estimates)
    for row in found.values():
        assert float(row["(2) estimate"]) == pytest.approx(float(row["(1) estimate"]), abs=1e-9)
    assert len(od.table(models).splitlines()) == 2 + 2 * len(found) + 4


def test_either_order_names_an_interaction():
    models = fits("x * time", "time * x")
    assert list(rows(models, keep="time:x")) == ["x:time[10:45]", "x:time[11:30]"]
    assert list(rows(models, keep="x:time", drop="time[10:45]:x", labels={"time[11:30]:x": "Late"})) == [
        "Late"
    ]
    assert list(rows(models[0], keep="time:x", labels={"time:x": "Both"})) == ["Both[10:45]", "Both[11:30]"]
    assert list(rows(models[0].anova(), keep="time:x", labels={"time:x": "Both"})) == ["Both"]


def test_columns_with_colons_in_their_names_stay_apart():
    model = od.fit(DATA.rename({"x": "N:P", "year": "P:N"}), "y ~ `N:P` + `P:N`")
    assert list(rows([model, model], labels={"P:N": "Inverse"})) == ["Intercept", "N:P", "Inverse"]


def test_the_summary_of_groups_names_references_that_differ_and_the_quantile(tmp_path):
    (models,) = fits("soil", by="time", where="soil != 'clay' | time != '10:45'", loss=od.Quantile(0.25))
    od.report(models, tmp_path / "r.html")
    for text in (str(models), models._repr_html_(), (tmp_path / "r.html").read_text("utf-8")):
        assert "soil = clay, but loam for 10:45." in text and "0.25 quantile" in text
    assert not re.search("Reference|quantile", str(*fits("soil", by="time")))
