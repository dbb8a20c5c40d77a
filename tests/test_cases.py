"""The small hard tables in `cases/`, through the command and on every kernel."""

import csv
import io
import json

import numpy as np
import polars as pl
import pytest
from helpers import ROOT, close, estimates, run

import ordinate as od

CASES = ROOT / "tests" / "cases"


def case(name):
    return json.loads((CASES / name / "case.json").read_text())


@pytest.mark.parametrize("name", sorted(path.name for path in CASES.iterdir() if path.is_dir()))
@pytest.mark.parametrize("chunk_rows", [7, 1000])
def test_case(name, chunk_rows, kernel, tmp_path):
    spec, saved = case(name), tmp_path / "m.json"
    expect, weights = dict(spec["expect"]), ["--weights", spec["weights"]] if spec["weights"] else []
    result = run(
        "fit",
        CASES / name / "train.csv",
        spec["formula"],
        *weights,
        "--chunk-rows",
        chunk_rows,
        "--json",
        "--save",
        saved,
    )
    if "error" in expect:
        assert result.code == 2 and all(word in result.err for word in expect["error"]) and not saved.exists()
        return
    found = result.json()
    found["std_errors"] = {row["term"]: row["std_error"] for row in found["coefficients"]}
    found["coefficients"] = {row["term"]: row["estimate"] for row in found["coefficients"]}
    if "predictions" in expect:
        predicted = run("predict", saved, CASES / name / "new.csv")
        assert predicted.code == 0 and all(word in predicted.err for word in expect.pop("warning", ()))
        rows = csv.DictReader(io.StringIO(predicted.out))
        found["predictions"] = [float(row["prediction"]) if row["prediction"] else None for row in rows]
    for key, value in expect.items():
        own = {term: found[key][term] for term in value} if isinstance(value, dict) else found[key]
        assert own == close(value, spec["rtol"]), key


def test_single_precision_input_is_computed_in_double():
    name = "meter-readings-need-double-precision"
    table, expected = (
        pl.read_csv(CASES / name / "train.csv").cast(pl.Float32),
        case(name)["expect"]["coefficients"],
    )
    x, y = table.drop("bill").to_numpy(), table["bill"].to_numpy()
    assert x.dtype == np.float32
    for model in (od.fit(table, case(name)["formula"]), od.fit_arrays(x, y)):
        assert estimates(model) == pytest.approx(list(expected.values()), rel=1e-12)


def test_descent_copes_with_unscaled_features():
    spec = case("unscaled-features")
    model = od.fit(
        CASES / "unscaled-features" / "train.csv", spec["formula"], solver=od.GradientDescent(tol=1e-12)
    )
    assert model.converged and model.estimates == pytest.approx(
        spec["expect"]["coefficients"], rel=spec["rtol"]
    )


def test_words_that_come_after_the_sample_still_make_a_category(tmp_path):
    rng = np.random.default_rng(0)
    gate = ["7", "30"] * 8000 + ["0A"] * 10
    table = pl.DataFrame({"wait": rng.normal(size=len(gate)), "gate": gate})
    table.write_csv(tmp_path / "late.csv")
    model = od.fit(od.Source(tmp_path / "late.csv", chunk_rows=28), "wait ~ gate")
    assert list(model.estimates) == ["Intercept", "gate[30]", "gate[7]"]
    assert model.estimates["Intercept"] == pytest.approx(table["wait"][-10:].mean(), rel=1e-13)
