"""Conjugate gradients for the levels' equations, and the factor that rescues them on a thin panel."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ordinate.kernels.pair import Floats

Operator = Callable[[Floats], Floats]

_FACTOR_CELLS, _FACTOR_WORK = 30_000_000, 3e10
_RIDGE = 1e-9  # so that the factor exists even if the count of redundant levels missed some


def conjugate_gradients(
    times: Operator, precondition: Operator, right: Floats, goals: Floats, steps: int, *, hasty: bool = False
) -> tuple[Floats, Floats]:
    """Solve S·x = right for each column. Also estimate each error e as e'Se, which is to be within `goals`.

    Each step takes a known amount from e'Se, so the latest steps tell how much there was shortly before
    (Hestenes and Stiefel). If `hasty`, stop as soon as the pace is too slow for the steps allowed.
    """
    x, rest = np.zeros(right.shape), right.copy()
    direction = precondition(rest)
    size = first = _dots(rest, direction)
    errors, active = size.copy(), size > goals / 1e4
    gains: list[Floats] = []
    while active.any() and len(gains) < steps:
        image = times(direction)
        curvature = _dots(direction, image)
        active &= curvature > 0
        length = np.where(active, size, 0) / np.where(active, curvature, 1)
        x += length * direction
        rest -= length * image
        gains.append(length * size)
        preconditioned = precondition(rest)
        before, size = size, _dots(rest, preconditioned)
        recent = len(gains) // 8
        errors = np.where(active, size + np.sum(gains[len(gains) - recent :], axis=0), errors)
        active &= errors > goals
        if hasty and len(gains) > 3:
            pace = (goals[active] / first[active]) ** (len(gains) / steps)
            if (size[active] > first[active] * pace).any():
                break
        direction = preconditioned + np.where(active, size, 0) / np.where(active, before, 1) * direction
    return x, errors


def _dots(a: Floats, b: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->j", a, b))


def sparse_inverse(matrix: Any, diagonal: Floats) -> Operator | None:
    """Nearly the inverse of a sparse matrix, or None if that costs too much.

    Levels are ordered to keep the entries near the diagonal, except that those which meet very many, as
    years do, come last. The band in which the factor lies is then known beforehand.
    """
    from scipy.sparse import diags_array
    from scipy.sparse.csgraph import reverse_cuthill_mckee
    from scipy.sparse.linalg import splu

    matrix = (matrix + diags_array(_RIDGE * diagonal)).tocsr()
    degrees = np.diff(matrix.indptr)
    is_hub = degrees > 10 * np.median(degrees)
    others = np.flatnonzero(~is_hub)
    banded = others[reverse_cuthill_mckee(matrix[others][:, others], symmetric_mode=True)]
    order = np.concatenate([banded, np.flatnonzero(is_hub)])
    matrix = matrix[order][:, order]
    firsts = np.minimum.reduceat(matrix.indices, matrix.indptr[:-1])
    heights = np.cumsum(np.bincount(firsts, minlength=len(order)) - 1.0)
    if heights.sum() > _FACTOR_CELLS or heights @ heights > _FACTOR_WORK:
        return None
    factor = splu(matrix.tocsc(), "NATURAL", diag_pivot_thresh=0, options={"SymmetricMode": True})
    back = np.argsort(order)
    return lambda right: np.asarray(factor.solve(right[order])[back])
