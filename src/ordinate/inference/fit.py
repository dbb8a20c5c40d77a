"""A solution together with all that inference needs to know about it."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ordinate.design.date_parts import covered, split
from ordinate.design.design import Design
from ordinate.design.functions.calendar import part_of
from ordinate.design.layout import Layout
from ordinate.errors import OptionError
from ordinate.inference.absorbed import Absorbed, has_few_enough_levels, level_means
from ordinate.inference.cluster_df import ClusterDf
from ordinate.inference.drivers import Drivers
from ordinate.inference.odd_rows import OddRows
from ordinate.inference.offers import Offers
from ordinate.inference.pooled import Pooled, pooled_in
from ordinate.inference.satterthwaite import Satterthwaite
from ordinate.kernels.pair import Floats, Mask
from ordinate.moments.moments import Moments
from ordinate.options import Loss
from ordinate.solvers.factor import SparseAxes
from ordinate.solvers.problem import Problem
from ordinate.solvers.solution import Solution, Triangle


@dataclass(frozen=True, eq=False)
class Robust:
    """The covariance is σ²·L⁻ᵀ·meat·L⁻¹, so the classical meat is the identity."""

    label: str
    meat: Floats | None  # a slim model has none
    df: float
    errors: Floats
    f_statistic: float = np.nan
    levels: Floats | None = None  # as in `Meat`
    cluster_df: ClusterDf | None = None  # for CR2 and CR3; a slim model has none
    f_df: float | None = None  # the denominator of the overall F, where it is not `df`


@dataclass(frozen=True, eq=False)
class Calibration:
    """Conformal scores: held-out errors over a noise scale that varies with the prediction."""

    knots: Floats
    scales: Floats
    scores: Floats  # rising; every one, or evenly spaced ranks that end at the largest
    count: int


@dataclass(frozen=True, kw_only=True, eq=False)
class Fit:
    layout: Layout
    solution: Solution
    offers: Offers
    loss: Loss | None = None
    n: float
    log_weights: float = 0.0
    moments: Moments | None = None
    response: int = 0  # among the responses of the moments
    ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    means: tuple[float, float] = (0.0, 0.0)  # of the formula's left side, and of its column
    absorbed: Absorbed | None = None
    robust: Robust | None = None
    calibration: Calibration | None = None
    odd_rows: OddRows | None = None
    residual_limit: float | None = None  # for a loss's scores: Huber's clips √w·r to it, a quantile's scales
    kept_drivers: Drivers | None = None  # in place of the moments that they come from
    kept_df: Floats | float | None = None  # `coefficient_df`, for the same reason

    @property
    def design(self) -> Design:
        return self.layout.design

    @cached_property
    def covered(self) -> Mapping[str, tuple[float, float]]:
        """The ranges beyond which a prediction extrapolates."""
        return covered(self.design, self.ranges)

    def with_dates_split(self, named: Collection[str] = ()) -> Fit:
        """The same fit, with calendar calls as columns of their own. See `date_parts.split`."""
        design = split(self.design, named)
        if not design.parts:
            return self
        ranges = {column: ends for column, ends in self.ranges.items() if column in design.ranged}
        for name, call in design.parts.items():
            column = call.column
            if not call.period and name in design.ranged and column in self.ranges:
                first, last = part_of(call.function, np.array(self.ranges[column]), design.zones.get(column))
                ranges[name] = float(first), float(last)
        # A `cut` of a part has a new name.
        before, after = (map(each.category, each.factors) for each in (self.design, design))
        levels = {new: self.layout.levels[old] for old, new in zip(before, after) if old and new}
        return replace(self, layout=replace(self.layout, design=design, levels=levels), ranges=ranges)

    @property
    def n_absorbed(self) -> int:
        """The absorbed levels that are not redundant."""
        return self.absorbed.rank if self.absorbed else 0

    @property
    def pooling(self) -> float:
        """σ² over the variance of the absorbed levels, or zero if they are not pooled."""
        return self.solution.shrinkage.pooling if self.solution.shrinkage else 0.0

    @cached_property
    def pooled(self) -> list[Pooled]:
        return pooled_in(self.layout, self.solution, self.absorbed)

    @property
    def df_model(self) -> float:
        """Effective degrees of freedom, with those of the absorbed levels."""
        shrinkage = self.solution.shrinkage
        return self.solution.df_model + (
            shrinkage.level_df if shrinkage and self.pooling else self.n_absorbed
        )

    @property
    def df_resid(self) -> float:
        return max(self.n - self.df_model, 0)

    @property
    def sigma(self) -> float:
        if self.solution.noise:
            return self.solution.noise[0]
        return float(self.solution.residual_norm / self.df_resid**0.5) if self.df_resid > 1e-9 else np.nan

    @property
    def df_tests(self) -> float:
        """The degrees of freedom of t in tests and intervals. Below one, its quantiles mean nothing."""
        if self.robust:
            return self.robust.df
        return self.solution.noise[1] if self.solution.noise else max(self.df_resid, float(self.df_resid > 0))

    @property
    def has_own_df(self) -> bool:
        """Whether each test has degrees of freedom of its own, in place of `df_tests`."""
        if self.kept_df is not None or (self.robust and self.robust.cluster_df):
            return True
        return self.offers.mixed and self.solution.noise is not None

    @property
    def df_overall_f(self) -> float:
        return self.robust.f_df if self.robust and self.robust.f_df is not None else self.df_tests

    @cached_property
    def _satterthwaite(self) -> Satterthwaite:
        assert self.solution.noise
        return Satterthwaite.of(self.pooled, self.triangle("A test"), self.level_means, self.solution.noise)

    def df_of(self, z: Floats, own: Floats | float = 0.0, own_change: Floats | float = 0.0) -> Floats:
        """As `Satterthwaite.df`, and no more than any robust errors allow."""
        if self.robust and self.robust.cluster_df:
            return self.robust.cluster_df.df(z)
        return np.minimum(
            self._satterthwaite.df(z, own, own_change), self.robust.df if self.robust else np.inf
        )

    def joint_df(self, z: Floats) -> float:
        """The denominator of F, for contrasts in whitened coordinates."""
        if self.robust and self.robust.cluster_df:
            return self.robust.cluster_df.joint(z)[1]
        if not self.has_own_df:
            return self.df_tests
        return min(self._satterthwaite.joint_df(z), self.robust.df if self.robust else np.inf)

    @cached_property
    def coefficient_df(self) -> Floats | float:
        if self.kept_df is not None:
            return self.kept_df
        return self.df_of(self.triangle("A test").inverse()) if self.has_own_df else self.df_tests

    @property
    def tested(self) -> Mask | bool:
        """Which coefficients have a test."""
        return ~self.layout.penalised if self.offers.mixed else self.offers.tests

    @property
    def typical_weight(self) -> float:
        """The geometric mean of the precision weights."""
        return float(np.exp(self.log_weights / self.n))

    @property
    def error_kind(self) -> str | None:
        if self.robust:
            return self.robust.label
        if self.solution.unit_errors is None:
            return None
        if self.loss:
            return "Huber's"
        return "posterior" if self.offers.shrinks and not self.offers.mixed else "classical"

    def std_errors(self) -> Floats:
        if self.robust:
            return self.robust.errors
        unit = self.solution.unit_errors
        return np.full(len(self.solution.aliased), np.nan) if unit is None else unit * self.sigma

    @property
    def sparse_axes(self) -> SparseAxes | None:
        """Where whitened rows are sparse. They are not once the means of absorbed levels are taken off."""
        triangle = self.solution.triangle
        return triangle.factor.sparse_axes if triangle and not self.absorbed else None

    @cached_property
    def meat_in_axes(self) -> Floats:
        """The robust meat, turned into the `sparse_axes`."""
        assert self.sparse_axes and self.robust and self.robust.meat is not None
        return self.sparse_axes.rotated(self.robust.meat)

    def whitened_estimates(self) -> Floats:
        """L'θ, with any dependent column's share moved to the columns that it equals."""
        solution = self.solution
        assert solution.triangle is not None
        theta = solution.estimates.hi
        basic = theta + sum(theta[j] * relation for j, relation in solution.relations.items())
        return np.asarray(basic[solution.triangle.kept] @ solution.triangle.lower)

    def why_no_moments(self) -> str:
        return self.offers.no_moments or (
            "this model has none: it was saved slim, or fitted on a very wide design. "
            "Fit it again, or use a full save"
        )

    def moments_for(self, purpose: str) -> Moments:
        if self.moments is None:
            raise OptionError(f"{purpose} needs the moments, and {self.why_no_moments()}.")
        return self.moments

    def problem(self, purpose: str) -> Problem:
        """Within the levels of an absorbed category, but not within those of a pooled one."""
        moments = self.moments_for(purpose)
        if self.design.formula.pools:
            moments = replace(moments, absorbed=None)
        return Problem.of(moments, self.layout.keys, [self.response])

    def spreads(self, purpose: str) -> Floats:
        """Standard deviations of the columns, and last of the response, over all rows: not within levels."""
        problem = Problem.of(
            replace(self.moments_for(purpose), absorbed=None), self.layout.keys, [self.response]
        )
        return np.asarray(problem.spreads()[0] / problem.weight**0.5)

    def triangle(self, purpose: str, *, least_squares: bool = False) -> Triangle:
        """The factor, or an error that says why this model cannot serve the purpose."""
        solution = self.solution
        if least_squares and not self.offers.tests:
            raise OptionError(
                f"{purpose} is for plain least squares, and this is a {solution.method} fit. "
                "Fit a formula with no penalty, bounds, smooth or pooled term; a curve may be ns(x, df=4)."
            )
        if solution.triangle is not None:
            import scipy.linalg  # noqa: F401 (loaded before the pass, so that its threads can be limited)

            return solution.triangle
        if self.moments is None:
            cause = f"the moments, and {self.why_no_moments()}"
        elif self.loss:
            cause = "standard errors, which this fit lacks, as its notes explain"
        elif not solution.converged:
            cause = "a fit that has converged. Let the solver run longer"
        else:
            cause = (
                f"a Gaussian posterior, which this {solution.method} fit lacks. "
                "Use least squares, ridge or Bayes, without bounds"
            )
        raise OptionError(f"{purpose} needs {cause}.")

    @property
    def has_leverages(self) -> bool:
        return (
            self.offers.squares and self.solution.triangle is not None and has_few_enough_levels(self.moments)
        )

    def require_squares(self, purpose: str, advice: str = "") -> None:
        if not self.offers.squares:
            raise OptionError(
                f"{purpose} is for a fit that minimises squared error, and {self.solution.method} does not. "
                f"{advice}".strip()
            )

    @cached_property
    def drivers(self) -> Drivers | None:
        """None only for a file of format 1 that has no moments."""
        if self.moments is None:
            return self.kept_drivers
        effects = self.absorbed.effects if self.absorbed else None
        return Drivers.of_moments(self.layout, self.solution.estimates, self.moments, self.response, effects)

    def drivers_for(self, purpose: str) -> Drivers:
        if self.drivers is None:
            raise OptionError(
                f"{purpose} needs the means of the training columns, and this file has none: "
                "an earlier release "
                "saved it slim, or from a fit without moments such as SGD. Fit the model again."
            )
        return self.drivers

    @cached_property
    def level_means(self) -> tuple[Floats, Floats]:
        """For an absorbed category: each level's weight, and its means of the model's columns."""
        assert self.moments is not None
        return level_means(self.moments, self.layout.keys, self.pooling)
