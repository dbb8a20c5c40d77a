"""Takes all the absorbed categories but the largest out of the columns.

With α the effects of those others on a column z, the moments of z − α are formed in pairs, and the largest
category is then eliminated as if it were the only one. An error in α enters the result only as its square.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ordinate.kernels.dispatch import cross_products, matmul, scatter
from ordinate.kernels.pair import Floats, Pair
from ordinate.kernels.rows import INTERCEPT, Rows
from ordinate.moments.absorbed.basis import LevelBasis
from ordinate.moments.absorbed.level_equations import LevelEquations, LevelSolver
from ordinate.moments.absorbed.panel import Panel

# These are shares of a column's norm about its mean.
_DIRECT_GOAL, _ITERATED_GOAL, _CONVERGED = 2e-14, 1e-12, 1e-9
_ROUNDS = 4


@dataclass(frozen=True, eq=False)
class Sweep:
    """In the units of the moments, with a column for each of theirs."""

    equations: LevelEquations
    effects: Floats  # α
    products: Pair  # of z − α
    level_sums: Pair  # of z − α, for the largest category
    errors: Floats  # the norm of what α leaves that the levels could explain
    converged: bool

    @classmethod
    def of(cls, products: Pair, panel: Panel, bases: Sequence[LevelBasis]) -> Self:
        """Solve the levels' equations for every column, by iterative refinement with residuals in pairs."""
        equations, order = LevelEquations.of(panel, bases), panel.categories
        largest, *others = (bases[k].orthogonal(order[k].sums) for k in equations.connections.order)
        sums, means = Pair.joined(others), products[0] / products[0, 0]
        squares = np.maximum((products[np.diag_indices(len(means.hi))] - means * products[0]).hi, 0)
        squares += 2.0**-90 * products.hi.diagonal()  # the rounding of a constant
        goals = squares * (_DIRECT_GOAL if equations.is_direct else _ITERATED_GOAL) ** 2
        centred, solve = sums - sums[:, :1] * means, LevelSolver(equations)
        effects, level_sums, pulls = np.zeros(sums.shape), largest, Pair.zeros(*sums.shape)
        weights, unsolved = order[equations.connections.order[0]].weights[:, None], np.zeros(len(goals))
        for done in range(_ROUNDS + 1):
            # The residual is formed in pairs, so a further solve measures the error of the earlier ones.
            rest = _residual(
                equations, centred - pulls, level_sums - largest[:, :1] * means, weights, done > 1
            )
            rest[:, 0] = 0  # the largest category alone explains the ones
            step, left = solve(rest, goals * (100 if done else 1))
            errors = np.abs(np.einsum("ij,ij->j", step, rest)) + np.maximum(left, np.minimum(unsolved, goals))
            is_stuck = (np.minimum(left, unsolved) > _CONVERGED**2 * squares).any()
            if done == _ROUNDS or is_stuck or (done and (errors <= 4 * goals).all()):
                break
            effects, unsolved = effects + step, left
            level_sums = largest - matmul(equations.between, Pair.of(effects))
            pulls = matmul(equations.among, Pair.of(effects))
        half = _inner(effects, sums - pulls * 0.5)
        swept = products - (half + half.transposed())
        converged = bool((errors <= _CONVERGED**2 * squares).all())
        # An unconverged fit says so, and must not go on to call every column aliased.
        errors = 2 * np.sqrt(np.minimum(errors, _CONVERGED**2 * squares))
        return cls(equations, effects, swept, level_sums, errors, converged)


def _residual(equations: LevelEquations, others: Pair, largest: Pair, weights: Pair, finely: bool) -> Floats:
    """The others' sums less what the largest's means explain. Only a very thin panel needs those in pairs."""
    heights = largest / weights if finely else Pair.of(largest.hi / weights.hi)
    rows = Rows(heights.shape[0], (INTERCEPT,) * heights.shape[1], (heights.hi,))
    rest = others - scatter(rows, equations.between)
    return (rest - equations.between.to_scipy().T @ heights.lo).hi if finely else rest.hi


def _inner(left: Floats, right: Pair) -> Pair:
    """left'·right."""
    count, size = left.shape
    products = cross_products(Rows(count, (INTERCEPT,) * (3 * size), (left, right.hi, right.lo)))[0][0]
    return products[:size, size : 2 * size] + products[:size, 2 * size :]
