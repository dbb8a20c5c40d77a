"""Anderson's acceleration of an iteration x ← g(x), for when each step costs a pass over the rows."""

from dataclasses import dataclass, field

import numpy as np

from ordinate.kernels.pair import Floats, Pair

_DEPTH = 4


@dataclass
class Anderson:
    _images: list[Pair] = field(default_factory=list)
    _steps: list[Floats] = field(default_factory=list)

    def forget(self) -> None:
        self._images, self._steps = [], []

    def ahead(self, image: Pair, step: Floats) -> Pair:
        """Extrapolate: mix the latest g(x) so that their steps g(x) − x cancel best, by least squares."""
        result = image
        if self._steps:
            changes = np.column_stack([step - earlier for earlier in self._steps])
            for share, earlier in zip(np.linalg.lstsq(changes, step, rcond=1e-8)[0], self._images):
                result = result - share * (image - earlier).hi
        self._images, self._steps = [*self._images, image][-_DEPTH:], [*self._steps, step][-_DEPTH:]
        return result
