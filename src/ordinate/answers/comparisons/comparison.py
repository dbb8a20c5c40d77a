"""From a row for each level to the table that was asked for: its contrasts, adjustment and level."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, Literal, Self

import numpy as np
import polars as pl

from ordinate import limits
from ordinate.answers.comparisons.adjustments import ADJUSTMENTS, Tests, correlations
from ordinate.answers.comparisons.schemes import NAMED, Cell, Compared, Pairwise, Planned, Scheme
from ordinate.answers.contrasts import Contrasts, answers
from ordinate.answers.question import Question, label_columns, level_label, reference_of, too_many_answers
from ordinate.answers.response_scale import possible_sums
from ordinate.errors import OptionError, warn
from ordinate.fitted.fit import Fit
from ordinate.kernels.pair import Ints, Mask
from ordinate.options import check_choice, check_number
from ordinate.text import as_typed, listed, quoted

Rows = Sequence[Mapping[str, str]]


@dataclass(frozen=True)
class Comparison:
    scheme: Scheme | None = None  # without one, the rows are the answers
    adjust: str | None = None
    level: float = 0.95
    is_chosen: bool = False  # whether the adjustment was asked for

    @classmethod
    def of(cls, pairwise: bool, contrasts: Any, adjust: Any, level: float) -> Self:
        check_choice(as_typed("--adjust", "adjust"), adjust, [None, *ADJUSTMENTS])
        check_number(as_typed("--level", "level"), level, 0, 1, strict=True)
        scheme: Scheme | None = Pairwise() if pairwise else None
        if pairwise and contrasts is not None:
            both = as_typed("--pairwise and --contrasts", "pairwise and contrasts")
            raise OptionError(f"{both} both say what to compare. Give one of them.")
        if isinstance(contrasts, Mapping):
            scheme = Planned(contrasts)
        elif contrasts is not None and not (scheme := NAMED.get(str(contrasts))):
            raise OptionError(
                f"contrasts is {quoted(contrasts)}. Give 'control', 'interaction', or named weights, "
                "such as {'a - b': {'a': 1, 'b': -1}}. "
                f"For all the pairs, give {as_typed('--pairwise', 'pairwise=True')} instead."
            )
        if adjust == "tukey" and not pairwise:
            warn("Tukey's method is for all the pairs of some levels, so Sidak's is used in its place.")
            adjust = "sidak"
        return cls(scheme, adjust or (scheme.adjustment if scheme else None), level, adjust is not None)

    def of_rows(
        self, fit: Fit, each: Contrasts, rows: Rows, labels: pl.DataFrame, leading: Sequence[str]
    ) -> pl.DataFrame:
        """The rows themselves. Those that differ only in the `leading` columns are a family."""
        families = _families(rows, leading)
        members = [(np.array(list(own.values())), len(own)) for own in families.values()]
        return self._table(fit, each, labels, members)

    def among(
        self,
        fit: Fit,
        question: Question,
        each: Contrasts,
        rows: Rows,
        leading: Sequence[str],
        *,
        of: Literal["means", "levels", "slopes"],
    ) -> pl.DataFrame:
        """The scheme's contrasts across the `leading` columns, at each value of the others.

        The `levels` of a category's slopes mean nothing by themselves, so their weights must cancel.
        """
        from scipy.sparse import csr_array, diags_array

        assert self.scheme
        if of == "levels" and not self.scheme.are_differences:
            raise OptionError(
                "A category's slopes are differences, so each contrast's weights must add up to zero."
            )
        columns = self.scheme.columns(leading, [name for name in rows[0] if name not in leading])
        families = _families(rows, columns)
        keys, places = list(families), list(families.values())
        cells = list(dict.fromkeys(cell for own in places for cell in own))
        control = tuple(_control(fit, question, column, own) for column, own in zip(columns, zip(*cells)))
        levels = Compared(columns, cells, control, partial(level_label, fit))
        most = max(most_answers(fit), len(rows))
        found = list(islice(self.scheme.contrasts(levels, list(map(list, places))), most + 1))
        if len(found) > most:
            raise too_many_answers(most)
        if not found:
            raise OptionError(f"{quoted(':'.join(columns))} has one level here, so there are no pairs.")
        entries = [(i, places[k][cell], w) for i, (k, _, own) in enumerate(found) for cell, w in own.items()]
        at, used, weights = zip(*entries)
        matrix = csr_array((weights, (at, used)), (len(found), len(rows)))
        names = pl.Series("contrast", [name for _, name, _ in found])
        labels = pl.DataFrame([names, *row_labels(fit, [dict(keys[k]) for k, _, _ in found], "contrast")])
        family, starts = np.unique([k for k, _, _ in found], return_index=True)
        members = zip(np.split(np.arange(len(found)), starts[1:]), (len(places[k]) for k in family))
        contrasts = each.combined(matrix)
        if (void := _cancelled(each, matrix, contrasts)).any():
            contrasts = contrasts.combined(diags_array(1.0 - void, format="csr"))
            warn(
                f"The formula makes {listed(map(quoted, dict.fromkeys(names.filter(void))), 3)} zero, "
                "so there is nothing to test. To let it differ, fit an interaction."
            )
        table = self._table(fit, contrasts, labels, list(members))
        return table if of == "slopes" else possible_sums(fit, table, matrix)

    def _table(
        self, fit: Fit, contrasts: Contrasts, labels: pl.DataFrame, families: Sequence[tuple[Ints, int]]
    ) -> pl.DataFrame:
        """Each family has its rows and its number of levels. A row with no error does not count in it."""
        table = answers(fit, contrasts, labels, self.level)
        if self.adjust not in (None, "none"):
            if self.is_chosen and len(families) == len(table) > 1:
                warn(
                    "Nothing was adjusted, since each value of by and at is its own family, of one row. "
                    "To adjust them together, write planned contrasts of a crossing, such as a:b."
                )
            estimates, errors = table["estimate"].to_numpy(), table["std_error"].to_numpy()
            df = np.broadcast_to(contrasts.df(fit), len(table))
            p_values, reach = table["p_value"].to_numpy(writable=True), 0 * errors
            for members, n_levels in families:
                if len(own := members[errors[members] > 0]):
                    related = partial(correlations, fit, contrasts, own, errors)
                    tests = Tests(np.abs(estimates[own] / errors[own]), df[own], n_levels, related)
                    found, widths = ADJUSTMENTS[self.adjust].apply(tests, self.level)
                    p_values[own] = np.where(np.isnan(p_values[own]), np.nan, found)
                    reach[own] = widths * errors[own]
            columns = {"p_value": p_values, "conf_low": estimates - reach, "conf_high": estimates + reach}
            table = table.with_columns(pl.DataFrame(columns, nan_to_null=True))
        return table

    def stated(self, table: pl.DataFrame) -> pl.DataFrame:
        """With last columns that say how it was adjusted, and its level if that is not the usual one."""
        stated = {"adjust": self.adjust, "conf_level": None if self.level == 0.95 else float(self.level)}
        return table.with_columns(pl.lit(value).alias(name) for name, value in stated.items() if value)


def most_answers(fit: Fit, limit: int = limits.ANSWERS) -> int:
    """Fewer for a wide model, since each is a row of weights on its columns."""
    return min(limit, limits.WIDE_CELLS // 10 // (len(fit.layout.keys) + 1))


def _cancelled(each: Contrasts, matrix: Any, sums: Contrasts) -> Mask:
    """The sums of which only rounding is left. Its t would be that of some coefficient, and mean nothing."""
    sizes = abs(matrix) * 1e-12
    found = (np.abs(sums.weights) <= sizes @ np.abs(each.weights)).all(axis=1)
    found &= np.abs(sums.constants) <= sizes @ np.abs(each.constants)
    if each.levels is not None:
        found &= abs(sums.levels).sum(axis=1) <= sizes @ abs(each.levels).sum(axis=1)
    return np.asarray(found)


def _families(rows: Rows, columns: Sequence[str]) -> dict[tuple[tuple[str, str], ...], dict[Cell, int]]:
    """By the values of the other columns, the row of each cell of these."""
    families: dict[tuple[tuple[str, str], ...], dict[Cell, int]] = {}
    for place, row in enumerate(rows):
        key = tuple((name, value) for name, value in row.items() if name not in columns)
        families.setdefault(key, {})[tuple(row[name] for name in columns)] = place
    return families


def _control(fit: Fit, question: Question, column: str, levels: Sequence[str]) -> str:
    """The first level that `at` gives, or else the formula's reference level."""
    return levels[0] if column in question.at else reference_of(fit, column, levels)


def row_labels(fit: Fit, rows: Rows, *taken: str) -> pl.DataFrame:
    labels = label_columns(fit, rows, list(rows[0]))
    return labels.rename({name: f"{name} (level)" for name in ("adjust", "conf_level", *taken)}, strict=False)


def how_adjusted(table: pl.DataFrame) -> str:
    """What follows "with" in a caption; empty for a table that names no adjustment."""
    return ADJUSTMENTS[table["adjust"][0]].words if "adjust" in table.columns and len(table) else ""
