"""Penalties for arrays in scikit-learn's units, tried on folds that the caller gives or on each row."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from ordinate import limits
from ordinate.design.layout import plain_layout
from ordinate.errors import DataError, OptionError
from ordinate.estimators.base import Task
from ordinate.estimators.data import Data, MomentData, data_of
from ordinate.kernels.pair import Floats, Ints
from ordinate.model.model import Model
from ordinate.model.models import Models
from ordinate.options import Ridge
from ordinate.scan.backends import scanning
from ordinate.scan.plans import Plan, add, all_but_each
from ordinate.sklearn._fitting.partial_moments import Seen, fitted_at_once, one_target, total_weight
from ordinate.solvers import lasso
from ordinate.solvers.exact import Factored
from ordinate.solvers.reduced import Reduced
from ordinate.solvers.spectrum import Spectrum
from ordinate.tables.arrays import ArrayTable, is_sparse
from ordinate.training.array_design import array_design
from ordinate.training.context import Context
from ordinate.training.main_pass import MainPass
from ordinate.training.notes import no_rows
from ordinate.training.request import Request
from ordinate.training.spec import Spec

_ROWS_AT_A_TIME = 4096
_MANY_COLUMNS = 500  # beyond here, the rows of a table that is wider than long are cheaper than its moments


def net_strengths(alpha: float, l1_ratio: float, weight: float) -> tuple[float, float]:
    """Our lasso and ridge penalties, for a loss that is half the mean over rows of this total weight."""
    return 2 * weight * alpha * l1_ratio, weight * alpha * (1 - l1_ratio)


def array_data(
    table: ArrayTable, intercept: bool, threads: int | None = None, *, may_stay_sparse: bool = True
) -> Data:
    """What a penalised fit of the first target would work on."""
    design = array_design(table, None, intercept, False)
    spec = Spec.of(Request.of(penalty=Ridge(1.0)), design)

    def plan(context: Context) -> Plan[Data]:
        gathered = yield from MainPass.of(design, spec, context).everything()
        if gathered.extent is None:
            raise no_rows(design, gathered.dropped, context)
        task = Task(
            layout=plain_layout(design, True),
            sample=context.sample,
            response=0,
            seed=0,
            n_rows=gathered.extent.rows,
            log_weights=gathered.log_weights,
            moments=gathered.moments,
            columns=gathered.columns,
            folds=(),
            factored=lambda: Factored.of(task.problem),
            scanner=context.scanner,
            start=None,
        )
        return (yield from data_of(task, may_stay_sparse=may_stay_sparse))

    with scanning(table, threads) as scanner:
        return Context(scanner, table.name).run(plan, (spec, design))


def _scales(width: int, intercept: bool) -> Floats:
    return np.concatenate([np.zeros(int(intercept)), np.ones(width)])


@dataclass(frozen=True, eq=False)
class Net:
    """The elastic net of some rows."""

    reduced: Reduced
    weight: float
    positive: bool

    @staticmethod
    def of(data: Data, width: int, intercept: bool, positive: bool) -> Net:
        return Net(data.reduced(_scales(width, intercept)), data.weight, positive)

    def grid(self, alphas: int | Floats, l1_ratio: float, eps: float) -> Floats:
        """Given a count: from the least penalty that zeroes every coefficient, down to `eps` of it."""
        if not isinstance(alphas, int):
            return alphas
        if not l1_ratio:
            raise OptionError("With an l1_ratio of 0 there is no largest useful penalty. List the alphas.")
        pulls = self.reduced.target @ self.reduced.matrix
        top = (pulls if self.positive else np.abs(pulls)).max(initial=0.0) / (self.weight * l1_ratio)
        least = float(np.finfo(float).resolution)
        return np.geomspace(top, top * eps, alphas) if top > least else np.full(alphas, least)

    def walk(self, alphas: Floats, l1_ratio: float, *, with_gaps: bool = False) -> lasso.Walk:
        """The gaps are in the units of scikit-learn's loss."""
        box = lasso.Constraints.none(len(self.reduced.penalised))
        if self.positive:
            box = replace(box, lower=np.zeros(len(box.lower)))
        pairs = [net_strengths(alpha, l1_ratio, self.weight) for alpha in alphas.tolist()]
        walk = lasso.walk(self.reduced, pairs, box, with_gaps)
        return replace(walk, gaps=walk.gaps / (2 * self.weight))


@dataclass(frozen=True, eq=False)
class Folds:
    """Pairs of training and held-out rows. If they partition the table, one reading of it serves them all."""

    table: ArrayTable
    splits: Sequence[tuple[Ints, Ints]]
    names: Sequence[str] | None
    intercept: bool
    threads: int | None

    def _rows(self, at: Ints) -> ArrayTable:
        whole = self.table.whole
        assert whole.responses is not None
        at = np.asarray(at)
        is_run = at.dtype != bool and len(at) and at[0] >= 0 and (np.diff(at) == 1).all()
        rows = slice(at[0], at[-1] + 1) if is_run else at  # a slice makes no copy
        weights = None if whole.weights is None else whole.weights[rows]
        if not np.count_nonzero(np.ones(whole.count)[rows] if weights is None else weights):
            raise DataError("A fold has no rows, or none whose weight is above zero. Use other folds.")
        return ArrayTable(whole.predictors[rows], whole.responses[rows], weights)

    def _is_partition(self) -> bool:
        count = self.table.whole.count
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
    def _parts(self) -> list[Seen] | None:
        width, count = self.table.width, self.table.whole.count
        if width + 2 > limits.MOMENT_COLUMNS or width > max(count, _MANY_COLUMNS):
            return None
        if len(self.splits) * (width + 2) ** 2 > limits.MOMENT_CELLS or not self._is_partition():
            return None
        return [Seen.of(self._rows(at), self.names, self.intercept, self.threads) for _, at in self.splits]

    @cached_property
    def _whole(self) -> Seen | None:
        return reduce(add, self._parts) if self._parts else None

    def net(self, positive: bool) -> Net:
        """Of all the rows."""
        data = _moment_data(self._whole) if self._whole else self._data(self.table)
        return Net.of(data, self.table.width, self.intercept, positive)

    def _data(self, table: ArrayTable) -> Data:
        return array_data(table, self.intercept, self.threads)

    def _pairs(self) -> Iterator[tuple[Data, MomentData | ArrayTable]]:
        if self._parts:
            return zip(map(_moment_data, all_but_each(self._parts)), map(_moment_data, self._parts))
        return ((self._data(self._rows(train)), self._rows(test)) for train, test in self.splits)

    def errors(self, grids: Floats, l1_ratios: Sequence[float], positive: bool) -> tuple[Floats, bool]:
        """The mean squared error for each ratio, penalty and fold, and whether every fit converged."""
        errors, converged = [], True
        for training, held_out in self._pairs():
            net = Net.of(training, self.table.width, self.intercept, positive)
            walks = [net.walk(grid, ratio) for grid, ratio in zip(grids, l1_ratios)]
            converged &= all(walk.converged for walk in walks)
            errors.append(self._mean_squares(held_out, np.concatenate([walk.estimates for walk in walks])))
        return np.transpose(errors).reshape(*grids.shape, len(errors)), converged

    def _mean_squares(self, held_out: MomentData | ArrayTable, thetas: Floats) -> Floats:
        if isinstance(held_out, MomentData):
            squares, weight = held_out.misses(thetas, held_out)
            return squares / weight
        slices = _slices(held_out, self.intercept)
        squares = np.sum([w @ (y[:, None] - x @ thetas.T) ** 2 for x, y, w in slices], axis=0)
        return np.asarray(squares / total_weight(held_out))

    def fitted(self, request: Request) -> Model | Models:
        """To all the rows."""
        if self._whole:
            return self._whole.fitted(request)  # type: ignore[no-any-return]
        return fitted_at_once(self.table, self.names, self.intercept, request, self.threads)[1]


def _moment_data(seen: Seen) -> MomentData:
    problem, moments = seen.problem(), seen.gathered.moments
    assert moments is not None
    return MomentData(moments, plain_layout(seen.gathered.design, True).keys, 0, problem)


def _slices(table: ArrayTable, intercept: bool) -> Iterator[tuple[Floats, Floats, Floats]]:
    """The dense design, the first target and the weights, of a few rows at a time."""
    whole = table.whole
    assert whole.responses is not None
    step = max(min(_ROWS_AT_A_TIME, (1 << 22) // table.width), 1)
    for start in range(0, whole.count, step):
        part = slice(start, start + step)
        x, y = whole.predictors[part], whole.responses[part, 0]
        x = np.hstack([np.ones((len(y), int(intercept))), x.toarray() if is_sparse(x) else x])
        yield x, y, np.ones(len(y)) if whole.weights is None else whole.weights[part]


def left_out_misses(table: ArrayTable, intercept: bool, strengths: Floats) -> Floats:
    """For each row, target and ridge penalty: how far the fit without that row falls short of it."""
    assert table.whole.responses is not None
    targets = []
    for index in range(table.whole.responses.shape[1]):
        own = one_target(table, index)
        data = array_data(own, intercept, may_stay_sparse=False)
        spectrum = Spectrum.of(data.reduced(_scales(table.width, intercept)))
        thetas, misses = spectrum.reduced.expanded(spectrum.coefficients(strengths)), []
        for x, y, w in _slices(own, intercept):
            room = 1 - w[:, None] * spectrum.variances(x, strengths)
            misses.append((y[:, None] - x @ thetas.T) / np.maximum(room, 1e-14))
        targets.append(np.concatenate(misses))
    return np.stack(targets, axis=1)
