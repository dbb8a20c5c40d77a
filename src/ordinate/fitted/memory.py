"""What is left of a fit's rows once the older ones have been discounted."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ordinate.design.layout import Layout
from ordinate.moments.moments import Moments
from ordinate.solvers.solution import Solution


@dataclass(frozen=True)
class Memory:
    rows: float  # the sum of the rows' discounts
    discount: float  # their mean, with each row weighed by its leverage
    owed: float = 1.0  # a further discount, which waits for newer rows

    def counted(self, share: float) -> Self:
        """As `Moments.counted`."""
        return replace(self, rows=self.rows * share)

    def spare_rows(self, df_model: float) -> float:
        """The residual degrees of freedom. A coefficient uses up only as much as its rows still count."""
        return max(self.rows - self.discount * df_model, 0)


def counted_for_spreads(moments: Moments, memory: Memory, layout: Layout) -> Moments:
    """The moments with the count that leaves REML its true degrees of freedom.

    A spread is told from the noise by their ratio, so it cannot be put right once it has been estimated.
    """
    free = int((~layout.penalised).sum()) + (moments.absorbed_rank if layout.design.formula.absorbed else 0)
    return replace(moments, counts=np.minimum(moments.counts, free + memory.spare_rows(free)))


def with_noise_of(solution: Solution, memory: Memory, level_df: float) -> Solution:
    """A posterior with the σ of the rows as they still count. The spreads stay as large as they were."""
    df = memory.spare_rows(solution.df_model + level_df)
    if not (solution.noise and solution.residual_norm and df > 1e-9):
        return replace(solution, noise=None)
    sigma, shrinkage = solution.residual_norm / df**0.5, solution.shrinkage
    if shrinkage:
        ratio = solution.noise[0] / sigma
        each = (
            replace(s, variance=s.variance * ratio**2, total=s.total * ratio**2)
            for s in shrinkage.estimated_spreads
        )
        shrinkage = replace(shrinkage, spreads=shrinkage.spreads * ratio, estimated_spreads=tuple(each))
    return replace(solution, noise=None, shrinkage=shrinkage)
