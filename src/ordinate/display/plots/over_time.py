"""The picture of one coefficient of a rolling fit."""

from collections.abc import Sequence
from typing import Any

import polars as pl
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from ordinate.arguments import checked
from ordinate.display.plots.drawing.canvas import COLOURS, GREY, axes, legend
from ordinate.display.plots.drawing.labels import short
from ordinate.display.plots.drawing.ticks import mark_dates
from ordinate.errors import OptionError
from ordinate.tables.table import Table
from ordinate.text import near_or_known, quoted

_ERROR = "std_error["
_FEW_POINTS, _MOST_POINTS = 50, 4000
_VAGUE = 5  # times the median error


@checked
def coefficient_over_time(
    fits: Any,
    *,
    term: str | None = None,
    time: str | None = None,
    series: str | Sequence[str] = (),
    ax: Axes | None = None,
) -> Axes:
    """One coefficient of what `rolling` gave, with a band of two standard errors, for up to six series.

    By default it is the first after the intercept. If other columns were kept, name the `time` and `series`.

    >>> import ordinate as od; from ordinate import plots
    >>> data = {"day": [1, 2, 3, 4, 5], "x": [1.0, 3, 2, 5, 4], "y": [1.0, 2, 4, 3, 8]}
    >>> plots.coefficient_over_time(od.rolling(data, "y ~ x", time="day", window=3)).get_title("left")
    'Coefficient of x'
    """
    table = Table(fits, ["r_squared"])
    columns = table.other_columns([])
    terms = [name[len(_ERROR) : -1] for name in columns if name.startswith(_ERROR)]
    if not terms or "n" not in columns:
        raise OptionError("This picture takes the table that rolling gives.")
    if term is None:
        term = next((name for name in terms if name != "Intercept"), terms[0])
    if term not in terms:
        raise OptionError(f"There is no coefficient {quoted(term)}. {near_or_known(term, terms)}")
    series = [series] if isinstance(series, str) else series
    if time is None:
        if not (leading := columns[: columns.index("n")]):
            raise OptionError("Name the time column with time=, and any series with series=.")
        time, series = leading[-1], series or leading[:-1]
    estimate = name if (name := f"estimate[{term}]") in columns else term
    parts = {"time": time, "estimate": estimate, "error": f"{_ERROR}{term}]"}
    table.select({**dict.fromkeys(parts.values(), "numeric"), **dict.fromkeys(series, "label")})

    def read() -> pl.DataFrame:
        frames = []
        for batch in table.batches():
            levels = (pl.Series(labels)[codes] for codes, labels in map(batch.levels, series))
            name = pl.concat_str(*levels, separator=":") if series else pl.lit("")
            numbers = {part: batch.numbers(column) for part, column in parts.items()}
            frames.append(pl.DataFrame(numbers).with_columns(series=name))
        return pl.concat(frames)

    rows = table.retrying(read).filter(pl.col("time").is_not_nan()).sort("series", "time")
    drawn = rows.filter(pl.col("estimate").is_not_nan())["series"].unique(maintain_order=True)
    if not len(drawn):
        raise OptionError(f"No window has an estimate of {quoted(term)}, so there is nothing to draw.")
    label = short(time)
    if len(drawn) > len(COLOURS):
        label += f"\n(the first {len(COLOURS)} of {len(drawn):,} series)"
    ax = axes(ax, f"Coefficient of {short(term)}", label, "Estimate ± 2 standard errors")
    entries: list[tuple[Artist, str]] = []
    for name, colour in zip(drawn, COLOURS):
        own = rows.filter(pl.col("series") == name).unique("time", maintain_order=True)
        at, middle, error = (own[part].to_numpy() for part in parts)
        style: dict[str, Any] = {"color": colour, "rasterized": len(at) > _MOST_POINTS}
        ax.fill_between(at, middle - 2 * error, middle + 2 * error, alpha=0.18, linewidth=0, **style)
        entries.append((ax.plot(at, middle, linewidth=1.3, **style)[0], short(name)))
    shown = rows.filter(pl.col("series").is_in(drawn.head(len(COLOURS)).implode())).fill_nan(None)
    sure = shown.filter(pl.col("error") < _VAGUE * pl.col("error").median())
    if len(sure) > _FEW_POINTS:  # the first, short windows would flatten the rest
        middle, error = sure["estimate"].to_numpy(), sure["error"].to_numpy()
        ax.set_ylim((middle - 2.5 * error).min(), (middle + 2.5 * error).max())
    bottom, top = ax.get_ylim()
    if bottom < 0 < top:
        ax.axhline(0, color=GREY, linewidth=1, zorder=1)
    if table.column_types[time].kind == "date":
        mark_dates(ax.xaxis)
    if series:
        legend(ax, entries)
    return ax
