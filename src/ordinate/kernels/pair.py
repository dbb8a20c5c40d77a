"""Double-double arrays: each number is the unevaluated sum of a pair of doubles, about 106 bits."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]
Operation = TypeVar("Operation", bound=Callable[..., "Pair"])

STRIP = 64  # rows of a matrix, which stay in the cache between the steps that they go through
_BLOCK = 15_000  # numbers


def two_sum(a: Any, b: Any) -> tuple[Any, Any]:
    """Return (s, e) with s = fl(a + b) and s + e = a + b exactly (Knuth)."""
    s = a + b
    b_part = s - a
    return s, (a - (s - b_part)) + (b - b_part)


def two_product(a: Any, b: Any) -> tuple[Any, Any]:
    """Return (p, e) with p = fl(a·b) and p + e = a·b exactly (Dekker).

    It uses operators alone, so it serves any array library.
    """
    a_hi, b_hi = _upper_half(a), _upper_half(b)
    a_lo, b_lo, p = a - a_hi, b - b_hi, a * b
    return p, ((a_hi * b_hi - p) + a_hi * b_lo + a_lo * b_hi) + a_lo * b_lo


def _upper_half(a: Any) -> Any:
    spread = 134217729.0 * a  # 2²⁷ + 1
    return spread - (spread - a)


def _in_blocks(operation: Operation) -> Operation:
    """A long array is taken a few rows at a time, so that the many intermediate ones stay in the cache."""

    @wraps(operation)
    def blocked(first: Pair, second: Pair | ArrayLike) -> Pair:
        if first.hi.size <= 2 * _BLOCK:
            return operation(first, second)
        other = second if isinstance(second, Pair) else np.asarray(second)
        shape = np.broadcast_shapes(first.shape, other.shape)
        if shape[0] == 1 and first.shape == other.shape:  # one group's moments
            return blocked(first[0], other[0])[None]
        step = _BLOCK * shape[0] // math.prod(shape)
        if shape != first.shape or not step:
            return operation(first, second)
        is_long = len(other.shape) == len(shape) and other.shape[0] > 1
        result = Pair(np.empty(shape), np.empty(shape))
        for start in range(0, shape[0], step):
            rows = slice(start, start + step)
            result[rows] = operation(first[rows], other[rows] if is_long else other)
        return result

    return cast(Operation, blocked)


@dataclass(frozen=True, slots=True, eq=False)
class Pair:
    """hi + lo, where `hi` is the nearest double."""

    hi: Floats
    lo: Floats

    __array_ufunc__ = None  # so that `array * pair` is refused rather than done item by item

    @staticmethod
    def of(value: Pair | ArrayLike) -> Pair:
        if isinstance(value, Pair):
            return value
        hi = np.asarray(value, dtype=np.float64)
        return Pair(hi, np.zeros(hi.shape))

    @staticmethod
    def zeros(*shape: int) -> Pair:
        return Pair(np.zeros(shape), np.zeros(shape))

    @staticmethod
    def joined(parts: Sequence[Pair]) -> Pair:
        """One after another, along the first axis."""
        return Pair(np.concatenate([part.hi for part in parts]), np.concatenate([part.lo for part in parts]))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.hi.shape

    def __getitem__(self, index: Any) -> Pair:
        return Pair(self.hi[index], self.lo[index])

    def __setitem__(self, index: Any, value: Pair) -> None:
        self.hi[index], self.lo[index] = value.hi, value.lo

    def take(self, places: Ints, axis: int) -> Pair:
        """Faster than indexing, and the result is contiguous."""
        return Pair(self.hi.take(places, axis), self.lo.take(places, axis))

    def square(self, places: Ints) -> Pair:
        """These rows and columns of a stack of matrices, contiguous."""
        result = Pair(*np.empty((2, self.shape[0], len(places), len(places))))
        for whole, taken in (self.hi, result.hi), (self.lo, result.lo):
            for first in range(0, len(places), STRIP):
                own = slice(first, first + STRIP)
                whole.take(places[own], 1).take(places, 2, taken[:, own], "wrap")
        return result

    def copy(self) -> Pair:
        return Pair(self.hi.copy(), self.lo.copy())

    def reshape(self, *shape: int) -> Pair:
        return Pair(self.hi.reshape(shape), self.lo.reshape(shape))

    def transposed(self) -> Pair:
        return Pair(self.hi.swapaxes(-1, -2), self.lo.swapaxes(-1, -2))

    def scaled(self, exponent: ArrayLike) -> Pair:
        """Multiply by 2^exponent, which is exact."""
        powers = np.asarray(exponent, dtype=np.int32)
        return Pair(np.ldexp(self.hi, powers), np.ldexp(self.lo, powers)) if powers.any() else self

    def __neg__(self) -> Pair:
        return Pair(-self.hi, -self.lo)

    @_in_blocks
    def __add__(self, other: Pair | ArrayLike) -> Pair:
        if not isinstance(other, Pair):
            hi, lost = two_sum(self.hi, other)
            return _normalised(hi, lost + self.lo)
        hi, lost = two_sum(self.hi, other.hi)
        return _normalised(hi, lost + (self.lo + other.lo))

    @_in_blocks
    def __sub__(self, other: Pair | ArrayLike) -> Pair:
        return self + (-other if isinstance(other, Pair) else np.negative(other))

    @_in_blocks
    def __mul__(self, other: Pair | ArrayLike) -> Pair:
        if not isinstance(other, Pair):
            hi, lost = two_product(self.hi, other)
            return _normalised(hi, lost + self.lo * np.asarray(other))
        hi, lost = two_product(self.hi, other.hi)
        return _normalised(hi, lost + (self.lo * other.hi + self.hi * other.lo))

    @_in_blocks
    def __truediv__(self, other: Pair | ArrayLike) -> Pair:
        divisor = Pair.of(other)
        quotient = self.hi / divisor.hi
        return _normalised(quotient, (self - divisor * quotient).hi / divisor.hi)

    def sqrt(self) -> Pair:
        root = np.sqrt(self.hi)
        return _normalised(root, (self - Pair(*two_product(root, root))).hi / np.where(root > 0, 2 * root, 1))

    def sum(self, axis: int = 0) -> Pair:
        """Add along an axis by halves, so that the error grows with the logarithm of its length."""
        rest = Pair(np.moveaxis(self.hi, axis, 0), np.moveaxis(self.lo, axis, 0))
        if rest.shape[0] == 0:
            return Pair.zeros(*rest.shape[1:])
        while (n := rest.shape[0]) > 1:
            halved = rest[: n // 2] + rest[n - n // 2 :]
            if n % 2:
                halved[:1] = halved[:1] + rest[n // 2 : n // 2 + 1]
            rest = halved
        return rest[0]


def _normalised(hi: Floats, lo: Floats) -> Pair:
    if not np.isfinite(lo).all():  # next to overflow the correction fails first: `hi` alone is the answer
        lo = np.where(np.isfinite(lo), lo, 0.0)
    total = hi + lo
    return Pair(total, lo - (total - hi))
