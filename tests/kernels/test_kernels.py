"""Every instruction set and the portable twin, against exact fractions; and the bindings' own checks."""

import os
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from helpers import fractions

from ordinate.kernels import dispatch
from ordinate.kernels.pair import Pair
from ordinate.kernels.rows import Rows, Sparse
from ordinate.kernels.windows import CARRIED, WindowFits

NATIVE = [name for name in dispatch.available() if name != "portable"]


def exact(pair):
    return fractions(pair.hi) + fractions(pair.lo)


def rows_of(*dense, sparse=None, weights=None):
    width = sum(piece.shape[1] if piece.ndim == 2 else 1 for piece in dense) + (sparse.width if sparse else 0)
    return Rows(len(dense[0]), tuple(range(width)), dense, sparse, weights)


def assert_products(found, matrix, weights=None):
    z = fractions(matrix.astype(float))
    expected = (z.T * (1 if weights is None else fractions(weights))) @ z
    norms = np.sqrt(np.diagonal(expected).astype(float))
    # The stated precision is what `digits` builds on, with a margin of four.
    assert (
        np.abs(exact(found) - expected).astype(float) <= 2 * dispatch.PRECISION * np.outer(norms, norms)
    ).all()


@pytest.mark.parametrize(("count", "width"), [(1, 1), (7, 3), (9, 11), (33, 17), (513, 4), (2500, 3)])
@pytest.mark.parametrize("weighted", [False, True])
def test_cross_products(kernel, count, width, weighted):
    rng = np.random.default_rng(count)
    x = (rng.normal(size=(count, width)) + rng.choice([0, 1e6], width)) * 10.0 ** rng.integers(-9, 9, width)
    weights = 10 ** rng.uniform(-6, 6, count) if weighted else None
    sums, low, high = dispatch.cross_products(rows_of(x, weights=weights))
    assert_products(sums[0], x, weights)
    assert (low == x.min(axis=0)).all() and (high == x.max(axis=0)).all()


def test_more_columns_than_one_panel(kernel):
    x = np.random.default_rng(0).integers(-(2**26), 2**26, size=(40, 201))
    sums = dispatch.cross_products(rows_of(x.astype(float)))[0][0]
    assert (exact(sums) == x.astype(object).T @ x.astype(object)).all()


@pytest.mark.parametrize(
    "layout",
    [
        np.asfortranarray,
        lambda x: x[::-1],
        lambda x: x[:, ::-1],
        lambda x: x[::2, ::3],
        lambda x: x[:, 1:],
        lambda x: x.astype(np.float32),
        lambda x: np.broadcast_to(x[0], x.shape),
    ],
)
def test_any_layout_and_read_only(kernel, layout):
    x = layout(np.random.default_rng(0).normal(size=(21, 10)))
    x.flags.writeable = False
    assert_products(dispatch.cross_products(rows_of(x))[0][0], x)


@pytest.mark.skipif(
    not os.environ.get("ORDINATE_REQUIRE_SERVICES"), reason="a build without a compiler is allowed here"
)
def test_the_native_kernel_was_built():
    assert NATIVE


def test_no_rows(kernel):
    rows = rows_of(np.empty((0, 3)), sparse=Sparse.indicators(np.empty(0, np.int64), 2))
    assert not dispatch.cross_products(rows)[0].hi.any()
    assert dispatch.combine(rows, Pair.zeros(5)).shape == (0,)


def test_categories_and_groups_equal_dense_indicators(kernel):
    rng = np.random.default_rng(1)
    x, weights = rng.normal(size=(150, 9)) + 1e5, rng.uniform(0.1, 9, 150)
    codes, groups = (
        np.column_stack([rng.integers(0, 3, 150), rng.integers(3, 5, 150)]),
        rng.integers(0, 2, 150),
    )
    sparse = Sparse(np.arange(151) * 2, codes.reshape(-1), rng.normal(size=300), 5)
    sums = dispatch.cross_products(rows_of(x, sparse=sparse, weights=weights), groups, 2)[0]
    whole = np.column_stack([x, sparse.to_scipy().toarray()])
    for group in range(2):
        assert_products(sums[group], whole[groups == group], weights[groups == group])


def test_combine_survives_cancellation_and_is_the_same_on_every_kernel(kernel, monkeypatch):
    rng = np.random.default_rng(2)
    x = 1e9 + rng.normal(size=(70, 2))
    rows = rows_of(x, sparse=Sparse.indicators(rng.integers(0, 3, 70), 3))
    theta = Pair(np.array([1e3, -1e3, 1, 2, 3]), np.array([1e-14, 0, 0, 0, 0]))
    found = dispatch.combine(rows, theta).hi
    assert (
        found
        == (fractions(np.column_stack([x, rows.sparse.to_scipy().toarray()])) @ exact(theta)).astype(float)
    ).all()


@pytest.mark.parametrize("size", [1, 5, 41])
def test_elimination_reproduces_the_matrix(kernel, size):
    x = np.random.default_rng(size).integers(-99, 99, size=(60, size)).astype(float)
    products = Pair.of((x.T @ x)[None])
    norms = np.sqrt(np.diagonal(products.hi, axis1=1, axis2=2))
    lower = exact(dispatch.eliminate(products, norms, size, np.array([60]), 1e-13).factor[0])
    assert np.abs(lower @ lower.T - exact(products[0])).max() < Fraction(2) ** -100 * products.hi.max()


def test_the_descent_loops_agree_with_the_twin(kernel):
    from ordinate.kernels import portable

    rng = np.random.default_rng(3)
    x, y, order = rng.normal(size=(37, 11)), rng.normal(size=37), rng.permutation(37)
    sparse, ones = (np.arange(38), rng.integers(0, 3, 37), None), np.ones(11)
    results = []
    for module in (dispatch.active(), portable):
        theta, lag, u, pull = np.zeros(15), np.zeros(15), np.zeros(11), x.T @ y
        module.lms(
            x,
            sparse,
            y,
            np.abs(y),
            order,
            x[0],
            np.ones(15),
            np.full(15, 0.1),
            0.02,
            9.0,
            4,
            True,
            5,
            theta,
            lag,
        )
        module.coordinate_descent(x.T @ x, 3 * ones, -0.1 * ones, ones, 0.0, 5, u, pull)
        results.append(np.concatenate([theta, lag, u]))
    assert results[0] == pytest.approx(results[1], rel=1e-11) and results[0][:15].all()


@pytest.mark.parametrize("name", NATIVE)
@pytest.mark.parametrize(
    "rows",
    [
        rows_of(np.ones(3), sparse=Sparse.indicators(np.array([0, 1, 2]), 2)),
        rows_of(np.ones(3), sparse=Sparse.indicators(np.array([0, -1, 1]), 2)),
        rows_of(np.ones(3), sparse=Sparse(np.array([0, 2, 1, 3]), np.array([0, 1, 1]), None, 2)),
        rows_of(np.ones(3), sparse=Sparse(np.array([0, 1, 2, 9]), np.array([0, 1, 1]), None, 2)),
        rows_of(np.ones(3), np.ones(4)),
        rows_of(np.ones(3, np.int32)),
        rows_of(np.zeros(25, np.uint8)[1:].view(np.float64)),
    ],
    ids=[
        "code too large",
        "negative code",
        "falling offsets",
        "offset too large",
        "lengths",
        "type",
        "unaligned",
    ],
)
def test_the_bindings_refuse_what_would_read_out_of_bounds(name, rows, monkeypatch):
    monkeypatch.setenv("ORDINATE_KERNEL", name)
    with pytest.raises((ValueError, TypeError)):
        dispatch.cross_products(rows)
    with pytest.raises((ValueError, TypeError)):
        dispatch.combine(rows, Pair.zeros(len(rows.keys)))


@pytest.mark.parametrize("grouped", [False, True])
def test_many_sparse_entries_a_row_are_summed_by_blocks(kernel, grouped):
    rng, count, widths = np.random.default_rng(0), 300, [3, 9, 2, 5, 4, 7, 2, 6, 3]
    firsts = np.cumsum([0, *widths[:-1]]).repeat(2)  # two entries in each run of columns
    indices = firsts + rng.integers(0, np.repeat(widths, 2), (count, len(firsts)))
    values, weights = rng.integers(-9, 9, indices.shape) * 1.0, rng.integers(1, 4, count) * 1.0
    sparse = Sparse(np.arange(count + 1) * len(firsts), indices.ravel(), values.ravel(), sum(widths))
    rows = Rows(count, tuple((j,) for j in range(1 + sum(widths))), (values[:, 0].copy(),), sparse, weights)
    groups = rng.integers(0, 1 + grouped, count)
    sums = dispatch.cross_products(rows, groups if grouped else None, 1 + grouped)[0]
    matrix = np.column_stack([values[:, 0], sparse.to_scipy().toarray()])
    assert len(list(sparse.blocks())) == 3
    for group, found in enumerate(sums.hi):
        assert (found == matrix.T @ (matrix * (weights * (groups == group))[:, None])).all()


@pytest.mark.parametrize("each", [3, 22])
def test_rough_products_keep_pairs_for_the_dense_columns(kernel, each):
    rng = np.random.default_rng(0)
    indices = (rng.integers(0, 2, (300, each)) + 2 * np.arange(each)).ravel()
    sparse = Sparse(np.arange(301) * each, indices, rng.random(300 * each), 2 * each)
    rows = rows_of(1e9 + rng.normal(size=300), sparse=sparse, weights=rng.random(300))
    wanted = dispatch.cross_products(rows)[0][0]
    found = dispatch.cross_products(replace(rows, sparse=replace(sparse, is_rough=True)))[0][0]
    assert found.hi == pytest.approx(wanted.hi, rel=1e-13, abs=0)
    assert (np.abs((found - wanted).hi[0]) < 1e-27 * wanted.hi[0]).all()


@pytest.mark.parametrize("width", [1, 6])
def test_sandwich(kernel, width):
    rng = np.random.default_rng(0)
    matrix = Sparse(np.array([0, 3, 3, 7]), rng.integers(0, 5, 7), rng.normal(size=7), 5)
    scales, x, dense = rng.random(3), rng.normal(size=(5, width)), matrix.to_scipy().toarray()
    assert dispatch.sandwich(matrix, scales, x) == pytest.approx(dense.T * scales @ dense @ x, rel=1e-12)


@pytest.mark.parametrize("other", [Pair.of(3.0), Pair.of(np.arange(1.0, 6)), Pair.of(np.ones((9000, 1))) / 7])
def test_long_arrays_of_pairs_give_the_bits_of_short_ones(other):
    long = Pair.of(np.random.default_rng(0).normal(size=(9000, 5))) / 3
    last = other[-9:] if len(other.shape) == 2 else other
    for operation in Pair.__add__, Pair.__sub__, Pair.__mul__, Pair.__truediv__:
        whole, part = operation(long, other)[-9:], operation(long[-9:], last)
        assert (whole.hi == part.hi).all() and (whole.lo == part.lo).all()


@pytest.mark.parametrize("name", NATIVE)
def test_blocks_in_two_threads_eliminate_to_the_same_bits_as_single_rows(name, monkeypatch):
    """Column 276 is the difference of two large ones but for their rounding, which only its slopes show."""
    monkeypatch.setenv("ORDINATE_KERNEL", name)
    x, size = np.random.default_rng(0).integers(-9, 9, size=(320, 290)).astype(float), 290
    x[:, 270] = x[:, 269] - x[:, 3]
    x[:, 274], x[:, 276] = 1e7 * x[:, 274], x[:, 276] / 7
    x[:, 275] = x[:, 274] + x[:, 276]
    products = dispatch.cross_products(Rows(320, ((),) * size, (x,)))[0]
    given = np.sqrt(np.diagonal(products.hi, axis1=1, axis2=2)).copy(), size - 1, np.array([320]), 1e-13
    shared = dispatch.eliminate(products, *given)
    factor, slopes = np.zeros((2, 2, 1, size, size))
    outputs = factor, slopes, np.zeros((2, 1, size)), np.zeros((1, size), np.uint8)
    for j in range(size):
        dispatch.active().eliminate(products.hi, products.lo, *given, j, j + 1, *outputs)
    assert np.flatnonzero(~shared.kept[0]).tolist() == [270, 276, 289]
    assert (slopes == [shared.slopes.hi, shared.slopes.lo]).all()


@pytest.mark.parametrize("half_life", [None, 40.0])
@pytest.mark.parametrize(("width", "length"), [(1, 3), (3, 20), (9, 600), (3, None)])
def test_windows_match_a_fit_of_each(kernel, width, length, half_life):
    rng, count = np.random.default_rng(width), 700
    z = np.vstack([np.ones(count), rng.normal(size=(width, count))])
    weights, clock, ends = rng.uniform(1, 3, count), np.arange(count) * 1.0, np.arange(count) + 1
    starts = np.maximum(ends - length, 0) if length else np.zeros(count, np.int64)
    fits = WindowFits(np.zeros(width, bool), half_life=half_life, carries=not length)
    outs = []
    for first, last in [(0, count)] if length else [(0, 300), (300, count)]:
        own, begins = slice(first, last), np.full(last - first, CARRIED) if first else starts[:last]
        outs.append(np.empty((2 * width + 2, last - first)))
        rows = z[:, own].copy(), None, weights[own], half_life and clock[own]
        fits.of(*rows, begins, ends[own] - first, outs[-1])
    for k in range(30, count, 37):
        own = slice(starts[k], ends[k])
        x, y, w = z[:-1, own].T, z[-1, own], weights[own]
        f = 0.5 ** ((k - clock[own]) / (half_life or np.inf))
        bread, meat = np.linalg.inv(x.T * (w * f) @ x), x.T * (w * f * f) @ x
        theta = bread @ (x.T @ (w * f * y))
        variance = (w * f) @ (y - x @ theta) ** 2 / (f.sum() - np.trace(bread @ meat))
        expected = [*theta, *np.sqrt(variance * np.diag(bread @ meat @ bread)), variance**0.5]
        assert np.hstack(outs)[:-1, k] == pytest.approx(expected, rel=1e-10, abs=1e-13)


@pytest.mark.parametrize("name", NATIVE)
@pytest.mark.parametrize(
    ("starts", "ends"), [([0, 0], [1, 4]), ([-2, 0], [1, 2]), ([1, 0], [2, 3]), ([2, 2], [1, 3])]
)
def test_windows_out_of_bounds_are_refused(name, starts, ends, monkeypatch):
    monkeypatch.setenv("ORDINATE_KERNEL", name)
    with pytest.raises(ValueError, match=r"range|offsets"):
        arrays = np.array(starts), np.array(ends), np.empty((4, 2))
        WindowFits(np.zeros(1, bool)).of(np.ones((2, 3)), None, None, None, *arrays)
