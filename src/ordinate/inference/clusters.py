"""The meat of a clustered covariance: the scores summed within each cluster."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ordinate import limits
from ordinate.design.encoding import AnyBatch, many_levels
from ordinate.errors import DataError, LimitError
from ordinate.inference.fit import Fit
from ordinate.inference.rowwise import Residuals
from ordinate.kernels.dispatch import add_rows
from ordinate.kernels.pair import Floats, Ints
from ordinate.kernels.rows import Sparse
from ordinate.moments.keyed import KeyColumn, KeyedSums, Run, combinations
from ordinate.scan.plans import Plan
from ordinate.tables.batch import Batch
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
class _Nesting:
    """The pairs of an absorbed level and a cluster. Levels lie within clusters if there is one for each."""

    n_levels: int
    pairs: KeyedSums[Floats] | None  # let go as soon as there are too many

    @staticmethod
    def of(n_levels: int, levels: Ints, clusters: KeyColumn) -> _Nesting:
        keys, _ = combinations([KeyColumn.of_integers(levels), clusters])
        count = len(keys[0].codes)
        if count > len(keys[0].labels):
            return _Nesting(n_levels, None)
        return _Nesting(n_levels, KeyedSums.of(Run(keys, np.empty((count, 0)))))

    def __add__(self, other: _Nesting) -> _Nesting:
        if self.pairs is None or other.pairs is None:
            return _Nesting(self.n_levels, None)
        pairs = self.pairs + other.pairs
        return _Nesting(self.n_levels, pairs if pairs.least_count <= self.n_levels else None)

    def holds(self) -> bool:
        return self.pairs is not None and self.pairs.merged().count == self.n_levels


def _clusters(rows: Residuals, column: str) -> KeyColumn:
    batch = rows.batch if isinstance(rows.batch, Batch) else rows.batch.labels()
    levels = rows.applied.levels
    if levels is not None and column == rows.applied.fit.design.formula.absorbed and batch.is_text(column):
        return KeyColumn.of_integers(levels)  # places are cheaper to merge than text
    return KeyColumn.of(many_levels(batch, column))


def _cluster_scores(
    fit: Fit, residuals_of: ResidualsOf, columns: Sequence[str], batch: AnyBatch
) -> tuple[tuple[_ClusterSums, ...], tuple[_Nesting, ...]] | None:
    rows = residuals_of(batch)
    if rows is None:
        return None
    clusters = [_clusters(rows, column) for column in columns]
    nesting: tuple[_Nesting, ...] = ()
    if (levels := rows.applied.levels) is not None and fit.design.formula.absorbed not in columns:
        nesting = tuple(_Nesting.of(fit.n_absorbed, levels, column) for column in clusters)
    ways = [combinations([column]) for column in clusters]
    if len(clusters) == 2:
        ways.append(combinations(clusters))
    sizes = rows.weights * rows.residuals / fit.sigma
    runs = [Run(keys, np.zeros((len(keys[0].codes), len(fit.layout.keys)))) for keys, _ in ways]
    for part, matrix in rows.applied.matrices():
        for (_, places), run in zip(ways, runs):
            present, codes = np.unique(places[part], return_inverse=True)
            members = Sparse(np.arange(len(codes) + 1), codes, sizes[part], len(present))
            add_rows(run.sums, present, members.to_scipy().T @ matrix)
    return tuple(_ClusterSums(KeyedSums.of(run)) for run in runs), nesting


def clustered(
    fit: Fit, residuals_of: ResidualsOf, columns: Sequence[str], kind: str
) -> Plan[tuple[Floats, str, float, list[str]]]:
    ways, nesting = yield partial(_cluster_scores, fit, residuals_of, tuple(columns))
    products, counts = zip(*(way.products(fit) for way in ways))
    fewest = min(counts[: len(columns)])
    if fewest < 2:
        raise DataError(
            f"{quoted(columns[counts.index(fewest)])} has one cluster in the rows used. "
            "Clustered errors need many."
        )
    meat = np.zeros(1)
    for sign, product, own_count in zip((1, 1, -1), products, counts):
        count = fewest if fit.absorbed else own_count
        meat = meat + sign * count / (count - 1) * product
    if kind != "HC0":
        df = fit.df_resid
        if fit.design.formula.absorbed in columns or any(each.holds() for each in nesting):
            df += fit.n_absorbed - 1  # levels that lie within clusters cost no more than an intercept
        meat *= (fit.n - 1) / df
    label = "clustered by " + listed(
        f"{column} ({count:,} clusters)" for column, count in zip(columns, counts)
    )
    notes = []
    if fewest < _FEW_CLUSTERS:
        notes.append(f"With only {fewest} clusters, clustered errors tend to be too small.")
    return meat, label, fewest - 1, notes
