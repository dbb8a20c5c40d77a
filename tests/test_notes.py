"""Code acts on a note's kind and never on its words, and a model file keeps the kind."""

import pickle
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from helpers import ROOT

import ordinate as od
from ordinate.estimators.least_squares import LeastSquares
from ordinate.notes import Note, kind_of

RELEASED = ROOT / "tests" / "model_files" / "v2-notes"  # written by the last release of that format
RNG = np.random.default_rng(0)
DATA = pl.DataFrame({name: RNG.normal(size=120) for name in ("x", "z", "w", "e")}).with_columns(
    y=pl.col("x") + pl.col("e"),
    twice=2 * pl.col("x"),
    a=(pl.int_range(120) // 30).cast(str) + "a",
    b=(pl.int_range(120) // 60 * 3 + pl.int_range(120) % 3).cast(str) + "b",
    g=(pl.int_range(120) % 2).cast(str) + "g",
)
LEAKY = DATA.select("x", "y", "g", cents=100 * pl.col("y"))
FITS = {
    "unconverged": lambda **more: od.fit(DATA, "y ~ x + z", solver=od.GradientDescent(max_steps=1), **more),
    "dependence": lambda **more: od.fit(DATA, "y ~ x + twice", **more),
    "leakage": lambda **more: od.fit(LEAKY, target="y", **more),
    "weak instruments": lambda **more: od.fit(DATA, "y ~ w | x ~ z", **more),
    "unconnected levels": lambda **more: od.fit(DATA, "y ~ x | a + b", **more),
}


def kinds(fitted):
    parts = [fitted, *fitted.values()] if isinstance(fitted, od.Models) else [fitted]
    return [(kind_of(note), str(note)) for part in parts for note in part._notes]


@pytest.mark.filterwarnings("ignore::ordinate.ConvergenceWarning")
@pytest.mark.parametrize("by", [None, "g"])
@pytest.mark.parametrize("kind", FITS)
def test_a_file_keeps_each_kind(kind, by, tmp_path):
    fitted, path = FITS[kind](by=by), tmp_path / "m.json"
    assert kind in dict(kinds(fitted))
    assert all(type(note) is str for note in (*fitted.notes, *fitted.to_dict()["notes"]))
    fitted.save(path)
    assert kinds(od.load(path)) == kinds(fitted)


@pytest.mark.parametrize("kind", FITS)
def test_a_file_of_format_2_gains_the_kind(kind):
    found = [each for each, _ in kinds(od.load(RELEASED / f"{kind.replace(' ', '-')}.json")) if each]
    assert found == [kind]


def test_a_name_does_not_give_a_note_a_kind():
    ((kind, text),) = kinds(od.load(RELEASED / "names.json"))
    assert kind is None and "restates the target: " in text and "did not converge." in text
    data = DATA.with_columns(pl.when(pl.col("z") > -1).then("z").alias("it restates the target"))
    model = od.fit(data, "y ~ `it restates the target`")
    assert "restates" in model.notes[0] and model.notes[0] not in od.update(model, data).notes


def test_an_update_of_a_saved_model_still_warns_of_leakage(tmp_path):
    model = FITS["leakage"]()
    model.save(tmp_path / "m.json")
    assert "restates" in model.notes[0]
    assert model.notes[0] in od.update(od.load(tmp_path / "m.json"), LEAKY).notes


@pytest.mark.parametrize(
    ("notes", "words"),
    [((), "The fit did not converge"), (("A remark.", Note("unconverged", "It gave up.")), "It gave up")],
)
def test_an_estimator_that_fails_in_any_words_gives_a_warning(notes, words, monkeypatch):
    solve = LeastSquares.solve

    def failing(self, task):
        return replace((yield from solve(self, task)), converged=False, notes=notes)

    monkeypatch.setattr(LeastSquares, "solve", failing)
    with pytest.warns(od.ConvergenceWarning, match=words):
        assert not od.fit(DATA, "y ~ x").converged


def test_a_kind_reaches_another_process():
    note = pickle.loads(pickle.dumps(Note("leakage", "Text.")))  # noqa: S301
    assert (kind_of(note), note) == ("leakage", "Text.")
