"""Pictures and sentences of pairs and pooled categories, on data that follow a known rule."""

from functools import cache
from urllib.parse import unquote

import numpy as np
import polars as pl
import pytest
from drawing import sentence
from matplotlib.figure import Figure

import ordinate as od
from ordinate import plots
from ordinate.display.report import gallery
from ordinate.display.report.ranking import ranking_of

FORMULA = "y ~ smooth(x) + smooth(x, z, df=4) + smooth(x, g, df=4) + smooth(g, h) + (1 | u)"


@cache
def fitted():
    """No row has both x and z above 2, nor g at b with h at t."""
    rng, n = np.random.default_rng(0), 700
    x, z, u = rng.integers(0, 5, n), rng.integers(0, 5, n), rng.integers(0, 40, n)
    g, h = rng.choice(["a", "b"], n), rng.choice(list("pqrst"), n)
    y = x * z + 3.0 * (g == "a") * (h == "q") + rng.normal(size=40)[u] + rng.normal(0, 0.1, n)
    data = pl.DataFrame({"x": x, "z": z, "g": g, "h": h, "u": [f"u{i}" for i in u], "y": y})
    data = data.filter(~((x > 2) & (z > 2)) & ~((g == "b") & (h == "t")))
    model = od.fit(data, FORMULA)
    return data, model, model.diagnose(data)


def drawn(term):
    return plots.effect(fitted()[2], term=term, ax=Figure().add_subplot())


def test_a_heat_map_holds_the_average_prediction_and_is_blank_without_rows():
    data, model, _ = fitted()
    ax = drawn("smooth(x, z, df=4)")
    shown = ax.collections[0].get_array()
    assert (ax.get_title("left"), ax.get_ylabel()) == ("Effect of x and z", "z")
    assert np.argwhere(shown.mask).tolist() == [[3, 3], [3, 4], [4, 3], [4, 4]]
    for x, z in (0, 0), (4, 2), (1, 4):
        changed = data.with_columns(x=x, z=z, u=pl.lit("a new one"))
        with pytest.warns(od.OrdinateWarning, match="unseen level"):
            assert shown[z, x] == pytest.approx(model.predict(changed)["prediction"].mean())


def test_two_categories_have_the_more_levels_one_above_another():
    ax = drawn("smooth(g, h)")
    assert [label.get_text() for label in ax.get_yticklabels()] == list("pqrst")
    assert np.argwhere(ax.collections[0].get_array().mask).tolist() == [[4, 1]]
    told = sentence(fitted()[2], "smooth(g, h)")
    assert told.startswith("Predicted y is highest where g is a and h is q. That is 3.")


def test_a_number_with_few_levels_gets_curves():
    legend = drawn("smooth(x, g, df=4)").get_legend()
    assert sorted(text.get_text() for text in legend.get_texts()) == ["g = a", "g = b"]


def test_a_pooled_category_shows_its_commonest_levels():
    assert "of 40 levels" in drawn("(1 | u)").get_ylabel()
    assert sentence(fitted()[2], "u").startswith("Among the 30 commonest levels")


def test_the_report_names_columns_and_shows_two_pairs_however_they_rank(monkeypatch):
    _, model, found = fitted()
    assert {bar.name for bar in ranking_of(model, None).bars} == {
        "x",
        "x with z",
        "x with g",
        "g with h",
        "u",
    }
    monkeypatch.setattr(gallery, "MOST_EFFECTS", 0)
    first, second = gallery.of_drivers(model, found, None).pictures
    assert (first.title, second.title) == ("Effect of x and z", "Effect of g and h")
    assert "grey where there are no rows" in unquote(first.source)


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
    assert "hour(d) is 6 and weekday(d) is Saturday" in sentence(model.diagnose(data), term)
    assert ranking_of(model, None).bars[0].name == "hour(d) with weekday(d)"
