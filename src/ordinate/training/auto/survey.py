"""What one pass finds out about the columns, for imputing, pooling and `--auto`."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ordinate.design.design import Design
from ordinate.design.expressions import Evaluator
from ordinate.design.learned_state import Profile
from ordinate.design.rows.label_columns import with_labels
from ordinate.design.rows.sample import Sample, weights_of
from ordinate.scan.lottery import RowSample, Stream
from ordinate.scan.plans import add
from ordinate.tables.batch import Batch
from ordinate.training.request.spec import Spec

_DRAWN_ROWS, _DRAWN_CELLS = 40_000, 2_000_000


@dataclass(frozen=True, eq=False)
class Survey:
    design: Design
    profiles: dict[str, Profile]
    drawn: RowSample | None  # under `--auto`
    row_numbers: frozenset[str]  # the columns that count the table's rows, from 0 or from 1

    @classmethod
    def of(cls, design: Design, sample: Sample, columns: list[str], spec: Spec, batch: Batch) -> Self | None:
        rows = sample.rows(design, batch)
        if not rows or not columns:
            return None
        own = rows.batch
        assert isinstance(own, Batch)
        profiles = {
            column: Profile.of(column, _holding(column, design, own), rows.repeats) for column in columns
        }
        if not spec.auto:
            return cls(design, profiles, None, frozenset())
        drawn, places = _drawn(own, len(columns), spec.seed), own.rows
        leads = (
            (column, own.numbers(column) - places)
            for column in columns
            if column in design.kinds and not own.is_text(column)
        )
        counters = frozenset(column for column, lead in leads if ((lead == 0) | (lead == 1)).all())
        return cls(design, profiles, drawn, counters)

    def __add__(self, later: Self) -> Self:
        profiles, drawn = add((self.profiles, self.drawn), (later.profiles, later.drawn))
        return type(self)(self.design, profiles, drawn, self.row_numbers & later.row_numbers)

    @cached_property
    def rows(self) -> Batch:
        """Those that were drawn."""
        assert self.drawn is not None
        return self.drawn.batch()

    @cached_property
    def distinct_share(self) -> float:
        """What is left of the drawn rows once copies, and the repeats of frequency weights, are taken out."""
        repeats = self.design.weighting.repeats(weights_of(self.design, self.rows))
        return self.rows.frame.n_unique() / float(self.rows.count if repeats is None else np.sum(repeats))


def _holding(name: str, design: Design, batch: Batch) -> Batch:
    """The levels of a random intercept such as (1 | a:b) are no column of the table."""
    if name in batch.column_types:
        return batch
    return with_labels(batch, name, Evaluator(design, replace(batch, chosen=None)).levels(name))


def _drawn(batch: Batch, columns: int, seed: int) -> RowSample:
    return RowSample.of(
        batch, min(_DRAWN_ROWS, _DRAWN_CELLS // columns), Stream.INTERACTION_SEARCH.seeded(seed)
    )


def drawn_rows(design: Design, sample: Sample, seed: int, batch: Batch) -> RowSample | None:
    """Those that a survey under `--auto` would draw."""
    own = sample.rows(design, batch).batch
    assert isinstance(own, Batch)
    return _drawn(own, len(design.predictors), seed) if own.count else None
