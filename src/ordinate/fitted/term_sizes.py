"""How much each term moves the prediction over the training rows, and the means that it moves about."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ordinate.design.layout import Layout
from ordinate.fitted.levels.base import Levels
from ordinate.kernels.pair import Floats, Ints, Pair
from ordinate.kernels.rows import INTERCEPT
from ordinate.moments.absorbed.levels import LevelSums
from ordinate.moments.columns import ColumnMoments
from ordinate.moments.moments import Moments
from ordinate.solvers.problem import Problem


@dataclass(frozen=True, eq=False)
class TermSizes:
    """All are weighted as the fit was. A model without moments keeps this much of them."""

    means: Floats  # of each column
    deviations: Floats  # of each column, within any absorbed levels
    importance: Floats  # the standard deviation of each term's contribution; NaN if unknown
    level_means: tuple[float, ...] = ()  # of each absorbed category's effects
    level_importance: tuple[float, ...] = ()
    fixed_spread: float | None = None  # beside random effects, the standard deviation of all else together

    @classmethod
    @np.errstate(all="ignore")
    def of_moments(cls, layout: Layout, theta: Pair, moments: Moments, response: int, levels: Levels) -> Self:
        """A term's contribution has the variance θ'Cθ, where C is the covariance of its columns."""
        keys = layout.keys if layout.design.has_intercept_column else (INTERCEPT, *layout.keys)
        problem = Problem.of(moments.overall, keys, [response])
        first = len(keys) - len(layout.keys)

        def spread_of(own: Ints) -> float:
            held = np.append(0, np.ldexp(theta.hi[own], problem.exponents[own + first]))
            size = np.abs(held).max() or 1.0
            pulls = problem.times(np.append(0, own + first), Pair.of(held / size))
            squares = (pulls * (held / size)).sum() - pulls[0] * (pulls[0] / problem.sums[0, 0])
            return float(size * np.sqrt(max(float(squares.hi), 0) / problem.weight))

        importance, fixed = np.zeros(len(layout.design.formula.terms)), None
        for index in np.unique(layout.terms[layout.terms >= 0]):
            importance[index] = spread_of(np.flatnonzero(layout.terms == index))
        if layout.design.has_pooled and not (layout.all_levels or levels.are_free):
            fixed = spread_of(np.flatnonzero((layout.terms >= 0) & ~layout.pooled))
        centres, spreads = [], []
        categories = moments.level_sums.categories if moments.level_sums else ()
        for category, effects in zip(categories, levels.split(levels.effects)):
            centre, spread = _mean_and_deviation(category, effects)
            centres.append(centre)
            spreads.append(spread)
        within = Problem.of(moments, keys, [response]) if levels.are_free else problem
        means, deviations = problem.means()[first:-1], within.deviations()[first:]
        return cls(means, deviations, importance, tuple(centres), tuple(spreads), fixed)

    @classmethod
    def of_columns(cls, layout: Layout, theta: Pair, summary: ColumnMoments) -> Self:
        """Each column alone is enough for a term in which no row has two columns, as in a category."""
        columns, count = summary.chosen(layout.keys), len(layout.design.formula.terms)
        variances, centres = columns.squares / columns.weight, theta.hi * columns.means

        def by_term(values: Floats) -> Floats:
            return np.asarray(np.bincount(layout.terms + 1, values, count + 1)[1:], dtype=np.float64)

        # Two columns that are never both non-zero have the covariance −(mean × mean).
        squares = by_term(theta.hi**2 * variances) + (by_term(centres**2) - by_term(centres) ** 2)
        has_basis = by_term(np.array([key[1] > 0 for key in layout.keys], dtype=np.float64)) > 0
        importance = np.where(has_basis, np.nan, np.sqrt(np.maximum(squares, 0)))
        return cls(columns.means, np.sqrt(variances), importance)


def _mean_and_deviation(category: LevelSums, effects: Floats) -> tuple[float, float]:
    """Over the rows, of what a grouping's effects add to them."""
    weights = category.totals.hi[:, 0]
    shares, heights, within = weights / weights.sum(), effects, 0.0
    if category.slope_keys:  # in pairs, since an intercept may cancel most of a slope's part
        blocks, own = category.blocks, effects.reshape(-1, category.width)
        means = blocks[:, 0] / blocks[:, 0, :1]
        heights, slopes = (means * own).sum(axis=1).hi, own[:, 1:]
        centred = (blocks[:, 1:, 1:] - blocks[:, 1:, :1] * means[:, None, 1:]).hi
        within = max(np.einsum("la,lab,lb->", slopes, centred, slopes), 0) / weights.sum()
    centre = float(shares @ heights)
    return centre, float(np.sqrt(shares @ (heights - centre) ** 2 + within))
