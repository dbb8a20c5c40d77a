"""The ways to hold rows out. Each gives a partition of the rows, after a pass if it needs one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import partial

import numpy as np

from ordinate import limits
from ordinate.design.quantiles import Quantiles
from ordinate.design.rows.sample import Partition, Sample
from ordinate.errors import DataError, LimitError, OptionError
from ordinate.scan.partitions import ByLevel, ByValue, Shuffled, level_counts, whole_groups
from ordinate.scan.plans import Plan
from ordinate.tables.batch import MISSING, Batch
from ordinate.tables.columns.column_type import Need
from ordinate.text import as_typed, counted, quoted


def shares_of(split: str | Sequence[float]) -> tuple[float, float, float]:
    """Train, validation and test. Two numbers are train and test."""
    try:
        parts = [float(part) for part in (split.split("/") if isinstance(split, str) else split)]
    except (TypeError, ValueError):
        parts = []
    parts = [parts[0], 0.0, parts[1]] if len(parts) == 2 else parts
    total = sum(parts)
    adds_up = math.isclose(total, 100) or math.isclose(total, 1)
    if len(parts) != 3 or not adds_up or min(parts) < 0 or not 0 < parts[0] < total:
        raise OptionError(
            f"{as_typed('--split', 'split')} is {split!r}. Give train/validation/test or train/test shares "
            "that add up to 100, such as 60/20/20."
        )
    return parts[0] / total, parts[1] / total, parts[2] / total


@dataclass(frozen=True)
class Splitter:
    """Divides rows at random, by whole groups, or in time order."""

    groups: str | None = None
    time: str | None = None

    def needs(self) -> dict[str, Need]:
        if self.groups:
            return {self.groups: "label"}
        return {self.time: "numeric"} if self.time else {}

    def manner(self) -> str:
        if self.groups:
            return f"keeping each {self.groups} whole"
        return f"in order of {self.time}" if self.time else "at random"

    def partition(self, shares: Sequence[float], seed: int, sample: Sample) -> Plan[Partition]:
        """Part k gets about `shares[k]` of the rows.

        Groups take a pass to count their rows, and times one to find the quantiles at which to cut.
        At random, each short run of rows is a shuffle of the parts in their shares, which takes no pass.
        """
        if self.groups:
            counts = (yield partial(level_counts, self.groups, sample)) or {}
            _refuse_gaps(self.groups, counts.get(MISSING, 0))
            if len(counts) < (parts := np.count_nonzero(shares)):
                groups = counted(len(counts), "group")
                raise DataError(f"{quoted(self.groups)} has {groups}, too few for {parts} parts.")
            return ByLevel(self.groups, whole_groups(counts, shares, seed))
        if self.time:
            times, gaps = (yield partial(_times, self.time, sample)) or (Quantiles.of(np.zeros(1)), 0)
            _refuse_gaps(self.time, gaps)
            last_ranks = np.maximum(np.rint(np.cumsum(shares)[:-1] * times.n) - 1, 0)
            return ByValue(self.time, times.ranked(last_ranks))
        fractions = [Fraction(share).limit_denominator(limits.REFITS) for share in shares]
        size = min(math.lcm(*(fraction.denominator for fraction in fractions)), limits.REFITS)
        run = np.searchsorted(np.cumsum(shares) * size, np.arange(size) + 0.5)
        return Shuffled(tuple(run.tolist()), seed, sample.duplicates)


def folds_from(column: str, sample: Sample) -> Plan[tuple[Partition, list[str]]]:
    counts = (yield partial(level_counts, column, sample)) or {}
    _refuse_gaps(column, counts.get(MISSING, 0))
    if len(counts) < 2:
        raise DataError(f"The fold column {quoted(column)} needs at least two different values.")
    check_folds(len(counts))
    labels = sorted(counts, key=lambda label: (len(label), label))
    return ByLevel(column, {label: fold for fold, label in enumerate(labels)}), labels


def check_folds(count: int) -> None:
    if count > limits.REFITS:
        raise LimitError(
            f"{count:,} folds each need a fit of their own; the limit is {limits.REFITS:,}. Use --folds 10."
        )


def _refuse_gaps(column: str, count: int) -> None:
    if count:
        raise DataError(
            f"{quoted(column)} is missing in {count:,} rows, so they belong to no part. "
            "Fill it in, or remove those rows."
        )


def _times(column: str, sample: Sample, batch: Batch) -> tuple[Quantiles, int]:
    values = sample.chosen(batch)[0].numbers(column)
    return Quantiles.of(values[np.isfinite(values)]), int((~np.isfinite(values)).sum())
