"""A penalised problem with the free columns partialled out (Frisch–Waugh–Lovell)."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ordinate.kernels.pair import Floats, Ints
from ordinate.solvers.exact import Factored
from ordinate.solvers.factor import DenseFactor
from ordinate.solvers.problem import CONSTANT, Problem
from ordinate.solvers.solution import Triangle
from ordinate.solvers.ties import NO_TIES, Ties


@dataclass(frozen=True, eq=False)
class Reduced:
    """The squared error is floor + ‖target − matrix·u‖², where u = scales·θ is what the penalty sees.

    From moments the matrix is a Cholesky factor; for a wide design it is the centred rows themselves.
    """

    matrix: Floats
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
    levels: tuple[slice, Floats] | None = None
    """A large category's columns of the matrix, and V such that their products plus VV' are diagonal."""
    ties: Ties = NO_TIES  # among the penalised columns. In those, scales·θ is basis·u

    @staticmethod
    def of(problem: Problem, scales: Floats) -> Reduced:
        """With the free columns first, the trailing block of the Cholesky factor is the matrix."""
        free, penalised = np.flatnonzero(scales == 0), np.flatnonzero(scales)
        factored = Factored.of(problem.only(np.concatenate([free, penalised])))
        kept = factored.steps.kept[0, : len(free)]
        lower, rank = factored.lower()[: problem.size + 1], int(kept.sum())
        triangle = Triangle(DenseFactor(lower[: len(free)][kept, :rank]), kept)
        slopes = np.zeros((len(free), len(penalised) + 1))
        shares = lower[len(free) :, :rank].T
        slopes[kept] = triangle.solved(shares, transposed=True)
        levels = None
        if block := factored.diagonal_block:
            own = slice(max(block.start - len(free), 0), max(block.stop - len(free), 0))
            levels = (own, shares.T[own] / scales[penalised][own, None]) if own.stop else None
        return Reduced(
            lower[len(free) : -1, rank:].T / scales[penalised],
            lower[-1, rank:],
            float(factored.residual_norms()[0]) ** 2,
            problem.n,
            float(np.hypot(factored.residual_norms(), factored.explained_norms())[0]),
            penalised,
            scales[penalised],
            free,
            triangle,
            slopes,
            problem.absorbed,
            levels,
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
        return replace(self, matrix=ties.after(self.matrix), ties=ties)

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
