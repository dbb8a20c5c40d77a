"""Pictures of the coefficients."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from ordinate.arguments import checked
from ordinate.checks.inflation import overall_deviations, standardising_factors
from ordinate.display.alignment import headed, shared_names
from ordinate.display.plots.drawing.canvas import COLOURS, GREY, axes, fold_titles, legend
from ordinate.display.plots.drawing.labels import name_rows, room_for_names, short
from ordinate.display.plots.drawing.ticks import mark_changes
from ordinate.display.plots.rows import floats, model_of
from ordinate.errors import OptionError
from ordinate.evaluation.result import Evaluation
from ordinate.fitted.fit import Fit
from ordinate.fitted.links import LogitLink, LogLink
from ordinate.kernels.pair import Floats
from ordinate.model.model import Model
from ordinate.model.models import Models
from ordinate.model.text.references import differing_references
from ordinate.model.text.shown_terms import centred_terms, shown_coefficients
from ordinate.text import as_typed, listed, near_or_known, quoted

_MOST_MODELS = 12
_MARKERS = "osD^v"  # one fewer than the colours, so that no two models have both alike
_MARK_POINTS = 5  # the height that each model takes in a row


def places_of(terms: Sequence[str] | str, names: Sequence[str]) -> list[int]:
    terms = [terms] if isinstance(terms, str) else terms
    for term in terms:
        if term not in names:
            raise OptionError(f"The model has no coefficient {quoted(term)}. {near_or_known(term, names)}")
    return [names.index(term) for term in terms]


def column_spreads(fit: Fit) -> Floats | None:
    """Each column's standard deviation, which makes coefficients in different units comparable."""
    return overall_deviations(fit, "A picture")[:-1] if fit.moments else None


def _forest(
    ax: Axes, series: Mapping[str, pl.DataFrame], sizes: Mapping[str, float], chosen: str
) -> list[tuple[Artist, str]]:
    """Draw estimates with their intervals, in a row for each `name` that `sizes` has, in that order.

    If not all fit, those of greatest size stay. Several series share the rows. Returns their marks and names.
    """
    names, count = list(sizes), len(series)
    room = min(
        room_for_names(ax, names),
        max(2, int(ax.bbox.height * 72 / ax.figure.dpi / (_MARK_POINTS * (count + 1)))),
    )
    label = ax.get_xlabel()
    if any(table["conf_low"].is_not_null().any() for table in series.values()):
        label += ", with 95% interval"
    if len(names) > room:
        label += f"\n(the {chosen} {room} of {len(names):,})"
        names = [names[i] for i in np.sort(np.argsort(-np.array([*sizes.values()]), kind="stable")[:room])]
    ax.set_xlabel(label)
    ax.axvline(0, color=GREY, linewidth=1)
    places = {name: place for place, name in enumerate(names)}
    entries: list[tuple[Artist, str]] = []
    for k, (heading, table) in enumerate(series.items()):
        place = pl.col("name").replace_strict(places, default=None, return_dtype=pl.Float64)
        table = table.with_columns(place=place).drop_nulls("place").sort("place")
        at = floats(table, "place") + (k - (count - 1) / 2) / (count + 2)
        colour, marker = COLOURS[k % len(COLOURS)], _MARKERS[k % len(_MARKERS)]
        ax.hlines(at, floats(table, "conf_low"), floats(table, "conf_high"), color=colour, linewidth=1.5)
        (mark,) = ax.plot(floats(table, "estimate"), at, marker, color=colour, markersize=4)
        entries.append((mark, short(heading)))
    name_rows(ax, names)
    if any(series):
        ax.grid(False, axis="y")  # a line through a row's middle would seem to belong to one model
        for row in range(1, len(names), 2):
            ax.axhspan(row - 0.5, row + 0.5, color=GREY, alpha=0.1, linewidth=0, zorder=0)
    return entries


def _compared(source: Any) -> dict[str, Model]:
    """By the names in the legend. A model by itself has none."""
    is_too_many = isinstance(source, Models) and len(source) > _MOST_MODELS  # then none is built
    if is_too_many or len(found := headed(source)) > _MOST_MODELS:
        one = as_typed("--kind coefficient-by-group", "coefficient_by_group")
        raise OptionError(
            f"This picture has room for {_MOST_MODELS} models. Give fewer, "
            f"or draw one coefficient of a fit's models with {one}."
        )
    return {name: model_of(each) for name, each in found.items()}


def _drawn_figures(fit: Fit, names: Sequence[str], standardized: bool) -> pl.DataFrame:
    """The coefficients under these names, with the `size` of each one's effect on the prediction."""
    table, spreads = shown_coefficients(fit), column_spreads(fit)
    sizes = np.abs(floats(table, "estimate")) * (1 if spreads is None else spreads)
    table = table.with_columns(name=pl.Series(names, dtype=pl.String), size=sizes)
    if not standardized:
        return table
    scaled = pl.col("estimate", "conf_low", "conf_high") * pl.Series(standardising_factors(fit))
    return table.with_columns(scaled).fill_nan(None)[int(fit.design.has_intercept_column) :]


def _scale(fit: Fit) -> tuple[type, float]:
    return type(fit.link), fit.link.base if isinstance(fit.link, LogLink) else 0


def _remarks(fits: Mapping[str, Fit]) -> list[str]:
    """Where a row does not mean what its name says, or not the same in every model."""
    remarks = []
    if centred := [name for name, fit in fits.items() if centred_terms(fit)]:
        where = f", in {short(listed(centred), 30)}" if len(centred) < len(fits) else ""
        remarks.append(f"levels as differences from their mean{where}")
    if references := differing_references([fit.layout for fit in fits.values()]):
        remarks.append(f"the reference level of {short(listed(references), 30)} differs between the models")
    if len(set(map(_scale, fits.values()))) > 1:
        remarks.append("the models are on different scales")
    return remarks


@checked
def coefficients(
    source: Model | Evaluation | Sequence[Model | Models] | Mapping[str, Model | Models],
    *,
    terms: Sequence[str] | str | None = None,
    standardized: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """The coefficients with their 95% intervals: those named in `terms`, or all but the intercept.

    A list or a mapping of models, or `Models`, are drawn side by side, each in its own colour.
    Where there are more than fit, those that move the prediction most are shown, and the axis says so.

    >>> import ordinate as od; from ordinate import plots
    >>> data = {"x": [1.0, 2, 3, 4, 5], "g": list("ababa"), "y": [2.0, 4, 7, 8, 9]}
    >>> [label.get_text() for label in plots.coefficients(od.fit(data, "y ~ x + g")).get_yticklabels()]
    ['x', 'g[b]']
    """
    models = _compared(source)
    fits = {heading: model._fit for heading, model in models.items()}
    series = {
        heading: _drawn_figures(fit, [name for name, _ in names], standardized)
        for (heading, fit), names in zip(fits.items(), shared_names([*models.values()]))
    }
    names = [*dict.fromkeys(name for table in series.values() for name in table["name"])]
    if terms is not None:
        names = [names[place] for place in places_of(terms, names)]
    elif names[1:] and any(fit.design.has_intercept_column for fit in fits.values()):
        names = [name for name in names if name != "Intercept"]
    series = {heading: table.drop_nulls("estimate") for heading, table in series.items()}
    largest = dict(pl.concat(series.values()).group_by("name").agg(pl.max("size")).iter_rows())
    if not (sizes := {name: largest[name] for name in names if name in largest}):
        raise OptionError("There is no estimated coefficient to draw.")
    series = {heading: table.filter(pl.col("name").is_in(names)) for heading, table in series.items()}
    label, link = "Standardised estimate" if standardized else "Estimate", next(iter(fits.values())).link
    is_on_link = not standardized or all(fit.likelihood.link_name for fit in fits.values())
    is_one_scale = len(set(map(_scale, fits.values()))) == 1
    if in_percent := is_on_link and is_one_scale and isinstance(link, LogLink) and "Intercept" not in names:
        odds = " in odds" if isinstance(link, LogitLink) else ""
        label = f"Change{odds} for one {'SD' if standardized else 'unit'}"
    ax = axes(ax, "Coefficients", label, "")
    entries = _forest(
        ax, series, sizes, "strongest" if all(fit.moments for fit in fits.values()) else "largest"
    )
    ax.set_xlabel("\n".join([ax.get_xlabel(), *(f"({remark})" for remark in _remarks(fits))]))
    if in_percent:
        mark_changes(ax.xaxis, link)
    fold_titles(ax)
    if any(models):
        legend(ax, entries, columns=6)
    return ax


def rows_of_term(models: Models, term: str | None) -> tuple[str, pl.DataFrame]:
    """One coefficient in each model that has it. By default, the first after the intercept."""
    table = models.coefficients.drop_nulls("estimate")
    names = table["term"].unique(maintain_order=True).to_list()
    if not names:
        raise OptionError("There is no estimated coefficient to draw.")
    if term is None:
        term = next((name for name in names if name != "Intercept"), names[0])
    places_of([term], names)
    return term, table.filter(pl.col("term") == term)


@checked
def coefficient_by_group(models: Models, *, term: str | None = None, ax: Axes | None = None) -> Axes:
    """One coefficient in each group's model, or each response's. By default, the first after the intercept.

    >>> import ordinate as od; from ordinate import plots
    >>> data = {"shop": list("aaabbb"), "x": [1.0, 2, 3] * 2, "y": [1.0, 2, 4, 2, 4, 7]}
    >>> plots.coefficient_by_group(od.fit(data, "y ~ x", by="shop")).get_title("left")
    'Coefficient of x'
    """
    if not isinstance(models, Models):
        raise OptionError("This picture compares several models. Fit with --by, or with several responses.")
    term, table = rows_of_term(models, term)
    ax = axes(ax, f"Coefficient of {short(term)}", "Estimate", short(models.by or models._key.title()))
    rows = {label: models[label].n for label in table[:, 0]}
    _forest(ax, {"": table.with_columns(name=pl.nth(0))}, rows, "commonest" if models.by else "first")
    return ax
