"""The check for a slope that differs between levels. `benchmarks/simulations/mixed_tests.py` simulates it."""

import numpy as np
import polars as pl
import pytest

import ordinate as od

pytestmark = pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")


def rows(spread, seed=0, noise=lambda x: 1.0):
    rng, g = np.random.default_rng(seed), np.arange(480) % 30
    x, z, h = rng.normal(size=480), rng.normal(size=480), rng.integers(0, 40, 480)
    y = (
        z
        + rng.normal(size=30)[g]
        + (1 + spread * rng.normal(size=30)[g]) * x
        + noise(x) * rng.normal(size=480)
    )
    return pl.DataFrame({"g": g, "h": h, "x": x, "z": z, "y": y, "k": rng.integers(1, 3, 480)})


def checked(data, formula, **options):
    checks = od.fit(data, formula, **options).diagnose(data).checks
    return checks.filter(check="common slopes").row(0, named=True)


@pytest.mark.parametrize("options", [{}, {"weights": "k"}, {"frequency_weights": "k"}])
@pytest.mark.parametrize("formula", ["y ~ x + (1 | g)", "y ~ x | g"])
def test_the_statistic_is_the_f_of_an_interaction(formula, options):
    data = rows(0.2).with_columns(x=pl.col("x") + 1e6)
    test = od.compare(*(od.fit(data, f"y ~ x {sign} C(g)", **options) for sign in "+*")).row(1, named=True)
    found = checked(data, formula, **options)
    assert (found["statistic"], found["p_value"]) == pytest.approx(
        (test["statistic"], test["p_value"]), rel=1e-6
    )


@pytest.mark.parametrize(
    ("terms", "advice", "followed"),
    [
        ("(1 | g)", "write (x | g) in place of (1 | g)", "(x | g)"),
        ("(1 | h) + (1 | g)", "write (x | g) in place of (1 | g)", "(1 | h) + (x | g)"),
        ("(z | g)", "write (z + x | g) in place of (z | g)", "(z + x | g)"),
        ("(z || g)", "add (0 + x | g)", "(z || g) + (0 + x | g)"),
        (
            "| g",
            "cluster the errors by g, or absorb g[x] in place of g if that term is only a control",
            "| g[x]",
        ),
    ],
)
def test_it_names_the_slope_and_its_advice_works(terms, advice, followed):
    formula, mended = (f"y ~ z + x + {each}".replace("+ |", "|") for each in (terms, followed))
    finding = checked(rows(0.8), formula)["finding"]
    assert "slope of x differs between the levels of g" in finding and finding.endswith(f"{advice}.")
    assert not any("slope" in each for each in od.fit(rows(0.8), mended).diagnose(rows(0.8)).findings)
    assert float(finding.split("about ")[1].split(";")[0]) == pytest.approx(0.8, abs=0.2)


def test_clustered_errors_allow_for_it_among_absorbed_levels():
    assert checked(rows(0.8), "y ~ z + x | g", cluster="g")["verdict"] == "allowed for"


def test_noise_that_grows_with_the_column_is_not_taken_for_it():
    found = [checked(rows(0, seed, lambda x: 0.2 + abs(x)), "y ~ x + (1 | g)") for seed in range(6)]
    assert not any(each["finding"] for each in found)
    assert "unclear" in [each["verdict"] for each in found]  # F alone is fooled
