"""Which columns are identifiers; and that trials and folds follow the recipe of the returned model."""

from datetime import date, timedelta
from functools import partial

import numpy as np
import polars as pl
import pytest

import ordinate as od
from ordinate.training import fit
from ordinate.training.auto import survey

pytestmark = pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")
N = 40
COUNT = np.arange(1, N + 1)


def noise(n=N, seed=0, size=1.0):
    return np.random.default_rng(seed).normal(0, size, n)


def is_left_out(name, x, y, copies=1, **options):
    data = pl.concat([pl.DataFrame({name: x, "z": noise(len(y), 5), "y": y, "w": 2})] * copies)
    notes = od.fit(data, "y ~ .", auto=True, penalty=od.Ridge(1.0), **options).notes
    return f"--auto left out as identifiers: {name}." in notes


def test_ages_that_do_not_repeat_are_no_identifier():
    age = np.random.default_rng(0).permutation(np.arange(20, 70))[:30]
    data = {"age": age, "y": 3 * age + noise(30, 1, 3)}
    assert od.fit(data, target="y").score(data).rmse < 5


@pytest.mark.parametrize(
    ("name", "x", "y"),
    [
        ("height", COUNT + 57, np.sort(noise())),
        ("Größe", COUNT + 157, noise()),
        ("dose", COUNT, noise()),
        ("x", COUNT, noise()),
        ("atomic_number", COUNT, noise()),
        ("Year", COUNT + 1979, np.exp(noise()).cumsum()),
        ("menge", COUNT, COUNT + noise(size=10)),
        ("menge", COUNT, 3 * COUNT + noise(size=0.5)),  # it never turns back
        ("menge", COUNT, np.exp(COUNT / 5)),
        ("menge", COUNT, (COUNT - 20) ** 2 + noise(size=30)),
        ("menge", np.random.default_rng(0).permutation(COUNT), noise()),
        ("store_id", COUNT % 8, noise()),
    ],
)
def test_predictors_stay(name, x, y):
    assert not is_left_out(name, x, y)


@pytest.mark.parametrize("name", ["id", "Unnamed: 0", "rownames", "...1", "#", "PassengerId", "Order No."])
@pytest.mark.usefixtures("with_flags")
def test_a_column_named_as_an_identifier_goes_whatever_it_predicts(name):
    assert is_left_out(name, 1000 + 7 * COUNT, COUNT + noise())


@pytest.mark.parametrize(
    ("x", "y"),
    [(COUNT, noise()), (COUNT - 1, np.sort(noise())), (COUNT + 500, -np.sort(noise(size=3).round()))],
)
@pytest.mark.usefixtures("with_flags")
def test_a_count_of_rows_goes_under_any_name(x, y):
    assert is_left_out("X", x, y)


@pytest.mark.usefixtures("with_flags")
def test_a_count_of_rows_shows_in_a_few_of_them(monkeypatch):
    assert is_left_out("X", np.arange(200), np.sort(noise(200)), where="z > 0.5")
    monkeypatch.setattr(survey, "_DRAWN_ROWS", 100)
    assert is_left_out("X", np.arange(5000), np.sort(noise(5000)))
    assert not is_left_out("X", np.arange(5000), np.sqrt(np.arange(5000)))


@pytest.mark.usefixtures("with_flags")
def test_copies_of_rows_do_not_hide_an_identifier():
    assert is_left_out("id", COUNT, noise(), copies=2)
    assert is_left_out("id", COUNT, noise(), frequency_weights="w")


def test_a_column_that_was_left_out_does_not_give_the_answer_away():
    y = np.sort(noise(100))
    model = od.fit({"a": y + noise(100, 1), "y": y, "id": np.arange(100)}, target="y")
    assert not any("'id' restates" in note for note in model.notes)
    assert model.details["held_out_rmse"] > 0.4


@pytest.mark.parametrize("function", [od.fit, partial(od.evaluate, folds=2)])
def test_every_part_has_the_terms_of_the_whole(function, monkeypatch):
    """Each column is just past the bound of some rule, which three quarters of the rows are not."""
    n, rows = 56, np.arange(56)
    data = {
        "who": [f"p{i % 42}" for i in rows],  # too few levels for an identifier
        "rare": np.where(rows == 3, 2, rows % 2),  # enough values to smooth
        "once": 1.0 * (rows == 7),  # not constant
        "day": [date(2024, 1, 1) + timedelta(int(13 * (i / 55) ** 20)) for i in rows],  # two weeks
        "y": noise(n),
    }
    recipes, prepared = [], fit.prepared
    monkeypatch.setattr(fit, "prepared", lambda own, *rest: recipes.append(own) or prepared(own, *rest))
    result = function(data, target="y")
    names = " ".join(getattr(result, "model", result).estimates)
    assert all(name in names for name in ("who[", "smooth(rare)", "once", "weekday(day)"))
    assert len(recipes) > 1 and {(r.design.formula.terms, r.seeks_pairs) for r in recipes} == {
        (recipes[-1].design.formula.terms, True)
    }
