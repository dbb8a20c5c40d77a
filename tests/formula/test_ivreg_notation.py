"""A regressor on both sides of the bar is the notation of R's ivreg."""

import numpy as np
import pytest

import ordinate as od

pytestmark = pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")

RNG = np.random.default_rng(0)
DATA = {name: RNG.integers(1, 4, 200) for name in ("near", "sibs", "female", "g", "year")}
DATA |= {name: RNG.uniform(1, 2, 200) for name in ("y", "x", "educ", "tenure", "d")}


@pytest.mark.parametrize(
    ("written", "right"),
    [
        ("y ~ female + educ | female + near", "y ~ female | educ ~ near"),
        ("y~educ+female|near+female", "y ~ female | educ ~ near"),
        ("y ~ educ + x + tenure + g | near + g + sibs + x", "y ~ x + g | educ + tenure ~ near + sibs"),
        ("log(y) ~ log(educ) + I(x^2) | I(x ^ 2) + near", "log(y) ~ I(x^2) | log(educ) ~ near"),
        ("y ~ poly(x, 2) + C(g) + educ | poly(x, 2) + g + near", "y ~ poly(x, 2) + C(g) | educ ~ near"),
        ("y ~ female + educ | . - educ + near", "y ~ female | educ ~ near"),
        ("y ~ x + educ + tenure | . - educ - tenure + near + sibs", "y ~ x | educ + tenure ~ near + sibs"),
        ("y ~ educ | . - educ + near", "y ~ 1 | educ ~ near"),
        ("y ~ educ * female | near * female", "y ~ female | educ + educ:female ~ near + near:female"),
        ("y ~ x * g + educ | x * g + near", "y ~ x + g + x:g | educ ~ near"),
        ("y ~ female * g + educ | female + g + female:g + near", "y ~ female + g + female:g | educ ~ near"),
        ("y ~ x + educ - 1 | x + near - 1", "y ~ 0 + x | educ ~ near"),
        ("y, d ~ x + educ + offset(tenure) | x + near", "y, d ~ x + offset(tenure) | educ ~ near"),
        ("y ~ female + x | educ | near + sibs", "y ~ female + x | educ ~ near + sibs"),
        ("y ~ x + year | g + year", "y ~ x | g + year"),
        ("y ~ x + g | g", "y ~ x | g"),
    ],
)
def test_it_is_refused_with_a_formula_that_works(written, right):
    with pytest.raises(od.FormulaError, match="ivreg") as caught:
        od.fit(DATA, written)
    assert f"write {right}\n" in str(caught.value)
    od.fit(DATA, right)


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ x:g | g",
        "y ~ d + year:x | year",
        "y ~ x | g + year",
        "y ~ . | g",
        "y ~ . - g | g",
        "y ~ d * year | g + year",
        "y ~ g / x | g",
        "y ~ x + year | g:year",
        "y ~ x | g^year",
        "y ~ x | g | educ ~ near",
    ],
)
def test_absorbing_is_left_alone(formula):
    assert od.fit(DATA, formula).details["within_r_squared"] != 0
