"""The recipe of `--auto`: which columns to leave out, and which to smooth, and what a date brings."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from ordinate import limits
from ordinate.design.bases.smooth import HatSmooth, with_basis
from ordinate.design.design import Design
from ordinate.design.function_table import FUNCTIONS
from ordinate.design.functions.calendar import part_of
from ordinate.design.quantiles import Quantiles
from ordinate.design.text_checks import date_advice
from ordinate.formula.nodes import Name
from ordinate.formula.terms import Term, parse_term, term_columns, term_label
from ordinate.options import EVERY_TERM
from ordinate.text import listed, quoted
from ordinate.training.auto.identifiers import names_rows
from ordinate.training.auto.survey import Survey

_ENOUGH = 3  # distinct values, to smooth


def bounded_columns(design: Design, bounds: Collection[str]) -> list[str]:
    """Those whose term, or one of whose levels, has a bound."""
    terms = (term for term in design.formula.terms if _is_bounded(term_label(term), bounds))
    return term_columns(factor for term in terms for factor in term)


def _is_bounded(label: str, bounds: Collection[str]) -> bool:
    return any(name in (EVERY_TERM, label) or name.startswith(f"{label}[") for name in bounds)


def with_auto_terms(
    design: Design, survey: Survey, bounded: Collection[str], monotone: Collection[str]
) -> tuple[Design, list[str]]:
    """A column with a bound stays a straight line, so that the bound keeps its meaning."""
    constant, identifiers, smoothed, expanded = [], [], [], []
    terms: list[Term] = []
    has_room = len(design.formula.terms) <= limits.AUTO_TERMS
    for term in design.formula.terms:
        if len(term) == 1 and isinstance(node := term[0].node, Name):
            column, profile, kind = node.name, survey.profiles[node.name], design.kinds[node.name]
            distinct = len(profile.values.counts)
            if column in design.formula.from_dot and distinct + (profile.missing > 0) < 2:
                constant.append(column)
                continue
            if column in design.formula.from_dot and names_rows(column, design, survey):
                identifiers.append(column)
                continue
            if kind != "text" and distinct >= _ENOUGH and column not in bounded and has_room:
                smoothed.append(column)
                source, term = term[0].source, parse_term([f"smooth({term[0].source})"], FUNCTIONS)
                if kind == "date" and column not in monotone:
                    cycles = _cycles(source, profile.values, design.zones.get(column))
                    expanded += cycles
                    terms += [term, *(parse_term([cycle], FUNCTIONS) for cycle in cycles)]
        terms.append(term)
    done = {
        "left out as constant": constant,
        "left out as identifiers": identifiers,
        "smoothed": smoothed,
        "added the calendar terms": expanded,
        "gave no calendar terms to the monotone dates": [c for c in monotone if design.kinds[c] == "date"],
        "gave no curve or pair to the columns with bounds": list(bounded),
    }
    notes = [f"--auto {did}: {listed(columns, 40)}." for did, columns in done.items() if columns]
    if not has_room:
        notes.append(
            f"--auto adds no curve or pair to over {limits.AUTO_TERMS} terms. Write any that you want."
        )
    for column in identifiers:
        if design.kinds[column] == "text" and (advice := date_advice(survey.rows.levels(column)[1][-200:])):
            notes.append(f"The values of {quoted(column)} look like dates. {advice}")
    chosen = tuple(dict.fromkeys(with_basis(HatSmooth, term) for term in terms))
    formula = replace(design.formula, terms=chosen)
    return replace(design, formula=formula, is_searched=True), notes


def _cycles(source: str, dates: Quantiles, zone: str | None) -> list[str]:
    """The cycles that the dates go round about twice or more, and are close enough together to show."""
    span, gap = dates.highs[-1] - dates.lows[0], np.median(np.diff(dates.lows))
    wanted = {
        "hour": ("smooth", span >= 2),
        "weekday": ("C", span >= 13 and gap < 6),
        "dayofyear": ("smooth", span >= 600 and gap < 20),
        "month": ("smooth", span >= 600 and 20 <= gap < 200),
    }
    return [
        f"{wrapper}({part}({source}))"
        for part, (wrapper, is_supported) in wanted.items()
        if is_supported and len(np.unique(part_of(part, dates.lows, zone))) > 1
    ]
