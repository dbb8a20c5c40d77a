"""What a summary leads with, where the fit measured them: the held-out error, and the drivers."""

import re
from collections.abc import Mapping, Sequence

from ordinate.design.design import Design
from ordinate.fitted.fit import Fit
from ordinate.fitted.links import LogitLink, LogLink, link_of, points
from ordinate.model.record import Record
from ordinate.model.text.blocks import Block, Bullets, Footnote, Heading, TextTable
from ordinate.notes import kind_of
from ordinate.text import counted, listed, number

_MOST_DRIVERS, _MOST_IN_A_GROUP = 10, 3
_MOVES = "Typically moves the prediction by"


def target_heading(fit: Fit, basis: str) -> Heading:
    """Nobody chose its formula or its method, so it names neither."""
    columns = counted(len(fit.design.predictors), "column")
    return Heading([], f"A model of {fit.design.target}, from {columns}. {basis}")


def target_notes(notes: Sequence[str]) -> Bullets:
    """Without those about the coefficients, which it does not show, and without a flag that nobody typed."""
    plain = (note for note in notes if kind_of(note) != "priors")
    return Bullets(
        "Notes", [re.sub("^--auto ", "The fit ", note) if note[:2] == "--" else note for note in plain]
    )


def held_out_blocks(design: Design, record: Record) -> list[Block]:
    if (found := record.held_out) is None:
        return []
    rows = [["This model", number(found.rmse)], ["Guessing the average", number(found.baseline_rmse)]]
    basis = f"Measured on {found.basis(record.group and record.group[0])}."
    return [
        TextTable("", [f"Held-out error in {design.target}", "RMSE"], rows),
        Footnote(f"{found.verdict.sentence} Its average miss is {number(found.mae)}. {basis}".strip()),
    ]


def driver_size(fit: Fit, importance: float | None) -> str:
    """In the response's units; but in points for a chance, and as a percentage for a formula's log."""
    if importance is not None and isinstance(fit.link, LogitLink):
        return points(importance)
    return number(importance, 3) if fit.design.target else link_of(fit.design).size(importance)


def has_plainer_drivers(fit: Fit) -> bool:
    """Whether `driver_size` says more than the number."""
    return isinstance(fit.link, LogitLink) or (
        not fit.design.target and isinstance(link_of(fit.design), LogLink)
    )


def driver_blocks(fit: Fit, record: Record) -> list[Block]:
    rows = _driver_rows(fit, record)
    table = TextTable("", ["Driver", _MOVES], rows[:_MOST_DRIVERS])
    return [table, _footnote([record], _MOST_DRIVERS, len(rows) - _MOST_DRIVERS, "smaller driver")]


def group_driver_blocks(by: str, fitted: Mapping[str, tuple[Fit, Record, int]], count: int) -> list[Block]:
    """`fitted` are the first of `count` groups, each with its number of rows."""
    rows = [
        ["" if place else label, *row, "" if place else f"{n:,}"]
        for label, (fit, record, n) in fitted.items()
        for place, row in enumerate(_driver_rows(fit, record)[:_MOST_IN_A_GROUP])
    ]
    table = TextTable("", [by, "Driver", _MOVES, "Rows"], rows, name_columns=2)
    records = [record for _, record, _ in fitted.values()]
    return [table, _footnote(records, _MOST_IN_A_GROUP, count - len(fitted), "model")]


def _footnote(records: Sequence[Record], shown: int, left_out: int, noun: str) -> Footnote:
    are_joined = any(driver.columns[1:] for record in records for driver in (record.drivers or ())[:shown])
    joined = "Among columns that are named together, some nearly determine the rest. " if are_joined else ""
    rest = f"{counted(left_out, f'{noun} is', f'{noun}s are')} not shown." if left_out > 0 else ""
    return Footnote(f"{joined}{rest}".strip())


def _driver_rows(fit: Fit, record: Record) -> list[list[str]]:
    return [
        [listed(driver.columns, 8), driver_size(fit, driver.importance)] for driver in record.drivers or ()
    ]
