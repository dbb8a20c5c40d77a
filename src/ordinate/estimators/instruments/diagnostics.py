"""The errors of two-stage least squares, and the tests of its instruments. They follow R's `ivreg`.

Each test is a Wald test of the last regressors of some regression among the gathered columns. Its `Scores`
give such a regression its robust covariance.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ordinate.covariance.meat import Meat
from ordinate.covariance.sandwich import NO_RESIDUALS, meat_of, with_meat
from ordinate.covariance.scores import Scores
from ordinate.design.layout import Layout
from ordinate.design.rows.sample import Sample
from ordinate.estimators.instruments import anderson_rubin
from ordinate.estimators.instruments.stages import Regression, Stages
from ordinate.fitted.fit import Fit
from ordinate.fitted.likelihoods.instrumented import InstrumentedLikelihood, Test
from ordinate.fitted.linear import LinearPredictor
from ordinate.fitted.robust import Sandwich
from ordinate.fitted.statistics import f_p_value
from ordinate.kernels.pair import Floats, Ints, Pair
from ordinate.kernels.rows import NO_RESPONSE
from ordinate.notes import Note, of_kind
from ordinate.scan.plans import Plan, together
from ordinate.solvers.factor import DenseFactor
from ordinate.solvers.solution import Triangle
from ordinate.text import listed, number


def weak_below(instruments: int, endogenous: int) -> float:
    """The first-stage F under which a 5% test of a coefficient may be wrong over 15% of the time.

    For one endogenous column, Stock and Yogo's critical values lie along this line. Each further column uses
    up an instrument, as in Sanderson and Windmeijer's conditional F. The floor is Staiger and Stock's rule.
    """
    own = instruments - endogenous + 1
    return max(10.0, (9.25 + 1.18 * own) * own / instruments) if own > 1 else 10.0


@dataclass(frozen=True, eq=False)
class _Combined(Triangle):
    """The factor of some combinations of the columns."""

    mixing: Floats

    def whitened(self, matrix: Floats) -> Floats:
        return self.solved((matrix @ self.mixing).T).T


@dataclass(frozen=True, eq=False)
class _Tested:
    """The last whitened estimates of a regression, with their covariance."""

    effects: Floats
    covariance: Floats
    df: float

    @cached_property
    def f_and_count(self) -> tuple[float, int]:
        """A direction with neither variance nor effect does not count. The first stage of x:g has some.

        F is NaN if the covariance cannot support the test, as with fewer clusters than instruments.
        """
        if not len(self.effects) or not np.isfinite(self.covariance).all():
            return math.nan, 0
        values, vectors = np.linalg.eigh(self.covariance)
        if values[-1] == 0:
            return math.inf, len(values)
        squares, varies = (self.effects @ vectors) ** 2, values > 1e-11 * values[-1]
        if squares[~varies].sum() > 1e-11 * squares.sum():
            return math.nan, 0
        return float((squares[varies] / values[varies]).mean()), int(varies.sum())

    @property
    def f(self) -> float:
        return self.f_and_count[0]

    @property
    def test(self) -> Test | None:
        p_value = float(f_p_value(*self.f_and_count, self.df))
        return (self.f, p_value) if math.isfinite(self.f + p_value) else None


@dataclass(frozen=True, eq=False)
class Instruments:
    fit: Fit
    stages: Stages
    gathered: Layout  # every column of the moments
    places: Ints  # of [W Z X] in that layout
    sample: Sample
    sandwich: Sandwich | None

    def examined(self) -> Plan[tuple[Fit, list[str]]]:
        """The fit with its errors and with the tests in its likelihood, and notes."""
        fit, stages, notes = self.fit, self.stages, list[str]()
        columns = stages.estimated.tolist()
        names = [fit.layout.names[stages.n_exogenous + j] for j in columns]
        if fit.offers.lost_errors:
            return (yield from self._untested(names))
        augmented = stages.augmented()
        plans: list[Plan[Any]] = [
            self._meat(stages.second_stage()),
            self._tested(augmented, len(augmented.effects) - int(fit.solution.df_model)),
            self._overidentification(),
            *(self._tested(stages.first_stage(j), stages.n_instruments) for j in columns),
        ]
        meat, hausman, sargan, *firsts = yield from together(plans)
        if meat:
            fit, notes = with_meat(fit, self.sandwich, meat)
        elif self.sandwich:
            notes = [NO_RESIDUALS]
        likelihood = InstrumentedLikelihood(
            instruments=stages.n_instruments,
            first_stages=tuple((name, test) for name, first in zip(names, firsts) if (test := first.test)),
            weakest=_finite(np.min([first.f for first in firsts])) if firsts else None,
            wu_hausman=hausman.test,
            sargan=sargan,
            is_hansen=self.sandwich is not None,
        )
        notes = [*notes, *self._strength_notes(names, [first.f for first in firsts])]
        if len(firsts) == 1 and firsts[0].f < self._bar and fit.sigma > 0:
            stretches = yield from self._anderson_rubin(columns[0], firsts[0])
            interval = anderson_rubin.in_words(stretches)
            remedy = f"The Anderson–Rubin 95% interval allows for that. It is {interval}."
            notes[-1] = Note("weak instruments", f"{notes[-1]} {remedy}")
            if len(stretches) == 1:
                low, high = map(_finite, stretches[0])
                likelihood = replace(likelihood, anderson_rubin=(low, high))
        return replace(fit, likelihood=likelihood), notes

    def _untested(self, names: Sequence[str]) -> Plan[tuple[Fit, list[str]]]:
        """Without errors there are no tests. But instruments that fail even the classical one are weak."""
        stages, notes = self.stages, list[str]()
        plans = [self._tested(stages.first_stage(j), stages.n_instruments) for j in stages.estimated.tolist()]
        f_values = [first.f for first in (yield from together(plans))]
        if of_kind("weak instruments", self._strength_notes(names, f_values)):
            found = "The instruments are weak even by a classical test, so the estimates are biased."
            notes.append(Note("weak instruments", found))
        return replace(self.fit, likelihood=InstrumentedLikelihood(instruments=stages.n_instruments)), notes

    @property
    def _bar(self) -> float:
        return weak_below(self.stages.n_instruments, len(self.stages.estimated))

    def _df(self, regression: Regression) -> float:
        return self.fit.df_resid + self.fit.solution.df_model - len(regression.effects)

    def _meat(self, regression: Regression) -> Plan[Meat | None]:
        if self.sandwich is None or not regression.residual_norm or self._df(regression) <= 0:
            return None
        return (yield from meat_of(self._scores(regression), self.sandwich))

    def _scores(self, regression: Regression) -> Scores:
        fit, size, df = self.fit, len(self.gathered.keys), self._df(regression)
        weights, mixing = np.zeros(size), np.zeros((size, len(regression.effects)))
        weights[self.places], mixing[self.places] = regression.weights, regression.mixing
        estimates, response = Pair.of(weights), fit.response if regression.has_response else NO_RESPONSE
        levels = replace(fit.levels, keys=self.gathered.keys).at(estimates, response)
        return Scores(
            linear=LinearPredictor(self.gathered, estimates, levels, response),
            likelihood=fit.likelihood,
            sample=self.sample,
            triangle=_Combined(DenseFactor(regression.lower), np.ones(size, bool), mixing),
            sigma=regression.residual_norm / df**0.5,
            n=fit.n,
            df_resid=df,
            timeline=fit.design.timeline,
        )

    def _tested(self, regression: Regression, count: int) -> Plan[_Tested]:
        meat = (yield from self._meat(regression)) if count else None
        df, last = self._df(regression), slice(len(regression.effects) - count, None)
        variance = regression.residual_norm**2 / df if df > 0 else math.nan
        if not meat:
            return _Tested(regression.effects[last], variance * np.eye(count), df)
        matrix, df = np.asarray(meat.matrix)[last, last], meat.df
        if meat.unmeasured and meat.unmeasured.spoils_test(last):
            matrix = matrix * math.nan
        elif meat.cluster_df:
            factor, df = meat.cluster_df.joint(np.eye(len(meat.matrix))[last])
            matrix = matrix / factor
        return _Tested(regression.effects[last], variance * matrix, df)

    def _overidentification(self) -> Plan[Test | None]:
        """Sargan's n·R² of the residuals on the instruments. Its p allows for absorbed levels.

        With robust errors it is Wooldridge's score test, which equals Hansen's J: the instruments' spare
        directions are tested against the covariance of their products with the second stage's residuals.
        """
        from scipy.special import chdtrc

        fit, spare = self.fit, self.stages.n_instruments - len(self.stages.estimated)
        if not spare or not fit.sigma > 0:
            return None
        if self.sandwich:
            whole = yield from self._tested(self.stages.residuals(), self.stages.n_instruments)
            axes = self.stages.spare_directions()
            f, count = _Tested(whole.effects @ axes, axes.T @ whole.covariance @ axes, whole.df).f_and_count
            return (f * count, float(chdtrc(count, f * count))) if math.isfinite(f) else None
        share = (self.stages.projected_norm() / fit.solution.residual_norm) ** 2
        rows = fit.df_resid + fit.solution.df_model + bool(fit.levels)
        return fit.training.remembered * share, float(chdtrc(spare, rows * share))

    def _strength_notes(self, names: Sequence[str], f_values: Sequence[float]) -> list[str]:
        """The note on weak instruments comes last."""
        notes: list[str] = []
        harm = "so the estimates lean toward least squares and their intervals are too narrow."
        if exact := [name for name, f in zip(names, f_values) if f == math.inf]:
            notes.append(f"The instruments determine {listed(exact)} exactly, so they treat it as exogenous.")
        if unknown := [name for name, f in zip(names, f_values) if math.isnan(f)]:
            notes.append(
                f"There are too few rows or clusters to test the instruments of {listed(unknown)}. "
                "They may be weak."
            )
        bar, count = self._bar, self.stages.n_instruments
        need = f", where {count:,} instruments need {number(bar, 3)}" if bar > weak_below(1, 1) else ""
        if weak := [f"{x} (first-stage F {number(f, 3)}{need})" for x, f in zip(names, f_values) if f < bar]:
            notes.append(Note("weak instruments", f"The instruments are weak for {listed(weak)}, {harm}"))
        elif len(names) > 1 and (joint := self._cragg_donald()) < bar:
            figure = f"Cragg–Donald F {number(joint, 3)}{need}"
            found = f"The instruments barely tell {listed(names)} apart ({figure})"
            notes.append(Note("weak instruments", f"{found}, {harm}"))
        return notes

    def _cragg_donald(self) -> float:
        """The least classical first-stage F of any combination of the endogenous columns."""
        stages = self.stages
        first, count = stages.first_stage(int(stages.estimated[0])), len(stages.estimated)
        plain, fitted = stages.augmented().lower, stages.second_stage().lower
        own = slice(len(fitted) - count, len(fitted))
        correlation = np.linalg.svd(np.linalg.solve(plain[own, own], fitted[own, own]), compute_uv=False)[-1]
        if correlation >= 1:
            return math.inf
        return float(correlation**2 / (1 - correlation**2) * self._df(first) / stages.n_instruments)

    def _anderson_rubin(self, column: int, first: _Tested) -> Plan[list[anderson_rubin.Stretch]]:
        """The covariance is quadratic in the slope, so the first stage and two slopes give all of it."""
        from scipy.special import fdtri

        stages, count = self.stages, len(first.effects)
        centre = float(self.fit.solution.estimates.hi[stages.n_exogenous + column])
        step = self.fit.solution.residual_norm / stages.first_stage(column).residual_norm
        here, there = yield from together(
            [self._tested(stages.reduced_form(column, slope), count) for slope in (centre, centre + step)]
        )
        square = step**2 * first.covariance
        stretches = anderson_rubin.accepted(
            (here.effects, -step * first.effects),
            (here.covariance, there.covariance - here.covariance - square, square),
            count * float(fdtri(count, first.df, 0.95)),
        )
        return [(centre + step * low, centre + step * high) for low, high in stretches]


def _finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None
