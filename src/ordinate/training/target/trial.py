"""A target in place of a formula: whether to take its log, its held-out error, and any leakage."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self
from zlib import crc32

import numpy as np
import polars as pl

from ordinate.design.design import Design
from ordinate.design.function_table import FUNCTIONS
from ordinate.design.sample import Sample
from ordinate.errors import DataError, FormulaError, OptionError
from ordinate.formula.nodes import CONSTANTS, written
from ordinate.formula.terms import Factor
from ordinate.kernels.pair import Floats
from ordinate.model.model import Model
from ordinate.model.models import Models
from ordinate.model.record import HeldOut
from ordinate.notes import Note
from ordinate.prediction.predictor import Predictor
from ordinate.prediction.score_sums import ErrorSums
from ordinate.prediction.scoring import score_batch
from ordinate.scan.lottery import Stream, Top, row_uniforms
from ordinate.scan.partitions import Share, Shuffled, rows_in
from ordinate.scan.plans import Plan, together
from ordinate.tables.batch import Batch
from ordinate.tables.sources.reader import folded
from ordinate.text import as_typed, counted, number, quoted, shell_word
from ordinate.training.context import Context
from ordinate.training.preparation import Recipe
from ordinate.training.request.spec import Spec
from ordinate.training.results import members
from ordinate.training.target.leakage import find_leaks

TRIAL_ROWS = 20_000  # about the most to train on, and the most to score
_LEAST_ROWS = 20
_SAMPLE_ROWS = 2_000
_NEAR_TIE = 0.99
_PARTS = (0, 0, 0, 0, 0, 0, 1, 1)  # the training rows, and the held-out ones
_MOST_WARNINGS = 10

FitRecipe = Callable[[Recipe, Spec, Context], Plan[Model | Models]]


def check_one_of(formula: Any, target: str | None) -> None:
    if formula is not None and target is not None:
        raise OptionError(
            f"Give a formula or {as_typed('--target', 'target')}, not both. "
            "A target is predicted from all the other columns."
        )
    if formula is None and target is None:
        example = as_typed("--target price", "target='price'")
        raise OptionError(
            f"Name the column to predict, as in {example}, or give a formula such as 'price ~ area + town'."
        )
    if target is not None and not target.strip():
        raise OptionError(f"{as_typed('--target', 'target')} is empty. Name the column to predict.")


def formula_for(target: str, like: Design | None = None) -> str:
    """With a model to be like, that model has settled the log and the spelling."""
    if like is None:
        return f"{_spelled(target)} ~ ."
    if like.target is None or folded(like.target) != folded(target):
        fitted = f"the target {quoted(like.target)}" if like.target else f"the formula {like.formula.text!r}"
        raise OptionError(f"{as_typed('--like', 'like')} is a model of {fitted}. Give the same here.")
    return like.formula.text


def _spelled(column: str) -> str:
    return f"`{column}`" if column in CONSTANTS else written(column)


def choose_log(recipe: Recipe, spec: Spec, context: Context, fit: FitRecipe) -> Plan[tuple[Recipe, Context]]:
    """The recipe with the target's log or without, whichever has the lower held-out RMSE in its own units.

    Only the context's rows are fitted and scored. But a fold tries the log if, and only if, the model that is
    returned does. The context comes back with the error, and with notes.
    """
    design = recipe.design
    assert design.target is not None
    name = quoted(design.target)
    columns = [] if context.is_part else [c for c in design.predictors if design.kinds[c] != "date"]
    samples = dict.fromkeys([recipe.sample, context.sample])
    overviews = yield from together([_overviewed(design, sample, columns, spec.seed) for sample in samples])
    overview, own = overviews[0], overviews[-1]
    if overview is None or own is None:  # the main pass will say why no row is left
        return recipe, context
    if overview.low == overview.high and not context.is_part:
        raise DataError(
            f"The target {name} is {overview.low:g} in every row used, so there is nothing to predict. "
            "Choose a column that varies."
        )
    if overview.low <= 0 and context.is_part:  # there is nothing to choose, and nobody reads a fold's error
        return recipe, context
    drawn = own.sample.frame.unique(maintain_order=True) if context.sample.duplicates else own.sample.frame
    context = context.noting(*_leakage_notes(design, columns, drawn))
    recipes = [recipe, replace(recipe, design=_logged(design))] if overview.low > 0 else [recipe]
    trials = None
    if overview.count >= _LEAST_ROWS:
        trials = yield from _trial_fits(recipes, spec, context, min(own.count, own.rows), fit)
    if trials is None:
        return recipe, context.noting(
            f"With {counted(round(overview.count), 'row')}, too few could be held out to measure the error "
            f"or to try the log of {name}. Expect new rows to be missed by more than these."
        )
    sums, training_rows = trials
    errors = [each.metrics()["rmse"] for each in sums]
    held_out = _held_out(sums[_chosen_design(errors)], training_rows)
    if held_out and held_out.verdict.is_no_better:
        no_gain = "On held-out rows, the model does no better than guessing the average."
        context = context.noting(Note("no gain", no_gain))
    context = replace(context, held_out=held_out)
    return recipes[_chosen_design(errors)], context.noting(_log_note(name, errors, overview.low))


def _logged(design: Design) -> Design:
    response = Factor.parse(f"log({design.formula.responses[0].source})", FUNCTIONS)
    text = f"{response.source} ~ ."
    return replace(design, formula=replace(design.formula, text=text, responses=(response,)))


@dataclass(frozen=True, eq=False)
class _Overview:
    count: float  # of observations: copies of a row count as one, and its other repeats each
    rows: int
    low: float
    high: float
    sample: Top  # the target, and then some columns

    def __add__(self, other: Self) -> Self:
        low, high = min(self.low, other.low), max(self.high, other.high)
        return type(self)(
            self.count + other.count, self.rows + other.rows, low, high, self.sample + other.sample
        )


def _overviewed(design: Design, sample: Sample, columns: list[str], seed: int) -> Plan[_Overview | None]:
    overview: _Overview | None = yield partial(_overview, design, sample, columns, seed)
    return overview


def _overview(
    design: Design, sample: Sample, columns: list[str], seed: int, batch: Batch
) -> _Overview | None:
    """A gap in another column does not count here, since the fit may fill it or leave the column out."""
    used = sample.rows(replace(design, formula=replace(design.formula, terms=())), batch)
    rows = used.batch
    assert isinstance(rows, Batch) and design.target is not None
    if not rows.count:
        return None
    draws = row_uniforms(rows.rows, Stream.TARGET_SURVEY.seeded(seed))
    drawn = draws >= np.sort(draws)[-_SAMPLE_ROWS:][0]
    few = rows.take(drawn)
    frame = pl.DataFrame({column: _as_numbers(few, column) for column in (design.target, *columns)})
    count = float((used.counts / used.together).sum())
    return _Overview(
        count, rows.count, *rows.extremes(design.target), Top.of(frame, draws[drawn], _SAMPLE_ROWS)
    )


def _as_numbers(batch: Batch, column: str) -> Floats:
    """A level becomes the hash of its label, on which all batches agree."""
    if not batch.is_text(column):
        return batch.numbers(column)
    codes, labels = batch.coded(column)
    hashes = [crc32(label.encode()) for label in labels.gather(codes)]
    return np.where(batch.missing(column), np.nan, hashes)


def _leakage_notes(design: Design, columns: list[str], sample: pl.DataFrame) -> list[str]:
    y, *others = (column.to_numpy() for column in sample)
    texts = [column for column in columns if design.kinds[column] == "text"]
    found = find_leaks(y, dict(zip(columns, others)), texts)
    # Of two columns, the later is the likelier to have been worked out from the target.
    removed = dict.fromkeys(_spelled(each.columns[-1]) for each in found)
    formula = " - ".join([design.formula.text, *removed])
    instead = as_typed(f"{shell_word(formula)} --auto in place of --target", f"{formula!r} with auto=True")
    notes: list[str] = []
    for each in found[:_MOST_WARNINGS]:
        is_pair, names = len(each.columns) > 1, " with ".join(map(quoted, each.columns))
        text = (
            f"{names} restates the target: {each.how}. If {'one of them' if is_pair else 'it'} "
            f"is not known until {design.target} is, the model is not as good as it looks. "
            f"Remove that column from the table, or give the formula {instead}."
        )
        notes.append(Note("leakage", text))
    return notes


def _trial_fits(
    recipes: list[Recipe], spec: Spec, context: Context, count: float, fit: FitRecipe
) -> Plan[tuple[list[ErrorSums], float] | None]:
    """Each recipe's errors on the held-out rows, and the number of training rows."""
    duplicates, share = context.sample.duplicates, _PARTS.count(0) / len(_PARTS)
    parts = Shuffled(_PARTS, Stream.TARGET_TRIAL.seeded(spec.seed), duplicates)

    def thinned(part: int, size: float) -> Sample:
        """`size` is what the rows of this kind would come to. Groups cannot spare any of theirs."""
        rows = rows_in(context.sample, recipes[0].design, parts, [part])
        if size <= TRIAL_ROWS or spec.by:
            return rows
        return rows.among(Share(TRIAL_ROWS / size, Stream.TARGET_THINNING.seeded(spec.seed), duplicates), [0])

    training = context.as_trial(thinned(0, share * count))
    held = thinned(1, (1 - share) * count)
    plans = [fit(recipe, spec.only_scored(), training) for recipe in recipes]
    try:
        fits = yield from together(plans)
    except (DataError, FormulaError):  # too few rows for these options; any other fault will come up again
        return None
    predictors = [fitted._predictor() for fitted in fits]
    sums = [each for each in (yield from together([_errors(each, held) for each in predictors])) if each]
    return (sums, sum(model.n for model in members(fits[0]))) if len(sums) == len(fits) else None


def _errors(predictor: Predictor, sample: Sample) -> Plan[ErrorSums | None]:
    tally = yield partial(score_batch, predictor, sample)
    return tally.errors if tally else None


def _chosen_design(errors: Sequence[float]) -> int:
    """0 for the target as it is, and 1 for its log."""
    return int(errors[-1] < _NEAR_TIE * errors[0])


def _held_out(total: ErrorSums, training_rows: float) -> HeldOut | None:
    metrics = total.metrics()
    sizes = {name: metrics[name] for name in ("rmse", "mae", "baseline_rmse", "baseline_mae")}
    if not np.isfinite(list(sizes.values())).all():
        return None
    return HeldOut(**sizes, rows=total.n, training_rows=training_rows)


def _log_note(name: str, errors: Sequence[float], low: float) -> str:
    if len(errors) == 1:
        return f"The log of {name} was not tried, since it has values as low as {number(low)}."
    if _chosen_design(errors):
        return (
            f"The model is fitted to the log of {name}, which cut the held-out RMSE by "
            f"{1 - errors[1] / errors[0]:.0%}. Predictions and their errors are in its own units."
        )
    return f"The log of {name} was tried and not taken: it did not clearly lower the held-out RMSE."
