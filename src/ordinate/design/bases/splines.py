"""Spline bases, all held as piecewise polynomials so that NumPy and SQL evaluate them alike."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, ClassVar

import numpy as np

from ordinate import limits
from ordinate.design.functions.kinds import Basis, State, Value, count_option, rounded
from ordinate.design.quantiles import Quantiles
from ordinate.errors import DataError
from ordinate.formula.functions import Misuse, Option
from ordinate.formula.literals import are_numbers, items
from ordinate.kernels.pair import Floats


def _are_knots(value: Any) -> bool:
    knots = items(value)
    return are_numbers(knots) and all(map(math.isfinite, knots)) and len(knots) <= limits.SPLINE_COLUMNS


def _are_bounds(value: Any) -> bool:
    return _are_knots(value) and len(items(value)) == 2 and value[0] < value[1]


_DF = count_option(None, limits.SPLINE_COLUMNS)
_DEGREE = count_option(3, limits.POLYNOMIAL_DEGREE)
_KNOTS = Option(None, _are_knots, f"at most {limits.SPLINE_COLUMNS} numbers, as in knots=[10, 20]")
_BOUNDS = Option(None, _are_bounds, "two rising numbers, as in bounds=[0, 100]")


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
        """Each column at x, by Horner's rule."""
        piece = np.searchsorted(self.breaks, x, side="right")
        u = (x - self.origins[piece]) / self.widths[piece]
        columns = []
        for powers in self.coefficients.transpose(2, 1, 0):
            value = powers[-1][piece]
            for coefficients in powers[-2::-1]:
                value = value * u + coefficients[piece]
            columns.append(value)
        return columns


def b_splines(knots: State, degree: int) -> Piecewise:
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
def _without_first(knots: State, degree: int) -> Piecewise:
    """R's `bs` leaves out the first B-spline, since they all add up to the intercept."""
    full = b_splines(knots, degree)
    return Piecewise(full.breaks, full.coefficients[:, :, 1:])


@lru_cache(maxsize=512)
def _natural(knots: State) -> Piecewise:
    """R's `ns`: the cubic splines with no curvature at the bounds (a null space, by QR), straight beyond."""
    cubic = _without_first(knots, 3)
    curvature = cubic.coefficients[[0, -1], 2].T + 0.0
    coefficients = cubic.coefficients @ np.linalg.qr(curvature, mode="complete")[0][:, 2:]
    coefficients[[0, -1], 2:] = 0
    return Piecewise(cubic.breaks, coefficients)


class Spline(Basis):
    """The state is the knots, between the two bounds."""

    @abstractmethod
    def pieces(self, state: State) -> Piecewise: ...

    def accepts(self, state: State) -> bool:
        if len(state) > limits.SPLINE_COLUMNS + 2:
            return False
        rises = list(state) == sorted(state) and 0 < state[-1] - state[0] < 1e307  # a wider span overflows
        return rises and self.pieces(state).coefficients.shape[2] == self.width(state)

    def columns(self, x: Value, state: State) -> list[Value]:
        return list(self.pieces(state)(rounded(x)))

    def derivatives(self, x: Floats, state: State) -> list[Floats]:
        return self.pieces(state).derivative()(x)


class BSpline(Spline):
    takes: ClassVar = {"df": _DF, "knots": _KNOTS, "degree": _DEGREE, "bounds": _BOUNDS}

    def check_together(self) -> None:
        if {"df", "knots"} <= dict(self.options).keys():
            raise Misuse(self, "Give df or knots, not both.")
        if self.width(()) < self.degree:
            raise Misuse(self, f"df must be at least the degree, {self.degree}.")

    @property
    def knots(self) -> State | None:
        given = self.option("knots")
        return None if given is None else tuple(sorted(items(given)))

    def learn(self, summary: Quantiles) -> State:
        """As in R, knots that are not given go at even quantiles of the values within the bounds."""
        low, high = self.option("bounds") or (float(summary.lows[0]), float(summary.highs[-1]))
        inside = (summary.highs >= low) & (summary.lows <= high)
        if low == high or not inside.any():
            raise DataError(
                f"{self.key} cannot be formed: its argument does not vary within the bounds. Remove the term."
            )
        if (knots := self.knots) is None:
            count = self.width(()) - self.degree
            within = Quantiles(summary.lows[inside], summary.highs[inside], summary.counts[inside])
            knots = tuple(np.clip(within.at(np.arange(1, count + 1) / (count + 1)), low, high).tolist())
        if knots and not low <= knots[0] <= knots[-1] <= high:
            raise DataError(
                f"{self.key} has a knot outside the range of its argument, {low:g} to {high:g}. "
                "Move it, or give bounds=[…]."
            )
        return (low, *knots, high)

    def width(self, state: State) -> int:
        return int(self.option("df") or len(self.knots or ()) + self.degree)

    def pieces(self, state: State) -> Piecewise:
        return _without_first(state, self.degree)


class NaturalSpline(BSpline):
    takes: ClassVar = {"df": _DF, "knots": _KNOTS, "bounds": _BOUNDS}

    def pieces(self, state: State) -> Piecewise:
        return _natural(state)
