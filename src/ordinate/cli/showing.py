"""The commands that need only a saved model."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from typer import Argument, Option

import ordinate as od
from ordinate.cli.options import Json, Keep, SavedModel, check_outputs, model_files, names_in, numbers_in
from ordinate.cli.table_inputs import labels_in, read_tables, rows_in, terms_in
from ordinate.cli.terminal import print_result, print_table
from ordinate.errors import OptionError
from ordinate.files import atomic, format_for, print_utf8

ModelFiles = Annotated[list[str], Argument(metavar="MODEL...", help="Files made by --save.")]
TextOutput = Annotated[
    str | None, Option("--output", "-o", metavar="FILE", help="Write here rather than print.")
]


# The tables that are printed for reading. The others are data, and are printed as CSV.
_CAPTIONS = {
    "anova": "Analysis of variance ({}).",
    "wald": "Wald test.",
    "estimate": "",
    "importance": "How far each term typically moves the prediction.",
    "vif": "Variance inflation.",
    "standardized": "Coefficients in standard deviations.",
}


def _emit(text: str, output: str | None) -> None:
    """Write the text to `output`, or print it."""
    # In an ASCII locale, the letters of a name given to the command arrive as escaped bytes.
    data = (text.rstrip("\n") + "\n").encode(errors="surrogateescape")
    if output is None or output == "-":
        print_utf8(data)
    else:
        with atomic(output) as file:
            file.write(data)


@dataclass(frozen=True)
class Tables:
    """The flags of `show`. All but `seed` ask for the table of their name."""

    anova: Annotated[
        Literal["sequential", "drop-one", "II", "III"] | None, Option(help="What each term adds.")
    ] = None
    wald: Annotated[
        list[str] | None, Option(metavar="TEXT", help='Test a hypothesis, such as "a = b, c = 0", or a term.')
    ] = None
    estimate: Annotated[
        list[str] | None,
        Option(metavar="TEXT", help='Sums, products and ratios of coefficients, such as "a + b, a / b".'),
    ] = None
    importance: Annotated[bool, Option("--importance", help="How far each term moves the prediction.")] = (
        False
    )
    covariance: Annotated[bool, Option("--covariance", help="The coefficients' covariance, as CSV.")] = False
    vif: Annotated[bool, Option("--vif", help="Each term's variance inflation.")] = False
    standardized: Annotated[bool, Option("--standardized", help="Coefficients in standard deviations.")] = (
        False
    )
    trace: Annotated[bool, Option("--trace", help="A descent's steps, as CSV.")] = False
    path: Annotated[bool, Option("--path", help="The fit over a range of penalties, as CSV.")] = False
    effects: Annotated[bool, Option("--effects", help="Absorbed and random effects, as CSV.")] = False
    draws: Annotated[int | None, Option(metavar="N", help="Draws from the posterior, as CSV.")] = None
    seed: Annotated[int, Option(help="For the draws.")] = 0


def show(saved: SavedModel, tables: Tables, as_json: Json = False) -> None:
    """Print a saved model's summary, or one of its tables.

    Example: ordinate show m.json --anova drop-one
    """
    asked = {name: value for name, value in vars(tables).items() if value is not None and value is not False}
    seed = asked.pop("seed")
    if len(asked) > 1:
        raise OptionError(f"Ask for one table at a time, not --{' and --'.join(asked)}.")
    if not asked:
        print_result(saved.load(), as_json)
        return
    name, value = asked.popitem()
    takes_groups = name in ("estimate", "importance")
    fitted = saved.load() if takes_groups else saved.single(f"--{name}")
    if name in _CAPTIONS:
        arguments = [] if value is True else [", ".join(value) if isinstance(value, list) else value]
        caption = _CAPTIONS[name].format(f"type {value}" if value in ("II", "III") else value)
        holds = "sizes" if tables.importance else None
        print_table(getattr(fitted, name)(*arguments), as_json, fitted, caption, holds)
        return
    from ordinate.display.paper.exports import csv_text

    frame = fitted.sample(value, seed=seed) if name == "draws" else getattr(fitted, name)
    if as_json:
        print_table(frame, as_json)
    else:
        print_utf8(csv_text(frame).encode())


def compare(models: ModelFiles, as_json: Json = False) -> None:
    """Test nested models against each other.

    Example: ordinate compare small.json large.json
    """
    tests = od.compare(*map(od.load, model_files(models)))
    refitted = "By maximum likelihood. A test of random effects is conservative: its p-value is too large."
    print_table(tests, as_json, caption=refitted if "aic" in tests.columns else "")


def table(
    models: Annotated[
        list[str],
        Argument(
            metavar="MODEL...",
            help="Files made by --save, or answers that --json printed; - is standard input.",
        ),
    ],
    form: Annotated[
        Literal["markdown", "latex", "csv", "html"] | None,
        Option("--format", help="By default the output's ending chooses, or else it is markdown."),
    ] = None,
    output: TextOutput = None,
    digits: Annotated[int | None, Option(metavar="N", help="Decimal places.")] = None,
    label: Annotated[
        list[str] | None,
        Option(metavar="NAME=TEXT", help="The text for a coefficient, term or column. Repeat for more."),
    ] = None,
    keep: Annotated[
        list[str] | None, Option(metavar="TERMS", help="Only these terms or coefficients, in this order.")
    ] = None,
    drop: Annotated[
        list[str] | None, Option(metavar="TERMS", help="Leave out these terms or coefficients.")
    ] = None,
    stars: Annotated[bool, Option("--stars", help="Mark p-values below 0.05, 0.01 and 0.001.")] = False,
    star_levels: Annotated[
        list[str] | None, Option(metavar="LEVELS", help="Mark p-values below these, as in 0.1,0.05,0.01.")
    ] = None,
    intervals: Annotated[bool, Option("--intervals", help="Show intervals in place of errors.")] = False,
    level: Annotated[float | None, Option(help="That of the models' intervals. The default is 0.95.")] = None,
    statistics: Annotated[
        list[str] | None,
        Option(metavar="NAMES", help="Add rows, such as first_stage_f, within_r_squared and response_mean."),
    ] = None,
    row: Annotated[
        list[str] | None,
        Option(metavar="TITLE=CELLS", help="Add your own row, as in Controls=No,Yes. Repeat for more."),
    ] = None,
) -> None:
    """Export models or answers, alone or side by side, as a table.

    Example: ordinate table small.json large.json --format latex
    """
    models = model_files(models)
    check_outputs({"a table": output}, [path for path in models if path != "-"])
    by_ending: Any = format_for("a table", output) if output else None
    if by_ending == "xlsx" and form:
        raise OptionError(f"--format {form} is text, and {output} names a workbook. Leave out --format.")
    choices: dict[str, Any] = {
        "digits": digits,
        "labels": labels_in(label),
        "keep": terms_in(keep),
        "drop": terms_in(drop),
        "stars": numbers_in("--star-levels", star_levels) if star_levels else stars,
        "intervals": intervals,
        "level": level,
        "statistics": terms_in(statistics) or (),
        "rows": rows_in(row),
    }
    shown = read_tables(models)
    if by_ending == "xlsx":
        _save_workbook(shown, choices, str(output))
    else:
        _emit(od.table(shown, form or by_ending or "markdown", **choices), output)


def _save_workbook(models: Any, choices: dict[str, Any], output: str) -> None:
    from ordinate.display.paper.choices import Choices
    from ordinate.display.paper.exports import exact_rows
    from ordinate.xlsx import check_size, write_workbook

    header, *rows = exact_rows(models, Choices(**choices))
    check_size(len(rows), len(header))
    write_workbook(output, header, rows)


def export(
    saved: SavedModel,
    sql: Annotated[Literal["duckdb", "sqlite", "postgres"], Option(help="The database.")],
    table: Annotated[str, Option(metavar="NAME", help="The table to score.")],
    keep: Keep = None,
    output: TextOutput = None,
) -> None:
    """Write one SELECT that scores a table inside a database.

    Example: ordinate export m.json --sql postgres --table houses --keep id
    """
    check_outputs({"a query": output}, [saved.model])
    _emit(saved.load().to_sql(table, sql, keep=names_in(keep)), output)
