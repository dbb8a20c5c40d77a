"""The commands that apply a saved model to rows."""

from functools import partial
from typing import Annotated, Literal

from typer import Option

from ordinate.cli.options import (
    Future,
    Json,
    Keep,
    Level,
    Output,
    Rows,
    SavedModel,
    Steps,
    check_outputs,
    names_in,
)
from ordinate.cli.terminal import print_result
from ordinate.errors import OptionError, warn


def predict(
    saved: SavedModel,
    rows: Rows,
    interval: Annotated[
        Literal["confidence", "prediction", "conformal"] | None, Option(help="Add lower and upper.")
    ] = None,
    level: Annotated[float, Option(help="The interval's coverage.")] = 0.95,
    explain: Annotated[
        bool, Option("--explain", help="Add the baseline and each term's contribution.")
    ] = False,
    keep: Keep = None,
    output: Output = "-",
) -> None:
    """Predict one row for each input row, as CSV, Parquet or Excel.

    Example: ordinate predict m.json new.csv --interval prediction --keep id -o prices.csv
    """
    check_outputs({"rows": output}, [saved.model, rows.data])
    if explain and interval:
        raise OptionError("--explain does not go with --interval. Run the command once for each.")
    if level != 0.95 and not interval:
        warn("--level does nothing by itself. For bounds, add --interval prediction.")
    fitted = saved.load()
    if explain and (link := next(iter(fitted._predictors().values())).likelihood.link_name):
        warn(
            f"The parts and their sum, prediction, are on the {link} scale. The mean is prediction_original."
        )
    work = fitted.explain if explain else partial(fitted.predict, interval=interval, level=level)
    work(rows.source(), keep=names_in(keep), output=output, **vars(rows.running))


def forecast(
    saved: SavedModel,
    rows: Rows,
    steps: Steps = None,
    future: Future = None,
    level: Annotated[float, Option(help="The interval's coverage.")] = 0.95,
    output: Output = "-",
) -> None:
    """Continue each series of DATA, with a model that was fitted with --time.

    Example: ordinate forecast m.json sales.csv --steps 28 --future plans.csv -o next.csv
    """
    check_outputs({"rows": output}, [saved.model, rows.data, future])
    if rows.running.scheduler:
        raise OptionError("A forecast reads its history once, on this machine. Leave out --scheduler.")
    coming = rows.reading.source(future) if future else None
    options = {"future": coming, "level": level, "output": output, "threads": rows.running.threads}
    saved.load().forecast(rows.source(), steps, **options)


def score(
    saved: SavedModel,
    rows: Rows,
    by: Annotated[
        list[str] | None,
        Option(metavar="COL", help="Also score each level of this column, or of a term like month(day)."),
    ] = None,
    level: Level = 0.95,
    as_json: Json = False,
) -> None:
    """Rate a model on rows whose response is known.

    Example: ordinate score m.json july.csv --by region
    """
    found = saved.load().score(rows.source(), by=names_in(by) or None, level=level, **vars(rows.running))
    print_result(found, as_json)


def diagnose(saved: SavedModel, rows: Rows, as_json: Json = False) -> None:
    """Check a model's assumptions on its training rows.

    Example: ordinate diagnose m.json ames.csv
    """
    print_result(saved.single("diagnose").diagnose(rows.source(), **vars(rows.running)), as_json)


def influence(saved: SavedModel, rows: Rows, keep: Keep = None, output: Output = "-") -> None:
    """Write each training row's residuals, leverage and Cook's distance.

    Example: ordinate influence m.json ames.csv -o rows.parquet
    """
    check_outputs({"rows": output}, [saved.model, rows.data])
    fitted = saved.single("influence")
    fitted.influence(rows.source(), keep=names_in(keep), output=output, **vars(rows.running))
