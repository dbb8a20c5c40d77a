"""With few rows, `--auto` must match least squares where the line is right, and bear a mistyped value."""

import duckdb
import numpy as np
import pandas as pd
import pytest

import ordinate as od

pytestmark = pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")


def straight(n, columns, noise, seed, margin=0.0):
    """Correlated columns within 10 to 20, or within that and a margin."""
    rng = np.random.default_rng(seed)
    shared, own = (rng.uniform(10 - margin, 20 + margin, (n, width)) for width in (1, columns))
    x = 0.7 * shared + 0.3 * own
    y = 50 + x @ [3, -2, 1, 0.3, 0][:columns] + rng.normal(0, noise, n)
    return pd.DataFrame(x, columns=list("abcde")[:columns]).assign(y=y)


def rmse(model, new):
    return np.sqrt(np.mean((model.predict(new)["prediction"] - new.y) ** 2))


def rmse_of_line(data, new):
    x, rows = (each.assign(y=1) for each in (data, new))
    return np.sqrt(np.mean((rows @ np.linalg.lstsq(x, data.y)[0] - new.y) ** 2))


@pytest.mark.parametrize(
    ("n", "columns", "noise"), [(15, 1, 0.05), (15, 3, 0.1), (30, 5, 0.1), (120, 3, 0.02)]
)
def test_it_matches_the_line_within_the_range_and_a_little_beyond(n, columns, noise):
    tables = [(straight(n, columns, noise, k), straight(300, columns, noise, 9 + k, 2)) for k in range(8)]
    ratios = [rmse(od.fit(data, "y ~ .", auto=True), new) / rmse_of_line(data, new) for data, new in tables]
    assert np.mean(ratios) < 1.1


def test_a_family_that_is_ahead_by_chance_is_not_taken():
    model = od.fit(straight(24, 2, 1.5, 5), target="y")  # the Poisson trial is 3% ahead
    assert "deviance" not in model.details
    assert any("No other form was clearly better" in note for note in model.notes)


@pytest.mark.parametrize("slip", [10, 1000, -1000])
def test_a_mistyped_training_value_does_not_flatten_the_line(slip):
    data, new = straight(60, 2, 0.3, 0), straight(300, 2, 0.3, 1)
    mistyped = data.assign(a=data.a * np.where(data.index == 0, slip, 1))
    assert rmse(od.fit(mistyped, "y ~ .", auto=True), new) < 1.5 * rmse_of_line(data, new)


@pytest.mark.parametrize(
    "options", [{}, {"weights": "w"}, {"by": "w"}, {"se": "HC1"}, {"monotone": {"a": "rising"}}], ids=str
)
def test_a_line_carries_on_and_then_stays_flat_everywhere(options, tmp_path):
    a = np.tile(np.linspace(10, 20, 12), 2)  # six knots, so the line runs from 1 to 29
    data = {"a": a, "w": np.repeat([1, 2], 12), "y": 3 * a + np.random.default_rng(0).normal(0, 1e-3, 24)}
    od.fit(data, "y ~ a", auto=True, **options).save(tmp_path / "m.json")
    model = od.load(tmp_path / "m.json")
    new = pd.DataFrame({"a": [-1e4, 0, 5, 15, 25, 28, 150, 15_000], "w": 1})
    found = model.predict(new)
    np.testing.assert_allclose(found["prediction"], 3 * new.a.clip(1, 29), atol=0.01)
    assert found["note"][7] == "a is outside the training range"
    with duckdb.connect() as database:
        database.register("new", new)
        in_sql = database.sql(model.to_sql("new")).pl()
    for same in in_sql, model.explain(new):
        np.testing.assert_allclose(same["prediction"], found["prediction"], rtol=1e-12)
    if "by" not in options:
        slopes = [model.slopes(new[k : k + 1], "a")["estimate"][0] for k in (0, 2, 4, 6)]
        assert slopes == pytest.approx([0, 3, 3, 0], abs=0.01)


def test_a_date_that_is_not_the_time_of_its_row_stays_flat():
    days = pd.date_range("2020-01-01", periods=24, freq="YS")
    model = od.fit({"born": days[:20], "y": np.arange(20) + np.arange(20) % 2 / 10}, "y ~ born", auto=True)
    assert model.predict({"born": days[19:]})["prediction"].n_unique() == 1
