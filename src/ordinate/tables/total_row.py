"""Notices a last row that is the total of the others."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ordinate.errors import DataError
from ordinate.text import listed, quoted


def _sum_without_nans(column: pl.Series) -> float:
    total = float(column.sum())
    return float(column.drop_nans().sum()) if np.isnan(total) else total


@dataclass(frozen=True)
class Totals:
    """Column sums of a run of rows, with its last row. Runs add, in order."""

    columns: tuple[str, ...]
    rows: int
    sums: NDArray[np.float64]
    last: NDArray[np.float64]
    largest: NDArray[np.float64]  # of the rows before the last

    @classmethod
    def of(cls, frame: pl.DataFrame) -> Self:
        numbers = [column for column in frame if column.dtype == pl.Float64]
        sums = [_sum_without_nans(column) for column in numbers]
        last = np.array([column[-1] for column in numbers], dtype=np.float64)
        earlier = [column.head(-1) for column in numbers]
        ends = np.array([[column.min(), column.max()] for column in earlier], dtype=np.float64).reshape(-1, 2)
        largest = np.fmax.reduce(np.abs(ends), axis=1, initial=0.0)
        names = tuple(column.name for column in numbers)
        return cls(names, frame.height, np.array(sums), last, largest)

    def __add__(self, later: Self) -> "Totals":
        largest = np.fmax(np.fmax(self.largest, np.abs(self.last)), later.largest)
        with np.errstate(all="ignore"):
            return Totals(self.columns, self.rows + later.rows, self.sums + later.sums, later.last, largest)

    def check(self, source: str) -> None:
        with np.errstate(all="ignore"):
            size = np.abs(self.last)
            gap = np.abs(self.sums - 2 * self.last) / size
            exact = gap <= 1e-6
            # In a short table, or among a few small counts, a row can equal the sum by chance.
            hits = (gap <= 1e-3) & (size > 4 * self.largest)  # a total is often rounded
            if self.rows >= 5 and (exact | np.isnan(size)).all():
                hits |= exact & (size > 1.5 * self.largest)
        if hits.any():
            names = listed(quoted(name) for name, hit in zip(self.columns, hits) if hit)
            raise DataError(
                f"{source}, data row {self.rows}: this last row is the total of the others in {names}. "
                "Leave it out with --last-row drop, or pass --last-row keep if it is real."
            )
