"""The report's ranking of a model's columns, or of its terms where there are no rows to tell."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from ordinate.design.design import Design
from ordinate.design.questions.date_parts import split
from ordinate.errors import OptionError
from ordinate.fitted.fit import Fit
from ordinate.fitted.links import LogitLink, percentage
from ordinate.formula.terms import term_columns, term_label
from ordinate.model.model import Model
from ordinate.model.text.target_summary import driver_size
from ordinate.prediction.drivers.measurement import Drivers
from ordinate.text import counted, listed, number

_MOST_RANKED = 8


@dataclass(frozen=True)
class Bar:
    name: str
    size: str
    share: float  # of the longest bar


@dataclass(frozen=True)
class Ranking:
    label: str  # of one model among several
    bars: list[Bar]
    remark: str


def ranking_of(model: Model, drivers: Drivers | None, label: str = "") -> Ranking:
    if drivers is None:
        return _of_terms(model, label)
    sizes = [(listed(driver.columns, 4), driver.importance) for driver in drivers]
    are_joined = any(driver.columns[1:] for driver in drivers[:_MOST_RANKED])
    remarks = ["Among columns that are named together, some nearly determine the rest."] * are_joined
    return _ranked(label, sizes, partial(driver_size, model._fit), remarks)


def _ranked(
    label: str, sizes: Sequence[tuple[str, float | None]], written: Callable[[float], str], remarks: list[str]
) -> Ranking:
    if not sizes:
        return Ranking(label, [], "The model has no terms to rank.")
    known = [(name, size) for name, size in sizes if size is not None]
    longest = max((size for _, size in known), default=0) or 1
    bars = [Bar(name, written(size), size / longest) for name, size in known[:_MOST_RANKED]]
    if smaller := len(known) - len(bars):
        remarks.append(f"{counted(smaller, 'smaller one is', 'smaller ones are')} not shown.")
    if unknown := [name for name, size in sizes if size is None]:
        remarks.append(f"The fit cannot rank {listed(unknown)}.")
    return Ranking(label, bars, " ".join(remarks))


def _of_terms(model: Model, label: str) -> Ranking:
    try:
        table = model.importance()
    except OptionError as refusal:
        return Ranking(label, [], f"There is no ranking. {refusal}")
    fit, remarks = model._fit, []
    if isinstance(fit.link, LogitLink):
        average = percentage(fit.training.means[0])
        remarks.append(f"Each multiplies or divides the odds by this. The average chance is {average}.")
    if any(len(term) > 1 for term in fit.design.formula.terms):
        remarks.append("Columns that act together share their part between several lines.")
        remarks.append("Given the data, the report ranks whole columns.")
    names = _plain_names(fit.design)
    sizes = [(names.get(term, term), size) for term, size in table.iter_rows()]
    return _ranked(label, sizes, partial(_typical_move, fit), remarks)


def _plain_names(design: Design) -> dict[str, str]:
    """A curve such as smooth(area) goes by its column, unless another term has that column alone too."""
    sources = split(design).formula.terms  # so that the hour of a date is a column, hour(day)
    columns = {term_label(term): term_columns(term) for term in sources}
    columns |= {grouping.label: list(grouping.columns) for grouping in design.formula.pooled}
    uses = Counter(map(frozenset, columns.values()))
    return {term: " with ".join(own) for term, own in columns.items() if own and uses[frozenset(own)] == 1}


def _typical_move(fit: Fit, importance: float) -> str:
    """For yes or no it is a factor on the odds, since the move in the chance differs from row to row."""
    if not isinstance(fit.link, LogitLink):
        return fit.link.size(importance)
    factor = "1,000+" if importance > math.log(1000) else number(math.exp(importance), 3)
    return f"odds ×{factor}"
