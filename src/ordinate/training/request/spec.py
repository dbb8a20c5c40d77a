"""What was asked for, resolved and checked once, before any pass."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

from ordinate import limits
from ordinate.design.design import Design
from ordinate.errors import OptionError
from ordinate.estimators.base import Estimator
from ordinate.estimators.choice import estimator_for, under, without_a_penalty
from ordinate.estimators.monotone.estimator import kept_monotone
from ordinate.estimators.monotone.uses import check_bounded_smooths, check_uses
from ordinate.fitted.likelihoods.registry import FAMILIES
from ordinate.fitted.likelihoods.varying import VaryingLikelihood
from ordinate.fitted.robust import Sandwich
from ordinate.options import Directions
from ordinate.training.request.joints import check_joints
from ordinate.training.request.refusals import refuse_clashes
from ordinate.training.request.request import Request


@dataclass(frozen=True, kw_only=True)
class Spec:
    """Nothing rewrites it. The fit of a fold or of a group has a spec of its own."""

    estimator: Estimator
    sandwich: Sandwich | None = None  # None for the estimator's own errors
    loses_errors: bool = False  # robust ones are wanted, but the rows are gone, so there are to be none
    impute: bool = False
    auto: bool = False
    order: int = limits.JOINT_COLUMNS  # the most columns in a term that `auto` adds
    auto_noise: bool = False  # whether the noise is to be learned after the fit, from held-out errors
    conformal: bool = False
    keeps_drivers: bool = False  # whether to measure them while the rows are at hand
    by: str | None = None
    dated_by: str | None = None  # the time of the rows, where `auto` is not to find it among the dates
    seed: int = 0
    families: tuple["Spec", ...] = ()  # that a target may take in place of this one, which is Gaussian
    quantiles: tuple["Spec", ...] = ()  # that are each solved from this one's main pass

    @classmethod
    def of(cls, request: Request, design: Design) -> Self:
        if request.penalty is None:
            estimator = without_a_penalty(design, request.bounds, request.solver, auto=request.auto)
        else:
            estimator = estimator_for(request.penalty, request.bounds, request.solver)
        estimator = kept_monotone(estimator, request.monotone)
        estimator = under(VaryingLikelihood() if design.noise else request.likelihood, estimator)
        refuse_clashes(request, design, estimator)
        check_joints(design)
        check_uses(design, request.monotone, request.by)
        check_bounded_smooths(design, request.bounds)
        takes_default = estimator.offers.robust_errors and not (request.cluster or request.target)
        default = request.likelihood.default_errors if takes_default else "classical"
        if estimator.offers.robust_errors and not (design.weighting.has_likelihood or request.cluster):
            default = "HC1"
        kind = "HAC" if request.lags is not None else request.se or default
        is_robust = kind != "classical" or bool(request.cluster)
        return cls(
            estimator=estimator,
            sandwich=Sandwich(kind, request.cluster, request.lags) if is_robust else None,
            impute=request.missing == "impute" or (request.auto and request.missing is None),
            auto=request.auto,
            order=int(request.order or cls.order),
            auto_noise=request.learns_noise,
            conformal=request.conformal,
            keeps_drivers=request.auto,
            by=request.by,
            dated_by=request.time if request.target else None,
            seed=int(request.seed),
            families=tuple(_under_families(request, design)) if request.chooses_family else (),
            quantiles=tuple(
                cls.of(replace(request, likelihood=each, quantiles=()), design) for each in request.quantiles
            ),
        )

    @property
    def monotone(self) -> Directions:
        return self.estimator.monotone

    @property
    def reads_rows_again(self) -> bool:
        """Whether anything after the main pass needs the rows."""
        is_solved = self.estimator.likelihood.has_sufficient_moments and not self.estimator.tuned
        return not is_solved or self.sandwich is not None or self.conformal or self.auto_noise

    @property
    def is_plain(self) -> bool:
        return self.estimator.is_plain and not (self.reads_rows_again or self.loses_errors)

    def minds_copies(self, design: Design) -> bool:
        """Whether anything is chosen or measured in a way that copies of a row would mislead."""
        is_tuned = bool(self.estimator.tuned) or self.estimator.weighs_evidence(design)
        return is_tuned or self.conformal or self.auto_noise or design.target is not None

    def can_go_wide(self, design: Design) -> bool:
        """Whether it can do without moments."""
        needs_moments = self.by or self.sandwich or design.formula.groupings
        return self.estimator.goes_wide != "never" and not needs_moments

    def only_scored(self) -> Self:
        """Without the passes that change no prediction."""
        families = tuple(each.only_scored() for each in self.families)
        return replace(self, sandwich=None, conformal=False, keeps_drivers=False, families=families)


def _under_families(request: Request, design: Design) -> Iterator[Spec]:
    """Those that go with the other options."""
    for family in FAMILIES[1:]:
        with suppress(OptionError):
            yield Spec.of(request.with_family(family), design)
