"""The factor of a wide fit under priors, which a model file holds as the priors that lead to it."""

from dataclasses import replace

import numpy as np

from ordinate import limits
from ordinate.design.layout import Layout
from ordinate.estimators.priors.equations import Equations, Roots
from ordinate.estimators.priors.evidence import cholesky
from ordinate.fitted.fit import Fit
from ordinate.fitted.predictive.odd_rows import OddRows, flags_odd_rows
from ordinate.model.file import schema
from ordinate.model.file.matrices import require, restored, stored
from ordinate.moments.moments import Moments
from ordinate.solvers.solution import Solution, Triangle

WIDE = 150  # columns, below which a file is small whatever it holds
_MOST_FREE = 500  # columns. They are factored in pairs of doubles, so more would slow the loading


def _factored(layout: Layout, moments: Moments, response: int, roots: Roots, pooling: float) -> Triangle:
    """The factor of X'WX + RR', by the same steps as in the fit."""
    equations = Equations.of(moments, layout.keys, response, layout.penalised, bool(pooling))
    matrix = equations.with_priors(equations.less_levels(pooling), roots)
    return equations.triangle(cholesky(matrix[:-1, :-1]))


def follows_from_priors(fit: Fit) -> bool:
    """Whether loading would find this very factor. It is tried, since many steps may replace a factor."""
    solution, layout = fit.solution, fit.layout
    triangle, shrinkage, roots = solution.triangle, solution.shrinkage, solution.prior_roots
    if not (fit.moments and triangle and shrinkage and roots) or shrinkage.covariances:
        return False
    if triangle.rank < WIDE or (~layout.penalised).sum() > _MOST_FREE:
        return False
    try:
        found = _factored(layout, fit.moments, fit.response, roots, shrinkage.pooling)
    except np.linalg.LinAlgError:
        return False
    return np.array_equal(found.kept, triangle.kept) and np.array_equal(found.lower, triangle.lower)


def stored_roots(roots: Roots) -> schema.PriorRoots:
    blocks = [(int(columns[0]), len(columns), root.ndim == 1) for columns, root in roots]
    return schema.PriorRoots(blocks, stored(np.concatenate([root.ravel() for _, root in roots])[None]))


def with_factor(
    solution: Solution, saved: schema.Fit, layout: Layout, moments: Moments
) -> tuple[Solution, OddRows | None]:
    """The solution with its factor worked out, and the draws that follow from that."""
    assert saved.prior_roots is not None
    require(solution.shrinkage and len(layout.keys) <= limits.MOMENT_COLUMNS, "the factor")
    roots, response = _restored_roots(saved.prior_roots, layout), saved.moments_response
    with np.errstate(all="ignore"):
        triangle = _factored(layout, moments, response, roots, solution.shrinkage.pooling)  # type: ignore[union-attr]
    is_alike = np.flatnonzero(triangle.kept).tolist() == saved.factor_columns
    require(is_alike and np.isfinite(triangle.lower).all(), "the factor")
    odd_rows = OddRows.of(layout, triangle, moments, response) if flags_odd_rows(layout.design) else None
    return replace(solution, triangle=triangle, prior_roots=roots), odd_rows


def _restored_roots(saved: schema.PriorRoots, layout: Layout) -> Roots:
    columns = [np.arange(len(layout.keys))[start : start + size] for start, size, _ in saved.blocks]
    fits = all(len(own) == size for own, (_, size, _) in zip(columns, saved.blocks))
    require(fits and np.array_equal(np.concatenate(columns), np.flatnonzero(layout.penalised)), "a prior")
    shapes = [(size,) if is_diagonal else (size, size) for _, size, is_diagonal in saved.blocks]
    ends = np.cumsum([np.prod(shape) for shape in shapes])
    parts = np.split(restored(saved.values, 1, int(ends[-1]))[0], ends[:-1])
    return tuple((own, part.reshape(shape)) for own, part, shape in zip(columns, parts, shapes))
