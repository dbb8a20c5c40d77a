"""What a penalty sees of a model's columns, and the path of a model whose penalty was given."""

import numpy as np

from ordinate.design.layout import Layout
from ordinate.errors import OptionError
from ordinate.inference.fit import Fit
from ordinate.kernels.pair import Mask
from ordinate.model.record import Record
from ordinate.options import Bayes, Lasso, Ridge
from ordinate.solvers import lasso
from ordinate.solvers.reduced import Reduced
from ordinate.solvers.solution import Course
from ordinate.solvers.spectrum import Spectrum


def penalty_roles(layout: Layout, penalty: Ridge | Lasso | Bayes) -> tuple[Mask, Mask]:
    """Which columns are standardised, and which are free. Unless a penalty was asked for, only smooths have one."""
    free = layout.terms < 0 if layout.all_levels else ~layout.smooth
    return layout.standardised & penalty.standardize, np.asarray(free)


def path_of(fit: Fit, record: Record) -> Course:
    if fit.solution.path is not None:
        return fit.solution.path
    if not isinstance(record.penalty, Ridge | Lasso) or record.bounds:
        raise OptionError("A path needs a penalty, and no bounds. Fit with --ridge, --lasso or --bayes.")
    problem = fit.problem("The path of a penalty that was not tuned")
    reduced = Reduced.of(problem, problem.penalty_scales(*penalty_roles(fit.layout, record.penalty)))
    if isinstance(record.penalty, Lasso):
        return lasso.path(reduced, lasso.grid(reduced), fit.solution.details.get("ridge", 0.0))
    spectrum = Spectrum.of(reduced)
    return spectrum.path(spectrum.grid())
