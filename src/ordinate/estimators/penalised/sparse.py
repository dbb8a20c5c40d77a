"""Penalised fits of a sparse matrix too wide for moments. Centring is implied, so it stays sparse."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator, lsqr

from ordinate import limits
from ordinate.errors import LimitError
from ordinate.kernels.pair import Floats, Ints, Pair
from ordinate.notes import Note
from ordinate.solvers.reduced import Reduced
from ordinate.solvers.solution import Solution

_STEPS = 50_000
_PROBES = 4


class CentredMatrix(LinearOperator):  # type: ignore[misc]
    """diag(roots)·(x − means)·diag(gains), which can stand for the matrix of a `Reduced`."""

    def __init__(self, x: Any, roots: Floats, means: Floats, gains: Floats, norms: Floats) -> None:
        super().__init__(np.float64, x.shape)
        self.x, self.roots, self.means, self.gains, self.norms = x.tocsc(), roots, means, gains, norms

    def _matvec(self, u: Floats) -> Any:
        theta = self.gains * u.ravel()
        return self.roots * (self.x @ theta - self.means @ theta)

    def _rmatvec(self, residuals: Floats) -> Any:
        weighted = self.roots * residuals.ravel()
        return self.gains * (weighted @ self.x - self.means * weighted.sum())

    def __getitem__(self, at: tuple[slice, Ints]) -> Any:
        """Only the columns that coordinate descent is working on are made dense."""
        columns = at[1]
        if len(columns) * (self.shape[0] + len(columns)) > limits.WIDE_CELLS:
            raise LimitError(
                f"{len(columns):,} coefficients are not zero, and their columns are over the limit of "
                f"{limits.WIDE_CELLS:,} cells. Raise the lasso penalty, or use ridge without bounds."
            )
        centred = self.x[:, columns].toarray() - self.means[columns]
        return self.roots[:, None] * centred * self.gains[columns]


def reduced_of(matrix: CentredMatrix, y: Floats, weights: Floats, intercept: bool, scales: Floats) -> Reduced:
    """The problem of this matrix, whose means are zero unless there is an intercept."""
    first = int(intercept)
    alone = Reduced.of_rows(np.ones((len(y), first)), y, weights, len(y), np.zeros(first))
    slopes = np.hstack([matrix.means[None][:first], alone.free_slopes])
    penalised = first + np.arange(len(scales))
    return replace(alone, held=matrix, penalised=penalised, scales=scales, free_slopes=slopes)


def sparse_ridge(reduced: Reduced, strength: float, seed: int) -> Solution:
    """LSQR from zero, which for a strength of zero ends at the answer of least norm.

    The residual degrees of freedom, trace(I − H), are the mean of z'(I − H)z over random signs z,
    which is Hutchinson's estimator.
    """
    matrix: Any = reduced.matrix

    def solve(target: Floats, tolerance: float) -> Any:
        return lsqr(matrix, target, strength**0.5, tolerance, tolerance, conlim=0, iter_lim=_STEPS)[:3]

    u, _, steps = solve(reduced.target, 1e-14)
    ones = matrix.roots / np.linalg.norm(matrix.roots) * reduced.free_rank
    probes = np.random.default_rng(seed).choice([-1.0, 1.0], (_PROBES, len(ones)))
    probes -= np.outer(probes @ ones, ones)
    df = len(ones) - float(np.mean([z @ (z - matrix @ solve(z, 1e-6)[0]) for z in probes]))
    notes = [
        "The matrix was kept sparse, so there are no standard errors, "
        "and the degrees of freedom are an estimate."
    ]
    if steps >= _STEPS:
        failure = f"LSQR did not converge in {_STEPS:,} steps. Scale the columns, or raise the penalty."
        notes.append(Note("unconverged", failure))
    return Solution(
        method="ridge" if strength else "least norm",
        estimates=Pair.of(reduced.expanded(u)),
        aliased=np.zeros(reduced.size, bool),
        residual_norm=float(np.sqrt(reduced.squared_error(u))),
        total_norm=reduced.total_norm,
        df_model=max(df, reduced.free_rank) if strength else min(round(df), reduced.size),
        converged=steps < _STEPS,
        ridge=strength,
        lsqr_steps=steps,
        notes=tuple(notes),
    )
