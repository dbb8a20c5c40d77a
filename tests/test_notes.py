"""Code acts on a note's kind and never on its words, and a model file keeps the kind."""

import json
import pickle
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import ordinate as od
from ordinate.estimators.least_squares import LeastSquares
from ordinate.model.file.writer import canonical, checksum
from ordinate.notes import Note, kind_of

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


def as_format_2(path):
    document = json.loads(path.read_text())
    for part in (document["model"], *document["model"]["fits"]):
        part["notes"] = [note["text"] for note in part["notes"]]
    document["checksums"]["model"] = checksum(canonical(document["model"]))
    path.write_text(json.dumps(document | {"format_version": 2}))


@pytest.mark.filterwarnings("ignore::ordinate.ConvergenceWarning")
@pytest.mark.parametrize("by", [None, "g"])
@pytest.mark.parametrize("kind", FITS)
def test_a_file_keeps_each_kind_and_an_older_one_gains_it(kind, by, tmp_path):
    fitted, path = FITS[kind](by=by), tmp_path / "m.json"
    assert kind in dict(kinds(fitted))
    assert all(type(note) is str for note in (*fitted.notes, *fitted.to_dict()["notes"]))
    fitted.save(path)
    assert kinds(od.load(path)) == kinds(fitted)
    as_format_2(path)
    assert kinds(od.load(path)) == kinds(fitted)


@pytest.mark.parametrize("words", ["it restates the target: yes", "it did not converge."])
def test_a_name_does_not_give_a_note_a_kind(words, tmp_path):
    data = DATA.with_columns(pl.when(pl.col("z") > -1).then("z").alias(words))
    model, path = od.fit(data, f"y ~ `{words}`"), tmp_path / "m.json"
    model.save(path)
    as_format_2(path)
    assert words in model.notes[0] and kinds(od.load(path)) == [(None, model.notes[0])]
    assert model.notes[0] not in od.update(model, data).notes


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
