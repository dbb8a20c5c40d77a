"""Backtests: fit on the rows up to an origin, forecast from there, and compare with what followed."""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from ordinate.design.rows.row_filter import RowFilter
from ordinate.design.rows.sample import Sample
from ordinate.errors import DataError, OptionError, OrdinateError
from ordinate.evaluation.backtest_result import LAST_SEASON, LAST_VALUE, Backtest
from ordinate.evaluation.holdout import check_folds
from ordinate.forecasting.histories import Histories
from ordinate.forecasting.outlook import time_text
from ordinate.formula.nodes import written
from ordinate.formula.parser import parse_formula
from ordinate.kernels.pair import Floats
from ordinate.model.forecasts import Forecasts, check_steps
from ordinate.options import Quantile, check_count, check_number
from ordinate.prediction.forecasts.formula import NO_QUANTILES
from ordinate.tables.sources.source import Source
from ordinate.text import as_typed, counted, listed
from ordinate.training.fit import fit

_ORIGINS = 3, 20  # the fewest and the most, by default
_ENOUGH_ERRORS = 100
_SPARE_PERIODS = 1 << 19


def backtest(
    data: Any, formula: str | Sequence[str] | None, horizon: int, folds: Any, level: float, **options: Any
) -> Backtest:
    """Takes the arguments of `evaluate`, and hands on to `fit` those that are its."""
    check_steps(as_typed("--horizon", "horizon"), horizon)
    check_number("The level", level, 0, 1, strict=True)
    if folds is not None:
        check_count(as_typed("--folds", "folds"), folds, 1)
        check_folds(folds)
    for name in ("split", "fold_column", "groups", "validation", "test", "curve"):
        if (value := options.pop(name)) is not None and value is not False:
            flag = as_typed(f"--{name.replace('_', '-')}", name)
            raise OptionError(f"A backtest holds out the rows after each origin. Leave out {flag}.")
    if not options["time"]:
        raise OptionError(
            f"A horizon counts steps of time. Name its column with {as_typed('--time', 'time=')}."
        )
    data = data if isinstance(data, Source) else Source(data)  # which keeps a stream for the later fits
    if options["target"] is not None:
        options["horizon"] = horizon
        fitters = {"This model": partial(fit, data, **options)}
    else:
        formulas = [formula] if isinstance(formula, str) else list(formula or ())
        if not formulas:
            raise OptionError("Give at least one formula.")
        if isinstance(options["loss"], Quantile):
            raise OptionError(NO_QUANTILES.format(as_typed("--quantile", "loss=Quantile()")))
        if any(parse_formula(text).responses[1:] for text in formulas):
            raise OptionError("A backtest takes one response. Evaluate each by itself.")
        fitters = {
            text if formulas[1:] else "This model": partial(fit, data, text, **options) for text in formulas
        }
    return _backtested(data, fitters, horizon, folds, level, options["where"], options["threads"])


def _backtested(
    data: Source,
    fitters: Mapping[str, Callable[..., Any]],
    horizon: int,
    count: int | None,
    level: float,
    condition: str | None,
    threads: int | None,
) -> Backtest:
    """Each fitter is named for the table. All series share each origin, so no fit sees a later time."""
    models = {name: fitter() for name, fitter in fitters.items()}
    where = RowFilter.parse(condition) if condition else None
    first = next(iter(models.values()))
    if len({model._forecaster.response for model in models.values()}) > 1:
        raise OptionError("A backtest takes one response, so that the errors can be compared.")
    whole = first._histories(data, 0, threads, depth=8 * horizon, spare=_SPARE_PERIODS, where=where)
    if whole.repeated:
        raise DataError(
            f"A backtest follows one value at each time, but {whole.repeated}. "
            f"Name the column that tells them apart with {as_typed('--series', 'series=')}, "
            f"or leave out {as_typed('--horizon', 'horizon')} to score the latest rows."
        )
    origins, season = _origins(whole, horizon, count), first._season
    tried: dict[str, list[pl.DataFrame]] = {name: [] for name in fitters}
    for origin in origins:
        time = whole.times([origin - int(whole.ends[0])])[0]
        past = _up_to(whole.axis.time, time)
        for name, fitter in fitters.items():
            try:
                model = fitter(where=f"({where.text}) & {past}" if where else past)
            except OrdinateError as error:
                rows = f"the rows up to {whole.axis.time} {time_text(time)}"
                raise type(error)(f"In the backtest's fit of {rows}: {error}") from None
            options = {"depth": 2 * season + 1, "spare": 1000, "until": origin, "where": where}
            histories = model._histories(data, horizon, threads, **options)
            tried[name].append(_compared(model, histories, origin, season, level))
    frames = {name: pl.concat(parts, how="vertical_relaxed") for name, parts in tried.items()}
    return _result(models, frames, whole, len(origins), horizon, season, level)


def _origins(whole: Histories, horizon: int, count: int | None) -> list[int]:
    """They are a horizon apart, or closer so that half of a typical series is always left to fit on."""
    is_known = np.isfinite(whole.values)
    is_held = is_known.any(axis=1)
    length = int(np.median(whole.depth - is_known[is_held].argmax(axis=1)))
    if (room := length // 2 - horizon) < 0:
        raise DataError(
            f"The history has {counted(length, 'period')}, too few to backtest {horizon:,} steps ahead. "
            f"Give a horizon of at most {length // 2:,}."
        )
    count = count or int(np.clip(math.ceil(_ENOUGH_ERRORS / (horizon * is_held.sum())), *_ORIGINS))
    count, latest = min(count, room + 1), int(np.quantile(whole.ends[is_held], 0.5, method="higher"))
    gap = min(horizon, room // max(count - 1, 1))
    return [latest - horizon - gap * back for back in reversed(range(count))]


def _up_to(column: str, time: Any) -> str:
    """A filter, with a margin for rounding."""
    if isinstance(time, int | float):
        return f"{written(column)} <= {time if time % 1 == 0 else time + 0.02!r}"
    return f"{written(column)} <= '{(time + timedelta(microseconds=400)).isoformat()}'"


def _compared(model: Forecasts, histories: Histories, origin: int, season: int, level: float) -> pl.DataFrame:
    """A row for each value that followed the origin, in the series that reach it."""
    outlook, past = model._continued(histories, level), histories.values
    steps, count = histories.steps, len(past)
    last = np.repeat(past[:, -1:], steps, axis=1)
    seasonal = past[:, past.shape[1] - season + np.arange(steps) % season]
    actual = histories.numbers(histories.response)[:, histories.depth :]
    columns: dict[str, Floats] = {
        "actual": actual,
        "prediction": outlook.paths.mean,
        "lower": outlook.bounds[0],
        "upper": outlook.bounds[1],
        "last_value": last,
        "last_season": np.where(np.isnan(seasonal), last, seasonal),
        "scale": np.repeat(_mean_change(past, season), steps),
    }
    keys, before = outlook.keys(np.arange(1, steps + 1)), outlook.keys(np.zeros(steps, np.int64))
    values = pl.DataFrame({name: own.ravel() for name, own in columns.items()}, nan_to_null=True)
    place = {"origin": before[histories.axis.time], "step": np.tile(np.arange(1, steps + 1), count)}
    values = pl.DataFrame(place).hstack(values)
    is_scored = np.isfinite(actual + last) & (histories.ends == origin)[:, None]
    keys = keys.rename({name: f"{name}_" for name in keys.columns if name in values.columns})
    return keys.hstack(values).filter(is_scored.ravel())


def _mean_change(past: Floats, season: int) -> Floats:
    """The denominator of each series' MASE. A series that never changed has none."""
    with warnings.catch_warnings(action="ignore"):
        change = np.nanmean(np.abs(past[:, season:] - past[:, :-season]), axis=1)
    return np.where(change > 0, change, np.nan)


def _measures(column: str) -> dict[str, pl.Expr]:
    error = pl.col(column) - pl.col("actual")
    mase = (error.abs() / pl.col("scale")).mean()
    return {"rmse": error.pow(2).mean().sqrt(), "mae": error.abs().mean(), "mase": mase, "bias": error.mean()}


def _result(
    models: Mapping[str, Any],
    frames: Mapping[str, pl.DataFrame],
    whole: Histories,
    origins: int,
    horizon: int,
    season: int,
    level: float,
) -> Backtest:
    """Every method is scored on the same values: those that all the models forecast."""
    first = next(iter(frames.values()))
    is_shared = np.all([frame["prediction"].is_not_null().to_numpy() for frame in frames.values()], axis=0)
    if not is_shared.any():
        raise DataError(
            "No value after an origin could be forecast. The series have gaps where the lags are needed, "
            "or other columns are missing there."
        )
    frames = {name: frame.filter(is_shared) for name, frame in frames.items()}
    coverage = pl.col("actual").is_between("lower", "upper").mean()
    rows = [
        frame.select(method=pl.lit(name), **_measures("prediction"), coverage=coverage)
        for name, frame in frames.items()
    ]
    name = list(frames)[int(np.argmin([row["rmse"][0] for row in rows]))]
    model, best = models[name], frames[name]
    simple = {"last_value": LAST_VALUE} | ({"last_season": LAST_SEASON} if season > 1 else {})
    rows += [best.select(method=pl.lit(title), **_measures(column)) for column, title in simple.items()]
    own, others = _measures("prediction"), {f"{each}_mae": _measures(each)["mae"] for each in simple}
    steps = best.group_by("step").agg(
        n=pl.len(), rmse=own["rmse"], mae=own["mae"], coverage=coverage, **others
    )
    keys = best.columns[: len(whole.axis.series)]
    scored = best.select(keys).n_unique() if keys else 1
    scheme = (
        f"Forecasts of {counted(horizon, 'step')} from {counted(origins, 'origin')}, each by a fit of the "
        f"rows up to it. They are scored on {counted(len(best), 'value')}"
        + (f" in {scored:,} of {counted(len(whole.labels), 'series', 'series')}." if keys else ".")
    )
    return Backtest(
        model=model,
        scheme=scheme,
        scores=pl.concat(rows, how="diagonal_relaxed"),
        steps=steps.sort("step"),
        forecasts=best.drop("scale", *(() if season > 1 else ("last_season",))),
        level=level,
        _name=name,
        _history=whole,
        _notes=_notes(list(model._forecaster.other_columns), len(first) - len(best), len(models)),
        _sample=Sample(),
    )


def _notes(others: Sequence[str], lost: int, candidates: int) -> tuple[str, ...]:
    notes = []
    if others:
        notes.append(f"The forecasts were given the later values of {listed(others)}, as if they were known.")
    if lost:
        notes.append(f"{counted(lost, 'value')} could not be forecast, and no method was scored on those.")
    if candidates > 1:
        notes.append("These backtests also chose the formula, by its RMSE, so they flatter it a little.")
    return tuple(notes)
