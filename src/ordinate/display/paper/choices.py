"""What the user chose for a table: its rows, their names, and how numbers are written."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple, Self

from ordinate.errors import OptionError
from ordinate.options import check_number
from ordinate.text import as_typed, listed, near_or_known, number, p_value, quoted

LEVEL = re.compile(r"\[.*?\](?=[:\s),]|$)")
_FACTOR = re.compile(rf"(?:{LEVEL.pattern}|[^:])+")
_STAR_LEVELS = (0.05, 0.01, 0.001)
_MOST_DIGITS, _MOST_STARS = 15, 4


class Numeral(str):
    """A number that we wrote, with any stars. A format may typeset it, as it may not a user's text."""

    __slots__ = ()


class Interval(Numeral):
    """Two of them, as `[low, high]`."""

    __slots__ = ()


class RowName(NamedTuple):
    name: str
    wholes: tuple[str, ...]  # the further names that pick this row, its term first


def _factors(name: str) -> tuple[str, ...]:
    """The same for `a:b` and `b:a`."""
    return tuple(sorted(_FACTOR.findall(name)))


@dataclass(frozen=True, kw_only=True)
class Choices:
    digits: int | None
    labels: Mapping[str, str]
    keep: Sequence[str] | None
    drop: Sequence[str] | None
    stars: bool | Sequence[float]
    intervals: bool
    level: float | None
    statistics: Sequence[str]
    rows: Mapping[str, Any]

    def __post_init__(self) -> None:
        if self.digits is not None and not 0 <= self.digits <= _MOST_DIGITS:
            raise OptionError(
                f"{as_typed('--digits', 'digits')} is {self.digits}. "
                f"Give the number of decimal places, from 0 to {_MOST_DIGITS}."
            )
        labels = self.labels
        if not isinstance(labels, Mapping) or not all(isinstance(t, str) for t in chain(*labels.items())):
            raise OptionError("labels must map names to texts, as in {'educ': 'Years of school'}.")
        if not isinstance(self.rows, Mapping) or not all(isinstance(title, str) for title in self.rows):
            raise OptionError("rows must map titles to cells, as in {'Controls': ['No', 'Yes']}.")
        if self.level is not None:
            check_number(as_typed("--level", "level"), self.level, 0, 1, strict=True)
        option, levels = as_typed("--star-levels", "stars"), self._given_star_levels
        for level in levels:
            check_number(option, level, 0, 1, strict=True)
        if not len(set(levels)) == len(levels) <= _MOST_STARS:
            raise OptionError(
                f"{option} has {listed(map(str, levels))}. Give up to {_MOST_STARS} levels, each once."
            )

    @property
    def _given_star_levels(self) -> list[float]:
        return [*self.stars] if isinstance(self.stars, Iterable) else [*_STAR_LEVELS] if self.stars else []

    @cached_property
    def star_levels(self) -> list[float]:
        """From that of one star down."""
        return sorted(map(float, self._given_star_levels), reverse=True)

    @property
    def error_columns(self) -> tuple[str, ...]:
        """What stands with each estimate, where several are side by side."""
        return ("conf_low", "conf_high") if self.intervals else ("std_error",)

    def spelled_as(self, rows: Sequence[RowName]) -> Self:
        """With each interaction that it names written in the order of the table's own."""
        names = dict.fromkeys(name for row in rows for name in (row.name, *row.wholes))
        by_factors = {_factors(name): name for name in names if ":" in name}

        def own(name: str) -> str:
            return name if name in names or ":" not in name else by_factors.get(_factors(name), name)

        return replace(
            self,
            labels={own(name): text for name, text in self.labels.items()} | dict(self.labels),
            keep=self.keep and [*map(own, self.keep)],
            drop=self.drop and [*map(own, self.drop)],
        )

    def numeral(self, value: float | None, significant: int = 4, least_places: int = 0) -> Numeral:
        """With the decimal places that were chosen, or else with so many significant digits."""
        if self.digits is None or value is None or not math.isfinite(value):
            return Numeral(number(value, significant))
        places = max(self.digits, least_places)
        return Numeral(f"{round(value, places) + 0.0:,.{places}f}")

    def p_numeral(self, value: float | None) -> Numeral:
        if self.digits is None or value is None:
            return Numeral(p_value(value))
        places = max(self.digits, 3)
        if value < 10**-places:
            return Numeral(f"<{10**-places:.{places}f}")
        return self.numeral(value, least_places=places)

    def starred(self, numeral: Numeral, p: float | None) -> Numeral:
        return numeral if p is None else Numeral(numeral + "*" * sum(p < limit for limit in self.star_levels))

    def estimate(self, figures: Mapping[str, Any]) -> Numeral:
        return self.starred(self.numeral(figures["estimate"], 5), figures.get("p_value"))

    def error(self, figures: Mapping[str, Any]) -> str:
        """What stands under an estimate: its error or its interval, if it has one."""
        values = [figures.get(name) for name in self.error_columns]
        if None in values:
            return ""
        text = ", ".join(map(self.numeral, values))
        return Interval(f"[{text}]") if self.intervals else Numeral(f"({text})")

    @staticmethod
    def brackets(level: float) -> str:
        return f"Brackets hold {100 * level:g}% intervals."

    def legend(self, tested: Mapping[str, bool]) -> list[str]:
        """Without the second note, a column that offers no tests would seem to have failed them."""
        if not self.star_levels:
            return []
        key = ", ".join(f"{'*' * count} p < {limit:g}" for count, limit in enumerate(self.star_levels, 1))
        notes = [f"{key}."] if any(tested.values()) else []
        if untested := [self.title(name) for name, has_tests in tested.items() if not has_tests]:
            notes.append(
                f"No p-values, and so no stars{f', for {listed(untested)}' if any(untested) else ''}."
            )
        return notes

    def title(self, name: str) -> str:
        """The label of exactly this name, if it has one."""
        return self.labels.get(name, name)

    def heading(self, title: str) -> str:
        """One of our own headings. A label for `t` or `p` is meant for the user's time or price."""
        return title if title in ("t", "p", "F", "df") else self.title(title)

    def label(self, name: str, term: str = "") -> str:
        """The name of a coefficient or an expression, with each labelled part replaced. Levels stay."""
        if name in self.labels or not self.labels:
            return self.title(name)
        if term in self.labels and term not in name:  # an interaction, with levels between its factors
            return self.labels[term] + "".join(LEVEL.findall(name))
        return self._labelled_parts.sub(lambda part: self.title(part[0]) if part[1] else part[0], name)

    @cached_property
    def _labelled_parts(self) -> re.Pattern[str]:
        """Matches a whole name that is not a function's, or a level, which is thereby passed over."""
        names = "|".join(map(re.escape, sorted(self.labels, key=len, reverse=True)))
        return re.compile(rf"(?<![\w.])({names})(?![\w.(])|{LEVEL.pattern}")

    def places(self, rows: Sequence[RowName]) -> list[int]:
        """The rows to show, in the order of `keep`."""
        picks: dict[str, list[int]] = {}
        for place, row in enumerate(rows):
            for name in (row.name, *row.wholes):
                picks.setdefault(name, []).append(place)

        def picked(option: str, names: Sequence[str]) -> list[int]:
            for name in names:
                if name not in picks:
                    hint = near_or_known(name, list(picks), 10)
                    raise OptionError(
                        f"{as_typed(f'--{option}', option)} names {quoted(name)}, "
                        f"but the table has no such coefficient, term or level. {hint}"
                    )
            return list(dict.fromkeys(place for name in names for place in picks[name]))

        kept = range(len(rows)) if self.keep is None else picked("keep", self.keep)
        dropped = set() if self.drop is None else set(picked("drop", self.drop))
        places = [place for place in kept if place not in dropped]
        if rows and not places:
            raise OptionError("No row of the table is left. Keep more, or drop fewer.")
        return places

    def left_out(self, rows: Sequence[RowName], places: Sequence[int]) -> list[str]:
        """The note that names the missing rows. A term that is wholly missing is named once."""
        shown = set(places)
        present = {rows[place].wholes[0] for place in places}
        names = dict.fromkeys(
            self.label(row.name, row.wholes[0]) if row.wholes[0] in present else self.label(row.wholes[0])
            for place, row in enumerate(rows)
            if place not in shown
        )
        return [f"Not shown: {listed(names, 12)}."] if names else []
