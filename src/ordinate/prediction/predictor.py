"""Predictions for a batch: exactly one row out for each row in, with a note wherever one is due."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl

from ordinate.answers.explanation import contributions, contributors
from ordinate.design.design import MISSING_LEVEL, Design
from ordinate.design.encoding import AnyBatch, Encoded, encode
from ordinate.design.inverse import inverse_of
from ordinate.design.layout import Layout
from ordinate.design.sample import array_gaps, weights_of
from ordinate.errors import DataError, OptionError
from ordinate.fitted.conformal import half_widths
from ordinate.fitted.fit import Fit
from ordinate.fitted.levels import TOO_MANY_LEVELS
from ordinate.fitted.linear import Applied
from ordinate.fitted.statistics import t_quantile
from ordinate.kernels.pair import Floats, Ints
from ordinate.kernels.rows import Codes
from ordinate.options import check_number
from ordinate.prediction.new_levels import with_doubt_in_spreads
from ordinate.prediction.novelty import note_novelty, note_unsettled
from ordinate.prediction.row_notes import RowNotes
from ordinate.prediction.stack import StackedFits
from ordinate.prediction.variances import are_unmeasured, mean_variances, unseen_variances
from ordinate.tables.arrays import ArrayBatch
from ordinate.tables.batch import MISSING
from ordinate.tables.sources.series import frame_of

INTERVALS = ("confidence", "prediction", "conformal")
_NO_NOISE = "too few training rows to tell the noise"
_NO_PLACES = np.empty(0, np.int64)


@dataclass(frozen=True, eq=False)
class Predicted:
    columns: dict[str, Floats]
    notes: RowNotes

    def frame(self) -> pl.DataFrame:
        columns = [_series(name, values) for name, values in self.columns.items()]
        return frame_of([*columns, self.notes.column()])

    def in_own_units(self) -> Self:
        """With each column that has an `_original` replaced by it."""
        names = [name for name in self.columns if not name.endswith("_original")]
        own = {name: self.columns.get(f"{name}_original", self.columns[name]) for name in names}
        return replace(self, columns=own)


@dataclass(frozen=True, eq=False)
class Predictor:
    """One fit, or one for each level of the column `by`. They share a design."""

    design: Design
    fits: Mapping[str, Fit]
    by: str | None = None
    interval: str | None = None  # or "scale", for the scale of the predictive distribution
    level: float = 0.95
    explains: bool = False  # whether to give each term's contribution
    stack: StackedFits | None = None  # most of the fits again, which are then not asked for one by one

    @property
    def names(self) -> list[str]:
        """The columns that it gives on the fitted scale."""
        if self.interval is None:
            return ["prediction"]
        return ["prediction", "df", "scale"] if self.interval == "scale" else ["prediction", "lower", "upper"]

    @property
    def parts(self) -> list[str]:
        """The columns of an explanation, which add up to the prediction."""
        return ["baseline", *contributors(self.design)] if self.explains else []

    @property
    def answers_in_own_units(self) -> bool:
        """A target's log is hidden from the user, except in an explanation, whose parts must add up."""
        return self.design.target is not None and not self.explains

    @cached_property
    def training_means(self) -> tuple[float, tuple[float, float]]:
        """The number of training rows in all the fits, and their mean response on both scales."""
        counts = np.array([fit.n for fit in self.fits.values()])
        fitted, original = (counts / counts.sum()) @ [fit.training.means for fit in self.fits.values()]
        return float(counts.sum()), (float(fitted), float(original))

    def with_interval(self, interval: str | None, level: float) -> Self:
        is_same = (self.interval, self.level) == (interval, level)  # a copy would slow a one-row prediction
        return self if is_same else replace(self, interval=interval, level=level)

    def check(self) -> None:
        """Refuse, before any row is read, what none of the fits can give."""
        check_number("The level", self.level, 0, 1, strict=True)
        for fit in self.fits.values() if self.explains else ():
            fit.drivers_for("An explanation")
        if self.interval and all(map(self._refusal, self.fits.values())):
            raise self._refusal(next(iter(self.fits.values()))) or AssertionError

    @property
    def _purpose(self) -> str:
        return "The distribution" if self.interval == "scale" else f"A {self.interval} interval"

    def _refusal(self, fit: Fit) -> OptionError | None:
        """Why this fit cannot give the interval, if it cannot."""
        try:
            if self.interval == "conformal":
                if fit.calibration is None:
                    raise OptionError(
                        "This model has no conformal calibration. Fit it with --conformal (conformal=True)."
                    )
                half_widths(fit.calibration, fit.calibration.knots, self.level)
            elif self.interval in ("prediction", "scale") and not fit.likelihood.has_gaussian_noise:
                raise OptionError(
                    f"{self._purpose} assumes Gaussian noise, which {fit.method} does not. "
                    "Fit by least squares."
                )
            elif self.interval:
                fit.triangle(self._purpose)
        except OptionError as error:
            if self.interval == "prediction":
                instead = "ask for" if fit.calibration else "fit with --conformal, and ask for"
                return OptionError(f"{error} Or {instead} --interval conformal.")
            return error
        return None

    @np.errstate(all="ignore")
    def __call__(self, batch: AnyBatch) -> Predicted:
        """Encode the complete rows once, hand each fit its own, and undo any transform of the response."""
        notes = RowNotes(batch.count)
        self._note_gaps(batch, notes)
        complete, usable = np.arange(batch.count), batch
        if notes.blocking:
            complete, usable = np.flatnonzero(~notes.blocked), batch.take(~notes.blocked)
        names = [*self.names, *self.parts]
        table = np.full((len(names), batch.count), np.nan)
        if len(complete):
            encoded = encode(self.design, usable, predicting=True)
            for factor, bad in encoded.unusable:
                notes.add(complete[bad], f"{factor.label} is infinite or undefined", blocks=True)
            noise = self._noise(usable, complete, notes)
            for fit, rows, groups in self._groups(usable, complete, notes):
                own, places = encoded if len(rows) == len(complete) else _taken(encoded, rows), complete[rows]
                if isinstance(fit, StackedFits):
                    covered = {column: ends.take(groups, 0).T for column, ends in fit.covered.items()}
                    note_novelty(fit.layout, covered, usable, rows, places, notes)
                    values = self._stacked_values(fit, own, groups, noise[rows])
                else:
                    applied = Applied(fit.linear, own)
                    note_novelty(fit.layout, fit.covered, usable, rows, places, notes)
                    note_unsettled(fit, applied, places, notes)
                    values = self._values(fit, applied, noise[rows])
                table[:, places if len(rows) < batch.count else slice(None)] = values
                if self.interval:
                    unsure = np.isfinite(values[0]) & np.isnan(values[-1]) & ~np.isnan(noise[rows])
                    unsure &= ~notes.blocked[places]
                    if isinstance(fit, Fit) and fit.unmeasured and unsure.any():
                        lone = unsure & are_unmeasured(fit, applied)
                        notes.add(
                            places[lone], f"no interval: it rests on {fit.unmeasured.cause}", blocks=False
                        )
                        unsure &= ~lone
                    notes.add(places[unsure], f"no interval: {self._why_unsure(fit)}", blocks=False)
            if notes.entries or not np.isfinite(table[0]).all():
                lost = np.flatnonzero(~np.isfinite(table[0]) & ~notes.blocked)
                notes.add(lost, "the prediction is not finite", blocks=True)
                table[:, notes.blocked] = np.nan
        columns = dict(zip(names, table))
        if self.interval != "scale" and (undo := inverse_of(self.design)):
            back = undo(table[: len(self.names)])
            back[1:] = np.sort(back[1:], axis=0)
            columns |= {f"{name}_original": values for name, values in zip(names, back)}
        return Predicted({name: columns[name] for name in (*self.parts, *columns)}, notes)

    def _why_unsure(self, fit: Fit | StackedFits) -> str:
        if isinstance(fit, StackedFits):
            return _NO_NOISE
        spreads = fit.solution.shrinkage.estimated_spreads if fit.solution.shrinkage else ()
        if fit.random_effects and not all(spread.df for spread in spreads):
            return "the other terms explain the pooled levels in full, so the spread of new ones is unknown"
        if not (fit.robust or fit.levels.has_leverages or self.interval == "conformal"):
            return TOO_MANY_LEVELS
        if not (fit.robust and fit.levels) or self.interval == "conformal":
            return _NO_NOISE
        column = fit.design.formula.grouping_name
        if fit.robust.levels is None:
            return f"this model holds no robust errors for the levels of {column}"
        unit = "cluster" if fit.robust.sandwich and fit.robust.sandwich.clusters else "row"
        return f"this level of {column} lies within one {unit}, so its error is unknown"

    def _note_gaps(self, batch: AnyBatch, notes: RowNotes) -> None:
        if isinstance(batch, ArrayBatch):
            gaps = array_gaps(self.design, replace(batch, responses=None, weights=None))
        else:
            columns = (*self.design.predictors, *filter(None, [self.by]))
            gaps = {column: batch.missing(column) for column in columns if not batch.is_finite(column)}
        for column, mask in gaps.items():
            if mask.any():
                filled = self._can_impute(column)
                reason = f"{column} is missing and was imputed" if filled else f"{column} is missing"
                notes.add(np.flatnonzero(mask), reason, blocks=not filled)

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
        if self.interval is None or self.design.weights is None or self.design.frequency:
            return np.ones(batch.count)
        weights, label = weights_of(self.design, batch), self.design.weights.label
        if weights is None:
            raise DataError(f"This interval needs each new row's weight, {label}. Give it with the new rows.")
        usable = np.isfinite(weights) & (weights > 0)
        reason = f"no interval: the weight {label} is missing or not positive"
        notes.add(places[~usable], reason, blocks=False)
        return np.where(usable, 1 / weights, np.nan)

    def _groups(
        self, batch: AnyBatch, places: Ints, notes: RowNotes
    ) -> Iterator[tuple[Fit | StackedFits, Ints, Ints]]:
        """Each fit with its rows. The stack also comes with the place in it of each row's group."""
        if self.by is None or isinstance(batch, ArrayBatch):
            yield self.fits[MISSING], np.arange(batch.count), _NO_PLACES
            return
        groups, rest = Codes(*batch.levels(self.by)), np.arange(batch.count)
        if stack := self._usable_stack():
            stacked = np.array([stack.places.get(label, -1) for label in groups.labels]).take(groups.codes)
            if len(rows := np.flatnonzero(stacked >= 0)):
                yield stack, rows, stacked[rows]
            rest = np.flatnonzero(stacked < 0)
            groups = groups.take(rest)
        unseen = np.array([label not in self.fits for label in groups.labels], bool)[groups.codes]
        notes.add(places[rest[unseen]], f"unseen group of {self.by}", blocks=True, levels=groups.take(unseen))
        order = np.argsort(groups.codes, kind="stable")
        starts = np.searchsorted(groups.codes[order], np.arange(1, len(groups.labels)))
        for label, rows in zip(groups.labels, np.split(rest[order], starts)):
            if len(rows) and label in self.fits:
                yield self.fits[label], rows, _NO_PLACES

    def _usable_stack(self) -> StackedFits | None:
        if self.stack is None or self.explains:
            return None
        has_interval = self.interval in ("confidence", "prediction") and self.stack.errors
        return self.stack if self.interval is None or has_interval else None

    def _values(self, fit: Fit, applied: Applied, noise: Floats) -> list[Floats]:
        """The columns `names` and `parts`. An interval is xθ ± t·σ·√(variance + noise), unless conformal."""
        linear, offset = applied.values(), applied.encoded.offset
        centre = (linear if offset is None else linear + offset).hi
        if self.interval is None:
            return [centre, *contributions(fit, applied)] if self.explains else [centre]
        if self._refusal(fit):  # one group of many
            return [centre, centre * np.nan, centre * np.nan]
        unseen = unseen_variances(fit, applied)
        if self.interval == "conformal" and fit.calibration:
            squares, df = with_doubt_in_spreads(fit, applied, noise + unseen, None)
            tails = _t_quantiles(df, self.level) / t_quantile(np.inf, self.level) if np.ndim(df) else 1.0
            reach = half_widths(fit.calibration, centre, self.level) * np.sqrt(squares) * tails
        else:
            of_means = mean_variances(fit, applied, self._purpose)
            squares, df = with_doubt_in_spreads(fit, applied, of_means + unseen + noise, of_means)
            scale = fit.sigma * np.sqrt(squares)
            if self.interval == "scale":
                return [centre, np.full(len(centre), df), scale]
            reach = _t_quantiles(df, self.level) * scale
        return [centre, centre - reach, centre + reach]

    def _stacked_values(
        self, stack: StackedFits, encoded: Encoded, groups: Ints, noise: Floats
    ) -> list[Floats]:
        linear = stack.linear(encoded.rows, groups)
        centre = (linear if encoded.offset is None else linear + encoded.offset).hi
        if self.interval is None or stack.errors is None:
            return [centre]
        scale = stack.errors.sigma[groups] * np.sqrt(stack.variances(encoded.rows, groups) + noise)
        reach = _t_quantiles(stack.errors.df, self.level)[groups] * scale
        return [centre, centre - reach, centre + reach]


Predictors = Mapping[str, Predictor]
"""One for each response, named "" where there is only one. Each holds all the groups."""


def _t_quantiles(df: Floats | float, level: float) -> Any:
    """They are slow, so each is found once."""
    if not np.ndim(df):
        return t_quantile(df, level)
    distinct, places = np.unique(df, return_inverse=True)
    return t_quantile(distinct, level)[places]


def _series(name: str, values: Floats) -> pl.Series:
    if len(values) == 1 and not math.isnan(values[0]):  # Polars takes a list in half the time of an array
        return pl.Series(name, values.tolist())
    return pl.Series(name, values, nan_to_null=True)


def _taken(encoded: Encoded, rows: Ints) -> Encoded:
    offset = None if encoded.offset is None else encoded.offset[rows]
    return Encoded(encoded.rows.take(rows), offset, tuple(own.take(rows) for own in encoded.groupings))
