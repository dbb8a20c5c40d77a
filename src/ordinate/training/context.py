"""The circumstances of a fit: where its rows come from, which of them it takes, and what has been noted."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self, TypeVar

from ordinate.design.design import Design
from ordinate.design.rows.sample import Sample
from ordinate.fitted.predictive.wander import Wander
from ordinate.kernels.pair import Floats
from ordinate.model.record import HeldOut
from ordinate.moments.moments import TooWide
from ordinate.scan.plans import Plan
from ordinate.scan.scanner import Scanner
from ordinate.scan.threads import blas_threads
from ordinate.training.request.spec import Spec

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Context:
    scanner: Scanner | None  # None where only moments are at hand
    source: str
    sample: Sample = field(default_factory=Sample)
    inferred_categories: frozenset[str] = frozenset()  # columns that only their spelling makes categories
    notes: tuple[str, ...] = ()
    wide: bool = False  # whether to do without moments
    is_part: bool = False  # a group or a fold, which may lack a level that the user named
    group: tuple[str, str] | None = None
    start: Floats | None = None  # an earlier θ to carry on from
    discounts_copies: bool = True  # in the evidence; a model of an earlier release never does
    held_out: HeldOut | None = None  # what the trial fits of a target measured
    # Where earlier rows are gone, the `Fit.intercept_shift` of their models, by `group`.
    kept_shifts: Mapping[tuple[str, str] | None, float] = field(default_factory=dict)
    kept_wanders: Mapping[tuple[str, str] | None, Wander | None] = field(default_factory=dict)  # likewise

    def within(self, sample: Sample, source: str | None = None) -> Self:
        return replace(self, sample=sample, source=source or self.source)

    def as_trial(self, sample: Sample, source: str | None = None) -> Self:
        """For a fit that is made only to be scored. Its few rows do not judge how a column is read."""
        return replace(self.within(sample, source), inferred_categories=frozenset(), is_part=True)

    def noting(self, *notes: str) -> Self:
        return replace(self, notes=(*self.notes, *notes)) if notes else self

    def run(self, plan: Callable[[Self], Plan[T]], *fits: tuple[Spec, Design]) -> T:
        """Run the plan of these fits.

        `--auto` turns from NumPy to SciPy and back all the time, and the idle threads of the one would spin
        against the other's.
        """
        if not any(spec.auto for spec, _ in fits):
            return self._run(plan, fits)
        import scipy.linalg  # noqa: F401  # so that its threads are found

        with blas_threads(1):
            return self._run(plan, fits)

    def _run(self, plan: Callable[[Self], Plan[T]], fits: Sequence[tuple[Spec, Design]]) -> T:
        """And again without moments, if a design turns out too wide for them."""
        assert self.scanner is not None
        if not all(spec.estimator.likelihood.has_sufficient_moments for spec, _ in fits):
            self.scanner.table.expect_many_passes()
        try:
            return self.scanner.run(plan(self))
        except TooWide as error:
            if not all(spec.can_go_wide(design) for spec, design in fits):
                if all(spec.is_plain and not (spec.by or design.formula.groupings) for spec, design in fits):
                    raise TooWide(f"{error} Or use --solver sgd.") from None
                if not all(spec.estimator.likelihood.is_solved_by_squares for spec, _ in fits):
                    advice = "A quantile cannot absorb levels, but --huber can."
                    raise TooWide(error.problem, advice) from None
                raise
        return self.scanner.run(plan(replace(self, wide=True)))
