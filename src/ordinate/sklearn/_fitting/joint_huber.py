"""Huber's loss with a concomitant scale: Σw·(σ + σ·H(r/σ)) + Σ penalty·θ², minimised over θ and σ together.

H(z) is z² up to the threshold ε, and 2ε|z| − ε² beyond. The whole is convex. For given residuals the best
σ is found exactly, and θ takes Newton steps on what is then left, with a line search.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq

from ordinate.kernels.pair import Floats

STEPS = 2_000
_LEAST_SCALE = 1e-10  # as a share of the typical |y|; a scale of zero has no gradient
_DAMPING = 1e-6  # the share of its reweighted curvature that an outlier keeps, so that a step always exists
_ROWS_AT_A_TIME = 8192


@dataclass(frozen=True, eq=False)
class HuberFit:
    theta: Floats
    scale: float
    steps: int
    converged: bool
    collapsed: bool  # the best scale is zero, so the fit is that of least absolute error


@dataclass(frozen=True, eq=False)
class _Profile:
    """The loss as a function of the residuals, with σ profiled out."""

    weights: Floats
    threshold: float
    floor: float

    def scale(self, residuals: Floats) -> float:
        """Solve Σw·min(r²/σ², ε²) = Σw. That is concave and piecewise linear in 1/σ², so Newton ends."""
        squares, total = residuals**2, self.weights.sum()
        weighted, limit = self.weights * squares, self.threshold**2
        variance = weighted.sum() / total
        while variance > self.floor**2:
            outside = squares > limit * variance
            room = total - limit * (self.weights @ outside)
            smaller = weighted @ ~outside / room if room > 0 else variance
            if smaller >= variance * (1 - 1e-14):
                return float(np.sqrt(variance))
            variance = smaller
        return self.floor

    def pulls(self, residuals: Floats, scale: float) -> Floats:
        """Half the derivative by each residual."""
        return np.asarray(self.weights * np.clip(residuals / scale, -self.threshold, self.threshold))

    def curvature(self, x: Floats, residuals: Floats, scale: float) -> Floats:
        """Half the Hessian by θ, given that σ follows θ unless it is at its floor."""
        z = residuals / scale
        inside = np.abs(z) <= self.threshold
        damped = _DAMPING * self.threshold / np.maximum(np.abs(z), self.threshold)
        roots = np.sqrt(self.weights * np.where(inside, 1.0, damped))
        products = np.zeros((x.shape[1], x.shape[1]))
        for start in range(0, len(x), _ROWS_AT_A_TIME):
            rows = x[start : start + _ROWS_AT_A_TIME] * roots[start : start + _ROWS_AT_A_TIME, None]
            products += rows.T @ rows
        own = self.weights * z * inside
        if scale > self.floor and own @ z > 0:
            products -= (1 - _DAMPING) * np.outer(own @ x, own @ x) / (own @ z)
        return products / scale

    def step_length(self, residuals: Floats, change: Floats, slope: float, bend: float, gain: float) -> float:
        """A line search by Brent's method. The penalty's half derivative is slope + bend·length."""

        def derivative(length: float) -> float:
            moved = residuals - length * change
            return float(slope + bend * length - self.pulls(moved, self.scale(moved)) @ change)

        low, high = 0.0, 1.0
        while (last := derivative(high)) < -0.1 * gain:
            low, high = high, 4 * high
        if last <= 1e-3 * gain:
            return high
        has_root = derivative(low) < 0
        return brentq(derivative, low, high, xtol=1e-30, rtol=1e-6, disp=False) if has_root else low


def joint_huber(x: Floats, y: Floats, weights: Floats, threshold: float, penalties: Floats) -> HuberFit:
    """The columns should be independent and about orthonormal, `y` about centred, and the weights positive.

    Where the scale heads for zero, a floor under it is lowered in stages, each of which starts the next.
    """
    sizes = np.abs(y[y != 0])
    size = float(np.median(sizes)) if len(sizes) else 1.0
    loss, least = _Profile(weights, threshold, 1e-2 * size), _LEAST_SCALE * size
    theta = np.zeros(x.shape[1])
    for steps in range(1, STEPS + 1):
        residuals = y - x @ theta
        scale = loss.scale(residuals)
        downhill = loss.pulls(residuals, scale) @ x - penalties * theta
        step = _solved(loss.curvature(x, residuals, scale) + np.diag(penalties), downhill)
        gain = float(downhill @ step)
        if gain > 0:
            slope, bend = float(penalties * theta @ step), float(penalties @ step**2)
            theta = theta + loss.step_length(residuals, x @ step, slope, bend, gain) * step
        if gain > weights.sum() * scale * (1e-16 + (1e-14 * size / scale) ** 2):
            continue
        if scale > loss.floor or loss.floor <= least:
            return HuberFit(theta, loss.scale(y - x @ theta), steps, True, scale <= least)
        loss = _Profile(weights, threshold, max(loss.floor / 100, least))
    return HuberFit(theta, scale, STEPS, False, False)


def _solved(matrix: Floats, right: Floats) -> Floats:
    """With a unit diagonal, and a ridge that outweighs the rounding of the products."""
    sizes = np.sqrt(np.maximum(matrix.diagonal(), np.finfo(float).tiny))
    unit = matrix / sizes / sizes[:, None] + 1e-14 * np.eye(len(sizes))
    return np.asarray(np.linalg.solve(unit, right / sizes) / sizes)
