"""Puts results that come in time order back in the order of the table's rows."""

import threading
from collections import defaultdict

import numpy as np

from ordinate.errors import LimitError
from ordinate.kernels.pair import Floats, Ints
from ordinate.tables.spool import Spool

_IN_MEMORY = 1 << 25


class ResultsByRow:
    """A bucket sort on the rows' numbers. With `spills`, the buckets wait in a temporary file."""

    def __init__(self, width: int, bucket_rows: int, *, spills: bool) -> None:
        self._width, self._bucket_rows = width, bucket_rows
        self._spool, self._lock = Spool(_IN_MEMORY) if spills else None, threading.Lock()
        self._buckets = defaultdict[int, list[int]](list)
        self._records: list[tuple[Ints, Floats]] = []

    def add(self, rows: Ints, values: Floats) -> None:
        """`values` has a column for each row."""
        if (rows[1:] < rows[:-1]).any():
            order = np.argsort(rows)
            rows, values = rows[order], values.take(order, axis=1)
        buckets = rows // self._bucket_rows
        bounds = [0, *(np.flatnonzero(np.diff(buckets)) + 1), len(rows)]
        for own in map(slice, bounds, bounds[1:]):
            self._buckets[int(buckets[own.start])].append(self._stored(rows[own], values[:, own]))

    def _stored(self, rows: Ints, values: Floats) -> int:
        if self._spool is None:
            self._records.append((rows, values))
            return len(self._records) - 1
        try:
            return self._spool.append(np.vstack([rows, values]).tobytes())
        except OSError as error:
            raise LimitError(
                f"The results do not fit in the temporary folder: {error.strerror}. "
                "Set TMPDIR to one with more room."
            ) from error

    def _record(self, number: int) -> tuple[Ints, Floats]:
        if self._spool is None:
            return self._records[number]
        with self._lock:
            record = np.frombuffer(self._spool[number]).reshape(self._width + 1, -1)
        return record[0].astype(np.int64), record[1:]

    def take(self, first: int, count: int) -> Floats:
        """Of these rows, with NaN for those that have no result."""
        found = np.full((self._width, count), np.nan)
        for bucket in range(first // self._bucket_rows, (first + count - 1) // self._bucket_rows + 1):
            for rows, values in map(self._record, self._buckets.get(bucket, ())):
                own = slice(*np.searchsorted(rows, [first, first + count]))
                places = rows[own] - first
                is_run = len(places) and places[-1] - places[0] + 1 == len(places)
                found[:, slice(places[0], places[-1] + 1) if is_run else places] = values[:, own]
        return found
