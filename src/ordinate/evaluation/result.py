"""The result of an evaluation."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import polars as pl

from ordinate.design.sample import Sample
from ordinate.model.frames import strict_object
from ordinate.model.markup import Sheet, Shown, frame_grid
from ordinate.model.printing import (
    Line,
    formula_lines,
    grid,
    note_lines,
    shortened,
    wrapped,
)
from ordinate.model.score import Score, score_grids, score_lines, worst_grid, worst_lines
from ordinate.text import number
from ordinate.training.results import members


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Evaluation(Shown):
    """How well a way of fitting predicts rows that it has not seen. What does not apply is None.

    Attributes:
        model: The chosen model: fitted on the training part of a split, or on all rows after folds.
            With `by`, it is `Models`.
        train, validation, test: The scores of a split's parts.
        cv: The score of all folds' held-out rows, pooled.
        folds: One row for each fold.
        candidates: Each candidate formula's validation error, or how many folds chose it.
        curve: Training and held-out error against the number of training rows.

    >>> import ordinate as od
    >>> data = {"x": [float(i) for i in range(50)], "y": [2.0 * i + i % 3 for i in range(50)]}
    >>> result = od.evaluate(data, "y ~ x")
    >>> result.train.n, result.validation.n, result.test.n
    (30, 10, 10)
    """

    model: Any
    scheme: str
    train: Score | None = None
    validation: Score | None = None
    test: Score | None = None
    cv: Score | None = None
    folds: pl.DataFrame | None = None
    candidates: pl.DataFrame | None = None
    curve: pl.DataFrame | None = None
    _notes: tuple[str, ...] = ()
    _sample: Sample  # for a report, which checks the model on the rows that it was fitted on
    _split_columns: tuple[str, ...] = ()

    @property
    def notes(self) -> tuple[str, ...]:
        """What the scores and the model met."""
        return tuple(map(str, self._notes))

    @property
    def _formula(self) -> str:
        return members(self.model)[0].formula

    def _scores(self) -> dict[str, Score]:
        parts = {"train": self.train, "validation": self.validation, "test": self.test, "cv": self.cv}
        return {name: score for name, score in parts.items() if score}

    def _titled_scores(self) -> dict[str, Score]:
        return {
            "Held out, pooled" if name == "cv" else name.capitalize(): score
            for name, score in self._scores().items()
        }

    def to_dict(self) -> dict[str, Any]:
        """What `evaluate --json` prints: strict JSON data."""
        tables = {"folds": self.folds, "candidates": self.candidates, "curve": self.curve}
        return strict_object(
            {
                "formula": self._formula,
                "scheme": self.scheme,
                **{name: score.to_dict() for name, score in self._scores().items()},
                **{name: table.to_dicts() for name, table in tables.items() if table is not None},
                "notes": self.notes,
                "model": self.model.to_dict(),
            }
        )

    def _lines(self) -> list[Line]:
        scores = self._titled_scores()
        lines = [
            *formula_lines(self._formula),
            *wrapped(self.scheme),
            ("", ""),
            *score_lines(scores),
        ]
        is_quantile = self.folds is not None and "pinball_loss" in self.folds
        column, measure = ("pinball_loss", "the pinball loss") if is_quantile else ("rmse", "RMSE")
        if self.folds is not None and len(errors := self.folds[column].drop_nulls()) > 1:
            values = errors.to_numpy()
            low, high, spread = (
                number(float(v), 3) for v in (values.min(), values.max(), values.std(ddof=1))
            )
            lines += [
                ("", ""),
                *wrapped(
                    f"Over the folds, {measure} runs from {low} to {high}, "
                    f"with a standard deviation of {spread}."
                ),
            ]
        for table in (self.candidates, self.curve):
            if table is not None:
                shown = frame_grid("", table)
                lines += [("", ""), *grid(shown.header, shown.rows)]
        return [*lines, *worst_lines(list(scores.values())[-1]), *note_lines(self._notes)]

    def _sheet(self) -> Sheet:
        scores = self._titled_scores()
        frames = {"Candidates": self.candidates, "Folds": self.folds, "Learning curve": self.curve}
        grids = [
            *score_grids(scores),
            *(frame_grid(title, frame) for title, frame in frames.items() if frame is not None),
            worst_grid(list(scores.values())[-1]),
        ]
        return Sheet(shortened(self._formula), self.scheme, grids, self.notes)
