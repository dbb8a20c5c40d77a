"""A first pass over the times: whether they form series, and which of those a fit has room for."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from ordinate.design.rows.row_filter import RowFilter
from ordinate.errors import DataError
from ordinate.kernels.pair import Floats
from ordinate.scan.scanner import Scanner
from ordinate.tables.batch import Batch
from ordinate.tables.time.times import times_of
from ordinate.text import quoted

_MOST_CELLS = 600_000  # of the response, unless that would cut each series shorter than `_LEAST_DEPTH`
_MOST_SERIES, _LEAST_DEPTH, _MOST_DEPTH = 1_500, 800, 20_000
_USUAL_COLUMNS = 12  # a wider table has room for fewer rows


@dataclass(frozen=True)
class Columns:
    response: str
    time: str
    series: tuple[str, ...]
    where: RowFilter | None

    def lots(self, batch: Batch) -> Floats:
        """For each row a number from 0 to 1, which its series alone decides. NaN if it has no place."""
        hashes = np.zeros(batch.count, np.uint64)
        for seed, (codes, labels) in enumerate(map(batch.levels, self.series)):
            hashes += pl.Series(labels, dtype=pl.String).hash(seed).to_numpy()[codes]
        is_placed = ~np.any([batch.missing(column) for column in (self.time, *self.series)], axis=0)
        return np.where(is_placed, hashes / 2.0**64, np.nan)

    def chosen(self, batch: Batch) -> Batch:
        return batch.take(self.where.truths(batch) == 1) if self.where else batch


@dataclass(frozen=True, eq=False)
class Survey:
    times: pl.DataFrame  # the `lot` and the latest `time`s of the series that have the least lots
    room: float  # as a share of the usual
    n_rows: int = 0
    n_usable: int = 0
    n_filtered: int = 0
    is_sample: bool = False

    @classmethod
    def of(cls, scanner: Scanner, columns: Columns) -> Self:
        def job(whole: Batch) -> Survey:
            batch = columns.chosen(whole)
            lots, values = columns.lots(batch), batch.numbers(columns.response)
            for column in (columns.time, columns.response):
                if (is_infinite := np.isinf(batch.numbers(column))).any():
                    where = batch.place(int(is_infinite.argmax()))
                    raise DataError(f"{where}: {quoted(column)} is infinite. Correct it, or leave it empty.")
            times = pl.DataFrame({"lot": lots, "time": times_of(batch, columns.time)})
            times = times.filter(~np.isnan(lots + values))
            room = min(1.0, _USUAL_COLUMNS / batch.frame.width)
            return cls(times, room, batch.count, len(times), whole.count - batch.count)

        if (found := scanner.total(job)) is None or not found.n_usable:
            needed = f"both {quoted(columns.time)} and {quoted(columns.response)}"
            raise DataError(f"{scanner.table.name} has no row with {needed}, so there is nothing to fit.")
        return found.pruned()  # type: ignore[no-any-return]

    def __add__(self, other: Self) -> Self:
        counts = (
            self.n_rows + other.n_rows,
            self.n_usable + other.n_usable,
            self.n_filtered + other.n_filtered,
        )
        times = pl.concat([self.times, other.times], how="vertical_relaxed")
        total = type(self)(times, self.room, *counts, self.is_sample)
        return total.pruned() if len(times) > 2 * _MOST_SERIES * _LEAST_DEPTH else total

    def pruned(self) -> Self:
        """More rows can only lower both bars, so their order does not matter."""
        lots, most = self.times["lot"].unique().sort(), max(1, int(_MOST_SERIES * self.room))
        times = self.times.filter(pl.col("lot") <= lots.head(most).max())
        place = pl.col("time").rank("ordinal", descending=True).over("lot")
        times = times.filter(place <= self.depth_for(min(len(lots), most)))
        counts = self.n_rows, self.n_usable, self.n_filtered
        return type(self)(times, self.room, *counts, self.is_sample or len(lots) > most)

    def depth_for(self, n_series: float) -> int:
        return int(np.clip(_MOST_CELLS * self.room // n_series, _LEAST_DEPTH, _MOST_DEPTH))

    @property
    def greatest_lot(self) -> float:
        return float(self.times["lot"].to_numpy().max()) if self.is_sample else 1.0
