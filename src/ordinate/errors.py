"""One family of exceptions and one of warnings."""

import sys
import warnings
from pathlib import Path
from typing import Any, Self

from ordinate.keywords import in_callers_terms


class OrdinateError(ValueError):
    """The base of every error that Ordinate raises on purpose.

    >>> import ordinate as od
    >>> try:
    ...     od.fit({"y": [1.0, 2.0]}, "y ~ x")
    ... except od.OrdinateError as error:
    ...     print(type(error).__name__)
    FormulaError
    """

    column: str | None = None  # the one at fault, if the work could go on without it

    def about(self, column: str | None) -> Self:
        self.column = column
        return self

    def __str__(self) -> str:
        return in_callers_terms(super().__str__())


class FormulaError(OrdinateError):
    """A formula, an expression or a hypothesis cannot be understood."""


class DataError(OrdinateError):
    """A table cannot be read, or holds a value that cannot be used."""


class OptionError(OrdinateError):
    """An option is out of range, or does not go with the others or with this model."""


class LimitError(OrdinateError):
    """The request is past one of the stated limits."""


class ModelFileError(OrdinateError):
    """A model file is damaged, foreign or from a newer release."""


class ConvergenceError(OrdinateError):
    """An iterative solver diverged. `trace` is the table of the steps that it took."""

    trace: Any = None


class OrdinateWarning(UserWarning):
    """The base of every warning that Ordinate gives."""


class ConvergenceWarning(OrdinateWarning):
    """An iterative solver ran out of steps. The model says `converged == False`."""


def warn(message: str, category: type[OrdinateWarning] = OrdinateWarning) -> None:
    """Give a warning that points at the caller's line rather than at ours."""
    package = str(Path(__file__).parent)
    frame, level = sys._getframe(), 1
    while frame.f_back is not None and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(in_callers_terms(message), category, stacklevel=level)
