"""Every pair of options: its result or its refusal, and the passes that it takes.

`option_pairs.json` is Ordinate's own output, so it shows that behaviour is unchanged, not that it is right.
After a deliberate change, run this file as a script and read the difference.
"""

import json
import warnings
from itertools import combinations_with_replacement
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from helpers import close

import ordinate as od
from ordinate.scan.scanner import Scanner

PINNED = Path(__file__).with_name("option_pairs.json")
# Two options that set one keyword exclude each other. `left`, `terms` and `bar` are parts of the formula.
OPTIONS = {
    "plain": {},
    "weights": {"weights": "w"},
    "frequency": {"frequency_weights": "count"},
    "gd": {"solver": "gd"},
    "sgd": {"solver": od.SGD(epochs=5)},
    "ridge": {"penalty": od.Ridge(3.0)},
    "tuned ridge": {"penalty": od.Ridge()},
    "lasso": {"penalty": od.Lasso(3.0)},
    "tuned lasso": {"penalty": od.Lasso([1.0, 5.0, 50.0], folds=3)},
    "bayes": {"penalty": od.Bayes()},
    "min norm": {"penalty": od.MinNorm()},
    "bounds": {"bounds": {"z": (0, None)}},
    "HC1": {"se": "HC1"},
    "HC3": {"se": "HC3"},
    "HAC": {"se": "HAC"},
    "cluster": {"cluster": "firm"},
    "impute": {"missing": "impute"},
    "auto": {"auto": True},
    "conformal": {"conformal": True},
    "by": {"by": "region"},
    "smooth": {"terms": "smooth(x, 5) + z + soil"},
    "absorbed": {"bar": " | shop"},
    "huber": {"loss": od.Huber()},
    "quantile": {"loss": od.Quantile(0.7)},
    "responses": {"left": "y, other"},
    "evaluate": {"folds": 3},
}
PAIRS = {
    f"{a} + {b}": OPTIONS[a] | OPTIONS[b]
    for a, b in combinations_with_replacement(OPTIONS, 2)
    if OPTIONS[a].keys().isdisjoint(OPTIONS[b]) and (b != "plain" or a == b)
}


def table(n=160):
    rng = np.random.default_rng(0)
    x, z, shop = rng.uniform(1, 9, n), rng.normal(5, 2, n), rng.integers(0, 6, n)
    soil = rng.choice(["clay", "loam", "sand"], n)
    y = 3 + 2 * x + np.sin(x) - z + shop + 2 * (soil == "sand") + rng.normal(size=n)
    z[::17] = np.nan
    return {
        "y": y,
        "other": x + rng.normal(size=n),
        "x": x,
        "z": z,
        "soil": soil,
        "shop": shop,
        "firm": rng.integers(0, 25, n),
        "region": rng.choice(["east", "west"], n),
        "w": rng.uniform(0.5, 2, n),
        "count": rng.integers(1, 4, n),
    }


def figures(result):
    if isinstance(result, od.Evaluation):
        return [result.cv.rmse, *figures(result.model)]
    if isinstance(result, od.Models):
        return figures(list(result.values())[-1])
    table, sigma = result.coefficients, None if np.isnan(result.sigma) else result.sigma
    return [table["estimate"].abs().sum(), table["std_error"].sum(), result.df_model, sigma]


def outcome(given):
    options = dict(given)
    left, terms = options.pop("left", "y"), options.pop("terms", "x + z + soil")
    formula = f"{left} ~ {terms}{options.pop('bar', '')}"
    with (
        mock.patch.object(Scanner, "each", autospec=True, side_effect=Scanner.each) as each,
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("ignore", od.ConvergenceWarning)
        try:
            result = figures((od.evaluate if "folds" in options else od.fit)(table(), formula, **options))
        except od.OptionError:
            result = "refused"
    return {"passes": each.call_count, "result": result}


@pytest.mark.parametrize("pair", PAIRS)
def test_a_pair_of_options(pair):
    found, pinned = outcome(PAIRS[pair]), json.loads(PINNED.read_text())[pair]
    assert found["passes"] == pinned["passes"]
    expected = pinned["result"]
    assert found["result"] == (expected if expected == "refused" else close(expected, 1e-8))


@pytest.mark.parametrize("terms", ["x + z + (1 | shop)", "x | z ~ other"])
@pytest.mark.parametrize(
    "option", ["gd", "sgd", "ridge", "lasso", "bayes", "min norm", "bounds", "huber", "quantile"]
)
def test_a_refusal_names_both_sides(terms, option):
    with pytest.raises(od.OptionError, match=r"^\w.* does not go with \w.*\. \w"):
        od.fit(table(), f"y ~ {terms}", **OPTIONS[option])


def test_a_refusal_names_the_target_and_not_what_it_implies():
    with pytest.raises(od.OptionError, match=r"does not go with target=\. .* Give a formula"):
        od.fit(table(), target="y", loss=od.Quantile(0.7))


@pytest.mark.parametrize("loss", [od.Huber(), od.Quantile(0.7)])
def test_a_loss_has_no_gaussian_interval_and_says_what_does(loss):
    with pytest.raises(od.OptionError, match=r"Fit by least squares\. Or fit with --conformal"):
        od.fit(table(), "y ~ x", loss=loss).predict(table(), interval="prediction")
    predicted = od.fit(table(), "y ~ x", loss=loss, conformal=True).predict(table(), interval="conformal")
    assert (predicted["lower"] < predicted["upper"]).all()


if __name__ == "__main__":
    lines = (f"{json.dumps(pair)}: {json.dumps(outcome(given))}" for pair, given in PAIRS.items())
    PINNED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
