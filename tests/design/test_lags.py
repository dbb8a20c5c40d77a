"""Lags are checked against the long way round: the table joined to itself."""

import re
from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from helpers import run

import ordinate as od

pytestmark = pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")
ORDER = {"time": "t", "series": "shop"}


def panel():
    """Shuffled, with gaps in the times and in the cells."""
    random, n = np.random.default_rng(0), 150
    x = random.normal(size=n)
    y = 20 + 0.3 * random.normal(size=n).cumsum() + x
    columns = {
        "shop": np.repeat(list("abc"), 50),
        "t": np.tile(np.arange(50), 3),
        "x": x,
        "y": y,
        "n": y.round(),
    }
    columns |= {"g": random.choice(list("uvw"), n), "w": random.integers(1, 4, n)}
    data = pl.DataFrame(columns).with_columns(x=pl.when(pl.int_range(n) != 20).then("x"))
    return data[[row for row in random.permutation(n).tolist() if row not in (7, 60, 61, 79, 100)]]


def joined(data):
    """y1 is y one step before."""
    for k in (1, 2, 3):
        earlier = data.select("shop", pl.col("t") + k, pl.col("x", "y", "g").name.suffix(str(k)))
        data = data.join(earlier, ["shop", "t"], "left", maintain_order="left")
    return data


DATA = panel()
JOINED = joined(DATA)


def numbers(model):
    return model.coefficients.select("estimate", "std_error").to_numpy()


def same(first, second):
    np.testing.assert_allclose(np.asarray(first, float), np.asarray(second, float), rtol=1e-8, atol=1e-11)


@pytest.mark.parametrize(
    ("formula", "long_way", "options"),
    [
        ("y ~ x + lag(y, 1:3)", "y ~ x + y1 + y2 + y3", {"se": "HC2"}),
        ("diff(y) ~ lag(diff(y)) + diff(x, 2)", "I(y - y1) ~ I(y1 - y2) + I(x - x2)", {"weights": "w"}),
        ("y ~ lag(log(y), k=2) + poly(lag(x), 2)", "y ~ log(y2) + poly(x1, 2)", {"sampling_weights": "w"}),
        ("y ~ lag(x, c(1, 3)) * lag(g)", "y ~ (x1 + x3) * g1", {"frequency_weights": "w"}),
        ("y ~ I(lag(g) == 'u') + lag(g == 'v', 2)", "y ~ I(g1 == 'u') + I(g2 == 'v')", {}),
        ("n ~ lag(y) + offset(lag(x) / 9)", "n ~ y1 + offset(x1 / 9)", {"family": "poisson"}),
        ("y ~ lag(y) | shop[lag(x)] + g", "y ~ y1 | shop[x1] + g", {"cluster": "t"}),
        ("y ~ x + (lag(x) | shop)", "y ~ x + (x1 | shop)", {}),
        ("y ~ x | shop | lag(y) ~ lag(x, 1:2)", "y ~ x | shop | y1 ~ x1 + x2", {}),
        ("y ~ lag(y)", "y ~ y1", {"where": "g != 'u'"}),
        ("y ~ lag(y)", "y ~ y1", {"by": "g"}),
    ],
)
def test_a_fit_and_its_saved_predictions_are_those_of_a_join(formula, long_way, options, tmp_path):
    model = od.fit(od.Source(DATA, chunk_rows=40), formula, **ORDER, **options)
    expected = od.fit(JOINED, long_way, **options)
    np.testing.assert_allclose(numbers(model), numbers(expected), rtol=1e-6)
    model.save(tmp_path / "model.json")
    predicted = od.load(tmp_path / "model.json").predict(od.Source(DATA, chunk_rows=64), keep=["t"])
    np.testing.assert_allclose(predicted["prediction"], expected.predict(JOINED)["prediction"], rtol=1e-6)
    assert predicted["t"].equals(DATA["t"])


def test_a_lag_may_be_longer_than_a_batch_and_a_filter_may_use_one():
    data = DATA.filter(pl.col("t") < 12)
    model = od.fit(od.Source(data, chunk_rows=2), "y ~ lag(y, 3)", where="lag(x) > 0", **ORDER)
    same(numbers(model), numbers(od.fit(joined(data), "y ~ y3", where="x1 > 0")))


def test_answers_are_those_of_a_join_and_name_the_rows_as_they_came():
    model, expected = od.fit(DATA, "y ~ g + x * lag(y)", **ORDER), od.fit(JOINED, "y ~ g + x * y1")
    assert model.n_dropped == expected.n_dropped == 7  # three starts, three gaps and one x
    assert "go by t in steps of 1, and are missing at the start of a series and after a gap" in model.notes[0]
    same(model.score(DATA).rmse, expected.score(JOINED).rmse)
    same(model.means(DATA, "g")["estimate"], expected.means(JOINED, "g")["estimate"])
    same(model.slopes(DATA, "lag(y)")["std_error"], expected.slopes(JOINED, "y1")["std_error"])
    same(model.explain(DATA)["lag(y)"], expected.explain(JOINED)["y1"])
    same(model.influence(DATA).drop("note"), expected.influence(JOINED).drop("note"))
    same(model.diagnose(DATA).influential["row"], expected.diagnose(JOINED).influential["row"])
    same(
        model.predict({"g": "u", "x": 1, "lag(y)": 20})[0, 0],
        expected.predict({"g": "u", "x": 1, "y1": 20})[0, 0],
    )


def test_folds_and_tuning_do_not_depend_on_the_order_of_the_file():
    orders = DATA, DATA.reverse()
    same(*(numbers(od.fit(data, "y ~ x + lag(y, 1:3)", penalty=od.Lasso(), **ORDER)) for data in orders))


@pytest.mark.parametrize(
    ("options", "plain"),
    [({"folds": 3}, {"time": "t"}), ({}, {"time": "t"}), ({"fold_column": "g"}, {}), ({"folds": "loo"}, {})],
)
def test_held_out_rows_keep_their_lags(options, plain):
    found = od.evaluate(DATA, "y ~ lag(y)", **ORDER, **options)
    expected = od.evaluate(JOINED, "y ~ y1", **plain, **options)
    same((found.cv or found.test).rmse, (expected.cv or expected.test).rmse)


def test_a_lag_is_never_imputed_and_the_dot_leaves_out_the_response():
    model = od.fit(
        DATA.select("shop", "t", "x", "y"), "diff(y) ~ . + lag(y, 1:2) - lag(y)", missing="impute", **ORDER
    )
    assert [term for term in model.estimates if "y" in term] == ["lag(y, 2)"]
    assert model.n == JOINED.drop_nulls(["y1", "y2"]).height


TIMES = {
    "5": lambda t: 1990 + 5 * t,
    "1 day": lambda t: int(f"{date(2020, 1, 20) + timedelta(t):%Y%m%d}"),
    "1 week": lambda t: f"{date(2020, 1, 6) + timedelta(7 * t)}",
    "1 month": lambda t: date(2020 + (t + 1) // 12, (t + 1) % 12 + 1, 1) - timedelta(1),
    "1 business day": lambda t: date(2020, 1, 6) + timedelta(t // 5 * 7 + t % 5),
    "15 minutes": lambda t: datetime(2020, 1, 1, 23) + timedelta(minutes=15 * t),
    "1 hour": lambda t: f"{datetime(2020, 10, 24, 9) + timedelta(hours=t - (t > 17))}+0{2 - (t > 17)}:00",
}


@pytest.mark.parametrize("step", TIMES)
def test_any_regular_step(step):
    data = DATA.with_columns(t=pl.Series([TIMES[step](t) for t in DATA["t"]]))
    model, expected = od.fit(data, "y ~ lag(y, 1:2)", **ORDER), od.fit(JOINED, "y ~ y1 + y2")
    same(numbers(model), numbers(expected))
    assert f"in steps of {step}," in model.notes[-1]
    same(model.predict(data)["prediction"], expected.predict(JOINED)["prediction"])


def test_series_may_be_crossed_spelled_loosely_or_missing():
    data = DATA.with_columns(shop=pl.when(pl.col("t") % 2 == 0).then("shop").otherwise(pl.col("shop") + " "))
    data = pl.concat([data, data.head(2).with_columns(shop=None), data.head(2).with_columns(t=None)])
    data = pl.concat([data.with_columns(item=item) for item in (1, 2)])
    model = od.fit(data, "y ~ lag(y)", time="t", series=["shop", "item"])
    same(numbers(model), numbers(od.fit(pl.concat([JOINED, JOINED]), "y ~ y1")))


def test_a_repeated_time_is_named_with_its_file_and_rows(tmp_path):
    (tmp_path / "a.csv").write_text("t,y\n3,1\n1,2\n2,4\n")
    (tmp_path / "b.csv").write_text("t,y\n4,1\n1,3\n")
    with pytest.raises(
        od.DataError, match=r"b.csv, data row 2: 't' is 1, as in \S*a.csv, data row 2.*series="
    ):
        od.fit(tmp_path, "y ~ lag(y)", time="t")
    assert od.fit(tmp_path, "y ~ t", time="t").n == 5


def test_late_cells_that_change_a_type_start_the_sort_again(tmp_path):
    shops = [*["1"] * 30_000, *["x"] * 50]
    y = np.random.default_rng(0).normal(size=len(shops))
    pl.DataFrame({"shop": shops, "t": range(len(shops)), "y": y}).write_csv(tmp_path / "late.csv")
    assert od.fit(tmp_path / "late.csv", "y ~ lag(y)", **ORDER).n == len(shops) - 2


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        ("y ~ lag(y)", {}, "lag(y) needs time="),
        ("y ~ x", {"series": "shop"}, "series= needs time="),
        ("y ~ lag(y)", {"time": "y"}, "dates or whole numbers"),
        ("y ~ lag(y, -1)", ORDER, "whole numbers from 0"),
        ("y ~ lag(y, 1.5)", ORDER, "whole numbers from 0"),
        ("y ~ diff(y, 1, 2)", ORDER, "diff(x, k)"),
        ("y ~ log(lag(y, 1:2))", ORDER, "just one"),
        ("y ~ lag(scale(x))", ORDER, "scale(lag(x))"),
        ("y ~ lag(y, 50)", ORDER, "missing at the start of a series"),
        ("y ~ lag(log(x))", ORDER, "not a finite number 1 step before"),
    ],
)
def test_refusals(formula, options, words):
    with pytest.raises(od.OrdinateError, match=re.escape(words)):
        od.fit(DATA, formula, **options)


def test_what_a_model_with_lags_cannot_do():
    model = od.fit(DATA, "y ~ x + diff(x)", **ORDER)
    with pytest.raises(od.OptionError, match="needs earlier rows"):
        model.to_sql("sales")
    with pytest.raises(od.DataError, match="no column 't'"):
        model.predict(DATA.drop("t"))
    with pytest.raises(od.DataError, match="steps of 1"):
        model.predict(DATA.with_columns(pl.col("t") / 2))
    with pytest.raises(od.OptionError, match=re.escape("I(x - lag(x))")):
        model.slopes(DATA, "x")
    advised = od.fit(DATA, "y ~ x + I(x - lag(x))", **ORDER)
    same(advised.slopes(DATA, "x")["estimate"], model.estimates["x"] + model.estimates["diff(x)"])


def test_later_rows_keep_the_step_of_training():
    model = od.fit(DATA, "y ~ lag(y)", **ORDER)
    assert model.predict(DATA.filter(pl.col("t") % 2 == 0))["prediction"].is_null().all()


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("diff(y) ~ lag(diff(y)) + lag(g) | shop", {}),
        ("y ~ x | lag(y) ~ lag(x, 1:2)", {}),
        ("y ~ lag(y, 2)", {"by": "g"}),
    ],
)
def test_an_update_looks_back_and_counts_no_row_twice(formula, options, tmp_path):
    t, whole = pl.col("t"), od.fit(DATA, formula, **ORDER, **options)
    waiting = DATA.filter(t < 32, shop="a").with_columns(y=pl.when(t < 30).then("y"))
    od.fit(pl.concat([waiting, DATA.filter(t < 20, shop="b")]), formula, **ORDER, **options).save(
        tmp_path / "m.json"
    )
    model = od.load(tmp_path / "m.json")
    with pytest.raises(od.DataError, match=r"first new rows of shop 'a'.*Include the 2 steps before"):
        od.update(model, DATA.filter(t >= 30, shop="a"))
    model = od.update(model, DATA.filter(t >= 26, t < 40, shop="a"))
    same(numbers(od.update(model, DATA)), numbers(whole))


def test_an_update_under_a_family_takes_the_same_rows():
    first = od.fit(DATA.filter(pl.col("t") < 40), "n ~ lag(y)", family="poisson", **ORDER)
    long_way = od.fit(JOINED.filter(pl.col("t") < 40), "n ~ y1", family="poisson")
    updated = od.update(first, DATA.filter(pl.col("t") >= 39))
    same(numbers(updated), numbers(od.update(long_way, JOINED.filter(pl.col("t") >= 40))))
    assert od.update(updated, DATA).n == updated.n


def test_whole_series_merge_but_parts_of_one_do_not():
    a, b, c = (od.fit(DATA.filter(shop=shop), "y ~ lag(y)", **ORDER) for shop in "abc")
    merged = od.merge(a, b, c)
    same(numbers(merged), numbers(od.fit(JOINED, "y ~ y1")))
    assert od.update(merged, DATA).n == merged.n
    for models in ((merged, c), (a, c, c)):
        with pytest.raises(od.OptionError, match=r"both have rows of shop 'c'.*Use update"):
            od.merge(*models)


def test_the_flags(tmp_path):
    DATA.write_csv(path := tmp_path / "sales.csv")
    result = run(
        "fit", str(path), "y ~ lag(y)", "--time", "t", "--series", "shop", "--save", str(tmp_path / "m.json")
    )
    assert result.code == 0
    same(numbers(od.load(tmp_path / "m.json")), numbers(od.fit(JOINED, "y ~ y1")))


def test_separated_rows_are_named_as_they_came():
    data = DATA.with_columns(spike=(pl.int_range(pl.len()) == 4) * 2.0)
    data = data.with_columns(n=pl.when(pl.col("spike") == 0).then("n").otherwise(0))
    assert "(data row 5)" in " ".join(od.fit(data, "n ~ spike", family="poisson", **ORDER).notes)


def test_a_filter_gives_models_with_different_lags_the_same_rows():
    rows = {"where": "!missing(lag(y, 1)) & !missing(lag(y, 2))", **ORDER}
    large = od.fit(DATA, "y ~ lag(y, 1:2)", **rows)
    with pytest.raises(od.OptionError, match=re.escape("write lag(y, 1) for lag(y)")):
        od.compare(od.fit(DATA, "y ~ lag(y)", **rows), large)
    found = od.compare(od.fit(DATA, "y ~ lag(y, 1)", **rows), large)
    complete = JOINED.drop_nulls(["y1", "y2"])
    same(found["p_value"], od.compare(od.fit(complete, "y ~ y1"), od.fit(complete, "y ~ y1 + y2"))["p_value"])


def test_a_lagged_response_in_short_absorbed_series_gets_a_note_on_its_bias():
    y = np.random.default_rng(0).normal(size=2200)
    data = pl.DataFrame({"y": y, "g": np.repeat(range(200), 11), "t": np.tile(range(11), 200)})
    model = od.fit(data, "y ~ lag(y) | g", time="t", series="g")
    assert model.estimates["lag(y)"] == pytest.approx(-1 / 10, abs=0.05)  # the truth is 0
    assert "by the order of 1/10 (Nickell's bias)" in model.notes[-1]
    earlier = od.fit(data.filter(pl.col("t") < 8), "y ~ lag(y) | g", time="t", series="g")
    assert [note for note in od.update(earlier, data).notes if "Nickell" in note] == [model.notes[-1]]
    assert "Nickell" not in str(od.fit(data, "y ~ lag(y) | t", time="t", series="g"))
