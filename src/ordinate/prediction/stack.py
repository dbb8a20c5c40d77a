"""The fits of many groups as arrays, so that a batch is predicted with no Python work for each group."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ordinate.design.layout import Layout
from ordinate.design.questions.date_parts import covered, only_in_parts
from ordinate.fitted.distributions.student import StudentT
from ordinate.fitted.fit import Fit
from ordinate.fitted.predictive.odd_rows import flags_odd_rows
from ordinate.kernels.dispatch import combine
from ordinate.kernels.pair import Floats, Ints, Pair
from ordinate.kernels.rows import Rows, Sparse
from ordinate.solvers.exact import Factored

_FEW_GROUPS = 32
_CELLS = 1 << 16  # rows are worked on this many numbers at a time, which the cache holds


@dataclass(frozen=True, eq=False)
class StackedErrors:
    """What an interval needs of each group, as in `Triangle` and `Robust`."""

    lower: Floats
    meat: Floats | None
    sigma: Floats
    df: Floats


@dataclass(frozen=True, eq=False)
class StackedFits:
    """The groups that have the same columns, full rank and no absorbed levels. Axis 0 is the group."""

    layout: Layout
    labels: list[str]
    estimates: Pair
    covered: Mapping[str, Floats]  # as `Fit.covered`, with NaN for a group that has no range
    errors: StackedErrors | None  # None if intervals are left to each group's own fit

    @staticmethod
    def of(fits: Mapping[str, Fit]) -> StackedFits | None:
        """None where a stack would not pay."""
        layouts = (fit.layout for fit in fits.values())
        layout = max(layouts, key=lambda each: sum(map(len, each.levels.values())))
        members = {label: fit for label, fit in fits.items() if _is_ordinary(fit, layout)}
        if not _pays(layout, len(members)):
            return None
        each = list(members.values())
        hi, lo = zip(*((fit.solution.estimates.hi, fit.solution.estimates.lo) for fit in each))
        ranges = {
            column: np.array([fit.training.ranges.get(column, (np.nan, np.nan)) for fit in each])
            for column in layout.design.ranged
        }
        estimates = Pair(np.array(hi), np.array(lo))
        return StackedFits(layout, list(members), estimates, _covered(layout, ranges), _errors_of(each))

    @staticmethod
    def of_factored(
        layout: Layout, labels: list[str], factored: Factored, at: Ints, low: Floats, high: Floats
    ) -> StackedFits | None:
        """From the groups `at`, which have full rank. `low` and `high` are the ends of each ranged column."""
        if not _pays(layout, len(at)):
            return None
        problem, size = factored.problem, factored.problem.size
        df = problem.counts[at] - size
        lower = np.ldexp(factored.steps.factor.hi[at, :size, :size], problem.exponents[:size, None])
        errors = StackedErrors(lower, None, factored.residual_norms()[at] / df**0.5, df)
        ends = np.where((low <= high)[:, at, None], np.stack([low[:, at], high[:, at]], axis=2), np.nan)
        ranges = dict(zip(layout.design.ranged, ends))
        return StackedFits(layout, labels, factored.estimates()[at], _covered(layout, ranges), errors)

    @cached_property
    def places(self) -> dict[str, int]:
        return dict(zip(self.labels, range(len(self.labels))))

    @cached_property
    def _flat(self) -> Pair:
        """Each group's estimates in turn, followed by a zero for the columns that the layout lacks."""
        padding = (0, 0), (0, 1)
        return Pair(np.pad(self.estimates.hi, padding).ravel(), np.pad(self.estimates.lo, padding).ravel())

    def linear(self, rows: Rows, groups: Ints) -> Pair:
        """xθ, with each row's own θ. To the kernel a row is sparse, with entries in its group's columns."""
        width, result = len(self.layout.keys) + 1, Pair.zeros(rows.count)
        positions = self.layout.positions(rows.keys) % width
        for part in _parts(rows.count, width):
            own = rows.take(part)
            values, starts = own.dense_matrix(), groups[part, None] * width
            indices = starts + positions[: own.n_dense]
            if own.sparse:  # a formula gives every row the same number of entries
                columns = positions[own.n_dense + own.sparse.indices].reshape(own.count, -1)
                indices = np.hstack([indices, starts + columns])
                values = np.hstack([values, own.sparse.entry_values().reshape(own.count, -1)])
            bounds = np.arange(own.count + 1) * values.shape[1]
            sparse = Sparse(bounds, indices.ravel(), values.ravel(), len(self._flat.hi))
            result[part] = combine(Rows(own.count, (), (), sparse), self._flat)
        return result

    def distribution(self, rows: Rows, groups: Ints, centre: Floats, noise: Floats) -> StudentT:
        """As `NewRows.distribution`, for the plain Gaussian fits that have `errors`."""
        assert self.errors is not None
        scale = self.errors.sigma[groups] * np.sqrt(self._variances(rows, groups) + noise)
        distinct, places = np.unique(self.errors.df, return_inverse=True)
        return StudentT(centre, scale, self.errors.df[groups], (distinct, places[groups]))

    def _variances(self, rows: Rows, groups: Ints) -> Floats:
        """The variance of xθ over σ², by forward substitution on all the rows at once."""
        assert self.errors is not None
        size, positions = len(self.layout.keys), self.layout.positions(rows.keys)
        lower, meat, variances = self.errors.lower, self.errors.meat, np.empty(rows.count)
        for part in _parts(rows.count, size * size // 4):
            z, own = rows.take(part).arranged(positions, size), lower.take(groups[part], 0)
            for j in range(size):
                z[:, j] = (z[:, j] - np.einsum("ik,ik->i", own[:, j, :j], z[:, :j])) / own[:, j, j]
            other = z if meat is None else np.einsum("ij,ijk->ik", z, meat.take(groups[part], 0))
            variances[part] = np.einsum("ij,ij->i", z, other)
        return np.maximum(variances, 0)


def _parts(count: int, cells: int) -> list[slice]:
    step = max(256, _CELLS // max(cells, 1))
    return [slice(start, start + step) for start in range(0, count, step)]


def _pays(layout: Layout, groups: int) -> bool:
    """A few wide groups are quicker one by one, in BLAS; and only a `Fit` can tell odd rows."""
    size = len(layout.keys)
    return size > 0 and groups >= max(_FEW_GROUPS, size * size // 4) and not flags_odd_rows(layout.design)


def _is_ordinary(fit: Fit, layout: Layout) -> bool:
    averages_unseen = fit.layout.levels and fit.offers.shrinks
    if fit.levels or fit.solution.relations or fit.unmeasured or averages_unseen or not fit.df_resid > 0:
        return False
    if fit.limits:
        return False
    own = fit.layout
    return own is layout or (own.levels == layout.levels and own.all_levels == layout.all_levels)


def _covered(layout: Layout, ranges: Mapping[str, Floats]) -> dict[str, Floats]:
    """Only the range of a date that is used through its parts must be worked out for each group."""
    design, nowhere = layout.design, (np.nan, np.nan)
    found = {column: ranges[column] for column in covered(design, dict.fromkeys(ranges, (0.0, 0.0)))}
    for column in only_in_parts(design) & found.keys():
        distinct, places = np.unique(found[column], axis=0, return_inverse=True)
        spans = distinct.tolist()
        ends = [covered(design, {column: (a, b)})[column] if a <= b else nowhere for a, b in spans]
        found[column] = np.array(ends)[places.ravel()]
    return found


def _errors_of(fits: list[Fit]) -> StackedErrors | None:
    """None unless every fit has a whole factor and Gaussian noise of even spread."""
    lowers, meats = [], []
    for fit in fits:
        triangle = fit.solution.triangle
        if triangle is None or fit.noise or not fit.likelihood.has_gaussian_noise or not triangle.kept.all():
            return None
        lowers.append(triangle.lower)
        meats.append(np.eye(triangle.rank) if fit.meat is None else np.asarray(fit.meat))
    meat = np.array(meats) if any(fit.meat is not None for fit in fits) else None
    sigma, df = np.array([(fit.sigma, fit.df_tests) for fit in fits]).T
    return StackedErrors(np.array(lowers), meat, sigma, df)
