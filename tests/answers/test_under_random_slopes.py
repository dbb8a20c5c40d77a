"""The answers of a model with random slopes. `tests/r/mixed_summaries.R` made R's numbers."""

import json

import numpy as np
import polars as pl
import pytest
from helpers import ROOT
from panels import reloaded

import ordinate as od
from ordinate.display.plots.effects.curves import Effect
from ordinate.display.plots.profiles import Profiler

pytestmark = pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")

R = json.loads((ROOT / "tests" / "r" / "mixed_summaries.json").read_text())["asked"]
DATA = pl.read_csv(ROOT / "tests" / "r" / "random_slopes.csv")
INTERVAL = ["estimate", "std_error", "conf_low"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return reloaded(od.fit(DATA, "u ~ x * f + (x | g) + (1 | h)"), tmp_path_factory.mktemp("asked"))


def predicted(model, rows, **cells):
    return model.predict(rows.with_columns(**{name: pl.lit(cell) for name, cell in cells.items()}))[
        "prediction"
    ]


def assert_near(table, expected):
    np.testing.assert_allclose(table.to_numpy().T, expected, rtol=1e-4)


def test_the_populations_answers_match_lmertest_and_emmeans(model):
    assert_near(model.anova("III")["df_resid", "statistic", "p_value"], R["anova"])
    assert_near(model.means(DATA, "f")[INTERVAL], R["means"])
    assert_near(model.slopes(DATA, "x", by="f")[INTERVAL], R["trends"])
    assert_near(predicted(model, DATA[:4].drop("g", "h")), R["population"])


def test_the_populations_answers_need_no_groupings(model):
    bare = DATA.drop("g", "h")
    assert_near(model.means(bare, "f")[INTERVAL], R["means"])
    assert_near(model.slopes(bare, "x", by="f")[INTERVAL], R["trends"])
    assert model.slopes(DATA.drop("h"), "x", by="g").equals(model.slopes(DATA, "x", by="g"))
    with pytest.raises(od.FormulaError, match="no column 'g'"):
        model.slopes(bare, "x", by="g")


def test_a_table_without_the_grouping_is_not_given_the_imputed_level():
    gaps = DATA.with_columns(pl.when(pl.col("g") != "P").then("g"))
    imputed = od.fit(gaps, "u ~ x + (x | g)", missing="impute")
    row = imputed.predict({"x": [1.0]}, interval="prediction")
    assert row["prediction"][0] == pytest.approx(sum(imputed.estimates.values()))
    assert row["note"][0] == "predicted for the population, as g is missing"
    assert row[:, :3].equals(imputed.predict({"x": [1.0], "g": ["new"]}, interval="prediction")[:, :3])


def test_slopes_under_a_family_need_each_rows_level():
    counts = od.fit(DATA, "v ~ x + f + (1 | g)", family="gamma")
    assert counts.means(DATA.drop("g"), "f").equals(counts.means(DATA, "f"))
    with pytest.raises(od.FormulaError, match="no column 'g'"):
        counts.slopes(DATA.drop("g"), "x")


def test_a_level_that_is_asked_about_has_its_own_line(model):
    levels = DATA.select("g").unique().sort("g")
    low, high = (predicted(model, levels, x=x, f="q") for x in (1.0, 2.0))
    means = model.means(DATA, "g", at={"x": 2.0, "f": "q"})
    slopes = model.slopes(DATA, "x", by="g", at={"f": "q"})
    np.testing.assert_allclose([means["estimate"], slopes["estimate"]], [high, high - low], rtol=1e-9)
    assert means["p_value"].is_null().all() and slopes["p_value"].is_null().all()
    assert (slopes["std_error"] > 0).all()


def test_contributions_add_up_and_the_random_part_is_the_levels_line(model):
    parts = model.explain(DATA).drop("note")
    np.testing.assert_allclose(parts.drop("prediction").sum_horizontal(), predicted(model, DATA), atol=1e-12)
    own = (predicted(model, DATA) - predicted(model, DATA.drop("g"))).to_numpy()
    np.testing.assert_allclose(parts["(1 + x | g)"], own - own.mean(), atol=1e-12)
    assert dict(model.importance().rows())["(1 + x | g)"] == pytest.approx(own.std())


def test_a_column_that_is_only_a_slope_is_a_driver():
    drivers = dict(od.fit(DATA, "u ~ v + (x | g)").drivers(DATA).rows())
    assert drivers["g"] > drivers["x"] > 0.3


def test_a_picture_has_the_populations_line(model):
    (curve,) = Effect.of(Profiler(model.diagnose(DATA)), "x", 10).curves
    line = [predicted(model, DATA.select("f"), x=x).mean() for x in curve.x[::8]]
    np.testing.assert_allclose(curve.averages.values[::8], line, rtol=1e-9)
    own = Effect.of(Profiler(model.diagnose(DATA)), "(1 + x | g)", 10).curves[0]
    line = [predicted(model, DATA.select("f"), x=x, **own.held).mean() for x in own.x[::8]]
    np.testing.assert_allclose(own.averages.values[::8], line, rtol=1e-9)


def test_a_level_of_a_slope_that_training_lacked_has_no_prediction():
    rows = DATA[:2].with_columns(f=pl.Series(["q", "new"]))
    for formula in ("u ~ x + (f | g)", "u ~ x + f + (f | g)"):
        found = od.fit(DATA, formula).predict(rows)
        assert found["prediction"].is_null().to_list() == [False, True]
        assert found["note"].to_list() == [None, "unseen level of f: new"]


def test_drivers_of_a_picture_beside_a_calendar_grouping_that_has_columns():
    data = DATA.with_columns(t=(pl.int_range(len(DATA)) * 3).cast(pl.Date))
    profiler = Profiler(od.fit(data, "u ~ x + (1 | month(t)) | f").diagnose(data))
    assert profiler.strongest[0] == "x"
