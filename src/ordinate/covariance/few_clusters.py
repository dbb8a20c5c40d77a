"""Clustered errors for few clusters: Bell and McCaffrey's CR2, and CR3.

Each cluster's residuals r are multiplied by (I − H)^-½ or by (I − H)⁻¹, where H is the cluster's block of the
hat matrix, after all rows were scaled by √w. With U an orthonormal basis of the design, H = UU' and

    U'·f(UU')·r = f(U'U)·U'r,

so a cluster's U'U and U'r are all that is needed. U holds the whitened columns and the absorbed indicators.
One category whose levels lie within clusters needs none: the rest of U, and r, are orthogonal to it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Self

import numpy as np

from ordinate import limits
from ordinate.covariance.meat import Meat, by_cell, clusters_of, one_cluster, require_several, sums_at
from ordinate.covariance.scores import ScoredRows, Scores
from ordinate.errors import LimitError
from ordinate.fitted.cluster_df import ClusterDf
from ordinate.fitted.leverage import LEVERAGE_ONE
from ordinate.fitted.robust import Sandwich, Unmeasured
from ordinate.kernels.pair import Floats, Ints
from ordinate.moments.keyed import KeyColumn, KeyedSums, Keys, Run, combinations, places_among
from ordinate.scan.plans import Plan
from ordinate.text import as_typed, counted

_NAMES = {"HC2": "CR2", "HC3": "CR3"}
_MOST_CELLS = limits.MOMENT_CELLS // 4  # about four arrays of this size are held at once
_REDUNDANT = 1e-10  # of an indicator's own squared length
_LONG_RUN = 32  # rows of a cluster, from which one matrix product beats a scatter for each column


def remedy(scores: Scores, columns: Sequence[str], count: int, indicators: int) -> str:
    """A sentence that offers CR2, or nothing if this fit cannot have it."""
    size = scores.triangle.rank + indicators
    if len(columns) > 1 or not scores.takes_cr2 or count * size**2 > _MOST_CELLS:
        return ""
    return " Use " + as_typed("--se HC2", "se='HC2'") + " with the clusters, which corrects for that (CR2)."


def _check_size(count: int, columns: int, indicators: int) -> None:
    if count * (columns + indicators) ** 2 > _MOST_CELLS:
        levels = f" and {counted(indicators, 'absorbed level')}" if indicators else ""
        raise LimitError(
            f"HC2 and HC3 with clusters keep clusters × columns² numbers. With {count:,} or more clusters, "
            f"{counted(columns, 'column')}{levels}, that is over the limit of {_MOST_CELLS:,}. "
            "Leave the kind of errors out, for the usual clustered ones."
        )


@dataclass(frozen=True, eq=False)
class _Indicators:
    """The absorbed categories that get columns in U."""

    starts: dict[int, int]  # for each such category, the column of its first level
    clusters: Keys
    products: Floats  # each cluster's E'WE, within the levels of the category that needs no columns
    weights: Floats  # of each level
    all_nested: bool


def _cell_weights(scores: Scores, rows: ScoredRows, column: str) -> KeyedSums[Floats]:
    """The weight of each combination of a cluster and absorbed levels. With slopes, its flat Σw·q·q'."""
    columns = [clusters_of(rows, column), *map(KeyColumn.of_integers, rows.applied.levels.places)]
    if not scores.levels.has_slopes:
        return by_cell(columns, rows.weights)
    (keys, places), q = combinations(columns), np.hstack(rows.applied.levels.orthogonal())
    sums = [sums_at(places, len(keys[0].codes), q, rows.weights * own) for own in q.T]
    return KeyedSums.of(Run(keys, np.hstack(sums)))


def _indicators(cells: Run[Floats], columns: int, widths: Sequence[int]) -> _Indicators:
    """The largest category that lies within the clusters is partialled out, and the others get columns."""
    from scipy.sparse import csr_array

    clusters, cluster = combinations(cells.keys[:1])
    count, firsts = len(clusters[0].codes), np.cumsum([0, *widths])
    levels = [key.integers() for key in cells.keys[1:]]
    sizes = [(int(places.max()) + 1) * own for places, own in zip(levels, widths)]
    homes = [np.zeros(size, dtype=np.int64) for size in sizes]  # a cluster of each level
    for home, places in zip(homes, levels):
        home[places] = cluster
    nested = [k for k, places in enumerate(levels) if (homes[k][places] == cluster).all()]
    implicit = max(nested, key=sizes.__getitem__, default=None)
    starts, width = {}, 0
    for k, size in enumerate(sizes):
        if k != implicit:
            starts[k], width = width, width + size
    _check_size(count, columns, width)

    def effects(k: int) -> list[tuple[int, Ints]]:
        """For each effect of a level: its place in q, and its column for each cell."""
        return [(firsts[k] + a, starts.get(k, 0) + levels[k] * widths[k] + a) for a in range(widths[k])]

    def weights(i: int, j: int) -> Floats:
        return cells.sums[:, i * firsts[-1] + j if max(widths) > 1 else 0]

    def products(left: list[tuple[int, Ints]], height: int, shifts: Ints | int, length: int) -> Any:
        """Of these effects with those that get columns, which each cell may shift to the right."""
        total = csr_array((height, length))
        for (i, rows), (j, at) in product(left, explicit):
            total = total + csr_array((weights(i, j), (rows, shifts + at)), shape=total.shape)
        return total

    explicit, shifts = [each for k in starts for each in effects(k)], cluster * width
    within = raw = products(explicit, width, shifts, count * width).T.toarray()
    if implicit is not None:
        own, size = effects(implicit), sizes[implicit]
        squares = sum((np.bincount(rows, weights(i, i), size) for i, rows in own), np.zeros(size))
        means = products(own, size, 0, width).multiply(1 / np.where(squares > 0, squares, 1)[:, None])
        within = raw - (products(own, size, shifts, count * width).T @ means).toarray()
    raw, within = (np.reshape(each, (count, width, width)) for each in (raw, within))
    return _Indicators(starts, clusters, within, np.einsum("gaa->a", raw), len(nested) == len(levels))


@dataclass(frozen=True, eq=False)
class _ClusterMoments:
    """For each cluster, [z, E]'W[z, ψ] as one row."""

    sums: KeyedSums[Floats]
    columns: int
    indicators: int

    def __add__(self, other: Self) -> Self:
        sums = self.sums + other.sums
        _check_size(sums.least_count, self.columns, self.indicators)
        return replace(self, sums=sums)


def _cluster_moments(
    scores: Scores, rows: ScoredRows, column: str, starts: dict[int, int], width: int
) -> _ClusterMoments:
    triangle, levels = scores.triangle, rows.applied.levels.places
    keys, places = combinations([clusters_of(rows, column)])
    count, p = len(keys[0].codes), triangle.rank
    _check_size(count, p, width)
    sums, values = np.zeros((count, p + width, p + 1)), rows.applied.levels.orthogonal() if starts else []
    for part, matrix in rows.applied.matrices():
        z = triangle.whitened(matrix)
        right = np.column_stack([z, rows.scores[part]]) * rows.weights[part, None]
        present, codes = np.unique(places[part], return_inverse=True)
        if len(z) >= _LONG_RUN * len(present):
            runs = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
            for cluster, own in zip(present, runs):
                sums[cluster, :p] += z[own].T @ right[own]
        else:
            for j in range(p):
                sums[present, j] += sums_at(codes, len(present), right, np.ascontiguousarray(z[:, j]))
        for k, start in starts.items():
            first = p + start + levels[k][part] * values[k].shape[1]
            for a, q in enumerate(values[k][part].T):
                np.add.at(sums, (places[part], first + a), right * q[:, None] if a else right)
    return _ClusterMoments(KeyedSums.of(Run(keys, sums.reshape(count, -1))), p, width)


def _orthonormal(sums: Floats, p: int, indicators: _Indicators | None) -> tuple[Floats, Floats]:
    """Each cluster's U'U and U'r."""
    if indicators is None or not indicators.starts:
        return sums[:, :, :p], sums[:, :, p]
    scales = 1 / np.sqrt(np.where(indicators.weights > 0, indicators.weights, 1))
    values, vectors = np.linalg.eigh(indicators.products.sum(axis=0) * np.outer(scales, scales))
    kept = values > _REDUNDANT
    basis = scales[:, None] * vectors[:, kept] / np.sqrt(values[kept])
    top, bottom = sums[:, :p], basis.T @ sums[:, p:]
    cross = bottom[:, :, :p]
    corner = basis.T @ indicators.products @ basis
    gram = np.block([[top[:, :, :p], cross.transpose(0, 2, 1)], [cross, corner]])
    return gram, np.hstack([top[:, :, p], bottom[:, :, p]])


def adjusted_clusters(scores: Scores, sandwich: Sandwich) -> Plan[Meat]:
    """One pass, and with absorbed categories one before it to learn how their levels lie in the clusters."""
    p, column, power = scores.triangle.rank, sandwich.clusters[0], sandwich.leverage_power
    indicators = None
    if scores.levels:
        indicators = _indicators((yield scores.job(_cell_weights, column)).merged(), p, scores.levels.widths)
    starts, width = (indicators.starts, len(indicators.weights)) if indicators else ({}, 0)
    run = (yield scores.job(_cluster_moments, column, starts, width)).sums.merged()
    count = run.count
    require_several(count, column)
    _check_size(count, p, width)
    sums = run.sums[places_among(run.keys, indicators.clusters)] if indicators else run.sums
    gram, sums = _orthonormal(sums.reshape(count, p + width, p + 1), p, indicators)

    leverages, vectors = np.linalg.eigh(gram)
    alone = leverages > LEVERAGE_ONE  # no residual is left there, so the inverse is a pseudo-inverse
    factors = np.where(alone, 0.0, np.where(alone, 1.0, 1 - leverages) ** -power)
    top = vectors[:, :p]
    adjusted = np.einsum("gjk,gk->gj", top, factors * np.einsum("gak,ga->gk", vectors, sums))
    own = (top * (leverages * (1 - leverages) * factors**2)[:, None]) @ top.transpose(0, 2, 1)
    ties = (vectors * (leverages * factors)[:, None]) @ top.transpose(0, 2, 1)

    alone &= np.einsum("gjk,gjk->gk", top, top) > 1 - LEVERAGE_ONE  # and not an absorbed level's
    unmeasured = Unmeasured.of(top.transpose(0, 2, 1)[alone], one_cluster([column]))
    lone = counted(alone.any(axis=1).sum(), "cluster")
    notes = [f"Leverage is one in {lone} of {column}."] if unmeasured else []
    nested = indicators is not None and indicators.all_nested and not scores.levels.has_slopes
    of_levels = np.full((len(scores.levels.effects), p + 1), np.nan) if nested else None
    label = f"clustered by {column} ({count:,} clusters), {_NAMES[sandwich.kind]}"
    return Meat(adjusted.T @ adjusted, of_levels, label, count - 1, notes, ClusterDf(own, ties), unmeasured)
