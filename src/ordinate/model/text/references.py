"""Where models that are shown together measure a category's levels from different reference levels."""

from collections.abc import Iterable, Sequence

from ordinate.design.layout import Layout
from ordinate.formula.functions import Wrapper
from ordinate.formula.terms import term_label

_NONE = "(none)"  # every level has a coefficient


def differing_references(layouts: Sequence[Layout]) -> dict[str, list[str]]:
    """For each such category, each model's reference; "" where the model lacks the category.

    A term is listed too if it departs from its category, as `x:g` does where the model has no `x`.
    """
    found: dict[str, list[str]] = {}
    in_terms: dict[tuple[str, frozenset[str]], tuple[str, list[str]]] = {}
    for place, layout in enumerate(layouts):
        for index, term in enumerate(layout.design.formula.terms if layout.levels else ()):
            for factor, size in zip(term, layout.sizes(index)):
                column = layout.design.category(factor)
                if not column or isinstance(factor.node, Wrapper):
                    continue
                level = layout.references.get(factor, _NONE)
                found.setdefault(column, [""] * len(layouts))[place] = level
                key = column, frozenset(each.label for each in term)
                _, own = in_terms.setdefault(key, (term_label(term), [""] * len(layouts)))
                own[place] = level if size < len(layout.levels[column]) else _NONE
    for (column, _), (name, own) in in_terms.items():
        if any(level not in ("", usual) for level, usual in zip(own, found[column])):
            found[f"{column} in {name}"] = own
    return {name: levels for name, levels in found.items() if _differ(levels)}


def _differ(levels: Iterable[str]) -> bool:
    return len(set(levels) - {""}) > 1
