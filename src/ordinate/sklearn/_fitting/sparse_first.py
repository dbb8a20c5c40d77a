"""Coefficients of sparse arrays, ahead of the moments that standard errors need."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ordinate import limits
from ordinate.scan.threads import blas_threads
from ordinate.sklearn._fitting.arrays import TrainingArrays
from ordinate.sklearn._fitting.iterated import (
    IteratedFit,
    iterated_lasso,
    iterated_least_norm,
    iterated_ridge,
)
from ordinate.tables.arrays import is_sparse

_FEW_COLUMNS = 500  # whose moments are soon solved
_FEW_ROWS = 1000  # which may be fitted without moments
_FEWEST_STEPS, _MOST_STEPS = 50, 5000
_SHARE = 0.1  # of the exact solver's work, which grows as the width cubed, that a failed attempt may cost


def sparse_answers(
    arrays: TrainingArrays, strengths: Sequence[tuple[float, float]], positive: bool
) -> list[IteratedFit] | None:
    """For one lasso and ridge strength, or one pair a target.

    None leaves the fit, and any refusal, to the exact solver.
    """
    x, responses, weights = arrays.x, arrays.y, arrays.table.whole.host_weights()
    (rows, width), targets = x.shape, responses.shape[1]
    if not is_sparse(x) or rows < _FEW_ROWS or not _FEW_COLUMNS < width < limits.MOMENT_COLUMNS - targets:
        return None
    weights = np.ones(rows) if weights is None else weights
    most_steps = min(int(_SHARE * width**3 / (targets * (x.nnz + rows))), _MOST_STEPS)
    if most_steps < _FEWEST_STEPS or weights.min() < 0 or not weights.any():
        return None
    x, answers = x.astype(np.float64, copy=False), []
    with np.errstate(all="ignore"), blas_threads(1):
        for y, (lasso, ridge) in zip(responses.T, np.broadcast_to(strengths, (targets, 2)).tolist()):
            given = x, y.astype(np.float64), weights, arrays.intercept
            if lasso:
                answer = iterated_lasso(*given, (lasso, ridge), positive, most_steps)
            elif positive:
                answer = None
            elif ridge:
                answer = iterated_ridge(*given, ridge, most_steps)
            else:
                answer = iterated_least_norm(*given, most_steps)
            if answer is None:
                return None
            answers.append(answer)
    return answers
