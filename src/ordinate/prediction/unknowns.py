"""What a fit cannot know of a row: the value in a gap, and where a curve or a trend goes beyond the data.

Each is a standard deviation of the linear predictor.
"""

import numpy as np

from ordinate.design.encoding import AnyBatch
from ordinate.design.expressions import Evaluator
from ordinate.fitted.fit import Fit
from ordinate.kernels.pair import Floats
from ordinate.tables.batch import Batch

_RISE = 12**0.5  # of a straight line across evenly spread rows, in its standard deviations
_FURTHEST = 3.0  # in ranges of the column; a row further out is no more in doubt
_WIDEST = 3.0  # under a link, where the square of this is the log of a variance


def of_gaps(fit: Fit, batch: AnyBatch) -> Floats | float:
    found: Floats | float = 0.0
    for column in fit.design.imputed if isinstance(batch, Batch) else ():
        assert isinstance(batch, Batch)
        if not batch.is_finite(column) and (is_gap := batch.missing(column)).any():
            found = np.hypot(found, is_gap * fit.gap_deviations.get(column, 0.0))
    return found


def of_later_times(fit: Fit, batch: AnyBatch) -> Floats | float:
    if fit.wander is None:
        return 0.0
    time = next(iter(fit.design.trends))
    named = batch if isinstance(batch, Batch) else batch.named(fit.design.predictors)
    found = fit.wander.at(named.numbers(time) - fit.training.ranges[time][1])
    return np.minimum(found, _WIDEST) if fit.likelihood.link_name else found


def of_flat_ends(fit: Fit, batch: AnyBatch) -> Floats | float:
    """A smooth stays flat beyond its knots, where the truth may go on as steeply as it went within them."""
    design, found = fit.design, np.zeros(batch.count)
    if not (design.flat_ended and isinstance(batch, Batch)):
        return 0.0
    for call in design.flat_ended:
        knots, x = design.state_of(call), Evaluator(design, batch).numbers(call.argument)
        if fit.wander and any(call == design.plain_curves[column] for column in design.trends):
            x = np.minimum(x, knots[-1])  # backtests have measured that end
        beyond = np.maximum(knots[0] - x, x - knots[-1]) / (knots[-1] - knots[0])
        if (beyond > 0).any() and fit.term_sizes:
            own = [any(factor.node == call for factor in term) for term in design.formula.terms]
            rise = _RISE * np.hypot.reduce(np.nan_to_num(fit.term_sizes.importance[own]), initial=0)
            found = np.hypot(found, rise * beyond.clip(0, _FURTHEST))
    return np.log1p(found) if fit.likelihood.link_name else found  # the mean goes on steadily, not its log
