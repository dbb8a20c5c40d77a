"""The report: what it says for each kind of model, and how a browser shows it."""

import html
import json
import os
import re
import shutil
import subprocess
from dataclasses import replace
from urllib.parse import unquote
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from helpers import AMES, ROOT, SHARED, lacking, needs_shared, run

import ordinate as od
from ordinate.display.report import gallery

NAMES = ["<script>", "$x_1$", "[bold]", "=1+1"]
CHROMIUM = shutil.which("chromium")

# The page allows no script of its own, so a frame of a phone's width holds it and this one looks in.
PROBE = """<!doctype html>
<iframe src="report.html" style="width:360px;height:700px;border:0"></iframe><pre></pre>
<script>
onload = () => {
  const page = frames[0].document, all = selector => [...page.querySelectorAll(selector)];
  const folded = all("details:not([open]) table").length === all("table").length;
  all("details").forEach(part => part.open = true);
  document.querySelector("pre").textContent = JSON.stringify({
    folded,
    clipped: all(".scroll").filter(box => box.scrollWidth > box.clientWidth).length,
    text: page.body.innerText,
    names: all("tbody th").map(cell => cell.innerText),
    headings: all("h2").map(heading => heading.innerText),
    active: all("script, link, iframe, object, embed, [onerror]").length,
    addresses: all("[src], [href]")
      .map(node => (node.getAttribute("src") ?? node.getAttribute("href")).slice(0, 5)),
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    images: all("img").map(image => [image.naturalWidth, image.clientWidth]),
  });
};
</script>"""


def sample(rows=120):
    rng = np.random.default_rng(0)
    x, z = rng.uniform(1, 5, (2, rows))
    return {"x": x, "z": z, "g": list("abc") * (rows // 3), "y": x**3 + z + rng.normal(size=rows)}


def page(folder, result, data=None):
    od.report(result, folder / "report.html", data)
    return (folder / "report.html").read_text(encoding="utf-8")


def titles(text):
    return [html.unescape(title) for title in re.findall(r'<img alt="([^"]*)"', text)]


@pytest.fixture
def unrendered(monkeypatch):
    """Pictures are drawn but not turned into SVG, which is most of a report's time."""
    monkeypatch.setattr(gallery, "write", lambda *_, **__: None)


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("report")
    data = {name: rng.normal(size=60) for name in NAMES}
    data["<b>" + "w" * 90] = [*NAMES, '"><img src=x onerror=1>', "東京\x1b"] * 10
    data["</title>"] = data["<script>"] ** 2 + rng.normal(size=60) / 10
    return folder, page(folder, od.fit(data, "`</title>` ~ ."), data)


def test_names_stay_text_in_the_pictures(hostile):
    sources = re.findall(r'src="data:image/svg\+xml;charset=utf-8,([^"]*)"', hostile[1])
    pictures = [ElementTree.fromstring(unquote(html.unescape(source))) for source in sources]
    texts = {node.text for picture in pictures for node in picture.iterfind(".//{*}text")}
    assert {*NAMES, *(f"Effect of {name}" for name in NAMES), "東京\\x1b"} <= texts
    assert "<script" not in hostile[1]
    assert "\x1b" not in hostile[1]


def test_the_page_in_a_browser_at_the_width_of_a_phone(hostile, tmp_path):
    if CHROMIUM is None:
        lacking("chromium is not on PATH")
    folder, source = hostile
    (folder / "probe.html").write_text(PROBE)
    command = [
        CHROMIUM,
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-sync",
        "--disable-background-networking",
        "--disable-component-update",
        "--allow-file-access-from-files",
        f"--user-data-dir={tmp_path}",
        *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
        "--dump-dom",
        (folder / "probe.html").as_uri(),
    ]
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True).stdout
    seen = json.loads(html.unescape(re.search("<pre>(.*)</pre>", dom, re.DOTALL)[1]))
    assert seen["headings"] == [
        "How close it gets",
        "What matters most",
        "How the prediction changes",
        "What to be careful of",
        "The details",
    ]
    assert seen["folded"]
    assert seen["text"].startswith("What predicts </title>")
    assert "The residuals bend along <script>" in seen["text"]
    assert set(NAMES) <= set(seen["names"])
    assert seen["active"] == seen["overflow"] == seen["clipped"] == 0
    assert all(address.startswith(("data:", "#")) for address in seen["addresses"])
    assert len(seen["images"]) == len(titles(source)) == 11
    assert all(natural > 0 and 280 < shown <= 360 for natural, shown in seen["images"])


@pytest.mark.parametrize(
    ("formula", "options", "present", "absent"),
    [
        ("y ~ x", {"weights": "1/z"}, ["Fitted curve", "Residuals against leverage"], ["Penalty path"]),
        (
            "y ~ x + g",
            {"penalty": od.Lasso("auto")},
            ["Penalty path", "Validation curve"],
            ["Residuals against leverage"],
        ),
        ("y ~ x + z", {"penalty": od.Bayes()}, ["Evidence for the penalty"], []),
        ("y ~ x + z", {"solver": "sgd"}, ["Loss", "Effect of z"], ["Descent"]),
        ("y ~ x * g", {"solver": "gd"}, ["Loss", "Descent", "Effect of x and g"], []),
        ("y ~ x + z | g", {"cluster": "g"}, ["Effect of x", "Residuals against leverage"], []),
        ("y ~ x", {"by": "g"}, ["Coefficient of x", "Normal Q–Q"], []),
        ("y, z ~ x", {}, ["Coefficient of x", "Residuals against fitted"], []),
        ("I(2 * x) ~ x", {}, ["Fitted curve"], ["Normal Q–Q"]),
        ("y ~ 1", {}, ["Normal Q–Q"], ["Effect"]),
    ],
)
@pytest.mark.usefixtures("unrendered")
def test_each_kind_of_model_gets_the_pictures_that_suit_it(tmp_path, formula, options, present, absent):
    shown = titles(page(tmp_path, od.fit(sample(), formula, **options), sample()))
    assert [title for title in (*present, *absent) if any(s.startswith(title) for s in shown)] == present


@pytest.mark.usefixtures("unrendered")
def test_a_slim_model_without_data_claims_no_checks(tmp_path):
    od.fit(sample(), "y ~ x + z").save(tmp_path / "m.json", slim=True)
    text = page(tmp_path, od.load(tmp_path / "m.json"))
    assert "were not checked" in text
    assert titles(text) == ["Coefficients"]


@pytest.mark.usefixtures("unrendered")
def test_an_evaluation_is_checked_on_its_training_rows(tmp_path):
    text = page(tmp_path, od.evaluate(sample(), "y ~ x + z", curve=True), sample())
    assert "The residuals bend along x" in text
    assert "are not the" not in text
    assert titles(text)[2:4] == ["Actual against predicted, held out", "Learning curve"]


@pytest.mark.usefixtures("unrendered")
def test_the_wrong_data_is_the_first_finding(tmp_path):
    with pytest.warns(od.OrdinateWarning, match="not the 120"):
        text = page(tmp_path, od.fit(sample(), "y ~ x"), sample(60))
    assert re.search(r'"findings">\s*<li>The data given', text)
    assert "These 60 usable rows" in text
    assert "60 rows of the data given for this report" in text


def figures(text):
    return [float(value.rstrip("%").replace(",", "")) for value in re.findall("<dd>(.*?)</dd>", text)]


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + z", {"weights": "1/z", "se": "HC1"}),
        ("y ~ x + z | g", {}),
        ("y ~ x", {"by": "g"}),
        ("log(y) ~ x + z", {}),
    ],
)
@pytest.mark.usefixtures("unrendered")
def test_the_typical_error_is_the_rmse_in_the_response_s_units(tmp_path, formula, options):
    data = sample()
    od.fit(data, formula, **options).save(tmp_path / "m.json")
    model = od.load(tmp_path / "m.json")
    text, y = page(tmp_path, model, data), data["y"]
    predicted = model.predict(data)["prediction_original" if "log" in formula else "prediction"].to_numpy()
    assert figures(text) == pytest.approx([np.sqrt(np.mean((y - predicted) ** 2)), y.std()], rel=5e-3)
    assert f"The average miss is {np.abs(y - predicted).mean():.3g}." in text
    assert "Typical error in y<" in text
    assert "120 rows that the model was fitted on" in text
    assert re.search("<li><span>(.*?)</span>", text)[1] == "x"


@pytest.mark.parametrize("formula", ["log(y) ~ x", "log(y) ~ x | g"])
@pytest.mark.usefixtures("unrendered")
def test_without_data_a_logged_response_has_its_error_as_a_percentage(tmp_path, formula):
    model, logs = od.fit(sample(), formula), np.log(sample()["y"])
    misses = logs - model.predict(sample())["prediction"].to_numpy()
    expected = 100 * np.expm1([misses.std(), logs.std()])
    assert figures(page(tmp_path, model)) == pytest.approx(expected, rel=0.025)  # two digits are shown


@pytest.mark.usefixtures("unrendered")
def test_frequency_weights_give_the_error_of_the_repeated_rows(tmp_path):
    data = pl.DataFrame(sample()).with_columns(count=1 + 5 * (pl.col("x") > 4).cast(int))
    repeated = data[np.repeat(np.arange(len(data)), data["count"])]
    counted = page(tmp_path, od.fit(data, "y ~ x + z", frequency_weights="count"), data)
    assert figures(counted) == figures(page(tmp_path, od.fit(repeated, "y ~ x + z"), repeated))
    assert f"{len(repeated)} rows that the model was fitted on" in counted


@pytest.mark.parametrize("name", ["slim", "sgd"])
@pytest.mark.usefixtures("unrendered")
def test_a_released_file_without_means_still_gets_its_report(tmp_path, name):
    text = page(tmp_path, od.load(ROOT / "tests" / "model_files" / "v1" / f"{name}.model.json"))
    assert "There is no ranking. Importance needs" in text and len(figures(text)) == 2


@pytest.mark.usefixtures("unrendered")
def test_an_evaluation_states_its_held_out_error(tmp_path):
    result = od.evaluate(sample(), "y ~ x + z")
    text = page(tmp_path, result)
    assert figures(text) == pytest.approx([result.test.rmse, result.test.baseline_rmse], rel=5e-3)
    assert "24 rows that were held out" in text


@pytest.mark.usefixtures("unrendered")
def test_a_model_without_column_means_is_ranked_on_the_data(tmp_path):
    od.fit(sample(), "y ~ x + z").save(tmp_path / "m.json", slim=True)
    slim = od.load(tmp_path / "m.json")
    text = page(tmp_path, replace(slim, _fit=replace(slim._fit, kept_term_sizes=None)), sample())
    assert re.findall("<li><span>(.*?)</span>", text) == ["x", "z"]
    assert titles(text)[:2] == ["Effect of x", "Effect of z"]


@pytest.mark.usefixtures("unrendered")
def test_the_title_is_text(tmp_path):
    command = ("fit", AMES, "Sale_Price ~ Lot_Area", "--title", "<i>Ames</i> & {{ 1 }}")
    assert run(*command, "--report", tmp_path / "r.html").code == 0
    assert "<h1>&lt;i&gt;Ames&lt;/i&gt; &amp; {{ 1 }}</h1>" in (tmp_path / "r.html").read_text("utf-8")
    assert "--title goes with --report" in run(*command).err


@pytest.mark.usefixtures("unrendered")
def test_rows_that_can_be_read_only_once_are_enough(tmp_path):
    model = od.fit(sample(), "y ~ x + z")
    assert page(tmp_path, model, iter([pl.DataFrame(sample())])) == page(tmp_path, model, sample())


def test_a_failure_leaves_the_earlier_report(tmp_path):
    (tmp_path / "report.html").write_text("earlier")
    for result, data in (("m.json", None), (od.fit(sample(), "y ~ x"), {"y": [1.0]})):
        with pytest.raises(od.OrdinateError):
            page(tmp_path, result, data)
    assert (tmp_path / "report.html").read_text() == "earlier"


@needs_shared
def test_the_full_ames_report_is_under_two_megabytes(tmp_path):
    model = od.fit(SHARED / "ames.csv", "log(SalePrice) ~ . - Order - PID", missing="impute")
    text = page(tmp_path, model, SHARED / "ames.csv")
    assert len(titles(text)) == 6 + gallery.MOST_EFFECTS
    assert len(text.encode()) < 2_000_000


@pytest.mark.usefixtures("unrendered")
@pytest.mark.parametrize("with_data", [True, False])
def test_a_high_quantile_is_not_judged_against_the_average(tmp_path, with_data):
    data = sample()
    high, median = (
        page(tmp_path, od.fit(data, "y ~ z", loss=od.Quantile(q)), data if with_data else None)
        for q in (0.9, 0.5)
    )
    assert "aims to have 90% of the rows below their prediction" in high
    assert "guess" not in high
    assert "If you always guessed the average" in median


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.usefixtures("unrendered")
def test_the_headline_and_the_notes_agree(tmp_path, seed):
    """A median beats the average by the mean absolute error, though x says nothing of y."""
    rng = np.random.default_rng(seed)
    data = {"x": rng.normal(size=400), "y": rng.lognormal(0, 1.5, 400)}
    result = od.evaluate(data, "log(y) ~ x")
    own, text = result.test.original, page(tmp_path, result)
    assert own.mae < own.baseline_mae
    is_better = own.rmse < 0.995 * own.baseline_rmse
    assert ("smaller than that of guessing" in text, "no better" in text) == (is_better, not is_better)


@pytest.mark.parametrize(
    ("formula", "options", "present", "absent"),
    [
        (
            "I(y > 30) ~ z",
            {"family": "binomial"},
            ["Calibration", "gap between the chance", "points"],
            ["Q–Q"],
        ),
        ("abs(y) ~ x", {"family": "poisson", "by": "g"}, ["Binned residuals", "a factor of"], ["bell curve"]),
        ("y ~ x", {"noise": "g + x"}, ["Predictions are less sure where", "Noise, as log σ"], []),
    ],
)
@pytest.mark.usefixtures("unrendered")
def test_each_form_gets_its_own_words(tmp_path, formula, options, present, absent):
    text = page(tmp_path, od.fit(sample(), formula, **options), sample())
    assert [words for words in (*present, *absent) if words in text] == present


def test_without_data_a_family_claims_no_error(tmp_path):
    text = page(tmp_path, od.fit(sample(), "abs(y) ~ x", family="gamma"))
    assert "was not measured" in text and not figures(text)


@pytest.mark.usefixtures("unrendered")
def test_a_target_whose_total_was_balanced_knows_its_own_rows(tmp_path):
    rng = np.random.default_rng(0)
    data = {"x": (x := rng.normal(size=100)), "y": rng.gamma(2, np.exp(x))}
    model = od.fit(data, target="y")
    assert model._fit.intercept_shift
    assert "are not what" not in page(tmp_path, model, data)


@pytest.mark.usefixtures("unrendered")
def test_an_updated_family_knows_its_own_rows(tmp_path):
    data = pl.DataFrame(sample())
    model = od.update(od.fit(data[:40], "I(y > 30) ~ z", family="binomial"), data[40:])
    assert "are not what" not in page(tmp_path, model, data)
