"""Robust standard errors: which kind was asked for, and what a fit keeps of them."""

from dataclasses import dataclass

import numpy as np

from ordinate.fitted.cluster_df import ClusterDf
from ordinate.kernels.pair import Floats

KINDS = ("classical", "HC0", "HC1", "HC2", "HC3", "HAC")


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
class Robust:
    """The covariance is σ²·L⁻ᵀ·meat·L⁻¹, so the classical meat is the identity."""

    sandwich: Sandwich | None  # None for a likelihood's own, which nobody asked for
    label: str
    meat: Floats | None  # a slim model has none
    df: float
    errors: Floats
    f_statistic: float = np.nan
    levels: Floats | None = None  # as in `Meat`
    cluster_df: ClusterDf | None = None  # for CR2 and CR3; a slim model has none
    f_df: float | None = None  # the denominator of the overall F, where it is not `df`

    @property
    def ties_rows(self) -> bool:
        return self.sandwich is not None and self.sandwich.ties_rows
