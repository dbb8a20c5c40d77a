"""What a reader of a score should be told."""

import math
from collections.abc import Iterator

from ordinate.fitted.likelihoods.family import Family
from ordinate.formula.nodes import written
from ordinate.notes import Note
from ordinate.prediction.score_sums import ErrorSums
from ordinate.prediction.scoring import ScoreTally, Subject
from ordinate.prediction.verdict import Verdict
from ordinate.text import as_typed, counted, listed, number


def notes_on(tally: ScoreTally) -> Iterator[str]:
    yield from _unscored(tally)
    if tally.fitted is None:
        return
    errors = tally.fitted.errors
    if q := tally.subject.likelihood.quantile:  # a quantile does not aim at the mean
        below = errors.metrics_of(tally.subject.likelihood)["share_below"]
        if abs(below - q) > max(0.25 * min(q, 1 - q), 4 * math.sqrt(q * (1 - q) / errors.effective_n)):
            yield f"{below:.1%} of the rows lie below their prediction, where the aim is {100 * q:g}%."
    else:
        own = (tally.original or tally.fitted).errors
        yield from _on_the_gain(own, tally.subject.transformed if tally.original else None)
        yield from _on_the_bias(errors)
        yield from _on_the_total((tally.original or tally.fitted).totals, tally.subject)
    if tally.n_outside > errors.n / 2:
        yield (
            f"Most of the scored rows ({tally.n_outside:,} of {errors.n:,.0f}) lie outside the training "
            "range, so this measures how the model extrapolates."
        )


def _unscored(tally: ScoreTally) -> Iterator[str]:
    if tally.no_response:
        yield f"The response is missing in {counted(tally.no_response, 'row')}, which cannot be scored."
    if tally.no_weight:
        yield f"The sampling weight is missing in {counted(tally.no_weight, 'row')}, which cannot be scored."
    if tally.notes and tally.unpredicted:
        count, rows = counted(tally.n_unpredicted, "row"), tally.unpredicted.frame["row"].head(5)
        which = listed(map(str, rows)) + (" and others" if tally.notes.unpredicted > 5 else "")
        reasons = tally.notes.reasons(blocking=True)
        yield f"{count} could not be predicted, and so not scored (data row {which}): {reasons}."
    if tally.n_separated:
        priors = as_typed("--ridge auto or --auto", "penalty=Ridge() or auto=True")
        yield (
            "Some training rows were separated, and rows like them get no prediction. The fit would be "
            "certain of those, so these scores may lack both its best hits and its worst misses. To score "
            f"every row, give the terms a prior with {priors}, and write an absorbed category as (1 | g)."
        )
    if tally.fitted and tally.fitted.ratings is not None and tally.fitted.ratings[1] == math.inf:
        yield (
            "The log loss is infinite, since some rows have a value that the model takes to be impossible, "
            "such as a zero where training had none, or a fraction where it had only counts."
        )
    if (sums := tally.fitted) and 0 < sums.n_rated < sums.errors.n:
        rows_left = counted(round(sums.errors.n - sums.n_rated), "row")
        yield f"The log loss, CRPS and coverage leave out {rows_left} with a prediction but no interval."


def _on_the_gain(errors: ErrorSums, units: str | None) -> Iterator[str]:
    """In the response's own units, as a report's headline is."""
    metrics = errors.metrics()
    rmse, plain = metrics["rmse"], metrics["baseline_rmse"]
    if Verdict(rmse, plain).is_no_better:
        yield Note(
            "no gain",
            "The model does no better than always predicting the training mean: "
            f"RMSE {number(rmse)} against {number(plain)}{f', in the units of {units}' if units else ''}.",
        )


def _on_the_bias(errors: ErrorSums) -> Iterator[str]:
    n, metrics = errors.effective_n, errors.metrics()
    rmse, bias = metrics["rmse"], metrics["bias"]
    # Large beside the errors, and beyond three of its own standard errors.
    if abs(bias) > 0.25 * rmse and bias**2 * (n - 1) > 9 * (rmse**2 - bias**2) and n > 2:
        side = "high" if bias > 0 else "low"
        yield f"The predictions are biased: on average they are {number(abs(bias))} too {side}."


def _on_the_total(errors: ErrorSums, subject: Subject) -> Iterator[str]:
    ratio = errors.total_ratio
    if not errors.misses_total:
        return
    gamma, poisson = (as_typed(f"--family {name}", f"family={name!r}") for name in ("gamma", "poisson"))
    families = f"with {gamma}, or with {poisson} if it has zeros"
    advice = "If new rows are like these, fit the model on rows that are like them too."
    if subject.transformed and ratio < 1:
        advice = (
            "Undoing the formula's transform gives a median, as in prediction_original, and medians do "
            f"not add up. For means, fit {written(subject.transformed)} itself {families}."
        )
    elif isinstance(subject.likelihood, Family):
        if not subject.likelihood.is_canonical:
            advice += (
                f" If it misses the total of its own training rows too, use {poisson}, which meets that."
            )
    elif not subject.likelihood.has_gaussian_noise and not subject.transformed:
        advice = f"Its loss weighs far rows down, so it misses the mean. For means, fit instead {families}."
    yield f"The predictions add up to {ratio:.0%} of the actual total, a gap beyond chance. {advice}"
