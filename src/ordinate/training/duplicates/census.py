"""Counts how often each distinct row comes, in bounded memory."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from ordinate.design.rows.duplicates import Identity
from ordinate.design.rows.sample import SampleRows
from ordinate.kernels.hashes import Words
from ordinate.tables.arrays import ArrayBatch, on_host

MOST_ROWS = 1 << 15


@dataclass(frozen=True, eq=False)
class Census:
    """A bottom-k sketch: the distinct rows whose predictors have the lowest hashes, each with its count.

    So a row is drawn with all its copies, wherever they lie, and with the rows that share its predictors.
    """

    frame: pl.DataFrame  # key, cell, response, count and first row; a key may come several times
    bar: tuple[int, float] | None = None  # a cell and a response, beyond which no row can be among them

    @classmethod
    def of(cls, identity: Identity, rows: SampleRows) -> Self:
        batch = rows.batch
        cells, keys = identity.hashes(batch)
        if isinstance(batch, ArrayBatch):
            response = on_host(batch.responses)[:, 0].astype(np.float64)
        elif batch.is_text(column := identity.responses[0]):
            response = np.zeros(batch.count)
        else:
            response = batch.numbers(column)
        bar = _last_cell(cells)
        kept = slice(None) if bar is None else np.flatnonzero(cells <= np.uint64(bar))
        counts = np.ones(batch.count) if rows.repeats is None else rows.repeats
        columns = {"key": keys, "cell": cells, "response": response, "count": counts, "first": batch.rows}
        return cls(pl.DataFrame({name: values[kept] for name, values in columns.items()}))

    def __add__(self, later: Self) -> Self:
        """Merging is slow, so it waits until cutting off the higher cells leaves too many rows."""
        total = type(self)(pl.concat([self.frame, _up_to(self.bar, later.frame)]), self.bar)
        if len(total.frame) > 3 * MOST_ROWS and (cell := _last_cell(total.frame["cell"].to_numpy())):
            total = type(self)(_up_to((cell, np.inf), total.frame), (cell, np.inf))
        return total.merged() if len(total.frame) > 3 * MOST_ROWS else total

    def merged(self) -> Self:
        """With each key once, in order of the cells, and within a cell of the responses."""
        sums = pl.col("cell", "response").first(), pl.col("count").sum(), pl.col("first").min()
        frame = self.frame.group_by("key").agg(*sums).sort("cell", "response", "key").head(MOST_ROWS)
        return type(self)(
            frame, frame.select("cell", "response").row(-1) if len(frame) == MOST_ROWS else None
        )

    @property
    def has_repeats(self) -> bool:
        """A quick look, which saves most tables the merging."""
        keys = np.sort(self.frame["key"].to_numpy())
        return bool((keys[1:] == keys[:-1]).any() or (self.frame["count"] > 1).any())


def _last_cell(cells: Words) -> int | None:
    """The highest that can have a row in the census, if there are enough to tell."""
    if len(cells) <= MOST_ROWS:
        return None
    ordered = np.sort(cells)
    ends = np.flatnonzero(ordered[1:] != ordered[:-1])
    return int(ordered[ends[MOST_ROWS - 1]]) if len(ends) >= MOST_ROWS else None


def _up_to(bar: tuple[int, float] | None, frame: pl.DataFrame) -> pl.DataFrame:
    if bar is None:
        return frame
    cell, cells, responses = np.uint64(bar[0]), frame["cell"].to_numpy(), frame["response"].to_numpy()
    return frame.filter((cells < cell) | ((cells == cell) & (responses <= bar[1])))
