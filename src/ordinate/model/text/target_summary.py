"""What the summary of a target says in place of coefficients: the held-out error, and the drivers."""

import math
from collections import Counter
from collections.abc import Mapping

from ordinate.answers.explanation import importance
from ordinate.design.date_parts import split
from ordinate.design.design import Design
from ordinate.fitted.fit import Fit
from ordinate.fitted.links import LogitLink
from ordinate.formula.terms import term_columns, term_label
from ordinate.model.record import Record
from ordinate.model.text.blocks import Block, Footnote, TextTable
from ordinate.text import counted, number

_MOST_DRIVERS, _MOST_IN_A_GROUP = 10, 3
_MOVES = "Typically moves the prediction by"


def plain_names(design: Design) -> dict[str, str]:
    """A curve such as smooth(area) goes by its column, unless another term has that column alone too."""
    sources = split(design).formula.terms  # so that the hour of a date is a column, hour(day)
    columns = {term_label(term): term_columns(term) for term in sources}
    columns |= {grouping.label: list(grouping.columns) for grouping in design.formula.pooled}
    uses = Counter(map(frozenset, columns.values()))
    return {term: " with ".join(own) for term, own in columns.items() if own and uses[frozenset(own)] == 1}


def typical_move(fit: Fit, importance: float | None) -> str:
    """For yes or no it is a factor on the odds, since the move in the chance differs from row to row."""
    if importance is None or not isinstance(fit.link, LogitLink):
        return fit.link.size(importance)
    factor = "1,000+" if importance > math.log(1000) else number(math.exp(importance), 3)
    return f"odds ×{factor}"


def held_out_blocks(design: Design, record: Record) -> list[Block]:
    if (found := record.held_out) is None:
        return []
    rows = [["This model", number(found.rmse)], ["Guessing the average", number(found.baseline_rmse)]]
    basis = f"Measured on {found.basis(record.group and record.group[0])}."
    return [
        TextTable("", [f"Held-out error in {design.target}", "RMSE"], rows),
        Footnote(f"{found.verdict.sentence} Its average miss is {number(found.mae)}. {basis}".strip()),
    ]


def driver_blocks(fit: Fit) -> list[Block]:
    rows = _drivers(fit)
    if not rows:
        return []
    table = TextTable("", ["Driver", _MOVES], rows[:_MOST_DRIVERS])
    return [table, _footnote(len(rows) - _MOST_DRIVERS, "smaller driver")]


def group_driver_blocks(by: str, fits: Mapping[str, tuple[Fit, int]], count: int) -> list[Block]:
    """`fits` are the first of `count` groups, each with its number of rows."""
    rows = [
        ["" if place else label, *row, "" if place else f"{n:,}"]
        for label, (fit, n) in fits.items()
        for place, row in enumerate(_drivers(fit)[:_MOST_IN_A_GROUP])
    ]
    table = TextTable("", [by, "Driver", _MOVES, "Rows"], rows, name_columns=2)
    return [table, _footnote(count - len(fits), "group")]


def _footnote(left_out: int, noun: str) -> Footnote:
    rest = f"{counted(left_out, f'{noun} is', f'{noun}s are')} not shown. " if left_out > 0 else ""
    return Footnote(f"{rest}--json, or model.coefficients, has the coefficients.")


def _drivers(fit: Fit) -> list[list[str]]:
    if fit.drivers is None:
        return []
    names = plain_names(fit.design)
    return [[names.get(term, term), typical_move(fit, size)] for term, size in importance(fit).iter_rows()]
