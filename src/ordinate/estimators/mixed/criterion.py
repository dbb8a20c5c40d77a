"""The deviance of a mixed model, with θ and σ profiled out, as a function of its covariances."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ordinate.estimators.priors.evidence import cholesky, inverse_factor
from ordinate.kernels.pair import Floats
from ordinate.solvers.mixed.derivatives import Derivatives, Direction, Draws
from ordinate.solvers.mixed.factor import LevelFactor
from ordinate.solvers.mixed.products import LevelProducts

_ZERO = 1e-7


class Block(NamedTuple):
    """The covariance over σ² of some correlated effects, by its principal axes, or a prior's variance."""

    grouping: int | None  # None for one part of the prior of some columns
    axes: Floats  # effects × draws. Over the rows, they give uncorrelated columns with a mean square of one
    variances: Floats  # the largest first
    unit: float  # about the least variance that the data could tell from zero

    @property
    def rank(self) -> int:
        """How many of its variances are not zero, which is held as a very small number."""
        return int((self.variances > _ZERO * self.unit).sum())

    def times(self, root: Floats) -> Block:
        """With the covariance of its draws changed from I to root·root'."""
        turn, deviations, _ = np.linalg.svd(np.sqrt(self.variances)[:, None] * root)
        return self._replace(axes=self.axes @ turn, variances=deviations**2)


class ColumnProducts(NamedTuple):
    """The products of the free columns, then of the priors' coordinates, and then of the response."""

    products: Floats
    level_sums: Floats
    free: int


@dataclass(frozen=True, eq=False)
class Criterion:
    levels: LevelProducts
    columns: ColumnProducts
    shapes: Floats  # the priors' parts × their coordinates
    count: float  # the rows, less the free columns under REML
    dispersion: float | None = None  # σ², if it is known
    marginal: ColumnProducts | None = (
        None  # for maximum likelihood: the coordinates with nothing taken out of them
    )


@dataclass(frozen=True, eq=False)
class _Solved:
    """The equations of some columns, in units of their priors, with the levels integrated out."""

    inverse: Floats  # of the Cholesky factor
    loadings: Floats
    draws: Floats
    squares: float  # with the penalties

    @staticmethod
    def of(columns: ColumnProducts, factor: LevelFactor, spreads: Floats) -> _Solved:
        scales = np.concatenate([np.ones(columns.free), np.sqrt(spreads), [1.0]])
        sums = factor.loaded(columns.level_sums) * scales
        means = factor.solved(sums)
        matrix = columns.products * np.outer(scales, scales) - sums.T @ means
        index = np.arange(columns.free, len(matrix) - 1)
        matrix[index, index] += 1
        inverse = inverse_factor(cholesky(matrix[:-1, :-1]))
        half = inverse @ matrix[-1, :-1]
        loadings = np.vstack([-means[:, :-1] @ inverse.T, inverse.T[columns.free :]])
        draws = np.append(means[:, -1], np.zeros(len(spreads))) + loadings @ half
        squares = max(matrix[-1, -1] - half @ half, 1e-15 * columns.products[-1, -1], 1e-300)
        return _Solved(inverse, loadings, draws, float(squares))


@dataclass(frozen=True, eq=False)
class Point:
    """The fit at some covariances. The blocks of the groupings come first, in order."""

    criterion: Criterion
    blocks: Sequence[Block]

    @cached_property
    def factor(self) -> LevelFactor:
        roots = [np.empty((own.shape[1], 0)) for own in self.criterion.levels.blocks]
        for grouping, axes, variances, _ in self.blocks:
            if grouping is not None:
                roots[grouping] = np.hstack([roots[grouping], axes * np.sqrt(variances)])
        return LevelFactor(self.criterion.levels, roots)

    @property
    def prior_variances(self) -> Floats:
        return np.array([block.variances[0] for block in self.blocks if block.grouping is None])

    @cached_property
    def _spreads(self) -> Floats:
        return np.asarray(self.prior_variances @ self.criterion.shapes)

    @cached_property
    def _solved(self) -> _Solved:
        return _Solved.of(self.criterion.columns, self.factor, self._spreads)

    @cached_property
    def _integrated(self) -> _Solved:
        """The columns that the likelihood integrates out."""
        marginal = self.criterion.marginal
        return _Solved.of(marginal, self.factor, self._spreads) if marginal else self._solved

    @property
    def level_draws(self) -> Floats:
        return self._solved.draws[: self.factor.size]

    @cached_property
    def deviance(self) -> float:
        """−2 × the log-likelihood, but for the weights and the free columns' own determinant."""
        count, dispersion = self.criterion.count, self.criterion.dispersion
        try:
            squares, pivots = self._solved.squares, self._integrated.inverse.diagonal()
        except np.linalg.LinAlgError:  # rounding, at a huge variance
            return math.inf
        fitted = squares / dispersion if dispersion else count * (1 + math.log(math.tau * squares / count))
        return float(self.factor.log_determinant - 2 * np.log(pivots).sum() + fitted)

    @cached_property
    def derivatives(self) -> Derivatives:
        """In the lower triangle of each block in turn, column by column."""
        criterion, directions, starts = self.criterion, [], [0] * len(self.factor.roots)
        for grouping, _, variances, _ in self.blocks:
            if grouping is not None:
                start, starts[grouping] = starts[grouping], starts[grouping] + len(variances)
                directions += Direction.within(grouping, range(start, starts[grouping]))
        shares = self.prior_variances[:, None] * criterion.shapes / self._spreads
        means = self._solved.draws / math.sqrt(criterion.dispersion or self._solved.squares / criterion.count)
        draws = Draws(self.factor, directions, shares, self._solved.loadings, means)
        found = Derivatives.of(draws)
        if not criterion.marginal:
            return found
        marginal = Derivatives.of(replace(draws, loadings=self._integrated.loadings))
        return replace(found, traces=marginal.traces, information=marginal.information)
