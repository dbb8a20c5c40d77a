"""Notices a last row that is the total of the others."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ordinate.errors import DataError
from ordinate.tables.batch import Batch
from ordinate.text import listed, quoted


def _sum_and_largest(batch: Batch, column: str) -> tuple[float, float]:
    """Without the gaps. The largest size leaves out the last row, which seldom calls for another look."""
    values, (least, greatest) = batch.numbers(column), batch.extremes(column)
    if abs(values[-1]) < (largest := max(-least, greatest)):  # never so where there is a gap
        return values.sum(), largest
    return np.nansum(values), np.fmax.reduce(np.abs(values[:-1]), initial=0.0)


@dataclass(frozen=True)
class Totals:
    """Column sums of a run of rows, with its last row. Runs add, in order."""

    columns: tuple[str, ...]
    rows: int
    sums: NDArray[np.float64]
    last: NDArray[np.float64]
    largest: NDArray[np.float64]  # of the rows before the last

    @classmethod
    def of(cls, batch: Batch) -> Self:
        names = tuple(name for name, dtype in batch.frame.schema.items() if isinstance(dtype, pl.Float64))
        with np.errstate(all="ignore"):
            sums, largest = np.array([_sum_and_largest(batch, name) for name in names]).reshape(-1, 2).T
        return cls(names, batch.count, sums, np.array([batch.numbers(name)[-1] for name in names]), largest)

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
