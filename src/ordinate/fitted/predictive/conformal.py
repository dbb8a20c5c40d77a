"""Intervals from held-out errors, scaled to the noise near each prediction."""

import math
from dataclasses import dataclass

import numpy as np

from ordinate.errors import OptionError
from ordinate.kernels.pair import Floats

SAMPLE_ROWS = 100_000
_ROWS_A_BIN, _MOST_BINS, _MOST_SCORES = 150, 10, 2_000


@dataclass(frozen=True, eq=False)
class Calibration:
    """Conformal scores: held-out errors over a noise scale that varies with the prediction."""

    knots: Floats
    scales: Floats
    scores: Floats  # rising; every one, or evenly spaced ranks that end at the largest
    count: int


def calibrate(predictions: Floats, errors: Floats, counts: Floats, copies: float = 1.0) -> Calibration:
    """The scale joins the upper-tail error of each bin of predictions, and is flat beyond the end bins.

    If the average row is one of several `copies`, there are that many times fewer errors than it seems.
    """
    share = min(1, SAMPLE_ROWS / counts.sum())
    distinct = min(round(counts.sum() / copies), SAMPLE_ROWS)
    repeats = np.diff(np.rint(np.cumsum(counts) * share), prepend=0).astype(np.int64)
    predictions, errors = np.repeat(predictions, repeats), np.repeat(errors, repeats)
    order = np.argsort(predictions, kind="stable")
    sizes = np.abs(errors)
    bins = np.array_split(order, int(np.clip(distinct // _ROWS_A_BIN, 1, _MOST_BINS)))
    knots, places = np.unique([np.median(predictions[rows]) for rows in bins], return_inverse=True)
    tails = np.array([np.quantile(sizes[rows], [0.8, 0.85, 0.9, 0.95]).mean() for rows in bins])
    scales = np.maximum(np.bincount(places, tails) / np.bincount(places), 0.01 * sizes.mean() or 1.0)
    scores = np.sort(sizes / np.interp(predictions, knots, scales))
    kept = min(distinct, _MOST_SCORES)
    ranks = -(-np.arange(1, kept + 1) * len(scores) // kept)  # evenly spaced, rounded up
    return Calibration(knots, scales, scores[ranks - 1], distinct)


def half_widths(calibration: Calibration, predictions: Floats, level: float) -> Floats:
    rank = math.ceil((calibration.count + 1) * level - 1e-9)
    if rank > calibration.count:
        needed = math.ceil(level / (1 - level) - 1e-9)
        raise OptionError(
            f"A conformal interval at level {level:g} needs {needed} calibration rows, and this model had "
            f"{calibration.count}. Lower --level."
        )
    score = calibration.scores[-(-max(rank, 1) * len(calibration.scores) // calibration.count) - 1]
    return np.asarray(score * np.interp(predictions, calibration.knots, calibration.scales))
