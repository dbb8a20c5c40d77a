"""Noise that varies: a second linear model, for each row's log σ."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl

from ordinate.design.design import Design
from ordinate.design.encoding import Encoded, encode
from ordinate.design.layout import Layout
from ordinate.fitted.levels import NO_LEVELS
from ordinate.fitted.linear import Applied, LinearPredictor
from ordinate.kernels.pair import Floats, Pair
from ordinate.tables.batch import Batch
from ordinate.tables.columns.column_type import ColumnType

PREDICTION = "(prediction)"  # the column by which the noise's terms may use a row's own prediction


@dataclass(frozen=True, kw_only=True, eq=False)
class Noise:
    """log σ = zγ, for a row of weight one. Its design has no response, and its terms may be of any kind."""

    layout: Layout
    estimates: Floats  # γ
    errors: Floats  # NaN where there is none, as for an aliased column
    df: float  # of its tests
    unit: float  # the σ of the rows whose error the fit's own σ describes
    ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)  # a row beyond them gets a note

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

    def log_sigmas(self, encoded: Encoded) -> Floats:
        values = Applied(self.linear, encoded).values()
        return (values if encoded.offset is None else values + encoded.offset).hi

    def sigmas(self, batch: Batch, predictions: Floats | None = None) -> Floats:
        """Of rows that are complete and have known levels. `prediction/row_noise.py` takes any."""
        batch = batch if predictions is None else with_predictions(batch, predictions)
        return np.exp(self.log_sigmas(encode(self.design, batch, predicting=True)))


def with_predictions(batch: Batch, predictions: Floats) -> Batch:
    """The batch with one more column, `PREDICTION`."""
    values = np.full(batch.frame.height, np.nan)
    values[slice(None) if batch.chosen is None else batch.chosen] = predictions
    frame = batch.frame.with_columns(pl.Series(PREDICTION, values))
    types = {**batch.column_types, PREDICTION: ColumnType("number")}
    return replace(batch, frame=frame, column_types=types, _arrays={}, _extremes={})
