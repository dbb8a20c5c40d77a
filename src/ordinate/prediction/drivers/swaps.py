"""Predicts rows that have taken some columns from other rows, and measures the change."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from ordinate.design.questions.inverse import inverse_of
from ordinate.fitted.fit import Fit
from ordinate.kernels.pair import Floats, Ints, Pair
from ordinate.prediction.drivers.dependence import ranks_of
from ordinate.prediction.drivers.parts import Part, aliased_columns
from ordinate.tables.batch import Batch
from ordinate.tables.columns.clocks import offsets_name

_GOLDEN = (math.sqrt(5) - 1) / 2


class Change(NamedTuple):
    size: float  # the root of half its mean square; NaN if no changed row has a prediction
    is_complete: bool  # whether every changed row has one


@dataclass(frozen=True, eq=False)
class Swaps:
    """Among some rows, in random order, that the fit can predict."""

    fit: Fit
    batch: Batch
    weights: Floats  # they add up to one
    most_pairs: int

    @cached_property
    def _whole(self) -> Part:
        return Part.each(self.fit, [self.fit.design.predictors])[0]

    @cached_property
    def _linear(self) -> Pair:
        return self._whole.values(self.batch)

    @cached_property
    def _aliased(self) -> set[str]:
        return aliased_columns(self.fit)

    @np.errstate(all="ignore")
    def change(self, part: Part) -> Change:
        """Swaps that have no prediction are taken to be like the others that change a value."""
        columns = [column for column in self.fit.design.predictors if column in part.columns]
        ranks = np.array([ranks_of(self.batch, column) for column in columns])
        takers, givers, weights = self._pairs(np.lexsort(ranks[::-1]))
        differ = (ranks[:, takers] != ranks[:, givers]).any(axis=0)
        if not differ.any():
            return Change(0.0, is_complete=True)
        share = weights[differ].sum() / weights.sum()
        takers, givers, weights = takers[differ], givers[differ], weights[differ]
        if self._aliased & part.columns or 2 * part.design.entries > self.fit.design.entries + 1:
            part = self._whole
        before = self._linear if part is self._whole else part.values(self.batch)
        steps = part.values(self._swapped(part, columns, takers, givers)) - before[takers]
        changes = self._in_units(takers, steps.hi)
        if not (known := np.isfinite(changes)).any():
            return Change(math.nan, is_complete=False)
        unit = np.abs(changes[known]).max() or 1.0
        mean_square = share * np.average(np.square(changes[known] / unit), weights=weights[known])
        return Change(float(unit * np.sqrt(mean_square / 2)), bool(known.all()))

    def _pairs(self, order: Ints) -> tuple[Ints, Ints, Floats]:
        """The rows that take, those that give, and the pairs' weights. With few rows these are all the pairs.

        Otherwise they are a golden-ratio lattice over the rows in this order. Each row takes as often as it
        gives, and low and high values meet evenly, which leaves far less error than a shuffle would.
        """
        if len(order) ** 2 <= self.most_pairs:
            takers, givers = np.repeat(order, len(order)), np.tile(order, len(order))
            return takers, givers, self.weights[takers] * self.weights[givers]
        takers = np.repeat(order, self._turns[order])
        givers, each = takers[self._lattice], self.weights / self._turns
        return takers, givers, each[takers] * each[givers]

    @cached_property
    def _turns(self) -> Ints:
        return np.maximum(np.rint(self.weights * self.most_pairs), 1).astype(np.int64)

    @cached_property
    def _lattice(self) -> Ints:
        return np.argsort(np.argsort((0.5 + _GOLDEN * np.arange(self._turns.sum())) % 1))

    def _swapped(self, part: Part, columns: Sequence[str], takers: Ints, givers: Ints) -> Batch:
        def cells(names: Sequence[str], rows: Ints) -> list[pl.Series]:
            frame = self.batch.frame
            return [frame[own][rows] for name in names for own in (name, offsets_name(name)) if own in frame]

        others = [column for column in part.design.predictors if column not in columns]
        return self.batch.holding(pl.DataFrame([*cells(others, takers), *cells(columns, givers)]))

    def _in_units(self, takers: Ints, steps: Floats) -> Floats:
        """From changes in the linear predictor to changes in the prediction."""
        if is_linear(self.fit):
            return steps
        linear = self._linear.hi[takers]
        before, after = self.fit.mean(linear), self.fit.mean(linear + steps)
        undo = self.fit.design.target and inverse_of(self.fit.design)
        return undo(after) - undo(before) if undo else after - before


def is_linear(fit: Fit) -> bool:
    """Whether the prediction is the linear predictor itself. A target of format 2 may hide a log."""
    return not (fit.likelihood.link_name or fit.limits or (fit.design.target and inverse_of(fit.design)))
