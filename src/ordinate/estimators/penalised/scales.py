"""What ridge, the lasso and the posterior share."""

import numpy as np

from ordinate.design.layout import Layout
from ordinate.estimators.penalised.data import Data
from ordinate.fitted.fit import Fit
from ordinate.kernels.pair import Floats
from ordinate.solvers.penalty import penalty_scales
from ordinate.text import listed


def scales_and_notes(layout: Layout, data: Data, standardize: bool) -> tuple[Floats, tuple[str, ...]]:
    """A penalty hides that the absorbed levels explain a column, since nothing is aliased. So say it."""
    deviations = data.deviations()
    scales, absorbed = penalty_scales(layout, deviations, standardize), layout.design.formula.grouping_name
    if absorbed and (names := np.array(layout.names)[(deviations == 0) & (scales > 0)].tolist()):
        return scales, (f"Constant within each {absorbed}, so given no effect: {listed(names)}.",)
    return scales, ()


def error_notes(fit: Fit) -> list[str]:
    if fit.solution.unit_errors is None:
        return []
    if fit.robust:
        return [
            "A penalised fit has no p-values. "
            "Its robust errors and intervals measure how the estimates vary, "
            "and leave out how far the penalty shrinks them."
        ]
    return ["A penalised fit has no p-values. Its errors and intervals are those of the posterior."]
