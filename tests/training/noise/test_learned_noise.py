"""`noise="auto"` on simulated tables, judged on fresh rows."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import ordinate as od

pytestmark = pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")

# A share of 0.9 among 1,000 rows has a standard error of 0.01, and the training rows add as much again.
NINETY = pytest.approx(0.9, abs=0.04)


def table(n, seed, size=1.0):
    """A fifth of the rows are at a site where the noise of `y` is five times as large."""
    rng = np.random.default_rng(seed)
    x, is_wild, w = rng.uniform(0, 3, n), np.arange(n) % 5 == 0, rng.choice([1.0, 25.0], n)
    amount = np.exp(x + 1.2 * rng.normal(size=n))
    columns = {
        "x": x,
        "site": np.where(is_wild, "wild", "calm"),
        "shop": rng.choice(list("abcd"), n),
        "w": w,
        "y": x + size * np.where(is_wild, 5, 1) * rng.normal(size=n),
        "weighed": x + np.where(is_wild, 5, 1) * rng.normal(size=n) / np.sqrt(w),
        "even": x + rng.normal(size=n),
        "skewed": x + rng.gamma(2, size=n),
        "amount": amount,
        "spent": amount * (rng.random(n) > 0.3),
        "visits": rng.negative_binomial(2, 2 / (2 + np.exp(x))),
    }
    return pd.DataFrame(columns)


OLD, NEW = table(1500, 0), table(5000, 1)


def bounds(model, rows=NEW, interval="prediction"):
    return model.predict(rows, interval=interval, level=0.9)


def by_site(model, response="y", rows=NEW, interval="prediction"):
    found = bounds(model, rows, interval)
    return rows[response].between(found["lower"], found["upper"]).groupby(rows["site"]).mean().tolist()


def reloaded(model, tmp_path):
    model.save(tmp_path / "model.json")
    return od.load(tmp_path / "model.json")


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + site", {}),
        ("y ~ x + site", {"se": "HC3"}),
        ("y ~ x + site", {"conformal": True}),
        ("y ~ x + site", {"penalty": od.Lasso(0.001)}),
        ("y ~ x + site", {"auto": True}),
        ("y ~ x | site", {}),
        ("y ~ x + site + (1 | shop)", {}),
        ("weighed ~ x + site", {"weights": "w"}),
        ("y ~ x + site", {"by": "shop"}),
    ],
)
def test_intervals_cover_at_each_site_and_survive_a_file(formula, options, tmp_path):
    rows = table(5000, 2) if "by" in options else OLD
    model, kind = od.fit(rows, formula, noise="auto", **options), "prediction"
    kind = "conformal" if "conformal" in options else kind

    assert by_site(model, formula.split()[0], interval=kind) == [NINETY, NINETY]
    assert bounds(reloaded(model, tmp_path), interval=kind).equals(bounds(model, interval=kind))


def test_it_finds_the_term_and_its_size_and_leaves_theta_alone():
    model = od.fit(OLD, "y ~ x + site + shop", noise="auto")
    gamma = dict(model.noise.select("term", "estimate").rows())

    assert list(gamma) == ["Intercept", "C(site)[calm]", "C(site)[wild]"]
    assert gamma["C(site)[wild]"] - gamma["C(site)[calm]"] == pytest.approx(np.log(5), abs=0.15)
    assert "less sure where site is 'wild'" in str(model)
    assert model.estimates == od.fit(OLD, "y ~ x + site + shop").estimates


def test_even_gaussian_noise_gets_no_terms_and_loses_next_to_nothing():
    model = od.fit(OLD, "even ~ x + site + shop + w", noise="auto")
    truth = -stats.norm.logpdf(NEW["even"], NEW["x"]).mean()

    assert model.noise["term"].to_list() == ["Intercept"]
    assert "about equally sure everywhere" in str(model)
    assert model.score(NEW).log_loss < truth + 0.01


@pytest.mark.parametrize(
    ("response", "family", "truth"),
    [
        ("skewed", None, stats.gamma.logpdf(NEW["skewed"] - NEW["x"], 2)),
        ("amount", "gamma", stats.lognorm.logpdf(NEW["amount"], 1.2, scale=np.exp(NEW["x"]))),
        ("visits", "poisson", stats.nbinom.logpmf(NEW["visits"], 2, 2 / (2 + np.exp(NEW["x"])))),
        (
            "spent",
            "poisson",
            np.log(
                np.where(NEW["spent"], 0.7 * stats.lognorm.pdf(NEW["spent"], 1.2, 0, np.exp(NEW["x"])), 0.3)
            ),
        ),
    ],
    ids=["skewed", "amount", "counts", "zeros"],
)
def test_the_log_loss_is_near_that_of_the_true_distribution(response, family, truth):
    model = od.fit(OLD, f"{response} ~ x", noise="auto", **({"family": family} if family else {}))
    found = bounds(model)

    assert model.score(NEW).log_loss == pytest.approx(-truth.mean(), abs=0.04)  # a Gaussian loses 0.2 or more
    for end in NEW["x"] < 0.6, NEW["x"] > 2.4:
        assert (NEW[response] > found["upper"])[end].mean() < 0.08
        assert (NEW[response] < found["lower"])[end].mean() < 0.08
    assert not family or found["lower"].min() >= 0


@pytest.mark.parametrize(("response", "options"), [("skewed", {}), ("amount", {"family": "gamma"})])
def test_fifteen_rows_are_enough_to_cover(response, options):
    rows, shares = NEW[:300], []
    for seed in range(25):
        found = bounds(od.fit(table(15, seed + 10), f"{response} ~ x + w", noise="auto", **options), rows)
        shares.append(rows[response].between(found["lower"], found["upper"]).mean())
    assert np.mean(shares) == NINETY


def test_a_perfect_fit_has_no_noise_to_learn():
    model = od.fit({"x": [1.0, 2, 3, 4, 5], "y": [2.0, 4, 6, 8, 10]}, "y ~ x", noise="auto")

    assert any("noise was not learned" in note for note in model.notes)


@pytest.mark.parametrize("noise", [None, "auto"])
def test_an_imputed_row_gets_an_interval_that_allows_for_its_gap(noise, tmp_path):
    steep = OLD.assign(even=OLD["even"] + 5 * OLD["x"])
    model = reloaded(od.fit(steep, "even ~ x", missing="impute", noise=noise), tmp_path)
    found = bounds(model, NEW.assign(x=np.nan))

    assert 0.87 < (NEW["even"] + 5 * NEW["x"]).between(found["lower"], found["upper"]).mean() < 0.96
    assert (bounds(model)["upper"] - bounds(model)["lower"]).max() < 3.6  # 3.29 for σ = 1


def test_an_update_follows_the_size_of_the_new_errors(tmp_path):
    model = od.fit(OLD, "y ~ x + site", noise="auto")
    later = od.update(reloaded(model, tmp_path), table(1500, 3, size=2.0))
    mixed = table(5000, 4, size=np.resize([1.0, 2.0], 5000))

    assert by_site(od.update(model, table(500, 3))) == [NINETY, NINETY]
    assert by_site(reloaded(later, tmp_path), rows=mixed) == [NINETY, NINETY]
    assert any("keeps its learned terms" in note for note in later.notes)


@pytest.mark.parametrize("by", [None, "shop"])
def test_an_update_by_far_more_rows_learns_the_noise_anew(by):
    model = od.update(od.fit(OLD[1:60], "y ~ x + site", noise="auto", by=by), table(5000, 3))

    assert by_site(model) == [NINETY, NINETY]
    assert any("learned anew" in note for note in (model["a"] if by else model).notes)


def test_an_update_by_fractions_ends_the_rounding():
    whole = od.fit(OLD, "visits ~ x", noise="auto")
    later = od.update(whole, OLD[:100].assign(visits=OLD["visits"] + 0.25))

    assert (bounds(whole)["upper"] % 1 == 0).all()
    assert (bounds(later)["upper"] % 1 != 0).all()


def test_a_merge_keeps_the_noise_and_widens_it_for_a_noisier_part():
    first, same, noisier = (
        od.fit(rows, "y ~ x + site", noise="auto") for rows in (OLD, table(1400, 3), table(1400, 3, 2.0))
    )
    mixed = table(5000, 4, size=np.resize([1.0, 2.0], 5000))

    assert by_site(od.merge(first, same)) == [NINETY, NINETY]
    assert by_site(od.merge(noisier, first), rows=mixed) == [NINETY, NINETY]


def test_bare_arrays_update_it_and_get_its_intervals():
    def arrays(rows):
        return np.column_stack([rows["x"], rows["site"] == "wild"]), rows["y"].to_numpy()

    model = od.fit(OLD.assign(wild=1.0 * (OLD["site"] == "wild")), "y ~ x + wild", noise="auto")
    model = od.update(model, arrays(table(500, 3)))
    found = bounds(model, arrays(NEW)[0])
    inside = NEW["y"].between(found["lower"].to_numpy(), found["upper"].to_numpy())

    assert inside.groupby(NEW["site"]).mean().tolist() == [NINETY, NINETY]


def test_errors_that_are_mostly_alike_are_still_covered():
    def lumpy(rows):
        return rows.assign(y=np.where(rows["shop"] == "a", rows["even"] - rows["x"], 0) + 5.5)

    model = od.fit(lumpy(OLD), "y ~ 1", noise="auto")

    assert by_site(model, rows=lumpy(NEW)) == [NINETY, NINETY]


def test_a_row_far_beyond_a_smooth_gets_a_wider_bound_that_does_not_explode():
    model = od.fit(OLD, "amount ~ x", family="gamma", auto=True, noise="auto")
    edge, far = bounds(model, {"x": [3.0, 12.0]})["upper"]

    assert 2 * edge < far < 50 * edge


def test_the_summary_blames_a_gap_where_that_is_what_widens_intervals():
    rows = OLD.assign(even=OLD["even"] + 2 * OLD["x"], x=OLD["x"].where(OLD["shop"] != "a"))

    assert "less sure where x is missing" in str(od.fit(rows, "even ~ x", missing="impute", noise="auto"))


@pytest.mark.parametrize("options", [{"formula": "amount ~ x", "family": "gamma"}, {"target": "amount"}])
def test_an_amount_keeps_its_floor_and_its_cover_through_an_update_and_a_merge(options):
    model = od.fit(OLD[["x", "amount"]][:800], noise="auto", **options)
    later = od.update(model, table(400, 3))

    for each in later, od.merge(model, later):
        assert by_site(each, "amount") == [NINETY, NINETY]
        assert bounds(each)["lower"].min() > 0


def test_a_negative_row_ends_the_floor_of_a_target():
    rows = OLD[["x"]][:300].assign(y=np.maximum(OLD["even"][:300], 0) + 3 * OLD["x"][:300])
    model = od.fit(rows, target="y")
    later = od.update(model, rows[:30].assign(y=OLD["even"][:30] + 3 * OLD["x"][:30] - 2))

    assert bounds(model)["lower"].min() >= 0
    assert bounds(later)["lower"].min() < 0
