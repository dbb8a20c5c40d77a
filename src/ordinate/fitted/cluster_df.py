"""The degrees of freedom of CR2 and CR3 errors: Satterthwaite's for one contrast, and HTZ for several.

Were the errors independent and normal, the estimated covariance of q contrasts would be a sum over clusters
of products of normal scores. Cluster g's and h's scores have the covariance P[g, h], which is q × q. The
Wishart distribution with the same mean and total variance has η degrees of freedom, where, once
Σ P[g, g] = I,

    η = q(q + 1) / Σ (tr(P[g, h])² + tr(P[g, h]²)).

See Pustejovsky and Tipton, "Small-sample methods for cluster-robust variance estimation and hypothesis
testing in fixed effects models", 2018.
"""

import math
from dataclasses import dataclass

import numpy as np

from ordinate.kernels.pair import Floats

_MOST_WORK = 2e10  # products in one joint test
_CELLS = 2**18  # rows × clusters × columns at a time
_NO_VARIANCE = 1e-10  # of the classical one
_HEAVY = 100  # times the mean of P[g, g] summed: beyond that, a cluster's square would swamp the others'


@dataclass(frozen=True, eq=False)
class ClusterDf:
    """For contrasts C in whitened coordinates, P[g, g] = C·own[g]·C' and P[g, h] = −C·ties[g]'·ties[h]·C'."""

    own: Floats  # clusters × columns × columns
    ties: Floats  # clusters × (columns and absorbed indicators) × columns
    serves_predictions: bool = True  # those of a file of format 2 keep G − 1

    def each(self, z: Floats, own: Floats | float = 0.0, own_change: Floats | float = 0.0) -> Floats:
        """As `Satterthwaite.each`, with no part for levels. A row whose variance no cluster shows gets 1."""
        step = max(_CELLS // (self.ties[..., 0].size or 1), 1)
        parts = (self._satterthwaite(z[start : start + step]) for start in range(0, len(z), step))
        return np.asarray(np.fmax(np.concatenate([[], *parts]), 1.0))

    @np.errstate(all="ignore")
    def _satterthwaite(self, z: Floats) -> Floats:
        """`_wishart_df` of each row by itself, for many rows at once, as predictions need."""
        z = z / np.abs(z).max(axis=1, keepdims=True, initial=0.0)
        (count, size, rank), lengths = self.ties.shape, np.einsum("ij,ij->i", z, z)
        own = np.einsum(
            "igk,ik->ig", (z @ self.own.reshape(count * rank, rank).T).reshape(len(z), count, rank), z
        )
        ties = (z @ self.ties.reshape(count * size, rank).T).reshape(len(z), count, size)
        sums = ties.transpose(0, 2, 1) @ ties if size < count else ties @ ties.transpose(0, 2, 1)
        totals, selves = own.sum(axis=1), np.einsum("iga,iga->ig", ties, ties)
        df = totals**2 / (np.einsum("iab,iab->i", sums, sums) + (own**2 - selves**2).sum(axis=1))
        for row in np.flatnonzero(selves.max(axis=1) > _HEAVY * totals):
            df[row] = self._wishart_df(z[[row]])
        return np.where(totals >= _NO_VARIANCE * lengths, df, np.nan)

    def joint(self, z: Floats) -> tuple[float, float]:
        """The factor on Wald's F, and its denominator's degrees of freedom. NaN if there is no such test."""
        count, size, _ = self.ties.shape
        q = len(z)
        if not 0 < q <= count or (q > 1 and count * size * min(count, size) * q * q > _MOST_WORK):
            return math.nan, math.nan
        eta = self._wishart_df(z)
        return ((eta - q + 1) / eta, eta - q + 1) if eta > q - 1 else (math.nan, math.nan)

    def _wishart_df(self, z: Floats) -> float:
        """η, in a basis of the contrasts in which Σ P[g, g] = I."""
        basis = np.linalg.qr((z / np.abs(z).max(axis=1, keepdims=True)).T)[0]
        own = basis.T @ self.own @ basis
        values, vectors = np.linalg.eigh(own.sum(axis=0))
        if values[0] < _NO_VARIANCE:
            return math.nan
        root = vectors / np.sqrt(values)
        total = _spread(root.T @ own @ root) + _between(self.ties @ (basis @ root))
        return len(z) * (len(z) + 1) / total


def _spread(blocks: Floats) -> float:
    """Σ tr(P)² + tr(P²)."""
    return float((np.einsum("gss->g", blocks) ** 2).sum() + np.einsum("gst,gts->", blocks, blocks))


def _between(ties: Floats) -> float:
    """The spread of P[g, h] over all g ≠ h.

    The sum over all pairs takes time linear in the clusters, but those of g = h must then be taken away.
    That would cancel for a cluster of high leverage, so its pairs are summed one by one.
    """
    count, size, q = ties.shape
    is_apart = (np.einsum("gas,gas->g", ties, ties) > _HEAVY * q) | (q > 1 and count < size)
    rest, apart = ties[~is_apart], ties[is_apart]
    total = sum(
        2 * (_spread(one.T @ rest) + _spread(one.T @ apart[:place])) for place, one in enumerate(apart)
    )
    flat = rest.reshape(len(rest), size * q)
    if q == 1:
        sums = flat.T @ flat if size < len(flat) else flat @ flat.T
        total += 2 * float(np.vdot(sums, sums))
    elif len(rest):
        for a in range(size):
            sums = (rest[:, a].T @ flat).reshape(q, size, q)
            total += float(np.vdot(sums, sums) + np.einsum("sbt,tbs->", sums, sums))
    return total - _spread(rest.transpose(0, 2, 1) @ rest)
