"""The command for rolling fits."""

from functools import partial
from typing import Annotated

from typer import Argument, Option

import ordinate as od
from ordinate.cli.method import all_of
from ordinate.cli.options import Keep, Output, ReadOptions, check_outputs, flag, names_in
from ordinate.errors import OptionError

_windows, _rows = partial(flag, "Windows"), partial(flag, "Rows")


def rolling(
    data: Annotated[str, Argument(metavar="DATA", help="A file, glob or folder; - is standard input.")],
    formula: Annotated[str, Argument(metavar="FORMULA", help='In quotes, such as "stock ~ market".')],
    time: Annotated[str, _windows("The column that puts the rows in order.", metavar="COL")],
    reading: ReadOptions,
    window: Annotated[
        str | None, _windows("Rows, or a span such as 90d. By default, all rows so far.", metavar="LENGTH")
    ] = None,
    series: Annotated[
        list[str] | None,
        _windows("A column, or a:b, whose levels each have their own windows.", metavar="COL"),
    ] = None,
    half_life: Annotated[
        str | None, _windows("The age at which a row counts for half.", metavar="LENGTH")
    ] = None,
    weights: Annotated[str | None, _rows("Precision weights: a column, or 1/area.", metavar="EXPR")] = None,
    frequency_weights: Annotated[
        str | None, _rows("How many rows each row stands for.", metavar="EXPR")
    ] = None,
    where: Annotated[
        list[str] | None, _rows("Use only the rows where this is true. Repeat for more.", metavar="EXPR")
    ] = None,
    keep: Keep = None,
    output: Output = "-",
    plot: Annotated[
        str | None, Option(metavar="FILE", help="Draw a coefficient over time, in place of the rows.")
    ] = None,
    term: Annotated[
        list[str] | None, Option(metavar="NAME", help="The coefficient that --plot draws.")
    ] = None,
    threads: Annotated[int | None, flag("Running", "By default, as many as this process may use.")] = None,
) -> None:
    """Fit the window that ends at each row, and write its coefficients and errors.

    Example: ordinate rolling returns.csv "stock ~ market" --time day --window 250 -o betas.csv
    """
    check_outputs({"rows": output, "a picture": plot}, [data])
    if term and (not plot or term[1:]):
        raise OptionError("--term goes with --plot, which draws one coefficient.")
    if plot and (output != "-" or keep):
        raise OptionError(
            "--plot draws in place of the rows, so it takes no -o or --keep. Run it once for each."
        )
    work = partial(
        od.rolling,
        reading.source(data),
        formula,
        time=time,
        window=window,
        series=names_in(series) or None,
        half_life=half_life,
        weights=weights,
        frequency_weights=frequency_weights,
        where=all_of(where),
        threads=threads,
    )
    if not plot:
        return work(keep=names_in(keep), output=output)  # type: ignore[no-any-return]
    from ordinate.display.plots import over_time
    from ordinate.display.plots.drawing import canvas

    canvas.format_of(plot)
    canvas.save(partial(over_time.coefficient_over_time, work(), term=term[0] if term else None), plot)
