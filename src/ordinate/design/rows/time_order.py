"""Puts a table's rows in time order, and computes the columns that `lag` and `diff` stand for."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from ordinate.design.design import Design, first_needs
from ordinate.design.rows.label_columns import evaluator_for
from ordinate.design.text_checks import twin_notes
from ordinate.errors import DataError
from ordinate.formula.lags import Lagged
from ordinate.formula.terms import Factor, Formula
from ordinate.tables.batch import ROW, Batch
from ordinate.tables.columns.clocks import offsets_name
from ordinate.tables.columns.column_type import ColumnType, Need, label_of
from ordinate.tables.table import Table
from ordinate.tables.time.sorted_rows import SortedRows
from ordinate.tables.time.sorting import FrameSpool, sorted_frames
from ordinate.tables.time.timeline import PERIOD, SERIES, Timeline
from ordinate.text import as_typed, quoted


class TimeOrder:
    """A table's `order`. Without `is_sorted`, the rows are served as they came, with their lags."""

    def __init__(
        self, timeline: Timeline, lags: Mapping[str, Lagged], trained: Design | None, is_sorted: bool = True
    ) -> None:
        self.timeline, self.lags = replace(timeline, lags=tuple(lags)), lags
        self._trained, self._is_sorted = trained, is_sorted
        self._step = timeline.step  # if it is known from training
        self._read_as: object = None
        self.notes: list[str] = []

    def types(self, read: Mapping[str, ColumnType]) -> dict[str, ColumnType]:
        types = dict(read)
        for name, lag in self.lags.items():
            types[name] = types[lag.copies] if lag.copies else ColumnType("number")
        return types

    def prepare(self, table: Table) -> None:
        if self._read_as == table.column_types:
            return
        self._rows = SortedRows(table, replace(self.timeline, step=self._step))
        survey = self._rows.survey
        self.notes = twin_notes(self.timeline.series or "", [*survey.names])
        step = survey.gaps.step() if survey.gaps else None
        if self.lags and survey.gaps:
            trained = self._step
            if trained and survey.gaps.divisors.get(trained.unit, 0.5) % trained.size:
                raise DataError(
                    f"{table.name}, column {quoted(self.timeline.time)}: the model's lags go in steps of "
                    f"{trained}, but these times do not. Give rows that are whole steps apart."
                )
            if not (step := trained or step) and not survey.repeats:
                raise DataError(
                    f"{table.name}, column {quoted(self.timeline.time)}: lags need dates or whole numbers, "
                    "and two times or more in some series. Give a column that numbers the periods."
                )
        self.timeline = replace(self.timeline, step=step, n_series=survey.n_series, repeats=survey.repeats)
        if not self._is_sorted:
            names = [each for name in self.lags for each in (name, offsets_name(name))]
            frames = (b.frame.select(ROW, *(c for c in names if c in b.frame)) for b in self._sorted(table))
            self._lag_columns = FrameSpool(sorted_frames(frames, [ROW]))
        self._read_as = dict(table.column_types)

    def batches(self, table: Table) -> Iterator[Batch]:
        self.prepare(table)
        if self._is_sorted:
            yield from self._sorted(table)
            return
        frames, rest = iter(self._lag_columns), None
        for batch in table.in_source_order():
            while rest is None or rest.height < batch.count:
                rest = next(frames) if rest is None else pl.concat([rest, next(frames)])
            own, rest = rest.head(batch.count).drop(ROW), rest.slice(batch.count)
            frame = batch.frame.hstack(own.rechunk())
            yield replace(batch, frame=frame, column_types=self.types(batch.column_types))

    def _sorted(self, table: Table) -> Iterator[Batch]:
        """No time repeats, so all that a row looks back to is among the `reach` rows before it."""
        reach, earlier = max((lag.reach for lag in self.lags.values()), default=0), None
        for batch in self._rows.batches(table.source.chunk_rows or table.batch_rows, self.timeline.step):
            if self.lags:
                frame = batch.frame if earlier is None else pl.concat([earlier, batch.frame], rechunk=True)
                earlier = frame.tail(reach + 1)
                batch = replace(batch, column_types=self.types(batch.column_types))
                batch = batch.holding(self._with_lags(batch.holding(frame), reach).tail(batch.count))
            table.share_read = (batch.first_row + batch.count) / self._rows.count
            yield batch

    @np.errstate(all="ignore")
    def _with_lags(self, batch: Batch, reach: int) -> pl.DataFrame:
        gaps = np.where(np.diff(batch.numbers(SERIES)) == 0, np.diff(batch.numbers(PERIOD)), np.inf)
        if (gaps <= 0).any():
            raise self._repeat(batch, int((gaps <= 0).argmax()))
        places = np.append(0, np.minimum(gaps, reach + 1).cumsum())  # all the series, along one line
        for name, lag in self.lags.items():
            sources = pl.Series(np.searchsorted(places, places - lag.steps))
            sources = sources.set(pl.Series(places[sources.to_numpy()] != places - lag.steps), None)
            if lag.copies:
                pairs = (lag.copies, name), (offsets_name(lag.copies), offsets_name(name))
                columns = [
                    batch.frame[old].gather(sources).alias(new) for old, new in pairs if old in batch.frame
                ]
            else:
                values = self._values(batch, lag)
                before = values.gather(sources)
                columns = [(values - before if lag.is_difference else before).fill_nan(np.inf).alias(name)]
            batch = batch.holding(batch.frame.with_columns(columns))
        return batch.frame

    def _values(self, batch: Batch, lag: Lagged) -> pl.Series:
        """Null where a cell is missing. A fault such as log(-1) is no gap, and stays NaN."""
        lacking = np.logical_or.reduce([batch.missing(column) for column in _inner_needs(lag)])
        values = np.zeros(batch.count)
        values[~lacking] = evaluator_for(batch.take(~lacking), self._trained).numbers(lag.inner)
        return pl.Series(values).set(pl.Series(lacking), None)

    def _repeat(self, batch: Batch, row: int) -> DataError:
        time, series = self.timeline.time, self.timeline.series
        value = label_of(float(batch.numbers(time)[row]), batch.column_types[time].kind)
        option, within = as_typed("--series", "series="), ""
        advice = f"If the table holds several series, name their column with {option}. Otherwise"
        if series:
            codes, labels = batch.levels(series)
            within = f" for {series} {quoted(labels[codes[row]])}"
            advice = f"If another column tells them apart, cross it in {option}, as a:b. Otherwise"
        return DataError(
            f"{batch.place(row + 1)}: {quoted(time)} is {value}{within}, as in {batch.place(row)}, "
            f"so a lag could mean either row. {advice} make one row of each time, or give a finer time, "
            "such as a column of year * 100 + month."
        )


def _inner_needs(lag: Lagged) -> dict[str, Need]:
    return first_needs(Formula("", (Factor.of(lag.inner),), ()), None)


def needs_behind(needs: Mapping[str, Need], lags: Mapping[str, Lagged]) -> dict[str, Need]:
    """With the columns that these lags are computed from, each as strictly as any use of it asks."""
    found, strength = dict(needs), {"label": 0, "any": 1}
    for name, lag in reversed([*lags.items()]):
        if name in found:
            for column, need in ({lag.copies: found[name]} if lag.copies else _inner_needs(lag)).items():
                found[column] = max(found.get(column, need), need, key=lambda n: strength.get(str(n), 2))
    return found
