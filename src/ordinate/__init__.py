"""Linear regression that is right, fast and honest about itself, on a table of any size.

>>> import ordinate as od
>>> od.fit({"y": [1.0, 3, 5], "x": [0.0, 1, 2]}, "y ~ x").estimates
{'Intercept': 1.0, 'x': 2.0}
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ordinate import forks as _forks  # noqa: F401 (it must be watching before any fork)
from ordinate.errors import (
    ConvergenceError,
    ConvergenceWarning,
    DataError,
    FormulaError,
    LimitError,
    ModelFileError,
    OptionError,
    OrdinateError,
    OrdinateWarning,
)

if TYPE_CHECKING:
    from ordinate.display.paper.exports import table
    from ordinate.display.report.page import report
    from ordinate.evaluation.backtest_result import Backtest
    from ordinate.evaluation.evaluate import evaluate
    from ordinate.evaluation.result import Evaluation
    from ordinate.model.comparison import compare
    from ordinate.model.diagnosis import Diagnosis
    from ordinate.model.load import load
    from ordinate.model.model import Model
    from ordinate.model.models import Models
    from ordinate.model.score import Score, Scores
    from ordinate.model.series_model import SeriesModel
    from ordinate.options import SGD, Bayes, GradientDescent, Huber, Lasso, MinNorm, Quantile, Ridge
    from ordinate.prediction.distribution import Predictive
    from ordinate.tables.sources.source import Source
    from ordinate.training.fit import fit, fit_arrays
    from ordinate.training.rolling.fits import rolling
    from ordinate.training.updates.refit import merge, update

__version__ = "0.2.0"

# Each name is imported when it is first used, so that a command pays only for what it does.
_HOMES = {
    "display.paper.exports": ("table",),
    "display.report.page": ("report",),
    "prediction.distribution": ("Predictive",),
    "model.comparison": ("compare",),
    "model.diagnosis": ("Diagnosis",),
    "model.load": ("load",),
    "model.model": ("Model",),
    "model.models": ("Models",),
    "model.score": ("Score", "Scores"),
    "model.series_model": ("SeriesModel",),
    "options": ("SGD", "Bayes", "GradientDescent", "Huber", "Lasso", "MinNorm", "Quantile", "Ridge"),
    "tables.sources.source": ("Source",),
    "training.rolling.fits": ("rolling",),
    "training.updates.refit": ("merge", "update"),
    "evaluation.backtest_result": ("Backtest",),
    "evaluation.evaluate": ("evaluate",),
    "evaluation.result": ("Evaluation",),
    "training.fit": ("fit", "fit_arrays"),
}

__all__ = [
    "SGD",
    "Backtest",
    "Bayes",
    "ConvergenceError",
    "ConvergenceWarning",
    "DataError",
    "Diagnosis",
    "Evaluation",
    "FormulaError",
    "GradientDescent",
    "Huber",
    "Lasso",
    "LimitError",
    "MinNorm",
    "Model",
    "ModelFileError",
    "Models",
    "OptionError",
    "OrdinateError",
    "OrdinateWarning",
    "Predictive",
    "Quantile",
    "Ridge",
    "Score",
    "Scores",
    "SeriesModel",
    "Source",
    "compare",
    "evaluate",
    "fit",
    "fit_arrays",
    "load",
    "merge",
    "report",
    "rolling",
    "table",
    "update",
]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for home, names in _HOMES.items():
            if name in names:
                globals()[name] = getattr(import_module(f"ordinate.{home}"), name)
                return globals()[name]
        raise AttributeError(f"module 'ordinate' has no attribute {name!r}")
