"""Robust standard errors: which kind was asked for, and what a fit keeps of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ordinate.design.design import Design
from ordinate.fitted.cluster_df import ClusterDf
from ordinate.kernels.pair import Floats, Mask
from ordinate.solvers.arrow import Arrow
from ordinate.text import as_typed

KINDS = ("classical", "HC0", "HC1", "HC2", "HC3", "HAC")
_HARMLESS = 0.1  # were this share of its variance missed, an interval of 95% would still cover 93.7%


def why_no_errors(design: Design) -> str:
    """For a model whose robust errors were lost; the end of a sentence."""
    option = as_typed("--se classical", 'se="classical"')
    why = "robust errors need the old rows, which updates and merges do not have. Fit all the rows together"
    other = (
        f"Or, if classical errors will do, give {option} to update or merge, which also takes a single model"
    )
    return f"{why}. {other}" if design.weighting.has_likelihood else why


@dataclass(frozen=True)
class Sandwich:
    """Which robust errors are asked for."""

    kind: str  # one of KINDS. With clusters, "classical" is the usual small-sample factor
    clusters: tuple[str, ...] = ()
    lags: int | None = None

    @property
    def ties_rows(self) -> bool:
        """Whether the errors of different rows may be correlated."""
        return bool(self.clusters) or self.kind == "HAC"

    @property
    def leverage_power(self) -> float:
        """The power of 1 − leverage by which residuals are divided."""
        return {"HC2": 0.5, "HC3": 1.0}.get(self.kind, 0.0)


@dataclass(frozen=True, eq=False)
class Unmeasured:
    """The directions of θ whose variance the residuals cannot show, as where one cluster alone fixes one.

    Whatever has more than a harmless share of its classical variance in them gets no error and no test.
    """

    directions: Floats  # whitened rows, each of length one at most
    cause: str  # what they rest on, such as "one cluster of g alone"

    @classmethod
    def of(cls, directions: Floats, cause: str) -> Self | None:
        return cls(directions, cause) if len(directions) else None

    @classmethod
    def joined(cls, parts: Sequence[Self | None]) -> Self | None:
        if not (found := [part for part in parts if part]):
            return None
        return cls(np.vstack([part.directions for part in found]), " or on ".join(p.cause for p in found))

    def spoils(self, z: Floats, others: Floats | float = 0.0) -> Mask:
        """For each whitened contrast. `others` is what absorbed levels add to its classical variance."""
        return self.hides(z @ self.directions.T, np.einsum("ij,ij->i", z, z) + others)

    @staticmethod
    def hides(parts: Floats, variances: Floats | float) -> Mask:
        """The same from each contrast's parts along the directions, and its classical variance."""
        return np.asarray(np.square(parts).sum(axis=1) > _HARMLESS * variances)

    def spoils_test(self, axes: Floats | slice) -> bool:
        """Whether it spoils any contrast that these orthonormal rows, or these coordinates, span."""
        parts = self.directions.T[axes] if isinstance(axes, slice) else axes @ self.directions.T
        squares = np.square(parts).sum(axis=0)  # the greatest share lies between their largest and their sum
        if squares.sum() <= _HARMLESS or squares.max() > _HARMLESS:
            return bool(squares.sum() > _HARMLESS)
        return bool(np.linalg.norm(parts, 2) ** 2 > _HARMLESS)


@dataclass(frozen=True, eq=False)
class Robust:
    """The covariance is σ²·L⁻ᵀ·meat·L⁻¹, so the classical meat is the identity."""

    sandwich: Sandwich | None  # None for a likelihood's own, which nobody asked for
    label: str
    meat: Floats | Arrow | None  # a slim model has none
    df: float
    errors: Floats
    f_statistic: float = np.nan
    levels: Floats | None = None  # as in `Meat`
    cluster_df: ClusterDf | None = None  # for CR2 and CR3; a slim model has none
    f_df: float | None = None  # the denominator of the overall F, where it is not `df`
    unmeasured: Unmeasured | None = None  # a slim model has none

    @property
    def ties_rows(self) -> bool:
        return self.sandwich is not None and self.sandwich.ties_rows
