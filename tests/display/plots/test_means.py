"""The picture of adjusted means shows the table of `means`."""

import numpy as np
import polars as pl
import pytest
from drawing import assert_readable, drawn
from helpers import ROOT, run

import ordinate as od
from ordinate import plots

PATH = ROOT / "tests" / "r" / "comparisons.csv"
DATA = pl.read_csv(PATH).with_columns(size=pl.col("y").exp())


def marks(ax):
    """Each mark's estimate and the ends of its interval."""
    ends = [segment[:, 0] for bars in ax.collections for segment in bars.get_segments()]
    return np.column_stack([np.concatenate([line.get_xdata() for line in ax.lines]), ends])


def test_a_logged_response_is_drawn_in_its_own_units():
    model, asked = od.fit(DATA, "log(size) ~ a * b + x"), {"by": "b", "at": {"x": 3}, "level": 0.9}
    ax = drawn(plots.means, model, DATA, **asked)
    expected = model.means(DATA, "a", **asked).select("estimate", "conf_low", "conf_high").to_numpy()
    assert marks(ax) == pytest.approx(np.exp(expected))
    assert ax.get_xlabel() == "Typical size, with 90% interval\n(at x = 3)"
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["b = u", "b = v"]
    assert_readable(ax)


def test_groups_get_colours_and_what_is_left_out_is_named():
    ax = drawn(plots.means, od.fit(DATA, "y ~ a", by="b"), DATA)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["b = u", "b = v"]
    assert (
        "the first 20 of 28"
        in drawn(plots.means, od.fit(DATA, "y ~ a + school"), DATA, by="school").get_xlabel()
    )
    data = DATA.filter((pl.col("a") != "s") | (pl.col("b") != "v"))
    with pytest.warns(od.OrdinateWarning, match="not estimable"):
        assert "left out: s:v" in drawn(plots.means, od.fit(data, "y ~ a * b"), data, by="b").get_xlabel()


def test_the_command(tmp_path):
    od.fit(DATA, "y ~ a + x").save(model := tmp_path / "m.json")
    run("plot", model, PATH, "--kind", "means", "--at", "x=2,4", "--level", "0.8", "-o", tmp_path / "m.svg")
    assert all(text in (tmp_path / "m.svg").read_text() for text in ("80% interval", "x = 4"))
    assert (
        "does not use --level"
        in run("plot", model, "--kind", "coefficients", "--level", "0.8", "-o", tmp_path / "c.png").err
    )
