"""Printed means say what was held fixed, and where."""

from datetime import date

import numpy as np
import polars as pl
import pytest
from helpers import run

import ordinate as od

X = np.arange(24.0)
DATA = pl.DataFrame(
    {
        "y": np.sin(9 * X) + X // 4,
        "x": X**2,
        "flag": X % 5 == 0,
        "g": list("abc") * 8,
        "h": list("pq") * 12,
        "site": X // 4,
        "day": [date(2024, 1, 1), date(2024, 1, 1), date(2024, 1, 5), date(2024, 1, 5)] * 6,
    }
)
HELD = "Held at the mean in the data:"


@pytest.mark.parametrize(
    ("terms", "by", "flags", "said"),
    [
        ("log1p(x) + h", None, "", f"{HELD} x = 180.167. Averaged equally over: 2 levels of h."),
        ("flag + day", None, "--pairwise", f"{HELD} flag = 0.208333 and day = 2024-01-03."),
        ("x + h + flag", None, "--at x=3 --by h", f"{HELD} flag = 0.208333."),
        ("x + flag", None, "--by flag", f"{HELD} x = 180.167."),
        ("cut(x, 3) | site", None, "", "Averaged equally over: 3 levels of x and 6 levels of site."),
        ("(1 | site)", None, "", "Held at the average level, whose effect is zero: site."),
        ("x", "h", "", f"For p. {HELD} x = 168.667. For q. {HELD} x = 191.667."),
        ("1", None, "", ""),
    ],
)
def test_means_say_what_was_held(terms, by, flags, said, tmp_path):
    DATA.write_csv(tmp_path / "d.csv")
    od.fit(DATA, f"y ~ g + {terms}", by=by).save(tmp_path / "m.json")
    done = run("means", tmp_path / "m.json", tmp_path / "d.csv", "g", *flags.split())
    assert done.code == 0 and " ".join(" ".join(done.out.split("\n\n")[2:]).split()) == said


def test_the_means_of_a_quantile_fit_name_the_quantile(tmp_path):
    DATA.write_csv(tmp_path / "d.csv")
    od.fit(DATA, "y ~ h", loss=od.Quantile(0.6)).save(tmp_path / "m.json")
    assert "the 0.6 quantile" in run("means", tmp_path / "m.json", tmp_path / "d.csv", "h").out
