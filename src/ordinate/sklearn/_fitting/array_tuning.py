"""Penalties in scikit-learn's units, tried on folds that the caller gives or on each row."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, Self

import numpy as np

from ordinate import limits
from ordinate.design.rows.sample import Dropped, SampleRows
from ordinate.errors import DataError, OptionError
from ordinate.estimators.penalised.bounds import Box
from ordinate.estimators.penalised.coordinate_descent import LassoPath, largest_strength, solve_path
from ordinate.estimators.penalised.data import Data, MomentData
from ordinate.estimators.penalised.lasso import cross_validated
from ordinate.estimators.penalised.leave_one_out import ActiveSetFits, LeaveOneOut
from ordinate.kernels.pair import Floats, Ints
from ordinate.options import bounds_of
from ordinate.scan.plans import add
from ordinate.sklearn._fitting.arrays import TrainingArrays
from ordinate.sklearn._fitting.partial_moments import AccumulatedMoments, penalised_task
from ordinate.solvers.spectrum import Spectrum
from ordinate.training.request.request import Request

_TOLERANCE = 1e-11  # finer than the library's, since these paths and their errors are themselves the result
_MANY_COLUMNS = 500  # beyond here, the rows of a table that is wider than long are cheaper than its moments


def net_strengths(alpha: Any, l1_ratio: float, weight: float) -> tuple[Any, Any]:
    """Our lasso and ridge penalties, for a loss that is half the mean over rows of this total weight."""
    return 2 * weight * alpha * l1_ratio, weight * alpha * (1 - l1_ratio)


@dataclass(frozen=True, eq=False)
class ElasticNetProblem:
    """The library's lasso problem, asked in terms of `alpha` and `l1_ratio`."""

    box: Box
    weight: float
    positive: bool

    @classmethod
    def of(cls, arrays: TrainingArrays, data: Data, positive: bool) -> Self:
        layout, bounds = arrays.layout, bounds_of("positive" if positive else None)
        box = Box.of(data, layout, bounds, layout.penalised.astype(float))
        return cls(box, data.weight, positive)

    def grid(self, alphas: int | Floats, l1_ratio: float, eps: float) -> Floats:
        """Given a count: from the least penalty that zeroes every coefficient, down to `eps` of it."""
        if not isinstance(alphas, int):
            return alphas
        if not l1_ratio:
            raise OptionError("With an l1_ratio of 0 there is no largest useful penalty. List the alphas.")
        top = largest_strength(self.box.reduced, self.positive) / (2 * self.weight * l1_ratio)
        least = float(np.finfo(float).resolution)
        return np.geomspace(top, top * eps, alphas) if top > least else np.full(alphas, least)

    def strengths(self, alphas: Floats, l1_ratio: float) -> Floats:
        return np.column_stack(net_strengths(alphas, l1_ratio, self.weight))

    def path(self, alphas: Floats, l1_ratio: float) -> LassoPath:
        strengths = self.strengths(alphas, l1_ratio)
        return solve_path(self.box.reduced, strengths, self.box.constraints, _TOLERANCE, with_gaps=True)


@dataclass(frozen=True, eq=False)
class GivenFolds:
    """Pairs of training and held-out rows.

    If they partition the table, each fold's moments are taken once and the library's own folds do the
    rest. That reads the rows once in place of once a fold.
    """

    arrays: TrainingArrays
    splits: Sequence[tuple[Ints, Ints]]

    def _rows(self, at: Ints) -> TrainingArrays:
        at = np.asarray(at)
        is_run = at.dtype != bool and len(at) and at[0] >= 0 and (np.diff(at) == 1).all()
        rows = self.arrays.rows(slice(at[0], at[-1] + 1) if is_run else at)  # a slice makes no copy
        if not rows.total_weight:
            raise DataError("A fold has no rows, or none whose weight is above zero. Use other folds.")
        return rows

    def _is_partition(self) -> bool:
        count = len(self.arrays.y)
        held_out = np.zeros(count, np.int64)
        for train, test in self.splits:
            own = np.zeros(count, bool)
            own[test] = True
            held_out += own
            own[train] = True
            if len(train) + len(test) != count or not own.all():
                return False
        return len(self.splits) > 1 and bool((held_out == 1).all())

    @cached_property
    def _parts(self) -> list[AccumulatedMoments]:
        count, width = self.arrays.x.shape
        if width + 2 > limits.MOMENT_COLUMNS or width > max(count, _MANY_COLUMNS):
            return []
        if len(self.splits) * (width + 2) ** 2 > limits.MOMENT_CELLS or not self._is_partition():
            return []
        return [self._rows(test).moments() for _, test in self.splits]

    @cached_property
    def _whole(self) -> AccumulatedMoments:
        return reduce(add, self._parts)

    @cached_property
    def data(self) -> Data:
        """Of all the rows."""
        if not self._parts:
            return self.arrays.data()
        return MomentData.of(penalised_task(self._whole.gathered, folds=[p.gathered for p in self._parts]))

    def _training_and_held_out(self) -> Iterator[tuple[Data, Any]]:
        if self._parts:
            return self.data.splits()
        return ((self._rows(train).data(), self._rows(test)) for train, test in self.splits)

    def errors(self, net: ElasticNetProblem, grids: Floats, ratios: Sequence[float]) -> tuple[Floats, bool]:
        """The mean squared error for each ratio, penalty and fold, and whether every fit converged."""
        paths = [net.strengths(grid, ratio) for grid, ratio in zip(grids, ratios)]
        splits = self._training_and_held_out()
        squares, weights, converged = cross_validated(splits, net.weight, net.box, paths, _TOLERANCE)
        return (squares.T / weights).reshape(*grids.shape, len(weights)), converged

    def fitted(self, request: Request) -> Any:
        """To all the rows."""
        return self._whole.fitted(request) if self._parts else self.arrays.fitted(request)[1]


def left_out_residuals(arrays: TrainingArrays, strengths: Floats) -> Floats:
    """For each row, target and ridge penalty: the residual from the fit without that row."""
    targets = []
    for own in arrays.targets():
        spectrum = Spectrum.of(own.data(may_stay_sparse=False).reduced(own.layout.penalised.astype(float)))
        thetas = spectrum.reduced.expanded(spectrum.coefficients(strengths))
        fits = LeaveOneOut(own.layout, strengths, thetas, [ActiveSetFits(spectrum)])
        # Rows of weight zero get a residual too, so no `Sample` chooses among them.
        batches = (SampleRows(own.design, b, b.host_weights(), Dropped()) for b in own.table.batches())
        targets.append(np.concatenate([part for rows in batches for part, _ in fits.residuals(rows, 0)]))
    return np.stack(targets, axis=1)
