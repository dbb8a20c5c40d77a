"""A fitted autoregression, which continues any series that it is given."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ordinate.fitted.autoregression.coefficients import Coefficients
from ordinate.fitted.autoregression.features import Feature, effects_of
from ordinate.fitted.autoregression.panel import Form, Panel
from ordinate.forecasting.forecaster import Paths
from ordinate.forecasting.histories import Histories
from ordinate.forecasting.step_errors import StepErrors


@dataclass(frozen=True, eq=False)
class Autoregression:
    """A `Forecaster`. What is a series' own, such as its scale, comes from its history at each forecast."""

    response: str
    depth: int
    form: Form
    coefficients: Coefficients
    slopes: Mapping[Feature, float]
    step_errors: StepErrors

    @property
    def other_columns(self) -> Mapping[str, Sequence[int]]:
        return {feature.column: (0,) for feature in self.slopes}

    def paths(self, histories: Histories, steps: int) -> Paths:
        effects, held = effects_of(self.slopes, histories), min(self.depth, histories.depth)
        panel = Panel(self.form, histories.values[:, -held:])
        if effects is not None:
            panel = replace(panel, effects=effects[:, histories.depth - held :])
        rows = np.arange(len(panel.values))
        paths = panel.paths(self.coefficients, rows, np.full(len(rows), held - 1), steps, held)
        counts, has_no_scale = np.isfinite(panel.values).sum(axis=1), np.isnan(paths.scale[:, 0])
        notes = {
            "the series has never changed, so it has no interval": has_no_scale & (counts > 0),
            "the series has under a season of values": ~has_no_scale & (counts <= self.form.season),
        }
        return replace(paths, notes=notes)

    def errors(self, histories: Histories, steps: int) -> StepErrors:
        return self.step_errors
