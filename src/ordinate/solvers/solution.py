"""What every solver returns. All numbers are in the user's units."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from ordinate.design.priors import Prior
from ordinate.kernels.pair import Floats, Ints, Mask, Pair
from ordinate.solvers.factor import CholeskyFactor

Method = Literal[
    "least squares",
    "gradient descent",
    "stochastic gradient descent",
    "least norm",
    "bounded least squares",
    "ridge",
    "lasso",
    "elastic net",
    "Bayes",
    "REML",
    "Huber regression",
    "quantile regression",
    "two-stage least squares",
]


@dataclass(frozen=True, eq=False)
class Triangle:
    """The lower factor L of X'WX (plus any ridge penalty), over the columns that were kept."""

    factor: CholeskyFactor
    kept: Mask

    @property
    def rank(self) -> int:
        return len(self.factor)

    @cached_property
    def lower(self) -> Floats:
        return self.factor.dense()

    def whitened(self, matrix: Floats) -> Floats:
        """Each row x as L⁻¹x, whose squared length is x'(X'WX)⁻¹x."""
        return self.solved((matrix if self.kept.all() else matrix[:, self.kept]).T).T

    def solved(self, right: Floats, transposed: bool = False) -> Floats:
        return self.factor.solved(right, transposed)

    def inverse(self) -> Floats:
        """L⁻ᵀ, with a row of zeros for each column that was not kept. Times its transpose it is (X'WX)⁻¹."""
        rows = np.zeros((len(self.kept), self.rank))
        rows[self.kept] = self.solved(np.eye(self.rank), transposed=True)
        return rows


@dataclass(frozen=True, eq=False)
class Trace:
    """A descent's trace or a penalty's path: some measures, and the coefficients, at each point."""

    measures: Mapping[str, Floats]
    estimates: Floats | None  # left out where there are too many columns to keep


TRACE_COLUMNS = 2_000
_NO_DF = 1e-6


@dataclass(frozen=True)
class Descent:
    """How a descent went."""

    unit: Literal["step", "epoch"]
    count: int
    learning_rate: float
    momentum: float = 0.0
    distance: float | None = None  # from the exact optimum, where that is known


class SmoothTest(NamedTuple):
    """What the test of a smooth needs to know of its prior."""

    rank: int
    has_line: bool  # that is free


@dataclass(frozen=True)
class Spread:
    """How well the levels of one category tell their own variance. Variances are over σ²."""

    term: int | None  # None for each axis in turn of the groupings that have no columns
    variance: float
    total: float  # with the sampling variance of a level's mean
    df: float  # of that total: about the levels, less the coefficients that vary only between them


class Covariance(NamedTuple):
    """Of some correlated random effects, over σ², by its principal axes."""

    grouping: int
    axes: Floats  # a level's effects × its draws. Over the rows, each gives a column of mean square one
    variances: Floats  # the largest first
    rank: int  # the later variances are zero, which is held as a very small number
    df: float  # effective

    @staticmethod
    def of_intercept(variance: float, df: float) -> "Covariance":
        return Covariance(0, np.eye(1), np.array([variance]), int(df > _NO_DF), df)


@dataclass(frozen=True, eq=False)
class Shrinkage:
    """What the evidence made of each term's prior. The arrays are NaN for a term that is free."""

    df: Floats  # effective
    spreads: Floats  # the standard deviation of a category's levels, over σ; NaN for any other term
    pooling: float = 0.0  # σ² over the variance of the levels that `--auto` or a file of format 2 pooled
    level_df: float = 0.0
    scales: Floats | None = None  # where no prior ties two columns, the penalty is Σ(scale·θ)²
    tests: Mapping[int, SmoothTest] = field(default_factory=dict)  # by term
    estimated_spreads: tuple[Spread, ...] = ()  # a file of format 2 has none, and takes them as known
    covariances: tuple[Covariance, ...] = ()  # of a mixed model's groupings that have no columns

    @property
    def level_covariances(self) -> tuple[Covariance, ...]:
        return (
            (Covariance.of_intercept(1 / self.pooling, self.level_df),) if self.pooling else self.covariances
        )


class ChosenPriors(NamedTuple):
    """What it takes to solve other moments of the same columns under the same priors."""

    priors: Sequence[Prior]
    variances: Floats
    have_converged: bool
    covariances: Sequence[Covariance] = ()


@dataclass(frozen=True, kw_only=True, eq=False)
class Solution:
    method: Method
    estimates: Pair  # zero where aliased
    aliased: Mask
    residual_norm: float
    total_norm: float  # of the response about its mean, or about zero without an intercept
    explained_norm: float | None = None  # kept apart from the total, whose difference would lose a small R²
    df_model: float  # the rank, or the effective degrees of freedom
    triangle: Triangle | None = None
    unit_errors: Floats | None = None  # standard errors for σ = 1
    relations: Mapping[int, Floats] = field(default_factory=dict)  # a dependent column in terms of the others
    digits: float | None = None
    converged: bool = True
    noise: tuple[float, float] | None = None  # σ and its degrees of freedom, where a prior has a say in them
    ridge: float = 0.0  # the penalty's strength; with `shrinkage`, the factor on all the priors
    lasso: float = 0.0
    loo_rmse: float | None = None  # where leaving rows out chose the strength
    log_evidence: float | None = None
    descent: Descent | None = None
    lsqr_steps: int | None = None
    notes: tuple[str, ...] = ()
    trace: Trace | None = None
    path: Trace | None = None
    shrinkage: Shrinkage | None = None
    # D, where σ²·DD' is what doubt about the priors' strengths adds to the covariance. `unit_errors` have it.
    doubt: Floats | None = None
    # Each prior's columns and the root of its precision. A file has them only in place of the factor.
    prior_roots: tuple[tuple[Ints, Floats], ...] = ()
    chosen: ChosenPriors | None = None  # for the steps of a reweighted fit, and not saved either

    def with_doubt(self, unit_errors: Floats) -> Floats:
        """From errors that take the priors' strengths as known."""
        if self.doubt is None:
            return unit_errors
        return np.hypot(unit_errors, np.hypot.reduce(self.doubt, axis=1, initial=0.0))

    def null_space(self) -> Floats:
        """For each dependent column, a change of θ that moves no fitted value."""
        null = -np.array(list(self.relations.values()))
        null[np.arange(len(null)), list(self.relations)] = 1
        return null
