"""The ratio of totals, the scores of the distribution and those of a yes or no, overall and by group."""

import datetime as dt
import json
import math

import numpy as np
import polars as pl
import pytest
from helpers import run
from scipy import integrate, stats

import ordinate as od
from ordinate import limits
from ordinate.fitted.distributions.student import StudentT
from ordinate.prediction.roc import RocSums
from ordinate.prediction.score_sums import ErrorSums, ScoredRows

FURTHER = ("total_ratio", "log_loss", "crps", "coverage")


def table(n, seed=0):
    rng = np.random.default_rng(seed)
    x, w = rng.uniform(0, 3, n), rng.integers(1, 5, n)
    columns = {
        "x": x,
        "w": w,
        "y": 10 + x + rng.normal(size=n) / np.sqrt(w),
        "spent": np.exp(x + 1.4 * rng.normal(size=n)),
        "left": (rng.random(n) < x / 3).astype(int),
        "shop": rng.choice([2, 10, 1], n),
        "day": [dt.date(2023, 1, 1) + dt.timedelta(int(days)) for days in rng.integers(0, 730, n)],
    }
    return pl.DataFrame(columns)


def crps_by_quadrature(cdf, y, low=-np.inf, high=np.inf):
    below, above = (lambda z: cdf(z) ** 2), (lambda z: (1 - cdf(z)) ** 2)
    return integrate.quad(below, low, y)[0] + integrate.quad(above, y, high)[0]


def figures(score, names=FURTHER):
    return [getattr(score, name) for name in names]


@pytest.mark.parametrize("df", [1, 1.5, 4, 1000, 1e7])
def test_the_crps_of_students_t_is_its_integral(df):
    y, t = np.array([-30.0, 1.0, 2.5]), stats.t(df, 1, 2)
    expected = [crps_by_quadrature(t.cdf, value) for value in y]
    assert StudentT(np.ones(3), np.full(3, 2.0), df).crps(y) == pytest.approx(expected, rel=1e-6)


def test_the_scores_under_precision_weights_match_statsmodels():
    import statsmodels.api as sm

    train, new = table(12), table(25, 1)
    x, new_x = (sm.add_constant(rows["x"].to_numpy()) for rows in (train, new))
    peer = sm.WLS(train["y"].to_numpy(), x, train["w"].to_numpy()).fit()
    at, y = peer.get_prediction(new_x, weights=new["w"].to_numpy()), new["y"].to_numpy()
    each = [stats.t(10, *row) for row in zip(at.predicted_mean, at.se_obs)]
    low, high = at.conf_int(obs=True, alpha=0.4).T
    expected = [
        at.predicted_mean.sum() / y.sum(),
        -np.mean([t.logpdf(value) for t, value in zip(each, y)]),
        np.mean([crps_by_quadrature(t.cdf, value) for t, value in zip(each, y)]),
        np.mean((low <= y) & (y <= high)),
    ]
    score = od.fit(train, "y ~ x", weights="w").score(new, level=0.6)
    assert figures(score) == pytest.approx(expected) and 0.2 < score.coverage < 0.9
    assert "Within 60% interval" in str(score) and "AUC" not in str(score) and math.isnan(score.auc)


def test_a_logged_response_is_scored_on_both_scales():
    model, new = od.fit(table(400), "log10(spent) ~ x"), table(8, 1)
    score, found, y = model.score(new), model.distribution(new), new["spent"].to_numpy()
    each = [stats.t(found.df, *row) for row in zip(found.mean, found.scale)]
    log_loss = -np.mean([t.logpdf(np.log10(value)) for t, value in zip(each, y)])
    assert score.log_loss == pytest.approx(log_loss)
    assert score.original.log_loss == pytest.approx(log_loss + np.log(y * np.log(10)).mean())
    crps = [
        integrate.quad(lambda z, t=t, at=at: (t.cdf(z) - (z > at)) ** 2 * 10**z, -5, 6, points=[at])[0]
        for t, at in zip(each, np.log10(y))
    ]
    assert score.original.crps == pytest.approx(np.mean(crps) * np.log(10), rel=2e-3)  # a grid of 32
    assert score.total_ratio == score.original.total_ratio == pytest.approx((10**found.mean).sum() / y.sum())


def test_a_total_that_is_far_off_gets_a_note_and_chance_gets_none():
    def notes(model, rows):
        return [note for note in model.score(rows).notes if "actual total" in note]

    rows = table(3000)
    (note,) = notes(od.fit(rows, "log(spent) ~ x"), rows)
    assert "median" in note and "fit spent itself with family='gamma'" in note
    sound = od.fit(table(20_000), "spent ~ exp(x)")
    samples = [table(60, seed) for seed in range(1, 41)]
    assert sum(abs(sound.score(rows).total_ratio - 1) > 0.1 for rows in samples) > 20
    assert sum(bool(notes(sound, rows)) for rows in samples) <= 3
    assert "rows that are like them" in notes(sound, rows.with_columns(pl.col("spent") * 3))[0]


def test_a_few_skewed_rows_seldom_raise_a_false_alarm_about_their_total():
    """Their own standard error alone would raise one in a twelfth of these tables."""
    rng, ones = np.random.default_rng(0), np.ones(15)
    tables = np.exp(1.4 * rng.normal(size=(500, 15)) - 0.98)
    rows = (ScoredRows(y, ones, ones, ones, ones, ones, None, None, False) for y in tables)
    assert np.mean([ErrorSums.of(each).misses_total for each in rows]) < 0.02


def test_brier_and_auc_match_scikit_learn_with_ties_and_counts():
    from sklearn.metrics import mean_squared_error, roc_auc_score

    rows = table(500).with_columns(pl.col("x").round(0))
    model = od.fit(rows, "left ~ x", frequency_weights="w")
    score, guess = model.score(rows), model.predict(rows)["prediction"]
    assert score.auc == pytest.approx(roc_auc_score(rows["left"], guess, sample_weight=rows["w"]))
    assert score.brier == pytest.approx(mean_squared_error(rows["left"], guess, sample_weight=rows["w"]))
    written_out = rows.select(pl.all().repeat_by("w").explode(empty_as_null=False)).with_columns(w=1)
    assert figures(score) == pytest.approx(figures(model.score(written_out)))
    assert math.isnan(model.score(rows.filter(left=1)).auc)


def test_rankings_add_in_any_order_and_in_bounded_memory(monkeypatch):
    from sklearn.metrics import roc_auc_score

    rng = np.random.default_rng(0)
    guess = rng.uniform(-0.2, 1, 9000)
    y = (rng.random(9000) < guess).astype(float)

    def parts():
        return [RocSums.of(guess[at], y[at], 1 - y[at]) for at in np.split(np.arange(9000), [50, 4000])]

    a, b, c = parts()
    assert (a + b + c).metrics()["auc"] == pytest.approx(roc_auc_score(y, guess), rel=1e-12)
    monkeypatch.setattr(limits, "RANKED_VALUES", 1000)
    a, b, c = parts()
    assert len((a + b + c).keys) <= 1000 and np.array_equal((a + b + c).yes, (c + (b + a)).yes)
    assert (a + b + c).metrics()["auc"] == pytest.approx(roc_auc_score(y, guess), abs=1e-4)


@pytest.mark.parametrize("loss", [od.Huber(), od.Quantile(0.5)])
def test_a_model_without_a_distribution_has_no_scores_of_one(loss):
    score = od.fit(table(50), "y ~ x", loss=loss).score(table(50, 1))
    assert [score.to_dict()[name] is None for name in FURTHER] == [False, True, True, True]
    assert "CRPS" not in str(score)


def test_each_group_is_scored_as_if_alone_and_in_level_order():
    rows = table(300).with_columns(shop=pl.when(pl.int_range(300) >= 5).then("shop"))
    model = od.fit(table(100, 1), "y ~ x")
    score = model.score(rows, by="shop")
    assert score.groups["shop"].to_list() == ["1", "2", "10", None]
    assert figures(score) == pytest.approx(figures(model.score(rows)))
    names = ("n", "rmse", "bias", *FURTHER)
    assert score.groups.select(names).row(2) == pytest.approx(
        figures(model.score(rows.filter(shop=10)), names)
    )
    periods = model.score(rows, by=["year(day)", "month(day)"]).groups
    expected = rows.group_by(y=pl.col("day").dt.year(), m=pl.col("day").dt.month()).len().sort("y", "m")
    assert periods.select(pl.nth(0, 1, 2).cast(int)).rows() == expected.rows()
    sizes = rows.with_columns(size=pl.Series(["small", "large"] * 150, dtype=pl.Enum(["small", "large"])))
    assert model.score(sizes, by="size").groups["size"].to_list() == ["small", "large"]
    with pytest.raises(od.OrdinateError, match="Did you mean 'shop'"):
        model.score(rows, by="shops")
    with pytest.raises(od.OrdinateError, match="needs a date"):
        model.score(rows, by="month(x)")


def test_the_command_scores_a_file_of_several_models(tmp_path):
    rows, data, saved = table(200), tmp_path / "rows.csv", tmp_path / "m.json"
    rows.write_csv(data)
    models = od.fit(rows, "y ~ x", by="shop")
    models.save(saved)
    found = run("score", saved, data, "--by", "shop", "--level", "0.5", "--json").json()
    alone = models["10"].score(rows.filter(shop=10), level=0.5)
    assert found["n"] == 200 and [found["groups"][2][name] for name in FURTHER] == pytest.approx(
        figures(alone)
    )
    printed = run("score", saved, data, "--by", "month(day)").out
    assert "month(day)" in printed and max(map(len, printed.splitlines())) <= 80
    od.fit(rows, "y, left ~ x").save(saved)
    found = run("score", saved, data, "--json").json()["scores"]
    assert [each.pop("response") for each in found] == ["y", "left"]
    expected = json.loads(json.dumps(od.fit(rows, "left ~ x").score(rows).to_dict()))
    assert [found[1][name] for name in ("auc", *FURTHER)] == pytest.approx(
        [expected[n] for n in ("auc", *FURTHER)]
    )
