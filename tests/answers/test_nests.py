"""Means with nested categories. `tests/r/comparisons.R` has emmeans' numbers."""

import json

import numpy as np
import polars as pl
import pytest
from helpers import ROOT, run
from panels import reloaded

import ordinate as od

PATH = ROOT / "tests" / "r" / "comparisons.csv"
R, DATA = json.loads(PATH.with_suffix(".json").read_text())["nested"], pl.read_csv(PATH)


def assert_matches(table, expected):
    for name in ("estimate", "std_error", "p_value"):
        assert table[name].to_list() == pytest.approx(list(expected[name]), rel=1e-6, abs=1e-8), name


@pytest.mark.parametrize(
    "terms",
    [
        "arm + school + b + x",
        "school + arm + b + x",
        "arm/school + b + x",
        "arm + b + x | school",
        "b + x | arm + school",
    ],
)
def test_a_nest_in_the_data_however_it_is_written(terms, tmp_path):
    model = reloaded(od.fit(DATA, f"y ~ {terms}", weights="w"), tmp_path)
    for column in ("arm", "b", "school"):
        assert_matches(model.means(od.Source(DATA, chunk_rows=40), column), R[column])
    assert_matches(model.means(DATA, "arm", pairwise=True), R["arm_pairs"])
    assert_matches(model.means(DATA, "school", by="arm", pairwise=True), R["schools_in_arms"])


def test_a_nest_in_the_formula_whose_labels_repeat():
    model = od.fit(DATA, "y ~ school/room + b")
    for column in ("school", "room", "b"):
        assert_matches(model.means(DATA, column), R[f"written_{column}"])
    assert model.means(DATA, "room", contrasts="control", adjust="none")["contrast"][1] == "i:B - i:A"
    with pytest.warns(od.OrdinateWarning, match="lacks some of the training rows"):
        model.means(DATA[:100], "school")


@pytest.mark.parametrize("terms", ["arm/school/room", "arm + school/room"])
def test_three_levels(terms):
    assert_matches(od.fit(DATA, f"y ~ {terms}").means(DATA, "arm"), R["deep_arm"])


def test_an_arm_is_the_average_of_its_schools():
    schools = DATA.group_by("arm", "school").agg(pl.col("y").mean()).sort("school")
    expected = schools.group_by("arm").agg(pl.col("y").mean()).sort("arm")["y"].to_list()
    model = od.fit(DATA, "y ~ arm/school")
    assert model.means(DATA, "arm")["estimate"].to_list() == pytest.approx(expected)
    found = model.means(DATA, "school", contrasts={"gap": {"A": 1, "G": -1}})
    assert found["estimate"].to_list() == pytest.approx([schools["y"][0] - schools["y"][-1]])
    assert model.means(DATA, "school", at={"arm": "new"})["school"].to_list() == ["A", "B"]
    with pytest.raises(od.OptionError, match="nested in arm"):
        model.means(DATA, "school", at={"arm": "new", "school": "G"})


@pytest.mark.parametrize("kind", [pl.Boolean, pl.Int64])
def test_a_flag_that_is_asked_about_holds_a_nest(kind):
    data = DATA.with_columns(new=(pl.col("arm") == "new").cast(kind))
    schools = data.group_by("school").agg(pl.col("y").mean()).sort("school")["y"].to_numpy()
    found = od.fit(data, "y ~ new | school").means(data, "new")["estimate"].to_list()
    assert found == pytest.approx([np.mean(schools[2:]), np.mean(schools[:2])])


def test_a_few_rows_do_not_suggest_a_nest():
    model = od.fit(DATA, "y ~ a + b")
    rows = {"a": list("pqrs"), "b": list("uuuv")}
    assert_matches(model.means(rows, "b"), model.means(DATA, "b"))


def test_groups_of_which_only_one_is_nested():
    data = DATA.with_columns(arm=pl.when(b="u").then("arm").otherwise("room"))
    found = od.fit(data, "y ~ arm + school", by="b").means(data, "school")
    assert found["arm"].is_null().to_list() == [False] * 7 + [True] * 7
    assert found.columns[:4] == ["group", "school", "arm", "estimate"]


def test_the_command_names_the_nest(tmp_path):
    od.fit(DATA, "y ~ arm + school").save(tmp_path / "m.json")
    assert "Nested: school in arm." in run("means", tmp_path / "m.json", PATH, "arm").out
