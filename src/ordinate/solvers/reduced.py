"""A penalised problem with the free columns partialled out (Frisch–Waugh–Lovell)."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ordinate.kernels.pair import Floats, Ints, Mask
from ordinate.moments.cells import diagonals
from ordinate.solvers.diagonal import BlockElimination
from ordinate.solvers.exact import Factored
from ordinate.solvers.factor import Bordered, DenseFactor
from ordinate.solvers.problem import CONSTANT, Problem
from ordinate.solvers.solution import Triangle
from ordinate.solvers.ties import NO_TIES, Ties


@dataclass(frozen=True, eq=False)
class LevelMatrix:
    """The matrix of a `Reduced` beside a large category. It multiplies in time linear in the levels."""

    factor: Bordered  # of the free columns, the penalised ones and the responses
    rows: Mask  # the columns of the factor that are the rows of the matrix
    columns: slice  # and the reverse
    scales: Floats
    block: slice  # the levels, among the columns
    shares: Floats  # V, such that the levels' products plus VV' are diagonal
    weights: Floats  # that diagonal
    ties: Ties = NO_TIES

    def dense(self) -> Floats:
        return self.ties.after(self.factor.dense()[self.columns][:, self.rows].T / self.scales)

    def times(self, u: Floats) -> Floats:
        whole = np.zeros((len(self.factor), u.shape[1]))
        whole[self.columns] = (self.ties.transposed().after(u.T) / self.scales).T
        return self.factor.times(whole, transposed=True)[self.rows]

    def transposed_times(self, residuals: Floats) -> Floats:
        whole = np.zeros((len(self.factor), residuals.shape[1]))
        whole[self.rows] = residuals
        return self.ties.after(self.factor.times(whole)[self.columns].T / self.scales).T


@dataclass(frozen=True, eq=False)
class Reduced:
    """The squared error is floor + ‖target − matrix·u‖², where u = scales·θ is what the penalty sees.

    From moments the matrix is a Cholesky factor; for a wide design it is the centred rows themselves.
    """

    held: Floats | LevelMatrix
    target: Floats
    floor: float
    n: float
    total_norm: float
    penalised: Ints
    scales: Floats
    free: Ints
    free_triangle: Triangle
    free_slopes: Floats  # of each penalised column, and last the response, on the free columns
    absorbed: int = 0  # levels, which are free too
    ties: Ties = NO_TIES  # among the penalised columns. In those, scales·θ is basis·u

    @staticmethod
    def of(problem: Problem, scales: Floats) -> Reduced:
        """With the free columns first, the trailing block of the Cholesky factor is the matrix."""
        free, penalised = np.flatnonzero(scales == 0), np.flatnonzero(scales)
        factored = Factored.of(problem.only(np.concatenate([free, penalised])))
        kept = factored.steps.kept[0, : len(free)]
        columns, rows = slice(len(free), problem.size), factored.steps.kept[0].copy()
        rows[: len(free)] = False
        held: Floats | LevelMatrix
        if isinstance(factored.steps, BlockElimination) and factored.steps.lower.block.stop > len(free):
            factor = factored.steps.lower.scaled(factored.problem.exponents)
            first = factor.times(np.eye(len(factor), len(free)))[: problem.size + 1, kept]
            target = factor.last[problem.size - factor.block.stop, rows]
            at = slice(max(factor.block.start, len(free)), factor.block.stop)
            own = slice(at.start - len(free), at.stop - len(free))
            norms = np.ldexp(np.sqrt(diagonals(factored.problem.held).hi[0]), factored.problem.exponents)
            sizes = scales[penalised]
            shares, weights = first[at] / sizes[own, None], (norms[at] / sizes[own]) ** 2
            held = LevelMatrix(factor, rows, columns, sizes, own, shares, weights)
        else:
            first, rest = np.hsplit(factored.lower()[: problem.size + 1], [int(kept.sum())])
            held, target = rest[columns].T / scales[penalised], rest[-1]
        triangle = Triangle(DenseFactor(first[: len(free)][kept]), kept)
        slopes = np.zeros((len(free), len(penalised) + 1))
        slopes[kept] = triangle.solved(first[len(free) :].T, transposed=True)
        return Reduced(
            held,
            target,
            float(factored.residual_norms()[0]) ** 2,
            problem.n,
            float(np.hypot(factored.residual_norms(), factored.explained_norms())[0]),
            penalised,
            scales[penalised],
            free,
            triangle,
            slopes,
            problem.absorbed,
        )

    @staticmethod
    def of_rows(x: Floats, y: Floats, weights: Floats, n: float, scales: Floats) -> Reduced:
        """Only the intercept can be free here."""
        free, penalised = np.flatnonzero(scales == 0), np.flatnonzero(scales)
        both = np.column_stack([x[:, penalised], y])
        means = np.zeros(both.shape[1])
        if len(free):
            sizes = np.abs(both).max(axis=0)
            for _ in range(2):  # the second round takes out what the rounding of the first left
                shift = weights @ both / weights.sum()
                both -= shift
                means += shift
            both[:, np.abs(both).max(axis=0) <= CONSTANT * sizes] = 0
        both *= np.sqrt(weights)[:, None]
        lower = np.full((len(free), len(free)), np.sqrt(weights.sum()))
        triangle = Triangle(DenseFactor(lower), np.ones(len(free), bool))
        matrix, target = both[:, :-1] / scales[penalised], both[:, -1].copy()
        slopes = means[None][: len(free)]
        total = float(np.linalg.norm(target))
        return Reduced(matrix, target, 0.0, n, total, penalised, scales[penalised], free, triangle, slopes)

    @property
    def levels(self) -> LevelMatrix | None:
        return self.held if isinstance(self.held, LevelMatrix) else None

    @cached_property
    def matrix(self) -> Floats:
        return self.held.dense() if isinstance(self.held, LevelMatrix) else self.held

    @property
    def size(self) -> int:
        return len(self.free) + len(self.penalised)

    @property
    def free_rank(self) -> int:
        return self.free_triangle.rank

    @property
    def spare_rows(self) -> float:
        """Those that the free columns and the absorbed levels do not use up."""
        return self.n - self.free_rank - self.absorbed

    def tied(self, ties: Ties) -> Reduced:
        if not ties.blocks:
            return self
        ties = ties.among(self.penalised)
        held = replace(self.levels, ties=ties) if self.levels else ties.after(self.matrix)
        return replace(self, held=held, ties=ties)

    def slopes(self, u: Floats) -> Floats:
        """The penalised coefficients in the user's units, along the last axis."""
        return self.ties.transposed().after(u) / self.scales

    def expanded(self, u: Floats) -> Floats:
        """All coefficients in the user's units, along the last axis."""
        theta = np.zeros((*u.shape[:-1], self.size))
        theta[..., self.penalised] = self.slopes(u)
        explained = theta[..., self.penalised] @ self.free_slopes[:, :-1].T
        theta[..., self.free] = self.free_slopes[:, -1] - explained
        return theta

    def squared_error(self, u: Floats) -> Floats:
        return np.asarray(self.floor + ((self.target - u @ self.matrix.T) ** 2).sum(axis=-1))
