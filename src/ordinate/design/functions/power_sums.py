"""Sums of a column's powers, from which its mean, spread and orthogonal polynomials follow."""

from __future__ import annotations

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from ordinate.kernels.pair import Floats, Pair


@dataclass(frozen=True)
class PowerSums:
    """Σxᵏ as fractions. Each batch is summed in pairs about its own middle, then moved to zero exactly."""

    sums: tuple[Fraction, ...]

    @staticmethod
    def of(values: Floats, highest: int, counts: Floats | None = None) -> PowerSums:
        middle = float(np.partition(values, len(values) // 2)[len(values) // 2])
        centred = Pair.of(values) - middle
        exponent = int(np.frexp(np.abs(centred.hi).max())[1])
        scaled = centred.scaled(-exponent)
        power = Pair.of(np.ones(len(values)) if counts is None else counts)
        central, orders = [], range(highest + 1)
        for k in orders:
            total = power.sum()
            exact = Fraction(float(total.hi)) + Fraction(float(total.lo))
            central.append(exact * Fraction(2) ** (k * exponent))
            power = power * scaled if k < highest else power
        shift = [Fraction(middle) ** k for k in orders]
        parts = ([math.comb(k, j) * central[j] * shift[k - j] for j in range(k + 1)] for k in orders)
        return PowerSums(tuple(sum(binomial, Fraction()) for binomial in parts))

    def __add__(self, other: PowerSums) -> PowerSums:
        return PowerSums(tuple(a + b for a, b in zip(self.sums, other.sums)))

    def mean_and_deviation(self) -> tuple[float, float]:
        n, first, second = self.sums[:3]
        return float(first / n), _root((second - first * first / n) / (n - 1)) if n > 1 else 0.0

    def recurrence(self) -> tuple[float, ...] | None:
        """Centres, then norms, of the orthonormal polynomials' recurrence, by Chebyshev's algorithm.

        Returns None where the values are too bunched to carry that degree.
        """
        earlier, current = [Fraction()] * len(self.sums), list(self.sums)
        centres: list[Fraction] = []
        squares = [self.sums[0]]
        for k in range(len(self.sums) // 2):
            centre = current[k + 1] / current[k] - (earlier[k] / earlier[k - 1] if k else 0)
            following = [b - centre * a - squares[k] * c for a, b, c in zip(current, current[1:], earlier)]
            if following[k + 1] <= 0:
                return None
            centres.append(centre)
            squares.append(following[k + 1] / current[k])
            earlier, current = current, following
        return (*map(float, centres), *map(_root, squares))


def _root(value: Fraction) -> float:
    half = (value.numerator.bit_length() - value.denominator.bit_length()) // 2
    return math.ldexp(math.sqrt(max(value, Fraction()) / Fraction(4) ** half), half)
