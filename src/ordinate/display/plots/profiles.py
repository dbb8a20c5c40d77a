"""What the model predicts as some columns vary and the others are held at typical values."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from ordinate.answers.question import absorbed_levels
from ordinate.design.bases.smooth import Side
from ordinate.design.date_parts import only_in_parts, with_parts
from ordinate.design.design import MISSING_LEVEL
from ordinate.design.expressions import Evaluator
from ordinate.design.functions.calendar import local_label
from ordinate.design.layout import ordered
from ordinate.design.sample import weights_of
from ordinate.display.plots.rows import Plotted, floats
from ordinate.errors import OptionError
from ordinate.fitted.fit import Fit
from ordinate.fitted.split_dates import with_dates_split
from ordinate.formula.nodes import columns_in
from ordinate.formula.terms import term_columns, term_label
from ordinate.kernels.pair import Floats
from ordinate.prediction.intervals import WHOLE, refusal
from ordinate.prediction.predictor import Predictor
from ordinate.scan.lottery import Stream, row_uniforms
from ordinate.tables.batch import MISSING, Batch
from ordinate.tables.columns.clocks import offsets_name
from ordinate.tables.columns.column_type import label_of
from ordinate.text import near_or_known, quoted

_MOST_RANKED = 400
_NAMES = {
    "month": "January February March April May June July August September October November December",
    "weekday": "Monday Tuesday Wednesday Thursday Friday Saturday Sunday",
}


class Profiler(Plotted):
    @cached_property
    def fit(self) -> Fit:
        """Each part of a date, such as month(day), is a column here."""
        return with_dates_split(self.found._fit)

    @cached_property
    def _split_dates(self) -> set[str]:
        """The dates that are drawn only through their parts."""
        return only_in_parts(self.found._fit.design).difference(self.fit.layout.levels)

    def _batch(self, frame: pl.DataFrame) -> Batch:
        readings = {column: self.fit.design.reading(column) for column in frame.columns}
        return Batch(frame, readings, (), "the picture", 0, 0)

    def _raw(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The model's columns, with text spelled as its levels are."""
        design = self.found._fit.design
        columns = {}
        for column in dict.fromkeys([*design.predictors, *design.outcomes]):
            values = rows[f"data:{column}"]
            if design.kinds[column] == "text":
                codes, labels = self._batch(values.cast(pl.String).to_frame(column)).levels(column)
                if known := self.fit.layout.known_levels.get(column):  # any other is a spelling of missing
                    labels = tuple(label if label in known else MISSING for label in labels)
                columns[column] = pl.Series(labels, dtype=pl.String).gather(codes)
            else:
                columns[column] = values.cast(pl.Float64).fill_null(np.nan)
        offsets = {
            name: rows[f"data:{name}"] for name in map(offsets_name, columns) if f"data:{name}" in rows
        }
        batch = self._batch(pl.DataFrame(columns))
        return with_parts(self.fit.design, batch.holding(pl.DataFrame(columns | offsets))).frame.drop(offsets)

    @cached_property
    def raw(self) -> pl.DataFrame:
        return self._raw(self.rows)

    @cached_property
    def sample(self) -> pl.DataFrame:
        return self._raw(self.sampled_rows)

    @cached_property
    def sample_batch(self) -> Batch:
        return self._batch(self.sample)

    @cached_property
    def weights(self) -> Floats:
        """Of the sampled rows."""
        weights = weights_of(self.fit.design, self.sample_batch)
        return np.ones(len(self.sample)) if weights is None else weights

    @property
    def copies(self) -> Floats:
        return self.weights if self.fit.design.frequency else np.ones(len(self.sample))

    def is_category(self, column: str) -> bool:
        return column not in (*self.found._fit.design.ranged, *self.fit.design.ranged, *self.exposures)

    @cached_property
    def exposures(self) -> list[str]:
        """The numeric columns of the offsets, unless a term has them as categories."""
        design = self.fit.design
        categories = {*term_columns(design.factors), *design.formula.grouping_columns} - set(design.ranged)
        columns = term_columns(design.formula.offsets)
        return [column for column in columns if design.kinds[column] == "number" and column not in categories]

    def commonest(self, column: str) -> list[Any]:
        counts = self.sample[column].rename("value").value_counts()
        return counts.sort("count", "value", descending=[True, False])["value"].to_list()

    def quantiles(self, column: str, shares: Sequence[float]) -> list[float]:
        """Quantiles without interpolation: each is a value that occurs, so the model can take it."""
        values = self.sample[column].drop_nans().to_numpy()
        return np.quantile(values, shares, method="lower").tolist() if len(values) else [np.nan]

    @cached_property
    def typical(self) -> pl.DataFrame:
        """One row, of medians and commonest levels."""
        design = self.fit.design
        counted = {c for c in self.sample.columns if design.kinds[c] == "text"}
        counted |= set(filter(self.is_category, design.predictors))
        columns = self.sample.columns
        values = {c: self.commonest(c)[:1] if c in counted else self.quantiles(c, [0.5]) for c in columns}
        return pl.DataFrame(values, schema=self.sample.schema)

    def names(self, column: str) -> dict[float, str]:
        """The months or the weekdays by their numbers, if the column is one of these."""
        call = self.fit.design.parts.get(column)
        return dict(enumerate(_NAMES.get(call.function, "").split(), 1)) if call else {}

    def label(self, column: str, value: Any) -> str:
        return self.names(column).get(value) or self._level(column, value)

    def _level(self, column: str, value: Any) -> str:
        if isinstance(value, str):
            return value or MISSING_LEVEL
        if value != value:
            return MISSING_LEVEL
        label, zone = label_of(value, self.fit.design.kinds[column]), self.fit.design.zones.get(column)
        return local_label(label, zone) if zone else label

    def levels(self, column: str) -> dict[str, Any]:
        """The value of each level among the shown rows, in the model's order."""
        values = {self._level(column, value): value for value in self.raw[column].unique()}
        in_order = (values[level] for level in ordered(self.fit.design, column, values))
        return {self.label(column, value): value for value in in_order}

    def count_levels(self, column: str) -> int:
        known = absorbed_levels(self.fit, column) or self.fit.layout.levels.get(column)
        return len(known or self.levels(column))

    def shown_levels(self, column: str, room: int) -> dict[str, Any]:
        """The commonest that there is room for. Many with no order of their own go by their predictions."""
        levels, design = self.levels(column), self.fit.design
        common = {self.label(column, value) for value in self.commonest(column)[: max(room, 2)]}
        names = [name for name in levels if name in common or len(levels) <= room]
        if len(names) > 6 and design.kinds[column] == "text" and column not in design.orders:
            heights = self.predicted({column: [levels[name] for name in names]})["prediction"]
            names = [names[j] for j in np.argsort(-heights, kind="stable")]
        return {name: levels[name] for name in names}

    def _made_up(self, varied: Mapping[str, Any]) -> Batch:
        columns = [pl.Series(name, values, self.sample.schema[name]) for name, values in varied.items()]
        return self._batch(self.typical[np.zeros(len(columns[0]), np.int64)].with_columns(columns))

    def predicted(self, varied: Mapping[str, Any], interval: str | None = None) -> dict[str, Floats]:
        """`prediction`, and any bounds, with these columns as given and the others typical."""
        predictor = Predictor(self.fit.design, {MISSING: self.fit}, interval=interval)
        return predictor(self._made_up(varied)).columns

    def contribution(self, term: str, varied: Mapping[str, Any]) -> Floats:
        """One term's part of those predictions, as `explain` gives it."""
        explainer = Predictor(self.fit.design, {MISSING: self.fit}, explains=True)
        return explainer(self._made_up(varied)).columns[term]

    def heights(self, columns: Sequence[str], raw: pl.DataFrame) -> Floats:
        """Each row's prediction, with its own values of these columns and typical values of the others."""
        values = raw.select(pl.struct(columns).alias("values"))
        distinct = values.unique()  # far fewer than the rows, as a rule
        heights = self.predicted(distinct.unnest("values").to_dict())["prediction"]
        own = values.join(distinct.with_columns(height=heights), "values", "left", maintain_order="left")
        return floats(own, "height")

    def quantile_residuals(self) -> Floats:
        """Dunn and Smyth's, of the sampled rows: standard normal if each row has the model's distribution.

        A value that has a mass of its own gets a random place within that mass.
        """
        from scipy.special import ndtri

        if error := refusal(self.fit, WHOLE, 0.95):
            raise error
        design, batch, rows = self.fit.design, self.sample_batch, self.sampled_rows
        distribution = Predictor(design, {MISSING: self.fit}, interval=WHOLE)(batch).distribution
        assert distribution is not None
        y = Evaluator(design, batch).numbers(design.formula.responses[0].node)
        step = 1e-4 * np.fmin(distribution.std(), np.maximum(np.abs(y), 1))
        below, up_to = distribution.cdf(y - step), distribution.cdf(y)
        draws = row_uniforms(rows["row"].to_numpy(), Stream.PLOT_TIES.seeded())
        return np.asarray(ndtri(np.clip(below + draws * (up_to - below), 1e-15, 1 - 1e-15)))

    def grid(self, column: str) -> Floats:
        values = floats(self.raw, column)
        low, high = self.fit.training.ranges.get(column) or (np.nanmin(values), np.nanmax(values))
        return np.arange(low, high + 1) if column in self.fit.design.parts else np.linspace(low, high, 200)

    @cached_property
    def terms(self) -> dict[str, list[str]]:
        """The columns behind each term, and each column by its own name."""
        formula = self.fit.design.formula
        terms = {term_label(term): term_columns(term) for term in formula.terms}
        terms = {label: own for label, own in terms.items() if self._split_dates.isdisjoint(own)}
        terms |= {grouping.label: list(grouping.columns) for grouping in formula.pooled}
        return {column: [column] for columns in terms.values() for column in columns} | terms

    @cached_property
    def interactions(self) -> set[str]:
        """The smooth interactions, such as smooth(a, b), where they have two columns."""
        labels = (term_label(t) for t in self.fit.design.formula.terms if isinstance(t[0].node, Side))
        return {label for label in labels if len(self.terms.get(label, ())) == 2}

    @cached_property
    def strongest(self) -> list[str]:
        """The columns, by how far each moves the prediction over its own values."""
        columns = [name for name, own in self.terms.items() if own == [name]]
        if not 0 < len(columns) <= _MOST_RANKED:
            return columns
        # One batch for all: column j varies in the jth stretch of rows, and is typical in the others.
        sample = self.sample.head(min(500, 20_000 // len(columns)))
        stacked = pl.concat([sample, self.typical])
        places = np.tile(np.arange(len(sample)), len(columns))
        owner = np.arange(len(columns)).repeat(len(sample))
        varied = {
            c: stacked[c].gather(np.where(owner == j, places, len(sample))) for j, c in enumerate(columns)
        }
        stretches = self.predicted(varied)["prediction"].reshape(len(columns), -1)
        known = [values[np.isfinite(values)] for values in stretches]
        spreads = [np.abs(values - values.mean()).mean() if len(values) else 0.0 for values in known]
        return [columns[j] for j in np.argsort(np.negative(spreads), kind="stable")]

    def columns_of(self, term: str | None) -> list[str]:
        """The one or two columns behind a term. A numeric one comes first, as it makes the better axis."""
        if not self.terms:
            raise OptionError("This model has no term to draw along.")
        if term is None:
            return self.strongest[:1]
        if term in self._split_dates:
            parts = self.fit.design.parts
            if own := [name for name in self.strongest if name in parts and term in columns_in(parts[name])]:
                return own[:1]
        if term not in self.terms:
            hint = near_or_known(term, list(self.terms))
            raise OptionError(f"The model has no term or column {quoted(term)}. {hint}")
        if not 1 <= len(self.terms[term]) <= 2:
            raise OptionError(
                f"A picture can follow one or two columns, so not {quoted(term)}. Name one column."
            )
        return sorted(self.terms[term], key=self.is_category)
