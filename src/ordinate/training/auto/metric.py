"""Learns which directions matter to a function of many columns, by a Gaussian process on its residuals.

The likelihood is that of independent blocks of nearby rows, which costs little and still sees fine detail.
The metric is diag(eᶿ)·(I + E), and a prior keeps E small, so that few rows get a scale for each column alone.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ordinate.design.bases.bumps import distances, kernel
from ordinate.kernels.pair import Floats, Ints
from ordinate.scan.threads import blas_threads

_LEAST_BLOCK = 64  # rows; a block has up to twice as many
_MIXING, _LOG_SCALE = 0.5, 2.0  # the standard deviations of the priors of E and θ
_START = 1.2  # the typical length of a point
_SURE = 2.5  # standard errors
_ROUNDS, _STEPS = 2, 12  # the blocks are drawn anew in each round


@dataclass(frozen=True, eq=False)
class Process:
    """Of residuals whose variance is one."""

    metric: Floats
    signal: float
    noise: float

    @classmethod
    def at(cls, parameters: Floats, count: int) -> Self:
        mixing = np.eye(count) + _MIXING * parameters[count + 2 :].reshape(count, count) * (1 - np.eye(count))
        signal, noise = np.exp(parameters[count : count + 2]).tolist()
        return cls(np.exp(parameters[:count, None]) * mixing, signal, noise)

    def left_out(self, x: Floats, residuals: Floats) -> Floats:
        """Each row's residual, as the other rows of its block predict it."""
        points = x @ self.metric
        predictions = np.zeros(len(x))
        for rows in _blocks(points):
            inverse, alpha, _ = self.solved(kernel(points[rows], points[rows]), residuals[rows])
            predictions[rows] = residuals[rows] - alpha / inverse.diagonal()
        return predictions

    def solved(self, nearness: Floats, y: Floats) -> tuple[Floats, Floats, float]:
        """For one block's covariance K: the lower half of K⁻¹; α = K⁻¹y; and half the log-determinant."""
        from scipy.linalg.lapack import dpotrf, dpotri, dpotrs

        covariance = self.signal * nearness
        covariance.flat[:: len(y) + 1] += self.noise
        factor = dpotrf(covariance.T, overwrite_a=True)[0]
        alpha, log_root = dpotrs(factor, y)[0], float(np.log(factor.diagonal()).sum())
        return dpotri(factor, overwrite_c=True)[0].T, alpha, log_root


def even_metric(count: int) -> Floats:
    return np.asarray(np.eye(count) * _START / count**0.5)


@blas_threads(1)  # the blocks are small, and the threads of NumPy and SciPy would wait on each other
def cross_fitted(x: Floats, residuals: Floats) -> tuple[Floats, Floats]:
    """Each residual as the other rows predict it, under the other half's metric; and each column's reach."""
    is_even = np.arange(len(x)) % 2 == 0
    odd, even = (fitted_process(x[half], residuals[half]) for half in (~is_even, is_even))
    predictions = np.where(is_even, odd.left_out(x, residuals), even.left_out(x, residuals))
    return predictions, np.linalg.norm(np.hstack([odd.metric, even.metric]), axis=1)


def explains(changes: Floats, errors: Floats, bar: float = _SURE) -> bool:
    """Whether the changes go with the errors, by this many standard errors."""
    products = errors * changes
    return bool(products.mean() > bar * products.std() / len(products) ** 0.5)


@blas_threads(1)
def fitted_process(x: Floats, residuals: Floats) -> Process:
    """The posterior mode, roughly, by a few steps of L-BFGS."""
    from scipy.optimize import minimize

    count = x.shape[1]
    start = np.concatenate([np.log(even_metric(count).diagonal()), np.log([0.5, 0.5]), np.zeros(count**2)])
    bounds = [(-6, 3)] * count + [(-6, 4), (-7, 1)] + [(-6, 6)] * count**2
    parameters = start
    for _ in range(_ROUNDS):
        blocks = _blocks(x @ Process.at(parameters, count).metric)
        arguments, options = (start, x[blocks], residuals[blocks]), {"maxfun": _STEPS, "ftol": 1e-4}
        parameters = minimize(
            _loss, parameters, arguments, "L-BFGS-B", True, bounds=bounds, options=options
        ).x
    return Process.at(parameters, count)


def _loss(parameters: Floats, start: Floats, x: Floats, y: Floats) -> tuple[float, Floats]:
    """Minus the log posterior for ten rows, and its gradient. That of a block by K is (K⁻¹ − αα′)/2.

    A block at a time stays in the cache, and only its lower half is formed.
    """
    from scipy.linalg.blas import dsyr

    count = x.shape[-1]
    process, loss, by_variances = Process.at(parameters, count), 0.0, np.zeros(2)
    points = np.concatenate([x @ process.metric, np.ones((*y.shape, 1))], axis=2)
    sums = np.empty(points.shape)  # of the pulls on each row, times the others' points and a one
    for own, residuals, out in zip(points, y, sums):
        apart = distances(own[:, :-1], own[:, :-1])
        inverse, alpha, log_root = process.solved(nearness := np.exp(-apart), residuals)
        loss += alpha @ residuals / 2 + log_root
        pulls = dsyr(-1.0, alpha, a=inverse.T, overwrite_a=True).T
        by_variances[1] += pulls.trace() / 2
        pulls *= nearness
        by_variances[0] += pulls.sum() - pulls.trace() / 2
        pulls /= apart
        np.add(pulls @ own, pulls.T @ own, out=out)
    by_variances *= process.signal, process.noise
    pulled = sums[..., :-1] - sums[..., -1:] * points[..., :-1]
    by_metric = process.signal * x.reshape(-1, count).T @ pulled.reshape(-1, count)
    by_mixing = by_metric * np.exp(parameters[:count, None]) * _MIXING * (1 - np.eye(count))
    gradient = np.concatenate([(by_metric * process.metric).sum(axis=1), by_variances, by_mixing.ravel()])
    precisions = np.concatenate([np.full(count, _LOG_SCALE**-2), np.zeros(2), np.ones(count**2)])
    pull = precisions * (parameters - start)
    loss += pull @ (parameters - start) / 2
    return float(10 * loss / y.size), 10 * (gradient + pull) / y.size


def _blocks(points: Floats) -> Ints:
    """Blocks × rows, by halving along the principal axis. An odd row is left out."""
    blocks = np.arange(len(points))[None]
    while (half := blocks.shape[1] // 2) >= _LEAST_BLOCK:
        own = points[blocks] - points[blocks].mean(axis=1, keepdims=True)
        axes = np.linalg.eigh(own.swapaxes(1, 2) @ own)[1][..., -1:]
        axes = axes * np.sign(axes.sum(axis=1, keepdims=True))
        order = np.argsort((own @ axes)[..., 0], axis=1, kind="stable")
        blocks = np.take_along_axis(blocks, order, axis=1)[:, : 2 * half].reshape(-1, half)
    return blocks
