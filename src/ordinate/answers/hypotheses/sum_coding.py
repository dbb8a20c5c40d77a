"""A term's coefficients under sum-to-zero contrasts, as weights on the coefficients that were fitted."""

from functools import reduce

import numpy as np

from ordinate.design.layout import Layout
from ordinate.formula.nodes import Name
from ordinate.formula.terms import Factor, Term
from ordinate.kernels.pair import Floats


def sum_coded(layout: Layout, index: int) -> Floats:
    """Rows that are all zero just when the term is. An index of -1 is the intercept.

    Every term with the same numeric part adds to the mean of each of this term's cells, averaged equally over
    its other categories. The rows are the differences among those means.
    """
    design, terms = layout.design, layout.design.formula.terms
    term: Term = terms[index] if index >= 0 else ()
    numeric = _numeric_part(layout, term)
    categories = [factor for factor in term if factor not in numeric]
    contrasts = [_differences(layout, index, factor) for factor in categories]
    size = int(np.prod([len(each) for each in contrasts]))
    rows = np.zeros((design.numeric_width(term), size, len(layout.keys)))
    for place, (other, j, *cell) in enumerate(layout.keys):
        factors = terms[other] if other >= 0 else ()
        if layout.penalised[place] or _numeric_part(layout, factors) != numeric:  # pooled levels average zero
            continue
        at = dict.fromkeys((f for f in factors if _levels(layout, f)), "True")
        at |= zip((f for f in factors if design.category(f)), cell)
        parts = [
            matrix[:, _levels(layout, f).index(at[f])] if f in at else matrix.sum(axis=1)
            for f, matrix in zip(categories, contrasts)
        ]
        share = 1 / np.prod([len(_levels(layout, f)) for f in at if f not in categories])
        rows[j, :, place] = share * reduce(np.kron, [np.ones(1), *parts])
    return rows.reshape(-1, len(layout.keys))


def _numeric_part(layout: Layout, term: Term) -> set[Factor]:
    return {factor for factor in term if not _levels(layout, factor)}


def _levels(layout: Layout, factor: Factor) -> tuple[str, ...]:
    """Empty for a number. As in R, a truth value counts as a category here."""
    if column := layout.design.category(factor):
        return layout.levels[column]
    is_truth = isinstance(factor.node, Name) and layout.design.kinds[factor.node.name] == "boolean"
    return ("False", "True") if is_truth else ()


def _differences(layout: Layout, index: int, factor: Factor) -> Floats:
    """Each level less the first; or each level itself, where the term has a column for every one."""
    levels = np.eye(len(_levels(layout, factor)))
    categories = [f for f in layout.design.formula.terms[index] if layout.design.category(f)]
    if factor in categories:
        coded = {key[2 + categories.index(factor)] for key in layout.keys if key[0] == index}
        if len(coded) == len(levels):
            return levels
    return np.asarray(levels[1:] - levels[0])
