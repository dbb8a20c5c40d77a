"""Effects are averages over real rows, and nothing is drawn or said where there are none."""

import html
import re
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from drawing import assert_readable, drawn, labels, sentence
from scipy.special import expit, logit

import ordinate as od
from ordinate import plots
from ordinate.display.report import gallery


def noise(n, seed=0):
    return np.random.default_rng(seed).normal(size=n)


def curve(ax):
    return ax.lines[-1].get_data()


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


@pytest.fixture
def words(monkeypatch):
    """The text of a report, without the time that its pictures take."""
    monkeypatch.setattr(
        gallery,
        "picture",
        lambda _, caption="", names=(), extra=0: [gallery.Picture("", "", caption, False)],
    )

    def text(model, data):
        page = re.sub(r"(?s)<style.*?</style>", "", od.report(model, data=data).html)
        return " ".join(html.unescape(re.sub("<[^>]+>", " ", page)).split())

    return text


@pytest.mark.parametrize("formula", ["y ~ x + (1 | school)", "y ~ x + (1 | school) + (1 | term)"])
def test_a_pooled_line_is_the_population_s(formula, tmp_path):
    school, term = np.repeat(list("ABCDEF"), [40, *[8] * 5]), np.resize(list("pppqr"), 80)
    y = noise(80) + noise(80, 1) + 30 * (school == "A") + 5 * (term == "p")
    data = {"school": school, "term": term, "x": noise(80), "y": y}
    od.fit(data, formula).save(tmp_path / "m.json")
    model = od.load(tmp_path / "m.json")
    for picture in plots.effect, plots.fitted_curve:
        x, y = curve(drawn(picture, model, data, term="x"))
        assert y == pytest.approx(model.estimates["Intercept"] + model.estimates["x"] * x)


def test_the_arm_on_top_is_that_of_the_means():
    """At the commonest site, the other arm is better."""
    site, arm = np.repeat(list("pqr"), [24, 20, 20]), np.tile(["new", "old"], 32)
    data = {"site": site, "arm": arm, "y": (arm == "new") * np.where(site == "p", -1, 4) + noise(64) / 9}
    model = od.fit(data, "y ~ arm * site")
    heights, _ = curve(drawn(plots.effect, model, data, term="arm"))
    assert heights == pytest.approx([data["y"][arm == own].mean() for own in ("new", "old")])
    assert heights.argmax() == model.means(data, "arm")["estimate"].arg_max() == 0


def test_a_chance_and_its_band_match_statsmodels():
    data = pd.DataFrame({"g": list("ab") * 100, "x": 2 * noise(200), "n": [1, 1, 3, 2] * 50})
    data["y"] = (data.x + (data.g == "b") + 2 * noise(200, 1) > 0).astype(int)
    ax = drawn(
        plots.effect, od.fit(data, "y ~ g + x", family="binomial", frequency_weights="n"), data, term="g"
    )
    rows = data.loc[data.index.repeat(data.n)]
    peer = smf.logit("y ~ g + x", rows).fit(disp=False)
    for level, mean, ends in zip("ab", curve(ax)[0], ax.collections[0].get_segments(), strict=True):
        found = peer.get_prediction(rows.assign(g=level), average=True)
        reach = 1.959964 * found.se / (mean * (1 - mean))
        assert mean == pytest.approx(found.predicted, rel=1e-6)
        assert ends[:, 0] == pytest.approx(expit(logit(mean) + np.array([-1, 1]) * reach), rel=1e-5)


def test_many_rows_are_thinned_without_moving_the_average():
    data = pd.DataFrame({"x": noise(6000), "z": np.exp(noise(6000, 1)), "g": list("aab") * 2000})
    data["y"] = data.x * np.where(data.g == "a", 1, -3) + data.z + noise(6000, 2)
    model = od.fit(data, "y ~ x * g + z")
    x, y = (own[::8] for own in curve(drawn(plots.effect, model, data, term="x")))
    expected = [model.predict(data.assign(x=value))["prediction"].mean() for value in x]
    assert y == pytest.approx(expected, abs=0.05 * data.y.std())


def test_columns_that_determine_each_other_move_together(words):
    """Alone, each would move the prediction a hundred times as far as any row does."""
    a = np.linspace(0, 10, 300)
    data = {"a": a, "b": (b := a + noise(300) / 300), "y": 101 * a - 100 * b}
    text = words(od.fit(data, "y ~ a + b"), data)
    assert re.search(r"As a goes from \S+ to \S+, predicted y rises by 9\.\d+\. Here b changes too", text)
    assert "As b goes" not in text


def test_a_nested_category_takes_its_outer_one_along():
    town = np.repeat(list("pqrs"), 10)
    data = {
        "town": town,
        "land": np.where(town < "r", "N", "S"),
        "y": np.repeat([1, 3, 10, 14], 10) + noise(40) / 9,
    }
    model = od.fit(data, "y ~ land + town")
    for column in "town", "land":
        expected = pd.DataFrame(data).groupby(column).y.mean().to_numpy()
        assert curve(drawn(plots.effect, model, data, term=column))[0] == pytest.approx(expected)


def test_a_number_that_settles_another_goes_with_it_under_auto():
    chick = np.repeat(np.arange(20.0), 6)
    y = np.repeat(noise(20), 6) + 2 * (chick % 5) + noise(120, 1) / 9
    data = pd.DataFrame({"litter": chick, "diet": chick // 5 % 2, "y": y})
    _, heights = curve(drawn(plots.effect, od.fit(data, "y ~ .", auto=True), data, term="diet"))
    assert heights == pytest.approx(data.groupby("diet").y.mean().to_numpy(), abs=0.1)


def test_an_empty_cell_is_not_drawn_told_or_averaged():
    data = pd.DataFrame({"a": list("ppqqp") * 8, "b": list("uvuvw") * 8})
    data["y"] = np.tile([1, 2, 4, 7, 50], 8) + noise(40) / 1e6
    found = od.fit(data, "y ~ a * b").diagnose(data)
    assert [len(line.get_xdata()) for line in drawn(plots.effect, found, term="a:b").lines[1::2]] == [2, 2, 1]
    assert sentence(found, "a:b").endswith("+3 where b is u and +5 where b is v.")
    assert "4 higher where a is q than where it is p. This leaves out 20% of the rows" in sentence(found, "a")


def test_each_curve_ends_with_its_rows():
    x = np.arange(40.0)
    data = {"x": x, "g": np.where(x < 25, "a", "b"), "y": np.abs(x - 25) + noise(40) / 9}
    found = od.fit(data, "y ~ x * g").diagnose(data)
    lines = drawn(plots.effect, found, term="x:g").lines[1::2]
    assert [tuple(line.get_xdata()[[0, -1]]) for line in lines] == [(0, 24), (25, 39)]
    assert re.search(r"to 24, .* where g is a\. As x goes from 25 to", sentence(found, "x:g"))


def test_an_average_that_hides_its_driver_says_so():
    data = pd.DataFrame({"x": np.repeat(np.arange(10.0), 2), "g": list("ab") * 10})
    data["y"] = (data.x - 4.5) * np.where(data.g == "a", 1, -1)
    told = sentence(od.fit(data, "y ~ x * g").diagnose(data), "x")
    assert f"typically moves by {data.x.std(ddof=0):.3g}, and the move depends on g." in told


def test_a_driver_that_acts_in_rare_rows_is_followed_to_them():
    x = np.append(np.linspace(0, 1, 97), [60, 80, 100])
    data = {"x": x, "y": 2 * x}
    assert (
        sentence(od.fit(data, "y ~ x").diagnose(data), "x")
        == "As x goes from 0 to 100, predicted y rises by 200."
    )


def test_a_date_takes_its_parts_along():
    days = [date(2021, 1, 1) + timedelta(i) for i in range(365)]
    data = {"day": days, "y": [day.month + i / 365 + i % 2 / 9 for i, day in enumerate(days)]}
    _, y = curve(drawn(plots.effect, od.fit(data, "y ~ day + C(month(day))"), data, term="day"))
    assert y[[0, -1]] == pytest.approx([1, 13], abs=0.2)


def test_no_picture_goes_below_zero_where_the_response_cannot():
    data = {"x": (x := np.linspace(0, 1, 200)), "z": (z := np.exp(noise(200))), "y": x * z**2}
    ax = drawn(plots.effect, od.fit(data, "y ~ x + z"), data, term="x")
    assert ax.lines[0].get_ydata().min() == 0
    assert not [text for text, _ in labels(ax) if text.startswith("−")]


def test_a_flag_has_two_ticks_and_a_legend_has_only_what_is_drawn():
    data = {"flag": [0, 1] * 15, "x": noise(30), "y": np.tile([0, 3], 15) + noise(30, 1)}
    ax = drawn(plots.effect, od.fit(data, "y ~ flag + x", penalty=od.Lasso(0.1)), data, term="flag")
    assert [label.get_text() for label in ax.get_xticklabels()] == ["0", "1"]
    assert not ax.collections and legend(ax) == ["average", "rows, adjusted"]


def test_long_names_are_folded_and_not_cut():
    name, response = "required_car_parking_spaces_at_the_hotel", "average_price_per_room_and_night_in_euros"
    levels = ["breakfast_and_one_other_meal_a_day", "bed_and_breakfast"]
    data = {name: levels * 15, "lead_time_in_days": noise(30), response: noise(30, 1)}
    found = od.fit(data, f"{response} ~ {name} * lead_time_in_days").diagnose(data)
    for term in name, f"{name}:lead_time_in_days":
        assert_readable(ax := drawn(plots.effect, found, term=term, size=(4.6, 3.4)))
        text = " ".join(text.replace("\n", "") for text, _ in labels(ax))
        assert all(whole in text for whole in (name, response, *levels))


def test_the_first_screens_are_plain_and_no_folder_is_named(tmp_path, words):
    (folder := tmp_path / "Ann and Bo").mkdir()
    data = pd.DataFrame({"x": noise(300), "g": list("abcdef") * 50})
    data.assign(y=data.x + noise(300, 1) ** 3 * np.exp(data.x)).to_csv(file := folder / "a.csv", index=False)
    text = words(od.fit(file, "y ~ x + (1 | g)"), file)
    first, details = text.split("The details")
    assert "300 rows of a.csv" in first and "Ann" not in text and tmp_path.name not in text
    assert [(word in first, word in details) for word in ("REML", "kurtosis")] == [(False, True)] * 2
    assert "--" not in first


def test_a_notebook_shows_a_report_that_has_no_path():
    page = od.report(od.fit({"<x>": noise(9), "y": noise(9, 1)}, "y ~ ."))
    frame = re.fullmatch(r'<iframe [^<>]* srcdoc="([^"<>]*)"></iframe>', page._repr_html_())
    assert html.unescape(frame[1]) == page.html and "&lt;x&gt;" in page.html
