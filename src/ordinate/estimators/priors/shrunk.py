"""The posterior under a prior for each term, and its path as all the priors are tightened together."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ordinate.design.priors import Prior
from ordinate.estimators.priors.equations import Equations, Roots
from ordinate.estimators.priors.evidence import cholesky, inverse_factor
from ordinate.kernels.pair import Floats, Mask
from ordinate.solvers.solution import TRACE_COLUMNS, Shrinkage, SmoothTest, Solution, Spread, Trace

# Columns. A wider path is good to about five digits, in half the time; the fit keeps its own.
_FINE_PATH, _STRIPS = 600, 6
_MOST_CANCELLED = 1e4  # the mean variance of a standardised coefficient, over that of a mean
_EXPLAINED = 1e-3  # levels that the other terms leave less of than this share tell nothing of their spread


@dataclass(frozen=True, eq=False)
class Shrunk:
    equations: Equations
    priors: Sequence[Prior]
    variances: Sequence[Floats]  # of each prior's parts, over σ²
    pooling: float  # σ² over the variance of the pooled levels, or 0 without any

    @cached_property
    def _precisions(self) -> list[tuple[Floats, float]]:
        weight = self.equations.problem.weight
        return [prior.precision_root(v, weight) for prior, v in zip(self.priors, self.variances)]

    @cached_property
    def _roots(self) -> list[tuple[slice, Floats]]:
        """Each term's place in the equations, and the root of its prior's precision."""
        spans = (self.equations.places(prior.columns[[0, -1]]) for prior in self.priors)
        return [(slice(first, last + 1), root) for (first, last), (root, _) in zip(spans, self._precisions)]

    def _times_roots(self, matrix: Floats) -> Iterator[Floats]:
        for span, root in self._roots:
            yield matrix[..., span] * root if root.ndim == 1 else matrix[..., span] @ root

    @cached_property
    def _levels(self) -> tuple[Floats, Floats]:
        return self.equations.level_means(self.pooling)

    @property
    def _prior_roots(self) -> Roots:
        return tuple((prior.columns, root) for prior, (root, _) in zip(self.priors, self._precisions))

    @cached_property
    def _solved(self) -> tuple[Floats, Floats, Floats, float]:
        """The factor, its inverse, the solution, and the squared error with all the penalties."""
        plain = self.equations.less_levels(self.pooling)
        matrix = self.equations.with_priors(plain, self._prior_roots)
        lower = cholesky(matrix[:-1, :-1])
        inverse = inverse_factor(lower)
        half = inverse @ matrix[-1, :-1]
        solved, squares = half @ inverse, matrix[-1, -1] - half @ half
        # A steep line would magnify the rounding of a precision that should miss it.
        if self.equations.n_lines:
            misses = np.append(-solved, 1)
            squares = misses @ plain @ misses + sum(part @ part for part in self._times_roots(solved))
        return lower, inverse, solved, max(float(squares), 0.0)

    def level_effects(self, solved: Floats | None = None) -> Floats:
        means = self._levels[1]
        return np.asarray(means[:, -1] - (self._solved[2] if solved is None else solved) @ means[:, :-1].T)

    def solution(self, log_weights: float, n_terms: int) -> Solution:
        """The posterior mean and errors. A term's effective df are its columns less tr(prior·covariance)."""
        equations, (lower, inverse, solved, penalised) = self.equations, self._solved
        (totals, means), problem, spare = self._levels, equations.problem, equations.spare_rows
        lost = [float(np.square(part).sum()) for part in self._times_roots(inverse)]
        df, spreads = np.full((2, n_terms), np.nan)
        for prior, variances, own in zip(self.priors, self.variances, lost):
            df[prior.term] = max(len(prior.columns) - own, 0)
            if prior.families == ("levels",):
                spreads[prior.term] = math.sqrt(variances[0])
        shared = np.square(means[:, :-1] @ inverse.T).sum()
        level_df = (1 - self.pooling / totals).sum() - self.pooling * shared
        penalty = sum(float(part @ part) for part in self._times_roots(solved))
        penalty += self.pooling * float(np.square(self.level_effects()).sum())
        errors = np.linalg.norm(equations.lifted(inverse.T), axis=1)
        about_mean = problem.intercept or problem.absorbed
        return Solution(
            method="REML",
            estimates=equations.estimates(solved),
            aliased=~equations.kept,
            residual_norm=math.sqrt(max(penalised - penalty, 0)),
            total_norm=float((problem.spreads()[0] if about_mean else problem.column_norms())[-1]),
            df_model=len(lower) - sum(lost),
            triangle=equations.triangle(lower),
            unit_errors=np.where(equations.kept, errors, np.nan),
            relations=equations.relations(),
            noise=(math.sqrt(penalised / spare), spare) if spare > 0 else None,
            log_evidence=self._log_evidence(log_weights) if spare > 0 and penalised else None,
            shrinkage=Shrinkage(
                df,
                spreads,
                self.pooling,
                max(float(level_df), 0.0),
                self._scales(),
                estimated_spreads=tuple(self._spreads()),
            ),
            prior_roots=self._prior_roots,
        )

    def tests(self, smooth: Mask) -> dict[int, SmoothTest]:
        """For the terms of these columns. The rank is Wood's: tr(2F − F²) over a term, where F = I − CP.

        That is rounded up, unless it is within 0.05 of the whole number below.
        """
        parts, found = list(self._times_roots(self._solved[1])), {}
        for prior, own in zip(self.priors, parts):
            if smooth[prior.columns[0]]:
                df = len(prior.columns) - sum(float(np.square(own.T @ other).sum()) for other in parts)
                found[prior.term] = SmoothTest(max(math.ceil(df - 0.05), 1), prior.lines.size > 0)
        return found

    def _spreads(self) -> Iterator[Spread]:
        weight = self.equations.problem.weight
        (_, inverse, solved, penalised), (totals, means) = self._solved, self._levels
        precision = max(self.equations.spare_rows, 0) / penalised if penalised else 0.0
        for prior, variances, (span, root) in zip(self.priors, self.variances, self._roots):
            if prior.families == ("levels",):
                part, seen = inverse[:, span] * root, precision * solved[span] @ solved[span]
                shares = np.eye(part.shape[1]) - part.T @ part
                figures = variances[0], shares.trace(), np.vdot(shares, shares), seen
                yield spread_of(prior.term, *map(float, figures), weight=weight)
        if (weights := self.equations.level_weights) is not None:  # M is a diagonal less TT'
            own, t = weights / totals, means[:, :-1] @ inverse.T * self.pooling**0.5
            lengths = np.einsum("ij,ij->i", t, t)
            squares = own @ (own - 2 * lengths) + np.square(t.T @ t).sum()
            yield spread_of(
                None, 1 / self.pooling, float((own - lengths).sum()), float(squares), weight=weight
            )

    def _scales(self) -> Floats | None:
        if any(root.ndim > 1 for _, root in self._roots):
            return None
        scales = np.zeros(self.equations.problem.size)
        for prior, (_, root) in zip(self.priors, self._roots):
            scales[prior.columns] = root
        return scales

    def _log_evidence(self, log_weights: float) -> float:
        """The restricted log-likelihood, as lme4 gives it."""
        lower, _, _, penalised = self._solved
        equations, spare = self.equations, self.equations.spare_rows
        free = equations.free.lower()[equations.free.steps.kept[0]].diagonal()
        half_log_det = np.log(lower.diagonal()).sum() + np.log(free).sum()
        for _, of_prior in self._precisions:
            half_log_det -= of_prior
        half_log_det += np.log(self._levels[0] / (self.pooling or 1)).sum() / 2
        fitted = spare / 2 * (1 + math.log(2 * math.pi * penalised / spare))
        return float(log_weights / 2 - half_log_det - fitted)

    @property
    def path_type(self) -> type[np.floating[Any]]:
        return np.float32 if len(self._solved[0]) > _FINE_PATH else np.float64

    def spectrum(self) -> PriorSpectrum:
        """Diagonalise the data's and the priors' precisions together, by one eigendecomposition."""
        from scipy.linalg import eigh
        from scipy.linalg.blas import dtrmm

        lower, inverse, solved, _ = self._solved
        priors = np.hstack([np.empty((len(lower), 0)), *self._times_roots(inverse)], dtype=self.path_type)
        shares, directions = eigh((priors @ priors.T).T, driver="evd", overwrite_a=True, check_finite=False)
        shares, directions = shares.astype(np.float64), directions.astype(np.float64, copy=False)
        rotation = dtrmm(1.0, inverse, directions, lower=True, trans_a=True) if len(lower) else directions
        coordinates = solved @ lower @ directions
        lifted = self.equations.lifted(rotation)
        return PriorSpectrum(self, np.clip(shares, 0, 1), rotation, lifted, coordinates)

    def as_it_is(self) -> PriorSpectrum:
        """A spectrum that serves only for a factor of one, and so needs no eigendecomposition."""
        lower, inverse, solved, _ = self._solved
        return PriorSpectrum(
            self, np.zeros(len(lower)), inverse.T, self.equations.lifted(inverse.T), solved @ lower
        )

    def path(self, spectrum: PriorSpectrum, factors: Floats, **measures: Floats) -> Trace:
        """The df, squared error and estimates with every prior's precision times each of the factors."""
        (totals, means), shares, first = self._levels, spectrum.shares, spectrum.coordinates
        kept, moved = spectrum.kept(factors), spectrum.kept(factors) * first - first
        df = kept @ (1 - shares) + (1 - self.pooling / totals).sum() + self.equations.problem.absorbed
        df -= self.pooling * kept @ np.square(means[:, :-1] @ spectrum.rotation).sum(axis=0)
        rss = self._solved[3] - shares @ first**2 - 2 * moved @ (shares * first) + moved**2 @ (1 - shares)
        effects = (self.level_effects(spectrum.rotation @ (first + each)) for each in moved)
        rss = np.maximum(rss - [self.pooling * each @ each for each in effects], 0)
        estimates = spectrum.estimates(factors) if len(spectrum.lifted) <= TRACE_COLUMNS else None
        return Trace({"ridge": factors, "df": df, "rss": rss, **measures}, estimates)


def spread_of(
    term: int | None, variance: float, trace: float, squares: float, seen: float = 0.0, *, weight: float
) -> Spread:
    """M = I − √P·C·√P is the share of each level's effect that the data determine.

    Its eigenvalues are τ²/(τ² + v), so the traces of M and M² give that total and its degrees of freedom.
    The effects' own squares, over σ², tell the total too. They tell more if `--auto` tightened the prior.
    """
    if not trace > _EXPLAINED * min(variance * weight, 1) or not squares > 0:
        return Spread(term, variance, variance, 0.0)
    total = variance * max(trace / squares, 1)
    more = max(seen / squares - total, 0.0)
    return Spread(term, variance + more, total + more, max(trace**2 / squares, 1.0))


@dataclass(frozen=True, eq=False)
class PriorSpectrum:
    """Directions in which both the data and the priors are diagonal, so that any factor on these is cheap."""

    fit: Shrunk
    shares: Floats  # of each direction's precision, the part that is the priors'
    rotation: Floats  # a column for each direction, in the equations' terms
    lifted: Floats  # the same in the model's
    coordinates: Floats  # of the solution

    def kept(self, factors: Floats) -> Floats:
        return np.asarray(1 / (1 + (factors[:, None] - 1) * self.shares))

    def estimates(self, factors: Floats) -> Floats:
        centre = self.fit.equations.estimates(self.rotation @ self.coordinates).hi
        return np.asarray(centre + ((self.kept(factors) - 1) * self.coordinates) @ self.lifted.T)

    def variances(self, x: Floats, factors: Floats) -> Floats:
        """As `Spectrum.variances`."""
        if self._in_singles is None:
            return np.asarray(np.square(x @ self.lifted) @ self.kept(factors).T)
        means, units, strips, centre = self._in_singles
        standard = x - x[:, :1] * means
        standard = np.divide(standard, units, out=standard).astype(np.float32)
        moves = np.hstack([standard[:, : len(strip)] @ strip for strip in strips]) + x[:, :1] * centre
        weight = self.fit.equations.problem.weight
        return np.asarray(np.square(moves, out=moves) @ self.kept(factors).T / weight)

    @cached_property
    def _in_singles(self) -> tuple[Floats, Floats, list[NDArray[np.float32]], Floats] | None:
        """`lifted` for standardised columns, if the path is wide and little enough cancels for singles.

        It comes in strips without their last rows of zeros, since that of `as_it_is` is a triangle.
        """
        problem = self.fit.equations.problem
        if self.fit.path_type is np.float64 or not problem.intercept:
            return None
        means, deviations, root = problem.means()[:-1], problem.deviations(), math.sqrt(problem.weight)
        units = np.where(deviations > 0, deviations, 1.0)
        lifted = self.lifted * (root * units[:, None])
        lifted[0] = 0  # nothing is left of the ones
        if np.vdot(lifted, lifted) > _MOST_CANCELLED * len(lifted):
            return None
        strips = np.array_split(lifted.astype(np.float32), _STRIPS, axis=1)
        strips = [strip[: len(strip) - strip[::-1].any(axis=1).argmax()] for strip in strips]
        return means, units, strips, root * means @ self.lifted
