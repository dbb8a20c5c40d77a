"""Pictures and sentences of pairs and pooled categories, on data that follow a known rule."""

from functools import cache
from urllib.parse import unquote

import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure

import ordinate as od
from ordinate import plots
from ordinate.display.plots.profiles import Profiler
from ordinate.display.report import gallery
from ordinate.display.report.ranking import ranking_of
from ordinate.display.report.sentences import effect_sentence

FORMULA = "y ~ smooth(x) + smooth(x, z, df=4) + smooth(x, g, df=4) + smooth(g, h) + (1 | u)"


@cache
def fitted():
    """No row has both x and z above 2, nor g at b with h at t."""
    rng, n = np.random.default_rng(0), 700
    x, z, u = rng.integers(0, 5, n), rng.integers(0, 4, n), rng.integers(0, 40, n)
    g, h = rng.choice(["a", "b"], n), rng.choice(list("pqrst"), n)
    y = x * z + 3.0 * (g == "a") * (h == "q") + rng.normal(size=40)[u] + rng.normal(0, 0.1, n)
    data = pl.DataFrame({"x": x, "z": z, "g": g, "h": h, "u": [f"u{i}" for i in u], "y": y})
    data = data.filter(~((x > 2) & (z > 2)) & ~((g == "b") & (h == "t")))
    model = od.fit(data, FORMULA)
    return data, model, model.diagnose(data)


def drawn(term):
    return plots.effect(fitted()[2], term=term, ax=Figure().add_subplot())


def test_a_heat_map_holds_the_explanation_and_is_blank_without_rows():
    data, model, _ = fitted()
    term = "smooth(x, z, df=4)"
    ax = drawn(term)
    shown = ax.collections[0].get_array()
    assert (ax.get_title("left"), ax.get_ylabel()) == (term, "z")
    assert np.argwhere(shown.mask).tolist() == [[3, 3], [3, 4]]
    np.testing.assert_allclose(shown[data["z"], data["x"]], model.explain(data)[term], atol=1e-12)


def test_two_categories_have_the_more_levels_one_above_another():
    ax = drawn("smooth(g, h)")
    assert [label.get_text() for label in ax.get_yticklabels()] == list("pqrst")
    assert np.argwhere(ax.collections[0].get_array().mask).tolist() == [[4, 1]]
    sentence = effect_sentence(Profiler(fitted()[2]), "smooth(g, h)")
    assert sentence.startswith("Together, g and h raise predicted y most, by 2.")
    assert "where g is a and h is q. They lower" in sentence
    assert "on top of" not in sentence


def test_a_number_with_few_levels_gets_curves():
    legend = drawn("smooth(x, g, df=4)").get_legend()
    assert sorted(text.get_text() for text in legend.get_texts()) == ["g = a", "g = b"]


def test_a_pooled_category_shows_its_commonest_levels():
    assert "of 40 levels" in drawn("(1 | u)").get_ylabel()
    assert effect_sentence(Profiler(fitted()[2]), "u").startswith("Among 30 of the commonest levels")


def test_the_report_names_columns_and_shows_two_pairs_however_they_rank(monkeypatch):
    _, model, found = fitted()
    assert {bar.name for bar in ranking_of(model).bars} == {"x", "x with z", "x with g", "g with h", "u"}
    monkeypatch.setattr(gallery, "MOST_EFFECTS", 0)
    first, second = gallery.of_drivers(model, found).pictures
    assert (first.title, second.title) == ("smooth(x, z, df=4)", "smooth(g, h)")
    assert first.caption.endswith("This comes on top of what x does alone.")
    assert "Change in y from the pair" in unquote(first.source)


def test_a_paper_table_tells_pooled_from_absorbed():
    lines = str(od.table([fitted()[1]])).splitlines()
    assert any("SD of u" in line for line in lines) and not any("Absorbed" in line for line in lines)


@pytest.mark.parametrize("second", ["weekday(d)", "C(weekday(d))"])
def test_parts_of_one_date_are_two_sides(second):
    hours = np.arange(24 * 21)
    peak = (hours % 24 == 6) & (hours // 24 % 7 == 2)  # 1970 began on a Thursday
    data = pl.DataFrame({"d": pl.from_epoch(pl.Series(hours * 3600)), "y": 5.0 * peak + np.sin(hours) / 9})
    term = f"smooth(hour(d), {second}, df=8)"
    model = od.fit(data, f"y ~ {term}")
    assert "hour(d) is 6 and weekday(d) is Saturday" in effect_sentence(Profiler(model.diagnose(data)), term)
    assert ranking_of(model).bars[0].name == "hour(d) with weekday(d)"
