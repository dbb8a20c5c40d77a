"""The normal equations of an autoregression of every order, and their solutions."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import numpy as np
from scipy.linalg import toeplitz

from ordinate.fitted.autoregression.coefficients import Coefficients, stabilised
from ordinate.fitted.autoregression.history import LEADING, History
from ordinate.fitted.autoregression.panel import Form
from ordinate.kernels.pair import Floats, Ints

_CHUNK_CELLS = 1 << 21


@dataclass(frozen=True)
class Settings:
    """All that backtests choose."""

    form: Form
    lags: tuple[int, ...]  # the numbers of lagged changes whose coefficients are averaged
    prior: float = 30.0  # how many rows of an ordinary series are added to the real ones
    drifts: bool = True
    reverts: bool = False
    sharing: float | None = None  # the rows, for each coefficient, that the shared ones are worth to a series
    columns: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class LagEquations:
    """For each order, the cross-products of the rows that have so many lags, and how many there are."""

    orders: Ints
    products: list[Floats]
    counts: Ints

    @classmethod
    def of(cls, history: History, orders: Ints, start: int, stop: int) -> Self:
        rows, origins = history.usable_origins(start, stop)
        rungs = np.searchsorted(orders, history.ages[rows, origins], side="right") - 1
        lengths = np.maximum(history.ages[:, -1], 1)
        weights = 1 / np.maximum(lengths, lengths.mean() / 4)  # series count alike, but for the shortest
        roots = np.sqrt(weights * lengths.sum() / (weights @ lengths))
        products: list[Floats] = []
        for rung, lags in reversed(list(enumerate(orders))):
            width, chosen = 1 + LEADING + lags, np.flatnonzero(rungs == rung)
            total = products[0][:width, :width].copy() if products else np.zeros((width, width))
            for part in np.array_split(chosen, 1 + len(chosen) * width // _CHUNK_CELLS):
                block = history.scaled_rows(rows[part], origins[part], lags) * roots[rows[part], None]
                total += block.T @ block
            products.insert(0, total)
        return cls(orders, products, np.bincount(rungs, minlength=len(orders))[::-1].cumsum()[::-1])

    def __add__(self, other: Self) -> Self:
        products = [mine + theirs for mine, theirs in zip(self.products, other.products)]
        return type(self)(self.orders, products, self.counts + other.counts)

    def solved(self, settings: Settings) -> Coefficients:
        """The longest order gets the average of the coefficients of all the settings' lags."""
        lags, season = settings.lags, 0 if settings.form.pattern else settings.form.season
        orders = self.orders[self.orders <= lags[-1]]
        shared = np.zeros((len(orders), LEADING + lags[-1]))
        for rung, order in enumerate(orders):
            products = self.products[rung] + settings.prior * _prior_products(order, season)
            free = np.flatnonzero([False, settings.drifts, settings.reverts, True, *[True] * order])
            theta = np.linalg.solve(products[np.ix_(free, free)], products[free, 0])
            if settings.reverts and theta[int(settings.drifts)] > 0:  # a push away would grow without end
                free = free[free != 2]
                theta = np.linalg.solve(products[np.ix_(free, free)], products[free, 0])
            shared[rung, free - 1] = theta
        variance = max(products[0, 0] - theta @ products[free, 0], 0) / (self.counts[rung] + settings.prior)
        shared[-1] = shared[np.isin(orders, lags)].mean(axis=0)
        found = Coefficients(orders, stabilised(shared), float(variance))
        if settings.sharing is None:
            return found
        average = (self.products[rung] + _prior_products(lags[-1], season)) / (self.counts[rung] + 1)
        worth = settings.sharing * (LEADING + lags[-1])
        return replace(found, precision=worth * average[np.ix_(found.free + 1, found.free + 1)])


@lru_cache(maxsize=32)
def _prior_products(lags: int, season: int) -> Floats:
    """Those of one row of a random walk with noise and a slowly changing season, in its own scale.

    A season of 1 is none, and then there is no noise either. A season of 0 has been taken out.
    """
    covariances = np.zeros(lags + 2)
    covariances[:2] = (0.9, -0.3) if season != 1 else (1.5, 0.0)
    if season > 1:
        covariances[::season] += 3 * 0.98 ** np.arange(len(covariances[::season]))
    products = np.eye(1 + LEADING + lags) * 0.5
    changes = np.r_[0, 1 + LEADING : 1 + LEADING + lags]
    products[np.ix_(changes, changes)] = toeplitz(covariances[: lags + 1])
    return products
