"""Recovers the effects of absorbed categories, once the other coefficients are known.

With slopes, these are the orthogonal effects of `moments/absorbed/basis.py`.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ordinate.kernels.dispatch import combine, matmul
from ordinate.kernels.pair import Floats, Pair
from ordinate.kernels.rows import INTERCEPT, Key, Rows, response_key
from ordinate.moments.absorbed.levels import LevelSums, less_means
from ordinate.moments.moments import Moments
from ordinate.notes import Note
from ordinate.solvers.problem import Problem
from ordinate.solvers.solution import Solution


def level_effects(
    moments: Moments, keys: Sequence[Key], estimates: Pair, response: int, pooling: float = 0.0
) -> tuple[Pair, float]:
    """Return each level's mean residual, and the norm of the response about its overall mean.

    A pooled level's prior counts as further rows, of weight `pooling`, whose residuals are zero.
    """
    wanted = (*keys, response_key(response))
    chosen = moments.swept.chosen((INTERCEPT, *wanted))
    assert isinstance(chosen.level_sums, LevelSums)
    sums, exponents = chosen.level_sums.sums, chosen.powers
    direction = Pair.joined([-estimates, Pair.of([1.0])]).scaled(exponents[1:] - exponents[0])
    weights = chosen.level_sums.weights + np.ldexp(pooling, -2 * exponents[0])
    effects = matmul(sums[:, 1:], direction) / weights
    total = Problem.of(moments.overall, (INTERCEPT,), [response]).spreads()[0, -1]
    if sweep := moments.sweep:
        columns = moments.picked(sweep.effects, wanted)
        others = combine(Rows(len(columns), (), (columns,)), direction).hi
        together = sweep.equations.together
        effects = Pair(together(effects.hi, others), together(effects.lo, np.zeros(len(others))))
    return effects, float(total)


def with_outcome_of_sweep(solution: Solution, moments: Moments) -> Solution:
    if moments.sweep is None or moments.sweep.converged:
        return solution
    note = Note(
        "unconverged",
        "The iteration for the absorbed effects did not converge, so no figure of this fit is sure. "
        "Their levels are barely connected, or the weights differ hugely. "
        "Absorb fewer or coarser categories.",
    )
    return replace(solution, converged=False, digits=None, notes=(note, *solution.notes))


def level_means(moments: Moments, keys: Sequence[Key], origin: Floats | None = None) -> tuple[Floats, Floats]:
    """Each level's weight and means, less any `origin`.

    With several categories, the means are the levels' effects on each column.
    """
    chosen = moments.swept.chosen((moments.keys[0], *keys))
    assert isinstance(chosen.level_sums, LevelSums)
    sums, exponents = chosen.level_sums.sums.hi, chosen.exponents
    weights = chosen.level_sums.weights.hi
    means = sums[:, 1:] / weights[:, None]
    if origin is not None:
        intercepts = chosen.level_sums.sums[:: chosen.level_sums.width]
        moved = less_means(intercepts, Pair.of(np.ldexp(np.append(0, origin), exponents[0] - exponents)))
        means[:: chosen.level_sums.width] = moved.hi[:, 1:] / intercepts.hi[:, :1]
    if sweep := moments.sweep:
        weights = sweep.equations.weights
        means = sweep.equations.together(means, moments.picked(sweep.effects, keys))
    return np.ldexp(weights, 2 * exponents[0]), np.ldexp(means, exponents[1:] - exponents[0])
