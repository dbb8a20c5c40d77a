"""A row that has no group is predicted for the population, just as a row of a group never seen is."""

import numpy as np
import polars as pl
import pytest
from helpers import ROOT, run
from panels import reloaded

import ordinate as od

pytestmark = pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")

CSV = ROOT / "tests" / "r" / "pooled.csv"
DATA = pl.read_csv(CSV).with_columns(code=pl.col("g").rank("dense").cast(pl.Int64))
ROWS = DATA[:6]
UNSEEN = {"g": "new", "h": "new", "code": 99}


def figures(table):
    return table.drop("note").to_numpy()


@pytest.mark.parametrize(
    ("formula", "column", "options"),
    [
        ("y ~ x + (1 | g)", "g", {}),
        ("y ~ x + (1 | code)", "code", {"weights": "w"}),
        ("y ~ x + (1 | g) + (1 | h)", "h", {"se": "HC1"}),
        ("y ~ x + (1 | code) | firm", "code", {}),
        ("y ~ x + (1 | g)", "g", {"by": "f"}),
        ("k ~ x + (1 | g)", "g", {"family": "poisson"}),
    ],
)
def test_a_gap_or_no_column_is_an_unseen_level(formula, column, options, tmp_path):
    model = reloaded(od.fit(DATA, formula, **options), tmp_path)
    unseen = ROWS.with_columns(pl.lit(UNSEEN[column]).alias(column))
    gaps = ROWS.with_columns(pl.when(pl.int_range(6) == 0).then(column))
    wanted = figures(model.predict(unseen, interval="prediction"))
    assert np.isfinite(wanted).all()
    for rows, first in ((gaps, 1), (ROWS.drop(column), 0)):
        with pytest.warns(od.OrdinateWarning, match="Every row was predicted"):
            found = model.predict(rows, interval="prediction")
        np.testing.assert_allclose(figures(found)[first:], wanted[first:], rtol=1e-12)
        assert set(found["note"][first:]) == {f"predicted for the population, as {column} is missing"}
    assert model.predict(gaps).row(0) == model.predict(ROWS).row(0)
    assert model.score(ROWS.drop(column)).log_loss == pytest.approx(model.score(unseen).log_loss)
    np.testing.assert_allclose(figures(model.explain(ROWS.drop(column))), figures(model.explain(unseen)))


def test_it_is_the_fixed_part_and_a_table_need_have_no_column_that_it_reads(tmp_path):
    model = od.fit(DATA, "y ~ 1 + (1 | g)")
    model.save(tmp_path / "m.json")
    printed = run("predict", tmp_path / "m.json", "-", stdin="other\n1\n2\n")
    assert "has no column 'g'" in printed.err
    found = pl.read_csv(printed.out.encode())["prediction"].to_list()
    assert found == pytest.approx([model.estimates["Intercept"]] * 2)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x:g + (1 | g)", {}),
        ("y ~ x | g", {}),
        ("y ~ x + (1 | g)", {"by": "g"}),
        ("y ~ x + g", {"auto": True}),
    ],
)
def test_a_column_with_another_use_is_still_needed(formula, options):
    with pytest.raises(od.FormulaError, match="has no column 'g'"):
        od.fit(DATA, formula, **options).predict(ROWS.drop("g"))


def test_noise_that_goes_by_the_group_leaves_no_interval():
    row = od.fit(DATA, "y ~ x + (1 | h)", noise="h").predict(ROWS.drop("h"), interval="prediction").row(0)
    assert np.isfinite(row[0]) and row[1:3] == (None, None) and "no interval: h is missing" in row[3]
