"""An interior-point method that comes close to the least pinball loss in a few dozen steps."""

from collections.abc import Callable

import numpy as np

from ordinate.estimators.quantile.levelled import Levelled, Matrix
from ordinate.kernels.pair import Floats

_MOST_STEPS = 100
_GAP = 1e-5  # of the loss; the simplex method does the rest
_SHORT = 0.9995  # of the way to the boundary


def near_optimum(x: Matrix, y: Floats, weights: Floats, quantiles: Floats) -> tuple[Floats, int]:
    """Return the residuals, and the number of steps. The columns of x must be orthonormal.

    This is Mehrotra's predictor and corrector on the dual, as in Portnoy and Koenker (1997):
    maximise y'a subject to x'a = x'w(1 - q), a + s = w and a, s ≥ 0. The residual is `over` - `under`.
    """
    a, s = weights * (1 - quantiles), weights * quantiles
    residuals = y - x @ (y @ x)
    slack = float(np.abs(residuals).mean())
    if slack == 0:
        return residuals, 0
    # A heavy row starts no further from its bound than a light one, which keeps the start near the centre.
    room = slack * np.minimum(1, np.median(weights) / weights)
    over, under = np.maximum(residuals, 0) + room, np.maximum(-residuals, 0) + room
    step = 0
    while step < _MOST_STEPS:
        gap = float(a @ under + s @ over)
        # Each row's loss is capped, so that one wild row cannot make the gap look small.
        if gap <= _GAP * float(np.minimum(np.abs(residuals), slack) @ np.minimum(a + s, weights.mean())):
            break
        step += 1
        under_a, over_s = under / a, over / s
        ease = 1 / (under_a + over_s)
        try:
            fitted = _projection(x, ease)
        except np.linalg.LinAlgError:
            break

        da = ease * (residuals - fitted(residuals))
        d_under, d_over = -under - under_a * da, over_s * da - over
        primal, dual = _lengths(a, s, da, under, d_under, over, d_over)
        hoped = (a + primal * da) @ (under + dual * d_under) + (s - primal * da) @ (over + dual * d_over)
        centre = (hoped / gap) ** 3 * gap / (2 * len(y))

        to_under, to_over = (centre - da * d_under) / a, (centre + da * d_over) / s
        target = residuals + to_under - to_over
        moved = fitted(target)
        if not np.isfinite(moved).all():
            break
        da = ease * (target - moved)
        d_under, d_over = to_under - under - under_a * da, to_over - over + over_s * da
        primal, dual = _lengths(a, s, da, under, d_under, over, d_over)
        a, s = a + primal * da, s - primal * da
        under, over = under + dual * d_under, over + dual * d_over
        residuals = residuals - dual * moved
        slack = min(slack, 100 * float(np.partition(np.abs(residuals[::7]), len(y) // 8)[len(y) // 8]))
        if min(primal, dual) < 1e-10 or gap < 1e-30:
            break
    return residuals, step


def _projection(x: Matrix, weights: Floats) -> Callable[[Floats], Floats]:
    if isinstance(x, Levelled):
        return x.projection(weights)
    weighted = x * weights[:, None]
    inverse = np.linalg.inv(weighted.T @ x)
    return lambda y: x @ (inverse @ (weighted.T @ y))


def _lengths(
    a: Floats, s: Floats, da: Floats, under: Floats, d_under: Floats, over: Floats, d_over: Floats
) -> tuple[float, float]:
    """The longest steps, up to 1, that keep every variable positive."""
    primal = max(-(da / a).min(), (da / s).max(), _SHORT)
    dual = max(-(d_under / under).min(), -(d_over / over).min(), _SHORT)
    return _SHORT / primal, _SHORT / dual
