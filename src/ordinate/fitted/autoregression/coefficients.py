"""The coefficients of an autoregression on changes, and the paths that they continue."""

from dataclasses import dataclass

import numpy as np

from ordinate.fitted.autoregression.history import LEADING, History
from ordinate.kernels.pair import Floats, Ints


@dataclass(frozen=True, eq=False)
class Coefficients:
    """Δz(t) = drift·scale + pull·(z(t−1) − mean) + carry·trend + Σ φ(j)·Δz(t−j) + noise·scale.

    `shared` has a row for each of `orders`, so that a series too short for all the lags uses those it has.
    """

    orders: Ints  # rising from 0
    shared: Floats
    variance: float  # of the noise
    precision: Floats | None = None  # of the prior under which each series has coefficients of its own

    @property
    def lags(self) -> int:
        return int(self.orders[-1])

    @property
    def free(self) -> Ints:
        """The places of the coefficients that are in use."""
        return np.flatnonzero(np.r_[self.shared[-1, :LEADING] != 0, np.ones(self.lags)])

    def of_each(self, history: History, stop: int) -> Floats:
        """Each series' posterior mode, from its periods before `stop`. The prior's mean is the shared row."""
        theta, free = self.shared[-1], self.free
        own = np.tile(theta, (len(history.values), 1))
        if self.precision is None:
            return own
        rows, origins = history.usable_origins(self.lags + 1, stop)
        is_whole = history.ages[rows, origins] >= self.lags
        rows, origins = rows[is_whole], origins[is_whole]
        bounds = np.searchsorted(rows, np.arange(len(own) + 1))
        for row in np.flatnonzero(np.diff(bounds)):
            part = slice(bounds[row], bounds[row + 1])
            block = history.scaled_rows(rows[part], origins[part], self.lags)
            products = block.T @ block
            gram = products[1:, 1:][np.ix_(free, free)]
            own[row, free] += np.linalg.solve(
                gram + self.precision, products[free + 1, 0] - gram @ theta[free]
            )
        return stabilised(own)

    def paths(self, history: History, rows: Ints, origins: Ints, steps: int, stop: int) -> Floats:
        """The expected values after each origin. Each forecast is a lag of the next."""
        start, ages = history.regressors(rows, origins, self.lags), history.ages[rows, origins]
        changes = np.concatenate([np.zeros((len(rows), steps)), start[:, LEADING:]], axis=1)
        leading = start[:, :LEADING].copy()
        theta = self.of_each(history, stop)[rows]
        for step in range(steps):
            if len(short := np.flatnonzero((ages < self.lags) & (ages + step <= self.lags))):
                theta[short] = self.shared[np.searchsorted(self.orders, ages[short] + step, side="right") - 1]
            place = steps - step
            change = np.einsum("ij,ij->i", theta[:, LEADING:], changes[:, place : place + self.lags])
            changes[:, place - 1] = change + np.einsum("ij,ij->i", theta[:, :LEADING], leading)
            leading[:, 1] += changes[:, place - 1]
        paths: Floats = history.filled[rows, origins][:, None] + changes[:, :steps][:, ::-1].cumsum(axis=1)
        pattern = history.pattern_after(rows, origins)
        return paths + pattern[:, np.arange(steps) % pattern.shape[1]]

    def variances(self, steps: int) -> Floats:
        """Of the error at each step, in squared scales, from the response to one shock."""
        theta, changes = self.shared[-1], np.zeros(steps + self.lags)
        changes[steps - 1] = level = 1.0
        for place in range(steps - 1, 0, -1):
            changes[place - 1] = theta[LEADING:] @ changes[place : place + self.lags] + theta[1] * level
            level += changes[place - 1]
        variances: Floats = self.variance * np.cumsum(changes[:steps][::-1].cumsum() ** 2)
        return variances


def stabilised(theta: Floats) -> Floats:
    """Each row, damped until its changes cannot explode. A season may still grow slowly."""
    theta, lags = theta.copy(), np.arange(1, theta.shape[1] - LEADING + 1)
    theta[:, 1] = np.minimum(theta[:, 1], 0)  # a push away from the mean would grow without end
    damping, rows = 0.2 / max(len(lags), 40), np.arange(len(theta))
    allowance = np.exp(-damping * lags)
    while len(rows := rows[_explodes(theta[rows, LEADING:] * allowance)]):
        theta[rows, LEADING:] *= np.exp(-damping * lags / 2)
        damping *= 1.5
    return theta


@np.errstate(all="ignore")
def _explodes(phi: Floats) -> Ints:
    """The rows with a partial autocorrelation of 1 or more, by Levinson's recursion run backwards."""
    found = np.zeros(len(phi), bool)
    while phi.shape[1] and (phi.shape[1] % 8 or np.abs(phi).sum(axis=1).max() >= 1):
        last, phi = phi[:, -1:], phi[:, :-1]
        found |= np.abs(last[:, 0]) >= 1
        phi = (phi + last * phi[:, ::-1]) / (1 - last**2)
    return np.flatnonzero(found)
