"""scikit-learn's penalised Huber and quantile objectives, for arrays that are held in memory."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from ordinate import limits
from ordinate.errors import LimitError
from ordinate.estimators.base import Estimate, Estimator, Task
from ordinate.estimators.penalised.data import data_of
from ordinate.estimators.quantile.vertex import quantile_regression
from ordinate.fitted.fit import Fit
from ordinate.fitted.likelihoods.huber import HuberLikelihood
from ordinate.fitted.likelihoods.quantile import QuantileLikelihood
from ordinate.fitted.offers import Offers
from ordinate.kernels.pair import Floats, Pair
from ordinate.notes import Note
from ordinate.scan.plans import Plan
from ordinate.sklearn._fitting.joint_huber import STEPS, joint_huber
from ordinate.solvers.solution import Method, Solution
from ordinate.solvers.spectrum import Spectrum
from ordinate.tables.arrays import ArrayTable, is_sparse
from ordinate.text import number


@dataclass(frozen=True, eq=False)
class _DenseRows:
    """Those whose weight is above zero."""

    x: Floats
    y: Floats
    weights: Floats
    intercept: bool

    @classmethod
    def of(cls, task: Task) -> Self:
        assert task.scanner and isinstance(task.scanner.table, ArrayTable)
        whole = task.scanner.table.whole
        assert whole.responses is not None
        x, y = whole.predictors, whole.responses[:, 0]
        if is_sparse(x):
            if x.shape[0] * x.shape[1] > limits.WIDE_CELLS:
                raise LimitError(
                    f"This fit needs a dense copy of X, and {x.shape[0]:,} rows of {x.shape[1]:,} columns "
                    f"are over the limit of {limits.WIDE_CELLS:,} cells. Use fewer rows or columns."
                )
            x = x.toarray()
        weights = np.ones(len(y)) if whole.weights is None else whole.weights
        used = slice(None) if weights.all() else weights > 0
        x, y, weights = (np.asarray(each[used], dtype=np.float64) for each in (x, y, weights))
        return cls(x, y, weights, task.layout.design.has_intercept_column)

    def residuals(self, theta: Floats) -> Floats:
        return self.y - self.x @ theta[1:] - theta[0] if self.intercept else self.y - self.x @ theta

    def solution(self, theta: Floats, method: Method, df: int, converged: bool, notes: list[str]) -> Solution:
        residuals = self.residuals(theta)
        deviations = self.y - self.intercept * np.average(self.y, weights=self.weights)
        return Solution(
            estimates=Pair.of(theta),
            aliased=np.zeros(len(theta), bool),
            residual_norm=float(np.sqrt(self.weights @ residuals**2)),
            total_norm=float(np.sqrt(self.weights @ deviations**2)),
            method=method,
            df_model=df,
            converged=converged,
            notes=tuple(notes),
        )


@dataclass(frozen=True, kw_only=True)
class _ArrayLoss(Estimator):
    likelihood: HuberLikelihood | QuantileLikelihood

    takes = frozenset()

    @property
    def goes_wide(self) -> Literal["if rows are few"]:
        return "if rows are few"

    @property
    def offers(self) -> Offers:
        reason = "a fit that does not minimise squared error keeps none. Fit all the rows again"
        return Offers(no_moments=reason)

    def notes(self, fit: Fit) -> list[str]:
        return [
            f"This is scikit-learn's objective, with alpha = {number(self.likelihood.alpha)}, and it has no "
            f"standard errors. For those, give loss={self.likelihood.kind}() to ordinate.fit or "
            "FormulaRegressor."
        ]


@dataclass(frozen=True, kw_only=True)
class JointHuber(_ArrayLoss):
    """Huber's loss with its scale in the objective, and `alpha`·Σθ²."""

    likelihood: HuberLikelihood

    def estimate(self, task: Task) -> Plan[Estimate]:
        rows, alpha = _DenseRows.of(task), self.likelihood.alpha or 0.0
        data = yield from data_of(task, may_stay_sparse=False)
        spectrum = Spectrum.of(data.reduced(np.where(task.layout.terms >= 0, 1.0, 0.0)))
        # Along the singular directions the columns are orthonormal, and the penalty is still diagonal.
        basis, first = spectrum.directions.T / spectrum.values, int(rows.intercept)
        means = spectrum.reduced.free_slopes[:, :-1].sum(axis=0)
        x = np.ones((len(rows.y), first + basis.shape[1]))
        np.matmul(rows.x - means, basis, out=x[:, first:])
        centre = first * float(np.median(rows.y))
        penalties = np.concatenate([np.zeros(first), alpha / spectrum.values**2])
        found = joint_huber(x, rows.y - centre, rows.weights, self.likelihood.threshold, penalties)
        slopes, notes = basis @ found.theta[first:], []
        if found.collapsed:
            notes.append("The best scale is zero, so this is the fit of least absolute error.")
        if not found.converged:
            text = f"Huber's fit did not converge in {STEPS:,} steps. Raise epsilon or alpha."
            notes.append(Note("unconverged", text))
        theta = np.concatenate([found.theta[:first] + centre - means @ slopes, slopes])
        solution = rows.solution(theta, "Huber regression", x.shape[1], found.converged, notes)
        likelihood = replace(self.likelihood, scale=found.scale, iterations=found.steps)
        return Estimate(solution, likelihood, task.levels)


@dataclass(frozen=True, kw_only=True)
class PenalisedQuantile(_ArrayLoss):
    """The mean pinball loss, and `alpha`·Σ|θ|."""

    likelihood: QuantileLikelihood

    def estimate(self, task: Task) -> Plan[Estimate]:
        yield from ()
        rows, q, alpha = _DenseRows.of(task), self.likelihood.q, self.likelihood.alpha or 0.0
        (count, width), first, weight = rows.x.shape, int(rows.intercept), rows.weights.sum()
        # Each coefficient's penalty is the loss of one more row, whose median is zero.
        extra = width if alpha else 0
        if extra * width > limits.MOMENT_COLUMNS**2:
            raise LimitError(f"X has {width:,} columns, and the limit is {limits.MOMENT_COLUMNS:,}.")
        x = np.block([[np.ones((count, first)), rows.x], [np.zeros((extra, first)), np.eye(extra, width)]])
        vertex = quantile_regression(
            x,
            np.pad(rows.y, (0, extra)),
            np.concatenate([rows.weights, np.full(extra, 2 * alpha * weight)]),
            np.concatenate([np.full(count, q), np.full(extra, 0.5)]),
        )
        theta = vertex.theta.copy()
        theta[vertex.basis[vertex.basis >= count] - count + first] = 0
        residuals, notes = rows.residuals(theta), []
        residuals[vertex.basis[vertex.basis < count]] = 0
        if dependent := int(vertex.aliased.sum()):
            notes.append(f"Columns that depend on earlier ones have a coefficient of zero: {dependent:,}.")
        if not vertex.is_unique:
            notes.append("Other coefficients have the same loss.")
        if not vertex.converged:
            text = "The quantile fit did not converge, so a smaller loss may exist."
            notes.append(Note("unconverged", text))
        interpolated = int((vertex.basis < count).sum())
        solution = rows.solution(theta, "quantile regression", interpolated, vertex.converged, notes)
        likelihood = replace(
            self.likelihood,
            pinball_loss=float(rows.weights @ (residuals * (q - (residuals < 0))) / weight),
            share_below=float(rows.weights @ (residuals < 0) / weight),
            iterations=vertex.iterations,
        )
        return Estimate(solution, likelihood, task.levels)
