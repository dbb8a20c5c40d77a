"""Batch gradient descent on the moments: θ ← θ + R·(X'Wy − X'WXθ), whatever the number of rows."""

from dataclasses import dataclass, replace

import numpy as np

from ordinate.estimators.descent.tracing import BLOWN_UP, Tracer
from ordinate.kernels.pair import Floats, Pair
from ordinate.notes import Note
from ordinate.options import GradientDescent
from ordinate.solvers.problem import Problem
from ordinate.solvers.solution import Descent, Solution
from ordinate.solvers.ties import NO_TIES, Ties
from ordinate.text import counted

_ILL_CONDITIONED = 500  # the condition number past which the default takes up momentum


@dataclass(frozen=True, eq=False)
class _Quadratic:
    """The loss in the coordinates that descent walks in: half its gradient is curvature·v − pull."""

    curvature: Floats
    pull: Floats
    to_theta: Floats
    origin: Floats


def _quadratic(system: Problem, optimum: Solution, precondition: bool, ties: Ties) -> _Quadratic:
    """Preconditioning centres the columns, scales them to unit length and leaves out the aliased ones.

    It makes each block of tied columns orthonormal, since their prior is far stiffer for fast waves.
    """
    size, products = system.size, system.products[0]
    if not precondition:
        given = products.scaled(system.exponents[:, None] + system.exponents).hi
        return _Quadratic(given[:size, :size], given[:size, size], np.eye(size), np.zeros(size))
    first = int(system.intercept)
    if first:
        products = products - products[:, :1] * (products[:1] / products[0, 0])
    moving = np.flatnonzero(~optimum.aliased)[first:]
    norms = np.sqrt(products.hi[moving, moving])
    to_theta, origin = np.zeros((size, len(moving))), np.zeros(size)
    to_theta[moving, np.arange(len(moving))] = np.ldexp(1 / norms, -system.exponents[moving])
    if first:
        means = system.means()
        to_theta[0], origin[0] = -means[:size] @ to_theta, means[size]
    pull = np.ldexp(products.hi[moving, size] / norms, system.exponents[size])
    curvature = products.hi[np.ix_(moving, moving)] / norms / norms[:, None]
    blocks = (np.flatnonzero(np.isin(moving, at)) for at, _ in ties.blocks)
    whiten = Ties(
        [(at, np.linalg.inv(np.linalg.cholesky(curvature[np.ix_(at, at)])).T) for at in blocks]
    ).after
    return _Quadratic(whiten(whiten(curvature).T).T, whiten(pull), whiten(to_theta), origin)


def _rate_and_momentum(options: GradientDescent, top: float, bottom: float) -> tuple[float, float]:
    """From the curvature's extreme eigenvalues. Polyak's heavy ball is the fastest on a quadratic."""
    if options.learning_rate or options.line_search:
        return options.learning_rate or 0.0, options.momentum or 0.0
    if options.momentum is None and top > _ILL_CONDITIONED * bottom:
        return 3.9 / (top**0.5 + bottom**0.5) ** 2, ((top**0.5 - bottom**0.5) / (top**0.5 + bottom**0.5)) ** 2
    return (1 / top if options.momentum else min(2 / (top + bottom), 1.9 / top)), options.momentum or 0.0


@np.errstate(over="ignore", invalid="ignore")
def descend(
    problem: Problem, system: Problem, optimum: Solution, options: GradientDescent, ties: Ties = NO_TIES
) -> Solution:
    """Descend until the last move, and the bound ‖gradient‖ / least eigenvalue, are within `tol` of θ's size.

    `system` is the problem with any ridge penalty added. The exact `optimum` only measures the result.
    """
    quadratic, tracer = _quadratic(system, optimum, options.precondition, ties), Tracer()
    values = np.linalg.eigvalsh(quadratic.curvature) if len(quadratic.pull) else np.ones(1)
    top = max(float(values[-1]), 1e-300)
    zeros = 0 if options.precondition else int(optimum.aliased.sum())  # eigenvalues, of aliased columns
    bottom = max(float(values[min(len(values) - 1, zeros)]), 1e-18 * top)
    rate, momentum = _rate_and_momentum(options, top, bottom)
    stable = 2 * (1 + momentum) / top
    start_loss = system.misfit(Pair.of(quadratic.origin))[0] ** 2
    v, move, gradient, step = np.zeros(len(quadratic.pull)), np.zeros(len(quadratic.pull)), -quadratic.pull, 0
    while True:
        near = options.tol**2 * float(v @ v)
        converged = bool(move @ move <= near and gradient @ gradient <= near * bottom**2)
        loss = start_loss + float(v @ (gradient - quadratic.pull))
        last = converged or step == options.max_steps
        blown = rate >= stable and not loss <= start_loss * (1 if last else BLOWN_UP)
        if last or blown or tracer.wants(step):
            theta = quadratic.origin + quadratic.to_theta @ v
            norm, pull = system.misfit(Pair.of(theta)) if np.isfinite(theta).all() else (np.inf, theta)
            tracer.record(step, norm * norm, pull, rate, theta)
        if blown:
            raise tracer.diverged(f"at step {step}", rate, stable)
        if last:
            break
        if options.line_search:
            rate = float(gradient @ gradient) / max(float(gradient @ quadratic.curvature @ gradient), 1e-300)
        move = momentum * move - rate * gradient
        v, step = v + move, step + 1
        gradient = quadratic.curvature @ v - quadratic.pull

    solution = as_solution(problem, optimum, theta, converged, Descent("step", step, rate, momentum))
    solution = replace(solution, method="gradient descent", trace=tracer.trace())
    if not converged:
        advice = "Raise --max-steps, or use the exact solver."
        if not options.precondition:
            advice = "Leave out --no-precondition, or raise --max-steps."
        failure = f"Gradient descent did not converge in {counted(step, 'step')}. {advice}"
        return replace(solution, notes=(*optimum.notes, Note("unconverged", failure)))
    if optimum.residual_norm == 0:
        solution = replace(solution, residual_norm=0.0)
    return replace(solution, triangle=optimum.triangle, unit_errors=optimum.unit_errors)


def as_solution(
    problem: Problem, optimum: Solution, theta: Floats, converged: bool, descent: Descent
) -> Solution:
    """An iterate as a solution, with its distance from the optimum (relative, with unit columns)."""
    theta, norms = theta.copy(), problem.column_norms()[: problem.size]
    for column, relation in optimum.relations.items():
        theta += theta[column] * relation
        theta[column] = 0
    gap = float(np.hypot.reduce((theta - optimum.estimates.hi) * norms, initial=0.0))
    size = float(np.hypot.reduce(optimum.estimates.hi * norms, initial=0.0))
    distance = gap / size if size else float(gap > 0)
    digits = float(np.floor(-10 * np.log10(2 * distance + 1e-300))) / 10
    return replace(
        optimum,
        estimates=Pair.of(theta),
        residual_norm=problem.misfit(Pair.of(theta))[0],
        explained_norm=None,
        triangle=None,
        unit_errors=None,
        digits=max(0.0, min(optimum.digits or 0.0, digits)),
        converged=converged,
        descent=replace(descent, distance=distance),
    )
