"""Lets a penalty measure some coefficients together, as it must the heights of neighbouring hats."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ordinate.kernels.pair import Floats, Ints, Mask
from ordinate.solvers.solution import Triangle


@dataclass(frozen=True, eq=False)
class Ties:
    """In each block of columns, the coefficients are basis·u for a square basis, and the penalty sees u."""

    blocks: Sequence[tuple[Ints, Floats]] = ()

    @classmethod
    def of_roots(cls, roots: Sequence[tuple[Ints, Floats]], size: int) -> tuple[Floats, Self]:
        """The scales and ties under which a ridge of strength one has these roots of its precision."""
        scales = np.zeros(size)
        for columns, root in roots:
            scales[columns] = root if root.ndim == 1 else 1.0
        tied = ((columns, root) for columns, root in roots if root.ndim > 1)
        return scales, cls([(columns, _inverse(root.T)) for columns, root in tied])

    def roots(self, scales: Floats) -> list[tuple[Ints, Floats]]:
        """Of each block's precision under a ridge of strength one."""
        return [(at, scales[at, None] * _inverse(basis.T)) for at, basis in self.blocks]

    def shrunk(self, scales: Floats, unit_errors: Floats, triangle: Triangle | None) -> Floats:
        """Numbers that add up over each block to the trace of (X'WX + P)⁻¹P, over the ridge's strength."""
        shares = (scales * unit_errors) ** 2
        inverse = triangle.inverse() if triangle and self.blocks else None
        for at, root in self.roots(scales):
            shares[at] = np.nan if inverse is None else np.square(root.T @ inverse[at]).sum(axis=1)
        return shares

    def are_nonzero(self, scaled: Floats) -> Mask:
        """Which u these values of scales·θ have, beyond rounding."""
        found = scaled != 0
        for at, basis in self.blocks:
            sizes = np.abs(np.linalg.solve(basis, scaled[at]))
            found[at] = sizes > 1e-9 * sizes.max()
        return np.asarray(found)

    def among(self, columns: Ints) -> Self:
        """For a problem of only these columns, which rise and have all that are tied."""
        return type(self)([(np.searchsorted(columns, at), basis) for at, basis in self.blocks])

    def transposed(self) -> Self:
        return type(self)([(at, basis.T) for at, basis in self.blocks])

    def after(self, rows: Floats) -> Floats:
        """rows·basis, along the last axis."""
        if self.blocks:
            rows = rows.copy()
        for at, basis in self.blocks:
            rows[..., at] = rows[..., at] @ basis
        return rows


NO_TIES = Ties()


def _inverse(matrix: Floats) -> Floats:
    return np.asarray(np.linalg.inv(matrix), np.float64)
