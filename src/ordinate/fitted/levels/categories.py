"""The random groupings of a fit, alike whether their levels are columns or were eliminated."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise

import numpy as np

from ordinate.design.layout import Layout
from ordinate.design.random_slopes import slopes_by_block
from ordinate.fitted.levels.base import Levels
from ordinate.fitted.levels.pooled import PooledLevels
from ordinate.formula.terms import pooled_label
from ordinate.kernels.pair import Floats, Ints
from ordinate.solvers.solution import Covariance, Shrinkage, Solution, Spread, Triangle


@dataclass(frozen=True, kw_only=True, eq=False)
class PooledCategory:
    name: str
    label: str  # as a term
    labels: Sequence[str]
    slopes: tuple[str, ...] = ("Intercept",)
    blocks: tuple[range, ...] = (range(1),)  # the slopes that are correlated
    effects: Floats  # levels × slopes
    covariances: Sequence[Covariance]  # with a row for each slope in their axes
    estimated: Sequence[Spread]  # of each of their axes. A file of format 2 has none
    grouping: int | None = None  # its place among those of the `Levels`
    columns: Ints | None = None  # if it is a term instead

    @property
    def df(self) -> float:
        """Effective."""
        return sum(own.df for own in self.covariances)

    @property
    def variances(self) -> Floats:
        """Of each axis, over σ². The solver holds a zero as a very small number."""
        return np.concatenate([[], *(own.variances for own in self.covariances)])

    @property
    def matters(self) -> bool:
        """False if every spread is zero."""
        return any(own.rank for own in self.covariances)

    @property
    def is_singular(self) -> bool:
        return sum(own.rank for own in self.covariances) < len(self.slopes)

    @property
    def parameters(self) -> int:
        """Its variances and covariances."""
        return sum(len(block) * (len(block) + 1) // 2 for block in self.blocks)

    def _root(self) -> Floats:
        each = ((own.axes * np.sqrt(own.variances))[:, : own.rank] for own in self.covariances)
        return np.hstack([np.empty((len(self.slopes), 0)), *each])

    def covariance(self, sigma: float) -> Floats:
        root = sigma * self._root()
        return root @ root.T

    def spreads(self, sigma: float) -> Floats:
        """The standard deviation of each slope between the levels."""
        return np.asarray(sigma * np.hypot.reduce(self._root(), axis=1, initial=0.0))

    def correlations(self) -> list[tuple[str, str, float]]:
        """Of each two slopes in a block. It is NaN if either has no spread."""
        with np.errstate(invalid="ignore"):
            units = self._root() / self.spreads(1.0)[:, None]
        values = np.where(np.outer(*[self.spreads(1.0) > 0] * 2), (units @ units.T).clip(-1, 1), np.nan)
        pairs = (pair for block in self.blocks for pair in combinations(block, 2))
        return [(self.slopes[a], self.slopes[b], float(values[a, b])) for a, b in pairs]

    def mean_variance(self, sigma: float) -> float:
        """That of a row's random part, averaged over the training rows (Johnson, 2014)."""
        return sigma * sigma * sum(float(own.variances[: own.rank].sum()) for own in self.covariances)

    def loadings(self, triangle: Triangle, levels: Levels) -> Floats:
        """T: how each of its draws from the prior moves the whitened estimates, over σ."""
        if self.columns is None:
            assert isinstance(levels, PooledLevels) and self.grouping is not None
            return -triangle.whitened(levels.draw_means[levels.factor.spans[self.grouping]])
        picks = np.zeros((len(self.columns), len(triangle.kept)))
        picks[np.arange(len(picks)), self.columns] = 1
        return np.asarray(triangle.whitened(picks) / np.sqrt(self.variances))

    def draws(self, levels: Levels) -> Floats:
        """Its effects in units of the prior, level by level."""
        if self.columns is None:
            assert isinstance(levels, PooledLevels) and self.grouping is not None
            return levels.draws[levels.factor.spans[self.grouping]]
        return np.asarray(self.effects[:, 0] / np.sqrt(self.variances))


def pooled_in(layout: Layout, solution: Solution, levels: Levels) -> list[PooledCategory]:
    """Those of the levels come first."""
    if (shrinkage := solution.shrinkage) is None:
        return []
    return [*_of_levels(layout, shrinkage, levels), *_of_terms(layout, shrinkage, solution)]


def _of_levels(layout: Layout, shrinkage: Shrinkage, levels: Levels) -> Iterator[PooledCategory]:
    spreads = [spread for spread in shrinkage.estimated_spreads if spread.term is None]
    for k, (grouping, effects) in enumerate(zip(layout.design.formula.pooled, levels.split(levels.effects))):
        blocks = slopes_by_block(layout.design, grouping, levels.slope_keys[k])
        places = [place for block in blocks for place in block.values()]
        covariances = [own for own in shrinkage.level_covariances if own.grouping == k]
        count = sum(len(own.variances) for own in covariances)
        estimated, spreads = spreads[:count], spreads[count:]
        yield PooledCategory(
            name=grouping.name,
            label=grouping.label,
            labels=levels.labels[k],
            slopes=tuple(name for block in blocks for name in block),
            blocks=tuple(range(*ends) for ends in pairwise(np.cumsum([0, *map(len, blocks)]).tolist())),
            effects=effects.reshape(len(levels.labels[k]), -1)[:, places],
            covariances=[own._replace(axes=own.axes[places]) for own in covariances],
            estimated=estimated,
            grouping=k,
        )


def _of_terms(layout: Layout, shrinkage: Shrinkage, solution: Solution) -> Iterator[PooledCategory]:
    formula = layout.design.formula
    for name, term in formula.pooled_terms.items():
        index = formula.terms.index(term)
        columns = np.flatnonzero(layout.terms == index)
        yield PooledCategory(
            name=name,
            label=pooled_label(name),
            labels=layout.levels[name],
            effects=solution.estimates.hi[columns, None],
            covariances=[Covariance.of_intercept(shrinkage.spreads[index] ** 2, float(shrinkage.df[index]))],
            estimated=[spread for spread in shrinkage.estimated_spreads if spread.term == index],
            columns=columns,
        )
