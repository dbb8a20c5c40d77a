"""`smooth(a, b, c, …)`: radial basis functions, in which three or more columns act together."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, islice
from typing import ClassVar
from zlib import crc32

import numpy as np

from ordinate import limits
from ordinate.design.bases.smooth import CubicSmooth, Smooth
from ordinate.design.functions.kinds import State, count_option
from ordinate.formula.functions import Categorical, Check, Function, Misuse
from ordinate.formula.nodes import Call, columns_in
from ordinate.kernels.pair import Floats

ROUNDING = 1e-4  # added to a squared distance, so that a bump's tip has a slope


def distances(points: Floats, others: Floats) -> Floats:
    """Between each row of the one and each of the other. One product gives all of ‖a‖² − 2a·b + ‖b‖²."""
    left, right = np.ones((len(points), points.shape[1] + 2)), np.ones((len(others), others.shape[1] + 2))
    left[:, 2:], left[:, 0] = points, np.einsum("ij,ij->i", points, points)
    right[:, 2:], right[:, 1] = -2 * others, np.einsum("ij,ij->i", others, others) + ROUNDING
    return np.asarray(np.sqrt(squares := left @ right.T, out=squares))


def kernel(points: Floats, others: Floats) -> Floats:
    """Matérn's of order ½, exp(−distance)."""
    found = np.negative(each := distances(points, others), out=each)
    return np.asarray(np.exp(found, out=found))


def level_numbers(labels: Iterable[str]) -> Floats:
    """Where only numbers will do, a level is known by its hash."""
    return np.array([crc32(label.encode()) for label in labels], dtype=np.float64)


@dataclass(frozen=True, eq=False)
class ColumnScale:
    """Puts one column on a standard scale. It is straight between its knots, and flat beyond them."""

    knots: Floats
    heights: Floats
    labels: tuple[str, ...] = ()  # if any, the knots are their `level_numbers`. Any other level is at zero

    def __call__(self, x: Floats) -> Floats:
        heights = np.where(np.isfinite(x), np.interp(x, self.knots, self.heights), np.nan)
        return np.where(np.isin(x, self.knots), heights, 0.0) if self.labels else heights

    def slopes(self, x: Floats) -> Floats:
        """At a knot, as those of hats."""
        rises = np.diff(self.heights) / np.diff(self.knots)
        is_inside = (self.knots[0] <= x) & (x <= self.knots[-1])
        return np.where(is_inside, rises[self.knots[1:-1].searchsorted(x, side="right")], 0.0)

    def state(self) -> list[float]:
        """Two sizes; the labels, as the bytes of their JSON; the knots; the heights."""
        labels = json.dumps(self.labels).encode()
        return [len(labels), len(self.knots), *labels, *self.knots, *self.heights]


@dataclass(frozen=True, eq=False)
class Bumps:
    """A row's point is its scaled columns times the metric. Each column is the kernel at one centre."""

    scales: tuple[ColumnScale, ...]
    metric: Floats  # columns × coordinates, which are as many
    centres: Floats  # bumps × coordinates

    def points(self, columns: Sequence[Floats]) -> Floats:
        return np.column_stack([scale(x) for scale, x in zip(self.scales, columns)]) @ self.metric

    def __call__(self, columns: Sequence[Floats]) -> Floats:
        return kernel(self.points(columns), self.centres)

    def derivatives(self, columns: Sequence[Floats], rates: Sequence[Floats | float]) -> Floats:
        """Given each column's own derivative."""
        each = zip(self.scales, columns, rates)
        moves = np.column_stack([scale.slopes(x) * rate for scale, x, rate in each]) @ self.metric
        apart = distances(points := self.points(columns), self.centres)
        towards = moves @ self.centres.T - (moves * points).sum(axis=1)[:, None]
        return np.asarray(np.exp(-apart) * towards / apart)

    def state(self) -> State:
        """The number of columns; each scale's state; the metric; the centres."""
        scales = (own.state() for own in self.scales)
        return tuple(map(float, chain([len(self.scales)], *scales, self.metric.flat, self.centres.flat)))


@lru_cache(maxsize=16)
def bumps_of(state: State) -> Bumps:
    values = iter(state)

    def taken(count: int) -> Floats:
        return np.array(list(islice(values, count)))

    count, scales = int(next(values)), []
    for _ in range(min(count, limits.JOINT_COLUMNS)):
        length, size = taken(2).astype(int).tolist()
        labels = tuple(map(str, json.loads(bytes(map(int, taken(length))))))
        scales.append(ColumnScale(taken(size), taken(size), labels))
    metric = taken(count * count).reshape(count, count)
    return Bumps(tuple(scales), metric, np.array(list(values)).reshape(-1, count))


class Joint(Smooth):
    """Its state is its `Bumps`, which `training/auto/joint_search.py` learns with the response's help."""

    takes: ClassVar = {"df": count_option(None, limits.BUMPS, least=4)}
    reads = "any"
    degree = 0

    @classmethod
    def of(cls, name: str, call: Call, check: Check) -> Function:
        for argument in call.arguments:
            if isinstance(check(argument, whole_factor=True), Categorical):
                raise Misuse(argument, "In a smooth of three or more columns, write the column by itself.")
        arguments = tuple(map(check, call.arguments))
        if not all(map(columns_in, arguments)) or len(set(arguments)) < len(arguments):
            raise Misuse(call, "smooth(a, b, c) takes different columns, and then only df=.")
        if len(arguments) > limits.JOINT_COLUMNS:
            raise Misuse(call, f"smooth() takes at most {limits.JOINT_COLUMNS} columns. Leave some out.")
        options = cls.checked_options(name, Call(name, arguments[:1], call.options, span=call.span))
        return cls(name, arguments, span=call.span).with_options(options)

    def learn(self, summary: Bumps) -> State:
        return summary.state()

    def width(self, state: State) -> int:
        return len(bumps_of(state).centres) if state else int(self.option("df") or limits.BUMPS)

    def accepts(self, state: State) -> bool:
        try:
            bumps = bumps_of(state)
        except (ValueError, StopIteration):
            return False
        return (
            len(bumps.scales) == len(self.arguments)
            and 0 < len(bumps.centres) <= limits.BUMPS
            and all(len(own.knots) > 1 and (np.diff(own.knots) > 0).all() for own in bumps.scales)
        )


class AnySmooth(Function):
    """What `smooth` spells, by the number of its columns."""

    @classmethod
    def of(cls, name: str, call: Call, check: Check) -> Function:
        return (Joint if columns_in(*call.arguments[2:]) else CubicSmooth).of(name, call, check)
