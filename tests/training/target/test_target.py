"""A fit with no formula. The expected numbers come from the formula that it stands for, and from NumPy."""

import re
import shlex

import duckdb
import numpy as np
import polars as pl
import pytest
from helpers import run

import ordinate as od
from ordinate.scan.lottery import Stream
from ordinate.scan.partitions import Shuffled
from ordinate.tables.table import Table
from ordinate.training.target import trial

pytestmark = pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")
NAME = "Room `Rate` (€)"
FORMULA = "`Room ``Rate`` (€)` ~ ."
PLAIN = {"penalty": od.Ridge(1e-3), "order": 1}  # without pairs, only a link fits a product
GAMMA = {"family": "gamma", "auto": True, "noise": "auto", "se": "classical", **PLAIN}  # as the target's


def rooms(n=160, seed=0, product=True):
    rng = np.random.default_rng(seed)
    beds, view = rng.integers(1, 4, n).astype(float), rng.choice(["sea", "street"], n)
    total = 3 + beds + (view == "sea") + rng.normal(0, 0.05, n)
    return pl.DataFrame({"beds": beds, "view": view, NAME: np.exp(total) if product else total})


DATA = rooms()


@pytest.fixture(scope="module")
def model():
    return od.fit(DATA, target=NAME, family="gamma", conformal=True, **PLAIN)


@pytest.fixture(scope="module")
def by_hand():
    return od.fit(DATA, FORMULA, conformal=True, **GAMMA)


def rmse(errors):
    return float(np.sqrt(np.mean(np.asarray(errors) ** 2)))


@pytest.mark.parametrize("interval", ["confidence", "prediction", "conformal"])
def test_predictions_are_in_the_targets_units(model, by_hand, interval, tmp_path):
    model.save(tmp_path / "m.json")
    expected = by_hand.predict(DATA, interval=interval).select("prediction", "lower", "upper").to_numpy()
    for each in (model, od.load(tmp_path / "m.json")):
        rows = each.predict(DATA, interval=interval)
        assert (each.formula, rows.columns) == (FORMULA, ["prediction", "lower", "upper", "note"])
        np.testing.assert_allclose(rows.drop("note").to_numpy(), expected, rtol=1e-12)
        assert each.details == model.details and str(each) == str(model)


def test_sql_scores_and_explanations(model, by_hand):
    expected = by_hand.predict(DATA)["prediction"].to_numpy()
    with duckdb.connect() as database:
        database.register("rooms", DATA)
        rows = database.sql(model.to_sql("rooms")).pl()
    assert rows.columns == ["prediction"]
    np.testing.assert_allclose(rows["prediction"], expected, rtol=1e-12)
    assert model.explain(DATA).equals(by_hand.explain(DATA))
    free = DATA.with_columns(pl.col(NAME).shift(fill_value=0))  # no gamma fit takes a zero, but it is scored
    score = model.score(free)
    assert (score.rmse, score.original) == (pytest.approx(rmse(free[NAME] - expected)), None)
    assert score.baseline_rmse == pytest.approx(rmse(free[NAME] - DATA[NAME].mean()))
    assert set(score.worst["actual"]) <= set(free[NAME])


def test_the_held_out_error_is_that_of_a_fit_without_those_rows(model):
    table = Table(DATA, [])
    table.select({"beds": "number"})
    is_held = Shuffled(trial._PARTS, Stream.TARGET_TRIAL.seeded(0))(next(table.batches())) > 0
    train, held = DATA.filter(~is_held), DATA.filter(is_held)
    errors = held[NAME] - od.fit(train, FORMULA, **GAMMA).predict(held)["prediction"]
    plain = held[NAME] - train[NAME].mean()
    found = {k.removeprefix("held_out_"): v for k, v in model.details.items() if k.startswith("held_out_")}
    assert found == pytest.approx(
        {"rmse": rmse(errors), "mae": errors.abs().mean(), "rows": 40, "training_rows": 120}
        | {"baseline_rmse": rmse(plain), "baseline_mae": plain.abs().mean()}
    )


def test_on_a_small_table_every_row_is_held_out_in_turn():
    data, table = DATA[:40], Table(DATA[:40], [])
    table.select({"beds": "number"})
    quarters = Shuffled((0, 0, 1, 1, 2, 2, 3, 3), Stream.TARGET_TRIAL.seeded(0))(next(table.batches()))
    options = {"target": NAME, "family": "gaussian", **PLAIN}
    model = od.fit(data, **options)
    folds = od.evaluate(data.with_columns(fold=quarters), fold_column="fold", **options)
    assert (model.details["held_out_rows"], model.details["held_out_training_rows"]) == (40, 30)
    assert model.details["held_out_rmse"] == pytest.approx(folds.cv.rmse)


@pytest.mark.parametrize(
    ("data", "note"),
    [
        (rooms(product=False), "chose the Gaussian form"),
        (DATA.with_columns(pl.col(NAME) + 1e7), "chose the Gaussian form"),  # the log is all but a line here
        (pl.concat([DATA, DATA[:1].with_columns(pl.lit(-1.0).alias(NAME))]), "as low as -1"),
        (DATA[:12], "too few could be held out"),
    ],
)
def test_a_link_is_taken_only_where_it_clearly_helps(data, note):
    model = od.fit(data, target=NAME.upper(), **PLAIN)
    assert "deviance" not in model.details and note in model.notes[0]
    assert ("held_out_rmse" in model.details) == (len(data) > 12)
    assert model.predict(data).columns == ["prediction", "note"]


@pytest.mark.parametrize(
    "options",
    [{"weights": "1/beds"}, {"frequency_weights": "I(beds)"}, {"where": "beds < 3"}, {"se": "HC1"}],
    ids=str,
)
def test_other_options_mean_what_they_do_with_a_formula(options):
    own = od.fit(DATA, target=NAME, family="gamma", **options, **PLAIN)
    assert own.coefficients.equals(od.fit(DATA, FORMULA, **GAMMA | options).coefficients)


def test_groups_share_the_form_and_the_error(tmp_path):
    data = DATA.with_columns(hotel=pl.Series(list("ab") * 80))
    od.fit(data, target=NAME, by="hotel", family="gamma", **PLAIN).save(tmp_path / "m.json")
    models = od.load(tmp_path / "m.json")
    expected = od.fit(data, FORMULA, by="hotel", **GAMMA).predict(data)["prediction"]
    assert models.predict(data)["prediction"].to_list() == expected.to_list()
    assert models["a"].details["held_out_rows"] == 40 and "pooled over every" in " ".join(str(models).split())


@pytest.mark.usefixtures("with_flags")
def test_update_merge_and_like_keep_the_target(model, by_hand):
    later = rooms(seed=1)
    like = od.fit(later, target=NAME.lower(), like=model, **PLAIN)
    expected = od.fit(pl.concat([DATA, later]), FORMULA, **GAMMA).predict(DATA)["prediction"]
    for each in (od.update(model, later), od.merge(model, like)):
        np.testing.assert_allclose(each.predict(DATA)["prediction"], expected, rtol=1e-3)  # close, not exact
        assert "held_out_rmse" not in each.details and "held-out error was" in " ".join(each.notes)
    with pytest.raises(od.OptionError, match=r"cannot be merged.* --like"):
        od.merge(model, od.fit(rooms(seed=1, product=False), target=NAME, **PLAIN))
    with pytest.raises(od.OptionError, match="only one was fitted with --target"):
        od.merge(model, by_hand)
    with pytest.raises(od.OptionError, match="like is a model of the target"):
        od.fit(later, target="beds", like=model)


def test_scrambling_held_out_rows_leaves_the_model_unchanged():
    data = DATA.with_columns(day=pl.int_range(160))
    late = pl.col("day") >= 120
    scrambled = data.with_columns(pl.when(late).then(-pl.col(NAME).reverse()).otherwise(NAME).alias(NAME))
    a, b = (od.evaluate(d, target=NAME, split="75/25", time="day", **PLAIN) for d in (data, scrambled))
    assert "deviance" in a.model.details and a.model.to_dict() == b.model.to_dict()
    assert b.test.rmse > 10 * a.test.rmse


def test_each_fold_chooses_for_itself_and_errors_pool_in_the_targets_units():
    first, second = rooms(80, 1, product=False), rooms(80)
    first = first.with_columns(pl.col(NAME) - first[NAME].min())  # a zero rules the gamma family out
    data = pl.concat([first.with_columns(fold=0), second.with_columns(fold=1)])
    linked = od.fit(second, target=NAME, family="poisson", **PLAIN).predict(first)["prediction"]
    plain = od.fit(first, target=NAME, family="gaussian", **PLAIN).predict(second)["prediction"]
    errors = [*(first[NAME] - linked), *(second[NAME] - plain)]
    assert od.evaluate(data, target=NAME, fold_column="fold", **PLAIN).cv.rmse == pytest.approx(rmse(errors))


def test_no_fold_takes_a_link_that_the_saved_model_cannot():
    data = DATA.with_columns(DATA[NAME].clone().scatter(0, -1.0), fold=pl.int_range(160) % 2)
    result = od.evaluate(data, target=NAME, fold_column="fold", **PLAIN)
    plain = od.evaluate(data, target=NAME, family="gaussian", fold_column="fold", **PLAIN)
    assert "deviance" not in result.model.details and result.cv.rmse == plain.cv.rmse


def test_a_large_table_is_tried_on_a_share_whatever_the_threads(monkeypatch):
    monkeypatch.setattr(trial, "TRIAL_ROWS", 200)
    source = od.Source(rooms(3000), chunk_rows=1000)
    one, many = (od.fit(source, target=NAME, threads=threads, **PLAIN) for threads in (1, 3))
    assert one.to_dict() == many.to_dict() and one.n == 3000
    for name in ("held_out_rows", "held_out_training_rows"):
        assert 150 < one.details[name] < 250  # 3.5 standard deviations either way


@pytest.mark.parametrize("function", [od.fit, od.evaluate])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Name the column to predict"),
        ({"target": "beds", "formula": "beds ~ ."}, "not both"),
        ({"target": " "}, "is empty"),
        ({"target": "bedz"}, "Did you mean 'beds'"),
        ({"target": "pi"}, "no column 'pi'"),
        ({"target": "grade"}, "target 'grade' must be a column of numbers, or have just two levels"),
        ({"target": "view", "family": "poisson"}, "target 'view' must be a column of numbers"),
        ({"target": "beds", "where": "beds == 2"}, "is 2 in every row used"),
        ({"target": "day"}, "is a date"),
    ],
)
def test_refusals(function, options, message):
    with pytest.raises(od.OrdinateError, match=message):
        function(DATA.with_columns(day=pl.date(2020, 1, 1), grade=pl.Series(list("abcd") * 40)), **options)


@pytest.mark.usefixtures("with_flags")
def test_the_command_prints_reports_and_gives_advice_that_works(tmp_path, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    path, page, saved = tmp_path / "rooms.csv", tmp_path / "r.html", tmp_path / "m.json"
    DATA.drop("beds").with_columns((100 * pl.col(NAME)).round().alias("in cents")).write_csv(path)
    printed = run("fit", path, "--target", NAME, "--report", page, "--save", saved).out
    model = od.load(saved)
    assert re.search(rf"This model .* {model.details['held_out_rmse']:.4g}\n", printed)
    assert re.search(r"Driver .*\n─+\nin cents ", printed)
    text = page.read_text(encoding="utf-8")
    assert "gives the answer away" in text and f"{model.details['held_out_rmse']:.4g}" in text
    advice = re.fullmatch(
        r"'in cents' restates .* give the formula (.*) in place of --target\.", model.notes[0]
    )
    terms = [
        row["term"] for row in run("fit", path, *shlex.split(advice[1]), "--json").json()["coefficients"]
    ]
    assert terms == ["Intercept", "view[sea]", "view[street]"]
    assert model.notes[0] in od.update(model, path).notes
    result = run("evaluate", path, "--target", NAME, "--ridge", "1", "--json").json()
    assert result["model"]["target"] == NAME and result["test"]["original"] is None
    assert run("fit", path).code == run("evaluate", path).code == 2


def test_no_remedy_needs_a_formula(model):
    with pytest.raises(od.DataError, match=r"above zero.* fit all the rows afresh\.$"):
        od.update(model, DATA.with_columns(pl.lit(0.0).alias(NAME)))
    a, b = np.random.default_rng(0).uniform(0, 2, (2, 300))
    data = {"a": a, "b": b, "y": a * b - 1}
    findings = " ".join(od.fit(data, target="y", **PLAIN).diagnose(data).checks["finding"].drop_nulls())
    assert "The residuals bend" in findings and not re.search("smooth|interaction|log", findings)
