"""The parts of a fit that only some models have, each on its way into a model file and back."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from ordinate import limits
from ordinate.design.design import Design
from ordinate.design.layout import Layout
from ordinate.fitted.cluster_df import ClusterDf
from ordinate.fitted.levels.absorbed import SlopedLevels
from ordinate.fitted.levels.base import NO_LEVELS, Levels
from ordinate.fitted.levels.kinds import kind_of_levels
from ordinate.fitted.predictive.conformal import Calibration
from ordinate.fitted.predictive.odd_rows import DRAWS, OddRows
from ordinate.fitted.robust import Robust, Sandwich, Unmeasured
from ordinate.fitted.term_sizes import TermSizes
from ordinate.kernels.pair import Floats
from ordinate.model.file import schema
from ordinate.model.file.matrices import require, restored, restored_array, restored_meat, stored, stored_meat
from ordinate.model.file.twins import restored_as, stored_as
from ordinate.model.frames import strict
from ordinate.solvers.solution import Covariance, Shrinkage, SmoothTest, Solution, Spread, Trace


def stored_robust(robust: Robust) -> schema.Robust:
    levels = None
    if robust.levels is not None:
        levels = [None if math.isnan(row[0]) else row for row in robust.levels.tolist()]
    return schema.Robust(
        sandwich=stored_as(schema.Sandwich, robust.sandwich) if robust.sandwich else None,
        label=robust.label,
        df=float(robust.df),
        std_errors=strict(robust.errors),
        f_statistic=strict(float(robust.f_statistic)),
        meat=None if robust.meat is None else stored_meat(robust.meat),
        levels=levels,
        cluster_df=_stored_cluster_df(robust.cluster_df) if robust.cluster_df else None,
        f_df=strict(robust.f_df),
        unmeasured=_stored_unmeasured(robust.unmeasured) if robust.unmeasured else None,
    )


def restored_robust(saved: schema.Robust, solution: Solution, levels: Levels) -> Robust:
    meat, level_meat, cluster_df, lone = None, None, None, None
    if solution.triangle:  # these are of no use without the factor
        rank = solution.triangle.rank
        meat = restored_meat(saved.meat, solution.triangle.factor)
        if saved.levels is not None and levels:
            rows = [row or [np.nan] * (levels.widths[0] + rank) for row in saved.levels]
            level_meat = restored_array(rows, len(levels.effects), levels.widths[0] + rank)
        cluster_df = _restored_cluster_df(saved.cluster_df, rank) if saved.cluster_df else None
        if found := saved.unmeasured:
            require(0 < found.count * rank <= limits.MOMENT_CELLS, "what has no errors")
            lone = Unmeasured(restored(found.directions, found.count, rank), found.cause)
    errors = restored_array(saved.std_errors, len(solution.aliased))
    f_value = np.nan if saved.f_statistic is None else saved.f_statistic
    sandwich = restored_as(Sandwich, saved.sandwich) if saved.sandwich else None
    return Robust(
        sandwich, saved.label, meat, saved.df, errors, f_value, level_meat, cluster_df, saved.f_df, lone
    )


def _stored_unmeasured(found: Unmeasured) -> schema.Unmeasured:
    return schema.Unmeasured(len(found.directions), stored(found.directions), found.cause)


def _stored_cluster_df(found: ClusterDf) -> schema.ClusterDf:
    count, size, _ = found.ties.shape
    own, ties = (stored(each.reshape(count, -1)) for each in (found.own, found.ties))
    return schema.ClusterDf((count, size), own, ties, found.serves_predictions)


def _restored_cluster_df(saved: schema.ClusterDf, rank: int) -> ClusterDf:
    count, size = saved.shape
    require(count > 1 and size >= rank and count * size**2 <= limits.MOMENT_CELLS, "the clusters")
    own, ties = restored(saved.own, count, rank * rank), restored(saved.ties, count, size * rank)
    return ClusterDf(
        own.reshape(count, rank, rank), ties.reshape(count, size, rank), saved.serves_predictions
    )


def stored_levels(levels: Levels) -> schema.Absorbed:
    slope_keys = [list(map(list, keys)) for keys in levels.slope_keys] if levels.has_slopes else []
    return stored_as(
        schema.Absorbed,
        levels,
        levels=list(map(list, levels.labels)),
        slope_keys=slope_keys,
        **_stored_slopes(levels),
    )


def _stored_slopes(levels: Levels) -> dict[str, Any]:
    if not isinstance(levels, SlopedLevels):
        return {"low_effects": [], "relations": []}
    return {"relations": [(places.tolist(), stored(rows)) for places, rows in levels.relations]}


def _with_slopes(levels: SlopedLevels, saved: schema.Absorbed) -> SlopedLevels:
    require(len(saved.relations) == len(levels.labels), "the list of unfixed slopes")
    relations = []
    for (places, rows), labels, width in zip(saved.relations, levels.labels, levels.widths):
        require(max(places, default=0) < len(labels) * width, "an unfixed slope")
        relations.append((np.array(places, np.int64), restored(rows, len(places), width)))
    low_effects = restored_array(saved.low_effects, len(levels.effects))
    return replace(levels, low_effects=low_effects, relations=tuple(relations))


def restored_levels(saved: schema.Absorbed | None, layout: Layout, shrinkage: Shrinkage | None) -> Levels:
    """As yet without the moments, which cannot be restored before them."""
    formula, sizes = layout.design.formula, list(map(len, saved.levels)) if saved else []
    require(len(sizes) == len(formula.groupings) and all(sizes), "the absorbed category")
    if saved is None:
        return NO_LEVELS
    slope_keys = tuple(tuple(map(tuple, keys)) for keys in saved.slope_keys) or ((),) * len(sizes)
    terms = [list(range(len(grouping.slopes))) for grouping in formula.groupings]
    require([sorted({key[0] for key in keys}) for keys in slope_keys] == terms, "the list of slopes")
    count = sum(size * (1 + len(keys)) for size, keys in zip(sizes, slope_keys))
    require(max(sizes) <= saved.rank <= count, "the number of absorbed levels")
    levels = kind_of_levels(formula)(
        groupings=formula.groupings,
        labels=tuple(map(tuple, saved.levels)),
        slope_keys=slope_keys,
        rank=saved.rank,
        keys=layout.keys,
        effects=restored_array(saved.effects, count),
        total_norm=saved.total_norm,
        drift=None if saved.drift is None else restored_array(saved.drift, count),
    ).under(shrinkage)
    return _with_slopes(levels, saved) if isinstance(levels, SlopedLevels) else levels


def restored_calibration(saved: schema.Calibration) -> Calibration:
    require(saved.knots and 0 < len(saved.scores) <= saved.count, "the calibration")
    scales = restored_array(saved.scales, len(saved.knots))
    return Calibration(np.array(saved.knots), scales, np.array(saved.scores), saved.count)


def stored_odd_rows(odd: OddRows) -> schema.OddRows:
    return schema.OddRows(stored(odd.draws), odd.centre.tolist())


def restored_odd_rows(saved: schema.OddRows, size: int) -> OddRows:
    return OddRows(restored(saved.draws, size, DRAWS), restored_array(saved.centre, DRAWS))


def stored_term_sizes(sizes: TermSizes) -> schema.TermSizes:
    return stored_as(schema.TermSizes, sizes, importance=strict(sizes.importance))


def restored_term_sizes(saved: schema.TermSizes, layout: Layout) -> TermSizes:
    means, deviations = (restored_array(each, len(layout.keys)) for each in (saved.means, saved.deviations))
    importance = restored_array(saved.importance, len(layout.design.formula.terms))
    count = len(layout.design.formula.groupings)
    require(len(saved.level_means) == len(saved.level_importance) == count, "the absorbed effects' means")
    of_levels = tuple(saved.level_means), tuple(saved.level_importance)
    return TermSizes(means, deviations, importance, *of_levels, saved.fixed_spread)


def stored_shrinkage(found: Shrinkage) -> schema.Shrinkage:
    tests = [(term, *test) for term, test in found.tests.items()]
    each = tuple(stored_as(schema.Spread, spread) for spread in found.estimated_spreads)
    return stored_as(
        schema.Shrinkage,
        found,
        estimated_spreads=each,
        covariances=tuple(
            schema.Covariance(own.grouping, own.axes.tolist(), own.variances.tolist(), own.rank, own.df)
            for own in found.covariances
        ),
        df=strict(found.df),
        spreads=strict(found.spreads),
        tests=tests,
    )


def restored_shrinkage(saved: schema.Fit, design: Design) -> Shrinkage | None:
    found, formula = saved.shrinkage, design.formula
    require(
        bool(formula.pooled) == bool(found and (found.pooling or found.covariances)), "the pooled category"
    )
    require(not isinstance(saved.likelihood, schema.Mixed) or (found and formula.groupings), "the likelihood")
    if found is None:
        return None
    require(saved.ridge > 0, "the factor on the priors")
    df, spreads = (restored_array(values, len(formula.terms)) for values in (found.df, found.spreads))
    pooled = [formula.terms.index(term) for term in formula.pooled_terms.values()]
    require((spreads[pooled] > 0).all(), "the spread of a pooled category")
    scales = None if found.scales is None else restored_array(found.scales, len(saved.columns))
    tests = {term: SmoothTest(rank, has_line) for term, rank, has_line in found.tests}
    each = tuple(restored_as(Spread, spread) for spread in found.estimated_spreads)
    covariances = tuple(_restored_covariance(own, saved) for own in found.covariances)
    shrinkage = Shrinkage(df, spreads, found.pooling, found.level_df, scales, tests, each, covariances)
    axes = sum(len(own.variances) for own in shrinkage.level_covariances)
    require(
        not each or sum(spread.term is None for spread in each) == axes, "the spread of a pooled category"
    )
    require(not found.pooling or not (formula.pooled[1:] or formula.slope_factors), "the pooled category")
    return shrinkage


def _restored_covariance(saved: schema.Covariance, fit: schema.Fit) -> Covariance:
    require(fit.absorbed and saved.grouping < len(fit.absorbed.levels), "a random effect's covariance")
    slopes, count = fit.absorbed.slope_keys if fit.absorbed else [], len(saved.variances)
    axes = restored_array(saved.axes, 1 + (len(slopes[saved.grouping]) if slopes else 0), count)
    require(saved.rank <= count <= len(axes), "a random effect's covariance")
    return Covariance(saved.grouping, axes, np.array(saved.variances), saved.rank, saved.df)


def stored_doubt(doubt: Floats) -> schema.Doubt:
    return schema.Doubt(doubt.shape[1], stored(doubt))


def restored_doubt(saved: schema.Doubt, size: int) -> Floats:
    require(size <= limits.MOMENT_COLUMNS and saved.width <= 2 * size, "the doubt about the priors")
    return restored(saved.matrix, size, saved.width)


def stored_trace(trace: Trace) -> schema.Trace:
    # Keys are sorted in the file, so a number before each name keeps the order.
    measures = {f"{i}:{name}": strict(values) for i, (name, values) in enumerate(trace.measures.items())}
    return stored_as(schema.Trace, trace, measures=measures)


def restored_trace(saved: schema.Trace, size: int) -> Trace:
    points, in_order = len(next(iter(saved.measures.values()), ())), sorted(saved.measures.items())
    measures = {name.partition(":")[2]: restored_array(values, points) for name, values in in_order}
    return Trace(measures, None if saved.estimates is None else restored_array(saved.estimates, points, size))
