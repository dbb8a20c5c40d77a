"""A model's errors on some rows, beside those of predicting the training mean."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from ordinate.model.frames import strict_object, whole
from ordinate.model.score_notes import notes_on
from ordinate.model.text.blocks import (
    Block,
    Bullets,
    Footnote,
    Heading,
    Medium,
    TextTable,
    column_title,
    frame_table,
)
from ordinate.model.text.shown import Shown
from ordinate.prediction.score_sums import Sums
from ordinate.prediction.scoring import ScoreTally, Subject
from ordinate.text import as_typed, number

_MOST_GROUPS = 60
_COUNTS = ("n", "n_unpredicted")
# The figures that a model may lack, with their titles and how they are printed.
_FURTHER: dict[str, tuple[str, Callable[[float], str]]] = {
    "total_ratio": ("Total ratio", "{:.3f}".format),
    "deviance": ("Deviance", number),
    "log_loss": ("Log loss", number),
    "crps": ("CRPS", number),
    "coverage": ("Coverage", "{:.1%}".format),
    "brier": ("Brier", number),
    "auc": ("AUC", "{:.4f}".format),
}


def _no_rows() -> pl.DataFrame:
    return pl.DataFrame(schema={"row": int, "actual": float, "prediction": float, "error": float})


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Score(Shown):
    """Errors on the scale of the formula's left side. `original` has them in the column's own units.

    For a model of a `target`, all errors are in the target's own units, and `original` is None.

    `n` counts the rows scored, and `n_unpredicted` those that the model could not predict.
    `bias` is the mean of prediction less actual, so it is positive if the model predicts too high.
    A quantile's model also has `pinball_loss`, and `share_below`: the share of rows below their prediction.
    `total_ratio` is the sum of the predictions over that of the actual values, always in the column's units.
    `log_loss`, `crps` and `coverage` judge the predictive distribution, and its intervals at `level`.
    A family's model has its mean `deviance`, and that of the training mean in `baseline_deviance`.
    A response of yes or no also has `brier` and `auc`. What a model cannot give is NaN.
    After `score(data, by=...)`, `groups` is a table with a row of figures for each group.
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
    total_ratio: float = math.nan
    deviance: float = math.nan
    baseline_deviance: float = math.nan
    log_loss: float = math.nan
    crps: float = math.nan
    coverage: float = math.nan
    level: float = 0.95
    brier: float = math.nan
    auc: float = math.nan
    pinball_loss: float = math.nan
    share_below: float = math.nan
    original: Score | None = None
    groups: pl.DataFrame | None = None
    worst: pl.DataFrame = field(default_factory=_no_rows)
    notes: tuple[str, ...] = ()
    _sample: pl.DataFrame = field(default_factory=_no_rows)  # for pictures
    _metric: str = "rmse"  # the field by which its likelihood ranks fits
    _shows_total: bool = False  # whether `total_ratio` is worth printing on this scale

    def to_dict(self) -> dict[str, Any]:
        """The score as strict JSON data."""
        values = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        original = self.original.to_dict() if self.original else None
        if original:
            del original["original"], original["groups"], original["worst"], original["notes"]
        groups = None if self.groups is None else self.groups.to_dicts()
        return strict_object(
            values | {"original": original, "groups": groups, "worst": self.worst.to_dicts()}
        )

    def _blocks(self, medium: Medium) -> list[Block]:
        tables = [*score_tables({"Model": self}), *_group_tables(self)]
        return [*tables, worst_table(self, medium), Bullets("Notes", self.notes)]

    def _has(self, name: str) -> bool:
        """Whether one of the further figures is to be printed. For yes or no, the CRPS is the Brier score."""
        if name in ("crps", "coverage") and not math.isnan(self.brier):
            return False
        return not math.isnan(getattr(self, name)) and (name != "total_ratio" or self._shows_total)


class Scores(Shown, Mapping[str, Score]):
    """The `Score` of each of several responses or quantiles, whose errors cannot be pooled."""

    def __init__(self, scores: Mapping[str, Score], key: str) -> None:
        self._scores, self._key = scores, key

    def __getitem__(self, response: str) -> Score:
        return self._scores[str(response)]

    def __iter__(self) -> Iterator[str]:
        return iter(self._scores)

    def __len__(self) -> int:
        return len(self._scores)

    def to_dict(self) -> dict[str, Any]:
        """Strict JSON data: `scores`, each led by its `response` or `quantile`."""
        return {"scores": [{self._key: label, **score.to_dict()} for label, score in self.items()]}

    def _blocks(self, medium: Medium) -> list[Block]:
        lead = "Quantile " if self._key == "quantile" else ""
        named = {lead + label: score for label, score in self.items()}
        if lead and all(score.groups is None for score in self.values()):
            notes = dict.fromkeys(note for score in self.values() for note in score.notes)
            return [*score_tables(named), Bullets("Notes", list(notes))]
        return [block for label, s in named.items() for block in (Heading([label], ""), *s._blocks(medium))]


def _figures(tally: ScoreTally, sums: Sums | None, subject: Subject) -> dict[str, Any]:
    found: dict[str, Any] = {"n_unpredicted": tally.n_unpredicted, "level": subject.level}
    if sums:
        own = tally.original or sums  # a total of logarithms would mean nothing
        found |= {"n": whole(sums.errors.n), "total_ratio": own.totals.total_ratio}
        found |= {
            "_metric": subject.likelihood.metric,
            "_shows_total": own is sums and own.errors.is_of_amounts and not subject.likelihood.quantile,
        }
        found |= sums.metrics(subject.likelihood)
    return found


def score_of(tally: ScoreTally | None, notes: tuple[str, ...] = ()) -> Score:
    tally = tally or ScoreTally()
    found = _figures(tally, tally.fitted, tally.subject)
    if tally.errors and tally.worst and tally.sample:
        worst = tally.worst.frame
        shares = worst["weight"] * tally.errors.shares_of_squares(worst["error"])
        found["worst"] = worst.drop("weight").with_columns(share_of_squared_error=shares)
        found["_sample"] = tally.sample.frame
    if tally.original:
        coverage = {"coverage": found.get("coverage", math.nan)}  # which no rising transform changes
        found["original"] = Score(**_figures(tally, tally.original, tally.subject) | coverage)
    return Score(notes=(*notes, *notes_on(tally)), **found)


def table_of(
    labels: Mapping[str, Sequence[str | None]], scores: Sequence[Score], whole: Score
) -> pl.DataFrame:
    """A row for each of the parts of a score, with the figures that the whole has."""
    optional = [*_FURTHER, "pinball_loss", "share_below"]
    names = ["rmse", "mae", "r_squared", "bias", *(n for n in optional if not math.isnan(getattr(whole, n)))]
    counts = {name: pl.Series([getattr(s, name) for s in scores], dtype=pl.Int64) for name in _COUNTS}
    figures = {name: pl.Series([getattr(s, name) for s in scores], dtype=pl.Float64) for name in names}
    columns = counts | figures
    leading = {
        f"{n} (level)" if n in columns else n: pl.Series(v, dtype=pl.String) for n, v in labels.items()
    }
    return pl.DataFrame(leading | columns).fill_nan(None)


def part_scores(tallies: Sequence[ScoreTally], subject: Subject) -> list[Score]:
    """With only their figures."""
    return [Score(**_figures(tally, tally.fitted, subject)) for tally in tallies]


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


def _further_cells(scores: Mapping[str, Score]) -> tuple[list[str], list[list[str]]]:
    """No rows if there are no further figures."""
    names = [name for name in _FURTHER if any(score._has(name) for score in scores.values())]
    rows = [[part, *(_shown(name, getattr(s, name)) for name in names)] for part, s in scores.items()]
    level = f"Within {100 * next(iter(scores.values())).level:g}% interval"
    return ["", *(level if n == "coverage" else _FURTHER[n][0] for n in names)], rows if names else []


def _shown(name: str, value: float | None) -> str:
    form = _FURTHER[name][1] if name in _FURTHER else number
    return form(value) if value is not None and abs(value) < 1e6 else number(value)


def score_tables(scores: Mapping[str, Score]) -> list[TextTable]:
    """Those on the scale of the formula's left side, and then those in the column's own units."""
    tables = [TextTable("Errors", *_cells(scores)), TextTable("Further scores", *_further_cells(scores))]
    if originals := {name: score.original for name, score in scores.items() if score.original}:
        corner = "In original units"
        tables.append(TextTable("Errors in original units", *_cells(originals), corner=corner))
        tables.append(
            TextTable("Further scores in original units", *_further_cells(originals), corner=corner)
        )
    return [table for table in tables if table.rows]


def _group_tables(score: Score) -> list[Block]:
    """The figures that 80 columns have room for."""
    if score.groups is None:
        return []
    groups, keys = score.groups, score.groups.columns[: score.groups.columns.index("n")]
    has_total = (score.original or score)._has("total_ratio")
    further = [n for n in _FURTHER if (has_total if n == "total_ratio" else score._has(n))]
    if score._has("brier") or score._has("deviance"):
        names = further
    else:
        names = ["pinball_loss", "share_below"] if score._has("pinball_loss") else ["rmse", "bias"]
        names += further
    header = [*keys, "Rows", *(_FURTHER[n][0] if n in _FURTHER else column_title(n) for n in names)]
    rows = [
        [*(row[key] or "(missing)" for key in keys), f"{row['n']:,}", *(_shown(n, row[n]) for n in names)]
        for row in groups.head(_MOST_GROUPS).iter_rows(named=True)
    ]
    remarks = ["The total ratio is in original units."] if score.original and has_total else []
    if len(groups) > len(rows):
        remarks += [
            f"These are the first of {len(groups):,} groups. {as_typed('--json', 'groups')} has them all."
        ]
    return [TextTable("By group", header, rows, name_columns=len(keys)), *map(Footnote, remarks)]


def worst_table(score: Score, medium: Medium) -> TextTable:
    worst = score.worst.head(5)
    if medium != "terminal":
        return frame_table("Worst rows", worst)
    missed = (row for row in worst.iter_rows() if row[-1] > 0)
    rows = [[str(row), *map(number, values), f"{share:.1%}"] for row, *values, share in missed]
    return TextTable("", ["Worst rows", "Actual", "Predicted", "Error", "Share of squared error"], rows)
