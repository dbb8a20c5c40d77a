"""Counts values such as -999 that may stand for a missing number, at the ends of each column's range."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ordinate.tables.batch import Batch

_RUNS = [digit * length for digit in "6789" for length in range(2, 11)]
_NINES = ["9" * length + end for length in range(1, 10) for end in ("0", "6", "7", "8")]
_FRACTIONS = ["9" * length + end for length in range(3, 8) for end in (".9", ".99", ".999")]
_EITHER_SIGN = [float(text) for text in (*_RUNS, *_NINES, *_FRACTIONS) if text not in ("90", "96", "66")]
_NEGATIVE = [-9.0, -9.99, -99.9, -99.99, -999.25, -1111.0]
_INTEGER_LIMITS = [-32767.0, -32768.0, 32767.0, 65535.0, 2.0**31 - 1, -(2.0**31)]
_CODES = frozenset([*_EITHER_SIGN, *(-code for code in _EITHER_SIGN), *_NEGATIVE, *_INTEGER_LIMITS])


@dataclass(frozen=True)
class MissingCodes:
    """Of one column: how often each such value stands at an end, and the range of the other values."""

    counts: dict[float, int]
    low: float
    high: float

    @staticmethod
    def of(batch: Batch, column: str, low: float, high: float) -> MissingCodes:
        """The values are looked at only if one of their ends is a code."""
        if low not in _CODES and high not in _CODES:
            return MissingCodes({}, low, high)
        values = batch.numbers(column)
        counts: dict[float, int] = {}
        while codes := _CODES.intersection((low, high)):
            for code in codes:
                others = values[values != code]
                counts[float(code)], values = len(values) - len(others), others
            low, high = np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=-np.inf)
        return MissingCodes(counts, float(low), float(high))

    def __add__(self, other: MissingCodes) -> MissingCodes:
        counts = dict(Counter(self.counts) + Counter(other.counts)) if other.counts else self.counts
        low, high = np.fmin(self.low, other.low), np.fmax(self.high, other.high)
        return MissingCodes(counts, float(low), float(high))

    def far_off(self) -> Iterator[tuple[float, int]]:
        """Each repeated value far from all the others, with its count. A top code lies next to them."""
        for code, count in sorted(self.counts.items()):
            gap = max(self.low - code, code - self.high)
            is_far = gap > max(self.high - self.low, abs(code) / 2)
            is_only_negative = code <= -99 and self.low >= 0
            if count > 1 and self.low < self.high and (is_far or is_only_negative):
                yield code, count
