"""A mixed model fitted again by maximum likelihood, since REML cannot compare different fixed terms."""

from dataclasses import replace

import numpy as np

from ordinate.design.priors import priors_of
from ordinate.errors import OptionError
from ordinate.estimators.mixed.criterion import ColumnProducts
from ordinate.estimators.mixed.equations import MixedEquations
from ordinate.estimators.mixed.newton import minimum
from ordinate.estimators.priors.equations import Equations
from ordinate.estimators.priors.evidence import in_coordinates
from ordinate.estimators.priors.tied_lines import with_tied_lines
from ordinate.fitted.fit import Fit
from ordinate.fitted.goodness import statistics_of
from ordinate.moments.moments import Moments

_PURPOSE = "A fit by maximum likelihood"


def maximum_likelihood(fit: Fit) -> tuple[float, float]:
    """The greatest log-likelihood, and the number of parameters. A smooth's bends count as random effects."""
    layout, moments = fit.layout, fit.moments_for(_PURPOSE)
    equations = Equations.of(
        fit.levels.within(moments), layout.keys, fit.response, layout.penalised, pools=False
    )
    priors = priors_of(layout, equations.problem.means(), equations.problem.deviations())
    mixed = MixedEquations.of(
        equations, with_tied_lines(priors, equations, layout), moments, layout, fit.response, None
    )
    criterion = replace(mixed.criterion, count=equations.problem.n, marginal=_marginal(mixed, moments, fit))
    point, converged = minimum(replace(mixed.start(), criterion=criterion))
    if not converged:
        raise OptionError(f"{_PURPOSE} did not converge. Use fewer random slopes.")
    return (fit.training.log_weights - point.deviance) / 2, statistics_of(fit).parameters


def _marginal(mixed: MixedEquations, moments: Moments, fit: Fit) -> ColumnProducts:
    """The priors' coordinates as they were given, without regard to the free columns or absorbed levels."""
    evidence, layout = mixed.evidence, fit.layout
    keys = [key for key, is_penalised in zip(layout.keys, layout.penalised) if is_penalised]
    raw = Equations.of(moments.overall, keys, fit.response, np.ones(len(keys), bool), pools=False)
    sums = np.empty((0, len(raw.products)))
    if layout.design.formula.pooled:
        sums = raw.in_its_columns(
            mixed.criterion.levels.centred(raw.level_sums_in(moments, keys, fit.response))
        )
    places = np.cumsum(layout.penalised) - 1
    priors = [replace(own, columns=places[own.columns], lines=own.lines[:, :0]) for own in evidence.priors]
    products = in_coordinates(in_coordinates(raw.products, raw, priors).T, raw, priors)
    return ColumnProducts(products, in_coordinates(sums, raw, priors), 0)
