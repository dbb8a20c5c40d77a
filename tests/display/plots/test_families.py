"""Pictures and their sentences under families and varying noise, on rows drawn from a known truth."""

from functools import cache

import numpy as np
import polars as pl
import pytest
from drawing import assert_readable, drawn, sentence
from scipy.special import expit

import ordinate as od
from ordinate import plots
from ordinate.display.report.ranking import ranking_of
from ordinate.display.report.sentences import noise_sentence

FORMULAS = {"poisson": "count ~ x + g", "gamma": "amount ~ x + g", "binomial": "yes ~ x + g"}


@cache
def table():
    rng, n = np.random.default_rng(0), 2_000
    x, g = rng.uniform(0, 2, n), rng.choice(["a", "a", "b"], n)
    linear = x - 1 + (g == "b")
    columns = {
        "count": rng.poisson(np.exp(linear)),
        "amount": rng.gamma(2, np.exp(linear) / 2),
        "yes": np.where(rng.random(n) < expit(linear), "Yes", "No"),
        "y": x + rng.normal(size=n) * np.exp(x),
    }
    return pl.DataFrame({"x": x, "g": g, **columns})


@cache
def checked(family):
    return od.fit(table(), FORMULAS[family], family=family).diagnose(table())


@pytest.mark.parametrize("family", FORMULAS)
def test_an_effect_is_the_mean_and_its_groups_lie_on_it(family):
    ax = drawn(plots.effect, checked(family), term="x")
    mean = expit if family == "binomial" else np.exp
    (x, groups), (grid, curve) = (line.get_data() for line in ax.lines)
    intercept, slope, step = checked(family)._fit.solution.estimates.hi
    is_b = (table()["g"] == "b").to_numpy()[:, None]
    assert curve == pytest.approx(mean(intercept + slope * grid + step * is_b).mean(axis=0))
    assert len(groups) == 20
    assert np.mean(groups / mean(x - 1 + is_b).mean(axis=0)) == pytest.approx(1, abs=0.06)


@pytest.mark.parametrize("family", ["poisson", "gamma"])
def test_quantile_residuals_of_a_true_family_are_normal(family):
    x, y = drawn(plots.qq, checked(family)).lines[0].get_data()
    assert np.abs(y - x)[np.abs(x) < 2].max() < 0.15


@pytest.mark.parametrize("family", FORMULAS)
def test_binned_residuals_are_quiet_under_the_truth(family):
    ax = drawn(plots.residuals, checked(family))
    groups, beyond = (len(line.get_xdata()) for line in ax.lines[1:])
    assert groups == 20 and beyond <= 3


def test_binned_residuals_show_a_missing_curve():
    model = od.fit(table(), "count ~ I(x**6)", family="poisson")
    assert len(drawn(plots.residuals, model, table()).lines[-1].get_xdata()) >= 7


@pytest.mark.parametrize("weights", ["weights", "frequency_weights"])
def test_calibration_counts_the_rows_by_their_weights(weights):
    data = {"g": list("aabb"), "y": [0, 1, 0, 1], "n": [90, 10, 30, 70]}
    model = od.fit(data, "y ~ g", family="binomial", **{weights: "n"})
    for source in (model.score(data), model.diagnose(data)):
        ax = drawn(plots.actual_vs_predicted, source)
        assert ax.get_title("left") == "Calibration"
        assert ax.lines[0].get_xydata() == pytest.approx(np.array([[0.1, 0.1], [0.7, 0.7]]))
    assert_readable(ax)


@pytest.mark.parametrize(
    ("family", "a", "b", "expected"),
    [
        (
            "poisson",
            [1, 3],
            [2, 4],
            "Predicted y is 50% higher where g is b than where it is a (3 against 2).",
        ),
        (
            "gamma",
            [1, 3],
            [8, 10],
            "is a factor of 4.5 higher where g is b than where it is a (9 against 2).",
        ),
        (
            "binomial",
            [0, 0, 0, 1],
            [0, 1, 1, 1],
            "predicted chance of y is 50 points higher where g is b than where it is a (75% against 25%).",
        ),
    ],
)
def test_a_sentence_has_the_family_s_units(family, a, b, expected):
    data = {"g": ["a"] * len(a) + ["b"] * len(b), "y": a + b}
    found = od.fit(data, "y ~ g", family=family).diagnose(data)
    assert expected in sentence(found, "g")


@pytest.mark.parametrize("noise", ["x", "auto"])
def test_the_band_and_the_sentence_follow_the_noise(noise):
    found = od.fit(table(), "y ~ x", noise=noise).diagnose(table())
    x, y = drawn(plots.fitted_curve, found).collections[-1].get_paths()[0].vertices.T
    widths = [np.ptp(y[np.abs(x - at) < 0.01]) for at in (0.25, 1.75)]
    assert widths == pytest.approx(2 * 1.96 * np.exp([0.25, 1.75]), rel=0.15)
    assert "is high: intervals there are about" in noise_sentence(found._fit, found)


def test_standardised_coefficients_stay_on_the_link_s_scale():
    model = od.fit(table(), "count ~ x", family="poisson")
    expected = model.coefficients["estimate"][1] * table()["x"].std(ddof=0)
    assert model.standardized()["estimate"][0] == pytest.approx(expected)


def test_without_rows_a_term_of_a_chance_is_a_factor_on_the_odds():
    model = od.fit(table(), "yes ~ x", family="binomial")
    (bar,), chances = ranking_of(model, None).bars, model.predict(table())["prediction"].to_numpy()
    factor = np.exp(np.log(chances / (1 - chances)).std())
    assert float(bar.size.removeprefix("odds ×")) == pytest.approx(factor, abs=0.005)
