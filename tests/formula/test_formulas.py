"""The formula language, against R (see `r/formulas.R`) and formulaic."""

import datetime
import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import ROOT, close, estimates

import ordinate as od
from ordinate import limits
from ordinate.design.quantiles import Quantiles

TABLE = pl.read_csv(ROOT / "tests" / "r" / "formulas.csv")
FROM_R = json.loads((ROOT / "tests" / "r" / "formulas.json").read_text())


@pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")
@pytest.mark.parametrize("formula", FROM_R)
def test_matches_r(formula, tmp_path):
    model = od.fit(od.Source(TABLE, chunk_rows=40), formula, weights="w")
    assert model.coefficients["estimate"].to_list() == close(FROM_R[formula]["estimates"], 1e-9)
    new = TABLE.head(4).with_columns(x=pl.Series([0.5, 3.3, 8.1, 9.7]))
    assert model.predict(new)["prediction"].to_list() == close(FROM_R[formula]["predictions"], 1e-9)
    model.save(tmp_path / "m.json")
    assert (
        od.load(tmp_path / "m.json")
        .predict(new, interval="prediction")
        .equals(model.predict(new, interval="prediction"))
    )


def test_matches_formulaic():
    from formulaic import model_matrix

    formula = "y ~ center(x) * b + a + poly(z, 3)"
    y, x = model_matrix(formula, TABLE.to_pandas())
    assert estimates(od.fit(TABLE, formula)) == pytest.approx(np.linalg.lstsq(x, y)[0][:, 0], rel=1e-10)


def test_nested_state_is_learned_once():
    """R learns the inner `scale` again from the new rows, so the plain quadratic is the oracle here."""
    nested, plain = (
        od.fit(TABLE, f"y ~ {terms}").predict(TABLE.head(3)) for terms in ("poly(scale(x), 2)", "x + I(x^2)")
    )
    assert nested["prediction"].to_list() == pytest.approx(plain["prediction"].to_list(), rel=1e-12)


def test_names_of_terms():
    names = list(od.fit(TABLE, "y ~ log(`x`) * b + C(k, ref=10) + poly(z, 2) + I(x**2)").estimates)
    assert names == [
        "Intercept",
        "log(x)",
        "b[v]",
        "C(k)[2]",
        "C(k)[30]",
        "poly(z, 2)[1]",
        "poly(z, 2)[2]",
        "I(x**2)",
        "log(x):b[v]",
    ]


def test_a_reference_level_is_the_intercept():
    model = od.fit(TABLE, "y ~ C(a, ref='b')")
    assert model.estimates["Intercept"] == pytest.approx(TABLE.filter(a="b")["y"].mean())


@pytest.mark.parametrize(
    "make",
    [
        lambda v: pl.DataFrame(
            {"g": pl.Series(v, dtype=pl.Enum(["low", "mid", "none", "high"])), "y": range(6)}
        ),
        lambda v: pd.DataFrame(
            {"g": pd.Categorical(v, ["low", "mid", "none", "high"], ordered=True), "y": range(6)}
        ),
    ],
)
def test_an_ordered_column_keeps_its_order(make):
    assert list(od.fit(make(["high", "low", "mid"] * 2), "y ~ g").estimates) == [
        "Intercept",
        "g[mid]",
        "g[high]",
    ]


def test_dates_are_days_since_1970():
    days = [datetime.date(1970, 1, 1) + datetime.timedelta(days=i) for i in range(5)]
    model = od.fit({"day": days, "y": [1.0, 3, 5, 17, 19]}, "y ~ day + I(day > '1970-01-03')")
    assert estimates(model) == pytest.approx([1, 2, 10])


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("y ~ x^2", "write I(x^2)"),
        ("y ~ x + log(z)**2", "I(log(z)**2)"),
        ("y ~ x / 2", "I(x / 2)"),
        ("y ~ 2*x", "I(2*x)"),
        ("y ~ x + * z", "\n    y ~ x + * z\n            ^"),
        ("y ~ log(x", ") is missing"),
        ("y ~ x z", "`backticks`"),
        ("y ~ `x", "never closed"),
        ("y x", "price ~ area"),
        ("y ~ x > 2", "inside I()"),
        ("y ~ lgo(x)", "Did you mean 'log'?"),
        ("y ~ xx", "Did you mean 'x'?"),
        ("y ~ . - zz", "Did you mean 'z'?"),
        ("y ~ __import__('os')", "no function"),
        ("y ~ Area (m2)", "name with brackets goes in `backticks`"),
        ("y", "all the others, use target="),
        ("y ~ C(a, ref='q')", "no level 'q'"),
        ("y ~ poly(x, 1.5)", "whole number"),
        ("y ~ poly(k, 3)", "distinct values"),
        ("y ~ log(a)", "column 'a', data row 1"),
        ("y ~ y + x", "response"),
        ("y + z ~ x", "I(a + b)"),
        ("y ~ 0", "nothing to estimate"),
        ("y ~ sqrt(z)", "sqrt(z) is infinite or undefined"),
    ],
)
def test_a_mistake_says_what_to_do(formula, words):
    with pytest.raises(od.OrdinateError) as caught:
        od.fit(TABLE, formula)
    assert words in str(caught.value)


@pytest.mark.parametrize("count", [1000, 3 * limits.EXACT_QUANTILE_VALUES])
@pytest.mark.parametrize("offset", [0, 1.7e9])
def test_quantiles_ignore_order_and_chunking(count, offset):
    rng, shares = np.random.default_rng(0), np.linspace(0, 1, 9)
    values = rng.normal(size=count) + offset
    whole, parts = (
        Quantiles.of(values),
        [Quantiles.of(part) for part in np.array_split(rng.permutation(values), 7)],
    )
    assert (sum(parts[1:], parts[0]).at(shares) == whole.at(shares)).all()
    assert whole.at(shares) == pytest.approx(
        np.quantile(values, shares), rel=1e-15, abs=1e-15 if count == 1000 else 1e-3
    )
