"""Two-stage least squares, for a formula with instruments."""

from dataclasses import dataclass, field

import numpy as np

from ordinate.design.layout import Layout, levels_in
from ordinate.estimators.base import Estimator, Task, Unfittable
from ordinate.estimators.instruments.diagnostics import Instruments
from ordinate.estimators.instruments.stages import Stages
from ordinate.fitted.fit import Fit
from ordinate.fitted.likelihoods.base import Likelihood
from ordinate.fitted.likelihoods.instrumented import InstrumentedLikelihood
from ordinate.fitted.offers import TESTS_AND_SANDWICH
from ordinate.fitted.robust import Sandwich
from ordinate.formula.terms import term_columns, term_label
from ordinate.kernels.rows import Key
from ordinate.scan.plans import Plan
from ordinate.solvers.problem import Problem
from ordinate.solvers.solution import Solution
from ordinate.text import counted, listed


class Unidentified(Unfittable):
    """The instruments do not settle every coefficient."""

    reason = "the instruments settle nothing there"


@dataclass(frozen=True, kw_only=True)
class TwoStage(Estimator):
    likelihood: Likelihood = field(default_factory=InstrumentedLikelihood)

    takes = frozenset({"robust errors", "absorbed", "by"})
    offers = TESTS_AND_SANDWICH

    def solve(self, task: Task) -> Plan[Solution]:
        yield from ()  # it takes no pass
        stages, gathered, keys = _stages(task)
        names = task.layout.names
        endogenous = [names[stages.n_exogenous + j] for j in stages.estimated]
        if stages.n_instruments < len(endogenous):
            idle = _idle_note(stages, gathered, keys)
            raise Unidentified(
                f"There are too few instruments: {counted(stages.n_instruments, 'useful one')} for "
                f"{counted(len(endogenous), 'endogenous column')}, {listed(endogenous)}. Give at least one "
                f"for each, or move a term before the bar if it is exogenous. {idle}".strip()
            )
        if len(stuck := stages.unidentified()):
            raise Unidentified(
                f"The instruments do not move {listed(names[j] for j in stuck)} apart from the other "
                "terms, so the data do not settle its effect. Add an instrument that is related to it."
            )
        return stages.solution

    def with_errors(self, fit: Fit, task: Task, sandwich: Sandwich | None) -> Plan[tuple[Fit, list[str]]]:
        stages, gathered, keys = _stages(task)
        instruments = Instruments(fit, stages, gathered, gathered.positions(keys), task.sample, sandwich)
        fit, notes = yield from instruments.examined()
        return fit, [*filter(None, [_idle_note(stages, gathered, keys)]), *notes]

    def notes(self, fit: Fit) -> list[str]:
        formula = fit.design.formula
        return [
            f"{term_label(term)} is taken as exogenous, although it is made from the endogenous "
            f"{term_label(source)}. Most likely it belongs with that, and needs an instrument of its own."
            for source in formula.endogenous
            for term in (*formula.terms, *formula.instruments)
            if term not in formula.endogenous and set(term_columns(source)) <= set(term_columns(term))
        ]


def _stages(task: Task) -> tuple[Stages, Layout, list[Key]]:
    """Also the layout of all the gathered columns, and the keys of [W Z X].

    An instrument's levels all get columns, and any that is redundant drops out in the first stage.
    """
    assert task.moments is not None
    layout, design = task.layout, task.layout.design.with_instruments()
    gathered = Layout(design, levels_in(design, task.moments.keys), all_levels=True)
    first = len(layout.design.formula.terms) - len(design.formula.endogenous)
    exogenous = int((layout.terms < first).sum())
    instruments = [key for key in gathered.keys if key[0] >= len(layout.design.formula.terms)]
    keys = [*layout.keys[:exogenous], *instruments, *layout.keys[exogenous:]]
    problem = Problem.of(task.moments, keys, [task.response])
    return Stages(problem, exogenous, len(layout.keys) - exogenous), gathered, keys


def _idle_note(stages: Stages, gathered: Layout, keys: list[Key]) -> str:
    formula = gathered.design.formula
    useful = {formula.terms[keys[j][0]] for j in np.flatnonzero(stages.useful) if j >= stages.n_exogenous}
    idle = [term_label(term) for term in formula.instruments if term not in useful]
    if not idle:
        return ""
    others = "the absorbed levels and the other terms" if formula.absorbed else "the other terms"
    return f"As an instrument, {listed(idle)} adds nothing to {others}."
