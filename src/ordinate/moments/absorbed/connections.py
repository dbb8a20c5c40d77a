"""Which levels of several categories are redundant, from the sets of levels that the rows connect."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from ordinate.kernels.pair import Floats, Ints

_SPARE_LINKS = 4  # for each of n levels, beyond the log(n) that it takes to draw them all


def connected_sets(first: Ints, second: Ints, sizes: tuple[int, int]) -> tuple[Ints, Ints]:
    """Number the sets of levels that these links join. Return the set of each level of both categories.

    It is quickest if the second category is the smaller.
    """
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    def sets_of(a: Ints, b: Ints, count: int) -> Ints:
        graph = csr_array((np.ones(len(a), bool), (a, b)), shape=(count, count))
        return np.asarray(connected_components(graph, directed=False)[1], dtype=np.int64)

    # A level of the first category ties all its partners to any one of them.
    partner = np.empty(sizes[0], dtype=np.int64)
    partner[first] = second
    # A few of the links mostly settle it, and leave little for the others to join.
    enough = int(sizes[1] * (np.log(sizes[1]) + _SPARE_LINKS))
    some = np.random.default_rng(0).integers(len(first), size=min(enough, len(first)))
    sets = sets_of(partner[first[some]], second[some], sizes[1])
    if sets.any():
        a, b = sets[partner].take(first), sets.take(second)
        sets = sets_of(a[a != b], b[a != b], int(sets.max()) + 1)[sets]
    return sets[partner], sets


@dataclass(frozen=True, eq=False)
class Connections:
    """Within a connected set, a constant can move from one category's effects to the other's.

    So each category loses a level for each set that it forms with a larger one, whichever gives most.
    """

    starts: Ints  # of each category among all the effects, and then their end
    widths: list[int]  # the effects that a level has. The first is its intercept
    ranks: list[int]  # of each category by itself
    order: list[int]  # the categories, largest first
    sets: Mapping[tuple[int, int], tuple[Ints, Ints]]  # for a larger category and a smaller one

    def span(self, category: int) -> slice:
        return slice(self.starts[category], self.starts[category + 1])

    def _intercepts(self, category: int) -> slice:
        return slice(self.starts[category], self.starts[category + 1], self.widths[category])

    def _partners(self, among: Collection[int]) -> list[tuple[int, int]]:
        order = [k for k in self.order if k in among]
        return [
            max(((j, k) for j in order[:place]), key=lambda pair: int(self.sets[pair][1].max()))
            for place, k in enumerate(order[1:], 1)
        ]

    def rank(self, among: Collection[int]) -> int:
        """Exact for two categories without slopes, and never too low for others."""
        levels = sum(self.ranks[k] for k in among)
        return levels - sum(int(self.sets[pair][1].max()) + 1 for pair in self._partners(among))

    def _references(self, j: int, k: int) -> Ints:
        firsts = np.unique(self.sets[j, k][1], return_index=True)[1]
        return np.asarray(self.starts[k] + self.widths[k] * firsts)

    def references(self) -> Ints:
        """The redundant levels: the first of each set."""
        return np.concatenate([self._references(*pair) for pair in self._partners(self.order)])

    def normalise(self, effects: Floats) -> None:
        """Make the effects of the references zero, with no change to those of any row."""
        for j, k in reversed(self._partners(self.order)):
            shifts = effects[self._references(j, k)]
            effects[self._intercepts(j)] += shifts[self.sets[j, k][0]]
            effects[self._intercepts(k)] -= shifts[self.sets[j, k][1]]

    def drift(self) -> Floats:
        """Effects that add up to zero in a row if the data connect its levels, and otherwise do not."""
        drift, rng = np.zeros(self.starts[-1]), np.random.default_rng(0)
        for (j, k), (first, second) in self.sets.items():
            if second.any():
                shifts = 1 + rng.permutation(second.max() + 1) + rng.random(second.max() + 1) / 2
                drift[self._intercepts(j)] += shifts[first]
                drift[self._intercepts(k)] -= shifts[second]
        return drift
