"""Turns a batch into rows of numbers. Categories stay codes, and every level gets a key."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce
from itertools import chain, product
from operator import mul
from typing import Any

import numpy as np

from ordinate import limits
from ordinate.design.bases.hats import Hats
from ordinate.design.design import Design
from ordinate.design.expressions import Evaluator
from ordinate.design.functions.cut import OUTSIDE, Cut
from ordinate.design.functions.kinds import Value, rounded
from ordinate.design.unusable import not_finite, outside_breaks
from ordinate.errors import LimitError
from ordinate.formula.functions import Function
from ordinate.formula.nodes import Name
from ordinate.formula.terms import Factor
from ordinate.kernels.pair import Floats, Ints, Mask, Pair
from ordinate.kernels.rows import INTERCEPT, Codes, Key, LevelCodes, Rows, Sparse, response_key, union
from ordinate.tables.arrays import ArrayBatch, is_sparse, on_host
from ordinate.tables.batch import Batch

AnyBatch = Batch | ArrayBatch
_Entry = tuple[int | Ints, Value]  # which of a factor's columns, for all rows or for each, and its value
_ONE = np.ones(1)


@dataclass(frozen=True, eq=False)
class Encoded:
    rows: Rows  # a column of ones, the terms, and each response less the offset
    offset: Value | None = None
    groupings: tuple[LevelCodes, ...] = ()  # the levels of each category that is absorbed or pooled
    unusable: tuple[tuple[Factor, Mask], ...] = ()  # where a factor is not finite

    def with_offset(self, linear: Pair) -> Pair:
        return linear if self.offset is None else linear + self.offset


@np.errstate(all="ignore")
def encode(
    design: Design,
    batch: AnyBatch,
    weights: Floats | None = None,
    *,
    predicting: bool = False,
    evaluator: Evaluator | None = None,
) -> Encoded:
    """When predicting there is no response, and a value that is not finite is reported, not refused."""
    if isinstance(batch, ArrayBatch):
        return Encoded(_array_rows(batch, weights))
    if (width := design.entries) * batch.count > 2 * limits.WIDE_CELLS:
        raise LimitError(f"The formula gives {width:,} columns, too many to hold. Cross fewer bases.")
    evaluator = evaluator or Evaluator(design, batch)
    unusable = []

    def entries(factor: Factor, hats: Hats | None) -> list[_Entry]:
        if hats is None:
            return list(enumerate(finite(factor)))
        assert isinstance(factor.node, Function)
        argument, touched = factor.node.argument, evaluator.hats(factor.node, hats)
        if not (isinstance(argument, Name) and batch.is_finite(argument.name)):
            finite(factor, [touched[0][1]])
        return list(touched)

    def finite(factor: Factor, columns: list[Value] | None = None) -> list[Value]:
        columns = columns or evaluator.columns(factor.node)
        if isinstance(factor.node, Name) and batch.is_finite(factor.node.name):
            return columns
        if not all(np.isfinite(rounded(column)).all() for column in columns):
            bad = np.asarray(~np.isfinite(np.column_stack(list(map(rounded, columns)))).all(axis=1))
            if not predicting:
                raise not_finite(factor, batch, int(bad.argmax()), design)
            unusable.append((factor, bad))
        return columns

    roles = list(enumerate(design.roles))
    numbers = {place: entries(design.factors[place], hats) for place, (name, hats) in roles if not name}
    levels = {place: _in_use(evaluator.levels(name)) for place, (name, _) in roles if name}
    for place, found in levels.items():
        factor = design.factors[place]
        if OUTSIDE in found.labels and isinstance(cut := factor.bare, Cut):
            outside = found.codes == found.labels.index(OUTSIDE)
            if not predicting:
                shown = factor if cut is factor.node else Factor(cut, cut.key)
                raise outside_breaks(shown, cut, design, batch, int(outside.argmax()))
            unusable.append((factor, outside))
    dense: list[tuple[Sequence[Key], Any]] = [([INTERCEPT], _ones(batch.count))]
    sparse = _SparseBuilder(batch.count)
    for index, (numeric, categorical, widths) in enumerate(design.term_roles):
        categories = [levels[place] for place in categorical]
        if widths is not None:
            sparse.add_hats(index, categories, [numbers[place] for place in numeric], widths)
            continue
        parts = _products([[value for _, value in numbers[place]] for place in numeric])
        if categories:
            sparse.add(index, categories, parts)
        elif parts and len(parts[0].shape) > 1:
            dense.append((_keys(index, parts[0].shape[1]), parts[0]))
        else:
            dense += [([(index, j)], half) for j, part in enumerate(parts) for half in _halves(part)]
    offsets = [finite(factor)[0] for factor in design.formula.offsets]
    offset = sum(offsets[1:], Pair.of(offsets[0])) if offsets else None
    for index, response in enumerate(() if predicting else design.formula.responses):
        y = finite(response)[0]
        less_offset = y if offset is None else Pair.of(y) - offset
        dense += [([response_key(index)], half) for half in _halves(less_offset)]
    keys, columns = zip(*dense)
    rows = Rows(batch.count, (*chain(*keys), *sparse.keys), columns, sparse.built(), weights)
    groupings = []
    for grouping, slope_design in zip(design.formula.groupings, design.slope_designs):
        found = evaluator.levels_of(grouping)
        if grouping.slopes:
            slopes = encode(slope_design, batch, predicting=predicting, evaluator=evaluator)
            found = _with_slopes(found, slopes.rows)
            unusable += [each for each in slopes.unusable if each[0] not in design.factors]
        groupings.append(LevelCodes.of(found))
    return Encoded(rows, offset, tuple(groupings), tuple(unusable))


def _with_slopes(levels: Codes[str], slopes: Rows) -> LevelCodes:
    keys, places = union((), slopes.keys)
    columns = slopes.arranged(places - 1, len(keys) - 1).T
    return LevelCodes(levels.codes, levels.labels, keys[1:], tuple(columns))


def _in_use(levels: Codes[str]) -> Codes[str]:
    """Without the labels that no row has."""
    return levels if len(levels.codes) and len(levels.labels) == 1 else levels.take(slice(None))


def _ones(count: int) -> Floats:
    return np.ndarray(count, np.float64, _ONE, strides=(0,))


def _halves(value: Value) -> list[Floats]:
    if isinstance(value, Pair):
        return [value.hi, value.lo] if value.lo.any() else [value.hi]
    return [value]


def _products(factors: list[list[Value]]) -> list[Value]:
    """Every product of one column from each factor, the first factor varying fastest."""
    if len(factors) < 2:
        return factors[0] if factors else []
    return [reduce(mul, others, Pair.of(first)) for first, *others in product(*reversed(factors))]


def _cells(categories: list[Codes[str]]) -> tuple[Ints, list[tuple[str, ...]]]:
    """Each row's code, and the combinations of levels that occur."""
    codes, cells = categories[0].codes, list[tuple[str, ...]]((label,) for label in categories[0].labels)
    for other in categories[1:]:
        present, codes = np.unique(codes * len(other.labels) + other.codes, return_inverse=True)
        cells = [(*cells[i], other.labels[j]) for i, j in zip(*np.divmod(present, len(other.labels)))]
    return codes, cells


@lru_cache(maxsize=256)
def _keys(term: int, count: int) -> list[Key]:
    return [(term, j) for j in range(count)]


class _SparseBuilder:
    def __init__(self, count: int) -> None:
        self.count = count
        self.keys: list[Key] = []
        self.entries: list[tuple[Ints, Floats | None]] = []

    def add(self, term: int, categories: list[Codes[str]], parts: list[Value]) -> None:
        codes, cells = _cells(categories)
        halves = [(j, half) for j, part in enumerate(parts) for half in _halves(part)]
        for j, values in halves or ((0, None),):
            self.entries.append((codes + len(self.keys), values))
            self.keys += [(term, j, *cell) for cell in cells]

    def add_hats(
        self, term: int, categories: list[Codes[str]], factors: list[list[_Entry]], widths: list[int]
    ) -> None:
        """A term with hats in it costs a row only the columns that the row touches."""
        codes, cells = _cells(categories) if categories else (0, [()])
        count = math.prod(widths)
        if (width := count * len(cells)) > limits.DESIGN_COLUMNS:
            raise LimitError(f"A term has {width:,} columns, too many to hold. Cross fewer bases.")
        touched: list[tuple[Any, Floats | None]] = [(codes + len(self.keys), None)]
        for place, entries in enumerate(factors):
            stride = len(cells) * math.prod(widths[:place])
            own = [(j if stride == 1 else j * stride, rounded(value)) for j, value in entries]
            touched = [(at + j, x if left is None else left * x) for at, left in touched for j, x in own]
        self.entries += touched
        keys = _keys(term, count)
        self.keys += [(*key, *cell) for key in keys for cell in cells] if categories else keys

    def built(self) -> Sparse | None:
        if not self.entries:
            return None
        indices = _by_row([codes for codes, _ in self.entries])
        values = None
        if any(given is not None for _, given in self.entries):
            values = _by_row([_ones(self.count) if v is None else v for _, v in self.entries])
        return Sparse(np.arange(self.count + 1) * len(self.entries), indices, values, len(self.keys))


def _by_row(columns: list[Any]) -> Any:
    return np.concatenate(columns) if len(columns[0]) == 1 else np.stack(columns, axis=1).reshape(-1)


def array_keys(batch: ArrayBatch) -> tuple[tuple[Key, ...], tuple[Key, ...]]:
    responses = 0 if batch.responses is None else batch.responses.shape[1]
    x_keys = tuple([(j, 0) for j in range(batch.predictors.shape[1])])
    return x_keys, tuple(map(response_key, range(responses)))


def _array_rows(batch: ArrayBatch, weights: Floats | None) -> Rows:
    x, (x_keys, y_keys) = on_host(batch.predictors), array_keys(batch)
    y = () if batch.responses is None else (on_host(batch.responses),)
    if not is_sparse(x):
        return Rows(batch.count, (INTERCEPT, *x_keys, *y_keys), (_ones(batch.count), x, *y), None, weights)
    starts, indices, values = x.indptr.astype(np.int64), x.indices.astype(np.int64), x.data.astype(np.float64)
    sparse = Sparse(starts, indices, values, x.shape[1])
    return Rows(batch.count, (INTERCEPT, *y_keys, *x_keys), (_ones(batch.count), *y), sparse, weights)
