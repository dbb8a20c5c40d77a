"""Least squares by Cholesky in pairs, with dependent columns aliased in formula order."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ordinate.kernels.dispatch import PRECISION, Elimination, eliminate
from ordinate.kernels.pair import Floats, Pair
from ordinate.moments.plain import OF_COLUMNS, OF_RESPONSES
from ordinate.solvers.diagonal import BlockElimination, eliminate_by_block
from ordinate.solvers.factor import CholeskyFactor, DenseFactor
from ordinate.solvers.problem import Problem
from ordinate.solvers.refined import eliminate_in_doubles
from ordinate.solvers.solution import Solution, Triangle

ALIASED = 1e-13  # rounding of the input explains a residual below this share of the columns that form it
MOST_DIGITS = 15.0


@dataclass(frozen=True, eq=False)
class Factored:
    """One factor, shared by all responses. Arrays lead with the axis of groups."""

    problem: Problem
    steps: Elimination | BlockElimination

    @staticmethod
    def of(problem: Problem) -> Factored:
        ranks = np.minimum(problem.counts - problem.absorbed, problem.size).astype(np.int64)
        if by_block := eliminate_by_block(problem, ranks, ALIASED):
            return _FactoredByBlock(problem, by_block)
        steps = eliminate_in_doubles(problem)
        steps = steps or eliminate(problem.products, problem.norms, problem.size, ranks, ALIASED)
        return Factored(problem, steps)

    def _slopes(self, row: int) -> Pair:
        return self.steps.slopes[:, row]

    def _shares(self, response: int) -> Floats:
        """A response's row of the factor."""
        return self.steps.factor.hi[:, self.problem.size + response]

    def scaled_variances(self) -> Floats:
        """The diagonal of (X'WX)⁻¹: row j of L⁻¹ is (−slopes, 1) over the j-th residual's norm."""
        size, steps = self.problem.size, self.steps
        inverse = 1 / np.where(steps.kept, steps.residual.hi, np.inf)[:, :size]
        slopes = steps.slopes.hi[:, :size, :size]
        return np.asarray(inverse + np.einsum("gj,gjk,gjk->gk", inverse, slopes, slopes))

    def estimates(self, response: int = 0) -> Pair:
        size, exponents = self.problem.size, self.problem.exponents
        row = size + response
        return self._slopes(row)[:, :size].scaled(exponents[row] - exponents[:size])

    def residual_norms(self, response: int = 0) -> Floats:
        """Zero where the residual is no more than the rounding of the moments."""
        problem, row = self.problem, self.problem.size + response
        norms = np.sqrt(np.maximum(self.steps.residual.hi[:, row], 0))
        reach = problem.norms[:, row] + (np.abs(self._slopes(row).hi) * problem.norms).sum(axis=1)
        has_spare_rows = problem.counts > self.steps.kept.sum(axis=1) + problem.absorbed
        real = (norms > 4 * np.sqrt(problem.precision) * reach) & has_spare_rows
        return np.asarray(np.ldexp(norms * real, problem.exponents[row]))

    def effects(self, response: int = 0) -> Floats:
        """The signed root of the sum of squares that each column adds to those before it."""
        row = self.problem.size + response
        scaled = self._shares(response)[:, : self.problem.size]
        return np.asarray(np.ldexp(scaled, self.problem.exponents[row]))

    def explained_norms(self, response: int = 0) -> Floats:
        problem, row = self.problem, self.problem.size + response
        first = 1 if problem.intercept else 0  # the place of the first slope
        norms = np.hypot.reduce(self._shares(response)[:, first : problem.size], axis=1, initial=0.0)
        real = norms > 4 * problem.precision**0.5 * problem.norms[:, row]
        return np.asarray(np.ldexp(norms * real, problem.exponents[row]))

    def lower(self) -> Floats:
        """The first group's factor, with a row for every column and response."""
        lower, exponents = self._scaled_lower()[:, self.steps.kept[0]], self.problem.exponents
        return np.asarray(np.ldexp(lower, exponents[:, None]) if exponents.any() else lower)

    def whitening(self) -> Callable[[Floats], Floats]:
        """Takes θ to L'θ, whose squared length is θ'X'WXθ."""
        lower = self.lower()[: self.problem.size]
        return lambda theta: theta @ lower

    def _scaled_lower(self) -> Floats:
        return np.asarray(self.steps.factor.hi[0])

    def _factor(self) -> CholeskyFactor:
        size = self.problem.size
        return DenseFactor(self.lower()[:size][self.steps.kept[0, :size]])

    def solution(self, response: int = 0) -> Solution:
        """The first group's fit."""
        problem, size = self.problem, self.problem.size
        kept = self.steps.kept[0, :size]
        variances = self.scaled_variances()[0]
        residual = float(self.residual_norms(response)[0])
        explained = float(self.explained_norms(response)[0])
        return Solution(
            method="least squares",
            estimates=self.estimates(response)[0].copy(),
            aliased=~kept,
            residual_norm=residual,
            total_norm=math.hypot(residual, explained),
            explained_norm=explained,
            df_model=int(kept.sum()),
            triangle=Triangle(self._factor(), kept),
            unit_errors=np.where(kept, np.ldexp(np.sqrt(variances), -problem.exponents[:size]), np.nan),
            relations={j: self.relation(j) for j in np.flatnonzero(~kept).tolist()},
            digits=self._digits(variances, response),
        )

    def relation(self, column: int) -> Floats:
        """An aliased column's slopes on the earlier ones, with zero for those that are only rounding."""
        size, exponents, norms = self.problem.size, self.problem.exponents, self.problem.norms[0]
        slopes = self._slopes(column).hi[0, :size]
        shares = np.abs(slopes) * norms[:size]
        real = (shares > 100 * ALIASED * shares.sum()) & (shares > ALIASED * norms[column])
        return np.asarray(np.ldexp(slopes * real, exponents[column] - exponents[:size]))

    def _digits(self, variances: Floats, response: int) -> float:
        """With unit columns and errors up to ε in G and X'y, ‖δθ‖ ≤ trace(G⁻¹)·ε·√p·(‖y‖ + ‖θ‖₁).

        Plain products add an error that is small against the spreads, and against G in every direction.
        """
        problem, size, row = self.problem, self.problem.size, self.problem.size + response
        norms, slopes = problem.norms[0], np.abs(self._slopes(row).hi[0, :size])
        scaled, trace = slopes * norms[:size], float(variances @ norms[:size] ** 2)
        error = PRECISION * trace * size**0.5 * (norms[row] + scaled.sum())
        if problem.rounding:
            spreads = np.ldexp(problem.spreads()[0], -problem.exponents)
            residual = math.sqrt(abs(self.steps.residual.hi[0, row]))
            reach = math.hypot(*slopes * spreads[:size], spreads[row], residual)
            plain = problem.rounding * math.sqrt(1 + variances @ spreads[:size] ** 2) * reach
            if problem.precision == PRECISION:  # the first release did not check every direction
                plain = min(plain, math.sqrt(OF_COLUMNS * OF_RESPONSES) * residual)
            error += math.sqrt(trace) * plain
        if error == 0:
            return MOST_DIGITS
        return _as_digits(4 * error / max(float(np.sqrt(scaled @ scaled)), 1e-270 * error))


@dataclass(frozen=True, eq=False)
class _FactoredByBlock(Factored):
    """The same answers beside a large category, without any array of levels by levels."""

    steps: BlockElimination

    def _slopes(self, row: int) -> Pair:
        return self.steps.slopes_of(row)[None]

    def _shares(self, response: int) -> Floats:
        return self.steps.lower.last[None, self.problem.size + response - self.steps.lower.block.stop]

    def scaled_variances(self) -> Floats:
        return self.steps.variances[None, : self.problem.size]

    def whitening(self) -> Callable[[Floats], Floats]:
        lower, kept = self.steps.lower.scaled(self.problem.exponents), self.steps.kept[0]
        return lambda theta: lower.times(np.pad(theta, (0, len(lower) - len(theta))), transposed=True)[kept]

    def _scaled_lower(self) -> Floats:
        return self.steps.lower.dense()

    def _factor(self) -> CholeskyFactor:
        return self.steps.lower.scaled(self.problem.exponents).only(self.steps.kept[0])


def _as_digits(error: float) -> float:
    return max(0.0, min(MOST_DIGITS, float(np.floor(-10 * np.log10(error + 2.0**-53))) / 10))
