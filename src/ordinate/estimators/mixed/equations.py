"""From the moments to the criterion of a mixed model, and back to equations of the model's columns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ordinate.design.layout import Layout
from ordinate.design.priors import Prior
from ordinate.design.random_slopes import slopes_by_block
from ordinate.estimators.base import Unfittable
from ordinate.estimators.mixed.criterion import Block, ColumnProducts, Criterion, Point
from ordinate.estimators.priors.equations import Equations
from ordinate.estimators.priors.evidence import Evidence, in_coordinates
from ordinate.kernels.pair import Floats, Ints
from ordinate.moments.moments import Moments
from ordinate.solvers.mixed.products import NO_PRODUCTS, LevelProducts
from ordinate.solvers.solution import Covariance

_START = 0.5  # of each variance, over that of a typical row's noise
_ALIASED = 1e-12  # a slope is left out if those before it leave less than this share of its size


class NoSlope(Unfittable):
    reason = "the column of a random slope is zero in every row"


@dataclass(frozen=True, eq=False)
class MixedEquations:
    evidence: Evidence  # of the model's columns, with no regard to the levels
    level_sums: Floats  # in the columns of its equations
    criterion: Criterion
    axes: Sequence[tuple[int, Floats]]  # each block's grouping, and its slopes made orthonormal

    @classmethod
    def of(
        cls,
        equations: Equations,
        priors: Sequence[Prior],
        moments: Moments,
        layout: Layout,
        response: int,
        dispersion: float | None,
    ) -> Self:
        evidence = Evidence.of(equations, priors, dispersion)
        levels, sums, axes = NO_PRODUCTS, np.empty((0, len(equations.products))), []
        if layout.design.formula.pooled:
            levels = LevelProducts.of(moments)
            sums = equations.in_its_columns(
                levels.centred(equations.level_sums_in(moments, layout.keys, response))
            )
            sums[:, -1] *= equations.products[-1, -1] > 0  # or only rounding is left of the response
            axes = list(_axes(levels, moments, layout))
        columns = ColumnProducts(
            evidence.products, in_coordinates(sums, equations, evidence.priors), evidence.rank
        )
        count = max(evidence.equations.spare_rows, 1)
        return cls(evidence, sums, Criterion(levels, columns, evidence.shapes, count, dispersion), axes)

    def start(self) -> Point:
        problem = self.evidence.equations.problem
        each = (
            (k, axes, np.full(axes.shape[1], _START * problem.n / problem.weight)) for k, axes in self.axes
        )
        return self._point(list(each), self.evidence.start())

    def at(self, covariances: Sequence[Covariance], variances: Floats) -> Point:
        return self._point([(own.grouping, own.axes, own.variances) for own in covariances], variances)

    def _point(self, covariances: Sequence[tuple[int, Floats, Floats]], variances: Floats) -> Point:
        weight, levels = self.evidence.equations.problem.weight, self.criterion.levels.blocks
        blocks = [Block(k, axes, own, len(levels[k]) / weight) for k, axes, own in covariances]
        blocks += [Block(None, np.eye(1), np.array([own]), 1 / weight) for own in variances]
        return Point(self.criterion, blocks)

    def without_levels(self, point: Point) -> Evidence:
        """With the levels integrated out, which makes its least squares generalised."""
        evidence, sums = self.evidence, point.factor.loaded(self.level_sums)
        products = evidence.equations.products - sums.T @ point.factor.solved(sums)
        equations = replace(evidence.equations, products=products)
        half = in_coordinates(products, equations, evidence.priors)
        return replace(
            evidence, equations=equations, products=in_coordinates(half.T, equations, evidence.priors)
        )


def _axes(levels: LevelProducts, moments: Moments, layout: Layout) -> Iterator[tuple[int, Floats]]:
    assert moments.level_sums is not None
    for k, (grouping, sums) in enumerate(zip(layout.design.formula.pooled, moments.level_sums.categories)):
        total = levels.blocks[k].sum(axis=0)
        blocks = (list(own.values()) for own in slopes_by_block(layout.design, grouping, sums.slope_keys))
        each = [_orthonormal(np.array(places, np.int64), total / total[0, 0], levels, k) for places in blocks]
        if not any(axes.size for axes in each):
            raise NoSlope(f"The slopes of {grouping.label} are zero in every row used. Leave that term out.")
        yield from ((k, axes) for axes in each if axes.size)


def _orthonormal(places: Ints, squares: Floats, levels: LevelProducts, grouping: int) -> Floats:
    """By Gram–Schmidt, done twice. `squares` are the mean products of the slopes about their centres."""
    axes = np.empty((len(squares), 0))
    for axis in np.eye(len(squares))[places, :, None]:
        sizes = np.abs(levels.about_centres(grouping, axis))[:, 0] @ np.sqrt(np.abs(squares.diagonal()))
        for _ in range(2):
            own = levels.about_centres(grouping, axis)
            axis = axis - axes @ (levels.about_centres(grouping, axes).T @ squares @ own)
        own = levels.about_centres(grouping, axis)[:, 0]
        left, terms = own @ squares @ own, np.abs(own) @ np.abs(squares) @ np.abs(own)
        if left > max(_ALIASED * terms, (_ALIASED * sizes) ** 2):
            axes = np.hstack([axes, axis / np.sqrt(left)])
    return axes
