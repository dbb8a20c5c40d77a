"""The conjugate Gaussian model with unknown noise. Its posterior mean is the ridge estimate."""

import math
from dataclasses import replace

import numpy as np

from ordinate.errors import DataError
from ordinate.kernels.pair import Floats
from ordinate.options import Bayes
from ordinate.solvers.solution import Solution
from ordinate.solvers.spectrum import Ridges, edge_note


def log_evidence(ridges: Ridges, prior: Bayes, strengths: Floats, log_weights: float) -> Floats:
    """The normal–inverse-gamma marginal likelihood, log p(y). A free coefficient's prior has density one."""
    reduced = ridges.reduced
    rows = reduced.spare_rows
    shape = rows / 2 + prior.noise_shape
    if shape <= 0:
        raise DataError(
            "There are too few rows to learn the noise from. Add rows, or give a proper prior on it."
        )
    constant = log_weights / 2 - rows / 2 * math.log(2 * math.pi) + math.lgamma(shape)
    constant -= float(np.log(np.diagonal(reduced.free_triangle.lower)).sum())
    if prior.noise_shape and prior.noise_scale:
        constant += prior.noise_shape * math.log(prior.noise_scale) - math.lgamma(prior.noise_shape)
    scale = np.maximum(ridges.penalised_errors(strengths) / 2 + prior.noise_scale, np.finfo(float).tiny)
    return np.asarray(constant - ridges.log_volumes(strengths) / 2 - shape * np.log(scale))


def best_strength(ridges: Ridges, prior: Bayes) -> tuple[float, tuple[str, ...]]:
    """Empirical Bayes: the strength of greatest evidence, on finer grids and then by a parabola.

    The evidence is flat at its peak, so on still finer grids rounding would choose the best point.
    """
    strengths = ridges.grid()
    best = int(log_evidence(ridges, prior, strengths, 0.0).argmax())
    if notes := edge_note("prior's strength", strengths, best):
        return float(strengths[best]), notes
    for _ in range(2):
        strengths = np.geomspace(
            strengths[max(best - 1, 0)], strengths[min(best + 1, len(strengths) - 1)], 41
        )
        values = log_evidence(ridges, prior, strengths, 0.0)
        best = int(np.clip(values.argmax(), 1, 39))
    rise, fall = np.diff(values[best - 1 : best + 2])
    steps = np.clip((rise + fall) / (rise - fall) / 2, -1, 1) if rise > fall else 0.0
    return float(strengths[best] * (strengths[1] / strengths[0]) ** steps), ()


def posterior(mode: Solution, ridges: Ridges, prior: Bayes, log_weights: float) -> Solution:
    """θ is Student's t about the ridge estimate, with this σ and these degrees of freedom."""
    strength, grid = np.array([mode.ridge]), ridges.grid()
    evidence = float(log_evidence(ridges, prior, strength, log_weights)[0])
    df = ridges.reduced.spare_rows + 2 * prior.noise_shape
    sigma = math.sqrt((float(ridges.penalised_errors(strength)[0]) + 2 * prior.noise_scale) / df)
    return replace(
        mode,
        method="Bayes",
        noise=(sigma, df),
        log_evidence=evidence,
        path=ridges.path(grid, log_evidence=log_evidence(ridges, prior, grid, log_weights)),
    )
