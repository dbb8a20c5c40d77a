"""Normal equations that are safe in plain doubles, since the free columns were taken out in pairs.

Their columns are the free ones made orthonormal; then what those leave of the penalised ones and of the
response. A prior keeps the penalised block well conditioned, so LAPACK can factor it, many times over.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ordinate.design.priors import Prior
from ordinate.kernels.dispatch import Elimination, eliminate, matmul
from ordinate.kernels.pair import STRIP, Floats, Ints, Mask, Pair
from ordinate.kernels.rows import INTERCEPT, Key, response_key
from ordinate.moments.moments import Moments
from ordinate.solvers.exact import ALIASED, Factored
from ordinate.solvers.factor import DenseFactor, substituted
from ordinate.solvers.problem import Problem
from ordinate.solvers.solution import Triangle

Roots = tuple[tuple[Ints, Floats], ...]
"""Each prior's columns, and the root of its precision. A vector stands for a diagonal matrix."""

_FEW = 16
_CANCELS = 1e-3  # where less than this share of a column's squares is left, pairs do the subtraction
_REPEATS = 1e-10  # where less than this share of a line's squares is left, other terms hold that line already


@dataclass(frozen=True, eq=False)
class Equations:
    problem: Problem  # with the columns in the model's order
    free: Factored  # the free columns, with all others as responses
    order: Ints  # the model's columns: the free, then the penalised
    products: Floats
    level_weights: Floats | None  # of a pooled category
    level_sums: Floats | None
    n_lines: int = 0  # directions among the penalised columns that are free all the same

    @staticmethod
    def of(moments: Moments, keys: Sequence[Key], response: int, penalised: Mask, pools: bool) -> Equations:
        problem = Problem.of(moments.overall if pools else moments, keys, [response])
        order, count = np.argsort(penalised, kind="stable"), int((~penalised).sum())
        in_order = problem if (np.diff(order) > 0).all() else problem.only(order)
        free = _factored(replace(in_order, size=count))
        kept, others = np.flatnonzero(free.steps.kept[0]), np.arange(count, len(keys) + 1)
        products = np.eye(len(kept) + len(others))
        _schur_complement(free, kept, _cancels(free), products[len(kept) :, len(kept) :])
        equations = Equations(problem, free, order, products, None, None)
        if not pools:
            return equations
        assert moments.level_sums is not None
        weights = np.ldexp(moments.level_sums.sums.hi[:, 0], 2 * problem.ones_exponent)
        sums = equations.in_its_columns(equations.level_sums_in(moments, keys, response))
        return replace(equations, level_weights=weights, level_sums=sums)

    def level_sums_in(self, moments: Moments, keys: Sequence[Key], response: int) -> Pair:
        """As the moments hold them, with the columns in this order."""
        levels = moments.chosen(
            (INTERCEPT, *(keys[j] for j in self.order), response_key(response))
        ).level_sums
        assert levels is not None
        return levels.sums[:, 1:]

    def in_its_columns(self, sums: Pair) -> Floats:
        """Such sums, with pairs for the columns that cancel."""
        free, kept, cancels = self.free, np.flatnonzero(self.free.steps.kept[0]), _cancels(self.free)
        problem, slopes = free.problem, free.steps.slopes[0][:, kept]
        rest = sums.hi - sums.hi[:, kept] @ slopes.hi.T
        rest[:, cancels] = (sums[:, cancels] - matmul(sums[:, kept], slopes[cancels].transposed())).hi
        whitened = rest[:, kept] / np.sqrt(free.steps.residual.hi[0, kept])
        others = np.ldexp(rest[:, problem.size :], problem.exponents[problem.size :])
        return np.asarray(np.ldexp(np.column_stack([whitened, others]), problem.ones_exponent))

    @property
    def rank(self) -> int:
        """Of the free columns."""
        return int(self.free.steps.kept.sum())

    @property
    def spare_rows(self) -> float:
        return self.problem.n - self.rank - self.n_lines - self.problem.absorbed

    @property
    def kept(self) -> Mask:
        """The model's columns that are not aliased."""
        kept = np.ones(len(self.order), bool)
        kept[self.order[: self.free.problem.size]] = self.free.steps.kept[0, : self.free.problem.size]
        return kept

    def places(self, columns: Ints) -> Ints:
        """Where some penalised columns of the model stand in these equations."""
        return np.asarray(np.argsort(self.order)[columns] - self.free.problem.size + self.rank)

    def level_means(self, pooling: float) -> tuple[Floats, Floats]:
        """Each pooled level's weight with that of its prior, and its means, which the prior draws in."""
        weights, sums = self.level_weights, self.level_sums
        if weights is None or sums is None:
            return np.empty(0), np.empty((0, len(self.products)))
        return weights + pooling, sums / (weights + pooling)[:, None]

    def less_levels(self, pooling: float) -> Floats:
        """The products, with the pooled levels integrated out."""
        totals, means = self.level_means(pooling)
        levels = means * np.sqrt(totals)[:, None]
        return np.asarray(self.products - levels.T @ levels) if len(totals) else self.products

    def with_priors(self, products: Floats, roots: Roots) -> Floats:
        matrix = products.copy()
        for columns, root in roots:
            first, last = self.places(columns[[0, -1]])
            span = slice(first, last + 1)
            matrix[span, span] += np.diag(root**2) if root.ndim == 1 else root @ root.T
        return matrix

    def with_lines(self, priors: Sequence[Prior]) -> tuple[Equations, list[Prior]]:
        """Keeps each line that the free columns and the lines of narrower terms do not span, by Cholesky."""
        kept, spreads = list(priors), self.problem.spreads()[0]
        taken = np.empty((len(self.products), 0))  # the columns' products with the orthonormal lines so far
        for k in sorted(range(len(priors)), key=lambda k: priors[k].root.ndim):
            if not (prior := priors[k]).lines.size:
                continue
            at, is_new = self.places(prior.columns), []
            for line in prior.lines.T:
                products = self.products[:, at] @ line - taken @ (line @ taken[at])
                left, size = line @ products[at], np.abs(line) @ spreads[prior.columns]
                has_room = taken.shape[1] < self.spare_rows
                is_new.append(has_room and size > 0 and left > _REPEATS * size * size)
                taken = np.column_stack([taken, products / np.sqrt(left)]) if is_new[-1] else taken
            kept[k] = prior.with_lines(np.array(is_new))
        return replace(self, n_lines=taken.shape[1]), kept

    def lifted(self, solved: Floats) -> Floats:
        """From coefficients of these columns, along the first axis, to the change in the model's θ."""
        count, rank, lower = self.free.problem.size, self.rank, self.free.lower()
        kept = self.free.steps.kept[0, :count]
        theta = np.zeros((len(self.order), *solved.shape[1:]))
        theta[self.order[count:]] = solved[rank:]
        shares = solved[:rank] - lower[count:-1].T @ solved[rank:]
        theta[self.order[:count][kept]] = substituted(lower[:count][kept], shares, transposed=True)
        return theta

    def estimates(self, solved: Floats) -> Pair:
        count, theta = self.free.problem.size, Pair.of(self.lifted(solved))
        theta[self.order[:count]] += self.free.estimates(len(self.order) - count)[0]
        return theta

    def triangle(self, lower: Floats) -> Triangle:
        """From a factor of these equations to one of the model's columns, in their own order."""
        rank, kept = self.rank, self.kept
        whole = lower.copy()
        whole[:rank] = 0
        whole[:, :rank] += self.free.lower()[:-1][kept[self.order]] @ lower[:rank, :rank]
        order = self.order[kept[self.order]]
        if (np.diff(order) < 0).any():
            whole = np.asarray(np.linalg.qr(whole[np.argsort(order)].T, mode="r")).T
            whole = whole * np.sign(whole.diagonal())
        return Triangle(DenseFactor(whole), kept)

    def relations(self) -> dict[int, Floats]:
        """Each aliased free column in terms of the others."""
        count, found = self.free.problem.size, {}
        for j in np.flatnonzero(~self.free.steps.kept[0, :count]).tolist():
            found[int(self.order[j])] = slopes = np.zeros(len(self.order))
            slopes[self.order[:count]] = self.free.relation(j)
        return found


def _factored(problem: Problem) -> Factored:
    """A few free columns are taken out of a few others at a time, so most of the factor is never touched."""
    count, size = problem.size, len(problem.exponents)
    if count > _FEW or size < 8 * _FEW:
        return Factored.of(problem)
    others = np.arange(count, size + (count - size) % _FEW).clip(max=size - 1).reshape(-1, _FEW)
    at = np.hstack([np.tile(np.arange(count), (len(others), 1)), others])
    ranks = np.full(len(at), min(problem.n - problem.absorbed, count), np.int64)
    stack = eliminate(
        problem.products[0, at[:, :, None], at[:, None]], problem.norms[0, at], count, ranks, ALIASED
    )
    factor, slopes = (Pair(*np.zeros((2, 1, size, size))).transposed() for _ in range(2))
    steps = Elimination(factor, slopes, Pair.zeros(1, size), np.zeros((1, size), bool))
    factor[0, at, :count], slopes[0, at, :count] = stack.factor[:, :, :count], stack.slopes[:, :, :count]
    steps.residual[0, at], steps.kept[0, at] = stack.residual, stack.kept
    return Factored(problem, steps)


def _schur_complement(free: Factored, kept: Ints, cancels: Mask, rest: Floats) -> None:
    """Fill `rest` with the products of what the free columns leave of the others."""
    count, exponents = free.problem.size, free.problem.exponents[free.problem.size :]
    products, shares = free.problem.products[0, count:, count:], free.steps.factor[0, count:][:, kept]
    for first in range(0, len(rest), STRIP):
        own = slice(first, first + STRIP)
        np.subtract(products.hi[own], np.dot(shares.hi[own], shares.hi.T), out=rest[own])
    for j in np.flatnonzero(cancels[count:]):
        rest[j] = rest[:, j] = (products[j] - (shares * shares[j]).sum(axis=1)).hi
    if not free.residual_norms(len(rest) - 1)[0]:  # only rounding is left of the response
        rest[-1] = rest[:, -1] = 0
    if exponents.any():
        np.ldexp(rest, exponents[:, None] + exponents, out=rest)


def _cancels(free: Factored) -> Mask:
    return np.asarray(free.steps.residual.hi[0] < _CANCELS * free.problem.norms[0] ** 2)
