"""Fits the shape of the noise to held-out errors, under a prior that is centred near the Gaussian."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ordinate.fitted.predictive.shape import Form, Parameters, RowMeans, Shape
from ordinate.kernels.pair import Floats
from ordinate.training.noise.scale import curve_prior

_STEPS, _HALVINGS, _LEAST_GAIN, _NUDGE = 40, 10, 0.02, 1e-5
_HEAVIEST_TAIL = 2.5
# The mean and the standard deviation of the prior of each parameter: the shift, the stretch, the skew, the
# log odds of the tail's share of the heaviest (a tail of 0.2, as Student's t has on 40 degrees), the zeros.
_PRIORS = np.array([(0, 2), (0, 1), (0, 0.7), (-2.45, 0.9), (-2, 2)])
# How far each may vary with the prediction. Where single values have mass, the first two must also place it.
_SWINGS, _SWINGS_WITH_MASSES = (0.3, 0.15, 0, 0), (0.9, 0.45, 0, 0, 1.5)
_COST_OF_CURVES = 1.0  # in log evidence
_LEAST_ROWS_FOR_CURVES = 40
_LEVELS, _CHANCE, _WIDENING, _MOST_WIDENINGS = np.array([0.9, 0.95]), 3.0, 1.04, 200


@dataclass(frozen=True, eq=False)
class ShapeFit:
    shape: Shape
    log_evidence: float


def fit_shape(
    form: Form, rows: RowMeans, sigmas: Floats, y: Floats, counts: Floats, knots: Floats
) -> ShapeFit:
    """One shape for all rows, or one that follows the prediction if the evidence prefers that.

    Only a floored response may have the second, since it must change its shape as its mean nears zero.
    """
    has_zeros = form.is_floored and bool((y == 0).any())
    priors = _PRIORS[: 4 + has_zeros]

    def log_likelihoods(values: Sequence[Floats]) -> Floats:
        return _parameters(values).about(form, rows, sigmas).log_density(y)

    def fitted(knots: Floats, swings: Sequence[float], start: Floats) -> tuple[Floats, ShapeFit]:
        """Each parameter's heights at the knots are its prior's mean plus basis·u, for standard normal u."""
        hats = np.column_stack([np.interp(rows.linear, knots, unit) for unit in np.eye(len(knots))])
        bases = [
            np.column_stack([np.full(len(knots), deviation), swing * curve_prior(len(knots))])
            if swing
            else np.array([[deviation]])
            for (_, deviation), swing in zip(priors, swings)
        ]
        columns = [hats @ basis if len(basis) > 1 else basis for basis in bases]
        first = [np.append(level, np.zeros(basis.shape[1] - 1)) for level, basis in zip(start, bases)]
        found, log_evidence = _posterior_mode(log_likelihoods, columns, priors[:, 0], first, counts)
        heights = _parameters([mean + basis @ u for mean, basis, u in zip(priors[:, 0], bases, found)])
        shape = Shape(
            form=form,
            knots=knots,
            shifts=heights.shift,
            stretches=heights.stretch,
            zeros=heights.zeros,
            skew=float(np.squeeze(heights.skew)),
            tail=float(np.squeeze(heights.tail)),
        )
        return np.array([u[0] for u in found]), ShapeFit(shape, log_evidence - _COST_OF_CURVES * any(swings))

    levels, even = fitted(np.zeros(1), [0] * len(priors), np.zeros(len(priors)))
    if not (form.is_floored and len(knots) > 1 and counts.sum() >= _LEAST_ROWS_FOR_CURVES):
        return even
    _, curved = fitted(knots, _SWINGS_WITH_MASSES if has_zeros or form.is_whole else _SWINGS, levels)
    return curved if curved.log_evidence > even.log_evidence else even


def covering(shape: Shape, rows: RowMeans, sigmas: Floats, y: Floats, counts: Floats) -> Shape:
    """Widened until its intervals hold their share of the rows, if they fall short by more than chance.

    The likeliest shape can, where the errors are far from any of Johnson's, as when most of them are alike.
    """
    ends = np.array([1 - _LEVELS, 1 + _LEVELS])[..., None] / 2

    def shortfall(shape: Shape) -> float:
        """In standard errors."""
        lower, upper = shape.at(rows.linear).about(shape.form, rows, sigmas).quantile(ends)
        shares = ((lower <= y) & (y <= upper)) @ counts / counts.sum()
        return float(np.max((_LEVELS - shares) / np.sqrt(_LEVELS * (1 - _LEVELS) / counts.sum())))

    if shortfall(shape) > _CHANCE:
        for _ in range(_MOST_WIDENINGS):
            if shortfall(shape := shape.widened(_WIDENING)) <= 1:
                break
    return shape


def _parameters(values: Sequence[Floats]) -> Parameters:
    shift, stretch, skew, tail, *zeros = values
    tail = _HEAVIEST_TAIL / (1 + np.exp(-tail))
    return Parameters(shift=shift, stretch=stretch, skew=skew, tail=tail, zeros=zeros[0] if zeros else None)


@np.errstate(all="ignore")
def _posterior_mode(
    log_likelihoods: Callable[[Sequence[Floats]], Floats],
    columns: Sequence[Floats],
    offsets: Floats,
    start: Sequence[Floats],
    counts: Floats,
) -> tuple[list[Floats], float]:
    """The mode of standard normal coefficients, and Laplace's approximation to the log evidence.

    A row's log-likelihood depends on several linear predictors, each an offset plus its columns times its
    coefficients. The method is Berndt, Hall, Hall and Hausman's, which takes the cross-products of the rows'
    scores for the information. A score costs one forward difference for each predictor.
    """
    cuts = np.cumsum(list(map(len, start)))[:-1]

    def evaluated(u: Floats) -> tuple[list[Floats], Floats, float]:
        values = [offset + x @ own for offset, x, own in zip(offsets, columns, np.split(u, cuts))]
        each = log_likelihoods(values)
        return values, each, float(np.nan_to_num(counts @ each - u @ u / 2, nan=-np.inf))

    u = np.concatenate(start)
    values, each, height = evaluated(u)
    for _ in range(_STEPS):
        nudged = ([*values[:j], own + _NUDGE, *values[j + 1 :]] for j, own in enumerate(values))
        slopes = (np.nan_to_num((log_likelihoods(own) - each) / _NUDGE, posinf=0, neginf=0) for own in nudged)
        scores = np.hstack([x * slope[:, None] for x, slope in zip(columns, slopes)])
        information = scores.T @ (counts[:, None] * scores) + np.eye(len(u))
        step, before = np.linalg.lstsq(information, counts @ scores - u, rcond=None)[0], height
        for halvings in range(_HALVINGS):
            if (tried := evaluated(u + step / 2**halvings))[2] > height:
                u, (values, each, height) = u + step / 2**halvings, tried
                break
        if height - before < _LEAST_GAIN:
            break
    return np.split(u, cuts), height - np.linalg.slogdet(information)[1] / 2
