"""Ridge regression, with its strength given or chosen by leave-one-out error. It also fits smooth terms."""

from dataclasses import dataclass, replace

import numpy as np

from ordinate.estimators.base import Estimator, Task
from ordinate.estimators.penalised import coordinate_descent
from ordinate.estimators.penalised.bounds import Box, bound_notes
from ordinate.estimators.penalised.data import Data, data_of, scales_and_notes
from ordinate.estimators.penalised.leave_one_out import ActiveSetFits, left_out
from ordinate.fitted.fit import Fit
from ordinate.fitted.offers import Offers
from ordinate.kernels.pair import Floats
from ordinate.notes import Note
from ordinate.options import Ridge
from ordinate.scan.plans import Plan
from ordinate.solvers.level_ridges import ridges_of
from ordinate.solvers.solution import TRACE_COLUMNS, Solution, Trace
from ordinate.solvers.spectrum import Ridges, edge_note
from ordinate.text import number


@dataclass(frozen=True, kw_only=True)
class RidgeRegression(Estimator):
    penalty: Ridge

    takes = frozenset({"robust errors", "bounds", "descent", "absorbed", "by"})
    typed_as = "--ridge", "penalty=Ridge()"

    @property
    def tuned(self) -> tuple[str, ...]:
        return () if isinstance(self.penalty.strength, float) else ("strength",)

    @property
    def offers(self) -> Offers:
        return Offers(shrinks=True) if self.bounds else Offers(shrinks=True, robust_errors=True, path="ridge")

    def as_tuned(self, solution: Solution) -> Estimator:
        return replace(self, penalty=replace(self.penalty, strength=solution.ridge))

    def notes(self, fit: Fit) -> list[str]:
        return [*error_notes(fit), *bound_notes(fit, self.bounds)]

    def solve(self, task: Task) -> Plan[Solution]:
        data = yield from data_of(task, may_stay_sparse=not self.tuned)
        scales, notes = scales_and_notes(task.layout, data, self.penalty.standardize)
        box = Box.of(data, task.layout, self.bounds, scales) if self.bounds else None
        strength, ridges, path, loo_rmse = self.penalty.strength, None, None, None
        if not isinstance(strength, float):
            ridges = ridges_of(data.reduced(scales))
            strengths = ridges.grid() if strength == "auto" else np.array(strength)
            if ridges.reduced.spare_rows <= 0:
                strength = float(strengths[0])
                notes += ("No row can be left out to choose the penalty, so it is the largest in the range.",)
            else:
                if box:
                    path = yield from _bounded_path(task, data, scales, box, strengths)
                else:
                    path = yield from _path(task, ridges, strengths)
                errors = path.measures["loo_rmse"]
                strength, loo_rmse = float(strengths[errors.argmin()]), float(errors.min())
                notes += self._choice_notes(strengths, errors, task.measure)
        solution = box.solution(0.0, strength) if box else data.ridge(scales, strength, ridges)
        return replace(solution, path=path, notes=notes + solution.notes, loo_rmse=loo_rmse)

    def _choice_notes(self, strengths: Floats, errors: Floats, measure: str) -> tuple[str, ...]:
        what, best = "penalty on smooth terms" if self.smooths_only else "ridge penalty", int(errors.argmin())
        strength, error = number(strengths[best]), number(errors[best])
        note = f"The {what}, {strength}, has the least leave-one-out error ({measure} {error})."
        if self.bounds:
            note += " That error takes a coefficient at its bound to stay there."
        return (note, *edge_note(what, strengths, best))


def error_notes(fit: Fit) -> list[str]:
    if fit.solution.unit_errors is None:
        return []
    errors = "Its errors and intervals are those of the posterior."
    if fit.robust and fit.solution.prior_roots:
        errors = "Its robust errors allow for how far the priors shrink it."
    elif fit.robust:
        errors = (
            "Its robust errors and intervals measure how the estimates vary, "
            "and leave out how far the penalty shrinks them."
        )
    return [Note("priors", f"A penalised fit has no p-values. {errors}")]


def _path(task: Task, ridges: Ridges, strengths: Floats) -> Plan[Trace]:
    thetas = ridges.reduced.expanded(ridges.coefficients(strengths))
    press = yield from left_out(task, strengths, thetas, [ActiveSetFits(ridges)])
    return ridges.path(strengths, loo_rmse=press.rmse)


def _bounded_path(task: Task, data: Data, scales: Floats, box: Box, strengths: Floats) -> Plan[Trace]:
    """A coefficient at its bound is a constant, and the others are a ridge fit with leverages of its own."""
    reduced, limits = box.reduced, box.constraints
    u = coordinate_descent.solve_path(reduced, [(0.0, strength) for strength in strengths], limits).u
    moving = np.ones((len(strengths), reduced.size), bool)
    moving[:, reduced.penalised] = (limits.lower < u) & (u < limits.upper)
    patterns, which = np.unique(moving, axis=0, return_inverse=True)
    active_sets, df = [], np.zeros(len(strengths))
    for index, pattern in enumerate(patterns):
        fits, columns = np.flatnonzero(which == index), np.flatnonzero(pattern)
        ridges = ridges_of(data.only(columns).reduced(scales[columns]))
        active_sets.append(ActiveSetFits(ridges, fits, columns))
        df[fits] = ridges.degrees_of_freedom(strengths[fits]) + reduced.absorbed
    thetas = reduced.expanded(u)
    press = yield from left_out(task, strengths, thetas, active_sets)
    measures = {"ridge": strengths, "df": df, "rss": reduced.squared_error(u), "loo_rmse": press.rmse}
    return Trace(measures, thetas if reduced.size <= TRACE_COLUMNS else None)
