"""Scores a batch of rows whose response is known. The results add over batches and folds."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace

import numpy as np
import polars as pl

from ordinate.design.design import Design
from ordinate.design.expressions import Evaluator
from ordinate.design.questions.inverse import steps_back
from ordinate.design.rows.sample import Sample, check_weights
from ordinate.design.unusable import not_finite
from ordinate.fitted.distributions.base import Distribution
from ordinate.fitted.distributions.exponentiated import Exponentiated
from ordinate.fitted.likelihoods.base import Likelihood
from ordinate.fitted.likelihoods.family import Family
from ordinate.fitted.likelihoods.gaussian import GaussianLikelihood
from ordinate.fitted.links import LogLink, link_of
from ordinate.formula.nodes import columns_in
from ordinate.formula.terms import Factor
from ordinate.kernels.pair import Floats, Ints
from ordinate.prediction.breakdown import Breakdown, Group
from ordinate.prediction.predictor import Predicted, Predictor
from ordinate.prediction.row_notes import NoteCounts, RowNotes
from ordinate.prediction.score_sums import ErrorSums, ScoredRows, Sums, ratings_of
from ordinate.scan.lottery import Stream, Top, row_uniforms
from ordinate.scan.plans import add
from ordinate.tables.batch import Batch

_WORST_ROWS, _SAMPLE_ROWS = 10, 3_000

LeftOut = Callable[[Batch, Predicted], Predicted]
"""Turns predictions of training rows into those of fits that each lack the row."""


@dataclass(frozen=True)
class Subject:
    """What the words of a score need to know of the fits that were scored."""

    likelihood: Likelihood = field(default_factory=GaussianLikelihood)
    level: float = 0.95  # of the intervals
    transformed: str | None = None  # the response's column, if the fits are of a function of it


@dataclass(frozen=True, eq=False)
class ScoreTally:
    """The scoring of some rows. Parts and folds add."""

    fitted: Sums | None = None  # on the scale of the formula's left side, or in a target's own units
    original: Sums | None = None  # in the response's own units, where the formula transforms it
    n_unpredicted: int = 0  # with frequency weights, each repeat counts
    notes: NoteCounts | None = None
    worst: Top | None = None
    sample: Top | None = None  # random rows, for pictures
    unpredicted: Top | None = None
    groups: dict[Group, ScoreTally] | None = None  # each with only the first three fields
    n_outside: int = 0  # of the rows scored, those beyond the training range
    n_separated: int = 0  # the rows without a prediction, where a fit left separated rows out
    no_response: int = 0
    no_weight: int = 0  # the rows whose sampling weight is missing
    filtered: int = 0
    subject: Subject = field(default_factory=Subject)

    @property
    def errors(self) -> ErrorSums | None:
        return self.fitted.errors if self.fitted else None

    def __add__(self, other: ScoreTally) -> ScoreTally:
        names = [each.name for each in fields(self)[:-1]]
        return replace(self, **{name: add(getattr(self, name), getattr(other, name)) for name in names})


@np.errstate(all="ignore")
def score_batch(
    predictor: Predictor,
    sample: Sample,
    batch: Batch,
    left_out: LeftOut | None = None,
    by: Breakdown | None = None,
) -> ScoreTally:
    """The distributions are scored too if the predictor gives them, as after `with_distributions`."""
    batch, dropped = sample.chosen(batch)
    design, response = predictor.design, predictor.design.formula.responses[0]
    columns = columns_in(response.node)
    weights = sample.weights(design, batch)
    gaps = np.logical_or.reduce([batch.missing(column) for column in columns])
    subject = Subject(predictor.likelihood, predictor.level, columns[0] if steps_back(design) else None)
    no_response = int(
        np.nansum(weights[gaps]) if design.weighting.are_repeats and weights is not None else gaps.sum()
    )
    unscored = ScoreTally(no_response=no_response, filtered=dropped.filtered, subject=subject)
    kept = ~gaps if weights is None else ~gaps & (weights != 0)
    if (sampling := design.weighting.sampling(weights)) is not None:  # no other weight could stand in
        unscored = replace(unscored, no_weight=int(np.isnan(sampling[kept]).sum()))
        kept &= ~np.isnan(sampling)
        check_weights(design, batch.take(kept), sampling[kept])
    if not kept.any():
        return unscored
    batch, weights = batch.take(kept), np.ones(batch.count)[kept] if weights is None else weights[kept]
    predicted = predictor(batch)
    if left_out:
        predicted = left_out(batch, predicted)
    weights = np.where(weights > 0, weights, 1.0)
    scales = _scales(predictor, Evaluator(design, batch), predicted, weights, is_left_out=bool(left_out))
    return unscored + _tally(predictor, batch, scales, predicted.notes, by)


def _scales(
    predictor: Predictor, evaluator: Evaluator, predicted: Predicted, weights: Floats, is_left_out: bool
) -> list[ScoredRows]:
    """The rows on the scale of the formula's left side, and in their own units; of a target, only those."""
    design, (n, means) = predictor.design, predictor.training_means
    response, likelihood = design.formula.responses[0], predictor.likelihood
    copies, represented = (
        np.ones(len(weights)) if own is None else own
        for own in (design.weighting.repeats(weights), design.weighting.represented(weights))
    )

    def scale(factor: Factor, guesses: Floats, mean: float, distribution: Distribution | None) -> ScoredRows:
        actual = evaluator.numbers(factor.node)
        if not np.isfinite(actual).all():
            raise not_finite(factor, evaluator.batch, int(np.isfinite(actual).argmin()))
        # Without its own row, a mean moves away from that row by the gap over n − 1.
        own = represented / copies / design.weighting.mean
        baseline = mean + is_left_out * own / np.maximum(n - own, 1) * (mean - actual)
        ratings = ratings_of(distribution, actual, predictor.level) if distribution else None
        family = likelihood if isinstance(likelihood, Family) and factor is response else None
        has_precisions = design.weighting.are_precisions
        return ScoredRows(
            actual, guesses, baseline, copies, represented, weights, ratings, family, has_precisions
        )

    columns, distribution, found = predicted.columns, predicted.distribution, []
    if distribution and not distribution.pieces:
        distribution = None
    if not (design.target and "prediction_original" in columns):
        found.append(scale(response, columns["prediction"], means[0], distribution))
    if "prediction_original" in columns:
        column = Factor.column(columns_in(response.node)[0])
        found.append(scale(column, columns["prediction_original"], means[1], _undone(design, distribution)))
    return found


def _undone(design: Design, distribution: Distribution | None) -> Distribution | None:
    """That of the response's own column, where the formula took its plain logarithm."""
    link = link_of(design)
    return (
        Exponentiated(distribution, np.log(link.base)) if distribution and isinstance(link, LogLink) else None
    )


def _tally(
    predictor: Predictor, batch: Batch, scales: list[ScoredRows], notes: RowNotes, by: Breakdown | None
) -> ScoreTally:
    first, blocked = scales[0], notes.blocked
    ranks = _is_yes_or_no(predictor, first.actual)

    def sums(rows: Ints) -> ScoreTally:
        scored = rows[~blocked[rows]]
        is_all = len(scored) == batch.count and by is None
        found = [(each if is_all else each.take(scored)).sums(ranks) for each in scales if len(scored)]
        fitted, original, *_ = *found, None, None
        return ScoreTally(fitted, original, int(first.copies[rows] @ blocked[rows]))

    errors, sampling = first.actual - first.predicted, first.represented / first.copies
    frame = pl.DataFrame(
        {"row": batch.row_numbers, "actual": first.actual, "prediction": first.predicted, "error": errors}
    )
    weighted = frame.with_columns(weight=first.weights, copies=first.copies, represented=first.represented)
    draws, unpredicted = row_uniforms(batch.rows, Stream.PLOT_SAMPLE.seeded()), None
    if blocked.any():
        noted = frame.select("row").with_columns(notes.column())
        unpredicted = Top.of(noted, np.where(blocked, -batch.rows, np.nan), _WORST_ROWS)
    return replace(
        sums(np.arange(batch.count)),
        notes=notes.counts(),
        worst=Top.of(frame.with_columns(weight=sampling), np.abs(errors) * np.sqrt(sampling), _WORST_ROWS),
        sample=Top.of(weighted, np.where(blocked, np.nan, draws), _SAMPLE_ROWS),
        unpredicted=unpredicted,
        groups={group: sums(rows) for group, rows in by.groups(predictor.design, batch)} if by else None,
        n_separated=int(blocked.sum()) if blocked.any() and _has_separated(predictor) else 0,
        n_outside=int(first.copies @ (notes.outside & ~blocked)),
    )


def _has_separated(predictor: Predictor) -> bool:
    is_family = isinstance(predictor.likelihood, Family)  # other groups' fits may not be built yet
    return is_family and any(fit.likelihood.separated_rows for fit in predictor.fits.values())


def _is_yes_or_no(predictor: Predictor, actual: Floats) -> bool:
    """Whether every response is 0 or 1, as those of training may have been; or a binomial's share."""
    if predictor.likelihood.ends == (0, 1):
        return bool(((actual >= 0) & (actual <= 1)).all()) and not steps_back(predictor.design)
    is_bare = not steps_back(predictor.design) and 0 <= predictor.training_means[1][0] <= 1
    return is_bare and bool(((actual == 0) | (actual == 1)).all())
