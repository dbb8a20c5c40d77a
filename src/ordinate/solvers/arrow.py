"""A symmetric matrix in whitened coordinates beside a large category, in room linear in its levels.

No row has two levels. So in the factor's sparse axes, a weighted sum of the rows' products is a diagonal with
a thin border: an arrowhead.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ordinate.kernels.pair import Floats
from ordinate.solvers.factor import SparseAxes

_NO_BORDER = 1e-12  # of an eigenvalue
_DEGREE = 16  # each takes a factor of 5.8 off the error
_RUN = 256  # vectors that are rotated at a time


@dataclass(frozen=True, eq=False)
class Arrow:
    """In the axes it is T·[diagonal, border; border', corner]·T', with T = [I, shear; 0, I].

    It multiplies as an array does, and `np.asarray` writes it out in full.
    """

    axes: SparseAxes
    diagonal: Floats
    border: Floats
    corner: Floats
    shear: Floats  # zero, unless it stands between the inverses of another
    ties: Any = None  # sparse entries off the diagonal, where the products of neighbouring rows count too

    __array_ufunc__ = None  # an array's operators defer to those here

    @staticmethod
    def of(axes: SparseAxes, products: Any, *, may_tie: bool = False) -> Arrow | Floats:
        """From a sparse sum of the products of rows that are in these axes.

        It is written out in full if many levels meet in it; or any, unless they `may_tie`.
        """
        from scipy.sparse import csr_array, triu

        count = len(axes.lengths)
        ties = csr_array(triu(products[:count, :count], 1))
        ties.eliminate_zeros()
        if ties.nnz > may_tie * count**2 / 8:
            return axes.rotated_back(axes.rotated_back(products.toarray()).T)
        border, corner = np.split(products[:, count:].toarray(), [count])
        ties = ties + ties.T if ties.nnz else None
        return Arrow(axes, products.diagonal()[:count], border, corner, 0 * border, ties)

    @staticmethod
    def identity(axes: SparseAxes) -> Arrow:
        zeros = np.zeros((len(axes.lengths), axes.n_dense))
        return Arrow(axes, np.ones(len(zeros)), zeros, np.eye(axes.n_dense), zeros)

    @staticmethod
    def of_squares(axes: SparseAxes, directions: Floats) -> Arrow:
        """What gives a row that has one level the sum of its squared parts along these directions."""
        levels, rest = np.split(axes.rotated(directions.T), [len(axes.lengths)])
        border = levels @ rest.T
        return Arrow(axes, np.einsum("ij,ij->i", levels, levels), border, rest @ rest.T, 0 * border)

    def __len__(self) -> int:
        return len(self.axes.factor)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return self @ np.eye(len(self))

    def __mul__(self, factor: float) -> Arrow:
        diagonal, border, corner = (factor * part for part in (self.diagonal, self.border, self.corner))
        ties = None if self.ties is None else factor * self.ties
        return replace(self, diagonal=diagonal, border=border, corner=corner, ties=ties)

    __rmul__ = __mul__

    def _block_times(self, levels: Floats) -> Floats:
        return np.asarray(self.diagonal[:, None] * levels + (0 if self.ties is None else self.ties @ levels))

    def _block_solved(self, right: Floats) -> Floats:
        """Ties are solved by conjugate gradients, since a factor would fill in. NaN if those fail."""
        if self.ties is None:
            return right / self.diagonal[:, None]
        from scipy.sparse import diags_array
        from scipy.sparse.linalg import cg

        block, guess = self.ties + diags_array(self.diagonal), diags_array(1 / self.diagonal)
        found = (cg(block, column, rtol=1e-13, M=guess) for column in right.T)
        return np.reshape([each * (np.nan if failed else 1) for each, failed in found], right.T.shape).T

    def __matmul__(self, right: Floats) -> Floats:
        levels, rest = np.split(self.axes.rotated(right.reshape(len(self), -1)), [len(self.diagonal)])
        rest = rest + self.shear.T @ levels
        lower = self.border.T @ levels + self.corner @ rest
        upper = self._block_times(levels) + self.border @ rest + self.shear @ lower
        return self.axes.rotated_back(np.vstack([upper, lower])).reshape(right.shape)

    def __rmatmul__(self, left: Floats) -> Floats:
        return (self @ left.T).T

    def variances(self, rows: Any) -> Floats:
        """z'·self·z for each sparse row z, which is in the axes already."""
        count = len(self.diagonal)
        levels = rows[:, :count]
        rest = rows[:, count:].toarray() + levels @ self.shear
        crossed = np.einsum("ij,ij->i", rest, 2 * (levels @ self.border) + rest @ self.corner)
        if self.ties is not None and len(at := np.flatnonzero(np.diff(levels.indptr) > 1)):
            crossed[at] += levels[at].multiply(levels[at] @ self.ties).sum(axis=1)
        return np.asarray(levels.power(2) @ self.diagonal + crossed)

    def axes_over(self, bar: float) -> Floats:
        """The eigenvectors, as rows, whose values are over the bar, of a sum of rows' products.

        A level's entry in one is its border times the rest, over the value less its diagonal. Where that
        diagonal is under half of the bar this is a polynomial in it, so those levels need only a few axes.
        """
        count, width = self.border.shape
        is_tied = np.abs(self.border).max(axis=1, initial=0.0) > _NO_BORDER * bar
        is_near = self.diagonal > bar / 2
        near, far = np.flatnonzero(is_tied & is_near), np.flatnonzero(is_tied & ~is_near)
        waves = np.polynomial.chebyshev.chebvander(4 * self.diagonal[far] / bar - 1, _DEGREE)
        basis = np.linalg.qr(np.hstack([wave[:, None] * self.border[far] for wave in waves.T]))[0]
        small, own = np.diag(np.pad(self.diagonal[near], (0, basis.shape[1] + width))), len(near)
        last = len(small) - width
        small[own:last, own:last] = (basis.T * self.diagonal[far]) @ basis
        small[last:] = np.vstack([self.border[near], basis.T @ self.border[far], self.corner]).T
        values, vectors = np.linalg.eigh(small)
        vectors, alone = vectors[:, values > bar], np.flatnonzero(~is_tied & (self.diagonal > bar))
        found = np.zeros((len(alone) + vectors.shape[1], len(self)))
        found[np.arange(len(alone)), alone] = 1
        tied = found[len(alone) :].T
        tied[near], tied[far], tied[count:] = vectors[:own], basis @ vectors[own:last], vectors[last:]
        for start in range(0, len(found), _RUN):
            found[start : start + _RUN] = self.axes.rotated_back(found[start : start + _RUN].T).T
        return found

    def _eliminated(self) -> tuple[Floats, Floats]:
        """The border over the diagonal, and the Schur complement of the diagonal."""
        slopes = self._block_solved(self.border)
        return slopes, self.corner - self.border.T @ slopes

    def inverse_products(self, columns: Floats, least: float) -> Floats | None:
        """columns'·self⁻¹·columns. None if some pivot is not over this share of the largest entry."""
        floor = least * max(self.diagonal.max(), self.corner.diagonal().max(initial=0.0))
        if not self.diagonal.min() > floor:
            return None
        slopes, complement = self._eliminated()
        values, vectors = np.linalg.eigh(np.nan_to_num(complement))
        if not (values > floor).all():
            return None
        levels, rest = np.split(self.axes.rotated(columns), [len(self.diagonal)])
        levels = levels - self.shear @ rest
        rest = vectors.T @ (rest - slopes.T @ levels)
        return np.asarray(levels.T @ self._block_solved(levels) + (rest.T / values) @ rest)

    def exceeds(self, floor: float) -> bool:
        """Whether every eigenvalue of a sum of rows' products does."""
        corner = self.corner - floor * np.eye(len(self.corner))
        less = replace(self, diagonal=self.diagonal - floor, corner=corner)
        return bool((less.diagonal > 0).all() and (np.linalg.eigvalsh(less._eliminated()[1]) > 0).all())

    def between_inverses(self, bread: Arrow) -> Arrow:
        """bread⁻¹·self·bread⁻¹, where both are sums of rows' products and so have no shear."""
        slopes, complement = bread._eliminated()
        inverse, border = np.linalg.inv(complement), self.border - self._block_times(slopes)
        corner = inverse @ (self.corner - self.border.T @ slopes - slopes.T @ border) @ inverse
        border = border @ inverse / bread.diagonal[:, None]
        scales = 1 / bread.diagonal
        ties = None if self.ties is None else (self.ties * scales * scales[:, None]).tocsr()
        return Arrow(self.axes, self.diagonal * scales**2, border, (corner + corner.T) / 2, -slopes, ties)
