"""A solution together with all that inference needs to know about it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ordinate.design.design import Design
from ordinate.design.layout import Layout, LevelsByColumn, levels_in
from ordinate.design.questions.date_parts import covered
from ordinate.errors import OptionError
from ordinate.fitted.cluster_df import ClusterDf
from ordinate.fitted.levels.base import Levels
from ordinate.fitted.levels.categories import PooledCategory, pooled_in
from ordinate.fitted.levels.doubt import LevelDoubt
from ordinate.fitted.levels.satterthwaite import Satterthwaite
from ordinate.fitted.likelihoods.base import Likelihood
from ordinate.fitted.linear import LinearPredictor
from ordinate.fitted.links import Link
from ordinate.fitted.memory import Memory
from ordinate.fitted.offers import Offers
from ordinate.fitted.predictive.conformal import Calibration
from ordinate.fitted.predictive.gaps import gap_deviations, terms_of_gaps
from ordinate.fitted.predictive.limits import Limits
from ordinate.fitted.predictive.noise import Noise
from ordinate.fitted.predictive.odd_rows import OddRows
from ordinate.fitted.predictive.wander import Wander
from ordinate.fitted.robust import Robust, Unmeasured, why_no_errors
from ordinate.fitted.term_sizes import TermSizes
from ordinate.kernels.pair import Floats, Mask
from ordinate.moments.moments import Moments
from ordinate.solvers.arrow import Arrow
from ordinate.solvers.problem import Problem
from ordinate.solvers.solution import Solution, Triangle

_MOST_LEVERAGE = 0.9


@dataclass(frozen=True, eq=False)
class TrainingRows:
    """What a fit remembers of its rows, besides their moments."""

    n: float
    log_weights: float  # Σ log w
    ranges: Mapping[str, tuple[float, float]]
    means: tuple[float, float]  # of the formula's left side, and of its column
    memory: Memory | None = None  # if older rows were discounted
    target_range: tuple[float, float] | None = None  # None for a formula, and in formats 1 and 2

    @property
    def remembered(self) -> float:
        """The rows, each as much as it still counts."""
        return self.memory.rows if self.memory else self.n

    @property
    def typical_weight(self) -> float:
        """The geometric mean of the precision weights."""
        return float(np.exp(self.log_weights / self.n))


@dataclass(frozen=True, kw_only=True, eq=False)
class Fit:
    layout: Layout
    solution: Solution
    likelihood: Likelihood
    levels: Levels
    offers: Offers
    training: TrainingRows
    moments: Moments | None
    response: int  # among the responses of the moments
    # Of the rows as they came, where `moments` are working ones. A file may lack those between two terms.
    given_moments: Moments | None = None
    robust: Robust | None = None
    noise: Noise | None = None  # where it varies from row to row
    calibration: Calibration | None = None
    odd_rows: OddRows | None = None
    wander: Wander | None = None  # about the design's first trend
    kept_term_sizes: TermSizes | None = None  # where there are no moments, or only working ones
    kept_df: Floats | None = None  # `coefficient_df`, for the same reason
    kept_gap_deviations: Mapping[str, float] | None = None
    intercept_shift: float = 0.0  # what a target's estimates hold beyond the optimum, so that totals add up
    smooth_p_values: Floats | None = None  # of each term; NaN where it is no smooth, or has no test

    @property
    def design(self) -> Design:
        return self.layout.design

    @property
    def n(self) -> float:
        return self.training.n

    @property
    def effective_n(self) -> float:
        """Kish's: as many rows of equal sampling weight would tell as much."""
        return self.n / self.design.weighting.design_effect

    @property
    def method(self) -> str:
        return self.likelihood.method or self.solution.method

    @property
    def link(self) -> Link:
        return self.likelihood.link(self.design)

    @cached_property
    def linear(self) -> LinearPredictor:
        """Its residuals are weighted as θ was fitted."""
        working = self.noise.working if self.noise and self.noise.joint else self.likelihood.working
        return LinearPredictor(self.layout, self.solution.estimates, self.levels, self.response, working)

    @property
    def has_precisions(self) -> bool:
        """Whether some rows were taken to be noisier than others."""
        return self.design.noise is not None or self.design.weighting.are_precisions

    @cached_property
    def limits(self) -> Limits:
        rise = 0.0
        for column, trend in self.design.trends.items():
            call = self.design.plain_curves[column]
            heights = self.solution.estimates.hi[self.layout.columns_of_curve(call)]
            before, after = self.design.hats_of(call).unfold(heights, 0)[-2:].tolist()
            rise += max(after - before, 0.0) if trend.share else 0.0
        return Limits.of(self.training.target_range, self.likelihood, rise)

    def mean(self, linear: Floats) -> Floats:
        """The prediction at these values of the linear predictor."""
        mean = self.likelihood.mean(linear)
        return np.where(np.isfinite(linear), np.clip(mean, *self.limits), np.nan) if self.limits else mean

    @cached_property
    def covered(self) -> Mapping[str, tuple[float, float]]:
        """The ranges beyond which a prediction extrapolates."""
        return covered(self.design, self.training.ranges)

    @cached_property
    def slope_levels(self) -> LevelsByColumn:
        """Of the categories that are slopes of a grouping, and in no term."""
        each = map(levels_in, self.design.slope_designs, self.levels.slope_keys)
        return {
            column: own for found in each for column, own in found.items() if column not in self.layout.levels
        }

    @cached_property
    def pooled(self) -> list[PooledCategory]:
        return pooled_in(self.layout, self.solution, self.levels)

    @property
    def random_effects(self) -> list[PooledCategory]:
        """The pooled categories that tests allow for."""
        return self.pooled if self.likelihood.has_random_effects else []

    def effects_asked_for(self, columns: Collection[str]) -> Mask:
        """Of the levels' effects. A random one is zero, the population's, unless its grouping is named."""
        are_all = self.levels.are_free or not self.random_effects
        each = [are_all or self.design.takes_part(own, columns) for own in self.levels.groupings]
        return np.repeat(np.array(each, bool), np.diff(self.levels.starts))

    @cached_property
    def level_doubt(self) -> LevelDoubt | None:
        """For the spreads that the solution's own `doubt` leaves out."""
        categories = self.random_effects or [each for each in self.pooled if each.columns is None]
        weight = self.training.remembered * self.training.typical_weight
        return LevelDoubt.of(categories, self.solution, self.levels, weight)

    @property
    def has_model_level_errors(self) -> bool:
        """Whether the doubt about a level's own effect is the model's, and no sandwich measured it."""
        return self.robust is None or (bool(self.pooled) and self.robust.levels is None)

    @property
    def df_model(self) -> float:
        """Effective degrees of freedom, with those of the levels."""
        return self.solution.df_model + self.levels.df

    @property
    def df_resid(self) -> float:
        memory = self.training.memory
        return memory.spare_rows(self.df_model) if memory else max(self.n - self.df_model, 0)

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
        if self.likelihood.has_known_variance and not self.likelihood.has_random_effects:
            return np.inf
        return self.solution.noise[1] if self.solution.noise else max(self.df_resid, float(self.df_resid > 0))

    @cached_property
    def own_df(self) -> ClusterDf | Satterthwaite | None:
        """What gives each test degrees of freedom of its own, in place of `df_tests`."""
        if self.robust and self.robust.cluster_df:
            return self.robust.cluster_df
        most = self.robust.df if self.robust else np.inf
        return Satterthwaite.of(self.random_effects, self.solution, self.levels, most)

    @cached_property
    def coefficient_df(self) -> Floats | None:
        """None where every coefficient has `df_tests`."""
        if self.kept_df is not None or self.own_df is None:
            return self.kept_df
        df = self.own_df.each(self.triangle("A test").inverse())
        return np.where(self.level_doubt.columns, self.df_tests, df) if self.level_doubt else df

    @property
    def tested(self) -> Mask | bool:
        """Which coefficients have a test."""
        return ~self.layout.penalised if self.offers.free_tests else self.offers.tests

    @property
    def error_kind(self) -> str | None:
        if self.robust:
            return self.robust.label
        if self.solution.unit_errors is None:
            return None
        is_posterior = self.offers.shrinks and not self.offers.free_tests and self.likelihood.has_leverages
        return "posterior" if is_posterior else self.likelihood.own_errors

    @property
    def unit_errors(self) -> Floats | None:
        """The solution's, with the doubt about the spreads."""
        unit, doubt = self.solution.unit_errors, self.level_doubt
        return np.hypot(unit, doubt.of_coefficients) if doubt and unit is not None else unit

    def std_errors(self) -> Floats:
        if self.robust:
            doubt = self.sigma * self.level_doubt.of_coefficients if self.level_doubt else None
            return self.robust.errors if doubt is None else np.hypot(self.robust.errors, doubt)
        unit = self.unit_errors
        return np.full(len(self.solution.aliased), np.nan) if unit is None else unit * self.sigma

    @cached_property
    def meat(self) -> Floats | Arrow | None:
        """The covariance of the whitened estimates over σ², unless that is the identity."""
        meat, triangle = self.robust.meat if self.robust else None, self.solution.triangle
        if self.solution.doubt is None or triangle is None:
            return meat
        doubt = triangle.lower.T @ self.solution.doubt[triangle.kept]
        return np.asarray((np.eye(triangle.rank) if meat is None else np.asarray(meat)) + doubt @ doubt.T)

    @property
    def unmeasured(self) -> Unmeasured | None:
        return self.robust.unmeasured if self.robust else None

    @cached_property
    def meat_in_axes(self) -> Floats:
        """The robust meat, turned into the factor's sparse axes."""
        axes = self.triangle("A robust error").factor.sparse_axes
        assert axes and self.meat is not None
        return axes.rotated(axes.rotated(np.asarray(self.meat)).T)

    def whitened_estimates(self) -> Floats:
        """L'θ, with any dependent column's share moved to the columns that it equals."""
        solution = self.solution
        assert solution.triangle is not None
        theta = solution.estimates.hi
        basic = theta + sum(theta[j] * relation for j, relation in solution.relations.items())
        return solution.triangle.factor.times(basic[solution.triangle.kept], transposed=True)

    def why_no_moments(self) -> str:
        slim = "this model has none: it was saved slim, or fitted on a very wide design."
        return self.offers.no_moments or f"{slim} Fit it again, or use a full save"

    def moments_for(self, purpose: str) -> Moments:
        if self.moments is None:
            raise OptionError(f"{purpose} needs the moments, and {self.why_no_moments()}.")
        return self.moments

    def problem(self, purpose: str) -> Problem:
        return Problem.of(self.levels.within(self.moments_for(purpose)), self.layout.keys, [self.response])

    def triangle(self, purpose: str, *, least_squares: bool = False) -> Triangle:
        """The factor, or an error that says why this model cannot serve the purpose."""
        if least_squares and not self.offers.tests:
            raise OptionError(
                f"{purpose} needs free terms, as in plain least squares, which this {self.method} fit lacks. "
                "Fit without --auto, a penalty, bounds, monotone columns or a descent. "
                "You may write smooths and random effects."
            )
        if self.solution.triangle is not None:
            import scipy.linalg  # noqa: F401 (loaded before the pass, so that its threads can be limited)

            return self.solution.triangle
        if self.offers.lost_errors:
            cause = f"standard errors, and this model has none: {why_no_errors(self.design)}"
        elif self.moments is None:
            cause = f"the moments, and {self.why_no_moments()}"
        elif not (self.likelihood.has_gaussian_noise or self.likelihood.link_name):
            cause = "standard errors, which this fit lacks, as its notes explain"
        elif not self.solution.converged:
            cause = "a fit that has converged. Let the solver run longer"
        else:
            others = "ridge or no penalty" if self.likelihood.link_name else "least squares, ridge or Bayes"
            cause = f"a Gaussian posterior, which this {self.method} fit lacks. Use {others}, without bounds"
        raise OptionError(f"{purpose} needs {cause}.")

    @property
    def has_leverages(self) -> bool:
        has_factor = self.solution.triangle is not None
        return has_factor and self.likelihood.has_leverages and self.levels.has_leverages

    @property
    def mean_leverage(self) -> float:
        """Short of one, even where there are more columns than rows."""
        return min(self.df_model / self.n, _MOST_LEVERAGE)

    @property
    def is_projection(self) -> bool:
        """Whether the fit projects onto its own columns, so that the hat matrix is ZZ' for whitened Z."""
        return self.has_leverages and self.offers.tests and not self.levels

    def require_squares(self, purpose: str, advice: str = "") -> None:
        if not self.likelihood.is_least_squares:
            refusal = f"{purpose} is for a fit that minimises squared error, and {self.method} does not."
            raise OptionError(f"{refusal} {advice}".strip())

    @cached_property
    def term_sizes(self) -> TermSizes | None:
        """None only for a file of format 1 that has no moments."""
        if self.moments is None or self.kept_term_sizes:
            return self.kept_term_sizes
        theta = self.solution.estimates
        return TermSizes.of_moments(self.layout, theta, self.moments, self.response, self.levels)

    @cached_property
    def gap_deviations(self) -> Mapping[str, float]:
        """How far the linear predictor may be off where each column is imputed. Early formats had no such."""
        if self.kept_gap_deviations is not None or self.design.reads_as_format_2 or not self.design.imputed:
            return self.kept_gap_deviations or {}
        if self.moments:
            return gap_deviations(self.layout, self.solution.estimates.hi, self.moments, self.response)
        sizes = np.nan_to_num(self.term_sizes_for("An interval").importance)
        return {
            column: float(np.hypot.reduce(sizes[own])) for column, own in terms_of_gaps(self.layout).items()
        }

    def term_sizes_for(self, purpose: str) -> TermSizes:
        if self.term_sizes is None:
            raise OptionError(
                f"{purpose} needs the means of the training columns, and this file has none: "
                "an earlier release saved it slim, or from a fit without moments such as SGD. "
                "Fit the model again."
            )
        return self.term_sizes
