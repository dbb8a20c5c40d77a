"""Quantile regression against R's rq, a linear programme, and simulations."""

import json

import duckdb
import numpy as np
import polars as pl
import pytest
from helpers import ROOT, errors, estimates
from scipy import stats
from scipy.optimize import linprog

import ordinate as od
from ordinate.estimators.quantile import estimator
from ordinate.estimators.quantile.vertex import quantile_regression

pytestmark = pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")

PATH = ROOT / "tests" / "r" / "quantiles.csv"
DATA = pl.read_csv(PATH)
CASES = json.loads(PATH.with_suffix(".json").read_text())
HIGH = od.Quantile(0.9)


def pinball(residuals, q):
    return residuals * (q - (residuals < 0))


def noted(model, text):
    return any(text in note for note in model.notes)


@pytest.mark.parametrize("case", CASES, ids=lambda c: f"{c['formula']}, {c['q']}, {c['weighted']}")
def test_rq(case):
    model = od.fit(
        DATA, case["formula"], loss=od.Quantile(case["q"]), weights="w" if case["weighted"] else None
    )
    assert estimates(model) == pytest.approx(case["estimates"], rel=1e-8)
    assert model.details["pinball_loss"] == pytest.approx(case["loss"], rel=1e-10)
    assert model.converged and not noted(model, "not unique")


@pytest.mark.parametrize("seed", range(30))
def test_awkward_rows_reach_the_least_loss(seed):
    rng = np.random.default_rng(seed)
    n, p = rng.choice([1, 4, 30, 100]), rng.integers(1, 7)
    x = rng.normal(size=(n, p)) if seed % 2 else rng.integers(0, 2, (n, p)) * 1.0
    x[:, -1] = x[:, 0] if seed % 7 == 0 else 1
    y = [rng.standard_t(1, n), rng.integers(0, 3, n), x.sum(axis=1), np.zeros(n), x[:, 0].clip(0)][seed % 5]
    w, q = rng.choice([0, 1, 2, 1000], n), rng.choice([0.5, 0.1, 0.99], n if seed % 3 else 1)
    vertex = quantile_regression(x, y, w, q)
    least = -linprog(-y, A_eq=x.T, b_eq=np.zeros(p), bounds=np.column_stack([w * (q - 1), w * q])).fun
    assert vertex.converged
    assert w @ pinball(y - x @ vertex.theta, q) == pytest.approx(least, abs=1e-9, rel=1e-9)
    assert (x @ vertex.theta)[vertex.basis] == pytest.approx(y[vertex.basis], abs=1e-12)


@pytest.mark.parametrize("margin", [4, 1.5, 0.2])
@pytest.mark.parametrize("kind", ["uneven", "counts", "zeros"])
def test_bands_give_the_answer_of_all_the_rows(kind, margin, monkeypatch):
    """A narrow band must be repaired, and a very narrow one drawn again."""
    for name, value in {"_LEAST_ROWS": 300, "_ROOMY_CELLS": 1200, "_MARGIN": margin}.items():
        monkeypatch.setattr(estimator, name, value)
    rng, n = np.random.default_rng(1), 12_000
    x = np.column_stack([rng.normal(size=n), rng.random(n) < 0.4, np.arange(n) < 3])
    if kind == "counts":
        x = x.round()
    y = {
        "uneven": x[:, 0] + np.exp(x[:, 0]) * rng.standard_t(2, n),
        "counts": rng.poisson(2 + x[:, 1]) * 1.0,
        "zeros": (rng.normal(size=n) - 1 + x[:, 1]).clip(0),
    }[kind]
    w, ones = rng.uniform(0.2, 3, n), np.column_stack([np.ones(n), x])
    model = od.fit_arrays(x, y, weights=w, loss=od.Quantile(0.7))
    least = w @ pinball(y - ones @ quantile_regression(ones, y, w, 0.7).theta, 0.7)
    assert w @ pinball(y - ones @ estimates(model), 0.7) == pytest.approx(least, rel=1e-12)


@pytest.mark.parametrize(("q", "uneven"), [(0.5, True), (0.9, False), (0.9, True)])
def test_intervals_cover(q, uneven):
    rng, n, count = np.random.default_rng(2), 600, 100
    x = rng.uniform(0, 2, (n, 2))
    noise = rng.standard_t(2, (n, count)) - stats.t.ppf(q, 2)
    models = od.fit_arrays(x, noise * (0.3 + x[:, :1] if uneven else 1), loss=od.Quantile(q))
    table = pl.concat([model.coefficients for model in models.values()])
    assert 0.92 <= ((table["conf_low"] < 0) & (table["conf_high"] > 0)).mean() <= 0.99


def test_errors_approach_the_formula():
    rng, n = np.random.default_rng(3), 60_000
    x, w = rng.uniform(0, 2, n), rng.choice([1, 4], n)
    spread, ones = 1 + x, np.column_stack([np.ones(n), x])
    bread = np.linalg.inv((ones.T * w * stats.norm.pdf(stats.norm.ppf(0.75)) / spread) @ ones)
    expected = np.sqrt(np.diag(0.75 * 0.25 * bread @ (ones.T * w**2) @ ones @ bread))
    data = {"x": x, "w": w, "y": spread * rng.normal(size=n), "row": np.arange(n)}
    for options in ({}, {"se": "HC1"}, {"lags": 2}, {"cluster": "row"}):
        model = od.fit(data, "y ~ x", weights="w", loss=od.Quantile(0.75), **options)
        assert errors(model) == pytest.approx(expected, rel=0.08)


def test_clusters_undo_copies():
    rows = DATA.with_row_index()
    once = od.fit(pl.concat([rows] * 4), "y ~ x", loss=od.Quantile(), se="HC0")
    clustered = od.fit(pl.concat([rows] * 4), "y ~ x", loss=od.Quantile(), se="HC0", cluster="index")
    assert errors(clustered) == pytest.approx(2 * np.array(errors(once)) * (203 / 202) ** 0.5)


def test_frequency_weights_are_repeats():
    counted = DATA.with_columns(k=pl.col("firm") % 3 + 1)
    repeated = counted[np.repeat(np.arange(len(counted)), counted["k"]).tolist()]
    model, long = (
        od.fit(counted, "y ~ x", frequency_weights="k", loss=HIGH),
        od.fit(repeated, "y ~ x", loss=HIGH),
    )
    assert [*estimates(model), *errors(model)] == pytest.approx([*estimates(long), *errors(long)], rel=1e-10)


def test_groups_filters_and_responses():
    alone = od.fit(DATA.filter(g="b"), "y ~ x", loss=HIGH)
    for model in (
        od.fit(DATA, "y ~ x", by="g", loss=HIGH)["b"],
        od.fit(DATA, "z, y ~ x", where="g == 'b'", loss=HIGH)["y"],
    ):
        assert [*estimates(model), *errors(model)] == pytest.approx([*estimates(alone), *errors(alone)])


def test_scales_offsets_and_a_wild_row_change_nothing():
    whole = DATA.with_columns(pl.col("x").round())
    plain = od.fit(whole, "y ~ x + z", loss=HIGH)
    wild = pl.when(pl.col("y") == pl.col("y").max()).then(1e13).otherwise("y")
    moved = whole.with_columns(x=pl.col("x") + 1e11, z=pl.col("z") * 1e-100, y=wild)
    model = od.fit(moved, "y ~ x + z + I(2 * z)", loss=HIGH)
    assert np.array(estimates(model)[1:3]) * [1, 1e-100] == pytest.approx(estimates(plain)[1:], rel=1e-9)
    assert noted(model, "Aliased")


@pytest.mark.parametrize(
    ("y", "formula", "note"),
    [
        ([1, 2, 3, 4], "y ~ 1", "not unique"),
        ([2, 4, 6, 8], "y ~ x", "perfect"),
        ([3, 1], "y ~ x", "no more rows"),
        ([0] * 40 + [5], "y ~ x", "no standard errors"),
        ([1, 5, 2, 9, 4], "y ~ x", "too few"),
    ],
)
def test_notes(y, formula, note, tmp_path):
    od.fit({"y": y, "x": range(len(y))}, formula, loss=od.Quantile()).save(tmp_path / "model.json")
    assert note in str(od.load(tmp_path / "model.json"))


@pytest.mark.usefixtures("with_flags")
def test_absorbed_levels_get_coefficients(tmp_path):
    rng = np.random.default_rng(0)
    data = {"y": rng.normal(size=101), "x": rng.normal(size=101), "g": rng.integers(0, 4, 101)}
    model, dummies = (od.fit(data, f, loss=od.Quantile(0.37)) for f in ("y ~ x | g", "y ~ C(g) + x"))
    assert model.estimates == dummies.estimates and "absorbs nothing" in model.notes[0]
    model.save(tmp_path / "m.json")
    assert od.load(tmp_path / "m.json").predict(data).equals(dummies.predict(data))
    od.report(model, tmp_path / "r.html", data=data)
    assert "Pinball loss" in (tmp_path / "r.html").read_text()
    with pytest.raises(od.LimitError, match="--huber can"):
        od.fit({"y": np.arange(5000.0), "g": np.arange(5000)}, "y ~ 1 | g", loss=od.Quantile())


def test_a_saved_model_scores_and_predicts(tmp_path):
    model = od.fit(PATH, "y ~ x + g", loss=HIGH, conformal=True)
    model.save(tmp_path / "model.json")
    loaded = od.load(tmp_path / "model.json")
    assert str(loaded) == str(model) and "Powell" in str(model)
    new = DATA.with_columns(pl.col("y") + 0.5)
    predicted = loaded.predict(new, interval="confidence")["prediction"].to_numpy()
    residuals, score = new["y"].to_numpy() - predicted, loaded.score(new)
    assert score.pinball_loss == pytest.approx(pinball(residuals, 0.9).mean())
    assert score.to_dict()["share_below"] == pytest.approx((residuals < 0).mean())
    assert "Pinball loss" in str(score) and not noted(score, "biased")
    assert od.fit(DATA, "y ~ x").score(DATA).to_dict()["pinball_loss"] is None
    rows = new.to_arrow()  # noqa: F841 (DuckDB finds it by name)
    assert duckdb.sql(loaded.to_sql("rows")).fetchnumpy()["prediction"] == pytest.approx(predicted)


def test_evaluate_chooses_by_the_pinball_loss():
    """x moves only the spread, so RMSE would prefer to leave it out."""
    rng = np.random.default_rng(4)
    x = rng.uniform(0, 1, 1000)
    data = {"x": x, "y": x * rng.normal(size=1000)}
    result = od.evaluate(data, ["y ~ 0 + I(x - 0.5)", "y ~ x"], loss=HIGH)
    assert result.model.formula == "y ~ x" and "validation_pinball_loss" in result.candidates
    folded = od.evaluate(data, "y ~ x", loss=HIGH, folds=3)
    assert folded.cv.share_below == pytest.approx(0.9, abs=0.02)
    assert folded.cv.pinball_loss == pytest.approx(folded.folds["pinball_loss"].mean(), rel=1e-3)


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({}, "; use --se HAC for rows in time order"),
        ({"se": "HC1"}, "; in place of --se HC1, use --se HAC"),
        ({"se": "HAC"}, "; check that the lags or clusters"),
    ],
)
@pytest.mark.usefixtures("with_flags")
def test_advice_on_serial_correlation_goes_by_the_errors_that_the_fit_has(options, advice):
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    data = {"x": x, "y": x + np.convolve(rng.normal(size=304), np.ones(5), "valid")}
    findings = od.fit(data, "y ~ x", loss=od.Quantile(), **options).diagnose(data).findings
    assert [advice in finding for finding in findings if "Neighbouring" in finding] == [True]


@pytest.mark.parametrize(("loss", "is_advised"), [(None, True), (od.Quantile(), False), (od.Huber(), False)])
def test_cr2_is_advised_only_where_it_can_be_had(loss, is_advised):
    rng = np.random.default_rng(0)
    data = {"x": rng.normal(size=200), "y": rng.normal(size=200), "g": np.arange(200) % 8}
    (note,) = (note for note in od.fit(data, "y ~ x", loss=loss, cluster="g").notes if "8 clusters" in note)
    assert ("HC2" in note) == is_advised


def levels_with_errors(sizes, q, seed=0):
    g = np.repeat(list("abcdefghijklmnopqrst")[: len(sizes)], sizes)
    data = {"g": g, "y": np.random.default_rng(seed).normal(size=len(g))}
    model = od.fit(data, "y ~ g", loss=od.Quantile(q))
    return model, model.coefficients["std_error"].is_not_null().to_list()


def test_the_quantile_of_a_level_with_one_row_has_no_error():
    model, _ = levels_with_errors([205, 1], 0.5)
    assert model.coefficients["std_error"][1] is None and model.std_errors["Intercept"] > 0
    assert noted(model, "too few rows on one side of the quantile")


@pytest.mark.parametrize(
    ("sizes", "q", "expected"),
    [
        ([200, 4, 20], 0.5, [True, False, True]),
        ([400, 20, 100], 0.9, [True, False, True]),
        ([400, 20, 100], 0.1, [True, False, True]),
        ([3, 200, 200], 0.5, [False] * 3),
        ([5] * 20, 0.9, [False] * 20),
        ([100], 0.99, [False]),
        ([8, 8], 0.5, [True, True]),
    ],
)
def test_only_a_level_with_too_few_rows_on_one_side_has_no_error(sizes, q, expected):
    assert levels_with_errors(sizes, q)[1] == expected


def test_a_small_level_of_a_large_table_has_an_interval_that_covers():
    """The whole table's window holds about one of its rows, which is too few to measure their density."""
    rows = [
        levels_with_errors([3000, 10], 0.5, seed)[0].coefficients.row(1, named=True) for seed in range(40)
    ]
    assert np.mean([row["conf_low"] < 0 < row["conf_high"] for row in rows]) >= 0.9


def test_ties_take_the_errors_of_their_own_level_alone():
    y = np.random.default_rng(0).normal(size=1000)
    y[700:] = np.round(y[700:] * 2)
    model = od.fit({"g": ["a"] * 700 + ["b"] * 300, "y": y}, "y ~ g", loss=od.Quantile())
    assert model.coefficients["std_error"].is_null().to_list() == [False, True] and noted(model, "ties")
