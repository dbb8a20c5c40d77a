"""Recovers from a fitted model what its main pass found, and the estimator that it was solved by."""

from collections.abc import Mapping
from dataclasses import replace
from functools import reduce

import numpy as np

from ordinate.design.design import Design
from ordinate.design.rows.sample import Dropped
from ordinate.errors import OptionError
from ordinate.estimators.base import Estimator
from ordinate.estimators.choice import estimator_for, under
from ordinate.estimators.instruments.estimator import TwoStage
from ordinate.estimators.mixed.estimator import MixedModel
from ordinate.estimators.monotone.estimator import kept_monotone
from ordinate.estimators.priors.estimator import PriorForEachTerm
from ordinate.estimators.reweighted.earlier import EarlierRows
from ordinate.fitted.likelihoods.base import Likelihood
from ordinate.fitted.likelihoods.family import Family
from ordinate.fitted.likelihoods.gaussian import GaussianLikelihood, MixedLikelihood
from ordinate.fitted.memory import Memory
from ordinate.kernels.pair import Floats
from ordinate.kernels.rows import RESPONSE_TERM, response_key
from ordinate.model.model import Model
from ordinate.model.models import Models
from ordinate.moments.moments import Moments
from ordinate.training.gathering.extent import Extent
from ordinate.training.gathering.main_pass import Gathered, crossed_only
from ordinate.training.results import members, shared_design


def recovered_pass(model: Model | Models, purpose: str) -> Gathered:
    """What the pass over a model's rows found, as far as the model has kept it."""
    design, each = shared_design(model), members(model)
    likelihood = each[0]._fit.likelihood
    if not (likelihood.has_sufficient_moments or likelihood.adds_working_moments):
        raise OptionError(
            f"{purpose} is not possible for {each[0].method}: how much each old row counts depends on the "
            "fit, so it needs them again. Fit all the rows together."
        )
    kept = ((member._fit.given_moments or member._fit.moments, member) for member in each)
    found = [_as_gathered(moments, member) for moments, member in kept if moments]
    if len(found) < len(each):
        raise OptionError(f"{purpose} needs the moments, and {each[0]._fit.why_no_moments()}.")
    if isinstance(model, Models) and model.by:
        dropped = {label: _dropped(member) for label, member in model.items()}
        moments = _stacked([replace(moments, groups=(label,)) for label, moments in zip(model, found)])
        extent = Extent.stacked({label: _extent([one]) for label, one in model.items()})
        levels = {
            (label, column, level): 1
            for column in crossed_only(design)
            for label, member in model.items()
            for level in member._fit.layout.levels.get(column, ())
        }
        surplus = {label: _surplus(member) for label, member in model.items()}
        of_groups = dropped, levels, surplus, _memories(model), _sampling_sums(model)
        return Gathered(design, sum(dropped.values(), Dropped()), moments, None, extent, *of_groups)
    moments = found[0]
    if isinstance(model, Model):  # one response of several becomes the first of its own
        moments = _with_one_response(moments, model._fit.response, 0)
    gathered, only = Gathered(design, _dropped(each[0]), moments, extent=_extent(each)), {"": each[0]}
    surplus = {"": _surplus(each[0])}
    return replace(gathered, surplus=surplus, memories=_memories(only), sampling_sums=_sampling_sums(only))


def _as_gathered(moments: Moments, model: Model) -> Moments:
    """Without the fit's discount for copies, or the scale that it gave its sampling weights."""
    moments = moments.counted(1 / model._record.share)
    return replace(moments.counted(model._fit.design.weighting.mean), counts=moments.counts)


def _sampling_sums(models: Mapping[str, Model]) -> dict[str, Floats]:
    found = {}
    for label, model in models.items():
        if not (weighting := model._fit.design.weighting).has_likelihood:
            count, mean = model._fit.training.remembered / model._record.share, weighting.mean
            found[label] = count * np.array([1, mean, mean**2 * weighting.design_effect])
    return found


def recovered_working(design: Design, model: Model | Models) -> list[EarlierRows]:
    """What a family's fit of each response has kept of its rows, for a design that may have more terms."""
    found = []
    for place, member in enumerate(members(model)):
        fit = member._fit
        moments = _with_one_response(fit.moments_for("Updating"), fit.response, place)
        rows = EarlierRows.kept_by(fit, _renumbered(moments, fit.design, design))
        found.append(rows.counted(fit.design.weighting.mean / member._record.share))
    return found


def with_terms_of(design: Design, gathered: Gathered) -> Gathered:
    """For a design with further missing() terms. Those are zero in these rows, so only the keys change."""
    assert gathered.moments is not None
    return replace(gathered, design=design, moments=_renumbered(gathered.moments, gathered.design, design))


def _renumbered(moments: Moments, old: Design, new: Design) -> Moments:
    if new.formula.terms == old.formula.terms:
        return moments
    places = [new.formula.terms.index(term) for term in old.formula.terms]
    keys = tuple(key if key[0] < 0 else (places[key[0]], *key[1:]) for key in moments.keys)
    return replace(moments, keys=keys)


def _with_one_response(moments: Moments, response: int, place: int) -> Moments:
    own = [key for key in moments.keys if key[0] != RESPONSE_TERM or key[1] == response]
    keys = tuple(response_key(place) if key[0] == RESPONSE_TERM else key for key in own)
    return replace(moments.chosen(own), keys=keys)


def _surplus(model: Model) -> float:
    share = model._record.share
    return model._fit.n / share * (1 / share - 1)


def _memories(models: Mapping[str, Model]) -> dict[str, Memory]:
    found = ((label, model._fit.training.memory, model._record.share) for label, model in models.items())
    return {label: memory.counted(1 / share) for label, memory, share in found if memory}


def _dropped(model: Model) -> Dropped:
    by_column = {"earlier data": model.n_dropped} if model.n_dropped else {}
    return Dropped(model.n_dropped, 0, by_column, model._record.n_filtered)


def _extent(responses: list[Model]) -> Extent:
    fit, count = responses[0]._fit, responses[0].n
    ranged = fit.design.with_instruments().ranged
    ends = np.array([fit.training.ranges.get(column, (np.nan, np.nan)) for column in ranged]).reshape(-1, 2)
    weight = count * fit.design.weighting.mean
    sums = np.array([model._fit.training.means for model in responses]) * weight
    target = None if fit.training.target_range is None else np.multiply(fit.training.target_range, (1, -1))
    return Extent(ends[:, 0], ends[:, 1], sums, weight, count, target=target)


def _stacked(groups: list[Moments]) -> Moments:
    """Added as a tree, since a running sum would copy every earlier group at each step."""
    while len(groups) > 1:
        groups = [reduce(Moments.__add__, groups[i : i + 2]) for i in range(0, len(groups), 2)]
    return groups[0]


def recovered_estimator(model: Model) -> Estimator:
    """The exact one, even for a model that came from a descent."""
    if not isinstance(family := model._fit.likelihood, Family):
        return kept_monotone(_recovered_squares(model, family), model._record.monotone)
    squares = _recovered_squares(model, MixedLikelihood() if family.is_mixed else GaussianLikelihood())
    return under(type(family)(), kept_monotone(squares, model._record.monotone))


def _recovered_squares(model: Model, likelihood: Likelihood) -> Estimator:
    smooths_only = model._fit.offers.shrinks and not model._fit.layout.all_levels
    if model._fit.design.formula.instruments:
        return TwoStage()
    if likelihood.has_random_effects:
        return MixedModel(shrinks_trends=model._fit.design.shrinks_trends)
    if model._fit.solution.shrinkage:
        return PriorForEachTerm(
            bounds=model._record.bounds,
            smooths_only=smooths_only,
            shrinks_trends=model._fit.design.shrinks_trends,
            # A factor that suited a straight trend would keep it from following a turn.
            factor=1.0 if model._fit.design.trends else model._fit.solution.ridge,
            likelihood=likelihood,
        )
    return estimator_for(model._record.penalty, model._record.bounds, smooths_only=smooths_only)
