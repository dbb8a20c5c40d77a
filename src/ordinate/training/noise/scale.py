"""Chooses and fits the terms of log σ: an additive gamma regression of the errors' sizes, by backfitting."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ordinate.kernels.pair import Floats

_SWEEPS = 6
_PRIOR_VARIANCES = np.square([0.03, 0.06, 0.12, 0.25, 0.5, 1, 2])  # of a term's effect on log σ
_LARGEST_RATIO = 6.0  # of a size to its expectation; a wilder error counts for no more
# The size of Gaussian noise has this mean over σ, and this squared coefficient of variation.
_MEAN_SIZE, _DISPERSION = np.sqrt(2 / np.pi), np.pi / 2 - 1
_PRIOR_ROWS = 5  # what that dispersion counts for, beside the rows' own


def curve_prior(size: int) -> Floats:
    """R, where a curve's heights at its knots are R·u for standard normal u: a trend plus a random walk."""
    steps = np.tril(np.ones((size, size - 1)), -1)
    walk, trend = (steps - steps.mean(axis=0)) / np.sqrt(size / 6), np.linspace(-1.5, 1.5, size)
    return np.column_stack([walk, trend]) / 1.3  # so that a height has a variance near one


@dataclass(frozen=True, eq=False)
class ScaleTerm:
    """A term's columns, centred, in axes that make both their prior and their cross-products diagonal."""

    columns: Any  # sparse
    transposed: Any
    means: Floats
    axes: Floats
    squares: Floats  # the weighted sum of squares along each axis

    @classmethod
    def of(cls, columns: Any, prior: Floats, counts: Floats) -> Self:
        transposed = columns.T.tocsr()
        means = transposed @ counts / counts.sum()
        products = (transposed @ columns.multiply(counts[:, None])).toarray()
        centred = products - counts.sum() * np.outer(means, means)
        squares, turn = np.linalg.eigh(prior.T @ centred @ prior)
        return cls(columns, transposed, means, prior @ turn, np.maximum(squares, 0))

    def values(self, coordinates: Floats) -> Floats:
        coefficients = self.axes @ coordinates
        return np.asarray(self.columns @ coefficients - self.means @ coefficients)

    def products(self, weighted: Floats) -> Floats:
        return np.asarray((self.transposed @ weighted - self.means * weighted.sum()) @ self.axes)

    def leverages(self, variances: Floats) -> Floats:
        """Each row's variance of `values`, given that of each coordinate."""
        return np.asarray(np.square(self.columns @ self.axes - self.means @ self.axes) @ variances)


@dataclass(frozen=True, eq=False)
class ScaleFit:
    intercept: float
    coefficients: dict[int, Floats]  # of the candidates that were chosen, by their places
    log_sigmas: Floats  # of each row, as if it had been left out


def fit_scale(candidates: Sequence[ScaleTerm], sizes: Floats, unknowns: Floats, counts: Floats) -> ScaleFit:
    """Fit sizes whose variance is σ² + unknowns². A row with a count of zero only gets a σ.

    With a log link the gamma's working weights are constant, so each step is a ridge in a term's own axes.
    The evidence chooses its strength, and leaves the term out unless it beats the best of so many by chance.
    """
    total, entry = counts.sum(), 1.5 + np.log(len(candidates) + 1) / 2
    sizes = sizes / _MEAN_SIZE
    intercept = float(np.log(counts @ sizes / total))
    log_sigmas, dispersion = np.full(len(sizes), intercept), _DISPERSION
    chosen: dict[int, tuple[Floats, Floats]] = {}  # the coordinates, and their posterior variances
    residuals = None
    for _ in range(_SWEEPS):
        for place, candidate in enumerate(candidates):
            if residuals is None:
                step, residuals = _centred_residuals(sizes, unknowns, counts, log_sigmas)
                intercept, log_sigmas = intercept + step, log_sigmas + step
                dispersion = (counts @ residuals**2 + _PRIOR_ROWS * _DISPERSION) / (total + _PRIOR_ROWS)
            old = chosen.pop(place)[0] if place in chosen else np.zeros(len(candidate.squares))
            products = candidate.products(counts * residuals) + candidate.squares * old
            ridges = dispersion / _PRIOR_VARIANCES[:, None]
            diagonals = candidate.squares + ridges
            evidence = (products**2 / (diagonals * dispersion) - np.log(diagonals / ridges)).sum(axis=1) / 2
            if evidence.max() > entry:
                best = diagonals[evidence.argmax()]
                chosen[place] = products / best, dispersion / best
            if place in chosen or old.any():
                new = chosen[place][0] if place in chosen else 0.0
                log_sigmas, residuals = log_sigmas + candidate.values(new - old), None
        if not chosen:
            break
    step, residuals = _centred_residuals(sizes, unknowns, counts, log_sigmas)
    variances = sum(candidates[place].leverages(own) for place, (_, own) in chosen.items())
    leverages = np.minimum(np.minimum(counts, 1) * variances / dispersion, 0.5)
    coefficients = {place: candidates[place].axes @ chosen[place][0] for place in sorted(chosen)}
    centring = sum(candidates[place].means @ own for place, own in coefficients.items())
    left_out = log_sigmas + step - leverages / (1 - leverages) * residuals
    return ScaleFit(float(intercept + step - centring), coefficients, left_out)


def _centred_residuals(
    sizes: Floats, unknowns: Floats, counts: Floats, log_sigmas: Floats
) -> tuple[float, Floats]:
    """The step that the intercept takes, and the working residuals after it.

    A row tells of σ only as far as σ² is a share of its variance.
    """
    expected = np.hypot(sigmas := np.exp(log_sigmas), unknowns)
    shares, ratios = np.square(sigmas / expected), np.minimum(sizes / expected, _LARGEST_RATIO)
    mean = max(np.average(ratios, weights=counts * shares), 1e-3)
    return float(np.log(mean)), shares * (ratios / mean - 1)
