"""Intervals, checks and notes that are easy to get silently wrong."""

import subprocess

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from fault_helpers import command, table

import ordinate as od

pytestmark = pytest.mark.filterwarnings("ignore")


def test_absorbed_robust_interval():
    """With the classical variance for the level's own effect, it would cover 81% of the time."""
    rng, shop = np.random.default_rng(0), np.array(["a", "b"])[np.arange(400) % 2]
    data = pd.DataFrame({"x": rng.normal(size=400), "shop": shop})
    data["y"] = data.x + rng.normal(size=400) * np.where(shop == "b", 3, 0.3)
    new = pd.DataFrame({"x": [0.0], "shop": ["b"]})
    right = smf.ols("y ~ x + shop", data).fit(cov_type="HC1", use_t=True).get_prediction(new).conf_int()[0]
    got = od.fit(data, "y ~ x | shop", se="HC1").predict(new, interval="confidence")
    assert [got.lower[0], got.upper[0]] == pytest.approx(right, rel=1e-8)


def test_two_way_clusters_never_give_an_interval_of_no_width():
    for seed in range(10):
        rng = np.random.default_rng(seed)
        data = pd.DataFrame(rng.normal(size=(300, 5)), columns=list("ypqrs"))
        data["a"], data["b"] = rng.integers(0, 10, (2, 300))
        got = od.fit(data, "y ~ p + q + r + s", cluster=["a", "b"]).predict(data, interval="confidence")
        assert not (got.upper - got.lower < 1e-6).any()


def test_a_level_that_a_group_never_had_is_unseen():
    data = pd.DataFrame({"g": list("AAAABBBB"), "c": list("bbccaabb"), "x": [1.0, 2] * 4})
    data["y"] = [10, 20.1, 9.9, 20, 10, 20.2, 10, 19.9]
    new, ridge = pd.DataFrame({"g": ["A"], "c": ["a"], "x": [2.0]}), od.Ridge(0.01)
    alone = od.fit(data[data.g == "A"], "y ~ x:c", penalty=ridge).predict(new)
    grouped = od.fit(data, "y ~ x:c", by="g", penalty=ridge).predict(new)
    assert grouped.prediction[0] == pytest.approx(alone.prediction[0])


def test_standardized_is_the_same_when_absorbing():
    data = table().assign(y=lambda t: t.y + 50 * (t.soil == "loam"))
    right = od.fit(data, "y ~ x + soil").estimates["x"] * data.x.std() / data.y.std()
    assert od.fit(data, "y ~ x | soil").standardized()["estimate"][0] == pytest.approx(right)


def test_unpredicted_rows_count_their_repeats():
    data = table().assign(count=3)
    score = od.fit(data[data.soil != "sand"], "y ~ x + soil", frequency_weights="count").score(data)
    assert (score.n, score.n_unpredicted) == (120, 60)


def test_a_wild_row_in_a_small_table_is_found():
    """Its studentised residual is in the hundreds."""
    x = np.arange(4.0, 15)
    y = 4 + 0.35 * x + np.tile([0.004, -0.004], 6)[:11] + 4.2 * (x == 13)
    data = {"x": x, "y": y}
    assert od.fit(data, "y ~ x").diagnose(data).findings


def test_right_weights_raise_few_alarms():
    alarms = 0
    for seed in range(100):
        rng = np.random.default_rng(seed)
        x, w = rng.normal(size=(2, 30)), rng.lognormal(size=30)
        data = {"a": x[0], "b": x[1], "w": w, "y": x.sum(0) + rng.normal(size=30) / np.sqrt(w)}
        alarms += bool(od.fit(data, "y ~ a + b", weights="w").diagnose(data).findings)
    assert alarms <= 10


def test_impute_is_not_offered_for_a_missing_response():
    data = table()
    data.loc[:20, "y"] = data.loc[30:32, "x"] = np.nan
    assert "would keep them" not in " ".join(od.fit(data, "y ~ x").notes)


def test_update_beyond_the_knots_still_warns():
    data = table(200).assign(x=np.linspace(0, 20, 200), y=lambda t: t.x + t.y / 20)
    model = od.update(od.fit(data[:100], "y ~ smooth(x)"), data[100:])
    got = model.predict(pd.DataFrame({"x": [12.0, 19]}))
    assert got.prediction[1] - got.prediction[0] > 3 or got.note.notna().all()


def test_updates_at_one_time_lose_no_rows(tmp_path):
    rows, model = tmp_path / "rows.csv", tmp_path / "m.json"
    table(1000).to_csv(rows, index=False)
    od.fit(rows, "y ~ x").save(model)
    runs = [
        subprocess.Popen(command("update", model, rows, "--save", model), stdout=subprocess.DEVNULL)
        for _ in range(4)
    ]
    done = sum(each.wait() == 0 for each in runs)
    assert od.load(model).n == 1000 * (1 + done)
