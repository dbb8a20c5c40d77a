"""A forecast of every series, with its intervals and notes, and the table that shows it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from ordinate.errors import DataError
from ordinate.forecasting.forecaster import Forecaster, Paths
from ordinate.forecasting.histories import Histories
from ordinate.forecasting.step_errors import StepErrors
from ordinate.kernels.pair import Floats, Ints, Mask
from ordinate.text import as_typed, counted, listed, quoted


class NoFuture(DataError):
    """Other columns' future values are needed, and were not given."""


@dataclass(frozen=True, eq=False)
class Outlook:
    histories: Histories
    paths: Paths
    errors: StepErrors
    level: float

    @cached_property
    def bounds(self) -> tuple[Floats, Floats]:
        return self.paths.interval(self.errors, self.level)

    def notes(self) -> dict[str, Mask]:
        """Each with its series and steps. Whatever is not given has one."""
        shape, notes = self.paths.mean.shape, dict[str, Mask]()
        for text, mask in self.paths.notes.items():
            notes[text] = np.broadcast_to(mask.reshape(shape[0], -1), shape)
        is_silent = ~np.any([np.zeros(shape, bool), *notes.values()], axis=0)
        is_made = np.isfinite(self.paths.mean)
        notes["no forecast: a value that it needs is missing"] = is_silent & ~is_made
        is_bare = is_made & np.isnan(self.bounds[0])
        notes["no interval: the history is too short to backtest"] = is_bare & (
            is_silent | (not self.errors.spreads)
        )
        is_beyond = np.arange(shape[1]) >= self.errors.horizon
        notes[f"the interval is extrapolated past step {self.errors.horizon}"] = (
            is_made & ~is_bare & is_beyond
        )
        return {text: mask for text, mask in notes.items() if mask.any()}

    def keys(self, offsets: Ints) -> pl.DataFrame:
        """The series and time columns, so many periods after each series' end, typed as they were given."""
        histories, axis = self.histories, self.histories.axis
        owners = np.arange(len(histories.labels)).repeat(len(offsets))
        times, given = histories.times(offsets).alias(axis.time), histories.given(axis.time).dtype
        if not times.dtype.is_temporal():
            times = times.cast(pl.Int64) if axis.step.unit != "twelfth" and not given.is_float() else times
        elif given == pl.Datetime:
            times = times.dt.cast_time_unit(given.time_unit)  # type: ignore[attr-defined]
        elif axis.step.unit in ("day", "business day", "month") and (times == times.dt.truncate("1d")).all():
            times = times.dt.date()
        return pl.DataFrame([*(histories.given(name)[owners] for name in axis.series), times])

    def frame(self) -> pl.DataFrame:
        mean, notes = self.paths.mean, self.notes()
        columns = dict(zip(("prediction", "lower", "upper"), map(np.ravel, (mean, *self.bounds))))
        texts = [pl.when(pl.Series(mask.ravel())).then(pl.lit(text)) for text, mask in notes.items()]
        note = pl.concat_str(pl.lit(None, pl.String), *texts, separator="; ", ignore_nulls=True)
        values = pl.DataFrame(columns, nan_to_null=True).with_columns(note=note.replace("", None))
        keys = self.keys(np.arange(1, mean.shape[1] + 1))
        if clash := set(keys.columns) & set(values.columns):
            raise DataError(f"A forecast would have two columns named {quoted(min(clash))}. Rename yours.")
        return keys.hstack(values)


def check_future(forecaster: Forecaster, histories: Histories) -> None:
    """Refuse a step at which no series has a value that it needs. Lesser gaps are noted row by row."""
    lacking: dict[str, int] = {}
    for column, lags in forecaster.other_columns.items():
        offsets = np.unique(np.arange(histories.steps)[:, None] - np.array(lags))
        offsets = offsets[offsets >= 0]
        if (is_lost := histories.missing(column)[:, histories.depth + offsets].all(axis=0)).any():
            lacking[column] = int(offsets[is_lost][0]) + 1
    if lacking:
        axis, step = histories.axis, min(lacking.values())
        time = time_text(histories.times([step])[0])
        raise NoFuture(
            f"Forecasting {counted(histories.steps, 'step')} needs the future values of "
            f"{listed(map(quoted, lacking), 20)}. The first that is lacking is at {axis.time} {time}. "
            f"Give {as_typed('--future', 'future=')} a table with the columns "
            f"{listed([*axis.series, axis.time, *lacking], 24)}, and a row for each step."
        )


def time_text(time: object) -> str:
    return f"{time:.15g}" if isinstance(time, float) else str(time).removesuffix(" 00:00:00")
