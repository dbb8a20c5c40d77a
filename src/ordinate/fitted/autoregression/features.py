"""The other columns of a table, as numbers for each series and period."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ordinate.forecasting.histories import Histories
from ordinate.kernels.pair import Floats


class Feature(NamedTuple):
    """A column of numbers, or one level of a column of text."""

    column: str
    level: str | None = None

    @property
    def name(self) -> str:
        return self.column if self.level is None else f"{self.column}[{self.level}]"

    def values(self, histories: Histories) -> Floats:
        """Less each series' mean in its history, which a gap there stands at. A later gap stays NaN."""
        if self.level is None:
            values = histories.numbers(self.column)
        else:
            codes, labels = histories.levels(self.column)
            is_level = np.array([label == self.level for label in labels])[codes]
            values = np.where(histories.missing(self.column), np.nan, is_level)
        is_known = np.isfinite(values[:, : histories.depth])
        sums = values[:, : histories.depth].sum(axis=1, where=is_known)
        centred: Floats = values - (sums / np.maximum(is_known.sum(axis=1), 1))[:, None]
        centred[:, : histories.depth][~is_known] = 0
        return centred


def effects_of(slopes: Mapping[Feature, float], histories: Histories) -> Floats | None:
    effects = (slope * feature.values(histories) for feature, slope in slopes.items())
    return np.asarray(sum(effects)) if slopes else None
