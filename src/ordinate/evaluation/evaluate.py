"""Honest evaluation: everything is learned, tuned and chosen without the rows that score it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

from ordinate.arguments import checked
from ordinate.design.design import Design
from ordinate.design.rows.sample import Sample
from ordinate.errors import OptionError
from ordinate.evaluation.backtest import backtest
from ordinate.evaluation.candidates import Candidate
from ordinate.evaluation.holdout import Splitter, check_folds, shares_of
from ordinate.evaluation.plans import EvaluationPlans
from ordinate.evaluation.result import Evaluation
from ordinate.forks import fork_safe
from ordinate.formula.lags import mentions_lags
from ordinate.formula.terms import Grouping
from ordinate.options import Directions, Loss, Penalty, check_count, check_number
from ordinate.scan.backends import scanned
from ordinate.scan.plans import Plan, together
from ordinate.tables.columns.column_type import Need
from ordinate.text import as_typed
from ordinate.training.binding import Binding
from ordinate.training.context import Context
from ordinate.training.duplicates.search import FoundCopies, copies_in, minding_copies
from ordinate.training.fit import Errors, Families, Ranges, SolverChoice
from ordinate.training.preparation import recipe_for
from ordinate.training.request.request import Request
from ordinate.training.request.spec import Spec
from ordinate.training.results import warn_unconverged
from ordinate.training.target.naming import check_one_of, formula_for
from ordinate.weighting import given_weights


@fork_safe
@checked
def evaluate(
    data: Any,
    formula: str | Sequence[str] | None = None,
    *,
    target: str | None = None,
    split: str | Sequence[float] | None = None,
    folds: int | Literal["loo"] | None = None,
    fold_column: str | None = None,
    groups: str | None = None,
    time: str | None = None,
    series: str | Sequence[str] | None = None,
    horizon: int | None = None,
    validation: Any = None,
    test: Any = None,
    curve: bool = False,
    level: float = 0.95,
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
    where: str | None = None,
    seed: int = 0,
    threads: int | None = None,
    scheduler: Any = None,
) -> Evaluation:
    """Measure how well a formula, or the best of several, predicts unseen rows.

    The other options are those of `fit`. With `by`, each row is predicted by its own group's model, and the
    errors are pooled.

    Args:
        target: In place of a formula, a column to predict from all the others. Errors are in its own units.
        split: Shares of train, validation and test rows. The default is `"60/20/20"`.
        folds: A number of folds, or `"loo"` to leave one row out at a time.
        fold_column: A column that names each row's fold.
        groups: A column, or a grouping such as `"a:b"`, whose levels are never divided between parts.
        time: A column by which training rows come before the rows that score them. Lags go by it too,
            and with lags the rows may instead be held out by `groups`, `fold_column` or separate data.
        horizon: With `time`, backtest forecasts of so many steps from several origins, and give a `Backtest`.
            `folds` is then the number of origins.
        validation, test: Separate data for these parts. All of `data` is then for training.
        curve: Also measure the error with fewer training rows.
        level: That of the prediction intervals whose coverage is measured.

    >>> import ordinate as od
    >>> data = {"x": [i / 10 for i in range(60)], "y": [(i / 10) ** 2 + i % 2 for i in range(60)]}
    >>> od.evaluate(data, ["y ~ x", "y ~ poly(x, 2)"], folds=5).model.formula
    'y ~ poly(x, 2)'
    """
    check_one_of(formula, target)
    if horizon is not None:
        return backtest(**locals())
    request = Request.among(locals())
    if request.quantiles:
        raise OptionError(
            "Evaluation takes one quantile, since each has its own loss. Evaluate them one at a time, "
            "or fit them together and score them on other rows."
        )
    check_number("The level", level, 0, 1, strict=True)
    separate = validation is not None or test is not None
    if sum([split is not None, folds is not None, fold_column is not None, separate]) > 1:
        raise OptionError(
            as_typed(
                "Give one of --split, --folds, --fold-column, or separate --validation and --test data.",
                "Give one of split, folds, fold_column, or separate validation and test data.",
            )
        )
    if target is not None:
        formula = formula_for(target)
    formulas = [formula] if isinstance(formula, str) else list(formula or ())
    if not formulas:
        raise OptionError("Give at least one formula.")
    has_lags = mentions_lags(*formulas, where, noise, weights, frequency_weights, sampling_weights)
    if not (has_lags or series or se == "HAC" or lags is not None):
        request = replace(request, time=None)  # it only divides the rows
    elif groups or fold_column or separate or folds == "loo":
        time = None  # it only orders them
    if (groups and time) or ((groups or time) and (folds == "loo" or fold_column or separate)):
        raise OptionError(
            as_typed(
                "--groups or --time goes with --split or a number of --folds, and not both at once.",
                "groups or time goes with split or a number of folds, and not both at once.",
            )
        )
    if folds is not None and folds != "loo":
        check_count(as_typed("--folds", "folds"), folds, 2)
        check_folds(folds)
    shares = shares_of("60/20/20" if split is None else split)
    extra: dict[str, Need] = {fold_column: "label"} if fold_column else Splitter(groups, time).needs()
    binding = Binding(
        data, formulas, *given_weights(weights, frequency_weights, sampling_weights), request, extra
    )
    request = binding.request
    groups, fold_column = (text and binding.column_for(text) for text in (groups, fold_column))
    splitter, apart = Splitter(groups, time), tuple(filter(None, [groups, fold_column, time]))
    if request.by and (whole := groups or fold_column):
        _refuse_unseen_groups(binding.designs()[0], request.by, whole)
    if len({f.responses for f in binding.formulas}) > 1 or len(binding.formulas[0].responses) > 1:
        raise OptionError(
            "Evaluation takes one response, the same in every formula, so that the errors can be compared."
        )
    specs = [Spec.of(request, design) for design in binding.designs()]

    def plan(context: Context) -> Plan[Evaluation]:
        candidates = list(map(Candidate, binding.designs(), specs))
        plans = EvaluationPlans(candidates, context, splitter, curve, apart, level)
        if separate:
            return plans.on_separate_data(validation, test, threads, scheduler)
        if fold_column:
            return plans.over_column(fold_column)
        if folds == "loo":
            return plans.leaving_one_out()
        return plans.over_folds(folds) if folds else plans.on_split(shares)

    def search(sample: Sample) -> Plan[FoundCopies | None]:
        """Copies may differ in an identifier that `--auto` leaves out."""
        designs = binding.designs()
        if request.auto:
            recipes = yield from together([recipe_for(*each, sample) for each in zip(designs, specs)])
            designs = [recipe.design for recipe in recipes]
        return (yield from copies_in(designs, specs, sample))

    def whole_plan(context: Context) -> Plan[Evaluation]:
        is_random = not (separate or extra)
        if is_random or any(map(Spec.minds_copies, specs, binding.designs())):
            return minding_copies(search(context.sample), context, plan)
        return plan(context)

    fits = list(zip(specs, binding.designs()))
    result = scanned(
        binding.table, lambda each: binding.context(each).run(whole_plan, *fits), threads, scheduler
    )
    warn_unconverged(result.model)
    if target is not None and time is not None:
        note = (
            "This model has no lags. Where each time comes once in a series, a fit with these options "
            f"chooses lags. To score that model, add {as_typed('--horizon', 'horizon=')}."
        )
        return replace(result, _notes=(note, *result._notes))
    return result


def _refuse_unseen_groups(design: Design, by: str, whole: str) -> None:
    """Where each group lies within one level of what is held out whole."""
    own, held = (design.label_columns.get(name, Grouping.of([name])).factors for name in (by, whole))
    if set(held) <= set(own):
        raise OptionError(
            f"With a model for each {by} and each {whole} held out whole, no row could be predicted. "
            "Hold out by another column."
        )
