"""How far a model typically misses, beside how far guessing the mean does."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

from ordinate.design.rows.sample import Sample
from ordinate.fitted.links import Link, LogitLink, LogLink, points
from ordinate.forks import fork_safe
from ordinate.formula.nodes import columns_in
from ordinate.formula.terms import term_columns
from ordinate.model.model import Model
from ordinate.model.models import Models
from ordinate.model.passes.inputs import table_for
from ordinate.model.record import HeldOut
from ordinate.model.score import Score, score_of
from ordinate.prediction.predictor import Predictor
from ordinate.prediction.scoring import ScoreTally, score_batch
from ordinate.prediction.verdict import Verdict
from ordinate.scan.backends import scanned
from ordinate.tables.batch import Batch
from ordinate.text import counted, listed
from ordinate.training.results import members

TRAINING_ROWS = "that the model was fitted on, so it may miss new rows by more"
_NEEDS_ROWS = "The typical error was not measured, because the report was made without the training data."


@dataclass(frozen=True)
class TypicalError:
    name: str
    model: str  # empty if unknown
    guess: str
    comparison: str
    basis: str

    def for_aim_of(self, model: Model) -> Self:
        """A high or low quantile misses on one side by design, so the average is no rival to it."""
        q = model._fit.likelihood.quantile
        if q is None or q == 0.5:
            return self
        aim = f"The model aims to have {100 * q:g}% of the rows below their prediction, not to be near them."
        return replace(self, guess="", comparison="", basis=f"{aim} {self.basis}")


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


def _typical(model: Model, response: str, found: Score | HeldOut, rows: str) -> TypicalError:
    link = model._fit.link
    written = points if isinstance(link, LogitLink) else Link(response).size
    name = f"Typical error in {response}"
    if isinstance(link, LogitLink):  # the true chances are unknown, so their error is too
        name = f"Typical gap between the chance of {link.event} and what happened"
    basis = f"This is the root mean square miss (RMSE) over {rows}. The average miss is {written(found.mae)}."
    if isinstance(link, LogitLink):
        basis += " A yes counts as 100% and a no as 0%, so even the true chances would leave a gap."
    verdict = Verdict(found.rmse, found.baseline_rmse).sentence
    if found.rmse < found.baseline_rmse and (ignored := term_columns(model._fit.design.formula.offsets)):
        verdict += f" The guess ignores {listed(ignored)}, so much of the gain may come from that alone."
    return TypicalError(name, written(found.rmse), written(found.baseline_rmse), verdict, basis)


def measured(model: Model, score: Score, rows: str) -> TypicalError:
    """In the response column's own units if it can be. `rows` says which."""
    design, own = model._fit.design, score.original or score
    response = design.formula.responses[0]
    units = columns_in(response.node)[0] if score.original or design.target else response.label
    error = _typical(model, units, own, f"{counted(own.n, 'row')} {rows}")
    if design.weighting.are_precisions:
        error = replace(error, basis=f"{error.basis} Each row counts once here, whatever its weight.")
    if isinstance(model._fit.link, LogitLink) and not math.isnan(score.auc):
        told = f"Of a yes and a no, it gives the yes the higher chance {score.auc:.0%} of the time (AUC)."
        error = replace(error, basis=f"{error.basis} {told}")
    return error


def held_out(model: Model) -> TypicalError | None:
    """What the fit of a target measured."""
    found, group = model._record.held_out, model._record.group
    if found is None:
        return None
    return _typical(model, str(model._fit.design.target), found, found.basis(group and group[0]))


def remembered(model: Model) -> TypicalError:
    """What a model knows without its rows."""
    fit = model._fit
    design, link = fit.design, fit.link
    if fit.likelihood.link_name or design.noise:  # its sums of squares are of working rows
        return TypicalError("", "", "", "", _NEEDS_ROWS)
    root = math.sqrt(fit.training.remembered * fit.training.typical_weight)
    error = fit.solution.residual_norm / root
    # The total is about the response's mean only if there is an intercept, and no offset.
    comparable = (design.formula.intercept or fit.levels) and not design.formula.offsets
    guess = (fit.levels or fit.solution).total_norm / root
    basis = f"This is the root mean square miss over the {counted(fit.n, 'row')} {TRAINING_ROWS}."
    if fit.has_precisions:
        basis += " It is for a row of typical weight."
    if isinstance(link, LogLink):
        basis += " Given the data, the report states it in the response's own units."
    name = f"Typical error in {link.response}"
    if not comparable:
        return TypicalError(name, link.size(error), "", "", basis)
    verdict = Verdict(error, guess).sentence
    return TypicalError(name, link.size(error), link.size(guess), verdict, basis)
