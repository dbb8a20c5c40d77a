"""Bounds on coefficients, which least squares, ridge and the lasso share."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ordinate.design.layout import Layout
from ordinate.estimators.penalised.coordinate_descent import Constraints, lasso
from ordinate.estimators.penalised.data import Data
from ordinate.fitted.fit import Fit
from ordinate.formula.terms import term_label
from ordinate.kernels.pair import Floats
from ordinate.options import EVERY_TERM, Bounds
from ordinate.solvers.reduced import Reduced
from ordinate.solvers.solution import Solution
from ordinate.text import listed


@dataclass(frozen=True, eq=False)
class Box:
    """A problem for coordinate descent, which moves each column that has a penalty or a bound."""

    lower: Floats
    upper: Floats
    scales: Floats
    reduced: Reduced
    constraints: Constraints

    @classmethod
    def of(cls, data: Data, layout: Layout, bounds: Bounds, penalty_scales: Floats) -> Self:
        lower, upper = _limits(layout, bounds)
        only_bounded = (penalty_scales == 0) & (np.isfinite(lower) | np.isfinite(upper))
        scales = np.where(only_bounded, 1.0, penalty_scales)
        at = scales > 0
        constraints = Constraints(np.sign(penalty_scales[at]), lower[at] * scales[at], upper[at] * scales[at])
        return cls(lower, upper, scales, data.reduced(scales), constraints)

    def solution(self, l1: float, l2: float) -> Solution:
        solution = lasso(self.reduced, l1, l2, self.constraints)
        theta = solution.estimates.hi
        for bound in (self.lower, self.upper):  # undo the rounding of scaling there and back
            theta[:] = np.where(np.isclose(theta, bound, rtol=1e-14, atol=0), bound, theta)
        return solution


def bounded_names(layout: Layout) -> list[str]:
    """What a bound may name: one coefficient, or a term and so all of its columns."""
    return [EVERY_TERM, *_terms(layout), *layout.names]


def _limits(layout: Layout, bounds: Bounds) -> tuple[Floats, Floats]:
    """The most specific name wins: a coefficient over its term, and a term over all of them."""
    lower, upper = np.full(len(layout.keys), -np.inf), np.full(len(layout.keys), np.inf)
    terms = _terms(layout)
    for name in sorted(bounds, key=lambda name: (name != EVERY_TERM, name not in terms)):
        if name in layout.names:
            chosen = np.arange(len(lower)) == layout.names.index(name)
        elif name in terms or name == EVERY_TERM:
            chosen = layout.terms == terms[name] if name in terms else layout.terms >= 0
        else:
            continue
        low, high = bounds[name]
        lower[chosen], upper[chosen] = -np.inf if low is None else low, np.inf if high is None else high
    return lower, upper


def _terms(layout: Layout) -> dict[str, int]:
    return {term_label(term): index for index, term in enumerate(layout.design.formula.terms)}


def bound_notes(fit: Fit, bounds: Bounds, *, errors_without: bool = True) -> list[str]:
    """`errors_without` says whether the same fit without bounds would have standard errors."""
    if not bounds:
        return []
    lower, upper = _limits(fit.layout, bounds)
    theta = fit.solution.estimates.hi
    if held := np.array(fit.layout.names)[(theta == lower) | (theta == upper)].tolist():
        return [f"Held at a bound: {listed(held, 12)}. A bounded fit has no standard errors."]
    if not errors_without:
        return ["No bound is reached."]
    return ["No bound is reached. Fit without bounds for standard errors."]
