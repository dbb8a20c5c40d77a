"""Gaps that only later rows have are imputed and flagged, as in the fit of all the rows."""

import datetime as dt

import numpy as np
import polars as pl
import pytest
from panels import reloaded

import ordinate as od

pytestmark = pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")


def table(gaps, seed):
    """Every part has the same medians, so that its fills are those of the whole."""
    rng, steps = np.random.default_rng(seed), np.repeat(np.arange(-2.0, 3), 12)
    a, b, days = (rng.permutation(steps) for _ in range(3))
    rows = pl.DataFrame(
        {
            "a": a,
            "b": b,
            "day": [dt.date(2020, 1, 5) + dt.timedelta(int(day)) for day in days],
            "paid": rng.random(60) < 0.85,
            "soil": rng.choice(["clay", "sand"], 60),
            "g": np.tile(["p", "q", "r"], 20),
            "w": rng.integers(1, 3, 60),
            "y": 5 * a - b + rng.normal(size=60),
            "v": b + rng.normal(size=60),
        }
    )
    return rows.with_columns(pl.when(pl.Series(rng.random(60) > 0.15)).then(column) for column in gaps)


def assert_same(model, whole):
    ours, theirs = model.coefficients, whole.coefficients
    assert ours["term"].equals(theirs["term"])
    for column in ("estimate", "std_error"):
        np.testing.assert_allclose(ours[column].to_numpy(), theirs[column].to_numpy(), rtol=1e-7)


CASES = [
    ("y ~ a * soil + b + day + paid", {}),
    ("y ~ a + b + day + paid + soil", {"by": "g"}),
    ("y, v ~ a + b + day + paid", {"frequency_weights": "w"}),
    ("y ~ a + b + day + paid | g", {"weights": "w"}),
    ("y ~ a + b + day + paid + (1 | g)", {}),
    ("y ~ missing(a) + a + b", {}),
]
GAPS = [["b"], ["a", "soil"], ["day", "paid", "b"]]


@pytest.mark.parametrize(("formula", "options"), CASES)
def test_update_like_and_merge_give_the_whole_fit(formula, options, tmp_path):
    parts, options = [table(gaps, seed) for seed, gaps in enumerate(GAPS)], {"missing": "impute", **options}
    whole, first = od.fit(pl.concat(parts), formula, **options), od.fit(parts[0], formula, **options)
    updated = od.update(reloaded(od.update(first, parts[1]), tmp_path), parts[2])
    assert_same(updated, whole)
    assert_same(od.fit(pl.concat(parts), formula, like=first, **options), whole)
    assert_same(od.merge(first, *(od.fit(part, formula, like=first, **options) for part in parts[1:])), whole)
    assert_same(od.merge(*(od.fit(part, formula, **options) for part in parts[::-1])), whole)


def test_update_treats_new_gaps_as_a_whole_fit_does():
    x, noise = (np.random.default_rng(seed).normal(size=600) for seed in (0, 1))
    data = pl.DataFrame({"x": np.where((np.arange(600) >= 100) & (x > 0.5), np.nan, x), "y": 5 * x + noise})
    updated = od.update(od.fit(data[:100], "y ~ x", missing="impute"), data[100:])
    assert updated.estimates["Intercept"] == pytest.approx(0, abs=0.3)
    assert any("new missing() term: x (" in note for note in updated.notes)


@pytest.mark.parametrize("options", [{"formula": "y ~ a + b", "auto": True}, {"target": "y"}])
def test_the_automatic_recipe_learns_what_a_new_gap_means(options):
    first, later = (table([], seed)["y", "a", "b"] for seed in (0, 1))
    updated = od.update(od.fit(first, **options), later.with_columns(pl.when(pl.col("a") < 2).then("a")))
    predicted = updated.predict({"a": [None, 0.0], "b": [0.0, 0.0]})["prediction"]
    assert predicted.to_list() == pytest.approx([10, 0], abs=0.7)


def test_gaps_in_rows_that_are_not_used_bring_no_term():
    first = od.fit(table([], 0), "y ~ a", missing="impute", where="b < 2")
    later = table([], 1).with_columns(
        pl.when(pl.col("b").abs() < 2).then("a"), pl.when(pl.col("b") > -2).then("y")
    )
    assert list(od.update(first, later).estimates) == ["Intercept", "a"]
    assert list(od.update(od.fit(table([], 0), "y ~ a"), table(["a"], 1)).estimates) == ["Intercept", "a"]


def test_arrays_with_gaps_are_not_dropped_from_a_model_that_imputes():
    first, later = od.fit(table([], 0), "y ~ a", missing="impute"), table(["a"], 1)
    with pytest.raises(od.DataError, match=r"gaps in a.*named columns"):
        od.update(first, (later[["a"]].to_numpy(), later["y"].to_numpy()))


@pytest.mark.usefixtures("with_flags")
def test_a_merge_takes_the_fill_of_the_part_that_had_gaps():
    clean, holed = table([], 0).with_columns(pl.col("a") + 7), table(["a"], 1)
    first, second = (od.fit(rows, "y ~ a + b", missing="impute") for rows in (clean, holed))
    assert_same(od.merge(first, second), od.fit(pl.concat([clean, holed]), "y ~ a + b", like=second))
    third = od.fit(holed.with_columns(pl.col("a") + 1), "y ~ a + b", missing="impute")
    with pytest.raises(od.OptionError, match=r"Models 2 and 3 .* different fills .* 'a'.*--like"):
        od.merge(first, second, third)
    with pytest.raises(od.OptionError, match="only one imputes"):
        od.merge(od.fit(clean, "y ~ a + b"), second)
