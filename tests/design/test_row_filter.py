"""`where=` against a filtered copy of the table."""

import tracemalloc
from datetime import date

import numpy as np
import polars as pl
import pytest
from helpers import close, run
from panels import panel, reloaded

import ordinate as od

DATA = panel(400).with_columns(
    age=pl.when(pl.int_range(400) % 9 > 0).then(pl.int_range(400) % 50 + 10),
    town=pl.when(pl.int_range(400) % 13 > 0).then(pl.Series(["Ames", "Boone", "Nevada", "Story"] * 100)),
    day=pl.date_range(date(2020, 1, 1), date(2021, 2, 3)),
    b=pl.when(pl.int_range(400) % 31 > 0).then("b"),
)
WHERE = "age >= 25 & town != 'Ames'"
COPY = DATA.filter((pl.col("age") >= 25) & (pl.col("town") != "Ames"))


def numbers(result):
    return result.coefficients.select("estimate", "std_error").to_dict(as_series=False)


@pytest.mark.parametrize(
    ("text", "expression"),
    [
        ("age > 40 | town == 'Boone'", (pl.col("age") > 40) | (pl.col("town") == "Boone")),
        ("missing(age) | age < 30", pl.col("age").is_null() | (pl.col("age") < 30)),
        ("!(age > 40 & town == 'Ames')", ~((pl.col("age") > 40) & (pl.col("town") == "Ames"))),
        ("day >= '2020-06-01'", pl.col("day") >= date(2020, 6, 1)),
        ("log(c) * 2 > -1 & y < 170", (pl.col("c").log() * 2 > -1) & (pl.col("y") < 170)),
    ],
)
def test_conditions_follow_three_valued_logic(text, expression):
    model = od.fit(od.Source(DATA, chunk_rows=37), "y ~ a + c", where=text)
    assert numbers(model) == close(numbers(od.fit(DATA.filter(expression), "y ~ a + c")), 1e-12)
    assert model.to_dict()["n_filtered"] == 400 - model.n


@pytest.mark.parametrize(
    "options",
    [
        {"formula": "y ~ poly(a, 2) + ns(c, df=3) + town", "weights": "w", "se": "HC3"},
        {"formula": "y ~ a + b | shop", "cluster": ["firm", "region"]},
        {"formula": "y ~ a + b", "lags": 3},
        {"formula": "y ~ a + b + smooth(c)", "frequency_weights": "count"},
        {"formula": "y ~ a + b + age + town", "auto": True},
        {"formula": "y ~ a + b", "by": "town", "se": "HC1"},
        {"formula": "y, c ~ a + b", "se": "HC1"},
        {"formula": "y ~ a + b", "solver": od.SGD(shuffle=False)},
    ],
)
def test_the_filter_holds_in_every_pass(options):
    assert numbers(od.fit(DATA, where=WHERE, **options)) == close(numbers(od.fit(COPY, **options)), 1e-9)


@pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")
@pytest.mark.parametrize(
    "options",
    [
        {"penalty": od.Lasso(), "conformal": True},
        {"folds": 5, "penalty": od.Ridge(), "curve": True},
        {"split": "60/20/20", "groups": "firm"},
    ],
)
def test_filtered_rows_have_no_say_in_random_folds(options):
    junk = DATA.with_columns(
        pl.when((pl.col("age") >= 25) & (pl.col("town") != "Ames")).then("y").otherwise(1e9)
    )
    work = od.fit if "conformal" in options else od.evaluate
    assert (
        work(junk, "y ~ a + c", where=WHERE, **options).to_dict()
        == work(DATA, "y ~ a + c", where=WHERE, **options).to_dict()
    )


@pytest.mark.parametrize(
    "options",
    [
        {"fold_column": "firm"},
        {"folds": "loo"},
        {"folds": "loo", "penalty": od.Ridge(3)},
        {"folds": 3, "time": "day"},
        {"folds": 3, "groups": "firm"},
    ],
)
def test_evaluation_equals_that_of_a_copy(options):
    found, expected = (
        od.evaluate(DATA, "y ~ a + c", where=WHERE, **options),
        od.evaluate(COPY, "y ~ a + c", **options),
    )
    assert (found.cv.n, found.cv.rmse) == pytest.approx((expected.cv.n, expected.cv.rmse))
    assert found.model.to_dict()["n_filtered"] == 400 - len(COPY)


def test_separate_test_data_is_filtered_too():
    assert od.evaluate(DATA, "y ~ a", where=WHERE, test=DATA).test.n == len(COPY)


@pytest.mark.filterwarnings("error::ordinate.OrdinateWarning")
def test_a_saved_model_applies_it_to_all_but_predictions(tmp_path):
    model, copy = reloaded(od.fit(DATA, "y ~ a + c", where=WHERE), tmp_path), od.fit(COPY, "y ~ a + c")
    assert f"{WHERE}, which left out {400 - len(COPY)} rows" in " ".join(model.notes)
    assert (
        model.score(DATA).rmse == pytest.approx(copy.score(COPY).rmse) and WHERE in model.score(DATA).notes[0]
    )
    assert model.diagnose(DATA).loo_rmse == pytest.approx(copy.diagnose(COPY).loo_rmse)
    leverage = model.influence(DATA)["leverage"]
    assert len(leverage) == 400
    assert leverage.drop_nulls().to_list() == pytest.approx(copy.influence(COPY)["leverage"].to_list())
    assert model.predict(COPY.select("a", "c").head(3))["prediction"].is_not_null().all()
    with pytest.warns(od.OrdinateWarning, match="Every row was predicted"):
        assert len(model.predict(DATA)) == 400
    od.report(model, tmp_path / "report.html", DATA)


@pytest.mark.parametrize("by", [None, "region"])
def test_update_and_merge(by, tmp_path):
    first, second = (od.fit(part, "y ~ a + c", where=WHERE, by=by) for part in (DATA[:200], DATA[200:]))
    whole = od.fit(DATA, "y ~ a + c", where=WHERE, by=by)
    for joined in (od.update(reloaded(first, tmp_path), DATA[200:]), od.merge(first, second)):
        assert numbers(joined) == close(numbers(whole), 1e-12)
        assert any(f"left out {400 - len(COPY)} rows" in note for note in joined.notes)
    with pytest.raises(od.OptionError, match="filters differ"):
        od.merge(first, od.fit(DATA, "y ~ a + c", by=by))


def test_the_filter_does_not_change_a_columns_type():
    data = DATA.with_columns(zone=(pl.col("firm") % 4).cast(str).cast(pl.Categorical))
    assert list(od.fit(data, "y ~ zone", where="zone > 1").estimates) == ["Intercept", "zone[3]"]


def test_a_filtered_row_may_hold_what_a_fit_would_refuse():
    data = {"y": [0.0, 1, 2, 4, 8], "x": [0.0, 0, 1, 2, 3], "w": [-1.0, 1, 1, 1, 1]}
    assert od.fit(data, "log(y) ~ x", where="y > 0", weights="w").estimates["x"] == pytest.approx(np.log(2))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("age = 25", "Equals is =="),
        ("age > 25 and c < 3", "and is &"),
        ("agee > 25", "Did you mean 'age'"),
        ("age", "data row 2: the filter 'age' is 11, neither true nor false"),
        ("town == 'Amse'", "true in none of its 400"),
        ("scale(age) > 0", "cannot use scale()"),
        ("1 > 0", "uses no column"),
        ("region > 3", "as a number, but it is text"),
    ],
)
def test_a_bad_filter(text, words):
    result = run("fit", "-", "y ~ a + region", "--where", text, stdin=DATA.write_csv())
    assert result.code == 2 and words in result.err, result.err


@pytest.mark.parametrize(
    ("text", "n"),
    [
        (" | ".join(f"x == {i}" for i in range(300)), 300),
        (" & ".join(f"x != {i}" for i in range(300)), 19_700),
        (" + ".join(["x"] * 300) + " < 3000", 10),
        ("x %in% 1:300", 300),
    ],
    ids=["or", "and", "sum", "in"],
)
def test_a_long_filter_holds_few_columns_at_once(text, n):
    x = np.arange(20_000.0)
    od.fit({"x": x[:9], "y": x[:9] ** 2}, "y ~ x", where="x > 1")  # the imports are not to be measured
    tracemalloc.start()
    try:
        assert od.fit({"x": x, "y": np.sin(x)}, "y ~ x", where=text).n == n
        assert tracemalloc.get_traced_memory()[1] < 60 * x.nbytes
    finally:
        tracemalloc.stop()
