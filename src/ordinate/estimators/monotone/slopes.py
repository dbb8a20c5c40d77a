"""The linear constraints on θ under which the prediction is monotone everywhere.

A term is a tensor product. Along the monotone column its slope lies between those at a few points: one for
each straight piece, or the Bernstein coefficients of a cubic's derivative. Each other factor is a mixture of
a few vertices: its levels, or its knots. So the sum of the terms' slopes is least at some point and some
choice of vertices. There are too many such choices to list, but the worst is found term by term.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from ordinate.design.bases.hats import HatEntries
from ordinate.design.bases.splines import Spline
from ordinate.design.layout import Layout
from ordinate.estimators.monotone.uses import CURVES, Use, uses_of
from ordinate.formula.nodes import Node
from ordinate.formula.terms import Factor
from ordinate.kernels.pair import Floats, Ints
from ordinate.options import Directions

_CUTS = 8  # of each cubic piece. Its Bernstein coefficients then ask for hardly more than is needed
_MOST_VERTICES = 100_000  # of terms that are searched together. Apart, each is taken at its own worst


@dataclass(frozen=True, eq=False)
class _Term:
    columns: Ints  # with an axis for each factor: the monotone one, then the others
    rates: Floats  # points × the monotone factor's columns
    vertices: dict[Hashable, Floats]  # for each other factor, vertices × its columns

    def slopes(self, theta: Floats, axes: Sequence[Hashable]) -> Floats:
        """Points × the vertices along these axes, with a length of one along those that it lacks."""
        slopes = theta[self.columns]
        for matrix in (self.rates, *self.vertices.values()):
            slopes = np.tensordot(slopes, matrix, (0, 1))
        own = [*self.vertices, *(axis for axis in axes if axis not in self.vertices)]
        slopes = slopes.reshape(slopes.shape + (1,) * (len(axes) - len(self.vertices)))
        return slopes.transpose(0, *(1 + own.index(axis) for axis in axes))

    def rows(self, points: Ints, chosen: dict[Hashable, Ints]) -> Floats:
        """What its coefficients are multiplied by, at each of these points and vertices."""
        rows = self.rates[points]
        for axis, vertices in self.vertices.items():
            rows = (rows[:, :, None] * vertices[chosen[axis], None]).reshape(len(points), -1)
        return rows


@dataclass(frozen=True, eq=False)
class Slope:
    """That of the prediction in one function of a column, signed so that it must not be negative."""

    column: str
    groups: list[list[_Term]]  # the terms that share another factor go together

    @property
    def columns(self) -> Ints:
        return np.concatenate([term.columns.ravel() for group in self.groups for term in group])

    def worst(self, theta: Floats) -> Floats:
        """A row for each point where the slope can be negative, which times θ[columns] is its least there."""
        least, choices = np.zeros(()), []
        for group in self.groups:
            axes = list(_axes(group))
            slopes = reduce(np.add, (term.slopes(theta, axes) for term in group))
            flat = slopes.reshape(len(slopes), -1)
            least = least + flat.min(axis=1)
            choices.append(dict(zip(axes, np.unravel_index(flat.argmin(axis=1), (*slopes.shape[1:], 1)))))
        if not len(points := np.flatnonzero(least < 0)):
            return np.empty((0, len(self.columns)))
        chosen = ({axis: at[points] for axis, at in each.items()} for each in choices)
        return np.hstack([term.rows(points, at) for group, at in zip(self.groups, chosen) for term in group])


def slopes_of(layout: Layout, monotone: Directions) -> Iterator[Slope]:
    """Terms in different functions of a column, such as x and log(x), are each held by themselves."""
    for column, direction in monotone.items():
        by_argument: dict[Node, list[Use]] = defaultdict(list)
        for use in uses_of(layout.design, column, direction):
            if all(layout.sizes(use.term)):
                by_argument[use.argument].append(use)
        for uses in by_argument.values():
            factors = [layout.design.formula.terms[use.term][use.place] for use in uses]
            terms = [_term(layout, use, rates) for use, rates in zip(uses, _rates(layout, factors))]
            yield Slope(column, _grouped(terms))


def _term(layout: Layout, use: Use, rates: Floats) -> _Term:
    term, vertices = layout.design.formula.terms[use.term], dict[Hashable, Floats]()
    columns = np.flatnonzero(layout.terms == use.term).reshape(layout.sizes(use.term), order="F")
    # An unseen level takes the average of a whole table of levels, whatever the row's other levels are.
    is_alone = layout.all_levels and sum(bool(layout.design.category(factor)) for factor in term) > 1
    for place, factor in enumerate(term):
        if place != use.place:
            category = layout.design.category(factor)
            axis = (use.term, place) if is_alone or category in vertices else category or factor
            vertices[axis] = layout.coding(use.term, place) if category else _vertices(layout, factor)
    return _Term(np.moveaxis(columns, use.place, 0), use.sign * rates, vertices)


def _axes(terms: Sequence[_Term]) -> dict[Hashable, int]:
    return {axis: len(vertices) for term in terms for axis, vertices in term.vertices.items()}


def _grouped(terms: list[_Term]) -> list[list[_Term]]:
    groups: list[list[_Term]] = []
    for term in terms:
        joined = [term]
        for group in list(groups):
            is_small = math.prod(_axes([*joined, *group]).values()) <= _MOST_VERTICES
            if is_small and term.vertices.keys() & _axes(group).keys():
                joined += group
                groups.remove(group)
        groups.append(joined)
    return groups


def _vertices(layout: Layout, factor: Factor) -> Floats:
    """Rows of a numeric factor's columns, of which any row that it can give is a mixture."""
    node, edges = factor.node, _edges(layout, [factor])
    if hats := layout.design.hats(factor):
        return _dense(hats(edges), len(hats.knots))
    if not isinstance(node, Spline):  # a truth value
        return np.array([[0.0], [1.0]])
    values = node.pieces(layout.design.state_of(node))(_inside(edges, 3))
    return _bernstein(np.column_stack(values), 3)


def _rates(layout: Layout, factors: list[Factor]) -> Iterator[Floats]:
    """For each factor, the slopes of its columns at points that they all share."""
    edges, degree = _edges(layout, factors), 2 * any(isinstance(f.node, Spline) for f in factors)
    if len(edges):  # beyond the ends every curve is straight
        span = edges[-1] - edges[0]
        edges = np.concatenate([edges[:1] - span, edges, edges[-1:] + span])
    x = _inside(edges, degree) if len(edges) else np.zeros(1)
    for factor in factors:
        if hats := layout.design.hats(factor):
            rates = _dense(hats.slopes(x), len(hats.knots))
        elif isinstance(node := factor.node, Spline):
            rates = np.column_stack(node.derivatives(x, layout.design.state_of(node)))
        else:
            rates = np.ones((len(x), 1))
        yield _bernstein(rates, degree)


def _edges(layout: Layout, factors: list[Factor]) -> Floats:
    """Between neighbours, each of these factors is one polynomial."""
    edges: list[float] = []
    for factor in factors:
        if hats := layout.design.hats(factor):
            edges += hats.unfolded.knots
        elif isinstance(factor.node, CURVES):
            knots = np.unique(layout.design.state_of(factor.node))
            edges += np.linspace(knots[:-1], knots[1:], _CUTS + 1).ravel().tolist()
    return np.unique(edges)


def _shares(degree: int) -> Floats:
    return (np.arange(degree + 1) + 0.5) / (degree + 1)


def _inside(edges: Floats, degree: int) -> Floats:
    """Enough points of each piece to settle a polynomial."""
    return np.asarray(edges[:-1, None] + np.diff(edges)[:, None] * _shares(degree)).ravel()


def _bernstein(values: Floats, degree: int) -> Floats:
    """From rows at the points `_inside` to each piece's Bernstein coefficients, whose hull holds it."""
    t, k = _shares(degree)[:, None], np.arange(degree + 1)
    basis = np.array([math.comb(degree, each) for each in k]) * t**k * (1 - t) ** (degree - k)
    return np.linalg.solve(basis, values.reshape(-1, degree + 1, values.shape[1])).reshape(values.shape)


def _dense(entries: HatEntries, width: int) -> Floats:
    return np.asarray(sum(np.eye(width)[which] * heights[:, None] for which, heights in entries))
