"""The checks that take the place of those of Gaussian noise under a family."""

import math

import numpy as np

from ordinate.checks import remedies
from ordinate.checks.check import BEND, FITTED, REAL, SPREAD, Check
from ordinate.checks.family_sums import FamilySums
from ordinate.checks.residual_pass import ResidualSums, probes_of
from ordinate.fitted.fit import Fit
from ordinate.fitted.likelihoods.family import Family
from ordinate.fitted.statistics import chi_square_p
from ordinate.text import number

MOVE = 0.1  # of the linear predictor: about the share by which a curve would change the mean or the odds
DISPERSION = 1.2  # at which classical errors are a tenth too small
GAP = 0.02  # between the predicted and the actual share of events, on average
_GROUPS = 10
_FEW_EFFECTS = 0.02  # degrees of freedom for each row, up to which fitted values are much like new rows'


def family_checks(fit: Fit, family: Family, sums: ResidualSums) -> list[Check | None]:
    assert sums.family is not None
    if family.known_dispersion is None:
        return [
            _dispersion(fit, family, sums),
            _variance(fit, sums.family),
            _curvature(fit, sums, sums.family),
        ]
    dispersion = None if sums.responses.are_binary else _dispersion(fit, family, sums)
    return [dispersion, _curvature(fit, sums, sums.family), _calibration(fit, sums, sums.family)]


def _follows_its_rows(fit: Fit) -> bool:
    """Whether so many effects are shrunk or absorbed that fitted values show a pattern under a true model."""
    return (fit.offers.shrinks or bool(fit.levels)) and fit.df_model > _FEW_EFFECTS * fit.n


def _dispersion(fit: Fit, family: Family, sums: ResidualSums) -> Check | None:
    """Pearson's χ² over its degrees of freedom, with the error that its own terms show."""
    from scipy.special import ndtr

    if family.has_dispersion:
        return None
    n, squares, fourths = sums.powers[0], sums.powers[2] * fit.sigma**2, sums.powers[4] * fit.sigma**4
    ratio, error = squares / fit.df_resid, math.sqrt(max(fourths - squares**2 / n, 2 * fit.df_resid))
    p_value = float(ndtr((fit.df_resid - squares) / error))
    is_large = p_value < REAL and ratio > DISPERSION
    finding = None
    if is_large and not fit.robust and (family.has_known_variance or family.known_dispersion):
        finding = (
            f"The rows vary {number(ratio, 3)} times as much as the family allows, so the standard errors "
            f"are too small; {remedies.for_dispersion(fit)}."
        )
    return Check("dispersion", "Pearson's χ²/df", ratio, p_value, ratio, finding, is_large)


def _variance(fit: Fit, own: FamilySums) -> Check:
    """Do the squares of Pearson's residuals change with the fitted value, or beyond that with a column?"""
    names = [FITTED, *probes_of(fit)]
    results = [
        own.spread.test([1, 2], [0]),
        *(own.spread.test([j + 2], [0, 1, 2]) for j in range(1, len(names))),
    ]
    level = max(1 + own.spread.scores[0] / own.spread.products[0, 0], 1e-300)
    effects = [each.size / level / 2 for each in results]
    real = [effect if each.p_value * len(names) < REAL else 0.0 for each, effect in zip(results, effects)]
    uneven = [(effect, name) for effect, name in zip(real, names) if effect > SPREAD]
    finding = None
    if uneven and (
        cure := remedies.for_other_variance(fit, with_mean_alone=all(name == FITTED for _, name in uneven))
    ):
        effect, along = max(uneven)
        finding = (
            f"The size of the errors changes with {along} in a way that the family does not expect, "
            f"typically by {effect:.0%}; {cure}."
        )
    first, effect = results[0], max(real) or effects[0]
    return Check("variance", "score", first.statistic, first.p_value, effect, finding, bool(uneven))


def _curvature(fit: Fit, sums: ResidualSums, own: FamilySums) -> Check | None:
    """Would powers of the linear predictor (Pregibon's link test), or a column's square, improve the fit?"""
    columns = probes_of(fit)
    given = [0, *range(len(columns) + 3, len(own.curves.scores))]
    results = [own.curves.test([] if _follows_its_rows(fit) else [1, 2], given)]
    results += [own.curves.test([j + 3], given) for j in range(len(columns))]
    moves = [each.size * fit.sigma for each in results]
    is_real = [each.p_value * len(results) < REAL for each in results]
    found = [
        m if real and (m > MOVE or each.share > BEND) else 0.0
        for each, m, real in zip(results, moves, is_real)
    ]
    finding = None
    if max(found):
        # A column is the more useful thing to name, if it does nearly as well as the fitted values.
        best = int(np.argmax([0.8 * found[0], *found[1:]]))
        column = columns[best - 1] if best else None
        finding = (
            f"The residuals bend along {column or FITTED}, and a curve would typically change "
            f"{fit.link.response} by {fit.link.amount(found[best])}; {remedies.for_bend(fit, sums, column)}."
        )
    if not math.isnan(results[0].statistic):
        return Check("curvature", "link test", results[0].statistic, results[0].p_value, max(moves), finding)
    if not (made := [each for each in results if not math.isnan(each.statistic)]):
        return None
    top = max(made, key=lambda each: each.statistic)
    p_value = min(top.p_value * len(made), 1.0)
    return Check("curvature", "largest score of a square", top.statistic, p_value, max(moves), finding)


def _calibration(fit: Fit, sums: ResidualSums, own: FamilySums) -> Check | None:
    """Hosmer and Lemeshow's test, on groups of the fitted value that hold about equal information."""
    bins = own.bins[:, own.bins[0] > 0]
    information = bins[3]
    most = int(np.clip(information.sum() / 5, 1, _GROUPS))
    places = np.unique(
        (most * (information.cumsum() - information / 2) / information.sum()).astype(int), return_inverse=True
    )[1]
    weights, expected, actual, *variances = (np.bincount(places, each) for each in bins)
    if len(weights) < 3 or _follows_its_rows(fit):
        return None
    terms = np.square(actual - expected) / np.maximum(*variances)
    statistic, gap = float(terms.sum()), float(np.abs(actual - expected).sum() / weights.sum())
    p_value, finding = chi_square_p(statistic, len(weights) - 2), None
    rarer = min(actual.sum(), weights.sum() - actual.sum()) / weights.sum()
    if p_value < REAL and gap > min(GAP, MOVE * rarer):
        said, seen = (each[terms.argmax()] / weights[terms.argmax()] for each in (expected, actual))
        finding = (
            f"The probabilities are off: where the model says about {number(100 * said, 3)}%, the event "
            f"happens in {number(100 * seen, 3)}%; {remedies.for_bend(fit, sums, None)}."
        )
    return Check("calibration", "Hosmer–Lemeshow", statistic, p_value, gap, finding)
