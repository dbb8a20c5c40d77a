"""The way in: `rolling`."""

from collections.abc import Sequence
from functools import partial, wraps
from inspect import signature
from typing import Any, cast

import polars as pl

from ordinate.arguments import F, checked
from ordinate.design.design import Design
from ordinate.errors import FormulaError, OptionError
from ordinate.files import PathLike
from ordinate.forks import fork_safe
from ordinate.model.passes.outputs import RowRequest, kept_columns, streamed
from ordinate.scan.scanner import Scanner
from ordinate.tables.batch import Batch
from ordinate.text import quoted
from ordinate.training.binding import Binding
from ordinate.training.fit import fit
from ordinate.training.request.request import Request
from ordinate.training.rolling.lengths import Span, length_of
from ordinate.training.rolling.passes import Rolling
from ordinate.training.rolling.row_order import ResultsByRow
from ordinate.weighting import given_weights


def _refusing_options_of_fit(function: F) -> F:
    others = signature(fit).parameters.keys() - signature(function).parameters.keys()

    @wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        if given := [name for name in options if name in others]:
            raise OptionError(
                f"A rolling fit is by plain least squares, and takes no {given[0]}=. Leave it out, "
                "or call fit with where= on the windows that matter."
            )
        return function(*arguments, **options)

    return cast(F, call)


@fork_safe
@_refusing_options_of_fit
@checked
def rolling(
    data: Any,
    formula: str,
    *,
    time: str,
    window: float | str | None = None,
    series: str | Sequence[str] | None = None,
    half_life: float | str | None = None,
    weights: str | None = None,
    frequency_weights: str | None = None,
    where: str | None = None,
    keep: Sequence[str] | str = (),
    output: PathLike | None = None,
    threads: int | None = None,
) -> Any:
    """Fit by least squares the window that ends at each row, and give a row for each row of the data.

    The columns are the series and the time, `n`, the coefficients, `std_error[TERM]` for each, `sigma` and
    `r_squared`. What a window does not determine is null. Pandas gives pandas.

    Args:
        data: As for `fit`, in any order.
        formula: One response, and terms that learn nothing from the rows. It may have `lag` and `diff`.
        time: A column of dates or numbers. Rows of equal time share a window.
        window: A number of rows, or a span such as `"90d"` or `"6mo"`. None takes all the rows so far.
        series: A column, or a grouping such as `"shop:item"`, whose levels each have their own windows.
        half_life: The age, in rows or as a span, at which a row counts for half.
        weights: Precision weights: a column, or an expression such as `"1/area"`.
        frequency_weights: How many observations each row stands for.
        where: Use only the rows where this is true. The others get nulls.
        keep: Further columns to copy to the result.
        output: A file to write the rows to, in place of returning them.
        threads: How many to use. By default, as many as this process may.

    >>> import ordinate as od
    >>> data = {"day": [1, 2, 3, 4], "x": [0.0, 1, 2, 3], "y": [0.0, 1, 3, 7]}
    >>> od.rolling(data, "y ~ x", time="day", window=2)["x"].to_list()
    [None, 1.0, 2.0, 4.0]
    """
    asked = RowRequest(data, keep, output, threads)
    length = length_of("window", window, is_whole=True)
    fading = length_of("half_life", half_life, is_whole=False)
    given = given_weights(weights, frequency_weights, None)
    binding = Binding(data, [formula], *given, Request.of(where=where, time=time, series=series))
    table, design, named = binding.table, binding.designs()[0], binding.request.series or ""
    _check_terms(design)
    parts = design.label_columns[named].columns if named in design.label_columns else filter(None, [named])
    axes = [*(column for column in parts if column != time), time]
    for span in (length, fading):
        if isinstance(span, Span):
            span.check(time, table.column_types[time].kind == "date")
    kept = [*kept_columns(asked.keep, axes), *axes]
    table.other_columns(kept)  # a misspelt one is an error before any pass

    def attempt() -> tuple[list[str], ResultsByRow]:
        work = Rolling(binding.designs()[0], binding.sample, time, length, fading)
        context = binding.context(Scanner(table, threads))
        layout = work.layout(context)
        names = _column_names(layout.names, kept)
        return names, work.results(layout, context, spills=output is not None)

    names, results = table.retrying(attempt)
    table.extended = table.order = None
    table.select({}, kept)
    schema = {**dict.fromkeys(kept, pl.String), **dict.fromkeys(names, pl.Float64), "n": pl.Int64}
    return streamed(table, partial(_rows, names, results), pl.DataFrame(schema=schema), asked)[0]


def _check_terms(design: Design) -> None:
    formula = design.formula
    if design.learned_calls:
        raise FormulaError(
            f"{next(iter(design.learned_calls))} learns from all the rows, so a window would see later ones. "
            "Use terms that learn nothing, such as x + I(x^2), or cut() with its breaks given."
        )
    if formula.groupings or formula.pooled_terms:
        raise FormulaError(
            "A rolling fit has no absorbed or random effects. Write the category as a term, as in "
            "y ~ x + C(shop), or name it as the series to fit each level apart."
        )
    if formula.instruments:
        raise FormulaError("A rolling fit is by least squares, and takes no instruments. Leave them out.")
    if len(formula.responses) > 1:
        raise FormulaError("A rolling fit takes one response. Run it once for each.")


def _column_names(terms: Sequence[str], kept: Sequence[str]) -> list[str]:
    """A coefficient whose name another column has is headed `estimate[name]`."""
    own = ["n", "sigma", "r_squared"]
    estimates = [f"estimate[{term}]" if term in (*own, *kept) else term for term in terms]
    names = [own[0], *estimates, *(f"std_error[{term}]" for term in terms), *own[1:]]
    if clash := [name for name in kept if name in names]:
        raise OptionError(f"The result has a column {quoted(clash[0])} of its own. Rename that of the data.")
    return names


def _rows(names: list[str], results: ResultsByRow, batch: Batch) -> tuple[pl.DataFrame, None]:
    values = results.take(batch.first_row, batch.count)
    columns = [pl.Series(name, column, nan_to_null=True) for name, column in zip(names, values)]
    return pl.DataFrame([columns[0].cast(pl.Int64), *columns[1:]]), None
