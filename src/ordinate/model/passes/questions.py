"""Runs the questions that read rows. Several models share the passes."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import polars as pl

from ordinate import limits
from ordinate.answers.comparisons.comparison import Comparison
from ordinate.answers.means import Means, aligned, means
from ordinate.answers.question import Question, names_in
from ordinate.answers.slopes import slopes
from ordinate.design.design import Design
from ordinate.design.questions.date_parts import split
from ordinate.design.rows.label_columns import columns_behind
from ordinate.design.rows.sample import Sample
from ordinate.errors import DataError, LimitError, OptionError, warn
from ordinate.fitted.fit import Fit
from ordinate.fitted.likelihoods.family import Family
from ordinate.fitted.separated import outcomes_of_levels
from ordinate.fitted.split_dates import with_dates_split
from ordinate.formula.nodes import columns_in
from ordinate.model.passes.inputs import computable, table_for
from ordinate.model.record import Record
from ordinate.prediction.drivers.measurement import Drivers, measured_drivers
from ordinate.scan.backends import scanned
from ordinate.scan.plans import Plan, together
from ordinate.scan.scanner import Scanner
from ordinate.text import as_typed, counted, listed, number, quoted
from ordinate.weighting import UNWEIGHTED

By = str | Sequence[str] | None
At = Mapping[str, Any] | None
Fitted = Sequence[tuple[Fit, Record]]
T = TypeVar("T")
Asking = Callable[[Design, Sample], Plan[T]]


class Questions:
    """The same question about a column, put to each of some models."""

    def __init__(
        self, fitted: Iterable[tuple[Fit, Record]], column: str | Sequence[str], by: By, at: At
    ) -> None:
        self._fitted = list(fitted)
        self._named = names_in(self._fitted[0][0].design, column, by, at)
        fits = [with_dates_split(fit, self._named) for fit, _ in self._fitted]
        self._each = [(fit, Question.of(fit, column, by, at)) for fit in fits]
        moved = [*([column] if isinstance(column, str) else column), *(at or ())]
        _refuse_half_moves(self._fitted[0][0].design, moved)

    def means(self, data: Any, comparison: Comparison, threads: int | None, scheduler: Any) -> list[Means]:
        self._warn_of_separated(lambda fit: [*self._named, *fit.layout.levels])
        fits = [fit for fit, _ in self._each if not fit.likelihood.levels_left_out]
        if count := sum(fit.likelihood.separated_rows for fit in fits):
            warn(f"This leaves out the {counted(count, 'separated row')}, and any value that only they have.")
        plans = [partial(means, fit, question, comparison) for fit, question in self._each]
        unasked = self._unasked_groupings()
        return aligned(
            _answers(self._fitted, plans, data, threads, scheduler, whole=self._named, may_lack=unasked)
        )

    def slopes(
        self, data: Any, comparison: Comparison, threads: int | None, scheduler: Any
    ) -> list[pl.DataFrame]:
        fit, question = self._each[0]
        self._warn_of_separated(lambda _: self._named)
        labels = [name for name in question.by if name not in (*question.at, *fit.design.parts)]
        plans = [partial(slopes, *each, comparison) for each in self._each]
        # Under a family, a row's slope depends on the effects of its own levels.
        unasked = [] if isinstance(fit.likelihood, Family) else self._unasked_groupings()
        return _answers(
            self._fitted, plans, data, threads, scheduler, whole=self._named, labels=labels, may_lack=unasked
        )

    def _unasked_groupings(self) -> list[str]:
        """The columns that only group random effects which this question puts at zero."""
        design = self._fitted[0][0].design
        groupings = (*design.formula.groupings, *design.crossed_terms.values())
        asked = {c for own in groupings if design.takes_part(own, self._named) for c in own.columns}
        asked |= {*self._named, *columns_behind(self._named, design.label_columns)}
        return [column for column in design.population_columns if column not in asked]

    def _warn_of_separated(self, columns: Callable[[Fit], Iterable[str]]) -> None:
        left_out = [
            level
            for fit, question in self._each
            for column in columns(fit)
            if column not in question.at
            for level in outcomes_of_levels(fit, column)
        ]
        if left_out:
            warn(f"This leaves out {listed(dict.fromkeys(left_out), 5)}. The fit has no finite effect there.")


def _refuse_half_moves(design: Design, moved: Sequence[str]) -> None:
    """A lag stays as it is when its column is set to another value. A difference could not."""
    for lag in design.lags.values():
        is_present = lag.name in design.predictors and (lag.is_difference or not lag.steps)
        if is_present and (both := set(moved) & set(columns_in(lag.inner))):
            raise OptionError(
                f"{quoted(min(both))} cannot change while {lag.name} stays as it is. "
                "Write the term from the column and its lag, as in I(x - lag(x)), and both will follow."
            )


def drivers(fitted: Fitted, data: Any, seed: int, threads: int | None, scheduler: Any) -> list[Drivers]:
    """Each model's. Without data, those that its fit measured."""
    if data is None:
        kept = [record.drivers for _, record in fitted if record.drivers is not None]
        if len(kept) < len(fitted):
            how = as_typed("ordinate drivers MODEL DATA", "model.drivers(data)")
            raise OptionError(
                f"Drivers are measured on rows, and this model saved none. Give the data: {how}."
            )
        return kept
    plans = [partial(measured_drivers, fit, seed=seed, is_group=bool(own.group)) for fit, own in fitted]
    found = _answers(fitted, plans, data, threads, scheduler, whole=fitted[0][0].design.predictors)
    if all(own is None for own, _ in found):
        raise DataError("The data has no rows that the model can predict. Give the training data.")
    if empty := [
        record.group[1] for (_, record), (own, _) in zip(fitted, found) if own is None and record.group
    ]:
        warn(f"There are no drivers for {listed(map(quoted, empty))}: the data has no rows to predict there.")
    if share := max(share for own, share in found if own is not None):
        warn(
            f"The drivers leave out the rows that the model cannot predict, about {number(100 * share, 2)}%."
        )
    return [own or () for own, _ in found]


def _answers(
    fitted: Fitted,
    plans: Sequence[Asking[T]],
    data: Any,
    threads: int | None,
    scheduler: Any,
    *,
    whole: Sequence[str],
    labels: Sequence[str] = (),
    may_lack: Sequence[str] = (),
) -> list[T]:
    """The dates among `whole` are not split into their parts. `labels` are further columns to read."""
    if len(plans) > limits.REFITS:
        raise LimitError(
            f"Each of the {len(plans):,} groups would go through the rows, and the limit is "
            f"{limits.REFITS:,}. Pick one with --only LABEL."
        )
    first, record = fitted[0]
    needed = [*labels, *replace(record.sample, required=()).columns, *(record.group or ())[:1]]
    optional = [*first.design.outcomes, *record.required]
    table = table_for(
        first.design, data, outcomes=False, labels=needed, if_present=optional, may_lack=may_lack
    )
    present = {*table.served_types, *computable(first.design, table, optional)}
    weights = first.design.weights
    if weights and not (first.design.weighting.has_likelihood or present >= set(columns_in(weights.node))):
        warn(f"These rows lack the sampling weights {weights.label}, so each counts once in the average.")
    rows = [_rows_among(present, split(fit.design, whole), own) for fit, own in fitted]
    rows = [(design, replace(sample, lacking=tuple(table.blank))) for design, sample in rows]

    def answer(scanner: Scanner) -> list[T]:
        return scanner.run(together([ask(*own) for ask, own in zip(plans, rows)]))

    answers = scanned(table, answer, threads, scheduler)
    table.blank.clear()  # they made no difference, and need no note
    if table.notes:
        warn(" ".join(table.notes))
    return answers


def _rows_among(present: set[str], design: Design, record: Record) -> tuple[Design, Sample]:
    """In the training data these are the fitted rows. Other rows need no response, weight or cluster."""
    if not present >= set(design.outcomes):
        design = replace(design, formula=replace(design.formula, responses=()), noise=None)
    if not present >= set(design.outcomes):
        design = replace(design, weights=None, weighting=UNWEIGHTED)
    return design, replace(record.sample, required=()).requiring([c for c in record.required if c in present])
