"""Exported tables and notebook displays, read back by parsers that are not ours."""

import csv
import io
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from markdown_it import MarkdownIt

import ordinate as od

NAMES = ["<script>", "$x_1$", "[bold]", "=1+1", "a|b", "*a*", "_a_", "@SUM(A1)", "-2+3", "50% & \\x", "a_b"]
LINE = {"y": [1.0, 3, 4, 8], "x": [0.0, 1, 2, 3], "twice": [0.0, 2, 4, 6]}


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    return {name: rng.normal(size=90) for name in ["y", *NAMES]} | {"g": ["<script>", "=1+1", "$x_1$"] * 30}


@pytest.fixture(scope="module")
def model(data):
    return od.fit(data, "y ~ . - g")


def cells(html):
    root = ElementTree.fromstring(f"<root>{html}</root>")
    assert not [node for cell in root.iterfind(".//tr/*") for node in cell], "a cell holds markup"
    return [[cell.text or "" for cell in row] for row in root.iter("tr")]


def rendered(markdown):
    return cells(MarkdownIt("commonmark").enable("table").render(markdown))


def test_names_stay_text_in_markdown_and_html(model):
    assert [row[0] for row in rendered(od.table(model))] == ["Term", "Intercept", *NAMES]
    assert rendered(od.table(model)) == cells(od.table(model, "html"))
    assert r"\$x_1\$" in od.table(model)


def test_names_stay_text_in_latex(model):
    lines = od.table(model, "latex").splitlines()
    assert [line.split(" & ")[0] for line in lines[5:-2]] == [
        r"\textless{}script\textgreater{}",
        r"\$x\_1\$",
        "{[}bold{]}",
        "=1+1",
        r"a\textbar{}b",
        "{*}a{*}",
        r"\_a\_",
        "@SUM(A1)",
        "$-$2+3",
        r"50\% \& \textbackslash{}x",
        r"a\_b",
    ]
    assert lines[0] == r"\begin{tabular}{lrrrrrr}"
    assert od.table([model, model], "latex").isascii()


@pytest.mark.filterwarnings("ignore:.*would start a formula")
def test_csv_has_every_digit_and_no_formula(model):
    rows = list(csv.DictReader(io.StringIO(od.table(model, "csv"))))
    assert [float(row["estimate"]) for row in rows] == list(model.estimates.values())
    assert [row["term"] for row in rows if row["term"][0] in "'=+-@"] == ["'=1+1", "'@SUM(A1)", "'-2+3"]
    assert od.table({"=A1": model}, "csv").startswith("term,'=A1 estimate,'=A1 std_error\n")


def test_models_stand_side_by_side():
    rows = rendered(od.table([od.fit(LINE, "y ~ 1"), od.fit(LINE, "y ~ x + twice")]))
    # By hand: the mean is 4 with variance 26/3/4; the line leaves 1.8 over 2 degrees, and Σ(x − 1.5)² = 5.
    assert rows[:7] == [
        ["Term", "(1)", "(2)"],
        ["Intercept", "4", "0.7"],
        ["", "(1.472)", "(0.7937)"],
        ["x", "", "2.2"],
        ["", "", "(0.4243)"],
        ["twice", "", "aliased"],
        ["Rows", "4", "4"],
    ]


def test_what_sets_models_apart_is_stated():
    text = od.table([od.fit(LINE, "y ~ x", se="HC1"), od.fit(LINE, "log(y) ~ x", penalty=od.Ridge(1.0))])
    rows = {row[0]: row[1:] for row in rendered(text)}
    assert rows["Response"] == ["y", "log(y)"]
    assert rows["Method"] == ["least squares", "ridge"]
    assert "HC1" in rows["Std. errors"][0]


def test_groups_head_the_columns(data):
    assert rendered(od.table(od.fit(data, "y ~ a_b", by="g")))[0] == ["Term", "$x_1$", "<script>", "=1+1"]


@pytest.mark.parametrize("models", [[], "m.json", [1], None])
def test_what_is_not_a_model_is_refused(models):
    with pytest.raises(od.OptionError):
        od.table(models)


def test_an_unknown_format_is_refused(model):
    with pytest.raises(od.OptionError, match="'latex'"):
        od.table(model, "tex")


def test_notebook_displays_keep_names_as_text(data, model):
    shown = [
        (model, "<script>"),
        (od.fit(data, "y ~ a_b", by="g"), "<script>"),
        (model.score(data), "Training mean"),
        (model.diagnose(data), "curvature"),
        (od.evaluate(data, ["y ~ `<script>`", "y ~ g"], folds=3, curve=True), "y ~ `<script>`"),
    ]
    for result, first_cell in shown:
        html = result._repr_html_()
        assert first_cell in [row[0] for row in cells(html)]
        assert "<script" not in html
        assert "tex2jax_ignore" in html


def test_a_table_does_not_import_matplotlib():
    code = f"import sys, ordinate as od; od.table(od.fit({LINE}, 'y ~ x')); "
    code += "sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
