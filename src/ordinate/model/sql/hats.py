"""Hat functions in SQL. A row is placed once along each axis, and CASE then finds the corners around it."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from ordinate.design.bases.hats import Hats
from ordinate.kernels.pair import Floats
from ordinate.model.sql.functions import remainder
from ordinate.model.sql.stages import Sql, Stages

Axis = tuple[Hats, Sql]
"""Some hats, and a row's `position` among them."""


def position(s: Stages, hats: Hats, value: Sql) -> Sql:
    """The piece plus the share of it: 2.25 is a quarter of the way from knot 2 to knot 3."""
    x, edges = s.let(value), hats.edges.tolist()
    if hats.period:
        x = s.let(s.apply(edges[0], "+", remainder(s, s.apply(x, "-", edges[0]), hats.period)))
    inside = [
        (s.apply(x, "<", end), s.apply(piece, "+", s.apply(s.apply(x, "-", start), "/", end - start)))
        for piece, (start, end) in enumerate(pairwise(edges))
    ]
    before, after = (s.apply(x, "<", edges[0]), 0), (s.apply(x, ">=", edges[-1]), len(inside))
    return s.let(s.case([before, *inside, after]))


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


def _between(s: Stages, corners: Floats, shares: Sequence[Sql]) -> Sql:
    """Multilinear interpolation between two corners along each axis."""
    if not shares:
        return float(corners)
    start, rise = (_between(s, each, shares[1:]) for each in (corners[0], corners[1] - corners[0]))
    return s.apply(start, "+", s.apply(shares[0], "*", rise))
