"""Update and merge under a family, a group at a time. The new rows are reweighted, and the old ones not."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from ordinate.design.design import Design
from ordinate.design.layout import ordered
from ordinate.design.rows.sample import Dropped
from ordinate.estimators.reweighted.continued import ContinuedRegression, options_of
from ordinate.estimators.reweighted.family import FamilyRegression
from ordinate.model.model import Model
from ordinate.model.models import Models
from ordinate.scan.plans import Plan
from ordinate.training.context import Context
from ordinate.training.gathering.main_pass import Gathered, MainPass
from ordinate.training.groups import context_of_group, fitted_groups
from ordinate.training.pipeline import fit_gathered, fit_prepared
from ordinate.training.request.spec import Spec
from ordinate.training.results import members, one_or_many
from ordinate.training.updates.forgetting import discount_of, joined
from ordinate.training.updates.recovery import recovered_pass, recovered_working, with_terms_of

Parts = Sequence[Model | Models | None]
"""Oldest first. None stands for a model that lacks the group."""


def refitted_family(
    models: Sequence[Model | Models], total: Gathered, spec: Spec, context: Context, forget: float
) -> Plan[Model | Models]:
    """`total` has the moments of all the rows as they came. There are new rows if there is a scanner."""
    design, by, estimator = total.design, spec.by, spec.estimator
    assert isinstance(estimator, FamilyRegression)
    if not all(member._fit.likelihood.has_known_variance for model in models for member in members(model)):
        spec = replace(spec, estimator=replace(estimator, estimates_dispersion=True))
    if by is None:
        return one_or_many((yield from _continued(models, design, spec, forget, context)))
    assert total.moments is not None
    grouped = [model for model in models if isinstance(model, Models)]

    def plan(label: str) -> Plan[Model]:
        parts, own = [model.get(label) for model in grouped], replace(spec, by=None)
        each = context_of_group(replace(context, notes=(), is_part=True), by, label)
        if all(part is None for part in parts):
            return (yield from fit_prepared(design, own, each))[0]
        return (yield from _continued(parts, design, own, forget, each))[0]

    labels = ordered(design, by, total.moments.groups)
    return (yield from fitted_groups({label: plan(label) for label in labels}, by, context.notes))


def _continued(
    parts: Parts, design: Design, spec: Spec, forget: float, context: Context
) -> Plan[list[Model]]:
    none = Gathered(design, Dropped())
    passes = [none if p is None else with_terms_of(design, recovered_pass(p, "Updating")) for p in parts]
    working = [[] if part is None else recovered_working(design, part) for part in parts]
    if context.scanner:
        passes.append((yield from MainPass(design, context.sample).everything()))
        working.append([])
    (total, earlier), *later = [
        (p, w) for i, (p, w) in enumerate(zip(passes, working)) if any(working[: i + 1])
    ]
    kept = [earlier]
    for newer, own in later:
        factor, owed = discount_of(total, forget, newer), discount_of(newer, 1.0, total) if own else 1.0
        kept = [[rows.discounted(factor) for rows in part] for part in kept]
        kept += [[rows.discounted(owed) for rows in own]] if own else []
        total = joined(total, newer, forget)
    has_new_rows = context.scanner is not None and passes[-1].moments is not None
    estimator = ContinuedRegression(**options_of(spec.estimator), parts=kept, has_new_rows=has_new_rows)
    again = partial(_continued, parts, design, spec, forget)
    return (yield from fit_gathered(total, replace(spec, estimator=estimator), context, again=again))
