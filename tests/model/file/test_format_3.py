"""A file of format 3 for each kind of model still gives what its release gave. Never make them again.

Each `.expected.json` has the keywords of its fit. The rows were the first 420 of `rows.csv`, but for plain
products, which need more.
"""

import json
import math

import polars as pl
import pytest
from helpers import ROOT

import ordinate as od

FOLDER = ROOT / "tests" / "model_files" / "v3"
ROWS = pl.read_csv(FOLDER / "rows.csv", try_parse_dates=True)
pytestmark = pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")


def columns(table):
    numbers = table.select(pl.selectors.numeric()).fill_nan(None)
    return {f"{name} {i}": value for name in numbers.columns for i, value in enumerate(numbers[name][:12])}


def figures(model):
    if isinstance(model, od.Models):
        return columns(model.statistics)
    named = {name: getattr(model, name, None) for name in ("n", "sigma", "r_squared", "df_residual", "aic")}
    return {
        name: value
        for name, value in (named | dict(model.details)).items()
        if value is not None and math.isfinite(value)
    }


def updated(model):
    later = od.update(model, ROWS[360:])
    return figures(later) | columns(later.predict(ROWS[-8:]))


QUESTIONS = {
    "figures": figures,
    "coefficients": lambda model: columns(model.coefficients),
    "predictions": lambda model: columns(model.predict(ROWS[410:430])[8:14]),
    "confidence": lambda model: columns(model.predict(ROWS[410:430], interval="confidence")[8:14]),
    "intervals": lambda model: columns(model.predict(ROWS[410:430], interval="prediction")[8:14]),
    "forecasts": lambda model: columns(model.forecast(ROWS[:420], 3, future=ROWS[420:].drop("y", "amount"))),
    "update": updated,
}


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.model.json")), ids=lambda path: path.stem)
def test_a_released_file_answers_as_it_did(path, tmp_path):
    expected = json.loads(path.with_name(path.name.replace(".model", ".expected")).read_text())
    model = od.load(path)
    for question, answer in expected["answers"].items():
        found = QUESTIONS[question](model)
        tolerance = 1e-5 if question == "update" else 1e-9  # an update may search for its strengths again
        for name, value in answer.items():
            assert found[name] == (value if value is None else pytest.approx(value, tolerance)), (
                question,
                name,
            )
    assert str(model)
    model.save(tmp_path / "again.json")
    assert od.load(tmp_path / "again.json").coefficients.equals(model.coefficients)
