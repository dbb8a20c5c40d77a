"""The moments in a model file."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from ordinate import limits
from ordinate.design.design import Design
from ordinate.fitted.levels.base import Levels
from ordinate.kernels.pair import Pair
from ordinate.kernels.rows import INTERCEPT
from ordinate.model.file import schema
from ordinate.model.file.matrices import require, restored, restored_sums, stored, stored_sums
from ordinate.moments.absorbed.levels import LevelSums, beside
from ordinate.moments.absorbed.panel import Links, Panel
from ordinate.moments.cells import diagonals
from ordinate.moments.moments import Moments


def stored_moments(moments: Moments) -> schema.Moments:
    levels, (high, low, cells) = moments.level_sums, stored_sums(moments.held)
    return schema.Moments(
        keys=[list(key) for key in moments.keys],
        exponents=moments.exponents.tolist(),
        count=float(moments.counts[0]),
        log_weights=float(moments.log_weights[0]),
        precision=moments.precision,
        rounding=moments.rounding,
        high=high,
        low=low,
        cells=cells,
        level_high=None if levels is None else stored(levels.sums.hi),
        level_low=None if levels is None else stored(levels.sums.lo),
        links=_links(levels) if isinstance(levels, Panel) else [],
        slopes=_slopes(levels.categories) if levels else [],
    )


def _slopes(categories: Sequence[LevelSums]) -> list[schema.SlopeSums | None]:
    def of(category: LevelSums) -> schema.SlopeSums:
        sums = category.blocks[:, :, 1:].reshape(len(category.labels), -1)
        return schema.SlopeSums(list(map(list, category.slope_keys)), stored(sums.hi), stored(sums.lo))

    found = [of(category) if category.slope_keys else None for category in categories]
    return found if any(found) else []


def _links(panel: Panel) -> list[schema.Links]:
    found = []
    for pair in sorted(panel.links):
        a, b, sums = panel.entries(*pair, merged=True)
        rows = sums.hi[:, -1].tolist() if sums.shape[1] > 1 else None
        slopes = (stored(half[:, 1:-1]) if sums.shape[1] > 2 else None for half in (sums.hi, sums.lo))
        weights = sums.hi[:, 0].tolist(), sums.lo[:, 0].tolist()
        found.append(schema.Links(a.tolist(), b.tolist(), *weights, rows, *slopes))
    return found


def restored_moments(saved: schema.Moments, design: Design, levels: Levels) -> Moments:
    keys, size = tuple(map(tuple, saved.keys)), len(saved.keys)
    require(keys[0] == INTERCEPT and len(set(keys)) == size == len(saved.exponents), "the moments' keys")
    cells = size * max(size, len(levels.effects))
    require(cells <= limits.MODEL_FILE_BYTES // 4, "the size of the moments")  # as many as "0.0," would give
    terms = design.with_instruments().formula.terms
    for term, column, *cell in keys:
        factors = terms[term] if term >= 0 else ()  # type: ignore[index, operator]
        are_levels = all(isinstance(level, str) for level in cell)
        categories = sum(bool(design.category(factor)) for factor in factors)
        require(len(cell) == categories and isinstance(column, int) and are_levels, "the moments' keys")
    level_sums = _level_sums(saved, levels.labels) if levels else None
    slope_keys = tuple(own.slope_keys for own in level_sums.categories) if level_sums else ()
    require(slope_keys == levels.slope_keys, "the sums of the levels' slopes")
    sums = restored_sums(saved)
    squares = diagonals(sums).hi[0]
    require(squares[0] > 0 and (squares >= 0).all(), "the moments' diagonal")
    exponents, totals = np.array(saved.exponents), (np.array([saved.count]), np.array([saved.log_weights]))
    return Moments(keys, sums, exponents, *totals, ("",), level_sums, saved.precision, saved.rounding)


def _categories(saved: schema.Moments, labels: Sequence[Sequence[str]]) -> Iterator[LevelSums]:
    slopes = saved.slopes or [None] * len(labels)
    require(len(slopes) == len(labels), "the sums of the levels' slopes")
    keys = [tuple(map(tuple, own.keys)) if own else () for own in slopes]
    ends = np.cumsum([0, *(len(names) * (1 + len(own)) for names, own in zip(labels, keys))]).tolist()
    require(ends[-1] * len(saved.keys) <= limits.MODEL_FILE_BYTES // 4, "the size of the levels' sums")
    sums = Pair(*(restored(half, ends[-1], len(saved.keys)) for half in (saved.level_high, saved.level_low)))
    for names, own, slope_keys, start, end in zip(labels, slopes, keys, ends, ends[1:]):
        flat, count = sums[start:end], len(slope_keys)
        if own:
            squares = Pair(*(restored(half, len(names), (count + 1) * count) for half in (own.high, own.low)))
            flat = beside(flat, squares.reshape(end - start, count)).reshape(len(names), -1)
        yield LevelSums.of_group(names, flat, slope_keys)


def _level_sums(saved: schema.Moments, labels: Sequence[Sequence[str]]) -> LevelSums | Panel:
    categories = tuple(_categories(saved, labels))
    if len(categories) == 1:
        return categories[0]
    pairs, links = list(combinations(range(len(categories)), 2)), {}
    require(len(saved.links) == len(pairs), "the list of links between levels")
    for pair, own in zip(pairs, saved.links):
        a, b = np.array(own.first), np.array(own.second)
        weights = Pair.of(np.transpose([own.high, own.rows] if own.rows else [own.high]))
        weights.lo[:, 0] = own.low
        if more := categories[pair[0]].width * categories[pair[1]].width - 1:
            require(own.rows, "a link between levels")
            slopes = Pair(*(restored(half, len(a), more) for half in (own.slope_high, own.slope_low)))
            weights = beside(beside(weights[:, :1], slopes), weights[:, 1:])
        for places, k in zip((a, b), pair):
            totals = categories[k].totals.hi[:, 0]
            require(places.max() < len(totals) and totals.min() > 0, "a link between levels")
            found = np.bincount(places, own.high, len(totals))
            require(np.allclose(found, totals, rtol=1e-6, atol=0), "the weight of a link between levels")
        links[pair] = Links.of_entries((a, b, weights), *(categories[k].labels for k in pair))
    return Panel(categories, links)
