"""The strength that a family chooses for a ridge or a lasso, against new rows and real refits."""

import re

import numpy as np
import pytest
from scipy.special import expit, xlogy

import ordinate as od

pytestmark = pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")


def yes_or_no(n, p, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, p))
    return x, (rng.random(n) < expit(x[:, :5].sum(axis=1))).astype(float)


def deviance(model, x, y):
    chance = model.predict(x)
    return -2 * (xlogy(y, chance) + xlogy(1 - y, 1 - chance)).mean()


def stated(model):
    return float(re.search(r"root mean deviance ([\d.]*\d)", model.notes[0])[1])


@pytest.mark.parametrize("kind", [od.Ridge, od.Lasso])
def test_with_many_columns_the_choice_is_near_the_best_and_states_its_error(kind):
    (x, y), new = yes_or_no(200, 50, 0), yes_or_no(3000, 50, 1)
    model = od.fit_arrays(x, y, family="binomial", penalty=kind())
    given = [od.fit_arrays(x, y, family="binomial", penalty=kind(each)) for each in (3.0, 10.0, 30.0)]
    assert deviance(model, *new) < 1.05 * min(deviance(each, *new) for each in given)
    assert stated(model) == pytest.approx(deviance(model, *new) ** 0.5, rel=0.1)


def test_one_step_stands_for_a_refit_without_each_row():
    x, y = yes_or_no(40, 3, 2)
    model = od.fit_arrays(x, y, family="binomial", penalty=od.Ridge([2.0, 1e6], standardize=False))
    penalty = od.Ridge(2.0, standardize=False)
    refits = [
        od.fit_arrays(np.delete(x, i, 0), np.delete(y, i), family="binomial", penalty=penalty)
        for i in range(40)
    ]
    exact = np.mean([deviance(each, x[i : i + 1], y[i : i + 1]) for i, each in enumerate(refits)])
    assert stated(model) == pytest.approx(exact**0.5, rel=0.005)


@pytest.mark.parametrize(
    "options",
    [
        {"penalty": od.Ridge()},
        {"penalty": od.Ridge(), "bounds": {"a": (0, None)}},
        {"penalty": od.Lasso(folds=3)},
        {"penalty": od.Lasso([1.0, 100.0], ridge=[0.1, 1e4], folds=3)},
    ],
)
def test_beside_weights_an_offset_and_absorbed_levels(options):
    rng = np.random.default_rng(3)
    a, b, exposure, g = *rng.normal(size=(3, 400)), np.minimum(rng.integers(0, 9, 400), np.arange(400))
    g[0] = 99  # a level that the other folds lack
    y = rng.poisson(np.exp(0.5 * a + exposure + 0.1 * (g % 9))) + (g == 99)
    data = {"y": y, "a": a, "b": b, "t": exposure, "g": g, "w": rng.uniform(1, 2, 400)}
    model = od.fit(data, "y ~ a + b + offset(t) | g", family="poisson", weights="w", **options)
    assert [model.estimates["a"], model.estimates["b"]] == pytest.approx([0.5, 0], abs=0.1)
    assert stated(model) == pytest.approx(1, abs=0.15)
