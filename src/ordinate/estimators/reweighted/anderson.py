"""Anderson's acceleration of an iteration x ← g(x), for when each step costs a pass over the rows."""

from collections import deque

import numpy as np

from ordinate.kernels.pair import Floats, Pair

_DEPTH = 4


class Anderson:
    def __init__(self) -> None:
        self._images: deque[Pair] = deque(maxlen=_DEPTH)
        self._steps: deque[Floats] = deque(maxlen=_DEPTH)

    def ahead(self, image: Pair, step: Floats) -> Pair:
        """Extrapolate: mix the latest g(x) so that their steps g(x) − x cancel best, by least squares."""
        result = image
        if self._steps:
            changes = np.column_stack([step - earlier for earlier in self._steps])
            for share, earlier in zip(np.linalg.lstsq(changes, step, rcond=1e-8)[0], self._images):
                result = result - share * (image - earlier).hi
        self._images.append(image)
        self._steps.append(step)
        return result
