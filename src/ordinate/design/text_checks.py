"""Looks for signs that a text column is not the category that it would become."""

import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence

import polars as pl

from ordinate.design.design import MISSING_LEVEL
from ordinate.errors import DataError
from ordinate.formula.nodes import written
from ordinate.tables.columns import spellings
from ordinate.tables.columns.text_evidence import FEW_CODES, MOST_COMPARED
from ordinate.text import listed, quoted, shell_word

_NUMBER = re.compile(r"[+-]?[.,]?\d[\d.,]*(?:[eE][+-]?\d+)?")
_REAL_WORDS = ("none", "nil", "nat", "-", "--", "–", "—")  # these usually say that there is none of something
_MISSING = [word for word in (*spellings.MISSING_WORDS, "?") if word not in _REAL_WORDS]
_MISSING_SPELLINGS = [*_MISSING, *map(str.upper, _MISSING), "NaN", "NaT", "Null", "N/a"]  # Na is sodium
_WITH_NAMED_MONTH = ("%B", "%Y"), ("%Y", "%B"), ("%B", "%y")
_DATE_PATTERNS = (
    *(mark.join(fields) for fields in (("%Y", "%m"), ("%m", "%Y")) for mark in "-/._"),
    *(mark.join(fields) for fields in _WITH_NAMED_MONTH for mark in (" ", "-", "/", "")),
    *("%YM%m", "%Ym%m", "%d%B%Y", "%d%B%y", "%d/%B/%Y", "%Y-%B-%d", "%Y %B %d", "%Y_%m_%d", "%A, %B %d, %Y"),
)
_DATE_SIGN = re.compile(r"(?:19|20)\d\d|(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)\D*\d\d")


def missing_words(levels: Sequence[str] | pl.Series) -> list[str]:
    """The levels that are spelled as programs spell a missing value."""
    if isinstance(levels, pl.Series):
        return sorted(levels.filter(levels.is_in(_MISSING_SPELLINGS)))
    return sorted(set(_MISSING_SPELLINGS).intersection(levels))


def near_duplicates(levels: Sequence[str] | pl.Series) -> list[tuple[str, str]]:
    """Levels that differ only by case, accents, spacing or stray punctuation. A+ and A- stay apart."""
    if len(levels) > MOST_COMPARED:
        return []
    seen: dict[str, str] = {}
    found = []
    for level in sorted(filter(None, levels)):
        bare = re.sub("[\u0300-\u036f\u200b\ufeff]", "", unicodedata.normalize("NFKD", level.casefold()))
        bare = re.sub(r"(?<=[^\W\d])[\s._'’-]+(?=[^\W\d])", "", bare.strip(" .,;:!?*_'\"`"))
        key = bare if sum(map(str.isalpha, bare)) >= 2 else level.casefold()
        if (twin := seen.setdefault(key, level)) != level:
            found.append((twin, level))
    return found


def twin_notes(column: str, levels: Sequence[str] | pl.Series, is_term: bool = False) -> list[str]:
    pairs = [f"{quoted(a)} beside {quoted(b)}" for a, b in near_duplicates(levels)]
    if not pairs:
        return []
    keep = f", or write C({written(column)}) to keep them apart" if is_term else ""
    advice = f"Spell them alike if they mean the same{keep}."
    return [f"{quoted(column)} has levels that are nearly alike: {listed(pairs, 3)}. {advice}"]


def date_advice(levels: Sequence[str]) -> str:
    """How to read the levels as dates, if one pattern reads them all."""
    dates = [level for level in levels if level.lower() not in (*spellings.MISSING_WORDS, MISSING_LEVEL, "")]
    if not dates or not all(map(_DATE_SIGN.search, dates)):
        return ""
    cells = pl.Series(dates)
    for pattern in _DATE_PATTERNS:
        if not spellings.dates(cells, pattern).has_nulls():
            return f"To use them as dates, pass --date-format {shell_word(pattern)}."
    return ""


def numbers_among_words(levels: Sequence[str]) -> str:
    """If the levels look like a column of numbers with some words in it, says so and what to do."""
    words = [level for level in levels if not _NUMBER.fullmatch(level) and level != MISSING_LEVEL]
    numbers = [level for level in levels if _NUMBER.fullmatch(level)]
    are_codes = len(numbers) <= FEW_CODES and all(level.lstrip("+-").isdigit() for level in numbers)
    if not words or len(numbers) <= max(2, len(words)) or are_codes:
        return ""
    valued = next((word for word in words if not spellings.may_mean_missing(word)), None)
    mend = "Put a number in each such cell" if valued else "Name those words with --na if they mean missing"
    return f"most of its values are numbers, among words such as {quoted(valued or words[0])}. {mend}"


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
        if doubt := numbers_among_words(found):
            raise DataError(f"{where}: {doubt}, or {settle}.")
        if is_identifier(len(found), n_rows):
            raise DataError(
                f"{where}: it has {len(found):,} levels in {n_rows:,.0f} rows, nearly one level per row, "
                f"such as {quoted(found[0])}. Leave it out (with `.`, add - {written(column)}), or {settle}. "
                f"{date_advice(found)}".strip()
            )
        seen: dict[str, str] = {}
        for level in found:
            twin = seen.setdefault(level.casefold(), level)
            if twin != level:
                raise DataError(
                    f"{where}: the levels {quoted(twin)} and {quoted(level)} differ only by letter case. "
                    f"Spell them alike, or write C({written(column)}) to keep them apart."
                )
