"""The meat of a clustered covariance: the scores summed within each cluster."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ordinate import limits
from ordinate.design.encoding import AnyBatch
from ordinate.errors import DataError, LimitError
from ordinate.inference.few_clusters import remedy
from ordinate.inference.fit import Fit
from ordinate.inference.meat import Meat, clusters_of, sums_at, without_empty
from ordinate.inference.pooled import Pooled
from ordinate.inference.pooled_meat import score_matrices
from ordinate.inference.rowwise import Residuals
from ordinate.kernels.dispatch import add_rows
from ordinate.kernels.pair import Floats, Ints
from ordinate.moments.keyed import KeyColumn, KeyedSums, Run, combinations, places_among
from ordinate.scan.plans import Plan
from ordinate.text import listed, quoted

_FEW_CLUSTERS = 20

ResidualsOf = Callable[[AnyBatch], Residuals | None]


@dataclass(frozen=True, eq=False)
class _ClusterSums:
    scores: KeyedSums[Floats]

    def __add__(self, other: _ClusterSums) -> _ClusterSums:
        scores = self.scores + other.scores
        if scores.least_count * scores.runs[0].sums.shape[1] > limits.MOMENT_CELLS:
            raise LimitError(
                f"Clusters × columns is over the limit of {limits.MOMENT_CELLS:,}. Use coarser clusters."
            )
        return _ClusterSums(scores)

    def products(self, fit: Fit) -> tuple[Floats, int]:
        """Return Σ s·s' over the clusters' whitened scores s, and the number of clusters."""
        triangle, total, count = fit.triangle("A clustered error"), np.zeros(1), 0
        for piece in self.scores.pieces():
            scores = triangle.whitened(piece.sums)
            total, count = total + scores.T @ scores, count + piece.count
        return total, count


@dataclass(frozen=True, eq=False)
class _LevelCells:
    """Σu for each absorbed level within each cluster. It is let go if there are too many such cells."""

    sums: KeyedSums[Floats] | None

    def __add__(self, other: _LevelCells) -> _LevelCells:
        if self.sums is None or other.sums is None:
            return _LevelCells(None)
        sums = self.sums + other.sums
        return _LevelCells(sums if sums.least_count <= limits.LEVEL_CELLS else None)


def _level_terms(fit: Fit, cells: Run[Floats], way: _ClusterSums) -> Floats:
    """Each level's own variance and its covariance with the slopes, for one way of clustering."""
    from scipy.sparse import csr_array

    clusters, (level, *keys), u = way.scores.merged(), cells.keys, cells.sums[:, 0]
    places = level.labels.to_numpy()[level.codes], places_among(clusters.keys, tuple(keys))
    cross = csr_array((u, places), shape=(fit.n_absorbed, clusters.count)) @ clusters.sums
    own = np.bincount(places[0], u * u, fit.n_absorbed)
    return np.column_stack([own, fit.triangle("A clustered error").whitened(cross)])


def pooled_within(fit: Fit, residuals_of: ResidualsOf, columns: Sequence[str]) -> Plan[list[Pooled]]:
    """A mixed model's categories whose levels each lie within a cluster. Finding them may take a pass."""
    pooled = fit.pooled if fit.offers.mixed else []
    pairs = [(category, column) for category in pooled if category.name not in columns for column in columns]
    names = [(category.name, column) for category, column in pairs]
    cells = (yield partial(_shared_cells, residuals_of, names)) if pairs else ()
    within = [
        category
        for (category, _), each in zip(pairs, cells)
        if each.sums and each.sums.merged().count == len(category.labels)
    ]
    return [category for category in pooled if category.name in columns or category in within]


def _shared_cells(
    residuals_of: ResidualsOf, pairs: Sequence[tuple[str, str]], batch: AnyBatch
) -> tuple[_LevelCells, ...] | None:
    rows = residuals_of(batch)
    if rows is None:
        return None
    found = (combinations([clusters_of(rows, column) for column in pair])[0] for pair in pairs)
    return tuple(_LevelCells(KeyedSums.of(Run(keys, np.zeros((len(keys[0].codes), 1))))) for keys in found)


def _cluster_scores(
    fit: Fit, residuals_of: ResidualsOf, columns: Sequence[str], within: Sequence[str], batch: AnyBatch
) -> tuple[tuple[_ClusterSums, ...], tuple[_LevelCells, ...]] | None:
    rows = residuals_of(batch)
    if rows is None:
        return None
    clusters = [clusters_of(rows, column) for column in columns]
    groupings = [[column] for column in clusters]
    if len(clusters) == 2:
        groupings.append(clusters)
    ways = [combinations(grouping) for grouping in groupings]
    sizes = rows.weights * rows.residuals / fit.sigma
    runs = [Run(keys, np.zeros((len(keys[0].codes), len(fit.layout.keys)))) for keys, _ in ways]
    for part, matrix in score_matrices(rows.applied, [each for each in fit.pooled if each.name in within]):
        for (_, places), run in zip(ways, runs):
            present = KeyColumn.of_integers(places[part])
            sums = sums_at(present.codes, len(present.labels), matrix, sizes[part])
            add_rows(run.sums, present.labels.to_numpy(), sums)
    cells = []
    levels = None if fit.design.formula.pools and fit.offers.mixed else rows.applied.levels
    if levels is not None and not _is_named_in(fit.design.formula.categories[0], columns):
        level, u = KeyColumn.of_integers(levels), sizes / fit.level_means[0][levels]
        for grouping in groupings:
            keys, places = combinations([level, *grouping])
            sums = np.bincount(places, u).astype(np.float64)[:, None]
            cells.append(_LevelCells(KeyedSums.of(Run(keys, sums))))
    elif rows.applied.level_places[1:]:
        cells = [
            _LevelCells(None) if _is_named_in(category, columns) else _cells_if_nested(*own, cluster)
            for category, own in zip(fit.design.formula.categories, rows.applied.level_places)
            for cluster in clusters
        ]
    return tuple(_ClusterSums(KeyedSums.of(run)) for run in runs), tuple(cells)


def _is_named_in(category: Sequence[str], columns: Sequence[str]) -> bool:
    """Then its levels lie within the clusters, and the rows need not show it."""
    return not set(category).isdisjoint(columns)


def _cells_if_nested(levels: Ints, count: int, clusters: KeyColumn) -> _LevelCells:
    own = np.full(count, -1, dtype=np.int32)
    own[levels] = clusters.codes
    if (own.take(levels) != clusters.codes).any():
        return _LevelCells(None)
    present = np.flatnonzero(own >= 0)
    keys = KeyColumn.of_integers(present), KeyColumn(own[present], clusters.labels)
    return _LevelCells(KeyedSums.of(Run(keys, np.zeros((len(present), 1)))))


def _nested_rank(fit: Fit, columns: Sequence[str], cells: Sequence[_LevelCells]) -> int:
    """Of those among several absorbed categories whose levels each lie within a cluster."""
    assert fit.absorbed and fit.moments and fit.moments.sweep
    counts = np.reshape([each.sums.merged().count if each.sums else 0 for each in cells], (-1, len(columns)))
    nested = [
        k
        for k, category in enumerate(fit.design.formula.categories)
        if _is_named_in(category, columns) or len(fit.absorbed.categories[k]) in counts[k]
    ]
    return min(fit.moments.sweep.equations.connections.rank(nested), fit.n_absorbed)


def clustered(
    fit: Fit, residuals_of: ResidualsOf, columns: Sequence[str], kind: str, within: Sequence[Pooled]
) -> Plan[Meat]:
    """Two ways give V(a) + V(b) − V(a and b). `within` is what `pooled_within` found."""
    names = [category.name for category in within]
    ways, level_cells = yield partial(_cluster_scores, fit, residuals_of, tuple(columns), names)
    products, counts = zip(*(way.products(fit) for way in ways))
    fewest = min(counts[: len(columns)])
    if fewest < 2:
        raise DataError(
            f"{quoted(columns[counts.index(fewest)])} has one cluster in the rows used. "
            "Clustered errors need many."
        )
    categories = fit.design.formula.categories
    cells = [each.sums.merged() for each in level_cells if each.sums and len(categories) == 1]
    nested = len(categories) == 1 and _is_named_in(categories[0], columns)
    nested |= any(run.count == fit.n_absorbed for run in cells)
    # Levels that lie within clusters cost no more than an intercept.
    df = fit.df_resid + sum(category.df for category in within)
    if len(categories) > 1:
        df += max(_nested_rank(fit, columns, level_cells) - 1, 0)
    elif nested and not fit.design.formula.pools:
        df += fit.n_absorbed - 1
    elif nested and not fit.offers.mixed:
        df += fit.pooled[0].df
    sizes = np.full(len(counts), fewest) if fit.absorbed else np.array(counts)
    factors = sizes / (sizes - 1) * (1 if kind == "HC0" else (fit.n - 1) / df)

    notes = []
    if fewest < _FEW_CLUSTERS:
        advice = remedy(fit, columns, fewest, 0 if nested else fit.n_absorbed)
        notes.append(f"With only {fewest} clusters, clustered errors tend to be too small.{advice}")
    parts = [factor * product for factor, product in zip(factors, products)]
    matrix, repaired = (parts[0], False) if len(parts) == 1 else _two_way(*parts)
    levels = np.full((fit.n_absorbed, len(matrix) + 1), np.nan) if nested else None
    if not nested and len(cells) == len(ways):
        terms = [factor * _level_terms(fit, run, way) for factor, run, way in zip(factors, cells, ways)]
        levels, mended = (terms[0], False) if len(terms) == 1 else _two_way_levels(matrix, *terms)
        levels = without_empty(fit, levels, np.min([each[:, 0] for each in terms], axis=0))
        repaired |= mended
    if repaired:
        notes.append(
            "The two-way covariance had negative eigenvalues. It was repaired by making them positive."
        )
    label = listed(f"{column} ({count:,} clusters)" for column, count in zip(columns, counts))
    return Meat(matrix, levels, f"clustered by {label}", fewest - 1, notes)


def _two_way(first: Floats, second: Floats, both: Floats) -> tuple[Floats, bool]:
    """A negative eigenvalue changes its sign. Zero would claim that some contrast is known exactly."""
    matrix = first + second - both
    values, vectors = np.linalg.eigh(matrix)
    negative = values < -1e-12 * np.trace(first + second)
    if not negative.any():
        return matrix, False
    return (vectors * np.abs(values)) @ vectors.T, True


def _two_way_levels(matrix: Floats, first: Floats, second: Floats, both: Floats) -> tuple[Floats, bool]:
    """The same repair for each level: its variance must exceed what its covariance with θ implies."""
    levels = first + second - both
    cross = levels[:, 1:]
    implied = np.einsum("ij,ij->i", cross @ np.linalg.pinv(matrix, hermitian=True), cross)
    negative = levels[:, 0] - implied < -1e-12 * (first[:, 0] + second[:, 0])
    levels[negative, 0] = (2 * implied - levels[:, 0])[negative]
    return levels, bool(negative.any())
