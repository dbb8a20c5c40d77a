"""The rows that a picture shows: a seeded sample and the extremes, however many there are in all."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from ordinate.checks.residual_pass import SAMPLE_ROWS
from ordinate.errors import OptionError
from ordinate.evaluation.result import Evaluation
from ordinate.kernels.pair import Floats
from ordinate.model.diagnosis import Diagnosis, diagnosis
from ordinate.model.model import Model
from ordinate.model.models import single

Checkable = Model | Evaluation | Diagnosis


def model_of(source: Any) -> Model:
    return single(source.model if isinstance(source, Evaluation) else source, "This picture")


def diagnosed(source: Checkable, data: Any) -> Diagnosis:
    """What a picture of rows was given, as a diagnosis."""
    if isinstance(source, Diagnosis):
        if data is not None:
            raise OptionError("A Diagnosis has already read its rows. Give it alone, or a model with data.")
        return source
    model = model_of(source)
    if data is None:
        raise OptionError("This picture shows rows, and a model holds none. Give the training data too.")
    return diagnosis_of(model, source if isinstance(source, Evaluation) else None, data)


def diagnosis_of(
    model: Model, evaluation: Evaluation | None, data: Any, threads: int | None = None, scheduler: Any = None
) -> Diagnosis:
    """A model of an evaluation, or of one of its groups, is checked on the rows that it was fitted on."""
    if evaluation is None:
        return model.diagnose(data, threads=threads, scheduler=scheduler)
    own, part = model._record.sample, evaluation._sample
    sample = replace(own, parts=(*part.parts, *own.parts), own_repeats=part.own_repeats)
    return diagnosis(model._fit, sample, data, threads, scheduler, evaluation._split_columns)


def floats(frame: pl.DataFrame, column: str) -> Floats:
    return np.asarray(frame[column].to_numpy(), dtype=np.float64)


def sampling_remark(shown: int, total: float, frequency: bool = False) -> str:
    """A second line for the x label. With frequency weights the total counts observations, not rows."""
    if shown >= total or (frequency and shown < SAMPLE_ROWS):
        return ""
    return f"\n({total:,.0f} observations: a sample and the extremes)"


class Plotted:
    """The rows that a diagnosis kept for its pictures."""

    def __init__(self, found: Diagnosis) -> None:
        self.found, kept = found, found._sums.kept
        frames = [top.frame for top in kept.values()]
        fitted = pl.col("fitted").clip(*found._fit.limits)  # as a prediction is
        limited = {"fitted": fitted, "residual": pl.col("residual") + (pl.col("fitted") - fitted)}
        self.rows = (
            pl.concat(frames, how="diagonal_relaxed").unique("row").sort("row").with_columns(**limited)
        )
        # Without the extremes, which would bias a trend or an average.
        self.sampled_rows = kept["sample"].frame.with_columns(**limited)
        self.remark = sampling_remark(len(self.rows), found._n_rows, found._fit.design.weighting.are_repeats)
        self.sample_remark = self.remark.replace(" and the extremes", "")
        self.response = found._fit.design.formula.responses[0].label
