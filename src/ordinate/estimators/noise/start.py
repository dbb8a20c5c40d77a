"""The noise's columns, once its levels are known, and the even spread that the search starts from."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from ordinate.design.design import Design
from ordinate.design.encoding import AnyBatch
from ordinate.design.layout import Layout, levels_in
from ordinate.design.questions.date_parts import covered
from ordinate.design.rows.sample import Sample
from ordinate.estimators.base import Task, Unfittable
from ordinate.estimators.noise.rows import noise_rows
from ordinate.fitted.predictive.noise import Noise
from ordinate.fitted.working_rows import WorkingRows
from ordinate.formula.terms import term_label
from ordinate.kernels.pair import Floats, Pair
from ordinate.moments.moments import Moments
from ordinate.scan.plans import Plan
from ordinate.solvers.problem import Problem
from ordinate.tables.batch import Batch
from ordinate.text import as_typed, listed, quoted


class NoSpread(Unfittable):
    """The likelihood has no maximum, since some σ can fall to zero."""

    reason = "its rows are too few to tell how the noise varies"


@dataclass(frozen=True, eq=False)
class NoiseColumns:
    moments: Moments  # of the noise's columns and its offset, with each observation counted once
    ends: Floats  # the greatest of minus each ranged column, and of the column

    def __add__(self, other: Self) -> Self:
        return type(self)(self.moments + other.moments, np.fmax(self.ends, other.ends))


def even_noise(task: Task, sigma: float) -> Plan[tuple[Noise, Moments]]:
    """Noise whose typical σ is this one, and the moments of the `NoiseColumns`."""
    if not sigma:
        option = as_typed("--noise", "noise=")
        raise NoSpread(f"The terms fit every row exactly, so there is no noise. Leave out {option}.")
    survey: NoiseColumns = yield partial(_surveyed, task.layout.design, task.sample)
    design = task.layout.design.noise
    assert design is not None
    layout = Layout(design, levels_in(design, survey.moments.keys))
    _check_levels(layout, survey.moments, " in this part of the data" if task.sample.parts else "")
    estimates = np.zeros(len(layout.keys))
    estimates[0] = np.log(sigma) - Problem.of(survey.moments, layout.keys).means()[-1]
    ranges = {column: (-low, high) for column, (low, high) in zip(design.ranged, survey.ends.tolist())}
    ranges = covered(design, {column: (low, high) for column, (low, high) in ranges.items() if low <= high})
    errors = np.full(len(estimates), np.nan)
    noise = Noise(layout=layout, estimates=estimates, errors=errors, df=0.0, unit=sigma, ranges=ranges)
    return noise, survey.moments


def _surveyed(design: Design, sample: Sample, batch: AnyBatch) -> NoiseColumns | None:
    if not (rows := sample.rows(design, batch)):
        return None
    own = noise_rows(rows)
    assert isinstance(own.batch, Batch)
    offset = Pair.zeros(own.batch.count) if own.encoded.offset is None else Pair.of(own.encoded.offset)
    columns = map(own.batch.numbers, own.design.ranged)
    ends = np.array([(np.fmax.reduce(-values), np.fmax.reduce(values)) for values in columns])
    return NoiseColumns(WorkingRows.of(own, 0, np.ones(own.batch.count), offset).moments(), ends)


def _check_levels(layout: Layout, moments: Moments, where: str) -> None:
    """The fit can pass through a lone row, whose σ then falls without end."""
    design = layout.design
    for factor, column, label in layout.absent_references():
        raise NoSpread(f"The noise's {factor.label} asks for {quoted(label)}, but no row's {column} is that.")
    for index, term in enumerate(design.formula.terms):
        cells = [key for key in moments.keys if key[0] == index] if all(map(design.category, term)) else []
        counts = np.square(Problem.of(moments, cells).column_norms()) if cells else np.zeros(0)
        if lone := sorted(":".join(key[2:]) for key, count in zip(cells, counts) if count < 1.5):
            raise NoSpread(
                f"{term_label(term)} has only one row at {listed(map(quoted, lone))}{where}, which cannot "
                "tell a σ of its own. Merge rare levels, or leave that term out of the noise."
            )
