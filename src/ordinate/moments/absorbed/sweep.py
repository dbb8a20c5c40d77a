"""Takes all the absorbed categories but the largest out of the columns.

With α the effects of those others on a column z, the moments of z − α are formed in pairs, and the largest
category is then eliminated as if it were the only one. An error in α enters the result only as its square.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from operator import sub
from typing import Self

import numpy as np

from ordinate.kernels.dispatch import cross_products, matmul, scatter
from ordinate.kernels.pair import Floats, Pair, two_sum
from ordinate.kernels.rows import INTERCEPT, Rows, Sparse
from ordinate.moments.absorbed.basis import LevelBasis
from ordinate.moments.absorbed.level_equations import LevelEquations, LevelSolver
from ordinate.moments.absorbed.levels import beside, less_means
from ordinate.moments.absorbed.panel import Panel
from ordinate.pool import shared

# These are shares of a column's norm about its mean.
_DIRECT_GOAL, _ITERATED_GOAL, _CONVERGED = 2e-14, 1e-12, 1e-9
_ROUNDS = 4
_HALF_BITS = 38  # an effect is held to twice as many, counted from the largest of its column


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
        centred, solve = less_means(sums, means), LevelSolver(equations)
        effects, level_sums, pulls = np.zeros(sums.shape), largest.copy(), Pair.zeros(*sums.shape)
        weights, unsolved = order[equations.connections.order[0]].weights[:, None], np.zeros(len(goals))

        def explained(finely: bool, band: tuple[slice, Sparse]) -> Pair:
            """Take the effects out of a band's sums. Return what its means then explain of the others'."""
            rows, links = band
            if effects.any():
                level_sums[rows] = largest[rows] - _product(links, effects)
            return _explained(links, less_means(level_sums[rows], means), weights[rows], finely)

        for done in range(_ROUNDS + 1):
            # The residual is formed in pairs, so a further solve measures the error of the earlier ones.
            rest = reduce(sub, shared(partial(explained, done > 1), equations.bands), centred - pulls).hi
            rest[:, 0] = 0  # the largest category alone explains the ones
            step, left = solve(rest, goals * (100 if done else 1))
            errors = np.abs(np.einsum("ij,ij->j", step, rest)) + np.maximum(left, np.minimum(unsolved, goals))
            is_stuck = (np.minimum(left, unsolved) > _CONVERGED**2 * squares).any()
            if done == _ROUNDS or is_stuck or (done and (errors <= 4 * goals).all()):
                break
            effects, unsolved = effects + step, left
            if _are_counts(equations.weights):  # then no level is so light that its effect dwarfs the others
                effects = _rounded(effects, 2 * _HALF_BITS)
            pulls = matmul(equations.among, Pair.of(effects))
        half = _inner(effects, sums - pulls * 0.5)
        swept = products - (half + half.transposed())
        converged = bool((errors <= _CONVERGED**2 * squares).all())
        # An unconverged fit says so, and must not go on to call every column aliased.
        errors = 2 * np.sqrt(np.minimum(errors, _CONVERGED**2 * squares))
        return cls(equations, effects, swept, level_sums, errors, converged)


def _rounded(effects: Floats, bits: int) -> Floats:
    exponents = np.frexp(np.abs(effects).max(axis=0))[1] - bits
    return np.asarray(np.ldexp(np.rint(np.ldexp(effects, -exponents)), exponents))


def _are_counts(values: Floats) -> bool:
    return bool(values.min() >= 0 and (np.rint(values) == values).all())


def _product(links: Sparse, effects: Floats) -> Pair:
    """Where the links count a few rows, their products with each half of the effects are exact in doubles."""
    values, high = links.entry_values(), _rounded(effects, _HALF_BITS)
    if (
        np.array_equal(effects, _rounded(effects, 2 * _HALF_BITS))
        and _are_counts(values)
        and np.add.reduceat(values, links.starts[:-1]).max() <= 2.0 ** (52 - _HALF_BITS)
    ):
        return Pair(*two_sum(*np.hsplit(links.to_scipy() @ np.hstack([high, effects - high]), 2)))
    return matmul(links, Pair.of(effects))


def _explained(links: Sparse, sums: Pair, weights: Pair, finely: bool) -> Pair:
    """links' times the means of all columns but the ones. Only a very thin panel needs the means in pairs."""
    heights = sums[:, 1:] / weights if finely else Pair.of(sums.hi[:, 1:] / weights.hi)
    found = scatter(Rows(heights.shape[0], (INTERCEPT,) * heights.shape[1], (heights.hi,)), links)
    return beside(Pair.zeros(links.width, 1), found + links.to_scipy().T @ heights.lo if finely else found)


def _inner(left: Floats, right: Pair) -> Pair:
    """left'·right."""
    count, size = left.shape
    products = cross_products(Rows(count, (INTERCEPT,) * (3 * size), (left, right.hi, right.lo)))[0][0]
    return products[:size, size : 2 * size] + products[:size, 2 * size :]
