"""Groups of rows. One count, or one yes or no, shows little, but the mean of many does."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ordinate.fitted.likelihoods.family import FURTHEST, Family
from ordinate.kernels.pair import Floats, Ints

_LEAST_ROWS = 10
_FURTHEST_SHIFT = 40.0  # of a linear predictor


@dataclass(frozen=True, eq=False)
class Groups:
    codes: Ints  # each row's group
    weights: Floats

    @classmethod
    def by_value(cls, x: Floats, weights: Floats) -> Self:
        return cls(np.unique(x, return_inverse=True)[1], weights)

    @classmethod
    def along(cls, x: Floats, weights: Floats, most: int, sizes: Floats | float = 1.0) -> Self:
        """Of about equal total size, and fewer where the rows are few. Equal values of x share a group."""
        rows = max(len(x), weights.sum())  # a row of many trials is a group by itself
        count, values = min(most, max(int(rows**0.5 / 1.5), 3)), cls.by_value(x, weights)
        shares = values.sums(sizes) / values.sums(sizes).sum()
        if len(shares) <= most:  # each value has its own, unless it is rare
            count = max(count, rows // _LEAST_ROWS)
        return cls.by_value(np.floor(count * (np.cumsum(shares) - shares / 2))[values.codes], weights)

    @classmethod
    def of_chances(cls, chances: Floats, weights: Floats, most: int) -> Self:
        """Rows of an unsure outcome count for more, or a rare event would be left with one or two groups."""
        variances = np.maximum(chances * (1 - chances), 0)
        return cls.along(chances, weights, most, variances + (np.average(variances, weights=weights) or 1.0))

    def sums(self, values: Floats | float) -> Floats:
        return np.asarray(np.bincount(self.codes, self.weights * values), np.float64)

    def means(self, values: Floats) -> Floats:
        return self.sums(values) / self.sums(1.0)

    @np.errstate(divide="ignore")
    def adjusted(self, family: Family, y: Floats, fitted: Floats, heights: Floats) -> Floats:
        """Partial residuals for groups: each mean height, after the shift that fits the group's total.

        The shift is on the link's scale, and is found by bisection. Under a log link it multiplies the
        heights by Σy/Σμ.
        """
        own, typical = (np.clip(family.linear(means), -FURTHEST, FURTHEST) for means in (fitted, heights))
        totals = self.sums(y)
        shifts = np.zeros(len(totals))
        for step in _FURTHEST_SHIFT / 2.0 ** np.arange(1, 41):
            shifts += np.where(self.sums(family.mean(own + shifts[self.codes])) < totals, step, -step)
        return self.means(family.mean(typical + shifts[self.codes]))
