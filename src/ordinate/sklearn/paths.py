"""The lasso and the elastic net along a grid of penalties, with no intercept and no choice among them."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils.validation import check_X_y

from ordinate.errors import OptionError
from ordinate.kernels.pair import Floats
from ordinate.options import check_count, check_number
from ordinate.sklearn._fitting.array_tuning import ElasticNetProblem
from ordinate.sklearn._fitting.arrays import TrainingArrays
from ordinate.sklearn.base import checked_weights, warn_unfinished
from ordinate.sklearn.ignored_parameters import CHECKS, check_parameters, check_share
from ordinate.tables.arrays import ArrayTable

_IGNORED = {"Xy", "coef_init", "check_input", *CHECKS} - {"fit_intercept"}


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
    if unknown := sorted(set(params) - _IGNORED):
        raise OptionError(f"path has no parameter {unknown[0]!r}. Leave it out.")
    check_parameters(params | {"positive": positive})
    check_share("l1_ratio", l1_ratio)
    X, y = check_X_y(X, y, accept_sparse="csr", y_numeric=True)
    arrays = TrainingArrays(ArrayTable(X, y, checked_weights(sample_weight, len(y))), None, False)
    net = ElasticNetProblem.of(arrays, arrays.data(), positive)
    grid = net.grid(given_alphas(alphas, n_alphas, eps), l1_ratio, eps)
    path = net.path(grid, l1_ratio)
    if not path.converged:
        warn_unfinished("Coordinate descent did not converge at some penalties. Use larger ones.")
    found = grid, net.box.reduced.expanded(path.u).T, path.gaps / (2 * net.weight)
    return (*found, path.sweeps) if return_n_iter else found


def lasso_path(X: Any, y: Any, **params: Any) -> tuple[Any, ...]:
    """Return the penalties, a column of coefficients for each, and the duality gaps. It fits no intercept."""
    return enet_path(X, y, l1_ratio=1.0, **params)
