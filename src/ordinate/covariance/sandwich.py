"""Sandwich covariances, bread⁻¹·meat·bread⁻¹, from one further pass. All is in whitened coordinates."""

from dataclasses import replace

import numpy as np

from ordinate.covariance.clusters import clustered, pooled_within
from ordinate.covariance.driscoll_kraay import by_period
from ordinate.covariance.few_clusters import adjusted_clusters
from ordinate.covariance.meat import Meat
from ordinate.covariance.newey_west import newey_west
from ordinate.covariance.pooled_meat import with_priors, with_shrinkage
from ordinate.covariance.row_meat import row_by_row
from ordinate.covariance.scores import PURPOSE, Scores
from ordinate.covariance.wald import overall_mean_square
from ordinate.design.rows.sample import Sample
from ordinate.fitted.fit import Fit
from ordinate.fitted.robust import Robust, Sandwich, Unmeasured
from ordinate.kernels.pair import Floats
from ordinate.scan.plans import Plan
from ordinate.solvers.arrow import Arrow
from ordinate.solvers.solution import Triangle
from ordinate.text import listed

NO_RESIDUALS = "No residuals are left to form robust standard errors from."


def with_robust_errors(fit: Fit, sample: Sample, sandwich: Sandwich) -> Plan[tuple[Fit, list[str]]]:
    """For least squares, whose bread is X'WX plus any ridge penalty, and so whitens to the identity."""
    triangle = fit.solution.triangle
    if triangle is None:
        return fit, ["The fit has no standard errors, so it has no robust ones."]
    if not fit.sigma > 0 or not (triangle.rank or fit.levels):
        return fit, [NO_RESIDUALS]
    meat = yield from meat_of(Scores.of(fit, sample), sandwich)
    return with_meat(fit, sandwich, meat)


def meat_of(scores: Scores, sandwich: Sandwich) -> Plan[Meat]:
    nested = []
    if sandwich.clusters and sandwich.leverage_power:
        meat = yield from adjusted_clusters(scores, sandwich)
    elif sandwich.clusters:
        within = yield from pooled_within(scores, sandwich.clusters)
        nested = [own for own in scores.random_effects if any(own.name in each for each in within)]
        meat = yield from clustered(scores, sandwich, within)
    elif sandwich.ties_rows and scores.timeline:
        meat = yield from by_period(scores, scores.timeline, sandwich.lags)
    elif sandwich.ties_rows:
        in_file_order = yield from newey_west(scores, sandwich.lags)
        assert in_file_order  # it has no gaps
        meat = in_file_order
    else:
        meat = yield from row_by_row(scores, sandwich)
    meat = with_shrinkage(scores, meat)
    return with_priors(scores, meat, nested) if scores.random_effects else meat


def with_meat(
    fit: Fit, sandwich: Sandwich | None, meat: Meat, inverse_bread: Floats | None = None
) -> tuple[Fit, list[str]]:
    """The fit with these errors, and notes. Without a bread, it is that of least squares."""
    if inverse_bread is not None:
        matrix = inverse_bread @ np.asarray(meat.matrix) @ inverse_bread
        meat = replace(meat, matrix=(matrix + matrix.T) / 2, levels=None)
    triangle = fit.triangle(PURPOSE)
    lengths, errors = _unit_errors(triangle, meat.matrix)
    errors = np.where(np.isnan(fit.std_errors()), np.nan, fit.sigma * fit.solution.with_doubt(errors))
    names, notes, unmeasured = np.array(fit.layout.names, object), list(meat.notes), meat.unmeasured
    if unmeasured:
        parts = triangle.solved(unmeasured.directions.T, transposed=True) / lengths[:, None]
        lost = ~np.isnan(errors)
        lost[triangle.kept] &= unmeasured.hides(parts, 1.0)
        errors[lost] = np.nan
        notes.append(_why_withheld(list(names[lost]), unmeasured))
    if meat.cautions:
        notes += meat.cautions(triangle, fit.layout.names, ~np.isnan(errors) & ~fit.layout.penalised)
    first, f, f_df = int(fit.design.has_intercept_column), np.nan, None
    is_spoilt = unmeasured and unmeasured.spoils_test(slice(first, None))
    # Wald's test that all the slopes are zero.
    if len(meat.matrix) > first and fit.offers.tests and not is_spoilt:
        f = overall_mean_square(fit.whitened_estimates() / fit.sigma, meat.matrix, first)
        if meat.cluster_df:
            factor, f_df = meat.cluster_df.joint(np.eye(len(meat.matrix))[first:])
            f *= factor
    robust = Robust(sandwich, meat.label, meat.matrix, meat.df, errors, f, meat.levels, meat.cluster_df, f_df)
    return replace(fit, robust=replace(robust, unmeasured=unmeasured)), notes


def _why_withheld(names: list[str], unmeasured: Unmeasured) -> str:
    rule = (
        f"What rests on {unmeasured.cause} gets no standard error or test, since the residuals cannot show "
        "how far off it may be."
    )
    return f"{rule} That is so for {listed(names)}." if names else rule


def _unit_errors(triangle: Triangle, meat: Floats | Arrow) -> tuple[Floats, Floats]:
    """The lengths of the rows of L⁻ᵀ, and √diag L⁻ᵀ·meat·L⁻¹. Rows are scaled, as squares may overflow."""
    if isinstance(meat, Arrow):
        sizes = abs(meat.axes.whitener).max(axis=1).toarray().ravel()
        units = meat.axes.whitener.multiply(1 / sizes[:, None]).tocsr()
        squares, variances = units.power(2).sum(axis=1), meat.variances(units)
    else:
        units = triangle.solved(np.eye(triangle.rank), transposed=True)
        sizes = np.abs(units).max(axis=1, initial=0.0)
        units /= sizes[:, None]
        squares = np.einsum("ij,ij->i", units, units)
        variances = np.einsum("ij,ij->i", triangle.solved(meat, transposed=True), units) / sizes
    errors = np.zeros(len(triangle.kept))
    errors[triangle.kept] = sizes * np.sqrt(np.maximum(variances, 0))
    return sizes * np.sqrt(squares), errors
