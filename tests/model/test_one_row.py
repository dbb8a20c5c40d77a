"""One row from a dict skips the opening of a table. It must get what it gets as part of a frame."""

import warnings

import numpy as np
import polars as pl
import pytest

import ordinate as od

ROWS = [
    {"x": 0.5, "k": 2, "c": "a", "w": 2.0},
    {"x": [np.float64(0.25)], "k": [1], "c": [" b "], "w": [1], "unused": [1, 2]},
    {"x": 40, "k": 7, "c": "new", "w": -1.0},
    {"x": np.nan, "k": 2.0, "c": "", "w": np.nan},
    {"x": np.inf, "k": 1, "c": "a", "w": 1.0},
    {"x": "0.5", "k": True, "c": None, "w": 1.0},
    {"X": 0.5, "k ": 1, "c": "a", "w": 1.0},
]


def answer(model, data, interval):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        frame = model.predict(data, interval=interval)
    return frame.schema, frame.rows(), [str(each.message) for each in caught]


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("log(y) ~ x + C(k) + c", {"weights": "w", "se": "HC1"}),
        ("y ~ x + k", {"by": "c"}),
        ("y ~ x + k | c", {}),
        ("y ~ x + k + c", {"auto": True}),
    ],
)
def test_a_dict_gets_what_a_frame_gets(formula, options):
    rng = np.random.default_rng(0)
    numbers = {name: rng.uniform(0.1, 1, 90) for name in "xyw"}
    model = od.fit(numbers | {"k": rng.integers(3, size=90), "c": ["a", "b"] * 45}, formula, **options)
    for row in ROWS:
        frame = pl.DataFrame({name: cell for name, cell in row.items() if name != "unused"})
        for interval in (None, "prediction"):
            assert answer(model, row, interval) == answer(model, frame, interval)


def test_a_repeated_name_is_still_refused():
    model = od.fit({"y": [3.0, 5, 7], "x": [1.0, 2, 3]}, "y ~ x")
    assert model.predict({"x": 2.5})["prediction"].to_list() == [6.0]
    with pytest.raises(od.DataError, match="repeated"):
        model.predict({"x": 1.0, "x ": 2.0})
