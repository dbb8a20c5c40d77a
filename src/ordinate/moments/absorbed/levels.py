"""The part of the moments that is linear in the levels of an absorbed category."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, reduce
from operator import sub

import numpy as np
import polars as pl

from ordinate import limits
from ordinate.errors import DataError, LimitError
from ordinate.kernels.dispatch import combine, pair_products, scatter
from ordinate.kernels.labels import Labels
from ordinate.kernels.pair import Floats, Ints, Pair
from ordinate.kernels.rows import Key, LevelCodes, Rows, union
from ordinate.moments.keyed import KeyColumn, KeyedSums, Run, combinations
from ordinate.pool import shared

_LARGEST_SQUARES = 2.0**900

_FAINTEST = 2.0**-300
_PART = 1 << 13  # levels


class LevelSums:
    """Σw·z·x for each level in each group, where x is a column, and z is one or a slope's column.

    They are scaled like the row of the moments for the column of ones. `groups` and `labels` have a row for
    each pair that is present, and `sums` has `width` rows for each. Rows that were gathered or added are
    merged when one of these is first read, and sorted by group and then by label.

    A level's sums are held as one flat matrix with a row for each z, and the slopes' columns after the x's.
    """

    def __init__(
        self, keyed: KeyedSums[Pair], slope_keys: tuple[Key, ...] = (), *, in_order: bool = False
    ) -> None:
        self.slope_keys, self.width = slope_keys, 1 + len(slope_keys)
        self._hold(keyed, in_order=in_order)

    @staticmethod
    def of_group(labels: Sequence[str], flat: Pair, slope_keys: tuple[Key, ...] = ()) -> LevelSums:
        """The levels of a single group, which keep the order given."""
        group = KeyColumn.of_groups(None, len(labels))
        level = KeyColumn(np.arange(len(labels), dtype=np.int32), Labels.of(labels).values)
        return LevelSums(KeyedSums.of(Run((group, level), flat)), slope_keys, in_order=True)

    @staticmethod
    def of(rows: Rows, groups: Ints | None, levels: LevelCodes) -> LevelSums:
        keys, places = combinations([KeyColumn.of_groups(groups, rows.count), KeyColumn.of(levels)])
        left = levels.spread(places, len(keys[0].codes))
        sums = scatter(rows, left)
        if levels.slopes:
            squares = scatter(Rows(rows.count, levels.slope_keys, levels.slopes, None, rows.weights), left)
            if not np.abs(squares.hi).max() < _LARGEST_SQUARES:
                raise DataError(
                    "A column in which the levels have slopes is too large to square. Rescale it."
                )
            sums = _flat(sums, squares)
        return LevelSums(KeyedSums.of(Run(keys, sums)), levels.slope_keys)

    def __add__(self, later: LevelSums) -> LevelSums:
        slope_keys = union(self.slope_keys, later.slope_keys)[0]
        first, second = self.with_slopes(slope_keys), later.with_slopes(slope_keys)
        return LevelSums(first._keyed + second._keyed, slope_keys)

    @property
    def categories(self) -> tuple[LevelSums]:
        """As in a `Panel`."""
        return (self,)

    @cached_property
    def groups(self) -> Ints:
        """Each row's place among the groups of the moments."""
        group = self._run().keys[0]
        return group.integers()

    @cached_property
    def labels(self) -> Labels:
        level = self._run().keys[1]
        return Labels(level.labels[level.codes])

    @property
    def flat(self) -> Pair:
        """All that is held, with a row for each level."""
        return self._run().sums

    @property
    def sums(self) -> Pair:
        return self._parts(self.flat)[0]

    @property
    def totals(self) -> Pair:
        """Σw·x, with a row for each level."""
        return self.sums[:: self.width]

    @property
    def weights(self) -> Pair:
        """For each effect, its level's Σw. The first column must be the ones."""
        totals = self.totals[:, 0]
        return Pair(totals.hi.repeat(self.width), totals.lo.repeat(self.width)) if self.slope_keys else totals

    @property
    def blocks(self) -> Pair:
        """Σw·z·z' for each level. The first column must be the ones."""
        sums, squares = self._parts(self.flat)
        return beside(sums[:, :1], squares).reshape(-1, self.width, self.width)

    def group(self, index: int) -> LevelSums:
        start, end = np.searchsorted(self.groups, [index, index + 1]).tolist()
        labels = Labels(self.labels.values[start:end])
        return LevelSums.of_group(labels, self.flat[start:end], self.slope_keys)

    def with_sums(self, sums: Pair) -> LevelSums:
        """Other `sums` for the same rows."""
        return self._with_flat(_flat(sums, self._parts(self.flat)[1]))

    def times(self, factors: float | Floats) -> LevelSums:
        """Had the weights of each level been multiplied by its factor."""
        return self._with_flat(self.flat * np.reshape(factors, (-1, 1)))

    def discounted(self, factors: Floats) -> LevelSums:
        """Each level fades with its own group, so that the group's sums stay those of its levels."""
        weights, heaviest = self.totals.hi[:, 0], np.zeros(len(factors))
        np.maximum.at(heaviest, self.groups, weights)
        return self.times(floored(factors[self.groups], weights, heaviest[self.groups]))

    def with_columns(self, change: Callable[[Pair], Pair]) -> LevelSums:
        """Scale, move or add up columns. The ones must stay as they are."""
        return self._mapped(lambda sums, squares: _flat(change(sums), squares), self.slope_keys)

    def scaled(self, exponents: Ints) -> LevelSums:
        return self._mapped(
            lambda sums, squares: _flat(sums.scaled(exponents), squares.scaled(exponents[0])), self.slope_keys
        )

    def places_of_slopes(self, slope_keys: tuple[Key, ...]) -> Ints:
        """Where its ones and its slopes stand among the ones and these, which include them."""
        return np.append(0, 1 + union(slope_keys, self.slope_keys)[1])

    def with_slopes(self, slope_keys: tuple[Key, ...]) -> LevelSums:
        """With further slopes, whose columns were zero in its rows, as a category's unseen levels are."""
        if slope_keys == self.slope_keys:
            return self
        places, width = self.places_of_slopes(slope_keys), 1 + len(slope_keys)

        def widened(sums: Pair, squares: Pair) -> Pair:
            count, size = sums.shape[0] // self.width, sums.shape[1]
            wider, columns = Pair.zeros(count, width, size + width - 1), np.r_[:size, size - 1 + places[1:]]
            wider[:, places[:, None], columns] = beside(sums, squares).reshape(count, self.width, -1)
            return wider.reshape(count, -1)

        return self._mapped(widened, slope_keys)

    def regrouped(self, places: Ints) -> LevelSums:
        """Group i becomes group places[i]."""
        return LevelSums(self._keyed.mapped(lambda run: moved_to_groups(run, places)), self.slope_keys)

    def _parts(self, flat: Pair) -> tuple[Pair, Pair]:
        """The products with the columns, and those with the slopes' columns."""
        rows = flat.reshape(flat.shape[0] * self.width, flat.shape[1] // self.width)
        size = rows.shape[1] - len(self.slope_keys)
        return rows[:, :size], rows[:, size:]

    def _with_flat(self, flat: Pair) -> LevelSums:
        return LevelSums(KeyedSums.of(Run(self._run().keys, flat)), self.slope_keys, in_order=True)

    def _mapped(self, change: Callable[[Pair, Pair], Pair], slope_keys: tuple[Key, ...]) -> LevelSums:
        """That needs no merge."""
        keyed = self._keyed.mapped(lambda run: Run(run.keys, change(*self._parts(run.sums))))
        return LevelSums(keyed, slope_keys, in_order=self._in_order)

    def _hold(self, keyed: KeyedSums[Pair], *, in_order: bool) -> None:
        if keyed.least_count > (most := limits.ABSORBED_LEVELS):
            raise LimitError(f"An absorbed or random grouping has over {most:,} levels, the limit.")
        self._keyed, self._in_order = keyed, in_order

    def _run(self) -> Run[Pair]:
        """The merged rows take the place of the runs, which a model would otherwise keep for nothing."""
        if not self._in_order:
            run = self._keyed.merged()
            group, level = run.keys
            ranks = np.empty(len(level.labels), dtype=np.int64)
            ranks[Labels(level.labels).order()] = np.arange(len(ranks))
            order = np.argsort(group.integers() * len(ranks) + ranks[level.codes])
            keys = tuple(replace(column, codes=column.codes[order]) for column in run.keys)
            self._hold(KeyedSums.of(Run(keys, run.sums.take(order, 0))), in_order=True)
        return self._keyed.runs[0]


def floored(factor: float | Floats, weights: Floats, heaviest: float | Floats) -> Floats:
    """Groups and absorbed levels share exponents, so one stops fading before its sums would vanish.

    By then it weighs far less than the rounding of the others, and its own coefficients are unchanged.
    """
    return np.where(weights < _FAINTEST * heaviest, 1.0, factor)


def beside(left: Pair, right: Pair) -> Pair:
    return Pair(np.hstack([left.hi, right.hi]), np.hstack([left.lo, right.lo])) if right.shape[1] else left


def _flat(sums: Pair, squares: Pair) -> Pair:
    width = 1 + squares.shape[1]
    return beside(sums, squares).reshape(sums.shape[0] // width, width * (sums.shape[1] + width - 1))


def less_means(sums: Pair, means: Pair) -> Pair:
    """The sums of the columns less these means. The first column is the ones, and becomes zero."""
    count, size = sums.shape
    found, ones = Pair.zeros(size, count), (sums.hi[:, 0].copy(), sums.lo[:, 0].copy())
    for j in range(1, size):
        rows = Rows(count, (), (sums.hi[:, j], sums.lo[:, j], *ones))
        found[j] = combine(rows, Pair.joined([Pair.of([1.0, 1.0]), -means[[j, j]]]))
    return found.transposed()


def within_levels(products: Pair, levels: LevelSums) -> Pair:
    """The products about the levels' means. Each of their orthogonal effects takes out one outer product."""
    sums, roots = levels.sums, levels.weights.sqrt()

    def of_part(start: int) -> Pair:
        part = slice(start, start + _PART)
        by_column = sums[part].transposed().copy()  # NumPy is slow on short rows
        return pair_products((by_column / roots[None, part]).transposed())

    return reduce(sub, shared(of_part, range(0, sums.shape[0], _PART)), products)


def moved_to_groups(run: Run[Pair], places: Ints) -> Run[Pair]:
    group, *levels = run.keys
    return Run((replace(group, labels=pl.Series(places[group.labels.to_numpy()])), *levels), run.sums)
