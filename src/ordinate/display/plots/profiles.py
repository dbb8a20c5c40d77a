"""The kept rows as the model sees them: their columns, levels and terms, and which columns go together."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from ordinate.answers.question import absorbed_levels
from ordinate.design.bases.smooth import Side
from ordinate.design.design import MISSING_LEVEL
from ordinate.design.functions.calendar import local_label
from ordinate.design.layout import ordered
from ordinate.design.questions.date_parts import only_in_parts, with_parts
from ordinate.design.rows.sample import Sample, weights_of
from ordinate.display.plots.rows import Plotted, floats
from ordinate.errors import OptionError
from ordinate.fitted.fit import Fit
from ordinate.fitted.links import LogitLink, LogLink
from ordinate.fitted.split_dates import with_dates_split
from ordinate.formula.nodes import columns_in
from ordinate.formula.terms import term_columns, term_label
from ordinate.kernels.pair import Floats, Ints
from ordinate.model.diagnosis import Diagnosis
from ordinate.prediction.drivers.dependence import ranks_of
from ordinate.prediction.drivers.measurement import Driver, Drivers, measured_drivers
from ordinate.scan.plans import on_batch
from ordinate.tables.batch import MISSING, Batch
from ordinate.tables.columns.clocks import offsets_name
from ordinate.tables.columns.column_type import label_of
from ordinate.text import near_or_known, number, quoted

_LEAST_NESTED = 6  # rows, besides those of the commonest value
_NEGLIGIBLE = 1e-10  # of a column's part in an aliased one
_NAMES = {
    "month": "January February March April May June July August September October November December",
    "weekday": "Monday Tuesday Wednesday Thursday Friday Saturday Sunday",
}


class Profiler(Plotted):
    def __init__(self, found: Diagnosis, drivers: Drivers | None = None) -> None:
        super().__init__(found)
        self._given_drivers = drivers

    @cached_property
    def fit(self) -> Fit:
        """Each part of a date, such as month(day), is a column here."""
        return with_dates_split(self.found._fit)

    @cached_property
    def _split_dates(self) -> set[str]:
        """The dates that are drawn only through their parts."""
        return only_in_parts(self.found._fit.design).difference(self.fit.layout.levels)

    def batch(self, frame: pl.DataFrame) -> Batch:
        readings = {column: self.fit.design.reading(column) for column in frame.columns}
        return Batch(frame, readings, (), "the picture", 0, 0)

    def _raw(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The model's columns, with text spelled as its levels are."""
        design = self.found._fit.design
        columns = {}
        for column in dict.fromkeys([*design.predictors, *design.outcomes]):
            values = rows[f"data:{column}"]
            if design.kinds[column] == "text":
                codes, labels = self.batch(values.cast(pl.String).to_frame(column)).levels(column)
                if known := self.fit.layout.known_levels.get(column):  # any other is a spelling of missing
                    labels = tuple(label if label in known else MISSING for label in labels)
                columns[column] = pl.Series(labels, dtype=pl.String).gather(codes)
            else:
                columns[column] = values.cast(pl.Float64).fill_null(np.nan)
        offsets = {
            name: rows[f"data:{name}"] for name in map(offsets_name, columns) if f"data:{name}" in rows
        }
        batch = self.batch(pl.DataFrame(columns))
        return with_parts(self.fit.design, batch.holding(pl.DataFrame(columns | offsets))).frame.drop(offsets)

    @cached_property
    def raw(self) -> pl.DataFrame:
        return self._raw(self.rows)

    @cached_property
    def sample(self) -> pl.DataFrame:
        return self._raw(self.sampled_rows)

    @cached_property
    def sample_batch(self) -> Batch:
        return self.batch(self.sample)

    @cached_property
    def weights(self) -> Floats:
        """Of the sampled rows."""
        weights = self.fit.design.weighting.scaled(weights_of(self.fit.design, self.sample_batch))
        return np.ones(len(self.sample)) if weights is None else weights

    @property
    def copies(self) -> Floats:
        return self.weights if self.fit.design.weighting.are_repeats else np.ones(len(self.sample))

    @property
    def represented(self) -> Floats:
        """What each sampled row counts for in an average."""
        weights = self.fit.design.weighting.represented(self.weights)
        return np.ones(len(self.sample)) if weights is None else weights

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

    def values(self, column: str) -> Floats:
        """The distinct values of a number, in order."""
        return np.unique(self.raw[column].drop_nans().to_numpy())

    @cached_property
    def centre(self) -> float:
        """The average prediction."""
        return float(np.average(floats(self.sampled_rows, "fitted"), weights=self.represented))

    @cached_property
    def possible(self) -> tuple[float, float]:
        """The ends of a response that is never negative, or is only 0 or 1. Any other has infinite ones."""
        seen, is_logged = self.found._sums.responses, isinstance(self.fit.link, LogLink)
        if self.fit.likelihood.link_name:
            return 0.0, 1.0 if isinstance(self.fit.link, LogitLink) else np.inf
        if seen.negative or is_logged:
            return -np.inf, np.inf
        return 0.0, 1.0 if seen.are_binary else self.fit.limits.high

    def names(self, column: str) -> dict[float, str]:
        """The months or the weekdays by their numbers, if the column is one of these."""
        call = self.fit.design.parts.get(column)
        return dict(enumerate(_NAMES.get(call.function, "").split(), 1)) if call else {}

    def label(self, column: str, value: Any) -> str:
        return self.names(column).get(value) or self._level(column, value)

    def spelled(self, column: str, value: Any) -> str:
        """A level, a date or a rounded number."""
        design = self.fit.design
        if self.is_category(column) or design.kinds[column] != "number" or column in design.parts:
            return self.label(column, value)
        span = np.ptp(self.values(column)) or np.inf  # the digits must tell values within it apart
        digits = max(4, 2 + math.ceil(math.log10(max(abs(value) / span, 1))))
        return number(value, digits if abs(value) < 1e9 else 12)

    def whole_names(self, columns: Sequence[str], beside: Sequence[str]) -> list[str]:
        """Without the parts of a date that is among them, or `beside` them."""
        parts, named = self.fit.design.parts, {*columns, *beside}
        return [column for column in columns if column not in parts or parts[column].column not in named]

    def labels(self, frame: pl.DataFrame, column: str) -> Any:
        """Each row's level, as an array of text."""
        distinct = frame[column].unique().sort()
        names = np.array([self.label(column, value) for value in distinct], object)
        return names[distinct.search_sorted(frame[column]).to_numpy()]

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

    def count_values(self, column: str) -> int:
        return self.count_levels(column) if self.is_category(column) else len(self.values(column))

    def has_order(self, column: str) -> bool:
        return self.fit.design.kinds[column] != "text" or column in self.fit.design.orders

    def shown_levels(self, column: str, room: int) -> dict[str, Any]:
        """The commonest that there is room for, in the model's order."""
        levels = self.levels(column)
        common = {self.label(column, value) for value in self.commonest(column)[: max(room, 2)]}
        return {name: value for name, value in levels.items() if name in common or len(levels) <= room}

    def distinct_but_for(self, columns: Sequence[str]) -> tuple[Ints, Floats]:
        """One sampled row for each combination of the other predictors, by fitted value, and their counts."""
        order = np.argsort(floats(self.sampled_rows, "fitted"), kind="stable")
        others = [column for column in self.fit.design.predictors if column not in columns]
        codes = self.sample[others].hash_rows().to_numpy()[order] if others else np.zeros(len(order))
        _, first, places = np.unique(codes, return_index=True, return_inverse=True)
        counts = np.asarray(np.bincount(places, self.represented[order]), np.float64)
        return order[np.sort(first)], counts[np.argsort(first)]

    @cached_property
    def _ranks(self) -> dict[str, Ints]:
        return {column: ranks_of(self.sample_batch, column) for column in self.fit.design.predictors}

    def _is_nested(self, inner: str, outer: str) -> bool:
        """Whether a column's values recur, and each comes with one value of the other.

        A formula that has a number and a step in it, such as year + after, means to tell them apart.
        """
        if not (self.is_category(inner) or self.fit.design.is_searched) or inner in self.fit.design.parts:
            return False
        own, other = self._ranks[inner], self._ranks[outer]
        values = np.zeros(own.max() + 1, np.int64)
        values[own] = other
        if (values[own] != other).any():
            return False
        rarer = own[other != np.bincount(other).argmax()]  # a rare flag would seem nested in anything
        return len(rarer) >= max(2 * len(np.unique(rarer)), _LEAST_NESTED)

    def _is_trend(self, part: str) -> bool:
        """Whether a part of a date hardly recurs, as the month does not in a single year."""
        in_order = self.sample.sort(self.fit.design.parts[part].column)[part].to_numpy()
        return bool((np.diff(in_order) < 0).sum() < 2)

    @cached_property
    def _ties(self) -> list[set[str]]:
        """The sets of columns that nearly determine each other, or that an aliased term relates exactly."""
        layout, ties = self.fit.layout, [set(driver.columns) for driver in self.drivers]
        for null in self.fit.solution.null_space() if self.fit.solution.relations else ():
            places = set(layout.terms[np.abs(null) > _NEGLIGIBLE].tolist()) - {-1}
            sources = [term_columns(self.fit.design.formula.terms[place]) for place in places]
            if all(len(own) == 1 for own in sources):  # any other is mostly an empty cell
                ties.append({own[0] for own in sources})
        return ties

    def companions(self, columns: Sequence[str]) -> list[str]:
        """The other columns that must move with these, or the changed rows would be like no real ones.

        Absorbed levels stay, since rows are compared within them, and random effects are averaged out.
        """
        design = self.fit.design
        others = [column for column in design.predictors if column not in columns]
        staying = {column for grouping in design.formula.absorbed for column in grouping.columns}
        staying |= {*design.population_columns, *(category.name for category in self.fit.random_effects)}
        if staying.isdisjoint(columns):
            others = [column for column in others if column not in staying]
        whole = [column for column in columns if column not in design.parts]
        found = {design.parts[c].column for c in columns if c in design.parts and self._is_trend(c)}
        found.intersection_update(design.predictors)
        found |= {inner for inner in others if any(self._is_nested(inner, column) for column in whole)}
        found |= {column for tie in self._ties if tie & {*whole, *found} for column in tie}
        leading = [*whole, *found.intersection(others)]
        found |= {outer for outer in others if any(self._is_nested(column, outer) for column in leading)}
        found |= {name for name, call in design.parts.items() if call.column in {*whole, *found}}
        return [c for c in others if c in found]

    @cached_property
    def terms(self) -> dict[str, list[str]]:
        """The columns behind each term, and each column by its own name."""
        formula = self.fit.design.formula
        terms = {term_label(term): term_columns(term) for term in formula.terms}
        terms = {label: own for label, own in terms.items() if self._split_dates.isdisjoint(own)}
        for grouping in formula.groupings:  # with one slope, the picture has a line for each level
            own = list(grouping.used_columns)
            terms[grouping.label] = own if len(own) <= 2 else list(grouping.columns)
        terms |= {column: [column] for column in self.exposures}
        return {column: [column] for columns in terms.values() for column in columns} | terms

    @cached_property
    def interactions(self) -> set[str]:
        """The smooth interactions, such as smooth(a, b), where they have two columns."""
        labels = (term_label(t) for t in self.fit.design.formula.terms if isinstance(t[0].node, Side))
        return {label for label in labels if len(self.terms.get(label, ())) == 2}

    @cached_property
    def drivers(self) -> Drivers:
        """Unless they were given, those of the sampled rows."""
        if self._given_drivers is not None:
            return self._given_drivers
        fit = self.found._fit
        return (
            on_batch(measured_drivers(fit, fit.design, Sample(), seed=0, is_group=True), self.sample_batch)[0]
            or ()
        )

    def drawn_along(self, driver: Driver) -> list[str]:
        """One of its columns, which the others follow. A date also has its parts that recur."""
        parts = [name for name, call in self.fit.design.parts.items() if call.column in driver.columns]
        whole = [column for column in driver.columns if column in self.terms]
        grouped, kinds = self.fit.design.formula.grouping_columns, self.fit.design.kinds
        whole.sort(key=lambda c: (c not in grouped, self.is_category(c), kinds[c] != "date"))
        own = [name for name in parts if name in self.terms and not (whole and self._is_trend(name))]
        return [*whole[:1], *sorted(own, key=self._spread_between, reverse=True)]

    def _spread_between(self, column: str) -> float:
        """Of the fitted values, between the column's values."""
        fitted = self.sampled_rows["fitted"].to_frame().with_columns(value=self.sample[column])
        return float(fitted.select(pl.col("fitted").mean().over("value").var(ddof=0)).item())

    @cached_property
    def strongest(self) -> list[str]:
        """The columns, by how far each moves the prediction."""
        ranked = [column for driver in self.drivers for column in self.drawn_along(driver)]
        return list(dict.fromkeys([*ranked, *(name for name, own in self.terms.items() if own == [name])]))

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
        return sorted(
            self.terms[term], key=lambda c: 2 if self.is_category(c) else int(len(self.values(c)) <= 2)
        )
