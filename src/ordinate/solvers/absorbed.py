"""Recovers the effects of an absorbed category, once the other coefficients are known."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ordinate.kernels.dispatch import combine
from ordinate.kernels.pair import Floats, Pair
from ordinate.kernels.rows import INTERCEPT, Key, Rows, response_key
from ordinate.moments.moments import EMPTY, Moments
from ordinate.solvers.problem import Problem


def level_effects(
    moments: Moments, keys: Sequence[Key], estimates: Pair, response: int, pooling: float = 0.0
) -> tuple[Floats, float]:
    """Return each level's mean residual, and the norm of the response about its overall mean.

    A pooled level's prior counts as further rows, of weight `pooling`, whose residuals are zero.
    """
    chosen = moments.chosen((INTERCEPT, *keys, response_key(response)))
    assert chosen.absorbed is not None
    sums, exponents = chosen.absorbed.sums, np.where(chosen.exponents == EMPTY, 0, chosen.exponents)
    direction = Pair(np.append(-estimates.hi, 1.0), np.append(-estimates.lo, 0.0)).scaled(
        exponents[1:] - exponents[0]
    )
    twice = Pair(np.tile(direction.hi, 2), np.tile(direction.lo, 2))
    weights = sums[:, 0] + np.ldexp(pooling, -2 * exponents[0])
    effects = combine(Rows(sums.shape[0], (), (sums.hi[:, 1:], sums.lo[:, 1:])), twice) / weights
    total = Problem.of(replace(moments, absorbed=None), (INTERCEPT,), [response]).spreads()[0, -1]
    return effects.hi, float(total)
