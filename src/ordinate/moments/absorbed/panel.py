"""What several absorbed categories add to the moments: each one's sums, and how their levels meet."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations as pairs_of

import numpy as np

from ordinate import limits
from ordinate.errors import LimitError
from ordinate.kernels.dispatch import scatter
from ordinate.kernels.labels import Labels
from ordinate.kernels.pair import Floats, Ints, Mask, Pair
from ordinate.kernels.rows import INTERCEPT, Codes, LevelCodes, Rows, Sparse
from ordinate.moments.absorbed.levels import LevelSums, beside, floored, moved_to_groups
from ordinate.moments.keyed import KeyColumn, KeyedSums, Run, combinations, counted_combinations

Entries = tuple[Ints, Ints, Pair]
"""Levels of one category, levels of another, and the sums of the rows that have both."""


@dataclass(frozen=True, eq=False)
class Links:
    """For two categories, in each group and each pair of levels that meet: Σw, and with weights the rows.

    With slopes, Σw is the first cell of the flat matrix Σw·z·z', and the count of rows always follows that.
    """

    keyed: KeyedSums[Pair]

    @staticmethod
    def of_rows(rows: Rows, columns: Sequence[KeyColumn], first: LevelCodes, second: LevelCodes) -> Links:
        if first.slopes or second.slopes:
            keys, places = combinations(columns)
            right = Rows(rows.count, (INTERCEPT, *second.slope_keys), (second.values(),), None, rows.weights)
            counts = np.bincount(places)
            products = scatter(right, first.spread(places, len(counts))).reshape(len(counts), -1)
            return Links(KeyedSums.of(Run(keys, beside(products, Pair.of(counts[:, None])))))
        if rows.weights is None:
            keys, totals = counted_combinations(columns)
            return Links(KeyedSums.of(Run(keys, Pair.of(totals[:, None]))))
        keys, places = combinations(columns)
        both = Rows(rows.count, (INTERCEPT,) * 2, (rows.weights, np.ones(rows.count)))
        weights = scatter(both, Sparse.indicators(places, len(keys[0].codes)))
        return Links(KeyedSums.of(Run(keys, weights)))

    @staticmethod
    def of_entries(entries: Entries, first: Labels, second: Labels) -> Links:
        """Of a single group. No pair of levels may come twice."""
        group = KeyColumn.of_groups(None, len(entries[0]))
        levels = (KeyColumn.of(Codes(*own)) for own in zip(entries[:2], (first, second)))
        return Links(KeyedSums.of(Run((group, *levels), entries[2])))

    def __add__(self, later: Links) -> Links:
        both = [self.keyed, later.keyed]
        if len({each.runs[0].sums.shape[1] for each in both}) > 1:  # only one has weights, from trimming
            both = [
                each.mapped(lambda run: Run(run.keys, run.sums.take(np.array([0, -1]), 1))) for each in both
            ]
        keyed = both[0].loosely_added(both[1])
        if keyed.least_count > (most := limits.LEVEL_PAIRS):
            raise LimitError(f"The levels of two absorbed categories meet in over {most:,} pairs, the limit.")
        return Links(keyed)

    def widened(self, cells: Ints, size: int) -> Links:
        """With the cells of each matrix at these places in one of this size."""

        def wider(run: Run[Pair]) -> Run[Pair]:
            sums = Pair.zeros(run.count, size + 1)
            sums[:, cells], sums[:, -1] = run.sums[:, : len(cells)], run.sums[:, -1]
            return Run(run.keys, sums)

        return self if np.array_equal(cells, np.arange(size)) else Links(self.keyed.mapped(wider))

    def entries(self, first: Labels, second: Labels, *, merged: bool) -> Entries:
        """Of a single group. Unless they are merged, a pair of levels may come several times."""
        runs = [self.keyed.merged()] if merged else self.keyed.runs

        def places(labels: Labels, side: int) -> Ints:
            columns = [run.keys[side] for run in runs]
            lists = {id(column.labels): column.labels for column in columns}
            found = {key: labels.places(Labels(values)).astype(np.int32) for key, values in lists.items()}
            return np.concatenate([found[id(column.labels)].take(column.codes) for column in columns])

        return places(first, 1), places(second, 2), Pair.joined([run.sums for run in runs])

    @cached_property
    def _by_group(self) -> tuple[Run[Pair], Ints]:
        run = self.keyed.merged()
        groups = run.keys[0].integers()
        order = np.argsort(groups, kind="stable")
        return run.take(order), groups[order]

    def group(self, index: int) -> Links:
        run, groups = self._by_group
        rows = np.arange(*np.searchsorted(groups, [index, index + 1]))
        sides = (Codes[str](key.codes[rows].astype(np.int64), Labels(key.labels)) for key in run.keys[1:])
        a, b = (side.take(np.arange(len(rows))) for side in sides)  # with only this group's labels
        entries = a.codes, b.codes, run.sums[rows]
        return Links.of_entries(entries, Labels.of(a.labels), Labels.of(b.labels))


@dataclass(frozen=True, eq=False)
class Panel:
    """It has the methods of `LevelSums`. Its levels are those of the first category, then the second, …"""

    categories: tuple[LevelSums, ...]
    links: Mapping[tuple[int, int], Links]

    @staticmethod
    def of(rows: Rows, groups: Ints | None, categories: Sequence[LevelCodes]) -> Panel:
        group, keys = KeyColumn.of_groups(groups, rows.count), list(map(KeyColumn.of, categories))
        links = {
            (j, k): Links.of_rows(rows, [group, keys[j], keys[k]], categories[j], categories[k])
            for j, k in pairs_of(range(len(keys)), 2)
        }
        return Panel(tuple(LevelSums.of(rows, groups, levels) for levels in categories), links)

    def __add__(self, later: Panel | LevelSums) -> Panel:
        assert isinstance(later, Panel)
        categories = tuple(a + b for a, b in zip(self.categories, later.categories))
        first, second = self._links_among(categories), later._links_among(categories)
        return Panel(categories, {pair: links + second[pair] for pair, links in first.items()})

    def _links_among(self, wider: Sequence[LevelSums]) -> dict[tuple[int, int], Links]:
        """With the slopes of these categories, which include its own."""
        places = [own.places_of_slopes(both.slope_keys) for own, both in zip(self.categories, wider)]
        return {
            (j, k): links.widened(
                (places[j][:, None] * wider[k].width + places[k]).ravel(), wider[j].width * wider[k].width
            )
            for (j, k), links in self.links.items()
        }

    @property
    def sums(self) -> Pair:
        return Pair.joined([category.sums for category in self.categories])

    @property
    def link_count(self) -> int:
        return sum(links.keyed.rows for links in self.links.values())

    def entries(self, j: int, k: int, *, merged: bool) -> Entries:
        return self.links[j, k].entries(self.categories[j].labels, self.categories[k].labels, merged=merged)

    def link_blocks(self, j: int, k: int, *, merged: bool) -> Entries:
        """As `entries`, with Σw·z·z' for each: a row for each effect of j, and a column for each of k."""
        a, b, sums = self.entries(j, k, merged=merged)
        height, width = self.categories[j].width, self.categories[k].width
        return a, b, sums[:, : height * width].reshape(len(a), height, width)

    def row_counts(self, k: int) -> Floats:
        """For each level of one category."""
        if any(links.keyed.runs[0].sums.shape[1] == 1 for links in self.links.values()):
            return self.categories[k].totals.hi[:, 0]
        a, b, sums = self.entries(0, max(k, 1), merged=False)
        return np.bincount(b if k else a, sums.hi[:, -1]).astype(np.float64)

    def group(self, index: int) -> Panel:
        categories = tuple(category.group(index) for category in self.categories)
        return Panel(categories, {pair: links.group(index) for pair, links in self.links.items()})

    def with_sums(self, sums: Pair) -> Panel:
        ends = np.cumsum([0, *(len(own.labels) * own.width for own in self.categories)])
        parts = zip(self.categories, ends, ends[1:])
        return replace(self, categories=tuple(own.with_sums(sums[start:end]) for own, start, end in parts))

    def with_columns(self, change: Callable[[Pair], Pair]) -> Panel:
        """The column of ones must stay as it is."""
        return replace(self, categories=tuple(category.with_columns(change) for category in self.categories))

    def scaled(self, exponents: Ints) -> Panel:
        links = self._with_runs(lambda run: Run(run.keys, run.sums.scaled(exponents[0] * _weighed(run))))
        return Panel(tuple(category.scaled(exponents) for category in self.categories), links)

    def times(self, factor: float) -> Panel:
        """Had every weight been multiplied by this."""
        links = self._with_runs(lambda run: Run(run.keys, run.sums * np.where(_weighed(run), factor, 1.0)))
        return Panel(tuple(category.times(factor) for category in self.categories), links)

    def discounted(self, factors: Floats) -> Panel:
        """The same with a factor for each group. A link stops fading before it would vanish."""

        def faded(run: Run[Pair]) -> Run[Pair]:
            own = floored(factors[run.keys[0].integers()], run.sums.hi[:, 0], heaviest)
            return Run(run.keys, run.sums * np.where(_weighed(run), own[:, None], 1.0))

        heaviest = self.categories[0].totals.hi[:, 0].max()
        each = (
            own.times(floored(factors[own.groups], own.totals.hi[:, 0], heaviest)) for own in self.categories
        )
        return Panel(tuple(each), self._with_runs(faded))

    def regrouped(self, places: Ints) -> Panel:
        links = self._with_runs(lambda run: moved_to_groups(run, places))
        return Panel(tuple(category.regrouped(places) for category in self.categories), links)

    def _with_runs(self, change: Callable[[Run[Pair]], Run[Pair]]) -> dict[tuple[int, int], Links]:
        return {pair: Links(links.keyed.mapped(change)) for pair, links in self.links.items()}


def _weighed(links: Run[Pair]) -> Mask:
    """Which sums scale with the weights: all but the count of rows."""
    return np.arange(links.sums.shape[1]) < max(links.sums.shape[1] - 1, 1)
