"""Noise that varies: a second linear model, for each row's log σ."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from ordinate.design.design import Design
from ordinate.design.encoding import Encoded, encode
from ordinate.design.layout import Layout
from ordinate.design.rows.sample import SampleRows
from ordinate.fitted.levels.base import NO_LEVELS
from ordinate.fitted.leverage import unit_variances
from ordinate.fitted.linear import Applied, LinearPredictor
from ordinate.fitted.predictive.shape import Shape
from ordinate.fitted.working_rows import WorkingRows
from ordinate.kernels.pair import Floats, Pair
from ordinate.solvers.solution import Triangle
from ordinate.tables.batch import Batch
from ordinate.tables.columns.column_type import ColumnType

PREDICTION = "(prediction)"  # the column by which the noise's terms may use a row's own prediction
_LEAST_SPARE, _MOST_DF = 0.1, 6e4


@dataclass(frozen=True, kw_only=True, eq=False)
class JointFit:
    """What is known of noise that a formula gave, and that was fitted together with θ."""

    kurtosis: float  # of the scaled residuals; 3 if they are Gaussian
    triangle: Triangle  # of Z'Z, with any prior
    spare: Floats  # the regression of 1 − leverage on the noise's columns
    mean_spare: float  # both are one under REML, which allows for the leverages already

    def doubt(self, applied: Applied) -> tuple[Floats, Floats]:
        """A factor on each row's σ², and the degrees of freedom of that σ².

        Maximum likelihood makes σ² too small by the leverage of the rows that tell it. The fit's own σ
        undoes that on average, and this does for each row. A level of m rows, with a mean and a σ of its
        own, thus gets Student's t on m − 1 degrees.
        """
        spare = np.concatenate([z @ self.spare for _, z in applied.plain_matrices()])
        spare = np.clip(spare, min(_LEAST_SPARE, self.mean_spare), 1)
        variances = unit_variances(self.triangle, applied)
        # In half precision few are distinct, which spares most of the slow quantiles of t.
        df = np.clip(spare / variances, 1, _MOST_DF).astype(np.float16).astype(np.float64)
        return self.mean_spare / spare, df


@dataclass(frozen=True, kw_only=True, eq=False)
class Learned:
    """What is known of noise that was learned from held-out errors. Its σ is on the scale of the shape."""

    shape: Shape
    has_leverages: bool  # whether a row's own leverage widens its interval, or the average one
    contrast: str  # a sentence on where predictions are less sure


@dataclass(frozen=True, kw_only=True, eq=False)
class Noise:
    """log σ = zγ, for a row of weight one. Its design has no response, and its terms may be of any kind."""

    layout: Layout
    estimates: Floats  # γ
    errors: Floats  # NaN where there is none, as for an aliased column
    df: float  # of its tests
    unit: float  # the σ of the rows whose error the fit's own σ describes
    ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)  # a row beyond them gets a note
    joint: JointFit | None = None
    learned: Learned | None = None

    @property
    def design(self) -> Design:
        return self.layout.design

    @property
    def columns(self) -> list[str]:
        """Those that it reads from a table."""
        return [column for column in self.design.predictors if column != PREDICTION]

    @cached_property
    def linear(self) -> LinearPredictor:
        return LinearPredictor(self.layout, Pair.of(self.estimates), NO_LEVELS, 0)

    def times(self, factor: float) -> Self:
        """With every σ multiplied by this."""
        estimates = self.estimates + np.log(factor) * (self.layout.terms < 0)
        return replace(self, estimates=estimates, unit=self.unit * factor)

    def log_sigmas(self, encoded: Encoded) -> Floats:
        values = Applied(self.linear, encoded).values()
        return encoded.with_offset(values).hi

    def working(self, rows: SampleRows, response: int, linear: Floats) -> SampleRows:
        """Training rows, weighted by 1/σ² in the unit. It stands in for `Likelihood.working`."""
        log_sigmas = self.log_sigmas(encode(self.design, rows.batch))
        return WorkingRows.of(rows, response, np.exp(2 * (np.log(self.unit) - log_sigmas)))

    def sigmas(self, batch: Batch) -> Floats:
        """Of rows that are complete and have known levels. `prediction/row_noise.py` takes any."""
        return np.exp(self.log_sigmas(encode(self.design, batch, predicting=True)))


def with_predictions(batch: Batch, predictions: Floats) -> Batch:
    """The batch with one more column, `PREDICTION`."""
    values = np.full(batch.frame.height, np.nan)
    values[slice(None) if batch.chosen is None else batch.chosen] = predictions
    frame = batch.frame.with_columns(pl.Series(PREDICTION, values))
    types = {**batch.column_types, PREDICTION: ColumnType("number")}
    return replace(batch, frame=frame, column_types=types, _arrays={}, _extremes={})
