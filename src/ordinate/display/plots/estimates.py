"""Pictures of the coefficients."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from ordinate.arguments import checked
from ordinate.checks.inflation import overall_deviations, standardising_factors
from ordinate.display.plots.canvas import BLUE, GREY, axes, fold_titles
from ordinate.display.plots.labels import name_rows, room_for_names, short
from ordinate.display.plots.rows import floats, model_of
from ordinate.display.plots.ticks import mark_changes
from ordinate.errors import OptionError
from ordinate.evaluation.result import Evaluation
from ordinate.fitted.fit import Fit
from ordinate.fitted.links import LogitLink, LogLink
from ordinate.kernels.pair import Floats
from ordinate.model.model import Model
from ordinate.model.models import Models
from ordinate.model.text.shown_terms import centred_terms, shown_coefficients
from ordinate.text import near_or_known, quoted


def places_of(terms: Sequence[str] | str, names: Sequence[str]) -> list[int]:
    terms = [terms] if isinstance(terms, str) else terms
    for term in terms:
        if term not in names:
            raise OptionError(f"The model has no coefficient {quoted(term)}. {near_or_known(term, names)}")
    return [names.index(term) for term in terms]


def column_spreads(fit: Fit) -> Floats | None:
    """Each column's standard deviation, which makes coefficients in different units comparable."""
    return overall_deviations(fit, "A picture")[:-1] if fit.moments else None


def _forest(ax: Axes, table: pl.DataFrame, names: str, sizes: Floats, chosen: str) -> None:
    """Draw estimates with their intervals, in order. If not all fit, those of greatest size stay."""
    room = room_for_names(ax, table[names])
    label = ax.get_xlabel()
    if table["conf_low"].is_not_null().any():
        label += ", with 95% interval"
    if len(table) > room:
        label += f"\n(the {chosen} {room} of {len(table):,})"
        table = table[np.sort(np.argsort(-sizes, kind="stable")[:room])]
    ax.set_xlabel(label)
    at = np.arange(len(table))
    ax.axvline(0, color=GREY, linewidth=1)
    ax.hlines(at, floats(table, "conf_low"), floats(table, "conf_high"), color=BLUE, linewidth=1.5)
    ax.plot(floats(table, "estimate"), at, "o", color=BLUE, markersize=4)
    name_rows(ax, table[names].to_list())


@checked
def coefficients(
    source: Model | Evaluation,
    *,
    terms: Sequence[str] | str | None = None,
    standardized: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """The coefficients with their 95% intervals: those named in `terms`, or all but the intercept.

    Where there are more than fit, those that move the prediction most are shown, and the axis says so.

    >>> import ordinate as od; from ordinate import plots
    >>> data = {"x": [1.0, 2, 3, 4, 5], "g": list("ababa"), "y": [2.0, 4, 7, 8, 9]}
    >>> [label.get_text() for label in plots.coefficients(od.fit(data, "y ~ x + g")).get_yticklabels()]
    ['x', 'g[b]']
    """
    fit = model_of(source)._fit
    table = shown_coefficients(fit)
    first = 1 if fit.design.has_intercept_column else 0  # the place of the first slope
    spreads = column_spreads(fit)
    sizes = np.abs(floats(table, "estimate")) * (1 if spreads is None else spreads)
    if standardized:
        scaled = pl.col("estimate", "conf_low", "conf_high") * pl.Series(standardising_factors(fit))
        table, sizes = table.with_columns(scaled).fill_nan(None)[first:], sizes[first:]
    elif terms is None and len(table) > 1:
        table, sizes = table[first:], sizes[first:]
    if terms is not None:
        places = places_of(terms, table["term"].to_list())
        table, sizes = table[places], sizes[places]
    known = table["estimate"].is_not_null()
    if not known.any():
        raise OptionError("There is no estimated coefficient to draw.")
    name = "Standardised estimate" if standardized else "Estimate"
    ax = axes(ax, "Coefficients", name, "")
    chosen = "largest" if spreads is None else "strongest"
    _forest(ax, table.filter(known), "term", sizes[known.to_numpy()], chosen)
    if centred_terms(fit):
        ax.set_xlabel(f"{ax.get_xlabel()}\n(levels as differences from their mean)")
    is_on_link = not standardized or fit.likelihood.link_name
    if is_on_link and isinstance(fit.link, LogLink) and "Intercept" not in table["term"]:
        odds = " in odds" if isinstance(fit.link, LogitLink) else ""
        ax.set_xlabel(
            ax.get_xlabel().replace(name, f"Change{odds} for one {'SD' if standardized else 'unit'}")
        )
        mark_changes(ax.xaxis, fit.link)
    fold_titles(ax)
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
    rows = np.array([models[label].n for label in table[:, 0]], dtype=np.float64)
    _forest(ax, table, table.columns[0], rows, "commonest" if models.by else "first")
    return ax
