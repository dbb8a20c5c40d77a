"""The two ways in: a table with a formula, or arrays."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, Literal

import numpy as np

from ordinate import limits
from ordinate.design.design import Design
from ordinate.errors import ConvergenceWarning, DataError, OptionError, warn
from ordinate.forks import fork_safe
from ordinate.formula.terms import Factor, Formula
from ordinate.model.model import Model
from ordinate.model.models import Models
from ordinate.moments import shifted
from ordinate.options import Penalty, Solver
from ordinate.scan.backends import scanning
from ordinate.scan.scanner import Scanner
from ordinate.scan.threads import thread_count
from ordinate.tables.arrays import ArrayTable
from ordinate.training.binding import Binding, inherited
from ordinate.training.context import Setting, carried_out
from ordinate.training.groups import fitting_groups
from ordinate.training.pipeline import fitting
from ordinate.training.request import Recipe

Errors = Literal["classical", "HC0", "HC1", "HC2", "HC3", "HAC"]
Ranges = Literal["positive"] | Mapping[str, tuple[float | None, float | None]]
SolverChoice = Solver | Literal["exact", "gd", "sgd"]


@fork_safe
def fit(
    data: Any,
    formula: str,
    *,
    weights: str | None = None,
    frequency_weights: str | None = None,
    solver: SolverChoice | None = None,
    penalty: Penalty | None = None,
    bounds: Ranges | None = None,
    se: Errors = "classical",
    cluster: str | Sequence[str] | None = None,
    lags: int | None = None,
    missing: Literal["drop", "impute"] | None = None,
    auto: bool = False,
    conformal: bool = False,
    by: str | None = None,
    like: Model | Models | None = None,
    seed: int = 0,
    threads: int | None = None,
    scheduler: Any = None,
) -> Any:
    """Fit a formula to a table. Returns a `Model`, or `Models` for groups or several responses.

    Args:
        data: A path, glob or folder; a frame, dict of columns, Arrow stream or cursor; or a `Source`.
        formula: As in R: `"log(price) ~ log(area) + town"`.
        weights: Precision weights: a column, or an expression such as `"1/area"`.
        frequency_weights: How many observations each row stands for.
        solver: `GradientDescent()` or `SGD()`, in place of the exact solver.
        penalty: `Ridge()`, `Lasso()`, `Bayes()` or `MinNorm()`.
        bounds: `"positive"`, or a range for each of some terms: `{"area": (0, None)}`.
        se: The kind of standard errors. `"HAC"` is Newey–West, over `lags` rows.
        cluster: One or two columns to cluster the errors by.
        missing: Whether to `"drop"` incomplete rows (the default) or `"impute"` them.
        auto: Impute, smooth, leave out identifiers and choose a ridge penalty.
        conformal: Calibrate intervals on held-out errors.
        by: Fit one model for each level of this column.
        like: A model whose knots, scales and fills to reuse, so that the two can be merged.
        seed: For folds and shuffling.
        threads: How many to use. By default, as many as this process may.
        scheduler: A Dask client or a scheduler's address, to run the passes on.

    >>> import ordinate as od
    >>> data = {"price": [10.0, 14, 19, 21], "area": [1.0, 2, 3, 4]}
    >>> round(od.fit(data, "price ~ area").estimates["area"], 12)
    3.8
    """
    recipe = Recipe.of(
        solver=solver, penalty=penalty, bounds=bounds, se=se, cluster=cluster, lags=lags, missing=missing, auto=auto,
        conformal=conformal, by=by, seed=seed,
    )  # fmt: skip
    template = None if like is None else shared_design(like)
    binding = Binding(
        data,
        [formula],
        weights,
        frequency_weights,
        recipe,
        template.needs(outcomes=True) if template else None,
    )
    with scanning(binding.table, threads, scheduler) as scanner:

        def attempt() -> Model | Models:
            design = binding.designs()[0] if template is None else inherited(binding.designs()[0], template)
            setting = Setting(
                recipe,
                scanner,
                binding.table.name,
                unvouched=binding.unvouched(),
                notes=tuple(binding.table.notes),
            )
            if by:
                return carried_out(setting, partial(fitting_groups, design, learn=like is None))
            return collected(carried_out(setting, partial(fitting, design, learn=like is None)))

        return announced(binding.table.retrying(attempt))


def fit_arrays(
    X: Any,
    y: Any,
    *,
    weights: Any = None,
    frequency_weights: Any = None,
    intercept: bool = True,
    names: Sequence[str] | None = None,
    solver: SolverChoice | None = None,
    penalty: Penalty | None = None,
    bounds: Ranges | None = None,
    se: Errors = "classical",
    lags: int | None = None,
    conformal: bool = False,
    pairs: bool = False,
    seed: int = 0,
    threads: int | None = None,
    scheduler: Any = None,
) -> Any:
    """Fit `y` on the columns of `X`, with the intercept first. The other options are those of `fit`.

    `X` may have any layout and numeric type, or be sparse; floats are read where they lie. Columns are
    named `x1`, `x2`, … unless `names` are given. A `y` of several columns gives `Models`. NaN is missing.

    Past 500 columns, least squares uses plain BLAS products where they are sure to give 10 digits.
    `pairs=True` forces pair arithmetic there too.

    >>> import numpy as np, ordinate as od
    >>> X = np.array([[1.0, 0], [2, 1], [3, 0], [4, 1]])
    >>> od.fit_arrays(X, 1 + X @ [2, 3]).coefficients["estimate"].round(12).to_list()
    [1.0, 2.0, 3.0]
    """
    if weights is not None and frequency_weights is not None:
        raise OptionError("Give weights or frequency_weights, not both.")
    if y is None:
        raise DataError("y is None. Give one response for each row of X.")
    recipe = Recipe.of(
        solver=solver, penalty=penalty, bounds=bounds, se=se, lags=lags, conformal=conformal, seed=seed
    )
    table = ArrayTable(X, y, weights if frequency_weights is None else frequency_weights)
    design = array_design(
        table,
        getattr(X, "columns", None) if names is None else names,
        intercept,
        frequency_weights is not None,
    )
    plan, x = partial(fitting, design, learn=False), table.whole.predictors
    wide = isinstance(x, np.ndarray) and shifted.LEAST_COLUMNS <= table.width < min(
        len(x), limits.MOMENT_COLUMNS - 1
    )
    if wide and intercept and recipe.is_plain and not pairs and scheduler is None:
        long = copy.copy(table)  # few batches, since adding their moments is slow at this width
        long.batch_rows = min(shifted.BATCH_ROWS, -(-len(x) // thread_count(threads)))
        models = carried_out(Setting(recipe, Scanner(long, threads), table.name, shifted=True), plan)
        if all((model.digits or 0) >= shifted.LEAST_DIGITS and model.sigma > 0 for model in models):
            return collected(models)
    with scanning(table, threads, scheduler) as scanner:
        return announced(collected(carried_out(Setting(recipe, scanner, table.name), plan)))


def array_design(table: ArrayTable, names: Sequence[str] | None, intercept: bool, frequency: bool) -> Design:
    """Arrays as the formula y ~ x1 + x2 + …, so that the model saves, predicts and exports like any other."""
    given = None if names is None else tuple(map(str, names))
    if given is not None and (len(given) != table.width or len(set(given)) < len(given) or "" in given):
        raise OptionError(f"X has {table.width} columns, so it needs {table.width} different names.")
    assert table.whole.responses is not None
    if not (table.width or intercept) or not table.whole.responses.shape[1]:
        raise DataError("There is nothing to fit: X or y has no columns.")
    return _design(
        given or table.width,
        table.whole.responses.shape[1],
        bool(intercept),
        table.whole.weights is not None,
        frequency,
    )


@lru_cache(maxsize=16)
def _design(
    names: tuple[str, ...] | int, responses: int, intercept: bool, weighted: bool, frequency: bool
) -> Design:
    columns = tuple(f"x{j + 1}" for j in range(names)) if isinstance(names, int) else names

    def unused(name: str) -> str:
        return unused(name + "_") if name in columns else name

    outcomes = [unused("y" if responses == 1 else f"y{i + 1}") for i in range(responses)]
    left, terms = tuple(map(Factor.column, outcomes)), tuple((Factor.column(name),) for name in columns)
    right = ["0"] * (not intercept) + [term[0].source for term in terms] or ["1"]
    formula = Formula(f"{', '.join(outcomes)} ~ {' + '.join(right)}", left, terms, intercept)
    weights = [unused("weights")] * weighted
    return Design(
        formula,
        dict.fromkeys([*columns, *outcomes, *weights], "number"),
        Factor.column(weights[0]) if weighted else None,
        frequency,
    )


def shared_design(model: Model | Models) -> Design:
    """The design that a model was fitted with, with all of its responses."""
    if isinstance(model, Model):
        return model._fit.design
    if not isinstance(model, Models):
        raise OptionError(
            f"Expected a fitted model, not a {type(model).__name__}. For a saved one, call load first."
        )
    design = next(iter(model.values()))._fit.design
    if model.by:
        return design
    responses = tuple(each._fit.design.formula.responses[0] for each in model.values())
    text = ", ".join(factor.source for factor in responses) + design.formula.text[len(responses[0].source) :]
    return replace(design, formula=replace(design.formula, text=text, responses=responses))


def collected(models: list[Model]) -> Model | Models:
    if len(models) == 1:
        return models[0]
    return Models._of({model._fit.design.formula.responses[0].label: model for model in models}, None, ())


def announced(result: Model | Models) -> Model | Models:
    if not result.converged:
        failed = next(
            model
            for model in ([result] if isinstance(result, Model) else result.values())
            if not model.converged
        )
        warn(next(note for note in failed.notes if "not converge" in note), ConvergenceWarning)
    return result
