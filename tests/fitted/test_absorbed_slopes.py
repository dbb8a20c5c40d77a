"""Absorbed slopes give what a column for each level's intercept and slope would."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from helpers import errors, estimates, exact_fit

import ordinate as od
from ordinate import limits

pytestmark = pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")

DUMMIES = {
    "state[year]": "state + state:year",
    "state[year] + year": "state + state:year + C(year)",  # a trend can move from the slopes to the years
    "state[year, z] + firm": "state + state:year + state:z + firm",
    "state[year] + firm[year]": "state + state:year + firm + firm:year",
    "firm[poly(z, 2)] + state:year": "firm + firm:poly(z, 2) + state:C(year)",
}


def panel():
    """The first six rows are of levels with one row, with three rows of one year, and with two rows."""
    rng, n = np.random.default_rng(0), 240
    state = np.append(["one", "flat", "flat", "flat", "two", "two"], rng.choice(list("abcdefgh"), n - 6))
    year = np.append([1993, 1995, 1995, 1995, 1991, 1998], rng.integers(1990, 2000, n - 6))
    trend = np.cos(np.unique(state, return_inverse=True)[1]) * (year - 1995) / 5
    z, near, noise = rng.normal(size=(3, n))
    x = trend + near + rng.normal(size=n)
    columns = {
        "state": state,
        "year": year,
        "firm": rng.choice(list("pqrst"), n),
        "x": x,
        "z": z,
        "near": near,
    }
    measures = {
        "y": x + trend + noise * (1 + np.abs(z)),
        "count": rng.poisson(np.exp(1.5 + x / 4 + trend / 2)),
    }
    return pl.DataFrame(columns | measures | {"w": rng.uniform(0.5, 3, n), "times": rng.integers(1, 4, n)})


DATA = panel()
FULL = DATA[6:]


def both(data, absorbed, response="y", **options):
    ours = od.fit(od.Source(data, chunk_rows=100), f"{response} ~ x | {absorbed}", **options)
    return ours, od.fit(data, f"{response} ~ {DUMMIES[absorbed]} + x", **options)


def assert_same(ours, theirs, columns=("estimate", "std_error"), rtol=1e-9):
    np.testing.assert_allclose(ours.select(columns), theirs.select(columns), rtol=rtol, equal_nan=False)


@pytest.mark.parametrize("absorbed", DUMMIES)
def test_equals_the_fit_with_dummies(absorbed, tmp_path):
    model, full = both(DATA, absorbed, weights="w")
    model.save(tmp_path / "m.json")
    model = od.load(tmp_path / "m.json")
    for name in ("rank", "df_resid", "sigma", "log_lik", "aic", "r_squared"):
        assert getattr(model, name) == pytest.approx(getattr(full, name), rel=1e-13)
    assert model.estimates["x"] == pytest.approx(full.estimates["x"], rel=1e-13)
    assert model.std_errors["x"] == pytest.approx(full.std_errors["x"], rel=1e-13)
    alone = od.fit(DATA, f"y ~ {DUMMIES[absorbed]}", weights="w")
    within = 1 - (1 - full.r_squared) / (1 - alone.r_squared)
    assert model.details["within_r_squared"] == pytest.approx(within, rel=1e-12)
    assert_same(*(m.predict(DATA, interval="prediction") for m in (model, full)), ("prediction", "upper"))


@pytest.mark.parametrize("absorbed", ["state[year]", "state[year] + year", "state[year] + firm[year]"])
@pytest.mark.parametrize(
    "options",
    [
        {"se": "HC1", "frequency_weights": "times"},
        {"se": "HC3"},
        {"cluster": "times"},
        {"cluster": "state", "se": "HC2", "weights": "w"},
        {"cluster": "firm", "se": "HC3"},
    ],
)
def test_robust_errors(absorbed, options):
    ours, theirs = (m.coefficients.filter(term="x") for m in both(DATA, absorbed, **options))
    assert_same(ours, theirs, ("std_error", "p_value"))


def test_slopes_within_the_clusters_cost_no_degrees_of_freedom():
    plain = both(FULL, "state[year]", cluster="state", se="HC0")[1].std_errors["x"]
    model, n = od.fit(FULL, "y ~ x | state[year]", cluster="state"), len(FULL)
    assert model.std_errors["x"] == pytest.approx(plain * ((n - 1) / (n - 2)) ** 0.5, rel=1e-12)


def test_robust_intervals_cover_the_slopes(tmp_path):
    model, full = both(DATA, "state[year]", se="HC1")
    model.save(tmp_path / "m.json")
    ours = od.load(tmp_path / "m.json").predict(DATA, interval="confidence")
    kept = (DATA["state"] != "one") & (DATA["state"] != "two")
    assert_same(ours.filter(kept), full.predict(DATA.filter(kept), interval="confidence"), ("lower", "upper"))
    assert ours.filter(~kept)["lower"].is_null().all()


@pytest.mark.parametrize("absorbed", ["state[year] + year", "state[year] + firm[year]"])
def test_iteration_finds_the_ties_of_slopes(absorbed, monkeypatch):
    monkeypatch.setattr(limits, "DENSE_LEVELS", 1)
    model, full = both(DATA, absorbed)
    assert model.rank == full.rank
    assert model.std_errors["x"] == pytest.approx(full.std_errors["x"], rel=1e-11)
    assert model.predict(DATA)["note"].is_null().all()


def test_iteration_counts_the_ties_of_each_connected_set(monkeypatch):
    monkeypatch.setattr(limits, "DENSE_LEVELS", 1)
    rng, row = np.random.default_rng(2), np.arange(240)
    data = {"worker": row // 8, "firm": row // 24 * 2 + rng.integers(0, 2, 240), "t": 2000 + row % 8}
    each = [np.equal.outer(data[name], np.unique(data[name])) for name in ("worker", "firm")]
    rank = np.linalg.matrix_rank(np.hstack([*each, *(own * (row % 8)[:, None] for own in each)]))
    assert od.fit(data | {"y": rng.normal(size=240)}, "y ~ 1 | worker[t] + firm[t]").rank == rank


def test_times_a_minute_apart(kernel):
    """As days since 1970, they differ in their eighth digit."""
    rng, start = np.random.default_rng(1), datetime(2024, 5, 1)
    shop, minute, x = np.arange(36) % 3, rng.integers(0, 60, 36), rng.normal(size=36)
    y = x + (shop - 1) * minute + rng.normal(size=36)
    days = (start - datetime(1970, 1, 1)).days + minute / 1440
    theta, variances = exact_fit(np.column_stack([x, np.eye(3)[shop], np.eye(3)[shop] * days[:, None]]), y)
    data = {
        "shop": shop,
        "days": days,
        "x": x,
        "y": y,
        "when": [start + timedelta(minutes=int(m)) for m in minute],
    }
    model = od.fit(data, "y ~ x + I(days - 19800) | shop[days]")
    assert np.isnan(model.estimates["I(days - 19800)"])
    assert model.estimates["x"] == pytest.approx(float(theta[0]), rel=1e-14)
    assert model.std_errors["x"] == pytest.approx(float(variances[0]) ** 0.5, rel=1e-13)
    residuals = y - model.predict(data)["prediction"].to_numpy()
    assert np.abs(np.bincount(shop, residuals)).max() < 1e-12
    assert od.fit(data, "y ~ x | shop[when]").estimates["x"] == pytest.approx(float(theta[0]), rel=1e-7)


@pytest.mark.parametrize("absorbed", ["state[year]", "state[year, z] + firm"])
def test_a_row_that_needs_an_unfixed_slope_gets_no_prediction(absorbed, tmp_path):
    import duckdb

    model = od.fit(DATA, f"y ~ x | {absorbed}")
    model.save(tmp_path / "m.json", slim=True)
    assert any("flat" in note and "too few" in note for note in model.notes)
    rows = pl.concat([DATA[:12], DATA[[0, 1, 10]].with_columns(pl.col("year") - 1)])
    found = od.load(tmp_path / "m.json").predict(rows)
    assert found["prediction"].is_null().to_list() == [False] * 12 + [True, True, False]
    assert "too few or too alike" in found["note"][12]
    queried = duckdb.sql(model.to_sql("rows", dialect="duckdb")).pl()
    np.testing.assert_allclose(queried["prediction"], found["prediction"], atol=1e-10)


def test_effects():
    model, full = od.fit(DATA, "y ~ x | state[year]"), od.fit(FULL, "y ~ 0 + state + state:year + x")
    assert model.effects.filter(pl.col("effect").is_null())["level"].to_list() == [
        "flat",
        "flat",
        "one",
        "one",
    ]
    effects = od.fit(FULL, "y ~ x | state[year]").effects
    for level, term, effect in effects.iter_rows():
        name = f"state[{level}]" + ("" if term == "Intercept" else f":{term}")
        assert effect == pytest.approx(full.estimates[name], rel=1e-12)
    assert len(effects) == 16


@pytest.mark.parametrize("options", [{}, {"se": "HC2"}, {"response": "count", "family": "poisson"}])
def test_means_and_slopes(options):
    models = both(FULL, "state[year]", **options)
    for ask in (
        lambda m: m.means(FULL, "state", at={"year": [1991, 1999]}),
        lambda m: m.means(FULL, "x", at={"x": [0, 1]}),
        lambda m: m.slopes(FULL, "year"),
        lambda m: m.slopes(FULL, "year", by="state"),
        lambda m: m.slopes(FULL, "state", at={"year": [1991, 1999]}),
        lambda m: m.slopes(FULL, "x"),
    ):
        assert_same(*map(ask, models), rtol=1e-6)


def test_answers_beside_absorbed_years():
    models = both(FULL, "state[year] + year")
    assert_same(*(m.means(FULL, "state", at={"year": 1997}) for m in models))
    assert_same(*(m.means(FULL, "year") for m in models))
    assert_same(*(m.slopes(FULL, "year") for m in models))


def test_an_answer_that_needs_an_unfixed_slope_has_no_number():
    model = od.fit(DATA, "y ~ x | state[year]")
    with pytest.warns(od.OrdinateWarning, match="one is not estimable: it needs the slope"):
        found = model.slopes(DATA, "year", by="state")
    assert found.filter(pl.col("estimate").is_null())["state"].to_list() == ["flat", "one"]


def test_an_explanation_adds_up():
    model = od.fit(DATA, "y ~ x | state[year] + firm")
    parts = model.explain(DATA)
    total = parts.select("baseline", "x", "state[year]", "firm").sum_horizontal()
    np.testing.assert_allclose(total, parts["prediction"], atol=1e-10)
    assert parts["state[year]"].mean() == pytest.approx(0, abs=1e-10)
    assert model.importance().filter(term="state[year]")["importance"][0] == pytest.approx(
        parts["state[year]"].std(0)
    )


@pytest.mark.parametrize("absorbed", ["state[year]", "state[year] + firm[year]"])
def test_update_and_merge(absorbed, tmp_path):
    """The first rows leave most slopes unfixed, and the later ones fix them."""
    formula = f"y ~ x | {absorbed}"
    whole, first = od.fit(DATA, formula), od.fit(DATA[:16], formula)
    first.save(tmp_path / "m.json")
    for model in (
        od.update(od.load(tmp_path / "m.json"), DATA[16:]),
        od.merge(first, od.fit(DATA[16:], formula)),
    ):
        assert model.rank == whole.rank
        np.testing.assert_allclose(
            [estimates(model), errors(model)], [estimates(whole), errors(whole)], 1e-13
        )


def test_groups():
    models = od.fit(DATA, "y ~ x | state[year] + year", by="times")
    alone = od.fit(DATA.filter(times=2), f"y ~ {DUMMIES['state[year] + year']} + x")
    assert models["2"].std_errors["x"] == pytest.approx(alone.std_errors["x"], rel=1e-12)


def test_instruments():
    model = od.fit(DATA, "y ~ z | state[year] | x ~ near", se="HC1")
    full = od.fit(DATA, "y ~ state + state:year + z | x ~ near", se="HC1")
    assert model.std_errors["x"] == pytest.approx(full.std_errors["x"], rel=1e-10)
    assert model.details["first_stage_f"] == pytest.approx(full.details["first_stage_f"], rel=1e-10)


@pytest.mark.parametrize("options", [{"loss": od.Huber()}, {"loss": od.Quantile(0.5)}, {"noise": "z"}])
def test_other_likelihoods(options):
    model, full = both(FULL, "state[year]", **options)
    assert model.estimates["x"] == pytest.approx(full.estimates["x"], rel=1e-6)


def test_a_count_that_a_slope_would_fit_at_infinity_is_left_out():
    rows = DATA[:3].with_columns(
        state=pl.lit("rare"), year=pl.Series([1991, 1992, 1993]), count=pl.Series([0, 0, 4])
    )
    model, full = both(pl.concat([rows, FULL]), "state[year]", "count", family="poisson")
    assert model.n == full.n == len(FULL) + 1
    assert model.estimates["x"] == pytest.approx(full.estimates["x"], rel=1e-8)


def test_levels_and_slopes_that_separate_are_left_out_in_turn():
    """The level of one row shows at once, and that of two rows only as its slope runs off."""
    data = DATA.with_columns(
        event=pl.when(state="two").then(pl.col("year") > 1995).otherwise(pl.col("near") > 0)
    )
    data = data.filter(pl.col("state") != "flat")
    model = od.fit(data, "event ~ x | state[year]", family="binomial")
    full = od.fit(data[3:], "event ~ state + state:year + x", family="binomial")
    assert model.n == full.n == len(FULL)
    assert model.std_errors["x"] == pytest.approx(full.std_errors["x"], rel=1e-7)


@pytest.mark.parametrize(
    ("absorbed", "options", "advice"),
    [
        ("state[firm]", {}, "write state:firm after the bar"),
        ("state[smooth(z)]", {}, r"write ns\(x, df=3\)"),
        ("state[year]", {"penalty": od.Lasso()}, "Give its strength"),
        ("state[year]", {"monotone": {"year": "rising"}}, "may go either way"),
    ],
)
def test_refusals(absorbed, options, advice):
    with pytest.raises(od.OrdinateError, match=advice):
        od.fit(DATA, f"y ~ x | {absorbed}", **options)
