"""Figures say what they are of: the exposure, the levels left out, and the measure of error."""

import numpy as np
import pytest
from drawing import sentence

import ordinate as od
from ordinate import plots
from ordinate.display.report import typical_error

ENDS = {"y": [1, 1, 1, 0, 0, 1, 0, 1, 1, 0, 0, 0, 1], "g": list("aaabbccccdddd")}


def error_of(model, data):
    return typical_error.measured(model, model.score(data), "")


def test_means_are_for_the_real_exposures_and_the_guess_is_said_to_ignore_it():
    years = np.array([1, 1, 10, 20, 30, 40, 50, 60, 70, 80.0])
    data = {"claims": years * np.tile([1, 3], 5), "g": list("ab") * 5, "years": years}
    model = od.fit(data, "claims ~ g + offset(log(years))", family="poisson")
    told = sentence(model.diagnose(data), "g")
    assert told.endswith(f"({3 * years.mean():.0f} against {years.mean():.1f}).")
    assert "The guess ignores years" in error_of(model, data).comparison


@pytest.mark.parametrize("formula", ["y ~ g", "y ~ x | g"])
def test_separated_levels_are_not_called_unseen(formula, tmp_path):
    data = ENDS | {"x": [1, 2, 3, 1, 2, 1, 2, 3, 4, 1, 2, 4, 3]}
    od.fit(data, formula, family="binomial").save(tmp_path / "model.json")
    model = od.load(tmp_path / "model.json")
    assert any("only some rows had y (3 of 5)" in note for note in model.notes)
    with pytest.warns(od.OrdinateWarning, match="separated level of g"):
        notes = model.predict({"g": ["a", "z"], "x": [2, 2]})["note"].to_list()
    assert notes == ["separated level of g, which the fit left out: a", "unseen level of g: z"]
    with pytest.warns(od.OrdinateWarning, match=r"g = a \(where every row had y\) and g = b \(where no row"):
        assert model.means(data, "g")["g"].to_list() == ["c", "d"]
    with pytest.raises(od.OptionError, match="left out g = b as separated"):
        model.means(data, "g", at={"g": "b"})


def test_a_sentence_names_the_separated_levels():
    found = od.fit(ENDS, "y ~ g", family="binomial").diagnose(ENDS)
    told = sentence(found, "g")
    assert told.startswith("Among the levels that have a prediction, ")
    assert "That leaves out g = a (where every row had y) and g = b (where no row had y)." in told


def test_the_gap_to_a_yes_or_no_is_not_called_an_error_in_the_chance():
    data = {"y": [1, 0] * 4, "g": list("aabb") * 2}  # the chances are exactly right
    error = error_of(od.fit(data, "y ~ g", family="binomial"), data)
    assert (error.name, error.model) == ("Typical gap between the chance of y and what happened", "50 points")


@pytest.mark.parametrize("options", [{"penalty": od.Ridge()}, {"auto": True}])
def test_a_penalty_under_huber_s_loss_names_its_measure(options):
    random = np.random.default_rng(0)
    x, z = random.normal(size=(2, 60))
    model = od.fit(
        {"x": x, "z": z, "y": x + random.standard_t(2, 60)}, "y ~ x + z", loss=od.Huber(), **options
    )
    (note,) = [note for note in model.notes if "RMSE" in note]
    assert "Huber-weighted RMSE" in note
    if "penalty" in options:
        assert "Huber-weighted RMSE" in plots.validation_curve(model).get_ylabel()
