"""Moves a target's intercept so that its predictions add up to its total.

Least squares and a canonical link see to that themselves. A gamma fit does not, nor one that meets a limit.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ordinate.design.encoding import AnyBatch
from ordinate.design.rows.sample import Sample
from ordinate.fitted.fit import Fit
from ordinate.fitted.linear import Applied
from ordinate.kernels.pair import Floats
from ordinate.model.model import Model
from ordinate.scan.plans import Plan
from ordinate.training.context import Context

_CLOSE_ENOUGH, _SETTLED = 0.01, 0.001  # the error of the total that is let be, and the one that is aimed at
_NUDGE, _MOST_STEPS = 1e-6, 20


def balanced(fit: Fit, context: Context) -> Plan[Fit]:
    """By Newton's steps on the log of the weighted total, of which a log link needs one."""
    if not (fit.limits and fit.likelihood.has_leverages):  # Huber's loss does not aim at the mean
        return fit
    if context.scanner is None or context.group in context.kept_shifts:
        return _shifted(fit, context.kept_shifts.get(context.group, 0.0))
    shift, nudge = 0.0, _NUDGE * (1 if fit.likelihood.link_name else fit.training.means[0])
    for step in range(_MOST_STEPS):
        actual, total, nudged = yield partial(_totals, fit, context.sample, (shift, shift + nudge))
        if not nudged > total > 0 or abs(total / actual - 1) <= (_SETTLED if step else _CLOSE_ENOUGH):
            break
        shift += nudge * math.log(actual / total) / math.log(nudged / total)
    return _shifted(fit, shift)


def kept_shifts(models: Sequence[Model]) -> dict[tuple[str, str] | None, float]:
    """For an update or a merge: the average over each group's models, by their rows."""
    sums: dict[tuple[str, str] | None, Floats] = defaultdict(lambda: np.zeros(2))
    for model in models:
        sums[model._record.group] += model.n * np.array([model._fit.intercept_shift, 1])
    return {group: float(total / rows) for group, (total, rows) in sums.items()}


def _shifted(fit: Fit, shift: float) -> Fit:
    if not shift:
        return fit
    solution = replace(fit.solution, estimates=fit.solution.estimates + shift * (fit.layout.terms < 0))
    return replace(fit, solution=solution, intercept_shift=shift)


def _totals(fit: Fit, sample: Sample, shifts: tuple[float, float], batch: AnyBatch) -> Floats | None:
    """Of the target, and of the predictions under each shift."""
    if not (rows := sample.rows(fit.design, batch)):
        return None
    linear = Applied(fit.linear, rows.encoded).values().hi
    columns = [rows.observed(fit.response), *(fit.mean(linear + shift) for shift in shifts)]
    return np.asarray(columns @ rows.weights_or_ones())
