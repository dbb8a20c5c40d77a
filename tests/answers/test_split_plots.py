"""A treatment that is a part of a random crossing, against emmeans (`tests/r/split_plot.R`)."""

import json
from pathlib import Path

import polars as pl
import pytest

import ordinate as od

R = Path(__file__).parents[1] / "r"
DATA = pl.read_csv(R / "comparisons.csv").with_columns(
    y=pl.col("y") + (pl.col("firm") * pl.col("a").rank("dense")).sin(),
    plot=pl.format("{}{}", "firm", "a"),
    dose=pl.col("a").rank("dense").cast(float),
)
FIGURES = ("estimate", "std_error", "conf_low", "p_value")


def assert_same(found, expected, tolerance):
    for name in FIGURES:
        assert list(found[name]) == pytest.approx(list(expected[name]), rel=tolerance)


def test_the_plots_are_noise_in_a_question_about_the_treatment(tmp_path):
    od.fit(DATA, "y ~ a + x + (1 | firm/a)").save(tmp_path / "m.json")
    model, expected = od.load(tmp_path / "m.json"), json.loads((R / "split_plot.json").read_text())
    assert_same(model.means(DATA, "a"), expected["means"], 1e-4)
    assert_same(model.means(DATA, "a", pairwise=True), expected["pairs"], 1e-4)
    assert_same(model.slopes(DATA, "a"), expected["slopes"], 1e-4)


@pytest.mark.parametrize(
    ("formula", "crossing", "options", "question", "column"),
    [
        ("y ~ a + (1 | {}) | firm", "firm:a", {}, "means", "a"),
        ("y ~ dose + (1 | {})", "firm:dose", {}, "slopes", "dose"),
        ("count ~ a + x + (1 | {})", "firm:a", {"family": "poisson"}, "slopes", "a"),
    ],
)
def test_a_crossing_answers_as_a_column_of_plots_does(formula, crossing, options, question, column):
    models = (od.fit(DATA, formula.format(plots), **options) for plots in (crossing, "plot"))
    assert_same(*(getattr(model, question)(DATA, column) for model in models), 1e-5)


def test_under_a_link_a_slope_allows_for_the_spreads_once():
    """Its t already does, so it tests a treatment between the levels as the coefficient does."""
    data = DATA.with_columns(treated=pl.col("firm") % 2 == 0)
    model = od.fit(data, "count ~ treated + (1 | firm)", family="poisson")
    expected = model.coefficients["statistic"][1]
    assert model.slopes(data, "treated")["statistic"][0] == pytest.approx(expected, rel=0.03)
