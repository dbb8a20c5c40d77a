"""A response that is text: which of its two levels is the event."""

from dataclasses import replace
from functools import partial

import polars as pl

from ordinate.design.design import Design
from ordinate.design.layout import ordered
from ordinate.design.rows.sample import Sample
from ordinate.errors import DataError
from ordinate.formula.nodes import Name, written
from ordinate.scan.partitions import level_counts
from ordinate.scan.plans import Plan
from ordinate.tables.batch import MISSING, Batch
from ordinate.tables.columns import spellings
from ordinate.tables.columns.column_type import tidied
from ordinate.tables.sources.marks import unmarked
from ordinate.tables.table import Table
from ordinate.text import as_family, listed, quoted

_MOST_NAMED = 6


def text_responses(design: Design) -> list[str]:
    nodes = (factor.node for factor in design.formula.responses)
    return [node.name for node in nodes if isinstance(node, Name) and design.kinds.get(node.name) == "text"]


def first_words(table: Table, column: str) -> pl.Series:
    """The distinct cells of its first rows, less any that may mean a gap."""
    cells = unmarked(table.first_cells([column])[1][column])
    words = tidied(cells.cast(pl.String), table.source.na).drop_nulls()
    return words.filter(~spellings.is_missing_word(words)).unique().sort()


def words_as_response(table: Table, column: str) -> DataError | None:
    """What to tell a user who gave no family, if the first cells of the response are a few words."""
    if unmarked(table.first_cells([column])[1][column]).dtype not in (pl.String, pl.Categorical, pl.Enum):
        return None
    words = first_words(table, column)
    if not 0 < len(words) <= _MOST_NAMED or words.str.contains(r"^\W*\d|^\W*$").any():
        return None
    event, binomial = f"I({written(column)} == {words[-1]!r})", as_family("binomial")
    advice = f"For yes or no, use {binomial}. For least squares on 0 and 1, write the response as {event}."
    if len(words) > 2:
        advice = f"For the chance of one of them, write the response as {event} and use {binomial}."
    found = listed(map(quoted, words), _MOST_NAMED)
    return DataError(f"{table.name}, column {quoted(column)}: the response holds words ({found}). {advice}")


def with_events(design: Design, sample: Sample) -> Plan[Design]:
    """It takes a pass only for such a response. The event is the second level, in the order of a category."""
    for column in text_responses(design):
        if counts := (yield partial(_some_levels, column, sample)):
            design = replace(design, events={**design.events, column: _two(design, column, counts)})
    return design


def event_notes(design: Design) -> list[str]:
    return [
        f"The event is that {column} is {quoted(event)} rather than {quoted(other)}."
        for column, (other, event) in design.events.items()
    ]


def _some_levels(column: str, sample: Sample, batch: Batch) -> dict[str, int]:
    """Enough of them to name, so that a column of free text costs no memory."""
    counts = level_counts(column, sample, batch)
    return {label: counts[label] for label in sorted(counts.keys() - {MISSING})[: _MOST_NAMED + 1]}


def _two(design: Design, column: str, counts: dict[str, int]) -> tuple[str, str]:
    first, *others = levels = ordered(design, column, counts)
    if not others:
        raise DataError(
            f"{quoted(column)} is {quoted(first)} in every row used, so there is nothing to explain."
        )
    if others[1:]:
        named = ", ".join(map(quoted, levels[:_MOST_NAMED])) + (", …" if levels[_MOST_NAMED:] else "")
        example = f"I({written(column)} == {max(levels, key=counts.__getitem__)!r})"
        raise DataError(
            f"A yes-or-no response has two levels, but {quoted(column)} has more: {named}. Mend any that are "
            f"misspelt, or say which is the event with a formula whose response is like {example}."
        )
    return first, others[0]
