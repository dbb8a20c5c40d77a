"""Finds the covariances of least deviance, in few factorings.

Fisher's scoring comes first. It is linear in the covariances, so it is exact for balanced data and near from
any start. Newton's steps on the Cholesky factors then finish. In those a variance at zero or a correlation at
±1 is an ordinary minimum, so they are as quick there.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ordinate.estimators.mixed.criterion import Block, Point
from ordinate.kernels.pair import Floats, Mask

_LEAST, _MOST = 1e-9, 1e12  # of a variance, in its block's unit. The least stands for zero
_SCORINGS, _CUTS, _STEPS, _HALVINGS = 30, 8, 200, 20
_LEAST_KEPT = 0.03  # of a variance in one scoring, so that none sticks at zero
# Falls in the deviance that a step promises.
_NEAR = 1.0  # where Newton's steps take over
_TRUSTED = 1e-6  # the step needs no check, which rounding could fail
_SETTLED = 1e-9  # the last step, since it leaves an error of about the square of that
_FLAT = 1e-9  # curvature below this share, as where two variances can trade places, gives no step
_ROUNDING = 1e-13  # of a curvature
_UNDETERMINED = 2e-7
_RESTARTS = 30, 3, 0.3  # their spreads, over those of the first start
_FEW_LEVELS, _CHEAP = 6, 500  # the second counts draws


def minimum(start: Point) -> tuple[Point, bool]:
    """Also whether it converged. Slopes of very few levels may have several minima, hence the restarts."""
    found, converged = _local_minimum(start)
    levels = start.criterion.levels.blocks
    has_few = any(len(own) <= _FEW_LEVELS and own.shape[1] > 1 for own in levels)
    if has_few and found.factor.size <= _CHEAP:
        draws = np.random.default_rng(0)
        for size in _RESTARTS:
            blocks = [own.times(size * draws.normal(size=(len(own.variances),) * 2)) for own in start.blocks]
            rival, has_converged = _local_minimum(_at(start, blocks))
            if has_converged and rival.deviance < found.deviance - 1e-4:
                found, converged = rival, True
    return found, converged


def _local_minimum(point: Point) -> tuple[Point, bool]:
    for _ in range(_SCORINGS):
        if (better := _scored(point)) is None:
            break
        point = better
    last = np.inf
    for _ in range(_STEPS):
        step, fall = _newton_step(point)
        if fall < _SETTLED or last / 2 < fall < _TRUSTED / 100:
            return _at(point, _with_zeros(point, _moved(point, step))), True
        trials = (_at(point, _moved(point, step / 2**halvings)) for halvings in range(_HALVINGS))
        most = point.deviance + (1.0 if fall < _TRUSTED else 0.0)
        if (better := next((trial for trial in trials if trial.deviance < most), None)) is None:
            return _at(point, _with_zeros(point, point.blocks)), fall < 1e-3 or is_capped(point.blocks)
        point, last = better, fall
    return point, is_capped(point.blocks)


def is_capped(blocks: Sequence[Block]) -> bool:
    """Whether some variance is so large that it leaves no digits for the noise."""
    return any(block.variances[0] > _MOST / 2 * block.unit for block in blocks)


def _at(point: Point, blocks: Sequence[Block]) -> Point:
    bounded = [b._replace(variances=b.variances.clip(_LEAST * b.unit, _MOST * b.unit)) for b in blocks]
    return replace(point, blocks=bounded)


def _triangles(point: Point, values: Floats) -> Iterator[tuple[Block, Floats]]:
    """Each block, with its own values as a lower triangle."""
    start = 0
    for block in point.blocks:
        upper = np.zeros((len(block.variances),) * 2)
        at = np.triu_indices(len(upper))
        upper[at], start = values[start : start + len(at[0])], start + len(at[0])
        yield block, upper.T


def _moving(point: Point) -> Mask:
    """The directions that are not held at a bound, or by a variance that the data say nothing of."""
    found, each = point.derivatives, []
    for (block, slopes), (_, traces) in zip(
        _triangles(point, found.gradient), _triangles(point, found.traces)
    ):
        sizes, slopes = block.variances / block.unit, slopes.diagonal()
        held = ((sizes < 2 * _LEAST) & (slopes >= 0)) | (
            np.abs(traces.diagonal()) < 1e-6 * np.minimum(sizes, 0.1)
        )
        columns, rows = np.triu_indices(len(sizes))
        is_capped = (sizes > _MOST / 2) & (slopes < 0)
        each.append(~np.where(rows == columns, (held | is_capped)[rows], held[rows] & held[columns]))
    return np.concatenate([np.empty(0, bool), *each])


def _descent(matrix: Floats, gradient: Floats, moving: Mask) -> Floats:
    """−matrix⁻¹·gradient, with each eigenvalue taken as positive, so that it leads downhill."""
    scales, step = np.sqrt(np.abs(matrix.diagonal()[moving]) + _ROUNDING), np.zeros(len(gradient))
    values, vectors = np.linalg.eigh(matrix[np.ix_(moving, moving)] / np.outer(scales, scales))
    along = (gradient[moving] / scales) @ vectors * np.abs(values) / (values**2 + _FLAT**2)
    step[moving] = -vectors @ along / scales
    return step


def _scored(point: Point) -> Point | None:
    """None once it gains little. A variance that would turn negative is held small, and the others adjust."""
    found, count, moving = point.derivatives, point.criterion.count, _moving(point)
    of_noise = 0 * found.traces if point.criterion.dispersion else found.traces / count
    information = found.information - count * np.outer(of_noise, of_noise)
    matrix, gradient = information, found.gradient
    for _ in range(_CUTS):
        step = _descent(matrix, gradient, moving)
        noise = max(1 - float(of_noise @ step), 0.01)  # the share of σ² that the step leaves
        if not (cuts := list(_overshot(point, step / noise))):
            break
        for cut in cuts:  # a stiff spring holds cut·step/noise at the least
            cut = cut - (1 - _LEAST_KEPT) * of_noise
            stiffness = 1e4 * (cut**2 @ np.abs(information.diagonal())) / (cut @ cut) ** 2
            matrix = matrix + stiffness * np.outer(cut, cut)
            gradient = gradient + stiffness * (1 - _LEAST_KEPT) * cut
    if -step @ found.gradient < _NEAR:
        return None
    blocks = []
    for block, lower in _triangles(point, step / noise):
        values, vectors = np.linalg.eigh(lower + lower.T)
        blocks.append(block.times(vectors * np.sqrt(np.clip(1 + values, _LEAST_KEPT / 2, 1e4))))
    better = _at(point, blocks)
    return better if better.deviance < point.deviance - _NEAR / 10 else None


def _overshot(point: Point, step: Floats) -> Iterator[Floats]:
    """For each block that a scoring step takes too far, what gives the change in its least variance."""
    start = 0
    for _, lower in _triangles(point, step):
        (values, vectors), at = np.linalg.eigh(lower + lower.T), np.triu_indices(len(lower))
        if 1 + values[0] < _LEAST_KEPT / 2:
            own = 2 * np.outer(vectors[:, 0], vectors[:, 0])[at]
            yield np.pad(own, (start, len(step) - start - len(own)))
        start += len(at[0])


def _newton_step(point: Point) -> tuple[Floats, float]:
    """Also the fall that it promises."""
    found, criterion = point.derivatives, point.criterion
    hessian = found.hessian()
    if not criterion.dispersion:
        hessian -= np.outer(found.sizes, found.sizes) / criterion.count
    step = _descent(hessian, found.gradient, _moving(point))
    return step, float(-step @ found.gradient / 2)


def _moved(point: Point, step: Floats) -> list[Block]:
    """A step in which some spread would grow more than tenfold is shortened."""
    longest = max(
        (float(np.abs(lower.diagonal()).max()) for _, lower in _triangles(point, step)), default=0.0
    )
    each = _triangles(point, step / max(longest / 10, 1.0))
    return [block.times(np.eye(len(lower)) + lower) for block, lower in each]


def _with_zeros(point: Point, blocks: Sequence[Block]) -> list[Block]:
    """A variance that the data say nothing of is still where it started. Take it as zero instead."""
    found = []
    for block, (_, traces) in zip(blocks, _triangles(point, point.derivatives.traces)):
        is_zero = (np.arange(len(traces)) >= block.rank) | (traces.diagonal() < _UNDETERMINED)
        order, variances = np.argsort(is_zero, kind="stable"), np.where(is_zero, 0.0, block.variances)
        found.append(block._replace(axes=block.axes[:, order], variances=variances[order]))
    return found
