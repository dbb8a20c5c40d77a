"""The studentised range, for Tukey's comparison of all pairs.

SciPy's takes a twentieth of a second for each value, and a category of 30 levels has 435 pairs. The
integrands here are smooth and vanish at both ends, so the trapezoid rule on a fixed grid gives 12 digits.
"""

from functools import lru_cache

import numpy as np

from ordinate.kernels.pair import Floats

_LARGEST = np.linspace(-8, 24, 321)  # values of the largest of the means, in standard errors
_DEGREE = 10


def range_exceeds(ranges: Floats, means: int, df: float) -> Floats:
    """P(Q > q) = E over s of k·∫φ(z)·[Φ(z)^(k−1) − (Φ(z) − Φ(z − q·s))^(k−1)] dz, where df·s² is χ²."""
    from scipy.special import ndtr

    logs, chances = np.zeros(1), np.ones(1)  # of s, which is one where the variance is known
    if df != np.inf:
        width = 1 / np.sqrt(2 * df)
        logs = np.arange(-9 * width - 40 / df, min(9 * width, 2.5), min(width / 2, 0.05))
        chances = np.exp(df * (logs - np.expm1(2 * logs) / 2))
    below = ndtr(_LARGEST)
    density = np.exp(-(_LARGEST**2) / 2) * below ** (means - 1)

    def tail(q: float) -> float:
        share = np.minimum(ndtr(_LARGEST - q * np.exp(logs)[:, None]) / below, 1 - 1e-16)
        return float(chances @ -np.expm1((means - 1) * np.log1p(-share)) @ density)

    tails: Floats = np.array([tail(q) for q in ranges]) / (chances.sum() * density.sum())
    return tails.clip(max=1.0)


def range_quantiles(level: float, means: int, df: Floats) -> Floats:
    """One for each of `df`. Many are interpolated, since the log of a quantile is nearly linear in 1 / df."""
    exact = np.vectorize(lambda each: range_quantile(level, means, each), otypes=[float])
    distinct, places = np.unique(df, return_inverse=True)
    if len(distinct) <= _DEGREE:
        return np.asarray(exact(distinct)[places])
    ends = [0.999 / distinct[-1], 1 / distinct[0]]
    curve = np.polynomial.Chebyshev.interpolate(lambda x: np.log(exact(1 / x)), _DEGREE, ends)
    return np.asarray(np.exp(curve(1 / df)))


@lru_cache(maxsize=256)
def range_quantile(level: float, means: int, df: float) -> float:
    from scipy.optimize import brentq

    def excess(q: float) -> float:
        return float(range_exceeds(np.array([q]), means, df)[0]) - (1 - level)

    high = 500.0
    while excess(high) > 0:  # the tails are very heavy with one degree of freedom
        high *= 4
    return float(brentq(excess, 0, high, xtol=1e-12))
