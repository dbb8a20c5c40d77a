import numpy as np
import pytest

from ordinate.training.target.leakage import find_leaks

N = 400
RNG = np.random.default_rng(0)
AREA, NOISE = RNG.lognormal(7, 0.3, N), RNG.normal(size=N)
Y = np.round(AREA * RNG.lognormal(5, 0.2, N))
FLAG = (RNG.random(N) < 0.5) * 1.0
BAND = np.digitize(Y, np.quantile(Y, [0.3, 0.6, 0.9]))


def found(y, texts=(), **columns):
    return [each.columns for each in find_leaks(y, columns, texts)]


@pytest.mark.parametrize(
    "x",
    [
        Y,
        Y * 0.92 + 5,
        np.log(Y).round(3),
        1 / Y,
        np.round(Y, -4),
        BAND * 1.0,
        (np.median(Y) < Y) * 1.0,
        np.where(FLAG, Y, np.nan),
        np.where(np.arange(N) < 4, 0, Y),
        Y * (1 + 1e-3 * NOISE),
    ],
    ids=["copy", "unit", "log", "falling", "rounded", "binned", "flag", "gaps", "typos", "jitter"],
)
def test_a_function_of_the_target_is_found(x):
    assert found(Y, area=AREA, x=x) == [("x",)]


def test_words_for_ranges_are_found_in_any_order():
    assert found(Y, ["band"], band=np.array([7.0, 2, 9, 4])[BAND]) == [("band",)]


def test_a_target_that_is_a_binned_column_is_found():
    assert found(BAND * 1.0, x=Y) == [("x",)]


@pytest.mark.parametrize("texts", [(), ("x",)])
@pytest.mark.parametrize(
    ("y", "x"),
    [
        (Y, Y * (1 + 0.03 * NOISE)),
        (20 * FLAG + NOISE, FLAG),
        (Y, (Y.max() == Y) * 1.0),
        (FLAG, FLAG * (NOISE > 0)),
        (FLAG, (NOISE > 0) * 1.0),
        (Y, np.arange(N) * 1.0),
        (Y, np.ones(N)),
        (Y, np.full(N, np.nan)),
        (np.arange(6.0), np.arange(6.0) ** 2),
    ],
    ids=["strong", "apart", "one row", "implies", "flags", "identifier", "constant", "empty", "few rows"],
)
def test_honest_columns_are_left_alone(y, x, texts):
    assert found(y, texts, x=x) == []


@pytest.mark.parametrize("x", [np.round(Y / AREA, 1), AREA / Y, Y - 100 * AREA, Y + 100 * AREA])
def test_two_columns_that_make_the_target_are_found(x):
    assert found(Y, area=100 * AREA, noise=NOISE, x=x) == [("area", "x")]


def test_a_close_fit_of_two_columns_is_not_a_sum():
    assert found(2 * AREA + 300 * NOISE + 1e-3 * FLAG, area=AREA, noise=NOISE) == []


def test_a_smooth_response_to_even_steps_is_no_copy():
    height = np.arange(58.0, 73)
    assert not found(np.round(height**2 / 33), height=height)
    assert found(2.54 * height, height=height) and found(Y[:30], rank=Y[:30].argsort().argsort() * 1.0)
