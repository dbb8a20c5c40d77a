"""The plan that ranks the drivers: a sample of rows → each column alone → those that go together."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from ordinate.design.design import Design
from ordinate.design.rows.sample import Sample
from ordinate.fitted.fit import Fit
from ordinate.formula.terms import term_columns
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


@dataclass(frozen=True, eq=False)
class DrawnRows:
    """Some of the rows that `design` and `sample` choose. They need no fit, and so can share one's pass."""

    design: Design
    sample: Sample
    batch: Batch
    weights: Floats
    size: int  # the most that would be drawn
    are_all: bool


def measured_drivers(
    fit: Fit, design: Design, sample: Sample, *, seed: int, is_group: bool
) -> Plan[tuple[Drivers | None, float]]:
    return (
        yield from drivers_among(fit, (yield from drawn_rows(design, sample, seed=seed, is_group=is_group)))
    )


def drawn_rows(design: Design, sample: Sample, *, seed: int, is_group: bool) -> Plan[DrawnRows | None]:
    """Fewer where a changed row costs more, and for one group of many, since all are held at once."""
    alone = ((term, replace(design.formula, terms=(term,))) for term in design.formula.terms)
    cost = sum(len(term_columns(term)) * replace(design, formula=own).entries for term, own in alone)
    size = min(max(0 if is_group else _CELLS // (1 + cost), _FEWEST_PAIRS), _MOST_PAIRS)
    drawn: RowSample | None = yield partial(_drawn, design, sample, size + 1, Stream.DRIVERS.seeded(seed))
    if drawn is None:
        return None
    # Priority sampling (Duffield, Lund and Thorup): a light row stands for those that fell below the bar.
    bar = drawn.top.scores[size] if len(drawn.top.scores) > size else 0.0
    batch = drawn.like.holding(drawn.top.frame.head(size))
    return DrawnRows(design, sample, batch, np.maximum(batch.numbers(_WEIGHT), bar), size, not bar)


def drivers_among(fit: Fit, rows: DrawnRows | None) -> Plan[tuple[Drivers | None, float]]:
    """Largest first, or None without rows; and the share of the rows that the fit cannot predict."""
    if rows is None or not (usable := _are_predicted(fit, rows.batch)).any():
        return None, 1.0
    batch, weights = rows.batch.holding(rows.batch.frame.filter(usable)), rows.weights[usable]
    swaps = Swaps(fit, batch, weights / weights.sum(), rows.size)
    singles = Part.each(fit, ([column] for column in fit.design.predictors))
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
        over_all = partial(spreads.of_rows, fit, rows.design, rows.sample)
        sums = spreads.sums(batch, weights) if rows.are_all else (yield over_all)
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
