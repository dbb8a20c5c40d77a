"""The search for θ and γ. One pass moves both, with Anderson's acceleration for their pull on each other."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from ordinate.design.encoding import AnyBatch
from ordinate.design.rows.sample import Sample
from ordinate.estimators.base import Estimator, Task
from ordinate.estimators.least_squares import LeastSquares
from ordinate.estimators.noise.rows import JointPoint
from ordinate.estimators.noise.start import NoSpread
from ordinate.estimators.priors.estimator import PriorForEachTerm
from ordinate.estimators.reweighted.anderson import Anderson
from ordinate.estimators.reweighted.loop import units_of
from ordinate.fitted.linear import LinearPredictor
from ordinate.fitted.predictive.noise import Noise
from ordinate.kernels.pair import Floats, Pair
from ordinate.moments.moments import Moments
from ordinate.scan.plans import Job, without_passes
from ordinate.solvers.solution import Solution

_WIDEST = math.log(1e11)  # between two rows' log σ. Beyond it, the lesser is taken to be falling to zero
_SLACK = 1.0  # of log-likelihood, which a step may lose to a prior or to the acceleration
_NEAR = 0.3  # a longer step is not accelerated, so that the search keeps to the maximum nearest its start
_MOST_AHEAD = 20  # steps. Those of a σ that falls to zero are all alike, and extrapolate to nonsense
_ROUNDING = 1e-15  # of the fitted values


@dataclass(frozen=True, eq=False)
class StepSums:
    """What a pass finds about the noise."""

    moments: Moments  # of the step for γ
    gain: float  # in log-likelihood, over the γ that came before
    powers: Floats  # the observations, Σe² and Σe⁴
    calmest: tuple[float, str]  # the least log σ, and the place of its row
    wildest: float

    def __add__(self, other: Self) -> Self:
        sums = self.moments + other.moments, self.gain + other.gain, self.powers + other.powers
        calmest = self.calmest if self.calmest[0] <= other.calmest[0] else other.calmest
        return type(self)(*sums, calmest, max(self.wildest, other.wildest))

    @property
    def kurtosis(self) -> float:
        return float(self.powers[0] * self.powers[2] / self.powers[1] ** 2)

    @property
    def dispersion(self) -> float:
        """The variance of log σ that one row leaves, which is at least that of Gaussian noise."""
        return (max(self.kurtosis, 3.0) - 1) / 4


def _gathered(
    point: JointPoint, before: Noise, sample: Sample, batch: AnyBatch
) -> tuple[Moments, StepSums] | None:
    if not (used := sample.rows(point.linear.layout.design, batch)):
        return None
    rows, counts = point.at(used), used.counts
    powers = np.array([counts.sum(), counts @ rows.squares, counts @ np.square(rows.squares)])
    calmest = float(rows.log_sigmas.min()), used.batch.place(int(rows.log_sigmas.argmin()))
    gain = rows.loss(rows.log_sigmas_under(before))
    sums = StepSums(rows.for_gamma().moments(), gain, powers, calmest, float(rows.log_sigmas.max()))
    return rows.for_theta().moments(), sums


def collapse(place: str) -> NoSpread:
    return NoSpread(
        f"{place}: the noise's σ runs to zero here, because the fit can pass exactly through the few rows "
        "that tell it. Merge rare levels, or use fewer terms in the noise or in the formula."
    )


class Steps:
    """The `Stepper` of the reweighting loop. `point` is where its latest moments were gathered."""

    def __init__(self, task: Task, start: JointPoint, survey: Moments) -> None:
        self.point = self._next = start
        self._own = replace(task, layout=start.noise.layout, response=0, moments=survey)
        self._means, self._sigma = self._own.problem.means(), start.noise.unit
        self._units, self._own_units = units_of(task), units_of(self._own)

    def restart(self, goal: float) -> None:
        """Forget the earlier steps, which were those of another problem or led astray."""
        self._goal, self._anderson, self._recent = goal, Anderson(), (math.inf, math.inf)

    def job(self, sample: Sample) -> Job:
        return partial(_gathered, self._next, self.point.noise, sample)

    def accepts(self, sums: StepSums) -> bool:
        if not sums.gain > -_SLACK:
            halfway = (self.point.noise.estimates + self._next.noise.estimates) / 2
            self._next = replace(self._next, noise=self._noise(halfway))
            self.restart(self._goal)
            return False
        if sums.wildest - sums.calmest[0] > _WIDEST:
            raise collapse(sums.calmest[1])
        return True

    def advance(self, found: LinearPredictor, sums: StepSums, solution: Solution) -> bool:
        here = self.point = self._next
        self.sums, gamma = sums, len(here.noise.estimates)
        image = _vector(self.solved(is_step=True).estimates, found)
        step = self._in_units((image - _vector(Pair.of(here.noise.estimates), here.linear)).hi)
        length = float(np.linalg.norm(step))
        if length > min(max(self._recent), _NEAR):
            self._anderson = Anderson()
        self._recent, ahead = (self._recent[1], length), self._anderson.ahead(image, step)
        if not np.linalg.norm(self._in_units((ahead - image).hi)) <= _MOST_AHEAD * length:
            ahead = image
        theta = gamma + len(found.layout.keys)
        linear = replace(
            found, estimates=ahead[gamma:theta], levels=replace(found.levels, effects=ahead.hi[theta:])
        )
        self._next = JointPoint(linear, self._noise(ahead.hi[:gamma]), here.triangle and solution.triangle)
        return bool(length <= self._goal + _ROUNDING * np.linalg.norm(self._in_units(image.hi)))

    def _in_units(self, change: Floats) -> Floats:
        """What a change of a `_vector` does to a typical row's log σ, and to its fitted value over σ."""
        size = len(self._own.layout.keys)
        return np.concatenate([self._own_units(change[:size]), self._units(change[size:]) / self._sigma])

    def solved(self, *, is_step: bool) -> Solution:
        """The next γ. The evidence chooses the priors of any smooths."""
        estimator: Estimator = LeastSquares()
        if self._own.layout.design.has_smooth:
            estimator = PriorForEachTerm(smooths_only=True, factor=1.0)
        task = replace(
            self._own.with_moments(self.sums.moments), dispersion=self.sums.dispersion, is_step=is_step
        )
        return without_passes(estimator.solve(task))

    def _noise(self, estimates: Floats) -> Noise:
        """Its unit is the geometric mean of the rows' σ."""
        unit = np.exp(np.clip(self._means @ np.append(estimates, 1.0), -700, 700))
        return replace(self.point.noise, estimates=estimates, unit=float(unit))


def _vector(gamma: Pair, linear: LinearPredictor) -> Pair:
    return Pair.joined([gamma, linear.estimates, Pair.of(linear.levels.effects)])
