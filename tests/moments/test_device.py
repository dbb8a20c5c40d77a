"""Arrays of another library are summed on their own device."""

import math
import shutil
from importlib import import_module
from importlib.util import find_spec
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import errors, estimates, exact_fit
from scipy import sparse

import ordinate as od
from ordinate.moments import device


def strictly(array, name="device1"):
    xp = pytest.importorskip("array_api_strict")
    return xp.asarray(array, device=xp.Device(name))


def with_torch(array):
    return import_module("torch").asarray(array, device="cuda")


def with_cupy(array):
    return import_module("cupy").asarray(array)


def with_jax(array):
    jax = import_module("jax")
    jax.config.update("jax_enable_x64", True)
    return jax.numpy.asarray(array)


PLACERS = {"array_api_strict": strictly, "torch": with_torch, "cupy": with_cupy, "jax": with_jax}


def libraries_here():
    """A simulated device, and on a machine with a GPU the real libraries that are installed."""
    real = [name for name in ("torch", "cupy", "jax") if shutil.which("nvidia-smi") and find_spec(name)]
    return ["array_api_strict", *real]


@pytest.fixture(params=libraries_here())
def placed(request):
    """NumPy cannot read an array on these devices, except by asking for a copy."""
    return PLACERS[request.param]


@pytest.fixture
def arrays():
    rng, n = np.random.default_rng(0), 5000  # three blocks, the last one short
    x = rng.normal(size=(n, 3)) + np.array([0, 1e3, -5])
    return x, x @ [1, 2, 3] + rng.normal(size=n), rng.integers(1, 5, n).astype(float)


def assert_same(model, host):
    np.testing.assert_allclose(estimates(model), estimates(host), rtol=1e-13)
    np.testing.assert_allclose(errors(model), errors(host), rtol=1e-13)
    assert (model.n, model.n_dropped, model._fit.training.ranges) == (
        host.n,
        host.n_dropped,
        host._fit.training.ranges,
    )
    assert (model.log_lik, *model._fit.training.means) == pytest.approx(
        (host.log_lik, *host._fit.training.means), rel=1e-12
    )


@pytest.mark.parametrize("option", [None, "weights", "frequency_weights"])
def test_only_sums_leave_the_device(placed, arrays, option, monkeypatch):
    x, y, w = arrays
    sizes, fetch = [], np.from_dlpack
    monkeypatch.setattr(
        np, "from_dlpack", lambda array, **how: sizes.append(math.prod(array.shape)) or fetch(array, **how)
    )
    model = od.fit_arrays(placed(x), placed(y), **({option: placed(w)} if option else {}))
    assert max(sizes) == 5 * 5
    assert_same(model, od.fit_arrays(x, y, **({option: w} if option else {})))


@pytest.mark.parametrize("weighted", [False, True])
def test_ill_conditioned_columns_match_rational_arithmetic(placed, weighted, monkeypatch):
    monkeypatch.setattr(device, "BLOCK_ROWS", 16)
    rng = np.random.default_rng(1)
    x = np.vander(np.linspace(1, 2, 70), 6, increasing=True)
    y, w = x.sum(axis=1) + rng.normal(0, 1e-6, 70), rng.uniform(0.1, 10, 70) if weighted else None
    model = od.fit_arrays(placed(x[:, 1:]), placed(y), weights=None if w is None else placed(w))
    np.testing.assert_allclose(estimates(model), exact_fit(x, y, w)[0].astype(float), rtol=1e-14)


@pytest.mark.parametrize("weight", [None, 1.0, 1e200])
@pytest.mark.parametrize("trouble", [None, "everywhere", "in one row"])
def test_one_product_serves_where_its_error_allows(placed, weight, trouble):
    rng, n = np.random.default_rng(2), 13_000
    x = (rng.normal(size=(n, 40)) + rng.normal(size=(n, 1)) + 50) * np.geomspace(1e-3, 1e3, 40)
    y, w = x[:, 20] + rng.normal(size=n), weight and weight * rng.uniform(0.1, 10, n)
    if trouble == "everywhere":
        x[:, 1] = x[:, 0] * (1 + 1e-7 * rng.normal(size=n))
    elif trouble:
        x[-2, :2] = 1e5  # the sample lacks it
    x[:, 5] *= 1e150  # the host takes such a column in pairs
    model = od.fit_arrays(placed(x), placed(y), weights=weight and placed(w))
    host, norms = od.fit_arrays(x, y, weights=w), np.append(n**0.5, np.hypot.reduce(x))
    assert (model._fit.moments.rounding > 0, host._fit.moments.rounding) == (not trouble, 0)
    error = np.linalg.norm((estimates(model) - estimates(host)) * norms)
    assert error <= min(1e-13, 10**-model.digits) * np.linalg.norm(estimates(host) * norms)
    np.testing.assert_allclose(errors(model), errors(host), rtol=1e-12)


@pytest.mark.parametrize("weight", [1.0, 1e200, 1e-200])
def test_columns_of_extreme_size_and_of_zeros(placed, arrays, weight):
    x, y, w = arrays
    x = np.column_stack([x * [1e150, 1e-150, 1], np.zeros(len(y))])
    assert_same(od.fit_arrays(placed(x), y, weights=w * weight), od.fit_arrays(x, y, weights=w * weight))


@pytest.mark.parametrize("dtype", ["f4", "i8"])
def test_other_types_become_doubles_first(placed, arrays, dtype):
    x, y = (array.astype(dtype) for array in arrays[:2])
    assert_same(od.fit_arrays(placed(x), placed(y)), od.fit_arrays(x, y))


def test_a_device_without_doubles_hands_its_rows_to_the_host(arrays):
    x, y = (array.astype("f4") for array in arrays[:2])
    assert_same(od.fit_arrays(strictly(x, "no_float64"), strictly(y, "no_float64")), od.fit_arrays(x, y))


def test_gaps_and_zero_weights_are_dropped_and_counted(placed, arrays):
    x, y, w = arrays
    x[3, 1], y[7], w[9] = np.nan, np.nan, 0
    model = od.fit_arrays(placed(x), placed(y), weights=placed(w))
    assert (model.n, model.n_dropped) == (4997, 2)
    assert_same(model, od.fit_arrays(x, y, weights=w))


def test_bad_values_are_named(placed, arrays):
    x, y, w = arrays
    with pytest.raises(od.DataError, match=r"row 0 .*whole numbers"):
        od.fit_arrays(placed(x), placed(y), frequency_weights=placed(w + 0.5))
    x[11, 2] = np.inf
    with pytest.raises(od.DataError, match=r"row 11 .*x3 is inf"):
        od.fit_arrays(placed(x), placed(y))


def test_robust_errors_several_responses_updates_and_predictions(placed, arrays):
    x, y, w = arrays
    assert_same(od.fit_arrays(placed(x), placed(y), se="HC3"), od.fit_arrays(x, y, se="HC3"))
    both = od.fit_arrays(placed(x[:, 0]), placed(np.column_stack([y, w])))
    assert_same(both["y2"], od.fit_arrays(x[:, 0], w))
    model = od.update(od.fit_arrays(x[:99], y[:99]), (placed(x[99:]), placed(y[99:])))
    assert_same(model, od.fit_arrays(x, y))
    np.testing.assert_array_equal(model.predict(placed(x)), model.predict(x))


@pytest.mark.parametrize("place", [0, 1, 2])
def test_a_nan_that_min_and_max_skip(arrays, place, monkeypatch):
    """JAX's do so on a CPU, in all but short arrays."""
    xp = pytest.importorskip("array_api_strict")

    def skipping(extreme):
        return lambda array, axis=None: extreme(xp.where(xp.isnan(array), 1.0, array), axis=axis)

    monkeypatch.setattr(xp, "min", skipping(xp.min))
    monkeypatch.setattr(xp, "max", skipping(xp.max))
    x, y, w = arrays
    arrays[place][7] = np.nan
    model = od.fit_arrays(strictly(x), strictly(y), weights=strictly(w))
    assert model.n_dropped == 1
    assert_same(model, od.fit_arrays(x, y, weights=w))


class Foreign:
    """Like JAX's sharded arrays and PyTorch's sparse ones, it offers DLPack and then refuses it."""

    def __init__(self, values):
        self.values_held, self.shape, self.ndim = values, values.shape, values.ndim

    def __dlpack__(self, **how):
        raise BufferError


class Sharded(Foreign):
    sharding = "by rows"

    def devices(self):
        return {0, 1}

    def __array__(self, dtype=None, copy=None):
        return self.values_held


class SparseTensor(Foreign):
    layout = "torch.sparse_coo"
    detach = resolve_neg = to_sparse_coo = lambda self: self

    def dense_dim(self):
        return 0

    def to_dense(self):
        return self.values_held

    def coalesce(self):
        entries = sparse.coo_array(self.values_held)
        return SimpleNamespace(values=lambda: entries.data, indices=lambda: np.array(entries.coords))


class PaddedBCOO:
    def __init__(self, values):
        self.shape, self.ndim, self.todense = values.shape, values.ndim, lambda: values
        self.indices = np.vstack([np.argwhere(values), values.shape])
        self.data, self.nse = np.append(values[values != 0], 0), len(self.indices)

    def update_layout(self, n_batch, n_dense):
        return self


@pytest.mark.parametrize("held", [Sharded, SparseTensor, PaddedBCOO])
def test_sharded_and_sparse_arrays_come_to_the_host(arrays, held):
    x, y, w = (array[:200] for array in arrays)
    x[::3, 0], x[5, 2] = 0, np.nan
    model = od.fit_arrays(held(x), held(y), weights=held(w), cluster=held(w))
    host = od.fit_arrays(x, y, weights=w, cluster=w)
    assert model.n == 199
    np.testing.assert_allclose([estimates(model), errors(model)], [estimates(host), errors(host)], rtol=1e-9)
    model = od.update(od.fit_arrays(x[:99], y[:99]), (held(x[99:]), held(y[99:])))
    np.testing.assert_allclose(estimates(model), estimates(od.fit_arrays(x, y)), rtol=1e-10)
    np.testing.assert_allclose(model.predict(held(x)), model.predict(x), rtol=1e-12)
    assert model.score((held(x), held(y))).rmse == model.score((x, y)).rmse
    assert od.fit({"y": held(y), "w": held(w)}, "y ~ w").n == 200
