"""The interval of an unseen level allows for the doubt in the spread."""

import numpy as np
import pytest
from panels import reloaded
from scipy import stats

import ordinate as od

pytestmark = pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")

NEW = {"g": ["new", "g0"], "h": ["new", "h0"], "x": [0.0, 0.0]}


def table(levels, spread, seed=0, each=20):
    rng, g = np.random.default_rng(seed), np.repeat(np.arange(levels), each)
    y = spread * rng.normal(size=levels)[g] + rng.normal(size=len(g))
    h = rng.integers(0, 4, len(g))
    return {"g": [f"g{i}" for i in g], "h": [f"h{i}" for i in h], "x": rng.normal(size=len(g)), "y": y}


def ends(model, interval, row=0):
    predicted = model.predict(NEW, interval=interval)
    return np.array([predicted["lower"][row], predicted["upper"][row]], dtype=float)


@pytest.mark.parametrize(
    ("formula", "options", "interval", "spread", "fits"),
    [
        ("y ~ 1 + (1 | g)", {}, "prediction", 3, 80),
        ("y ~ 1 + (1 | g)", {}, "confidence", 0.3, 50),  # often estimated as zero
    ],
)
def test_an_unseen_level_among_few_has_an_interval_that_covers(formula, options, interval, spread, fits):
    truth = stats.norm(0, np.hypot(spread, interval != "confidence"))
    models = (od.fit(table(3, spread, seed), formula, **options) for seed in range(fits))
    assert np.mean([np.diff(truth.cdf(ends(model, interval))) for model in models]) > 0.92


@pytest.mark.parametrize(
    ("formula", "options", "interval"),
    [
        ("y ~ 1 + (1 | g)", {}, "prediction"),
        ("y ~ x + (1 | g) + (1 | h)", {}, "prediction"),  # g's levels are columns here
        ("y ~ g + x", {"auto": True}, "prediction"),
        ("y ~ 1 + (1 | g)", {"conformal": True}, "conformal"),
    ],
)
def test_levels_that_outweigh_the_noise_give_the_t_interval_of_their_means(
    formula, options, interval, tmp_path
):
    data = table(3, 100, seed=1)
    means = data["y"].reshape(3, -1).mean(axis=1)
    reach = stats.t.ppf(0.975, 2) * means.std(ddof=1) * (1 + 1 / 3) ** 0.5
    model = od.fit(data, formula, **options)
    model.save(tmp_path / "m.json", slim=interval == "conformal")
    width = np.diff(ends(od.load(tmp_path / "m.json"), interval))
    assert width == pytest.approx(np.diff(ends(model, interval)))
    own = np.diff(ends(model, interval, row=1))
    tails = (
        own / (2 * 1.96 * model.sigma) if interval == "conformal" else 1
    )  # its quantile is not the normal's
    most = 1.25 if "auto" in options else 1.05  # which also doubts the priors behind the estimate
    assert 0.95 < width / (2 * reach * tails) < most and own < 6


def test_many_levels_leave_little_doubt():
    model = od.fit(table(200, 1, each=4), "y ~ 1 + (1 | g)")
    plain = np.linalg.norm([model.sigma, model.details["spread[g]"], model.std_errors["Intercept"]])
    assert np.diff(ends(model, "prediction")) == pytest.approx(2 * 1.96 * plain, rel=0.01)


def test_the_distribution_is_that_of_the_intervals(tmp_path):
    model = reloaded(od.fit(table(3, 3), "y ~ 1 + (1 | g)"), tmp_path)
    both = model.distribution(NEW)
    assert both.quantile([0.025, 0.975]) == pytest.approx(
        np.array([ends(model, "prediction", i) for i in (0, 1)])
    )
    assert both.cdf(both.quantile(0.9)) == pytest.approx([0.9, 0.9])
    assert both.df[0] < 5 and both.df[1] == model.distribution({"g": ["g1"]}).df == 59


def test_levels_that_another_term_explains_give_a_new_one_no_interval():
    data = table(2, 1) | {"x": np.repeat([0.0, 1.0], 20)}
    predicted = od.fit(data, "y ~ x + (1 | g)").predict(NEW, interval="prediction")
    assert predicted["lower"].is_null().to_list() == [True, False]
    assert "spread of new ones is unknown" in predicted["note"][0]
