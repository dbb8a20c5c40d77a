"""Finds the length of the season from the values alone."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import digamma

from ordinate.fitted.autoregression.history import earlier
from ordinate.kernels.pair import Floats

_USUAL = (4, 5, 7, 12, 24, 48, 52, 96, 168, 365)
_LONGEST, _MOST_CELLS, _PEAKS = 370, 200_000, 8
_LEAST_GAIN = 0.2  # for each degree of freedom, since over many series any small bias is significant


class Seasons(NamedTuple):
    """Such as the day and the week of hourly values. Without a season both are 1."""

    short: int
    long: int


def find_seasons(values: Floats, calendar: Sequence[int] = ()) -> Seasons:
    """`calendar` has the step's own cycles. A smooth day is lost among minutes, so it is sought in hours."""
    for length in (n for n in calendar if 96 < n <= _LONGEST and n % 24 == 0):
        hours = values[:, values.shape[1] % (length // 24) :].reshape(len(values), -1, length // 24)
        counts = (~np.isnan(hours)).sum(axis=2)
        means = np.nansum(hours, axis=2) / np.where(counts > length / 48, counts, np.nan)
        if means.size and _strongest(means).short % 24 == 0:
            return Seasons(length, length)
    return _strongest(values)


def _strongest(values: Floats) -> Seasons:
    """By an analysis of variance of the phases of each candidate, summed over the series."""
    values = values[:, -1200:]
    rest = _whitened(values[:: max(1, values.size // _MOST_CELLS)])
    tests = {length: _gain(rest, length) for length in _candidates(rest)}
    tests = {length: (gain, df) for length, (gain, df) in tests.items() if df}
    # Wilson and Hilferty's normal score of a χ², asked for less where the length is one of the calendar's.
    scores = {
        length: (np.cbrt(max(1 + gain / df, 0)) - 1 + 2 / (9 * df)) * np.sqrt(4.5 * df)
        for length, (gain, df) in tests.items()
    }
    found = [
        n for n in tests if scores[n] > (3 if n in _USUAL else 4) and tests[n][0] > _LEAST_GAIN * tests[n][1]
    ]
    if not found:
        return Seasons(1, 1)
    first = max(found, key=lambda n: tests[n][0] / np.sqrt(tests[n][1]) * (1.1 if n in _USUAL else 1))
    long = max((n for n in found if n % first == 0), key=lambda n: tests[n][0] - tests[n][1])
    # A year of weeks is no whole number, so six of them may fit better than one.
    usual = [n for n in found if n in _USUAL and abs(long / n - round(long / n)) < 0.005 * long / n]
    if long <= 24 or not usual:
        return Seasons(long, long)
    short = max(usual, key=lambda n: tests[n][0] / np.sqrt(tests[n][1]))
    return Seasons(short, long if long % short == 0 else short)


def _whitened(values: Floats) -> Floats:
    """Each series without its line and its first autocorrelation, scaled, and with wild values cut back."""
    values = values[(~np.isnan(values)).sum(axis=1) >= 6]
    seen = ~np.isnan(values)
    values = values / np.abs(values).max(axis=1, keepdims=True, where=seen, initial=1e-300)
    times = _centred(np.where(seen, np.arange(values.shape[1], dtype=float), np.nan))
    size = np.nansum(np.abs(values), axis=1, keepdims=True) / seen.sum(axis=1, keepdims=True)
    rest = _without(_centred(values), times)
    rest = _centred(_without(rest, earlier(rest, 1)))
    spread = np.sqrt(np.nansum(rest**2, axis=1, keepdims=True) / seen.sum(axis=1, keepdims=True))
    varies = (spread > 1e-12 * size)[:, 0]
    return np.asarray(np.clip(rest[varies] / spread[varies], -4, 4))


def _centred(values: Floats) -> Floats:
    counts = np.maximum((~np.isnan(values)).sum(axis=1, keepdims=True), 1)
    centred: Floats = values - np.nansum(values, axis=1, keepdims=True) / counts
    return centred


def _without(values: Floats, column: Floats) -> Floats:
    """Each row's residuals from its own regression."""
    squares = np.nansum(column**2 + 0 * values, axis=1, keepdims=True)
    slopes = np.nansum(values * column, axis=1, keepdims=True) / np.where(squares > 0, squares, 1)
    residuals: Floats = values - slopes * column
    return residuals


def _candidates(rest: Floats) -> list[int]:
    """The short lengths, the usual ones, and the highest peaks of the autocorrelation and the spectrum."""
    longest = min(_LONGEST, rest.shape[1] // 2)
    size = 8 * rest.shape[1]
    power = (np.abs(np.fft.rfft(np.nan_to_num(rest), size)) ** 2).sum(axis=0)
    peaks = 2 + np.argsort(-np.fft.irfft(power)[2 : longest + 1])[:_PEAKS]
    waves = np.rint(size / (1 + np.argsort(-power[1:])[:_PEAKS])).astype(int)
    return sorted(n for n in {*range(2, 32), *_USUAL, *peaks.tolist(), *waves.tolist()} if 1 < n <= longest)


def _gain(rest: Floats, length: int) -> tuple[float, float]:
    """The log-likelihood ratio of a mean for each phase, less its expectation; and its degrees of freedom."""
    folded = np.pad(rest, ((0, 0), (-rest.shape[1] % length, 0)), constant_values=np.nan)
    folded = folded.reshape(len(rest), -1, length) if len(rest) else folded.reshape(0, 1, length)
    counts, sums = (~np.isnan(folded)).sum(axis=1), np.nansum(folded, axis=1)
    n, phases, total = counts.sum(axis=1), (counts > 0).sum(axis=1), np.nansum(rest**2, axis=1)
    usable = n >= np.maximum(1.8 * length, phases + 3)
    within = (total - (sums**2 / np.maximum(counts, 1)).sum(axis=1))[usable]
    n, phases, total = n[usable], phases[usable], total[usable]
    logs = np.log(np.maximum(within / total, 1e-3)) - digamma((n - phases) / 2) + digamma((n - 1) / 2)
    return float(-((n - phases / 2) * logs).sum()), float((phases - 1).sum())
