"""Rao's score test that some columns would explain a residual, from sums over the rows."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from ordinate.fitted.statistics import chi_square_p
from ordinate.kernels.pair import Floats
from ordinate.scan.plans import AddsByField

_ROUNDING = 1e-9  # of a column's sum of squares


@dataclass(frozen=True)
class Explained:
    statistic: float  # χ²
    p_value: float
    share: float  # of the residual's sum of squares
    size: float  # the root mean square of what is explained, in the residual's units


@dataclass(frozen=True, eq=False)
class ScoreSums(AddsByField):
    """Of a residual r whose variance is about 1/w, and columns A of which the first is ones."""

    products: Floats  # A'WA
    scores: Floats  # A'Wr
    meat: Floats  # Σ(w·r)²·aa'
    squares: float  # r'Wr
    count: float

    @classmethod
    def of(cls, columns: Floats, residuals: Floats, precisions: Floats, copies: Floats) -> Self:
        """`columns` has a row for each column."""
        scores = precisions * residuals
        products, meat = (columns * (copies * w) @ columns.T for w in (precisions, scores * scores))
        return cls(
            products, columns @ (copies * scores), meat, float(copies @ (scores * residuals)), copies.sum()
        )

    def test(self, tested: list[int], given: list[int]) -> Explained:
        """What the `tested` columns add to the `given` ones.

        The model's variance is too small where the spread is uneven, and the sandwich's for rare events.
        So the statistic is the lesser of the two that they give.
        """
        sizes = np.sqrt(np.where(self.products.diagonal() > 0, self.products.diagonal(), 1))
        products, scaled = self.products / np.outer(sizes, sizes), np.diag(1 / sizes)
        slopes = np.linalg.lstsq(
            products[np.ix_(given, given)], products[np.ix_(given, tested)], rcond=1e-11
        )[0]
        left = scaled[:, tested] - scaled[:, given] @ slopes
        values, vectors = np.linalg.eigh(left.T @ self.products @ left)
        axes = left @ vectors[:, values > _ROUNDING] / np.sqrt(values[values > _ROUNDING])
        if not (axes.size and self.squares > 0):
            return Explained(math.nan, math.nan, 0.0, 0.0)
        scores = self.scores @ axes
        explained = float(scores @ scores)
        robust = scores @ np.linalg.pinv(axes.T @ self.meat @ axes) @ scores
        statistic = float(min(explained / max(self.squares / self.count, 1), robust))
        size = math.sqrt(explained / self.products[0, 0])
        return Explained(statistic, chi_square_p(statistic, len(scores)), explained / self.squares, size)
