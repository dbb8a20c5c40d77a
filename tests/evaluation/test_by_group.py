"""`evaluate(by=)` against a loop over the groups."""

import numpy as np
import polars as pl
import pytest
from helpers import run
from panels import panel

import ordinate as od

DATA = panel()


@pytest.mark.parametrize("scheme", [{"fold_column": "fold"}, {"folds": "loo"}])
@pytest.mark.parametrize("options", [{"formula": "y ~ a + c"}, {"formula": "y ~ a | fold2", "weights": "w"}])
def test_the_errors_are_those_of_the_groups_pooled(scheme, options):
    data = DATA.with_columns(fold2=pl.col("firm") % 3)
    each = [od.evaluate(rows, **scheme, **options).cv for _, rows in data.group_by("region")]
    result = od.evaluate(data, by="region", **scheme, **options)
    assert result.cv.n == 300 and list(result.model) == ["east", "north", "west"]
    assert result.cv.rmse == pytest.approx(np.sqrt(sum(s.n * s.rmse**2 for s in each) / 300))
    assert result.cv.mae == pytest.approx(sum(s.n * s.mae for s in each) / 300)


def test_each_fold_is_tuned_without_its_rows():
    options, squares = {"formula": "y ~ a + smooth(c)", "by": "region"}, 0
    for _, held in DATA.group_by("fold"):
        with pytest.warns(od.OrdinateWarning, match="outside the training range"):
            found = od.fit(DATA.filter(pl.col("fold") != held["fold"][0]), **options).predict(held)
        squares += ((found["prediction"] - held["y"]) ** 2).sum()
    assert od.evaluate(DATA, fold_column="fold", **options).cv.rmse == pytest.approx(np.sqrt(squares / 300))


def test_the_baseline_is_the_mean_of_all_the_training_rows():
    train, test = (
        DATA[:200],
        DATA[200:].with_columns(
            region=pl.when(pl.int_range(100) > 0).then("region").otherwise(pl.lit("new"))
        ),
    )
    score = od.evaluate(train, "y ~ a", by="region", test=test).test
    assert (score.n, score.n_unpredicted) == (99, 1) and "unseen group" in score.notes[0]
    assert score.baseline_rmse == pytest.approx(np.sqrt(((test["y"][1:] - train["y"].mean()) ** 2).mean()))


def test_the_command_chooses_saves_and_reports(tmp_path):
    model, page = tmp_path / "m.json", tmp_path / "r.html"
    flags = "--by", "region", "--curve", "--save", model, "--report", page, "--json"
    result = run("evaluate", "-", "y ~ c", "y ~ a", *flags, stdin=DATA.write_csv()).json()
    assert result["formula"] == "y ~ a" and len(result["model"]["models"]) == len(od.load(model)) == 3
    assert "pooled" in page.read_text() and "are not the" not in page.read_text()


def test_holding_out_the_groups_themselves_is_refused():
    with pytest.raises(od.OptionError, match="no row could be predicted"):
        od.evaluate(DATA, "y ~ a", by="region", groups="region", folds=3)
