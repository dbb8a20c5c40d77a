"""Runs a question that averages over rows."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from ordinate.design.design import Design
from ordinate.design.sample import Sample
from ordinate.errors import warn
from ordinate.inference.fit import Fit
from ordinate.model.inputs import table_for
from ordinate.model.record import Record
from ordinate.scan.backends import scanning
from ordinate.scan.plans import Plan


def asked(
    fit: Fit,
    record: Record,
    data: Any,
    labels: Sequence[str],
    plan: Callable[[Design, Sample], Plan[pl.DataFrame]],
    threads: int | None,
    scheduler: Any,
) -> pl.DataFrame:
    """In the training data it takes the fitted rows. Other rows need no response, weight or cluster."""
    design, sample = fit.design, replace(record.sample, required=())
    needed = [*labels, *sample.columns, *(record.group or ())[:1]]
    table = table_for(
        design, data, outcomes=False, labels=needed, if_present=[*design.outcomes, *record.required]
    )
    present = table.column_types.keys()
    if not present >= set(design.outcomes):
        design = replace(design, formula=replace(design.formula, responses=()), weights=None, frequency=False)
    sample = sample.requiring([column for column in record.required if column in present])
    with scanning(table, threads, scheduler) as scanner:
        answer = table.retrying(lambda: scanner.run(plan(design, sample)))
    if table.notes:
        warn(" ".join(table.notes))
    return answer
