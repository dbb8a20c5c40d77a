"""What a series with under a season of values borrows from the longer ones."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ordinate.fitted.autoregression.history import History, running_mean
from ordinate.kernels.pair import Floats, Ints, Mask

_LEAST_CYCLE = 4  # the periods that are compared with their mean, where there is no season


@dataclass(frozen=True)
class Typical:
    """The usual series of positive values, in shares of its level."""

    profile: tuple[float, ...]  # by the remainder of the period over the season
    spread: float  # of single values about that profile
    scale: float

    @classmethod
    def of(cls, history: History, ends: Ints) -> Self | None:
        """From the latest three cycles of the series that have one."""
        cycle = _LEAST_CYCLE if history.season == 1 else history.season
        count = min(3, history.values.shape[1] // cycle)
        latest = history.values[:, history.values.shape[1] - count * cycle :]
        rows, places = np.nonzero((latest.reshape(len(ends), count, cycle) > 0).all(axis=2))
        if not len(rows):
            return None
        cycles = latest.reshape(len(ends), count, cycle)[rows, places]
        levels = cycles.mean(axis=1)
        shares, phases = cycles / levels[:, None], (ends[rows, None] + 1 + np.arange(cycle)) % history.season
        profile = np.bincount(phases.ravel(), shares.ravel()) / np.bincount(phases.ravel())
        spread = np.sqrt(np.mean((shares - profile[phases]) ** 2))
        scale = np.median(history.scales[rows, -1] / levels)
        return cls(tuple(profile.tolist()), float(spread), float(scale))

    def lengthened(self, values: Floats, ends: Ints) -> tuple[Floats, Mask, Floats]:
        """The values, with the usual past before each young series; which those are; and their levels."""
        ages, season = History(values, 1, 1).ages, len(self.profile)
        is_young = (ages[:, -1] >= 0) & (ages[:, -1] < season) & ~(values <= 0).any(axis=1)
        periods = ends[is_young, None] + np.arange(1 - values.shape[1], 1)
        usual, young, levels = np.take(self.profile, periods % season), values[is_young], np.zeros(len(ends))
        levels[is_young] = running_mean(young)[:, -1] / running_mean(usual + 0 * young)[:, -1]
        values = values.copy()
        values[is_young] = np.where(ages[is_young] < 0, levels[is_young, None] * usual, young)
        return values, is_young, levels
