"""Many groups are predicted together. Each row must get what its group's own model gives it."""

import warnings
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

import ordinate as od

GROUPS = 40


def table(count, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=count)
    return pl.DataFrame(
        {
            "g": rng.integers(GROUPS, size=count),
            "x": x,
            "z": 1e6 + rng.normal(size=count),
            "c": rng.choice(["a", "b", "c"], count),
            "day": [
                date(2020, 1, 1) + timedelta(days=int(d)) for d in rng.integers(700 + 900 * seed, size=count)
            ],
            "w": rng.uniform(1, 3, count),
            "y": np.exp(x / 3 + rng.normal(size=count)),
        }
    )


def training():
    """Group 0 lacks a level, group 1 has two rows, and in group 2 a column is constant."""
    g, rows = pl.col("g"), table(30 * GROUPS, 0)
    rows = rows.filter((g != 0) | (pl.col("c") != "a"), (g != 1) | (pl.int_range(pl.len()).over("g") < 2))
    return rows.with_columns(x=pl.when(g == 2).then(1.0).otherwise("x"))


def new_rows():
    rows = table(8 * GROUPS, 1)
    rows[0, "g"], rows[1, "c"], rows[2, "x"], rows[3, "w"], rows[4, "z"] = 99, "new", None, None, np.inf
    return rows


@pytest.mark.parametrize(
    ("formula", "options", "interval"),
    [
        ("y ~ x + z + I(z^2)", {}, None),
        ("log(y) ~ x * c + offset(w)", {"weights": "w"}, "prediction"),
        ("y ~ x + year(day)", {"missing": "impute"}, "confidence"),
        ("y ~ x + c", {"se": "HC1"}, "confidence"),
        ("y ~ x + z", {"penalty": od.Ridge(0.5)}, "prediction"),
    ],
)
def test_each_row_gets_what_its_own_model_gives(formula, options, interval, tmp_path):
    models, new = od.fit(training(), formula, by="g", **options), new_rows()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        together = models.predict(new, interval=interval)
        models.save(tmp_path / "m.json")
        assert od.load(tmp_path / "m.json").predict(new, interval=interval).equals(together)
        assert GROUPS - 3 <= len(models._stack.labels) < GROUPS + 1
        for label in set(models) - {"1"}:
            own = new["g"] == int(label)
            alone, found = models[label].predict(new.filter(own), interval=interval), together.filter(own)
            assert found.select("prediction", "note").equals(alone.select("prediction", "note"))
            np.testing.assert_allclose(
                found.drop("note").to_numpy(), alone.drop("note").to_numpy(), rtol=1e-9
            )
    assert together["note"][0] == "unseen group of g: 99"
    assert together["note"].str.contains("outside the training range").any()


def test_predictions_agree_with_numpy_and_build_hardly_a_model():
    rows = table(30 * GROUPS, 0)
    models = od.fit(rows, "y ~ x", by="g")
    predicted = models.predict(rows)["prediction"]
    assert sum(model is not None for model in models._models.values()) == 1
    for group in range(GROUPS):
        own = rows.filter(g=group)
        expected = np.polyval(np.polyfit(own["x"], own["y"], 1), own["x"].to_numpy())
        np.testing.assert_allclose(predicted.filter(rows["g"] == group), expected, atol=1e-12)
