"""The model of a target with a time column."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import polars as pl

from ordinate.arguments import checked
from ordinate.errors import OptionError
from ordinate.files import PathLike
from ordinate.fitted.autoregression.autoregression import Autoregression
from ordinate.forecasting.histories import TimeAxis
from ordinate.formula.nodes import written
from ordinate.keywords import in_callers_terms
from ordinate.model.forecasts import Forecasts
from ordinate.model.frames import strict_object
from ordinate.model.model import Model
from ordinate.model.record import SeriesRecord
from ordinate.model.text.blocks import Block, Medium
from ordinate.model.text.series_summary import series_summary
from ordinate.model.text.shown import Shown
from ordinate.tables.columns.column_type import PlainNeed
from ordinate.text import as_typed

_JSON_FIELDS = (
    "target time series method trained_on n n_dropped n_series horizon season converged details notes"
)


class NotOffered(OptionError, AttributeError):
    """What other models have, and this kind has not."""


@dataclass(frozen=True, eq=False, repr=False)
class SeriesModel(Forecasts, Shown):
    """What `fit` gives for a `target` with `time`: one autoregression for all the series, to `forecast` with.

    It holds no rows, and takes whatever is a series' own from the history that a forecast is given.

    >>> import ordinate as od
    >>> data = {"t": range(40), "y": [10.0, 30, 20, 60] * 10}
    >>> model = od.fit(data, target="y", time="t")
    >>> model.season, model.forecast(data)["prediction"].round(2).to_list()
    (4, [10.0, 30.0, 20.0, 60.0])
    """

    _forecaster: Autoregression
    _axis: TimeAxis
    _needs: Mapping[str, PlainNeed]
    _series_record: SeriesRecord

    method = "pooled autoregression"
    converged = True

    @property
    def target(self) -> str:
        """The column that it forecasts."""
        return self._forecaster.response

    @property
    def time(self) -> str:
        """The column that orders the rows."""
        return self._axis.time

    @property
    def series(self) -> tuple[str, ...]:
        """The columns that together name a series."""
        return self._axis.series

    @property
    def season(self) -> int:
        """The steps in the cycle that it found, or 1 if it found none."""
        return self._forecaster.form.season

    @property
    def horizon(self) -> int:
        """The steps ahead that it was chosen for."""
        return self._series_record.horizon

    @property
    def trained_on(self) -> str:
        """The source."""
        return self._series_record.trained_on

    @property
    def n(self) -> int:
        """The number of rows used."""
        return self._series_record.n

    @property
    def n_dropped(self) -> int:
        """The number of rows with no time, series or target."""
        return self._series_record.n_dropped

    @property
    def n_series(self) -> int:
        """The number of series used."""
        return self._series_record.n_series

    @property
    def notes(self) -> tuple[str, ...]:
        """All that the fit did, or met, that you should know."""
        return tuple(map(in_callers_terms, self._series_record.notes))

    @property
    def details(self) -> dict[str, float]:
        """`held_out_rmse`, `held_out_mae` and the like, over steps 1 to `horizon`; and what was chosen."""
        found = self._forecaster
        measured = {f"held_out_{name}": value for name, value in asdict(self._series_record.accuracy).items()}
        return measured | {
            "horizon": self.horizon,
            "season": self.season,
            "lags": found.coefficients.lags + 1,
            "logged": int(found.form.logged),
            "seasonal_pattern": int(found.form.pattern > 0),
            "own_coefficients": int(found.coefficients.precision is not None),
        }

    @property
    def estimates(self) -> dict[str, float]:
        """The shared coefficients of the next change, and then the slopes of other columns."""
        found = self._forecaster
        level = f"log({self.target})" if found.form.logged else self.target
        lags = (f"lag(diff({level}), {k + 1})" for k in range(found.coefficients.lags))
        names = ["Drift", f"lag({level}) - mean", f"mean of diff({level})", *lags]
        slopes = {feature.name: slope for feature, slope in found.slopes.items()}
        return dict(zip(names, found.coefficients.shared[-1].tolist())) | slopes

    @property
    def coefficients(self) -> pl.DataFrame:
        """`term` and `estimate`. They were chosen to forecast, so they have no tests."""
        return pl.DataFrame(list(self.estimates.items()), ["term", "estimate"], orient="row")

    def to_dict(self) -> dict[str, Any]:
        """What `fit --json` prints."""
        values = {name: getattr(self, name) for name in _JSON_FIELDS.split()}
        return strict_object(values | {"coefficients": self.coefficients.to_dicts()})

    @checked
    def save(self, path: PathLike, *, slim: bool = False) -> None:
        """Write the model to one JSON file, atomically. It has no moments for `slim` to leave out."""
        from ordinate.model.file.series import save_series

        save_series(path, self._forecaster, self._axis, self._needs, self._series_record)

    def _blocks(self, medium: Medium) -> list[Block]:
        return series_summary(self._forecaster, self._axis, self._series_record)

    def _refusal(self, what: str) -> NotOffered:
        return NotOffered(
            f"A model of a target with {as_typed('--time', 'time=')} continues series, and offers no {what}. "
            f"Use {as_typed('ordinate forecast MODEL HISTORY', 'model.forecast(history)')}, which takes "
            f"newer rows too. To score it, give evaluate {as_typed('--horizon', 'horizon=')}. For anything "
            f"else, fit a formula such as '{written(self.target)} ~ lag({written(self.target)})'."
        )

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if hasattr(Model, name) or name in Model.__annotations__:
                raise self._refusal("such answer" if name.startswith("_") else name)
            raise AttributeError(f"'SeriesModel' object has no attribute {name!r}")
