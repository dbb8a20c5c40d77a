"""Finds rows that are unlike those of training, although each of their values may be in range.

The model is unsure of such a row: its prediction has a large posterior variance. A few fixed draws from the
posterior measure that to about a quarter, at a cost in proportion to the row's non-zeros.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ordinate.design.bases.smooth import Side
from ordinate.design.design import Design
from ordinate.design.layout import Layout
from ordinate.formula.terms import has
from ordinate.kernels.pair import Floats, Ints, Mask
from ordinate.kernels.rows import Rows
from ordinate.moments.moments import Moments
from ordinate.solvers.problem import Problem
from ordinate.solvers.solution import Triangle

DRAWS = 32
_TIMES_USUAL = 8.0  # the variance of an odd row, over that of the average training row
_LEAST = 0.15  # and over the noise's


def flags_odd_rows(design: Design) -> bool:
    """Whether a fit of this design looks out for odd rows."""
    return design.is_searched or has(design.factors, Side)


@dataclass(frozen=True, eq=False)
class OddRows:
    """A row is odd if x·draws is further than one from `centre`."""

    draws: Floats  # columns × DRAWS
    centre: Floats

    @classmethod
    def of(cls, layout: Layout, triangle: Triangle, moments: Moments, response: int) -> Self:
        """The draws are L⁻ᵀ times normal ones: a random projection that estimates x'(LL')⁻¹x."""
        draws = np.zeros((len(layout.keys), DRAWS))
        normal = np.random.default_rng(0).standard_normal((triangle.rank, DRAWS))
        draws[triangle.kept] = triangle.solved(normal, transposed=True) / DRAWS**0.5
        problem = Problem.of(moments.overall, layout.keys, [response])
        held = np.ldexp(draws, problem.exponents[:-1, None])
        centre = problem.means()[:-1] @ draws
        usual = (held * (problem.products.hi[0, :-1, :-1] @ held)).sum() / problem.weight - centre @ centre
        bar = max(_TIMES_USUAL * usual, _LEAST * problem.n / problem.weight) ** 0.5
        return cls(draws / bar, centre / bar)

    @cached_property
    def _padded(self) -> Floats:
        """With a last row of zeros, for the columns that the model lacks."""
        return np.vstack([self.draws, np.zeros(DRAWS)])

    def among(self, rows: Rows, positions: Ints) -> Mask:
        draws, sparse = self._padded, rows.sparse
        moves = rows.dense_matrix() @ draws[positions[: rows.n_dense]] - self.centre
        if sparse and rows.count == 1:  # SciPy's checks would cost more than the product
            moves += sparse.entry_values() @ draws[positions[rows.n_dense + sparse.indices]]
        elif sparse:
            moves += sparse.to_scipy() @ draws[positions[rows.n_dense :]]
        return np.asarray(np.einsum("ij,ij->i", moves, moves) > 1)
