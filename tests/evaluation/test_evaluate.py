"""Honest evaluation: parts, leakage, scores, imputation, `auto` and conformal intervals."""

import json

import numpy as np
import polars as pl
import pytest
from helpers import AMES, estimates, run
from sklearn import linear_model, metrics

import ordinate as od
from ordinate.scan.scanner import Scanner

pytestmark = pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")


def table(count=200, seed=0):
    rng = np.random.default_rng(seed)
    x, z, g = rng.uniform(0, 6, count), rng.normal(size=count), rng.choice(list("abc"), count)
    y = np.exp(1 + np.sin(x) / 2 + z / 4 + (g == "b") / 3 + rng.normal(0, 0.1, count))
    index = np.arange(count)
    return pl.DataFrame(
        {"y": y, "x": x, "z": z, "g": g, "fold": index % 4, "shop": index % 17, "day": rng.permutation(count)}
    )


DATA = table()


def part_rows(result, data):
    """The rows that the model was trained on, as a mask."""
    from ordinate.tables.table import Table

    opened = Table(data, [])
    opened.select({"y": "any", "shop": "label", "day": "any"})
    return np.isin(
        np.arange(len(data)),
        np.concatenate([result._sample.chosen(batch)[0].rows for batch in opened.batches()]),
    )


def test_folds_match_scikit_learn():
    result = od.evaluate(DATA, "log(y) ~ x + z", fold_column="fold")
    x, y, fold = DATA.select("x", "z").to_numpy(), np.log(DATA["y"].to_numpy()), DATA["fold"].to_numpy()
    guess, mean = np.zeros((2, len(y)))
    for k in range(4):
        guess[fold == k] = (
            linear_model.LinearRegression().fit(x[fold != k], y[fold != k]).predict(x[fold == k])
        )
        mean[fold == k] = y[fold != k].mean()
    for score, actual, predicted in ((result.cv, y, guess), (result.cv.original, np.exp(y), np.exp(guess))):
        expected = [
            f(actual, predicted)
            for f in (metrics.root_mean_squared_error, metrics.mean_absolute_error, metrics.r2_score)
        ]
        assert [score.n, score.rmse, score.mae, score.r_squared] == pytest.approx([200, *expected], rel=1e-12)
    assert result.cv.baseline_rmse == pytest.approx(metrics.root_mean_squared_error(y, mean))
    assert result.folds["rmse"][2] == pytest.approx(
        metrics.root_mean_squared_error(y[fold == 2], guess[fold == 2])
    )
    assert result.cv.worst["row"].to_list() == (np.argsort(-np.abs(y - guess))[:10] + 1).tolist()
    assert result.model.estimates == pytest.approx(od.fit(DATA, "log(y) ~ x + z").estimates, rel=1e-14)


@pytest.mark.parametrize(
    ("formula", "penalty"), [("y ~ x + g", None), ("y ~ bs(x, df=4)", None), ("y ~ x + z", od.Ridge(5))]
)
def test_leave_one_out_equals_refits(formula, penalty):
    data = DATA.head(30)
    guesses = [
        od.fit(data.filter(np.arange(30) != i), formula, penalty=penalty).predict(data[i])["prediction"][0]
        for i in range(30)
    ]
    result = od.evaluate(data, formula, folds="loo", penalty=penalty)
    assert result.cv.rmse == pytest.approx(metrics.root_mean_squared_error(data["y"], guesses), rel=1e-11)


@pytest.mark.parametrize(
    "scheme",
    [{}, {"groups": "shop"}, {"time": "day"}, {"split": "70/30"}, {"folds": 5}, {"folds": 3, "time": "day"}],
)
def test_parts_cover_the_rows_once_whatever_the_chunking(scheme):
    whole, chunked = (
        od.evaluate(od.Source(DATA, chunk_rows=rows), "y ~ ns(x, df=3) + g", **scheme) for rows in (1000, 7)
    )
    scores = [
        {name: (score.n, pytest.approx(score.rmse)) for name, score in r._scores().items()}
        for r in (whole, chunked)
    ]
    assert scores[0] == {name: (score.n, score.rmse) for name, score in chunked._scores().items()}
    assert sum(n for n, _ in scores[0].values()) == (150 if len(scheme) == 2 else 200)


def test_groups_stay_whole_and_time_runs_forwards():
    trained = part_rows(od.evaluate(DATA, "y ~ x", groups="shop"), DATA)
    assert not set(DATA["shop"].filter(trained)) & set(DATA["shop"].filter(~trained))
    trained = part_rows(od.evaluate(DATA, "y ~ x", time="day"), DATA)
    assert sorted(DATA["day"].filter(trained)) == list(range(120))
    first, second = (part_rows(od.evaluate(DATA, "y ~ x", seed=seed), DATA) for seed in (0, 1))
    assert first.sum() == second.sum() == 120 and (first != second).any()


@pytest.mark.parametrize(
    "options",
    [
        {"auto": True, "conformal": True},
        {"penalty": od.Lasso(), "missing": "impute"},
        {"penalty": od.Bayes()},
        {"solver": "sgd"},
        {"se": "HC3"},
    ],
)
def test_scrambling_the_held_out_rows_leaves_the_model_bit_identical(options, tmp_path):
    data = DATA.with_columns(pl.col("z").replace(DATA["z"][::9].to_list(), None))
    formula = "log(y) ~ bs(x, df=5) + scale(z) + z:g + g + day"
    first = od.evaluate(od.Source(data, chunk_rows=64), formula, **options)
    trained, other = (
        pl.Series(part_rows(first, data)),
        table(seed=1).with_columns(pl.col("x", "y") * 9, g=pl.col("g") + "2"),
    )
    scrambled = pl.DataFrame([column.zip_with(trained, other[column.name]) for column in data])
    second = od.evaluate(od.Source(scrambled, chunk_rows=64), formula, **options)
    for name, result in (("first", first), ("second", second)):
        result.model.save(tmp_path / name)
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()
    assert (
        first.test.rmse != second.test.rmse
        and "training part" in json.loads((tmp_path / "first").read_text())["model"]["fits"][0]["trained_on"]
    )


def test_the_test_rows_have_no_say_in_the_choice():
    formulas, train, validation = ["y ~ z", "y ~ z + ns(x, df=4)"], table(seed=1), table(seed=2)
    misleading = validation.with_columns(y=od.fit(train, formulas[0]).predict(validation)["prediction"])
    result = od.evaluate(train, formulas, validation=validation, test=misleading)
    assert result.candidates["chosen"].to_list() == [False, True]
    assert result.test.rmse == result.model.score(misleading).rmse > result.validation.rmse
    with pytest.raises(od.OptionError, match="validation part"):
        od.evaluate(train, formulas, test=misleading)
    assert od.evaluate(DATA, formulas, folds=4).candidates["folds_chosen_in"].to_list() == [0, 4]


def test_a_formula_cannot_win_by_skipping_rows():
    data = DATA.with_columns(leak=pl.when(pl.col("fold") == 0).then(pl.col("y") + pl.col("z") / 100))
    result = od.evaluate(data, ["y ~ leak", "y ~ ns(x, df=4) + z + g"])
    assert result.candidates["chosen"].to_list() == [False, True] and result.candidates["unpredicted"][0] > 0


@pytest.mark.parametrize("options", [{}, {"penalty": od.Ridge()}, {"penalty": od.Lasso()}, {"auto": True}])
def test_more_folds_take_no_more_passes(options, monkeypatch):
    passes, each = [], Scanner.each
    monkeypatch.setattr(Scanner, "each", lambda self, job: passes.append(1) or each(self, job))
    counts = []
    for folds in (2, 9):
        od.evaluate(DATA, "y ~ x + z + g", folds=folds, **options)
        counts.append(len(passes))
        passes.clear()
    assert counts[0] == counts[1] <= (5 if options else 2)


def test_rows_that_cannot_be_predicted_are_counted_and_shown():
    data = DATA.with_columns(
        g=DATA["g"].scatter(7, "rare"), x=DATA["x"].scatter(9, None), y=DATA["y"].scatter(11, None)
    )
    result = od.evaluate(data, "y ~ x + g", folds=5)
    assert (result.cv.n, result.cv.n_unpredicted) == (197, 2)
    assert all(
        words in " ".join(result.notes)
        for words in ("data row 8 and 10", "'rare'", "x is missing", "response is missing in 1 row")
    )


def test_the_learning_curve_falls_to_the_validation_error():
    result = od.evaluate(table(600), "log(y) ~ ns(x, df=6) + z + g", curve=True)
    assert result.curve["training_rows"].is_sorted() and result.curve.row(-1)[:3] == pytest.approx(
        (360, result.train.rmse, result.validation.rmse)
    )
    assert result.curve["validation_rmse"][0] > result.curve["validation_rmse"][-1]


def test_imputation_equals_filling_and_flagging_by_hand(tmp_path):
    data = DATA.with_columns(x=DATA["x"].scatter([1, 5, 8], None), g=DATA["g"].scatter([2, 5], None))
    od.fit(data, "y ~ log(x) + z + g", missing="impute").save(tmp_path / "m.json")
    model = od.load(tmp_path / "m.json")
    by_hand = data.with_columns(
        pl.col("x").fill_null(data["x"].median()), pl.col("g").fill_null("zz"), flag=pl.col("x").is_null()
    )
    plain = od.fit(by_hand, "y ~ log(x) + z + g + flag")
    assert list(model.estimates)[-2:] == ["g[(missing)]", "missing(x)"] and estimates(model) == pytest.approx(
        estimates(plain)
    )
    assert model.predict(data)["prediction"].to_list() == pytest.approx(
        plain.predict(by_hand)["prediction"].to_list()
    )
    assert model.predict({"x": [1.0], "z": [None], "g": ["a"]})["note"][0] == "z is missing and was imputed"


@pytest.mark.usefixtures("with_flags")
def test_losing_every_row_names_the_columns_and_the_flag():
    data = DATA.with_columns(pl.when(pl.col("fold") < 2).then("x"), pl.when(pl.col("fold") >= 2).then("z"))
    with pytest.raises(od.DataError, match=r"x \(100\) and z \(100\).*--missing impute"):
        od.fit(data, "y ~ x + z")
    assert "--missing impute" in od.fit(data, "y ~ x").notes[0]


@pytest.mark.parametrize("penalty", [od.Ridge(3), od.Bayes(), od.Lasso(1)])
def test_an_unseen_level_gets_the_average_effect(penalty):
    new = {"z": [0.0] * 4, "g": [*"abc", "new"]}
    predicted = od.fit(DATA, "y ~ z + g", penalty=penalty, conformal=True).predict(
        new, interval="conformal" if isinstance(penalty, od.Lasso) else "prediction"
    )
    widths = predicted["upper"] - predicted["lower"]
    assert (
        predicted["prediction"][3] == pytest.approx(predicted["prediction"][:3].mean())
        and "average effect" in predicted["note"][3]
    )
    assert widths[3] > widths[:3].mean()


def test_smooth_follows_a_curve_and_stays_tame_outside():
    model = od.fit(table(2000), "log(y) ~ smooth(x) + z + g")
    x = np.array([0.5, 1.5, 3, 4.5, 5.5, 7, 1e9])
    predicted = model.predict({"x": x, "z": np.zeros(7), "g": ["a"] * 7})["prediction"].to_numpy()
    assert predicted[:5] == pytest.approx(1 + np.sin(x[:5]) / 2, abs=0.03) and predicted[5] == predicted[6]
    assert "g[a]" not in model.estimates and model.estimates["z"] == pytest.approx(0.25, abs=0.01)


def test_auto_says_what_it_left_out():
    data = (
        DATA.drop("day", "fold", "shop")
        .with_row_index("counter")
        .with_columns(one=1, name=pl.format("n{}", "counter"), customer_id=pl.col("counter") * 977)
    )
    notes = " ".join(od.fit(data, "y ~ .", auto=True).notes)
    assert all(
        words in notes
        for words in ("constant: one", "identifiers: counter, name and customer_id", "smoothed: x and z")
    )
    assert "smooth(counter)[1]" in od.fit(data, "y ~ . + counter", auto=True).estimates


@pytest.mark.parametrize("options", [{}, {"penalty": od.Lasso()}, {"solver": "sgd"}])
def test_conformal_intervals_hold_where_the_noise_varies(options):
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 10, 24_000)
    data = pl.DataFrame({"x": x, "y": 3 * x + x * (rng.exponential(size=len(x)) - 1)})
    model, new = od.fit(data.head(4000), "y ~ x", conformal=True, **options), data.tail(20_000).sort("x")
    predicted = model.predict(new, interval="conformal")
    covered = new["y"].is_between(predicted["lower"], predicted["upper"]).to_numpy()
    assert (
        covered.mean() == pytest.approx(0.95, abs=0.012) and covered.reshape(5, -1).mean(axis=1).min() > 0.92
    )


def test_the_command():
    found = run("evaluate", AMES, "log(Sale_Price) ~ log(Gr_Liv_Area)", "--json").json()
    assert [found[part]["n"] for part in ("train", "validation", "test")] == [1758, 586, 586]
    assert found["test"]["original"]["rmse"] > 1000 > found["test"]["rmse"]
    printed = run(
        "evaluate",
        AMES,
        "log(Sale_Price) ~ Lot_Area",
        "log(Sale_Price) ~ log(Gr_Liv_Area)",
        "--folds",
        3,
        "--curve",
    )
    assert (
        printed.code == 0 and "Training mean" in printed.out and max(map(len, printed.out.splitlines())) <= 80
    )
    assert run("evaluate", AMES, "Sale_Price ~ Lot_Area", "--split", "60/30/30").code == 2


def test_conformal_calibration_counts_repeated_rows():
    rng = np.random.default_rng(0)
    copies = np.tile([1, 20], 150)
    data = pl.DataFrame({"x": rng.normal(size=300), "y": rng.normal(size=300) * copies, "f": copies})
    counted = od.fit(data, "y ~ x", frequency_weights="f", conformal=True)
    repeated = od.fit(data[np.repeat(np.arange(300), copies)], "y ~ x", conformal=True)
    first, second = (
        m.predict(data.head(5), interval="conformal", level=0.8)["upper"].to_list()
        for m in (counted, repeated)
    )
    assert first == pytest.approx(second, rel=1e-9)


def test_the_left_out_baseline_is_the_intercept_only_model():
    score = od.evaluate(DATA, "y ~ 1", folds="loo").cv
    assert score.baseline_rmse == pytest.approx(score.rmse, rel=1e-12)


def test_an_unseen_levels_interval_ignores_the_unit_of_the_weights():
    new = {"z": [0.0], "x": [2.0], "g": ["new"]}
    models = (
        od.fit(DATA, "y ~ z + g", weights=f"{unit}/x", penalty=od.Ridge(unit * 1e-3)) for unit in (1, 1500)
    )
    first, second = (model.predict(new, interval="prediction")["upper"][0] for model in models)
    assert first == pytest.approx(second, rel=1e-9)


@pytest.mark.usefixtures("with_flags")
def test_a_fit_through_every_row_says_so_and_can_still_be_calibrated():
    rng = np.random.default_rng(5)
    x = rng.normal(size=(60, 100))
    y = 3 * x[:, 0] + rng.normal(size=60)
    model = od.fit_arrays(x[:40], y[:40], penalty=od.Ridge(1e-3))
    assert (
        "--conformal" in " ".join(model.notes)
        and model.predict(x[40:], interval="prediction")["upper"].max() < 1e3
    )
    bounds = od.fit_arrays(x[:40], y[:40], penalty=od.MinNorm(), conformal=True).predict(
        x[40:], interval="conformal"
    )
    assert pl.Series(y[40:]).is_between(bounds["lower"], bounds["upper"]).mean() >= 0.8


def test_auto_keeps_the_year_of_a_yearly_series():
    year = np.arange(1950, 2020)
    assert od.fit({"year": year, "y": np.sqrt(year - 1949)}, "y ~ .", auto=True).r_squared > 0.99
