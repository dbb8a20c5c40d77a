"""The families' distributions, against SciPy's and against the definition of the CRPS."""

import numpy as np
import pytest
from scipy import integrate, stats

from ordinate.fitted.distributions.gamma import Gamma, shape_of
from ordinate.fitted.distributions.negative_binomial import NegativeBinomial
from ordinate.fitted.distributions.shares import Bernoulli, Beta, BetaBinomial

LEVELS = np.array([1e-6, 0.025, 0.31, 0.52, 0.975, 1 - 1e-6])[:, None]


def summed_crps(reference, y, top):
    counts = np.arange(top + 1)[:, None]
    return np.square(reference.cdf(counts) - (counts >= y)).sum(axis=0)


def agree(ours, reference, y, log_density, unit=1.0):
    """Seven digits are what is left beside an excess of 1e-7."""
    assert ours.quantile(LEVELS) * unit == pytest.approx(reference.ppf(LEVELS), rel=1e-7)
    assert ours.cdf(y / unit) == pytest.approx(reference.cdf(y), rel=1e-7)
    assert ours.log_density(y / unit) == pytest.approx(log_density(y), rel=1e-6)
    assert ours.mean() * unit == pytest.approx(reference.mean())
    assert ours.std() * unit == pytest.approx(reference.std())


@pytest.mark.parametrize("exposure", [1.0, 2.7])
def test_counts_from_rare_to_large_and_from_poisson_to_wild(exposure):
    mean, excess = np.array([0.01, 0.4, 3, 3, 40, 2e4, 900]), np.array([0.3, 20, 1e-7, 1, 90, 1e-3, 2])
    ours, y = NegativeBinomial(mean, excess, exposure), np.array([0.0, 7, 2, 0, 300, 20100, 850])
    reference = stats.nbinom(mean / excess, 1 / (1 + excess))
    agree(ours, reference, y, reference.logpmf, exposure)
    assert ours.crps(y / exposure) * exposure == pytest.approx(summed_crps(reference, y, 22_000), rel=1e-5)
    assert (ours.log_density((y + 0.5) / exposure) == -np.inf).all() and not ours.cdf(-1 - y).any()


def test_shares_of_trials():
    trials, a, b = np.array([1.0, 7, 30, 200]), np.array([0.4, 2, 0.1, 5e4]), np.array([0.9, 3, 6, 1e2])
    ours, y = BetaBinomial(Beta(a, b), trials), np.array([1.0, 3, 0, 198])
    reference = stats.betabinom(trials.astype(int), a, b)
    agree(ours, reference, y, reference.logpmf, trials)
    assert ours.crps(y / trials) * trials == pytest.approx(summed_crps(reference, y, 200), rel=1e-6)


def test_many_trials_are_within_a_count_or_so_of_the_exact_quantiles():
    trials, a, b = np.array([201.0, 900, 5000]), np.array([30, 1e4, 2]), np.array([50, 1e6, 9])
    found = BetaBinomial(Beta(a, b), trials).quantile(LEVELS[1:-1]) * trials
    assert found == pytest.approx(stats.betabinom(trials.astype(int), a, b).ppf(LEVELS[1:-1]), abs=1.001)


def test_a_yes_or_a_no():
    chance, y = np.array([0.01, 0.4, 0.99]), np.array([1.0, 0, 1])
    ours, reference = Bernoulli(stats.logistic.ppf(chance)), stats.bernoulli(chance)
    agree(ours, reference, y, reference.logpmf)
    assert ours.crps(y) == pytest.approx((y - chance) ** 2)
    assert Bernoulli(np.array([50.0])).log_density(np.zeros(1)) == pytest.approx([-50])


def test_amounts_and_plain_shares():
    first, second, y = np.array([0.3, 2, 80]), np.array([4, 0.5, 0.9]), np.array([0.2, 0.7, 0.97])
    for kind, reference in (Gamma, stats.gamma(first, scale=second)), (Beta, stats.beta(first, second)):
        agree(kind(first, second), reference, y, reference.logpdf)


@pytest.mark.parametrize("y", [0.0, 0.6])
@pytest.mark.parametrize(
    "ours", [Gamma(np.array([0.7]), np.array([2.0]), 0.6), Beta(np.array([2.0]), np.array([1.5]))]
)
def test_closed_forms_of_the_crps(ours, y):
    def gap(x):
        return float(ours.cdf(np.array([x]))[0] - (x >= y)) ** 2

    parts = [integrate.quad(gap, *ends)[0] for ends in ((0, y), (y, 1), (1, np.inf))]
    assert ours.crps(np.array([y])) == pytest.approx([sum(parts)], rel=1e-7)


def test_the_zeros_of_an_amount_have_a_mass():
    ours = Gamma(np.array([2.0]), np.array([3.0]), 0.75)
    assert ours.quantile(np.array([[0.2], [0.625]]))[:, 0] == pytest.approx([0, 3 * stats.gamma(2).median()])
    assert np.exp(ours.log_density(np.array([0.0, 3]))) == pytest.approx([0.25, 0.75 * np.exp(-1) / 3])
    assert (ours.mean(), ours.std()) == pytest.approx((4.5, (0.75 * 54 - 4.5**2) ** 0.5))


def test_a_shape_follows_from_its_deviance():
    from scipy.special import digamma

    shapes = np.logspace(-1.5, 6, 30)
    assert shape_of(2 * (np.log(shapes) - digamma(shapes))) == pytest.approx(shapes, rel=0.015)


def test_an_unknown_row_gives_nan_and_spoils_no_other():
    some, y = np.array([2.0, np.nan]), np.zeros(2)
    beta = Beta(some, some)
    for each in (
        NegativeBinomial(some, some),
        Gamma(some, some),
        Bernoulli(some),
        beta,
        BetaBinomial(beta, some),
    ):
        for found in each.quantile(0.4), each.cdf(y), each.log_density(y), each.crps(y):
            assert np.isnan(found).tolist() == [False, True]
