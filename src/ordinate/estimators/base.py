"""What every estimator declares, and what it is given."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar, Literal

from ordinate import limits
from ordinate.covariance.sandwich import with_robust_errors
from ordinate.design.design import Design
from ordinate.design.layout import Layout
from ordinate.design.rows.duplicates import Duplicates
from ordinate.design.rows.sample import Sample
from ordinate.errors import DataError
from ordinate.fitted.fit import Fit
from ordinate.fitted.levels.base import Levels
from ordinate.fitted.levels.kinds import unsolved_levels
from ordinate.fitted.likelihoods.base import Likelihood
from ordinate.fitted.likelihoods.gaussian import GaussianLikelihood
from ordinate.fitted.offers import Offers
from ordinate.fitted.predictive.noise import Noise
from ordinate.fitted.robust import Sandwich
from ordinate.kernels.pair import Floats
from ordinate.moments.columns import ColumnMoments
from ordinate.moments.moments import Moments
from ordinate.options import Bounds, Directions, Penalty
from ordinate.scan.partitions import Shuffled
from ordinate.scan.plans import Plan, add
from ordinate.scan.scanner import Scanner
from ordinate.solvers.exact import Factored
from ordinate.solvers.problem import Problem
from ordinate.solvers.solution import Solution

Feature = Literal["robust errors", "bounds", "descent", "absorbed", "by", "pooled"]
WhenWide = Literal["never", "past most_columns", "if rows are few"]


@dataclass(frozen=True, kw_only=True, eq=False)
class Task:
    """One response to solve for, with what the main pass found."""

    layout: Layout
    sample: Sample
    response: int  # among those of the moments
    seed: int
    n_rows: int
    log_weights: float  # Σ log w
    means: Floats  # of each response as it was given, without precision weights
    moments: Moments | None  # None if the design is too wide for them
    columns: ColumnMoments | None  # each column by itself, in that case
    folds: Sequence[Moments]
    factored: Callable[[], Factored]  # least squares for all the responses, worked out at most once
    scanner: Scanner | None
    start: Floats | None  # an earlier θ, for a solver that can carry on from it
    original: Task | None = None  # if the moments are working ones. Penalties are scaled by its columns
    earlier: Moments | None = None  # the working moments of further rows, which no pass can read
    dispersion: float | None = None  # σ², where the likelihood fixes it
    measure: str = "RMSE"  # what the notes call the error that a penalty is tuned by
    is_step: bool = False  # whether θ is only a step on the way, whose errors nobody will read

    @property
    def mean(self) -> float:
        return float(self.means[self.response])

    def with_moments(self, moments: Moments | None) -> Task:
        """For the same rows under other weights."""
        if self.earlier and self.moments:
            moments = replace(add(self.earlier, moments), counts=self.moments.counts)
        assert moments is not None

        def factored() -> Factored:
            return Factored.of(Problem.of(moments, self.layout.keys, range(self.response + 1)))

        return replace(self, moments=moments, factored=factored, original=self.original or self)

    @cached_property
    def problem(self) -> Problem:
        assert self.moments is not None
        return Problem.of(self.levels.within(self.moments), self.layout.keys, [self.response])

    @cached_property
    def levels(self) -> Levels:
        return unsolved_levels(self.layout.design.formula, self.moments, self.layout.keys)


@dataclass(frozen=True, eq=False)
class Estimate:
    """θ, with what was found along with it."""

    solution: Solution
    likelihood: Likelihood
    levels: Levels
    moments: Moments | None = None  # the working ones, where they are to be kept in place of the task's
    noise: Noise | None = None


class Unfittable(DataError):
    """These rows settle no fit. Other groups of rows may still be fitted."""

    reason: ClassVar[str]  # why a group has no model


@dataclass(frozen=True, kw_only=True)
class Estimator:
    """One way to find θ. It says what it gathers, how it solves, and what its result can offer."""

    penalty: Penalty | None = None
    likelihood: Likelihood = field(default_factory=GaussianLikelihood)
    bounds: Bounds = field(default_factory=dict)
    monotone: Directions = field(default_factory=dict)
    smooths_only: bool = False  # no penalty was asked for, so all but the smooth terms are free

    takes: ClassVar[frozenset[Feature]]  # any other is refused before the first pass
    typed_as: ClassVar[tuple[str, str]] = ("", "")  # the flag and the keyword, for that refusal

    # What it gathers

    @property
    def all_levels(self) -> bool:
        """Whether categories have no reference level."""
        return self.offers.shrinks and not self.smooths_only

    @property
    def most_columns(self) -> int:
        """The widest design that it wants moments of."""
        return limits.MOMENT_COLUMNS

    @property
    def goes_wide(self) -> WhenWide:
        """When it does without moments."""
        return "if rows are few" if self.penalty and not self.smooths_only else "never"

    def folds(self, seed: int, duplicates: Duplicates | None) -> Shuffled | None:
        """The folds that it wants the moments of, each apart."""
        return None

    @property
    def tuned(self) -> tuple[str, ...]:
        """The fields of the penalty that it chooses from the rows, which the moments alone cannot do."""
        return ()

    def weighs_evidence(self, design: Design) -> bool:
        """Whether the evidence chooses its priors, so that the number of observations decides the fit."""
        return False

    # How it solves

    def solve(self, task: Task) -> Plan[Solution]:
        raise NotImplementedError

    def estimate(self, task: Task) -> Plan[Estimate]:
        """An estimator whose likelihood learns something from the rows gives this in place of `solve`."""
        solution = yield from self.solve(task)
        return Estimate(solution, self.likelihood, task.levels.solved(solution, task.response))

    def with_errors(self, fit: Fit, task: Task, sandwich: Sandwich | None) -> Plan[tuple[Fit, list[str]]]:
        """The fit with the errors that were asked for, and notes on them."""
        if sandwich is None:
            return fit, []
        return (yield from with_robust_errors(fit, task.sample, sandwich))

    def as_tuned(self, solution: Solution) -> Estimator:
        """The same, with the strengths that a fit ended with."""
        return self

    def as_chosen(self, solution: Solution) -> Estimator:
        """The same, with the very penalty that a fit ended with, so that it chooses nothing."""
        return self.as_tuned(solution)

    @property
    def steps(self) -> tuple[Estimator, ...]:
        """Itself, and any estimator that it builds on."""
        return (self,)

    @property
    def is_plain(self) -> bool:
        """Whether one factor of the moments is all of its work. Then many groups are solved at once."""
        return False

    # What its result can offer

    @property
    def offers(self) -> Offers:
        raise NotImplementedError

    def notes(self, fit: Fit) -> list[str]:
        """What a reader must know about this kind of fit."""
        return []


@dataclass(frozen=True, kw_only=True)
class Wrapper(Estimator):
    """It builds on the solution of an `inner` estimator, which chooses any penalty."""

    @property
    def inner(self) -> Estimator:
        raise NotImplementedError

    @property
    def steps(self) -> tuple[Estimator, ...]:
        return (self, *self.inner.steps)

    @property
    def goes_wide(self) -> WhenWide:
        return "never"

    @property
    def tuned(self) -> tuple[str, ...]:
        return self.inner.tuned

    @property
    def offers(self) -> Offers:
        return self.inner.offers

    def weighs_evidence(self, design: Design) -> bool:
        return self.inner.weighs_evidence(design)

    def notes(self, fit: Fit) -> list[str]:
        return self.inner.notes(fit)
