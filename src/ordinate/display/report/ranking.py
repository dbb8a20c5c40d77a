"""The report's ranking of a model's terms."""

from dataclasses import dataclass

from ordinate.errors import OptionError
from ordinate.fitted.links import LogitLink, percentage
from ordinate.model.model import Model
from ordinate.model.text.target_summary import plain_names, typical_move
from ordinate.text import counted, listed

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
    bars = [
        Bar(names.get(term, term), typical_move(model._fit, size), size / longest) for term, size in shown
    ]
    remarks = []
    if isinstance(model._fit.link, LogitLink):
        average = percentage(model._fit.training.means[0])
        remarks.append(f"Each multiplies or divides the odds by this. The average chance is {average}.")
    if smaller := len(known) - len(shown):
        remarks.append(f"{counted(smaller, 'smaller one is', 'smaller ones are')} not shown.")
    if any(len(term) > 1 for term in model._fit.design.formula.terms):
        remarks.append("Columns that act together share their part between several lines.")
    if unknown := table.filter(table["importance"].is_null())["term"].to_list():
        remarks.append(f"This way of fitting cannot rank {listed(unknown)}.")
    return Ranking(label, bars, " ".join(remarks))
