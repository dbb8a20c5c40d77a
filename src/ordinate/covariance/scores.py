"""What a sandwich is made from: the estimating equations Σw·ψ·x = 0 of some regression."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from ordinate.design.encoding import AnyBatch
from ordinate.design.rows.sample import Sample
from ordinate.fitted.fit import Fit
from ordinate.fitted.levels.base import Levels
from ordinate.fitted.levels.categories import PooledCategory
from ordinate.fitted.likelihoods.base import Likelihood
from ordinate.fitted.linear import MATRIX_CELLS, LinearPredictor, Residuals
from ordinate.kernels.pair import Floats, Ints
from ordinate.solvers.solution import Triangle
from ordinate.tables.time.timeline import Timeline

PURPOSE = "A robust standard error"


@dataclass(frozen=True, eq=False)
class ScoredRows(Residuals):
    scores: Floats  # ψ


@dataclass(frozen=True, kw_only=True, eq=False)
class Scores:
    """The regression may be a fit, or one that only a test needs, such as a first stage."""

    linear: LinearPredictor
    likelihood: Likelihood
    sample: Sample
    triangle: Triangle  # it whitens x
    sigma: float
    n: float
    df_resid: float
    random_effects: Sequence[PooledCategory] = ()
    prior_roots: Sequence[tuple[Ints, Floats]] = ()  # of the other terms that have a prior
    timeline: Timeline | None
    takes_cr2: bool = True  # whether that may be advised

    @classmethod
    def of(cls, fit: Fit, sample: Sample) -> Self:
        return cls(
            linear=fit.linear,
            likelihood=fit.likelihood,
            sample=sample,
            triangle=fit.triangle(PURPOSE),
            sigma=fit.sigma,
            n=fit.n,
            df_resid=fit.df_resid,
            random_effects=fit.pooled,
            prior_roots=[each for each in fit.solution.prior_roots if not fit.layout.pooled[each[0][0]]],
            timeline=fit.design.timeline,
            takes_cr2=fit.offers.tests and fit.likelihood.has_leverages,
        )

    @property
    def levels(self) -> Levels:
        return self.linear.levels

    def whitened(self, rows: Residuals, wanted: Ints) -> Iterator[tuple[Ints, Floats]]:
        """Some rows, a few at a time, with their z. Pooled categories are left out: priors speak for them."""
        for at, matrix in self._matrices(rows, wanted):
            for category in self.random_effects:
                matrix[:, [] if category.columns is None else category.columns] = 0
            matrix = rows.applied.levels.take(at).demeaned(matrix) if self.levels.are_free else matrix
            yield at, self.triangle.whitened(matrix)

    def whitened_whole(self, rows: Residuals, wanted: Ints) -> Iterator[tuple[Ints, Floats]]:
        """With their pooled categories, without which a row's leverage can seem to be above one."""
        for at, matrix in self._matrices(rows, wanted):
            yield at, self.triangle.whitened(rows.applied.levels.take(at).demeaned(matrix))

    def _matrices(self, rows: Residuals, wanted: Ints) -> Iterator[tuple[Ints, Floats]]:
        applied, size = rows.applied, len(self.linear.layout.keys)
        for at in np.array_split(wanted, 1 + len(wanted) * size // MATRIX_CELLS):
            yield at, applied.encoded.rows.take(at).arranged(applied.positions, size)

    def job(self, measure: Callable[..., Any], *arguments: Any) -> Callable[[AnyBatch], Any]:
        """For a pass that adds up `measure(self, rows, *arguments)` over the `ScoredRows` of each batch."""
        return partial(self._measured, measure, arguments)

    def _measured(self, measure: Callable[..., Any], arguments: tuple[Any, ...], batch: AnyBatch) -> Any:
        if (rows := self.linear.residuals(self.sample, batch)) is None:
            return None
        scores = self.likelihood.scores(rows, self.sigma)
        scored = ScoredRows(rows.used, rows.applied, rows.weights, rows.fitted, rows.residuals, scores)
        return measure(self, scored, *arguments)
