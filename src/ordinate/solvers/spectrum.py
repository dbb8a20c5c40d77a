"""Every ridge fit at once, from one singular value decomposition."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from ordinate.kernels.pair import Floats
from ordinate.solvers.reduced import Reduced
from ordinate.solvers.solution import TRACE_COLUMNS, Trace

PATH_POINTS = 100


class Ridges(ABC):
    """The ridge fits of one problem. Each method gives a value, or a row, for each strength λ."""

    reduced: Reduced

    @property
    @abstractmethod
    def extremes(self) -> tuple[float, float]:
        """The greatest eigenvalue of H, the penalised columns' products, and the least that is not zero."""

    @abstractmethod
    def coefficients(self, strengths: Floats) -> Floats:
        """u, as in `Reduced`."""

    @abstractmethod
    def degrees_of_freedom(self, strengths: Floats) -> Floats: ...

    @abstractmethod
    def squared_errors(self, strengths: Floats) -> Floats: ...

    @abstractmethod
    def penalised_errors(self, strengths: Floats) -> Floats: ...

    @abstractmethod
    def log_volumes(self, strengths: Floats) -> Floats:
        """log det(I + H / λ)."""

    @abstractmethod
    def variances(self, x: Any, strengths: Floats) -> Floats:
        """x'(X'WX + penalty)⁻¹x, for each row and strength. Times a row's weight, that is its leverage."""

    def grid(self) -> Floats:
        """From a penalty that leaves almost nothing of the fit to one that changes almost nothing."""
        top, bottom = self.extremes
        low = max(min(top * 1e-7, top / self.reduced.n * 1e-3, bottom * 1e-2), top * 1e-24)
        return np.geomspace(top * 1e3, low, PATH_POINTS)

    def path(self, strengths: Floats, **measures: Floats) -> Trace:
        reduced = self.reduced
        estimates = reduced.expanded(self.coefficients(strengths)) if reduced.size <= TRACE_COLUMNS else None
        df = self.degrees_of_freedom(strengths) + reduced.absorbed
        rss = self.squared_errors(strengths)
        return Trace({"ridge": strengths, "df": df, "rss": rss, **measures}, estimates)


@dataclass(frozen=True, eq=False)
class Spectrum(Ridges):
    """The thin SVD of the reduced matrix. Ridge shrinks each direction by d² / (d² + λ)."""

    reduced: Reduced
    values: Floats  # singular values
    directions: Floats  # one row each
    shares: Floats  # of the target along each
    floor: float

    @classmethod
    def of(cls, reduced: Reduced) -> Self:
        matrix = reduced.matrix
        # LAPACK is faster on a tall matrix, and keeps more of the small values with its large rows first.
        order = np.argsort(-np.abs(matrix).max(axis=0, initial=0.0), kind="stable")
        right, values, left = np.linalg.svd(matrix.T[order], full_matrices=False)
        real = values > 1e-15 * max(matrix.shape) ** 0.5 * values.max(initial=0.0)
        shares, directions = left[real] @ reduced.target, np.empty((int(real.sum()), matrix.shape[1]))
        directions[:, order] = right.T[real]
        outside = reduced.target - shares @ left[real]
        return cls(reduced, values[real], directions, shares, reduced.floor + float(outside @ outside))

    @property
    def extremes(self) -> tuple[float, float]:
        return (self.values[0] ** 2, self.values[-1] ** 2) if len(self.values) else (1.0, 1.0)

    def _shrunk_away(self, strengths: Floats) -> Floats:
        return np.asarray(strengths[:, None] / (self.values**2 + strengths[:, None]))

    def coefficients(self, strengths: Floats) -> Floats:
        return (self.shares * self.values / (self.values**2 + strengths[:, None])) @ self.directions

    def degrees_of_freedom(self, strengths: Floats) -> Floats:
        explained = self.values**2 / (self.values**2 + strengths[:, None])
        return np.asarray(self.reduced.free_rank + explained.sum(axis=1))

    def squared_errors(self, strengths: Floats) -> Floats:
        return np.asarray(self.floor + self._shrunk_away(strengths) ** 2 @ self.shares**2)

    def penalised_errors(self, strengths: Floats) -> Floats:
        return np.asarray(self.floor + self._shrunk_away(strengths) @ self.shares**2)

    def log_volumes(self, strengths: Floats) -> Floats:
        return np.asarray(np.log1p(self.values**2 / strengths[:, None]).sum(axis=1))

    def unit_errors(self, strength: float) -> Floats:
        """√diag (X'WX + penalty)⁻¹, without forming that matrix."""
        reduced, explained = self.reduced, self.values**2 / (self.values**2 + strength)
        variances = np.zeros(reduced.size)
        priors, directions = np.ones(len(reduced.penalised)), reduced.ties.transposed().after(self.directions)
        for at, basis in reduced.ties.blocks:
            priors[at] = np.square(basis).sum(axis=1)
        unexplained = np.maximum(priors - explained @ directions**2, 0)
        variances[reduced.penalised] = unexplained / strength / reduced.scales**2
        for column, slopes, own in zip(reduced.free, reduced.free_slopes, reduced.free_triangle.inverse()):
            lever = reduced.ties.after(slopes[:-1] / reduced.scales)
            left = max(float(lever @ lever - explained @ (self.directions @ lever) ** 2), 0)
            variances[column] = own @ own + left / strength
        return np.sqrt(variances)

    @cached_property
    def _rotation(self) -> Floats:
        """Takes a row of the design to its coordinates along the directions."""
        reduced, rotation = self.reduced, np.zeros((self.reduced.size, len(self.values)))
        rotation[reduced.penalised] = reduced.slopes(self.directions).T
        rotation[reduced.free] = -reduced.free_slopes[:, :-1] @ rotation[reduced.penalised]
        return rotation

    def variances(self, x: Any, strengths: Floats) -> Floats:
        along = x @ self._rotation
        variances = np.square(along, out=along) @ (1 / (self.values[:, None] ** 2 + strengths))
        variances += (self.reduced.free_triangle.whitened(x[:, self.reduced.free]) ** 2).sum(axis=1)[:, None]
        return np.asarray(variances)


def edge_note(what: str, strengths: Floats, best: int) -> tuple[str, ...]:
    if len(strengths) < 2 or 0 < best < len(strengths) - 1:
        return ()
    end = "largest" if best == 0 else "smallest"
    meaning = "the terms may explain little" if best == 0 else "little or no penalty may be needed"
    return (f"The {what} chosen is at the edge of the range searched, the {end} tried: {meaning}.",)
