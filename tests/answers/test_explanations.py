"""`explain`, `importance`, the folded summary, and what a score admits."""

import io
import re

import numpy as np
import polars as pl
import pytest
from helpers import AMES, ROOT, run
from panels import dummies, panel, reloaded, ridge

import ordinate as od

pytestmark = pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")
DATA = panel().with_columns(t=1.7e9 + pl.col("c") * 1e3, gappy=pl.when(pl.col("fold") > 0).then("b"))
FORMULA = "log(y) ~ poly(c, 2) + a * region + I(b^2)"
KINDS = {
    "plain": {},
    "weighted": {"weights": "w", "se": "HC3"},
    "repeated": {"frequency_weights": "count"},
    "ridge": {"penalty": od.Ridge()},
    "lasso": {"penalty": od.Lasso(0.05)},
    "bayes": {"penalty": od.Bayes()},
    "bounded": {"bounds": "positive"},
    "gd": {"solver": "gd"},
    "sgd": {"solver": "sgd"},
    "least norm": {"formula": "y ~ a + I(2 * a) + c", "penalty": od.MinNorm()},
    "aliased": {"formula": "y ~ a + I(2 * a) + c"},
    "absorbed": {"formula": "y ~ a + smooth(c) | shop", "weights": "w", "cluster": "firm"},
    "no intercept": {"formula": "y ~ 0 + region + a"},
    "far from zero": {"formula": "y ~ t + a"},
    "auto": {"formula": "y ~ a + c + gappy + shop", "auto": True},
    "mean": {"formula": "y ~ 1"},
}


def parts_of(table):
    return table.drop("prediction", "prediction_original", "note", strict=False)


@pytest.mark.parametrize("slim", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_contributions_add_up_and_their_spread_is_the_importance(kind, slim, tmp_path):
    options = {"formula": FORMULA} | KINDS[kind]
    od.fit(DATA, **options).save(tmp_path / "m.json", slim=slim)
    model = od.load(tmp_path / "m.json")
    table, predicted = model.explain(od.Source(DATA, chunk_rows=70)), model.predict(DATA)
    assert table.select(predicted.columns).equals(predicted) and table.columns[0] == "baseline"
    assert parts_of(table).sum_horizontal().to_numpy() == pytest.approx(
        predicted["prediction"].to_numpy(), abs=1e-10, rel=0
    )
    column = options.get("weights") or options.get("frequency_weights")
    weights = DATA[column].to_numpy() if column else np.ones(300)
    assert table["baseline"][0] == pytest.approx(np.average(predicted["prediction"], weights=weights))
    importance = model.importance()
    assert sorted(importance["term"]) == sorted(parts_of(table).columns[1:])
    assert importance["importance"].is_sorted(descending=True)
    for term, value in importance.iter_rows():
        assert value == pytest.approx(
            np.sqrt(np.average(table[term].to_numpy() ** 2, weights=weights)), abs=1e-9
        )


def test_a_contribution_is_the_coefficient_times_the_distance_from_the_mean():
    x, y = DATA.select("a", "b").to_numpy(), DATA["y"].to_numpy()
    theta = np.linalg.lstsq(np.column_stack([np.ones(300), x]), y)[0][1:]
    table = od.fit_arrays(x, y).explain(x)
    assert table.select("x1", "x2").to_numpy() == pytest.approx((x - x.mean(axis=0)) * theta)
    assert table["baseline"][0] == pytest.approx(y.mean())


@pytest.mark.parametrize("weights", [None, "w"])
def test_without_moments_a_term_of_several_columns_still_has_its_importance(weights, tmp_path):
    data = pl.concat([DATA] * 2).with_columns(id=pl.int_range(600))
    formula = "y ~ poly(c, 2, raw=TRUE) + C(id) + a:C(id) + b:C(id) + ns(a, 4):C(id)"
    model = od.fit(data, formula, weights=weights, penalty=od.Ridge(1), solver=od.SGD(epochs=2))
    assert model._fit.moments is None and len(model.estimates) > 4000
    table, shares = model.explain(data), data[weights].to_numpy() if weights else None
    for term, value in reloaded(model, tmp_path).importance().iter_rows():
        assert value == pytest.approx(np.sqrt(np.cov(table[term].to_numpy(), aweights=shares, ddof=0)))


def test_a_design_too_wide_for_moments():
    rng = np.random.default_rng(0)
    data = pl.DataFrame(
        {"y": rng.normal(size=400), "x": rng.normal(size=400), "g": rng.integers(0, 600, 400)}
    )
    model = od.fit(data, "y ~ x + C(g)", solver=od.SGD(epochs=3), penalty=od.Ridge(1))
    table = model.explain(data)
    assert dict(model.importance().iter_rows()) == pytest.approx(
        {name: table[name].std(ddof=0) for name in ("x", "C(g)")}
    )


def test_groups_responses_offsets_and_odd_rows():
    new = DATA.head(4).with_columns(
        shop=pl.Series(["s1", "new", "s2", "s3"]), a=pl.Series([60.0, 60, None, 1e3])
    )
    for model in (
        od.fit(DATA, "y ~ a + offset(c) | shop", by="region"),
        od.fit(DATA.rename({"b": "baseline"}), "y ~ a + baseline + shop", penalty=od.Ridge(1)),
    ):
        rows = new.rename({"b": "baseline"})
        table = model.explain(rows)
        assert table["note"].equals(model.predict(rows)["note"]) and table["baseline"][2] is None
        total = parts_of(table).sum_horizontal(ignore_nulls=False)
        assert total.to_list() == pytest.approx(table["prediction"].to_list(), abs=1e-10)
    both = od.fit(DATA, "y, b ~ a").explain(DATA)
    assert (both["baseline_b"] + both["a_b"]).to_list() == pytest.approx(both["prediction_b"].to_list())


@pytest.mark.parametrize("name", ["slim", "sgd"])
def test_a_released_file_without_means_says_why(name):
    model = od.load(ROOT / "tests" / "model_files" / "v1" / f"{name}.model.json")
    for ask in (model.importance, lambda: model.explain(AMES)):
        with pytest.raises(od.OptionError, match=r"means of the training columns.*Fit the model again"):
            ask()
    assert "Intercept" in str(model)


def test_the_command_streams_explanations(tmp_path):
    od.fit(DATA, FORMULA).save(tmp_path / "m.json")
    words = "predict", tmp_path / "m.json", "-", "--explain", "--keep", "firm", "--chunk-rows", "50"
    table = pl.read_csv(io.StringIO(run(*words, stdin=DATA.write_csv()).out))
    assert table.columns == [
        "firm",
        "baseline",
        "poly(c, 2)",
        "a",
        "region",
        "I(b^2)",
        "a:region",
        "prediction",
        "prediction_original",
        "note",
    ]
    assert run(*words, "--interval", "prediction", stdin=DATA.write_csv()).code == 2
    assert re.search(r"\na +[\d.]+ +[\d.]+%", run("show", tmp_path / "m.json", "--importance").out)


def test_a_smooth_and_a_large_category_are_one_line_each(tmp_path):
    model = reloaded(
        od.fit(DATA, "y ~ a + smooth(c) + shop + region", penalty=od.Ridge(2, standardize=False)), tmp_path
    )
    text = str(model)
    assert "smooth(c)[" not in text and "shop[" not in text and len(model.coefficients) == 25
    shown = {
        name: float(re.search(rf"\n{re.escape(name)} +\d+ +([\d.]+)", text)[1])
        for name in ("shop", "smooth(c)")
    }
    shares = 1 - 2 * (model.coefficients["std_error"].to_numpy() / model.sigma) ** 2
    assert shown == pytest.approx({"smooth(c)": shares[2:10].sum(), "shop": shares[10:22].sum()}, rel=5e-3)
    assert shares[1:].sum() + 1 == pytest.approx(model.df_model)


def test_a_penalised_category_prints_as_differences_from_its_mean():
    x, y = np.column_stack([np.ones(300), dummies(DATA["region"])]), DATA["y"].to_numpy()
    model = od.fit(DATA, "y ~ region", penalty=od.Ridge(0.01))
    contrast = np.array([0, 2, -1, -1]) / 3
    error = model.sigma * np.sqrt(contrast @ ridge(x, y, np.ones(300), [0, 0.01, 0.01, 0.01])[1] @ contrast)
    printed = float(re.search(r"region\[east\] +\S+ +(\S+)", str(model))[1])
    assert printed == pytest.approx(error, rel=1e-3) and model.std_errors["region[east]"] > 20 * printed


def test_a_score_states_its_bias_and_its_doubts():
    model = od.fit(DATA, "y ~ a")
    assert model.score(DATA).notes == () and model.score(DATA).bias == pytest.approx(0, abs=1e-9)
    low = model.score(od.Source(DATA.with_columns(pl.col("y") + 30), chunk_rows=7))
    assert low.to_dict()["bias"] == pytest.approx(-30) and "30 too low" in low.notes[0] and "Bias" in str(low)
    assert "lie outside the training range" in " ".join(
        model.score(DATA.with_columns(pl.col("a") + 30)).notes
    )
    assert "does no better than always predicting" in " ".join(
        od.evaluate(DATA, "w ~ a + b + shop", folds=5).notes
    )
