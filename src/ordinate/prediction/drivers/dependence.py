"""Finds the columns that nearly determine each other, so that none can be changed without the others."""

from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import compress

import numpy as np

from ordinate.kernels.hashes import split_mix
from ordinate.kernels.pair import Floats, Ints, Mask
from ordinate.tables.batch import Batch

_MOST_ROWS = 2_000
_UNEXPLAINED = 0.07  # the most of its variation that a column may keep, given one other
_UNEXPLAINED_BY_SEVERAL = 0.02
_UNEXPLAINED_BY_SIZE, _BINS = 0.15, 20  # the same given a number's bin, which blurs a step
_LEAST_PARTIAL_CORRELATION = 0.7  # of a number with one that it helps to determine
_JITTER = 1e-10  # on the diagonal, so that an exact relation has an inverse


def tied_columns(
    batch: Batch,
    columns: Sequence[str],
    stuck: Collection[str] = (),
    cancelling: Callable[[list[tuple[str, str]]], Iterable[tuple[str, str]]] = lambda _: (),
) -> list[tuple[str, ...]]:
    """Each column, in exactly one set.

    Two of which only one determines the other stay apart, unless the other is `stuck`, and so known not to
    change by itself, or `cancelling` picks them from among such pairs.
    """
    if len(columns) < 2 or batch.count < 2:
        return [(column,) for column in columns]
    rows = np.argsort(split_mix(np.arange(batch.count), 0))[:_MOST_ROWS]
    ranks = np.array([ranks_of(batch, column)[rows] for column in columns])
    is_text, is_stuck = np.array([(batch.is_text(column), column in stuck) for column in columns]).T
    values = np.zeros(ranks.shape)
    for place in np.flatnonzero(~is_text).tolist():
        numbers = batch.numbers(columns[place])[rows]
        if (known := np.isfinite(numbers)).any():
            values[place, known] = numbers[known] - np.median(numbers[known])
    determines = _unexplained(ranks, ranks, is_text) < _UNEXPLAINED
    # A wild row that two columns share makes them look related, but only in one half.
    in_halves = _linear_links(values[:, ::2]) & _linear_links(values[:, 1::2])
    links = (determines & (determines.T | is_stuck)) | (
        _linear_links(values) & (in_halves | is_stuck | is_stuck[:, None])
    )
    one_way = determines & ~determines.T
    one_way[~is_text] &= _unexplained_by_size(ranks, is_text) < _UNEXPLAINED_BY_SIZE
    for first, second in cancelling([(columns[a], columns[b]) for a, b in np.argwhere(one_way)]):
        links[columns.index(first), columns.index(second)] = True
    links |= links.T | np.eye(len(links), dtype=bool)
    labels = np.arange(len(links))
    while ((least := np.where(links, labels, len(links)).min(axis=1)) < labels).any():
        labels = least
    return [tuple(compress(columns, labels == label)) for label in np.unique(labels)]


def ranks_of(batch: Batch, column: str) -> Ints:
    """Each row's place among the column's distinct values. A gap is one of them."""
    if batch.is_text(column):
        return batch.levels(column)[0]
    return np.unique(batch.numbers(column), return_inverse=True)[1]


def _unexplained_by_size(ranks: Ints, is_text: Mask) -> Floats:
    """Given each number's bin. Values that merely label groups of rows explain nothing a curve can follow."""
    numbers = ranks[~is_text]
    return _unexplained(numbers * _BINS // (numbers.max(axis=1, keepdims=True) + 1), ranks, is_text)


@np.errstate(all="ignore")
def _unexplained(given: Ints, ranks: Ints, is_text: Mask) -> Floats:
    """At [a, b]: how much b differs between neighbours in the given a, over how much between any two rows.

    As in Chatterjee's coefficient, this finds a relation of any shape, and many levels do not flatter it.
    """
    count, places = ranks.shape[1], np.arange(ranks.shape[1])
    numbers, texts = ranks[~is_text].astype(np.float32), ranks[is_text]
    found = np.empty((len(given), len(ranks)))
    for own, column in zip(found, given):
        order = np.argsort(column, kind="stable")
        steps = np.diff(column[order], prepend=-1, append=-1) != 0
        looks_back = (steps[1:] & ~steps[:-1]) | (places == count - 1)  # to stay among equal values
        neighbours = np.empty(count, np.int64)
        neighbours[order] = order[np.where(looks_back, places - 1, places + 1)]
        own[~is_text] = np.square(numbers - numbers.take(neighbours, 1)).mean(axis=1)
        own[is_text] = (texts != texts.take(neighbours, 1)).mean(axis=1)
    found[:, ~is_text] /= 2 * numbers.var(axis=1)
    found[:, is_text] /= [1 - np.square(np.bincount(column) / count).sum() for column in texts]
    return found


@np.errstate(all="ignore")
def _linear_links(values: Floats) -> Mask:
    """The pairs within a relation such as total = a + b + c, from the inverse of the correlations."""
    spare = values.shape[1] - values.any(axis=1).sum()
    if spare < 2:
        return np.zeros((len(values), len(values)), bool)
    scaled = np.nan_to_num(values / np.abs(values).max(axis=1, keepdims=True))
    scaled -= scaled.mean(axis=1, keepdims=True)
    scaled = np.nan_to_num(scaled / np.linalg.norm(scaled, axis=1, keepdims=True))
    correlations = scaled @ scaled.T
    np.fill_diagonal(correlations, 1 + _JITTER)
    inverse = np.linalg.inv(correlations)
    inflation = inverse.diagonal()
    is_determined = (values.shape[1] - 1) / spare / inflation < _UNEXPLAINED_BY_SEVERAL
    are_close = np.abs(inverse) > _LEAST_PARTIAL_CORRELATION * np.sqrt(np.outer(inflation, inflation))
    return np.asarray(are_close & is_determined[:, None])
