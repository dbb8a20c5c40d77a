"""Hat functions in SQL. A row is placed once along each axis, and its corners are then looked up."""

from collections.abc import Sequence

import numpy as np
from sqlglot import exp

from ordinate.design.bases.hats import Hats
from ordinate.kernels.pair import Floats
from ordinate.model.sql.arrays import element
from ordinate.model.sql.functions import interpolated, remainder
from ordinate.model.sql.stages import Sql, Stages, cast

Axis = tuple[Hats, Sql]
"""Some hats, and a row's `position` among them."""


def position(s: Stages, hats: Hats, value: Sql) -> Sql:
    """The piece plus the share of it: 2.25 is a quarter of the way from knot 2 to knot 3."""
    x, edges = s.let(value), hats.edges.tolist()
    if hats.period:
        x = s.let(s.apply(edges[0], "+", remainder(s, s.apply(x, "-", edges[0]), hats.period)))
    return interpolated(s, x, hats.edges, np.arange(len(edges), dtype=np.float64))


def surface(s: Stages, axes: Sequence[Axis], heights: Floats) -> Sql:
    """The weighted sum of products of hats. `heights` has a dimension for each axis, and may have none."""

    def chosen(corners: Floats, shares: list[Sql]) -> Sql:
        if (depth := len(shares)) == len(axes):
            return _between(s, corners, shares)
        hats, at = axes[depth]
        results = []
        for piece in range(len(hats.edges) - 1):
            ends = np.take(corners, [piece, piece + 1], axis=depth, mode="wrap")
            results.append(chosen(ends, [*shares, s.apply(at, "-", piece) if piece else at]))
        *earlier, last = results
        branches = [(s.apply(at, "<", end), result) for end, result in enumerate(earlier, 1)]
        return s.case(branches, last) if branches else last

    return chosen(heights, [])


def surface_in_arrays(s: Stages, axes: Sequence[Axis], tables: Floats, which: Sql | float) -> Sql:
    """As `surface`, for whichever table of heights the row has, in a fixed number of operators."""
    index, shares = None if isinstance(which, float) else cast(which, "int"), []
    for hats, at in axes:
        piece, floor = s.let(cast(s.call("FLOOR", at), "int")), s.call("FLOOR", at)
        stride = exp.Literal.number(len(hats.edges))
        index = piece if index is None else s.apply(s.apply(index, "*", stride), "+", piece)
        shares.append(s.let(s.apply(at, "-", floor)))

    def between(heights: Floats, axis: int) -> Sql:
        """The last edge starts a piece of its own, in which a row's share is zero."""
        if axis == len(axes):
            return element(heights.ravel().tolist(), index)
        places = np.arange(len(axes[axis][0].edges))
        start, end = (np.take(heights, places + step, axis=1 + axis, mode="wrap") for step in (0, 1))
        return s.apply(
            between(start, axis + 1), "+", s.apply(shares[axis], "*", between(end - start, axis + 1))
        )

    return between(tables, 0)


def _between(s: Stages, corners: Floats, shares: Sequence[Sql]) -> Sql:
    """Multilinear interpolation between two corners along each axis."""
    if not shares:
        return float(corners)
    start, rise = (_between(s, each, shares[1:]) for each in (corners[0], corners[1] - corners[0]))
    return s.apply(start, "+", s.apply(shares[0], "*", rise))
