"""A table's rows, sorted once by series and time, and served from there with their periods."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from ordinate.errors import DataError
from ordinate.tables.batch import ROW, Batch
from ordinate.tables.columns.text_evidence import MOST_COMPARED
from ordinate.tables.rebatch import in_batches
from ordinate.tables.table import Table
from ordinate.tables.time.sorting import FrameSpool, sorted_frames
from ordinate.tables.time.step import Gaps, Step
from ordinate.tables.time.timeline import PERIOD, SERIES, Timeline
from ordinate.tables.time.times import DAY_MS, times_of
from ordinate.text import quoted

_LABEL, _TIME = "\0label", "\0time"  # both are null if either is missing


@dataclass
class _Survey:
    gaps: Gaps | None = None
    n_series: int = 0
    repeats: bool = False
    names: set[str] = field(default_factory=set)  # of the series, until they are too many to compare


class SortedRows:
    """Rows that lack a time or a series come last, and have neither a period nor a series' number."""

    def __init__(self, table: Table, timeline: Timeline) -> None:
        self._timeline, self._starts = timeline, list[tuple[int, str]]()
        self._like: Batch | None = None
        self.survey, self.count = _Survey(), 0
        keyed = map(self._keyed, table.in_source_order())
        by = [_LABEL, _TIME, ROW] if timeline.series else [_TIME, ROW]
        self._frames = FrameSpool(self._numbered(sorted_frames(keyed, by)))

    def _keyed(self, batch: Batch) -> pl.DataFrame:
        if not batch.first_row_in_source:
            self._starts.append((batch.first_row, batch.source))
        self._like = replace(batch.holding(batch.frame.clear()), starts=self._starts)
        time, series = self._timeline.time, self._timeline.series
        times = batch.numbers(time)
        if (infinite := np.isinf(times)).any():
            raise DataError(f"{batch.place(int(infinite.argmax()))}: {quoted(time)} is infinite. Mend it.")
        lacking = pl.Series(np.isnan(times) | (batch.missing(series) if series else False))
        keys = {_TIME: pl.Series(times), _LABEL: pl.Series(np.zeros(batch.count, np.int8))}
        if series and batch.is_text(series):
            codes, labels = batch.coded(series)
            keys[_LABEL] = labels[codes]
            if len(self.survey.names) <= MOST_COMPARED:
                self.survey.names.update(labels.drop_nulls())
        elif series:
            keys[_LABEL] = pl.Series(batch.numbers(series))
        columns = [key.set(lacking, None).alias(name) for name, key in keys.items()]
        return batch.frame.with_columns(*columns, pl.Series(ROW, batch.rows))

    def _numbered(self, frames: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        """Numbers the series, and surveys their times. Each frame is led by the last row before it."""
        survey, last = self.survey, None
        for part in (part for frame in frames for part in frame.iter_slices(1 << 17)):
            frame = part if last is None else pl.concat([last, part])
            label, time = pl.col(_LABEL), pl.col(_TIME)
            numbers = (label != label.shift()).fill_null(False).cum_sum() + max(survey.n_series - 1, 0)
            series = pl.when(time.is_not_null()).then(numbers).cast(pl.Float64)
            frame = frame.with_columns(series.alias(SERIES))
            if (timed := frame.drop_nulls(_TIME)).height:
                assert self._like
                gaps = Gaps.of(self._times(self._like.holding(timed), self._timeline.step), timed[SERIES])
                survey.gaps = survey.gaps + gaps if survey.gaps else gaps
                survey.n_series = int(timed[SERIES][-1]) + 1
                survey.repeats |= ((timed[SERIES].diff() == 0) & (timed[_TIME].diff() == 0)).any()
            last, self.count = part.tail(1), self.count + part.height
            yield frame.tail(part.height).drop(_LABEL, _TIME)

    def _times(self, batch: Batch, step: Step | None) -> pl.Series:
        """A step of fixed length goes by UTC, whatever clocks a table is written in."""
        time = self._timeline.time
        if step and step.unit == "instant":
            return (batch.frame[time].fill_nan(None) * DAY_MS).round().cast(pl.Int64).cast(pl.Datetime("ms"))
        return times_of(batch, time)

    def batches(self, size: int, step: Step | None) -> Iterator[Batch]:
        first_row, pieces = 0, ((frame, pl.DataFrame()) for frame in self._frames)
        for frame, _ in in_batches(pieces, size):
            assert self._like
            batch, time = replace(self._like.holding(frame), first_row=first_row), self._timeline.time
            periods = frame[time]
            if step:
                periods = self._times(batch, step).to_frame().select(step.period(pl.first())).to_series()
            periods = periods.cast(pl.Float64).set(frame[SERIES].is_null(), None)
            yield batch.holding(frame.with_columns(periods.alias(PERIOD)).rechunk())
            first_row += frame.height
