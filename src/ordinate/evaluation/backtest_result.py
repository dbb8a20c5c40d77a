"""The result of an evaluation with a horizon."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from ordinate.evaluation.result import Evaluation
from ordinate.forecasting.histories import Histories
from ordinate.model.frames import strict_object
from ordinate.model.text.blocks import Block, Bullets, Heading, Medium, Paragraph, TextTable, frame_table
from ordinate.text import number

LAST_VALUE, LAST_SEASON = "Last value", "Last season"
_MOST_STEPS_SHOWN = 14
_TITLES = {
    "method": "Method",
    "mase": "MASE",
    "step": "Step",
    "n": "Values",
    "last_value_mae": "Last value's MAE",
    "last_season_mae": "Last season's MAE",
}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Backtest(Evaluation):
    """How well a way of fitting forecasts. Its `model` is fitted on all the rows.

    Attributes:
        scores: `method`, `rmse`, `mae`, `mase`, `bias` and `coverage`: each formula, then the simple guesses.
        steps: For each `step`, `n`, `rmse`, `mae` and `coverage`, and the MAE of the simple guesses.
        forecasts: Each value that was scored, with its `origin`, `step`, forecast and interval.
        level: That of the intervals.
    """

    scores: pl.DataFrame
    steps: pl.DataFrame
    forecasts: pl.DataFrame
    level: float
    _name: str  # the model's row of the scores
    _history: Histories

    @property
    def _formula(self) -> str:
        return str(getattr(self.model, "formula", f"{self._history.response}, from its own past"))

    def to_dict(self) -> dict[str, Any]:
        """What `evaluate --horizon --json` prints: strict JSON data."""
        tables = {"scores": self.scores.to_dicts(), "steps": self.steps.to_dicts()}
        about = {"formula": self._formula, "scheme": self.scheme, "level": self.level}
        return strict_object({**about, **tables, "notes": self.notes, "model": self.model.to_dict()})

    def _verdict(self) -> str:
        rows = {row["method"]: row for row in self.scores.to_dicts()}
        own, simple = rows[self._name], [rows[name] for name in (LAST_VALUE, LAST_SEASON) if name in rows]
        rival = min(simple, key=lambda row: row["mae"])
        verdict = f"The forecasts missed by {number(own['mae'], 3)} on average"
        guess = f"repeating the {rival['method'].lower()}"
        if own["mae"] < rival["mae"]:
            verdict += f", against {number(rival['mae'], 3)} for {guess}."
        else:
            verdict += f". That is no better than {guess}, which missed by {number(rival['mae'], 3)}."
        if own["coverage"] is None:
            return verdict
        return f"{verdict} The {100 * self.level:g}% intervals held {own['coverage']:.0%} of the values."

    def _blocks(self, medium: Medium) -> list[Block]:
        steps = self.steps
        if medium != "appendix" and len(steps) > _MOST_STEPS_SHOWN:
            steps = steps[np.linspace(0, len(steps) - 1, _MOST_STEPS_SHOWN // 2).round().astype(int)]
        tables = _table("Errors", self.scores), _table("Errors by step", steps)
        heading = Heading([self._formula], self.scheme)
        return [heading, Paragraph(self._verdict()), *tables, Bullets("Notes", self._notes)]


def _table(title: str, frame: pl.DataFrame) -> TextTable:
    table = frame_table(title, frame)
    return replace(table, header=[_TITLES.get(*pair) for pair in zip(frame.columns, table.header)])
