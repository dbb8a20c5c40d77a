"""A model's errors on some rows, beside those of predicting the training mean."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

import polars as pl

from ordinate.fitted.likelihoods.base import Likelihood
from ordinate.model.frames import strict_object, whole
from ordinate.model.text.blocks import Block, Bullets, Medium, TextTable, frame_table
from ordinate.model.text.shown import Shown
from ordinate.prediction.scoring import Misses, Tally
from ordinate.text import counted, listed, number


def _no_rows() -> pl.DataFrame:
    return pl.DataFrame(
        schema={"row": pl.Int64, "actual": pl.Float64, "prediction": pl.Float64, "error": pl.Float64}
    )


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

    def to_dict(self) -> dict[str, Any]:
        """The score as strict JSON data."""
        values = {
            each.name: getattr(self, each.name) for each in fields(self) if not each.name.startswith("_")
        }
        original = self.original and {
            k: v for k, v in self.original.to_dict().items() if k not in ("original", "worst", "notes")
        }
        return strict_object(values | {"original": original, "worst": self.worst.to_dicts()})

    def _blocks(self, medium: Medium) -> list[Block]:
        return [*score_tables({"Model": self}), worst_table(self, medium), Bullets("Notes", self.notes)]


def _of_misses(misses: Misses | None, likelihood: Likelihood) -> dict[str, Any]:
    if misses is None:
        return {}
    return {"n": whole(misses.n), **misses.metrics_of(likelihood)}


def _cautions(tally: Tally) -> tuple[str, ...]:
    if tally.misses is None:
        return ()
    n, metrics, notes = tally.misses.n, tally.misses.metrics_of(tally.likelihood), []
    rmse, plain, bias = metrics["rmse"], metrics["baseline_rmse"], metrics["bias"]
    if q := tally.likelihood.quantile:  # a quantile does not aim at the mean
        below = metrics["share_below"]
        if abs(below - q) > max(0.25 * min(q, 1 - q), 4 * math.sqrt(q * (1 - q) / n)):
            notes.append(
                f"{below:.1%} of the rows lie below their prediction, where the aim is {100 * q:g}%."
            )
    elif rmse >= plain * (1 - 1e-9) and rmse > 0:
        notes.append(
            "The model does no better than always predicting the training mean: "
            f"RMSE {number(rmse)} against {number(plain)}."
        )
    # Large beside the errors, and beyond three of its own standard errors.
    if not q and abs(bias) > 0.25 * rmse and bias**2 * (n - 1) > 9 * (rmse**2 - bias**2) and n > 2:
        notes.append(
            f"The predictions are biased: on average they are {number(abs(bias))} too "
            f"{'high' if bias > 0 else 'low'}."
        )
    if tally.n_outside > n / 2:
        notes.append(
            f"Most of the scored rows ({tally.n_outside:,} of {n:,.0f}) lie outside the training range, "
            "so this measures how the model extrapolates."
        )
    return tuple(notes)


def score_of(tally: Tally | None, notes: tuple[str, ...] = ()) -> Score:
    tally = tally or Tally()
    unpredicted = tally.n_unpredicted
    if tally.no_response:
        notes += (f"The response is missing in {counted(tally.no_response, 'row')}, which cannot be scored.",)
    if tally.remarks and tally.unpredicted:
        rows = listed(map(str, tally.unpredicted.frame["row"].head(5))) + (
            " and others" if tally.remarks.unpredicted > 5 else ""
        )
        notes += (
            f"{counted(unpredicted, 'row')} could not be predicted, and so not scored (data row {rows}): "
            f"{tally.remarks.reasons(blocking=True)}.",
        )
    notes += _cautions(tally)
    extras: dict[str, Any] = {}
    if tally.misses and tally.worst and tally.sample:
        shares = (tally.worst.frame["error"] / tally.misses.unit) ** 2 / (tally.misses.sums[1] or math.nan)
        extras = {
            "worst": tally.worst.frame.with_columns(share_of_squared_error=shares),
            "_sample": tally.sample.frame,
        }
    original = (
        Score(n_unpredicted=unpredicted, **_of_misses(tally.original, tally.likelihood))
        if tally.original
        else None
    )
    return Score(
        n_unpredicted=unpredicted,
        original=original,
        notes=notes,
        **_of_misses(tally.misses, tally.likelihood),
        **extras,
    )


def _cells(scores: Mapping[str, Score]) -> tuple[list[str], list[list[str]]]:
    """A row for each part, then the baseline on the last part."""
    if any(not math.isnan(score.pinball_loss) for score in scores.values()):
        return _quantile_cells(scores)
    rows = [
        [
            name,
            f"{s.n:,.0f}",
            number(s.rmse),
            number(s.rmse_std_error, 2),
            number(s.mae),
            number(0.0 if abs(s.bias) < 5e-5 * s.rmse else s.bias, 2),  # below the RMSE's last digit
            number(s.r_squared),
        ]
        for name, s in scores.items()
    ]
    last = list(scores.values())[-1]
    rows.append(
        [
            "Training mean",
            f"{last.n:,.0f}",
            number(last.baseline_rmse),
            "",
            number(last.baseline_mae),
            "",
            number(last.baseline_r_squared, 2),
        ]
    )
    return ["", "Rows", "RMSE", "± std. error", "MAE", "Bias", "R²"], rows


def _quantile_cells(scores: Mapping[str, Score]) -> tuple[list[str], list[list[str]]]:
    rows = [
        [
            name,
            f"{s.n:,.0f}",
            number(s.pinball_loss),
            f"{s.share_below:.1%}" if s.n else "",
            number(s.mae),
            number(s.rmse),
        ]
        for name, s in scores.items()
    ]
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
    rows = [
        [str(row), *map(number, values), f"{share:.1%}"]
        for row, *values, share in worst.iter_rows()
        if share > 0
    ]
    return TextTable("", ["Worst rows", "Actual", "Predicted", "Error", "Share of squared error"], rows)
