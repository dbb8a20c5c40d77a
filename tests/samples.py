"""A small table, its exact fit, and the check that another form of it reads the same."""

import warnings
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from helpers import exact_fit

import ordinate as od

FORMULA = "price ~ area + rate + sold + pool + town"
_random = np.random.default_rng(0)
TABLE = pl.DataFrame(
    {
        "price": _random.integers(90_000, 9_000_000, 24) / 100,
        "area": _random.integers(500, 4000, 24),
        "rate": _random.integers(-200, 900, 24) / 100,
        "sold": [date(2020, 1, 1) + timedelta(int(day)) for day in _random.integers(0, 900, 24)],
        "pool": _random.random(24) < 0.5,
        "town": ["Ames", "Köln", "New York"] * 8,
    }
)
_X = (
    TABLE.select(
        pl.lit(1),
        "area",
        "rate",
        pl.col("sold", "pool").cast(int),
        k=pl.col("town") == "Köln",
        n=pl.col("town") == "New York",
    )
    .cast(float)
    .to_numpy()
)
THETA = exact_fit(_X, TABLE["price"].to_numpy())[0].astype(float)


def lines(sep=",", table=TABLE, **spellings):
    """The table as lines of text, with a function for each column that is spelled its own way."""
    rows = [[spellings.get(name, str)(cell) for name, cell in row.items()] for row in table.to_dicts()]
    return [sep.join(f'"{cell}"' if sep in cell else cell for cell in row) for row in [table.columns, *rows]]


def text(*args, **spellings):
    return "\n".join(lines(*args, **spellings)) + "\n"


def saved(folder, content, name="data.csv"):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def predicted(data):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", od.OrdinateWarning)
        return od.fit(TABLE, FORMULA).predict(data)


def assert_reads_clean(data):
    model = od.fit(data, FORMULA)
    assert (model.n, model.n_dropped) == (24, 0)
    assert list(model.estimates.values()) == pytest.approx(THETA, rel=1e-12)
    assert np.asarray(predicted(data)["prediction"]) == pytest.approx(_X @ THETA, rel=1e-10)
    return model


def assert_refused(data, *phrases):
    for work in (lambda: od.fit(data, FORMULA), lambda: predicted(data)):
        with pytest.raises(od.OrdinateError) as caught:
            work()
        assert all(phrase in str(caught.value) for phrase in phrases), str(caught.value)
