"""Deals rows into parts. A row's part depends on that row alone, and never on the chunking."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ordinate.design.duplicates import Duplicates
from ordinate.design.encoding import AnyBatch
from ordinate.design.sample import Sample
from ordinate.kernels.hashes import split_mix
from ordinate.kernels.pair import Floats, Ints
from ordinate.scan.lottery import row_uniforms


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


def dealt_repeats(halves: Shuffled, seed: int, part: int, batch: AnyBatch, counts: Floats) -> Floats:
    """How many of each row's repeats fall in part 0, or in part 1, as if the table were written out in full.

    The first goes where the row would. The others are a binomial draw, by its normal approximation.
    """
    from scipy.special import ndtri

    counts, share, first = np.nan_to_num(counts), float(np.mean(halves.pattern)), halves(batch)
    others = np.maximum(counts - 1, 0)
    if halves.duplicates:
        others *= halves.duplicates.are_dealt_singly(batch)
    noise = np.sqrt(others * share * (1 - share)) * ndtri(row_uniforms(batch.rows, seed).clip(1e-9, 1 - 1e-9))
    held = first * (counts - others) + np.rint(others * share + noise).clip(0, others)
    return np.asarray(held if part else counts - held)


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
