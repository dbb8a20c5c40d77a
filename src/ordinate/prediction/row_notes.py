"""The notes on predicted rows, and their sum over a table."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cache

import numpy as np
import polars as pl

from ordinate.kernels.pair import Ints, Mask
from ordinate.kernels.rows import Codes
from ordinate.text import counted, listed, quoted


@cache
def _no_note() -> pl.Series:
    return pl.Series("note", [None], pl.String)


@dataclass(frozen=True)
class NoteCounts:
    """How many rows got each kind of note, with a few of the values behind it."""

    rows: int = 0
    unpredicted: int = 0
    by_reason: dict[str, int] = field(default_factory=dict)
    examples: dict[str, tuple[str, ...]] = field(default_factory=dict)
    blocking: frozenset[str] = frozenset()  # the notes that mean no prediction

    def __add__(self, other: NoteCounts) -> NoteCounts:
        examples = dict(self.examples)
        for reason, values in other.examples.items():
            examples[reason] = tuple(dict.fromkeys(examples.get(reason, ()) + values))[:3]
        rows, unpredicted = self.rows + other.rows, self.unpredicted + other.unpredicted
        by_reason = dict(Counter(self.by_reason) + Counter(other.by_reason))
        return NoteCounts(rows, unpredicted, by_reason, examples, self.blocking | other.blocking)

    def reasons(self, blocking: bool = False) -> str:
        """The notes that block a prediction come first. With `blocking`, they are all."""
        parts = []
        for reason, count in sorted(self.by_reason.items(), key=lambda item: item[0] not in self.blocking):
            if blocking and reason not in self.blocking:
                break
            examples = self.examples.get(reason)
            such_as = f", such as {listed(map(quoted, examples))}" if examples else ""
            parts.append(f"{reason} ({counted(count, 'row')}{such_as})")
        if len(parts) > 8:
            parts[8:] = [f"and {len(parts) - 8} more"]
        return "; ".join(parts)

    def warning(self) -> str | None:
        if not self.by_reason:
            return None
        lost = f"{self.unpredicted:,} of {counted(self.rows, 'row')} got no prediction."
        lead = lost if self.unpredicted else "Every row was predicted."
        return f"{lead} The note column says: {self.reasons()}."


class RowNotes:
    """Gathers the notes on one batch's rows. A blocked row gets no prediction."""

    def __init__(self, count: int) -> None:
        self.blocked = np.zeros(count, bool)
        self.outside = np.zeros(count, bool)  # of the training range
        self.unseen = np.zeros(count, bool)  # in some level
        self.ungrouped: dict[str, Mask] = {}  # the gaps in each column that groups random effects
        self.blocking: set[str] = set()
        self.entries: list[tuple[Ints, str, Codes[str] | None]] = []

    def add(self, rows: Ints, reason: str, *, blocks: bool, levels: Codes[str] | None = None) -> None:
        if len(rows):
            self.entries.append((rows, reason, levels))
            self.blocked[rows] |= blocks
            self.blocking |= {reason} if blocks else set()

    def include(self, other: RowNotes) -> None:
        """Add another model's notes on the same rows, except those that a row has already."""
        for rows, reason, levels in other.entries:
            is_noted = np.zeros(len(self.blocked), bool)
            for own, own_reason, _ in self.entries:
                is_noted[own] |= own_reason == reason
            new = ~is_noted[rows]
            self.add(rows[new], reason, blocks=reason in other.blocking, levels=levels and levels.take(new))

    def add_ungrouped(self, gaps: Mask, column: str) -> None:
        self.ungrouped[column] = gaps
        self.unseen |= gaps
        self.add(np.flatnonzero(gaps), f"predicted for the population, as {column} is missing", blocks=False)

    def have_level(self, rows: Ints, columns: Collection[str]) -> Mask:
        """Which of these rows are not `ungrouped` in any of the columns."""
        gaps = [mask[rows] for column, mask in self.ungrouped.items() if column in columns]
        return np.asarray(~np.logical_or.reduce([np.zeros(len(rows), bool), *gaps]))

    def add_unseen(
        self, rows: Ints, column: str, levels: Codes[str], separated: Collection[str], *, averaged: bool
    ) -> None:
        """`separated` are levels that training had, and the fit left out."""
        self.unseen[rows] = True
        if separated and not averaged:
            own = levels.are_in(separated)
            reason = f"separated level of {column}, which the fit left out"
            self.add(rows[own], reason, blocks=True, levels=levels.take(own))
            rows, levels = rows[~own], levels.take(~own)
        reason = f"unseen level of {column}" + (", given the average effect" if averaged else "")
        self.add(rows, reason, blocks=not averaged, levels=levels)

    def column(self) -> pl.Series:
        notes = _no_note().new_from_index(0, len(self.blocked))
        if not self.entries:
            return notes
        parts = []
        for rows, reason, levels in self.entries:
            texts = [f"{reason}: {label}" for label in levels.labels] if levels else [reason]
            codes = levels.codes if levels else np.zeros(len(rows), np.int64)
            parts.append(pl.DataFrame({"row": rows, "text": pl.Series(texts).gather(codes)}))
        joined = pl.concat(parts).group_by("row").agg(pl.col("text").str.join("; ")).sort("row")
        return notes.scatter(joined["row"], joined["text"])

    def counts(self) -> NoteCounts:
        if not self.entries:
            return NoteCounts(len(self.blocked))
        total = NoteCounts(len(self.blocked), int(self.blocked.sum()), blocking=frozenset(self.blocking))
        for rows, reason, levels in self.entries:
            total += NoteCounts(0, 0, {reason: len(rows)}, {reason: levels.labels[:3]} if levels else {})
        return total
