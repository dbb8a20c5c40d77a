"""The sentence beside each effect, on data that follow a known rule exactly."""

import numpy as np
import pytest
from drawing import sentence

import ordinate as od
from ordinate.display.report.cautions import of_checks

X = np.repeat(np.arange(-1.0, 12), [4, *[12] * 11, 4])  # the middle nine tenths run from 0 to 10
G, H = np.resize(list("aaabbc"), len(X)), np.resize(list("ppppqqq"), len(X))


@pytest.mark.parametrize(
    ("y", "formula", "term", "expected"),
    [
        (3 * X, "y ~ x", "x", "As x goes from 0 to 10, predicted y rises by 30."),
        (2**-X * 9, "log(y) ~ x", "x", "predicted y falls by 99.9%."),
        (1.05**X, "log10(y) ~ x", "x", "predicted y rises by 63%."),
        (-((X - 4) ** 2), "y ~ poly(x, 2)", "x", "rises by 16 until about 4, then falls by 36."),
        ((X - 4) ** 2, "y ~ poly(x, 2)", "x", "falls by 16 until about 4, then rises by 36."),
        (
            X * (X - 5) * (X - 10),
            "y ~ poly(x, 3)",
            "x",
            "goes up and down, with its highest point 96 above its lowest. It is highest at about 2",
        ),
        (
            X + 5 * (G == "b") - (G == "c"),
            "y ~ x + g",
            "g",
            "highest where g is b: 6 above the lowest, where it is c.",
        ),
        (2.0 + (H == "q"), "log(y) ~ h", "h", "y is 50% higher where h is q than where it is p."),
        (
            np.where(H == "p", X, -2 * X),
            "y ~ x * h",
            "x:h",
            "by 10 where h is p; it falls by 20 where h is q.",
        ),
        (np.where(H == "p", X, -2 * X), "y ~ x * h", "x", "falls by 2.86. The average hides more"),
        (np.where(H == "p", X, 2 * X), "y ~ x * h", "x", "rises by 14.3. The effect can differ with h."),
        (X + 3 * (X % 2), "y ~ bs(x, df=12, degree=1)", "x", "y rises by 10 overall."),
        (X + 5 * (X % 2), "y ~ bs(x, df=12, degree=1)", "x", "rises by 10 overall, with ups and downs"),
        (1.0 * (X > 4), "y ~ I(x > 4)", "x", "predicted y rises by 1."),
        (
            (G == "b") * np.where(H == "p", 1.0, -3),
            "y ~ g * h",
            "g:h",
            "+1 where h is p and −3 where h is q.",
        ),
        (2 * X + 50 * (G == "b"), "y ~ x | g", "x", "predicted y rises by 20."),
        (X + 2, "sqrt(y) ~ x", "x", "predicted sqrt(y) rises"),
    ],
)
def test_the_sentence_tells_the_rule(y, formula, term, expected):
    data = {"x": X, "g": G, "h": H, "y": y}
    assert expected in sentence(od.fit(data, formula).diagnose(data), term)


def test_a_caution_about_one_row_does_not_speak_of_several():
    x = np.arange(60.0)
    data = {"x": np.r_[x, 200], "y": np.r_[x + np.sin(x), 0]}
    cautions = of_checks(od.fit(data, "y ~ x").diagnose(data))
    about_one = [caution.plain for caution in cautions if "row 61 " in caution.detail]
    assert len(about_one) >= 2 and not any("rows" in plain for plain in about_one)


def test_a_small_value_of_a_skewed_column_is_not_rounded_to_zero():
    x = np.geomspace(10, 1e6, 200)
    data = {"x": x, "y": (np.log(x) - 8) ** 2}
    told = sentence(od.fit(data, "y ~ poly(log(x), 2)").diagnose(data), "x")
    assert "until about" in told and "about 0," not in told
