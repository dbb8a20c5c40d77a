"""Runs the questions that read rows. Several models share the passes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import polars as pl

from ordinate import limits
from ordinate.answers.means import means
from ordinate.answers.question import Question, names_in
from ordinate.answers.slopes import slopes
from ordinate.design.date_parts import split
from ordinate.design.design import Design
from ordinate.design.sample import Sample
from ordinate.errors import LimitError, warn
from ordinate.fitted.fit import Fit
from ordinate.fitted.split_dates import with_dates_split
from ordinate.model.passes.inputs import table_for
from ordinate.model.record import Record
from ordinate.scan.backends import scanned
from ordinate.scan.plans import Plan, together
from ordinate.scan.scanner import Scanner

Members = Sequence[tuple[Fit, Record]]
By = str | Sequence[str] | None
At = Mapping[str, Any] | None
Asking = Callable[[Design, Sample], Plan[pl.DataFrame]]


def ask_means(
    fitted: Members,
    data: Any,
    column: str,
    by: By,
    at: At,
    pairwise: bool,
    threads: int | None,
    scheduler: Any,
) -> list[pl.DataFrame]:
    named = names_in(column, by, at)
    fits = [with_dates_split(fit, named) for fit, _ in fitted]
    plans = [partial(means, fit, Question.of(fit, column, by, at), pairwise) for fit in fits]
    return _run(fitted, plans, named, data, (), threads, scheduler)


def ask_slopes(
    fitted: Members, data: Any, column: str, by: By, at: At, threads: int | None, scheduler: Any
) -> list[pl.DataFrame]:
    named = names_in(column, by, at)
    fits = [with_dates_split(fit, named) for fit, _ in fitted]
    questions = [Question.of(fit, column, by, at) for fit in fits]
    plans = [partial(slopes, fit, question) for fit, question in zip(fits, questions)]
    labels = [name for name in questions[0].by if name not in (*questions[0].at, *fits[0].design.parts)]
    return _run(fitted, plans, named, data, labels, threads, scheduler)


def _run(
    fitted: Members,
    plans: Sequence[Asking],
    named: Sequence[str],
    data: Any,
    labels: Sequence[str],
    threads: int | None,
    scheduler: Any,
) -> list[pl.DataFrame]:
    if len(fitted) > limits.REFITS:
        raise LimitError(
            f"Each of the {len(fitted):,} groups would go through the rows, and the limit is "
            f"{limits.REFITS:,}. Pick one: models[label] in Python, or --only LABEL."
        )
    design, record = fitted[0][0].design, fitted[0][1]
    needed = [*labels, *replace(record.sample, required=()).columns, *(record.group or ())[:1]]
    table = table_for(
        design, data, outcomes=False, labels=needed, if_present=[*design.outcomes, *record.required]
    )
    rows = [_rows_among(set(table.column_types), split(fit.design, named), record) for fit, record in fitted]

    def answer(scanner: Scanner) -> list[pl.DataFrame]:
        return scanner.run(together([ask(*own) for ask, own in zip(plans, rows)]))

    answers = scanned(table, answer, threads, scheduler)
    if table.notes:
        warn(" ".join(table.notes))
    return answers


def _rows_among(present: set[str], design: Design, record: Record) -> tuple[Design, Sample]:
    """In the training data these are the fitted rows. Other rows need no response, weight or cluster."""
    if not present >= set(design.outcomes):
        design = replace(design, formula=replace(design.formula, responses=()), weights=None, frequency=False)
    return design, replace(record.sample, required=()).requiring([c for c in record.required if c in present])
