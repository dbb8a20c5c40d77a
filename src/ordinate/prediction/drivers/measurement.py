"""The plan that ranks the drivers: a sample of rows → each column alone → those that go together."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from ordinate.design.design import Design
from ordinate.design.sample import Sample
from ordinate.fitted.fit import Fit
from ordinate.kernels.pair import Floats, Mask, Pair
from ordinate.prediction.drivers.dependence import tied_columns
from ordinate.prediction.drivers.parts import Part
from ordinate.prediction.drivers.swaps import Change, Swaps, is_linear
from ordinate.prediction.predictor import Predictor
from ordinate.scan.lottery import RowSample, Stream, Top, row_uniforms
from ordinate.scan.plans import Plan
from ordinate.tables.batch import MISSING, Batch
from ordinate.text import listed

_CELLS = 1 << 22  # of the design, over all the changed rows
_FEWEST_PAIRS, _MOST_PAIRS = 1 << 11, 1 << 14  # for each column; and as many rows are drawn
_MOST_COMPARED = 200  # the columns that are searched for dependence
_MOST_TRIED = 10  # the pairs in which one column determines the other, to see whether they cancel
_CANCELLED = 0.8  # of the larger one's change alone, that they must fall below together
_WEIGHT = "(the row's weight)"


@dataclass(frozen=True)
class Driver:
    """A column, or several that nearly determine each other."""

    columns: tuple[str, ...]
    importance: float | None  # None if the fit settles the prediction of no changed row

    @property
    def name(self) -> str:
        return listed(self.columns, len(self.columns))


Drivers = tuple[Driver, ...]


def measured_drivers(
    fit: Fit, design: Design, sample: Sample, *, seed: int, is_group: bool
) -> Plan[tuple[Drivers | None, float]]:
    """Largest first, or None without rows; and the share of the rows that the fit cannot predict.

    `design` and `sample` choose the rows. One group of many draws few, since all are held at once.
    """
    singles = Part.each(fit, ([column] for column in fit.design.predictors))
    affordable = 0 if is_group else _CELLS // (1 + sum(part.design.entries for part in singles))
    size = min(max(affordable, _FEWEST_PAIRS), _MOST_PAIRS)
    drawn: RowSample | None = yield partial(_drawn, design, sample, size + 1, Stream.DRIVERS.seeded(seed))
    if drawn is None:
        return None, 0.0
    # Priority sampling (Duffield, Lund and Thorup): a light row stands for those that fell below the bar.
    bar = drawn.top.scores[size] if len(drawn.top.scores) > size else 0.0
    batch = drawn.like.holding(drawn.top.frame.head(size))
    usable = _are_predicted(fit, batch)
    if not usable.any():
        return None, 1.0
    batch = batch.holding(batch.frame.filter(usable))
    weights = np.maximum(batch.numbers(_WEIGHT), bar)
    swaps = Swaps(fit, batch, weights / weights.sum(), size)
    alone = {column: swaps.change(part) for column, part in zip(fit.design.predictors, singles)}
    sets = _sets(swaps, alone)
    parts = Part.each(fit, sets)
    changes = [swaps.change(part) if own[1:] else alone[own[0]] for own, part in zip(sets, parts)]
    sizes = np.array([change.size for change in changes])
    exact = [
        i for i, part in enumerate(parts) if is_linear(fit) and changes[i].is_complete and part.is_additive
    ]
    if exact:
        first = batch.holding(batch.frame.head(1))
        spreads = _Spreads([(parts[i], parts[i].values(first), sizes[i] or 1.0) for i in exact])
        sums = (yield partial(spreads.of_rows, fit, design, sample)) if bar else spreads.sums(batch, weights)
        sizes[exact] = spreads.deviations(sums)
    order = np.argsort(-sizes, kind="stable")  # NaN comes last
    drivers = (Driver(sets[i], None if math.isnan(sizes[i]) else float(sizes[i])) for i in order)
    return tuple(drivers), float(1 - usable.mean())


def _drawn(design: Design, sample: Sample, size: int, seed: int, batch: Batch) -> RowSample | None:
    if not (rows := sample.rows(design, batch)):
        return None
    assert isinstance(rows.batch, Batch)
    weights, scores = np.zeros(batch.frame.height), np.full(batch.frame.height, np.nan)
    places = rows.batch.rows - batch.first_row
    weights[places] = rows.weights_or_ones()
    scores[places] = weights[places] / (1 - row_uniforms(rows.batch.rows, seed))
    like = replace(batch.holding(batch.frame.clear()), first_row=0, first_row_in_source=0)
    return RowSample(Top.of(batch.frame.with_columns(pl.Series(_WEIGHT, weights)), scores, size), like)


def _are_predicted(fit: Fit, batch: Batch) -> Mask:
    return ~Predictor(fit.design, {MISSING: fit})(batch).notes.blocked


def _sets(swaps: Swaps, alone: dict[str, Change]) -> list[tuple[str, ...]]:
    """Terms that cancel make their columns look large alone, so the largest are the ones to compare."""
    largest = set(sorted(alone, key=lambda c: -np.nan_to_num(alone[c].size, nan=np.inf))[:_MOST_COMPARED])
    stuck = [column for column in largest if math.isnan(alone[column].size)]

    def cancelling(pairs: list[tuple[str, str]]) -> Iterator[tuple[str, str]]:
        sizes = {
            pair: [alone[column].size for column in pair] for pair in pairs if not set(pair) & set(stuck)
        }
        tried = sorted(sizes, key=lambda pair: -min(sizes[pair]))[:_MOST_TRIED]
        for pair, part in zip(tried, Part.each(swaps.fit, tried)):
            if swaps.change(part).size < _CANCELLED * max(sizes[pair]):
                yield pair

    found = tied_columns(swaps.batch, [column for column in alone if column in largest], stuck, cancelling)
    return [*found, *((column,) for column in alone if column not in largest)]


@dataclass(frozen=True, eq=False)
class _Spreads:
    """Where a part only adds to the prediction, half its mean squared change is its variance.

    That needs no pairs, and so is taken over all the rows, which a long tail would otherwise escape.
    """

    parts: Sequence[tuple[Part, Pair, float]]  # each with an origin and a unit, which keep the digits

    def of_rows(self, fit: Fit, design: Design, sample: Sample, batch: Batch) -> Floats | None:
        if not (rows := sample.rows(design, batch)):
            return None
        assert isinstance(rows.batch, Batch)
        usable = _are_predicted(fit, rows.batch)
        return self.sums(rows.batch.take(usable), rows.weights_or_ones()[usable]) if usable.any() else None

    def sums(self, batch: Batch, weights: Floats) -> Floats:
        """For each part, the weighted sums of its powers 0, 1 and 2."""
        each = ((part.values(batch) - origin).hi / unit for part, origin, unit in self.parts)
        known = ((z[np.isfinite(z)], weights[np.isfinite(z)]) for z in each)
        return np.array([[w.sum(), w @ z, w @ np.square(z)] for z, w in known])

    def deviations(self, sums: Floats) -> Floats:
        means, squares = sums.T[1:] / sums.T[0]
        return np.asarray(np.sqrt(np.maximum(squares - means**2, 0)) * [unit for *_, unit in self.parts])
