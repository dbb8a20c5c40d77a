"""Training rows at some θ and γ, as the two least-squares problems that move each of them on."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ordinate.design.rows.sample import SampleRows
from ordinate.fitted.leverage import unit_variances
from ordinate.fitted.linear import Applied, LinearPredictor, Residuals
from ordinate.fitted.predictive.noise import Noise
from ordinate.fitted.working_rows import WorkingRows
from ordinate.kernels.pair import Floats
from ordinate.solvers.solution import Triangle

_FURTHEST = 40.0  # from the typical log σ. A step that goes further is refused, but must not overflow first


def noise_rows(rows: SampleRows) -> SampleRows:
    """The same rows under the noise's design. Each tells of σ once, whatever its precision weight."""
    assert rows.design.noise is not None
    return replace(rows, design=rows.design.noise, weights=rows.counts)


@dataclass(frozen=True, eq=False)
class JointPoint:
    linear: LinearPredictor
    noise: Noise
    triangle: Triangle | None = None  # for REML, which allows for the leverages

    def at(self, rows: SampleRows) -> "ScaledRows":
        return ScaledRows(self, self.linear.residuals_of(rows), noise_rows(rows))


@dataclass(frozen=True, eq=False)
class ScaledRows:
    point: JointPoint
    residuals: Residuals
    own: SampleRows  # the noise's

    @cached_property
    def log_sigmas(self) -> Floats:
        return self.log_sigmas_under(self.point.noise)

    def log_sigmas_under(self, noise: Noise) -> Floats:
        typical = np.log(noise.unit)
        return np.asarray(
            np.clip(noise.log_sigmas(self.own.encoded), typical - _FURTHEST, typical + _FURTHEST)
        )

    @cached_property
    def factors(self) -> Floats:
        """On each row's own weight."""
        return np.asarray(np.exp(2 * (np.log(self.point.noise.unit) - self.log_sigmas)))

    @cached_property
    def squares(self) -> Floats:
        """e², where e is the residual over its standard deviation."""
        return np.asarray(np.square(self.residuals.sizes / self.point.noise.unit) * self.factors)

    @cached_property
    def expected(self) -> Floats | float:
        """What e² is taken to be on average."""
        triangle = self.point.triangle
        return 1.0 if triangle is None else np.maximum(1 - self.leverages(triangle), 1e-9)

    def leverages(self, triangle: Triangle) -> Floats:
        return self.residuals.precisions * self.factors * unit_variances(triangle, self.residuals.applied)

    def loss(self, log_sigmas: Floats) -> float:
        """Minus the log-likelihood of these residuals under other spreads, up to a constant."""
        moves = log_sigmas - self.log_sigmas
        return float(self.own.counts @ (self.expected * moves + self.squares * np.expm1(-2 * moves) / 2))

    def for_theta(self) -> WorkingRows:
        return WorkingRows.of(self.residuals.used, self.point.linear.response, self.factors)

    def for_gamma(self) -> WorkingRows:
        """A step of the gamma regression of the squared residuals, whose score is Σ(e² − 1)·z.

        Its weights lie halfway between Fisher's scoring, which overshoots where σ is too small, and Newton's
        method, which does where σ is too large. A level whose log σ is d away then moves by tanh d.
        """
        total, applied = self.squares + self.expected, Applied(self.point.noise.linear, self.own.encoded)
        target = applied.values() + (self.squares - self.expected) / total
        return WorkingRows.of(self.own, 0, total / 2, target)
