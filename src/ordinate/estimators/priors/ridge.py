"""One ridge in place of a prior for each term: the user's own, or for options that cannot take those."""

from dataclasses import dataclass, replace

import numpy as np

from ordinate.design.layout import Layout
from ordinate.design.priors import Prior, lines_of
from ordinate.estimators.base import Task
from ordinate.estimators.penalised.data import MomentData
from ordinate.estimators.penalised.ridge import RidgeRegression
from ordinate.estimators.priors.doubt import doubt
from ordinate.estimators.priors.equations import Equations
from ordinate.estimators.priors.evidence import Evidence
from ordinate.kernels.pair import Floats
from ordinate.scan.plans import Plan
from ordinate.solvers.penalty import penalty_scales
from ordinate.solvers.solution import Solution

_NONE = 1e-3  # of the ridge's variance: next to nothing, which can still be widened


@dataclass(frozen=True, kw_only=True)
class RidgeWithDoubt(RidgeRegression):
    """Under `--auto` or beside smooths, its errors doubt each term's variance. Else it is plain ridge."""

    def solve(self, task: Task) -> Plan[Solution]:
        solution = yield from super().solve(task)
        layout, design, errors = task.layout, task.layout.design, solution.unit_errors
        stands_in = (design.is_searched or self.smooths_only) and not design.shrinks_trends
        if not (stands_in and task.moments and solution.ridge) or errors is None or task.is_step:
            return solution
        data = MomentData.of(task)
        scales = penalty_scales(layout, data.deviations(), self.penalty.standardize)
        bases = {int(layout.terms[at[0]]): basis for at, basis in data.ties.blocks}
        equations = Equations.of(task.moments, layout.keys, task.response, scales > 0, pools=False)
        terms = np.unique(layout.terms[scales > 0]).tolist()
        priors = [_prior(layout, term, scales, bases.get(term)) for term in terms]
        evidence = Evidence.of(equations, priors, task.dispersion, task.layout.design.weighting.design_effect)
        found = doubt(evidence, np.full(len(evidence.shapes), 1 / solution.ridge), 1.0, layout)
        own = [(p.columns, scales[p.columns]) for p in priors if p.term not in bases]
        roots = tuple((at, solution.ridge**0.5 * root) for at, root in (*own, *data.ties.roots(scales)))
        solution = replace(solution, doubt=found, prior_roots=roots)
        return replace(solution, unit_errors=solution.with_doubt(errors))


def _prior(layout: Layout, term: int, scales: Floats, basis: Floats | None) -> Prior:
    """The ridge's share of a term. It cannot leave the lines of hats free, so it doubts them."""
    own = np.flatnonzero((layout.terms == term) & (scales > 0))
    root, lines, bends = 1 / scales[own], lines_of(layout, term, own), layout.bends[own]
    if basis is not None:
        first, *others = layout.design.formula.terms[term]
        root, has_line = root[:, None] * basis, not (others or first.option("period"))
        bends = has_line & (np.arange(len(own)) > 0)
    shapes = np.array([~bends, bends], dtype=np.float64)
    if lines.size:
        root = np.column_stack([np.diag(root) if basis is None else root, lines])
        shapes = np.column_stack([shapes, np.outer([_NONE, 0], np.ones(lines.shape[1]))])
    return Prior(term, own, root, shapes, ("curve", "rough curve"), lines[:, :0])
