"""Zeros in place of the moments that no use of a wide fit under priors reads, so that they take no room."""

from dataclasses import replace

import numpy as np

from ordinate.checks.inflation import overlapping_terms
from ordinate.fitted.fit import Fit
from ordinate.kernels.pair import Ints, Pair
from ordinate.model.file.factors import WIDE
from ordinate.moments.moments import Moments

_NEARLY_CONSTANT = 0.99  # the share of a column's squares that its mean has


def has_unread_moments(fit: Fit) -> bool:
    """Free terms, absorbed levels and bounds are solved in pairs of doubles, so they keep everything."""
    layout, solution = fit.layout, fit.solution
    is_all_priors = (
        layout.all_levels and solution.shrinkage and solution.prior_roots and not fit.levels.are_free
    )
    return bool(is_all_priors) and len(layout.keys) >= WIDE and layout.design.has_intercept_column


def without_unread(moments: Moments, fit: Fit) -> Moments:
    """`moments` are the fit's own, or its given ones."""
    if not (has_unread_moments(fit) and isinstance(sums := moments.held, Pair)):
        return moments
    terms = np.array([key[0] for key in moments.keys])
    if moments is fit.given_moments and fit.likelihood.adds_working_moments:
        sums = _within_terms(sums, terms)
    return replace(moments, held=_without_low_halves(sums, terms, overlapping_terms(fit.design)))


def _within_terms(sums: Pair, terms: Ints) -> Pair:
    """A family solves its working moments. The given ones only tell the mean and the size of each term."""
    is_read = (terms[:, None] == terms) | (terms[:, None] < 0) | (terms < 0)
    return Pair(sums.hi * is_read, sums.lo * is_read)


def _without_low_halves(sums: Pair, terms: Ints, surfaces: set[int]) -> Pair:
    """`Equations` reads two penalised columns' product in plain doubles, unless the mean cancels in one.

    Variance inflation reads pairs of doubles, but leaves out these surfaces.
    """
    high = sums.hi[0]
    is_plain = (terms >= 0) & (high[0] ** 2 < _NEARLY_CONSTANT * high[0, 0] * high.diagonal())
    is_surface = np.isin(terms, list(surfaces))
    is_unread = is_plain[:, None] & is_plain & (is_surface[:, None] | is_surface)
    np.fill_diagonal(is_unread, False)
    return Pair(sums.hi, np.where(is_unread, 0.0, sums.lo))
