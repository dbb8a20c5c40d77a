"""Beside a large category the rows stay sparse, and the answers are a linear programme's and dense rows'."""

from unittest import mock

import numpy as np
import polars as pl
import pytest
from helpers import errors, estimates
from scipy.optimize import linprog

import ordinate as od
from ordinate.estimators.quantile import estimator
from ordinate.estimators.quantile.levelled import Levelled, LevelledInverse
from ordinate.estimators.quantile.passes import RowBlock
from ordinate.estimators.quantile.vertex import quantile_regression
from ordinate.solvers.arrow import Arrow

pytestmark = pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")


def written_out(x):
    return np.column_stack([np.eye(x.count)[x.codes] * x.values[:, None], x.rest])


def table(count, levels=24):
    rng = np.random.default_rng(0)
    g, x, z = (levels * rng.random(count) ** 2).astype(int), rng.normal(5, 1, count), rng.normal(size=count)
    y = x + np.sin(g) + np.exp(z / 2) * rng.standard_t(3, count)
    columns = {"y": y, "x": x, "z": z, "far": 1e6 + x, "size": np.cos(g), "g": g, "h": g % 3}
    return pl.DataFrame(columns | {"w": rng.uniform(0.2, 3, count), "counts": rng.poisson(2 + g % 2)})


@pytest.mark.parametrize("seed", range(40))
def test_awkward_rows_reach_the_least_loss(seed):
    rng = np.random.default_rng(seed)
    n, count, others = rng.choice([1, 6, 40, 150]), rng.choice([1, 5, 20]), rng.integers(0, 5)
    codes, rest = rng.integers(0, count, n), rng.normal(size=(n, others)).round(seed % 2 * 9)
    values = (rng.normal(size=n) if seed % 3 == 0 else 1.0) * (rng.random(n) < rng.choice([0.8, 1]))
    rest[:, :1] = 1 if seed % 7 else np.sin(codes)[:, None] * values[:, None]
    x = Levelled(count, codes, values, rest)
    dense = written_out(x)
    y = [rng.standard_t(1, n), rng.integers(0, 3, n), dense.sum(axis=1), np.zeros(n), rng.random(n)][seed % 5]
    w, q = rng.choice([0, 1, 2, 1000], n), rng.choice([0.5, 0.1, 0.99])
    vertex, bounds = quantile_regression(x, y, w, q), np.column_stack([w * (q - 1), w * q])
    least = -linprog(-y, A_eq=dense.T, b_eq=np.zeros(x.shape[1]), bounds=bounds).fun
    residuals = y - dense @ vertex.theta
    assert vertex.converged and len(vertex.basis) == np.linalg.matrix_rank(dense * (w > 0)[:, None])
    assert w @ (residuals * (q - (residuals < 0))) == pytest.approx(least, abs=1e-9, rel=1e-9)


def test_the_inverse_is_that_of_the_matrix_written_out():
    rng = np.random.default_rng(0)
    x = Levelled(6, rng.permutation([*range(6), 2, 2, 5]), rng.normal(size=9), rng.normal(size=(9, 3)))
    found, inverse, vector = LevelledInverse(x), np.linalg.inv(written_out(x)), rng.normal(size=9)
    assert found.times(vector) == pytest.approx(inverse @ vector, rel=1e-10)
    assert found.after(vector) == pytest.approx(vector @ inverse, rel=1e-10)
    assert found.column_lengths() == pytest.approx(np.linalg.norm(inverse, axis=0), rel=1e-10)


@pytest.mark.parametrize(
    "formula",
    ["x + C(g) + z", "0 + C(g)", "far + C(g)", "size + x + C(g)", "z + far:C(g)", "z*C(g)", "I(x^2):C(g)"],
)
def test_the_fit_is_that_of_dense_rows(formula, monkeypatch):
    data, options = table(900), {"loss": od.Quantile(0.7), "weights": "w"}
    model = od.fit(data, f"y ~ {formula}", **options)
    monkeypatch.setattr(estimator, "_FEWEST_LEVELS", 10**9)
    dense = od.fit(data, f"y ~ {formula}", **options)
    np.testing.assert_allclose(estimates(model), estimates(dense), rtol=1e-9)
    np.testing.assert_allclose(errors(model), errors(dense), rtol=1e-7)
    assert model.notes == dense.notes


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ far + C(g) + z", {}),
        ("y ~ 0 + C(g)", {"weights": "w"}),
        ("y ~ z + x:C(g)", {"weights": "w", "se": "HC1"}),
        ("y ~ size + x + C(g)", {"cluster": "h"}),
        ("rounded ~ C(g)", {"weights": "w"}),
    ],
)
def test_errors_in_sparse_axes_are_the_dense_ones(formula, options, monkeypatch, tmp_path):
    data = table(5000, 210).with_columns(rounded=(pl.col("y") * 8).round())
    od.fit(data, formula, loss=od.Quantile(0.8), **options).save(tmp_path / "model.json")
    model = od.load(tmp_path / "model.json")
    monkeypatch.setattr("ordinate.estimators.quantile.errors.summing_axes", lambda _: None)
    dense = od.fit(data, formula, loss=od.Quantile(0.8), **options)
    assert isinstance(model._fit.meat, Arrow) == ("cluster" not in options) and model.notes == dense.notes
    np.testing.assert_allclose(errors(model), errors(dense), rtol=1e-8)
    found = (each.predict(data[:200], interval="confidence")["upper"] for each in (model, dense))
    np.testing.assert_allclose(*found, rtol=1e-8)


@pytest.mark.parametrize("margin", [4, 0.5])
@pytest.mark.parametrize("formula", ["y ~ far + z + C(g)", "counts ~ C(g)", "y ~ 0 + x:C(g)"])
def test_bands_give_the_answer_of_all_the_rows(formula, margin, monkeypatch):
    data, options = table(14_000, 18), {"loss": od.Quantile(0.7), "weights": "w"}
    monkeypatch.setattr(estimator, "_LEAST_ROWS", 10**9)
    whole = od.fit(data, formula, **options)
    for name, value in {"_LEAST_ROWS": 300, "_ROOMY_CELLS": 1200, "_MARGIN": margin}.items():
        monkeypatch.setattr(estimator, name, value)
    with mock.patch.object(RowBlock, "side_sums", autospec=True, side_effect=RowBlock.side_sums) as summed:
        model = od.fit(data, formula, **options)
    assert summed.called
    assert model.details["pinball_loss"] == pytest.approx(whole.details["pinball_loss"], rel=1e-11)
