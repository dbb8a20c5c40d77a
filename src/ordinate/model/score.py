"""A model's errors on some rows, beside those of predicting the training mean."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from ordinate.model.frames import strict_object, whole
from ordinate.model.text.blocks import Block, Bullets, Medium, TextTable, frame_table
from ordinate.model.text.shown import Shown
from ordinate.prediction.scoring import ErrorSums, ScoreTally
from ordinate.text import counted, listed, number


def _no_rows() -> pl.DataFrame:
    return pl.DataFrame(schema={"row": int, "actual": float, "prediction": float, "error": float})


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Score(Shown):
    """Errors on the scale of the formula's left side. `original` has them in the column's own units.

    For a model of a `target`, all errors are in the target's own units, and `original` is None.

    `n` counts the rows scored, and `n_unpredicted` those that the model could not predict.
    `bias` is the mean of prediction less actual, so it is positive if the model predicts too high.
    A quantile's model also has `pinball_loss`, and `share_below`: the share of rows below their prediction.
    `worst` lists the rows with the largest errors, numbered from 1.

    >>> import ordinate as od
    >>> model = od.fit({"y": [1.0, 2, 3], "x": [1.0, 2, 3]}, "y ~ x")
    >>> round(model.score({"y": [1.5, 2.5], "x": [1.0, 3]}).rmse, 9)
    0.5
    """

    n: float = 0
    n_unpredicted: int = 0
    rmse: float = math.nan
    mae: float = math.nan
    bias: float = math.nan
    r_squared: float = math.nan
    rmse_std_error: float = math.nan
    mae_std_error: float = math.nan
    weighted_rmse: float = math.nan
    baseline_rmse: float = math.nan
    baseline_mae: float = math.nan
    baseline_r_squared: float = math.nan
    pinball_loss: float = math.nan
    share_below: float = math.nan
    original: Score | None = None
    worst: pl.DataFrame = field(default_factory=_no_rows)
    notes: tuple[str, ...] = ()
    _sample: pl.DataFrame = field(default_factory=_no_rows)  # for pictures
    _metric: str = "rmse"  # the field by which its likelihood ranks fits

    def to_dict(self) -> dict[str, Any]:
        """The score as strict JSON data."""
        values = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        original = self.original.to_dict() if self.original else None
        if original:
            del original["original"], original["worst"], original["notes"]
        return strict_object(values | {"original": original, "worst": self.worst.to_dicts()})

    def _blocks(self, medium: Medium) -> list[Block]:
        return [*score_tables({"Model": self}), worst_table(self, medium), Bullets("Notes", self.notes)]


def _metrics(tally: ScoreTally, errors: ErrorSums | None) -> dict[str, Any]:
    found: dict[str, Any] = {"n_unpredicted": tally.n_unpredicted}
    if errors:
        found |= {"n": whole(errors.n), "_metric": tally.likelihood.metric}
        found |= errors.metrics_of(tally.likelihood)
    return found


def _cautions(tally: ScoreTally) -> tuple[str, ...]:
    if tally.errors is None:
        return ()
    n, metrics, notes = tally.errors.n, tally.errors.metrics_of(tally.likelihood), []
    rmse, plain, bias = metrics["rmse"], metrics["baseline_rmse"], metrics["bias"]
    if q := tally.likelihood.quantile:  # a quantile does not aim at the mean
        below = metrics["share_below"]
        if abs(below - q) > max(0.25 * min(q, 1 - q), 4 * math.sqrt(q * (1 - q) / n)):
            aim = f"{100 * q:g}%"
            notes.append(f"{below:.1%} of the rows lie below their prediction, where the aim is {aim}.")
    elif rmse >= plain * (1 - 1e-9) and rmse > 0:
        notes.append(
            "The model does no better than always predicting the training mean: "
            f"RMSE {number(rmse)} against {number(plain)}."
        )
    # Large beside the errors, and beyond three of its own standard errors.
    if not q and abs(bias) > 0.25 * rmse and bias**2 * (n - 1) > 9 * (rmse**2 - bias**2) and n > 2:
        side = "high" if bias > 0 else "low"
        notes.append(f"The predictions are biased: on average they are {number(abs(bias))} too {side}.")
    if tally.n_outside > n / 2:
        notes.append(
            f"Most of the scored rows ({tally.n_outside:,} of {n:,.0f}) lie outside the training range, "
            "so this measures how the model extrapolates."
        )
    return tuple(notes)


def score_of(tally: ScoreTally | None, notes: tuple[str, ...] = ()) -> Score:
    tally = tally or ScoreTally()
    if tally.no_response:
        notes += (f"The response is missing in {counted(tally.no_response, 'row')}, which cannot be scored.",)
    if tally.notes and tally.unpredicted:
        count, rows = counted(tally.n_unpredicted, "row"), tally.unpredicted.frame["row"].head(5)
        which = listed(map(str, rows)) + (" and others" if tally.notes.unpredicted > 5 else "")
        reasons = tally.notes.reasons(blocking=True)
        notes += (f"{count} could not be predicted, and so not scored (data row {which}): {reasons}.",)
    found = _metrics(tally, tally.errors)
    if tally.errors and tally.worst and tally.sample:
        shares = tally.errors.shares_of_squares(tally.worst.frame["error"])
        found["worst"] = tally.worst.frame.with_columns(share_of_squared_error=shares)
        found["_sample"] = tally.sample.frame
    original = Score(**_metrics(tally, tally.original)) if tally.original else None
    return Score(original=original, notes=notes + _cautions(tally), **found)


def _cells(scores: Mapping[str, Score]) -> tuple[list[str], list[list[str]]]:
    """A row for each part, then the baseline on the last part."""
    if any(score._metric == "pinball_loss" for score in scores.values()):
        return _quantile_cells(scores)
    rows = []
    for name, s in scores.items():
        bias = 0.0 if abs(s.bias) < 5e-5 * s.rmse else s.bias  # below the RMSE's last digit
        errors = [number(s.rmse), number(s.rmse_std_error, 2), number(s.mae), number(bias, 2)]
        rows.append([name, f"{s.n:,.0f}", *errors, number(s.r_squared)])
    last = list(scores.values())[-1]
    errors = [number(last.baseline_rmse), "", number(last.baseline_mae), ""]
    rows.append(["Training mean", f"{last.n:,.0f}", *errors, number(last.baseline_r_squared, 2)])
    return ["", "Rows", "RMSE", "± std. error", "MAE", "Bias", "R²"], rows


def _quantile_cells(scores: Mapping[str, Score]) -> tuple[list[str], list[list[str]]]:
    rows = []
    for name, s in scores.items():
        below = f"{s.share_below:.1%}" if s.n else ""
        rows.append([name, f"{s.n:,.0f}", number(s.pinball_loss), below, number(s.mae), number(s.rmse)])
    return ["", "Rows", "Pinball loss", "Share below", "MAE", "RMSE"], rows


def score_tables(scores: Mapping[str, Score]) -> list[TextTable]:
    tables = [TextTable("Errors", *_cells(scores))]
    if originals := {name: score.original for name, score in scores.items() if score.original}:
        tables.append(TextTable("Errors in original units", *_cells(originals), corner="In original units"))
    return tables


def worst_table(score: Score, medium: Medium) -> TextTable:
    worst = score.worst.head(5)
    if medium == "html":
        return frame_table("Worst rows", worst)
    missed = (row for row in worst.iter_rows() if row[-1] > 0)
    rows = [[str(row), *map(number, values), f"{share:.1%}"] for row, *values, share in missed]
    return TextTable("", ["Worst rows", "Actual", "Predicted", "Error", "Share of squared error"], rows)
