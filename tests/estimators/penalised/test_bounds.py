"""Bounded coefficients against SciPy's active-set solvers, planted answers and exact arithmetic."""

from fractions import Fraction

import numpy as np
import polars as pl
import pytest
from helpers import AMES
from scipy import sparse
from scipy.optimize import lsq_linear, nnls

import ordinate as od


def estimates(model):
    return np.array(list(model.estimates.values()))


def loss(x, y, theta):
    return float(((y - x @ theta) ** 2).sum())


def by_name(lower, upper):
    return {f"x{j + 1}": pair for j, pair in enumerate(zip(lower, upper))}


def conditioned(rng, rows, columns, condition):
    left, right = (np.linalg.qr(rng.normal(size=(n, columns)))[0] for n in (rows, columns))
    return left * np.geomspace(1, 1 / condition, columns) @ right


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_positive_is_nnls(seed, form):
    rng = np.random.default_rng(seed)
    x, y, w = rng.normal(size=(60, 12)), rng.normal(size=60), rng.uniform(0.1, 5, 60)
    expected = nnls(x * w[:, None] ** 0.5, y * w**0.5)[0]
    found = estimates(od.fit_arrays(form(x), y, weights=w, intercept=False, bounds="positive"))
    assert found == pytest.approx(expected, rel=1e-11)
    assert ((found == 0) == (expected == 0)).all()


@pytest.mark.parametrize("seed", range(10))
def test_ranges_with_free_columns_in_any_units(seed):
    rng = np.random.default_rng(seed)
    x, y, units = rng.normal(size=(50, 8)) + 3, rng.normal(size=50) - 9, 10.0 ** rng.integers(-8, 9, 8)
    lower = np.array([-np.inf, -np.inf, 0, 0.1, -0.05, -2, -np.inf, 0])
    upper = np.array([np.inf, 0, np.inf, 0.5, 0.05, -0.01, np.inf, 1])
    expected = lsq_linear(
        np.c_[np.ones(50), x], y, (np.r_[-np.inf, lower], np.r_[np.inf, upper]), "bvls", 1e-14
    )
    found = estimates(od.fit_arrays(x * units, y, bounds=by_name(lower / units, upper / units)))
    assert found * np.r_[1, units] == pytest.approx(expected.x, rel=1e-10)
    assert (lower / units <= found[1:]).all() and (found[1:] <= upper / units).all()


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("condition", [1e4, 1e8, 1e11])
def test_ill_conditioned_designs_recover_a_planted_answer(seed, condition):
    rng = np.random.default_rng(seed)
    x, planted = conditioned(rng, 80, 15, condition), rng.uniform(1, 2, 15) * (rng.random(15) < 0.7)
    model = od.fit_arrays(x, x @ planted, intercept=False, bounds="positive")
    assert model.converged
    # Rounding y to doubles moves the answer by about condition · 2⁻⁵³.
    assert estimates(model) == pytest.approx(planted, abs=condition * 1e-14)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("condition", [1e4, 1e8, 1e11])
def test_ill_conditioned_designs_fit_as_well_as_nnls(seed, condition):
    rng = np.random.default_rng(seed)
    x = conditioned(rng, 120, 40, condition)
    y = x @ rng.normal(1, 1, 40) + rng.normal(size=120) * 1e-4
    model = od.fit_arrays(x, y, intercept=False, bounds="positive")
    assert model.converged and (estimates(model) >= 0).all()
    assert loss(x, y, estimates(model)) <= loss(x, y, nnls(x, y, maxiter=10_000)[0]) * (1 + 1e-7)


def test_bounds_that_are_not_reached_cost_few_digits():
    x = np.vander(np.linspace(1, 2, 40), 8, increasing=True)[:, 1:]  # its condition is about 1e9
    y = 1 + x.sum(axis=1) + np.random.default_rng(0).normal(0, 1e-9, 40)
    rows = [[Fraction(1), *map(Fraction, row), Fraction(value)] for row, value in zip(x, y)]
    system = [[sum(row[i] * row[j] for row in rows) for j in range(9)] for i in range(8)]
    for i in range(8):
        pivot = [value / system[i][i] for value in system[i]]
        system = [
            pivot if k == i else [a - row[i] * b for a, b in zip(row, pivot)] for k, row in enumerate(system)
        ]
    model = od.fit_arrays(x, y, bounds="positive")
    assert estimates(model) == pytest.approx([float(row[-1]) for row in system], rel=1e-6)
    assert any("No bound is reached" in note for note in model.notes)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize(("rows", "rank", "columns"), [(50, 6, 14), (12, 12, 40), (40, 40, 600)])
def test_singular_designs_reach_the_same_fitted_values(seed, rows, rank, columns):
    rng = np.random.default_rng(seed)
    x = rng.integers(0, 9, (rows, rank)) @ rng.integers(-1, 6, (rank, columns)) * 1.0
    x[:, 1], x[:, 2] = x[:, 0], 0
    y = x @ rng.normal(0.3, 1, columns) + rng.normal(size=rows)
    model = od.fit_arrays(x, y, intercept=False, bounds="positive")
    assert model.converged and (estimates(model) >= 0).all()
    assert x @ estimates(model) == pytest.approx(x @ nnls(x, y)[0], abs=1e-10 * np.abs(y).max())


def test_a_free_copy_of_a_bounded_column_takes_up_the_slack():
    x = np.random.default_rng(0).normal(size=30)
    model = od.fit({"y": 1 - 2 * x, "a": x, "b": x}, "y ~ a + b", bounds={"a": (1, 5)})
    assert 1 <= model.estimates["a"] <= 5
    assert model.estimates["a"] + model.estimates["b"] == pytest.approx(-2, rel=1e-13)


def test_ridge_with_bounds_is_nnls_with_added_rows():
    rng = np.random.default_rng(1)
    x, y = rng.normal(size=(30, 6)), rng.normal(size=30)
    model = od.fit_arrays(x, y, intercept=False, bounds="positive", penalty=od.Ridge(9, standardize=False))
    assert estimates(model) == pytest.approx(
        nnls(np.r_[x, 3 * np.eye(6)], np.r_[y, np.zeros(6)])[0], rel=1e-11
    )


def test_a_term_bounds_all_its_levels_and_equal_bounds_fix_a_value():
    ames = pl.read_csv(AMES)
    bounds = {"Bldg_Type": (0, 30_000), "Bedroom_AbvGr": (500, 500), "Intercept": (0, None)}
    model = od.fit(ames, "Sale_Price ~ Gr_Liv_Area + Bedroom_AbvGr + Bldg_Type", bounds=bounds)
    levels = [ames["Bldg_Type"] == level for level in sorted(set(ames["Bldg_Type"]))[1:]]
    x = np.column_stack([np.ones(len(ames)), ames["Gr_Liv_Area"], *levels])
    y = (ames["Sale_Price"] - 500 * ames["Bedroom_AbvGr"]).to_numpy()
    ranges = [0, -np.inf, *[0] * len(levels)], [np.inf, np.inf, *[30_000] * len(levels)]
    expected = np.insert(lsq_linear(x, y, ranges, "bvls", 1e-14).x, 2, 500)
    assert estimates(model) == pytest.approx(expected, rel=1e-10)
    assert any(note.startswith("Held at a bound") and "Bedroom_AbvGr" in note for note in model.notes)
    assert model.coefficients["std_error"].is_null().all()


def test_bounds_survive_a_file_and_an_update(tmp_path):
    rng = np.random.default_rng(2)
    x, y = rng.normal(size=(60, 6)), rng.normal(size=60)
    od.fit_arrays(x[:20], y[:20], intercept=False, bounds="positive").save(tmp_path / "m.json")
    model = od.update(od.load(tmp_path / "m.json"), (x[20:], y[20:]))
    assert estimates(model) == pytest.approx(nnls(x, y)[0], rel=1e-11)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bounds": {"x": (1, 0)}}, "low and a high"),
        ({"bounds": {"x": (np.nan, 1)}}, "low and a high"),
        ({"bounds": {"xx": (0, 1)}}, "no such term"),
        ({"bounds": "negative"}, "positive"),
        ({"bounds": "positive", "solver": "sgd"}, "exact solver"),
        ({"bounds": "positive", "se": "HC1"}, "plain least squares"),
    ],
)
def test_bad_bounds_are_refused(options, message):
    with pytest.raises(od.OrdinateError, match=message):
        od.fit({"y": [1.0, 2, 4], "x": [1.0, 2, 3]}, "y ~ x", **options)
