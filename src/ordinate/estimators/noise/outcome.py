"""The last pass of a joint fit: how far its noise can be trusted, and what a reader must know of that."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ordinate.design.encoding import AnyBatch
from ordinate.design.rows.sample import Sample
from ordinate.estimators.noise.rows import JointPoint
from ordinate.estimators.noise.steps import StepSums
from ordinate.fitted.leverage import unit_variances
from ordinate.fitted.linear import Applied
from ordinate.fitted.predictive.noise import JointFit, Noise
from ordinate.kernels.pair import Floats
from ordinate.solvers.solution import Solution, Triangle
from ordinate.text import as_typed, listed, number

_PINNED, _CALM = 1 - 1e-4, 1e4  # the leverage, and the factor on its weight, of a row that pins the fit
_CROWDED = 0.1  # coefficients for each row
_FEW = 10  # rows to tell a σ
_REAL_BIAS, _LARGE_BIAS = 3.5, 0.05  # in standard errors, and as a share of the typical miss


@dataclass(frozen=True, eq=False)
class OutcomeSums:
    squares: float  # the squared error without the noise's weights, in the noise's unit
    misses: Floats  # Σw, Σw·r and Σ(w·r)², likewise
    spare: Floats  # Σ(1 − leverage)·z
    doubt: float  # the greatest z'(Z'Z)⁻¹z, which is one over the rows that tell that σ
    pinned: str | None  # the place of a row that is fitted exactly, because its σ is so small

    def __add__(self, other: Self) -> Self:
        sums = self.squares + other.squares, self.misses + other.misses, self.spare + other.spare
        return type(self)(*sums, max(self.doubt, other.doubt), self.pinned or other.pinned)


@dataclass(frozen=True, eq=False)
class Outcome:
    point: JointPoint
    gamma: Solution
    triangle: Triangle | None  # of θ, if the fit has leverages
    n: float
    df_resid: float

    def final_sums(self, sample: Sample, batch: AnyBatch) -> OutcomeSums | None:
        if not (used := sample.rows(self.point.linear.layout.design, batch)):
            return None
        assert self.gamma.triangle is not None
        rows, counts = self.point.at(used), used.counts
        applied = Applied(self.point.noise.linear, rows.own.encoded)
        average = np.full(used.batch.count, 1 - max(self.df_resid, 1.0) / self.n)
        leverages = rows.leverages(self.triangle) if self.triangle else average
        spare = counts * (1 - leverages)
        pinned = np.flatnonzero((leverages * counts > _PINNED) & (rows.factors > _CALM))
        misses = used.precisions * rows.residuals.residuals / self.point.noise.unit
        return OutcomeSums(
            squares=float(counts @ (rows.squares / rows.factors)),
            misses=np.array([counts @ used.precisions, counts @ misses, counts @ np.square(misses)]),
            spare=np.sum([spare[part] @ z for part, z in applied.plain_matrices()], axis=0),
            doubt=float(unit_variances(self.gamma.triangle, applied).max()),
            pinned=used.batch.place(int(pinned[0])) if len(pinned) else None,
        )

    def noise(self, sums: StepSums, totals: OutcomeSums) -> Noise:
        """With the errors of its overall kurtosis.

        Under REML the factor has 1 − leverage among its weights, so every row comes out fully spare.
        """
        triangle, unit_errors = self.gamma.triangle, self.gamma.unit_errors
        assert triangle is not None and unit_errors is not None
        joint = JointFit(
            kurtosis=sums.kurtosis,
            triangle=triangle,
            spare=triangle.inverse() @ triangle.whitened(totals.spare[None])[0],
            mean_spare=1.0 if self.point.triangle else float(totals.spare[0] / self.n),
        )
        df = max(self.df_resid - self.gamma.df_model + 1, 1.0)
        return replace(self.point.noise, errors=unit_errors * sums.dispersion**0.5, df=df, joint=joint)

    def notes(self, totals: OutcomeSums) -> list[str]:
        notes, share = [], 1 - self.df_resid / self.n
        if aliased := [name for name, lost in zip(self.point.noise.layout.names, self.gamma.aliased) if lost]:
            notes.append(f"The noise's other terms determine {listed(aliased)}, so that is not estimated.")
        if share > _CROWDED and not self.point.triangle:
            notes.append(
                f"With a coefficient for every {number(1 / share, 2)} rows, maximum likelihood makes log σ "
                "too small, and the calmest rows' most of all. Prediction intervals allow for that."
            )
        if totals.doubt * _FEW > 1:
            notes.append(
                f"Some σ rest on only about {number(1 / totals.doubt, 1)} rows. Prediction intervals allow "
                "for that, but the standard errors take each σ as known, and may be too small. "
                f"For tests, leave the noise out and use {as_typed('--se HC3', 'se=' + repr('HC3'))}."
            )
        return notes + self._bias_notes(totals)

    def _bias_notes(self, totals: OutcomeSums) -> list[str]:
        """Least squares has no bias on its own rows. This fit has only chance, if its formula is right."""
        weight, total, squares = totals.misses
        least = max(_REAL_BIAS * squares**0.5, _LARGE_BIAS * (totals.squares * weight) ** 0.5)
        if abs(total) <= least or not self.point.linear.layout.design.formula.intercept:
            return []
        bias = f"{'low' if total > 0 else 'high'} by {number(abs(total) / weight * self.point.noise.unit)}"
        return [
            f"The predictions are too {bias} on average, since the calm rows have most say and the formula "
            "does not suit the others. Add terms to it, or keep the coefficients of least squares with "
            f"{as_typed('--noise auto', 'noise=' + repr('auto'))}."
        ]
