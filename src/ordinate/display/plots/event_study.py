"""The picture of an event study: each period's effect, against that of a reference period."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from ordinate.answers.contrasts import Contrasts
from ordinate.arguments import checked
from ordinate.design.design import MISSING_LEVEL
from ordinate.display.plots.drawing.canvas import BLUE, GREY, PLAIN, axes, legend
from ordinate.display.plots.drawing.labels import short
from ordinate.display.plots.drawing.ticks import mark_changes
from ordinate.display.plots.rows import model_of
from ordinate.errors import OptionError
from ordinate.evaluation.result import Evaluation
from ordinate.fitted.fit import Fit
from ordinate.fitted.statistics import coefficient_columns
from ordinate.formula.terms import term_label
from ordinate.model.model import Model
from ordinate.text import listed, quoted

_MOST_TICKS = 12
_FORMULAS = "C(since, ref=-1), or treated + treated:C(year, ref=2010)"


@dataclass(frozen=True)
class _Periods:
    """A term with one coefficient for each level of a category that names its reference."""

    label: str
    column: str
    reference: str
    places: dict[str, int]  # of each level that has a coefficient
    is_crossed: bool


def _periods_in(fit: Fit) -> list[_Periods]:
    layout, found = fit.layout, []
    for index, term in enumerate(fit.design.formula.terms):
        categories = [factor for factor in term if fit.design.category(factor)]
        places = np.flatnonzero(layout.terms == index).tolist()
        for k, factor in enumerate(categories):
            column = fit.design.category(factor)
            if not column or factor.option("ref") is None:
                continue
            by_level = {str(layout.keys[place][2 + k]): place for place in places}
            reference = layout.reference(factor, column)
            if places and len(by_level) == len(places) and reference in layout.levels[column]:
                found.append(_Periods(term_label(term), column, reference, by_level, len(term) > 1))
    return found


def _chosen(fit: Fit, term: str | None) -> _Periods:
    found = _periods_in(fit)
    if not found:
        raise OptionError(
            f"An event study needs a term of periods that names its reference, such as {_FORMULAS}."
        )
    crossed = {each.column for each in found if each.is_crossed}
    wanted = [each for each in found if each.is_crossed or each.column not in crossed]
    if term is not None:
        wanted = [each for each in found if each.label == term] or [x for x in wanted if x.column == term]
    if len({each.label for each in wanted}) != 1:
        names = listed(dict.fromkeys(quoted(each.label) for each in found))
        raise OptionError(f"Name the term that holds the periods. This model has {names}.")
    return max(wanted, key=lambda each: len(each.places))


def is_event_study(fit: Fit) -> bool:
    """Whether to draw one unasked: units are absorbed, and times are crossed or run from below zero."""
    return bool(fit.design.formula.absorbed) and any(
        fit.design.kinds.get(each.column) == "number" and (each.is_crossed or each.reference.startswith("-"))
        for each in _periods_in(fit)
    )


def _effects(fit: Fit, periods: _Periods) -> pl.DataFrame:
    """Differences from the reference, which do not depend on how the term was coded or what was aliased."""
    levels = [level for level in fit.layout.levels[periods.column] if level != MISSING_LEVEL]
    weights = np.zeros((len(levels), len(fit.layout.keys)))
    for row, level in enumerate(levels):
        if level in periods.places:
            weights[row, periods.places[level]] = 1
    if periods.reference in periods.places:
        weights[:, periods.places[periods.reference]] -= 1
    contrasts = Contrasts(weights, np.zeros(len(levels)))
    errors, df = contrasts.errors(fit), contrasts.df(fit)
    lost = np.logical_or.reduce([np.zeros(len(levels), dtype=bool), *contrasts.unsettled(fit).values()])
    if fit.solution.triangle is None and periods.reference not in periods.places:  # a slim model
        errors = weights @ np.nan_to_num(fit.std_errors(), nan=0.0)
        errors[errors == 0] = np.nan
        df = fit.df_tests if fit.coefficient_df is None else fit.coefficient_df[weights.argmax(axis=1)]
    values = np.where(lost, np.nan, contrasts.values(fit))
    return pl.DataFrame({"level": levels, **coefficient_columns(values, errors, df, 0.95, tests=False)})


@checked
def event_study(source: Model | Evaluation, *, term: str | None = None, ax: Axes | None = None) -> Axes:
    """Each period's effect with its 95% interval, against the reference period, which is shown at zero.

    The model needs a term such as `C(since, ref=-1)` or `treated:C(year, ref=2010)`. If it has several,
    name one in `term`.

    >>> import ordinate as od; from ordinate import plots
    >>> data = {"since": [-2, -1, 0] * 2, "firm": list("aaabbb"), "y": [1.0, 1, 3, 2, 3, 6]}
    >>> plots.event_study(od.fit(data, "y ~ C(since, ref=-1) | firm")).get_xlabel()
    'since'
    """
    fit = model_of(source)._fit
    periods = _chosen(fit, term)
    table = _effects(fit, periods)
    lost = table.filter(pl.col("estimate").is_nan())["level"].to_list()
    table = table.filter(pl.col("estimate").is_not_nan())
    if len(table) < 2:
        raise OptionError(
            f"The data do not settle the effect of any period of {quoted(periods.column)}. That happens when "
            "no unit is left untreated. Keep the rows of units that are never treated, and give them the "
            f"reference period, {periods.reference}."
        )
    levels = table["level"].to_list()
    is_number = fit.design.kinds.get(periods.column) == "number"
    at = np.array(levels, dtype=np.float64) if is_number else np.arange(len(levels), dtype=np.float64)
    is_reference = np.array(levels) == periods.reference
    shown, times = table.filter(~is_reference), at[~is_reference]

    label = short(periods.column)
    if lost:
        label += f"\n(not estimable, and left out: {short(listed(lost), 40)})"
    if 0 < len(unsure := shown.filter(pl.col("conf_low").is_nan())["level"]) < len(shown):
        label += f"\n(no interval can be had for {short(listed(unsure), 40)})"
    ax = axes(ax, "Event study", label, f"Effect on {short(fit.link.response)}")
    ax.axhline(0, color=GREY, linewidth=1)
    ax.axvline(at[is_reference][0], color=GREY, linewidth=1, linestyle=":")
    ax.vlines(times, shown["conf_low"].to_numpy(), shown["conf_high"].to_numpy(), color=BLUE, linewidth=1.5)
    (dots,) = ax.plot(times, shown["estimate"].to_numpy(), "o", color=BLUE, markersize=4)
    (ring,) = ax.plot(at[is_reference], [0.0], "o", color=BLUE, markerfacecolor="white", markersize=6)
    if not is_number or len(levels) <= _MOST_TICKS:
        every = -(-len(levels) * (1 + max(map(len, levels))) // (5 * _MOST_TICKS))
        ticks = slice(int(is_reference.argmax()) % every, None, every)
        names = [level.replace("-", "−") if is_number else short(level) for level in levels[ticks]]
        ax.set_xticks(at[ticks], names, **PLAIN)
    elif (at == at.round()).all():
        ax.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
        ax.xaxis.set_major_formatter(lambda value, _: f"{value:.0f}".replace("-", "−"))
    estimate = "Estimate, with 95% interval" if shown["conf_low"].is_not_nan().any() else "Estimate"
    legend(ax, [(dots, estimate), (ring, f"Reference: {short(periods.reference).replace('-', '−')}")])
    mark_changes(ax.yaxis, fit.link)
    return ax
