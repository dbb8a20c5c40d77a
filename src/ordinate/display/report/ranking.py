"""The report's ranking of a model's terms."""

from dataclasses import dataclass

from ordinate.errors import OptionError
from ordinate.fitted.links import LogitLink
from ordinate.model.model import Model
from ordinate.model.text.target_summary import plain_names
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


def ranking_of(model: Model, label: str = "") -> Ranking:
    try:
        table = model.importance()
    except OptionError as refusal:
        return Ranking(label, [], f"There is no ranking. {refusal}")
    if table.is_empty():
        return Ranking(label, [], "The model has no terms to rank.")
    known, names = table.drop_nulls("importance"), plain_names(model._fit.design)
    shown = known.head(_MOST_RANKED).rows()
    longest = max((size for _, size in shown), default=0) or 1
    link, mean = model._fit.link, model._fit.training.means[0]
    bars = [Bar(names.get(term, term), link.move(size, mean), size / longest) for term, size in shown]
    remarks = []
    if isinstance(link, LogitLink):
        remarks.append(f"These are percentage points, from the average chance of {number(100 * mean, 2)}%.")
    if smaller := len(known) - len(shown):
        remarks.append(f"{counted(smaller, 'smaller one is', 'smaller ones are')} not shown.")
    if any(len(term) > 1 for term in model._fit.design.formula.terms):
        remarks.append("Columns that act together share their part between several lines.")
    if unknown := table.filter(table["importance"].is_null())["term"].to_list():
        remarks.append(f"This way of fitting cannot rank {listed(unknown)}.")
    return Ranking(label, bars, " ".join(remarks))
