"""Star levels, intervals, further rows and answers side by side, against R."""

import csv
import io
import json
import shlex
from xml.etree import ElementTree

import numpy as np
import openpyxl
import polars as pl
import pytest
from helpers import ROOT, run
from markdown_it import MarkdownIt

import ordinate as od

DATA = pl.read_csv(ROOT / "tests" / "r" / "instruments.csv")
R = json.loads((ROOT / "tests" / "r" / "paper.json").read_text())
STATISTICS = ["first_stage_f", "within_r_squared", "response_mean", "aic"]
AWKWARD = r"<b>50% & *a* | $x_1$ \d"


@pytest.fixture(scope="module")
def models():
    return {
        "plain": od.fit(DATA, "y ~ x + educ + sex + town"),
        "within": od.fit(DATA, "y ~ x + educ + town | firm", weights="w"),
        "iv": od.fit(DATA, "y ~ x | educ ~ near + sibs"),
    }


@pytest.fixture(scope="module")
def means(models):
    fewer = od.fit(DATA, "y ~ town", where="town != 'b'")
    return {"all": models["plain"].means(DATA, "town"), "fewer": fewer.means(DATA, "town")}


def cells(given, **options):
    """As a reader sees them, which must be the same in Markdown and HTML."""
    markdown = MarkdownIt("commonmark").enable("table").render(od.table(given, **options))
    roots = [
        ElementTree.fromstring(f"<a>{text}</a>") for text in (markdown, od.table(given, "html", **options))
    ]
    first, second = ([[cell.text or "" for cell in row] for row in root.iter("tr")] for root in roots)
    assert first == second
    return first


def exact(given, **options):
    return list(csv.reader(io.StringIO(od.table(given, "csv", **options))))


def test_star_levels(models):
    levels = [0.01, 0.3, 0.1]
    stars = [row[1].count("*") for row in cells(models["plain"], stars=levels)[1:]]
    assert stars == [sum(p < level for level in levels) for p in R["p_values"]] and len(set(stars)) > 2
    assert "* p &lt; 0.3, ** p &lt; 0.1, *** p &lt; 0.01." in od.table(models, "html", stars=np.array(levels))


def test_intervals(models):
    options = {"keep": "educ", "intervals": True, "level": 0.9}
    assert cells(models, digits=6, **options)[2][1:3] == [f"[{a:.6f}, {b:.6f}]" for a, b in R["intervals"]]
    assert "Brackets hold 90% intervals." in od.table(models, **options)
    header, row = exact(models, **options)
    assert header[1:4] == ["plain estimate", "plain conf_low", "plain conf_high"]
    assert [*map(float, row[2:4] + row[5:7])] == pytest.approx(np.ravel(R["intervals"]), rel=1e-11)
    header, row = cells(models["plain"], digits=6, **options)
    assert header == ["Term", "Estimate", "t", "p", "5%", "95%"]
    assert row[-2:] == [f"{end:.6f}" for end in R["intervals"][0]]


def test_latex_typesets_both_ends():
    frame = pl.DataFrame({"g": ["a"], "estimate": [1.0], "conf_low": [-1.5e-7], "conf_high": [12345.0]})
    assert r" & {[}$-$1.5${}\times 10^{-7}$, 12,345{]} \\" in od.table([frame], "latex", intervals=True)


@pytest.mark.parametrize("slim", [False, True])
def test_statistics_after_loading(models, tmp_path, slim):
    for name, model in models.items():
        model.save(tmp_path / f"{name}.json", slim=slim)
    loaded = {name: od.load(tmp_path / f"{name}.json") for name in models}
    expected = [
        [None, None, R["first_stage_f"]],
        [None, R["within_r_squared"], None],
        [R["response_mean"]] * 3,
        [*R["aic"], None],
    ]
    shown = cells(loaded, statistics=STATISTICS, digits=4)[-4:]
    assert [row[0] for row in shown] == ["First-stage F", "Within R²", "Mean of the response", "AIC"]
    for row, plain, own in zip(shown, exact(loaded, statistics=STATISTICS)[-4:], expected):
        assert row[1:] == ["–" if value is None else f"{value:,.4f}" for value in own]
        assert [float(cell or 0) for cell in plain[1::2]] == pytest.approx([v or 0 for v in own], rel=1e-11)


def test_the_mean_is_of_the_rows_that_each_model_used():
    data = DATA.with_columns(count=pl.col("sibs") + 1, x=pl.when(pl.col("x") > 45).then("x"))
    groups = od.fit(data, "log(w) ~ x", by="sex", frequency_weights="count")
    used = [data.drop_nulls().filter(sex=sex) for sex in groups]
    expected = [np.average(own["w"].log(), weights=own["count"]) for own in used]
    assert [*map(float, exact(groups, statistics="response_mean")[-1][1::2])] == pytest.approx(expected)


def test_titles_say_what_a_statistic_is(models):
    two = od.fit(DATA, "y ~ x | educ + tenure ~ near + sibs + town")
    least, educ = cells(
        two, statistics=["first_stage_f", "first_stage_f[educ]"], labels={"first_stage_f[educ]": "F"}
    )[-2:]
    assert (least[0], educ[0]) == ("Smallest first-stage F", "F") and float(least[1]) <= float(educ[1])
    assert "REML" in cells([od.fit(DATA, "y ~ x + (1 | firm)")], statistics="aic")[-1][0]
    mixed = cells([models["plain"], od.fit(DATA, "sibs ~ x", family="poisson")], statistics="aic", digits=2)
    assert [row[1] for row in mixed if row[0] == "AIC"] == [f"{R['aic'][0]:,.2f}"]


def test_own_rows_stay_text(models):
    rows = {
        AWKWARD: [AWKWARD, "=1+1", "1e-05*"],
        "Mixed": [True, None, 0.123456],
        "Year": np.arange(2001, 2004),
    }
    assert cells(models, rows=rows)[-3:] == [
        [AWKWARD, AWKWARD, "=1+1", "1e-05*"],
        ["Mixed", "Yes", "", "0.1235"],
        ["Year", "2001", "2002", "2003"],
    ]
    escaped = r"\textless{}b\textgreater{}50\% \& {*}a{*} \textbar{} \$x\_1\$ \textbackslash{}d"
    assert f"{escaped} & {escaped} & =1+1 & 1e-05{{*}} " in od.table(models, "latex", rows=rows)
    with pytest.warns(od.OrdinateWarning, match="formula"):
        assert exact(models, rows=rows)[-3] == [AWKWARD, AWKWARD, "", "'=1+1", "", "1e-05*", ""]
    assert cells(models["iv"], rows={"Sample": "All"})[-1] == ["Sample", "All", "", "", "", "", ""]


def test_means_side_by_side(means):
    whole, fewer = R["means"]
    rows = cells(means, digits=5, labels={"town": "Town", "a": "Ames"}, rows={"Controls": ["Yes", "No"]})
    assert rows[0] == ["Town", "all", "fewer"] and rows[-1] == ["Controls", "Yes", "No"]
    assert rows[1] == ["Ames", f"{whole[0]['emmean']:.5f}", f"{fewer[0]['emmean']:.5f}"]
    assert rows[3:5] == [["b", f"{whole[1]['emmean']:.5f}", ""], ["", f"({whole[1]['SE']:.5f})", ""]]
    _, row = exact(means, intervals=True, keep="c")
    expected = [own[name] for own in (whole[2], fewer[1]) for name in ("emmean", "lower.CL", "upper.CL")]
    assert [*map(float, row[1:])] == pytest.approx(expected, rel=1e-11)


@pytest.mark.filterwarnings("ignore:.*extrapolates")
def test_rows_line_up_by_column_and_level(models):
    plain = models["plain"]
    slope, of = plain.slopes(DATA, "educ"), f"{plain.estimates['educ']:.2f}"
    rows = cells([slope, *(plain.slopes(DATA, "educ", at={c: [1, 2]}) for c in ("x", "educ"))], digits=2)
    assert rows[0][:3] == ["Term", "x", "educ"] and rows[1] == ["educ", "", "", of, "", ""]
    assert (rows[3], rows[7]) == (["educ", "1", "", "", of, ""], ["educ", "", "1", "", "", of])


def test_an_answer_tells_its_level_and_adjustment(models):
    own = models["plain"].means(DATA, "town", contrasts="control", adjust="holm", level=0.9)
    assert cells(own)[0][-2:] == ["5%", "95%"] and "Adjustment: holm." in od.table(own)
    rows = cells([own, models["plain"].means(DATA, "town", pairwise=True)], intervals=True)
    assert rows[-2:] == [["Adjustment", "holm", "tukey"], ["Intervals", "90%", "95%"]]


def test_models_among_a_list_get_a_column_each(models):
    rows = cells({"Mean": models["plain"], "Q": od.fit(DATA, "y ~ x", loss=od.Quantile([0.25, 0.75]))})
    assert rows[0] == ["Term", "Mean", "Q 0.25", "Q 0.75"] and ["Quantile", "", "0.25", "0.75"] in rows


def test_refusals(models, means):
    plain = models["plain"]
    for given, options, message in [
        (plain, {"stars": [0.1, 5]}, "stars is 5"),
        (plain, {"stars": [0.1, 0.1]}, "each once"),
        (plain, {"stars": [0.1], "format": "csv"}, "Leave out stars"),
        (plain, {"level": 90}, "level is 90"),
        (models, {"level": 0.9}, "Add intervals=True"),
        (plain, {"statistics": "within_rsquared"}, "mean 'within_r_squared'"),
        (models, {"rows": {"a": "Yes"}}, "has 1 cell, and the table needs 3"),
        (plain, {"rows": {"a": [[1]]}}, "holds a list"),
        (plain, {"rows": ["a"]}, "must map titles"),
        (means, {"level": 0.9}, "to means or slopes"),
        (means, {"statistics": "aic"}, "Add them with rows"),
        ([plain, means["all"]], {}, "a table of each kind"),
        ([plain.anova()], {}, "has no column estimate"),
        (plain.anova(), {"intervals": True}, "has no intervals"),
        ([means["all"].drop("town")], {}, "columns that name its rows"),
        ([means["all"].with_columns(town=pl.lit("a"))], {}, "two rows for 'a'"),
    ]:
        with pytest.raises(od.OptionError, match=message):
            od.table(given, **options)


def test_the_command(models, means, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, model in models.items():
        model.save(f"{name}.json")
    for name, frame in means.items():
        frame.write_json(f"{name}.json")
    words = "table plain.json within.json iv.json --intervals --level 0.9 --statistics response_mean,aic"
    words = [*shlex.split(words), "--row", 'Controls=,"a, b",=1+1']
    options = {"statistics": ["response_mean", "aic"], "rows": {"Controls": [None, "a, b", "=1+1"]}}
    expected = od.table(models, stars=[0.1, 0.05], intervals=True, level=0.9, **options)
    assert run(*words, "--star-levels", "0.1,0.05").out == expected
    assert run(*words, "-o", "t.xlsx").code == 0
    *_, mean, _, own = openpyxl.load_workbook("t.xlsx").active
    assert mean[1].value == pytest.approx(R["response_mean"], rel=1e-13)
    assert [(cell.value, cell.data_type) for cell in own[4::3]] == [("a, b", "s"), ("=1+1", "s")]
    assert run("table", "all.json", "fewer.json", "--stars").out == od.table(means, stars=True)
