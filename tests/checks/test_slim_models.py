"""A slim model has no moments, and so nothing to say of its levels' weights."""

import polars as pl
import pytest
from helpers import ROOT

import ordinate as od

DATA = pl.read_csv(ROOT / "tests" / "r" / "pooled.csv")


@pytest.mark.parametrize("formula", ["y ~ x | g", "y ~ x | g + h", "y ~ x + (1 | g)"])
def test_a_slim_model_with_levels_is_diagnosed_as_far_as_it_can_be(formula, tmp_path):
    full = od.fit(DATA, formula)
    full.save(tmp_path / "m.json", slim=True)
    slim = od.load(tmp_path / "m.json")
    ours, theirs = (model.diagnose(DATA).checks.filter(test="Durbin–Watson") for model in (slim, full))
    assert ours["statistic"][0] == pytest.approx(theirs["statistic"][0]) and ours["p_value"][0] is None
    with pytest.raises(od.OptionError, match="saved slim"):
        slim.influence(DATA)
