"""Notes on readings that are allowed but doubtful. They use only what the passes have found anyway."""

from collections.abc import Mapping, Sequence
from functools import partial

import polars as pl

from ordinate.design.design import Design
from ordinate.design.encoding import AnyBatch
from ordinate.design.text_checks import date_advice, missing_words, numbers_among_words, twin_notes
from ordinate.formula.nodes import written
from ordinate.scan.plans import Plan
from ordinate.tables.batch import Batch
from ordinate.tables.table import Table
from ordinate.text import counted, quoted, shell_word
from ordinate.training.context import Context
from ordinate.training.gathering.main_pass import Gathered


def reading_notes(
    gathered: Gathered, levels: Mapping[str, Sequence[str]], context: Context, by: str | None = None
) -> list[str]:
    if context.group or _table(context) is None:
        return []
    design, moments, notes = gathered.design, gathered.moments, []
    labels: dict[str, Sequence[str] | pl.Series] = dict(levels)
    if moments and moments.level_sums:
        for grouping, own in zip(design.formula.groupings, moments.level_sums.categories):
            labels[grouping.name] = own.labels
    if moments and by:
        labels[by] = moments.groups
    for column, found in labels.items():
        if not _is_text(column, context):
            continue
        notes += _missing_word_notes(column, missing_words(found), context)
        is_named = column in levels and column in context.inferred_categories
        is_inferred = is_named or (column in levels and _is_chosen(column, design, context))
        if is_inferred and not is_named and (doubt := numbers_among_words(levels[column])):
            notes.append(f"{quoted(column)} is read as a category, but {doubt}.")
        if is_inferred or column not in levels:
            notes += twin_notes(column, found, is_named)
        if is_inferred and (advice := date_advice(levels[column])):
            if is_named:
                advice += f" Write C({written(column)}) to keep it a category."
            notes.append(f"{quoted(column)} is read as a category, but its levels look like dates. {advice}")
    for column, ends in (gathered.extent.missing_codes if gathered.extent else {}).items():
        for code, count in ends.far_off():
            notes.append(
                f"{quoted(column)} is {code:.15g} in {counted(count, 'row')}, far from its other values "
                f"({ends.low:g} to {ends.high:g}). If that means missing, pass --na {code:.15g}."
            )
    return notes


def cluster_notes(clusters: Sequence[str], context: Context) -> Plan[list[str]]:
    """To be run together with the pass that sums the clusters, which finds their labels anyway."""
    columns = [column for column in clusters if _is_text(column, context)]
    if context.group or not columns:
        return []
    found = (yield partial(_missing_words_in, columns)) or {}
    words = {column: sorted(word for name, word in found if name == column) for column in columns}
    return [note for column in columns for note in _missing_word_notes(column, words[column], context)]


def _missing_words_in(columns: Sequence[str], batch: AnyBatch) -> dict[tuple[str, str], int]:
    assert isinstance(batch, Batch)
    return {(column, word): 1 for column in columns for word in missing_words(batch.coded(column)[1])}


def _missing_word_notes(column: str, words: Sequence[str], context: Context) -> list[str]:
    table = _table(context)
    if "NA" in words and table and all(reader.tells_na_apart() for reader in table.readers):
        words = [word for word in words if word != "NA"]
    return [
        f"{quoted(column)} has a level spelled {quoted(word)}, which is used like any other. "
        f"If it means missing, pass --na {shell_word(word)}."
        for word in words
    ]


def _is_chosen(column: str, design: Design, context: Context) -> bool:
    """Whether `.` brought it, and only its spelling makes it a category."""
    table = _table(context)
    return column in design.formula.from_dot and table is not None and not table.column_types[column].declared


def _table(context: Context) -> Table | None:
    table = context.scanner.table if context.scanner else None
    return table if isinstance(table, Table) else None


def _is_text(column: str, context: Context) -> bool:
    table = _table(context)
    reading = table.column_types.get(column) if table else None
    return reading is not None and reading.kind == "text"
