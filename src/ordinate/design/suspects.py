"""Refuses text columns that are unlikely to be the categories that they would become."""

from collections.abc import Collection, Mapping

from ordinate.errors import DataError
from ordinate.formula.nodes import written
from ordinate.text import quoted


def is_identifier(n_levels: float, n_rows: float) -> bool:
    return n_rows >= 10 and n_levels >= 0.8 * n_rows


def check_levels(
    levels: Mapping[str, tuple[str, ...]], unvouched: Collection[str], n_rows: float, source: str
) -> None:
    """`unvouched` are the columns that neither C() nor their own type calls a category."""
    for column in unvouched:
        found, where = levels.get(column, ()), f"{source}, column {quoted(column)}"
        settle = f"write C({written(column)}) if it really is a category"
        if is_identifier(len(found), n_rows):
            raise DataError(
                f"{where}: it has {len(found):,} levels in {n_rows:,.0f} rows, nearly one level per row, such as "
                f"{quoted(found[0])}. Leave it out (with `.`, add - {written(column)}), or {settle}."
            )
        decimals = [
            level for level in found if "." in level and level.lstrip("+-").replace(".", "", 1).isdigit()
        ]
        if len(decimals) > max(20, len(found) / 2):
            word = next((level for level in found if not level[-1].isdigit()), found[0])
            raise DataError(
                f"{where}: most of its values are numbers, among words such as {quoted(word)}. "
                f"Name those words with --na if they mean missing, or {settle}."
            )
        seen: dict[str, str] = {}
        for level in found:
            if (twin := seen.setdefault(level.casefold(), level)) != level:
                raise DataError(
                    f"{where}: the levels {quoted(twin)} and {quoted(level)} differ only by letter case. "
                    f"Spell them alike, or write C({written(column)}) to keep them apart."
                )
