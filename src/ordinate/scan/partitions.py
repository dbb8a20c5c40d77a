"""Deals rows into parts. A row's part depends on that row alone, and never on the chunking."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ordinate.design.design import Design
from ordinate.design.encoding import AnyBatch
from ordinate.design.rows.duplicates import Duplicates
from ordinate.design.rows.sample import Partition, Sample
from ordinate.kernels.hashes import split_mix
from ordinate.kernels.pair import Floats, Ints
from ordinate.scan.lottery import Stream, row_uniforms


@dataclass(frozen=True)
class Shuffled:
    """Each run of len(pattern) rows gets the pattern in a seeded order, so sizes are exact with no count."""

    pattern: tuple[int, ...]
    seed: int
    duplicates: Duplicates | None = None  # copies of a row share its part

    def __call__(self, batch: AnyBatch) -> Ints:
        if self.duplicates is None:
            return self._dealt(batch.rows)
        tickets, pattern = self.duplicates.tickets(batch), np.array(self.pattern)
        parts = pattern[split_mix(tickets, self.seed) % np.uint64(len(pattern))]
        parts[tickets >= 0] = self._dealt(tickets[tickets >= 0])
        return np.asarray(parts)

    def _dealt(self, rows: Ints) -> Ints:
        if not len(rows):
            return rows
        size = len(self.pattern)
        first = rows.min() // size * size
        draws = row_uniforms(np.arange(first, (rows.max() // size + 1) * size), self.seed)
        order = draws.reshape(-1, size).argsort(axis=1)
        return np.asarray(np.array(self.pattern)[order.reshape(-1)[rows - first]])


def rows_in(sample: Sample, design: Design, partition: Partition, parts: Sequence[int]) -> Sample:
    """Those of a sample in some parts. At random, the repeats of a frequency weight are dealt out singly."""
    if not (design.weighting.are_repeats and isinstance(partition, Shuffled)):
        return sample.among(partition, parts)
    return with_repeats(sample, design, partial(dealt_repeats, partition, tuple(parts)))


def with_repeats(sample: Sample, design: Design, kept: Callable[[AnyBatch, Floats], Floats]) -> Sample:
    """With only those of each row's repeats that are `kept`, and without the rows that are left none."""
    fewer = replace(sample, own_repeats=partial(_kept_in_turn, sample.own_repeats, kept))
    return fewer.among(partial(_has_repeats, fewer, design), [1])


def _kept_in_turn(first: Any, then: Any, batch: AnyBatch, counts: Floats) -> Floats:
    return np.asarray(then(batch, first(batch, counts) if first else counts))


def _has_repeats(sample: Sample, design: Design, batch: AnyBatch) -> Ints:
    return np.asarray(sample.weights(design, batch) != 0, np.int64)


def singly_dealt(duplicates: Duplicates | None, batch: AnyBatch, counts: Floats) -> Floats:
    """Of each row's repeats, how many need not go with its first. Copies must, and so must a faulty count."""
    is_free = np.isfinite(counts) & (counts > 1) & (counts == np.floor(counts))
    return np.where(is_free & duplicates.are_dealt_singly(batch) if duplicates else is_free, counts - 1, 0)


def dealt_repeats(shuffled: Shuffled, parts: tuple[int, ...], batch: AnyBatch, counts: Floats) -> Floats:
    """How many of each row's repeats fall in these parts, as if the table were written out in full.

    The first goes where the row would. The others are a multinomial draw, made by halving the range of parts
    with a binomial draw each time, in its normal approximation.
    """
    from scipy.special import ndtri

    sizes = np.bincount(shuffled.pattern)
    is_wanted = np.isin(np.arange(len(sizes)), parts)

    def wanted(repeats: Floats, low: int, high: int) -> Floats:
        """Of those that fall in the parts from `low` up to `high`."""
        own = is_wanted[low:high][sizes[low:high] > 0]
        if own.all() or not own.any():
            return np.asarray(repeats * own.any())
        middle = (low + high) // 2
        share = sizes[middle:high].sum() / sizes[low:high].sum()
        draws = row_uniforms(batch.rows, shuffled.seed + middle * Stream.REPEATS.value).clip(1e-9, 1 - 1e-9)
        noise = np.sqrt(repeats * share * (1 - share)) * ndtri(draws)
        upper = np.rint(repeats * share + noise).clip(0, repeats)
        return wanted(repeats - upper, low, middle) + wanted(upper, middle, high)

    others = singly_dealt(shuffled.duplicates, batch, counts)
    return np.where(np.isin(shuffled(batch), parts), counts - others, 0) + wanted(others, 0, len(sizes))


@dataclass(frozen=True)
class Share:
    """Part 0 holds about this share of the rows, and the others are in no part."""

    share: float
    seed: int
    duplicates: Duplicates | None = None

    def __call__(self, batch: AnyBatch) -> Ints:
        tickets = self.duplicates.tickets(batch) if self.duplicates else batch.rows
        return np.where(row_uniforms(tickets, self.seed) < self.share, 0, -1)


@dataclass(frozen=True, eq=False)
class ByLevel:
    column: str
    parts: Mapping[str, int]

    def __call__(self, batch: Any) -> Ints:
        codes, labels = batch.levels(self.column)
        return np.asarray(np.array([self.parts.get(label, -1) for label in labels])[codes])


@dataclass(frozen=True, eq=False)
class ByValue:
    """Part i holds the values above cuts[i-1], up to cuts[i]. Equal values stay together."""

    column: str
    cuts: Floats

    def __call__(self, batch: Any) -> Ints:
        values = batch.numbers(self.column)
        return np.where(np.isnan(values), -1, np.searchsorted(self.cuts, values))


def whole_groups(counts: Mapping[str, int], shares: Sequence[float], seed: int) -> dict[str, int]:
    """In a seeded order, give each group to the part that is furthest below its share."""
    draws = {label: hashlib.blake2b(f"{seed}:{label}".encode(), digest_size=8).digest() for label in counts}
    used = [i for i, share in enumerate(shares) if share]
    filled, parts = [0.0] * len(shares), {}
    for label in sorted(counts, key=draws.__getitem__):
        parts[label] = part = min(used, key=lambda i: filled[i] / shares[i])
        filled[part] += counts[label]
    return parts


def level_counts(column: str, sample: Sample, batch: Any) -> dict[str, int]:
    codes, labels = sample.chosen(batch)[0].levels(column)
    counts = np.bincount(codes, minlength=len(labels)).tolist()
    return {label: count for label, count in zip(labels, counts) if count}
