"""Notes on categories and truth values that are not coded as the user may expect."""

from ordinate.design.design import Design
from ordinate.design.functions.choices import Not
from ordinate.design.functions.elementwise import AsIs
from ordinate.fitted.fit import Fit
from ordinate.formula.functions import AsCategory
from ordinate.formula.nodes import Chain, Name, written
from ordinate.formula.terms import Factor, term_label
from ordinate.text import listed, quoted

_LOGICAL = ("==", "!=", "<", "<=", ">", ">=", "%in%", "&", "|")


def coding_notes(fit: Fit) -> list[str]:
    return [*_lost_references(fit), *_truth_values(fit)]


def _lost_references(fit: Fit) -> list[str]:
    layout, notes = fit.layout, []
    for factor in layout.design.factors if layout.levels else ():
        if not isinstance(factor.node, AsCategory) or factor.option("ref") is None:
            continue
        reference = layout.references.get(factor)
        terms = layout.design.formula.terms
        own = [j for j, key in enumerate(layout.keys) if key[0] >= 0 and terms[key[0]] == (factor,)]
        if reference is None:
            penalised, free = "a penalised category keeps every level", "every level has a coefficient here"
            cause = penalised if layout.all_levels else free
            notes.append(f"{factor.source}: ref= has no effect, since {cause}.")
        elif aliased := [quoted(layout.keys[j][2]) for j in own if _overlaps(fit, j)]:
            notes.append(
                f"{factor.source}: with {listed(aliased)} aliased, the coefficients are not all differences "
                f"from {quoted(reference)}. Leave out the terms that overlap with it."
            )
    return notes


def _is_truth(design: Design, factor: Factor) -> bool:
    node = factor.node
    if isinstance(node, Name):
        return design.kinds[node.name] == "boolean"
    inner = node.argument if isinstance(node, AsIs) else None
    return inner.rest[0][0] in _LOGICAL if isinstance(inner, Chain) else isinstance(inner, Not)


def _truth_values(fit: Fit) -> list[str]:
    """R makes a truth value a category. That differs from 0 and 1 where a category would keep both levels."""
    design, notes = fit.design, []
    truths = {factor for factor in design.factors if _is_truth(design, factor)}
    spanned, earlier = design.formula.intercept, list[frozenset[Factor]]()
    for term in design.formula.terms if truths else ():
        for factor in term:
            rest = frozenset(term) - {factor}
            if factor in truths and not (spanned and (not rest or any(rest <= other for other in earlier))):
                advice = "add the term without it" if rest else "keep the intercept"
                if isinstance(factor.node, Name):
                    advice = f"write C({written(factor.node.name)})"
                notes.append(
                    f"In {term_label(term)}, {factor.label} is the number 0 or 1, so rows where it is false "
                    f"get no coefficient. R gives them one: for that fit, {advice}."
                )
            spanned = spanned or factor in truths or bool(design.category(factor))
        earlier.append(frozenset(term))
    return notes


def _overlaps(fit: Fit, column: int) -> bool:
    """Aliased, and not by the absorbed levels alone: that leaves the other coefficients as they were."""
    relation = fit.solution.relations.get(column)
    return bool(fit.solution.aliased[column] and (relation is None or abs(relation).max() > 1e-8))
