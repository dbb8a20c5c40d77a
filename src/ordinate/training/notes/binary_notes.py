"""Advises logistic regression where least squares on zeros and ones gives what no probability can be."""

import math

from ordinate.checks.family_advice import takes_family
from ordinate.design.questions.derivatives import has_step
from ordinate.fitted.fit import Fit
from ordinate.formula.nodes import Name
from ordinate.kernels.rows import INTERCEPT
from ordinate.solvers.problem import Problem
from ordinate.text import as_family

_REACH = 2.0  # standard deviations of the fitted values, which some rows are expected to go beyond


def binary_notes(fit: Fit) -> list[str]:
    """From the moments, so that it takes no pass. `diagnose` counts the rows."""
    design, mean = fit.design, fit.training.means[0]
    if not (0 < mean < 1 and fit.moments and takes_family(fit)):
        return []
    problem = Problem.of(fit.moments.overall, [INTERCEPT], [fit.response])
    share, spread = float(problem.means()[-1]), float(problem.spreads()[0, -1])
    if not math.isclose(spread * spread / problem.weight, share * (1 - share), rel_tol=1e-11):
        return []  # only zeros and ones have that variance
    explained = max(spread * spread - fit.solution.residual_norm**2, 0) / problem.weight
    if all(abs(share + move - 0.5) <= 0.5 + 1e-9 for move in _moves(fit, math.sqrt(explained))):
        return []
    return [
        f"{design.formula.responses[0].label} is yes or no, and this fit can predict below 0 or above 1. "
        f"For probabilities, use {as_family('binomial')}."
    ]


def _moves(fit: Fit, deviation: float) -> list[float]:
    """How far from their mean some fitted values are likely to be. One category's never leave 0 to 1."""
    terms, means, moves = fit.design.formula.terms, fit.term_sizes_for("A note").means, []
    for j, (index, *_) in enumerate(fit.layout.keys):
        node = terms[index][0].node if index >= 0 and len(terms[index]) == 1 else None
        if isinstance(node, Name) and node.name in fit.training.ranges:
            moves += [
                fit.solution.estimates.hi[j] * (end - means[j]) for end in fit.training.ranges[node.name]
            ]
    design, columns = fit.design, fit.design.predictors
    is_one_category = len(columns) == 1 and all(
        design.category(f) or has_step(f.node, columns[0]) for f in design.factors
    )
    is_one_line = len(terms) == 1 and bool(moves) and not fit.levels
    return moves if is_one_category or is_one_line else [*moves, -_REACH * deviation, _REACH * deviation]
