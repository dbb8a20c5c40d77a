"""In x + smooth(x), the smooth's own line cancels the trend of its bends, so that x holds the overall line.

The smooth is then orthogonal to x over the rows. The fitted curve is the same, since x takes up the change.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ordinate.design.layout import Layout
from ordinate.design.priors import Prior
from ordinate.estimators.priors.equations import Equations
from ordinate.kernels.pair import Floats
from ordinate.solvers.exact import Factored

# Hats have no coordinate for the line alone, so a little of the trend must stay, or their prior is singular.
_CANCELLED_IN_HATS = 0.97


def with_tied_lines(priors: Sequence[Prior], equations: Equations, layout: Layout) -> list[Prior]:
    """Each line that other terms repeat is tied to the rest of its term. The others stay free."""
    tied, spreads = [], equations.problem.spreads()[0]
    for whole, prior in zip(priors, equations.with_lines(priors)[1]):
        is_free = (whole.lines[:, :, None] == prior.lines[:, None]).all(axis=0).any(axis=1)
        lines = whole.lines[:, ~is_free]
        if prior.root.ndim == 1:
            share = 1.0 * ~lines.any(axis=1)
        else:  # a pair keeps its trend where only another smooth repeats its line
            at, share = equations.places(prior.columns), np.array(_CANCELLED_IN_HATS)
            left = np.diag(lines.T @ equations.products[np.ix_(at, at)] @ lines)
            lines = lines[:, left < 1e-10 * (spreads[prior.columns] @ np.abs(lines)) ** 2]
        if lines.size:
            values = _centred(prior, equations, layout)
            root = prior.coefficients(np.eye(prior.shapes.shape[1]))
            trends = np.linalg.lstsq(values @ lines, values @ root, rcond=1e-9)[0]
            prior = replace(prior, root=root - lines @ trends * share)
        tied.append(prior)
    return tied


def _centred(prior: Prior, equations: Equations, layout: Layout) -> Floats:
    """Columns with the same products as the term's own, less the heights of its levels."""
    design, terms = layout.design, layout.design.formula.terms
    categories = set(map(design.category, terms[prior.term])) - {None, ""}
    margins = [index for index, term in enumerate(terms) if set(map(design.category, term)) <= categories]
    heights = np.flatnonzero(np.isin(layout.terms, [-1, *margins]) & ~layout.penalised)
    factored = Factored.of(equations.problem.only(np.concatenate([heights, prior.columns])))
    return factored.lower()[len(heights) : -1, factored.steps.kept[0, : len(heights)].sum() :].T
