"""Changes some columns of the sampled rows, and averages the predictions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from ordinate.answers.averages import Averages, ChangedRows
from ordinate.display.plots.profiles import Profiler
from ordinate.kernels.pair import Floats, Ints
from ordinate.prediction.predictor import Predictor
from ordinate.scan.lottery import Stream, row_uniforms
from ordinate.tables.batch import MISSING, Batch

# For one picture: the changed rows, and the numbers that they are encoded as.
_MOST_ROWS, _MOST_ENTRIES = 20_000, 4_000_000
_LEAST_AVERAGED = 12


def budget(profiler: Profiler) -> int:
    """How many changed rows a picture may predict."""
    return min(_MOST_ROWS, _MOST_ENTRIES // profiler.fit.design.entries)


def systematic(weights: Floats, count: int) -> Ints:
    """A systematic sample, in proportion to the weights. Of sorted rows, it is stratified."""
    return np.asarray(np.searchsorted(np.cumsum(weights), (np.arange(count) + 0.5) / count * weights.sum()))


@dataclass(frozen=True, eq=False)
class Changes:
    """The points of a picture. At each, some columns are given a value, and others follow from real rows."""

    profiler: Profiler
    given: Mapping[str, Sequence[Any]]  # a value for each point
    carried: Sequence[str] = ()
    donors: Sequence[Ints] = field(default_factory=list)  # for each point, the sampled rows that are there

    @property
    def columns(self) -> list[str]:
        return [*self.given, *self.carried]

    @property
    def count(self) -> int:
        return len(next(iter(self.given.values()), self.donors))

    @cached_property
    def _distinct(self) -> tuple[Ints, Floats]:
        """The sampled rows that differ in the other columns, by their fitted values, and their weights."""
        return self.profiler.distinct_but_for(self.columns)

    def background(self, most: int) -> tuple[Ints, Floats]:
        """The rows to average over, and their weights. Too many are thinned evenly by what they predict."""
        rows, weights = self._distinct
        if len(rows) > most:
            if len(rows) > (ranked := max(most, budget(self.profiler) // 6)):
                rows, weights = rows[systematic(weights, ranked)], np.ones(ranked)
            order = self._order(rows)
            rows, weights = rows[order], weights[order]
        elif not self.carried:
            return rows, weights
        return rows[systematic(weights, most)], np.ones(most)  # a row that recurs meets several donors

    @np.errstate(all="ignore")
    def _order(self, rows: Ints) -> Ints:
        """By roughly how far each row moves between two of the points, and then by its level."""
        changed = self._rows(rows, [self.count // 4, 3 * self.count // 4])
        first, last = ends = ChangedRows(self.profiler.fit, changed, self.columns).linear.reshape(2, -1)
        moves = (last - first) - np.median(last - first)
        return np.lexsort((first + last, np.round(3 * moves / ends.std(axis=1).sum())))

    def _rows(self, rows: Ints, points: Sequence[int]) -> Batch:
        sample, copies = self.profiler.sample, self.profiler.represented
        places = np.repeat(points, len(rows))
        columns = [pl.Series(c, own, sample.schema[c]).gather(places) for c, own in self.given.items()]
        if self.carried:
            shuffle = row_uniforms(np.arange(len(rows)), Stream.PLOT_TIES.seeded()).argsort()
            each = (self.donors[point] for point in points)
            donors = np.concatenate([own[systematic(copies[own], len(rows))][shuffle] for own in each])
            columns += sample[list(self.carried)][donors].get_columns()
        return self.profiler.batch(sample[np.tile(rows, len(points))].with_columns(columns))

    def averages(self, *, intervals: bool = True) -> Averages:
        rows, weights = self.background(max(budget(self.profiler) // self.count, _LEAST_AVERAGED))
        changed = ChangedRows(self.profiler.fit, self._rows(rows, range(self.count)), self.columns)
        return changed.averages(weights, intervals=intervals)

    def reaches(self, interval: str) -> tuple[Floats, Floats]:
        """How far the ends of a row's own interval lie from its prediction, on average."""
        rows, weights = self.background(_LEAST_AVERAGED)
        predictor = Predictor(self.profiler.fit.design, {MISSING: self.profiler.fit}, interval=interval)
        found = predictor(self._rows(rows, range(self.count))).columns
        below, above = (
            (found[end] - found["prediction"]).reshape(self.count, -1) @ weights / weights.sum()
            for end in ("lower", "upper")
        )
        return below, above
