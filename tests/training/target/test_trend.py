"""A table with a date: the error on its latest rows, and the trend past them."""

import duckdb
import numpy as np
import pandas as pd
import pytest

import ordinate as od

pytestmark = pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")


def daily(y):
    return pd.DataFrame({"day": pd.date_range("2022-01-01", periods=len(y)), "y": y})


def noise(n, seed=0):
    return np.random.default_rng(seed).normal(size=n)


def predicted(model, rows):
    return model.predict(rows)["prediction"].to_numpy()


RISING = daily(100 + 0.5 * np.arange(455) + 3 * noise(455))


@pytest.fixture(scope="module")
def rising():
    return od.fit(RISING[:365].sample(frac=1, random_state=0), target="y")


def test_a_trend_carries_on(rising):
    later = RISING[365:]
    found = rising.predict(later, interval="prediction")
    assert rising.score(later).rmse < 5
    assert later.y.between(found.lower, found.upper).mean() > 0.85


def test_the_summary_says_which_rows_were_held_out(rising):
    assert "the latest 91 rows, with day after 2022-10-01" in " ".join(str(rising).split())
    assert rising.details["held_out_latest_span"] == 91


def test_the_stated_error_and_the_intervals_of_a_random_walk_are_those_of_later_dates():
    ratios, covered, growth = [], [], []
    for seed in range(12):
        data = daily(np.cumsum(noise(400, seed)))
        model, y = od.fit(data[:320], target="y"), data.y[320:].to_numpy()
        lower, upper = model.predict(data[320:], interval="prediction")[["lower", "upper"]].to_numpy().T
        ratios.append(model.score(data[320:]).rmse / model.details["held_out_rmse"])
        covered.append((lower <= y) & (y <= upper))
        growth.append((upper - lower)[-1] / (upper - lower)[0])
    assert 0.55 < np.median(ratios) < 1.7
    assert np.mean(covered) > 0.85
    assert min(growth) > 1.5


def test_intervals_allow_for_shops_that_drift_apart():
    """Their average has no trend, so only the trial on the latest rows can tell."""
    slopes, days = np.linspace(-0.3, 0.3, 6), np.arange(150)
    shops = [daily(b * days + noise(150, k)).assign(shop=f"s{k}") for k, b in enumerate(slopes)]
    data = pd.concat(shops).sort_values("day", ignore_index=True)
    model = od.fit(data[:720], target="y")
    found = model.predict(data[720:], interval="prediction")
    assert data.y[720:].between(found.lower, found.upper).mean() > 0.85
    assert (found.upper - found.lower).mean() > 2 * 1.96 * model.details["held_out_rmse"]


def test_a_level_that_has_settled_is_not_carried_on():
    data = daily(np.minimum(np.arange(400), 100) + noise(400))
    assert od.fit(data[:320], target="y").score(data[320:]).rmse < 2


def test_whole_numbers_that_are_named_as_the_time_have_a_trend():
    sales = RISING.assign(day=np.arange(455) // 3)
    model = od.fit(sales[:360], target="y", time="day")
    assert model.details["held_out_latest_span"] == 30
    assert model.score(sales[360:]).rmse < 5


def test_a_mistyped_year_is_named(rising):
    rows = RISING[365:400].replace({pd.Timestamp("2023-01-20"): pd.Timestamp("2032-01-20")})
    for model in od.fit(rows, target="y"), od.update(rising, rows):
        assert any("2032-01-20, long after" in note for note in model.notes)
    assert not any("long after" in note for note in od.update(rising, RISING[365:]).notes)


def test_a_birth_date_is_not_the_time_of_a_row():
    model = od.fit(RISING[:100].rename(columns={"day": "DateOfBirth"}), target="y")
    assert "held_out_rmse" in model.details and "held_out_latest_span" not in model.details


@pytest.mark.parametrize("options", [{}, {"family": "poisson"}, {"by": "shop"}, {"weights": "w"}])
def test_the_file_and_the_sql_carry_the_trend_on_too(options, tmp_path):
    data = RISING[::3].assign(shop=np.resize(["a", "b"], 152), w=np.resize([1.0, 2.0, 3.0], 152))
    model = od.fit(data[:120], target="y", **options)
    new = data[-5:].assign(day=pd.to_datetime(["2020", "2022-06", "2023-03", "2024", "2200"], format="mixed"))
    model.save(tmp_path / "m.json")
    found = model.predict(new, interval="prediction")
    assert od.load(tmp_path / "m.json").predict(new, interval="prediction").equals(found)
    assert found["prediction"].iloc[3] > 1.3 * data.y[:120].max()
    in_sql = duckdb.sql(model.to_sql("new")).df()["prediction"]
    assert in_sql.to_numpy() == pytest.approx(found["prediction"].to_numpy(), rel=1e-9)


def test_updates_follow_a_turn_in_the_trend():
    truth = 0.5 * np.minimum(np.arange(400), 500 - np.arange(400)) - 20
    data = daily(truth + noise(400))
    model = first = od.fit(data[:240], target="y")
    for start in range(240, 400, 20):
        model = od.update(model, data[start : start + 20])
    assert np.abs(predicted(model, data[-40:]) - truth[-40:]).max() < 1.5
    merged = od.merge(first, od.fit(data[240:], target="y", like=first))
    assert predicted(merged, data) == pytest.approx(predicted(model, data), abs=0.5)
