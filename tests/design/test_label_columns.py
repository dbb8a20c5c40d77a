"""One notation for a grouping, against columns of labels made by hand, and lme4 (`tests/r/nested.R`)."""

import json
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest
from databases import OPENERS, Database
from helpers import ROOT, run
from panels import reloaded

import ordinate as od

pytestmark = pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")

FROM_R = json.loads((ROOT / "tests" / "r" / "nested.json").read_text())
BY_HAND = {"a:year(day)": "ay", "month(day)": "m", "a:b": "ab"}


def table(n=240):
    rng, row = np.random.default_rng(0), pl.int_range(n)
    days = [date(2020, 1, 1) + timedelta(int(k)) for k in rng.integers(0, 730, n)]
    columns = {"a": rng.choice(["p", "q:r", "s\\"], n), "b": rng.choice([2, 10], n), "day": days}
    frame = pl.DataFrame(columns | {"x": rng.normal(size=n), "w": rng.uniform(1, 2, n)})
    frame = frame.with_columns(b=pl.when(row % 17 > 0).then("b"), day=pl.when(row % 19 > 0).then("day"))
    a, b, day = pl.col("a"), pl.col("b"), pl.col("day")
    frame = frame.with_columns(ab=a + b.cast(str), m=day.dt.month().cast(int), ay=a + day.dt.year().cast(str))
    effects = (rng.normal(size=13)[frame[c].rank("dense").fill_null(0).to_numpy()] for c in BY_HAND.values())
    return frame.with_columns(y=frame["x"] + sum(effects) + rng.normal(size=n))


DATA = table()


def by_hand(text):
    for notation, column in BY_HAND.items():
        text = text.replace(notation, column)
    return text


def predictions(model, rows=DATA):
    return model.predict(rows)["prediction"].to_numpy()


def same(expected):
    """The spreads of random effects come from a search."""
    return pytest.approx(expected, rel=1e-6, nan_ok=True)


@pytest.mark.parametrize("formula", FROM_R)
def test_nested_and_crossed_intercepts_match_lme4(formula):
    data = pl.read_csv(ROOT / "tests" / "r" / "pooled.csv").with_columns(room=pl.col("class").str.slice(1))
    model = od.fit(data, formula)
    found = dict(model.coefficients.drop_nulls("p_value").to_dict(as_series=False))
    found["spreads"] = sorted(value for name, value in model.details.items() if name.startswith("spread["))
    found |= {"log_lik": [model.log_lik], "predictions": predictions(model, data[:5]).tolist()}
    for name, expected in FROM_R[formula].items():  # R's derivatives are good to about six digits
        assert found[name] == pytest.approx(expected, rel=2e-5, abs=1e-12), name


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x | month(day)", {"cluster": "month(day)"}),
        ("y ~ x | month(day)", {"cluster": "day", "weights": "w"}),
        ("y ~ x | a:year(day) + b", {"cluster": "a:b", "se": "HC2"}),
        ("y ~ x + (1 | a:b) + (1 | month(day))", {"cluster": "a:b"}),
        ("y ~ x + (1 | a:b) + (1 | a:year(day)) | month(day)", {}),
        ("y ~ x | b", {"by": "a:year(day)"}),
        ("y ~ x", {"by": "month(day)", "missing": "impute"}),
    ],
)
def test_it_is_the_column_made_by_hand(formula, options, tmp_path):
    model = od.fit(od.Source(DATA.drop(BY_HAND.values()), chunk_rows=100), formula, **options)
    right = od.fit(DATA, by_hand(formula), **{name: by_hand(text) for name, text in options.items()})
    found, expected = (own.coefficients.filter(term="x").sort("estimate") for own in (model, right))
    for column in ("estimate", "std_error", "p_value"):
        assert found[column].to_list() == same(expected[column].to_list())
    model = reloaded(model, tmp_path)
    assert predictions(model) == same(predictions(right))
    assert predictions(model, DATA.row(1, named=True)) == same(predictions(right)[1:2])
    with OPENERS["sqlite"]() as connection:
        Database("sqlite", connection).check(model, DATA)


@pytest.mark.parametrize(("formula", "by"), [("y ~ x | month(day)", None), ("y ~ x", ["a", "year(day)"])])
def test_update_and_merge(formula, by, tmp_path):
    first, whole = reloaded(od.fit(DATA[:150], formula, by=by), tmp_path), od.fit(DATA, formula, by=by)
    assert predictions(od.update(first, DATA[150:])) == same(predictions(whole))
    assert predictions(od.merge(first, od.fit(DATA[150:], formula, by=by))) == same(predictions(whole))


def test_groups_are_keyed_by_their_parts_in_order():
    models = od.fit(DATA.select("y", "x", "a", "b"), "y ~ .", by=["a", "b"])
    assert models.by == "a:b"
    assert list(models) == ["p:2", "p:10", r"q\:r:2", r"q\:r:10", r"s\\:2", r"s\\:10"]
    own = od.fit(DATA.filter(a="q:r", b=10), "y ~ x")
    assert models["q:r", 10].estimates == same(own.estimates)
    assert ("p", 2) in models and ("p", 3) not in models
    notes = models.predict({"x": [0.0, 0.0], "a": ["p", "p"], "b": [3, None]})["note"].to_list()
    assert "unseen group of a:b" in notes[0] and notes[1] == "a:b is missing"


def test_labels_do_not_collide():
    data = {"a": ["x:y", "x"] * 2, "b": ["z", "y:z"] * 2, "v": [1.0, 5, 3, 7]}
    models = od.fit(data, "v ~ 1", by="a:b")
    assert [models[key].estimates["Intercept"] for key in [("x:y", "z"), ("x", "y:z")]] == same([2, 6])


@pytest.mark.parametrize("name", ["a:b", "month(day)", "Area (m2)", "a[1]"])
def test_a_column_of_that_very_name_comes_first(name, tmp_path):
    data = DATA.with_columns(pl.col("ay").alias(name))
    models = reloaded(od.fit(data, "y ~ x", by=name), tmp_path)
    assert predictions(models, data) == same(predictions(od.fit(data, "y ~ x", by="ay")))
    assert od.fit(data, "y ~ x", cluster=name).std_errors == od.fit(data, "y ~ x", cluster="ay").std_errors
    assert models.score(data, by=name).groups[name].drop_nulls().to_list() == list(models)


def test_a_list_is_crossed_beside_a_column_with_the_crossings_name(tmp_path):
    data = DATA.with_columns(pl.col("ay").alias("a:b"))
    for by, right in [(["a", "b"], "ab"), (["a:b", "b"], "ay:b")]:
        models = reloaded(od.fit(data, "y ~ x", by=by), tmp_path)
        assert predictions(models, data) == same(predictions(od.fit(data, "y ~ x", by=right)))
    with pytest.raises(od.FormulaError, match="a:b is both a column and a grouping"):
        od.fit(data, "y ~ `a:b` + (1 | a:b)")


def test_later_rows_go_by_the_clocks_of_training():
    start = datetime(2024, 1, 1, tzinfo=ZoneInfo("Asia/Tokyo"))
    data = pl.DataFrame({"t": [start + timedelta(hours=6 * i) for i in range(56)]})
    data = data.with_columns(y=pl.col("t").dt.weekday() * 1.0)
    in_utc = data.with_columns(pl.col("t").dt.convert_time_zone("UTC"))
    for model in (od.fit(data, "y ~ 1", by="weekday(t)"), od.fit(data, "y ~ 1 | weekday(t)")):
        assert predictions(model, in_utc) == same(data["y"].to_numpy())


def test_an_absorbed_calendar_term_can_be_asked_about():
    found = od.fit(DATA, "y ~ x | month(day)").means(DATA, "month(day)")
    expected = od.fit(DATA, "y ~ x + C(m)").means(DATA, "m")
    assert found["estimate"].to_list() == same(expected["estimate"].to_list())


def test_evaluation_and_scores_take_it():
    rows = DATA.drop_nulls()
    found, expected = (od.evaluate(rows, "y ~ x", fold_column=own).cv.rmse for own in ("a:b", "ab"))
    assert found == same(expected)
    assert od.evaluate(rows, "y ~ x | month(day)", groups="a:b", folds=6).cv.rmse == same(
        od.evaluate(rows, "y ~ x | m", fold_column="ab").cv.rmse
    )
    model = od.fit(rows, "y ~ x")
    assert model.score(rows, by="a:year(day)").groups.equals(model.score(rows, by=["a", "year(day)"]).groups)
    with pytest.raises(od.OptionError, match="no row could be predicted"):
        od.evaluate(rows, "y ~ x", by="a:b", groups="a", folds=2)


def test_the_command_takes_it(tmp_path):
    DATA.write_csv(data := tmp_path / "data.csv")
    saved = tmp_path / "m.json"
    found = run(
        "fit", data, "y ~ x", "--by", "a,year(day)", "--cluster", "month(day)", "--save", saved, "--json"
    )
    assert found.json()["by"] == "a:year(day)"
    expected = od.fit(DATA, "y ~ x", by="ay", cluster="m")["p2021"]
    assert od.load(saved)["p", 2021].std_errors == same(expected.std_errors)
    assert run("diagnose", saved, data, "--only", "p:2021").code == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cluster": "a + b"}, "Give several in a list"),
        ({"by": "log(x)"}, "add anything else to the table as a column"),
        ({"by": "a:dya"}, "no column 'dya'. Did you mean 'day'"),
        ({"by": "Area (m2)"}, r"no column 'Area \(m2\)'"),
        ({"cluster": "month(a)"}, "month.a. needs a date"),
        ({"by": []}, "empty list"),
    ],
)
def test_a_misuse_says_what_to_do(options, message):
    with pytest.raises(od.OrdinateError, match=message):
        od.fit(DATA, "y ~ x", **options)


def test_a_slope_within_periods_that_the_model_does_not_use():
    model = od.fit(rows := DATA.drop_nulls(), "y ~ x + I(x^2)")
    for notation in ("month(day)", "a:year(day)"):
        found, expected = (
            model.slopes(rows, "x", by=own)["estimate"] for own in (notation, by_hand(notation))
        )
        assert sorted(found) == same(sorted(expected))


def test_the_mean_of_a_part_averages_its_random_cells():
    """Beside an absorbed category, the cells are terms. The oracle is the model's own predictions."""
    model = od.fit(DATA, "y ~ (1 | a/b) | m")
    grid = DATA.select("a", "b").drop_nulls().unique().join(pl.DataFrame({"m": range(1, 13)}), how="cross")
    expected = grid.with_columns(y=predictions(model, grid)).group_by("a").mean().sort("a")["y"]
    assert model.means(DATA, "a")["estimate"].to_list() == same(expected.to_list())


@pytest.mark.parametrize("grouping", ["b", "a:b"])
def test_a_number_that_also_groups_is_held_at_its_mean(grouping):
    rows = DATA.drop_nulls().with_columns(y=pl.col("y") + pl.col("b"))
    model = od.fit(rows, f"y ~ x + b + (1 | {grouping})")
    expected = model.estimates["Intercept"] + model.estimates["b"] * rows["b"].mean()
    assert model.means(rows, "x", at={"x": 0})["estimate"].to_list() == same([expected])
