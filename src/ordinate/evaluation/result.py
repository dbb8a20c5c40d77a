"""The result of an evaluation."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from ordinate.design.rows.sample import Sample
from ordinate.keywords import in_callers_terms
from ordinate.model.frames import strict_object
from ordinate.model.score import Score, score_tables, worst_table
from ordinate.model.text.blocks import Block, Bullets, Heading, Medium, Paragraph, frame_table
from ordinate.model.text.shown import Shown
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
        return tuple(in_callers_terms(str(note)) for note in self._notes)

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

    def _blocks(self, medium: Medium) -> list[Block]:
        scores = self._titled_scores()
        blocks: list[Block] = [Heading([self._formula], self.scheme), *score_tables(scores)]
        frames = {"Candidates": self.candidates, "Folds": self.folds, "Learning curve": self.curve}
        if medium == "terminal" and (folds := frames.pop("Folds")) is not None:
            blocks.append(Paragraph(_spread_over(folds, members(self.model)[0]._fit.likelihood.metric)))
        blocks += [frame_table(title, frame) for title, frame in frames.items() if frame is not None]
        return [*blocks, worst_table(list(scores.values())[-1], medium), Bullets("Notes", self._notes)]


def _spread_over(folds: pl.DataFrame, metric: str) -> str:
    metric = metric if metric in folds.columns else "rmse"
    measure = {"rmse": "RMSE", "pinball_loss": "the pinball loss", "deviance": "the mean deviance"}[metric]
    errors = folds[metric].drop_nulls().to_numpy()
    if len(errors) < 2:
        return ""
    low, high, spread = (number(float(v), 3) for v in (errors.min(), errors.max(), errors.std(ddof=1)))
    return f"Over the folds, {measure} runs from {low} to {high}, with a standard deviation of {spread}."
