"""The lasso and the elastic net along a grid of penalties, with no intercept and no choice among them."""

from __future__ import annotations

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils.validation import check_X_y

from ordinate.errors import OptionError
from ordinate.kernels.pair import Floats
from ordinate.options import check_count, check_number
from ordinate.sklearn import steering
from ordinate.sklearn._fitting.array_tuning import Net, array_data
from ordinate.sklearn.base import checked_weights, warn_unfinished
from ordinate.tables.arrays import ArrayTable

_STEERS_ONLY = {"Xy", "coef_init", "check_input", *steering.CHECKS} - {"fit_intercept"}


def given_alphas(alphas: Any, n_alphas: Any, eps: Any) -> int | Floats:
    """The size of the grid, or the grid itself from the largest penalty down."""
    check_number("eps", eps, 0, strict=True)
    if alphas is not None and not isinstance(alphas, Integral):
        if np.ndim(alphas) != 1 or not len(alphas):
            raise OptionError(f"alphas is {alphas!r}. Give a count, or a list of penalties.")
        for alpha in alphas:
            check_number("One of alphas", alpha, 0)
        return np.sort(np.asarray(alphas, dtype=np.float64))[::-1]
    name, count = ("alphas", alphas) if n_alphas is None else ("n_alphas", n_alphas)
    check_count(name, 100 if count is None else count, 1)
    return int(count or 100)


def enet_path(
    X: Any,
    y: Any,
    *,
    l1_ratio: float = 0.5,
    eps: float = 1e-3,
    n_alphas: int | None = None,
    alphas: Any = 100,
    return_n_iter: bool = False,
    positive: bool = False,
    sample_weight: Any = None,
    **params: Any,
) -> tuple[Any, ...]:
    """Return the penalties, a column of coefficients for each, and the duality gaps. It fits no intercept."""
    if unknown := sorted(set(params) - _STEERS_ONLY):
        raise OptionError(f"path has no parameter {unknown[0]!r}. Leave it out.")
    steering.check_steering(params | {"positive": positive})
    steering.share("l1_ratio", l1_ratio)
    X, y = check_X_y(X, y, accept_sparse="csr", y_numeric=True)
    table = ArrayTable(X, y, checked_weights(sample_weight, len(y)))
    net = Net.of(array_data(table, False), table.width, False, positive)
    grid = net.grid(given_alphas(alphas, n_alphas, eps), l1_ratio, eps)
    walk = net.walk(grid, l1_ratio, with_gaps=True)
    if not walk.converged:
        warn_unfinished("Coordinate descent did not converge at some penalties. Use larger ones.")
    found = grid, walk.estimates.T, walk.gaps
    return (*found, walk.sweeps) if return_n_iter else found


def lasso_path(X: Any, y: Any, **params: Any) -> tuple[Any, ...]:
    """Return the penalties, a column of coefficients for each, and the duality gaps. It fits no intercept."""
    return enet_path(X, y, l1_ratio=1.0, **params)
