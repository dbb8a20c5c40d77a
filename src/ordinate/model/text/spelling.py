"""The terms that `--auto` chose, as a formula must spell them to get the same columns."""

from dataclasses import replace
from itertools import groupby
from operator import attrgetter

from ordinate.design.bases.smooth import HatSmooth, Side
from ordinate.design.design import Design
from ordinate.formula.functions import Pooled
from ordinate.formula.nodes import canonical
from ordinate.formula.terms import Factor, PooledGrouping, Term, term_label


def printed_term(design: Design, term: Term) -> str:
    """Its name, unless `--auto` chose it or it has a number of hats, which the name lacks."""
    return _term(design, term) if design.ties_hats else term_label(term)


def chosen_formula(design: Design) -> str:
    formula = design.formula
    if not design.is_searched:
        return formula.text
    terms = [_term(design, term) for term in formula.terms] + [offset.source for offset in formula.offsets]
    terms += [grouping.source for grouping in formula.pooled]
    right = " + ".join(terms if formula.intercept else ["0", *terms]) or "1"
    absorbed = " + ".join(grouping.source for grouping in formula.absorbed)
    return (
        f"{', '.join(factor.source for factor in formula.responses)} ~ {right}{absorbed and ' | '}{absorbed}"
    )


def _term(design: Design, term: Term) -> str:
    return ":".join(_factor(design, list(parts)) for _, parts in groupby(term, attrgetter("source")))


def _factor(design: Design, parts: list[Factor]) -> str:
    """From the two sides of a pair, or any other factor by itself."""
    call, source = parts[0].node, parts[0].source
    if isinstance(call, Pooled):
        return PooledGrouping.of_term(tuple(parts)).source
    counts = [str(design.width(part)) for part in parts if design.hats(part)]
    if not (design.is_searched and counts and isinstance(call, HatSmooth)) or call.option("hats"):
        return source
    if call.count:  # it was written with df
        if call.period or isinstance(call, Side):
            return source
        source = canonical(replace(call, options=tuple(each for each in call.options if each[0] != "df")))
    hats = counts[0] if len(set(counts)) == 1 else f"c({', '.join(counts)})"
    return f"{source[:-1]}, hats={hats})"
