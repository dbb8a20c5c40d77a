"""The variance of a predicted mean, over σ²."""

from collections.abc import Iterator

import numpy as np

from ordinate.fitted.fit import Fit
from ordinate.fitted.leverage import sparse_axes, sparse_whitened, unit_variances
from ordinate.fitted.linear import MATRIX_CELLS, Applied
from ordinate.fitted.robust import Robust
from ordinate.kernels.pair import Floats, Mask
from ordinate.solvers.arrow import Arrow
from ordinate.solvers.solution import Triangle


def mean_variances(fit: Fit, applied: Applied, purpose: str) -> Floats:
    """x'(X'WX)⁻¹x for each row, or the sandwich's if the fit is robust."""
    triangle = fit.triangle(purpose)
    if fit.robust is None or fit.robust.meat is None:
        return model_variances(fit, applied, triangle)
    variances = np.concatenate([[], *_robust_variances(fit, fit.robust, triangle, applied)])
    own = applied.levels.variances() if fit.has_model_level_errors else 0.0
    variances[are_unmeasured(fit, applied)] = np.nan
    return np.asarray(np.maximum(variances, 0) + own + _level_doubts(fit, applied))


def model_variances(fit: Fit, applied: Applied, triangle: Triangle) -> Floats:
    """Without any sandwich."""
    own = unit_variances(triangle, applied) * fit.design.weighting.design_effect
    return own + _doubts(fit, applied) + _level_doubts(fit, applied)


def interval_df(fit: Fit, applied: Applied, shares: Floats) -> Floats | float:
    """Under CR2 and CR3 each row's mean has Satterthwaite's degrees of freedom.

    They count as far as the mean has this share of the variance, and the rest has those of the fit.
    """
    if not (fit.robust and (clusters := fit.robust.cluster_df) and clusters.serves_predictions):
        return fit.df_tests
    triangle = fit.triangle("An interval")
    df = np.concatenate([[], *(clusters.each(triangle.whitened(x)) for _, x in applied.matrices())])
    squares = np.nan_to_num(shares) ** 2
    return np.asarray(1 / (squares / df + (1 - squares) / fit.df_tests))


def are_unmeasured(fit: Fit, applied: Applied) -> Mask:
    """The rows whose mean rests on a direction whose variance the residuals cannot show."""
    if fit.unmeasured is None:
        return np.zeros(applied.encoded.rows.count, bool)
    triangle, count = fit.triangle("An interval"), applied.encoded.rows.count
    if count > len(fit.unmeasured.directions) and (axes := sparse_axes(triangle, fit.linear)):
        whole = sparse_whitened(triangle, axes, applied)
        directions = axes.rotated(fit.unmeasured.directions.T)
        step = max(256, MATRIX_CELLS // directions.shape[1])
        parts = (whole[start : start + step] for start in range(0, count, step))
        return np.concatenate([fit.unmeasured.hides(z @ directions, z.power(2).sum(axis=1)) for z in parts])
    own = applied.levels.variances() if len(applied.levels.places) == 1 else 0.0
    own = np.broadcast_to(own, count)
    found = [fit.unmeasured.spoils(triangle.whitened(x), own[part]) for part, x in applied.matrices()]
    return np.concatenate([np.empty(0, bool), *found])


def _doubts(fit: Fit, applied: Applied) -> Floats | float:
    """What doubt about the priors' strengths adds. A sandwich's `Fit.meat` has it already."""
    if (doubt := fit.solution.doubt) is None:
        return 0.0
    return np.concatenate([[], *(np.square(matrix @ doubt).sum(axis=1) for _, matrix in applied.matrices())])


def _level_doubts(fit: Fit, applied: Applied) -> Floats | float:
    """What doubt about the spreads adds to the rows of pooled levels that training saw."""
    if not (doubt := fit.level_doubt):
        return 0.0
    found = np.zeros(applied.encoded.rows.count)
    indicators = applied.levels.indicators() if applied.levels.places else None
    for part, x in applied.matrices():
        own = None if indicators is None else indicators[part]
        found[part] = doubt.takes_part(x, own) * doubt.variances(doubt.triangle.whitened(x), own)
    return found


def _robust_variances(fit: Fit, robust: Robust, triangle: Triangle, applied: Applied) -> Iterator[Floats]:
    """z'·meat·z, with the levels' terms that `meat.py` describes, a few rows at a time."""
    assert fit.meat is not None
    count = applied.encoded.rows.count
    if isinstance(fit.meat, Arrow):
        yield fit.meat.variances(sparse_whitened(triangle, fit.meat.axes, applied))
        return
    if 4 * count > triangle.rank and (axes := sparse_axes(triangle, fit.linear)):  # fewer would not repay it
        whole, step = sparse_whitened(triangle, axes, applied), max(256, MATRIX_CELLS // triangle.rank)
        for z in (whole[start : start + step] for start in range(0, count, step)):
            yield z.multiply(z @ fit.meat_in_axes).sum(axis=1)
        return
    for part, matrix in applied.matrices():
        z = triangle.whitened(matrix)
        variances = np.einsum("ij,ij->i", z, z @ fit.meat)
        if not applied.levels.places or fit.has_model_level_errors:
            yield variances
        elif robust.levels is None:
            yield np.full(len(z), np.nan)
        elif fit.levels.has_slopes:
            own = applied.levels.take(np.arange(count)[part]).indicators()
            yield variances + fit.levels.robust_variances(own, robust.levels, z)
        else:
            terms = applied.levels.total(robust.levels, part)
            yield variances + (terms[:, 0] + 2 * np.einsum("ij,ij->i", z, terms[:, 1:]))


def unseen_variances(fit: Fit, applied: Applied) -> Floats | float:
    """What unseen levels add. Each is a draw from the prior, up to the response's own spread."""
    rows, solution, of_levels = applied.encoded.rows, fit.solution, applied.levels.unseen_variances()
    if not (rows.sparse and fit.sigma > 0 and (unseen := applied.unseen_columns())):
        return of_levels
    spreads = np.zeros(len(applied.positions))
    most = (solution.total_norm / fit.sigma) ** 2 / (fit.training.remembered * fit.training.typical_weight)
    for j in unseen:
        known = fit.layout.siblings[rows.keys[j][:2]]
        seen = float(np.var(solution.estimates.hi[known] / fit.sigma))
        if fit.layout.standardised[known[0]]:
            spreads[j] = seen
        elif solution.shrinkage is None:
            spreads[j] = max(min(1 / (solution.ridge or np.inf), most), seen)
        else:
            term = rows.keys[j][0]
            estimated = (each.variance for each in solution.shrinkage.estimated_spreads if each.term == term)
            spreads[j] = np.fmax(next(estimated, solution.shrinkage.spreads[term] ** 2), seen)
    each = spreads[rows.n_dense + rows.sparse.indices] * rows.sparse.entry_values() ** 2
    return of_levels + np.bincount(rows.sparse.entry_rows(), each, rows.count).astype(np.float64)
