"""Runs one or several predictors over new data."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from ordinate.design.questions.inverse import inverse_of
from ordinate.errors import OptionError, warn
from ordinate.fitted.distributions.pieces import Pieces
from ordinate.forks import fork_safe
from ordinate.kernels.pair import Floats
from ordinate.model.passes.inputs import is_matrix, matrix_table, needs_of, table_for
from ordinate.model.passes.outputs import AnyTable, RowRequest, kept_columns, streamed
from ordinate.prediction.crossing import crossed_rows
from ordinate.prediction.distribution import Predictive
from ordinate.prediction.predictor import Predicted, Predictor, Predictors
from ordinate.prediction.row_notes import NoteCounts, RowNotes
from ordinate.scan.backends import scanned
from ordinate.tables.batch import Batch
from ordinate.tables.one_row import one_row

# Each batch costs some work for every group in it, so with many groups the batches are longer.
_MANY_GROUPS, _GROUPED_ROWS = 100, 1 << 18


def _suffixed(name: str, response: str) -> str:
    return f"{name}_{response}" if response else name


def _answer(predictor: Predictor, batch: Any) -> Predicted:
    return predictor(batch).in_own_units() if predictor.answers_in_own_units else predictor(batch)


def _rows(predictors: Predictors, batch: Any) -> tuple[pl.DataFrame, NoteCounts]:
    results, columns = [_answer(predictor, batch) for predictor in predictors.values()], {}
    for response, result in zip(predictors, results):
        for name, values in result.columns.items():
            columns[_suffixed(name, response)] = values
    notes = _notes(predictors, results)
    return Predicted(columns, notes).frame(), notes.counts()


def _notes(predictors: Predictors, results: Sequence[Predicted]) -> RowNotes:
    """Those of all the models, each once."""
    notes = results[0].notes
    if len(results) > 1:
        for result in results[1:]:
            notes.include(result.notes)
        crossed = crossed_rows([*predictors.values()], [result.columns["prediction"] for result in results])
        notes.add(crossed, "the quantiles cross", blocks=False)
    return notes


def predictions(
    predictors: Predictors, asked: RowRequest, interval: str | None, level: float, weights: Any
) -> Any:
    predictors = {response: each.with_interval(interval, level) for response, each in predictors.items()}
    first, names = next(iter(predictors.values())), []
    for response, predictor in predictors.items():
        predictor.check()
        own = predictor.names
        if inverse_of(predictor.design) and not predictor.answers_in_own_units:
            own += [f"{name}_original" for name in own]
        names += [_suffixed(name, response) for name in (*predictor.parts, *own)]
    keep = kept_columns(asked.keep, [*names, "note"])
    if is_matrix(asked.data) and not (interval or keep or asked.output or first.by or first.explains):
        return _plain_array(predictors, asked)
    return _table(predictors, asked, keep, names, weights)


def _plain_array(predictors: Predictors, asked: RowRequest) -> Floats:
    def values(batch: Any) -> tuple[list[Floats], NoteCounts]:
        results = [_answer(predictor, batch) for predictor in predictors.values()]
        columns = np.column_stack([result.columns["prediction"] for result in results])
        return [columns], _notes(predictors, results).counts()

    table = matrix_table(next(iter(predictors.values())).design, asked.data)
    found = scanned(table, lambda scanner: scanner.total(values), asked.threads, asked.scheduler)
    parts, counts = found or ([np.empty((0, len(predictors)))], NoteCounts())
    if counts.by_reason:
        lost = f"{counts.unpredicted:,} of {counts.rows:,} predictions are NaN."
        warn(f"{lost} Take note: {counts.reasons()}.")
    return np.concatenate(parts)[:, 0 if len(predictors) == 1 else slice(None)]


@fork_safe
def _table(predictors: Predictors, asked: RowRequest, keep: list[str], names: list[str], weights: Any) -> Any:
    """The columns `keep`, `names` and `note`."""
    first = next(iter(predictors.values()))
    is_local = asked.output is None and asked.threads is None and asked.scheduler is None
    if is_local and not keep and (batch := _one_row(first, asked.data, weights)):
        frame, counts = _rows(predictors, batch)
        _warn((), counts)
        return frame
    schema = {**dict.fromkeys(keep, pl.String), **dict.fromkeys(names, pl.Float64), "note": pl.String}
    table = _opened(first, asked.data, keep, weights)
    frame, counts = streamed(table, partial(_rows, predictors), pl.DataFrame(schema=schema), asked)
    _warn(table.notes, counts)
    return frame


@fork_safe
def predictive(predictor: Predictor, data: Any, weights: Any) -> Predictive:
    predictor = predictor.with_distributions()
    predictor.check()

    def distributions(batch: Any) -> tuple[list[Pieces], NoteCounts]:
        predicted = predictor(batch)
        assert predicted.distribution is not None
        return [predicted.distribution], predicted.notes.counts()

    if batch := _one_row(predictor, data, weights):
        batches, counts = distributions(batch)
        _warn((), counts)
    else:
        table = _opened(predictor, data, [], weights)
        found = scanned(table, lambda scanner: scanner.total(distributions), None, None)
        batches, counts = found or ([], NoteCounts())
        _warn(table.notes, counts)
    return Predictive(Pieces.joined(batches), predictor.hides_log)


def _one_row(predictor: Predictor, data: Any, weights: Any) -> Batch | None:
    """One plain row is spared the cost of opening a `Table`."""
    needs = needs_of(predictor.design, False, predictor.other_columns, predictor.needs_weights)
    is_computed = predictor.by in predictor.design.label_columns
    return one_row(data, needs) if weights is None and not is_computed else None


def _opened(predictor: Predictor, data: Any, keep: list[str], weights: Any) -> AnyTable:
    design, labels = predictor.design, predictor.other_columns
    if is_matrix(data) and not keep and not predictor.by:
        return matrix_table(design, data, None, weights)
    if weights is not None:
        raise OptionError(
            "weights goes with a plain array. From a table, the model reads its weights by name."
        )
    table = table_for(
        design,
        data,
        outcomes=False,
        labels=labels,
        weights=predictor.needs_weights,
        keep=keep,
        keep_empty=True,
        may_lack=design.population_columns,
    )
    if len(predictor.fits) > _MANY_GROUPS and not keep:  # kept cells may be of any size
        table.batch_rows = min(design.batch_rows(many_groups=True), _GROUPED_ROWS)
    return table


def _warn(notes: Sequence[str], counts: NoteCounts | None) -> None:
    if messages := [*notes, *filter(None, [counts.warning() if counts else None])]:
        warn(" ".join(messages))
