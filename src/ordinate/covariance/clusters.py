"""The meat of a clustered covariance: the scores summed within each cluster."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress

import numpy as np

from ordinate import limits
from ordinate.covariance.cluster_leverage import DrawnRows, drawn_evenly, lone_directions, unreached
from ordinate.covariance.few_clusters import remedy
from ordinate.covariance.meat import (
    Meat,
    by_cell,
    clusters_of,
    one_cluster,
    require_several,
    sums_at,
    without_empty,
)
from ordinate.covariance.pooled_meat import score_matrices
from ordinate.covariance.scores import ScoredRows, Scores
from ordinate.errors import LimitError
from ordinate.fitted.robust import Sandwich, Unmeasured
from ordinate.formula.terms import Grouping
from ordinate.kernels.dispatch import add_rows
from ordinate.kernels.pair import Floats, Ints, Mask
from ordinate.moments.keyed import KeyColumn, KeyedSums, Run, combinations, places_among
from ordinate.scan.plans import Plan
from ordinate.solvers.solution import Triangle
from ordinate.text import listed, number

_FEW_CLUSTERS = 20
_FEW_EFFECTIVE = 6
_FEW_COLUMNS = 6  # which are summed one by one sooner than a sparse matrix is made


@dataclass(frozen=True, eq=False)
class ClusterSums:
    scores: KeyedSums[Floats]
    unit: str = "Clusters"
    advice: str = "Use coarser clusters."

    def __add__(self, other: ClusterSums) -> ClusterSums:
        scores = self.scores + other.scores
        if scores.least_count * scores.runs[0].sums.shape[1] > (most := limits.MOMENT_CELLS):
            raise LimitError(f"{self.unit} × columns is over the limit of {most:,}. {self.advice}")
        return replace(self, scores=scores)

    def products(self, triangle: Triangle) -> tuple[Floats, int]:
        """Return Σ s·s' over the clusters' whitened scores s, and the number of clusters."""
        total, count = np.zeros(1), 0
        for piece in self.scores.pieces():
            scores = triangle.whitened(piece.sums)
            total, count = total + scores.T @ scores, count + piece.count
        return total, count


@dataclass(frozen=True, eq=False)
class LevelCells:
    """Σu for each absorbed level within each cluster. It is let go if there are too many such cells."""

    sums: KeyedSums[Floats] | None

    def __add__(self, other: LevelCells) -> LevelCells:
        if self.sums is None or other.sums is None:
            return LevelCells(None)
        sums = self.sums + other.sums
        return LevelCells(sums if sums.least_count <= limits.LEVEL_CELLS else None)

    @property
    def count(self) -> int:
        return self.sums.merged().count if self.sums else 0


def _level_terms(scores: Scores, cells: Run[Floats], way: ClusterSums) -> Floats:
    """Each level's own variance and its covariance with the slopes, for one way of clustering."""
    from scipy.sparse import csr_array

    clusters, (level, *keys), u = way.scores.merged(), cells.keys, cells.sums[:, 0]
    places = level.integers(), places_among(clusters.keys, tuple(keys))
    cross = csr_array((u, places), shape=(scores.levels.rank, clusters.count)) @ clusters.sums
    own = np.bincount(places[0], u * u, scores.levels.rank)
    return np.column_stack([own, scores.triangle.whitened(cross)])


def pooled_within(scores: Scores, columns: Sequence[str]) -> Plan[list[set[str]]]:
    """For each column, the random groupings whose levels each lie within a cluster. That may take a pass."""
    crossings = [
        (each, column) for each in scores.random_effects for column in columns if each.name != column
    ]
    names = [(own.name if own.grouping is None else own.grouping, column) for own, column in crossings]
    cells = (yield scores.job(_shared_cells, names)) if names else ()
    within = {column: {column} for column in columns}
    for (category, column), own in zip(crossings, cells):
        within[column] |= {category.name} if own.count == len(category.labels) else set()
    return [within[column] & {each.name for each in scores.random_effects} for column in columns]


def _shared_cells(
    scores: Scores, rows: ScoredRows, names: list[tuple[str | int, str]]
) -> tuple[LevelCells, ...]:
    """A category is given by its name, or by its place among the groupings."""
    places = rows.applied.levels.places
    crossings = (
        [
            clusters_of(rows, own) if isinstance(own, str) else KeyColumn.of_integers(places[own])
            for own in both
        ]
        for both in names
    )
    return tuple(LevelCells(by_cell(crossing, rows.weights)) for crossing in crossings)


def _cluster_scores(
    scores: Scores, rows: ScoredRows, columns: Sequence[str], within: Sequence[set[str]]
) -> tuple[tuple[ClusterSums, ...], tuple[LevelCells, ...], DrawnRows | None]:
    """The sums for each way of clustering, cells that show how the levels lie in clusters, and a sample."""
    clusters = [clusters_of(rows, column) for column in columns]
    crossings = [[column] for column in clusters]
    if len(clusters) == 2:
        crossings, within = [*crossings, clusters], [*within, within[0] & within[1]]
    ways = list(map(combinations, crossings))
    sizes = rows.weights * rows.scores
    runs = [Run(keys, np.zeros((len(keys[0].codes), len(scores.linear.layout.keys)))) for keys, _ in ways]
    # A way measures only the groupings that lie within its clusters.
    for names in set(map(frozenset, within)):
        nested = [category for category in scores.random_effects if category.name in names]
        for part, matrix in score_matrices(scores, rows.applied, nested):
            for (_, places), run in compress(zip(ways, runs), (own == names for own in within)):
                _add_at(run.sums, places[part], matrix, sizes[part])
    cells, levels, single = [], scores.levels, rows.applied.levels.single
    if single is None and not _are_random(scores):
        for grouping, labels, places in zip(levels.groupings, levels.labels, rows.applied.levels.places):
            for cluster in clusters:
                is_named = _is_named_in(grouping, columns)
                cells.append(None if is_named else _cells_if_nested(places, len(labels), cluster))
    elif single is not None and not (_are_random(scores) or _is_named_in(levels.groupings[0], columns)):
        level, u = KeyColumn.of_integers(single), sizes / levels.weights[single]
        cells = [by_cell([level, *crossing], u) for crossing in crossings]
    totals = tuple(ClusterSums(KeyedSums.of(run)) for run in runs)
    return totals, tuple(map(LevelCells, cells)), drawn_evenly(scores, rows, clusters)


def _add_at(total: Floats, places: Ints, rows: Floats, weights: Floats) -> None:
    """In time for the rows, however many places the total has."""
    first, end = int(places.min()), int(places.max()) + 1
    if end - first <= len(places) and rows.shape[1] <= _FEW_COLUMNS:
        offsets = places - first
        for j, column in enumerate(rows.T):
            total[first:end, j] += np.bincount(offsets, column * weights)
    else:
        present = KeyColumn.of_integers(places)
        add_rows(total, present.labels.to_numpy(), sums_at(present.codes, len(present.labels), rows, weights))


def _are_random(scores: Scores) -> bool:
    """Whether the levels are a random effect, which `pooled_within` and `with_priors` see to."""
    return any(category.columns is None for category in scores.random_effects)


def _is_named_in(grouping: Grouping, columns: Sequence[str]) -> bool:
    """Then its levels lie within the clusters, and the rows need not show it."""
    return not set(grouping.part_names).isdisjoint(columns)


def _cells_if_nested(levels: Ints, count: int, clusters: KeyColumn) -> KeyedSums[Floats] | None:
    own = np.full(count, -1, dtype=np.int32)
    own[levels] = clusters.codes
    if (own.take(levels) != clusters.codes).any():
        return None
    present = np.flatnonzero(own >= 0)
    keys = KeyColumn.of_integers(present), KeyColumn(own[present], clusters.labels)
    return KeyedSums.of(Run(keys, np.zeros((len(present), 1))))


def _nested(scores: Scores, columns: Sequence[str], cells: Sequence[LevelCells]) -> list[int]:
    """The groupings whose levels each lie within a cluster, so that they make no more cells than levels."""
    levels, counts = scores.levels, [each.count for each in cells]
    return [
        k
        for k, own in enumerate(np.array_split(counts, len(levels.labels)) if levels else ())
        if _is_named_in(levels.groupings[k], columns) or len(levels.labels[k]) in own
    ]


def clustered(scores: Scores, sandwich: Sandwich, within: Sequence[set[str]]) -> Plan[Meat]:
    """Liang and Zeger's meat, with fixest's small-sample factors. `within` is what `pooled_within` found.

    Two ways give V(a) + V(b) − V(a and b), after Cameron, Gelbach and Miller.
    """
    columns, levels = sandwich.clusters, scores.levels
    ways, level_cells, drawn = yield scores.job(_cluster_scores, columns, within)
    products, counts = zip(*(way.products(scores.triangle) for way in ways))
    fewest = min(counts[: len(columns)])
    require_several(fewest, columns[counts.index(fewest)])
    nested, is_single = _nested(scores, columns, level_cells), levels.widths == [1]
    df = scores.df_resid + sum(
        own.df for own in scores.random_effects if any(own.name in each for each in within)
    )
    df += 0 if _are_random(scores) else levels.nested_df(nested)
    sizes = np.full(len(counts), fewest) if levels else np.array(counts)
    factors = sizes / (sizes - 1) * (1 if sandwich.kind == "HC0" else (scores.n - 1) / df)

    notes, lone = [], np.empty((0, scores.triangle.rank))
    partialled = max((levels.starts[k + 1] - levels.starts[k] for k in nested), default=0)
    advice = remedy(scores, columns, fewest, levels.starts[-1] - partialled)
    if drawn:
        shares_levels = levels.are_free and (len(nested) < len(levels.labels) or len(columns) > 1)
        lone, drawn = yield from lone_directions(scores, columns, drawn, shares_levels)
    elif scores.triangle.rank and not scores.random_effects:
        lone = np.vstack(list(map(unreached, products[: len(columns)], counts)))
    parts = [factor * product for factor, product in zip(factors, products)]
    matrix, repaired = (parts[0], False) if len(parts) == 1 else _two_way(*parts)
    cells, level_meat = [each.sums.merged() for each in level_cells if each.sums and is_single], None
    if is_single and nested:
        level_meat = np.full((levels.rank, len(matrix) + 1), np.nan)
    elif len(cells) == len(ways):
        terms = [factor * _level_terms(scores, run, way) for factor, run, way in zip(factors, cells, ways)]
        level_meat, mended = (terms[0], False) if len(terms) == 1 else _two_way_levels(matrix, *terms)
        level_meat = without_empty(levels, level_meat, np.min([each[:, 0] for each in terms], axis=0))
        repaired |= mended
    if repaired:
        notes.append(
            "The two-way covariance had negative eigenvalues. It was repaired by making them positive."
        )
    label = listed(f"{column} ({count:,} clusters)" for column, count in zip(columns, counts))
    unmeasured, cautions = Unmeasured.of(lone, one_cluster(columns)), partial(_too_few, drawn, fewest, advice)
    return Meat(matrix, level_meat, f"clustered by {label}", fewest - 1, notes, None, unmeasured, cautions)


def _too_few(
    drawn: DrawnRows | None, count: int, advice: str, triangle: Triangle, names: Sequence[str], wanted: Mask
) -> list[str]:
    """A note on few clusters, and on the coefficients that rest on far fewer than there are."""
    found = []
    if count < _FEW_CLUSTERS:
        found.append(f"With only {count} clusters, clustered errors tend to be too small.")
    effective = np.full(len(names), np.inf)
    if drawn:
        rows = triangle.inverse()[wanted]
        effective[wanted] = drawn.effective_clusters(rows / np.abs(rows).max(axis=1, initial=1e-300)[:, None])
    if len(few := np.flatnonzero(effective < min(_FEW_EFFECTIVE, count / 2))):
        named = listed(f"{names[j]} ({number(effective[j], 2)})" for j in few[np.argsort(effective[few])])
        harm = "" if found else " Such clustered errors tend to be too small."
        found.append(
            f"Of the {count:,} clusters, very few are effective for {named}, as when few are treated or a "
            f"few hold most of the rows.{harm}"
        )
    return [" ".join(found) + advice] if found else []


def _two_way(first: Floats, second: Floats, both: Floats) -> tuple[Floats, bool]:
    """A negative eigenvalue changes its sign. Zero would claim that some contrast is known exactly."""
    matrix = first + second - both
    values, vectors = np.linalg.eigh(matrix)
    if (values < -1e-12 * np.trace(first + second)).any():
        return (vectors * np.abs(values)) @ vectors.T, True
    return matrix, False


def _two_way_levels(matrix: Floats, first: Floats, second: Floats, both: Floats) -> tuple[Floats, bool]:
    """The same repair for each level: its variance must exceed what its covariance with θ implies."""
    levels = first + second - both
    cross = levels[:, 1:]
    implied = np.einsum("ij,ij->i", cross @ np.linalg.pinv(matrix, hermitian=True), cross)
    negative = levels[:, 0] - implied < -1e-12 * (first[:, 0] + second[:, 0])
    levels[negative, 0] = (2 * implied - levels[:, 0])[negative]
    return levels, bool(negative.any())
