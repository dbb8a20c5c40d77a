import numpy as np
import polars as pl
import pytest
from scipy.sparse import csr_array

import ordinate as od
from ordinate.solvers.mixed.factor import Crossing


@pytest.mark.parametrize("share", [0.02, 0.9], ids=["looked up", "multiplied"])
def test_quadratic_forms_equal_the_dense_ones(share):
    rng = np.random.default_rng(0)
    left, right = rng.normal(size=(2, 200, 120)) * (rng.random((2, 200, 120)) < share)
    inverse = np.cov(rng.normal(size=(120, 300)))
    found = Crossing(None, inverse, 0.0).forms(csr_array(left), csr_array(right))
    assert found == pytest.approx(np.diag(left @ inverse @ right.T), abs=1e-12)


def test_both_ways_to_the_traces_give_one_fit(monkeypatch):
    rng = np.random.default_rng(0)
    (x, noise), a, b = rng.normal(size=(2, 600)), rng.integers(60, size=600), rng.integers(15, size=600)
    y = np.sin(a) + (1 + np.cos(3 * a)) * x + np.cos(b) + noise
    data, tables = pl.DataFrame({"y": y, "x": x, "a": a, "b": b}), []
    for spread in (lambda self, draws: None, lambda self, draws: self.ties @ self.inverse):
        monkeypatch.setattr(Crossing, "spread", spread)
        tables.append(od.fit(data, "y ~ x + (x | a) + (1 | b)").coefficients.drop("term").to_numpy())
    assert tables[1] == pytest.approx(tables[0], rel=1e-8, abs=0)
