"""The linear predictor, xθ plus the levels' effects, and its values and residuals on rows."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ordinate.design.encoding import AnyBatch, Encoded
from ordinate.design.layout import Layout
from ordinate.design.rows.sample import Sample, SampleRows
from ordinate.errors import DataError
from ordinate.fitted.levels.base import Levels, RowLevels
from ordinate.kernels.dispatch import combine
from ordinate.kernels.pair import Floats, Ints, Pair
from ordinate.kernels.rows import Rows

MATRIX_CELLS = 1 << 17  # dense rows are formed this many numbers at a time


def sparse_matrix(rows: Rows, positions: Ints, width: int) -> Any:
    """As `Rows.arranged`, at the cost of the non-zeros."""
    from scipy.sparse import csr_array, hstack

    pieces = [csr_array(rows.dense_matrix()), *([rows.sparse.to_scipy()] if rows.sparse else [])]
    placed = np.flatnonzero(positions >= 0)
    moves = csr_array((np.ones(len(placed)), (placed, positions[placed])), shape=(len(positions), width))
    return hstack(pieces, format="csr") @ moves


@dataclass(frozen=True, eq=False)
class LinearPredictor:
    """All that it takes to give a row its fitted value, at an optimum or on the way to one."""

    layout: Layout
    estimates: Pair
    levels: Levels
    response: int  # among those of the moments
    # From rows, the response and the fitted values to working rows; see `Likelihood.working`.
    linearised: Callable[[SampleRows, int, Floats], SampleRows] | None = None

    def residuals(self, sample: Sample, batch: AnyBatch) -> Residuals | None:
        rows = sample.rows(self.layout.design, batch)
        return self.residuals_of(rows) if rows else None

    def working(self, rows: SampleRows) -> SampleRows:
        """For `Sample.working`."""
        return self.residuals_of(rows).used

    def residuals_of(self, rows: SampleRows) -> Residuals:
        applied = Applied(self, rows.encoded)
        for places in applied.levels.places:
            if places.min() < 0:
                place = rows.batch.place(int(places.argmin()))
                raise DataError(f"{place}: this level was not in the fit. Give the training data.")
        linear, offset = applied.values(), rows.encoded.offset
        fitted = linear if offset is None else linear + offset
        rows = self.linearised(rows, self.response, fitted.hi) if self.linearised else rows
        response = rows.response(self.response)
        # The first difference is exact where it cancels.
        residuals = (response.hi - linear.hi) + (response.lo - linear.lo)
        return Residuals(rows, applied, rows.weights_or_ones(), fitted.hi, residuals)


@dataclass(frozen=True, eq=False)
class Applied:
    """A linear predictor, lined up with the columns and levels of some rows."""

    linear: LinearPredictor
    encoded: Encoded

    @cached_property
    def positions(self) -> Ints:
        return self.linear.layout.positions(self.encoded.rows.keys)

    @cached_property
    def levels(self) -> RowLevels:
        return self.linear.levels.of_rows(self.encoded.groupings)

    def coefficients(self) -> Pair:
        """One for each of the rows' columns. In a penalised model an unseen level gets its term's average."""
        estimates, layout, keys = self.linear.estimates, self.linear.layout, self.encoded.rows.keys
        spread = Pair(*(np.append(half, 0.0)[self.positions] for half in (estimates.hi, estimates.lo)))
        for j in self.unseen_columns():
            spread.hi[j] = estimates.hi[layout.siblings[keys[j][:2]]].mean()
        return spread

    def unseen_columns(self) -> list[int]:
        """The rows' columns for the levels that training lacked, and that a prior can stand in for."""
        rows, layout = self.encoded.rows, self.linear.layout
        if not (layout.levels and layout.penalised.any()):
            return []
        unplaced = (j for j in np.flatnonzero(self.positions < 0).tolist() if len(rows.keys[j]) > 2)
        return [j for j in unplaced if layout.takes_unseen_in(rows.keys[j])]

    def values(self) -> Pair:
        """xθ, with the levels' effects and without the offset."""
        return self.levels.with_effects(combine(self.encoded.rows, self.coefficients()))

    def plain_matrices(self) -> Iterator[tuple[slice, Floats]]:
        """The model's columns, a few rows at a time."""
        rows, size = self.encoded.rows, len(self.linear.layout.keys)
        step = max(256, MATRIX_CELLS // max(size, 1))
        for start in range(0, rows.count, step):
            part = slice(start, start + step)
            yield part, rows.take(part).arranged(self.positions, size)

    def matrices(self) -> Iterator[tuple[slice, Floats]]:
        """The same, less the means of the rows' levels."""
        return ((part, self.levels.demeaned(matrix, part)) for part, matrix in self.plain_matrices())


@dataclass(frozen=True, eq=False)
class Residuals:
    """The training rows of one batch, met again. Under a link, the weights and residuals are working ones."""

    used: SampleRows
    applied: Applied
    weights: Floats
    fitted: Floats
    residuals: Floats

    @property
    def batch(self) -> AnyBatch:
        return self.used.batch

    @property
    def precisions(self) -> Floats:
        return self.used.precisions

    @property
    def copies(self) -> Floats:
        return self.used.counts

    @cached_property
    def sizes(self) -> Floats:
        """√w·|r|, which has the same spread in every row."""
        sizes = np.abs(self.residuals)
        return sizes if self.used.weights is None else sizes * np.sqrt(self.used.noise_precisions)
