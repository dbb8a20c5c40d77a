"""The pooled categories of a fit, alike whether their levels are columns or were eliminated."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ordinate.design.layout import Layout
from ordinate.fitted.levels import Levels
from ordinate.kernels.pair import Floats, Ints
from ordinate.solvers.solution import Solution, Spread

_NO_DF = 1e-6


@dataclass(frozen=True, eq=False)
class PooledCategory:
    name: str
    labels: Sequence[str]
    effects: Floats
    ratio: float  # the standard deviation of the levels, over σ
    df: float  # effective
    columns: Ints | None  # None for the category that was eliminated
    estimated: Spread | None  # a file of format 2 has none

    @property
    def matters(self) -> bool:
        """False if the spread is zero, which the solver holds as a very small number."""
        return self.df > _NO_DF

    def spread(self, sigma: float) -> float:
        """The standard deviation of the levels."""
        return sigma * self.ratio if self.matters else 0.0


def pooled_in(layout: Layout, solution: Solution, levels: Levels) -> list[PooledCategory]:
    formula, shrinkage, found = layout.design.formula, solution.shrinkage, []
    if shrinkage is None:
        return []
    spreads = {spread.term: spread for spread in shrinkage.estimated_spreads}
    for grouping, labels, effects in levels.each() if levels.pooling else ():
        ratio = levels.pooling**-0.5
        found.append(
            PooledCategory(grouping.name, labels, effects, ratio, levels.df, None, spreads.get(None))
        )
    for name, term in formula.pooled_terms.items():
        index = formula.terms.index(term)
        columns = np.flatnonzero(layout.terms == index)
        ratio, df = float(shrinkage.spreads[index]), float(shrinkage.df[index])
        effects = solution.estimates.hi[columns]
        found.append(
            PooledCategory(name, layout.levels[name], effects, ratio, df, columns, spreads.get(index))
        )
    return found
