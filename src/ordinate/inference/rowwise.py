"""A fit applied to rows: the linear predictor, residuals, and each row in whitened coordinates."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np

from ordinate.design.encoding import AnyBatch, Encoded
from ordinate.design.sample import Sample, SampleRows
from ordinate.errors import DataError
from ordinate.inference.absorbed import indicators, joint_variances, require_leverages
from ordinate.inference.fit import Fit, Robust
from ordinate.kernels.dispatch import combine
from ordinate.kernels.pair import Floats, Ints, Pair
from ordinate.kernels.rows import Rows
from ordinate.options import Quantile
from ordinate.solvers.solution import Triangle

LEVERAGE_ONE = 1 - 1e-8
_MATRIX_CELLS = 1 << 17  # dense rows are formed this many numbers at a time
_FEW_ROWS = 32  # for which SciPy's sparse matrices cost more than they save


def sparse_matrix(rows: Rows, positions: Ints, width: int) -> Any:
    """As `Rows.arranged`, at the cost of the non-zeros."""
    from scipy.sparse import csr_array, hstack

    pieces = [csr_array(rows.dense_matrix()), *([rows.sparse.to_scipy()] if rows.sparse else [])]
    placed = np.flatnonzero(positions >= 0)
    moves = csr_array((np.ones(len(placed)), (placed, positions[placed])), shape=(len(positions), width))
    return hstack(pieces, format="csr") @ moves


@dataclass(frozen=True, eq=False)
class Applied:
    fit: Fit
    encoded: Encoded

    @cached_property
    def positions(self) -> Ints:
        return self.fit.layout.positions(self.encoded.rows.keys)

    @cached_property
    def level_places(self) -> list[tuple[Ints, int]]:
        """For each absorbed category: each row's level, or -1 for an unseen one; and its count of levels."""
        if not (absorbed := self.fit.absorbed):
            return []
        return list(zip(absorbed.places(self.encoded.absorbed), map(len, absorbed.categories)))

    @property
    def levels(self) -> Ints | None:
        """Each row's level, if just one category is absorbed. Only then does a level stand by itself."""
        return self.level_places[0][0] if len(self.level_places) == 1 else None

    def indicators(self) -> Any:
        """The rows' absorbed levels, as a sparse matrix."""
        return indicators(*zip(*self.level_places))

    def coefficients(self) -> Pair:
        """One for each of the rows' columns. In a penalised model an unseen level gets its term's average."""
        estimates, layout, keys = self.fit.solution.estimates, self.fit.layout, self.encoded.rows.keys
        spread = Pair(
            np.append(estimates.hi, 0.0)[self.positions], np.append(estimates.lo, 0.0)[self.positions]
        )
        for j in self._unseen_columns():
            spread.hi[j] = estimates.hi[layout.siblings[keys[j][:2]]].mean()
        return spread

    def _unseen_columns(self) -> list[int]:
        rows, layout = self.encoded.rows, self.fit.layout
        if not (layout.levels and self.fit.offers.shrinks):
            return []
        unplaced = (j for j in np.flatnonzero(self.positions < 0).tolist() if len(rows.keys[j]) > 2)
        return [j for j in unplaced if layout.takes_unseen_in(rows.keys[j])]

    def of_each_category(self, values: Floats, part: slice = slice(None)) -> Iterator[Floats]:
        """Each row's entry of an array with one for each absorbed level. It is zero for an unseen level."""
        start = 0
        for places, count in self.level_places:
            found = values[start : start + count].take(places[part], 0)
            found[places[part] < 0] = 0
            yield found
            start += count

    def of_levels(self, values: Floats, part: slice = slice(None)) -> Floats:
        """The sum of those entries over the categories."""
        return reduce(np.add, self.of_each_category(values, part))

    def linear(self) -> Pair:
        """xθ, with any absorbed effects and without the offset."""
        values, absorbed = combine(self.encoded.rows, self.coefficients()), self.fit.absorbed
        return values + self.of_levels(absorbed.effects) if absorbed and self.level_places else values

    def plain_matrices(self) -> Iterator[tuple[slice, Floats]]:
        """The model's columns, a few rows at a time."""
        rows, size = self.encoded.rows, len(self.fit.layout.keys)
        step = max(256, _MATRIX_CELLS // max(size, 1))
        for start in range(0, rows.count, step):
            part = slice(start, start + step)
            yield part, rows.take(part).arranged(self.positions, size)

    def matrices(self) -> Iterator[tuple[slice, Floats]]:
        """The same, less the means of any absorbed level."""
        for part, matrix in self.plain_matrices():
            yield (
                part,
                matrix - self.of_levels(self.fit.level_means[1], part) if self.level_places else matrix,
            )

    def sparse_whitened(self) -> Any:
        """Each row's L⁻¹x, in the fit's `sparse_axes`."""
        triangle, axes = self.fit.solution.triangle, self.fit.sparse_axes
        assert triangle and axes
        matrix = sparse_matrix(self.encoded.rows, self.positions, len(triangle.kept))
        return matrix[:, np.flatnonzero(triangle.kept)] @ axes.whitener

    def squared_lengths(self, purpose: str) -> Floats:
        """Of each row's L⁻¹x. Beside a large category, a row costs only its non-zeros."""
        triangle, count = self.fit.triangle(purpose), self.encoded.rows.count
        if count > _FEW_ROWS and self.fit.sparse_axes:
            return np.asarray(self.sparse_whitened().power(2).sum(axis=1))
        parts = (triangle.whitened(matrix) for _, matrix in self.matrices())
        return np.concatenate([[], *(np.einsum("ij,ij->i", z, z) for z in parts)])

    def own_level_share(self) -> Floats | float:
        """What an absorbed level's own mean adds to x'(X'WX)⁻¹x. NaN if there are too many to tell."""
        if self.level_places[1:]:
            return joint_variances(self.fit.moments_for("Leverage"), self.indicators())
        return 0.0 if self.levels is None else self.of_levels(1 / self.fit.level_means[0])

    def variances(self, purpose: str) -> Floats:
        """The variance of xθ over σ², robust if the fit is."""
        fit = self.fit
        if fit.robust is None or fit.robust.meat is None:
            return self.squared_lengths(purpose) + self.own_level_share() + self.unseen_variances()
        variances = np.concatenate([[], *self._robust_variances(fit.triangle(purpose), fit.robust)])
        own = self.own_level_share() if fit.offers.mixed else 0.0  # a pooled level's variance is the model's
        return np.asarray(np.maximum(variances, 0) + own + self.unseen_variances())

    def _robust_variances(self, triangle: Triangle, robust: Robust) -> Iterator[Floats]:
        """A few rows at a time."""
        assert robust.meat is not None
        count = self.encoded.rows.count
        if 4 * count > triangle.rank and self.fit.sparse_axes:  # fewer would not repay turning the meat
            whole, step = self.sparse_whitened(), max(256, _MATRIX_CELLS // triangle.rank)
            for z in (whole[start : start + step] for start in range(0, count, step)):
                yield z.multiply(z @ self.fit.meat_in_axes).sum(axis=1)
            return
        for part, matrix in self.matrices():
            z = triangle.whitened(matrix)
            variances = np.einsum("ij,ij->i", z, z @ robust.meat)
            if not self.level_places or self.fit.offers.mixed:
                yield variances
            elif robust.levels is None:
                yield np.full(len(z), np.nan)
            else:
                terms = self.of_levels(robust.levels, part)
                yield variances + (terms[:, 0] + 2 * np.einsum("ij,ij->i", z, terms[:, 1:]))

    def unseen_variances(self) -> Floats | float:
        """What unseen levels add, over σ². Each is a draw from the prior, up to the response's own spread."""
        fit, rows, solution = self.fit, self.encoded.rows, self.fit.solution
        pooled = (self.levels < 0) / fit.pooling if fit.pooling and self.levels is not None else 0.0
        if not (rows.sparse and fit.sigma > 0 and (unseen := self._unseen_columns())):
            return pooled
        spreads = np.zeros(len(self.positions))
        most = (solution.total_norm / fit.sigma) ** 2 / (fit.n * fit.typical_weight)
        for j in unseen:
            known = fit.layout.siblings[rows.keys[j][:2]]
            seen = float(np.var(solution.estimates.hi[known] / fit.sigma))
            if fit.layout.standardised[known[0]]:
                spreads[j] = seen
            elif solution.shrinkage is None:
                spreads[j] = max(min(1 / solution.details.get("ridge", np.inf), most), seen)
            else:
                spreads[j] = np.fmax(solution.shrinkage.spreads[rows.keys[j][0]] ** 2, seen)
        each = spreads[rows.n_dense + rows.sparse.indices] * rows.sparse.entry_values() ** 2
        return pooled + np.bincount(rows.sparse.entry_rows(), each, rows.count).astype(np.float64)


@dataclass(frozen=True, eq=False)
class Residuals:
    """A fit's own training rows, met again."""

    batch: AnyBatch
    applied: Applied
    weights: Floats
    fitted: Floats
    residuals: Floats

    @staticmethod
    def of(fit: Fit, sample: Sample, batch: AnyBatch) -> Residuals | None:
        rows = sample.rows(fit.design, batch)
        return Residuals.of_rows(fit, rows) if rows else None

    @staticmethod
    def of_rows(fit: Fit, rows: SampleRows) -> Residuals:
        applied = Applied(fit, rows.encoded)
        for places, _ in applied.level_places:
            if places.min() < 0:
                place = rows.batch.place(int(places.argmin()))
                raise DataError(f"{place}: this level was not in the fit. Give the training data.")
        linear, offset = applied.linear(), rows.encoded.offset
        fitted = linear if offset is None else linear + offset
        response = rows.response(fit.response)
        # The first difference is exact where it cancels.
        residuals = (response.hi - linear.hi) + (response.lo - linear.lo)
        found = Residuals(rows.batch, applied, rows.weights_or_ones(), fitted.hi, residuals)
        if fit.residual_limit is None:
            return found
        if isinstance(fit.loss, Quantile):  # a row on the fit is not below it, whatever the rounding
            details = fit.solution.details
            below = residuals < 1e-7 * (details["window_low"] - details["window_high"])
            return replace(found, residuals=fit.residual_limit * (fit.loss.q - below))
        limits = fit.residual_limit / np.sqrt(found.precisions)
        return replace(found, residuals=np.clip(residuals, -limits, limits))

    @property
    def precisions(self) -> Floats:
        """The weight of one observation: a row that counts several has weight one for each."""
        return np.ones(len(self.weights)) if self.applied.fit.design.frequency else self.weights

    @property
    def copies(self) -> Floats:
        return self.weights if self.applied.fit.design.frequency else np.ones(len(self.weights))

    def whitened(self, purpose: str, *, leverages: bool = True) -> Iterator[tuple[slice, Floats, Floats]]:
        """Yield stretches of rows with L⁻¹x and the leverage of each.

        With several absorbed categories that is costly, and is NaN unless it is asked for and can be had.
        """
        triangle, precisions = self.applied.fit.triangle(purpose), self.precisions
        is_wanted = leverages or not self.applied.level_places[1:]
        shares = np.broadcast_to(self.applied.own_level_share() if is_wanted else np.nan, len(precisions))
        for part, matrix in self.applied.matrices():
            z = triangle.whitened(matrix)
            yield part, z, as_leverage(precisions[part] * (np.einsum("ij,ij->i", z, z) + shares[part]))

    def leverages(self, purpose: str) -> Floats:
        require_leverages(self.applied.fit.moments, purpose, "Absorb fewer levels.")
        return self.leverages_if_known(purpose)

    def leverages_if_known(self, purpose: str) -> Floats:
        """NaN where there are too many absorbed levels to tell."""
        applied = self.applied
        return as_leverage(self.precisions * (applied.squared_lengths(purpose) + applied.own_level_share()))


def as_leverage(values: Floats) -> Floats:
    """What rounding alone keeps from one is one."""
    return np.where(values > LEVERAGE_ONE, 1.0, values)
