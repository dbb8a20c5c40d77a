"""Plain products against the pair kernel: where they are used, what they keep, and what `digits` claims."""

import numpy as np
import polars as pl
import pytest

import ordinate as od
from ordinate.kernels import dispatch
from ordinate.kernels.rows import INTERCEPT, Rows
from ordinate.moments import plain
from ordinate.solvers import refined

COUNT, WIDTH = 6_000, 12


@pytest.fixture(autouse=True)
def small_tables_pay(monkeypatch):
    monkeypatch.setattr(plain, "_FEWEST_PRODUCTS", 0)


def table(seed=0, noise=1.0, count=COUNT, width=WIDTH):
    """With means, unequal scales, a shared factor, dummies, whole numbers and a constant that is rare."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(count, width)) + rng.normal(size=(count, 1))
    x[:, 0], x[:, 1], x[:, 2] = x[:, 0] > 1, np.rint(40 + 9 * x[:, 1]), np.arange(count) % 700 == 9
    x[:, 3:] = (x[:, 3:] + rng.uniform(-5, 2000, width - 3)) * 10 ** rng.uniform(-3, 3, width - 3)
    signal = (x - x.mean(axis=0)) / x.std(axis=0) @ rng.normal(size=width)
    return x, 7 + signal / signal.std() + noise * rng.normal(size=count)


def rounding(model):
    return model._fit.moments.rounding


def compared(make, x):
    """The model, once it is seen to agree with that of the pair kernel as well as it should."""
    model = make()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(plain, "pays", lambda *_: False)
        exact = make()
    assert rounding(exact) == 0
    (theta, errors), (exact_theta, exact_errors) = (
        np.array([list(m.estimates.values()), list((m.std_errors or m.estimates).values())], float)
        for m in (model, exact)
    )
    assert np.array_equal(np.isnan(errors), np.isnan(exact_errors))
    norms = np.ones(len(theta)) if x is None else np.append(len(x) ** 0.5, np.linalg.norm(x, axis=0))
    miss, size = (np.linalg.norm(np.nan_to_num(v) * norms) for v in (theta - exact_theta, exact_theta))
    assert miss <= 1e-13 * size
    assert x is None or miss <= (10**-model.digits + 2**-52) * size
    np.testing.assert_allclose(errors, exact_errors, rtol=1e-11)
    return model


@pytest.mark.parametrize("kernel", dispatch.available())
@pytest.mark.parametrize("layout", [np.ascontiguousarray, np.asfortranarray, np.float32])
@pytest.mark.parametrize(("count", "width"), [(1, 1), (37, 6), (1_100, 53)])
def test_the_kernel_is_exact_on_whole_numbers(kernel, layout, count, width, monkeypatch):
    monkeypatch.setenv("ORDINATE_KERNEL", kernel)
    rng = np.random.default_rng(width)
    x = np.column_stack([np.ones(count, int), rng.integers(-50, 900, (count, width))])
    shift, probe = np.append(0.0, rng.integers(0, 500, width)), rng.integers(-3, 4, width + 1) * 1.0
    for weights in None, rng.integers(1, 5, count) ** 2.0:
        rows = Rows(
            count, (INTERCEPT,) * (width + 1), (np.ones(count), layout(x[:, 1:] * 1.0)), None, weights
        )
        found, w = dispatch.plain_products(rows, shift, probe), 1 if weights is None else weights
        assert np.array_equal(found.sums.hi[0], x.T * w @ x) and not found.sums.lo.any()
        assert np.array_equal(found.shifted, (x - shift).T * w @ (x - shift)) and not found.errors.any()
        assert np.array_equal([found.low, found.high], [x.min(axis=0), x.max(axis=0)])


@pytest.mark.parametrize("distinct", [COUNT, 3])
def test_the_measured_error_is_the_true_one(distinct):
    """With few distinct rows the rounding is systematic."""
    rng = np.random.default_rng(1)
    x = np.resize(rng.normal(size=(distinct, 40)), (COUNT, 40))
    rows, probe = Rows(COUNT, (INTERCEPT,) * 41, (np.ones(COUNT), x)), rng.choice([-1.0, 1.0], 41)
    found = dispatch.plain_products(rows, np.zeros(41), probe)
    true = (found.sums - dispatch.cross_products(rows)[0]).hi[0] @ probe
    assert 0.7 < np.linalg.norm(found.errors) / np.linalg.norm(true) < 3


@pytest.mark.parametrize("noise", [0.03, 1, 1000])
@pytest.mark.parametrize("weighted", [False, True])
def test_realistic_tables_take_plain_products(noise, weighted):
    x, y = table(2, noise)
    weights = np.random.default_rng(3).lognormal(size=COUNT) if weighted else None
    model = compared(lambda: od.fit_arrays(x, y, weights=weights), None if weighted else x)
    assert rounding(model) > 0 and model.digits >= 10


@pytest.mark.parametrize("repeats", [1, 100])
def test_rising_condition_goes_over_to_pairs(repeats):
    used = []
    for gap in [1, 0.3, 0.1, 0.03, 1e-2, 1e-3, 1e-6, 0]:
        x, y = (np.repeat(a, repeats, axis=0) for a in table(4, count=COUNT // repeats))
        x[:, 5] = x[:, 4] + gap * x[:, 5] * x[:, 4].std() / x[:, 5].std()

        used.append(rounding(compared(lambda: od.fit_arrays(x, y), x)) > 0)  # noqa: B023
    assert used[0] and used == sorted(used, reverse=True) and not any(used[-3:])


@pytest.mark.parametrize("noise", [0, 1e-6])
def test_a_perfect_fit_goes_to_pairs(noise):
    x, _ = table(5)
    x = np.rint(x / x.std(axis=0) * 8)
    y = x.sum(axis=1) + noise * np.cos(np.arange(COUNT))
    model = compared(lambda: od.fit_arrays(x, y), x)
    assert rounding(model) == 0 and (model.sigma == 0) == (noise == 0)


def test_trouble_that_the_sample_misses_is_measured():
    x, y = table(6)
    unseen = np.setdiff1d(np.arange(COUNT), plain.sampled(COUNT))[-20:]
    x[unseen, 4:6] += 1e6 * x[:, 4:6].std(axis=0) * np.random.default_rng(0).normal(size=(20, 1))
    assert rounding(compared(lambda: od.fit_arrays(x, y), x)) == 0


@pytest.mark.parametrize("trouble", ["outlier", "offset", "aliased"])
def test_trouble_late_in_the_file_costs_no_digits(trouble, tmp_path):
    x, y = table(7, count=3 * COUNT)
    late = x[2 * COUNT :]
    if trouble == "outlier":
        late[-1] *= 1e5
    elif trouble == "offset":
        late += 1e4 * x.std(axis=0)
    else:
        late[:, 5] = late[:, 4] = 1e3 * late[:, 4]
    parts = list(zip(np.split(x, 3), np.split(y, 3)))

    def in_parts():
        od.merge(*(od.fit_arrays(*part) for part in parts[:2])).save(tmp_path / "model.json")
        return od.update(od.load(tmp_path / "model.json"), parts[2])

    model = compared(in_parts, x)
    assert rounding(model) > 0 and model.digits >= 7


@pytest.mark.parametrize("share", [0, 1 - 1e-5, 1])
@pytest.mark.parametrize("category", ["C(g)", "C(g) + C(g):x3", "C(g) + C(same)"])
def test_a_column_that_a_category_explains_goes_to_pairs(share, category):
    x, y = table(8, width=40)
    rng = np.random.default_rng(9)
    g = rng.integers(0, 6, COUNT)
    x[:, 4] = share * rng.normal(size=6)[g] + (1 - share) * rng.normal(size=COUNT)
    data = pl.DataFrame(x, [f"x{j}" for j in range(40)]).with_columns(y=y, g=g, same=g, w=rng.random(COUNT))
    formula = f"y ~ {category} + " + " + ".join(f"x{j}" for j in range(40) if j != 3)
    model = compared(lambda: od.fit(data, formula, weights="w"), None)
    assert (rounding(model) > 0) == (share == 0)


def test_the_moments_of_folds_add_up():
    x, y = table(10, count=4 * COUNT)
    model = compared(lambda: od.fit_arrays(x, y, penalty=od.Lasso([1e-3, 1e-2])), None)
    assert rounding(model) > 0


def test_threads_change_no_bit():
    x, y = table(11, count=50_000, width=90)
    one, two = (od.fit_arrays(x, y, threads=threads) for threads in (1, 2))
    assert rounding(one) > 0 and one.estimates == two.estimates and one.std_errors == two.std_errors


def test_a_weak_instrument_needs_pairs():
    x, y = table(12)
    data = pl.DataFrame(x, [f"x{j}" for j in range(WIDTH)]).with_columns(y=y, z=np.cos(np.arange(COUNT)))
    others = " + ".join(data.columns[: WIDTH - 1])
    assert rounding(od.fit(data, f"y ~ {others} + x11 + z")) > 0
    assert rounding(od.fit(data, f"y ~ {others} | x11 ~ z")) == 0


@pytest.mark.parametrize("noise", [0.05, 1.0, 30.0])
@pytest.mark.parametrize("options", [{}, {"se": "HC3"}, {"penalty": od.Ridge(2.0)}, {"weights": True}])
def test_a_factor_in_doubles_keeps_the_digits(noise, options, monkeypatch):
    monkeypatch.setattr(refined, "_LEAST_COLUMNS", 0)
    rounds, refine = [], refined._refined
    monkeypatch.setattr(refined, "_refined", lambda *given: rounds.append(1) or refine(*given))
    x, y = table(3, noise)
    options = {"weights": np.linspace(0.5, 2, COUNT)} if "weights" in options else options
    compared(lambda: od.fit_arrays(x, y, **options), x)
    assert rounds


def test_a_factor_in_doubles_is_not_used_far_from_zero(monkeypatch):
    monkeypatch.setattr(refined, "_LEAST_COLUMNS", 0)
    monkeypatch.delattr(refined, "_refined")
    x, y = table()
    x[:, 1] += 1e7
    assert rounding(compared(lambda: od.fit_arrays(x, y), x))
