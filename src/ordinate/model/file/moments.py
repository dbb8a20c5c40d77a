"""The moments in a model file."""

from itertools import combinations

import numpy as np

from ordinate import limits
from ordinate.design.design import Design
from ordinate.fitted.levels import Levels
from ordinate.kernels.pair import Pair
from ordinate.kernels.rows import INTERCEPT
from ordinate.model.file import schema
from ordinate.model.file.matrices import require, restored, restored_sums, stored, stored_sums
from ordinate.moments.absorbed.levels import LevelSums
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
        high=high,
        low=low,
        cells=cells,
        level_high=None if levels is None else stored(levels.sums.hi),
        level_low=None if levels is None else stored(levels.sums.lo),
        links=_links(levels) if isinstance(levels, Panel) else [],
    )


def _links(panel: Panel) -> list[schema.Links]:
    found = []
    for pair in sorted(panel.links):
        a, b, sums = panel.entries(*pair, merged=True)
        high, *rows = sums.hi.T.tolist()
        low = sums.lo[:, 0].tolist()
        found.append(schema.Links(a.tolist(), b.tolist(), high, low, rows[0] if rows else None))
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
    level_sums = _level_sums(saved, levels) if levels else None
    sums = restored_sums(saved)
    squares = diagonals(sums).hi[0]
    require(squares[0] > 0 and (squares >= 0).all(), "the moments' diagonal")
    exponents, totals = np.array(saved.exponents), (np.array([saved.count]), np.array([saved.log_weights]))
    return Moments(keys, sums, exponents, *totals, level_sums=level_sums, precision=saved.precision)


def _level_sums(saved: schema.Moments, levels: Levels) -> LevelSums | Panel:
    shape = len(levels.effects), len(saved.keys)
    high, low = (levels.split(restored(half, *shape)) for half in (saved.level_high, saved.level_low))
    categories = tuple(map(LevelSums.of_group, levels.labels, map(Pair, high, low)))
    if len(categories) == 1:
        return categories[0]
    pairs, links = list(combinations(range(len(categories)), 2)), {}
    require(len(saved.links) == len(pairs), "the list of links between levels")
    for pair, own in zip(pairs, saved.links):
        a, b = np.array(own.first), np.array(own.second)
        weights = Pair.of(np.transpose([own.high, own.rows] if own.rows else [own.high]))
        weights.lo[:, 0] = own.low
        for places, k in zip((a, b), pair):
            totals = high[k][:, 0]
            require(places.max() < len(totals) and totals.min() > 0, "a link between levels")
            found = np.bincount(places, own.high, len(totals))
            require(np.allclose(found, totals, rtol=1e-6, atol=0), "the weight of a link between levels")
        links[pair] = Links.of_entries((a, b, weights), *(categories[k].labels for k in pair))
    return Panel(categories, links)
