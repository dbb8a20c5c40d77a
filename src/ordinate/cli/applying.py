"""The commands that apply a saved model to rows."""

from functools import partial
from typing import Annotated, Literal

from typer import Option

from ordinate.cli.options import (
    Data,
    Json,
    Keep,
    ModelFile,
    Only,
    Output,
    ReadOptions,
    RunOptions,
    check_outputs,
    load_model,
    load_single,
    names_in,
)
from ordinate.cli.terminal import print_result
from ordinate.errors import OptionError, warn


def predict(
    model: ModelFile,
    data: Data,
    reading: ReadOptions,
    running: RunOptions,
    interval: Annotated[
        Literal["confidence", "prediction", "conformal"] | None, Option(help="Add lower and upper.")
    ] = None,
    level: Annotated[float, Option(help="The interval's coverage.")] = 0.95,
    explain: Annotated[
        bool, Option("--explain", help="Add the baseline and each term's contribution.")
    ] = False,
    keep: Keep = None,
    output: Output = "-",
    only: Only = None,
) -> None:
    """Predict one row for each input row, as CSV, Parquet or Excel.

    Example: ordinate predict m.json new.csv --interval prediction --keep id -o prices.csv
    """
    check_outputs({"rows": output}, [model, data])
    if explain and interval:
        raise OptionError("--explain does not go with --interval. Run the command once for each.")
    if level != 0.95 and not interval:
        warn("--level does nothing by itself. For bounds, add --interval prediction.")
    fitted = load_model(model, only)
    work = fitted.explain if explain else partial(fitted.predict, interval=interval, level=level)
    work(reading.source(data), keep=names_in(keep), output=output, **vars(running))


def score(
    model: ModelFile,
    data: Data,
    reading: ReadOptions,
    running: RunOptions,
    as_json: Json = False,
    only: Only = None,
) -> None:
    """Rate a model on rows whose response is known.

    Example: ordinate score m.json july.csv
    """
    print_result(load_single(model, only, "score").score(reading.source(data), **vars(running)), as_json)


def diagnose(
    model: ModelFile,
    data: Data,
    reading: ReadOptions,
    running: RunOptions,
    as_json: Json = False,
    only: Only = None,
) -> None:
    """Check a model's assumptions on its training rows.

    Example: ordinate diagnose m.json ames.csv
    """
    print_result(
        load_single(model, only, "diagnose").diagnose(reading.source(data), **vars(running)), as_json
    )


def influence(
    model: ModelFile,
    data: Data,
    reading: ReadOptions,
    running: RunOptions,
    keep: Keep = None,
    output: Output = "-",
    only: Only = None,
) -> None:
    """Write each training row's residuals, leverage and Cook's distance.

    Example: ordinate influence m.json ames.csv -o rows.parquet
    """
    check_outputs({"rows": output}, [model, data])
    fitted = load_single(model, only, "influence")
    fitted.influence(reading.source(data), keep=names_in(keep), output=output, **vars(running))
