"""What doubt about the priors' variances adds to the covariance of θ.

The evidence often puts the variance of a small effect at zero, and the posterior then says that the effect is
known to be zero. So an error is the root mean squared distance from the estimate under a wider posterior, in
which each variance is at an upper confidence limit. The estimate does not move.
"""

from dataclasses import replace

import numpy as np

from ordinate.design.layout import Layout
from ordinate.design.priors import Prior
from ordinate.estimators.priors.evidence import Evidence, Round, cholesky, inverse_factor
from ordinate.fitted.levels.doubt import ABOVE
from ordinate.kernels.pair import Floats, Ints

_BENDS = 0.5  # the least ‖u‖²/σ²γ that is believed of the bends beside a free line
_LARGEST = 4.0  # no variance is widened by more than this many times the response's own
_FAINT = 1e-6  # a variance that the data could determine less of is as good as zero, and would lose digits
_INFORMED = 0.05  # as in a quick round: coordinates that the data could determine less of are left out
_NEGLIGIBLE = 0.01, 0.1  # a coordinate is widened if that adds more df than it has, kept within this range


def doubt(evidence: Evidence, variances: Floats, factor: float, layout: Layout) -> Floats | None:
    """D such that σ²·DD' is added. The fit's priors have these variances over `factor`."""
    each = [_parts_of(prior, layout) for prior in evidence.priors]
    if not (each and evidence.products[-1, -1] > 0):
        return None
    from scipy.linalg import block_diag

    *by_term, of_levels = evidence.by_term(variances)
    chosen = np.concatenate([own[owners] for own, (_, owners, _) in zip(by_term, each)])
    shapes, least = block_diag(*(own[0] for own in each)), np.concatenate([own[2] for own in each])
    information = shapes * evidence.products.diagonal()[evidence.rank : -1]
    best = np.maximum(information.max(axis=1), _FAINT * evidence.equations.problem.weight)
    coordinates = np.flatnonzero(np.maximum(chosen, (least > 0) / best) @ information >= _INFORMED)
    informed = replace(evidence, shapes=shapes).only(coordinates)
    chosen, fitted = np.maximum([chosen, chosen / factor], _FAINT / best)
    found = informed.round(np.append(chosen, of_levels), 0.0)
    wide = chosen + (least > 0) * _widening(informed, found, chosen, least)
    found = found if factor == 1 else informed.round(np.append(fitted, of_levels), 0.0)
    moves = _moves(informed, found, (wide @ informed.shapes) / (fitted @ informed.shapes) - 1)
    return evidence.equations.lifted(evidence.in_columns(moves, coordinates)) if moves.any() else None


def _parts_of(prior: Prior, layout: Layout) -> tuple[Floats, Ints, Floats]:
    """The shapes that are widened one by one, the part whose variance each has, and its least ‖u‖²/σ²γ.

    What leads a term is never taken to be smaller than noise, so that its interval is as wide as the data
    leave it. Zero stands for a shape that is not widened: a rough part, which only adds to a smooth one; a
    mixed model's spread, which is left to Satterthwaite and `LevelDoubt`; and all but the line of one of
    `--auto`'s curves, since the bends of many idle columns would add up to intervals far too wide.
    """
    is_spread = layout.pooled[prior.columns[0]] and not layout.all_levels
    least = np.array([0.0 if is_spread or "rough" in family else 1.0 for family in prior.families])
    owners = np.arange(len(least))
    if prior.shapes.shape[1] == len(prior.columns):
        return prior.shapes, owners, least * (_BENDS if prior.lines.size else 1)
    if "line" in prior.families:
        return prior.shapes, owners, 1.0 * (owners == prior.families.index("line"))
    lines = np.eye(prior.shapes.shape[1])[len(prior.columns) :]  # those that have a prior come last
    shapes = np.vstack([prior.shapes * (1 - lines.sum(axis=0)), prior.shapes[0] * lines])
    return shapes, np.pad(owners, (0, len(lines))), np.append(0 * least, np.ones(len(lines)))


def _widening(evidence: Evidence, found: Round, variances: Floats, least: Floats) -> Floats:
    """How far each variance's upper limit is above it.

    MacKay's ‖u‖²/σ²γ is about χ²/ν times the ratio of the true variance to this one, each with the data's own
    sampling variance added. ν is Satterthwaite's, from Fisher's information tr((I − C)S(I − C)S) / 2.
    """
    from scipy.special import chdtri

    shares = variances[:, None] * evidence.shapes / (variances @ evidence.shapes)
    inverse, information = found.inverse[:, evidence.rank :], np.full(len(variances), 1e-24)
    for part in np.flatnonzero(least):
        at = np.flatnonzero(own := shares[part])
        block = inverse[evidence.rank + at.min(initial=len(own)) :].take(at, 1)  # only zeros are above it
        determined = np.eye(len(at)) - block.T @ block
        information[part] += own[at] @ np.square(determined) @ own[at]
    determined, sizes = np.maximum([found.determined, found.sizes], 1e-12)[:, : len(variances)]
    df = np.clip(determined**2 / information, 1, shares.shape[1] + 1)
    ratio = np.maximum(sizes / determined, least) * df / chdtri(df, 1 - ABOVE)
    most = _LARGEST * evidence.products[-1, -1] / found.noise / evidence.equations.problem.weight
    most = most / np.clip(evidence.shapes.sum(axis=1), 1e-12, 1)
    return np.asarray(np.clip(variances * determined / information * (ratio - 1), 0, most))


def _moves(evidence: Evidence, found: Round, growth: Floats) -> Floats:
    """A root of what the covariance gains as each coordinate's variance grows by this share of itself.

    The last column is how the posterior mean moves, over σ. Both follow from Woodbury's identity, and have a
    column only for each coordinate that matters.
    """
    left = np.einsum("ij,ij->j", found.inverse, found.inverse)[evidence.rank :]
    gains = np.maximum(growth * (1 - left), 0)
    widened = np.flatnonzero(left * gains / (1 + gains) > np.clip(1 - left, *_NEGLIGIBLE))
    at, roots = evidence.rank + widened, np.sqrt(growth[widened])
    covariances = found.inverse.T @ found.inverse[:, at]
    precision = np.eye(len(at)) + roots[:, None] * (np.eye(len(at)) - covariances[at]) * roots
    inverse = inverse_factor(cholesky(precision))
    spread = (covariances * roots) @ inverse.T
    shift = spread @ (inverse @ (roots * found.solved[at])) / np.sqrt(found.noise)
    return np.asarray(np.column_stack([spread, shift]) * found.scales[:, None])
