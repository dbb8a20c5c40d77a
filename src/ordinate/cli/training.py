"""The commands that make a model."""

import sys
from typing import Annotated, Any

from typer import Argument, Option

import ordinate as od
from ordinate.cli.method import Method
from ordinate.cli.options import (
    Data,
    Json,
    ModelFile,
    ReadOptions,
    RunOptions,
    Slim,
    check_outputs,
    flag,
    load_model,
)
from ordinate.cli.terminal import NOT_CONVERGED, print_result
from ordinate.errors import OptionError
from ordinate.files import locked

Save = Annotated[str | None, Option(metavar="FILE", help="Write the model here.")]
MustSave = Annotated[str, Option(metavar="FILE", help="Write the new model here.")]
Report = Annotated[str | None, Option(metavar="FILE", help="Write one HTML page with findings and pictures.")]
Title = Annotated[str | None, Option(metavar="TEXT", help="The heading of the report.")]
Forget = Annotated[float, Option(help="Multiply the older rows' weights by this.")]


def _check_companions(title: str | None, report: str | None, slim: bool, save: str | None) -> None:
    if title is not None and not report:
        raise OptionError("--title goes with --report.")
    if slim and not save:
        raise OptionError("--slim goes with --save.")


def _print(result: Any, model: Any, as_json: bool) -> None:
    print_result(result, as_json)
    if not model.converged:
        sys.stdout.flush()
        sys.exit(NOT_CONVERGED)


def fit(
    data: Data,
    method: Method,
    reading: ReadOptions,
    running: RunOptions,
    formula: Annotated[
        str | None, Argument(metavar="[FORMULA]", help='In quotes, such as "log(price) ~ log(area) + town".')
    ] = None,
    save: Save = None,
    slim: Slim = False,
    as_json: Json = False,
    report: Report = None,
    title: Title = None,
    like: Annotated[
        str | None, flag("Model", "Reuse this model's knots and scales, to merge later.", metavar="MODEL")
    ] = None,
) -> None:
    """Fit a formula, or a --target, to a table, and print the summary.

    Examples:

    ordinate fit ames.csv --target Sale_Price --report fit.html

    ordinate fit ames.csv "log(Sale_Price) ~ log(Gr_Liv_Area) + Neighborhood" --save m.json

    ordinate fit ames.csv "log(Sale_Price) ~ ." --auto --conformal --report fit.html
    """
    _check_companions(title, report, slim, save)
    check_outputs({"a model": save, "a report": report}, [data])
    source = reading.source(data)
    model = od.fit(
        source, formula, like=load_model(like) if like else None, **method.arguments(), **vars(running)
    )
    if report:
        od.report(model, report, source, title=title, **vars(running))
    if save:
        model.save(save, slim=slim)
    _print(model, model, as_json)


def evaluate(
    data: Data,
    method: Method,
    reading: ReadOptions,
    running: RunOptions,
    formulas: Annotated[
        list[str] | None, Argument(metavar="[FORMULA]...", help="One formula, or several to choose among.")
    ] = None,
    split: Annotated[
        str | None, flag("Parts", "Train/validation/test shares. The default is 60/20/20.")
    ] = None,
    folds: Annotated[
        str | None, flag("Parts", "A number of folds, or loo to leave one row out.", metavar="K")
    ] = None,
    fold_column: Annotated[
        str | None, flag("Parts", "A column that names each row's fold.", metavar="COL")
    ] = None,
    groups: Annotated[
        str | None, flag("Parts", "Keep each level of this column in one part.", metavar="COL")
    ] = None,
    time: Annotated[str | None, flag("Parts", "Train on earlier rows by this column.", metavar="COL")] = None,
    validation: Annotated[str | None, flag("Parts", "Separate validation rows.", metavar="DATA")] = None,
    test: Annotated[str | None, flag("Parts", "Separate test rows.", metavar="DATA")] = None,
    curve: Annotated[bool, Option("--curve", help="Add the learning curve.")] = False,
    curve_plot: Annotated[str | None, Option(metavar="FILE", help="Draw the learning curve.")] = None,
    save: Save = None,
    slim: Slim = False,
    as_json: Json = False,
    report: Report = None,
    title: Title = None,
) -> None:
    """Measure the error on rows that the fit has not seen.

    Examples:

    ordinate evaluate ames.csv --target Sale_Price

    ordinate evaluate ames.csv "log(Sale_Price) ~ ." --auto --folds 10

    ordinate evaluate ames.csv "Sale_Price ~ Lot_Area" "Sale_Price ~ log(Lot_Area)" --time Year_Sold
    """
    _check_companions(title, report, slim, save)
    check_outputs({"a model": save, "a report": report, "a picture": curve_plot}, [data, validation, test])
    if curve_plot:
        from ordinate.display.plots.canvas import format_of

        format_of(curve_plot)
    source = reading.source(data)
    count: Any = int(folds) if folds and folds.isdecimal() else folds
    others = {
        name: reading.source(path) for name, path in (("validation", validation), ("test", test)) if path
    }
    result = od.evaluate(
        source,
        formulas or None,
        split=split,
        folds=count,
        fold_column=fold_column,
        groups=groups,
        time=time,
        curve=curve or bool(curve_plot),
        **others,
        **method.arguments(),
        **vars(running),
    )
    if report:
        od.report(result, report, source, title=title, **vars(running))
    if curve_plot:
        from ordinate.cli.plot import save_curve

        save_curve(result, curve_plot)
    if save:
        result.model.save(save, slim=slim)
    _print(result, result.model, as_json)


def update(
    model: ModelFile,
    data: Data,
    save: MustSave,
    reading: ReadOptions,
    running: RunOptions,
    forget: Forget = 1.0,
    slim: Slim = False,
    as_json: Json = False,
) -> None:
    """Add rows to a model, without the old ones. --save may name the model itself.

    Example: ordinate update m.json june.csv --save m.json
    """
    check_outputs({"a model": save}, [data])
    with locked(save):
        updated = od.update(load_model(model), reading.source(data), forget=forget, **vars(running))
        updated.save(save, slim=slim)
    _print(updated, updated, as_json)


def merge(
    models: Annotated[list[str], Argument(metavar="MODEL...", help="Models of one formula, oldest first.")],
    save: MustSave,
    forget: Forget = 1.0,
    slim: Slim = False,
    as_json: Json = False,
) -> None:
    """Join models into the fit of all their rows.

    Example: ordinate merge north.json south.json --save all.json
    """
    check_outputs({"a model": save}, [])
    with locked(save):
        merged = od.merge(*map(load_model, models), forget=forget)
        merged.save(save, slim=slim)
    _print(merged, merged, as_json)
