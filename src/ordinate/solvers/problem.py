"""A least-squares problem: the moments of the model's columns, in order, then the responses."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ordinate.kernels.dispatch import PRECISION, matmul
from ordinate.kernels.pair import Floats, Ints, Pair
from ordinate.kernels.rows import INTERCEPT, Key, response_key
from ordinate.moments.absorbed.levels import LevelSums, within_levels
from ordinate.moments.cells import FilledCells, diagonals
from ordinate.moments.moments import Moments
from ordinate.solvers.ties import NO_TIES, Ties

CONSTANT = 1e-13  # a column whose spread is below this share of its size is constant


@dataclass(frozen=True, eq=False)
class Problem:
    """Arrays lead with an axis of groups. Column j is held divided by 2^exponents[j]."""

    held: Pair | FilledCells
    norms: Floats  # of the columns as given, before any level means were taken out
    exponents: Ints
    size: int  # the model's columns
    intercept: bool  # whether the first column is the ones
    counts: Floats
    sums: Pair  # Σw, then Σw·z for each column
    ones_exponent: int
    absorbed: int  # levels, less those that are redundant
    precision: float
    rounding: float

    @cached_property
    def products(self) -> Pair:
        return self.held.dense() if isinstance(self.held, FilledCells) else self.held

    @staticmethod
    def of(moments: Moments, keys: Sequence[Key], responses: Sequence[int] = (0,)) -> Problem:
        """Pick these columns from the moments, and take the means of any absorbed levels out of them."""
        intercept = bool(keys) and keys[0] == INTERCEPT
        with_ones = keys if intercept else (INTERCEPT, *keys)
        whole, wanted = moments, (*with_ones, *map(response_key, responses))
        moments = (whole.overall if whole.needs_sweep else whole).chosen(wanted)
        norms = np.sqrt(diagonals(moments.held).hi)
        products = moments.held
        sums = products.whole_rows(np.array([0])) if isinstance(products, FilledCells) else products[:, 0]
        if whole.needs_sweep:
            norms = np.hypot(norms, whole.picked(whole.swept_norms, wanted))
        if whole.level_sums:
            swept = whole.swept.chosen(wanted) if whole.needs_sweep else moments
            assert isinstance(swept.level_sums, LevelSums) and len(swept.groups) == 1
            products = within_levels(swept.sums, swept.level_sums)
            # Of a column that the levels explain only rounding is left, which no solver may take for data.
            constant = products.hi[0].diagonal() <= (CONSTANT * norms[0]) ** 2
            constant[len(with_ones) :] = False
            products[:, constant], products[:, :, constant] = Pair.of(0.0), Pair.of(0.0)
        exponents, ones_exponent = moments.powers, int(moments.powers[0])
        if intercept:
            sums = sums.take(np.array([0, *range(len(wanted))]), 1)
        else:
            own = np.arange(1, len(wanted))
            products = products.taken(own) if isinstance(products, FilledCells) else products[:, 1:, 1:]
            norms, exponents = norms[:, 1:], exponents[1:]
        return Problem(
            products,
            norms,
            exponents,
            len(keys),
            intercept,
            moments.counts,
            sums,
            ones_exponent,
            whole.absorbed_rank,
            moments.precision,
            max(moments.rounding, moments.precision * (moments.precision > PRECISION)),  # as in format 1
        )

    @property
    def n(self) -> float:
        return float(self.counts[0])

    @property
    def weight(self) -> float:
        return float(np.ldexp(self.sums.hi[0, 0], 2 * self.ones_exponent))

    def means(self) -> Floats:
        scaled = self.sums[0, 1:] / self.sums[0, 0]
        return np.asarray(np.ldexp(scaled.hi, self.exponents - self.ones_exponent))

    def spreads(self) -> Floats:
        """√Σw(z − mean)² of each column and response, for each group. It is zero for a constant."""
        squares = diagonals(self.held)
        if not self.absorbed:
            squares = squares - self.sums[:, 1:] * (self.sums[:, 1:] / self.sums[:, :1])
        spread = np.sqrt(np.maximum(squares.hi, 0))
        varies = spread > 4 * np.sqrt(self.precision) * self.norms
        return np.asarray(np.ldexp(np.where(varies, spread, 0), self.exponents))

    def column_norms(self) -> Floats:
        return np.asarray(np.ldexp(self.norms[0], self.exponents))

    def deviations(self) -> Floats:
        """Each column's standard deviation, within levels if any are absorbed; zero for a constant."""
        spreads = self.spreads()[0, : self.size]
        varies = spreads > CONSTANT * self.column_norms()[: self.size]
        return np.where(varies, spreads / np.sqrt(self.weight), 0.0)

    def with_ridge(self, strength: float, scales: Floats, ties: Ties = NO_TIES) -> Problem:
        if not strength:
            return self
        held = np.ldexp(scales, -self.exponents[: self.size])
        added, index = Pair.of(held) * held * strength, np.arange(self.size)
        products: Pair | FilledCells
        if isinstance(self.held, FilledCells) and not ties.blocks:
            products = self.held + FilledCells(self.held.size, index, index, added)
        else:
            products = self.products.copy()
            for at, root in ties.roots(held):
                added[at] = Pair.of(0.0)
                products[:, at[:, None], at] += Pair.of(root @ root.T * strength)
            products[:, index, index] += added
        return replace(self, held=products, counts=self.counts + self.size)

    def only(self, columns: Ints) -> Problem:
        """These columns in this order, and the responses."""
        at = np.concatenate([columns, np.arange(self.size, len(self.exponents))])
        return replace(
            self,
            held=self.held.taken(at) if isinstance(self.held, FilledCells) else self.held[:, at[:, None], at],
            norms=np.ascontiguousarray(self.norms[:, at]),
            exponents=self.exponents[at],
            size=len(columns),
            intercept=self.intercept and len(columns) > 0 and columns[0] == 0,
            sums=self.sums[:, np.concatenate([[0], at + 1])],
        )

    def times(self, columns: Ints, direction: Pair) -> Pair:
        """These columns' products with each other, as they are held, times a vector."""
        if isinstance(self.held, FilledCells):
            return matmul(self.held.taken(columns).compressed(), direction)
        return matmul(self.held[0, columns[:, None], columns], direction)

    def misfit(self, estimates: Pair) -> tuple[float, Floats]:
        """Return √Σw·r² and X'Wr, for the residuals r of the first response."""
        size = self.size + 1
        direction = Pair.joined([-estimates, Pair.of([1.0])])
        direction = direction.scaled(self.exponents[:size] - self.exponents[self.size])
        pulls = self.times(np.arange(size), direction)
        squares = max(float((pulls * direction).sum().hi), 0.0)
        gradient = np.ldexp(pulls.hi[:-1], self.exponents[: self.size] + self.exponents[self.size])
        return float(np.ldexp(np.sqrt(squares), self.exponents[self.size])), gradient
