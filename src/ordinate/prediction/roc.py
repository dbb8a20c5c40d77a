"""How well predictions tell yes from no: the Brier score, and the area under the ROC curve."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ordinate import limits
from ordinate.kernels.pair import Floats, Ints


@dataclass(frozen=True, eq=False)
class RocSums:
    """The weights of the yeses and the noes at each distinct prediction.

    Beyond `limits.RANKED_VALUES` of those, predictions lose their last bits until few enough are left. How
    many they lose depends on the rows alone, and not on the order in which their parts were added.
    """

    keys: Ints  # rising with the predictions
    yes: Floats
    no: Floats
    lost_bits: int
    squares: float  # of the errors

    @staticmethod
    def of(predicted: Floats, yes: Floats, no: Floats) -> RocSums:
        bits = (predicted + 0.0).view(np.int64)
        keys = np.where(bits < 0, bits ^ np.iinfo(np.int64).max, bits)
        order, squares = np.argsort(keys), float(yes @ (1 - predicted) ** 2 + no @ predicted**2)
        return _merged(keys[order], yes[order], no[order], 0, squares)

    def __add__(self, other: RocSums) -> RocSums:
        lost = max(self.lost_bits, other.lost_bits)
        keys = np.concatenate([each.keys >> (lost - each.lost_bits) for each in (self, other)])
        order = np.argsort(keys, kind="stable")  # which merges two sorted runs in linear time
        yes, no = np.append(self.yes, other.yes)[order], np.append(self.no, other.no)[order]
        return _merged(keys[order], yes, no, lost, self.squares + other.squares)

    def metrics(self) -> dict[str, float]:
        """The area is Mann and Whitney's: the chance that a yes ranks above a no, with ties as halves."""
        yes, no = float(self.yes.sum()), float(self.no.sum())
        wins = float(self.yes @ (np.cumsum(self.no) - self.no / 2))
        return {"brier": self.squares / (yes + no), "auc": wins / (yes * no) if yes and no else math.nan}


def _merged(keys: Ints, yes: Floats, no: Floats, lost_bits: int, squares: float) -> RocSums:
    """From keys that are sorted, but may repeat."""
    while np.count_nonzero(is_new := keys[1:] != keys[:-1]) >= limits.RANKED_VALUES:
        keys, lost_bits = keys >> 2, lost_bits + 2
    starts = np.append(0, np.flatnonzero(is_new) + 1)
    return RocSums(
        keys[starts], np.add.reduceat(yes, starts), np.add.reduceat(no, starts), lost_bits, squares
    )
