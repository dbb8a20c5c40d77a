"""The part of the moments that is linear in the levels of an absorbed category."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import polars as pl

from ordinate import limits
from ordinate.errors import LimitError
from ordinate.kernels.dispatch import pair_products, scatter
from ordinate.kernels.labels import Labels
from ordinate.kernels.pair import Ints, Pair
from ordinate.kernels.rows import Codes, Rows, Sparse
from ordinate.moments.keyed import KeyColumn, KeyedSums, Run, combinations


class LevelSums:
    """Σw·z for each level in each group, scaled like the row of the moments for the column of ones.

    `groups`, `labels` and `sums` have a row for each pair that is present. Rows that were gathered or added
    are merged when one of these is first read, and sorted by group and then by label.
    """

    def __init__(self, keyed: KeyedSums[Pair], *, in_order: bool = False) -> None:
        self._hold(keyed, in_order=in_order)

    @staticmethod
    def of_group(labels: Sequence[str], sums: Pair) -> LevelSums:
        """The levels of a single group, which keep the order given."""
        group = KeyColumn.of_groups(None, len(labels))
        level = KeyColumn(np.arange(len(labels), dtype=np.int32), Labels.of(labels).values)
        return LevelSums(KeyedSums.of(Run((group, level), sums)), in_order=True)

    @staticmethod
    def of(rows: Rows, groups: Ints | None, levels: Codes[str]) -> LevelSums:
        keys, places = combinations([KeyColumn.of_groups(groups, rows.count), KeyColumn.of(levels)])
        sums = scatter(rows, Sparse.indicators(places, len(keys[0].codes)))
        return LevelSums(KeyedSums.of(Run(keys, sums)))

    def __add__(self, later: LevelSums) -> LevelSums:
        return LevelSums(self._keyed + later._keyed)

    @property
    def categories(self) -> tuple[LevelSums]:
        """As in a `Panel`."""
        return (self,)

    @cached_property
    def groups(self) -> Ints:
        """Each row's place among the groups of the moments."""
        group = self._run().keys[0]
        return np.asarray(group.labels.to_numpy()[group.codes])

    @cached_property
    def labels(self) -> Labels:
        level = self._run().keys[1]
        return Labels(level.labels[level.codes])

    @property
    def sums(self) -> Pair:
        return self._run().sums

    def group(self, index: int) -> LevelSums:
        start, end = np.searchsorted(self.groups, [index, index + 1]).tolist()
        return LevelSums.of_group(Labels(self.labels.values[start:end]), self.sums[start:end])

    def with_sums(self, sums: Pair) -> LevelSums:
        """Other sums for the same rows."""
        return LevelSums(KeyedSums.of(Run(self._run().keys, sums)), in_order=True)

    def with_columns(self, change: Callable[[Pair], Pair]) -> LevelSums:
        """Scale, move or add up columns. That needs no merge."""
        keyed = self._keyed.mapped(lambda run: Run(run.keys, change(run.sums)))
        return LevelSums(keyed, in_order=self._in_order)

    def scaled(self, exponents: Ints) -> LevelSums:
        return self.with_columns(lambda sums: sums.scaled(exponents))

    def regrouped(self, places: Ints) -> LevelSums:
        """Group i becomes group places[i]."""
        return LevelSums(self._keyed.mapped(lambda run: moved_to_groups(run, places)))

    def _hold(self, keyed: KeyedSums[Pair], *, in_order: bool) -> None:
        if keyed.least_count > (most := limits.ABSORBED_LEVELS):
            raise LimitError(f"The absorbed or pooled column has over {most:,} levels, the limit.")
        self._keyed, self._in_order = keyed, in_order

    def _run(self) -> Run[Pair]:
        """The merged rows take the place of the runs, which a model would otherwise keep for nothing."""
        if not self._in_order:
            run = self._keyed.merged()
            group, level = run.keys
            ranks = np.empty(len(level.labels), dtype=np.int64)
            ranks[Labels(level.labels).order()] = np.arange(len(ranks))
            order = np.argsort(group.labels.to_numpy()[group.codes] * len(ranks) + ranks[level.codes])
            keys = tuple(replace(column, codes=column.codes[order]) for column in run.keys)
            self._hold(KeyedSums.of(Run(keys, run.sums.take(order, 0))), in_order=True)
        return self._keyed.runs[0]


def within_levels(products: Pair, level_sums: Pair) -> Pair:
    """The products about the levels' means. Each level's indicator takes out one outer product."""
    for start in range(0, level_sums.shape[0], 1 << 12):
        sums = level_sums[start : start + (1 << 12)]
        products = products - pair_products(sums / sums[:, :1].sqrt())
    return products


def moved_to_groups(run: Run[Pair], places: Ints) -> Run[Pair]:
    group, *levels = run.keys
    return Run((replace(group, labels=pl.Series(places[group.labels.to_numpy()])), *levels), run.sums)
