"""Tables for a paper: digits, labels, chosen terms, stars, and the tables of answers."""

import csv
import io
import re
import shlex
from html import unescape

import numpy as np
import openpyxl
import polars as pl
import pytest
from helpers import run
from markdown_it import MarkdownIt

import ordinate as od

LINE = {"y": [1.0, 3, 4, 8], "x": [0.0, 1, 2, 3]}
AWKWARD = r"# a_b % & ^ ~ {c} \d <e> | [f] *g* $h$ R² σ −1"


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    x, z, noise = rng.uniform(1, 5, (3, 120))
    columns = {"g": list("abc") * 40, "shop": list("pqrst") * 24, "w": [1, 2] * 60, "year": [2001, 2002] * 60}
    return pl.DataFrame({"y": 2 * x + np.tile([0, 1, 3], 40) + noise, "x": x, "z": z, **columns})


@pytest.fixture(scope="module")
def model(data):
    return od.fit(data, "y ~ x * g + log(z)")


def read(text):
    """The cells and the notes of a Markdown or HTML table, as a reader sees them."""
    html = text if text.startswith("<table") else MarkdownIt("commonmark").enable("table").render(text)
    rows = [re.findall(r"<t[dh]\b[^>]*>([^<]*)</t[dh]>", row) for row in html.split("<tr>")[1:]]
    return [[*map(unescape, row)] for row in rows], unescape("".join(re.findall("<p>([^<]*)</p>", html)))


def names(text):
    return [row[0] for row in read(text)[0][1:]]


def test_digits_are_decimal_places():
    # By hand: the slope is 2.2 with error √0.18, so t is 5.185; Student's 97.5% point on 2 degrees is 4.303.
    line = od.fit(LINE, "y ~ x")
    assert read(od.table(line, digits=2))[0][2] == ["x", "2.20", "0.42", "5.19", "0.035", "0.37", "4.03"]
    rows = read(od.table([line], digits=1))[0]
    assert rows[3:7] == [["x", "2.2"], ["", "(0.4)"], ["Rows", "4"], ["R²", "0.931"]]
    small = pl.DataFrame({"term": ["a"], "estimate": [-0.001], "p_value": [1e-9]})
    assert read(od.table(small, digits=2))[0][1] == ["a", "0.00", "<0.001"]


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ({"x": "Size", "z": "Age"}, ["Size", "g[b]", "log(Age)", "Size:g[b]"]),
        ({"g": "Kind", "log(z)": "Log age"}, ["x", "Kind[b]", "Log age", "x:Kind[b]"]),
        ({"g[b]": "Big", "g": "Kind"}, ["x", "Big", "log(z)", "x:Big"]),
        ({"x:g": "Slope"}, ["x", "g[b]", "log(z)", "Slope[b]"]),
        ({"x": "g", "g": "x"}, ["g", "x[b]", "log(z)", "g:x[b]"]),
        ({"b": "no", "log": "no", "absent": "no"}, ["x", "g[b]", "log(z)", "x:g[b]"]),
    ],
)
def test_labels(model, labels, expected):
    assert names(od.table(model, labels=labels, keep=["x", "g[b]", "log(z)", "x:g[b]"])) == expected


def test_a_label_for_an_interaction_keeps_its_levels(data):
    text = od.table(od.fit(data, "y ~ g * shop"), labels={"g:shop": "Cell"}, keep="g[b]:shop[q]")
    assert names(text) == ["Cell[b][q]"]


def test_a_column_named_t_does_not_rename_the_statistic():
    line = od.fit({"y": LINE["y"], "t": LINE["x"]}, "y ~ t")
    for shown in (line, line.estimate("t")):
        header, *rows = read(od.table(shown, labels={"t": "Time", "Estimate": "b"}))[0]
        assert (header[:4], rows[-1][0]) == (["Term", "b", "Std. error", "t"], "Time")


def test_what_is_left_out_is_said(model, data):
    text = od.table(model, keep=["g", "x"], drop="g[c]")
    assert names(text) == ["g[b]", "x"]
    assert read(text)[1] == "Not shown: Intercept, g[c], log(z) and x:g."
    rows, note = read(od.table([od.fit(data, "y ~ x"), model], drop=["g", "x:g"], labels={"g": "Kind"}))
    assert [row[0] for row in rows if row[0]][:5] == ["Term", "Intercept", "x", "log(z)", "Rows"]
    assert note == "Not shown: Kind and x:Kind."


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keep": "log(zz)"}, r"keep names 'log\(zz\)'.*Did you mean 'log\(z\)'"),
        ({"drop": ["x", "nothing"]}, "drop names 'nothing'.*It has 'Intercept'"),
        ({"keep": "x", "drop": "x"}, "No row"),
        ({"digits": -1}, "from 0 to 15"),
        ({"labels": {"x": 1}}, "names to texts"),
        ({"format": "csv", "stars": True}, "Leave out stars"),
        ({"format": "csv", "digits": 0}, "Leave out digits"),
    ],
)
def test_mistakes(model, options, message):
    with pytest.raises(od.OptionError, match=message):
        od.table(model, **options)


def test_stars_follow_the_legend():
    frame = pl.DataFrame({"term": list("abcde"), "estimate": 1.0, "p_value": [0.05, 0.04, 0.009, 9e-4, None]})
    rows, note = read(od.table(frame, stars=True))
    assert [row[1] for row in rows[1:]] == ["1", "1*", "1**", "1***", "1"]
    assert note == "* p < 0.05, ** p < 0.01, *** p < 0.001."
    assert "*" not in od.table(frame)


def test_a_penalised_model_has_no_stars(data):
    ridge = od.fit(data, "y ~ x", penalty=od.Ridge(1.0))
    rows, note = read(od.table({"plain": od.fit(data, "y ~ x"), "ridge": ridge}, stars=True))
    assert [cell.count("*") for cell in rows[3]] == [0, 3, 0]
    assert note.endswith("No p-values, and so no stars, for ridge.")
    for shown in (ridge, ridge.estimate("2 * x"), od.fit(data, "y ~ x", penalty=od.Lasso(0.1))):
        rows, note = read(od.table(shown, stars=True))
        assert len({*map(len, rows)}) == 1
        assert "*" not in "".join(row[1] for row in rows) + note
        assert "No p-values" in note


def test_weights_errors_and_absorbed_categories_are_stated_after_loading(data, tmp_path):
    models = [
        od.fit(data, "y ~ x"),
        od.fit(data, "y ~ x | shop", weights="1/z", cluster="shop"),
        od.fit(data, "y ~ x", frequency_weights="w", se="HC1"),
    ]
    text = od.table(models, labels={"shop": "Store", "Rows": "N"}, stars=True)
    rows = {row[0]: row[1:] for row in read(text)[0]}
    assert [cell.replace(" ", "") for cell in rows["Weights"]] == ["", "1/z", "w(frequency)"]
    assert rows["Absorbed"] == ["", "Store", ""]
    assert rows["N"] == ["120", "120", "180"]
    assert all(word in cell for word, cell in zip(["classical", "Store", "HC1"], rows["Std. errors"]))
    assert re.fullmatch(
        r"Weights: .*z\. Std. errors: .*shop.* Absorbed: shop\.", read(od.table(models[1]))[1]
    )
    for place, each in enumerate(models):
        each.save(tmp_path / f"{place}.json")
    loaded = [od.load(tmp_path / f"{place}.json") for place in range(3)]
    assert od.table(loaded, labels={"shop": "Store", "Rows": "N"}, stars=True) == text


def test_groups(data):
    models = od.fit(data, "y ~ x", by="g")
    rows = read(od.table(models, keep="x", digits=3, labels={"a": "First"}))[0]
    slopes = [np.polyfit(part["x"], part["y"], 1)[0] for part in data.partition_by("g")]
    assert rows[:2] == [["Term", "First", "b", "c"], ["x", *(f"{slope:.3f}" for slope in slopes)]]


@pytest.mark.filterwarnings("ignore:.*would start a formula")
def test_csv_takes_labels_and_chosen_terms(model):
    _, row = csv.reader(io.StringIO(od.table([model], "csv", keep="x", labels={"x": "=Size"})))
    assert row == ["'=Size", str(model.estimates["x"]), str(model.std_errors["x"])]


def test_means_and_pairs(data):
    fitted = od.fit(data, "y ~ g + year")
    rows = read(od.table(fitted.means(data, "g"), digits=2, labels={"g": "Kind", "a": "First"}))[0]
    assert rows[0] == ["Kind", "Estimate", "Std. error", "t", "p", "2.5%", "97.5%"]
    assert rows[1][:2] == ["First", f"{data.filter(g='a')['y'].mean():.2f}"]  # the design is balanced
    pairs = od.table(fitted.means(data, "g", pairwise=True), labels={"a": "First"}, drop="b - c")
    assert names(pairs) == ["First - b", "First - c"]
    years = fitted.means(data, "g", at={"year": [2001, 2002]})
    assert [row[1] for row in read(od.table(years, digits=1, keep="a"))[0]] == ["year", "2001", "2002"]
    assert od.table(years, "latex").startswith(r"\begin{tabular}{llr")


def test_tests_keep_whole_degrees_of_freedom(model):
    header, row = read(od.table(model.wald("g"), digits=2, stars=True))[0]
    assert header == ["Hypothesis", "F", "df", "Residual df", "p"]
    assert row[2:4] == ["2", "113"]
    header, row = read(od.table(model.anova("II"), digits=2, stars=True, keep="g"))[0]
    assert (row[header.index("df")], row[-1]) == ("2", "<0.001***")


def test_a_covariance_stays_square(model):
    rows, note = read(od.table(model.covariance, keep=["x", "g"], labels={"g": "Kind"}, digits=6))
    assert rows[0][1:] == [row[0] for row in rows[1:]] == ["x", "Kind[b]", "Kind[c]"]
    assert rows[2][2] == f"{model.std_errors['g[b]'] ** 2:.6f}"
    assert note == "Not shown: Intercept, log(z) and x:Kind."


@pytest.mark.parametrize("form", ["markdown", "html"])
def test_labels_stay_text(model, form):
    rows, note = read(od.table(model, form, labels={"x": AWKWARD, "log(z)": AWKWARD}, drop="log(z)"))
    assert (rows[2][0], note) == (AWKWARD, f"Not shown: {AWKWARD}.")


def test_latex_typesets_figures_and_leaves_text_alone():
    frame = pl.DataFrame(
        {"term": ["1e-05*", "a--b β≤−1"], "estimate": [-1.5e-7, 2.0], "p_value": [0.02, 0.5]}
    )
    lines = od.table(frame, "latex", stars=True).splitlines()
    assert lines[4] == r"1e-05{*} & $-$1.5${}\times 10^{-7}$\rlap{$^{*}$} & 0.02 \\"
    assert lines[5] == r"a-{}-b $\beta$$\leq$$-$1 & 2 & 0.5 \\"
    assert lines[7].startswith(r"\multicolumn{3}{l}{\footnotesize {*} p \textless{} 0.05")
    with pytest.warns(od.OrdinateWarning, match="pdflatex has no 'Ж'"):
        assert "Ж" in od.table(frame, "latex", labels={"term": "Ж"})


@pytest.fixture
def saved(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data.write_csv("rows.csv")
    od.fit("rows.csv", "y ~ x * g + ns(z, df=2)", se="HC1").save("m.json")
    return od.load("m.json")


def test_the_flags(saved):
    words = "table m.json --digits 1 --stars --keep 'ns(z, df=2),g' --drop g[c] --label 'ns(z, df=2)=A, b=c'"
    text = run(*shlex.split(words)).out
    assert names(text) == ["A, b=c[1]", "A, b=c[2]", "g[b]"]
    options = {"keep": ["ns(z, df=2)", "g[b]"], "labels": {"ns(z, df=2)": "A, b=c"}}
    assert text == od.table(saved, digits=1, stars=True, **options)
    assert run("table", "m.json", "--keep", "x", "--label", "x=Size", "-o", "t.xlsx").code == 0
    assert [row[0].value for row in openpyxl.load_workbook("t.xlsx").active] == ["term", "Size"]


@pytest.mark.parametrize(
    ("words", "ask"),
    [
        ("means m.json rows.csv g --pairwise", lambda m: m.means("rows.csv", "g", pairwise=True)),
        ("slopes m.json rows.csv x --by g", lambda m: m.slopes("rows.csv", "x", by="g")),
        ("show m.json --estimate 2*x", lambda m: m.estimate("2*x")),
        ("show m.json --anova III", lambda m: m.anova("III")),
        ("show m.json --wald g", lambda m: m.wald("g")),
        ("show m.json --importance", lambda m: m.importance()),
        ("show m.json --covariance", lambda m: m.covariance),
    ],
)
def test_the_command_takes_printed_answers(saved, tmp_path, words, ask):
    printed, expected = run(*words.split(), "--json").out, od.table(ask(saved), "latex", stars=True)
    assert run("table", "-", "--format", "latex", "--stars", stdin=printed).out == expected
    (tmp_path / "answer.json").write_text(printed, "utf-16")  # as PowerShell writes it
    assert run("table", "answer.json", "--stars", "-o", "t.tex").code == 0
    assert (tmp_path / "t.tex").read_text("utf-8") == expected


@pytest.mark.parametrize(
    ("words", "given", "message"),
    [
        ("-", "Term Estimate", "holds no table"),
        ("-", "[1]", "holds no table"),
        ("-", '[{"a": [1]}]', "one number or text"),
        ("- m.json", "", "by itself"),
        ("m.json --label x", "", "NAME=TEXT"),
        ("m.json --drop xx", "", "--drop names 'xx'"),
        ("m.json --stars -o t.xlsx", "", "Leave out --stars"),
    ],
)
def test_mistakes_in_the_command(saved, words, given, message):
    done = run("table", *words.split(), stdin=given)
    assert done.code == 2 and message in done.err


def test_a_family_has_its_own_statistics():
    data = {"x": [1.0, 2, 3, 4, 5, 6], "y": [0, 1, 0, 1, 1, 1]}
    counts, chances = (od.fit(data, "y ~ x", family=family) for family in ("poisson", "binomial"))
    lines = od.table([counts, chances]).splitlines()
    rows = {cells[0]: cells[1:] for line in lines if (cells := [c.strip() for c in line.split("|")[1:-1]])}
    assert rows["Link"] == ["log", "logit"]
    assert rows["Deviance"] == [f"{model.details['deviance']:.6g}" for model in (counts, chances)]
    assert rows["AIC"] == [f"{model.aic:.6g}" for model in (counts, chances)]
    assert rows["Dispersion"] == [f"{counts.details['dispersion']:.4g}", "–"]
    words = od.fit(data | {"y": list("abbaab")}, "y ~ x", family="binomial")
    assert "Link: logit. Event: b." in od.table(words)
    assert not {"R²", "Adjusted R²", "σ"} & rows.keys()
