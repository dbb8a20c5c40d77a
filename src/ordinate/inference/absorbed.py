"""An absorbed category's levels, as a fitted model knows them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ordinate.kernels.labels import Labels
from ordinate.kernels.pair import Floats, Ints
from ordinate.kernels.rows import Codes, Key
from ordinate.moments.moments import Moments


@dataclass(frozen=True, eq=False)
class Absorbed:
    labels: Sequence[str]
    effects: Floats
    total_norm: float  # of the response about its overall mean

    @cached_property
    def _known(self) -> Labels:
        return Labels.of(self.labels)

    def places(self, levels: Codes[str]) -> Ints:
        """Each row's place among the levels, or -1."""
        return self._known.places(Labels.of(levels.labels))[levels.codes]


def level_means(moments: Moments, keys: Sequence[Key], pooling: float = 0.0) -> tuple[Floats, Floats]:
    """Each level's weight and means. A pooled level's prior counts as rows of zeros, of weight `pooling`."""
    chosen = moments.chosen((moments.keys[0], *keys))
    assert chosen.absorbed
    sums, exponents = chosen.absorbed.sums.hi, chosen.exponents
    weights = sums[:, 0] + np.ldexp(pooling, -2 * exponents[0])
    means = np.ldexp(sums[:, 1:] / weights[:, None], exponents[1:] - exponents[0])
    return np.ldexp(weights, 2 * exponents[0]), means
