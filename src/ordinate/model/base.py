"""What one model and several have in common."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal

import polars as pl

from ordinate.answers import explanation
from ordinate.answers.comparisons.comparison import Comparison
from ordinate.answers.hypotheses import restrictions
from ordinate.arguments import checked
from ordinate.design.rows.row_filter import RowFilter
from ordinate.errors import OptionError
from ordinate.files import PathLike
from ordinate.fitted.fit import Fit
from ordinate.forecasting.histories import TimeAxis
from ordinate.forks import fork_safe
from ordinate.model.forecasts import Forecasts
from ordinate.model.frames import driver_table
from ordinate.model.passes.outputs import RowRequest
from ordinate.model.passes.predictions import predictions, predictive
from ordinate.model.passes.questions import Questions, drivers
from ordinate.model.passes.scores import scores
from ordinate.model.record import Record, Several
from ordinate.model.score import Scores
from ordinate.model.text.shown import Shown
from ordinate.options import check_choice, check_count
from ordinate.prediction.distribution import Predictive
from ordinate.prediction.drivers.measurement import Drivers
from ordinate.prediction.forecasts.formula import FormulaForecaster
from ordinate.prediction.intervals import INTERVALS
from ordinate.prediction.predictor import Predictor, Predictors
from ordinate.tables.columns.column_type import Need
from ordinate.text import as_typed

Interval = Literal["confidence", "prediction", "conformal"]
Dialect = Literal["duckdb", "sqlite", "postgres"]


class BaseModel(Forecasts, Shown):
    """The methods of both `Model` and `Models`."""

    _backtests_history = True

    def _predictors(self) -> Predictors:
        raise NotImplementedError

    @property
    def _key(self) -> str:
        """What its models differ in."""
        return "response"

    def _predictor(self) -> Predictor:
        """That of the only response."""
        predictors = self._predictors()
        if "" not in predictors:
            raise OptionError(
                f"This takes a model of one {self._key}, and these have {len(predictors)}. "
                "Pick one with --only LABEL."
            )
        return predictors[""]

    def _fitted(self) -> dict[str, tuple[Fit, Record]]:
        """Each model's parts, by its label."""
        raise NotImplementedError

    @property
    def _where(self) -> RowFilter | None:
        """The filter of the fit."""
        raise NotImplementedError

    def _joined(self, tables: Iterable[pl.DataFrame]) -> pl.DataFrame:
        """One table from a table for each model."""
        raise NotImplementedError

    @cached_property
    def _forecaster(self) -> FormulaForecaster:  # type: ignore[override]
        return FormulaForecaster(self._predictor())

    @property
    def _axis(self) -> TimeAxis:  # type: ignore[override]
        return self._forecaster.axis

    @property
    def _needs(self) -> dict[str, Need]:  # type: ignore[override]
        forecaster, axis = self._forecaster, self._axis
        return {name: forecaster.design.need(name) for name in (axis.time, *axis.series, *forecaster.lags)}

    @property
    def _feeds_on_history(self) -> bool:
        return self._forecaster.reach > 0

    def _several(self) -> Several | None:
        return None

    @checked
    def predict(
        self,
        data: Any,
        *,
        interval: Interval | None = None,
        level: float = 0.95,
        keep: Sequence[str] | str = (),
        output: PathLike | None = None,
        weights: Any = None,
        threads: int | None = None,
        scheduler: Any = None,
    ) -> Any:
        """Predict one row for each row of `data`.

        A pandas or Arrow table gives one of its own kind, and anything else a Polars frame. A plain
        array gives an array unless an interval is asked for; `weights` are then its rows' weights.
        With `output`, the rows are streamed to that CSV, Parquet or Excel file and nothing is returned.
        A model of a `target` answers in the target's own units, whether or not it took the log.
        With groups, a row takes its group's model. Several responses each give `prediction_<response>`.
        Several quantiles each give `prediction_<quantile>`, and a row where they cross gets a note.
        """
        check_choice("interval", interval, (*INTERVALS, None))
        asked = RowRequest(data, keep, output, threads, scheduler)
        return predictions(self._predictors(), asked, interval, level, weights)

    def distribution(self, data: Any, *, weights: Any = None) -> Predictive:
        """The predictive distribution of each new row's response. With groups, a row takes its group's."""
        return predictive(self._predictor(), data, weights)

    @fork_safe
    @checked
    def score(
        self,
        data: Any,
        *,
        by: str | Sequence[str] | None = None,
        level: float = 0.95,
        threads: int | None = None,
        scheduler: Any = None,
    ) -> Any:
        """Rate the model on rows whose response is known, as a `Score`. For arrays, pass `(X, y)`.

        `by` adds the table `groups`, with a row for each level of a column or of a term such as `month(day)`.
        `level` is that of the prediction intervals whose coverage is measured. With a model for each group,
        each row takes its own group's, and the errors are pooled. Several responses give a mapping of scores.

        >>> import ordinate as od
        >>> model = od.fit({"y": [1.0, 2, 3], "x": [1.0, 2, 3]}, "y ~ x")
        >>> score = model.score({"y": [2.0, 2, 3], "x": [1.0, 2, 3], "shop": list("baa")}, by="shop")
        >>> score.groups["shop"].to_list(), score.groups["total_ratio"].round(9).to_list()
        (['a', 'b'], [1.0, 0.5])
        """
        predictors = {name: each.with_distributions(level) for name, each in self._predictors().items()}
        found = scores(predictors, self._where, data, by, threads, scheduler)
        return found[""] if "" in found else Scores(found, self._key)

    @fork_safe
    @checked
    def estimate(self, expression: str) -> pl.DataFrame:
        """Sums, products and ratios of coefficients, between commas, each with its error and interval.

        >>> import ordinate as od
        >>> model = od.fit({"y": [3.0, 5, 7, 9.5], "x": [1.0, 2, 3, 4]}, "y ~ x")
        >>> round(model.estimate("Intercept + 2.5 * x")["estimate"][0], 9)
        6.125
        """
        return self._joined(restrictions.estimate(fit, expression) for fit, _ in self._fitted().values())

    @fork_safe
    @checked
    def means(
        self,
        data: Any,
        column: str | Sequence[str],
        *,
        by: str | Sequence[str] | None = None,
        at: Mapping[str, Any] | None = None,
        pairwise: bool = False,
        contrasts: str | Mapping[str, Mapping[Any, Any]] | None = None,
        adjust: str | None = None,
        level: float = 0.95,
        threads: int | None = None,
        scheduler: Any = None,
    ) -> pl.DataFrame:
        """The adjusted mean at each level of a column, or cell of `a:b`, as R's emmeans gives it.

        Other categories weigh equally, and numbers are at their means in `data`, unless `at` fixes them.
        `by` repeats the table for each level of another column. A group's numbers are at their means in its
        own rows. Under a family, levels are averaged on the link's scale, and the result is turned back.

        `pairwise` gives the differences between all the levels instead. `contrasts` is `"control"` for each
        level less the first, `"interaction"` for differences of differences, or named weights by level.
        `adjust` is `"tukey"`, `"dunnett"`, `"bonferroni"`, `"holm"`, `"sidak"` or `"none"`. Its defaults for
        those four are Tukey, Dunnett, Holm and none, and the table's column `adjust` says which was used.

        >>> import ordinate as od
        >>> data = {"y": [1.0, 2, 3, 5, 7], "g": list("aaabb")}
        >>> od.fit(data, "y ~ g").means(data, "g")["estimate"].round(9).to_list()
        [2.0, 6.0]
        >>> gap = {"gap": {"b": 1, "a": -1}}
        >>> od.fit(data, "y ~ g").means(data, "g", contrasts=gap)["estimate"].round(9).to_list()
        [4.0]
        """
        questions = Questions(self._fitted().values(), column, by, at)
        comparison = Comparison.of(pairwise, contrasts, adjust, level)
        return self._joined(each.table for each in questions.means(data, comparison, threads, scheduler))

    @fork_safe
    @checked
    def slopes(
        self,
        data: Any,
        column: str,
        *,
        by: str | Sequence[str] | None = None,
        at: Mapping[str, Any] | None = None,
        pairwise: bool = False,
        contrasts: str | Mapping[str, Mapping[Any, Any]] | None = None,
        adjust: str | None = None,
        level: float = 0.95,
        threads: int | None = None,
        scheduler: Any = None,
    ) -> pl.DataFrame:
        """How the prediction changes with a column through all its terms, on average over the rows of `data`.

        For a category, these are the differences from its reference level. `by` averages within the levels of
        another column, and `at` first gives columns these values in every row. A group's slopes are
        averaged over its own rows. Under a family they are changes in the mean, on the response's scale.
        Where a column is logged, and so is the response or its link, the table ends with `elasticity`,
        `elasticity_low` and `elasticity_high`.

        `pairwise`, `contrasts`, `adjust` and `level` are as in `means`. They compare a category's levels, or
        a number's slopes across the first column of `by`, or else across the values in `at`.

        >>> import ordinate as od
        >>> data = {"y": [1.0, 4, 9, 16], "x": [1.0, 2, 3, 4]}
        >>> round(od.fit(data, "y ~ I(x^2)").slopes(data, "x")["estimate"][0], 9)
        5.0
        """
        questions = Questions(self._fitted().values(), column, by, at)
        comparison = Comparison.of(pairwise, contrasts, adjust, level)
        return self._joined(questions.slopes(data, comparison, threads, scheduler))

    @fork_safe
    @checked
    def drivers(
        self, data: Any = None, *, seed: int = 0, threads: int | None = None, scheduler: Any = None
    ) -> pl.DataFrame:
        """Each `column`, through all its terms, with its `importance`, largest first.

        That is the root of half the mean squared change in the prediction when a row of `data` takes the
        column from another row. It is in the response's units under a family or a target, and otherwise on
        the formula's scale. Columns that nearly determine each other are ranked as one.
        A fit of a `target`, or with `auto`, has measured its training rows, and needs no `data`.

        >>> import ordinate as od
        >>> data = {"y": [0.0, 0, 0, 4], "a": [0, 0, 1, 1], "b": [0, 1, 0, 1]}
        >>> od.fit(data, "y ~ a * b").drivers(data)["importance"].round(3).to_list()
        [1.414, 1.414]
        """
        check_count(as_typed("--seed", "seed"), seed, 0)
        return self._joined(map(driver_table, self._drivers(data, seed, threads, scheduler)))

    def _drivers(
        self, data: Any = None, seed: int = 0, threads: int | None = None, scheduler: Any = None
    ) -> list[Drivers]:
        """Those of each model."""
        return drivers(list(self._fitted().values()), data, seed, threads, scheduler)

    @fork_safe
    def importance(self) -> pl.DataFrame:
        """The standard deviation of each term's contribution over the training rows, largest first."""
        return self._joined(explanation.importance(fit) for fit, _ in self._fitted().values())

    @checked
    def explain(
        self,
        data: Any,
        *,
        keep: Sequence[str] | str = (),
        output: PathLike | None = None,
        threads: int | None = None,
        scheduler: Any = None,
    ) -> Any:
        """For each row: the average prediction as `baseline`, and each term's contribution to `prediction`.

        They add up on the scale of the formula's left side. It streams as `predict` does.
        Under a family they add up on the link's scale, and the mean is `prediction_original`.
        With groups, a row takes its group's baseline. Several responses' columns end in their names.

        >>> import ordinate as od
        >>> model = od.fit({"y": [2.0, 4, 6], "x": [1.0, 2, 3]}, "y ~ x")
        >>> model.explain({"x": [3.0]}).row(0)
        (4.0, 2.0, 6.0, None)
        """
        explainers = {name: replace(each, explains=True) for name, each in self._predictors().items()}
        return predictions(explainers, RowRequest(data, keep, output, threads, scheduler), None, 0.95, None)

    @checked
    def save(self, path: PathLike, *, slim: bool = False) -> None:
        """Write the model, or all the models, to one JSON file, atomically.

        A slim file leaves out the moments and their factor. It keeps the summary, predictions, `explain`,
        `importance` and SQL, but gives no confidence or prediction intervals, joint tests or updates.
        """
        from ordinate.model.file.writer import save

        save(path, self._fitted(), self._several(), slim)

    @checked
    def to_sql(self, table: str, dialect: Dialect = "duckdb", *, keep: Sequence[str] = ()) -> str:
        """One `SELECT` that scores `table` inside a database, with NULL where `predict` gives nothing."""
        from ordinate.model.sql.query import query

        return query(self._predictors(), table, dialect, keep)
