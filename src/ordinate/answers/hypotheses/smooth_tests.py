"""The approximate test that a smooth adds nothing to the other terms, after Wood (2013, Biometrika 100).

It is Wald's test of the smooth's values on the training rows, in only as many of their principal directions
as the smooth has degrees of freedom. The others are those that its prior has shrunk away.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from ordinate.covariance.wald import wald_test
from ordinate.fitted.fit import Fit
from ordinate.fitted.statistics import f_p_value
from ordinate.kernels.pair import Floats
from ordinate.solvers.exact import Factored

_ROUNDING = 1e-9  # of a direction's standard error over σ, which is about one if the data determine it


def smooth_directions(fit: Fit, terms: Iterable[int]) -> dict[int, Floats]:
    """For those of the terms that are smooths with a test: the orthonormal whitened rows that are tested."""
    layout, tests = fit.layout, fit.solution.shrinkage.tests if fit.solution.shrinkage else {}
    if not (smooths := [term for term in terms if term in tests]):
        return {}
    free, columns = np.flatnonzero(~layout.penalised), np.flatnonzero(np.isin(layout.terms, smooths))
    # What the free terms leave of the smooths' columns has the same products as the columns of `values`.
    factored = Factored.of(fit.problem("A test").only(np.concatenate([free, columns])))
    values = factored.lower()[len(free) : -1, factored.steps.kept[0, : len(free)].sum() :].T
    inverse, found = fit.triangle("A test").inverse()[columns], {}
    for term in smooths:
        own = layout.terms[columns] == term
        _, errors, directions = np.linalg.svd(values[:, own] @ inverse[own], full_matrices=False)
        found[term] = directions[errors > _ROUNDING][: tests[term].rank]
    return found


def as_tested(fit: Fit, smooths: Iterable[int]) -> Fit:
    """The posterior under which these smooths are tested, since its errors must go with its estimates.

    That is the fit's own, if each has a free line. One without, such as a cycle, may be shrunk away whole and
    then has no power, so it takes the wider posterior that the doubt stands for.
    """
    solution, doubt = fit.solution, fit.solution.doubt
    assert solution.shrinkage
    if doubt is None or all(solution.shrinkage.tests[term].has_line for term in smooths):
        return replace(fit, solution=replace(solution, doubt=None))
    estimates = solution.estimates + fit.sigma * doubt[:, -1]
    return replace(fit, solution=replace(solution, estimates=estimates, doubt=doubt[:, :-1]))


def smooth_tests(fit: Fit) -> dict[int, tuple[int, float, float]]:
    """For each smooth that has a test: its rank, F, and the denominator's degrees of freedom."""
    found = {}
    for term, directions in smooth_directions(fit, range(len(fit.design.formula.terms))).items():
        tested = as_tested(fit, [term])
        gaps = directions @ tested.whitened_estimates()
        found[term] = len(gaps), *wald_test(tested, directions, gaps)
    return found


def with_smooth_tests(fit: Fit) -> Fit:
    """With their p-values, which the summary shows even when the moments are gone."""
    if not (fit.offers.free_tests and fit.solution.triangle and fit.moments and (tests := smooth_tests(fit))):
        return fit
    p_values = np.full(len(fit.design.formula.terms), np.nan)
    for term, (rank, statistic, df) in tests.items():
        p_values[term] = f_p_value(statistic, rank, df)
    return replace(fit, smooth_p_values=p_values)
