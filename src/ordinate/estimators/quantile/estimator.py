"""Exact quantile regression, in a few passes and little memory (Portnoy and Koenker, 1997).

A sample's fit says which rows are safely above or below the answer. Each of those two sets is summed into
one row, which can only lower the loss of a plane. So if the best plane of that small problem leaves every
summed row on its own side, the two losses agree there, and it is the best plane of all the rows.
"""

import math
from collections import Counter
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ordinate.estimators.base import Estimate, Estimator, Task
from ordinate.estimators.quantile.errors import window, with_quantile_errors
from ordinate.estimators.quantile.passes import (
    Band,
    BandRows,
    PlaneCheck,
    RowBlock,
    ShiftedColumns,
    check,
    gather,
)
from ordinate.estimators.quantile.vertex import Vertex, quantile_regression
from ordinate.fitted.fit import Fit
from ordinate.fitted.likelihoods.quantile import QuantileLikelihood
from ordinate.fitted.offers import TESTS_AND_SANDWICH
from ordinate.fitted.robust import Sandwich
from ordinate.kernels.pair import Floats, Ints, Pair
from ordinate.kernels.rows import Key
from ordinate.notes import Note
from ordinate.scan.plans import Plan
from ordinate.scan.threads import blas_threads
from ordinate.solvers.solution import Solution

_MARGIN = 4.0  # half of a band, in standard errors of the plane at its middle
_LEAST_ROWS = 5_000  # of a sample
_ROOMY_CELLS = 1 << 21  # a larger sample would save passes, but is not worth its memory
_RESIDUALS = 50_000  # that the errors' window is chosen from
_REPAIRS = 4  # of one band, before a larger sample is drawn
_JITTER = 1e-6  # of the response's typical deviation
_FEWEST_LEVELS = 16  # with fewer, dense rows are as fast
_FAR = 10  # deviations from zero


@dataclass(frozen=True, kw_only=True)
class QuantileRegression(Estimator):
    likelihood: QuantileLikelihood

    takes = frozenset({"robust errors", "by"})
    typed_as = QuantileLikelihood.typed_as
    offers = TESTS_AND_SANDWICH

    def estimate(self, task: Task) -> Plan[Estimate]:
        squares = task.factored().solution(task.response)
        solution = replace(squares, method="quantile regression", explained_norm=None, digits=None)
        if squares.residual_norm == 0:  # no loss is less than zero
            return Estimate(solution, self.likelihood, task.levels)
        columns, q = _columns(task, squares), self.likelihood.q
        vertex, checked = yield from _Search(columns, q, task.n_rows).optimum()
        estimates = _unshifted(vertex.theta, columns)
        loss, below, on = (checked.sums / columns.weight).tolist()
        residuals, weights = np.hstack(checked.residuals)
        effective_n = task.problem.n / task.layout.design.weighting.design_effect
        low, high = window(residuals, weights, q, effective_n, squares.df_model)
        likelihood = QuantileLikelihood(
            q=q,
            pinball_loss=loss,
            share_below=below,
            share_on=on,
            window_low=low,
            window_high=high,
            iterations=vertex.iterations,
        )
        solution = replace(
            solution,
            estimates=estimates,
            residual_norm=max(task.problem.misfit(estimates)[0], squares.residual_norm),
            converged=vertex.converged,
            notes=tuple(_vertex_notes(vertex)),
        )
        return Estimate(solution, likelihood, task.levels)

    def with_errors(self, fit: Fit, task: Task, sandwich: Sandwich | None) -> Plan[tuple[Fit, list[str]]]:
        assert isinstance(fit.likelihood, QuantileLikelihood)
        return with_quantile_errors(fit, fit.likelihood, task.sample, sandwich)


@dataclass(frozen=True, eq=False)
class _Search:
    columns: ShiftedColumns
    q: float
    n_rows: int

    @property
    def _width(self) -> int:
        return len(self.columns.whitener)

    def _doubt(self, size: float) -> float:
        """How far in q a sample's plane may be from the answer. Twice this share of rows is in its band."""
        return _MARGIN * math.sqrt(self.q * (1 - self.q) * self._width / size)

    def optimum(self) -> Plan[tuple[Vertex, PlaneCheck]]:
        n, width = self.n_rows, self._width
        size = max(
            _LEAST_ROWS,
            min(0.7 * math.sqrt(width) * n ** (2 / 3), _ROOMY_CELLS / max(width, 1)),
            2 * self._doubt(n) * n,  # no band is smaller
            20 * width / min(self.q, 1 - self.q),
        )
        while width and n > 2 * size:
            band = yield from self._band(size)
            for _ in range(_REPAIRS):
                vertex, checked = yield from self._tried(band)
                if not checked.wrong and not vertex.aliased.any():
                    return vertex, checked
                if checked.wrong > size or vertex.aliased.any():
                    break
                band = replace(band, trials=(*band.trials, vertex.theta))
            size *= 3
        return (yield from self._tried(None))

    def _tried(self, band: Band | None) -> Plan[tuple[Vertex, PlaneCheck]]:
        rows = (yield partial(gather, self.columns, math.inf, band)).rows()[0]
        vertex = _solved(rows, rows.y, self.q)
        del rows
        checked = yield partial(check, self.columns, band, vertex.theta, self.q, _RESIDUALS / self.n_rows)
        return vertex, checked

    def _band(self, size: float) -> Plan[Band]:
        """Each sample is as large as the last one's band allows, until a band of all the rows is small."""
        band, drawn = self._first_band((yield partial(gather, self.columns, size, None)), size), size
        room = max(size, _ROOMY_CELLS / self._width)
        while 2 * band.doubt * self.n_rows > room and 2 * drawn < self.n_rows:
            drawn = min(max(size / (2 * band.doubt), 2 * drawn), self.n_rows / 2)
            rows, jitter = (yield partial(gather, self.columns, drawn, band)).rows()
            theta = _solved(rows, rows.y + band.dose * jitter, self.q).theta
            del rows
            band = replace(band, theta=theta, doubt=self._doubt(drawn))
        return band

    def _first_band(self, sample: BandRows, size: float) -> Band:
        """The planes of two nearby quantiles give its shape, so it is wider where the noise is."""
        rows, jitter = sample.rows()
        deviations = np.abs(rows.y - np.median(rows.y))
        dose = _JITTER * float(np.median(deviations[deviations > 0]) if deviations.any() else 1)
        q, doubt = self.q, self._doubt(size)
        steps = np.array([-min(doubt, 0.75 * q), min(doubt, 0.75 * (1 - q))])
        theta, *others = (_solved(rows, rows.y + dose * jitter, level).theta for level in (q, *(q + steps)))
        spreads = (np.array(others) - theta) / steps[:, None]
        return Band(theta, dose, spreads, np.median(np.abs(rows.x @ spreads.T), axis=0) / 3, doubt)


def _solved(rows: RowBlock, y: Floats, q: float) -> Vertex:
    """In one thread: the products are too small to share, and the steps must not depend on the threads."""
    import scipy.linalg  # noqa: F401 (loaded first, so that its threads are limited too)

    with blas_threads(1):
        return quantile_regression(rows.x, y, rows.weights, q)


def _columns(task: Task, squares: Solution) -> ShiftedColumns:
    problem, triangle = task.problem, squares.triangle
    assert triangle is not None
    kept = np.flatnonzero(triangle.kept)
    levels, others = _large_category([task.layout.keys[j] for j in kept])
    order = np.append(levels, others)
    used, scale = np.append(kept[order], problem.size), math.sqrt(problem.weight / max(squares.df_model, 1))
    means, deviations = problem.means()[used], problem.spreads()[0][used] / math.sqrt(problem.weight)
    shifts = np.where(problem.intercept & (np.abs(means) > _FAR * deviations), means, 0.0)
    axes = (np.arange(len(kept))[:, None] == others) * 1.0
    if len(levels):  # the whitened directions that the levels do not span
        axes = np.linalg.qr(triangle.solved(axes))[0]
    whitener = triangle.solved(axes, transposed=True)[order] * scale
    if problem.intercept:
        shifts[: len(levels) + 1] = 0
        whitener[len(levels)] += shifts[:-1] @ whitener
    sizes = np.hypot(means - shifts, deviations)
    return ShiftedColumns(
        layout=task.layout,
        sample=task.sample,
        response=task.response,
        kept=used[:-1],
        level_scales=scale / problem.column_norms()[kept[levels]],
        shifts=shifts,
        mixture=(1 + np.random.default_rng(0).random(len(sizes))) / np.where(sizes > 0, sizes, 1),
        whitener=whitener,
        weight=problem.weight,
        seed=task.seed,
    )


def _large_category(keys: list[Key]) -> tuple[Ints, Ints]:
    """The places of its columns, if any, and of the others. Keys that differ only in levels never meet."""
    counts = Counter(key[:2] for key in keys)
    is_level = np.zeros(len(keys), bool)
    for largest, count in counts.most_common(1):
        if count >= max(_FEWEST_LEVELS, len(keys) / 2):
            is_level[:] = [key[:2] == largest for key in keys]
    return np.flatnonzero(is_level), np.flatnonzero(~is_level)


def _unshifted(theta: Floats, columns: ShiftedColumns) -> Pair:
    estimates = Pair.zeros(len(columns.layout.keys))
    estimates.hi[columns.kept] = theta
    if columns.shifts.any():
        estimates[:1] = estimates[:1] + (Pair.of(columns.shifts) * np.append(-theta, 1)).sum()
    return estimates


def _vertex_notes(vertex: Vertex) -> list[str]:
    notes: list[str] = []
    if not vertex.converged:
        failure = "The simplex method did not converge, so the loss may not be the least."
        notes.append(Note("unconverged", f"{failure} Leave out columns that nearly depend on others."))
    if not vertex.is_unique:
        notes.append(
            "The answer is not unique: other coefficients give the same loss, "
            "as any number between the middle two of an even count is a median."
        )
    if vertex.aliased.any():
        notes.append("Some columns depend on others to within rounding, so their coefficients were set to 0.")
    return notes
