"""Powell's kernel sandwich for a quantile: H⁻¹JH⁻¹, with H = Σw·f·xx' and J = q(1 − q)·Σw²·xx'.

f is the density of a row's noise at its quantile. A Gaussian kernel of the row's own residual stands in for
it, so the noise may have any shape, and a spread that changes from row to row.
"""

import math
from dataclasses import replace
from functools import partial
from statistics import NormalDist
from typing import Any

import numpy as np

from ordinate.design.encoding import AnyBatch
from ordinate.design.sample import Sample
from ordinate.inference.fit import Fit, Robust
from ordinate.inference.meat import Meat
from ordinate.inference.robust import Sandwich, meat_of, with_meat
from ordinate.inference.rowwise import Residuals
from ordinate.kernels.pair import Floats
from ordinate.scan.plans import Plan, together
from ordinate.text import number

_LABEL = "Powell's kernel sandwich"
_REACH = 7  # bandwidths, beyond which the kernel is zero
_FEW_BEYOND = 5  # rows for each coefficient


def _window(q: float, n: float) -> float:
    """Hall and Sheather's half-width in q, for intervals of 95%."""
    normal = NormalDist()
    z = normal.inv_cdf(q)
    return math.cbrt(normal.inv_cdf(0.975) ** 2 * 1.5 * normal.pdf(z) ** 2 / (2 * z * z + 1) / n)


def bandwidth(residuals: Floats, weights: Floats, q: float, n: float, rank: float) -> float:
    """The kernel's standard deviation: that of a box over the residuals within Hall and Sheather's window.

    The window skips the `rank` residuals that the fit itself made zero.
    """
    order, half, free = np.argsort(residuals), _window(q, n), 1 - rank / n
    shares = np.cumsum(weights[order])
    ends = np.array([max(q - half, q / 20) * free, 1 - max(1 - q - half, (1 - q) / 20) * free])
    low, high = residuals[order[np.searchsorted(shares, ends * shares[-1])]]
    return float(high - low) / math.sqrt(12)


def with_quantile_errors(
    fit: Fit, q: float, sample: Sample, sandwich: Sandwich | None
) -> Plan[tuple[Fit, list[str]]]:
    """A `sandwich` gives J from the rows' own scores, w·(q − [r < 0])·x."""
    solution, rank = fit.solution, int(fit.solution.df_model)
    if not (fit.sigma > 0 and rank):
        return replace(fit, robust=Robust(_LABEL, np.zeros((rank, rank)), fit.df_tests, fit.std_errors())), []
    if not solution.details["bandwidth"] > 0:
        note = (
            "So many rows lie exactly on the fit that the noise has no density there, "
            "so there are no standard errors."
        )
        return replace(fit, solution=replace(solution, triangle=None, unit_errors=None)), [note]
    plans: list[Plan[Any]] = [_products(fit, q, sample), *([meat_of(fit, sample, sandwich)] if sandwich else [])]
    (density, plain), *asked = yield from together(plans)
    meat = Meat(plain, None, _LABEL, fit.df_resid)
    if asked:
        meat = replace(asked[0], label=f"{_LABEL}, {asked[0].label}")
    bread = np.linalg.inv(density)
    matrix = bread @ meat.matrix @ bread
    return with_meat(fit, replace(meat, matrix=(matrix + matrix.T) / 2)), [*meat.notes, *_doubts(fit, q)]


def _products(fit: Fit, q: float, sample: Sample) -> Plan[tuple[Floats, Floats]]:
    """σ·H and J, in whitened coordinates."""
    density, squares = yield partial(_batch_products, fit, sample)
    height = fit.sigma / fit.solution.details["bandwidth"] / math.sqrt(2 * math.pi)
    return height * density, q * (1 - q) * (squares if _has_precisions(fit) else np.eye(len(density)))


def _has_precisions(fit: Fit) -> bool:
    """Otherwise J is a multiple of X'WX, which whitens to the identity."""
    return fit.design.weights is not None and not fit.design.frequency


def _batch_products(fit: Fit, sample: Sample, batch: AnyBatch) -> tuple[Floats, Floats] | None:
    rows = Residuals.of(fit, sample, batch)
    if rows is None:
        return None
    distances = np.abs(rows.residuals) / fit.solution.details["bandwidth"]
    kernel = rows.weights * np.exp(-(np.minimum(distances, _REACH) ** 2) / 2)
    triangle, squares = fit.triangle("A quantile's error"), rows.weights * rows.precisions
    density, products = np.zeros((2, *triangle.lower.shape))
    for part, matrix in rows.applied.matrices():
        near = np.flatnonzero(distances[part] < _REACH)
        z = triangle.whitened(matrix[near])
        density += (z.T * kernel[part][near]) @ z
        if _has_precisions(fit):
            z = triangle.whitened(matrix)
            products += (z.T * squares[part]) @ z
    return density, products


def _doubts(fit: Fit, q: float) -> list[str]:
    rank, notes = fit.solution.df_model, []
    if (beyond := fit.n * min(q, 1 - q)) < _FEW_BEYOND * max(rank, 2):
        notes.append(
            f"The quantile leaves only about {number(beyond, 3)} of the rows {'above' if q >= 0.5 else 'below'} "
            "it, which is too few for its standard errors to be trusted. Use more rows or fewer terms."
        )
    on = fit.solution.details["share_on"]
    if on > 3 * rank / fit.n + _window(q, fit.n) / 2:
        notes.append(
            f"{on:.1%} of the rows lie exactly on the fit. "
            "The standard errors assume a response without ties, so they are only a rough guide."
        )
    return notes
