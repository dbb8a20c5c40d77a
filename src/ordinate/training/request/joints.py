"""Where a `smooth(a, b, c, …)` may stand in a formula."""

from ordinate.design.bases.bumps import Joint
from ordinate.design.design import Design
from ordinate.errors import FormulaError
from ordinate.formula.nodes import Name, written
from ordinate.formula.terms import has, term_label
from ordinate.text import quoted


def check_joints(design: Design) -> None:
    if design.noise and design.noise.joints:
        raise FormulaError("A smooth in the noise takes one column or two. Write a term for each.")
    terms = design.formula.terms
    for term in terms:
        if len(term) > 1 and has(term, Joint):
            raise FormulaError(
                f"{term_label(term)} crosses a smooth of many columns. Put them all inside it."
            )
    categories = {design.category(term[0]) for term in terms if len(term) == 1}
    for call in design.joints:
        for name in (node.name for node in call.arguments if isinstance(node, Name)):
            if design.kinds[name] == "text" and name not in categories:
                raise FormulaError(
                    f"The category {quoted(name)} in {call.key} needs a term of its own. "
                    f"Add + {written(name)}."
                )
