"""The options of a fit as the user gave them, each checked by itself."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

from ordinate.design.rows.row_filter import RowFilter
from ordinate.design.rows.sample import Sample
from ordinate.errors import OptionError
from ordinate.fitted.likelihoods.base import Likelihood
from ordinate.fitted.likelihoods.gaussian import GaussianLikelihood
from ordinate.fitted.likelihoods.registry import likelihood_of
from ordinate.fitted.robust import KINDS
from ordinate.formula.groupings import crossing_of
from ordinate.model.forecasts import check_steps
from ordinate.options import (
    Bounds,
    Directions,
    Penalty,
    Solver,
    bounds_of,
    check_choice,
    check_count,
    directions_of,
    loss_of,
    penalty_of,
    solver_of,
)
from ordinate.text import as_typed


@dataclass(frozen=True, kw_only=True)
class Request:
    solver: Solver | None = None
    penalty: Penalty | None = None
    likelihood: Likelihood = field(default_factory=GaussianLikelihood)
    quantiles: tuple[Likelihood, ...] = ()  # where a list was given. `likelihood` is then the first
    family: str | None = None  # as it was given. With neither it nor a loss, a target chooses
    noise: str | None = None  # the terms of log σ, or "auto"
    bounds: Bounds = field(default_factory=dict)
    monotone: Directions = field(default_factory=dict)
    se: str | None = None  # for the likelihood's default
    cluster: tuple[str, ...] = ()
    lags: int | None = None
    missing: str | None = None
    auto: bool = False
    order: int | None = None
    target: str | None = None
    conformal: bool = False
    by: str | None = None
    time: str | None = None
    series: str | None = None
    horizon: int | None = None
    where: RowFilter | None = None
    seed: int = 0

    @classmethod
    def of(
        cls,
        *,
        solver: Any = None,
        penalty: Any = None,
        loss: Any = None,
        family: Any = None,
        bounds: Any = None,
        monotone: Any = None,
        cluster: str | Sequence[str] | None = None,
        by: str | Sequence[str] | None = None,
        series: str | Sequence[str] | None = None,
        where: str | None = None,
        **others: Any,
    ) -> Self:
        """From the keywords of `fit`. The others are kept as they come."""
        loss = loss_of(loss)
        quantiles = tuple(likelihood_of(each, family) for each in loss.several) if loss else ()
        request = cls(
            solver=solver_of(solver),
            penalty=penalty_of(penalty),
            likelihood=quantiles[0] if quantiles else likelihood_of(loss, family),
            quantiles=quantiles,
            family=family,
            bounds=bounds_of(bounds),
            monotone=directions_of(monotone),
            cluster=tuple(dict.fromkeys([cluster] if isinstance(cluster, str) else cluster or ())),
            by=by if by is None or isinstance(by, str) else crossing_of(by),
            series=series if isinstance(series, str) else crossing_of(series) if series else None,
            where=None if where is None else RowFilter.parse(where),
            **others,
        )
        check_choice(as_typed("--se", "se"), request.se, (*KINDS, None))
        check_choice(as_typed("--missing", "missing"), request.missing, ("drop", "impute", None))
        check_count(as_typed("--seed", "seed"), request.seed, 0)
        if request.lags is not None:
            check_count(as_typed("--lags", "lags"), request.lags, 0)
        if request.order is not None:
            check_count(order := as_typed("--order", "order"), request.order, 1)
            if not request.auto:
                auto = as_typed("--auto or --target", "auto=True or target=")
                raise OptionError(f"{order} limits the terms that {auto} adds. Give one, or leave it out.")
        if request.noise is not None and not request.noise.strip():
            raise OptionError(
                f"{as_typed('--noise', 'noise')} is empty. Give terms, as in x + site, or auto."
            )
        if len(request.cluster) > 2:
            raise OptionError(
                f"{as_typed('--cluster', 'cluster')} takes one grouping or two. To cross columns, write a:b."
            )
        if by is not None and not isinstance(by, str) and not by:
            raise OptionError("by is an empty list. Give columns, or leave it out.")
        if request.series and not request.time:
            series, time = as_typed("--series", "series="), as_typed("--time", "time=")
            raise OptionError(f"{series} needs {time}, the column that puts the rows of each in order.")
        if request.horizon is not None:
            check_steps(horizon := as_typed("--horizon", "horizon"), request.horizon)
            if not (request.target and request.time):
                both = as_typed("--target and --time", "target= and time=")
                raise OptionError(
                    f"{horizon} needs {both}, whose lags it helps to choose. Give both, or leave it out."
                )
        return request

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> Self:
        """From all the arguments of `fit` or `evaluate`, some of which say only where the rows are."""
        names = {"loss", *(field.name for field in fields(cls))}
        given = {name: value for name, value in arguments.items() if name in names}
        given["auto"] = given["auto"] or given["target"] is not None
        return cls.of(**given)

    @property
    def chooses_family(self) -> bool:
        return self.target is not None and self.family is None and not self.likelihood.option

    @property
    def learns_noise(self) -> bool:
        """A target does unless told otherwise, or fitted by a loss that does not aim at the mean."""
        is_implied = self.target is not None and self.noise is None and self.likelihood.has_leverages
        return (is_implied or self.noise == "auto") and not self.likelihood.known_dispersion

    def with_family(self, family: str) -> Self:
        return replace(self, family=family, likelihood=likelihood_of(None, family))

    @property
    def noise_terms(self) -> str | None:
        return None if self.noise == "auto" else self.noise

    @property
    def sample(self) -> Sample:
        required = filter(None, [*self.cluster, self.by, self.time, self.series])
        return Sample(self.where, tuple(dict.fromkeys(required)))
