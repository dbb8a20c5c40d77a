"""The report's ranking of a model's terms."""

from collections import Counter
from dataclasses import dataclass

from ordinate.design.percentages import as_size
from ordinate.errors import OptionError
from ordinate.formula.nodes import columns_in
from ordinate.formula.terms import term_label
from ordinate.model.model import Model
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


def _plain_names(model: Model) -> dict[str, str]:
    """A curve such as smooth(area) goes by its column, unless another term has that column alone too."""
    sources = model._fit.design.formula.terms
    columns = {term_label(term): columns_in(*(factor.node for factor in term)) for term in sources}
    uses = Counter(map(frozenset, columns.values()))
    return {term: " with ".join(own) for term, own in columns.items() if own and uses[frozenset(own)] == 1}


def ranking_of(model: Model, label: str = "") -> Ranking:
    try:
        table = model.importance()
    except OptionError as refusal:
        return Ranking(label, [], f"There is no ranking. {refusal}")
    if table.is_empty():
        return Ranking(label, [], "The model has no terms to rank.")
    known, names = table.drop_nulls("importance"), _plain_names(model)
    shown = known.head(_MOST_RANKED).rows()
    longest = max((size for _, size in shown), default=0) or 1
    bars = [
        Bar(names.get(term, term), as_size(model._fit.design, size), size / longest) for term, size in shown
    ]
    remarks = []
    if smaller := len(known) - len(shown):
        remarks.append(f"{counted(smaller, 'smaller one is', 'smaller ones are')} not shown.")
    if any(len(term) > 1 for term in model._fit.design.formula.terms):
        remarks.append("Columns that act together share their part between several lines.")
    if unknown := table.filter(table["importance"].is_null())["term"].to_list():
        remarks.append(f"This way of fitting cannot rank {listed(unknown)}.")
    return Ranking(label, bars, " ".join(remarks))
