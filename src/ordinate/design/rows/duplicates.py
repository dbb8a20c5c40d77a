"""The rows of a table that are copies of one another, and so are one observation between them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ordinate.design.encoding import AnyBatch
from ordinate.kernels.hashes import Words, matrix_hashes, multipliers, words_of
from ordinate.kernels.pair import Floats, Ints, Mask
from ordinate.tables.arrays import ArrayBatch, on_host
from ordinate.tables.batch import Batch

_APART = np.uint64(0x9E3779B97F4A7C15)  # so that a response and a predictor cannot swap their values


@dataclass(frozen=True)
class Identity:
    """The columns in which copies agree. Arrays use all of theirs."""

    predictors: tuple[str, ...]
    responses: tuple[str, ...]

    def hashes(self, batch: AnyBatch) -> tuple[Words, Words]:
        """Each row's cell, which is a hash of its predictors; and its key, a hash of its responses too."""
        if isinstance(batch, ArrayBatch):
            x, y = (matrix_hashes(on_host(each)) for each in (batch.predictors, batch.responses))
        else:
            x, y = (_column_hashes(batch, columns) for columns in (self.predictors, self.responses))
        return x, x + y * _APART


def _column_hashes(batch: Batch, columns: Sequence[str]) -> Words:
    total = np.zeros(batch.count, np.uint64)
    for column, factor in zip(columns, multipliers(len(columns))):
        if batch.is_text(column):
            codes, labels = batch.coded(column)
            words = labels.hash().to_numpy().take(codes)
        else:
            x = batch.numbers(column)
            words = words_of(x if batch.is_finite(column) else np.where(np.isnan(x), np.nan, x))
        words *= factor
        total += words
    return total


@dataclass(frozen=True, eq=False)
class Duplicates:
    """The distinct rows of a table that has copies; of a large table, a sample of them."""

    identity: Identity
    keys: Words  # rising
    copies: Floats  # the size of each one's sets of copies
    ranks: Ints  # in the order of first appearance; -1 for a row that also comes again by chance
    typical: float  # the copies of an average row, which stand for those of a row outside the sample
    is_whole: bool  # whether every distinct row is here
    is_typical_enough: bool  # whether `typical` serves for the leverage of any row

    def _find(self, batch: AnyBatch) -> tuple[Words, Ints, Mask]:
        keys = self.identity.hashes(batch)[1]
        places = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        return keys, places, self.keys[places] == keys

    def of(self, batch: AnyBatch) -> Floats:
        """How many copies each row is one of. The repeats of a frequency weight are among them."""
        _, places, known = self._find(batch)
        return np.where(known, self.copies[places], self.typical)

    def known(self, batch: AnyBatch) -> Ints:
        """A partition, whose part 0 has the rows that can be left out together with their copies."""
        return np.where(self._find(batch)[2] | self.is_typical_enough, 0, -1)

    def are_dealt_singly(self, batch: AnyBatch) -> Mask:
        """The rows that mostly repeat by chance, so that their repeats need not share a part."""
        _, places, known = self._find(batch)
        return np.asarray(known & (self.ranks[places] < 0))

    def tickets(self, batch: AnyBatch) -> Ints:
        """What stands for a row's number in a lottery, and is the same for its copies.

        It is the row's number in the table without copies, where that is known, and otherwise negative.
        """
        keys, places, known = self._find(batch)
        ranks = self.ranks[places]
        hashed = np.where(known & (ranks < 0), ~batch.rows, -(keys >> np.uint64(2)).astype(np.int64) - 1)
        return np.where(known & (ranks >= 0) & self.is_whole, ranks, hashed)
