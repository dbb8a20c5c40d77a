"""R's everyday spellings, against R (see `r/spellings.R`); advice; and time zones."""

import json
from datetime import datetime, timedelta

import polars as pl
import pytest
from helpers import ROOT, close, estimates

import ordinate as od
from ordinate.design.functions.calendar import local_label

pytestmark = pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")
TABLE = pl.read_csv(ROOT / "tests" / "r" / "formulas.csv")
FROM_R = json.loads((ROOT / "tests" / "r" / "spellings.json").read_text())


def reloaded(model, folder):
    model.save(folder / "m.json")
    return od.load(folder / "m.json")


def refusal(*arguments, **options):
    with pytest.raises(od.OrdinateError) as caught:
        od.fit(*arguments, **options)
    return str(caught.value)


@pytest.mark.parametrize("formula", FROM_R)
def test_matches_r(formula, tmp_path):
    model, wanted = od.fit(od.Source(TABLE, chunk_rows=40), formula), FROM_R[formula]
    for name, level in zip(list(model.estimates)[1:], wanted["levels"]):
        assert name.endswith(f"[{level}]")
    loaded = reloaded(model, tmp_path)
    assert loaded.predict(TABLE).equals(model.predict(TABLE))
    for each in (model, od.update(loaded, TABLE)):
        assert each.coefficients["estimate"].to_list() == close(wanted["estimates"], 1e-9)


def test_whether_a_name_is_a_column_is_settled_at_the_fit(tmp_path):
    named = TABLE.with_columns(pi=pl.col("w"), T=pl.col("k") == 2)
    formula, where = "y ~ I(pi * x) + poly(z, 2, raw=T)", "(b == 'u') == T"
    column, constant = (reloaded(od.fit(t, formula, where=where), tmp_path) for t in (named, TABLE))
    spelled = od.fit(TABLE, "y ~ I(w * x) + z + I(z^2)", where="(b == 'u') == (k == 2)")
    assert estimates(column) == pytest.approx(estimates(spelled))
    assert constant.predict(named).equals(constant.predict(TABLE))
    assert od.update(constant, named).n == 2 * len(TABLE.filter(b="u"))
    with pytest.raises(od.OrdinateError, match="pi"):
        column.predict(TABLE)


def test_a_constant_does_not_hide_a_slip():
    assert "no column F" in refusal(TABLE, "y ~ x + F")
    assert "'T'" in refusal(TABLE, "y ~ x", weights="T")
    timed = TABLE.rename({"x": "t"})
    assert "column 't'" in " ".join(od.fit(timed, "y ~ T").notes)
    assert od.fit(timed, "y ~ t", where="(b == 'u') == T").n == len(TABLE.filter(b="u"))


def test_a_missing_value_is_in_no_list():
    data = {"y": [1.0, 2, 3, 4], "g": ["a", None, "b", "c"], "k": [1, 2, None, 4]}
    assert od.fit(data, "y ~ 1", where="!(g %in% c('a', 'b'))").estimates["Intercept"] == 3
    assert od.fit(data, "y ~ 1", where="k %in% c(1, 2)").estimates["Intercept"] == 1.5


def test_values_outside_the_breaks():
    assert "Widen the breaks" in refusal(TABLE, "y ~ cut(x, c(2, 5, 10))")
    assert "include.lowest" in refusal(TABLE, "y ~ cut(k, c(2, 10, 30))")
    for penalty in (None, od.Ridge(1.0)):
        found = od.fit(TABLE, "y ~ cut(x, 3)", penalty=penalty).predict({"x": [5.0, 50.0, None]})
        assert found["prediction"].is_null().to_list() == [False, True, True]


@pytest.mark.parametrize("digits", ["-1", "2.5", "'a'", "z"])
def test_the_digits_of_labels_are_a_whole_number(digits):
    assert "dig.lab must be a whole number" in refusal(TABLE, f"y ~ cut(x, 3, dig.lab={digits})")


def test_cut_in_groups_and_with_imputation():
    gappy = TABLE.with_columns(pl.when(pl.col("z") < 1).then("x"))
    models = od.fit(gappy, "y ~ cut(x, 3):z", by="b", missing="impute")
    assert models.predict(gappy)["prediction"].null_count() == 0


def test_only_nested_numbers_get_a_note():
    assert "I(x/z)" in " ".join(od.fit(TABLE, "y ~ x/z").notes)
    assert "I(" not in " ".join(od.fit(TABLE, "y ~ a/x").notes)


@pytest.mark.parametrize(
    ("term", "words"),
    [
        ("lead(x)", "add that column"),
        ("shift(x)", "lag(x)"),
        ("s(x)", "smooth(x)"),
        ("te(x, z)", "ns("),
    ],
)
def test_a_lacking_function_is_not_taken_for_a_slip(term, words):
    message = refusal(TABLE, f"y ~ {term}")
    assert words in message
    assert "log" not in message


@pytest.mark.parametrize(
    ("term", "x", "hinted"), [("log(x)", 0, True), ("log(x)", -2, False), ("log(x + 1)", -1, False)]
)
def test_log1p_is_offered_only_where_it_serves(term, x, hinted):
    assert ("log1p" in refusal({"y": [1, 2, 3], "x": [x, 1, 2]}, f"y ~ {term}")) == hinted


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/New_York"])
def test_dates_are_in_the_columns_zone(zone, tmp_path):
    days = pl.Series([datetime(2023, 3, 1) + timedelta(i) for i in range(12)]).dt.replace_time_zone(zone)
    data = pl.DataFrame({"day": days, "y": [9.0, 10, 11] * 2 + [19.0, 20, 21] * 2})
    in_utc = data.with_columns(pl.col("day").dt.convert_time_zone("UTC"))
    for test in ('day >= "2023-03-07"', 'day > "2023-03-06"'):
        model = reloaded(od.fit(data, f"y ~ I({test})"), tmp_path)
        assert estimates(od.update(model, in_utc)) == pytest.approx([10, 10])
        assert od.update(reloaded(od.fit(data, "y ~ 1", where=test), tmp_path), in_utc).n == 12
    assert list(od.fit(data, "y ~ C(day, ref='2023-03-02')").estimates)[1] == "C(day)[2023-03-01]"


def test_labels_of_offsets_and_of_a_repeated_hour():
    assert local_label("2023-03-06 22:00:00", "+02:00") == "2023-03-07"
    labels = [local_label(f"2023-10-29 0{hour}:30:00", "Europe/Berlin") for hour in (0, 1)]
    assert labels == ["2023-10-29 02:30:00", "2023-10-29 02:30:00+01:00"]
