"""Which family to advise in place of a fit, where the same options would go with one."""

import numpy as np

from ordinate.checks.check import SKEW
from ordinate.checks.residual_pass import ResidualSums, Responses
from ordinate.design.functions.elementwise import Log
from ordinate.fitted.fit import Fit
from ordinate.formula.functions import Function
from ordinate.formula.nodes import Name

_METHODS = "least squares", "ridge", "lasso", "elastic net", "REML"


def takes_family(fit: Fit) -> bool:
    """A target has tried the families, and only an offset that is a log is meant for a link."""
    design = fit.design
    is_plain = fit.likelihood.has_gaussian_noise and fit.likelihood.has_leverages
    if not is_plain or design.target or design.noise:
        return False
    if not all(
        isinstance(offset.node, Function) and isinstance(offset.node.argument, Log)
        for offset in design.formula.offsets
    ):
        return False
    return fit.solution.method in _METHODS


def suitable_family(fit: Fit, responses: Responses) -> str | None:
    if not takes_family(fit) or responses.negative:
        return None
    if responses.are_binary:
        return "binomial"
    if not isinstance(fit.design.formula.responses[0].node, Name):  # it has been transformed already
        return None
    return "poisson" if responses.zero else "gamma"


def is_skewed_amount(sums: ResidualSums) -> bool:
    """Whether the errors are skewed, and so is the bulk of the response, which a few wild rows cannot do."""
    n, _, squares, cubes, _ = sums.powers
    rows = sums.kept["sample"].frame
    low, middle, high = np.quantile((rows["fitted"] + rows["residual"]).to_numpy(), [0.1, 0.5, 0.9])
    is_lopsided = high + low - 2 * middle >= (0.1 + len(rows) ** -0.5) * (high - low)
    return bool(is_lopsided and cubes / n > SKEW * (squares / n) ** 1.5)
