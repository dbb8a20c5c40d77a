"""A lower Cholesky factor L. It is dense here, and has a compact form in `bordered.py`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from ordinate.kernels.pair import Floats


class SparseAxes(Protocol):
    """A rotation of the coordinates L⁻¹x, after which a row that has one level of a category is sparse."""

    @property
    def whitener(self) -> Any:
        """A sparse matrix that takes rows x to L⁻¹x in these axes."""

    @property
    def n_dense(self) -> int:
        """The number of axes that every row fills."""

    def rotated(self, meat: Floats) -> Floats:
        """A symmetric matrix in the coordinates L⁻¹x, turned into these axes."""

    def rotated_back(self, meat: Floats) -> Floats: ...


class CholeskyFactor(Protocol):
    def __len__(self) -> int: ...

    def dense(self) -> Floats: ...

    def solved(self, right: Floats, transposed: bool = False) -> Floats:
        """L⁻¹·right, or L⁻ᵀ·right."""

    @property
    def sparse_axes(self) -> SparseAxes | None:
        """There are none without a large category."""


@dataclass(frozen=True, eq=False)
class DenseFactor:
    lower: Floats
    sparse_axes = None

    def __len__(self) -> int:
        return len(self.lower)

    def dense(self) -> Floats:
        return self.lower

    def solved(self, right: Floats, transposed: bool = False) -> Floats:
        return substituted(self.lower, right, transposed)


def substituted(lower: Floats, right: Floats, transposed: bool = False) -> Floats:
    """lower⁻¹·right, for a dense triangle."""
    if right.size == 0 or len(lower) == 1:
        return right / lower[0, 0] if right.size else right
    from scipy.linalg import solve_triangular

    return np.asarray(solve_triangular(lower, right, lower=True, trans=int(transposed), check_finite=False))
