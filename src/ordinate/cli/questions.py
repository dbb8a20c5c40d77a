"""The commands that ask a model about its columns."""

import json
from dataclasses import dataclass
from fractions import Fraction
from typing import Annotated, Any, Literal

from typer import Argument, Option

from ordinate.cli.options import Json, ReadOptions, Rows, RunOptions, SavedModel, names_in
from ordinate.cli.terminal import print_table
from ordinate.errors import OptionError
from ordinate.text import quoted

Column = Annotated[str, Argument(metavar="COL", help="A column that the model uses.")]
At = Annotated[
    list[str] | None,
    Option(metavar="COL=VALUE", help="Fix a column at one value, or at several with commas between."),
]


@dataclass(frozen=True)
class Asked:
    """The options of `means` and `slopes`."""

    pairwise: Annotated[bool, Option("--pairwise", help="Compare all pairs of levels.")] = False
    contrasts: Annotated[
        list[str] | None,
        Option(
            metavar="TEXT",
            help="control, interaction, or named weights such as 'both: a=1/2, b=1/2, c=-1'. Repeatable.",
        ),
    ] = None
    adjust: Annotated[
        Literal["tukey", "dunnett", "bonferroni", "holm", "sidak", "none"] | None,
        Option(
            metavar="METHOD",
            help="tukey (for pairs), dunnett (for control), holm (for interaction), "
            "bonferroni, sidak or none.",
        ),
    ] = None
    level: Annotated[float, Option(help="The level of the intervals.")] = 0.95
    by: Annotated[list[str] | None, Option(metavar="COL", help="Answer for each level of this column.")] = (
        None
    )
    at: At = None
    as_json: Json = False


def _contrasts(given: list[str] | None) -> Any:
    """A name of a scheme, or weights as `NAME: LEVEL=WEIGHT, ...` or as the JSON of the Python argument."""
    if not given or (len(given) == 1 and given[0].isidentifier()):
        return given[0] if given else None
    found: dict[str, Any] = {}
    for text in given:
        try:
            own = json.loads(text) if text.startswith("{") else _weights(text)
        except (ValueError, ZeroDivisionError, OverflowError):
            raise OptionError(
                f"--contrasts is {quoted(text)}. Write a name and then each level once with its weight, "
                "such as 'both: a=1/2, b=1/2, c=-1'."
            ) from None
        for name in own.keys() & found.keys():
            raise OptionError(f"--contrasts names {quoted(name)} twice. Give each contrast its own name.")
        found |= own
    return found


def _weights(text: str) -> dict[str, dict[str, float]]:
    name, rest = text.split(":", 1)
    pairs = [part.rsplit("=", 1) for part in names_in([rest])]
    weights = {level.strip(): float(Fraction(weight)) for level, weight in pairs}
    if not name.strip() or len(weights) < max(len(pairs), 1):
        raise ValueError(text)
    return {name.strip(): weights}


def values_at(settings: list[str] | None) -> dict[str, list[str]]:
    values: dict[str, list[str]] = {}
    for setting in settings or ():
        column, _, given = setting.partition("=")
        if not (column.strip() and given.strip()):
            raise OptionError(f"--at is {quoted(setting)}. Write COL=VALUE, such as age=30 or age=30,50.")
        values.setdefault(column.strip(), []).extend(names_in([given]))
    return values


def _caption(what: str, at: dict[str, list[str]], table: Any) -> str:
    from ordinate.answers.comparisons.comparison import how_adjusted

    what += f", with {how}" if (how := how_adjusted(table)) else ""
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


def means(asked: Asked, saved: SavedModel, rows: Rows, column: Column) -> None:
    """Give the adjusted mean at each level of a column, or in each cell of A:B.

    Example: ordinate means m.json ames.csv Bldg_Type --pairwise
    """
    from ordinate.answers.comparisons.comparison import Comparison
    from ordinate.model.answer_summary import held_fixed
    from ordinate.model.passes.questions import Questions

    fitted, values = saved.load(), values_at(asked.at)
    questions = Questions(fitted._fitted().values(), column, names_in(asked.by), values)
    comparison = Comparison.of(asked.pairwise, _contrasts(asked.contrasts), asked.adjust, asked.level)
    found = questions.means(rows.source(), comparison, **vars(rows.running))
    table, held = fitted._joined(each.table for each in found), held_fixed(fitted, found)
    what = "Contrasts of" if asked.contrasts else "Differences between"
    caption = _caption(f"{what} adjusted means" if comparison.scheme else "Adjusted means", values, table)
    holds = "means" if not comparison.scheme else "changes" if comparison.scheme.are_differences else None
    print_table(table, asked.as_json, fitted, caption, holds, held)


def slopes(asked: Asked, saved: SavedModel, rows: Rows, column: Column) -> None:
    """Give the average effect of a column, through all its terms.

    Example: ordinate slopes m.json ames.csv Gr_Liv_Area --by Bldg_Type
    """
    from ordinate.answers.question import model_levels

    fitted, values = saved.load(), values_at(asked.at)
    options = {"pairwise": asked.pairwise, "contrasts": _contrasts(asked.contrasts), "adjust": asked.adjust}
    options |= {"level": asked.level, "by": names_in(asked.by), "at": values}
    table = fitted.slopes(rows.source(), column, **options, **vars(rows.running))
    fit, _ = next(iter(fitted._fitted().values()))
    is_category = model_levels(fit, column) or fit.design.kinds.get(column) in ("text", "boolean")
    lead = "Differences in the" if (asked.pairwise or asked.contrasts) and not is_category else "The"
    step = "between levels" if is_category else "for each unit"
    caption = _caption(f"{lead} average change in the prediction {step} of {column}", values, table)
    print_table(table if asked.as_json else table.drop("term"), asked.as_json, fitted, caption, "changes")
