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
from ordinate.prediction.roc import RocSums
from ordinate.scan.plans import add

_ROUNDING = 1e-13
_FAR_OFF, _SURE = 0.1, 0.9973  # three standard errors
# The places in `ErrorSums.sums`. v is an observation's squared weight in the averages, and w is any weight.
_SIZES, _SQUARES, _V_FOURTHS, _BASELINE_SIZES, _BASELINE_SQUARES, _W, _W_SQUARES = range(7)
_ERRORS, _BELOW, _CUBES, _NEGATIVE, _V, _V_SIZES, _V_SQUARES = range(7, 14)
_POWERS = np.array([1, 2, 4, 1, 2, 0, 2, 1, 0, 3, 0, 0, 1, 2])  # of the unit, in each of `ErrorSums.sums`


@dataclass(frozen=True, eq=False)
class ErrorSums:
    """Sums of errors e, held in units of a power of two so that their fourth powers do not overflow."""

    unit: float
    n: float  # of observations
    weight: float  # what they count for in the averages
    mean: float  # of the actual values
    total: float  # their squares about that mean
    sums: Floats

    @staticmethod
    def of(rows: ScoredRows) -> ErrorSums:
        actual, counts, weights = rows.actual, rows.represented, rows.weights
        errors, plain, weight = actual - rows.predicted, actual - rows.baseline, float(counts.sum())
        unit = 2.0 ** int(np.frexp(max(np.abs(errors).max(), np.abs(plain).max()))[1])
        e, b, mean = errors / unit, plain / unit, float(counts @ actual) / weight
        below = errors < -_ROUNDING * np.abs(actual)  # a quantile's fit passes through some of its rows
        v, sizes, squares = counts * (counts / rows.copies), np.abs(e), e * e
        sums = [counts @ sizes, counts @ squares, v @ squares**2, counts @ np.abs(b), counts @ b**2]
        sums += [weights.sum(), weights @ squares, counts @ e, counts @ below, counts @ (squares * e)]
        sums += [counts @ (actual < 0), v.sum(), v @ sizes, v @ squares]
        total = float(counts @ ((actual - mean) / unit) ** 2)
        return ErrorSums(unit, float(rows.copies.sum()), weight, mean, total, np.array(sums))

    def __add__(self, other: ErrorSums) -> ErrorSums:
        """Both are brought to the larger unit. The squares about the mean add by Chan's formula."""
        unit, weight = max(self.unit, other.unit), self.weight + other.weight
        gap, a, b = other.mean - self.mean, self.unit / unit, other.unit / unit
        total = (
            self.total * a * a + other.total * b * b + (gap / unit) ** 2 * self.weight * other.weight / weight
        )
        sums = self.sums * a**_POWERS + other.sums * b**_POWERS
        return ErrorSums(unit, self.n + other.n, weight, self.mean + gap * other.weight / weight, total, sums)

    def shares_of_squares(self, errors: pl.Series) -> pl.Series:
        return (errors / self.unit) ** 2 / float(self.sums[_SQUARES] or math.nan)

    @property
    def effective_n(self) -> float:
        """Kish's, which is `n` without sampling weights."""
        return self.weight * (self.weight / float(self.sums[_V]))

    def _std_error(self, mean: float, firsts: float, seconds: float) -> float:
        """Of a weighted mean of f, by linearisation, from Σv·f and Σv·f²."""
        squares = max(seconds - 2 * mean * firsts + mean**2 * float(self.sums[_V]), 0)
        return math.sqrt(squares * self.n / (self.n - 1 or math.nan)) / self.weight

    @property
    def total_ratio(self) -> float:
        """The sum of the predictions over that of the actual values."""
        return 1 - float(self.sums[_ERRORS]) / self.weight * self.unit / self.mean if self.mean else math.nan

    @property
    def is_of_amounts(self) -> bool:
        """Whether the actual values have a total that a share can be taken of."""
        return bool(self.mean > 0 and not self.sums[_NEGATIVE])

    @property
    def misses_total(self) -> bool:
        """Whether the total is off by over a tenth, and by more than chance explains.

        A few skewed amounts often lack their rare large values, and then their spread is too low by about as
        much as their total. So predictions that seem too high need more evidence.
        """
        if not (
            self.is_of_amounts and self.effective_n > 2 and abs((ratio := self.total_ratio) - 1) > _FAR_OFF
        ):
            return False
        return bool(
            abs(self.bias_statistic()) > t_quantile(self.effective_n - 1, _SURE) * np.clip(ratio, 1, 3)
        )

    def bias_statistic(self) -> float:
        """The mean error in its own standard errors, made nearly normal by Hall's correction for skew."""
        mean, squares, cubes = (self.sums[[_ERRORS, _SQUARES, _CUBES]] / self.weight).tolist()
        variance = squares - mean**2
        if variance <= _ROUNDING * squares:
            return math.copysign(math.inf, mean) if mean and self.n > 2 else 0.0
        skew, u = (cubes - 3 * mean * squares + 2 * mean**3) / variance**1.5, mean / math.sqrt(variance)
        n = max(self.effective_n, 1)
        return math.sqrt(n - 1) * float(u + skew * u**2 / 3 + skew**2 * u**3 / 27 + skew / (6 * n))

    def metrics_of(self, likelihood: Likelihood) -> dict[str, float]:
        """With those that the likelihood adds."""
        metrics = self.metrics()
        return metrics | likelihood.metrics(
            metrics["mae"], -metrics["bias"], float(self.sums[_BELOW]) / self.weight
        )

    def metrics(self) -> dict[str, float]:
        """The standard error of the RMSE is by the delta method."""
        absolute, squares, _, plain_absolute, plain_squares = (self.sums[:_W] / self.weight).tolist()
        rmse = math.sqrt(squares)
        rmse_error = (
            self._std_error(squares, *self.sums[[_V_SQUARES, _V_FOURTHS]].tolist()) / (2 * rmse)
            if rmse
            else 0.0
        )
        return {
            "rmse": rmse * self.unit,
            "mae": absolute * self.unit,
            "bias": -float(self.sums[_ERRORS]) / self.weight * self.unit,
            "r_squared": 1 - squares * self.weight / self.total if self.total else math.nan,
            "rmse_std_error": rmse_error * self.unit,
            "mae_std_error": self._std_error(absolute, *self.sums[[_V_SIZES, _V_SQUARES]].tolist())
            * self.unit,
            "weighted_rmse": math.sqrt(self.sums[_W_SQUARES] / self.sums[_W]) * self.unit,
            "baseline_rmse": math.sqrt(plain_squares) * self.unit,
            "baseline_mae": plain_absolute * self.unit,
            "baseline_r_squared": 1 - plain_squares * self.weight / self.total if self.total else math.nan,
        }


@dataclass(frozen=True, eq=False)
class DevianceSums:
    """Here a weight is an exposure or a number of trials, so it counts in totals too."""

    kind: str
    deviances: Floats  # Σw, and Σw·deviance of the predictions and of the baseline
    totals: ErrorSums | None  # of w·y, where there are precision weights

    @staticmethod
    def of(family: Family, rows: ScoredRows) -> DevianceSums:
        (low, high), y, precisions = family.ends, rows.actual, rows.weights / rows.copies
        means = np.array([rows.predicted, rows.baseline])
        each = np.where((low <= y) & (y <= high), family.deviances(y, family.linear_within(means)), np.inf)
        totals = None
        if rows.has_precisions:
            predicted, baseline = precisions * means
            amounts = replace(rows, actual=precisions * y, predicted=predicted, baseline=baseline)
            totals = ErrorSums.of(replace(amounts, weights=rows.copies))
        return DevianceSums(family.kind, np.append(rows.weights.sum(), each @ rows.weights), totals)

    def plus(self, other: DevianceSums | None) -> DevianceSums | None:
        """The deviances of different families do not add."""
        if other is None or other.kind != self.kind:
            return None
        return DevianceSums(self.kind, self.deviances + other.deviances, add(self.totals, other.totals))

    def metrics(self) -> dict[str, float]:
        return dict(zip(("deviance", "baseline_deviance"), (self.deviances[1:] / self.deviances[0]).tolist()))


@dataclass(frozen=True, eq=False)
class Sums:
    """All that is added up on one scale."""

    errors: ErrorSums
    ratings: Floats | None  # the weighted sums of `ratings_of`, and how many rows have a distribution
    roc: RocSums | None  # if every response is a yes or a no, or a share of yeses
    of_family: DevianceSums | None

    def __add__(self, other: Sums) -> Sums:
        roc = self.roc + other.roc if self.roc and other.roc else None
        of_family = self.of_family and self.of_family.plus(other.of_family)
        return Sums(self.errors + other.errors, add(self.ratings, other.ratings), roc, of_family)

    @property
    def totals(self) -> ErrorSums:
        """Those from which the ratio of totals is taken."""
        return (self.of_family and self.of_family.totals) or self.errors

    @property
    def n_rated(self) -> float:
        return 0.0 if self.ratings is None else float(self.ratings[4])

    def metrics(self, likelihood: Likelihood) -> dict[str, float]:
        found = self.errors.metrics_of(likelihood) | (self.roc.metrics() if self.roc else {})
        found |= self.of_family.metrics() if self.of_family else {}
        if self.ratings is not None and self.n_rated:
            found |= zip(("log_loss", "crps", "coverage"), (self.ratings[1:4] / self.ratings[0]).tolist())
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
    represented: Floats  # the frequency or sampling weights, or ones
    weights: Floats  # of any kind
    ratings: Floats | None
    family: Family | None  # if these are its responses
    has_precisions: bool

    def take(self, rows: Ints | Mask) -> ScoredRows:
        arrays: dict[str, Any] = {n: v[..., rows] for n, v in vars(self).items() if isinstance(v, np.ndarray)}
        return replace(self, **arrays)

    def sums(self, ranks: bool) -> Sums:
        """With `ranks`, each response is the share of yeses among as many as its weight."""
        errors, yes, ratings = ErrorSums.of(self), self.weights * self.actual, None
        roc = RocSums.of(self.predicted, yes, self.weights - yes) if ranks else None
        if self.ratings is not None:
            ratings = np.append(self.ratings @ self.represented, self.ratings[0] @ self.copies)
        return Sums(errors, ratings, roc, DevianceSums.of(self.family, self) if self.family else None)
