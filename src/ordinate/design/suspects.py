"""Refuses text columns that are unlikely to be the categories that they would become."""

import re
from collections.abc import Collection, Mapping

from ordinate.errors import DataError
from ordinate.formula.nodes import written
from ordinate.tables.columns.text_evidence import FEW_CODES
from ordinate.text import quoted

_NUMBER = re.compile(r"[+-]?[.,]?\d[\d.,]*(?:[eE][+-]?\d+)?")


def is_identifier(n_levels: float, n_rows: float) -> bool:
    return n_rows >= 10 and n_levels >= 0.8 * n_rows


def check_levels(
    levels: Mapping[str, tuple[str, ...]], inferred_categories: Collection[str], n_rows: float, source: str
) -> None:
    """`inferred_categories` are the columns that neither C() nor their own type calls a category."""
    for column in inferred_categories:
        found = levels.get(column, ())
        where = f"{source}, column {quoted(column)}"
        settle = f"write C({written(column)}) if it really is a category"
        words = [level for level in found if not _NUMBER.fullmatch(level)]
        numbers = [level for level in found if _NUMBER.fullmatch(level)]
        are_codes = len(numbers) <= FEW_CODES and all(level.lstrip("+-").isdigit() for level in numbers)
        if words and len(numbers) > max(2, len(words)) and not are_codes:
            raise DataError(
                f"{where}: most of its values are numbers, among words such as {quoted(words[0])}. "
                f"Name those words with --na if they mean missing, or {settle}."
            )
        if is_identifier(len(found), n_rows):
            raise DataError(
                f"{where}: it has {len(found):,} levels in {n_rows:,.0f} rows, nearly one level per row, "
                f"such as {quoted(found[0])}. Leave it out (with `.`, add - {written(column)}), or {settle}."
            )
        seen: dict[str, str] = {}
        for level in found:
            twin = seen.setdefault(level.casefold(), level)
            if twin != level:
                raise DataError(
                    f"{where}: the levels {quoted(twin)} and {quoted(level)} differ only by letter case. "
                    f"Spell them alike, or write C({written(column)}) to keep them apart."
                )
