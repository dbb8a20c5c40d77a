"""Intervals from the errors of backtests."""

import numpy as np
import pytest

from ordinate.forecasting.step_errors import StepErrors


def test_a_random_walks_errors_grow_as_the_root_of_the_step_past_the_horizon_too():
    errors = np.random.default_rng(0).normal(size=(4000, 12)).cumsum(axis=1)
    found = StepErrors.of(errors, np.arange(4000) % 40 * 12)
    assert found.multiples(48, 0.9) == pytest.approx(1.645 * np.arange(1, 49) ** 0.5, rel=0.06)


def test_three_origins_of_one_series_still_cover():
    rng, covered = np.random.default_rng(0), []
    for _ in range(300):
        errors = rng.normal(size=(4, 6)).cumsum(axis=1)
        covered.append(np.abs(errors[3]) < StepErrors.of(errors[:3], np.array([0, 6, 12])).multiples(6, 0.9))
    assert 0.86 < np.mean(covered) < 0.96


def test_no_errors_give_no_interval():
    assert np.isnan(StepErrors.of(np.full((2, 3), np.nan), np.arange(2)).multiples(4, 0.9)).all()
