"""Chooses the variance of each part of each prior by the evidence, which is REML.

MacKay's update multiplies a variance by ‖u‖² / (σ²·γ), in units of the prior, where γ is the number of
coordinates that the data determine. The levels of a pooled category have a diagonal block, so they are
eliminated first, in time linear in their number. Their variance comes last.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np

from ordinate.design.priors import Prior, PriorKind
from ordinate.estimators.priors.equations import Equations
from ordinate.kernels.pair import STRIP, Floats, Ints, Pair
from ordinate.scan.threads import blas_threads

_START: dict[PriorKind, float] = {
    "levels": 0.1,
    "line": 3.0,  # loose, so that the lines take what they can before the bends do
    "curve": 0.3,
    "rough curve": 0.02,
    "surface": 0.03,
    "rough surface": 0.01,
    "bumps": 1.0,
}
_RANGE = 1e-9, 1e12  # of a variance times the weight of all the rows
_SETTLED = 1e-9
_SECANT_STEPS, _NEWTON_STEPS = 60, 60
_NEARLY_SETTLED = 1e-6  # for Newton's: beside a huge variance, rounding keeps the steps from vanishing
_NUDGE = 1e-3  # of a variance, for a derivative
_PULL = 2.0  # a family's common variance counts as much as this many determined coordinates
_WIDEST = 100.0  # on the log odds. Separated rows would otherwise choose no prior at all
_MIDDLING = range(100, 2_000)
_SINGLE_TRACE = 4e6  # below this, a matrix that exceeds the identity is safe to factor in single precision
_UNINFORMED = 0.1  # in a quick round, a coordinate is left out if the data could determine less of it


@dataclass(frozen=True, eq=False)
class Round:
    """The fit at some variances, in units of the prior."""

    active: Ints
    inverse: Floats  # of the Cholesky factor
    solved: Floats
    scales: Floats  # from there to the coordinates themselves
    noise: float  # σ²
    determined: Floats  # γ of each part
    sizes: Floats  # its ‖u‖² / σ²

    @property
    def step(self) -> Floats:
        """MacKay's update, on the log of each variance."""
        return np.log((self.sizes + 1e-11) / (self.determined + 1e-11))


@dataclass(frozen=True, eq=False)
class Evidence:
    """The equations in the priors' own coordinates, after the free columns and lines, before the response."""

    equations: Equations
    priors: Sequence[Prior]
    products: Floats
    level_sums: Floats | None
    shapes: Floats  # parts × coordinates
    dispersion: float | None = None  # σ², if it is known
    design_effect: float = 1.0  # sampling weights make X'Wy this many times as noisy as precisions would
    is_rough: bool = False  # whether a few digits will do, as in a search

    @classmethod
    def of(
        cls,
        equations: Equations,
        priors: Sequence[Prior],
        dispersion: float | None = None,
        design_effect: float = 1.0,
    ) -> Self:
        from scipy.linalg import block_diag

        equations, priors = equations.with_lines(priors)
        sums = equations.level_sums
        sums = None if sums is None else in_coordinates(sums, equations, priors)
        shapes = block_diag(np.empty((0, 0)), *(prior.shapes for prior in priors))
        products = _products_in_coordinates(equations, priors)
        return cls(equations, priors, products, sums, shapes, dispersion, design_effect)

    @property
    def rank(self) -> int:
        """How many coordinates are free."""
        return self.equations.rank + self.equations.n_lines

    def only(self, coordinates: Ints) -> Self:
        """As if the priors had no other coordinates. It serves for rounds alone."""
        at = np.concatenate([np.arange(self.rank), self.rank + coordinates, [len(self.products) - 1]])
        products, sums = self.products[np.ix_(at, at)], self.level_sums
        sums = None if sums is None else sums.take(at, 1)
        return replace(self, products=products, level_sums=sums, shapes=self.shapes[:, coordinates])

    @property
    def families(self) -> list[PriorKind]:
        families = [family for prior in self.priors for family in prior.families]
        return families if self.level_sums is None else [*families, "levels"]

    def start(self) -> Floats:
        problem = self.equations.problem
        return np.array([_START[family] * problem.n / problem.weight for family in self.families])

    def by_term(self, values: Floats) -> list[Floats]:
        """One array for each prior, and last one for any pooled levels."""
        return np.split(values, np.cumsum([len(prior.families) for prior in self.priors], dtype=np.int64))

    def settled(self) -> tuple[Floats, bool]:
        """The variances of greatest evidence, and whether they converged.

        Each step is lengthened by a secant, since MacKay's own crawls where a variance tends to zero. Where
        parts can stand in for each other, those long steps excite one another, and Newton's take over.
        """
        variances = self.start()
        gain, last = np.ones(len(variances)), np.zeros(len(variances))
        for rounds in range(_SECANT_STEPS + _NEWTON_STEPS):
            found = self.round(variances, 0.0)
            step = found.step
            moves = self._bounded(variances * np.exp(step)) != variances
            size = (np.abs(step) * np.minimum(found.determined, 1))[moves].max(initial=0)
            if size < (_SETTLED if rounds < _SECANT_STEPS + 2 else _NEARLY_SETTLED):
                return variances, True
            if rounds < _SECANT_STEPS:
                with np.errstate(all="ignore"):
                    shortened = 1 - step / last
                gain = np.clip(np.where(step * last > 0, gain / np.maximum(shortened, 0.4), 1.0), 1, 1e4)
                change, last = np.clip(gain * step, -4, 4), step
            else:
                change = self._newton_step(variances, step, np.flatnonzero(moves))
            variances = self._bounded(variances * np.exp(change))
        return variances, False

    def _newton_step(self, variances: Floats, step: Floats, moving: Ints) -> Floats:
        """Towards where MacKay's step is zero, and damped so that it cannot settle on a saddle."""
        nudged = variances * np.exp(_NUDGE * np.eye(len(variances))[moving])
        slopes = np.array([self.round(each, 0.0).step - step for each in nudged]).T[moving] / _NUDGE
        damping = max(2 * np.linalg.eigvals(slopes).real.max(), 1e-4)
        change = np.zeros(len(variances))
        change[moving] = np.linalg.solve(damping * np.eye(len(moving)) - slopes, step[moving])
        return np.asarray(change / max(np.abs(change).max() / 2, 1))

    def pulled(self, variances: Floats, rounds: int) -> Floats:
        """Some quick rounds, and more while the noise still falls, with each variance drawn to its family's.

        With many terms and few rows, the variances of greatest evidence overfit. A family's is a geometric
        mean, but that of lines is ridge's plain mean, or a few idle columns would flatten the steep ones.
        """
        families, noise = np.array(self.families), np.inf
        for count in range(1, 3 * rounds + 1):
            found = self.round(variances, _UNINFORMED)
            logs, steps, determined = np.log(variances), found.step, found.determined
            says, common = determined / (determined + 2) + 1e-6, np.zeros(len(logs))
            for family in set(self.families):
                own = families == family
                shares, wanted = says[own] / says[own].sum(), (logs + steps)[own]
                common[own] = np.log(shares @ np.exp(wanted)) if family == "line" else shares @ wanted
            steps = (determined * steps + _PULL * (common - logs)) / (determined / 1.3 + _PULL)
            variances = self._bounded(self._inherited(variances * np.exp(np.clip(steps, -3, 3))))
            variances = np.minimum(variances, _WIDEST if self.dispersion else np.inf)
            if count >= rounds and found.noise > 0.98 * noise:
                break
            noise = found.noise
        return variances

    def _inherited(self, variances: Floats) -> Floats:
        """No interaction may vary more than its sides alone.

        Where columns nearly determine each other, interactions could otherwise take over the curves' work,
        with huge surfaces that cancel on the training rows and nowhere else.
        """
        each = self.by_term(variances.copy())
        own = {prior.term: parts for prior, parts in zip(self.priors, each)}
        for prior in self.priors:
            for parent in own.keys() & prior.parents:
                own[parent][0] = max(own[parent][0], own[prior.term].sum())
        return np.concatenate(each)

    def _bounded(self, variances: Floats) -> Floats:
        low, high = (end / self.equations.problem.weight for end in _RANGE)
        highs = np.full(len(variances), high)
        if self.equations.level_weights is not None:  # what cancels there is the weight of one level
            highs[-1] *= len(self.equations.level_weights)
        return np.clip(variances, low, highs)

    def round(self, variances: Floats, uninformed: float = _UNINFORMED) -> Round:
        """Solve the mixed model's equations at these variances by Cholesky, for MacKay's γ and ‖u‖².

        Coordinates that the data determine less than `uninformed` of are left out, to shrink the matrix.
        """
        rank, parts = self.rank, len(self.shapes)
        spreads = variances[:parts] @ self.shapes
        is_active = spreads * self.products.diagonal()[rank:-1] >= uninformed
        active = np.flatnonzero(is_active | (uninformed == 0))
        at = np.concatenate([np.arange(rank), rank + active, [len(self.products) - 1]])
        scales = np.concatenate([np.ones(rank), np.sqrt(spreads[active]), [1.0]])
        matrix, pulls = self._upper(at[:-1], scales[:-1]), self.products[-1, at] * scales
        if self.level_sums is not None and (weights := self.equations.level_weights) is not None:
            totals = weights + 1 / variances[-1]
            levels = self.level_sums.take(at, 1) * scales / np.sqrt(totals)[:, None]
            explained = levels.T @ levels
            matrix -= explained[:-1, :-1]
            pulls -= explained[-1]
        index = np.arange(rank, len(at) - 1)
        matrix[index, index] += 1
        inverse = _inverse_root(matrix)
        half = inverse @ pulls[:-1]
        solved = half @ inverse
        noise = max(pulls[-1] - half @ half, 1e-15 * self.products[-1, -1], 1e-300)
        noise = self.design_effect * (self.dispersion or noise / max(self.equations.spare_rows, 1))
        shares = variances[:parts, None] * self.shapes[:, active] / spreads[active]
        determined = shares @ (1 - np.einsum("ij,ij->j", inverse, inverse)[rank:])
        sizes = shares @ solved[rank:] ** 2
        if self.level_sums is not None and weights is not None:
            means = levels[:, :-1] / np.sqrt(totals * variances[-1])[:, None]
            own = (weights / totals).sum() - np.square(means @ inverse.T).sum()
            misses = levels[:, -1] - levels[:, :-1] @ solved
            determined = np.append(determined, own)
            sizes = np.append(sizes, misses**2 @ (1 / totals) / variances[-1])
        return Round(active, inverse, solved, scales[:-1], noise, np.maximum(determined, 0), sizes / noise)

    def _upper(self, at: Ints, scales: Floats) -> Floats:
        """The upper triangle of these coordinates' scaled products, as precise as they need to be."""
        cancels = self.equations.n_lines or self.level_sums is not None
        is_single = self.is_rough and not cancels and scales**2 @ self.products[at, at] < _SINGLE_TRACE
        matrix = np.zeros((len(at), len(at)), np.float32 if is_single else np.float64)
        for first in range(0, len(at), STRIP):
            own, start = slice(first, first + STRIP), at[first]
            strip = self.products[at[own], start:].take(at[first:] - start, 1)
            strip *= scales[first:]
            np.multiply(strip, scales[own, None], out=matrix[own, first:])
        return matrix

    def estimates(self, found: Round) -> Pair:
        return self.equations.estimates(self.in_columns(found.solved * found.scales, found.active))

    def in_columns(self, solved: Floats, active: Ints) -> Floats:
        """From the free and the active coordinates, along the first axis, to the equations' columns."""
        u, first = np.zeros((self.shapes.shape[1], *solved.shape[1:])), self.equations.rank
        u[active] = solved[self.rank :]
        each = np.split(u, np.cumsum([prior.shapes.shape[1] for prior in self.priors], dtype=np.int64))
        ends = np.cumsum([first, *(prior.lines.shape[1] for prior in self.priors)])
        own = zip(self.priors, each, pairwise(ends))
        blocks = (prior.coefficients(part) + prior.lines @ solved[a:b] for prior, part, (a, b) in own)
        return np.concatenate([solved[:first], *blocks])

    def gains(self, found: Round) -> Floats:
        """How much log evidence would be lost without each term, if the others kept their variances."""
        ends = np.cumsum([0, *(prior.shapes.shape[1] for prior in self.priors)])
        ends = self.rank + np.searchsorted(found.active, ends)
        gains = []
        for start, stop in pairwise(ends):
            block, u = found.inverse[start:, start:stop], found.solved[start:stop]
            covariance = block.T @ block
            gains.append(u @ np.linalg.solve(covariance, u) / found.noise + np.linalg.slogdet(covariance)[1])
        return np.asarray(np.divide(gains, 2))


def in_coordinates(matrix: Floats, equations: Equations, priors: Sequence[Prior]) -> Floats:
    """From the equations' columns to the free ones, the lines, the priors' coordinates and the response."""
    spans = (equations.places(prior.columns[[0, -1]]) for prior in priors)
    blocks = [matrix[:, a : b + 1] for a, b in spans]
    lines = (block @ prior.lines for prior, block in zip(priors, blocks))
    parts = map(Prior.times_root, priors, blocks)
    return np.hstack([matrix[:, : equations.rank], *lines, *parts, matrix[:, -1:]])


def _products_in_coordinates(equations: Equations, priors: Sequence[Prior]) -> Floats:
    """`in_coordinates` on both sides. Among the priors' coordinates, one triangle gives the other."""
    given, first = equations.products, equations.rank
    spans = [slice(a, b + 1) for a, b in (equations.places(prior.columns[[0, -1]]) for prior in priors)]
    ends = np.cumsum([first + equations.n_lines, *(prior.shapes.shape[1] for prior in priors)])
    places, size = [slice(*each) for each in pairwise(ends)], ends[-1] + 1
    half, products = np.empty((size, len(given))), np.empty((size, size))
    for prior, span, own in zip(priors, spans, places):
        if prior.root.ndim == 1:
            np.multiply(prior.root[:, None], given[span, : span.stop], out=half[own, : span.stop])
        else:
            np.matmul(prior.root.T, given[span, : span.stop], out=half[own, : span.stop])
    for prior, span, own in zip(priors, spans, places):
        below = prior.times_root(half[own.start : -1, span])
        products[own.start : -1, own], products[own, own.start : -1] = below, below.T
    lines = (prior.lines.T @ given[span] for prior, span in zip(priors, spans))
    border = in_coordinates(np.vstack([given[:first], *lines, given[-1:]]), equations, priors)
    at = np.r_[: ends[0], -1]
    products[at], products[:, at] = border, border.T
    return products


def _inverse_root(upper: Floats) -> Floats:
    """The inverse of the lower Cholesky factor, in doubles. The matrix is overwritten."""
    from scipy.linalg import cholesky, get_lapack_funcs

    if not upper.size:
        return upper
    with _threads_for(upper):
        lower = cholesky(upper.T, lower=True, overwrite_a=True, check_finite=False)
        return np.asarray(get_lapack_funcs("trtri", [lower])(lower, lower=1, overwrite_c=1)[0], np.float64)


def cholesky(matrix: Floats) -> Floats:
    from scipy.linalg import cholesky

    with _threads_for(matrix):
        return np.asarray(cholesky(matrix.T, lower=True, check_finite=False)) if matrix.size else matrix


def _threads_for(matrix: Floats) -> AbstractContextManager[None]:
    """On a middling matrix, SciPy's threads lose more to NumPy's idle ones than they gain."""
    return blas_threads(1) if len(matrix) in _MIDDLING else nullcontext()


def inverse_factor(lower: Floats) -> Floats:
    from scipy.linalg.lapack import dtrtri

    with _threads_for(lower):
        return np.asarray(dtrtri(lower, lower=1)[0]) if lower.size else lower
