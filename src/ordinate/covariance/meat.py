"""The middle of a sandwich covariance.

A row's score is s = w·ψ·L⁻¹x. With an absorbed category, x is taken about its level's mean, and the row
also moves that mean by u = w·ψ / the level's weight. So each level has a variance of its own and a
covariance with the slopes, and a prediction's variance over σ² is own + 2·z'·cross + z'·matrix·z.
With slopes, u has an entry for each of the level's orthogonal effects, and `own` is a matrix.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ordinate.design.expressions import Evaluator, many_levels
from ordinate.errors import DataError
from ordinate.fitted.cluster_df import ClusterDf
from ordinate.fitted.levels.base import Levels
from ordinate.fitted.linear import Residuals
from ordinate.fitted.robust import Unmeasured
from ordinate.kernels.pair import Floats, Mask
from ordinate.kernels.rows import Sparse
from ordinate.moments.keyed import KeyColumn, KeyedSums, Run, combinations
from ordinate.solvers.arrow import Arrow
from ordinate.solvers.solution import Triangle
from ordinate.tables.batch import Batch
from ordinate.tables.time.timeline import PERIOD
from ordinate.text import quoted

NO_VARIANCE = 1e-12  # of the classical one: what is left of a level whose residuals cancel


@dataclass(frozen=True, eq=False)
class Meat:
    matrix: Floats | Arrow
    levels: Floats | None  # for each absorbed level, own and then cross; NaN where they cannot be had
    label: str
    df: float
    notes: list[str] = field(default_factory=list)
    cluster_df: ClusterDf | None = None
    unmeasured: Unmeasured | None = None
    cautions: Callable[[Triangle, Sequence[str], Mask], list[str]] | None = None  # on these coefficients


def clusters_of(rows: Residuals, column: str) -> KeyColumn:
    batch = rows.batch if isinstance(rows.batch, Batch) else rows.batch.labels()
    if column == PERIOD:  # its labels are its bits, since it need not be whole
        return KeyColumn.of_integers((batch.numbers(PERIOD) + 0.0).view(np.int64))
    for grouping, places in zip(rows.applied.linear.levels.groupings, rows.applied.levels.places):
        is_text = grouping.part_names == (column,) and column in batch.column_types and batch.is_text(column)
        if is_text or (grouping.name == column and column not in batch.column_types):
            return KeyColumn.of_integers(places)  # places are cheaper to merge than text
    if column not in batch.column_types:  # as (1 | a:b)
        design = rows.applied.linear.layout.design
        return KeyColumn.of(Evaluator(design, batch).levels_of(design.crossings[column]))
    return KeyColumn.of(many_levels(batch, column))


def require_several(count: int, column: str) -> None:
    if count < 2:
        raise DataError(f"{quoted(column)} has one cluster in the rows used. Clustered errors need many.")


def one_cluster(columns: Sequence[str]) -> str:
    return f"one cluster of {' or '.join(columns)} alone"


def sums_at(places: NDArray[Any], count: int, rows: Floats, weights: Floats | None = None) -> Floats:
    """Add each row, times its weight, into its place. The rows may be a sparse matrix."""
    sums = Sparse(np.arange(len(places) + 1), places, weights, count).to_scipy().T @ rows
    return np.asarray(sums if isinstance(sums, np.ndarray) else sums.toarray(order="C"))


def by_cell(columns: Sequence[KeyColumn], values: Floats) -> KeyedSums[Floats]:
    """The sum of the values in each combination of the columns' labels."""
    keys, places = combinations(columns)
    return KeyedSums.of(Run(keys, np.bincount(places, values).astype(np.float64)[:, None]))


def without_empty(levels: Levels, terms: Floats, variances: Floats) -> Floats:
    """A level's residuals add up to zero, so within one row or one cluster they show nothing of its noise."""
    return np.where((variances * levels.weights > NO_VARIANCE)[:, None], terms, np.nan)
