"""How far a model typically misses, beside how far guessing the mean does."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

from ordinate.design.sample import Sample
from ordinate.fitted.links import LogLink
from ordinate.forks import fork_safe
from ordinate.formula.nodes import columns_in
from ordinate.model.model import Model
from ordinate.model.models import Models
from ordinate.model.passes.inputs import table_for
from ordinate.model.score import Score, score_of
from ordinate.prediction.predictor import Predictor
from ordinate.prediction.scoring import ScoreTally, score_batch
from ordinate.scan.backends import scanned
from ordinate.tables.batch import Batch
from ordinate.text import counted, number
from ordinate.training.results import members

TRAINING_ROWS = "that the model was fitted on, so it may miss new rows by more"


@dataclass(frozen=True)
class TypicalError:
    response: str  # in whose units
    model: str
    guess: str  # empty if unknown
    ratio: float  # of the model's error to the guess's; NaN if unknown
    basis: str

    @property
    def comparison(self) -> str:
        if math.isnan(self.ratio):
            return ""
        if self.ratio > 0.995:
            return "The model does no better than always guessing the average."
        if self.ratio < 0.005:
            return "The model's error is under 1% of that of guessing."
        return f"The model's error is {1 - self.ratio:.0%} smaller than that of guessing."

    def for_aim_of(self, model: Model) -> Self:
        """A high or low quantile misses on one side by design, so the average is no rival to it."""
        q = model._fit.likelihood.quantile
        if q is None or q == 0.5:
            return self
        aim = f"The model aims to have {100 * q:g}% of the rows below their prediction, not to be near them."
        return replace(self, guess="", ratio=math.nan, basis=f"{aim} {self.basis}")


def _score_usable_rows(predictor: Predictor, sample: Sample, batch: Batch) -> ScoreTally:
    usable = sample.rows(predictor.design, batch).batch
    assert isinstance(usable, Batch)
    return score_batch(predictor, Sample(), usable)


@fork_safe
def training_score(fitted: Model | Models, data: Any, threads: int | None, scheduler: Any) -> Score:
    """One pass. Groups are scored together, each row by its own group's model."""
    predictor, record = fitted._predictor(), members(fitted)[0]._record
    sample = record.sample
    if isinstance(fitted, Models):
        sample = replace(record, group=None).sample.requiring([str(fitted.by)])
    table = table_for(predictor.design, data, outcomes=True, labels=sample.columns)
    job = partial(_score_usable_rows, predictor, sample)
    return score_of(scanned(table, lambda scanner: scanner.total(job), threads, scheduler))


def _of_mae(response: str, mae: float, baseline: float, basis: str) -> TypicalError:
    ratio = mae / baseline if baseline else math.nan
    return TypicalError(response, number(mae, 3), number(baseline, 3), ratio, basis)


def measured(model: Model, score: Score, rows: str) -> TypicalError:
    """The mean absolute error, in the response column's own units if it can be. `rows` says which."""
    design, own = model._fit.design, score.original or score
    response = design.formula.responses[0]
    basis = f"This is the average miss over {counted(own.n, 'row')} {rows}."
    if design.weights and not design.frequency:
        basis += " Each row counts once here, whatever its weight."
    units = columns_in(response.node)[0] if score.original or design.target else response.label
    return _of_mae(units, own.mae, own.baseline_mae, basis)


def held_out(model: Model) -> TypicalError | None:
    """What the fit of a target measured."""
    found, group = model._record.held_out, model._record.group
    if found is None:
        return None
    basis = f"This is the average miss over {found.basis(group and group[0])}. "
    basis += f"The root mean square miss (RMSE) is {number(found.rmse)}."
    return _of_mae(str(model._fit.design.target), found.mae, found.baseline_mae, basis)


def remembered(model: Model) -> TypicalError:
    """The root mean squared error, which is all that a model knows without its rows."""
    fit = model._fit
    design, link = fit.design, fit.link
    error = fit.solution.residual_norm / math.sqrt(fit.training.remembered * fit.training.typical_weight)
    # The total is about the response's mean only if there is an intercept, and no offset.
    comparable = (design.formula.intercept or fit.levels) and not design.formula.offsets
    guess = (fit.levels or fit.solution).total_norm / math.sqrt(
        fit.training.remembered * fit.training.typical_weight
    )
    basis = f"This is the root mean square miss over the {counted(fit.n, 'row')} {TRAINING_ROWS}."
    if design.weights and not design.frequency:
        basis += " It is for a row of typical weight."
    if isinstance(link, LogLink):
        basis += " Given the data, the report states it in the response's own units."
    ratio = error / guess if comparable and guess else math.nan
    return TypicalError(link.response, link.size(error), link.size(guess) if comparable else "", ratio, basis)
