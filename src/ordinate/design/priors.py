"""What each penalised term is expected to look like. The evidence chooses only how large each part is.

A term's coefficients are root·u, where the u are independent with the variances σ²·Σ vₖ·shapes[k].
Over hats the u are waves, from the slowest to the fastest, and a shape is a Matérn spectrum. Waves run over
the knots' ranks, so a curve may bend most where the rows are densest.

The straight parts of a smooth that the user wrote have no prior, like the null space of a penalty in mgcv.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import product
from typing import Literal, Self

import numpy as np

from ordinate.design.bases.bumps import Joint
from ordinate.design.bases.hats import Hats, bulk_of
from ordinate.design.bases.smooth import CubicSmooth, HatSmooth, Side, Smooth, TrendSmooth
from ordinate.design.bases.splines import Spline
from ordinate.design.layout import Layout
from ordinate.formula.terms import Factor, has
from ordinate.kernels.pair import Floats, Ints, Mask

PriorKind = Literal["levels", "line", "curve", "rough curve", "surface", "rough surface", "bumps"]

_PINNED = 1e-7  # the share left to a direction that belongs to another term, such as a curve's mean
_FAINTEST = 1e-9  # of a term's largest variance. The rounding of a greater precision would swamp the others
_BESIDE_LINES = 1e-7  # the same for a variance times the rows' weight, where it would swamp a free line
# A spectrum is flat up to its knee, in half waves, and then falls with this power of the frequency.
_SPECTRA: dict[PriorKind, tuple[float, float]] = {
    "curve": (2.0, 4.0),
    "rough curve": (8.0, 2.0),
    "surface": (1.5, 4.0),
    "rough surface": (5.0, 2.0),
}
_ROUGH_FROM = 5  # knots
# Under one penalty: each part's variance, over that of a standardised slope. Model files rely on these.
_USUAL: dict[PriorKind, float] = {
    "levels": 1.0,
    "curve": 3.0,
    "rough curve": 0.3,
    "surface": 0.3,
    "rough surface": 0.1,
}


@dataclass(frozen=True, eq=False)
class Prior:
    term: int
    columns: Ints
    root: Floats  # columns × coordinates; a vector stands for a diagonal matrix
    shapes: Floats  # parts × coordinates
    families: tuple[PriorKind, ...]  # of each part
    lines: Floats  # columns × the directions that are free
    parents: tuple[int, ...] = ()  # of an interaction: the terms of its sides

    def times_root(self, matrix: Floats) -> Floats:
        return np.asarray(matrix * self.root if self.root.ndim == 1 else matrix @ self.root)

    def coefficients(self, u: Floats) -> Floats:
        """From coordinates along the first axis."""
        return np.asarray((self.root * u.T).T if self.root.ndim == 1 else self.root @ u)

    def with_lines(self, kept: Mask) -> Self:
        return replace(self, lines=self.lines[:, kept])

    def precision_root(self, variances: Floats, weight: float) -> tuple[Floats, float]:
        """A square matrix, or a diagonal, whose product with its transpose is the prior's precision.

        Also its log-determinant, with the lines integrated out. `weight` is that of all the rows.
        """
        each = variances @ self.shapes
        if self.root.ndim == 1:
            root, is_line = 1 / (self.root * np.sqrt(each)), self.lines.any(axis=1)
            return np.where(is_line, 0.0, root), float(np.log(root[~is_line]).sum())
        least = max(_FAINTEST * each.max(), _BESIDE_LINES / weight if self.lines.size else 0)
        root = np.linalg.inv(np.linalg.qr((self.root * np.sqrt(np.maximum(each, least))).T, mode="r"))
        along, sizes = np.linalg.qr(root.T @ self.lines)
        log_determinant = np.log(np.abs(root.diagonal())).sum() - np.log(np.abs(sizes.diagonal())).sum()
        return np.asarray(root - root @ along @ along.T), float(log_determinant)


def priors_of(layout: Layout, means: Floats, deviations: Floats) -> list[Prior]:
    """One for each penalised term, given the mean and the standard deviation of every column."""
    priors = []
    for index in np.unique(layout.terms[layout.penalised]).tolist():
        term, columns = layout.design.formula.terms[index], np.flatnonzero(layout.terms == index)
        if not has(term, HatSmooth):
            parts = _plain(layout, index, columns, deviations[columns])
        elif len(term) == 1:
            parts = _curve(_Axis.all_of(layout, index)[0], means[columns], _weighs_lines(layout))
        else:
            parts = _surface(layout, index)
        parents = (_own_term(layout, factor) for factor in term if isinstance(factor.node, Side))
        lines = lines_of(layout, index, columns)
        priors.append(Prior(index, columns, *parts, lines, tuple(own for own in parents if own is not None)))
    return priors


def penalty_bases(layout: Layout) -> list[tuple[Ints, Floats]]:
    """For each term of hats: its columns, and the square basis in which a single penalty measures them.

    Those are the waves of its prior, at the usual size of each. A curve's line joins the pinned constant.
    """
    bases = []
    for index, term in enumerate(layout.design.formula.terms):
        if not has(term, HatSmooth):
            continue
        if len(term) > 1:
            waves, shapes, families = _surface(layout, index)
            basis = waves * np.sqrt([_USUAL[family] for family in families] @ shapes)
        else:
            (axis,) = _Axis.all_of(layout, index)
            shares = sum(_USUAL[family] * axis.spectrum(family) for family in ("curve", "rough curve"))
            basis = axis.waves() * np.sqrt(shares + _PINNED * axis.constant())
            for line in axis.lines():
                basis[:, 0] += line / line.std()
        bases.append((np.flatnonzero(layout.terms == index), basis))
    return bases


def _weighs_lines(layout: Layout) -> bool:
    """Whether straight parts have variances of their own, so that a steep line needs no loose bends."""
    return layout.all_levels and not layout.design.shrinks_trends


def lines_of(layout: Layout, index: int, columns: Ints) -> Floats:
    """The straight parts of a term. Over hats, they are the products of each side's line and its constant.

    A side that is a category or a cycle has only the constant, so a pair shrinks how their curves differ.
    """
    term = layout.design.formula.terms[index]
    if not (layout.frees_lines and has(term, HatSmooth)):
        places = np.flatnonzero(layout.lines[columns])
        return np.asarray(np.arange(len(columns))[:, None] == places, dtype=np.float64)
    choices = []  # for each factor: a direction, and whether it is a line
    for factor, axis in zip(term, _Axis.all_of(layout, index)):
        if isinstance(factor.node, HatSmooth):
            choices.append([(np.ones(axis.size), False), *((line, True) for line in axis.lines())])
        elif isinstance(factor.node, CubicSmooth):
            choices.append([(axis.constant(), True)])
        else:
            choices.append([(unit, False) for unit in np.eye(axis.size)])
    chosen = (tuple(zip(*each)) for each in product(*choices))
    lines = [_crossed(vectors) for vectors, are_lines in chosen if any(are_lines)]
    return np.reshape(lines, (-1, len(columns))).T


def _crossed(vectors: Sequence[Floats]) -> Floats:
    return reduce(lambda faster, slower: np.asarray(np.kron(slower, faster), np.float64), vectors)


_Parts = tuple[Floats, Floats, tuple[PriorKind, ...]]


def _plain(layout: Layout, index: int, columns: Ints, deviations: Floats) -> _Parts:
    """Independent coefficients. A line that is not left free repeats other terms, and so is pinned."""
    design, ones = layout.design, np.ones(len(columns))
    term = design.formula.terms[index]
    if all(map(design.category, term)):
        return ones, ones[None], ("levels",)
    shape = np.where(layout.lines[columns], _PINNED, 1.0)[None]
    straight: PriorKind = "line" if _weighs_lines(layout) else "curve"
    if layout.standardised[columns[0]]:
        return 1 / np.where(deviations > 0, deviations, 1), shape, (straight,)
    if has(term, Joint):
        return ones, ones[None], ("bumps",)
    if has(term, TrendSmooth):
        is_trend = np.array([layout.keys[j][1] == 0 for j in columns])
        return ones, np.array([is_trend, ~is_trend], dtype=np.float64), ("curve", "rough curve")
    if has(term, CubicSmooth):
        return ones, shape, ("curve",)
    return 2 * ones, ones[None], (straight,)  # a truth value, as if it were coded −1 and 1


@dataclass(frozen=True, eq=False)
class _Axis:
    """One factor of a term. The first of its waves is the constant."""

    size: int
    hats: Hats | None

    @classmethod
    def all_of(cls, layout: Layout, index: int) -> list[Self]:
        hats = map(layout.design.hats, layout.design.formula.terms[index])
        return list(map(cls, layout.sizes(index), hats))

    @property
    def can_be_rough(self) -> bool:
        return self.hats is not None and self.size >= _ROUGH_FROM

    def waves(self) -> Floats:
        """The discrete cosine basis, or the Fourier basis of a cycle. Each has a mean square of one."""
        places = order = np.arange(self.size)
        if self.hats and self.hats.period:
            angles = 2 * np.pi * np.outer(places, (order + 1) // 2) / self.size
            waves = np.where((order % 2 == 1) | (order == 0), np.cos(angles), np.sin(angles))
        else:
            waves = np.cos(np.pi * np.outer(places + 0.5, order) / self.size)
        return np.asarray(waves / np.sqrt((waves**2).mean(axis=0)))

    def spectrum(self, family: PriorKind) -> Floats:
        """Each wave's share of the variance, with none for the constant. Levels have no order, so no fall."""
        knee, power = _SPECTRA[family]
        order = np.arange(self.size, dtype=np.float64)
        frequency = (order + 1) // 2 * 2 if self.hats and self.hats.period else order
        shares = (order > 0) * (np.hypot(knee, frequency) ** -power if self.hats else 1.0)
        return np.asarray(shares / (shares.sum() or 1))

    def lines(self) -> list[Floats]:
        """The heights of a straight line in the column's own units, if the hats can have one."""
        if not self.hats or self.hats.period:
            return []
        line = np.subtract(self.hats.knots, self.hats.knots[0]) / np.ptp(self.hats.knots)
        return [line - line.mean()]

    def constant(self) -> Floats:
        return np.asarray(np.arange(self.size) == 0, dtype=np.float64)


def _curve(axis: _Axis, shares: Floats, weighs_line: bool) -> _Parts:
    """A smooth part, half of which is a straight line in the column's own units; a rough part; that line.

    A stray end knot would leave the line flat over all the other rows, so a second one stops short of it.
    """
    assert axis.hats is not None
    root, families = axis.waves(), _families("curve", "rough curve", axis.can_be_rough)
    shapes = np.array([axis.spectrum(family) for family in families])
    shapes[0] += _PINNED * axis.constant()
    knots = np.array(axis.hats.knots) / np.abs(axis.hats.knots).max()
    bulk = knots[bulk_of(knots)] if weighs_line else knots
    lines = np.array(sorted({tuple(knots), tuple(knots.clip(bulk[0], bulk[-1]))})).T
    lines -= shares @ lines
    spreads = np.sqrt(shares @ lines**2)
    if axis.hats.period or not (count := int(np.count_nonzero(spreads))):
        return root, shapes, families
    shapes, straight = np.pad(shapes, ((0, 0), (0, count))), np.pad(np.ones(count) / count, (axis.size, 0))
    shapes[0] = (shapes[0] + straight) / 2
    if weighs_line:
        shapes, families = np.vstack([shapes, straight]), (*families, "line")
    return np.column_stack([root, lines[:, spreads > 0] / spreads[spreads > 0]]), shapes, families


def _families(smooth: PriorKind, rough: PriorKind, can_be_rough: bool) -> tuple[PriorKind, ...]:
    return (smooth, rough) if can_be_rough else (smooth,)


def _surface(layout: Layout, index: int) -> _Parts:
    """Kronecker products of waves: the pure interaction, and the margin of any side without its own term."""
    term = layout.design.formula.terms[index]
    axes = _Axis.all_of(layout, index)

    def shape(axis: _Axis, factor: Factor, family: PriorKind) -> Floats:
        is_curve = axis.hats is not None or isinstance(factor.node, Side)
        return axis.spectrum(family) if is_curve else np.ones(axis.size) / axis.size

    families = _families("surface", "rough surface", any(axis.can_be_rough for axis in axes))
    shapes = [_crossed([shape(*each, family) for each in zip(axes, term)]) for family in families]
    for place, factor in enumerate(term):
        is_grouping = layout.design.category(factor) == layout.design.formula.grouping_name
        if isinstance(factor.node, Side) and not is_grouping and _own_term(layout, factor) is None:
            margin = [axis.constant() for axis in axes]
            for family in _families("curve", "rough curve", axes[place].can_be_rough):
                margin[place] = axes[place].spectrum(family)
                shapes, families = [*shapes, _crossed(margin)], (*families, family)
    if not (len(term) == 2 and all(isinstance(factor.node, Side) for factor in term)):
        # In a product such as smooth(x):g, what is left over is each level's own height.
        shapes, families = [*shapes, ~np.any(shapes, axis=0) / axes[-1].size], (*families, "levels")
    shapes[0] = shapes[0] + _PINNED * ~np.any(shapes, axis=0)
    return _crossed([axis.waves() for axis in axes]), np.array(shapes), families


def _own_term(layout: Layout, side: Factor) -> int | None:
    """The term of one factor that can take any shape along this side."""
    design, wanted = layout.design, side.bare
    column = design.category(side)
    for index, (factor, *others) in enumerate(design.formula.terms):
        node = factor.node
        if column:
            found = design.category(factor) == column
        elif isinstance(node, Smooth | Spline):
            found = node.argument == wanted
        else:
            found = node == wanted and design.width(side) == 2
        if found and not others:
            return index
    return None
