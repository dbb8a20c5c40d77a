"""Learns the state of a `smooth(a, b, c, …)` in a sample of rows: its scales, its metric and its centres."""

from collections.abc import Sequence

import numpy as np

from ordinate.design.bases.bumps import Bumps, ColumnScale, distances
from ordinate.design.expressions import Evaluator
from ordinate.design.rows.sample import SampleRows
from ordinate.formula.nodes import Name, Node
from ordinate.kernels.pair import Floats, Ints
from ordinate.tables.batch import Batch
from ordinate.training.auto.metric import even_metric, fitted_process

NEIGHBOURS = 4  # of which a centre is the mean. With five, that of a lattice would be its middle row
_SHARES = np.concatenate([[0, 0.005, 0.02], np.linspace(0.05, 0.95, 10), [0.98, 0.995, 1]])  # at the knots
_METRIC_ROWS, _CENTRE_ROWS, _LLOYD_STEPS = 3_000, 12_000, 2
_EVEN = 0.5  # the pull of any row on the centres, beside its squared residual
_MANY_FOR_A_BUMP = 4
_WILD = 4.0
_DECIMALS = 5


def scaled(nodes: Sequence[Node], rows: SampleRows) -> tuple[list[ColumnScale], Floats]:
    """The scale of each, and the rows on those scales."""
    assert isinstance(rows.batch, Batch)
    evaluator, scales, columns = Evaluator(rows.design, rows.batch), [], []
    for node in nodes:
        x = evaluator.coordinate(node)
        if isinstance(node, Name) and rows.design.kinds[node.name] == "text":
            levels = evaluator.levels(node.name)
            seen = tuple(sorted(levels.labels[code] for code in np.unique(levels.codes)))
            scales.append(_of_levels(x, rows.observed(0), seen))
        else:
            scales.append(_of_numbers(x))
        columns.append(scales[-1](x))
    return scales, np.column_stack(columns)


def _of_numbers(x: Floats) -> ColumnScale:
    """Half by rank, which spreads out what is crowded, and half by value, without the far tails."""
    values, counts = np.unique(x, return_counts=True)
    if len(values) == 1:
        return ColumnScale(np.array([values[0], values[0] + max(1, abs(values[0]))]), np.zeros(2))
    ranks = (counts.cumsum() - counts / 2) / len(x)
    at = np.unique(ranks.searchsorted(_SHARES).clip(max=len(values) - 1))
    knots, (low, high) = values[at], np.quantile(x, [0.005, 0.995], method="nearest")
    heights = ranks[at] + (knots.clip(low, high) - low) / (high - low or 1)
    return ColumnScale(knots, _standard(heights, np.interp(x, knots, heights)))


def _of_levels(x: Floats, y: Floats, labels: tuple[str, ...]) -> ColumnScale:
    """Levels stand in the order of their mean response."""
    knots, codes, counts = np.unique(x, return_inverse=True, return_counts=True)
    if len(knots) == 1:
        return ColumnScale(np.append(knots, knots + 0.5), np.zeros(2), labels)
    order, ranks = np.argsort(np.bincount(codes, y) / counts, kind="stable"), np.empty(len(knots))
    ranks[order] = counts[order].cumsum() - counts[order] / 2
    return ColumnScale(knots, _standard(ranks, ranks[codes]), labels)


def _standard(heights: Floats, of_rows: Floats) -> Floats:
    return np.asarray(((heights - of_rows.mean()) / of_rows.std()).round(_DECIMALS))


def standardised(residuals: Floats) -> Floats:
    """With a variance near one, and the wild ones cut back."""
    for _ in range(2):
        residuals = (residuals / (np.sqrt(np.mean(residuals**2)) or 1)).clip(-_WILD, _WILD)
    return residuals


def distinct(x: Floats) -> Ints:
    """The first of each set of equal rows, so that none vouches for another."""
    return np.sort(np.unique(x, axis=0, return_index=True)[1])


def first_rows(x: Floats) -> Ints:
    """Enough for a metric. The sample's rows are in random order."""
    return distinct(x[: 2 * _METRIC_ROWS])[:_METRIC_ROWS]


def placed(scales: Sequence[ColumnScale], x: Floats, residuals: Floats | None, count: int) -> Bumps:
    """Up to `count` bumps, which gather where the rows are; and where the residuals are, if rows are many."""
    few, every = first_rows(x), distinct(x)
    metric = even_metric(x.shape[1]) if residuals is None else fitted_process(x[few], residuals[few]).metric
    metric, pulls = metric.round(_DECIMALS + 2), np.full(len(every), _EVEN)
    if residuals is not None and len(every) >= _MANY_FOR_A_BUMP * count:
        pulls += residuals[every] ** 2
    return Bumps(tuple(scales), metric, _centres(x[every] @ metric, pulls, min(count, len(every))))


def _centres(points: Floats, pulls: Floats, count: int) -> Floats:
    """A few steps of weighted k-means. Each centre then becomes a mean of several rows, so none is stored."""
    chosen = np.random.default_rng(0).choice(len(points), count, replace=False, p=pulls / pulls.sum())
    centres, points, pulls = points[chosen], points[:_CENTRE_ROWS], pulls[:_CENTRE_ROWS]
    for _ in range(_LLOYD_STEPS):
        nearest = (points @ centres.T - np.square(centres).sum(axis=1) / 2).argmax(axis=1)
        totals = np.bincount(nearest, pulls, count)[:, None]
        sums = np.column_stack([np.bincount(nearest, own * pulls, count) for own in points.T])
        centres = np.divide(sums, totals, out=centres, where=totals > 0)
    near = np.argpartition(distances(centres, points), NEIGHBOURS - 1, axis=1)[:, :NEIGHBOURS]
    return np.unique(points[np.sort(near, axis=1)].mean(axis=1).round(_DECIMALS), axis=0)
