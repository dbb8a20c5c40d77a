"""What a wide fit does in single precision, against the same in doubles."""

import numpy as np
import polars as pl
import pytest

import ordinate as od
from ordinate.estimators.priors import estimator, shrunk


def fitted(formula, scale):
    rng = np.random.default_rng(0)
    a, b, c = rng.uniform(-1, 1, (3, 400))
    g = rng.integers(12, size=400)
    y = np.sin(3 * a) + b + 3 * a * b * c + np.cos(g) + 0.3 * rng.normal(size=400)
    columns = {"a": a, "b": b, "c": c, "far": 1e9 + b, "g": g.astype(str), "y": y}
    data = pl.DataFrame(columns | {"w": scale * rng.uniform(0.5, 2, 400)})
    return od.fit(data, formula, auto=True, order=1, weights="w")._fit.solution


@pytest.mark.parametrize(
    ("formula", "scale", "work"),
    [
        ("y ~ a + I(far) + g", 1e-60, 5e9),
        ("y ~ a + I(far) + (1 | g)", 1, 5e9),
        ("y ~ a + g + smooth(a, b, c, df=40)", 1, 0),
    ],
)
def test_singles_keep_five_digits_of_the_leave_one_out_error(monkeypatch, formula, scale, work):
    monkeypatch.setattr(estimator, "_LEAST_LEFT_OUT", 200)
    monkeypatch.setattr(estimator, "_LEFT_OUT_WORK", work)
    doubles = fitted(formula, scale)
    monkeypatch.setattr(shrunk, "_FINE_PATH", 0)
    singles = fitted(formula, scale)
    assert 0 < abs(singles.loo_rmse / doubles.loo_rmse - 1) < 1e-5
    assert singles.residual_norm == pytest.approx(doubles.residual_norm, rel=1e-5)
