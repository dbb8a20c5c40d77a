"""The slopes that Anderson and Rubin's test accepts. It keeps its level however weak the instruments are."""

import math
from itertools import pairwise

import numpy as np

from ordinate.kernels.pair import Floats
from ordinate.text import number

Stretch = tuple[float, float]


def accepted(
    gaps: tuple[Floats, Floats], covariances: tuple[Floats, Floats, Floats], limit: float
) -> list[Stretch]:
    """The t at which g'V⁻¹g ≤ limit, where g = g₀ + t·g₁ and V = V₀ + t·V₁ + t²·V₂.

    The ends are where limit·V − gg' is singular, which is a quadratic eigenvalue problem.
    """
    from scipy.linalg import eigvals

    (g0, g1), size = gaps, len(gaps[0])
    outer = np.outer(g0, g0), np.outer(g0, g1) + np.outer(g1, g0), np.outer(g1, g1)
    a0, a1, a2 = (limit * covariance - part for covariance, part in zip(covariances, outer))
    scale, zero, one = np.abs(a0).max(), np.zeros((size, size)), np.eye(size)
    companion = np.block([[zero, one], [-a0 / scale, -a1 / scale]])
    roots = eigvals(companion, np.block([[one, zero], [zero, a2 / scale]]))
    ends = np.unique(roots[np.isfinite(roots) & (roots.imag == 0)].real).tolist()

    def is_accepted(t: float) -> bool:
        return bool(np.linalg.eigvalsh(a0 + t * a1 + t * t * a2)[0] >= 0)

    far = 1 + 2 * max(map(abs, ends), default=0)
    stretches: list[Stretch] = []
    for low, high in pairwise([-math.inf, *ends, math.inf]):
        if is_accepted((max(low, -far) + min(high, far)) / 2):
            start = stretches.pop()[0] if stretches and stretches[-1][1] == low else low
            stretches.append((start, high))
    return stretches


def in_words(stretches: list[Stretch]) -> str:
    if not stretches:
        return "empty, which suggests that the instruments contradict each other"
    if stretches == [(-math.inf, math.inf)]:
        return "the whole line, so the data do not settle it"

    def one(low: float, high: float) -> str:
        if math.isinf(low):
            return f"below {number(high)}"
        return f"above {number(low)}" if math.isinf(high) else f"from {number(low)} to {number(high)}"

    return ", or ".join(one(*stretch) for stretch in stretches)
