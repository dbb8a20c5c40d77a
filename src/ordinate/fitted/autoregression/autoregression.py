"""A fitted autoregression, which continues any series that it is given."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ordinate.fitted.autoregression.coefficients import Coefficients
from ordinate.fitted.autoregression.features import Feature, effects_of
from ordinate.fitted.autoregression.panel import Form, Panel
from ordinate.fitted.autoregression.typical import Typical
from ordinate.forecasting.forecaster import Paths
from ordinate.forecasting.histories import Histories
from ordinate.forecasting.step_errors import StepErrors

_MOST_CELLS = 1 << 20  # of the series that are continued at once


@dataclass(frozen=True, eq=False)
class Autoregression:
    """A `Forecaster`. What is a series' own, such as its scale, comes from its history at each forecast."""

    response: str
    depth: int
    form: Form
    coefficients: Coefficients
    slopes: Mapping[Feature, float]
    step_errors: StepErrors
    typical: Typical | None

    @property
    def other_columns(self) -> Mapping[str, Sequence[int]]:
        return {feature.column: (0,) for feature in self.slopes}

    def paths(self, histories: Histories, steps: int) -> Paths:
        effects, values, count = effects_of(self.slopes, histories), histories.values, len(histories.ends)
        counts, is_young, levels = np.isfinite(values).sum(axis=1), np.zeros(count, bool), np.zeros(count)
        if self.typical:
            values, is_young, levels = self.typical.lengthened(values, histories.ends)
        mean, centre, scale = np.empty((count, steps)), np.empty((count, steps)), np.empty((count, 1))
        has_spikes, whole = np.zeros(count, bool), Panel(self.form, values)
        for rows in np.array_split(np.arange(count), min(count, 1 + values.size // _MOST_CELLS)):
            panel = Panel(self.form, values[rows], None if effects is None else effects[rows])
            origins = np.full(len(rows), histories.depth - 1)
            part = panel.paths(self.coefficients, rows - rows[0], origins, steps, histories.depth)
            mean[rows], centre[rows], scale[rows] = part.mean, part.centre, part.scale
            has_spikes[rows] = panel.is_spike.any(axis=1)
        units = np.where(whole.is_logged, is_young, levels)[:, None]
        spread, usual_scale = (self.typical.spread, self.typical.scale) if self.typical else (0, 0)
        doubt = units * spread * np.sqrt(1 + 1 / counts.clip(1))[:, None]
        scale[is_young] = units[is_young] * usual_scale
        has_no_scale, is_short = ~(scale[:, 0] > 0), counts < self.form.season
        largest = np.abs(np.nan_to_num(values)).max(axis=1, keepdims=True)
        notes = {
            "the series has never changed, so it has no interval": has_no_scale & (counts > 0),
            "the series is short, so it borrows its pattern from the others": is_young,
            "the series has under a season of values": ~has_no_scale & ~is_young & is_short,
            "a wild value in the history was taken for a gap": has_spikes,
            "it is over ten times the largest value in the history": (
                np.abs(mean) > 10 * np.where(largest > 0, largest, np.inf)
            ),
        }
        scale[has_no_scale] = np.nan
        return Paths(mean, centre, scale, partial(whole.restored, np.arange(count)), notes, doubt)

    def errors(self, histories: Histories, steps: int) -> StepErrors:
        return self.step_errors
