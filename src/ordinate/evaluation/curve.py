"""The learning curve: the error with fewer and fewer training rows."""

from functools import reduce

import polars as pl

from ordinate.errors import DataError, FormulaError
from ordinate.evaluation.candidates import Candidate, Scorer, scored
from ordinate.model.score import score_of
from ordinate.prediction.scoring import ScoreTally
from ordinate.scan.lottery import Stream
from ordinate.scan.partitions import Shuffled, rows_in
from ordinate.scan.plans import Plan, add, together
from ordinate.training.context import Context

_CURVE_STEPS = (1, 2, 4, 8, 12, 16)  # sixteenths of the training rows


def learning_curve(candidate: Candidate, folds: list[tuple[Context, Scorer]]) -> Plan[pl.DataFrame]:
    """Training and held-out RMSE, pooled over the folds, for nested random subsets of each fold's rows.

    A family has its mean deviance instead. A size is left out if it is too small to fit in any one fold.
    """
    seed, duplicates = Stream.LEARNING_CURVE.seeded(candidate.spec.seed), folds[0][0].sample.duplicates
    sixteenths = Shuffled(tuple(range(_CURVE_STEPS[-1])), seed, duplicates)

    def point(context: Context, held_out: Scorer, steps: int) -> Plan[tuple[ScoreTally | None, ...] | None]:
        sample = rows_in(context.sample, candidate.design, sixteenths, range(steps))
        part = context.as_trial(sample)
        try:
            model = yield from candidate.fitted(part)
        except (DataError, FormulaError):  # too few rows for this formula
            return None
        return tuple(
            (yield from together([scored(sample, model._predictor()), held_out(model._predictor())]))
        )

    points = yield from together(
        [point(context, scorer, steps) for steps in _CURVE_STEPS for context, scorer in folds]
    )
    rows, measure = [], "deviance" if candidate.spec.estimator.likelihood.metric == "deviance" else "rmse"
    for start in range(0, len(points), len(folds)):
        if None not in (own := points[start : start + len(folds)]):
            train, held_out = map(score_of, reduce(add, filter(None, own)))
            errors = getattr(train, measure), getattr(held_out, measure)
            rows.append((round(train.n / len(folds)), *errors, held_out.n_unpredicted))
    schema = {
        "training_rows": pl.Int64,
        f"train_{measure}": pl.Float64,
        f"validation_{measure}": pl.Float64,
        "unpredicted": pl.Int64,
    }
    return pl.DataFrame(rows, schema=schema, orient="row").fill_nan(None)
