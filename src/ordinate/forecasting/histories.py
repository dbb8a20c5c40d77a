"""The latest periods of each series, and what is known of those to come."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from ordinate.design.rows.row_filter import RowFilter
from ordinate.errors import DataError
from ordinate.kernels.pair import Floats, Ints
from ordinate.scan.backends import scanned
from ordinate.scan.scanner import Scanner
from ordinate.tables.batch import MISSING, Batch
from ordinate.tables.columns.clocks import offsets_name
from ordinate.tables.columns.column_type import label_of
from ordinate.tables.table import Table
from ordinate.tables.time.step import Step
from ordinate.tables.time.times import DAY_MS, times_of
from ordinate.text import as_typed, listed, quoted

# No table has these names, since a header's are stripped.
_LABEL, _PERIOD, _KNOWN, _GIVEN = " label", " period", " known", " given "
_SPARE_CELLS = 1 << 19
_BETWEEN = "\x1f"  # the labels of a series that several columns name


@dataclass(frozen=True)
class TimeAxis:
    time: str
    series: tuple[str, ...]  # the columns that together name a series
    step: Step

    def periods(self, batch: Batch) -> pl.Series:
        frame = times_of(batch, self.time).to_frame("time")
        return frame.select(self.step.period(pl.col("time"))).to_series()


@dataclass(frozen=True, eq=False)
class Histories:
    """Arrays have a row for each series, and are lined up at each one's last known response."""

    axis: TimeAxis
    response: str
    labels: tuple[str, ...]
    ends: Ints  # the period of each series' last known response; failing that, the latest of any series
    depth: int
    repeated: str | None  # a time that one series has twice, in words. Only one such row is held
    _batch: Batch  # the rows that were read, and then one that is blank
    _places: Ints  # in the batch, of `depth` periods and then the steps; -1 is the blank row
    _anchors: Ints  # in the batch, the row of each series that is nearest its end
    _anchor_periods: Ints

    @cached_property
    def values(self) -> Floats:
        """The response in the `depth` latest periods. NaN is a gap, or a time before the series began."""
        return self.numbers(self.response)[:, : self.depth]

    @property
    def steps(self) -> int:
        return int(self._places.shape[1]) - self.depth

    def numbers(self, column: str) -> Floats:
        """A column in the `depth` latest periods, and then in the steps to come."""
        return self._batch.numbers(column)[self._places]

    def levels(self, column: str) -> tuple[Ints, tuple[str, ...]]:
        codes, labels = self._batch.levels(column)
        return codes[self._places], labels

    def missing(self, column: str) -> np.ndarray:
        return self._batch.missing(column)[self._places]

    def rows(self, offsets: Sequence[int] | Ints) -> Batch:
        """Series by series, the rows so many periods after its end. Time and series are always filled."""
        shifts = np.asarray(offsets, np.int64)
        places = self._places[:, shifts + self.depth - 1].ravel() % self._batch.count
        anchors, time = self._batch.frame[np.repeat(self._anchors, len(shifts))], self.axis.time
        times = self.times(shifts)
        if times.dtype.is_temporal():
            passed = times.dt.epoch("ms") - times_of(self._batch.holding(anchors), time).dt.epoch("ms")
            times = pl.Series(np.round(anchors[time].to_numpy() * DAY_MS + passed.to_numpy()) / DAY_MS)
        copied = (anchors[name] for name in (*self.axis.series, offsets_name(time)) if name in anchors)
        return self._batch.holding(self._batch.frame[places].with_columns(*copied, times.alias(time)))

    def times(self, offsets: Sequence[int] | Ints) -> pl.Series:
        """Those of `rows`, as Polars has them."""
        shifts = np.asarray(offsets, np.int64)
        anchors = times_of(self._batch.holding(self._batch.frame[self._anchors]), self.axis.time)
        steps = ((self.ends - self._anchor_periods)[:, None] + shifts).ravel()
        frame = pl.DataFrame({"time": anchors[np.arange(len(anchors)).repeat(len(shifts))], "steps": steps})
        return frame.select(self.axis.step.after(pl.col("time"), pl.col("steps"))).to_series()

    def given(self, column: str) -> pl.Series:
        """Each series' cell of a column that the table kept, as it came."""
        assert self._batch.kept is not None
        return self._batch.kept[column][self._anchors]

    def name(self, series: int) -> str:
        """Such as "shop 'a'". It is empty where no column names the series."""
        return _named(self.axis, self.labels[series])

    @property
    def plain_labels(self) -> list[str]:
        """As a user writes them, with a colon between the parts."""
        return [label.replace(_BETWEEN, ":") for label in self.labels]

    def only(self, series: int) -> Self:
        """One series' history."""
        return self.earlier(np.array([series]), np.zeros(1, np.int64), self.depth, 0)

    def latest(self, depth: int) -> Self:
        """With no more than this depth."""
        depth = min(depth, self.depth)
        return replace(self, depth=depth, _places=self._places[:, self.depth - depth :])

    def earlier(self, series: Ints, back: Ints, depth: int, steps: int) -> Self:
        """These series as they stood so many periods before their ends. What followed is in the steps."""
        columns = (self.depth - depth - back)[:, None] + np.arange(depth + steps)
        is_held = (columns >= 0) & (columns < self.depth)
        places = np.where(is_held, self._places[series[:, None], columns.clip(0, self.depth - 1)], -1)
        labels, ends = tuple(self.labels[each] for each in series), self.ends[series] - back
        moved = replace(self, labels=labels, ends=ends, depth=depth, _places=places)
        return replace(moved, _anchors=self._anchors[series], _anchor_periods=self._anchor_periods[series])


def read_histories(
    table: Table,
    axis: TimeAxis,
    response: str,
    depth: int,
    *,
    spare: int = 0,
    steps: int = 0,
    future: Table | None = None,
    until: int | None = None,
    where: RowFilter | None = None,
    threads: int | None = None,
) -> Histories:
    """One pass, which holds only each series' latest `depth` periods, in any order of the rows.

    Up to `spare` more are held where the series are few. The steps to come take their values from `future`,
    or else from the rows of `table` that follow a series' last response. None ends after the period `until`.
    """
    is_known = pl.col(response).is_finite().fill_null(False)
    is_known = is_known if until is None else is_known & (pl.col(_PERIOD) <= until)

    def placed(batch: Batch) -> tuple[Batch, pl.DataFrame]:
        _refuse_infinite(batch.take(where.truths(batch) == 1) if where else batch, [response])
        rows = _placed(axis, axis.series, batch, where).with_columns(is_known.alias(_KNOWN))
        return batch, rows if until is None else rows.filter(pl.col(_PERIOD) <= until + steps)

    sample, rows, depth = scanned(table, lambda each: _latest(each, placed, depth, spare), threads)
    series = rows.group_by(_LABEL).agg(end=pl.col(_PERIOD).filter(_KNOWN).max()).sort(_LABEL)
    if series["end"].count() == 0:
        needed = listed(map(quoted, (*axis.series, axis.time, response)))
        raise DataError(f"{table.name} has no row with {'all of' if axis.series else 'both'} {needed}.")
    by_value = pl.col(_LABEL).cast(pl.Float64, strict=False)
    series = series.with_columns(pl.col("end").fill_null(strategy="max")).sort(by_value, _LABEL)
    twins = rows.filter(pl.struct(_LABEL, _PERIOD).is_duplicated())
    repeated = _repeat(axis, sample, twins) if twins.height else None
    if repeated:  # the row that stands for a period does not depend on their order
        rows = rows.sort(~pl.col(_KNOWN), rows.select(sample.frame.columns).hash_rows())
        rows = rows.unique([_LABEL, _PERIOD], keep="first", maintain_order=True)
    if future is not None:
        coming = scanned(future, lambda each: _coming(each, axis, series, steps), threads)
        rows = _with_future(rows, coming)
    found = rows.select(_LABEL, _PERIOD).join(series.with_row_index(), on=_LABEL, maintain_order="left")
    owners, columns = found["index"].to_numpy(), (found[_PERIOD] - found["end"]).to_numpy() + depth - 1
    held = np.flatnonzero((columns >= 0) & (columns < depth + steps))
    places = np.full((series.height, depth + steps), -1)
    places[owners[held], columns[held]] = held
    rows = pl.concat([rows, rows.clear(1)])
    kept = rows.select(pl.col(_GIVEN + name).alias(name) for name in table.kept)
    batch = replace(sample.holding(rows.select(sample.frame.columns)), kept=kept)
    nearest = np.lexsort((np.abs(columns - depth + 1), rows[axis.time].is_null().to_numpy()[:-1], owners))
    anchors = nearest[np.unique(owners[nearest], return_index=True)[1]]
    labels, ends = tuple(series[_LABEL]), series["end"].to_numpy()
    periods = found[_PERIOD].to_numpy()[anchors]
    return Histories(axis, response, labels, ends, depth, repeated, batch, places, anchors, periods)


def _refuse_infinite(batch: Batch, columns: Sequence[str]) -> None:
    for column in columns:
        if (infinite := np.isinf(batch.numbers(column))).any():
            cell = f"{batch.place(int(infinite.argmax()))}: {quoted(column)}"
            raise DataError(f"{cell} is infinite. Mend it, or pass --na inf if it means missing.")


def _placed(
    axis: TimeAxis, series: Sequence[str], batch: Batch, where: RowFilter | None = None
) -> pl.DataFrame:
    """The rows that have a time and a series, with their label and period."""
    is_placed = ~np.any([batch.missing(column) for column in (axis.time, *series)], axis=0)
    is_placed = is_placed & (where.truths(batch) == 1) if where else is_placed
    usable, frame = batch.take(is_placed), batch.frame
    if batch.kept is not None:
        frame = frame.hstack(batch.kept.rename(lambda name: _GIVEN + name))
    parts = [
        pl.lit(pl.Series(labels, dtype=pl.String)[codes]) for codes, labels in map(usable.levels, series)
    ]
    label = pl.concat_str(parts, separator=_BETWEEN) if parts else pl.lit(MISSING)
    periods = axis.periods(usable).alias(_PERIOD)
    return frame.filter(is_placed).with_columns(periods).with_columns(label.alias(_LABEL))


def _latest(
    scanner: Scanner, placed: Callable[[Batch], tuple[Batch, pl.DataFrame]], depth: int, spare: int
) -> tuple[Batch, pl.DataFrame, int]:
    """A batch to copy, the rows, and their depth. Ends only move on, so old rows can go at any time."""

    def pruned(parts: list[pl.DataFrame]) -> tuple[pl.DataFrame, int]:
        rows = pl.concat(parts, how="vertical_relaxed")
        most = max(depth, min(depth + spare, _SPARE_CELLS // max(rows[_LABEL].n_unique(), 1)))
        age = pl.col(_PERIOD).filter(_KNOWN).max().over(_LABEL) - pl.col(_PERIOD)
        rows = rows.filter(age.fill_null(0) < most)
        return rows, max(depth, min(most, 1 + (rows.select(age.max()).item() or 0)))

    sample, parts, limit = None, list[pl.DataFrame](), _SPARE_CELLS
    for sample, part in scanner.each(placed):  # noqa: B007
        parts.append(part)
        if sum(map(len, parts)) > limit:
            parts = [pruned(parts)[0]]
            limit = max(limit, 2 * len(parts[0]))
    if sample is None:
        raise DataError(f"{scanner.table.name} has no rows, so there is nothing to continue.")
    return sample, *pruned(parts)


def _coming(scanner: Scanner, axis: TimeAxis, series: pl.DataFrame, steps: int) -> pl.DataFrame:
    """The rows for each series' next steps. A table that names no series serves them all."""
    assert isinstance(scanner.table, Table)
    named = axis.series if scanner.table.column_types.keys() >= set(axis.series) else ()
    wanted = series.select(_LABEL, pl.int_ranges(pl.col("end") + 1, pl.col("end") + 1 + steps).alias(_PERIOD))
    wanted, keys = wanted.explode(_PERIOD), [_LABEL, _PERIOD] if named else [_PERIOD]
    parts = [wanted.clear()]
    for batch, part in scanner.each(lambda batch: (batch, _placed(axis, named, batch))):
        _refuse_infinite(batch, [name for name, own in batch.column_types.items() if own.kind == "number"])
        parts.append(wanted.join(part if named else part.drop(_LABEL), on=keys))
        sample = batch
    rows = pl.concat(parts, how="diagonal_relaxed").unique()
    if (twins := rows.filter(pl.struct(_LABEL, _PERIOD).is_duplicated())).height:
        raise DataError(
            f"In {as_typed('--future', 'future')}, {_repeat(axis, sample, twins)}. "
            "Give one row for each, or use predict for rows that share a time."
        )
    return rows


def _with_future(rows: pl.DataFrame, coming: pl.DataFrame) -> pl.DataFrame:
    """Cell by cell, the future's values take the place of the history's."""
    keys = [_LABEL, _PERIOD]
    shared = [name for name in coming.columns if name not in keys]
    joined = rows.join(coming, on=keys, how="full", coalesce=True, suffix=_GIVEN, maintain_order="left_right")
    cells = (
        pl.col(name + _GIVEN).fill_nan(None) if coming[name].dtype.is_float() else pl.col(name + _GIVEN)
        for name in shared
    )
    merged = (pl.coalesce(cell, name).alias(name) for cell, name in zip(cells, shared))
    return joined.with_columns(merged).select(rows.columns)


def _named(axis: TimeAxis, label: str) -> str:
    return ", ".join(f"{column} {quoted(part)}" for column, part in zip(axis.series, label.split(_BETWEEN)))


def _repeat(axis: TimeAxis, batch: Batch, twins: pl.DataFrame) -> str:
    label, time = twins.sort(_LABEL, _PERIOD).select(_LABEL, axis.time).row(0)
    where = f" for {_named(axis, label)}" if axis.series else ""
    return f"{axis.time} {label_of(time, batch.column_types[axis.time].kind)} has several rows{where}"
