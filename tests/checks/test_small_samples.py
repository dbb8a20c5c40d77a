"""The checks on few rows: what they find, what they admit, and how often they cry wolf."""

import json

import numpy as np
import polars as pl
import pytest
from helpers import ROOT

import ordinate as od

R = json.loads((ROOT / "tests" / "r" / "checks.json").read_text())


def checks(data, formula, **options):
    return {row["check"]: row for row in od.fit(data, formula, **options).diagnose(data).checks.to_dicts()}


@pytest.mark.parametrize("expected", R["fits"], ids=lambda fit: fit["rows"])
@pytest.mark.parametrize("chunk_rows", [1, 7, None])
def test_the_outlier_and_durbin_watson_tests_match_r(expected, chunk_rows):
    data = pl.read_csv(ROOT / "tests" / "r" / "formulas.csv").head(expected["rows"])
    found = checks(od.Source(data, chunk_rows=chunk_rows), R["formula"])
    outlier, serial = found["outlier"], found["serial correlation"]
    assert (outlier["statistic"], outlier["p_value"]) == pytest.approx(
        (expected["studentized"], expected["bonferroni"])
    )
    assert serial["statistic"] == pytest.approx(expected["durbin_watson"])
    # R's is exact, and ours is the beta distribution with the exact mean and variance.
    assert serial["p_value"] == pytest.approx(expected["durbin_watson_p"], abs=0.02)


@pytest.mark.parametrize("n", [6, 7, 11, 20, 200])
@pytest.mark.parametrize("options", [{}, {"weights": "w"}, {"se": "HC1"}])
def test_a_wild_row_is_named_wherever_it_stands(n, options):
    rng = np.random.default_rng(n)
    for row in (0, n // 2, n - 2):
        x = np.arange(float(n))
        data = {"x": x, "w": rng.uniform(0.5, 2, n), "y": 0.35 * x + rng.normal(0, 0.01, n) + 2 * (x == row)}
        assert f"data row {row + 1} " in checks(data, "y ~ x", **options)["outlier"]["finding"]


def test_a_wild_row_among_rows_that_lie_exactly_on_a_line():
    data = {"x": [1.0, 2, 3, 4, 5, 6], "y": [2.0, 4, 6, 30, 10, 12]}
    assert "data row 4 " in checks(data, "y ~ x")["outlier"]["finding"]


@pytest.mark.parametrize(("n", "spread"), [(6, 0), (10, 0), (12, 1), (30, 1), (60, 2)])
def test_clean_rows_raise_few_alarms(n, spread):
    alarms = 0
    for seed in range(60):
        rng = np.random.default_rng(seed)
        x, w = rng.normal(size=(2, n)), rng.lognormal(0, spread, n)
        data = {"a": x[0], "b": x[1], "w": w, "y": x.sum(0) + rng.normal(size=n) / np.sqrt(w)}
        found = checks(data, "y ~ a + b", weights="w" if spread else None)
        alarms += any(row["finding"] for name, row in found.items() if name != "collinearity")
    assert alarms <= 4


@pytest.mark.parametrize("n", [4, 8])
def test_few_rows_are_not_called_fine(n):
    rng = np.random.default_rng(0)
    data = {"x": rng.normal(size=n), "y": rng.normal(size=n)}
    diagnosis = od.fit(data, "y ~ x").diagnose(data)
    verdicts = dict(diagnosis.checks.select("check", "verdict").iter_rows())
    assert verdicts["constant variance"] == verdicts["normal errors"] == "too few rows to tell"
    assert "large enough to matter" not in str(diagnosis) + diagnosis._repr_html_()


def test_short_panels_do_not_look_serially_correlated():
    """Taking out the mean of three rows gives neighbours a correlation of about −0.3."""
    rng = np.random.default_rng(0)
    data = {"unit": np.arange(3000) // 3, "x": rng.normal(size=3000), "y": rng.normal(size=3000)}
    serial = checks(data, "y ~ x | unit")["serial correlation"]
    assert serial["statistic"] > 2.5 and serial["p_value"] > 0.01 and serial["finding"] is None


def test_a_large_effect_that_just_misses_the_bar_is_not_called_fine():
    x = np.linspace(-1, 1, 48)
    data = {"x": x, "y": 9 * x + 1.7 * x**2 + np.tile([1, -1, -1, 1], 12)}
    diagnosis = od.fit(data, "y ~ x").diagnose(data)
    check = diagnosis.checks.filter(check="curvature").row(0, named=True)
    assert 0.001 < check["p_value"] < 0.01 and check["verdict"] == "unclear"
    assert "unclear: curvature" in " ".join(str(diagnosis).split())
