"""Spline bases, all held as piecewise polynomials so that NumPy and SQL evaluate them alike."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ordinate.kernels.pair import Floats

# How large the prior expects a smooth's parts to be, beside the effect of a level. Model files rely on these.
_TREND, _BEND = 2.0, 10.4


@dataclass(frozen=True, eq=False)
class Piecewise:
    """Piece i holds from breaks[i-1] up to breaks[i], in powers of (x − origins[i]) / widths[i]."""

    breaks: Floats
    coefficients: Floats  # pieces × powers × columns

    @property
    def origins(self) -> Floats:
        return np.concatenate([self.breaks[:1], self.breaks])

    @property
    def widths(self) -> Floats:
        gaps = np.diff(self.breaks)
        return np.concatenate([gaps[:1], gaps, gaps[-1:]])

    def derivative(self) -> "Piecewise":
        powers = np.arange(1, self.coefficients.shape[1])[:, None]
        return Piecewise(self.breaks, self.coefficients[:, 1:] * powers / self.widths[:, None, None])

    def __call__(self, x: Floats) -> list[Floats]:
        piece = np.searchsorted(self.breaks, x, side="right")
        u = (x - self.origins[piece]) / self.widths[piece]
        columns = []
        for powers in self.coefficients.transpose(2, 1, 0):
            value = powers[-1][piece]
            for coefficients in powers[-2::-1]:
                value = value * u + coefficients[piece]
            columns.append(value)
        return columns


def _b_splines(knots: tuple[float, ...], degree: int) -> Piecewise:
    """Cox and de Boor's recursion, run on each piece's polynomial. The end pieces carry on outside."""
    padded = np.array([knots[0]] * degree + list(knots) + [knots[-1]] * degree)
    frame = Piecewise(np.unique(knots), np.empty(0))
    lefts = np.concatenate([frame.breaks[:1], frame.breaks[:-1], frame.breaks[-2:-1]])
    origins, widths = frame.origins[:, None, None], frame.widths[:, None, None]
    basis = np.zeros((len(lefts), degree + 1, len(padded) - 1))
    basis[np.arange(len(lefts)), 0, np.searchsorted(padded, lefts, side="right") - 1] = 1
    for order in range(1, degree + 1):
        spans = padded[order:] - padded[:-order]
        scaled = basis / np.where(spans > 0, spans, np.inf)
        raised = np.roll(scaled, 1, axis=1) * widths
        rising = scaled * (origins - padded[:-order]) + raised
        falling = scaled * (padded[order:] - origins) - raised
        basis = rising[:, :, :-1] + falling[:, :, 1:]
    return Piecewise(frame.breaks, basis)


@lru_cache(maxsize=512)
def b_spline_basis(knots: tuple[float, ...], degree: int) -> Piecewise:
    """R's `bs`. The knots include the two bounds."""
    full = _b_splines(knots, degree)
    return Piecewise(full.breaks, full.coefficients[:, :, 1:])


@lru_cache(maxsize=512)
def natural_basis(knots: tuple[float, ...]) -> Piecewise:
    """R's `ns`: the cubic splines with no curvature at the bounds, and straight beyond them."""
    cubic = b_spline_basis(knots, 3)
    curvature = cubic.coefficients[[0, -1], 2].T + 0.0
    coefficients = cubic.coefficients @ np.linalg.qr(curvature, mode="complete")[0][:, 2:]
    coefficients[[0, -1], 2:] = 0
    return Piecewise(cubic.breaks, coefficients)


@lru_cache(maxsize=512)
def smooth_basis(knots: tuple[float, ...]) -> Piecewise:
    """A trend through all the knots, then one cubic step for each; all flat outside the knots.

    A ridge penalty on steps is a penalty on the differences of neighbouring B-spline coefficients.
    """
    splines = _b_splines(knots, 3)
    steps = np.cumsum(splines.coefficients[:, :, :0:-1], axis=2)[:, :, ::-1]
    trend = steps.mean(axis=2, keepdims=True)
    coefficients = np.concatenate([_TREND * trend, _BEND / steps.shape[2] * steps], axis=2)
    coefficients[[0, -1], 1:] = 0
    return Piecewise(splines.breaks, coefficients)
