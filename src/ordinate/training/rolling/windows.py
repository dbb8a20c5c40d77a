"""Cuts a stream of rows in time order into windows, holding no more than the windows need."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from ordinate.kernels.pair import Floats, Ints, Mask
from ordinate.kernels.windows import CARRIED
from ordinate.training.rolling.lengths import Span


@dataclass(frozen=True, eq=False)
class TimedRows:
    """Rows in order of series and time. The last axis of each array runs over them."""

    rows: Ints  # their places in the table
    series: Floats
    times: Floats
    counts: Floats  # how many observations each is. One that is incomplete is none, but keeps its place
    hi: Floats  # a row for each column, and then the response
    lo: Floats | None  # None for zeros
    weights: Floats | None
    limits: Floats | None  # two rows, from `Span.limits`
    clock: Floats | None  # for a half-life that is a span

    def __len__(self) -> int:
        return len(self.rows)

    def _arrays(self) -> list[Any]:
        return [getattr(self, field.name) for field in fields(self)]

    def since(self, first: int) -> Self:
        rest: Any = (None if array is None else array[..., first:] for array in self._arrays())
        return type(self)(*rest)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        def join(arrays: Sequence[Any]) -> Any:
            if (some := next((array for array in arrays if array is not None), None)) is None:
                return None
            zeros = (np.broadcast_to(0.0, (*some.shape[:-1], len(part))) for part in parts)
            return np.concatenate(
                [zero if array is None else array for array, zero in zip(arrays, zeros)], -1
            )

        return parts[0] if len(parts) == 1 else cls(*map(join, zip(*(part._arrays() for part in parts))))


@dataclass(frozen=True, eq=False)
class Windows:
    """Those of a run of rows. Starts and ends count only the complete rows, as the kernel's arrays do."""

    rows: Ints
    n: Floats
    is_full: Mask
    arguments: tuple[Floats, Floats | None, Floats | None, Floats | None, Ints, Ints]  # of `WindowFits.of`


class Cutter:
    """Rows of equal time are never parted: they share a window, and leave the later ones together."""

    def __init__(self, window: float | Span | None, half_life: float | Span | None) -> None:
        self._window, self._half_life = window, half_life
        self._passed = 0  # rows that are no longer held
        self._carried = np.nan, 0.0  # the series and the count of the last expanding window

    def windows(self, parts: Iterator[TimedRows]) -> Iterator[Windows]:
        held: list[TimedRows] = []
        done = count = fresh = 0  # of the held rows: those that have had their windows, all, and the new
        for part in parts:
            held.append(part)
            count, fresh = count + len(part), fresh + len(part)
            if 2 * fresh < count:  # so that no row is summed more than a few times
                continue
            rows, fresh = TimedRows.joined(held), 0
            is_last = (rows.series == rows.series[-1]) & (rows.times == rows.times[-1])
            first = 0
            if (ready := int(is_last.argmax())) > done:  # the next part may bring more of the last time
                windows, first = self._cut(rows, done, ready)
                yield windows
                done = ready - first
            held, count, self._passed = [rows.since(first)], count - first, self._passed + first
        if held:
            yield self._cut(TimedRows.joined(held), done, count)[0]

    def _cut(self, rows: TimedRows, done: int, ready: int) -> tuple[Windows, int]:
        """The windows of the rows from `done` up to `ready`, and the first row that later ones may need."""
        own, window = slice(done, ready), self._window
        new_series = np.append(True, rows.series[1:] != rows.series[:-1])
        series_starts = _runs(new_series)[0][own]
        time_starts, time_ends = _runs(new_series | np.append(True, rows.times[1:] != rows.times[:-1]))
        starts, ends, is_full = series_starts, time_ends[own], np.ones(ready - done, bool)
        if rows.limits is not None:
            # Complex numbers sort by their parts in turn. A local clock goes back an hour in autumn.
            times, edges = np.maximum.accumulate(rows.series + 1j * rows.limits, axis=1)
            starts = np.minimum(np.searchsorted(times, edges[own], "right"), time_starts[own])
        elif isinstance(window, float):
            earliest = ends - int(min(window, len(rows) + 1))
            starts, is_full = time_starts[np.maximum(earliest, starts)], earliest >= starts
        first, totals = ready if window is None else int(starts[-1]), np.append(0, np.cumsum(rows.counts))
        n, clock = totals[ends] - totals[starts], rows.clock  # whole numbers, so the difference is exact
        if isinstance(self._half_life, float):
            clock = (time_ends + self._passed).astype(np.float64)
        arrays: Any = rows.hi, rows.lo, rows.weights, clock
        if not (is_complete := rows.counts > 0).all():
            places = np.append(0, np.cumsum(is_complete))
            starts, ends = places[starts], places[ends]
            arrays = (None if array is None else np.compress(is_complete, array, -1) for array in arrays)
        if window is None:
            series, count = self._carried
            continues = (rows.series[own] == series) & (count > 0)
            starts, n = np.where(continues, CARRIED, starts), n + count * continues
            self._carried = rows.series[ready - 1], n[-1]
        hi, lo, weights, clock = (None if array is None else np.ascontiguousarray(array) for array in arrays)
        assert hi is not None
        return Windows(rows.rows[own], n, is_full, (hi, lo, weights, clock, starts, ends)), first


def _runs(is_first: Mask) -> tuple[Ints, Ints]:
    """For each row, where its run starts and ends."""
    bounds = np.append(np.flatnonzero(is_first), len(is_first))
    if len(bounds) > len(is_first):
        return bounds[:-1], bounds[1:]
    return np.repeat(bounds[:-1], np.diff(bounds)), np.repeat(bounds[1:], np.diff(bounds))
