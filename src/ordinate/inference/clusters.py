"""The meat of a clustered covariance: the scores summed within each cluster."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any
from zlib import crc32

import numpy as np

from ordinate import limits
from ordinate.design.encoding import AnyBatch
from ordinate.errors import DataError, LimitError
from ordinate.inference.fit import Fit
from ordinate.inference.rowwise import Residuals
from ordinate.kernels.pair import Floats
from ordinate.kernels.rows import Codes, Sparse, union
from ordinate.scan.plans import Plan
from ordinate.tables.batch import Batch
from ordinate.text import listed, quoted

_FEW_CLUSTERS = 20

ResidualsOf = Callable[[AnyBatch], Residuals | None]


@dataclass(frozen=True, eq=False)
class _ClusterSums:
    labels: tuple[object, ...]
    sums: Floats

    def __add__(self, other: _ClusterSums) -> _ClusterSums:
        labels, places = union(self.labels, other.labels)
        if len(labels) * self.sums.shape[1] > limits.MOMENT_CELLS:
            raise LimitError(
                f"Clusters × columns is over the limit of {limits.MOMENT_CELLS:,}. Use coarser clusters."
            )
        sums = np.pad(self.sums, ((0, len(labels) - len(self.labels)), (0, 0)))
        sums[places] += other.sums
        return _ClusterSums(labels, sums)


@dataclass(frozen=True, eq=False)
class _Nesting:
    """For each absorbed level, the least and the greatest hash of a cluster that it was seen in."""

    least: Floats
    greatest: Floats

    def __add__(self, other: _Nesting) -> _Nesting:
        return _Nesting(np.minimum(self.least, other.least), np.maximum(self.greatest, other.greatest))


def _cluster_scores(
    fit: Fit, residuals_of: ResidualsOf, columns: Sequence[str], batch: AnyBatch
) -> tuple[tuple[_ClusterSums, ...], tuple[_Nesting, ...]] | None:
    rows = residuals_of(batch)
    if rows is None:
        return None
    labels = rows.batch if isinstance(rows.batch, Batch) else rows.batch.labels()
    ways: list[Codes[Any]] = [
        Codes(*labels.levels(column)).take(np.arange(rows.batch.count)) for column in columns
    ]
    nesting = []
    if (levels := rows.applied.levels) is not None and fit.design.formula.absorbed not in columns:
        for way in ways:
            hashes = np.array([crc32(str(label).encode()) for label in way.labels], dtype=np.float64)[
                way.codes
            ]
            nesting.append(_Nesting(np.full(fit.n_absorbed, np.inf), np.full(fit.n_absorbed, -np.inf)))
            np.minimum.at(nesting[-1].least, levels, hashes)
            np.maximum.at(nesting[-1].greatest, levels, hashes)
    if len(ways) == 2:
        present, codes = np.unique(ways[0].codes * len(ways[1].labels) + ways[1].codes, return_inverse=True)
        pairs = zip(*(part.tolist() for part in np.divmod(present, len(ways[1].labels))))
        ways.append(Codes(codes, tuple((ways[0].labels[i], ways[1].labels[j]) for i, j in pairs)))
    sizes = rows.weights * rows.residuals / fit.sigma
    sums = [np.zeros((len(way.labels), len(fit.layout.keys))) for way in ways]
    for part, matrix in rows.applied.matrices():
        for way, total in zip(ways, sums):
            present, codes = np.unique(way.codes[part], return_inverse=True)
            total[present] += (
                Sparse(np.arange(len(codes) + 1), codes, sizes[part], len(present)).to_scipy().T @ matrix
            )
    return tuple(_ClusterSums(way.labels, total) for way, total in zip(ways, sums)), tuple(nesting)


def clustered(
    fit: Fit, residuals_of: ResidualsOf, columns: Sequence[str], kind: str
) -> Plan[tuple[Floats, str, float, list[str]]]:
    ways, nesting = yield partial(_cluster_scores, fit, residuals_of, tuple(columns))
    counts = [len(way.labels) for way in ways]
    fewest = min(counts[: len(columns)])
    if fewest < 2:
        raise DataError(
            f"{quoted(columns[counts.index(fewest)])} has one cluster in the rows used. "
            "Clustered errors need many."
        )
    meat = np.zeros(1)
    for sign, way, count in zip((1, 1, -1), ways, counts):
        scores, count = (
            fit.triangle("A clustered error").whitened(way.sums),
            fewest if fit.absorbed else count,
        )
        meat = meat + sign * count / (count - 1) * (scores.T @ scores)
    # Levels that lie within clusters cost no degrees of freedom beyond an intercept's.
    nested = fit.design.formula.absorbed in columns or any(
        (each.least == each.greatest).all() for each in nesting
    )
    if kind != "HC0":
        meat *= (fit.n - 1) / (fit.df_resid + (fit.n_absorbed - 1) * nested)
    label = "clustered by " + listed(
        f"{column} ({count:,} clusters)" for column, count in zip(columns, counts)
    )
    notes = (
        [f"With only {fewest} clusters, clustered errors tend to be too small."]
        if fewest < _FEW_CLUSTERS
        else []
    )
    return meat, label, fewest - 1, notes
