"""The two ways in: a table with a formula, or arrays."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal

from ordinate.arguments import checked
from ordinate.design.design import Design
from ordinate.errors import DataError, OptionError
from ordinate.forks import fork_safe
from ordinate.model.model import Model
from ordinate.model.models import Models
from ordinate.options import Directions, Loss, Penalty, Solver
from ordinate.scan.backends import scanned, scanning
from ordinate.scan.plans import Plan
from ordinate.scan.scanner import Scanner
from ordinate.tables.arrays import ArrayTable
from ordinate.tables.sources.source import Source
from ordinate.training.binding import Binding
from ordinate.training.context import Context
from ordinate.training.duplicates.search import minding_own_copies
from ordinate.training.gathering.main_pass import MainPass
from ordinate.training.gathering.new_gaps import with_new_flags
from ordinate.training.groups import groups_of_gathered
from ordinate.training.pipeline import fit_prepared
from ordinate.training.preparation import Recipe, prepared, recipe_for
from ordinate.training.request.array_design import array_design
from ordinate.training.request.request import Request
from ordinate.training.request.spec import Spec
from ordinate.training.results import design_like, members, one_or_many, shared_design, warn_unconverged
from ordinate.training.target.choice import fit_target
from ordinate.training.target.naming import check_one_of, formula_for
from ordinate.training.trend.later_rows import with_later_knots
from ordinate.training.updates.spans import with_spans
from ordinate.weighting import given_weights

Errors = Literal["classical", "HC0", "HC1", "HC2", "HC3", "HAC"]
Families = Literal["gaussian", "poisson", "gamma", "binomial"]
Ranges = Literal["positive"] | Mapping[str, tuple[float | None, float | None]]
SolverChoice = Solver | Literal["exact", "gd", "sgd"]


@fork_safe
@checked
def fit(
    data: Any,
    formula: str | None = None,
    *,
    target: str | None = None,
    weights: str | None = None,
    frequency_weights: str | None = None,
    sampling_weights: str | None = None,
    solver: SolverChoice | None = None,
    penalty: Penalty | None = None,
    loss: Loss | None = None,
    family: Families | None = None,
    noise: str | None = None,
    bounds: Ranges | None = None,
    monotone: Directions | None = None,
    se: Errors | None = None,
    cluster: str | Sequence[str] | None = None,
    lags: int | None = None,
    missing: Literal["drop", "impute"] | None = None,
    auto: bool = False,
    order: int | None = None,
    conformal: bool = False,
    by: str | Sequence[str] | None = None,
    time: str | None = None,
    series: str | Sequence[str] | None = None,
    horizon: int | None = None,
    where: str | None = None,
    like: Model | Models | None = None,
    seed: int = 0,
    threads: int | None = None,
    scheduler: Any = None,
) -> Any:
    """Fit a formula, or a target, to a table. Returns a `Model`, or `Models` for groups or several responses.

    Args:
        data: A path, glob or folder; a frame, dict of columns, Arrow stream or cursor; or a `Source`.
        formula: As in R: `"log(price) ~ log(area) + town"`.
        target: In place of a formula, a column to predict from all the others. It implies `auto` and
            `noise="auto"`. Held-out rows choose the family, unless one is given, and measure the error.
        weights: Precision weights: a column, or an expression such as `"1/area"`.
        frequency_weights: How many observations each row stands for.
        sampling_weights: A survey's weights, in proportion to one over each row's chance of being drawn.
            Errors are then HC1, or clustered by the sampling units, and every average is weighted.
        solver: `GradientDescent()` or `SGD()`, in place of the exact solver.
        penalty: `Ridge()`, `Lasso()`, `Bayes()` or `MinNorm()`.
        loss: `Huber()` or `Quantile(0.9)`, in place of the squared error. `Quantile([0.1, 0.5, 0.9])`
            gives `Models`, keyed by quantile.
        noise: Terms that log σ is linear in, such as `"x + site"`; or `"auto"` to learn them and the shape.
        family: `"poisson"` for counts and amounts from zero up, `"gamma"` for amounts above zero, or
            `"binomial"` for yes or no. Predictions are then means, and coefficients are on the link's scale.
        bounds: `"positive"`, or a range for each of some terms: `{"area": (0, None)}`.
        monotone: Columns that the prediction must only rise or only fall with, whatever the others are:
            `{"area": "rising", "age": "falling"}`.
        se: The kind of standard errors. `"HAC"` is Newey–West, over `lags` rows or steps of `time`, and
            Driscoll–Kraay in a panel. The default is `"classical"`, but `"HC1"` for the Poisson and gamma
            families, and with sampling weights.
        cluster: One or two columns to cluster the errors by, or groupings such as `"state:year"`.
        missing: Whether to `"drop"` incomplete rows (the default) or `"impute"` them.
        auto: Impute, smooth, find pairs and calendar terms, and give each term a prior of its own.
        order: The most columns in a term that `auto` adds. 1 is additive, and 2 allows pairs.
        conformal: Calibrate intervals on held-out errors.
        by: Fit one model for each level of a column, or of a grouping such as `"shop:year(day)"`. A list is
            crossed.
        time: A column of dates or whole numbers that puts the rows in order, for `lag(x)`, `diff(x)` and
            Newey–West errors.
        series: A column, or a grouping such as `"shop:item"`, whose levels each have their own times.
        horizon: For a `target` with `time`, the steps ahead that it is chosen and scored for; by default one
            season. Backtests then choose its lags, and the result is a `SeriesModel`, to `forecast` with.
        where: Use only the rows where this is true, as in `"age >= 25 & town != 'Ames'"`.
        like: A model whose knots, scales and fills to reuse, so that the two can be merged.
        seed: For folds and shuffling.
        threads: How many to use. By default, as many as this process may.
        scheduler: A Dask client or a scheduler's address, to run the passes on.

    >>> import ordinate as od
    >>> data = {"price": [10.0, 14, 19, 21], "area": [1.0, 2, 3, 4]}
    >>> round(od.fit(data, "price ~ area").estimates["area"], 12)
    3.8
    """
    check_one_of(formula, target)
    request = Request.among(locals())
    notes: list[str] = []
    if target is not None and time is not None and (horizon or not isinstance(like, Model | Models)):
        from ordinate.training.series.fitting import fit_series

        data = data if isinstance(data, Source) else Source(data)  # which lets a stream be read again
        others = {
            "weights": weights,
            "frequency_weights": frequency_weights,
            "sampling_weights": sampling_weights,
        }
        found = fit_series(data, request, threads, loss=loss, like=like, scheduler=scheduler, **others)
        if not isinstance(found, str):
            return found
        notes.append(found)
    if not isinstance(like, Model | Models | None):
        raise OptionError(
            f"like is a {type(like).__name__}. Give a fitted model; for a saved one, call load first."
        )
    template = None if like is None else shared_design(like)
    if like is not None and request.chooses_family:
        likelihood = members(like)[0]._fit.likelihood
        request = request.with_family(likelihood.kind.lower() if likelihood.link_name else "gaussian")
    needs = template.needs(outcomes=True) if template else None
    text = str(formula) if target is None else formula_for(target, template)
    binding = Binding(
        data, [text], *given_weights(weights, frequency_weights, sampling_weights), request, needs, template
    )
    spec = Spec.of(binding.request, template or binding.designs()[0])
    if template and template.reads_as_format_2 and noise is None:  # its target learned none
        spec = replace(spec, auto_noise=False)

    def attempt(scanner: Scanner) -> Model | Models:
        design = binding.designs()[0] if template is None else design_like(binding.designs()[0], template)
        plan = partial(fit_design, design, spec, is_prepared=template is not None)
        return binding.context(scanner).noting(*notes).run(plan, (spec, design))

    return warn_unconverged(scanned(binding.table, attempt, threads, scheduler))


def fit_design(
    design: Design, spec: Spec, context: Context, *, is_prepared: bool = False
) -> Plan[Model | Models]:
    """The whole plan of a fit."""
    design = yield from with_spans(design, context.sample, imputes=spec.impute)
    if not is_prepared:
        recipe = yield from recipe_for(design, spec, context.sample)

        def plan(own: Context) -> Plan[Model | Models]:
            return fit_recipe(replace(recipe, sample=own.sample), spec, own)

        return (yield from minding_own_copies(recipe.design, spec, context, plan))
    if design.target:
        context = context.noting("The terms and the form are the other model's, and no rows were held out.")
    design, strays = yield from with_later_knots(design, context.sample)
    design, notes = yield from with_new_flags(design, context.sample)
    context = context.noting(*strays, *notes)
    return (yield from minding_own_copies(design, spec, context, partial(_fit_learned, design, spec)))


def fit_recipe(recipe: Recipe, spec: Spec, context: Context) -> Plan[Model | Models]:
    """On the rows that settled the recipe, or on some of them."""
    if recipe.design.target:
        return (yield from fit_target(recipe, spec, context, _fit_chosen))
    return (yield from _fit_chosen(recipe, spec, context))


def _fit_chosen(recipe: Recipe, spec: Spec, context: Context) -> Plan[Model | Models]:
    """In the form that the spec has."""
    design, notes = yield from prepared(recipe, spec, context.sample)
    return (yield from _fit_learned(design, spec, context.noting(*notes)))


def _fit_learned(design: Design, spec: Spec, context: Context) -> Plan[Model | Models]:
    if spec.by:
        gathered = yield from MainPass.of(design, spec, context).everything()
        return (yield from groups_of_gathered(gathered, spec, context))
    return one_or_many((yield from fit_prepared(design, spec, context)), by_quantile=bool(spec.quantiles))


@checked
def fit_arrays(
    X: Any,
    y: Any,
    *,
    weights: Any = None,
    frequency_weights: Any = None,
    sampling_weights: Any = None,
    intercept: bool = True,
    names: Iterable[object] | None = None,
    solver: SolverChoice | None = None,
    penalty: Penalty | None = None,
    loss: Loss | None = None,
    family: Families | None = None,
    bounds: Ranges | None = None,
    se: Errors | None = None,
    cluster: Any = None,
    lags: int | None = None,
    conformal: bool = False,
    seed: int = 0,
    threads: int | None = None,
    scheduler: Any = None,
) -> Any:
    """Fit `y` on the columns of `X`, with the intercept first. The other options are those of `fit`.

    `X` may have any layout and numeric type, or be sparse; floats are read where they lie. Columns are
    named `x1`, `x2`, … unless `names` are given. A `y` of several columns gives `Models`. NaN is missing.
    `cluster` has a label for each row; for two-way clusters, give two such arrays or a matrix of two columns.

    >>> import numpy as np, ordinate as od
    >>> X = np.array([[1.0, 0], [2, 1], [3, 0], [4, 1]])
    >>> od.fit_arrays(X, 1 + X @ [2, 3]).coefficients["estimate"].round(12).to_list()
    [1.0, 2.0, 3.0]
    """
    weights, weighting = given_weights(weights, frequency_weights, sampling_weights)
    if y is None:
        raise DataError("y is None. Give one response for each row of X.")
    table = ArrayTable(X, y, weights, cluster, weighting.keyword)
    request = Request.of(
        solver=solver,
        penalty=penalty,
        loss=loss,
        family=family,
        bounds=bounds,
        se=se,
        cluster=table.whole.cluster_names,
        lags=lags,
        conformal=conformal,
        seed=seed,
    )
    labels: Any = getattr(X, "columns", None) if names is None else names
    design = array_design(table, labels, intercept, weighting)
    spec = Spec.of(request, design)
    plan = partial(minding_own_copies, design, spec, plan=partial(fit_prepared, design, spec))
    with scanning(table, threads, scheduler) as scanner:
        models = Context(scanner, table.name).run(plan, (spec, design))
        return warn_unconverged(one_or_many(models, by_quantile=bool(spec.quantiles)))
