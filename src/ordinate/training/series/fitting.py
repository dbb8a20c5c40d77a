"""Fits a target from its own past, or says why its times allow no lags."""

from dataclasses import fields, replace
from typing import Any

import numpy as np
import polars as pl

from ordinate.design.function_table import FUNCTIONS
from ordinate.design.text_checks import twin_notes
from ordinate.errors import DataError, OptionError, OrdinateError
from ordinate.estimators.autoregression.backtests import Backtests
from ordinate.estimators.autoregression.effects import OtherColumns
from ordinate.estimators.autoregression.estimation import estimate
from ordinate.estimators.autoregression.season import find_seasons
from ordinate.fitted.autoregression.features import effects_of
from ordinate.fitted.autoregression.panel import Panel
from ordinate.forecasting.histories import Histories, TimeAxis, read_histories
from ordinate.formula.groupings import grouping_named
from ordinate.formula.nodes import Name, written
from ordinate.model.record import SeriesRecord
from ordinate.model.series_model import SeriesModel
from ordinate.options import Quantile
from ordinate.scan.backends import scanned
from ordinate.tables.batch import Batch
from ordinate.tables.columns.column_type import Need, PlainNeed
from ordinate.tables.table import Table
from ordinate.tables.time.step import Step
from ordinate.text import as_typed, counted, listed, quoted
from ordinate.training.auto.dot_columns import DotColumns
from ordinate.training.request.request import Request
from ordinate.training.series.survey import Columns, Survey

_LEAST_VALUES = 6  # in the longest series: three to fit, and three to backtest
_LEAST_NEIGHBOURS = 0.25  # the share of rows that must come one step after another
_TAKEN = ("target", "time", "series", "horizon", "where", "auto", "seed", "likelihood", "quantiles")


def fit_series(data: Any, request: Request, threads: int | None, **others: Any) -> SeriesModel | str:
    """Where the rows form no series, a note that says so. `others` are further options, to refuse."""
    assert request.target and request.time
    if request.horizon:  # without one, only the times can show that lags are meant
        _refuse_options(request, others)
    table = Table(data, [request.target, request.time])
    table.has_formula = False
    columns = Columns(request.target, request.time, _series_columns(table, request.series), request.where)
    dot = _select(table, columns)
    if table.column_types[columns.response].kind not in ("number", "boolean"):
        return f"No lags were chosen, because {quoted(columns.response)} is not a number."
    survey = scanned(table, lambda scanner: Survey.of(scanner, columns), threads)
    times, step = survey.times, Step.of(survey.times["time"], survey.times["lot"])
    if times.is_duplicated().any():
        return _repeat_note(columns)
    periods = times.select("lot", period=step.period(pl.col("time")) if step else 0).sort("lot", "period")
    gaps = periods.select(pl.col("period").diff().over("lot")).to_series().drop_nulls().to_numpy()
    if len(gaps) and (gaps == 1).mean() < _LEAST_NEIGHBOURS:
        return f"No lags were chosen, because the times in {quoted(columns.time)} have no regular step."
    _refuse_options(request, others)
    each = periods.group_by("lot").agg(pl.len(), span=pl.col("period").max() - pl.col("period").min() + 1)
    _check_length(int(each["len"].to_numpy().max()), columns)
    assert step is not None

    def sampled(whole: Batch) -> Batch:
        rows = whole.frame.filter(columns.where.truths(whole) == 1) if columns.where else whole.frame
        return whole.holding(rows.filter(columns.lots(whole.holding(rows)) <= survey.greatest_lot))

    table.extended = sampled
    depth = min(survey.depth_for(len(each)), int(each["span"].to_numpy().max()))
    axis = TimeAxis(columns.time, columns.series, step)
    histories = read_histories(table, axis, columns.response, depth, threads=threads)
    if histories.repeated:
        return _repeat_note(columns)
    _check_length(int(np.isfinite(histories.values).sum(axis=1).max()), columns)
    return _fitted(histories, table, dot, survey, request)


def _fitted(
    histories: Histories, table: Table, dot: DotColumns, survey: Survey, request: Request
) -> SeriesModel:
    axis, values = histories.axis, histories.values
    kinds = {name: reading.kind for name, reading in table.column_types.items()}
    brought = [name for name in kinds if name in dot.brought]
    others = OtherColumns(
        histories, {name: kinds[name] == "text" for name in brought if kinds[name] != "date"}
    )
    seasons = find_seasons(values, axis.step.seasons)
    horizon = request.horizon or (seasons.short if seasons.short > 1 else next(iter(axis.step.seasons), 1))
    tests = Backtests(others, seasons, horizon)
    forecaster, accuracy = estimate(tests)
    if survey.is_sample:  # a forecast holds so many periods of every series
        depth = max(4 * (forecaster.coefficients.lags + seasons.short), 100)
        forecaster = replace(forecaster, depth=min(forecaster.depth, depth))
    n, used = int(np.isfinite(values).sum()), list(forecaster.other_columns)
    notes = [*table.notes, *dot.notes(used), *twin_notes(":".join(axis.series), histories.plain_labels)]
    if request.where:
        notes.append(request.where.note(survey.n_filtered))
    if dropped := survey.n_rows - survey.n_usable:
        needed = listed([histories.response, axis.time, *axis.series], last="or")
        notes.append(f"{counted(dropped, 'row')} with no {needed} had no part in the fit.")
    if n < survey.n_usable:
        sample = f"a sample of {len(values):,} series" if survey.is_sample else "each series"
        notes.append(
            f"Of {counted(survey.n_usable, 'row')}, the fit used those in the latest {histories.depth:,} "
            f"periods of {sample}. It can forecast every series."
        )
    if gaps := int((np.isnan(values) & (tests.whole.ages > 0)).sum()):
        notes.append(
            f"The series have no value in {counted(gaps, 'period')}. Such a gap is not taken for zero: as a "
            "lag, it follows the values before it. If it means zero, add its row."
        )
    if wild := int(Panel(forecaster.form, values, effects_of(forecaster.slopes, histories)).is_spike.sum()):
        notes.append(
            f"{counted(wild, 'value')} far from both neighbours had no part in the fit. Forecasts expect "
            "no more such values, unless a column marks them."
        )
    if accuracy.steps < horizon:
        notes.append(f"The series are too short to backtest {horizon:,} steps, so the error is for fewer.")
    if used:
        notes.append(
            f"A forecast needs the future values of {listed(map(quoted, used), 8)}, and the error is for "
            "when those are known. Leave out of the table any column that is not known in advance."
        )
    if unused := [name for name in brought if name not in used]:
        notes.append(f"Backtests gave no reason to use {listed(map(quoted, unused), 8)}.")
    needs: dict[str, PlainNeed] = dict.fromkeys(axis.series, "label")
    needs |= {name: kinds[name] for name in (axis.time, histories.response, *used)}
    record = SeriesRecord(
        table.name, n, dropped, len(values), histories.depth, horizon, accuracy, tuple(notes)
    )
    return SeriesModel(forecaster, axis, needs, record)


def _series_columns(table: Table, series: str | None) -> tuple[str, ...]:
    nodes = [factor.node for factor in grouping_named(series, FUNCTIONS, table.has).factors] if series else []
    if not all(isinstance(node, Name) for node in nodes):
        raise OptionError(
            f"With a target, {as_typed('--series', 'series')} takes columns, such as shop:item."
        )
    return tuple(node.name for node in nodes if isinstance(node, Name))


def _select(table: Table, columns: Columns) -> DotColumns:
    """Every other column is read too, but one that gives trouble is left out."""
    named = [columns.response, columns.time, *columns.series]
    if len({table.readers[0].required(name) for name in named}) < len(named):
        raise OptionError("The target, the time and the series must be different columns.")
    dot, times = (DotColumns(table, auto=True, named=()) for _ in range(2))
    table.select({columns.time: "numeric"})
    times.find_packed_dates([columns.time])
    if table.column_types[columns.time].kind not in ("date", "number"):
        table.select({columns.time: "date"})  # for its error, which names the cell
    needs: dict[str, Need] = dict.fromkeys(columns.series, "label")
    needs |= columns.where.needs() if columns.where else {}
    needs |= {columns.response: "any", columns.time: "date" if times.packed_dates else "numeric"}

    def recovered(error: OrdinateError | None) -> bool:
        while error is None or error.column in dot.brought.difference(dot.left_out, needs):
            dot.left_out |= {str(error.column): error} if error else {}
            try:
                table.select({**dict.fromkeys(dot.among(table.other_columns(named)), "any"), **needs})
                return True
            except OrdinateError as later:
                error = later
        raise error

    recovered(None)
    table.recover = recovered
    return dot


def _repeat_note(columns: Columns) -> str:
    within = f" within a {':'.join(columns.series)}" if columns.series else ""
    return (
        f"No lags were chosen, because times repeat in {quoted(columns.time)}{within}. For lags, give one "
        "row for each time, or name the columns that tell the series apart with "
        f"{as_typed('--series', 'series=')}."
    )


def _check_length(longest: int, columns: Columns) -> None:
    if longest < _LEAST_VALUES:
        raise DataError(
            f"The longest series has {counted(longest, 'value')} of {quoted(columns.response)}, and "
            f"backtests need {_LEAST_VALUES}. Give more, or fit a formula in place of the target."
        )


def _refuse_options(request: Request, others: dict[str, Any]) -> None:
    plain = Request()
    given = [name for name, value in others.items() if value is not None]
    names = (field.name for field in fields(Request) if field.name not in _TAKEN)
    given += [name for name in names if getattr(request, name) != getattr(plain, name)]
    if given:
        option, time = as_typed("--" + given[0].replace("_", "-"), given[0]), as_typed("--time", "time=")
        if given[0] == "loss":
            option = as_typed("--huber or --quantile", "loss")
        name = written(str(request.target))
        advice = f"To keep it, give a formula such as '{name} ~ lag({name})' in place of the target."
        if request.horizon:
            advice += f" Only its backtest then takes {as_typed('--horizon', 'horizon=')}."
        if given[0] == "order":
            advice = "Leave it out."
        if isinstance(others["loss"], Quantile):
            level = as_typed("--level 0.8", "level=0.8")
            advice = f"Take the bounds of a forecast: at {level}, they are the quantiles 0.1 and 0.9."
        if given[0] == "by":
            advice = f"Name that column with {as_typed('--series', 'series=')}."
        raise OptionError(f"A target with {time} is fitted by backtests, which take no {option}. {advice}")
