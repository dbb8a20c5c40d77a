"""The errors of predictions on rows whose response is known, as sums that add over batches and folds."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace

import numpy as np
import polars as pl

from ordinate.design.encoding import not_finite
from ordinate.design.expressions import Evaluator
from ordinate.design.functions.kinds import rounded
from ordinate.design.sample import Sample
from ordinate.fitted.likelihoods.base import Likelihood
from ordinate.fitted.likelihoods.gaussian import GaussianLikelihood
from ordinate.formula.nodes import Name, columns_in
from ordinate.formula.terms import Factor
from ordinate.kernels.pair import Floats
from ordinate.prediction.predictor import Predicted, Predictor
from ordinate.prediction.row_notes import NoteCounts
from ordinate.scan.lottery import Stream, Top, row_uniforms
from ordinate.scan.plans import add
from ordinate.tables.batch import Batch

_WORST_ROWS, _SAMPLE_ROWS = 10, 3_000
_ROUNDING = 1e-13

LeftOut = Callable[[Batch, Predicted], Predicted]
"""Turns predictions of training rows into those of fits that each lack the row."""


@dataclass(frozen=True, eq=False)
class ErrorSums:
    """Sums of errors e, held in units of a power of two so that their fourth powers do not overflow."""

    unit: float
    n: float
    mean: float  # of the actual values
    total: float  # their squares about that mean
    sums: Floats  # |e|, e², e⁴, the baseline's |e| and e², w, w·e², e and the count of e < 0

    @staticmethod
    def of(actual: Floats, predicted: Floats, baseline: Floats, copies: Floats, weights: Floats) -> ErrorSums:
        errors, plain, n = actual - predicted, actual - baseline, float(copies.sum())
        unit = 2.0 ** int(np.frexp(max(np.abs(errors).max(), np.abs(plain).max()))[1])
        e, b, mean = errors / unit, plain / unit, float(copies @ actual) / n
        below = errors < -_ROUNDING * np.abs(actual)  # a quantile's fit passes through some of its rows
        sums = [copies @ np.abs(e), copies @ e**2, copies @ (e * e) ** 2, copies @ np.abs(b), copies @ b**2]
        sums += [weights.sum(), weights @ e**2, copies @ e, copies @ below]
        return ErrorSums(unit, n, mean, float(copies @ ((actual - mean) / unit) ** 2), np.array(sums))

    def __add__(self, other: ErrorSums) -> ErrorSums:
        """Both are brought to the larger unit. The squares about the mean add by Chan's formula."""
        unit, n, powers = max(self.unit, other.unit), self.n + other.n, np.array([1, 2, 4, 1, 2, 0, 2, 1, 0])
        gap, a, b = other.mean - self.mean, self.unit / unit, other.unit / unit
        total = self.total * a * a + other.total * b * b + (gap / unit) ** 2 * self.n * other.n / n
        sums = self.sums * a**powers + other.sums * b**powers
        return ErrorSums(unit, n, self.mean + gap * other.n / n, total, sums)

    def shares_of_squares(self, errors: pl.Series) -> pl.Series:
        return (errors / self.unit) ** 2 / float(self.sums[1] or math.nan)

    def metrics_of(self, likelihood: Likelihood) -> dict[str, float]:
        """With those that the likelihood adds."""
        metrics = self.metrics()
        return metrics | likelihood.metrics(metrics["mae"], -metrics["bias"], float(self.sums[8]) / self.n)

    def metrics(self) -> dict[str, float]:
        """The standard error of the RMSE is by the delta method."""
        absolute, squares, fourths, plain_absolute, plain_squares = (self.sums[:5] / self.n).tolist()
        rmse, degrees = math.sqrt(squares), self.n - 1 or math.nan
        rmse_error = math.sqrt(max(fourths - squares**2, 0) / degrees) / (2 * rmse) if rmse else 0.0
        return {
            "rmse": rmse * self.unit,
            "mae": absolute * self.unit,
            "bias": -float(self.sums[7]) / self.n * self.unit,
            "r_squared": 1 - squares * self.n / self.total if self.total else math.nan,
            "rmse_std_error": rmse_error * self.unit,
            "mae_std_error": math.sqrt(max(squares - absolute**2, 0) / degrees) * self.unit,
            "weighted_rmse": math.sqrt(self.sums[6] / self.sums[5]) * self.unit,
            "baseline_rmse": math.sqrt(plain_squares) * self.unit,
            "baseline_mae": plain_absolute * self.unit,
            "baseline_r_squared": 1 - plain_squares * self.n / self.total if self.total else math.nan,
        }


@dataclass(frozen=True, eq=False)
class ScoreTally:
    """The scoring of some rows. Parts and folds add."""

    errors: ErrorSums | None = None
    original: ErrorSums | None = None  # in the response's own units, where the formula transforms it
    notes: NoteCounts | None = None
    worst: Top | None = None
    sample: Top | None = None  # random rows, for pictures
    unpredicted: Top | None = None
    n_unpredicted: int = 0  # with frequency weights, each repeat counts
    n_outside: int = 0  # of the rows scored, those beyond the training range
    no_response: int = 0
    filtered: int = 0
    likelihood: Likelihood = field(default_factory=GaussianLikelihood)  # of the fit that predicted

    def __add__(self, other: ScoreTally) -> ScoreTally:
        names = [each.name for each in fields(self)[:-1]]
        return replace(self, **{name: add(getattr(self, name), getattr(other, name)) for name in names})


@np.errstate(all="ignore")
def score_batch(
    predictor: Predictor, sample: Sample, batch: Batch, left_out: LeftOut | None = None
) -> ScoreTally:
    batch, dropped = sample.chosen(batch)
    design, response = predictor.design, predictor.design.formula.responses[0]
    known = ~np.logical_or.reduce([batch.missing(column) for column in columns_in(response.node)])
    likelihood = next(iter(predictor.fits.values())).likelihood
    unscored = ScoreTally(no_response=int((~known).sum()), filtered=dropped.filtered, likelihood=likelihood)
    batch = batch.take(known)
    if (weights := sample.weights(design, batch)) is not None:
        batch, weights = batch.take(weights != 0), weights[weights != 0]
    if not batch.count:
        return unscored
    evaluator, predicted = Evaluator(design, batch), predictor(batch)
    n, means = predictor.training_means
    if design.target:
        response, predicted = Factor.column(design.target), predicted.in_own_units()
        means = means[1], means[1]
    actual = evaluator.numbers(response.node)
    if not np.isfinite(actual).all():
        raise not_finite(response, batch, int(np.isfinite(actual).argmin()))
    if left_out is None:
        return unscored + _tally(evaluator, actual, predicted, weights, means)
    # Without its own row, a mean moves away from that row by the gap over n − 1.
    return unscored + _tally(evaluator, actual, left_out(batch, predicted), weights, means, 1 / max(n - 1, 1))


def _tally(
    evaluator: Evaluator,
    actual: Floats,
    predicted: Predicted,
    given: Floats | None,
    means: tuple[float, float],
    away: float = 0.0,
) -> ScoreTally:
    """The baseline predicts `means`, each moved from a row by `away` times its gap to that row."""
    design, batch, blocked = evaluator.design, evaluator.batch, predicted.notes.blocked
    guess = predicted.columns["prediction"]
    errors, note_counts, unpredicted = actual - guess, predicted.notes.counts(), None
    frame = pl.DataFrame({"row": batch.rows + 1, "actual": actual, "prediction": guess, "error": errors})
    if blocked.any():
        noted = frame.select("row").with_columns(predicted.notes.column())
        unpredicted = Top.of(noted, np.where(blocked, -batch.rows, np.nan), _WORST_ROWS)
    weights = np.ones(batch.count) if given is None else np.where(given > 0, given, 1.0)
    lost = int(weights[blocked].sum() if design.frequency else blocked.sum())
    if blocked.all():
        return ScoreTally(notes=note_counts, unpredicted=unpredicted, n_unpredicted=lost)
    weights = weights[~blocked]
    copies = weights if design.frequency else np.ones(len(weights))

    def sums_of(values: Floats, guesses: Floats, mean: float) -> ErrorSums:
        values = values[~blocked]
        return ErrorSums.of(values, guesses[~blocked], mean + away * (mean - values), copies, weights)

    sums, original = sums_of(actual, guess, means[0]), None
    if "prediction_original" in predicted.columns:
        raw = rounded(evaluator.column(Name(columns_in(design.formula.responses[0].node)[0])))
        original = sums_of(raw, predicted.columns["prediction_original"], means[1])
    worst = Top.of(frame, np.abs(errors), _WORST_ROWS)
    draws = row_uniforms(batch.rows, Stream.PLOT_SAMPLE.seeded())
    sample = Top.of(frame, np.where(blocked, np.nan, draws), _SAMPLE_ROWS)
    outside = int(copies @ predicted.notes.outside[~blocked])
    return ScoreTally(sums, original, note_counts, worst, sample, unpredicted, lost, outside)
