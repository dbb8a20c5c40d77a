"""Recovers from a fitted model what its main pass found, and the estimator that it was solved by."""

from collections.abc import Mapping
from dataclasses import replace
from functools import reduce

import numpy as np

from ordinate.design.sample import Dropped
from ordinate.errors import OptionError
from ordinate.estimators.base import Estimator
from ordinate.estimators.choice import estimator_for
from ordinate.estimators.instruments.estimator import TwoStage
from ordinate.estimators.priors.estimator import PriorForEachTerm
from ordinate.fitted.memory import Memory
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
    if not each[0]._fit.likelihood.has_sufficient_moments:
        raise OptionError(
            f"{purpose} is not possible for {each[0].method}: how much each old row counts depends on the "
            "fit, so it needs them again. Fit all the rows together."
        )
    found = [m._fit.moments.counted(1 / m._record.share) for m in each if m._fit.moments]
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
        memories = _memories(model)
        surplus = {label: _surplus(member) for label, member in model.items()}
        return Gathered(
            design,
            sum(dropped.values(), Dropped()),
            moments,
            None,
            extent,
            dropped,
            levels,
            surplus,
            memories,
        )
    moments = found[0]
    if isinstance(model, Model):  # one response of several becomes the first of its own
        own = [key for key in moments.keys if key[0] != RESPONSE_TERM or key[1] == model._fit.response]
        keys = tuple(response_key(0) if key[0] == RESPONSE_TERM else key for key in own)
        moments = replace(moments.chosen(own), keys=keys)
    surplus, memories = {"": _surplus(each[0])}, _memories({"": each[0]})
    return Gathered(
        design, _dropped(each[0]), moments, None, _extent(each), surplus=surplus, memories=memories
    )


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
    sums = np.array([model._fit.training.means for model in responses]) * count
    target = None if fit.training.target_range is None else np.multiply(fit.training.target_range, (1, -1))
    return Extent(ends[:, 0], ends[:, 1], sums, float(count), count, target=target)


def _stacked(groups: list[Moments]) -> Moments:
    """Added as a tree, since a running sum would copy every earlier group at each step."""
    while len(groups) > 1:
        groups = [reduce(Moments.__add__, groups[i : i + 2]) for i in range(0, len(groups), 2)]
    return groups[0]


def recovered_estimator(model: Model) -> Estimator:
    """The exact one, even for a model that came from a descent."""
    smooths_only = model._fit.offers.shrinks and not model._fit.layout.all_levels
    if model._fit.design.formula.instruments:
        return TwoStage()
    if model._fit.solution.shrinkage:
        return PriorForEachTerm(
            bounds=model._record.bounds,
            smooths_only=smooths_only,
            shrinks_trends=model._fit.design.shrinks_trends,
            factor=model._fit.solution.ridge,
            likelihood=model._fit.likelihood,
        )
    return estimator_for(model._record.penalty, model._record.bounds, smooths_only=smooths_only)
