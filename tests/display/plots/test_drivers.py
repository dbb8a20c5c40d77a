"""The pictures of importance and of one row, and the percentages on the axes of a logged response."""

import numpy as np
import polars as pl
import pytest
from drawing import assert_readable, drawn
from helpers import AMES, run

import ordinate as od
from ordinate import plots


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    x, z, w = rng.uniform(1, 5, (3, 120))
    g = np.array(list("abc") * 40)
    y = np.exp(0.5 * x - 0.1 * z + 0.4 * (g == "b") + rng.normal(size=120) / 20)
    return pl.DataFrame({"x": x, "z": z, "w": w, "g": g, "y": y})


def bars(ax):
    return {label.get_text(): bar.get_width() for label, bar in zip(ax.get_yticklabels(), ax.patches)}


def percent(text):
    return float(text.replace("−", "-").replace(",", "").rstrip("%"))


def test_importance_is_the_spread_of_each_contribution(data):
    model = od.fit(data, "y ~ z + x")
    shown = bars(drawn(plots.importance, model))
    assert list(shown) == ["x", "z"]
    assert shown == pytest.approx({c: abs(model.estimates[c]) * data[c].std(ddof=0) for c in "xz"})


@pytest.mark.parametrize(
    ("formula", "options"),
    [("y ~ x * g", {"weights": "w"}), ("y ~ x + z | g", {"se": "HC1"}), ("y ~ x + z", {"by": "g"})],
)
def test_the_bars_of_a_row_lead_from_the_baseline_to_its_prediction(data, tmp_path, formula, options):
    od.fit(data, formula, **options).save(tmp_path / "m.json")
    model = od.load(tmp_path / "m.json")
    ax = drawn(plots.explain, model, data.drop("y", "w"), row=5)
    prediction, baseline = model.predict(data)["prediction"][4], float(ax.get_xlabel().split()[-1])
    assert baseline + sum(bars(ax).values()) == pytest.approx(prediction, abs=0.006)  # four digits are shown
    assert ax.get_title("left") == f"Why row 5 is predicted at {prediction:.4g}"
    assert f"x = {data['x'][4]:.4g}" in bars(ax)
    assert ("g = b" in bars(ax)) == ("by" not in options)


@pytest.mark.parametrize("log", ["log", "log10"])
def test_the_percentages_of_a_row_multiply_up_to_its_prediction(data, log):
    model = od.fit(data, f"{log}(y) ~ x + z + g")
    ax = drawn(plots.explain, model, data, row=2)
    factors = [1 + percent(text.get_text()) / 100 for text in ax.texts]
    assert float(ax.get_xlabel().split()[-1]) * np.prod(factors) == pytest.approx(
        model.predict(data)["prediction_original"][1], rel=0.02
    )


def test_ticks_stand_at_their_percentages(data):
    model = od.fit(data, "log(y) ~ x + z")
    ax = drawn(plots.effect, model, data, term="x")
    typical = np.log(data["y"]).mean()
    shares = [percent(label.get_text()) for label in ax.get_yticklabels()]
    assert len(shares) >= 3
    assert 100 * np.expm1(ax.get_yticks() - typical) == pytest.approx(shares, abs=1e-9)


def test_a_term_of_many_columns_shares_a_bar_with_the_terms_of_those_columns(data):
    model = od.fit(data, "y ~ smooth(x) + g + z + x:w + smooth(x, z, w, df=20)")
    row = model.explain(data).row(0, named=True)
    together = row["prediction"] - row["baseline"] - row["g"]
    shown = bars(drawn(plots.explain, model, data))
    assert shown == pytest.approx({"x, z and w together": together, "g = a": row["g"]})


def test_terms_without_room_are_added_into_one_bar():
    model = od.fit(AMES, "log(Sale_Price) ~ .")
    ax, row = drawn(plots.explain, model, AMES, size=(4.6, 2.2)), model.explain(AMES).row(0, named=True)
    assert list(bars(ax))[-1].endswith("other terms")
    assert sum(bars(ax).values()) == pytest.approx(row["prediction"] - row["baseline"])
    assert_readable(drawn(plots.explain, model, AMES))
    assert_readable(drawn(plots.importance, model))


def test_a_penalised_category_is_drawn_about_its_mean(data):
    model = od.fit(data, "log(y) ~ x + z + g", penalty=od.Ridge(0.01))
    ax = drawn(plots.coefficients, model, terms=["g[a]", "g[b]", "g[c]"])
    assert ax.lines[-1].get_xdata() == pytest.approx([-0.4 / 3, 0.8 / 3, -0.4 / 3], abs=0.02)
    assert all(abs(high - low) < 0.05 for (low, _), (high, _) in ax.collections[0].get_segments())


def test_a_row_that_cannot_be_explained_says_why(data):
    model = od.fit(data, "y ~ x + g")
    with pytest.raises(od.DataError, match="no data row 121"):
        drawn(plots.explain, model, data, row=121)
    with pytest.raises(od.OptionError, match="row"):
        drawn(plots.explain, model, data, row=0)
    with pytest.raises(od.DataError, match="unseen level of g: d"):
        drawn(plots.explain, model, {"x": [2.0], "g": ["d"]})
    with pytest.warns(od.OrdinateWarning, match="outside the training range"):
        drawn(plots.explain, model, {"x": [20.0], "g": ["a"]})


def test_a_row_of_a_plain_array_is_explained():
    x = np.array([[1.0], [2], [3]])
    ax = drawn(plots.explain, od.fit_arrays(x, 2 * x[:, 0]), x, row=3)
    assert list(bars(ax).values()) == pytest.approx([2])


def test_the_command_draws_both_and_keeps_names_as_text(tmp_path):
    rows, model, picture = tmp_path / "d.csv", tmp_path / "m.json", tmp_path / "p.svg"
    rows.write_text("y,$x_1$\n2,1\n4,2\n6,3\n")
    assert run("fit", rows, "y ~ .", "--save", model).code == 0
    assert run("plot", model, rows, "--kind", "explain", "--row", 3, "-o", picture).code == 0
    assert "Why row 3 is predicted at 6" in picture.read_text("utf-8")
    assert "$x_1$ = 3" in picture.read_text("utf-8")
    assert run("plot", model, "--kind", "importance", "-o", picture).code == 0
    assert "does not use --row" in run("plot", model, "--kind", "importance", "--row", 1, "-o", picture).err
