"""The first pass for a target: its range, the count of rows, and a sample that may show leakage."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self
from zlib import crc32

import numpy as np
import polars as pl

from ordinate.design.design import Design
from ordinate.design.quantiles import Quantiles
from ordinate.design.rows.sample import Sample
from ordinate.kernels.pair import Floats
from ordinate.notes import Note
from ordinate.scan.lottery import Stream, Top, row_uniforms
from ordinate.scan.plans import Plan
from ordinate.tables.batch import Batch
from ordinate.text import as_typed, quoted, shell_word
from ordinate.training.target.leakage import find_leaks
from ordinate.training.target.naming import spelled

_SAMPLE_ROWS = 2_000
_MOST_WARNINGS = 10


@dataclass(frozen=True, eq=False)
class Overview:
    count: float  # of observations: copies of a row count as one, and its other repeats each
    rows: int
    low: float
    high: float
    is_yes_or_no: bool
    sample: Top  # the target, and then some columns
    times: Quantiles  # empty if the rows have none

    @property
    def is_skewed(self) -> bool:
        """For an amount: whether its standard deviation is above its mean."""
        y = self.sample.frame.to_series().to_numpy() / (max(self.high, -self.low) or 1)
        return bool(y.std() > y.mean())

    @property
    def has_ruling_rows(self) -> bool:
        """Whether, in a small table, a random quarter's variance has a standard error of over half of it."""
        y = self.sample.frame.to_series().to_numpy() / (max(self.high, -self.low) or 1)
        squares = (y - y.mean()) ** 2
        return self.rows <= _SAMPLE_ROWS and bool(3 * squares.var() / len(y) > (squares.mean() / 2) ** 2)

    def __add__(self, other: Self) -> Self:
        low, high = min(self.low, other.low), max(self.high, other.high)
        count, rows = self.count + other.count, self.rows + other.rows
        is_yes_or_no, times = self.is_yes_or_no and other.is_yes_or_no, self.times + other.times
        return type(self)(count, rows, low, high, is_yes_or_no, self.sample + other.sample, times)


def overviewed(
    design: Design, sample: Sample, columns: list[str], time: str | None, seed: int
) -> Plan[Overview | None]:
    overview: Overview | None = yield partial(_overview, design, sample, columns, time, seed)
    return overview


def _overview(
    design: Design, sample: Sample, columns: list[str], time: str | None, seed: int, batch: Batch
) -> Overview | None:
    """A gap in another column does not count here, since the fit may fill it or leave the column out."""
    used = sample.rows(replace(design, formula=replace(design.formula, terms=())), batch)
    rows = used.batch
    assert isinstance(rows, Batch) and design.target is not None
    if not rows.count:
        return None
    draws = row_uniforms(rows.rows, Stream.TARGET_SURVEY.seeded(seed))
    drawn = draws >= np.sort(draws)[-_SAMPLE_ROWS:][0]
    few = rows.take(drawn)
    y, count = used.observed(0), float((used.counts / used.together).sum())
    frame = pl.DataFrame({design.target: y[drawn]} | {column: _as_numbers(few, column) for column in columns})
    top, is_yes_or_no = Top.of(frame, draws[drawn], _SAMPLE_ROWS), bool(((y == 0) | (y == 1)).all())
    times = rows.numbers(time) if time else np.full(rows.count, np.nan)
    known = Quantiles.of(times[np.isfinite(times)], used.counts[np.isfinite(times)])
    return Overview(count, rows.count, float(y.min()), float(y.max()), is_yes_or_no, top, known)


def _as_numbers(batch: Batch, column: str) -> Floats:
    """A level becomes the hash of its label, on which all batches agree."""
    if not batch.is_text(column):
        return batch.numbers(column)
    codes, labels = batch.coded(column)
    hashes = [crc32(label.encode()) for label in labels.gather(codes)]
    return np.where(batch.missing(column), np.nan, hashes)


def leakage_notes(design: Design, columns: list[str], sample: pl.DataFrame) -> list[str]:
    y, *others = (column.to_numpy() for column in sample)
    texts = [column for column in columns if design.kinds[column] == "text"]
    found = find_leaks(y, dict(zip(columns, others)), texts)
    # Of two columns, the later is the likelier to have been worked out from the target.
    removed = dict.fromkeys(spelled(each.columns[-1]) for each in found)
    formula = " - ".join([design.formula.text, *removed])
    flag, keyword = (" --family binomial", " and family='binomial'") if design.events else ("", "")
    instead = as_typed(
        f"{shell_word(formula)} --auto{flag} in place of --target", f"{formula!r} with auto=True{keyword}"
    )
    notes: list[str] = []
    for each in found[:_MOST_WARNINGS]:
        is_pair, names = len(each.columns) > 1, " with ".join(map(quoted, each.columns))
        text = (
            f"{names} restates the target: {each.how}. If {'one of them' if is_pair else 'it'} "
            f"is not known until {design.target} is, the model is not as good as it looks. "
            f"Remove that column from the table, or give the formula {instead}."
        )
        notes.append(Note("leakage", text))
    return notes
