"""Several models' coefficients in one picture."""

import json

import polars as pl
import pytest
from drawing import assert_readable, drawn
from helpers import ROOT, run

import ordinate as od
from ordinate import plots

DATA = pl.read_csv(ROOT / "tests" / "r" / "instruments.csv")
R = json.loads((ROOT / "tests" / "r" / "paper.json").read_text())


def rows(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def marks(ax):
    """Each model's estimates, by the name of the row that they are drawn in."""
    return [{rows(ax)[round(y)]: x for x, y in line.get_xydata()} for line in ax.lines[1:]]


def test_each_model_has_its_marks_and_intervals():
    models = {
        "_plain $x$": od.fit(DATA, "y ~ educ + x + sex + town"),
        "within": od.fit(DATA, "y ~ x + educ + town | firm", weights="w"),
    }
    ax = drawn(plots.coefficients, models)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == list(models)
    assert marks(ax) == [{k: v for k, v in m.estimates.items() if k != "Intercept"} for m in models.values()]
    first, second = (each.get_segments()[0] for each in ax.collections)
    assert [[*first[:, 0]], [*second[:, 0]]] == [pytest.approx(own) for own in R["intervals_95"]]
    assert -0.5 < first[0, 1] < second[0, 1] < 0.5
    assert_readable(ax)


def test_interactions_line_up_and_terms_choose():
    models = [od.fit(DATA, "y ~ x * sex"), od.fit(DATA, "y ~ sex * x + educ")]
    ax = drawn(plots.coefficients, models, terms=["educ", "x:sex[m]"])
    assert rows(ax) == ["educ", "x:sex[m]"]
    assert marks(ax)[1] == {"educ": models[1].estimates["educ"], "x:sex[m]": models[1].estimates["sex[m]:x"]}


def test_the_axis_says_what_cannot_be_compared():
    logged, other = od.fit(DATA, "log(w) ~ town"), od.fit(DATA, "w ~ town", where="town != 'a'")
    label = drawn(plots.coefficients, [logged, other]).get_xlabel()
    assert label.startswith("Estimate") and "different scales" in label and "reference level of town" in label
    assert (
        drawn(plots.coefficients, [logged, logged]).get_xlabel() == "Change for one unit, with 95% interval"
    )


def test_many_models_and_many_rows():
    ax = drawn(plots.coefficients, [od.fit(DATA, "y ~ C(firm)")] * 3)
    assert f"the strongest {len(rows(ax))} of {DATA['firm'].n_unique() - 1}" in ax.get_xlabel()
    with pytest.raises(od.OptionError, match=r"room for 12 models.*coefficient_by_group"):
        plots.coefficients(od.fit(DATA, "y ~ x", by="firm"))


def test_the_command(tmp_path):
    paths, picture = [tmp_path / "mean.json", tmp_path / "q.json"], tmp_path / "a.svg"
    od.fit(DATA, "y ~ x").save(paths[0])
    od.fit(DATA, "y ~ x", loss=od.Quantile([0.25, 0.75])).save(paths[1])
    assert run("plot", *paths, "--kind", "coefficients", "-o", picture).code == 0
    assert all(f">{name}<" in picture.read_text("utf-8") for name in ("mean", "q 0.25", "q 0.75"))
    assert "at most one DATA" in run("plot", *paths, "rows.csv", "--kind", "qq", "-o", picture).err
