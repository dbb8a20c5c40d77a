"""Predictions for a batch: exactly one row out for each row in, with a note wherever one is due."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from ordinate.answers.explanation import contributions, contributors, within_limits
from ordinate.design.design import MISSING_LEVEL, Design
from ordinate.design.encoding import AnyBatch, Encoded, encode
from ordinate.design.functions.kinds import Inverse
from ordinate.design.layout import Layout
from ordinate.design.questions.inverse import inverse_of
from ordinate.design.rows.sample import array_gaps, weights_of
from ordinate.errors import DataError
from ordinate.fitted.distributions.base import Distribution
from ordinate.fitted.distributions.pieces import Pieces
from ordinate.fitted.fit import Fit
from ordinate.fitted.likelihoods.base import Likelihood
from ordinate.fitted.linear import Applied
from ordinate.fitted.links import LogLink, link_of
from ordinate.kernels.pair import Floats, Ints, Mask
from ordinate.kernels.rows import Codes
from ordinate.options import check_number
from ordinate.prediction.family_rows import new_rows
from ordinate.prediction.intervals import NO_NOISE, WHOLE, NewRows, refusal, why_unsure
from ordinate.prediction.novelty import note_capped, note_novelty, note_unseen_slopes, note_unsettled
from ordinate.prediction.row_noise import with_own_noise
from ordinate.prediction.row_notes import RowNotes
from ordinate.prediction.stack import StackedFits
from ordinate.prediction.unknowns import of_gaps, of_later_times
from ordinate.prediction.variances import are_unmeasured
from ordinate.tables.arrays import ArrayBatch
from ordinate.tables.batch import MISSING
from ordinate.tables.sources.series import frame_of

_NO_PLACES = np.empty(0, np.int64)


@dataclass(frozen=True, eq=False)
class Predicted:
    columns: dict[str, Floats]
    notes: RowNotes
    distribution: Pieces | None = None  # on the scale of the formula's left side

    def frame(self) -> pl.DataFrame:
        columns = [_series(name, values) for name, values in self.columns.items()]
        return frame_of([*columns, self.notes.column()])

    def in_own_units(self) -> Self:
        """With each column that has an `_original` replaced by it."""
        names = [name for name in self.columns if not name.endswith("_original")]
        own = {name: self.columns.get(f"{name}_original", self.columns[name]) for name in names}
        return replace(self, columns=own)


@dataclass(frozen=True, eq=False)
class _Answer:
    """What one fit, or the stack, says of its own rows."""

    values: list[Floats]  # the predictor's `names` and `parts`
    distribution: Distribution | None = None

    def lacks_interval(self) -> Mask:
        unknown = ~self.distribution.known() if self.distribution else np.isnan(self.values[-1])
        return np.asarray(np.isfinite(self.values[0]) & unknown)


@dataclass(frozen=True, eq=False)
class Predictor:
    """One fit, or one for each level of the column `by`. They share a design."""

    design: Design
    fits: Mapping[str, Fit]
    by: str | None = None
    interval: str | None = None  # one of `INTERVALS`, or `WHOLE`
    level: float = 0.95
    explains: bool = False  # whether to give each term's contribution
    stack: StackedFits | None = None  # most of the fits again, which are then not asked for one by one

    @property
    def names(self) -> list[str]:
        """The columns that it gives on the fitted scale."""
        return ["prediction"] if self.interval in (None, WHOLE) else ["prediction", "lower", "upper"]

    @property
    def parts(self) -> list[str]:
        """The columns of an explanation, which add up to the prediction."""
        return ["baseline", *contributors(self.design)] if self.explains else []

    @property
    def answers_in_own_units(self) -> bool:
        """A target's log is hidden from the user, except in an explanation, whose parts must add up."""
        return self.design.target is not None and not self.explains

    @property
    def hides_log(self) -> bool:
        """Whether the fits took the log of their target."""
        return self.design.target is not None and isinstance(link_of(self.design), LogLink)

    @property
    def needs_weights(self) -> bool:
        """Whether it reads a new row's precision weight, if the design has one."""
        return self.interval not in (None, "confidence")

    @property
    def other_columns(self) -> list[str]:
        """Those that it reads besides the design's predictors and weights."""
        return [*filter(None, [self.by]), *(self.design.noise_columns if self.needs_weights else ())]

    @property
    def likelihood(self) -> Likelihood:
        """All the fits have one kind."""
        return next(iter(self.fits.values())).likelihood

    @cached_property
    def training_means(self) -> tuple[float, tuple[float, float]]:
        """The number of training rows in all the fits, and their mean response on both scales."""
        counts = np.array([fit.n for fit in self.fits.values()])
        fitted, original = (counts / counts.sum()) @ [fit.training.means for fit in self.fits.values()]
        return float(counts.sum()), (float(fitted), float(original))

    def with_interval(self, interval: str | None, level: float) -> Self:
        is_same = (self.interval, self.level) == (interval, level)  # a copy would slow a one-row prediction
        return self if is_same else replace(self, interval=interval, level=level)

    def with_distributions(self, level: float = 0.95) -> Self:
        """A score judges their intervals at this level."""
        check_number("The level", level, 0, 1, strict=True)
        return self.with_interval(WHOLE, level)

    def check(self) -> None:
        """Refuse, before any row is read, what none of the fits can give."""
        check_number("The level", self.level, 0, 1, strict=True)
        for fit in self.fits.values() if self.explains else ():
            fit.term_sizes_for("An explanation")
        if (kind := self.interval) and all(refusal(fit, kind, self.level) for fit in self.fits.values()):
            raise refusal(next(iter(self.fits.values())), kind, self.level) or AssertionError

    @np.errstate(all="ignore")
    def __call__(self, batch: AnyBatch) -> Predicted:
        """Encode the complete rows once, hand each fit its own, and undo any transform of the response."""
        notes = RowNotes(batch.count)
        has_gaps = self._note_gaps(batch, notes) and self.needs_weights
        complete, usable = np.arange(batch.count), batch
        if notes.blocking:
            complete, usable = np.flatnonzero(~notes.blocked), batch.take(~notes.blocked)
        names = [*self.names, *self.parts]
        table, pieces = np.full((len(names), batch.count), np.nan), []
        if len(complete):
            encoded = encode(self.design, usable, predicting=True)
            for factor, bad in encoded.unusable:
                notes.add(complete[bad], f"{factor.label} is infinite or undefined", blocks=True)
            noise = self._noise(usable, complete, notes)
            for fit, rows, groups in self._groups(usable, complete, notes, has_gaps):
                own, places = encoded if len(rows) == len(complete) else _taken(encoded, rows), complete[rows]
                if isinstance(fit, StackedFits):
                    covered = {column: ends.take(groups, 0).T for column, ends in fit.covered.items()}
                    note_novelty(fit.layout, covered, usable, rows, places, notes)
                    applied, answer = None, self._stacked_answer(fit, own, groups, noise[rows])
                else:
                    applied = Applied(fit.linear, own)
                    note_novelty(
                        fit.layout, fit.covered, usable, rows, places, notes, fit.likelihood.levels_left_out
                    )
                    note_unseen_slopes(fit, usable, rows, places, notes)
                    note_unsettled(fit, applied, places, notes)
                    new = self._new_rows(fit, applied, noise[rows], usable, rows, has_gaps)
                    if fit.noise and self.needs_weights:
                        new = with_own_noise(new, fit.noise, _chosen(usable, rows), places, notes)
                        noise[rows] = new.noise
                    note_capped(fit, new.centre, places, notes)
                    answer = self._answer(new)
                table[:, places if len(rows) < batch.count else slice(None)] = answer.values
                if answer.distribution:
                    pieces.append((places, answer.distribution))
                if self.interval:
                    unsure = answer.lacks_interval() & ~np.isnan(noise[rows]) & ~notes.blocked[places]
                    self._note_unsure(fit, applied, unsure, places, notes)
            if notes.entries or not np.isfinite(table[0]).all():
                lost = np.flatnonzero(~np.isfinite(table[0]) & ~notes.blocked)
                notes.add(lost, "the prediction is not finite", blocks=True)
                table[:, notes.blocked] = np.nan
        columns = dict(zip(names, table))
        if undo := self._inverse():
            back = undo(table[: len(self.names)])
            back[1:] = np.sort(back[1:], axis=0)
            columns |= {f"{name}_original": values for name, values in zip(names, back)}
        distribution = Pieces(pieces, ~notes.blocked) if self.interval == WHOLE else None
        return Predicted({name: columns[name] for name in (*self.parts, *columns)}, notes, distribution)

    def _new_rows(
        self, fit: Fit, applied: Applied, noise: Floats, batch: AnyBatch, rows: Ints, has_gaps: bool
    ) -> NewRows:
        """These rows of the batch, with the doubt that gaps and later times leave."""
        new = new_rows(fit, applied, applied.encoded.with_offset(applied.values()).hi, noise)
        if has_gaps:
            new = replace(new, gaps=of_gaps(fit, _chosen(batch, rows)))
        if fit.wander and self.interval:
            new = replace(new, gaps=np.hypot(new.gaps, of_later_times(fit, _chosen(batch, rows))))
        return new

    def _inverse(self) -> Inverse | None:
        """From the scale of `prediction` to the response's own. An explanation is on the link's."""
        undo = inverse_of(self.design)
        if not (self.explains and self.likelihood.link_name):
            return undo
        return (lambda linear: undo(self.likelihood.mean(linear))) if undo else self.likelihood.mean

    def _note_unsure(
        self, fit: Fit | StackedFits, applied: Applied | None, unsure: Mask, places: Ints, notes: RowNotes
    ) -> None:
        if not (self.interval and unsure.any()):
            return
        if isinstance(fit, Fit) and applied and fit.unmeasured:
            lone = unsure & are_unmeasured(fit, applied)
            notes.add(places[lone], f"no interval: it rests on {fit.unmeasured.cause}", blocks=False)
            unsure = unsure & ~lone
        reason = why_unsure(fit, self.interval) if isinstance(fit, Fit) else NO_NOISE
        notes.add(places[unsure], f"no interval: {reason}", blocks=False)

    def _note_gaps(self, batch: AnyBatch, notes: RowNotes) -> bool:
        """Returns whether any was imputed."""
        if isinstance(batch, ArrayBatch):
            gaps = array_gaps(self.design, replace(batch, responses=None, weights=None))
        else:
            columns = (*self.design.predictors, *filter(None, [self.by]))
            gaps = {column: batch.missing(column) for column in columns if not batch.is_finite(column)}
        for column, mask in gaps.items():
            if not mask.any():
                continue
            filled = self._can_impute(column) and (isinstance(batch, ArrayBatch) or not batch.lacks(column))
            if not filled and column in self.design.population_columns and column != self.by:
                notes.add_ungrouped(mask, column)
            else:
                reason = f"{column} is missing and was imputed" if filled else f"{column} is missing"
                notes.add(np.flatnonzero(mask), reason, blocks=not filled)
        return len(notes.entries) > len(notes.blocking)

    def _can_impute(self, column: str) -> bool:
        """A gap in a category has an effect only if training had one, or if unseen levels get the average."""
        if column not in self.design.imputed or column == self.by:
            return False
        return self.design.kinds[column] != "text" or any(
            layout.takes_unseen(column) or MISSING_LEVEL in layout.known_levels.get(column, (MISSING_LEVEL,))
            for layout in self._layouts()
        )

    def _layouts(self) -> Iterator[Layout]:
        stacked = self.stack.places if self.stack else {}
        yield from [self.stack.layout] if self.stack else []
        yield from (self.fits[label].layout for label in self.fits if label not in stacked)

    def _noise(self, batch: AnyBatch, places: Ints, notes: RowNotes) -> Floats:
        """The variance of a new row's own error, over σ². An interval for the mean has none."""
        if self.interval == "confidence":
            return np.zeros(batch.count)
        if self.interval is None or self.design.weights is None or not self.design.weighting.are_precisions:
            return np.ones(batch.count)
        weights, label = weights_of(self.design, batch), self.design.weights.label
        if weights is None:
            raise DataError(f"This interval needs each new row's weight, {label}. Give it with the new rows.")
        usable = np.isfinite(weights) & (weights > 0)
        reason = f"no interval: the weight {label} is missing or not positive"
        notes.add(places[~usable], reason, blocks=False)
        return np.where(usable, 1 / weights, np.nan)

    def _groups(
        self, batch: AnyBatch, places: Ints, notes: RowNotes, has_gaps: bool
    ) -> Iterator[tuple[Fit | StackedFits, Ints, Ints]]:
        """Each fit with its rows. The stack also comes with the place in it of each row's group."""
        if self.by is None or isinstance(batch, ArrayBatch):
            yield self.fits[MISSING], np.arange(batch.count), _NO_PLACES
            return
        groups, rest = Codes(*batch.levels(self.by)), np.arange(batch.count)
        if not has_gaps and (stack := self._usable_stack()):
            stacked = np.array([stack.places.get(label, -1) for label in groups.labels]).take(groups.codes)
            if len(rows := np.flatnonzero(stacked >= 0)):
                yield stack, rows, stacked[rows]
            rest = np.flatnonzero(stacked < 0)
            groups = groups.take(rest)
        unseen = ~groups.are_in(self.fits)
        notes.add(places[rest[unseen]], f"unseen group of {self.by}", blocks=True, levels=groups.take(unseen))
        order = np.argsort(groups.codes, kind="stable")
        starts = np.searchsorted(groups.codes[order], np.arange(1, len(groups.labels)))
        for label, rows in zip(groups.labels, np.split(rest[order], starts)):
            if len(rows) and label in self.fits:
                yield self.fits[label], rows, _NO_PLACES

    def _usable_stack(self) -> StackedFits | None:
        if self.stack is None or self.explains:
            return None
        has_interval = self.interval != "conformal" and self.stack.errors
        return self.stack if self.interval is None or has_interval else None

    def _answer(self, rows: NewRows) -> _Answer:
        fit, applied, centre = rows.fit, rows.applied, rows.centre
        if self.explains:
            return _Answer(within_limits(fit, centre, contributions(fit, applied)))
        prediction = fit.mean(centre)
        if self.interval is None:
            return _Answer([prediction])
        if refusal(fit, self.interval, self.level):  # one group of many
            return _Answer([prediction, *(centre * np.nan for _ in self.names[1:])])
        if self.interval == WHOLE:
            return _Answer([prediction], rows.distribution())
        bounds = rows.interval(self.interval, self.level)
        if fit.limits.low == 0:  # the ceiling of a log link is no bound on a row
            bounds = np.clip(bounds[0], *fit.limits), np.clip(bounds[1], *fit.limits)
        return _Answer([prediction, *bounds])

    def _stacked_answer(self, stack: StackedFits, encoded: Encoded, groups: Ints, noise: Floats) -> _Answer:
        centre = encoded.with_offset(stack.linear(encoded.rows, groups)).hi
        if self.interval is None:
            return _Answer([self.likelihood.mean(centre)])
        distribution = stack.distribution(encoded.rows, groups, centre, noise)
        if self.interval == WHOLE:
            return _Answer([centre], distribution)
        return _Answer([centre, *distribution.interval(self.level)])


Predictors = Mapping[str, Predictor]
"""One for each response, named "" where there is only one. Each holds all the groups."""


def _series(name: str, values: Floats) -> pl.Series:
    if len(values) == 1 and not math.isnan(values[0]):  # Polars takes a list in half the time of an array
        return pl.Series(name, values.tolist())
    return pl.Series(name, values, nan_to_null=True)


def _chosen(batch: AnyBatch, rows: Ints) -> AnyBatch:
    return batch if len(rows) == batch.count else batch.take(np.bincount(rows, minlength=batch.count) > 0)


def _taken(encoded: Encoded, rows: Ints) -> Encoded:
    offset = None if encoded.offset is None else encoded.offset[rows]
    return Encoded(encoded.rows.take(rows), offset, tuple(own.take(rows) for own in encoded.groupings))
