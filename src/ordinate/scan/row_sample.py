"""A seeded sample of a fit's rows, as one batch in memory."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from ordinate.scan.lottery import Top, row_uniforms
from ordinate.tables.batch import Batch


@dataclass(frozen=True, eq=False)
class RowSample:
    top: Top
    like: Batch  # without rows

    @staticmethod
    def of(batch: Batch, size: int, seed: int) -> RowSample:
        scores = np.full(batch.frame.height, np.nan)
        scores[batch.rows - batch.first_row] = row_uniforms(batch.rows, seed)
        return RowSample(Top.of(batch.frame, scores, size), _holding(batch.frame.clear(), batch))

    def __add__(self, later: RowSample) -> RowSample:
        return replace(self, top=self.top + later.top)

    def batch(self) -> Batch:
        """Its rows no longer know where they came from."""
        return _holding(self.top.frame, self.like)


def _holding(frame: pl.DataFrame, like: Batch) -> Batch:
    return Batch(frame, like.column_types, like.na, like.source, 0, 0)
