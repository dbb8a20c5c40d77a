"""Johnson's distribution against SciPy's, and its floor and its rounding against sums."""

import numpy as np
import pytest
from scipy import stats

from ordinate.fitted.distributions.johnson import Johnson

ONE = np.ones(1)


def johnson(**options):
    return Johnson(prediction=ONE, location=ONE, spread=0.8 * ONE, skew=0.4, tail=0.6, **options)


def test_it_is_scipys_with_its_mean_at_the_location_and_a_gaussians_central_width():
    plain = stats.johnsonsu(-0.4 / 0.6, 1 / 0.6)
    scale = 0.8 * 3 / np.ptp(plain.ppf(stats.norm.cdf([-1.5, 1.5])))
    peer, y = stats.johnsonsu(*plain.args, 1 - scale * plain.mean(), scale), np.array([-3, 0.2, 1, 9])

    assert johnson().cdf(y) == pytest.approx(peer.cdf(y))
    assert johnson().log_density(y) == pytest.approx(peer.logpdf(y))
    assert johnson().quantile(peer.cdf(y)) == pytest.approx(y)
    assert johnson(power=0, is_floored=True).log_density(np.exp(y)) == pytest.approx(peer.logpdf(y) - y)


@pytest.mark.parametrize("power", [1, 0.5, 0])
def test_the_masses_of_counts_add_up_to_the_distribution_function(power):
    counts, found = np.arange(30.0), johnson(power=power, is_floored=True, is_whole=True, zeros=0.2 * ONE)

    assert np.cumsum(np.exp(found.log_density(counts))) == pytest.approx(found.cdf(counts))
    assert found.quantile(found.cdf(counts[:8]) - 1e-9).tolist() == counts[:8].tolist()
    assert found.cdf(-ONE) == 0 and found.cdf(0 * ONE) > 0.2
