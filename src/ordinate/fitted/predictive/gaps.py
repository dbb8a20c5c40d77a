"""How far a prediction may be off where a column's value was imputed: the spread of that column's terms."""

from collections.abc import Sequence

import numpy as np

from ordinate.design.design import MISSING_LEVEL
from ordinate.design.gap_flags import flags_of
from ordinate.design.layout import Layout
from ordinate.formula.functions import Wrapper
from ordinate.formula.terms import Term, has, term_columns
from ordinate.kernels.pair import Floats, Mask
from ordinate.kernels.rows import INTERCEPT
from ordinate.moments.moments import Moments
from ordinate.solvers.problem import Problem


def terms_of_gaps(layout: Layout) -> dict[str, list[int]]:
    """The terms that use each imputed column, less its flag.

    A category counts only if training had gaps in it, since otherwise a gap is an unseen level.
    """
    design, flags = layout.design, set(flags_of(layout.design).values())
    counted = (c for c in design.imputed if MISSING_LEVEL in layout.levels.get(c, (MISSING_LEVEL,)))
    found: dict[str, list[int]] = {column: [] for column in counted}
    for place, term in enumerate(design.formula.terms):
        for column in () if term in flags else found.keys() & term_columns(term):
            found[column].append(place)
    return {column: places for column, places in found.items() if places}


def gap_deviations(layout: Layout, theta: Floats, moments: Moments, response: int) -> dict[str, float]:
    """For each imputed column, the standard deviation of the sum of its terms' contributions.

    A product such as x:z also holds a share of z's effect, which z's own term may cancel. So the sum is
    taken with those terms too, and the smaller deviation serves.
    """
    terms, flags, found = layout.design.formula.terms, flags_of(layout.design), {}
    for column, own in terms_of_gaps(layout).items():
        flag = [terms.index(flags[column])] if flags.get(column) in terms else []
        is_gap = np.isin(layout.terms, flag)
        for j in np.flatnonzero(np.isin(layout.terms, [place for place in own if len(terms[place]) == 1])):
            is_gap[j] = layout.keys[j][2:] == (MISSING_LEVEL,)
        sums = {tuple(own), (*own, *_partners(terms, own, column))}
        weights = (np.where(np.isin(layout.terms, places), theta, 0) for places in sums)
        found[column] = min(_deviation(layout, each, is_gap, moments, response) for each in weights)
    return found


def _partners(terms: Sequence[Term], own: Sequence[int], column: str) -> list[int]:
    products = (terms[place] for place in own if not has(terms[place], Wrapper))
    rests = {frozenset(f for f in term if column not in term_columns([f])) for term in products}
    return [place for place, term in enumerate(terms) if frozenset(term) in rests]


@np.errstate(all="ignore")
def _deviation(layout: Layout, theta: Floats, is_gap: Mask, moments: Moments, response: int) -> float:
    """Of xθ, less what the columns that mark a gap explain, since the fit knows which rows have one."""
    if not theta.any():
        return 0.0
    used = np.flatnonzero((theta != 0) | is_gap)
    problem = Problem.of(moments.overall, (INTERCEPT, *(layout.keys[j] for j in used)), [response])
    products, exponents = problem.products[0, :-1, :-1], problem.exponents[1:-1]
    centred = (products[1:, 1:] - products[1:, :1] * (products[:1, 1:] / products[0, 0])).hi
    held, indicator = np.ldexp(theta[used], exponents), np.ldexp(1.0 * is_gap[used], exponents)
    size = np.abs(held).max()
    pulls, of_gaps = centred @ (held / size), indicator @ centred @ indicator
    squares = held / size @ pulls - ((indicator @ pulls) ** 2 / of_gaps if of_gaps > 0 else 0)
    return float(size * np.sqrt(max(squares, 0) / problem.weight))
