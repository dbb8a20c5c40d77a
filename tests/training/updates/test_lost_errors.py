"""Robust errors need the old rows, so an update or a merge leaves none in their place."""

import json
import math

import polars as pl
import pytest
from helpers import ROOT, errors, estimates, run
from panels import reloaded

import ordinate as od

pytestmark = pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")

DATA = pl.read_csv(ROOT / "tests" / "r" / "instruments.csv").sample(fraction=1, shuffle=True, seed=0)
EARLY, LATE = DATA[::2], DATA[1::2]
OF_ERRORS = ["std_error", "statistic", "p_value", "conf_low", "conf_high"]


def has_no_errors(table):
    return table.select(pl.all_horizontal(pl.col(OF_ERRORS).is_null()).all()).item()


@pytest.mark.parametrize(
    ("formula", "robust", "others"),
    [
        ("y ~ x + sex", {"cluster": "year"}, {}),
        ("y ~ x + sex | firm", {"se": "HC1"}, {"weights": "w"}),
        ("y ~ x + sex + (1 | town)", {"lags": 2}, {}),
        ("y ~ x + sex", {"se": "HC3"}, {"penalty": od.Ridge(1.0)}),
        ("y ~ x + sex | educ ~ near + sibs", {"se": "HC1"}, {}),
    ],
)
def test_there_are_no_errors_anywhere_until_classical_ones_are_asked_for(formula, robust, others, tmp_path):
    first, plain = od.fit(EARLY, formula, **robust, **others), od.fit(DATA, formula, **others)
    model = reloaded(od.update(reloaded(od.update(first, LATE[:20]), tmp_path), LATE[20:]), tmp_path)
    assert estimates(model) == pytest.approx(estimates(plain)) and model.sigma == pytest.approx(plain.sigma)
    tables = model.coefficients, model.estimate("2 * x"), model.means(DATA, "sex"), model.slopes(DATA, "x")
    assert all(map(has_no_errors, tables)) and math.isnan(model.f_statistic)
    assert not [name for name in model.details if name.startswith(("first_stage", "wu_", "sargan"))]
    assert "Std. error" not in str(model) and 'se="classical"' in str(model.notes)
    refused = [lambda: model.covariance, lambda: model.predict(DATA, interval="confidence")]
    refused += [lambda: model.predict(DATA, interval="prediction"), lambda: model.distribution(DATA)]
    for ask in [*refused, lambda: model.wald("x = 0"), lambda: model.anova("II")][
        : -2 if "penalty" in others else None
    ]:
        with pytest.raises(od.OptionError, match=r"old rows.*se=.classical"):
            ask()
    assert has_no_errors(od.merge(od.fit(LATE, formula, **others), first).coefficients)
    restored = od.merge(model, se="classical")
    assert errors(restored) == pytest.approx(errors(plain), rel=1e-6)
    assert not has_no_errors(od.update(restored, LATE).coefficients)


@pytest.mark.parametrize(("formula", "options"), [("y ~ x", {"by": "sex"}), ("y, educ ~ x", {})])
def test_nor_have_groups_or_responses_any(formula, options):
    models = od.update(od.update(od.fit(EARLY, formula, se="HC1", **options), LATE), LATE)
    assert has_no_errors(models.coefficients) and "old rows" in " ".join(str(models).split())
    with pytest.raises(od.OptionError, match="old rows"):
        models.predict(DATA, interval="confidence")


def test_a_first_fit_too_small_for_robust_errors_still_wants_them():
    assert has_no_errors(od.update(od.fit(EARLY[:2], "y ~ x", se="HC1"), LATE).coefficients)


def test_models_without_errors_are_not_compared_and_no_other_kind_is_offered():
    small, large = (od.merge(od.fit(DATA, formula, se="HC1")) for formula in ("y ~ x", "y ~ x + sex"))
    with pytest.raises(od.OptionError, match="old rows"):
        od.compare(small, large)
    with pytest.raises(od.OptionError, match="classical"):
        od.update(small, LATE, se="HC1")


def test_the_commands_take_the_flag(tmp_path):
    path = tmp_path / "m.json"
    od.fit(DATA, "y ~ x", se="HC1").save(path)
    assert "--se classical" in " ".join(run("merge", path, "--save", path).out.split())
    done = run("merge", path, "--save", path, "--se", "classical", "--json")
    assert json.loads(done.out)["std_error_kind"] == "classical"
