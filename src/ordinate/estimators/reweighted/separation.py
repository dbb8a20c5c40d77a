"""Separation: rows at an end of the response's range that some terms fit exactly, but only at infinity.

Leaving them out gives the limit that the other coefficients tend to (Correia, Guimarães and Zylkin, 2019).
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ordinate.design.design import Design
from ordinate.design.encoding import AnyBatch
from ordinate.design.expressions import Evaluator
from ordinate.design.layout import Layout
from ordinate.design.rows.sample import Sample, SampleRows
from ordinate.errors import OptionError
from ordinate.estimators.base import Task, Unfittable
from ordinate.estimators.reweighted.newton import Point
from ordinate.fitted.fit import Fit
from ordinate.fitted.levels.base import Levels
from ordinate.fitted.likelihoods.family import Family, LevelEnd, family_of
from ordinate.fitted.separated import outcome
from ordinate.formula.terms import term_label
from ordinate.kernels.pair import Floats, Ints, Mask
from ordinate.kernels.rows import Codes
from ordinate.scan.plans import Plan
from ordinate.tables.batch import Batch
from ordinate.text import as_typed, counted, listed, quoted

_MOVED = 1e-3  # of η in a step: far more than the rows that stay
# Some rows' places and numbers; the observations that they stand for, by response; and their levels.
Found = tuple[list[Ints], dict[float, float], list[LevelEnd]]


class NoFiniteFit(Unfittable):
    reason = "the terms predict every row exactly there, so the estimates would be infinite"


@dataclass(eq=False)
class Separation(Exception):
    """Raised so that the fit starts again without some rows. It is the `Partition` that leaves them out."""

    rows: Ints  # their places, rising
    numbers: Ints  # as the user counts them
    counts: dict[float, float]  # of observations, at each end of the range
    causes: list[str]  # terms, or absorbed categories
    levels: frozenset[LevelEnd]  # those of the rows

    def __call__(self, batch: AnyBatch) -> Ints:
        places = np.searchsorted(self.rows, batch.rows).clip(max=len(self.rows) - 1)
        return np.where(self.rows[places] == batch.rows, -1, 0)

    def __reduce__(self) -> tuple[type["Separation"], tuple[object, ...]]:
        return type(self), (self.rows, self.numbers, self.counts, self.causes, self.levels)

    @property
    def count(self) -> float:
        return sum(self.counts.values())

    def _lost(self, fit: Fit) -> list[LevelEnd]:
        """The levels that the fit of the other rows lacks."""
        kept = fit.layout.known_levels | {own.name: frozenset(labels) for own, labels, _ in fit.levels.each()}
        return sorted(each for each in self.levels if each[1] not in kept.get(each[0], ()))

    def recorded_in(self, fit: Fit, *, is_update: bool) -> Fit:
        """Other rows may have been left out since: of the same table, or among an update's earlier rows."""
        family = family_of(fit.likelihood)
        if family.separated and is_update:
            require_agreement(family, family.separated_levels, self._lost(fit))
        count, levels = family.separated + self.count, sorted({*family.separated_levels, *self._lost(fit)})
        return replace(fit, likelihood=replace(family, separated=count, separated_levels=tuple(levels)))

    def note(self, fit: Fit) -> str:
        """For the fit of the other rows."""
        lost = list(dict.fromkeys(f"{column} = {level}" for column, level, _ in self._lost(fit)))
        had = f"Among them, {outcome(fit, self.counts)}"
        if len(self.counts) > 1:
            had += f" ({self.counts[1]:,.0f} of {self.count:,.0f})"
        where = f"where {listed(lost, 8)}" if lost else f"data row {listed(map(str, self.numbers), 5)}"
        return (
            f"Left out {counted(self.count, 'row')} ({where}) that {listed(self.causes, 6)} would predict "
            f"exactly, with an infinite effect. {had}. The rest of the fit is as it would be with them. "
            "Rows like them get no prediction."
        )


def require_agreement(family: Family, first: Collection[LevelEnd], second: Collection[LevelEnd]) -> None:
    """Rows that are separated in each of two parts stay so together only if they run the same way."""
    both = {*first, *second}
    have_one_end = bool(first and second) and len({each[:2] for each in both}) == len(both)
    if np.isfinite(family.ends).all() and not have_one_end:
        raise OptionError(
            "Each part has rows that its terms predict exactly, and they may contradict each other. "
            "The earlier ones were left out, and have not been kept. Fit all the rows together."
        )


def level_tallies(family: Family, levels: Levels, rows: SampleRows, response: int) -> Floats:
    """For each end of the range and each absorbed level, how many of its rows are not at that end."""
    y, own = rows.observed(response), levels.of_rows(rows.encoded.groupings)
    each = list(zip(own.places, map(len, levels.labels)))
    tallies = np.ones((len(family.ends), len(levels.are_intercepts)))  # a slope is not stuck in this way
    for row, end in zip(tallies, family.ends):
        row[levels.are_intercepts] = np.concatenate([np.bincount(at, y != end, n) for at, n in each])
    return tallies


def check_levels(task: Task, tallies: Floats) -> Plan[None]:
    """A level whose rows are all at one end shows at once, where reweighting would take twenty passes."""
    if (is_stuck := (tallies == 0).any(axis=0)).any():
        found = yield partial(_of_levels, task.layout, task.levels, is_stuck, task.response, task.sample)
        causes = [
            own.name for own, stuck in zip(task.levels.groupings, task.levels.split(is_stuck)) if stuck.any()
        ]
        raise _separation(task, found, causes)


def separation_along(task: Task, point: Point) -> Plan[Exception]:
    """Of the rows that ran outward in the last step, while the others stayed."""
    assert point.step is not None
    found = yield partial(_running, point, task.sample)
    layout, sizes = task.layout, np.abs(point.step.estimates.hi) * task.problem.deviations()
    moved = np.unique(layout.terms[(sizes > _MOVED * sizes.max(initial=0)) & (sizes > _MOVED**2)])
    causes = [term_label(layout.design.formula.terms[term]) for term in moved if term >= 0]
    return _separation(task, found, causes or [layout.design.formula.grouping_name or "the intercept"])


def remedy(design: Design) -> str:
    """Ridge leaves the straight part of a smooth free, and does not go with pooled levels."""
    has_priors = design.has_smooth or design.has_pooled
    prior = ("--auto", "auto=True") if has_priors else ("--ridge auto", "penalty=Ridge()")
    return f"Leave out a term that gives the answer away, or give the terms a prior with {as_typed(*prior)}."


def _separation(task: Task, found: Found, causes: list[str]) -> Exception:
    (rows, numbers), design = np.sort(np.hstack(found[0])), task.layout.design
    if len(rows) < task.n_rows:
        return Separation(rows, numbers, found[1], causes, frozenset(found[2]))
    advice = remedy(design)
    if causes == [own.name for own in design.formula.absorbed]:
        advice = "It never varies within a level, so do not absorb that category."
    return NoFiniteFit(
        f"{quoted(design.formula.responses[0].label)} is predicted exactly in every row by "
        f"{listed(causes, 6)} (complete separation), so the estimates would be infinite. {advice}"
    )


def _of_levels(
    layout: Layout, levels: Levels, is_stuck: Mask, response: int, sample: Sample, batch: AnyBatch
) -> Found | None:
    if not (rows := sample.rows(layout.design, batch)):
        return None
    is_separated = levels.of_rows(rows.encoded.groupings).total(is_stuck.astype(np.float64)) > 0
    return _found(layout, rows, response, is_separated)


def _running(point: Point, sample: Sample, batch: AnyBatch) -> Found | None:
    if not (rows := point.linear.residuals(sample, batch)):
        return None
    return _found(point.linear.layout, rows.used, point.linear.response, point.moves(rows)[1] > _MOVED)


def _found(layout: Layout, rows: SampleRows, response: int, is_separated: Mask) -> Found:
    y, design = rows.observed(response), layout.design
    names = (own.name for own in design.formula.groupings)
    categories: dict[str, Codes[str]] = dict(zip(names, rows.encoded.groupings))
    if isinstance(rows.batch, Batch):
        categories |= {column: Evaluator(design, rows.batch).levels(column) for column in layout.levels}
    counts, levels = {}, []
    for end in np.unique(y[is_separated]).tolist():
        own = is_separated & (y == end)
        counts[end] = float(own.sum() if rows.repeats is None else rows.repeats @ own)
        levels += [
            (name, level, end) for name, codes in categories.items() for level in codes.take(own).labels
        ]
    return [np.array([rows.batch.rows, rows.batch.row_numbers])[:, is_separated]], counts, levels
