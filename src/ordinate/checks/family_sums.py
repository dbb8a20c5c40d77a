"""What the checks of a family need from the training rows. e is Pearson's residual over σ."""

from dataclasses import dataclass

import numpy as np

from ordinate.checks.influence import given_weights
from ordinate.checks.score_test import ScoreSums
from ordinate.fitted.fit import Fit
from ordinate.fitted.likelihoods.family import Family, bounded
from ordinate.fitted.linear import Residuals
from ordinate.kernels.pair import Floats
from ordinate.scan.plans import AddsByField

_MOST_COLUMNS = 200  # of the model, that a curve is adjusted for. With more, the test only loses some power
_EDGES = np.arange(-12, 12, 1 / 16)  # of the linear predictor's bins


@dataclass(frozen=True, eq=False)
class FamilySums(AddsByField):
    """The probes are the linear predictor, c, and then the numeric columns."""

    curves: ScoreSums  # of the residual on ones, c³, the probes' squares, the probes and the model's columns
    spread: ScoreSums  # of e² − 1 on ones, c², and the probes
    bins: Floats  # in bins of c: Σw, Σw·μ, Σw·y, and the variance of their gap by the model and by the rows
    neighbours: float  # Σ(e·e′)² over neighbouring rows


def family_sums(
    fit: Fit, family: Family, rows: Residuals, probes: list[Floats], leverage: Floats
) -> FamilySums:
    copies, ones, c = rows.copies, np.ones(rows.batch.count), probes[0]
    residuals = rows.residuals / (fit.sigma if fit.sigma > 0 else np.inf)
    squares = rows.precisions * residuals**2
    curves = np.vstack([ones, c**3, *np.square(probes), *probes, *_own_columns(fit, rows)])

    room = np.where(np.isnan(leverage), fit.df_resid / fit.n, 1 - leverage)
    # A square's variance is about two, but far more where a row expects less than one event.
    precisions = np.where(room > 0, 1 / (2 + fit.sigma**2 / rows.precisions), 0.0)
    excess = np.divide(squares, room, out=ones.copy(), where=room > 0) - 1

    y, mean = rows.used.observed(fit.response), family.mean(bounded(rows.fitted))
    weights, places = given_weights(rows), np.searchsorted(_EDGES, rows.fitted)
    each = weights, weights * mean, weights * y, rows.weights, np.square(weights * (y - mean)) / copies
    return FamilySums(
        curves=ScoreSums.of(curves, residuals, rows.precisions, copies),
        spread=ScoreSums.of(np.vstack([ones, c * c, *probes]), excess, precisions, copies),
        bins=np.array([np.bincount(places, own, len(_EDGES) + 1) for own in each]),
        neighbours=float(squares[1:] @ squares[:-1]),
    )


def _own_columns(fit: Fit, rows: Residuals) -> list[Floats]:
    triangle = fit.solution.triangle
    if triangle is None or not fit.has_leverages or triangle.rank > _MOST_COLUMNS:
        return []
    return [np.vstack([triangle.whitened(matrix) for _, matrix in rows.applied.matrices()]).T]
