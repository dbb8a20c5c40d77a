"""Rows in whitened coordinates, z = L⁻¹x, and their leverages: the diagonal of the hat matrix."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ordinate.fitted.linear import Applied, LinearPredictor, Residuals, sparse_matrix
from ordinate.kernels.pair import Floats
from ordinate.solvers.factor import SparseAxes
from ordinate.solvers.solution import Triangle

LEVERAGE_ONE = 1 - 1e-8
_FEW_ROWS = 32  # for which SciPy's sparse matrices cost more than they save


def sparse_axes(triangle: Triangle, linear: LinearPredictor) -> SparseAxes | None:
    """Where whitened rows are sparse. They are not once the means of their levels are taken off."""
    return None if linear.levels else triangle.factor.sparse_axes


def sparse_whitened(triangle: Triangle, axes: SparseAxes, applied: Applied) -> Any:
    matrix = sparse_matrix(applied.encoded.rows, applied.positions, len(triangle.kept))
    return matrix[:, np.flatnonzero(triangle.kept)] @ axes.whitener


def unit_variances(triangle: Triangle, applied: Applied) -> Floats:
    """Each row's x'(X'WX)⁻¹x, with its levels' share. In sparse axes a row costs only its non-zeros."""
    if applied.encoded.rows.count > _FEW_ROWS and (axes := sparse_axes(triangle, applied.linear)):
        return np.asarray(sparse_whitened(triangle, axes, applied).power(2).sum(axis=1))
    parts = (triangle.whitened(matrix) for _, matrix in applied.matrices())
    lengths: Floats = np.concatenate([[], *(np.einsum("ij,ij->i", z, z) for z in parts)])
    return lengths + applied.levels.variances()


def leverages(triangle: Triangle, rows: Residuals) -> Floats:
    """NaN where there are too many absorbed levels to tell."""
    return _rounded(rows.precisions * unit_variances(triangle, rows.applied))


def leverages_with_copies(triangle: Triangle, rows: Residuals) -> Floats:
    """The sum of each row's own and its copies', which is what counts when they are left out together."""
    return _rounded(rows.precisions * rows.used.together * unit_variances(triangle, rows.applied))


def whitened_rows(
    triangle: Triangle, rows: Residuals, *, with_leverages: bool = True
) -> Iterator[tuple[slice, Floats, Floats]]:
    """Yield stretches of rows with the z and the leverage of each.

    With several absorbed categories a leverage is costly, and is NaN unless it is asked for and can be had.
    """
    levels, precisions = rows.applied.levels, rows.precisions
    is_wanted = with_leverages or len(levels.places) < 2
    shares = np.broadcast_to(levels.variances() if is_wanted else np.nan, len(precisions))
    for part, matrix in rows.applied.matrices():
        z = triangle.whitened(matrix)
        yield part, z, _rounded(precisions[part] * (np.einsum("ij,ij->i", z, z) + shares[part]))


def _rounded(leverages: Floats) -> Floats:
    """What rounding alone keeps from one is one."""
    return np.where(leverages > LEVERAGE_ONE, 1.0, leverages)
