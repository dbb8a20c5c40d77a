"""The model file: damaged ones are refused, and released ones still open."""

import json

import polars as pl
import pytest
from helpers import AMES, ROOT, close, run

import ordinate as od

FORMULA = "log(Sale_Price) ~ log(Gr_Liv_Area) + Bldg_Type"
FIXTURES = ROOT / "tests" / "model_files"


@pytest.fixture(scope="module")
def model():
    return od.fit(AMES, FORMULA)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda text: text[: len(text) // 2], "cut off"),
        (
            lambda text: (
                text.replace('"estimates":[6', '"estimates":[7')
                .replace('"estimates":[4', '"estimates":[7')
                .replace('"estimates":[5', '"estimates":[7')
            ),
            "checksum",
        ),
        (lambda text: text.replace('"format_version": 3', '"format_version": 99'), "newer"),
        (lambda text: '{"coef": [1, 2]}', "not an Ordinate model"),
        (lambda text: "a,b\n1,2\n", "not an Ordinate model"),
        (lambda text: "", "not an Ordinate model"),
    ],
)
def test_a_damaged_foreign_or_newer_file_is_refused(model, change, words, tmp_path):
    path = tmp_path / "m.json"
    model.save(path)
    path.write_text(change(path.read_text()))
    result = run("show", path)
    assert result.code == 2 and words in result.err and "m.json" in result.err


def test_the_moments_are_optional_and_layout_is_free(model, tmp_path):
    model.save(tmp_path / "m.json")
    document = json.loads((tmp_path / "m.json").read_text())
    del document["moments"]
    (tmp_path / "m.json").write_text(json.dumps(document, indent=4))
    loaded = od.load(tmp_path / "m.json")
    assert loaded.predict(AMES, interval="prediction").equals(
        model.predict(AMES, interval="prediction")
    ) and str(loaded) == str(model)
    with pytest.raises(od.OptionError, match="needs the moments"):
        loaded.anova()


@pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")
@pytest.mark.parametrize(
    "path", sorted(FIXTURES.glob("v[12]/*.model.json")), ids=lambda path: f"{path.parent.name}/{path.stem}"
)
def test_released_files_still_open_whole(path):
    """Never make these files again: add a folder for each new format."""
    expected, model = (
        json.loads(path.with_name(path.name.replace(".model", ".expected")).read_text()),
        od.load(path),
    )
    predicted = model.predict(pl.read_csv(AMES).head(5), interval=expected["interval"]).drop("note")
    assert predicted.to_dict(as_series=False) == close(expected["predictions"], 1e-13)
    assert model.coefficients.select("estimate", "std_error").to_dict(as_series=False) == close(
        expected["coefficients"], 1e-13
    )
    if expected["rows_after_update"]:
        updated = od.update(model, pl.read_csv(AMES).tail(50))
        assert (
            sum(m.n for m in (updated.values() if isinstance(updated, od.Models) else [updated]))
            == expected["rows_after_update"]
        )


@pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")
def test_a_format_2_file_keeps_its_weekdays_of_utc(tmp_path):
    """It also took 1.10 for 1.1, and R's NA for a level. The numbers are those of its own release."""
    folder = FIXTURES / "v2-readings"
    rows, expected = folder / "rows.csv", json.loads((folder / "expected.json").read_text())
    old = od.load(folder / "utc-weekdays.json")
    assert old.estimates["C(weekday(day))[7]"] > 5  # the Mondays of India
    old.save(tmp_path / "m.json")
    for model in (old, od.load(tmp_path / "m.json")):
        assert model.predict(rows)["prediction"].to_list() == close(expected["predictions"], 1e-13)
        alike = od.fit(rows, old.formula, where="weekday(day) != 3", like=model)
        for updated in (od.update(model, rows), od.merge(model, alike)):
            assert (updated.n, dict(updated.estimates)) == (
                expected["rows"],
                close(expected["updated"], 1e-12),
            )
