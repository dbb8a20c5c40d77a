"""An absorbed category's levels, as a fitted model knows them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ordinate.kernels.pair import Floats, Ints
from ordinate.kernels.rows import Codes, Key
from ordinate.moments.moments import Moments


@dataclass(frozen=True, eq=False)
class Absorbed:
    labels: tuple[str, ...]
    effects: Floats
    total_norm: float  # of the response about its overall mean

    @cached_property
    def _places(self) -> dict[str, int]:
        return dict(zip(self.labels, range(len(self.labels))))

    def places(self, levels: Codes[str]) -> Ints:
        """Each row's place among the levels, or -1."""
        return np.array([self._places.get(label, -1) for label in levels.labels], dtype=np.int64)[
            levels.codes
        ]


def level_means(moments: Moments, keys: Sequence[Key]) -> tuple[Floats, Floats]:
    chosen = moments.chosen((moments.keys[0], *keys))
    assert chosen.absorbed
    sums, exponents = chosen.absorbed.sums.hi, chosen.exponents
    return np.ldexp(sums[:, 0], 2 * exponents[0]), np.ldexp(
        sums[:, 1:] / sums[:, :1], exponents[1:] - exponents[0]
    )
