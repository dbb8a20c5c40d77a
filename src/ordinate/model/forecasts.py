"""The method `forecast`, for every kind of model that knows its time column."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from ordinate.arguments import checked
from ordinate.design.rows.row_filter import RowFilter
from ordinate.errors import DataError, LimitError, warn
from ordinate.files import PathLike, format_for, refuse_overwrite
from ordinate.forecasting.forecaster import Forecaster
from ordinate.forecasting.histories import Histories, TimeAxis, read_histories
from ordinate.forecasting.outlook import Outlook, check_future
from ordinate.forks import fork_safe
from ordinate.model.passes.outputs import write_rows
from ordinate.options import check_count, check_number
from ordinate.tables.columns.column_type import Need
from ordinate.tables.sources.opening import files_of
from ordinate.tables.sources.series import library_of
from ordinate.tables.sources.source import Source
from ordinate.tables.table import Table
from ordinate.text import as_typed, counted, quoted

_MOST_STEPS = 100_000
_BACKTESTED = 1000  # the most periods of a history
_USUAL_STEPS = 10  # where there is no season


class Forecasts:
    """A model gives the first three of these, as fields or as properties."""

    _forecaster: Forecaster
    _axis: TimeAxis
    _needs: Mapping[str, Need]  # how to read the time, the series, the response and the other columns
    _backtests_history = False  # or else it has the errors of its fit

    @property
    def _season(self) -> int:
        """One, where there is none."""
        return int(getattr(self, "season", None) or next(iter(self._axis.step.seasons), 1))

    @property
    def _usual_steps(self) -> int:
        return int(getattr(self, "horizon", self._season if self._season > 1 else _USUAL_STEPS))

    @fork_safe
    @checked
    def forecast(
        self,
        history: Any,
        steps: int | None = None,
        *,
        future: Any = None,
        level: float = 0.95,
        output: PathLike | None = None,
        threads: int | None = None,
    ) -> Any:
        """Continue each series of `history` from its last known response, by default for one season.

        The table has the series and time columns, `prediction`, `lower`, `upper` and `note`, and is of the
        history's own kind. The prediction is a mean, in the units of the response's column. The interval
        comes from backtested errors at each step. `future` holds the other columns' values at the times to
        come; without the series column, it serves every series. With `output`, the table goes to that file.
        """
        if output is not None:
            format_for("rows", output)
            refuse_overwrite(output, [*files_of(history), *files_of(future)])
        outlook = self._outlook(history, steps, future, level, threads)
        frame = outlook.frame()
        if (lost := frame["prediction"].null_count()) == len(frame):
            raise DataError(f"No series could be continued. The first row's note is: {frame['note'][0]}.")
        if lost:
            warn(f"{lost:,} of {counted(len(frame), 'row')} got no forecast. The note column says why.")
        return _in_kind_of(history, frame) if output is None else write_rows(frame, output)

    def _outlook(
        self, history: Any, steps: int | None, future: Any, level: float, threads: int | None, spare: int = 0
    ) -> Outlook:
        steps = self._usual_steps if steps is None else steps
        check_steps(as_typed("--steps", "steps"), steps)
        check_number("The level", level, 0, 1, strict=True)
        histories = self._histories(history, steps, threads, future=future, spare=spare)
        check_future(self._forecaster, histories)
        return self._continued(histories, level)

    def _continued(self, histories: Histories, level: float) -> Outlook:
        forecaster, steps = self._forecaster, histories.steps
        if histories.repeated and self._feeds_on_history:
            raise DataError(
                f"In the history, {histories.repeated}, so there is no one value to continue from. "
                "Give one row for each time in each series."
            )
        own = histories.latest(forecaster.depth + self._backtests_history * _BACKTESTED)
        return Outlook(histories, forecaster.paths(own, steps), forecaster.errors(own, steps), level)

    @property
    def _feeds_on_history(self) -> bool:
        return True

    def _histories(
        self,
        history: Any,
        steps: int,
        threads: int | None,
        *,
        future: Any = None,
        depth: int = 1,
        spare: int = 0,
        until: int | None = None,
        where: RowFilter | None = None,
    ) -> Histories:
        forecaster, axis, needs, coming = self._forecaster, self._axis, self._needs, None
        if future is not None:
            coming = Table(future, [axis.time])
            if not coming.has(axis.time):
                option = as_typed("--future", "future")
                raise DataError(f"{option} has no column {quoted(axis.time)}. Give each row's time.")
            given = [name for name in needs if name != forecaster.response and coming.has(name)]
            coming.select({name: needs[name] for name in (axis.time, *given)})
        table = _opened(history, {**(where.needs() if where else {}), **needs}, (*axis.series, axis.time))
        depth = max(depth, forecaster.depth)
        if self._backtests_history:
            depth, spare = depth + min(3 * steps, _BACKTESTED), max(spare, _BACKTESTED)
        options: dict[str, Any] = {"future": coming, "until": until, "where": where, "threads": threads}
        return read_histories(table, axis, forecaster.response, depth, spare=spare, steps=steps, **options)


def check_steps(name: str, steps: int) -> None:
    check_count(name, steps, 1)
    if steps > _MOST_STEPS:
        raise LimitError(f"{name} is {steps:,}; the limit is {_MOST_STEPS:,}.")


def _opened(data: Any, needs: Mapping[str, Need], kept: Sequence[str]) -> Table:
    table = Table(data, needs)
    table.select(needs, kept)
    return table


def _in_kind_of(data: Any, frame: pl.DataFrame) -> Any:
    library = library_of(data.data if isinstance(data, Source) else data)
    if library != "pandas":
        return frame.to_arrow() if library == "pyarrow" else frame
    result = sys.modules["pandas"].DataFrame({column.name: column.to_numpy() for column in frame})
    for column in frame:
        if zone := getattr(column.dtype, "time_zone", None):
            result[column.name] = result[column.name].dt.tz_localize("UTC").dt.tz_convert(zone)
    return result
