"""Scores one or several predictors on rows whose response is known, in one pass."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from ordinate.design.rows.row_filter import RowFilter
from ordinate.design.rows.sample import Sample
from ordinate.formula.groupings import possible_columns
from ordinate.model.passes.inputs import table_for
from ordinate.model.score import Score, part_scores, score_of, table_of
from ordinate.prediction.breakdown import Breakdown
from ordinate.prediction.predictor import Predictor, Predictors
from ordinate.prediction.scoring import ScoreTally, score_batch
from ordinate.scan.backends import scanned
from ordinate.tables.batch import Batch


def scores(
    predictors: Predictors,
    where: RowFilter | None,
    data: Any,
    by: str | Sequence[str] | None,
    threads: int | None,
    scheduler: Any,
) -> dict[str, Score]:
    first, sample = next(iter(predictors.values())), Sample(where)
    names = [by] if isinstance(by, str) else by or []
    possible = [column for text in names for column in possible_columns(text)]
    labels = [*sample.columns, *filter(None, [first.by])]
    designs = [predictor.design for predictor in predictors.values()]
    formula = replace(first.design.formula, responses=tuple(each.formula.responses[0] for each in designs))
    kinds = {column: kind for design in designs for column, kind in design.kinds.items()}
    widest = replace(first.design, formula=formula, kinds=kinds)
    table = table_for(
        widest, data, outcomes=True, labels=labels, if_present=possible, may_lack=widest.population_columns
    )
    breakdown = None if by is None else Breakdown.parse(names, table.has)
    table.other_columns(breakdown.columns if breakdown else ())  # raises for one that it lacks
    job = partial(_tallies, tuple(predictors.values()), sample, breakdown)
    tallies = scanned(table, lambda scanner: scanner.total(job), threads, scheduler)

    def score(tally: ScoreTally | None) -> Score:
        whole = score_of(tally, (*table.notes, *([where.note(tally.filtered)] if where and tally else [])))
        if breakdown is None:
            return whole
        tally = tally or ScoreTally()
        found = tally.groups or {}
        breakdown.check_count(len(found))
        groups = breakdown.ordered(found, first.design, table.served_types)
        levels = {name: [group[k] or None for group in groups] for k, name in enumerate(breakdown.names)}
        parts = part_scores([found[group] for group in groups], tally.subject)
        return replace(whole, groups=table_of(levels, parts, whole))

    return dict(zip(predictors, map(score, tallies or [None] * len(predictors))))


def _tallies(
    predictors: Sequence[Predictor], sample: Sample, by: Breakdown | None, batch: Batch
) -> tuple[ScoreTally, ...]:
    return tuple(score_batch(predictor, sample, batch, by=by) for predictor in predictors)
