"""The model of a target with a time column, in a file: its fields, and the way there and back."""

from collections.abc import Mapping
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta, Struct

from ordinate.files import PathLike, format_for
from ordinate.fitted.autoregression import accuracy, panel, typical
from ordinate.fitted.autoregression.autoregression import Autoregression
from ordinate.fitted.autoregression.coefficients import Coefficients
from ordinate.fitted.autoregression.features import Feature
from ordinate.fitted.autoregression.history import LEADING
from ordinate.forecasting import step_errors
from ordinate.forecasting.histories import TimeAxis
from ordinate.model.file import schema
from ordinate.model.file.matrices import require, restored, stored
from ordinate.model.file.schema import Count, Matrix, Size
from ordinate.model.file.twins import restored_as, stored_as
from ordinate.model.file.writer import write_sections
from ordinate.model.record import SeriesRecord
from ordinate.tables.columns.column_type import PlainNeed
from ordinate.tables.time.step import NUMERIC_UNITS, Step

Periods = Annotated[int, Meta(ge=1, le=1_000_000)]
Parts = tuple[Autoregression, TimeAxis, Mapping[str, PlainNeed], SeriesRecord]


class Form(Struct):
    season: Periods
    memory: Periods
    logged: bool
    proportional: bool
    pattern: Annotated[float, Meta(ge=0, le=1)]


class StepErrors(Struct):
    spreads: tuple[Size, ...]
    df: tuple[Annotated[float, Meta(gt=0)], ...]
    growth: Annotated[float, Meta(ge=0, le=2)]
    tails: tuple[Size, ...]


class Typical(Struct):
    profile: tuple[Annotated[float, Meta(gt=0)], ...]
    spread: Size
    scale: Size


class Accuracy(Struct):
    rmse: Size
    mae: Size
    last_step_rmse: Size
    last_value_rmse: Size
    last_season_rmse: Size
    average_rmse: Size
    steps: Count
    origins: Count
    forecasts: Count


class Record(Struct):
    trained_on: str
    n: Count
    n_dropped: Count
    n_series: Count
    periods: Periods
    horizon: Periods
    accuracy: Accuracy
    notes: tuple[str, ...]


class Series(Struct):
    response: str
    time: str
    series: tuple[str, ...]
    step: schema.Step
    needs: dict[str, Literal["number", "boolean", "date", "text", "label"]]
    depth: Periods
    form: Form
    orders: Annotated[list[Annotated[int, Meta(ge=0, le=2_000)]], Meta(min_length=1)]
    shared: Matrix
    variance: Size
    precision: Matrix | None
    slopes: list[tuple[str, str | None, float]]
    step_errors: StepErrors
    typical: Typical | None
    record: Record


def save_series(
    path: PathLike,
    found: Autoregression,
    axis: TimeAxis,
    needs: Mapping[str, PlainNeed],
    record: SeriesRecord,
) -> None:
    format_for("a model", path)
    coefficients = found.coefficients
    saved = stored_as(
        Series,
        found,
        axis,
        step=stored_as(schema.Step, axis.step),
        needs=needs,
        form=stored_as(Form, found.form),
        orders=coefficients.orders,
        shared=stored(coefficients.shared),
        variance=coefficients.variance,
        precision=None if coefficients.precision is None else stored(coefficients.precision),
        slopes=[(*feature, slope) for feature, slope in found.slopes.items()],
        step_errors=stored_as(StepErrors, found.step_errors),
        typical=found.typical and stored_as(Typical, found.typical),
        record=stored_as(Record, record, accuracy=stored_as(Accuracy, record.accuracy)),
    )
    write_sections(path, lambda: {"series": saved})


def restored_series(saved: Series) -> Parts:
    orders, errors = np.array(saved.orders), restored_as(step_errors.StepErrors, saved.step_errors)
    require(orders[0] == 0 and (np.diff(orders) > 0).all(), "the list of orders")
    require(len(errors.df) == len(errors.spreads) and errors.multiples(1, 0.5).size, "the list of errors")
    slopes = {Feature(column, level): slope for column, level, slope in saved.slopes}
    kinds = [(saved.response, None), (saved.time, None), *slopes]
    require(all((saved.needs[name] == "text") == bool(level) for name, level in kinds), "a column's type")
    require(set(saved.series) <= set(saved.needs), "the series")
    require((saved.needs[saved.time] == "date") != (saved.step.unit in NUMERIC_UNITS), "the step")
    shared = restored(saved.shared, len(orders), LEADING + saved.orders[-1])
    size = len(Coefficients(orders, shared, 0).free)
    precision = None if saved.precision is None else restored(saved.precision, size, size)
    require(precision is None or np.linalg.cholesky(precision).size == size**2, "the prior")
    form = restored_as(panel.Form, saved.form)
    coefficients = Coefficients(orders, shared, saved.variance, precision)
    record = restored_as(
        SeriesRecord, saved.record, accuracy=restored_as(accuracy.Accuracy, saved.record.accuracy)
    )
    usual = restored_as(typical.Typical, saved.typical) if saved.typical else None
    require(usual is None or len(usual.profile) == form.season, "the profile")
    axis = TimeAxis(saved.time, saved.series, restored_as(Step, saved.step))
    found = Autoregression(saved.response, saved.depth, form, coefficients, slopes, errors, usual)
    return found, axis, saved.needs, record
