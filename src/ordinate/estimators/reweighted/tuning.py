"""Chooses the strength of a ridge or a lasso under a family, by the deviance of rows left out.

Each strength is judged at its own weights. At those of another, a loose penalty looks far safer than it is.
So the search walks down from the strongest, settling roughly at each. Leaving rows out is then one Newton
step from there, as in Rad and Maleki's approximate leave-one-out error.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter

import numpy as np

from ordinate.design.encoding import AnyBatch
from ordinate.estimators.base import Estimator, Task
from ordinate.estimators.penalised import coordinate_descent
from ordinate.estimators.penalised.bounds import Box
from ordinate.estimators.penalised.data import MomentData, scales_and_notes
from ordinate.estimators.reweighted.loop import linear_of
from ordinate.estimators.reweighted.settling import ROUGHLY_SETTLED, Position, WorkingPass, working_task
from ordinate.fitted.likelihoods.family import Family, bounded
from ordinate.fitted.linear import Applied, LinearPredictor
from ordinate.kernels.pair import Floats, Pair
from ordinate.options import Lasso, Ridge
from ordinate.scan.plans import Plan, all_but_each
from ordinate.solvers.level_ridges import ridges_of
from ordinate.solvers.spectrum import edge_note
from ordinate.text import number

_PAST_THE_BEST = 3  # rungs, after which the walk ends
_NEGLIGIBLE = 0.02
_FINEST = 1.5  # the ratio of strengths that is not worth splitting
# Priors of ±10 on the log odds. Separated rows would otherwise choose no penalty at all.
_LEAST_RIDGE, _LEAST_LASSO = 0.01, 0.2


@dataclass(frozen=True, eq=False)
class _Rung:
    penalty: Ridge | Lasso
    strength: float
    position: Position
    error: float  # the root mean deviance of rows left out


@dataclass(frozen=True, eq=False)
class StrengthSearch:
    task: Task
    squares: Estimator
    penalty: Ridge | Lasso

    def ladders(self, working: Task) -> Iterator[tuple[Ridge | Lasso, Floats]]:
        """A penalty and its falling strengths. An elastic net has one for each of its ridges."""
        penalty, data = self.penalty, MomentData.of(working)
        scales = scales_and_notes(working.layout, data, penalty.standardize)[0]
        reduced = Box.of(data, working.layout, self.squares.bounds, scales).reduced
        has_floor = (working.dispersion or 0) * penalty.standardize
        if not isinstance(penalty.strength, str):
            strengths = np.atleast_1d(penalty.strength)
        elif isinstance(penalty, Ridge):
            strengths = _ladder(ridges_of(data.reduced(scales)).grid()[10:], 4, _LEAST_RIDGE * has_floor)
        else:
            strengths = _ladder(coordinate_descent.grid(reduced), 2, _LEAST_LASSO * has_floor)
        if isinstance(penalty, Ridge):
            yield penalty, strengths
            return
        ridges = ridges_of(reduced).grid()[25::12] if isinstance(penalty.ridge, str) else penalty.ridge
        for ridge in np.atleast_1d(ridges).tolist():
            yield replace(penalty, ridge=ridge), strengths

    def strongest(self, working: Task) -> Estimator:
        penalty, strengths = next(self.ladders(working))
        return replace(self.squares, penalty=replace(penalty, strength=float(strengths[0])))

    def best(self, start: Position, working: Task) -> Plan[Position]:
        """Where the best strength left θ. Its choice has the notes on it."""
        rungs = []
        for penalty, strengths in self.ladders(working):
            rungs += yield from self._walk(penalty, strengths, start)
        rung = min(rungs, key=attrgetter("error"))
        is_ridge = isinstance(rung.penalty, Ridge)
        what = "ridge penalty" if is_ridge else "lasso penalty"
        what = "penalty on smooth terms" if self.squares.smooths_only else what
        chosen, how = number(rung.strength), "leave-one-out error"
        if isinstance(rung.penalty, Lasso):
            how = f"error over {rung.penalty.folds} folds"
            chosen += f", with ridge {number(rung.position.choice.ridge)}" if rung.penalty.ridge else ""
        tried = np.unique([each.strength for each in rungs])[::-1]
        notes = (
            f"The {what}, {chosen}, has the least {how} (root mean deviance {number(rung.error)}).",
            *edge_note(what, tried, int((tried > rung.strength).sum())),
        )
        choice = replace(rung.position.choice, notes=notes)
        return replace(rung.position, choice=choice)

    def _walk(self, penalty: Ridge | Lasso, strengths: Floats, start: Position) -> Plan[list[_Rung]]:
        """Every strength that the user listed, or enough of our own."""
        rungs: list[_Rung] = []
        is_ours = isinstance(penalty.strength, str)
        for strength in strengths.tolist():
            rungs.append((yield from self._tried(penalty, strength, rungs[-1].position if rungs else start)))
            errors = np.array([rung.error for rung in rungs])
            if is_ours and _has_levelled_off(errors, self.task.problem.n):
                return rungs
            if is_ours and len(errors) > errors.argmin() + _PAST_THE_BEST:
                break
        ratio = strengths[0] / strengths[1] if is_ours and len(strengths) > 1 else 1.0
        while ratio > _FINEST:
            ratio, best = math.sqrt(ratio), min(rungs, key=attrgetter("error"))
            for strength in (best.strength * ratio, best.strength / ratio):
                if strengths[-1] < strength < strengths[0]:
                    rungs.append((yield from self._tried(penalty, strength, best.position)))
        return rungs

    def _tried(self, penalty: Ridge | Lasso, strength: float, start: Position) -> Plan[_Rung]:
        squares = replace(self.squares, penalty=replace(penalty, strength=strength))
        working = start.progress.task
        position = start.choosing((yield from squares.solve(working)), working)
        position = yield from position.settled(self.task, squares, ROUGHLY_SETTLED)
        if isinstance(penalty, Lasso):
            error = yield from self._over_folds(position)
        else:
            working = yield from working_task(self.task, position.point)
            alone = replace(squares, penalty=replace(penalty, strength=(strength,)))
            error = (yield from alone.solve(working)).loo_rmse or 0.0
        return _Rung(penalty, strength, position, error)

    def _over_folds(self, position: Position) -> Plan[float]:
        """A fold's penalties shrink with its share of the rows."""
        task, choice, family = self.task, position.choice, position.point.family
        folds = self.squares.folds(task.seed, task.sample.duplicates)
        assert folds is not None
        whole = WorkingPass.of(task, replace(position.point.linear, linearised=family.working).working)
        filled = yield from whole.in_folds(folds)
        if len(filled) < 2:
            return 0.0
        fits, share = [], 1 - 1 / len(filled)
        lighter = self.squares.as_tuned(
            replace(choice, lasso=choice.lasso * share, ridge=choice.ridge * share)
        )
        for (own, _), others in zip(filled, all_but_each([moments for _, moments in filled])):
            working = task.with_moments(others)
            fits.append((own, linear_of(working, (yield from lighter.solve(working)))))
        deviance, weight = yield partial(_held_out_deviance, family, fits)
        return math.sqrt(deviance / (weight or 1.0))


def _has_levelled_off(errors: Floats, n: float) -> bool:
    """Whether the gains are dying away, and the last was a small part of one row's deviance."""
    gains = -n * np.diff(errors[-3:] ** 2)
    return len(gains) == 2 and bool(0 < gains[1] < min(gains[0], _NEGLIGIBLE * errors[-1] ** 2))


def _ladder(grid: Floats, ratio: float, least: float) -> Floats:
    top = grid[0]
    bottom = min(max(grid[-1], least), top)
    return np.geomspace(top, bottom, 1 + math.ceil(math.log(top / bottom, ratio)))


def _held_out_deviance(
    family: Family, fits: list[tuple[WorkingPass, LinearPredictor]], batch: AnyBatch
) -> Floats:
    """And the weight that it is of. A row does not count if the other folds lack its absorbed level."""
    sums = np.zeros(2)
    for own, linear in fits:
        if not (working := own.rows(batch)):
            continue
        rows = working.given
        applied, offset = Applied(linear, rows.encoded), rows.encoded.offset
        fitted = applied.values().hi + (0.0 if offset is None else Pair.of(offset).hi)
        known = np.all([np.ones(len(fitted), bool), *(at >= 0 for at in applied.levels.places)], axis=0)
        weights = rows.weights_or_ones()[known]
        deviances = family.deviances(rows.observed(linear.response)[known], bounded(fitted[known]))
        sums += weights @ deviances, weights.sum()
    return sums
