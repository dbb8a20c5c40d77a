"""The sums behind a score, which add over batches and folds."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from ordinate.fitted.distributions.base import Distribution
from ordinate.fitted.likelihoods.base import Likelihood
from ordinate.fitted.likelihoods.family import Family
from ordinate.fitted.statistics import t_quantile
from ordinate.kernels.pair import Floats, Ints, Mask
from ordinate.prediction.ranking import Ranking
from ordinate.scan.plans import add

_ROUNDING = 1e-13
_FAR_OFF, _SURE = 0.1, 0.9973  # three standard errors
_POWERS = np.array([1, 2, 4, 1, 2, 0, 2, 1, 0, 3, 0])  # of the unit, in each of `ErrorSums.sums`


@dataclass(frozen=True, eq=False)
class ErrorSums:
    """Sums of errors e, held in units of a power of two so that their fourth powers do not overflow."""

    unit: float
    n: float
    mean: float  # of the actual values
    total: float  # their squares about that mean
    # |e|, e², e⁴, the baseline's |e| and e², w, w·e², e, the count of e < 0, e³, the count of y < 0
    sums: Floats

    @staticmethod
    def of(actual: Floats, predicted: Floats, baseline: Floats, copies: Floats, weights: Floats) -> ErrorSums:
        errors, plain, n = actual - predicted, actual - baseline, float(copies.sum())
        unit = 2.0 ** int(np.frexp(max(np.abs(errors).max(), np.abs(plain).max()))[1])
        e, b, mean = errors / unit, plain / unit, float(copies @ actual) / n
        below = errors < -_ROUNDING * np.abs(actual)  # a quantile's fit passes through some of its rows
        sums = [copies @ np.abs(e), copies @ e**2, copies @ (e * e) ** 2, copies @ np.abs(b), copies @ b**2]
        sums += [weights.sum(), weights @ e**2, copies @ e, copies @ below, copies @ (e * e * e)]
        sums += [copies @ (actual < 0)]
        return ErrorSums(unit, n, mean, float(copies @ ((actual - mean) / unit) ** 2), np.array(sums))

    def __add__(self, other: ErrorSums) -> ErrorSums:
        """Both are brought to the larger unit. The squares about the mean add by Chan's formula."""
        unit, n = max(self.unit, other.unit), self.n + other.n
        gap, a, b = other.mean - self.mean, self.unit / unit, other.unit / unit
        total = self.total * a * a + other.total * b * b + (gap / unit) ** 2 * self.n * other.n / n
        sums = self.sums * a**_POWERS + other.sums * b**_POWERS
        return ErrorSums(unit, n, self.mean + gap * other.n / n, total, sums)

    def shares_of_squares(self, errors: pl.Series) -> pl.Series:
        return (errors / self.unit) ** 2 / float(self.sums[1] or math.nan)

    @property
    def total_ratio(self) -> float:
        """The sum of the predictions over that of the actual values."""
        return 1 - float(self.sums[7]) / self.n * self.unit / self.mean if self.mean else math.nan

    @property
    def is_of_amounts(self) -> bool:
        """Whether the actual values have a total that a share can be taken of."""
        return bool(self.mean > 0 and not self.sums[10])

    @property
    def misses_total(self) -> bool:
        """Whether the total is off by over a tenth, and by more than chance explains.

        A few skewed amounts often lack their rare large values, and then their spread is too low by about as
        much as their total. So predictions that seem too high need more evidence.
        """
        if not (self.is_of_amounts and self.n > 2 and abs((ratio := self.total_ratio) - 1) > _FAR_OFF):
            return False
        return bool(abs(self.bias_statistic()) > t_quantile(self.n - 1, _SURE) * np.clip(ratio, 1, 3))

    def bias_statistic(self) -> float:
        """The mean error in its own standard errors, made nearly normal by Hall's correction for skew."""
        mean, squares, cubes = (self.sums[[7, 1, 9]] / self.n).tolist()
        variance = squares - mean**2
        if variance <= _ROUNDING * squares:
            return math.copysign(math.inf, mean) if mean and self.n > 2 else 0.0
        skew, u = (cubes - 3 * mean * squares + 2 * mean**3) / variance**1.5, mean / math.sqrt(variance)
        return math.sqrt(self.n - 1) * float(u + skew * u**2 / 3 + skew**2 * u**3 / 27 + skew / (6 * self.n))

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
class FamilySums:
    """Here a weight is an exposure or a number of trials, so it counts in totals too."""

    kind: str
    deviances: Floats  # Σw, and Σw·deviance of the predictions and of the baseline
    totals: ErrorSums | None  # of w·y, where there are precision weights

    @staticmethod
    def of(family: Family, rows: ScoredRows) -> FamilySums:
        (low, high), y, precisions = family.ends, rows.actual, rows.weights / rows.copies
        means = np.array([rows.predicted, rows.baseline])
        each = np.where((low <= y) & (y <= high), family.deviances(y, family.linear_within(means)), np.inf)
        totals = None
        if rows.has_precisions:
            predicted, baseline = precisions * means
            totals = ErrorSums.of(precisions * y, predicted, baseline, rows.copies, rows.copies)
        return FamilySums(family.kind, np.append(rows.weights.sum(), each @ rows.weights), totals)

    def plus(self, other: FamilySums | None) -> FamilySums | None:
        """The deviances of different families do not add."""
        if other is None or other.kind != self.kind:
            return None
        return FamilySums(self.kind, self.deviances + other.deviances, add(self.totals, other.totals))

    def metrics(self) -> dict[str, float]:
        return dict(zip(("deviance", "baseline_deviance"), (self.deviances[1:] / self.deviances[0]).tolist()))


@dataclass(frozen=True, eq=False)
class Sums:
    """All that is added up on one scale."""

    errors: ErrorSums
    ratings: Floats | None  # the rows that have a distribution, and the sums of `ratings_of` over them
    ranking: Ranking | None  # if every response is a yes or a no, or a share of yeses
    of_family: FamilySums | None

    def __add__(self, other: Sums) -> Sums:
        ranking = self.ranking + other.ranking if self.ranking and other.ranking else None
        of_family = self.of_family and self.of_family.plus(other.of_family)
        return Sums(self.errors + other.errors, add(self.ratings, other.ratings), ranking, of_family)

    @property
    def totals(self) -> ErrorSums:
        """Those from which the ratio of totals is taken."""
        return (self.of_family and self.of_family.totals) or self.errors

    @property
    def n_rated(self) -> float:
        return 0.0 if self.ratings is None else float(self.ratings[0])

    def metrics(self, likelihood: Likelihood) -> dict[str, float]:
        found = self.errors.metrics_of(likelihood) | (self.ranking.metrics() if self.ranking else {})
        found |= self.of_family.metrics() if self.of_family else {}
        if self.ratings is not None and self.n_rated:
            found |= zip(("log_loss", "crps", "coverage"), (self.ratings[1:] / self.n_rated).tolist())
        return found


def ratings_of(distribution: Distribution, actual: Floats, level: float) -> Floats:
    """Four lines: whether each row has a distribution, its log loss, its CRPS, and whether it is covered."""
    (lower, upper), slack = distribution.interval(level), _ROUNDING * np.abs(actual)
    covered, known = (lower - slack <= actual) & (actual <= upper + slack), distribution.known()
    return np.where(
        known, [known, -distribution.log_density(actual), distribution.crps(actual), covered], 0.0
    )


@dataclass(frozen=True, eq=False)
class ScoredRows:
    """Some rows on one scale."""

    actual: Floats
    predicted: Floats
    baseline: Floats
    copies: Floats  # the frequency weights, or ones
    weights: Floats  # of either kind
    ratings: Floats | None
    family: Family | None  # if these are its responses
    has_precisions: bool

    def take(self, rows: Ints | Mask) -> ScoredRows:
        arrays: dict[str, Any] = {n: v[..., rows] for n, v in vars(self).items() if isinstance(v, np.ndarray)}
        return replace(self, **arrays)

    def sums(self, ranks: bool) -> Sums:
        """With `ranks`, each response is the share of yeses among as many as its weight."""
        errors = ErrorSums.of(self.actual, self.predicted, self.baseline, self.copies, self.weights)
        yes = self.weights * self.actual
        ranking = Ranking.of(self.predicted, yes, self.weights - yes) if ranks else None
        ratings = None if self.ratings is None else self.ratings @ self.copies
        return Sums(errors, ratings, ranking, FamilySums.of(self.family, self) if self.family else None)
