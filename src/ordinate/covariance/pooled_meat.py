"""What robust errors need beside pooled categories, whose levels vary from one sample to the next.

A residual has its level's effect taken out, so its score alone would miss that variation. If a category lies
within the clusters, its columns are left out of the scores, which makes them those of generalised least
squares. Any other category adds what its prior says.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ordinate.covariance.meat import Meat
from ordinate.covariance.row_meat import summing_axes
from ordinate.covariance.scores import Scores
from ordinate.fitted.levels.categories import PooledCategory
from ordinate.fitted.linear import Applied, sparse_matrix
from ordinate.kernels.pair import Floats, Ints
from ordinate.text import listed


def _columns_of(categories: Sequence[PooledCategory]) -> Ints:
    columns = [category.columns for category in categories if category.columns is not None]
    return np.concatenate([np.empty(0, np.int64), *columns])


def score_matrices(
    scores: Scores, applied: Applied, nested: Sequence[PooledCategory] = ()
) -> Iterator[tuple[slice, Floats]]:
    """As `Applied.matrices`, without the categories that lie within the clusters. They may be sparse."""
    if not nested and summing_axes(scores):
        yield slice(None), sparse_matrix(applied.encoded.rows, applied.positions, len(scores.triangle.kept))
        return
    if not nested:
        yield from applied.matrices()
        return
    columns, inside, levels = _columns_of(nested), {category.grouping for category in nested}, applied.levels
    for part, matrix in applied.plain_matrices():
        others = matrix.copy()
        others[:, columns] = 0
        for grouping, means in enumerate(levels.each(levels.levels.means, part) if levels.places else ()):
            others -= 0 if grouping in inside else means
        yield part, others


def with_shrinkage(scores: Scores, meat: Meat) -> Meat:
    """Add the priors' share, L⁻¹PL⁻ᵀ. Scores show how θ varies, but not how far a prior may have drawn it."""
    if not scores.prior_roots:
        return meat
    size = len(scores.triangle.kept)
    roots = np.zeros((size, size))
    for columns, root in scores.prior_roots:
        roots[np.ix_(columns, columns)] = np.diag(root) if root.ndim == 1 else root.T
    t = scores.triangle.whitened(roots[roots.any(axis=1)])
    design_effect = scores.linear.layout.design.weighting.design_effect  # the evidence scaled P by it
    return replace(meat, matrix=np.asarray(meat.matrix) + design_effect * t.T @ t)


def with_priors(scores: Scores, meat: Meat, nested: Sequence[PooledCategory]) -> Meat:
    """Add what the scores cannot show. The doubt about one level's own effect is always the model's."""
    triangle, levels, matrix = scores.triangle, scores.levels, np.asarray(meat.matrix)
    others = [category for category in scores.random_effects if category not in nested]
    for category in others:
        t = category.loadings(triangle, levels)
        matrix = matrix + t.T @ t
    if len(columns := _columns_of(nested)):  # the variance of their levels, given all else
        rows = triangle.lower[np.cumsum(triangle.kept)[columns] - 1]
        precision = rows @ rows.T
        if all(category.columns is not None for category in nested):
            precision += (levels.means[:, columns].T * levels.weights) @ levels.means[:, columns]
        matrix = matrix + rows.T @ np.linalg.solve(precision, rows)
    notes = list(meat.notes)
    if names := [category.name for category in others]:
        notes.append(
            f"The robust errors take the variation between the levels of {listed(names)} from the model. "
            "Only clusters that hold whole levels can measure it."
        )
    return replace(meat, matrix=matrix, levels=None, notes=notes)
