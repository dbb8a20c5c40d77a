"""The commands that ask a model about its columns."""

from typing import Annotated

from typer import Argument, Option

from ordinate.cli.options import Json, ReadOptions, Rows, RunOptions, SavedModel, names_in
from ordinate.cli.terminal import print_table
from ordinate.errors import OptionError
from ordinate.text import quoted

Column = Annotated[str, Argument(metavar="COL", help="A column that the model uses.")]
By = Annotated[list[str] | None, Option(metavar="COL", help="Answer for each level of this column.")]
At = Annotated[
    list[str] | None,
    Option(metavar="COL=VALUE", help="Fix a column at one value, or at several with commas between."),
]


def _values(settings: list[str] | None) -> dict[str, list[str]]:
    values: dict[str, list[str]] = {}
    for setting in settings or ():
        column, _, given = setting.partition("=")
        if not (column.strip() and given.strip()):
            raise OptionError(f"--at is {quoted(setting)}. Write COL=VALUE, such as age=30 or age=30,50.")
        values.setdefault(column.strip(), []).extend(names_in([given]))
    return values


def _caption(what: str, at: dict[str, list[str]]) -> str:
    fixed = [f"{column} = {values[0]}" for column, values in at.items() if len(values) == 1]
    return what + (f", at {', '.join(fixed)}." if fixed else ".")


def drivers(
    saved: SavedModel,
    data: Annotated[
        str | None,
        Argument(metavar="[DATA]", help="The rows to measure on. A fit by --target or --auto needs none."),
    ] = None,
    *,
    seed: Annotated[int, Option(help="For the sample of rows.")] = 0,
    as_json: Json = False,
    reading: ReadOptions,
    running: RunOptions,
) -> None:
    """Rank the columns by how far each moves the prediction, through all its terms.

    Example: ordinate drivers m.json ames.csv
    """
    fitted = saved.load()
    table = fitted.drivers(data and reading.source(data), seed=seed, **vars(running))
    print_table(table, as_json, fitted, "How far each column typically moves the prediction.", "drivers")


def means(
    saved: SavedModel,
    rows: Rows,
    column: Column,
    pairwise: Annotated[
        bool, Option("--pairwise", help="Compare all pairs of levels, by Tukey's method.")
    ] = False,
    by: By = None,
    at: At = None,
    as_json: Json = False,
) -> None:
    """Give the adjusted mean at each level of a column.

    Example: ordinate means m.json ames.csv Bldg_Type --pairwise
    """
    from ordinate.model.answer_summary import held_fixed
    from ordinate.model.passes.questions import Questions

    fitted, values = saved.load(), _values(at)
    questions = Questions(fitted._fitted().values(), column, names_in(by), values)
    found = questions.means(rows.source(), pairwise, **vars(rows.running))
    table, held = fitted._joined(each.table for each in found), held_fixed(fitted, found)
    what = "Differences between adjusted means, with Tukey's adjustment" if pairwise else "Adjusted means"
    print_table(table, as_json, fitted, _caption(what, values), "changes" if pairwise else "means", held)


def slopes(
    saved: SavedModel, rows: Rows, column: Column, by: By = None, at: At = None, as_json: Json = False
) -> None:
    """Give the average effect of a column, through all its terms.

    Example: ordinate slopes m.json ames.csv Gr_Liv_Area --by Bldg_Type
    """
    fitted, values = saved.load(), _values(at)
    table = fitted.slopes(rows.source(), column, by=names_in(by), at=values, **vars(rows.running))
    step = "between levels" if "contrast" in table.columns else "for each unit"
    caption = _caption(f"The average change in the prediction {step} of {column}", values)
    print_table(table if as_json else table.drop("term"), as_json, fitted, caption, "changes")
