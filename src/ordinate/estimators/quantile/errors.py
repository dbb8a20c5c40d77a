"""Powell's kernel sandwich for a quantile: H⁻¹JH⁻¹, with H = Σw·f·xx' and J = q(1 − q)·Σw²·xx'.

f is the density of a row's noise at its quantile. In its place a row counts 1 / width if its residual lies in
a window about zero, so the noise may have any shape, and a spread that changes from row to row. The window's
ends are quantiles of the residuals. A symmetric kernel would reach from a heavy tail into the dense middle,
and make the errors too small.
"""

import math
from dataclasses import replace
from functools import partial
from statistics import NormalDist
from typing import Any

import numpy as np

from ordinate.covariance.meat import Meat
from ordinate.covariance.sandwich import meat_of, with_meat
from ordinate.covariance.scores import Scores
from ordinate.design.encoding import AnyBatch
from ordinate.design.sample import Sample
from ordinate.fitted.fit import Fit
from ordinate.fitted.likelihoods.quantile import QuantileLikelihood
from ordinate.fitted.robust import Robust, Sandwich
from ordinate.kernels.pair import Floats
from ordinate.scan.plans import Plan, together
from ordinate.text import number

_LABEL = "Powell's kernel sandwich"
_FEW_BEYOND = 5  # rows for each coefficient


def _levels(q: float, n: float) -> tuple[float, float]:
    """q less and plus Hall and Sheather's bandwidth for intervals of 95%, kept short of 0 and 1."""
    normal = NormalDist()
    z = normal.inv_cdf(q)
    half = math.cbrt(normal.inv_cdf(0.975) ** 2 * 1.5 * normal.pdf(z) ** 2 / (2 * z * z + 1) / n)
    return max(q - half, q / 20), min(q + half, 1 - (1 - q) / 20)


def window(residuals: Floats, weights: Floats, q: float, n: float, rank: float) -> tuple[float, float]:
    """Its ends. They skip the `rank` residuals that the fit itself made zero."""
    order, (first, last), free = np.argsort(residuals), _levels(q, n), 1 - rank / n
    shares = np.cumsum(weights[order])
    ends = np.array([first * free, 1 - (1 - last) * free])
    low, high = residuals[order[np.searchsorted(shares, ends * shares[-1])]].tolist()
    return min(low, 0.0), max(high, 0.0)


def with_quantile_errors(
    fit: Fit, likelihood: QuantileLikelihood, sample: Sample, sandwich: Sandwich | None
) -> Plan[tuple[Fit, list[str]]]:
    """A `sandwich` gives J from the rows' own scores, w·(q − [r < 0])·x."""
    solution, rank, q = fit.solution, int(fit.solution.df_model), likelihood.q
    if not (fit.sigma > 0 and rank):
        robust = Robust(sandwich, _LABEL, np.zeros((rank, rank)), fit.df_tests, fit.std_errors())
        return replace(fit, robust=robust), []
    low, high = likelihood.window
    if not high > low:
        note = (
            "So many rows lie exactly on the fit that the noise has no density there, "
            "so there are no standard errors."
        )
        return replace(fit, solution=replace(solution, triangle=None, unit_errors=None)), [note]
    plans: list[Plan[Any]] = [_products(fit, low, high, sample)]
    if sandwich:
        plans.append(meat_of(Scores.of(fit, sample), sandwich))
    (inside, squares), *asked = yield from together(plans)
    plain = q * (1 - q) * (squares if _has_precisions(fit) else np.eye(rank))
    meat = Meat(plain, None, _LABEL, fit.df_resid)
    if asked:
        meat = replace(asked[0], label=f"{_LABEL}, {asked[0].label}")
    # The density rests on the rows in the window, less those that the fit put there. They are its df too.
    count = float(np.diff(_levels(q, fit.n))[0]) * fit.df_resid
    inverse_bread = np.linalg.inv(inside) * ((high - low) / fit.sigma) * (1 + rank / count)
    meat = replace(meat, df=min(meat.df, max(count, 1)))
    return with_meat(fit, sandwich, meat, inverse_bread), [*meat.notes, *_cautions(fit, likelihood)]


def _products(fit: Fit, low: float, high: float, sample: Sample) -> Plan[tuple[Floats, Floats]]:
    """Σw·xx' within the window, and Σw²·xx' if there are precisions. Both are whitened."""
    sums: tuple[Floats, Floats] = yield partial(_batch_products, fit, low, high, sample)
    return sums


def _has_precisions(fit: Fit) -> bool:
    """Otherwise J is a multiple of X'WX, which whitens to the identity."""
    return fit.design.weights is not None and not fit.design.frequency


def _batch_products(
    fit: Fit, low: float, high: float, sample: Sample, batch: AnyBatch
) -> tuple[Floats, Floats] | None:
    rows = fit.linear.residuals(sample, batch)
    if rows is None:
        return None
    # Rows lie at the very ends, and rounding must not push them out.
    is_inside = np.abs(rows.residuals - (low + high) / 2) <= (high - low) * (0.5 + 1e-6)
    triangle, squares = fit.triangle("A quantile's error"), rows.weights * rows.precisions
    inside, products = np.zeros((2, triangle.rank, triangle.rank))
    encoded, within = rows.applied.encoded, np.flatnonzero(is_inside)
    in_window = replace(rows.applied, encoded=replace(encoded, rows=encoded.rows.take(within)))
    for part, matrix in in_window.matrices():
        z = triangle.whitened(matrix)
        inside += (z.T * rows.weights[within[part]]) @ z
    for part, matrix in rows.applied.matrices() if _has_precisions(fit) else ():
        z = triangle.whitened(matrix)
        products += (z.T * squares[part]) @ z
    return inside, products


def _cautions(fit: Fit, likelihood: QuantileLikelihood) -> list[str]:
    rank, q, notes = fit.solution.df_model, likelihood.q, []
    side = "above" if q >= 0.5 else "below"
    if (beyond := fit.n * min(q, 1 - q)) < _FEW_BEYOND * max(rank, 2):
        notes.append(
            f"The quantile leaves only about {number(beyond, 3)} of the rows {side} "
            "it, which is too few for its standard errors to be trusted. Use more rows or fewer terms."
        )
    on = likelihood.share_on or 0.0
    if on > 3 * rank / fit.n + np.diff(_levels(q, fit.n))[0] / 4:
        notes.append(
            f"{on:.1%} of the rows lie exactly on the fit. "
            "The standard errors assume a response without ties, so they are only a rough guide."
        )
    return notes
