"""A ratio of coefficients has an interval only where its divisor is clearly not zero."""

import numpy as np
import pytest

import ordinate as od

RANDOM = np.random.default_rng(0)
A, B, IDLE = RANDOM.normal(size=(3, 200))
MODEL = od.fit({"a": A, "b": B, "idle": IDLE, "y": 2 * A + B + RANDOM.normal(size=200)}, "y ~ a + b + idle")


@pytest.mark.parametrize(
    "ratio", ["a / idle", "-a / (2 * idle) + 1", "exp(1 / (a - 2 * b))", "a * idle^(-1)"]
)
def test_a_divisor_that_may_be_zero_leaves_only_the_estimate(ratio):
    with pytest.warns(od.OrdinateWarning, match="its divisor may be zero"):
        lost, kept = MODEL.estimate(f"{ratio}, a / b").rows(named=True)
    assert [name for name, value in lost.items() if value is not None] == ["term", "estimate"]
    assert kept["conf_low"] < 2 < kept["conf_high"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("expression", ["idle / a", "idle / 2", "a * idle", "idle^2"])
def test_other_expressions_keep_their_errors(expression):
    assert MODEL.estimate(expression)["std_error"][0] > 0
