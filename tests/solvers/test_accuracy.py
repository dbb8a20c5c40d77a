"""Seeded properties of the exact solver, against rational arithmetic."""

from fractions import Fraction

import numpy as np
import pytest
from helpers import errors, estimates, exact_fit, fractions
from hypothesis import given, settings
from hypothesis import strategies as st

import ordinate as od


def hard_problem(seed):
    """Columns with any offset, unit and near dependence."""
    rng = np.random.default_rng(seed)
    count, width = int(rng.integers(12, 60)), int(rng.integers(1, 6))
    mixing = (
        np.linalg.qr(rng.normal(size=(width, width)))[0] * np.logspace(0, -rng.uniform(0, 9), width)[:, None]
    )
    x = (
        rng.normal(size=(count, width)) @ mixing + rng.normal(size=width) * 10 ** rng.uniform(-1, 2)
    ) * 10.0 ** rng.integers(-8, 8, width)
    y = x @ (rng.normal(size=width) / np.abs(x).max(axis=0)) + rng.normal(size=count) * 10 ** rng.uniform(
        -8, 1
    )
    return x, y, 10 ** rng.uniform(-3, 3, count) if seed % 2 else None


def true_digits(found, exact, x, weights=None):
    norms = np.sqrt((np.ones(len(x)) if weights is None else weights) @ x.astype(float) ** 2)
    error = np.linalg.norm((fractions(found) - exact).astype(float) * norms) / np.linalg.norm(
        exact.astype(float) * norms
    )
    return -np.log10(error + 1e-300)


@pytest.mark.parametrize("seed", range(40))
def test_digits_never_overstates(seed, kernel):
    x, y, weights = hard_problem(seed)
    model, design = od.fit_arrays(x, y, weights=weights), np.column_stack([np.ones(len(y)), x])
    theta, variances = exact_fit(design, y, weights)
    assert not model.aliased and model.digits > 3
    assert true_digits(estimates(model), theta, design, weights) >= model.digits
    assert errors(model) == pytest.approx(np.sqrt(variances.astype(float)), rel=max(1e-9, 10**-model.digits))


@settings(max_examples=40)
@given(st.integers(0, 10**6), st.integers(1, 40), st.integers(1, 4), st.integers(-400, 400))
def test_chunks_threads_order_and_units_change_nothing(seed, chunk_rows, threads, power):
    x, y, weights = hard_problem(seed)
    first, order = od.fit_arrays(x, y, weights=weights), np.random.default_rng(seed).permutation(len(y))
    units = np.append(2.0**power, np.ones(x.shape[1] - 1))  # a power of two, so that the data stay the same
    table = {"y": y[order], **{f"x{j}": column for j, column in enumerate((x * units)[order].T)}}
    table |= {} if weights is None else {"w": weights[order]}
    second = od.fit(
        od.Source(table, chunk_rows=chunk_rows),
        "y ~ .",
        weights=None if weights is None else "w",
        threads=threads,
    )
    design = np.column_stack([np.ones(len(y)), x])
    found = true_digits(estimates(second) * np.append(1, units), fractions(estimates(first)), design, weights)
    assert found >= min(first.digits, second.digits) - 0.31  # either may be off by its own bound


@pytest.mark.parametrize("degree", [6, 10])
@pytest.mark.parametrize("spelling", ["poly", "powers", "products"])
def test_raw_powers_are_not_rounded(degree, spelling, kernel):
    rng = np.random.default_rng(degree)
    x, y = rng.uniform(-9, -3, 70), rng.normal(size=70)
    terms = {
        "poly": f"poly(x, {degree}, raw=True)",
        "powers": " + ".join(f"I(x^{k})" for k in range(1, degree + 1)),
        "products": " + ".join(f"I({'*'.join('x' * k)})" for k in range(1, degree + 1)),
    }
    model = od.fit({"x": x, "y": y}, f"y ~ {terms[spelling]}")
    design = np.array([[Fraction(value) ** k for k in range(degree + 1)] for value in x])
    assert true_digits(estimates(model), exact_fit(design, y)[0], design) >= max(model.digits, 9.5)


@pytest.mark.parametrize(
    ("x_unit", "y_unit", "w_unit"),
    [(1e150, 1, 1), (1e-150, 1, 1), (1e-200, 1e-200, 1), (1e150, 1e200, 1e-90), (1, 1, 1e250)],
)
def test_extreme_units(x_unit, y_unit, w_unit, kernel):
    rng = np.random.default_rng(0)
    x, y, w, g = rng.normal(size=40), rng.normal(size=40), rng.uniform(1, 2, 40), ["a", "b"] * 20
    x[:10] = 0  # so that some chunks need no scaling
    plain = od.fit({"x": x, "y": y, "w": w, "g": g}, "y ~ x * g", weights="w")
    table = {"x": x * x_unit, "y": y * y_unit, "w": w * w_unit, "g": g}
    model, units = (
        od.fit(od.Source(table, chunk_rows=10), "y ~ x * g", weights="w"),
        y_unit / np.array([1, x_unit, 1, x_unit]),
    )
    assert estimates(model) / units == pytest.approx(estimates(plain), rel=1e-12)
    assert errors(model) / units == pytest.approx(errors(plain), rel=1e-12)
    assert (model.r_squared, model.f_statistic) == pytest.approx(
        (plain.r_squared, plain.f_statistic), rel=1e-12
    )


def test_a_clocks_jitter_is_noise_and_not_a_perfect_fit(kernel):
    tick = np.arange(200.0)
    clock = 1.7e9 + tick + np.random.default_rng(0).normal(0, 1e-4, 200)
    variances = exact_fit(np.column_stack([np.ones(200), tick]), clock)[1]
    assert errors(od.fit_arrays(tick, clock)) == pytest.approx(np.sqrt(variances.astype(float)), rel=1e-3)
    perfect = od.fit_arrays(tick, 1.7e9 + 0.1 * tick)
    assert perfect.sigma == 0 and any("perfect" in note for note in perfect.notes)


def test_many_rows_of_one_level_keep_their_digits(kernel):
    rng = np.random.default_rng(0)
    x, g = 1e7 + rng.integers(0, 2**20, 30_000) / 2**20, rng.integers(0, 2, 30_000)
    y = rng.integers(0, 2**20, 30_000) / 2**20 + x
    model = od.fit({"x": x, "y": y, "g": g}, "y ~ x + C(g)")
    whole = np.array(
        [[2**20, int(a * 2**20), int(b) * 2**20, int(c * 2**20)] for a, b, c in zip(x, g, y)], dtype=object
    )
    products = whole.T @ whole
    theta = exact_fit(np.vstack([products[:3, :3], np.zeros(3, int)]), np.append(products[:3, 3], 0))[0]
    assert true_digits(estimates(model), theta, np.column_stack([np.ones(len(x)), x, g])) >= model.digits > 10


@pytest.mark.parametrize(
    "dtype", [np.int8, np.uint64, np.float16, np.float32, ">f8", np.longdouble, bool, object]
)
@pytest.mark.parametrize("order", "CF")
def test_arrays_of_any_type(dtype, order):
    rng = np.random.default_rng(0)
    x, y = np.array(rng.integers(0, 3, (30, 3)) * 60, dtype=dtype, order=order), rng.integers(0, 9, 30)
    theta = exact_fit(np.column_stack([np.ones(30), x.astype(float)]), y.astype(float))[0]
    assert estimates(od.fit_arrays(x, y)) == pytest.approx(theta.astype(float), rel=1e-15)


def test_unaligned_arrays_and_gaps():
    rng = np.random.default_rng(0)
    x = np.zeros(8 * 60 + 1, np.uint8)[1:].view(np.float64).reshape(30, 2)
    x[:], y = rng.normal(size=(30, 2)), rng.normal(size=30)
    x[0, 1], y[1] = np.nan, np.nan
    model = od.fit_arrays(x, y)
    assert model.n_dropped == 2 and estimates(model) == pytest.approx(
        np.linalg.lstsq(np.c_[np.ones(28), x[2:]], y[2:])[0]
    )
    x[5, 0] = np.inf
    with pytest.raises(od.DataError, match=r"row 5 .* x1 is inf"):
        od.fit_arrays(x, y)


@pytest.mark.parametrize("weighted", [False, True])
def test_very_wide_arrays_keep_all_their_digits(weighted):
    """Each row comes twice, with residuals that cancel, so the planted whole numbers are the exact answer."""
    rng = np.random.default_rng(0)
    x = (rng.integers(0, 9, (700, 301)) + rng.integers(0, 999, (700, 1)) + 10**6).astype(float)
    x, theta = np.tile(x, (2, 1)), rng.integers(1, 9, 301)
    y, weights = x @ theta + 10**9 + np.repeat([5, -5], 700), np.tile(rng.uniform(1, 2, 700), 2)
    model = od.fit_arrays(x, y, weights=weights if weighted else None)
    assert estimates(model) == pytest.approx([10**9, *theta], rel=1e-14)


@pytest.mark.parametrize("shape", [(12_001, 520), (900_001, 9)])
def test_threads_change_no_bit(shape):
    rng = np.random.default_rng(0)
    x = rng.normal(size=shape)
    y = x[:, 0] + rng.normal(size=len(x))
    first, *others = (od.fit_arrays(x, y, threads=threads).coefficients for threads in (1, 2, 3))
    assert all(first.equals(other) for other in others)
