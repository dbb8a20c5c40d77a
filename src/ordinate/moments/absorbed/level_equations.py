"""The normal equations of the levels of several categories.

The largest category's block is diagonal, so it is eliminated exactly. That leaves the Schur complement
S = C − B'·D⁻¹·B, where D holds the largest's weights, B its links to the others, and C the others' own.
With slopes, each orthogonal effect of a level (see `basis.py`) stands here as a level does.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, pairwise
from typing import Any, Self

import numpy as np

from ordinate import limits
from ordinate.kernels.dispatch import sandwich
from ordinate.kernels.pair import Floats, Ints, Pair
from ordinate.kernels.rows import Sparse
from ordinate.moments.absorbed.basis import LevelBasis
from ordinate.moments.absorbed.conjugate import Operator, conjugate_gradients, sparse_inverse
from ordinate.moments.absorbed.connections import Connections, connected_sets
from ordinate.moments.absorbed.panel import Entries, Panel
from ordinate.pool import shared

_Part = tuple[Ints, Ints, Floats]  # the rows, columns and values of some entries of a matrix

_QUICK_STEPS = 40  # a well connected panel needs fewer
_PRODUCT_WORK = 400_000_000
_REDUNDANT = 1e-9  # the share of a level's weight that the other levels leave, if rounding is all there is
_PROBES, _PROBE_GOAL, _TIE = 8, 1e-22, 1e-3  # a probe has about one unit of each tie
_CELLS = 1 << 19  # in a dense block of rows
_BAND_ENTRIES, _ENTRIES_PER_LEVEL = 1 << 18, 32  # a band with fewer would not repay its own sums


@dataclass(frozen=True, eq=False)
class LevelEquations:
    connections: Connections
    weights: Floats  # of all the levels
    others: Ints  # the places of those that are not of the largest category
    between: Sparse  # B, in which entries may repeat, so that it can be exact
    among: Sparse  # C, likewise
    unfixed: Ints  # the places of the slopes that their own levels' rows do not fix

    @classmethod
    def of(cls, panel: Panel, bases: Sequence[LevelBasis]) -> Self:
        widths = [category.width for category in panel.categories]
        sizes = [basis.count * width for basis, width in zip(bases, widths)]
        order, starts = sorted(range(len(sizes)), key=lambda k: -sizes[k]), np.cumsum([0, *sizes])
        others = np.concatenate([np.arange(starts[k], starts[k + 1]) for k in order[1:]])
        offsets = dict(zip(order[1:], np.cumsum([0, *(sizes[k] for k in order[1:])]).tolist()))
        totals = [category.weights for category in panel.categories]
        between: list[_Part] = []
        among: list[_Part] = []
        for k, offset in offsets.items():
            own = offset + np.arange(sizes[k])
            among += _halves(own, own, totals[k])

        def linked(pair: tuple[int, int]) -> tuple[tuple[Ints, Ints], list[_Part]]:
            j, k = pair
            a, b, blocks = panel.link_blocks(min(j, k), max(j, k), merged=j != order[0])
            a, b, blocks = (a, b, blocks) if j < k else (b, a, blocks.transposed())
            found = connected_sets(a, b, (bases[j].count, bases[k].count))
            a, b, weights = _between_effects((a, b, blocks), bases[j], bases[k])
            if j == order[0]:
                return found, _halves(a, b + offsets[k], weights)
            a, b = a + offsets[j], b + offsets[k]
            return found, _halves(a, b, weights) + _halves(b, a, weights)

        sets, pairs = {}, list(combinations(order, 2))
        share = shared if panel.link_count > _BAND_ENTRIES else map
        for pair, (sets[pair], parts) in zip(pairs, list(share(linked, pairs))):
            (between if pair[0] == order[0] else among).extend(parts)
            parts.clear()
        ranks = [size - len(basis.unfixed) for size, basis in zip(sizes, bases)]
        return cls(
            Connections(starts, widths, ranks, order, sets),
            np.concatenate([total.hi for total in totals]),
            others,
            _matrix(between, sizes[order[0]], len(others)),
            _matrix(among, len(others), len(others)),
            np.concatenate([start + basis.unfixed for start, basis in zip(starts, bases)]),
        )

    @property
    def has_slopes(self) -> bool:
        return max(self.connections.widths) > 1

    @property
    def largest(self) -> slice:
        return self.connections.span(self.connections.order[0])

    @property
    def is_direct(self) -> bool:
        return len(self.others) <= limits.DENSE_LEVELS

    @cached_property
    def rank(self) -> int:
        if self.is_direct:
            return self.connections.ranks[self.connections.order[0]] + len(self._root.T)
        return self.connections.rank(self.connections.order) - (self._ties[0] if self.has_slopes else 0)

    @cached_property
    def _b(self) -> Any:
        return self.between.to_scipy()

    @cached_property
    def _c(self) -> Any:
        return self.among.to_scipy()

    @cached_property
    def _is_reference(self) -> Any:
        return np.isin(self.others, np.append(self.connections.references(), self.unfixed))

    @cached_property
    def bands(self) -> list[tuple[slice, Sparse]]:
        """B in runs of rows, for threads to share."""
        b = self.between
        most = max(len(b.indices) // max(_BAND_ENTRIES, _ENTRIES_PER_LEVEL * b.width), 1)
        count = 1 << (most.bit_length() - 1)  # a power of two is mostly dealt out evenly
        cuts = np.unique(np.searchsorted(b.starts, np.linspace(0, len(b.indices), count + 1))).tolist()
        bands = []
        for first, end in pairwise(cuts):
            own = slice(b.starts[first], b.starts[end])
            starts, values = b.starts[first : end + 1] - own.start, b.entry_values()[own]
            bands.append((slice(first, end), Sparse(starts, b.indices[own], values, b.width)))
        return bands

    def _times(self, x: Floats) -> Floats:
        weights = self.weights[self.largest]
        parts = shared(lambda band: sandwich(band[1], 1 / weights[band[0]], x), self.bands)
        return np.asarray(self._c @ x - sum(parts))

    def _sparse(self) -> Any:
        """S, as a sparse matrix."""
        b, inverse = self._b, np.repeat(1 / self.weights[self.largest], np.diff(self._b.indptr))
        shares = type(b)((b.data * inverse, b.indices, b.indptr), shape=b.shape)  # D⁻¹B
        return self._c - b.T.tocsr() @ shares

    def _dense(self) -> Floats:
        (count, size), roots = self._b.shape, np.sqrt(self.weights[self.largest, None])
        if 20 * self._b.nnz < count * size:
            return np.asarray(self._sparse().toarray())
        matrix, step = self._c.toarray(), max(_CELLS // size, 256)
        for start in range(0, count, step):
            block = self._b[start : start + step].toarray() / roots[start : start + step]
            matrix -= block.T @ block
        return np.asarray(matrix)

    @cached_property
    def _root(self) -> Floats:
        """R, such that R·R' inverts S. Pivoting finds the redundant levels that connections do not show."""
        from scipy.linalg import lapack

        free = np.flatnonzero(~self._is_reference)
        if not len(free):
            return np.zeros((len(self.others), 0))
        scales = self.weights[self.others[free]] ** -0.5
        matrix = self._dense()[np.ix_(free, free)] * scales * scales[:, None]
        least = _REDUNDANT if len(self.connections.order) > 2 or self.has_slopes else 0.0
        factor, pivots, rank, _ = lapack.dpstrf(matrix, tol=least)
        kept = pivots[: rank if matrix.diagonal().max() > least else 0] - 1
        root = np.zeros((len(self.others), len(kept)))
        if len(kept):
            root[free[kept]] = lapack.dtrtri(np.triu(factor[:rank, :rank]))[0] * scales[kept, None]
        return root

    @cached_property
    def _ties(self) -> tuple[int, Floats]:
        """Of the redundant effects that slopes bring, as many as iteration can count, and a mix of them all.

        A slope that the largest category explains by itself shows on the diagonal of S. The other ties are
        what is left of some random effects once the solver has taken out all that moves a row.
        """
        b, weights = self._b.copy(), self.weights[self.others]
        b.sum_duplicates()
        is_explained = weights - b.power(2).T @ (1 / self.weights[self.largest]) < _REDUNDANT * weights
        is_explained &= ~self._is_reference
        draws = np.random.default_rng(2).standard_normal((len(weights), _PROBES)) / np.sqrt(weights)[:, None]
        x = draws * ~(self._is_reference | is_explained)[:, None]
        goals = np.full(_PROBES, _PROBE_GOAL * len(weights))
        moving, errors = LevelSolver(self)(self._times(x), goals)
        ties = self.together(self._of_largest(x - moving), x - moving)[self.others]
        ties[is_explained] = 0
        count = self._count_of(ties * np.sqrt(weights)[:, None]) if (errors <= 1e6 * goals).all() else 0
        mix = (ties[:, 0] if count else 0) + draws[:, 0] * is_explained
        return int(count + is_explained.sum()), mix / (np.abs(mix).max() or 1)

    def _count_of(self, ties: Floats) -> int:
        """The rank of these columns. Of two categories, each connected set has ties of its own."""
        largest, second, *more = self.connections.order
        sets = self.connections.sets[largest, second][1].repeat(self.connections.widths[second])
        sets = np.zeros(len(ties), np.int64) if more else sets
        products = np.array([[np.bincount(sets, a * b) for a in ties.T] for b in ties.T]).T
        values = np.linalg.eigvalsh(products)
        return int((values > np.maximum(_TIE**2, 1e-13 * values[:, -1:])).sum())

    def _of_largest(self, x: Floats) -> Floats:
        """The effects of the largest category that undo these of the others, as far as it can."""
        return np.asarray(-(self._b @ x) / self.weights[self.largest, None])

    def together(self, of_largest: Floats, of_others: Floats) -> Floats:
        """The effects of all the levels, in their own order, with zero for each reference."""
        effects = np.empty((len(self.weights), *of_largest.shape[1:]))
        effects[self.largest], effects[self.others] = of_largest, of_others
        self.connections.normalise(effects)
        return effects

    def variances(self, contrasts: Any) -> Floats:
        """c'A⁻c for each row c of a sparse matrix over all the levels, where A is their X'WX."""
        own, rest = contrasts[:, self.largest], contrasts[:, self.others]
        inverse, step = 1 / self.weights[self.largest], max(_CELLS // len(self.others), 256)
        variances, scaled = own.power(2) @ inverse, own.multiply(inverse).tocsr()
        for start in range(0, own.shape[0], step):
            part = slice(start, start + step)
            whitened = (rest[part] - scaled[part] @ self._b) @ self._root
            variances[part] += np.einsum("ij,ij->i", whitened, whitened)
        return np.asarray(variances)

    def drift(self) -> Floats | None:
        """As `Connections.drift`, with what pivoting found too. None if any levels may be joined."""
        drift = self.connections.drift()
        if self.rank < self.connections.rank(self.connections.order):
            if self.is_direct:
                lost = ~self._is_reference & ~self._root.any(axis=1)
                x = (lost * (1 + np.random.default_rng(1).random(len(lost))))[:, None]
                x -= self._root @ (self._root.T @ self._times(x))
            else:
                x = self._ties[1][:, None]
            drift[self.others] += x[:, 0]
            drift[self.largest] += self._of_largest(x)[:, 0]
        return drift if drift.any() else None


class LevelSolver:
    """Solves S·x = right and estimates the errors: by Cholesky if S is small, else by conjugate gradients.

    It keeps a sparse factor, which a model cannot hold.
    """

    def __init__(self, equations: LevelEquations) -> None:
        self.equations, self.diagonal = equations, equations.weights[equations.others]
        self.times: Operator = equations._times
        self.precondition: Operator = lambda right: right / self.diagonal[:, None]
        self.is_settled = False

    def __call__(self, right: Floats, goals: Floats) -> tuple[Floats, Floats]:
        if self.equations.is_direct:
            root = self.equations._root
            return root @ (root.T @ right), np.zeros(len(goals))
        if not self.is_settled:
            steps = min(_QUICK_STEPS, limits.LEVEL_STEPS)
            x, errors = conjugate_gradients(self.times, self.precondition, right, goals, steps, hasty=True)
            if (errors <= goals).all():
                return x, errors
            self._prepare_for_thin_links()
        return conjugate_gradients(self.times, self.precondition, right, goals, limits.LEVEL_STEPS)

    def _prepare_for_thin_links(self) -> None:
        """A long iteration would magnify rounding along the redundant levels, so they are pinned to zero."""
        from scipy.sparse import diags_array

        equations, diagonal, self.is_settled = self.equations, self.diagonal, True
        pins = diagonal * equations._is_reference
        self.times = lambda x: equations._times(x) + pins[:, None] * x
        if np.square(np.diff(equations.between.starts), dtype=np.float64).sum() > _PRODUCT_WORK:
            return
        matrix = (equations._sparse() + diags_array(pins)).tocsr()
        if matrix.nnz < 2 * len(equations.between.indices):
            self.times = matrix.dot
        # A level whose rows mostly stay with it has far less than its weight on the diagonal of S.
        own = np.maximum(matrix.diagonal(), 1e-4 * diagonal)[:, None]
        self.precondition = sparse_inverse(matrix, diagonal) or (lambda right: right / own)


def _between_effects(links: Entries, first: LevelBasis, second: LevelBasis) -> Entries:
    """From a block for each pair of levels to an entry for each pair of their orthogonal effects."""
    a, b, blocks = links
    _, height, width = blocks.shape
    if height == width == 1:
        return a, b, blocks[:, 0, 0]
    blocks = first.orthogonal_at(a, second.orthogonal_at(b, blocks.transposed()).transposed())
    rows, columns = np.divmod(np.arange(height * width), width)
    return (a[:, None] * height + rows).ravel(), (b[:, None] * width + columns).ravel(), blocks.reshape(-1)


def _halves(a: Ints, b: Ints, weights: Pair) -> list[_Part]:
    """The low half of a weight becomes an entry of its own."""
    low = np.flatnonzero(weights.lo)
    return [(a, b, weights.hi), (a[low], b[low], weights.lo[low])]


def _matrix(parts: list[_Part], height: int, width: int) -> Sparse:
    """It empties `parts`, since with an entry for every row of the data they rival all other memory."""
    from scipy.sparse import coo_array

    rows, columns, values = map(np.concatenate, zip(*parts))
    parts.clear()
    entries = coo_array((values, (rows, columns)), shape=(height, width))
    entries.has_canonical_format = True  # so that repeated entries are not added, which would round them
    matrix = entries.tocsr()
    del entries, rows, columns, values
    return Sparse(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64), matrix.data, width)
