"""Pictures show the right numbers, and their labels can be read."""

import warnings
from datetime import date, timedelta
from xml.etree import ElementTree

import matplotlib
import numpy as np
import polars as pl
import pytest
import statsmodels.formula.api as smf
from drawing import assert_readable, drawn, labels
from helpers import AMES, run
from PIL import Image
from scipy import stats

import ordinate as od
from ordinate import plots

ROW_PICTURES = [
    plots.fitted_curve,
    plots.actual_vs_predicted,
    plots.residuals,
    plots.qq,
    plots.scale_location,
    plots.leverage,
    plots.effect,
]


@pytest.fixture(scope="module")
def small():
    rng = np.random.default_rng(1)
    x, z, g = rng.uniform(1, 9, 81), rng.normal(size=81), rng.choice(list("abc"), 81, p=[0.2, 0.6, 0.2])
    data = pl.DataFrame({"x": x, "z": z, "g": g, "y": 3 * x + z + (g == "b") + rng.normal(size=81)})
    return data, od.fit(data, "y ~ x + z + g"), smf.ols("y ~ x + z + g", data.to_pandas()).fit()


def test_residual_pictures_match_statsmodels(small):
    data, model, peer = small
    found, influence = model.diagnose(data), peer.get_influence()
    standardized = influence.resid_studentized_internal
    expected = {
        plots.residuals: (peer.fittedvalues, peer.resid),
        plots.actual_vs_predicted: (peer.fittedvalues, data["y"]),
        plots.scale_location: (peer.fittedvalues, np.sqrt(np.abs(standardized))),
        plots.leverage: (influence.hat_matrix_diag, standardized),
        plots.qq: (stats.norm.ppf((np.arange(81) + 0.5) / 81), np.sort(standardized)),
    }
    for picture, points in expected.items():
        assert drawn(picture, found).lines[0].get_xydata() == pytest.approx(np.column_stack(points), rel=1e-8)
    named = [text.get_text() for text in drawn(plots.leverage, model, data).texts]
    assert named == [f"row {i + 1}" for i in np.argsort(-influence.cooks_distance[0])[:5]]


def test_curve_and_bands_match_statsmodels(small):
    data, model, peer = small
    ax = drawn(plots.fitted_curve, model, data)
    x, y = ax.lines[1].get_data()
    means = np.tile(peer.model.exog.mean(axis=0), (len(x), 1))
    means[:, peer.model.exog_names.index("x")] = x
    table = peer.get_prediction(means, transform=False).summary_frame()
    assert y == pytest.approx(table["mean"].to_numpy(), rel=1e-9)
    confidence, prediction = (band.get_paths()[0].vertices for band in ax.collections)
    ends = table[["mean_ci_lower", "mean_ci_upper"]].to_numpy()[100]
    assert np.unique(confidence[confidence[:, 0] == x[100], 1]) == pytest.approx(ends, rel=1e-9)
    rows = peer.get_prediction(data.with_columns(x=x[100]).to_pandas()).summary_frame()
    ends = rows[["obs_ci_lower", "obs_ci_upper"]].mean().to_numpy()  # the band's widths are of a dozen rows
    assert np.unique(prediction[prediction[:, 0] == x[100], 1]) == pytest.approx(ends, abs=0.01)


def test_partial_residuals_are_the_component_plus_residual(small):
    data, model, peer = small
    x, y = drawn(plots.effect, model, data, term="z").lines[0].get_data()
    assert x == pytest.approx(data["z"].to_numpy())
    assert np.ptp(y - (peer.params["z"] * x + peer.resid.to_numpy())) < 1e-9


def test_imputed_rows_keep_their_partial_residuals(small):
    gaps = pl.int_range(81) % 4 == 0
    data = small[0].with_columns(
        pl.when(~gaps).then(pl.col("g")), pl.when(~gaps.shift(1, fill_value=False)).then("x")
    )
    for column in ("g", "x"):  # with one column, a partial residual is the response itself
        ax = drawn(plots.effect, od.fit(data, f"y ~ {column}", missing="impute"), data)
        placed = data.drop_nulls("x") if column == "x" else data  # a gap has no place along a number
        assert ax.lines[0].get_data()[column == "x"] == pytest.approx(placed["y"].to_numpy(), rel=1e-9)


def test_coefficient_intervals_match_statsmodels(small):
    _, model, peer = small
    ax = drawn(plots.coefficients, model, terms=["z", "x"])
    ends = np.array(ax.collections[0].get_segments())[:, :, 0]
    assert ends == pytest.approx(peer.conf_int().loc[["z", "x"]].to_numpy(), rel=1e-9)


def test_an_interaction_has_a_curve_for_each_level(small):
    data = small[0]
    ax = drawn(plots.effect, od.fit(data, "y ~ x * g"), data, term="x:g")
    for text, line in zip(ax.get_legend().get_texts(), ax.lines[1::2], strict=True):
        own = data.filter(pl.col("g") == text.get_text().removeprefix("g = "))
        assert np.polyfit(*line.get_data(), 1) == pytest.approx(np.polyfit(own["x"], own["y"], 1), rel=1e-8)


@pytest.mark.parametrize("ridge", [0.0, 40.0])
def test_each_contour_is_a_level_of_the_loss(small, ridge):
    data = small[0]
    penalty = od.Ridge(ridge, standardize=False) if ridge else None
    model = od.fit(data, "y ~ x + z", solver="gd", penalty=penalty)
    ax, x, y = drawn(plots.loss_contours, model), data.select("x", "z").to_numpy(), data["y"].to_numpy()
    for ring in ax.lines[:12:5]:
        theta = ring.get_xydata()
        losses = len(y) * (y - theta @ x.T).var(axis=1) + ridge * (theta**2).sum(axis=1)
        assert np.ptp(losses) < 1e-9 * losses[0]
    assert ax.lines[12].get_xydata() == pytest.approx(model.trace.select("x", "z").to_numpy())


def test_a_descent_that_diverged_can_be_drawn(small):
    data = small[0]
    with pytest.raises(od.ConvergenceError) as caught:
        od.fit(data, "y ~ x", solver=od.GradientDescent(learning_rate=0.001, precondition=False))
    assert (np.diff(drawn(plots.loss, caught.value).lines[0].get_ydata()) > 0).all()
    assert_readable(drawn(plots.loss_contours, od.fit(data, "y ~ x"), trace=caught.value))


def test_many_rows_are_sampled_and_the_extremes_kept():
    rng = np.random.default_rng(2)
    x, noise = rng.normal(size=(2, 60_000))
    noise[41_234], x[17] = 30, 12
    data = {"x": x, "y": x + noise}
    found = od.fit(data, "y ~ x").diagnose(od.Source(data, chunk_rows=7_000))
    for picture in ROW_PICTURES:
        assert len(drawn(picture, found).lines[0].get_xdata()) < 3_300
    ax = drawn(plots.residuals, found)
    assert ax.texts[0].get_text() == "row 41235"
    assert ax.lines[0].get_xdata().max() > 11
    assert "60,000 observations" in ax.get_xlabel()
    assert drawn(plots.qq, found).lines[0].get_ydata().max() > 29


@pytest.mark.parametrize("width", [3, 300])
def test_no_labels_overlap(width):
    rng = np.random.default_rng(width)
    x = rng.normal(size=(900, width - 1)) * 1e4
    data = {f"a_rather_long_name_for_the_measurement_{j}": x[:, j] for j in range(width - 1)}
    data["town"] = [f"Saint Somebody upon the River {k % width}" for k in range(900)]
    data["y"] = 1e6 + x @ rng.normal(size=width - 1) + rng.standard_t(3, 900) * 1e4
    model = od.fit(data, "y ~ .", penalty=od.Ridge("auto"), solver=od.GradientDescent(tol=1e-3))
    found, size = model.diagnose(data), (4.6, 3.4)  # the report's, which is the tightest
    for picture in ROW_PICTURES:
        assert_readable(drawn(picture, found, size=size))
    assert_readable(drawn(plots.effect, found, term="town", size=size))
    for picture in (
        plots.coefficients,
        plots.penalty_path,
        plots.validation_curve,
        plots.loss,
        plots.loss_contours,
    ):
        assert_readable(drawn(picture, model, size=size))
    assert ("strongest" in drawn(plots.coefficients, model).get_xlabel()) == (width == 300)


def test_dates_are_shown_as_dates():
    data = {
        "day": [date(2020, 1, 1) + timedelta(20 * i) for i in range(90)],
        "y": [i + i % 3 for i in range(90)],
    }
    assert "2022" in [text for text, _ in labels(drawn(plots.fitted_curve, od.fit(data, "y ~ day"), data))]


@pytest.mark.parametrize("options", [{}, {"time": "Year_Built"}, {"groups": "Neighborhood"}, {"folds": 3}])
def test_an_evaluation_is_checked_on_its_training_rows(options):
    result = od.evaluate(AMES, "Sale_Price ~ Gr_Liv_Area", **options)
    with warnings.catch_warnings(action="error"):
        assert len(drawn(plots.residuals, result, AMES).lines[0].get_xdata()) == result.model.n
    assert len(drawn(plots.actual_vs_predicted, result).lines[0].get_xdata()) == (result.test or result.cv).n


@pytest.mark.usefixtures("with_flags")
def test_a_picture_that_does_not_suit_says_why(small):
    data, model, _ = small
    for call, message in [
        (lambda: plots.residuals(model), "training data"),
        (lambda: plots.effect(model, data, term="zz"), "Did you mean 'z'"),
        (lambda: plots.fitted_curve(model, data, term="g"), "numeric column"),
        (lambda: plots.penalty_path(model), "needs a penalty"),
        (lambda: plots.validation_curve(model), "--ridge auto"),
        (lambda: plots.loss(model), "no trace"),
        (lambda: plots.learning_curve(model), "--curve"),
        (lambda: plots.coefficients("model.json"), "call load"),
        (lambda: plots.importance(od.fit(data, "y ~ x", by="g")), "Pick one"),
        (lambda: plots.coefficients(model, ax=3), "Axes"),
    ]:
        with pytest.raises(od.OptionError, match=message):
            call()


@pytest.fixture
def saved(small, tmp_path):
    small[0].write_csv(tmp_path / "data.csv")
    od.fit(small[0], "y ~ x + z", solver=od.GradientDescent(tol=1e-3)).save(tmp_path / "m.json")
    return tmp_path / "m.json", tmp_path / "data.csv"


@pytest.mark.parametrize(("ending", "start"), [("png", b"\x89PNG"), ("SVG", b"<?xml"), ("pdf", b"%PDF")])
def test_the_command_saves_each_format(saved, tmp_path, ending, start):
    before, file = matplotlib.rcParams.copy(), tmp_path / f"a.{ending}"
    result = run("plot", *saved, "--kind", "effect", "--term", "z", "-o", file)
    assert (result.code, result.err) == (0, "")
    assert file.read_bytes().startswith(start)
    assert dict.__eq__(matplotlib.rcParams, before)


def test_the_animation_has_a_frame_for_each_step(saved, tmp_path):
    assert run("plot", saved[0], "--kind", "descent-animation", "-o", tmp_path / "a.gif").code == 0
    with Image.open(tmp_path / "a.gif") as image:
        assert image.n_frames == len(od.load(saved[0]).trace) > 1


def test_the_command_refuses_mistakes_and_writes_nothing(saved, tmp_path):
    model, data = saved
    for words, name, message in [
        ([model, "--kind", "qq"], "a.png", "Give DATA"),
        ([model, data, "--kind", "qq"], "a.jpeg", ".png, .svg or .pdf"),
        ([model, data, "--kind", "loss"], "a.png", "does not use DATA"),
        ([model, "--kind", "loss-contours", "--term", "x"], "a.png", "two different"),
        ([model, "--kind", "descent-animation"], "a.png", ".gif"),
    ]:
        result = run("plot", *words, "-o", tmp_path / name)
        assert result.code == 2
        assert message in " ".join(result.err.split())
        assert not (tmp_path / name).exists()


def test_names_stay_text(tmp_path):
    names, rng = ["<script>", "$x_1$", "[bold]", "=1+1", "_under", r"$\frac$"], np.random.default_rng(3)
    data = {name: rng.normal(size=40) for name in [*names, "$y$"]}
    od.fit(data, "`$y$` ~ .", penalty=od.Ridge(1.0)).save(tmp_path / "m.json")
    for kind in ("coefficients", "penalty-path"):
        assert run("plot", tmp_path / "m.json", "--kind", kind, "-o", tmp_path / "a.svg").code == 0
        assert set(names) <= {
            node.text for node in ElementTree.parse(tmp_path / "a.svg").iterfind(".//{*}text")
        }
