"""The lasso and the elastic net, with their strengths given or chosen by folds."""

from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ordinate import limits
from ordinate.design.rows.duplicates import Duplicates
from ordinate.errors import DataError, LimitError
from ordinate.estimators.base import Estimator, Task
from ordinate.estimators.penalised import coordinate_descent
from ordinate.estimators.penalised.bounds import Box, bound_notes
from ordinate.estimators.penalised.coordinate_descent import PATH_TOLERANCE, solve_path
from ordinate.estimators.penalised.data import Data, data_of, scales_and_notes
from ordinate.fitted.fit import Fit
from ordinate.fitted.offers import Offers
from ordinate.kernels.pair import Floats
from ordinate.options import Lasso
from ordinate.scan.lottery import Stream
from ordinate.scan.partitions import Shuffled
from ordinate.scan.plans import Plan
from ordinate.scan.threads import blas_threads
from ordinate.solvers.level_ridges import ridges_of
from ordinate.solvers.penalty import penalty_ties
from ordinate.solvers.solution import Solution
from ordinate.solvers.spectrum import edge_note
from ordinate.text import number


@dataclass(frozen=True, kw_only=True)
class LassoRegression(Estimator):
    penalty: Lasso

    takes = frozenset({"bounds", "absorbed", "by"})
    typed_as = "--lasso", "penalty=Lasso()"

    @property
    def tuned(self) -> tuple[str, ...]:
        strengths = {"strength": self.penalty.strength, "ridge": self.penalty.ridge}
        return tuple(name for name, value in strengths.items() if not isinstance(value, float))

    def folds(self, seed: int, duplicates: Duplicates | None) -> Shuffled | None:
        if not self.tuned:
            return None
        if self.penalty.folds > limits.REFITS:
            raise LimitError(f"{self.penalty.folds:,} folds is over the limit of {limits.REFITS:,}.")
        return Shuffled(tuple(range(self.penalty.folds)), Stream.PENALTY_FOLDS.seeded(seed), duplicates)

    @property
    def offers(self) -> Offers:
        return Offers(shrinks=True, path=None if self.bounds else "lasso")

    def as_tuned(self, solution: Solution) -> Estimator:
        return replace(self, penalty=replace(self.penalty, strength=solution.lasso, ridge=solution.ridge))

    def notes(self, fit: Fit) -> list[str]:
        solution, ties = fit.solution, penalty_ties(fit.layout)
        zeros = int((~ties.are_nonzero(solution.estimates.hi) & ~solution.aliased).sum())
        counted = "coefficients and waves of curves" if ties.blocks else "coefficients"
        return [
            f"The lasso set {zeros:,} of {len(solution.aliased):,} {counted} to zero. "
            "Such a fit has no standard errors or p-values.",
            *bound_notes(fit, self.bounds, errors_without=False),
        ]

    def solve(self, task: Task) -> Plan[Solution]:
        data = yield from data_of(
            task, may_stay_sparse=not self.tuned, folds=self.folds(task.seed, task.sample.duplicates)
        )
        scales, notes = scales_and_notes(task.layout, data, self.penalty.standardize)
        box = Box.of(data, task.layout, self.bounds, scales)
        l1, l2, path = self.penalty.strength, self.penalty.ridge, None
        if not (isinstance(l1, float) and isinstance(l2, float)):
            reduced = box.reduced
            strengths = coordinate_descent.grid(reduced) if isinstance(l1, str) else np.atleast_1d(l1)
            ridges = ridges_of(reduced).grid()[25::12] if isinstance(l2, str) else np.atleast_1d(l2)
            # Beside a large category the products are many and thin, and BLAS's threads would only wait.
            with blas_threads(1) if reduced.levels else nullcontext():
                errors, folds = _fold_errors(data, box, strengths, ridges)
                row, best = (int(i) for i in np.unravel_index(errors.argmin(), errors.shape))
                l1, l2 = float(strengths[best]), float(ridges[row])
                path = coordinate_descent.path(reduced, strengths, l2, box.constraints, cv_rmse=errors[row])
            chosen = f"{number(l1)}, with ridge {number(l2)}" if l2 else number(l1)
            notes += (
                f"The lasso penalty, {chosen}, has the least error over {folds} folds ({task.measure} "
                f"{number(errors.min())}).",
                *edge_note("lasso penalty", strengths, best),
                *edge_note("ridge penalty", ridges, row),
            )
        solution = box.solution(l1, l2)
        return replace(solution, path=path, notes=notes + solution.notes)


def _fold_errors(data: Data, box: Box, strengths: Floats, ridges: Floats) -> tuple[Floats, int]:
    """The RMSE for each ridge and lasso strength, pooled over the folds, and the number of folds."""
    path = np.array([(l1, l2) for l2 in ridges for l1 in strengths])
    squares, weights, _ = cross_validated(data.splits(), data.weight, box, [path])
    if not weights.sum():
        raise DataError("There are too few rows to choose a penalty by folds. Give its strength.")
    return np.sqrt(squares.sum(axis=0) / weights.sum()).reshape(len(ridges), len(strengths)), len(weights)


def cross_validated(
    splits: Iterable[tuple[Data, Any]],
    weight: float,
    box: Box,
    paths: Sequence[Floats],
    tolerance: float = PATH_TOLERANCE,
) -> tuple[Floats, Floats, bool]:
    """Each fold's held-out Σw·r² for each penalty, its held-out Σw, and whether every fit converged.

    A split is the training part, and a part that has `held_out_squares`. A path has a row (lasso, ridge) for
    each penalty. Scales stay fixed, and a fold's penalties shrink with its share of the whole `weight`.
    """
    squares, weights, converged = [], [], True
    for training, held_out in splits:
        reduced, share = training.reduced(box.scales), training.weight / weight
        fits = [solve_path(reduced, path * share, box.constraints, tolerance) for path in paths]
        thetas = reduced.expanded(np.concatenate([fit.u for fit in fits]))
        own, total = held_out.held_out_squares(thetas, training)
        squares.append(own)
        weights.append(total)
        converged &= all(fit.converged for fit in fits)
    return np.array(squares), np.array(weights), converged
