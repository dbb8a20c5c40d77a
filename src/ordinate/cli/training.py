"""The commands that make a model."""

import sys
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Literal

from typer import Argument, Option

import ordinate as od
from ordinate.cli.method import Method
from ordinate.cli.options import Json, Level, ModelFile, Rows, check_outputs, flag, model_files
from ordinate.cli.terminal import NOT_CONVERGED, print_result
from ordinate.errors import OptionError
from ordinate.files import locked

Slim = Annotated[bool, flag("Output", "Leave out the moments, and so intervals and updates.", "--slim")]
MustSave = Annotated[str, Option(metavar="FILE", help="Write the new model here.")]
Report = Annotated[str | None, Option(metavar="FILE", help="Write one HTML page with findings and pictures.")]
Forget = Annotated[float, Option(help="Multiply the older rows' weights by this.")]
Errors = Annotated[
    Literal["classical"] | None, Option("--se", help="Take classical errors in place of robust ones.")
]
_parts = partial(flag, "Parts")


@dataclass(frozen=True)
class Outputs:
    """What `fit` and `evaluate` leave behind."""

    save: Annotated[str | None, Option(metavar="FILE", help="Write the model here.")] = None
    slim: Slim = False
    as_json: Json = False
    report: Report = None
    title: Annotated[str | None, flag("Output", "The heading of the report.", metavar="TEXT")] = None

    def check(self, inputs: list[str | None], picture: str | None = None) -> None:
        if self.title is not None and not self.report:
            raise OptionError("--title goes with --report.")
        if self.slim and not self.save:
            raise OptionError("--slim goes with --save.")
        check_outputs({"a model": self.save, "a report": self.report, "a picture": picture}, inputs)

    def write(self, result: Any, model: Any, source: Any, rows: Rows) -> None:
        if self.report:
            od.report(result, self.report, source, title=self.title, **vars(rows.running))
        if self.save:
            model.save(self.save, slim=self.slim)
        _print(result, model, self.as_json)


def _print(result: Any, model: Any, as_json: bool) -> None:
    print_result(result, as_json)
    if not model.converged:
        sys.exit(NOT_CONVERGED)


def fit(
    method: Method,
    outputs: Outputs,
    rows: Rows,
    formula: Annotated[
        str | None, Argument(metavar="[FORMULA]", help='In quotes, such as "log(price) ~ log(area) + town".')
    ] = None,
    like: Annotated[
        str | None, flag("Model", "Reuse this model's knots and scales, to merge later.", metavar="MODEL")
    ] = None,
) -> None:
    """Fit a formula, or a --target, to a table, and print the summary.

    Examples:

    ordinate fit ames.csv --target Sale_Price --report fit.html

    ordinate fit ames.csv "log(Sale_Price) ~ log(Gr_Liv_Area) + Neighborhood" --save m.json

    ordinate fit airline.csv --target passengers --time month --save air.json
    """
    outputs.check([rows.data])
    source, template = rows.source(), od.load(like) if like else None
    model = od.fit(source, formula, like=template, **method.arguments(), **vars(rows.running))
    outputs.write(model, model, source, rows)


def evaluate(
    outputs: Outputs,
    method: Method,
    rows: Rows,
    formulas: Annotated[
        list[str] | None, Argument(metavar="[FORMULA]...", help="One formula, or several to choose among.")
    ] = None,
    split: Annotated[str | None, _parts("Train/validation/test shares. The default is 60/20/20.")] = None,
    folds: Annotated[
        str | None, _parts("A number of folds, or loo to leave one row out.", metavar="K")
    ] = None,
    fold_column: Annotated[str | None, _parts("A column that names each row's fold.", metavar="COL")] = None,
    groups: Annotated[
        str | None, _parts("Keep each level of a column, a:b or month(day) in one part.", metavar="COL")
    ] = None,
    validation: Annotated[str | None, _parts("Separate validation rows.", metavar="DATA")] = None,
    test: Annotated[str | None, _parts("Separate test rows.", metavar="DATA")] = None,
    level: Level = 0.95,
    curve: Annotated[bool, Option("--curve", help="Add the learning curve.")] = False,
    curve_plot: Annotated[str | None, Option(metavar="FILE", help="Draw the learning curve.")] = None,
) -> None:
    """Measure the error on rows that the fit has not seen.

    Examples:

    ordinate evaluate ames.csv --target Sale_Price

    ordinate evaluate ames.csv "log(Sale_Price) ~ ." --auto --folds 10

    ordinate evaluate ames.csv "Sale_Price ~ Lot_Area" "Sale_Price ~ log(Lot_Area)" --time Year_Sold
    """
    outputs.check([rows.data, validation, test], curve_plot)
    if curve_plot:
        from ordinate.display.plots import tuning
        from ordinate.display.plots.drawing import canvas

        canvas.format_of(curve_plot)
    source = rows.source()
    count: Any = int(folds) if folds and folds.isdecimal() else folds
    result = od.evaluate(
        source,
        formulas or None,
        split=split,
        folds=count,
        fold_column=fold_column,
        groups=groups,
        validation=rows.reading.source(validation) if validation else None,
        test=rows.reading.source(test) if test else None,
        level=level,
        curve=curve or bool(curve_plot),
        **method.arguments(),
        **vars(rows.running),
    )
    if curve_plot:
        canvas.save(partial(tuning.learning_curve, result), curve_plot)
    outputs.write(result, result.model, source, rows)


def update(
    model: ModelFile,
    rows: Rows,
    save: MustSave,
    forget: Forget = 1.0,
    se: Errors = None,
    slim: Slim = False,
    as_json: Json = False,
) -> None:
    """Add rows to a model, without the old ones. --save may name the model itself.

    Example: ordinate update m.json june.csv --save m.json
    """
    check_outputs({"a model": save}, [rows.data])
    with locked(save):
        updated = od.update(od.load(model), rows.source(), forget=forget, se=se, **vars(rows.running))
        updated.save(save, slim=slim)
    _print(updated, updated, as_json)


def merge(
    models: Annotated[list[str], Argument(metavar="MODEL...", help="Models of one formula, oldest first.")],
    save: MustSave,
    forget: Forget = 1.0,
    se: Errors = None,
    slim: Slim = False,
    as_json: Json = False,
) -> None:
    """Join models into the fit of all their rows.

    Example: ordinate merge north.json south.json --save all.json
    """
    check_outputs({"a model": save}, [])
    with locked(save):
        merged = od.merge(*map(od.load, model_files(models, save)), forget=forget, se=se)
        merged.save(save, slim=slim)
    _print(merged, merged, as_json)
